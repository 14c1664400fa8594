"""The optima of a grouped model of which something is hidden: EM from a few starts, or from many if those disagree."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MAP, PointMethod

from ..priors import log_prior
from ..solvers.em import EM, Ascent, EMState, run_em
from .model import GroupedModel, Totals
from .relabel import aligned, are_distinct, best_naming, exchangeable
from .rows import TrainingRows
from .search import Search, affordable_starts, searched_rows
from .starts import draw_starts

Expect = Callable[[Sites], tuple[float, Totals]]

SAME_HEIGHT = 0.01  # of two runs at one optimum, in rows' log densities
_N_INIT = 10
_QUORUM = 0.85  # the share of the first starts that may spare a search by reaching one height
_SEARCHING_ITER = 300  # a lower ``max_iter`` asks for less work than a search does
_FEW_PATTERNS = 64
_RIVAL = 5.0  # a mode whose log density is within this of the best may hold a share of the posterior
_FOR_MODES = MAP(max_iter=_SEARCHING_ITER, tol=1e-4, progress=False)


def grouped_em(
    model: GroupedModel, expect: Expect, by_mle: bool, floored: bool = True, held: Sequence[str] = ()
) -> EM[Totals]:
    def height(values: Sites) -> tuple[float, Totals]:
        log_likelihood, summary = expect(values)
        return log_likelihood + (0.0 if by_mle else log_prior(model, values)), summary

    return EM(height, lambda values, summary: model.maximize(values, summary, by_mle, floored, held))


class Optima(NamedTuple):
    """``expect`` is the E step over all rows, of which ``rows`` may be a sample.

    ``weak`` are the default priors, which stand in for those without an update while modes are sought. ``flaws`` says
    why some values are no proper estimate.
    """

    rows: TrainingRows
    expect: Expect
    weak: Priors
    by_mle: bool
    flaws: Callable[[Sites, Totals], list[str]]
    rng: np.random.Generator

    @property
    def model(self) -> GroupedModel:
        return self.rows.model

    def starts(self, init: Sites, n_init: int | None) -> list[Sites]:
        count = n_init or (1 if init else _N_INIT)
        if count == 1 and not self.model.priors.keys() - init.keys() - self.model.fixed.keys():
            return [init | self.model.fixed]
        first, *others = self._drawn(self.rows, count)
        return [first | init | self.model.fixed, *others]

    def climbed(
        self, starts: list[Sites], settings: PointMethod, keep_first: bool, model: GroupedModel | None = None
    ) -> list[Ascent[Totals]]:
        """The finished runs, best first. ``model`` stands in for the real one."""
        held = model.without_update(starts[0], self.by_mle) if model else []
        em = grouped_em(model or self.model, self.expect, self.by_mle, held=held)
        alike = self.alike(starts[:2])  # the second is uneven, so that it shows any prior that is
        named = [best_naming(self.model, start, alike, self._objective) for start in starts[keep_first:]]
        is_brief = (settings.max_iter or np.inf) < _SEARCHING_ITER or (settings.n_init or np.inf) <= _N_INIT
        may_search = len(starts) > 1 and not (keep_first or held or is_brief)
        search = (
            functools.partial(self._searched, model or self.model, settings) if may_search else lambda _: list[Sites]()
        )
        runs = run_em(em, starts[:keep_first] + named, settings, self.flaws, search)
        # A start has even tables, so a belief about them shows which naming is best only at the optimum.
        alike = [] if keep_first else self.alike([runs[0].values])
        renamed = best_naming(self.model, runs[0].values, alike, self._objective)
        return runs if renamed is runs[0].values else run_em(em, [renamed], settings, self.flaws) + runs

    def modes(self, starts: list[Sites], lacking: Sequence[str]) -> list[Sites]:
        """The distinct optima that rival the best, best first. EM has no update for the ``lacking`` sites."""
        model = self.model
        stand_in = model.replace(priors=model.priors | {site: self.weak[site] for site in lacking})
        runs = self.climbed(starts, _FOR_MODES, False, stand_in)
        sound = [run for run in runs if not self.flaws(run.values, run.expected)] or runs[:1]
        optima, heights = [run.values for run in sound], np.array([run.trace[-1] for run in sound])
        alike = self.alike(optima[:1])
        if lacking:
            optima = [best_naming(model, values, alike, self._objective) for values in optima]
            heights = np.nan_to_num([self._objective(values) for values in optima], nan=-np.inf, neginf=-np.inf)
        ranked = [optima[i] for i in np.argsort(-heights, kind="stable") if heights[i] >= heights.max() - _RIVAL]
        modes: list[Sites] = []
        for values in ranked:
            pair: Sites = {site: np.stack([ranked[0][site], value]) for site, value in values.items()}
            values = {site: value[1] for site, value in aligned(model, pair, alike).items()}
            if all(are_distinct(model, values, mode) for mode in modes):
                modes.append(values)
        return modes

    def alike(self, probes: list[Sites]) -> list[list[int]]:
        return exchangeable(self.model, self.rows.marks.known, [] if self.by_mle else probes)

    def _objective(self, values: Sites) -> float:
        return grouped_em(self.model, self.expect, self.by_mle).expect(values)[0]

    def _drawn(self, rows: TrainingRows, count: int) -> list[Sites]:
        model = self.model
        weak = {site: self.weak[site] for part in model.parts if not part.family.sufficient for site in part.sites}
        return [start | model.fixed for start in draw_starts(rows, model.priors | weak, count, self.rng)]

    def _searched(self, model: GroupedModel, settings: PointMethod, trials: list[EMState[Totals]]) -> list[Sites]:
        """Better starts than the ``trials``, unless nearly all of those have settled at one height.

        That proves little for more than two groups, where one start in six may reach the best optimum. The modes of a
        posterior still rely on it if k-means saw every column, as a search would take as long as the sampler.
        """
        best, unit = trials[0], self.rows.marks.weight.min()
        agreeing = np.mean([abs(best.height - own.height) < SAME_HEIGHT * unit for own in trials])
        is_plain = model.size <= 2 or (settings is _FOR_MODES and not any(p.family.is_table for p in model.parts))
        if (is_plain and agreeing >= _QUORUM) or not (count := affordable_starts(self.rows)):
            return []
        (sample, is_whole), starts = searched_rows(self.rows, self.rng), [own.values for own in trials]
        # On a sample, the priors keep EM from ruling out whatever the sample lacks.
        by_mle = self.by_mle and (is_whole or bool(model.without_update(best.values, False)))
        found = Search(model, sample.whole(_FEW_PATTERNS), by_mle).finalists(
            starts + ([] if settings.n_init else self._drawn(sample, count - len(starts))),
            lambda values: bool(self.flaws(values, best.expected)),  # the values alone show a collapse
            settings.max_iter or 2000,
            1e-2 * (settings.tol or 1e-9) if is_whole else 1e-3 * float(unit),
            0 if is_whole else SAME_HEIGHT * float(unit),  # each then costs passes over all rows
        )
        return found if is_whole else found + starts[:3]
