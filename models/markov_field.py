"""A Markov random field over discrete nodes.

    log_potential_i ~ Normal(stated value or 0, 2)     each entry of each factor i
    p(x)            = exp(sum_i log_potential_i[x_scope(i)]) / Z

A grid has two sites: ``log_potential_0`` for each pixel's states, and ``log_potential_1``, one number that is
added for each pair of adjacent pixels in the same state.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_choice, check_count, check_number
from pgm.core.errors import InputError, listing
from pgm.core.graphs import Lattice
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites, namespace
from pgm.core.schema import Schema
from pgm.core.settings import MAP, MLE, Method, PointMethod
from pgm.core.tables import Table
from pgm.inference import (
    MAX_TABLE_SIZE,
    CodedRows,
    Data,
    FactorGraph,
    GraphRows,
    Model,
    Result,
    TooLargeError,
    factor_graph,
    join_tables,
    lattice_graph,
    logs_of,
    pin,
    shares_of,
)
from pgm.io.networks import read_network
from pgm.io.paths import PathLike

from .base import Encoding
from .graphs.estimator import GraphicalModel, conditional_frame
from .graphs.field_factors import Factors, check_rows, numbers_in, reference_cells
from .graphs.node_states import is_list, node_at
from .graphs.queries import Assignment
from .problem import Fit, Problem, Stated

_PRIOR_SCALE = 2.0


class FieldModel(Model):
    """Factor ``i`` is over ``scopes[i]``. A grid has its ``shape`` instead, and one entry in ``sizes``."""

    sizes: tuple[int, ...]
    scopes: tuple[tuple[int, ...], ...]
    shape: tuple[int, int] | None
    limit: int
    pseudo: bool

    def program(self, X: CodedRows, y: None = None) -> None:
        logs = self.logs({site: numpyro.sample(site, self.priors[site]) for site in self.sites})
        with numpyro.plate("row", len(X.codes)):
            numpyro.sample("nodes", GraphRows(self.graph, logs, X.status, self.limit, self.pseudo), obs=X.codes)

    @property
    def sites(self) -> list[str]:
        return [f"log_potential_{i}" for i in range(2 if self.shape else len(self.scopes))]

    @property
    def graph(self) -> FactorGraph:
        return lattice_graph(self.shape, *self.sizes) if self.shape else factor_graph(self.sizes, self.scopes, False)

    def logs(self, values: Sites, leading: int = 0) -> Array:
        tables = [values[site] for site in self.sites]
        if self.shape:
            unary, coupling = tables
            unary = unary[..., None, None, :] if unary.ndim == leading + 1 else unary
            pixels = namespace(unary).broadcast_to(unary, (*coupling.shape, *self.shape, *self.sizes))
            tables = [pixels, coupling[..., None, None] * np.eye(self.sizes[0])]
        return join_tables(tables, leading)


class MarkovRandomField(GraphicalModel):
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

    _if_too_large = "Raise max_table_size, or fit complete rows with likelihood='pseudo'."

    def __init__(
        self,
        edges: Any = (),
        *,
        states: Any = None,
        log_potentials: Any = None,
        likelihood: str = "exact",
        max_table_size: int = MAX_TABLE_SIZE,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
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
    def from_factors(cls, factors: Sequence[tuple[Any, Any]], *, log: bool = False, **arguments: Any) -> Self:
        """A field from ``(variables, table)`` pairs. A table has an axis for each of its variables.

        Its entries are weights of at least 0, or their logarithms if ``log=True``. Other keywords go to the
        constructor.
        """
        if not is_list(factors) or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in factors):
            raise InputError("factors must be a list of (variables, table) pairs.")
        scopes = [tuple(scope) if is_list(scope) else (scope,) for scope, _ in factors]
        tables = [numbers_in(f"The factor over {scope}", table) for scope, table in factors]
        for scope, table in zip(scopes, tables, strict=True):
            if not log and (table < 0).any():
                raise InputError(f"The factor over {scope} has a negative weight. For log weights, pass log=True.")
        field = cls(scopes, log_potentials=tables if log else list(map(logs_of, tables)), **arguments)
        field._stated_values()
        return field

    @classmethod
    def grid(
        cls, shape: tuple[int, int], coupling: float = 0.0, *, unary: Any = None, states: Any = None, **arguments: Any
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

        Examples
        --------
        >>> import pgm
        >>> field = pgm.MarkovRandomField.grid((3, 3), coupling=1.0)
        >>> field.marginal_array({4: 1})[..., 1].round(2).tolist()[1]
        [0.81, 1.0, 0.81]
        """
        if not is_list(shape) or len(shape) != 2:
            raise InputError(f"shape must be (rows, columns), not {shape!r}.")
        lattice = Lattice(*(check_count("Each side of shape", side) for side in shape))
        unary = None if unary is None else numbers_in("unary", unary)
        if states is None:
            states = 2 if unary is None or not unary.ndim else unary.shape[-1]
        field = cls(lattice, states=states, log_potentials=[unary, check_number("coupling", coupling)], **arguments)
        field._stated_values()
        return field

    @classmethod
    def read(cls, path: PathLike, *, normalize: bool = False, **arguments: Any) -> Self:
        """The field in a UAI file, or the tables of any file that :meth:`BayesianNetwork.read` opens as factors."""
        network = read_network(path, normalize)
        states = {node: list(own) for node, own in network.states.items()}
        arguments.setdefault("states", states)
        return cls.from_factors(network.factors, **arguments)

    @property
    def params_(self) -> dict[str, np.ndarray]:
        """Site name to the estimate, or to the mean of the draws. A state that is ruled out has minus infinity."""
        return {site: np.asarray(value.mean(0)) for site, value in self._fitted.result.flat().items()}

    @in_float64
    def log_partition(self, evidence: Assignment = None) -> float:
        """The natural log of the total weight of the states that agree with the evidence. A posterior's mean."""
        question = self._question(self._fitted, evidence, None, by_draw=True)
        with TooLargeError.advising("Raise max_table_size: it has no approximation."):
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
    ) -> Any:
        """:meth:`marginals` as one array: (rows, columns, states) for a grid, else (nodes, most states).

        With ``return_mcse=True`` it returns that and the Monte Carlo standard errors, which are 0 if exact.
        """
        fit = self._fitted
        question = self._question(fit, evidence, None)
        found = self._marginals(question, self._sampler(question, approximate, num_samples, random_state))
        arrays = [array.reshape(*(fit.model.shape or [len(array)]), -1) for array in (*found, 0 * found[0])]
        return tuple(arrays[:2]) if return_mcse else arrays[0]

    @in_float64
    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's distribution, with a row for each state of its Markov blanket. NaN where that is impossible."""
        fit = self._fitted
        schema, graph = fit.encoding.schema, fit.model.graph
        j = node_at(schema, node)
        own = np.flatnonzero(((graph.members == j) & (graph.strides > 0)).any(1))
        scope = (*sorted(set(graph.members[own][graph.strides[own] > 0].tolist()) - {j}), j)
        shape = graph.sizes[list(scope)]
        check_fits(4 * shape.prod(dtype=float) * (len(scope) + len(own)), f"The table of {node!r}", "Use query.")
        states = np.indices(shape).reshape(len(scope), -1)
        places = np.zeros(len(graph.sizes), int)
        places[list(scope)] = range(len(scope))
        cells = graph.starts[own, None] + (states[places[graph.members[own]]] * graph.strides[own, :, None]).sum(1)
        logs = fit.model.logs(self.params_)[cells].sum(0).reshape(-1, shape[-1])
        return conditional_frame(schema, scope, shares_of(logs.T).T)

    def _stated_values(self) -> tuple[Schema, Any, Sites]:
        factors = Factors.read(self.edges, self.states, self.log_potentials)
        if factors.has_states and (self.log_potentials is not None or self.fixed):
            schema = factors.schema(None)
            model = self._model(Encoding(schema), None, None, self._stated(MAP()))
            if self.log_potentials is not None or len(model.fixed) == len(model.sites):
                return schema, model, dict(zip(model.sites, factors.tables(schema), strict=True)) | model.fixed
        raise NotFittedError("This MarkovRandomField is not fitted yet. Call fit first, or use from_factors.")

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        encoding = Encoding(Factors.read(self.edges, self.states, self.log_potentials).schema(table))
        return encoding, self._encode(encoding, table, y, weight), None

    def _model(self, encoding: Encoding, data: Any, statistics: Any, stated: Stated) -> FieldModel:
        check_choice("likelihood", self.likelihood, ("exact", "pseudo"))
        factors, schema = Factors.read(self.edges, self.states, self.log_potentials), encoding.schema
        tables = {f"log_potential_{i}": table for i, table in enumerate(factors.tables(schema))}
        priors = {
            site: dist.Normal(np.where(np.isinf(own), 0, own), np.full(own.shape, _PRIOR_SCALE), validate_args=False)
            for site, own in tables.items()
        }
        settled = stated.settle(dict(priors))
        pinned = {site: np.where(np.isinf(own), own, np.nan) for site, own in tables.items()}
        shape, scopes = factors.shape, factors.positions(schema)
        if isinstance(stated.settings, MLE):
            # Many tables give the same distribution. Holding some entries at 0 picks one.
            free = [i for i, site in enumerate(tables) if site not in settled["fixed"]]
            for i, held in zip(free, reference_cells(free, scopes, list(tables.values())), strict=True):
                pinned[f"log_potential_{i}"] = pin(np.where(held, 0.0, np.nan), pinned[f"log_potential_{i}"])
        pinned = {site: own for site, own in pinned.items() if not np.isnan(own).all() and site not in settled["fixed"]}
        sizes = tuple(len(schema.levels[j]) for j in range(1 if shape else len(schema.names)))
        limit = check_count("max_table_size", self.max_table_size)
        return FieldModel(sizes, scopes, shape, limit, self.likelihood == "pseudo", pinned=pinned, **settled)

    def _problem(self, table: Table, y: Any, weight: np.ndarray, settings: Method) -> Problem:
        if self.likelihood == "pseudo" and not isinstance(settings, PointMethod):
            raise InputError(
                "A pseudo-likelihood counts each edge twice, so its 'posterior' is too narrow. Use method='map' or "
                "'mle' with it, or likelihood='exact'."
            )
        problem = super()._problem(table, y, weight, settings)
        with TooLargeError.advising(self._if_too_large):
            check_rows(problem, table)
        return problem

    def _start(self, problem: Problem) -> Sites:
        sites = problem.model.priors
        if np.isnan(problem.data.X).all(0).any() and self.log_potentials is None:
            return {}  # at 0, the states of a hidden node could never part
        return {site: np.broadcast_to(getattr(prior, "loc", 0.0), prior.shape()) for site, prior in sites.items()}

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        result = super()._solve(problem._replace(data=self._distinct(problem.data)), rng)
        notes = ["The estimate maximises the pseudo-likelihood."] * (self.likelihood == "pseudo")
        if len(hidden := np.flatnonzero(np.isnan(problem.data.X).all(0))):
            notes.append(f"No row observes {listing(problem.encoding.schema.names[j] for j in hidden)}.")
        return result.saying(notes=notes, likelihood=self.likelihood)

    def _factors(self, fit: Fit) -> list[np.ndarray]:
        logs = fit.model.logs(self.params_)
        if (np.abs(logs[np.isfinite(logs)]) > 700).any():
            raise InputError("A log potential is beyond 700 in size, so a file cannot hold its weight. Use save.")
        return fit.model.graph.split(np.exp(logs))

    def _edges(self, fit: Fit) -> list[tuple[int, int]]:
        return sorted({pair for scope in fit.model.graph.scopes for pair in itertools.combinations(sorted(scope), 2)})

    def _site_axes(self, fit: Fit) -> dict[str, tuple[int, ...]]:
        return {} if fit.model.shape else dict(zip(fit.model.sites, fit.model.scopes, strict=True))
