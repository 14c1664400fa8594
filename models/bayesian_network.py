"""A Bayesian network over discrete nodes.

    probs_v[row] ~ Dirichlet(concentration)     for each node v, and each state of its parents
    x_v          ~ Categorical(probs_v[x_parents])

Gaps and hidden nodes are summed out. The schema gives each node a domain, and all are "category"; a Gaussian
node would have another, with its own sites beside ``probs``.
"""

import copy
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import numpyro
import pandas as pd
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_count, check_number
from pgm.core.beliefs import Proportions
from pgm.core.constrained import dirichlet
from pgm.core.errors import InputError, listing, warn
from pgm.core.graphs import reachable, separated
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites, namespace
from pgm.core.schema import Schema
from pgm.core.settings import MAP, MLE, Method
from pgm.inference import (
    MAX_TABLE_SIZE,
    CodedRows,
    Data,
    FactorGraph,
    GraphRows,
    Model,
    TableSets,
    draw_tables,
    factor_graph,
    join_tables,
    log_of,
    logs_of,
    normalized,
    table_rows,
    times_log,
)
from pgm.io.networks import read_network
from pgm.io.paths import PathLike

from .base import Encoding
from .graphs.estimator import GraphicalModel, conditional_frame
from .graphs.network_fitting import NetworkFitting
from .graphs.network_solvers import NetworkResult, concentration_of
from .graphs.network_statistics import TableCounts, check_joined_states, graph_of
from .graphs.network_tables import Statement, add_belief, stated_table
from .graphs.node_states import node_at, node_schema
from .graphs.queries import as_nodes
from .problem import Fit, Problem, Stated


class NetworkModel(Model):
    """Node ``v`` has the site ``sites[v]``, over ``scopes[v]``: its parents and then itself."""

    sites: tuple[str, ...]
    sizes: tuple[int, ...]
    scopes: tuple[tuple[int, ...], ...]
    limit: int

    def program(self, X: CodedRows, y: None = None) -> None:
        tables = {site: numpyro.sample(site, self.priors[site]) for site in self.sites}
        with numpyro.plate("row", len(X.codes)):
            numpyro.sample("nodes", GraphRows(self.graph, self.logs(tables), X.status, self.limit), obs=X.codes)

    def log_likelihood(self, statistics: TableCounts, tables: Sites) -> Array:
        """Of the rows behind the counts."""
        return times_log(statistics.counts, join_tables([tables[site] for site in self.sites])).sum()

    @property
    def graph(self) -> FactorGraph:
        return factor_graph(self.sizes, self.scopes, True)

    def logs(self, tables: Sites, leading: int = 0) -> Array:
        values = join_tables([tables[site] for site in self.sites], leading)
        return logs_of(values) if namespace(values) is np else log_of(values)


class BayesianNetwork(NetworkFitting):
    """A directed graph of discrete nodes, each with a table of probabilities given its parents.

    With a table for every node it answers queries at once. ``fit`` takes the tables as a prior, and uses every
    row, whatever its gaps.

    Parameters
    ----------
    edges : list of (parent, child)
        A node's parents are in the order of their edges.
    states : dict, optional
        Node to its list of states, or to their number. By default they come from the tables or the data. A node
        that has states but no column is hidden.
    tables : dict, optional
        Node to an array with an axis for each parent and then its own; or to a dict from the parents' states to a
        row, which is a list or a dict by state; or to a frame as :meth:`table` gives. A 0 is structural. Without
        tables, a column that no edge names becomes a node of its own.
    strength : float
        The number of imagined observations behind each row of ``tables``.
    forgetting : float
        Each row of positive weight multiplies the weight of all earlier rows by ``1 - forgetting``.
    max_table_size : int
        The most entries that exact inference may hold in one table.
    method : {"map", "mle", "mcmc", "svi"} or settings
    beliefs : list of Proportions
        ``given`` is a dict of parent to state.
    priors, fixed : dict, optional
        By site, ``probs_<node>``. They take the place of that node's entry in ``tables``.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> network = pgm.BayesianNetwork(
    ...     [("rain", "wet")],
    ...     states={"rain": ["no", "yes"], "wet": ["no", "yes"]},
    ...     tables={"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.4, 0.6]]},
    ... )
    >>> network.query("rain", evidence={"wet": "yes"}).round(3).to_dict()
    {'no': 0.4, 'yes': 0.6}
    """

    _accepted_beliefs = (Proportions,)

    def __init__(
        self,
        edges: Any = (),
        *,
        states: Any = None,
        tables: Any = None,
        strength: float = 10,
        forgetting: float = 0.0,
        max_table_size: int = MAX_TABLE_SIZE,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.edges = edges
        self.states = states
        self.tables = tables
        self.strength = strength
        self.forgetting = forgetting
        self.max_table_size = max_table_size
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @classmethod
    def read(cls, path: PathLike, *, normalize: bool = False, **arguments: Any) -> Self:
        """The network in a BIF, XMLBIF, Hugin NET, GeNIe XDSL or UAI file, plain or gzipped.

        Rounded rows are normalised, and others that do not sum to 1 are refused unless ``normalize=True``. Other
        keywords go to the constructor.
        """
        if clash := arguments.keys() & {"edges", "states", "tables"}:
            raise InputError(f"The file gives {listing(sorted(clash))}. Change that afterwards, with set_params.")
        network = read_network(path, normalize)
        if not network.directed:
            raise InputError(f"{path} holds an undirected network. Use pgm.MarkovRandomField.read.")
        edges = [(parent, scope[-1]) for scope, _ in network.factors for parent in scope[:-1]]
        states = {node: list(own) for node, own in network.states.items()}
        return cls(edges, states=states, tables={scope[-1]: table for scope, table in network.factors}, **arguments)

    @in_float64
    def table(self, node: Hashable) -> pd.DataFrame:
        """A row for each state of the parents and a column for each of the node: the estimate or posterior mean."""
        fit = self._fitted
        j = node_at(fit.encoding.schema, node)
        return conditional_frame(fit.encoding.schema, fit.model.scopes[j], self._factors(fit)[j])

    def d_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Whether the graph makes two nodes, or lists of nodes, independent once ``given`` are observed."""
        schema, scopes = self._skeleton()
        a, b, seen = ({node_at(schema, node) for node in as_nodes(schema, own)} for own in (first, second, given))
        if shared := (a | b) & seen:
            raise InputError(f"Node {listing(schema.names[j] for j in shared)} is both asked about and given.")
        ancestors = reachable(dict(enumerate(scopes)), a | b | seen)
        return separated([scopes[j] for j in ancestors], a, b, seen)

    def save(self, path: PathLike) -> None:
        """Write the network to one ``.npz`` file, which :func:`pgm.load` opens."""
        plain = copy.copy(self)
        plain.tables = self.tables and self._statement().tables  # the file cannot hold a frame
        GraphicalModel.save(plain, path)

    def _skeleton(self) -> tuple[Schema, Any]:
        """The graph is known before the states are."""
        if self.__sklearn_is_fitted__():
            return super()._skeleton()
        statement = self._statement()
        schema = node_schema(statement.parents, dict.fromkeys(statement.parents, ()), None)
        return schema, statement.scopes(schema)

    def _stated_values(self) -> tuple[Schema, Any, Sites]:
        statement = self._statement()
        lacking = [node for node in statement.parents if node not in statement.states]
        if statement.parents and not lacking:
            schema = node_schema(statement.parents, statement.states, None)
            model, tables = self._build(statement, schema, self._stated(MAP()))
            values = dict(zip(model.sites, tables, strict=True)) | model.fixed
            if not (lacking := [node for node in schema.names if np.isnan(values[f"probs_{node}"]).any()]):
                return schema, model, values
        raise NotFittedError(
            f"This BayesianNetwork is not fitted yet, and has no full table for {listing(lacking) or 'any node'}. "
            "Call fit first, or give tables."
        )

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> NetworkModel:
        statement, schema = self._statement(), encoding.schema
        if not len(data.weight):
            check_joined_states(schema, statement)
        return self._build(statement, schema, stated)[0]

    def _build(self, statement: Statement, schema: Schema, stated: Stated) -> tuple[NetworkModel, list[np.ndarray]]:
        """The model, and the table that is stated for each node, with NaN in the rows that are not."""
        strength, scopes = check_number("strength", self.strength, above=0), statement.scopes(schema)
        sites, graph = tuple(f"probs_{node}" for node in schema.names), graph_of(schema, scopes)
        tables = graph.split(np.full(graph.n_values, np.nan))
        for j, node in enumerate(schema.names):
            if node in statement.tables and sites[j] not in stated.priors | stated.fixed:
                tables[j] = stated_table(schema, scopes[j], statement.tables[node])
        # Maximum likelihood keeps only the structural zeros.
        counts = [np.sign(table) if isinstance(stated.settings, MLE) else strength * table for table in tables]
        claims = stated.claims()
        for belief in stated.beliefs:
            add_belief(belief, schema, scopes, counts, claims)
            j = node_at(schema, belief.column)
            tables[j] = np.where(np.isnan(tables[j]), normalized(counts[j]), tables[j])
        priors = {site: dirichlet(np.where(np.isnan(own), 1.0, own)) for site, own in zip(sites, counts, strict=True)}
        limit = check_count("max_table_size", self.max_table_size)
        return NetworkModel(sites, tuple(graph.sizes.tolist()), scopes, limit, **stated.settle(priors)), tables

    def _posed(self, encoding: Encoding, data: Data, statistics: Any, settings: Method) -> Problem:
        problem = super()._posed(encoding, data, statistics, settings)
        if isinstance(settings, MLE) and self.tables:
            warn("method='mle' ignores tables, apart from their zeros. Use method='map' to take them into account.")
        return problem

    def _draw_prior(self, fit: Fit | Problem, data: Data, n: int, rng: np.random.Generator) -> Sites:
        model: Any = fit.model
        priors = [concentration_of(model, site) for site in model.sites]
        if any(prior is None for prior in priors):
            return super()._draw_prior(fit, data, n, rng)
        drawn = model.graph.split(draw_tables(table_rows(model.graph), join_tables(priors), n, rng))
        fixed = {site: np.broadcast_to(value, (n, *value.shape)) for site, value in model.fixed.items()}
        return dict(zip(model.sites, drawn, strict=True)) | fixed

    def _predictive(self, fit: Fit) -> TableSets:
        if not isinstance(fit.result, NetworkResult):
            return super()._predictive(fit)
        limit = check_count("max_table_size", self.max_table_size)
        return TableSets(fit.model.graph, logs_of(fit.result.predictive), limit)

    def _factors(self, fit: Fit) -> list[np.ndarray]:
        if isinstance(fit.result, NetworkResult):
            return fit.model.graph.split(fit.result.predictive.mean(0))
        return [fit.result.draws[site].mean((0, 1)) for site in fit.model.sites]

    def _edges(self, fit: Fit) -> list[tuple[int, int]]:
        return [(parent, scope[-1]) for scope in fit.model.scopes for parent in scope[:-1]]

    def _site_axes(self, fit: Fit) -> dict[str, tuple[int, ...]]:
        return dict(zip(fit.model.sites, fit.model.scopes, strict=True))
