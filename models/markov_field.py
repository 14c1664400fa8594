"""A Markov random field over discrete nodes.

    log_potential_i ~ Normal(stated value or 0, 2)     each entry of each factor i
    p(x)            = exp(sum_i log_potential_i[x_scope(i)]) / Z

A grid has two sites: ``log_potential_0`` for each pixel's states, and ``log_potential_1``, one number that is
added for each pair of adjacent pixels in the same state.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Self, cast

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_choice, check_count, check_number, invalid
from pgm.core.errors import InputError, listing
from pgm.core.graphs import Lattice
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites, namespace
from pgm.core.schema import Schema
from pgm.core.settings import MAP, MLE, PointMethod
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import (
    MAX_TABLE_SIZE,
    CodedRows,
    FactorGraph,
    GraphRows,
    Result,
    advising,
    factor_graph,
    join_tables,
    lattice_graph,
    log_of,
    shares_of,
)
from pgm.io.networks import read_network
from pgm.io.paths import PathLike

from .graphs.definition import GraphDefinition
from .graphs.estimator import GraphicalModel
from .graphs.field_factors import Factors, FieldReader, check_rows, numbers_in, reference_cells
from .graphs.node_states import Assignment, StatesLike, conditional_frame, is_list, node_at, refusal
from .graphs.queries import Question
from .shared.definition import Problem
from .shared.fitted import Fit, Stated
from .shared.readers import Survey

_PRIOR_SCALE = 2.0


class FieldModel(GraphDefinition):
    """A grid has a ``shape``, no ``scopes``, and one entry in ``sizes``."""

    shape: tuple[int, int] | None
    pseudo: bool

    def program(self, X: CodedRows, y: None = None) -> None:
        log_potentials = {site: numpyro.sample(site, self.priors[site]) for site in self.sites}  # normal, by default
        with numpyro.plate("row", len(X.codes)):
            # The sum of one entry from each factor, less log Z. X.status says which nodes have gaps to sum over.
            field = GraphRows(self.graph, self.logs(log_potentials), X.status, self.limit, self.pseudo)
            numpyro.sample("nodes", field, obs=X.codes)

    @property
    def sites(self) -> list[str]:
        return [f"log_potential_{i}" for i in range(2 if self.shape else len(self.scopes))]

    @property
    def graph(self) -> FactorGraph:
        return lattice_graph(self.shape, *self.sizes) if self.shape else factor_graph(self.sizes, self.scopes, False)

    @property
    def site_scopes(self) -> dict[str, tuple[int, ...]]:
        return dict(zip(self.sites, self.scopes, strict=False))

    def logs(self, values: Sites, leading: int = 0) -> Array:
        tables = [values[site] for site in self.sites]
        if self.shape:
            unary, coupling = tables
            unary = unary[..., None, None, :] if unary.ndim == leading + 1 else unary
            pixels = namespace(unary).broadcast_to(unary, (*coupling.shape, *self.shape, *self.sizes))
            tables = [pixels, coupling[..., None, None] * np.eye(self.sizes[0])]
        return join_tables(tables, leading)

    def mean_logs(self, fit: Fit[Self]) -> np.ndarray:
        return np.asarray(self.logs({site: value.mean(0) for site, value in fit.result.flat().items()}))

    def factors(self, fit: Fit[Self]) -> list[np.ndarray]:
        logs = self.mean_logs(fit)
        if (np.abs(logs[np.isfinite(logs)]) > 700).any():
            raise InputError("A log potential is beyond 700 in size, so a file cannot hold its weight. Use save.")
        return self.graph.split(np.exp(logs))

    def start(self, problem: Problem[Self]) -> Sites:
        assert isinstance(problem.reader, FieldReader)
        if np.isnan(problem.data.X).all(0).any() and problem.reader.factors.logs is None:
            return {}  # at 0, the states of a hidden node could never part
        return {site: np.broadcast_to(getattr(prior, "loc", 0.0), prior.shape()) for site, prior in self.priors.items()}

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if self.pseudo and not isinstance(problem.settings, PointMethod):
            raise InputError(
                "A pseudo-likelihood counts each edge twice, so its 'posterior' is too narrow. Use {@method='map'} or "
                "'mle' with it, or {@likelihood='exact'}.",
                cause="pseudo-posterior",
                argument="likelihood",
            )
        with advising(Message("Raise {@max_table_size}, or fit complete rows with {@likelihood='pseudo'}.")):
            check_rows(problem)
            return super().fit(problem, rng)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        notes = ["The estimate maximises the pseudo-likelihood."] * self.pseudo
        if len(hidden := np.flatnonzero(np.isnan(problem.data.X).all(0))):
            notes.append(f"No row observes {listing(problem.encoding.schema.names[j] for j in hidden)}.")
        return super().solve(problem, rng).saying(notes=notes, likelihood="pseudo" if self.pseudo else "exact")


class MarkovRandomField(GraphicalModel[FieldModel]):
    """An undirected graph of discrete nodes, with a table of weights for each edge or larger group.

    :meth:`from_factors`, :meth:`grid` and :meth:`read` give a field that answers queries at once, and ``fit``
    then centres its priors on those weights.

    Parameters
    ----------
    edges : list of tuples of nodes
        The scope of each factor: usually two nodes, but any number will do.
    states : dict, optional
        Node to its list of states, or to their number. By default they come from the data.
    log_potentials : list of arrays, optional
        For each edge, its log weights, with an axis for each of its nodes. Minus infinity rules a state out.
        Without them, a column that no edge names becomes a node of its own.
    likelihood : {"exact", "pseudo"}
        The pseudo-likelihood multiplies each node's probability given all others. It needs no elimination, and
        so suits any graph, but takes only complete rows and gives only point estimates.
    max_table_size : int
        The most entries that exact inference may hold in one table.
    method : {"map", "mle", "mcmc", "svi"} or settings
    beliefs : tuple
        No statement applies to a field.
    priors, fixed : dict, optional
        By site, ``log_potential_<i>``.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> field = pgm.MarkovRandomField.from_factors([(["a", "b"], [[3, 1], [1, 3]])])
    >>> field.query("a", evidence={"b": 1}).round(3).to_dict()
    {0: 0.25, 1: 0.75}
    """

    def __init__(
        self,
        edges: Sequence[Sequence[Hashable]] | Lattice = (),
        *,
        states: StatesLike | Sequence[Hashable] | int = None,
        log_potentials: Sequence[ArrayLike | None] | None = None,
        likelihood: str = "exact",
        max_table_size: int = MAX_TABLE_SIZE,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.edges = edges
        self.states = states
        self.log_potentials = log_potentials
        self.likelihood = likelihood
        self.max_table_size = max_table_size
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @classmethod
    def from_factors(
        cls, factors: Sequence[tuple[Hashable | Sequence[Hashable], ArrayLike]], *, log: bool = False, **arguments: Any
    ) -> Self:
        """A field that is the product of some tables.

        Parameters
        ----------
        factors : list of (variables, table)
            A table has an axis for each of its variables, and holds weights of at least 0.
        log : bool
            The tables hold the logarithms of the weights instead.
        **arguments
            Passed to the constructor.

        Returns
        -------
        MarkovRandomField
        """
        if not is_list(factors) or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in factors):
            raise refusal("factors", "factors must be a list of (variables, table) pairs.")
        scopes = [tuple(scope) if is_list(scope) else (scope,) for scope, _ in factors]
        tables = [numbers_in(f"The factor over {scope}", table) for scope, table in factors]
        for scope, table in zip(scopes, tables, strict=True):
            if not log and (table < 0).any():
                raise refusal(
                    "factors", f"The factor over {scope} has a negative weight. For log weights, pass log=True."
                )
        field = cls(scopes, log_potentials=tables if log else list(map(log_of, tables)), **arguments)
        field._stated_values()
        return field

    @classmethod
    def grid(
        cls,
        shape: tuple[int, int],
        coupling: float = 0.0,
        *,
        unary: ArrayLike | None = None,
        states: Sequence[Hashable] | int | None = None,
        **arguments: Any,
    ) -> Self:
        """An Ising or Potts field. Its nodes are the pixels, numbered from 0 in reading order.

        Parameters
        ----------
        shape : (rows, columns)
        coupling : float
            The log weight of each pair of adjacent pixels in the same state: twice the J of spins of -1 and 1.
        unary : array of shape (states,) or (rows, columns, states), optional
            The log weight of each state: shared, or for each pixel, such as the log likelihood of a noisy image.
        states : int or list, optional
            By default as many as ``unary`` has, or 2.
        **arguments
            Passed to the constructor.

        Returns
        -------
        MarkovRandomField

        Examples
        --------
        >>> import pgm
        >>> field = pgm.MarkovRandomField.grid((3, 3), coupling=1.0)
        >>> field.marginal_array({4: 1})[..., 1].round(2).tolist()[1]
        [0.81, 1.0, 0.81]
        """
        if not is_list(shape) or len(shape) != 2:
            raise invalid("shape", "(rows, columns)", shape)
        lattice = Lattice(*(check_count("Each side of shape", side) for side in shape))
        unary = None if unary is None else numbers_in("unary", unary)
        if states is None:
            states = 2 if unary is None or not unary.ndim else unary.shape[-1]
        field = cls(lattice, states=states, log_potentials=[unary, check_number("coupling", coupling)], **arguments)
        field._stated_values()
        return field

    @classmethod
    def read(cls, path: PathLike, *, normalize: bool = False, **arguments: Any) -> Self:
        """The field in a UAI file, or the tables of any file that :meth:`BayesianNetwork.read` opens as factors.

        Parameters
        ----------
        path, normalize, **arguments
            As for :meth:`BayesianNetwork.read`.

        Returns
        -------
        MarkovRandomField
        """
        if (network := read_network(path, normalize)).regressions:
            raise InputError("{path} holds Gaussian nodes, and a field has none.", cause="format", path=str(path))
        states = {node: list(own) for node, own in network.states.items()}
        arguments.setdefault("states", states)
        return cls.from_factors(network.factors, **arguments)

    @property
    def params_(self) -> dict[str, np.ndarray]:
        """Site name to the estimate, or to the mean of the draws. A state that is ruled out has minus infinity."""
        return {site: np.asarray(value.mean(0)) for site, value in self._fitted.result.flat().items()}

    @in_float64
    def log_partition(self, evidence: Assignment = None) -> float:
        """The natural log of the total weight of the states that agree with the evidence. A posterior's mean.

        Parameters
        ----------
        evidence : dict, optional
            Node to its observed state.

        Returns
        -------
        float
        """
        fit = self._fitted
        question = Question.of(fit.encoding.schema, fit.model.sets(fit.result.flat()), evidence)
        with advising(Message("Raise {@max_table_size}: it has no approximation.")):
            return float(question.sets.by_set(question.row).mean())

    @in_float64
    def marginal_array(
        self,
        evidence: Assignment = None,
        *,
        approximate: bool = False,
        num_samples: int | None = None,
        random_state: Seed = None,
        return_mcse: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, ...]:
        """:meth:`marginals` as one array.

        Parameters
        ----------
        evidence, approximate, num_samples, random_state
            As for :meth:`query`.
        return_mcse : bool
            Also return the Monte Carlo standard errors, which are 0 if exact.

        Returns
        -------
        ndarray, or a pair of them
            Of shape (rows, columns, states) for a grid, and else (nodes, most states).
        """
        found = cast(Question, self._question(evidence, None, approximate, num_samples, random_state)).marginal_arrays()
        shape = self._fitted.model.shape or [len(found[0])]
        arrays = [array.reshape(*shape, -1) for array in (*found, 0 * found[0])]
        return tuple(arrays[:2]) if return_mcse else arrays[0]

    @in_float64
    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's distribution given its Markov blanket.

        Parameters
        ----------
        node : node

        Returns
        -------
        DataFrame of shape (states of the blanket, states)
            A row is NaN where its states are impossible.
        """
        fit = self._fitted
        schema, graph = fit.encoding.schema, fit.model.graph
        j = node_at(schema, node)
        own = np.flatnonzero(((graph.members == j) & (graph.strides > 0)).any(1))
        scope = (*sorted(set(graph.members[own][graph.strides[own] > 0].tolist()) - {j}), j)
        shape = graph.sizes[list(scope)]
        check_fits(4 * shape.prod(dtype=float) * (len(scope) + len(own)), f"The table of {node!r}", "Use query.")
        states = np.indices(shape.tolist()).reshape(len(scope), -1)
        places = np.zeros(len(graph.sizes), int)
        places[list(scope)] = range(len(scope))
        cells = graph.starts[own, None] + (states[places[graph.members[own]]] * graph.strides[own, :, None]).sum(1)
        logs = fit.model.mean_logs(fit)[cells].sum(0).reshape(-1, shape[-1])
        return conditional_frame(schema, scope, shares_of(logs.T).T)

    def _reader(self, classes: VectorLike | None = None) -> FieldReader:
        check_choice("likelihood", self.likelihood, ("exact", "pseudo"))
        factors = Factors.read(self.edges, self.states, self.log_potentials)
        return FieldReader(type(self).__name__, factors, self.likelihood == "pseudo")

    def _model(self, survey: Survey, stated: Stated) -> FieldModel:
        return self._build(self._reader(), survey.digest.encoding.schema, stated)[0]

    def _build(self, reader: FieldReader, schema: Schema, stated: Stated) -> tuple[FieldModel, Sites]:
        """The model, and the log potentials that are stated for each site."""
        shape, scopes = reader.factors.shape, reader.factors.positions(schema)
        tables = {f"log_potential_{i}": table for i, table in enumerate(reader.factors.tables(schema))}
        priors = {
            site: dist.Normal(np.where(np.isinf(own), 0, own), np.full(own.shape, _PRIOR_SCALE), validate_args=False)
            for site, own in tables.items()
        }
        settled = stated.settle(dict(priors))
        free = {site: table for site, table in tables.items() if site not in settled["fixed"]}
        pinned = {site: np.where(np.isinf(own), own, np.nan) for site, own in free.items()}
        if isinstance(stated.settings, MLE):
            # Many tables give the same distribution. Holding some entries at 0 picks one.
            for site, held in reference_cells(free, dict(zip(tables, scopes, strict=False))):
                pinned[site] = np.where(held & np.isnan(pinned[site]), 0.0, pinned[site])
        pinned = {site: own for site, own in pinned.items() if not np.isnan(own).all()}
        sizes = tuple(len(schema.levels[j]) for j in range(1 if shape else len(schema.names)))
        model = FieldModel(sizes, scopes, self._limit, shape, reader.pseudo, pinned={**pinned}, **settled)
        return model, tables | model.fixed

    def _stated_values(self) -> tuple[Schema, FieldModel, Sites]:
        factors = (reader := self._reader()).factors
        if factors.has_states and (factors.logs is not None or self.fixed):
            model, values = self._build(reader, schema := factors.schema(None), self._stated(MAP()))
            if factors.logs is not None or len(model.fixed) == len(model.sites):
                return schema, model, values
        raise NotFittedError("This MarkovRandomField is not fitted yet. Call fit first, or use from_factors.")
