"""Fitting a grouped model of which something is hidden: EM finds the modes, and every other solver starts from them."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgm.core.errors import listing, warn
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MCMC, MLE, Method, PointMethod
from pgm.core.wording import Message

from ..diagnostics import judge_chains
from ..families.statistics import ratio
from ..generic.information import Information, count_parameters, is_affordable, observed_information
from ..generic.optimize import Starts
from ..priors import log_prior
from ..result import Result
from ..solvers.em import Ascent
from .model import GroupedModel, Totals
from .optima import SAME_HEIGHT, Expect, Optima
from .relabel import exchangeable, naming
from .rows import TrainingRows
from .sweep import can_sweep, sample_groups

_EMPTY = 1e-3  # of the lightest row's weight
_DISTINCT = 6.0  # posterior standard deviations between two groups
_ADRIFT = (
    "No maximum-likelihood estimate exists for some of {site!r}: the covariates repeat each other, or for some of "
    "their values a {noun} never occurs. Use {@method='map'}, or fewer covariates."
)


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

    ``noun`` is what messages call a group. The fields before it are as for ``Optima``.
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

    def solve(
        self, init: Sites, generic: Callable[[Starts], Result], rng: np.random.Generator
    ) -> tuple[Result, Totals | None]:
        """The result, and for a point estimate the E step there. ``generic`` runs the program's own solver."""
        model, settings = self.model, self.settings
        optima = Optima(self.rows, self.expect, self.weak, self.by_mle, self._flaws, rng)
        starts = optima.starts(init, getattr(settings, "n_init", None))
        lacking = model.without_update(starts[0], self.by_mle)
        fast = settings.solver == "auto" and not lacking
        if fast and isinstance(settings, PointMethod):
            runs = optima.climbed(starts, settings, bool(init))
            prior = 0.0 if self.by_mle else log_prior(model, runs[0].values)
            result = self._with_starts(runs, len(starts) > 1 and not init)
            return self._with_sizes(result.saying(log_likelihood=float(runs[0].trace[-1] - prior)), runs[0].expected)

        modes = starts[:1] if init else optima.modes(starts, lacking)
        if fast and isinstance(settings, MCMC) and can_sweep(self.rows):
            result = sample_groups(self.rows, None, modes, optima.alike(modes[:1]), settings, rng)
        else:
            result = generic(lambda attempt: modes[attempt % len(modes)])
        if isinstance(settings, MCMC):
            return self._judged(self._named(result)[0], min(len(modes), settings.num_chains), len(modes)), None
        if not isinstance(settings, PointMethod):
            return self._named(result)[0], None
        height, summary = self.expect(values := result.completed(model).estimate)
        return self._with_sizes(result.saying(self._flaws(values, summary), log_likelihood=height), summary)

    def information(self, result: Result) -> Information | None:
        """At a point estimate that has converged, unless it would take long."""
        work = self.rows.X.shape[0] * self.rows.row_cost
        if result.diagnostics["problems"] or not is_affordable(count_parameters(self.model), work):
            return None
        values = result.completed(self.model).estimate
        return observed_information(self.model, values, lambda at: self.expect(at)[1], self.model.score, self.by_mle)

    def _with_starts(self, runs: list[Ascent[Totals]], were_drawn: bool) -> Result:
        """The best run, with the objective of each, and a warning if no other start confirms it."""
        heights = np.array([run.trace[-1] for run in runs])
        result = runs[0].result().saying(starts=heights)
        reached = np.abs(heights - heights[0]) < SAME_HEIGHT * self.rows.marks.weight.min()
        if not were_drawn or runs[0].problems or len(runs) == 1 or reached.sum() > 1:
            return result
        doubt = Message(
            "Only one start reached the best optimum, so a better one may exist. Compare other seeds or {@n_init=}, "
            "or use fewer {noun}s.",
            n_init=200,
            noun=self.noun,
        )
        warn(doubt, UserWarning)  # the run itself has converged
        return result.saying(notes=[doubt])

    def _named(self, result: Result) -> tuple[Result, np.ndarray]:
        """Under one naming of the groups, and the old number of each in each draw."""
        result = result.completed(self.model)
        draws = {site: value for site, value in result.flat().items() if site in self.model.priors}
        picks = np.unique(np.linspace(0, result.n_draws - 1, 8).astype(int))
        probes = [] if self.by_mle else [{site: value[i] for site, value in draws.items()} for i in picks]
        order = naming(self.model, draws, exchangeable(self.model, self.rows.marks.known, probes))
        named = self.model.tidied(self.model.renamed(draws, order))
        return result.replace(draws={site: own.reshape(result.draws[site].shape) for site, own in named.items()}), order

    def _judged(self, result: Result, n_started: int, n_modes: int) -> Result:
        """R-hat means something only after alignment, so an earlier verdict is dropped."""
        result = judge_chains(result.replace(diagnostics=result.diagnostics | {"problems": []}), self.model)
        noun = self.noun
        if result.diagnostics["problems"] and (pair := self._least_distinct(result)):
            template = (
                "The {noun}s {first} and {second} cannot be told apart in every draw. Use fewer {noun}s, or say with "
                "beliefs how they differ."
            )
            result = result.saying([Message(template, "alike groups", noun=noun, first=pair[0], second=pair[1])])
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

    def _least_distinct(self, result: Result) -> tuple[int, int] | None:
        """The two groups whose draws overlap most, unless some parameter sets every pair far apart."""
        draws = {site: own[:: 1 + result.n_draws // 500] for site, own in result.flat().items()}
        distances = {}
        for first, second in itertools.combinations(range(self.model.size), 2):
            order = np.tile(np.arange(self.model.size), (len(next(iter(draws.values()))), 1))
            order[:, [first, second]] = second, first
            gaps = [own - draws[site] for site, own in self.model.renamed(draws, order).items()]
            distances[first, second] = max(ratio(abs(gap.mean(0)), gap.std(0)).max(initial=0) for gap in gaps)
        pair = min(distances, key=distances.__getitem__, default=None)
        return pair if pair and distances[pair] < _DISTINCT else None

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
        logit, unit = self.model.assignment.logit, float(self.rows.marks.weight.min())
        if logit and self.by_mle and logit.is_adrift(values, summary.counts, self.model.imagined(True), unit):
            problems.append(Message(_ADRIFT, site=logit.site, noun=noun))
        result, order = self._named(result)
        summary, notes = self.model.reordered(summary, order[0]), []
        if self.by_mle and len(collapsed := collapsed_groups(self.model, result.estimate, summary, True)):
            notes.append(f"The variance is at its floor in {noun} {listing(collapsed)}.")
        sizes = self.model.assignment.sizes(summary.counts)
        if len(empty := np.flatnonzero(sizes < unit * (_EMPTY if self.by_mle else 0.5))):
            words = f"No rows fall in {noun} {listing(empty)}, so the data say nothing of it. Use fewer {noun}s."
            (problems if self.by_mle else notes).append(words)
        return result.saying(problems, notes, sizes=sizes), summary
