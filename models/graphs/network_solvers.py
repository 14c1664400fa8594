"""The nodes of a Bayesian network given counts: each is the categorical family, with a group for each parent state."""

import itertools
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.errors import listing, warn
from pgm.core.priors import unwrap
from pgm.core.records import Array, Sites
from pgm.core.settings import MAP, MCMC
from pgm.core.wording import Message
from pgm.inference import DirichletTable, Result, join_tables, judge_chains, normalized, sample_tables

from .definition import GraphDefinition
from .network_statistics import TableCounts

_MOST_SETS = 1000  # in the predictive mixture
_NEGLIGIBLE = 0.02  # a count below which a probability is drawn so near 0 that rounding hides its moves


class NetworkResult(Result):
    """``predictive``, of shape (sets, values), holds tables whose equal mixture is the posterior predictive.

    A row's probability is linear in each table row, so with complete data the mean tables give it exactly. With
    gaps, each completion of the data has its own mean tables.
    """

    predictive: np.ndarray | None = None


def is_dirichlet(prior: dist.Distribution) -> bool:
    return isinstance(unwrap(prior), dist.Dirichlet | MaskedDirichlet)


def concentration_of(prior: dist.Distribution) -> np.ndarray:
    """A prior that is not Dirichlet counts as uniform, which serves for starting values."""
    return np.broadcast_to(unwrap(prior).concentration if is_dirichlet(prior) else 1.0, prior.shape())


HIDDEN_STARTS = 5
ROUGH = MAP(max_iter=200, tol=1e-2, progress=False)  # for a mode at which all chains start


class Nodes:
    """Each dict is by site. ``tables`` are the posteriors of the sites that are not fixed."""

    def __init__(self, model: GraphDefinition, statistics: TableCounts) -> None:
        self.model, self.hidden = model, np.flatnonzero(statistics.observed == 0).tolist()
        self.counts = self.by_site(statistics.counts)
        self.priors = {site: concentration_of(model.priors[site]) for site in self.counts}
        self.totals = {site: self.priors[site] + counts for site, counts in self.counts.items()}
        self.tables = {site: DirichletTable(own) for site, own in self.totals.items() if site not in model.fixed}

    def by_site(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.model.site_scopes, map(np.ascontiguousarray, self.model.graph.split(values)), strict=True))

    def flat(self, values: Mapping[str, Array]) -> np.ndarray:
        """The reverse of ``by_site``, with NaN for a site that is not given."""
        return np.asarray(join_tables([values.get(site, np.nan * own) for site, own in self.counts.items()]))

    def mode(self) -> Sites:
        return {site: table.mode()["probs"] for site, table in self.tables.items()} | self.model.fixed

    def mle(self) -> Sites:
        """A row without any count keeps its prior's mean."""
        counts = {
            site: np.where(own.any(-1, keepdims=True), own, self.priors[site]) for site, own in self.counts.items()
        }
        return {site: DirichletTable(own).mode()["probs"] for site, own in counts.items()} | self.model.fixed

    def uninformed(self) -> list[bool]:
        """For each node."""
        return [
            site in self.tables and is_uninformed(self.priors[site], counts) for site, counts in self.counts.items()
        ]

    def is_symmetric(self, by_priors: bool) -> bool:
        """Whether some hidden node has two states that no child tells apart, by the priors alone or with the counts."""
        values = {s: normalized(own) for s, own in (self.priors if by_priors else self.totals).items()}
        tables = list(zip((values | self.model.fixed).values(), self.model.scopes, strict=True))
        for v in self.hidden:
            effects = [np.moveaxis(np.asarray(table), scope.index(v), 0) for table, scope in tables if v in scope[:-1]]
            if effects and len(np.unique(join_tables(effects, 1).round(12), axis=0)) < self.model.sizes[v]:
                return True
        return False

    def starts(self, init: Sites, rng: np.random.Generator) -> Iterator[Sites]:
        """Without end. The first is ``init`` or the mode, and is shaken like the others if it is symmetric."""
        mode = self.mode()
        shaken = (
            {site: normalized(own * rng.gamma(2, size=own.shape)) for site, own in mode.items()} | self.model.fixed
            for _ in itertools.count()
        )
        yield (next(shaken) if self.is_symmetric(by_priors=False) else mode) | init | self.model.fixed
        yield from shaken

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Sites:
        fixed = {site: np.broadcast_to(value, shape + value.shape) for site, value in self.model.fixed.items()}
        return {
            site: fixed[site] if site in fixed else self.tables[site].draw(rng, shape)["probs"] for site in self.counts
        }

    def exact(self, settings: MCMC, rng: np.random.Generator) -> Result:
        result = Result.of("exact", self.draw((settings.num_chains, settings.num_samples), rng))
        return self._judged(result, self.flat(self.mode())[None], self.totals)

    def gibbs(self, codes: np.ndarray, expected: np.ndarray, settings: MCMC, rng: np.random.Generator) -> Result:
        """With further rows, which need inference and have these ``expected`` counts at a mode."""
        graph, concentration, fixed = self.model.graph, self.flat(self.totals), self.flat(self.model.fixed)
        found = sample_tables(graph, concentration, fixed, expected, codes, self.model.limit, settings, rng)
        means = np.asarray(found.draws["mean"][:, :: -(-found.n_draws // _MOST_SETS)]).reshape(-1, graph.n_values)
        result = found.replace(draws=self.by_site(np.asarray(found.draws["probs"])))
        result = result.saying(sweeps=result.diagnostics["sweeps_per_draw"])
        return self._judged(result, means, self.by_site(concentration + expected))

    def _judged(self, result: Result, predictive: np.ndarray, totals: Mapping[str, Array]) -> Result:
        slight = {s: np.minimum(own, own.sum(-1, keepdims=True) - own) < _NEGLIGIBLE for s, own in totals.items()}
        cells = {site: np.flatnonzero(own & (totals[site] > 0)).tolist() for site, own in slight.items()}
        result = NetworkResult(**vars(result), predictive=predictive)
        result = result.saying(unjudged={site: own for site, own in cells.items() if own})
        held = self.model.replace(pinned={site: np.where(own, 0, np.nan) for site, own in slight.items()})
        return judge_chains(result, held, exact=result.diagnostics["solver"] == "exact")


def is_uninformed(prior: Array, counts: np.ndarray) -> bool:
    """Whether some row of a table is free and has no count."""
    return bool(((prior > 0).sum(-1) > 1)[~counts.any(-1)].any())


def warn_of_uninformed(names: list[Hashable]) -> None:
    if names:
        template = (
            "No row informs part of the table of {nodes}, so maximum likelihood says nothing there and those "
            "rows are uniform. Use {@method='map'}."
        )
        warn(Message(template, "uninformed table", nodes=listing(names), column=names[0]))
