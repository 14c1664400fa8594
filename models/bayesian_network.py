"""A Bayesian network over discrete nodes.

    probs_v[row] ~ Dirichlet(concentration)     for each node v, and each state of its parents
    x_v          ~ Categorical(probs_v[x_parents])

So a row has the probability prod_v probs_v[x_parents, x_v], summed over the states of its gaps and hidden nodes.
A network with a Gaussian node runs the program of ``hybrid_network.py`` instead.
"""

import copy
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import numpyro
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, check_number
from pgm.core.beliefs import Between, Proportions, Slope
from pgm.core.constrained import dirichlet
from pgm.core.errors import InputError, listing, warn
from pgm.core.records import Array, Sites
from pgm.core.schema import Schema
from pgm.core.settings import MAP, MCMC, MLE, Method, PointMethod
from pgm.core.sources import Rows, Source
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import (
    MAX_TABLE_SIZE,
    CodedRows,
    Data,
    FactorGraph,
    GraphRows,
    Result,
    Scopes,
    TableSets,
    advising,
    codes_of,
    distinct_rows,
    expectation,
    factor_graph,
    fit_generic,
    join_tables,
    log_of,
    needs_inference,
    times_log,
)
from pgm.io.networks import read_network
from pgm.io.paths import PathLike

from .graphs.definition import IF_TOO_LARGE, GraphDefinition
from .graphs.estimator import GraphicalModel
from .graphs.hybrid_priors import Sources
from .graphs.hybrid_reader import HybridReader, hybrid_of
from .graphs.network_causes import NetworkCauses
from .graphs.network_files import arguments_of
from .graphs.network_results import NetworkResults
from .graphs.network_solvers import (
    HIDDEN_STARTS,
    ROUGH,
    NetworkResult,
    Nodes,
    concentration_of,
    is_dirichlet,
    warn_of_uninformed,
)
from .graphs.network_statistics import DirectedReader, NetworkReader, TableCounts, check_joined_states, graph_of
from .graphs.network_tables import Statement, TablesLike
from .graphs.network_zeros import check_zeros
from .graphs.node_families import FamiliesLike, Glimpse, gaussian_nodes, glimpses, merged
from .graphs.node_states import StatesLike, node_schema, refusal
from .hybrid_network import HybridModel
from .shared.conjugate import Conjugate, Expect, Expectation
from .shared.definition import Problem
from .shared.fitted import Fit, Posed, Stated
from .shared.readers import Reader, Survey
from .shared.streaming import Merging

_EM_STEPS = 50  # a usual number, by which to judge whether compiling repays itself
_MOST_REPEATED = 2**26  # cells that Gibbs may hold once weights are turned into repeated rows


class NetworkModel(GraphDefinition, Conjugate):
    """Node ``v`` has the site ``sites[v]``, with an axis for each of ``scopes[v]``: its parents and then itself."""

    sites: tuple[str, ...]

    keeps_constants: ClassVar[bool] = True

    def program(self, X: CodedRows, y: None = None) -> None:
        probs = [numpyro.sample(site, self.priors[site]) for site in self.sites]  # Dirichlet, unless stated otherwise
        with numpyro.plate("row", len(X.codes)):
            # The product of one cell from each table. X.status says which nodes have gaps to sum over.
            product = GraphRows(self.graph, log_of(join_tables(probs)), X.status, self.limit)
            numpyro.sample("nodes", product, obs=X.codes)

    @property
    def graph(self) -> FactorGraph:
        return factor_graph(self.sizes, self.scopes, True)

    @property
    def site_scopes(self) -> dict[str, tuple[int, ...]]:
        return dict(zip(self.sites, self.scopes, strict=True))

    def logs(self, values: Sites, leading: int = 0) -> Array:
        return log_of(self._joined(values, leading))

    def predictive(self, fit: Fit[Self]) -> TableSets:
        return TableSets(self.graph, np.asarray(log_of(self._mixture(fit))), self.limit)

    def factors(self, fit: Fit[Self]) -> list[np.ndarray]:
        return self.graph.split(self._mixture(fit).mean(0))

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        if not self._is_conjugate:
            return super().draw_prior(posed, data, n, rng)
        return Nodes(self, TableCounts(self.scopes, np.zeros(self.graph.n_values), np.zeros(0))).draw((n,), rng)

    # The steps of EM.

    def log_likelihood(self, statistics: TableCounts, values: Sites) -> Array:
        return times_log(statistics.counts, self._joined(values)).sum()

    def log_prior(self, values: Sites) -> float:
        """Its concentrations count as rows do, since modes are taken in the log-odds basis."""
        free = (site for site in self.sites if site not in self.fixed)
        return float(sum(times_log(concentration_of(self.priors[site]), values[site]).sum() for site in free))

    def can_complete(self, problem: Problem[Self]) -> bool:
        return self._is_conjugate

    def expectation(self, data: Data, once: bool) -> Expect:
        with advising(IF_TOO_LARGE):
            expect = expectation(self.graph, codes_of(data.X), data.weight, self.limit, 1 if once else _EM_STEPS)

        def by_site(values: Sites) -> Expectation:
            log_likelihood, counts = expect(self._joined(values))
            return Expectation(log_likelihood, TableCounts(self.scopes, counts, np.zeros(len(self.sites))))

        return by_site

    def estimate(self, problem: Problem[Self], values: Sites | None = None) -> Sites:
        nodes = Nodes(self, problem.statistics)
        return nodes.mle() if isinstance(problem.settings, MLE) else nodes.mode()

    def em_starts(self, problem: Problem[Self], expected: object, rng: np.random.Generator) -> Iterable[Sites]:
        assert isinstance(problem.settings, PointMethod)
        nodes = Nodes(self, self.completed(problem.statistics, expected, None))
        usual = HIDDEN_STARTS if nodes.is_symmetric(by_priors=False) and not problem.init else 1
        return itertools.islice(nodes.starts(problem.init, rng), problem.settings.n_init or usual)

    def start(self, problem: Problem[Self]) -> Sites:
        return Nodes(self, problem.statistics).mode()

    # The choice of a solver.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        with advising(IF_TOO_LARGE):
            check_zeros(problem)
            return super().fit(problem, rng)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        nodes, settings, result = Nodes(self, problem.statistics), problem.settings, None
        if problem.may_use_fast_path and self._is_conjugate:
            result = self._sample(problem, settings, rng) if isinstance(settings, MCMC) else self._point(problem, rng)
        if result is None and problem.rows.whole is None:
            result = super().solve(problem, rng)
        elif result is None:
            starts = nodes.starts(problem.init, rng)
            result = fit_generic(self, self.padded(problem.data), settings, lambda _: next(starts), rng)
        if not nodes.hidden:
            return result
        note = f"No row observes {listing(problem.encoding.schema.names[j] for j in nodes.hidden)}."
        if nodes.is_symmetric(by_priors=True):
            note += " The priors do not tell a hidden node's states apart, so their names are arbitrary."
        return result.saying(notes=[note])

    def _point(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        ascent = self.climb(problem, None, self.expect(problem), rng) if problem.digest.pending else None
        if isinstance(problem.settings, MLE):
            nodes = Nodes(self, self.completed(problem.statistics, ascent and ascent.expected, None))
            warn_of_uninformed(list(itertools.compress(problem.encoding.schema.names, nodes.uninformed())))
        return ascent.result() if ascent else Result.point("closed-form", self.estimate(problem))

    def _sample(self, problem: Problem[Self], settings: MCMC, rng: np.random.Generator) -> Result | None:
        """``None`` if the rows that need inference have weights that cannot stand for repeats."""
        if not problem.digest.pending:
            return Nodes(self, problem.statistics).exact(settings, rng)
        hard = needs_inference(self.graph, codes := codes_of(problem.data.X))
        rows, weight = distinct_rows(codes[:, hard], problem.data.weight[hard])
        if (weight % 1).any() or weight.sum() * len(self.sites) > max(_MOST_REPEATED, codes.size):
            return None
        # All chains start at one mode, so that they label the states of hidden nodes alike.
        rough = problem.replace(settings=ROUGH)
        expected = self.climb(rough, None, self.expect(problem), rng).expected.counts
        return Nodes(self, problem.statistics).gibbs(rows.repeat(weight.astype(int), 1), expected, settings, rng)

    @property
    def _is_conjugate(self) -> bool:
        return all(map(is_dirichlet, self.priors.values()))

    def _joined(self, values: Sites, leading: int = 0) -> Array:
        return join_tables([values[site] for site in self.sites], leading)

    def _mixture(self, fit: Fit[Self]) -> np.ndarray:
        return np.asarray(
            fit.result.predictive if isinstance(fit.result, NetworkResult) else self._joined(fit.result.flat(), 1)
        )


class BayesianNetwork(NetworkCauses[Any], NetworkResults[Any], Merging[Any]):
    """A directed graph of discrete nodes, measurements or both.

    A discrete node has a table of probabilities given its parents, or a multinomial logit if one of them is Gaussian.
    A Gaussian node has a linear regression on its Gaussian parents for each state of its discrete ones.

    With a table for every node it answers queries at once. ``fit`` takes the tables as a prior, and uses every
    row, whatever its gaps.

    Parameters
    ----------
    edges : list of (parent, child)
        A node's parents are in the order of their edges.
    families : str or dict, optional
        "gaussian" or "categorical", for all nodes or by name. By default a column of numbers that are not all whole is
        Gaussian, unless they are ten or fewer that recur. A Gaussian node without a column is hidden.
    states : dict, optional
        Node to its list of states, or to their number. By default they come from the tables or the data. A node
        that has states but no column is hidden.
    tables : dict, optional
        Node to an array with an axis for each parent and then its own; or to a dict from the parents' states to a
        row, which is a list or a dict by state; or to a frame as :meth:`table` gives. A 0 is structural. Without
        tables, a column that no edge names becomes a node of its own. A Gaussian node takes a dict of ``intercept``,
        ``coef`` by parent, and ``sigma``, each a number or an array with an axis for each discrete parent.
    strength : float
        The number of imagined observations behind each row of ``tables``.
    forgetting : float
        Each row of positive weight multiplies the weight of all earlier rows by ``1 - forgetting``.
    max_table_size : int
        The most entries that exact inference may hold in one table.
    method : {"map", "mle", "mcmc", "svi"} or settings
    beliefs : list of Proportions, Between and Slope
        ``given`` is a dict of parent to state; for a ``Slope`` it is the child.
    priors, fixed : dict, optional
        By site: ``probs_<node>``, ``intercept_<node>``, ``coef_<node>`` and ``sigma_<node>``. They
        take the place of that node's entry in ``tables``.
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

    _accepted_beliefs = (Proportions, Between, Slope)

    def __init__(
        self,
        edges: Sequence[tuple[Hashable, Hashable]] = (),
        *,
        families: FamiliesLike = None,
        states: StatesLike = None,
        tables: TablesLike = None,
        strength: float = 10,
        forgetting: float = 0.0,
        max_table_size: int = MAX_TABLE_SIZE,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.edges = edges
        self.families = families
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
        """The network in a BIF, XMLBIF, Hugin NET, GeNIe XDSL, UAI or linear-Gaussian JSON file, plain or gzipped.

        Parameters
        ----------
        path : str or Path
        normalize : bool
            Normalise every row. Otherwise only rounded rows are, and others that do not sum to 1 are refused.
        **arguments
            Passed to the constructor.

        Returns
        -------
        BayesianNetwork
        """
        if clash := sorted(arguments.keys() & {"edges", "states", "tables"}):
            raise refusal(clash[0], f"The file gives {listing(clash)}. Change that afterwards, with set_params.")
        if not (network := read_network(path, normalize)).directed:
            template = "{path} holds an undirected network. Use pgm.MarkovRandomField.read."
            raise InputError(template, cause="undirected file", path=str(path))
        return cls(**arguments_of(network), **arguments)

    def save(self, path: PathLike) -> None:
        """Write the network to one ``.npz`` file, which :func:`pgm.load` opens.

        Parameters
        ----------
        path : str or Path
        """
        plain = copy.copy(self)
        if self.tables:  # the file cannot hold a frame
            plain.tables = {**(statement := self._statement()).tables, **statement.regressions}
        GraphicalModel.save(plain, path)

    def _statement(self) -> Statement:
        return Statement.read(self.edges, self.states, self.tables)

    def _reader(self, classes: VectorLike | None = None) -> DirectedReader:
        if classes is not None:
            raise refusal("classes", "A BayesianNetwork takes no classes. List the states of its nodes in states.")
        if not self.__sklearn_is_fitted__():
            return self._reader_of(())
        schema = self._state.encoding.schema
        return self._reader_of(tuple(node for j, node in enumerate(schema.names) if j not in schema.levels))

    def _reader_of(self, gaussian: tuple[Hashable, ...]) -> DirectedReader:
        beliefs = tuple(belief for belief in self._stated(MAP()).beliefs if isinstance(belief, Proportions))
        kind = HybridReader if gaussian else NetworkReader
        return kind(type(self).__name__, self.forgetting, self._statement(), beliefs, gaussian)

    def _gaussian(self, source: Source[Rows] | None) -> tuple[Hashable, ...]:
        """Those that the arguments make so, or else the rows."""
        statement, fixed = self._statement(), self._stated(MAP()).fixed
        named, declared, is_closed = list(statement.parents), statement.states, statement.is_closed
        seen = dict.fromkeys(named, Glimpse())
        if source is not None and not (is_closed and declared.keys() >= set(named)):
            seen = source.fold(lambda rows: glimpses(rows.table, named, declared, is_closed), merged)
        implied = [node for node in seen if node in statement.regressions or f"sigma_{node}" in fixed]
        return gaussian_nodes(seen, self.families, declared, implied)

    def _posed(self, source: Source[Rows], settings: Method) -> Problem[Any]:
        reader = self._reader_of(self._gaussian(source))
        return self._problem(reader, source, reader.survey(source), settings)

    def _add(self, batch: Source[Rows], reader: Reader) -> Self:
        return super()._add(batch, reader if self.__sklearn_is_fitted__() else self._reader_of(self._gaussian(batch)))

    def _model(self, survey: Survey, stated: Stated) -> NetworkModel | HybridModel:
        statement, schema = self._statement(), survey.digest.encoding.schema
        if survey.rows.whole is None:
            check_joined_states(schema, statement)
        # Beside beliefs or priors, MLE asks again without them.
        if isinstance(stated.settings, MLE) and self.tables and not (stated.beliefs or stated.priors):
            warn(
                Message(
                    "{@method='mle'} ignores tables, apart from their zeros. Use {@method='map'} to take them into "
                    "account."
                )
            )
        return self._build(statement, schema, stated, survey.digest.statistics)[0]

    def _build(
        self, statement: Statement, schema: Schema, stated: Stated, statistics: Any = None
    ) -> tuple[NetworkModel | HybridModel, Sites]:
        """The model, and the table that is stated for each site, with NaN in the rows that are not."""
        strength = check_number("strength", self.strength, above=0)
        if len(schema.levels) < len(schema.names):
            own = hybrid_of(schema, statement)
            arguments, values = Sources(own, schema, statement, stated, strength, statistics).model_arguments()
            return HybridModel(own.names, own.sizes, own.scopes, self._limit, **arguments), values
        for belief in (belief for belief in stated.beliefs if not isinstance(belief, Proportions)):
            raise refusal(
                "beliefs", f"{belief} does not apply to a BayesianNetwork of discrete nodes, which takes Proportions."
            )
        graph = graph_of(schema, statement.scopes(schema))
        sites = tuple(f"probs_{node}" for node in schema.names)
        counts, tables = statement.concentrations(schema, graph, strength, stated)
        priors = {site: dirichlet(np.where(np.isnan(own), 1.0, own)) for site, own in zip(sites, counts, strict=True)}
        model = NetworkModel(tuple(graph.sizes.tolist()), graph.scopes, self._limit, sites, **stated.settle(priors))
        return model, dict(zip(sites, tables, strict=True)) | model.fixed

    def _stated_values(self) -> tuple[Schema, NetworkModel | HybridModel, Sites]:
        statement = self._statement()
        gaussian = self._gaussian(None) if statement.parents else ()
        lacking = [node for node in statement.parents if node not in statement.states and node not in gaussian]
        if statement.parents and not lacking:
            schema = node_schema(statement.parents, statement.states, None, gaussian=gaussian)
            model, values = self._build(statement, schema, self._stated(MAP()))
            unknown = {site.partition("_")[2] for site, value in values.items() if np.isnan(value).any()}
            if not (lacking := [node for node in schema.names if str(node) in unknown]):
                return schema, model, values
        raise NotFittedError(
            f"This BayesianNetwork is not fitted yet, and has no full table for {listing(lacking) or 'any node'}. "
            "Call fit first, or give tables."
        )

    def _skeleton(self) -> tuple[Schema, Scopes]:
        """The graph is known before the states are."""
        if self.__sklearn_is_fitted__():
            return super()._skeleton()
        statement = self._statement()
        schema = node_schema(statement.parents, dict.fromkeys(statement.parents, ()), None)
        return schema, statement.scopes(schema)

    def _check_merge(self, other: Self) -> None:
        completed = all(own._past().expected is not None for own in (self, other))
        if completed and any(_has_unnamed_states(own._fitted.model, own._past().statistics) for own in (self, other)):
            raise InputError(
                "Each network has named the states of its hidden nodes in its own way, so their counts cannot be "
                "added. Tell the states apart with tables or beliefs, or use partial_fit."
            )


def _has_unnamed_states(model: NetworkModel | HybridModel, statistics: Any) -> bool:
    if isinstance(model, HybridModel):
        return not statistics.columns.count.all()
    return Nodes(model, statistics).is_symmetric(True)
