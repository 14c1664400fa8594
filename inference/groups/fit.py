"""Fitting a grouped model of which something is hidden: EM finds the modes, and every other solver starts from them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.errors import listing
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MAP, MCMC, MLE, Method, PointMethod
from pgm.core.wording import Message

from ..diagnostics import judge_chains
from ..generic.optimize import Starts
from ..priors import log_prior
from ..result import Result
from ..solvers.em import EM, Ascent, run_em
from .model import GroupedModel, Totals
from .relabel import aligned, are_distinct, best_naming, exchangeable, naming
from .rows import TrainingRows
from .starts import draw_starts
from .sweep import can_sweep, sample_groups

Expect = Callable[[Sites], tuple[float, Totals]]

_N_INIT = 10
_RIVAL = 5.0  # a mode whose log density is within this of the best may hold a share of the posterior
_EMPTY = 1e-3  # of the lightest row's weight
_SEARCH = MAP(max_iter=300, tol=1e-4, progress=False)


def grouped_em(
    model: GroupedModel, expect: Expect, by_mle: bool, floored: bool = True, held: Sequence[str] = ()
) -> EM[Totals]:
    def height(values: Sites) -> tuple[float, Totals]:
        log_likelihood, summary = expect(values)
        return log_likelihood + (0.0 if by_mle else log_prior(model, values)), summary

    return EM(height, lambda values, summary: model.maximize(values, summary, by_mle, floored, held))


def collapsed_groups(model: GroupedModel, values: Sites, summary: Totals, by_mle: bool) -> np.ndarray:
    """Conjugate priors keep a group from shrinking onto a few rows. A user's own need not."""
    found = np.zeros(model.size, bool)
    for part, statistics in zip(model.parts, summary.parts, strict=True):
        spreads = part.sites[: 1 if part.family.sufficient else None]
        if (by_mle or not part.family.sufficient) and not part.has_pins and set(spreads) - model.fixed.keys():
            found |= part.family.collapsed(part.own(values), statistics, model.floor(part))
    return np.flatnonzero(found)


def runaway_problems(model: GroupedModel, values: Sites, summary: Totals, by_mle: bool) -> list[str]:
    sites = []
    for part, own in zip(model.parts, summary.parts, strict=True):
        if set(part.sites) - model.fixed.keys():
            found = part.family.runaway(part.own(values), own, part.own(model.priors), part.own(model.fixed), by_mle)
            used = part.used if part.has_pins else slice(None)
            sites += [site for site, cells in part.by_site(found).items() if cells[:, used].any()]
    if by_mle:
        template = (
            "No maximum-likelihood estimate exists: {sites} tends to an end of its range, and is given near that end. "
            "Use {@method='map'}, or a simpler family."
        )
    else:
        template = (
            "The posterior has no mode inside the range of {sites}, which is given near an end. Some group may have "
            "one value or none in a column. Use a prior that falls to 0 at that end, or {@method='mcmc'}."
        )
    return [Message(template, sites=listing(sites))] if sites else []


class HiddenFit(NamedTuple):
    """One fit of a model whose groups have no labels, or few.

    ``weak`` are the default priors, which stand in for those without an update while modes are sought. ``noun`` is
    what messages call a group. ``expect`` is the E step over all rows, of which ``rows`` may be a sample.
    """

    rows: TrainingRows
    expect: Expect
    weak: Priors
    settings: Method
    noun: str

    @property
    def model(self) -> GroupedModel:
        return self.rows.model

    @property
    def by_mle(self) -> bool:
        return isinstance(self.settings, MLE)

    def starts(self, init: Sites, rng: np.random.Generator) -> list[Sites]:
        count = getattr(self.settings, "n_init", None) or (1 if init else _N_INIT)
        if count == 1 and not self.model.priors.keys() - init.keys() - self.model.fixed.keys():
            return [init | self.model.fixed]
        own = self.model.priors | {
            site: self.weak[site] for part in self.model.parts if not part.family.sufficient for site in part.sites
        }
        first, *others = draw_starts(self.rows, own, count, rng)
        return [start | self.model.fixed for start in (first | init, *others)]

    def solve(
        self, init: Sites, generic: Callable[[Starts], Result], rng: np.random.Generator
    ) -> tuple[Result, Totals | None]:
        """The result, and for a point estimate the E step there. ``generic`` runs the program's own solver."""
        model, settings, starts = self.model, self.settings, self.starts(init, rng)
        lacking = model.without_update(starts[0], self.by_mle)
        fast = settings.solver == "auto" and not lacking
        if fast and isinstance(settings, PointMethod):
            best = self._climb(model, starts, settings, bool(init))[0]
            return self._with_sizes(best.result(), best.expected)

        modes = starts[:1] if init else self._modes(starts, lacking)
        if fast and isinstance(settings, MCMC) and can_sweep(self.rows):
            result = sample_groups(self.rows, None, modes, self._alike(modes[:1]), settings, rng)
        else:
            result = generic(lambda attempt: modes[attempt % len(modes)])
        if isinstance(settings, MCMC):
            return self._judged(self._named(result)[0], min(len(modes), settings.num_chains), len(modes)), None
        if not isinstance(settings, PointMethod):
            return self._named(result)[0], None
        summary = self.expect(values := result.completed(model).estimate)[1]
        return self._with_sizes(result.saying(self._flaws(values, summary)), summary)

    def _alike(self, probes: list[Sites]) -> list[list[int]]:
        return exchangeable(self.model, self.rows.marks.known, [] if self.by_mle else probes)

    def _objective(self, values: Sites) -> float:
        return grouped_em(self.model, self.expect, self.by_mle).expect(values)[0]

    def _climb(
        self,
        model: GroupedModel,
        starts: list[Sites],
        settings: PointMethod,
        keep_first: bool,
        held: Sequence[str] = (),
    ) -> list[Ascent[Totals]]:
        em = grouped_em(model, self.expect, self.by_mle, held=held)
        alike = self._alike(starts[:2])  # the second is uneven, so that it shows any prior that is
        named = [best_naming(model, start, alike, self._objective) for start in starts[keep_first:]]
        runs = run_em(em, starts[:keep_first] + named, settings, self._flaws)
        # A start has even tables, so a belief about them shows which naming is best only at the optimum.
        alike = [] if keep_first else self._alike([runs[0].values])
        renamed = best_naming(model, runs[0].values, alike, self._objective)
        return runs if renamed is runs[0].values else run_em(em, [renamed], settings, self._flaws) + runs

    def _modes(self, starts: list[Sites], lacking: Sequence[str]) -> list[Sites]:
        """The distinct optima that rival the best, best first."""
        model = self.model
        stand_in = model.replace(priors=model.priors | {site: self.weak[site] for site in lacking})
        runs = self._climb(stand_in, starts, _SEARCH, False, stand_in.without_update(starts[0], self.by_mle))
        sound = [run for run in runs if not self._flaws(run.values, run.expected)] or runs[:1]
        optima, heights = [run.values for run in sound], np.array([run.trace[-1] for run in sound])
        alike = self._alike(optima[:1])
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

    def _named(self, result: Result) -> tuple[Result, np.ndarray]:
        """Under one naming of the groups, and the old number of each in each draw."""
        result = result.completed(self.model)
        draws = {site: value for site, value in result.flat().items() if site in self.model.priors}
        picks = np.unique(np.linspace(0, result.n_draws - 1, 8).astype(int))
        order = naming(
            self.model, draws, self._alike([{site: value[i] for site, value in draws.items()} for i in picks])
        )
        named = self.model.renamed(draws, order)
        return result.replace(draws={site: own.reshape(result.draws[site].shape) for site, own in named.items()}), order

    def _judged(self, result: Result, n_started: int, n_modes: int) -> Result:
        """R-hat means something only after alignment, so an earlier verdict is dropped."""
        result = judge_chains(result.replace(diagnostics=result.diagnostics | {"problems": []}), self.model)
        noun = self.noun
        if result.diagnostics["r_hat"] > 1.1 and result.shape[0] > 1:
            middles = [{s: value[i].mean(0) for s, value in result.draws.items()} for i in range(result.shape[0])]
            heights = ", ".join(f"{self.expect(own)[0]:.1f}" for own in middles)
            return result.saying(
                [
                    f"The chains lie in different modes even after their {noun} labels are aligned (log likelihood at "
                    f"each chain's mean: {heights}), so their shares of the draws are not the modes' probabilities. "
                    f"Compare the chains in draws_; choose another number of {noun}s, "
                    "or say with beliefs which is which."
                ]
            )
        if n_started < n_modes:
            return result.saying(notes=[f"EM found {n_modes} rival modes, and chains started in only {n_started}."])
        return result

    def _flaws(self, values: Sites, summary: Totals) -> list[str]:
        if not len(collapsed_groups(self.model, values, summary, self.by_mle)):
            return []
        if not self.by_mle:
            return [f"A {self.noun} collapsed onto too few distinct rows. Use a prior that keeps its spread from 0."]
        template = (
            "A {noun} collapsed onto too few distinct rows, and its variance reached the floor of 1e-10 of the "
            "column's. Use {@method='map'}, or fewer {noun}s."
        )
        return [Message(template, noun=self.noun)]

    def _with_sizes(self, result: Result, summary: Totals) -> tuple[Result, Totals]:
        """Named, with each group's expected weight of rows, and a word on those that have none."""
        noun, values = self.noun, result.completed(self.model).estimate
        problems = runaway_problems(self.model, values, summary, self.by_mle)
        result, order = self._named(result)
        summary, notes = self.model.reordered(summary, order[0]), []
        if self.by_mle and len(collapsed := collapsed_groups(self.model, result.estimate, summary, True)):
            notes.append(f"The variance is at its floor in {noun} {listing(collapsed)}.")
        sizes = self.model.assignment.sizes(summary.counts)
        if len(empty := np.flatnonzero(sizes < self.rows.marks.weight.min() * (_EMPTY if self.by_mle else 0.5))):
            words = f"No rows fall in {noun} {listing(empty)}, so the data say nothing of it. Use fewer {noun}s."
            (problems if self.by_mle else notes).append(words)
        return result.saying(problems, notes, sizes=sizes), summary
