"""What a network with Gaussian nodes does beside its program: fitting, and what its draws say about rows."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from pgm.core.errors import InputError, listing
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC, MLE, PointMethod
from pgm.inference import (
    CompletedRows,
    Data,
    HybridGraph,
    HybridSets,
    Information,
    Moments,
    Node,
    NodePosterior,
    Result,
    Scopes,
    advising,
    count_parameters,
    fit_generic,
    hybrid_expectation,
    hybrid_graph,
    is_affordable,
    is_conjugate,
    judge_chains,
    merge_all,
    node_log_likelihood,
    node_score,
    normalized,
    observed_information,
    sites_of,
)

from ..shared.conjugate import Conjugate, Expect, Expectation
from ..shared.definition import Axes, Problem
from ..shared.fitted import Fit, Posed
from .definition import IF_TOO_LARGE, OfNodes, variable_names
from .hybrid_checks import check_columns, check_mle_exists, uninformed, warn_of_collinear
from .hybrid_reader import HybridStatistics, no_rows
from .network_solvers import HIDDEN_STARTS, ROUGH, warn_of_uninformed

_LOSS = 0.05  # of log likelihood in one step of EM, which quadrature cannot explain


class HybridDefinition(OfNodes, Conjugate):
    """The fields are those of a ``HybridGraph``, ``max_table_size``, and each column's mean and standard deviation."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    scopes: Scopes
    limit: int
    center: np.ndarray
    spread: np.ndarray

    keeps_constants: ClassVar[bool] = True

    @property
    def graph(self) -> HybridGraph:
        return hybrid_graph(self.names, self.sizes, self.scopes)

    def sets(self, draws: Sites) -> HybridSets:
        return HybridSets(self.graph, draws, self.center, self.limit)

    def inputs(self, data: Data) -> Data:
        return data._replace(X=CompletedRows.of(self.graph, data.X, self.center, self.limit))

    # The steps of EM.

    def log_likelihood(self, statistics: HybridStatistics, values: Sites) -> Array | int:
        return sum(node_log_likelihood(node, statistics.nodes[node.place], values) for node in self.graph.nodes)

    def log_prior(self, values: Sites) -> float:
        return sum(own.log_prior(values) for own in self._posteriors(False))

    def can_complete(self, problem: Problem[Self]) -> bool:
        return self._is_conjugate

    def expectation(self, data: Data, once: bool) -> Expect:
        expect, blank = hybrid_expectation(self.graph, data.X, data.weight, self.center, self.limit), self._no_rows()

        def by_site(values: Sites) -> Expectation:
            log_likelihood, nodes = expect(values)
            return Expectation(log_likelihood, blank._replace(nodes=nodes))

        return by_site

    def estimate(self, problem: Problem[Self], values: Sites | None = None) -> Sites:
        nodes, by_mle = problem.statistics.nodes, isinstance(problem.settings, MLE)
        if by_mle:
            check_mle_exists(self.graph, self, problem.encoding.schema, nodes, self.spread)
        found = (own.mode(nodes[own.node.place], values) for own in self._posteriors(by_mle))
        return {site: value for own in found for site, value in own.items()} | self.fixed

    def em_starts(self, problem: Problem[Self], expected: object, rng: np.random.Generator) -> Iterable[Sites]:
        usual = HIDDEN_STARTS if self._hidden(problem) and not problem.init and expected is None else 1
        return itertools.islice(self._starts(problem, rng), getattr(problem.settings, "n_init", None) or usual)

    def start(self, problem: Problem[Self]) -> Sites:
        """No parent has an effect."""
        found: Sites = {}
        for node in self.graph.nodes:
            if node.kind == "table":
                counts = problem.statistics.at_hand[node.place].counts.reshape(*node.shape, -1)
                imagined = getattr(self.priors[node.sites["probs"]], "concentration", 1.0)
                found[node.sites["probs"]] = normalized(counts + imagined)
                continue
            weights = np.zeros((node.n_cases, max(node.size - 1, 1), 1 + len(node.inputs)))
            weights[..., 0] = 0 if node.size else self.center[node.place]
            found |= sites_of(node, weights, self.center[list(node.inputs)])
            found |= {} if node.size else {node.sites["sigma"]: np.full(node.shape, self.spread[node.place])}
        return found | self.fixed

    # The choice of a solver.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        schema, earlier = problem.encoding.schema, problem.earlier
        check_columns(self.graph, self, schema, problem.statistics)
        if problem.rows.whole is not None and not isinstance(problem.settings, MLE):
            warn_of_collinear(self.graph, schema, problem.statistics)
        if earlier is not None and (freed := earlier.model.fixed.keys() - self.fixed.keys()):
            raise InputError(f"{listing(sorted(freed))} was held while its node was hidden. Call fit on all the rows.")
        with advising(IF_TOO_LARGE):
            result = super().fit(problem, rng)
            is_estimate = isinstance(problem.settings, PointMethod) and problem.rows.whole is not None
            if is_estimate and problem.statistics.gaps and not result.diagnostics["problems"]:
                result = result.replace(information=self._information(problem, result.estimate))
        if not (hidden := self._hidden(problem)):
            return result
        note = (
            f"No row observes {listing(schema.names[j] for j in hidden)}. Unless something is stated of it, the "
            "names of a hidden node's states are arbitrary, and so is the sign of a Gaussian one, whose noise is held "
            "at 1."
        )
        return result.saying(notes=[note])

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        settings, pending = problem.settings, problem.digest.pending
        fast = problem.may_use_fast_path and self._is_conjugate
        if fast and not pending:
            if isinstance(settings, MCMC):
                draws = self._draws(problem.statistics, (settings.num_chains, settings.num_samples), rng)
                return judge_chains(Result.of("exact", draws), self, exact=True)
            self._check_informed(problem, None)
            return Result.point("closed-form", self.estimate(problem))
        if problem.rows.whole is None:
            return super().solve(problem, rng)
        start = next(self._starts(problem, rng))
        if fast and isinstance(settings, PointMethod):
            ascent = self.climb(problem, None, self.expect(problem), rng)
            if np.diff(ascent.trace).min(initial=0) > -_LOSS:
                self._check_informed(problem, ascent.expected)
                return ascent.result()
        elif self._is_conjugate and not isinstance(settings, PointMethod):  # so that all chains name hidden nodes alike
            start = self.climb(problem.replace(settings=ROUGH), None, self.expect(problem), rng).values
        return fit_generic(self, self.padded(problem.data), settings, lambda _: start, rng)

    def node_information(self, fit: Fit[Self], node: Node) -> Information | None:
        """Where no gap matters, a node's own statistics have all of it."""
        digest = fit.result.memory
        if fit.result.information is not None or digest is None or digest.statistics.gaps or digest.pending:
            return fit.result.information
        own = merge_all(digest.statistics, digest.expected).nodes[node.place]
        model = self.replace(priors={site: self.priors[site] for site in node.sites.values()})
        return observed_information(
            model, fit.result.estimate, lambda _: own, lambda at, _: node_score(node, own, at), False
        )

    def _check_informed(self, problem: Problem[Self], expected: HybridStatistics | None) -> None:
        if isinstance(problem.settings, MLE):
            found = uninformed(self.graph, self, merge_all(problem.statistics, expected).nodes)
            warn_of_uninformed([problem.encoding.schema.names[j] for j in found])

    def _information(self, problem: Problem[Self], values: Sites) -> Information | None:
        expect, graph = self.expect(problem), self.graph
        work = 20 * problem.digest.pending * len(graph.nodes) * (1 + np.isnan(problem.data.X).sum(1).mean())
        if not is_affordable(count_parameters(self), work):
            return None

        def score(at: Sites, statistics: HybridStatistics) -> Sites:
            return {k: v for node in graph.nodes for k, v in node_score(node, statistics.nodes[node.place], at).items()}

        by_mle = isinstance(problem.settings, MLE)
        return observed_information(
            self, values, lambda at: merge_all(problem.statistics, expect(at).statistics), score, by_mle
        )

    def _starts(self, problem: Problem[Self], rng: np.random.Generator) -> Iterator[Sites]:
        """Without end. A stream goes on from its estimate. A hidden node's children are shaken, to give it meaning."""
        start, hidden, earlier = self.start(problem), set(self._hidden(problem)), problem.earlier
        if hidden and earlier is not None and earlier.model.sizes == self.sizes:
            yield (
                earlier.result.estimate
                if not earlier.is_posterior
                else {k: v.mean(0) for k, v in earlier.result.flat().items()}
            )
        for attempt in itertools.count():
            found = dict(start)
            for node in (n for n in self.graph.nodes if attempt or hidden & set(self.scopes[n.place][:-1])):
                unit = 1.0 if node.size else self.spread[node.place]
                for name, site in node.sites.items():
                    noise = rng.standard_normal(np.shape(start[site]))
                    if name == "probs":
                        found[site] = normalized(start[site] * np.exp(noise / 2))
                    elif name != "sigma":
                        found[site] = start[site] + noise * unit / 2 * (
                            np.isin(node.inputs, list(hidden)) if name == "coef" else 1
                        )
            yield found | ({} if attempt else problem.init) | self.fixed

    def _hidden(self, problem: Problem[Self]) -> list[int]:
        return np.flatnonzero(problem.statistics.columns.count[0] == 0).tolist()

    @property
    def _is_conjugate(self) -> bool:
        return all(is_conjugate(self, node) for node in self.graph.nodes)

    def _posteriors(self, by_mle: bool) -> list[NodePosterior]:
        return [NodePosterior.of(self, node, self.spread, by_mle) for node in self.graph.nodes]

    def _no_rows(self) -> HybridStatistics:
        nodes = no_rows(self.graph)
        return HybridStatistics(nodes, nodes, Moments(*np.zeros((3, 1, len(self.sizes)))), np.zeros(()))

    def _draws(self, statistics: HybridStatistics, shape: tuple[int, ...], rng: np.random.Generator) -> Sites:
        found = (own.draw(statistics.nodes[own.node.place], shape, rng) for own in self._posteriors(False))
        draws = {site: value for own in found for site, value in own.items()}
        draws |= {site: np.broadcast_to(value, shape + value.shape) for site, value in self.fixed.items()}
        return {site: draws[site] for site in self.priors}

    # What draws say about rows.

    def axes(self, fit: Fit[Self]) -> Axes:
        schema, names = fit.encoding.schema, variable_names(fit.encoding.schema)
        dims: dict[str, Sequence[str]] = dict.fromkeys(names, ("row",))
        coords: dict[str, Iterable[Hashable]] = {f"{names[j]}_state": own for j, own in schema.levels.items()}
        for name, node in zip(names, self.graph.nodes, strict=True):
            own = [f"{names[j]}_state" for j in node.switches]
            own += {"table": [f"{name}_state"], "logit": [f"{name}_contrast"], "gaussian": []}[node.kind]
            dims |= {site: [*own, *[f"{name}_parent"] * (key == "coef")] for key, site in node.sites.items()}
            coords |= {f"{name}_parent": [schema.names[j] for j in node.inputs]} if node.inputs else {}
            coords |= {f"{name}_contrast": schema.levels[node.place][1:]} if node.kind == "logit" else {}
        return Axes(dims, coords, {names[j]: own for j, own in schema.levels.items()})

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        return self.sets(draws).log_likelihoods(data.X)

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        n_draws, blank = self.sets(draws).n_draws, np.full(data.X.shape, np.nan)
        found = np.empty((len(self.sizes), n_draws, len(blank)))
        for picks in np.array_split(np.arange(n_draws), min(n_draws, 1 + found.size // 2**21)):
            rows = self.graph.forward(draws, np.tile(blank, (len(picks), 1)), picks.repeat(len(blank)), rng)[0]
            found[:, picks] = rows.T.reshape(-1, len(picks), len(blank))
        columns = zip(variable_names(posed.encoding.schema), found, self.sizes, strict=True)
        return {name: own.astype(int) if size else own for name, own, size in columns}

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        return (
            self._draws(self._no_rows(), (n,), rng) if self._is_conjugate else super().draw_prior(posed, data, n, rng)
        )
