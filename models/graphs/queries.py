"""The questions that a network or a field answers about one row of evidence."""

import itertools
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice, check_count
from pgm.core.errors import InputError, listing
from pgm.core.memory import check_fits
from pgm.core.schema import Schema
from pgm.inference import GAP, Sampler, TableSets, shares_of
from pgm.io.drawing import Drawing

from .graph_picture import Strengths, drawn_graph
from .node_states import Assignment, asked_nodes, decode_table, encode_roles, flat_index, state_index

NETWORK_SAMPLES, _FIELD_SAMPLES = 20_000, 4000


class Question(NamedTuple):
    """It is answered exactly, unless it has a ``sampler``."""

    schema: Schema
    sets: TableSets
    row: np.ndarray  # codes of shape (nodes, 1)
    cut: tuple[int, ...]  # the nodes set by ``do``
    sampler: Sampler | None = None

    @classmethod
    def of(cls, schema: Schema, sets: TableSets, evidence: Assignment, do: Assignment = None) -> "Question":
        seen, forced = encode_roles(schema, evidence, do)
        if forced and not sets.graph.directed:
            template = "A field has no causal direction, so do has no meaning. Pass evidence."
            raise InputError(template, cause="idle argument", argument="do")
        row = sets.blank()
        row[[*seen, *forced], 0] = [*seen.values(), *forced.values()]
        return cls(schema, sets, row, tuple(sorted(forced)))

    def sampled(self, approximate: bool, n: int | None, rng: Callable[[], np.random.Generator]) -> "Question":
        if (n := sample_count(approximate, n, NETWORK_SAMPLES if self.sets.graph.directed else _FIELD_SAMPLES)) is None:
            return self
        return self._replace(sampler=Sampler(self.sets, self.row, self.cut, n, rng()))

    def joint(self, variable: object) -> pd.Series:
        keep, index = self._kept(variable)
        if self.sampler:
            return probability_series(index, *self.sampler.joint(keep))
        return probability_series(
            index, shares_of(self._possible(self.sets.log_joint(self.row, keep, self.cut).ravel()))
        )

    def expected(self, variable: object) -> pd.Series:
        return self.joint(variable)

    def by_draw(self, variable: object) -> pd.DataFrame:
        """A row for each state and a column for each draw, which is NaN if that draw rules the evidence out."""
        keep, index = self._kept(variable)
        check_fits(3 * len(index) * len(self.sets.logs), "This joint table under every draw", "Ask for fewer nodes.")
        logs = self._possible(self.sets.by_set(self.row, keep, self.cut).reshape(len(index), -1))
        return pd.DataFrame(shares_of(logs), index)

    def marginal_arrays(self) -> tuple[np.ndarray, ...]:
        """The probabilities, and their errors if they were sampled, each of shape (nodes, most states)."""
        if self.sampler:
            return self.sampler.marginals()
        log_mass, probs = self.sets.marginals(self.row, self.cut)
        self._possible(log_mass)
        return (probs[..., 0],)

    def marginals(self) -> dict[Hashable, pd.Series]:
        found = self.marginal_arrays()
        # Pixels share one index. It is found by its text, because (False, True) equals (0, 1).
        distinct = {repr(states): states for states in self.schema.levels.values()}
        indexes = {text: flat_index(states) for text, states in distinct.items()}
        return {
            node: probability_series(indexes[repr(states)].rename(node), *(array[j, : len(states)] for array in found))
            for j, node in enumerate(self.schema.names)
            for states in [self.schema.levels[j]]
        }

    def most_probable(self) -> dict[Hashable, Hashable]:
        log_mass, codes = (0.0, self.sampler.anneal()) if self.sampler else self.sets.most_probable(self.row, self.cut)
        self._possible(np.asarray(log_mass))
        return {self.schema.names[j]: self.schema.levels[j][code] for j, code in enumerate(codes.tolist())}

    def sample(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        check_fits(4 * n * len(self.row), f"{n} rows", "Ask for fewer at a time.")
        if self.sampler:
            return decode_table(self.schema, self.sampler.draw(n))
        logs = self._possible(self.sets.by_set(self.row, cut=self.cut)[0])
        picks = rng.choice(len(logs), n, p=shares_of(logs))
        return decode_table(self.schema, self.sets.draw(self.row, picks, rng, self.cut))

    def drawing(self, strengths: Strengths) -> Drawing:
        if (graph := self.sets.graph).directed:
            edges = [(parent, v) for v, parents in graph.parents.items() for parent in parents]
        else:
            edges = sorted({pair for scope in graph.scopes for pair in itertools.combinations(sorted(scope), 2)})
        return drawn_graph(self.schema, self.marginals, self._observed, self.cut, edges, graph.directed, strengths)

    @property
    def _observed(self) -> list[int]:
        return np.flatnonzero(self.row != GAP).tolist()

    def _possible(self, log_mass: np.ndarray) -> np.ndarray:
        if log_mass.max() > -np.inf:
            return log_mass
        raise impossible(self.schema, {j: self.row[j, 0] for j in self._observed})

    def _kept(self, variable: object) -> tuple[tuple[int, ...], pd.Index]:
        keep = asked_nodes(self.schema, variable)
        size = self.sets.graph.sizes[list(keep)].prod(dtype=float)
        check_fits((4 + len(keep)) * size, "This joint table", "Ask for fewer nodes.")
        return keep, state_index(self.schema, keep)


def probability_series(index: pd.Index, probs: np.ndarray, mcse: np.ndarray | None = None) -> pd.Series:
    series = pd.Series(probs, index=index, name="probability")
    if mcse is not None:
        series.attrs["mcse"] = dict(zip(index, mcse.tolist(), strict=True))
    return series


def sample_count(approximate: bool, n: int | None, usual: int) -> int | None:
    """``None`` for an exact answer."""
    check_choice("approximate", approximate, (False, True))
    if not approximate and n is not None:
        template = "{argument} applies only with {@approximate=True}."
        raise InputError(template, cause="idle argument", argument="num_samples")
    return None if not approximate else usual if n is None else check_count("num_samples", n)


def impossible(schema: Schema, observed: Mapping[int, float]) -> InputError:
    if not observed:
        return InputError("The factors give every state probability 0. Check their zeros.")
    given = [f"{schema.names[j]}={schema.levels[j][int(x)] if j in schema.levels else x}" for j, x in observed.items()]
    template = "The evidence has probability 0 under the model: {given}."
    return InputError(template, cause="impossible evidence", argument="evidence", given=listing(given))
