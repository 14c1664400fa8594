"""The fast paths of a Bayesian network whose priors are all Dirichlet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.errors import listing, warn
from pgm.core.priors import unwrap
from pgm.core.records import Sites
from pgm.core.settings import MAP, MCMC, MLE, PointMethod
from pgm.inference import (
    Evidence,
    Result,
    codes_of,
    distinct_rows,
    draw_tables,
    em_step,
    expectation,
    join_tables,
    judge_chains,
    needs_inference,
    old_run_em,
    sample_tables,
    table_rows,
)

from ..problem import Problem

_HIDDEN_STARTS = 5
_MOST_REPEATED = 2**26  # cells that Gibbs may hold once weights are turned into repeated rows
_NEGLIGIBLE = 0.02  # a count below which a probability is drawn so near 0 that rounding hides its moves


class NetworkResult(Result):
    """``predictive``, of shape (sets, values), holds tables whose equal mixture is the posterior predictive.

    A row's probability is linear in each table row, so with complete data the mean tables give it exactly. With
    gaps, each completion of the data has its own mean tables.
    """

    predictive: Any = None


def concentration_of(model: Any, site: str) -> np.ndarray | None:
    prior = unwrap(model.priors[site])
    if not isinstance(prior, dist.Dirichlet | MaskedDirichlet):
        return None
    return np.broadcast_to(prior.concentration, model.priors[site].shape())


class DirichletTables:
    """Every array here lies flat over the graph's values. A prior that is not Dirichlet counts as uniform."""

    def __init__(self, problem: Problem) -> None:
        model: Any = problem.model
        self.problem, self.model, self.rows = problem, model, table_rows(model.graph)
        shapes = [model.priors[site].shape() for site in model.sites]
        priors = [concentration_of(model, site) for site in model.sites]
        self.conjugate = all(prior is not None for prior in priors)
        self.prior = join_tables([np.ones(s) if p is None else p for p, s in zip(priors, shapes, strict=True)])
        self.fixed = self.flat(model.fixed)
        self.pseudo_counts = self.prior * np.isnan(self.fixed) * (not isinstance(problem.settings, MLE))
        codes = codes_of(problem.data.X).reshape(len(model.sites), len(problem.data.weight))
        hard = needs_inference(model.graph, codes)
        rows = distinct_rows(codes[:, hard], problem.data.weight[hard])
        self.evidence = Evidence(model.graph, problem.statistics.counts, *rows)
        self.hidden = np.flatnonzero(problem.statistics.observed == 0)

    def flat(self, sites: Sites) -> np.ndarray:
        """NaN where a site is not given."""
        model = self.model
        return join_tables([sites.get(site, np.full(model.priors[site].shape(), np.nan)) for site in model.sites])

    def sites(self, values: np.ndarray) -> Sites:
        return dict(zip(self.model.sites, map(np.ascontiguousarray, self.model.graph.split(values)), strict=True))

    def tables(self, counts: np.ndarray) -> np.ndarray:
        """The counts as probabilities. A row without any keeps its prior's mean."""
        return np.where(
            np.isnan(self.fixed), self.rows.normalized(counts, self.rows.normalized(self.prior)), self.fixed
        )

    def solve(self, rng: np.random.Generator) -> Result | None:
        """``None`` if there is no fast path."""
        settings, weight = self.problem.settings, self.evidence.weight
        if not self.conjugate:
            return None
        if isinstance(settings, PointMethod):
            return self._estimate(settings, rng)
        assert isinstance(settings, MCMC)
        if not len(weight):
            counts, shape = self.prior + self.evidence.counts, (settings.num_chains, settings.num_samples)
            draws = np.where(np.isnan(self.fixed), draw_tables(self.rows, counts, shape[0] * shape[1], rng), self.fixed)
            return self._judged("exact", draws.reshape(*shape, -1), self.tables(counts)[None], counts)
        if (weight % 1).any() or weight.sum() * len(self.model.sites) > max(_MOST_REPEATED, self.problem.data.X.size):
            return None
        # All chains start at one mode, so that they label the states of hidden nodes alike.
        mode = self._climb(MAP(max_iter=200, tol=1e-2, progress=False), rng).values
        counts = self.prior + expectation(self.evidence, self.model.limit)(mode)[1]
        starts = self.tables(draw_tables(self.rows, counts / 4, settings.num_chains, rng) + 1e-3 * mode)
        found = sample_tables(self.evidence, self.model.limit, self.prior, self.fixed, starts, settings, rng)
        return self._judged("gibbs", found.draws, found.predictive, counts).saying(sweeps=found.sweeps)

    def starts(self, n: int | None, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The first is ``init``, or the prior with the easy counts. Hidden states that it treats alike are shaken."""
        first, init = self.tables(self.prior + self.evidence.counts), self.flat(self.problem.init)
        shaken = self.is_symmetric(first)
        if n is None:
            n = _HIDDEN_STARTS if shaken and not self.problem.init else 1
        for attempt in range(n):
            values = self.tables(first * rng.gamma(2, size=len(first))) if attempt or shaken else first
            yield values if attempt else np.where(np.isnan(init) | ~np.isnan(self.fixed), values, init)

    def is_symmetric(self, values: np.ndarray) -> bool:
        """Whether some hidden node has two states that none of its children tells apart."""
        graph = self.model.graph
        tables = graph.split(values)
        for v in self.hidden.tolist():
            children = [(table, scope) for table, scope in zip(tables, graph.scopes, strict=True) if v in scope[:-1]]
            effects = [np.moveaxis(table, scope.index(v), 0) for table, scope in children]
            if effects and len(np.unique(join_tables(effects, 1).round(12), axis=0)) < graph.sizes[v]:
                return True
        return False

    def _climb(self, settings: PointMethod, rng: np.random.Generator) -> Any:
        expect = expectation(self.evidence, self.model.limit)
        step = em_step(expect, self.rows, self.pseudo_counts, self.fixed, self.rows.normalized(self.prior))
        return old_run_em(step, self.starts(settings.n_init, rng), settings)[0]

    def _estimate(self, settings: PointMethod, rng: np.random.Generator) -> Result:
        counts = self.evidence.counts
        if len(self.evidence.weight):
            run = self._climb(settings, rng)
            result = run._replace(values=self.sites(run.values)).result()
            if isinstance(settings, MLE):
                counts = expectation(self.evidence, self.model.limit)(run.values)[1]
        else:
            result = Result.point("closed form", self.sites(self.tables(counts + self.pseudo_counts)))
        unseen = (self.rows.totals(counts + self.pseudo_counts) == 0) & (self.rows.normalized(self.prior) % 1 > 0)
        if (unseen := unseen & np.isnan(self.fixed)).any():
            names = self.problem.encoding.schema.names
            nodes = [node for node, own in zip(names, self.model.graph.split(unseen), strict=True) if own.any()]
            warn(
                f"No row informs part of the table of {listing(nodes)}, so maximum likelihood says nothing there and "
                "those rows are uniform. Use method='map'."
            )
        return result

    def _judged(self, solver: str, draws: np.ndarray, predictive: np.ndarray, counts: np.ndarray) -> Result:
        result = NetworkResult.of(solver, self.sites(draws)).replace(predictive=predictive)
        negligible = np.minimum(counts, self.rows.totals(counts) - counts) < _NEGLIGIBLE
        unjudged = self.model.replace(pinned=self.sites(np.where(negligible, 0, np.nan)))
        cells = {site: np.flatnonzero(own).tolist() for site, own in self.sites(negligible & (counts > 0)).items()}
        result = result.saying(unjudged={site: own for site, own in cells.items() if own})
        return judge_chains(result, unjudged, exact=solver == "exact")
