"""A Bayesian network over discrete nodes.

    probs_v[row] ~ Dirichlet(concentration)     for each node v, and each state of its parents
    x_v          ~ Categorical(probs_v[x_parents])

Gaps and hidden nodes are summed out. The schema gives each node a domain, and all are "category"; a Gaussian
node would have another, with its own sites beside ``probs``.
"""

import copy
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
import numpyro
import pandas as pd
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_count, check_number
from pgm.core.beliefs import Proportions
from pgm.core.distributions import dirichlet
from pgm.core.errors import InputError, collecting_warnings, listing, warn
from pgm.core.graphs import reachable, separated
from pgm.core.precision import in_float64
from pgm.core.records import AnyArray, Sites, namespace
from pgm.core.schema import Schema
from pgm.core.settings import MAP, MLE, Method
from pgm.core.tables import Table
from pgm.inference import (
    MAX_TABLE_SIZE,
    CodedRows,
    Data,
    Evidence,
    FactorGraph,
    GraphRows,
    Model,
    Result,
    TableSets,
    TooLargeError,
    codes_of,
    draw_tables,
    expectation,
    factor_graph,
    fit_generic,
    join_tables,
    log_of,
    logs_of,
    normalized,
    table_rows,
)
from pgm.inference.families.statistics import merge_all, times_log
from pgm.inference.network_learning import needs_inference
from pgm.io.archive import PathLike
from pgm.io.networks import read_network

from .base import Encoding
from .digest import Digest, Expect, Expectation, NoEstimateError
from .digest_solver import has_rows
from .graph_queries import as_nodes
from .graphical import GraphicalModel, conditional_frame
from .joining import Places
from .network_solvers import DirichletTables, NetworkResult, concentration_of
from .network_statistics import TableCounts, graph_of, with_named_states
from .network_tables import Statement, add_belief, stated_table
from .network_zeros import check_counts, check_zeros
from .node_states import States, check_discrete, free_columns, never_observed, node_at, node_schema
from .program import Fit, Problem, Stated
from .streaming import Streaming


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

    def log_likelihood(self, statistics: TableCounts, tables: Sites) -> AnyArray:
        """Of the rows behind the counts."""
        return times_log(statistics.counts, join_tables([tables[site] for site in self.sites])).sum()

    @property
    def graph(self) -> FactorGraph:
        return factor_graph(self.sizes, self.scopes, True)

    def logs(self, tables: Sites, leading: int = 0) -> AnyArray:
        values = join_tables([tables[site] for site in self.sites], leading)
        return logs_of(values) if namespace(values) is np else log_of(values)


class BayesianNetwork(Streaming, GraphicalModel):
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
        Each row multiplies the weight of all earlier rows by ``1 - forgetting``.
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

    def _statement(self) -> Statement:
        return Statement.read(self.edges, self.states, self.tables)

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

    def _whole_encoding(self, table: Table, y: Any) -> Encoding:
        return self._nodes_in(table, None)

    def _chunk_encoding(self, table: Table, y: Any, past: Digest | None) -> Encoding:
        schema = past and past.encoding.schema
        return self._nodes_in(table, {node: schema.levels[j] for j, node in enumerate(schema.names)} if schema else {})

    def _nodes_in(self, table: Table, known: States | None) -> Encoding:
        statement = self._statement()
        others = known or (() if statement.tables else free_columns(table, list(statement.parents)))
        return Encoding(node_schema([*statement.parents, *others], statement.states, table, known))

    def _graph(self, encoding: Encoding) -> FactorGraph:
        return graph_of(encoding.schema, self._statement().scopes(encoding.schema))

    def _collect(self, encoding: Encoding, data: Data) -> TableCounts:
        return TableCounts.of(self._graph(encoding), data)

    def _is_incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        incomplete = np.isnan(data.X).any(1)
        if incomplete.any():
            incomplete[incomplete] = needs_inference(self._graph(encoding), codes_of(data.X[incomplete]))
        return incomplete

    def _widened(self, statistics: Any, old: Encoding, new: Encoding) -> TableCounts:
        if statistics.scopes != self._statement().scopes(old.schema):
            raise InputError("The edges have changed since the earlier rows were counted. Call fit to start again.")
        return statistics.widened(old.schema, self._graph(new), Places.of(old, new))

    def _statistics_of(self, fit: Fit) -> Any:
        if fit.statistics is None:
            return None
        counts = fit.statistics.counts[0]
        return TableCounts(fit.model.scopes, counts, np.add.reduceat(counts, fit.model.graph.starts))

    def _announced(self, digest: Digest, classes: Any) -> Encoding:
        if classes is not None:
            raise InputError("A BayesianNetwork takes no classes. List the states of its nodes in states.")
        schema, statement = digest.encoding.schema, self._statement()
        for j, node in enumerate(schema.names):
            if node not in statement.states and j not in schema.dtypes:
                check_discrete(node, schema.levels[j])
        return Encoding(with_named_states(schema, statement, self._stated(MAP()).beliefs))

    def _check_batch(self, digest: Digest, table: Table, y: Any, weight: np.ndarray) -> None:
        if all(digest.encoding.schema.levels.values()) and (self.tables or self.beliefs or self.priors or self.fixed):
            with collecting_warnings():
                check_zeros(self._digest_problem(digest), self._encode(digest.encoding, table, y, weight).X, table)

    def _merged(self, earlier: Digest, later: Digest) -> Digest:
        for digest in (earlier, later) if earlier.expected is not None and later.expected is not None else ():
            with collecting_warnings():
                tables = DirichletTables(self._digest_problem(digest))
            if tables.is_symmetric(tables.tables(tables.prior)):
                raise InputError(
                    "Each network has named the states of its hidden nodes in its own way, so their counts cannot be "
                    "added. Tell the states apart with tables or beliefs, or use partial_fit."
                )
        return super()._merged(earlier, later)

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> NetworkModel:
        for j in (j for j, states in encoding.schema.levels.items() if not states):
            raise NoEstimateError(never_observed(encoding.schema.names[j]))
        return self._build(self._statement(), encoding.schema, stated)[0]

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

    def _problem(self, table: Table, y: Any, weight: np.ndarray, settings: Method) -> Problem:
        problem = super()._problem(table, y, weight, settings)
        all_kept = len(problem.data.weight) == len(table)  # forgetting may have erased some
        check_zeros(problem, (problem.data if all_kept else self._encode(problem.encoding, table, y, weight)).X, table)
        return problem

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        if not has_rows(problem):
            check_counts(problem)
        return super()._result(problem, rng)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        tables = DirichletTables(problem)
        result = tables.solve(rng) if problem.may_use_fast_path else None
        if result is None and not has_rows(problem):
            result = super()._solve(problem, rng)
        elif result is None:
            data = self._padded(problem.model, self._distinct(problem.data))
            starts = tables.starts(10**9, rng)
            result = fit_generic(problem.model, data, problem.settings, lambda _: tables.sites(next(starts)), rng)
        if not len(tables.hidden):
            return result
        note = f"No row observes {listing(problem.encoding.schema.names[j] for j in tables.hidden)}."
        if tables.is_symmetric(tables.tables(tables.prior)):
            note += " The priors do not tell a hidden node's states apart, so their names are arbitrary."
        return result.saying(notes=[note])

    def _start(self, problem: Problem) -> Sites:
        return self._smoothed(DirichletTables(problem), by_prior=True)

    def _estimate(self, problem: Problem) -> Sites | None:
        return self._smoothed(DirichletTables(problem), by_prior=False)

    def _smoothed(self, tables: DirichletTables, by_prior: bool) -> Sites:
        return tables.sites(
            tables.tables(tables.evidence.counts + (tables.prior if by_prior else tables.pseudo_counts))
        )

    def _can_complete(self, problem: Problem) -> bool:
        model: Any = problem.model
        return all(concentration_of(model, site) is not None for site in model.sites)

    def _expect(self, problem: Problem, data: Data, once: bool) -> Expect:
        model: Any = problem.model
        try:
            expect = expectation(
                Evidence.of(model.graph, codes_of(data.X), data.weight), model.limit, 1 if once else 50
            )
        except TooLargeError as error:
            raise TooLargeError(error.size, error.limit, self._if_too_large) from None

        def by_site(values: Sites) -> Expectation:
            log_likelihood, counts = expect(join_tables([values[site] for site in model.sites]))
            return Expectation(log_likelihood, TableCounts(model.scopes, counts, np.zeros(len(model.sites))))

        return by_site

    def _completed(self, problem: Problem, expected: Any, values: Sites | None) -> TableCounts:
        return merge_all(problem.statistics, expected)

    def _log_prior(self, problem: Problem, values: Sites) -> float:
        tables = DirichletTables(problem)
        return float(times_log(tables.pseudo_counts, tables.flat(values)).sum())

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        settings: Any = problem.settings
        tables = DirichletTables(problem._replace(statistics=self._completed(problem, expected, None)))
        return map(tables.sites, tables.starts(settings.n_init, rng))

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
