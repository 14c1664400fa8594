"""The questions that a network or a field answers about one row of evidence."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_choice, check_count, tails
from pgm.core.errors import InputError, listing
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.inference import GAP, Sampler, TableSets, shares_of

from ..legacy import LegacyEstimator
from ..problem import Fit
from .node_states import decode_table, encode_assignment, flat_index, node_at, state_index

Assignment = Mapping[Any, Any] | None
_NUM_SAMPLES = {True: 20_000, False: 4000}  # for a network, and for a field


class Question(NamedTuple):
    schema: Schema
    sets: TableSets
    row: np.ndarray  # codes of shape (nodes, 1)
    cut: tuple[int, ...]  # the nodes set by ``do``

    def check_possible(self, log_mass: Any) -> None:
        if np.max(log_mass) > -np.inf:
            return
        given = [f"{self.schema.names[j]}={self.schema.levels[j][self.row[j, 0]]}" for j in self.observed]
        if not given:
            raise InputError("The factors give every state probability 0. Check their zeros.")
        raise InputError(f"The evidence has probability 0 under the model: {listing(given)}.")

    @property
    def observed(self) -> list[int]:
        return np.flatnonzero(self.row != GAP).tolist()


class GraphQueries(LegacyEstimator):
    """The model has a ``graph``, and ``logs(sites)``, which gives the graph's log values."""

    max_table_size: int

    @in_float64
    def query(
        self,
        variable: Any,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> pd.Series:
        """The distribution of a node, by state. After MCMC or SVI it is the posterior predictive.

        Parameters
        ----------
        variable : node, or list of nodes
            A list gives their joint distribution.
        evidence : dict, optional
            Node to its observed state.
        do : dict, optional
            Node of a network to the state that an intervention sets, which cuts it off from its parents.
        approximate : bool
            Sample instead of eliminating. ``attrs["mcse"]`` of the result then maps each state to the Monte
            Carlo standard error of its probability.
        num_samples : int, optional
            Samples for an approximate answer: by default 20,000 from a network and 4,000 from a field.
        random_state : int or Generator, optional
            By default the estimator's own.
        """
        question = self._question(self._fitted, evidence, do)
        keep = self._kept(question.schema, variable)
        index = state_index(question.schema, keep)
        if sampler := self._sampler(question, approximate, num_samples, random_state):
            return _series(index, *sampler.joint(keep))
        logs = question.sets.log_joint(question.row, keep, question.cut).ravel()
        question.check_possible(logs)
        return _series(index, shares_of(logs))

    @in_float64
    def query_interval(
        self, variable: Any, evidence: Assignment = None, do: Assignment = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Equal-tailed intervals, ``low`` to ``high``, for the probabilities that :meth:`query` gives."""
        fit, levels = self._posterior("query_interval"), tails(prob)
        question = self._question(fit, evidence, do, by_draw=True)
        keep = self._kept(question.schema, variable)
        index = state_index(question.schema, keep)
        check_fits(3 * len(index) * fit.result.n_draws, "This joint table under every draw", "Ask for fewer nodes.")
        logs = question.sets.by_set(question.row, keep, question.cut).reshape(len(index), -1)
        question.check_possible(logs)
        low, high = np.nanquantile(shares_of(logs), levels, axis=1)
        return pd.DataFrame({"low": low, "high": high}, index=index)

    @in_float64
    def marginals(
        self,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> dict[Any, pd.Series]:
        """Every node to its distribution, in one pass. The arguments are those of :meth:`query`."""
        question = self._question(self._fitted, evidence, do)
        found = self._marginals(question, self._sampler(question, approximate, num_samples, random_state))
        # Pixels share one index. It is found by its text, because (False, True) equals (0, 1).
        distinct = {repr(states): states for states in question.schema.levels.values()}
        indexes = {text: flat_index(states) for text, states in distinct.items()}
        return {
            node: _series(indexes[repr(states)].rename(node), *(array[j, : len(states)] for array in found))
            for j, node in enumerate(question.schema.names)
            for states in [question.schema.levels[j]]
        }

    @in_float64
    def most_probable(
        self,
        evidence: Assignment = None,
        do: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
    ) -> dict[Any, Any]:
        """Every node to its state in the single most probable explanation of the evidence.

        With ``approximate=True`` it is the best that simulated annealing finds. The arguments are those of
        :meth:`query`.
        """
        question = self._question(self._fitted, evidence, do)
        if sampler := self._sampler(question, approximate, num_samples, random_state):
            codes = sampler.anneal()
        else:
            log_mass, codes = question.sets.most_probable(question.row, question.cut)
            question.check_possible(log_mass)
        return {question.schema.names[j]: question.schema.levels[j][code] for j, code in enumerate(codes.tolist())}

    @in_float64
    def sample(
        self,
        n: int = 1,
        given: None = None,
        evidence: Assignment = None,
        random_state: Seed = None,
        *,
        do: Assignment = None,
        approximate: bool = False,
        num_samples: int | None = None,
    ) -> pd.DataFrame:
        """``n`` exact, independent rows, with a column for every node.

        Rows drawn with ``approximate=True`` are not independent. ``given`` is for models with classes; the other
        arguments are those of :meth:`query`.
        """
        if given is not None:
            raise InputError(f"{type(self).__name__} has no classes for given. Pass evidence={{node: state}}.")
        question, n = self._question(self._fitted, evidence, do), check_count("n", n)
        check_fits(4 * n * len(question.row), f"{n} rows", "Ask for fewer at a time.")
        if sampler := self._sampler(question, approximate, num_samples, random_state):
            return decode_table(question.schema, sampler.draw(n))
        logs, rng = question.sets.by_set(question.row, cut=question.cut)[0], self._rng(random_state)
        question.check_possible(logs)
        picks = rng.choice(len(logs), n, p=shares_of(logs))
        return decode_table(question.schema, question.sets.draw(question.row, picks, rng, question.cut))

    def _sets(self, model: Any, draws: Sites) -> TableSets:
        """A set of tables for each draw."""
        return TableSets(model.graph, model.logs(draws, leading=1), check_count("max_table_size", self.max_table_size))

    def _predictive(self, fit: Fit) -> TableSets:
        """The mixture that is the fit's predictive distribution. One set is not normalised, as few answers need it."""
        sets = self._sets(fit.model, fit.result.flat())
        return sets.normalized() if len(sets.logs) > 1 else sets

    def _question(self, fit: Fit, evidence: Assignment, do: Assignment, by_draw: bool = False) -> Question:
        schema = fit.encoding.schema
        seen, forced = encode_assignment(schema, "evidence", evidence), encode_assignment(schema, "do", do)
        if forced and not fit.model.graph.directed:
            raise InputError("A field has no causal direction, so do has no meaning. Pass evidence.")
        if both := seen.keys() & forced.keys():
            raise InputError(f"Node {listing(schema.names[j] for j in both)} is in both evidence and do. Keep one.")
        sets = self._sets(fit.model, fit.result.flat()) if by_draw else self._predictive(fit)
        row = sets.blank()
        row[[*seen, *forced], 0] = [*seen.values(), *forced.values()]
        return Question(schema, sets, row, tuple(sorted(forced)))

    def _sampler(self, question: Question, approximate: bool, n: int | None, random_state: Seed) -> Sampler | None:
        check_choice("approximate", approximate, (False, True))
        if not approximate:
            if n is not None:
                raise InputError("num_samples applies only with approximate=True.")
            return None
        n = _NUM_SAMPLES[question.sets.graph.directed] if n is None else check_count("num_samples", n)
        return Sampler(question.sets, question.row, question.cut, n, self._rng(random_state))

    def _marginals(self, question: Question, sampler: Sampler | None) -> tuple[np.ndarray, ...]:
        """The probabilities, and their errors if they were sampled, each of shape (nodes, most states)."""
        if sampler:
            return sampler.marginals()
        log_mass, probs = question.sets.marginals(question.row, question.cut)
        question.check_possible(log_mass)
        return (probs[..., 0],)

    def _kept(self, schema: Schema, variable: Any) -> tuple[int, ...]:
        keep = tuple(node_at(schema, node) for node in as_nodes(schema, variable))
        if not keep or len(set(keep)) < len(keep):
            raise InputError(f"Give one node, or a list of different nodes, not {variable!r}.")
        size = np.prod([len(schema.levels[j]) for j in keep], dtype=float)
        check_fits((4 + len(keep)) * size, "This joint table", "Ask for fewer nodes.")
        return keep


def as_nodes(schema: Schema, nodes: Any) -> list[Hashable]:
    """One node, or a collection of them."""
    several = isinstance(nodes, list | set | range | dict | np.ndarray | pd.Index)
    return list(nodes) if several or (isinstance(nodes, tuple) and nodes not in schema.names) else [nodes]


def _series(index: pd.Index, probs: np.ndarray, mcse: np.ndarray | None = None) -> pd.Series:
    series = pd.Series(probs, index=index, name="probability")
    if mcse is not None:
        series.attrs["mcse"] = dict(zip(index, mcse.tolist(), strict=True))
    return series
