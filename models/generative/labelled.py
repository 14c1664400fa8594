"""Grouped models whose groups are classes. Labelled rows have closed forms, and EM or Gibbs takes the others."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from pgm.core.distributions import Conditional
from pgm.core.errors import InputError, listing
from pgm.core.priors import unwrap
from pgm.core.records import Array, Sites
from pgm.core.settings import MAP, MCMC, MLE, PointMethod
from pgm.core.targets import UNLABELLED
from pgm.inference import (
    Categorical,
    Counts,
    Data,
    DirichletTable,
    Marks,
    Multinomial,
    Part,
    Pick,
    Population,
    Posterior,
    Result,
    Totals,
    TrainingRows,
    can_sweep,
    collapsed_groups,
    draw_starts,
    grouped_em,
    judge_chains,
    merge_all,
    normalized,
    run_em,
    runaway_problems,
    sample_groups,
    take,
    times_log,
)

from ..shared.conjugate import Conjugate, Expect, Expectation
from ..shared.definition import Problem
from ..shared.fitted import Fit, Posed
from .checks import check_classes_allowed, check_mle_exists, check_structural_zeros, check_sufficient, no_estimate
from .grouped import Grouped
from .statistics import GroupStatistics, multinomial_of

_ABSENT = 1e-100  # a class's share of the weight


class Labelled(Grouped, Conjugate):
    """Its program takes a ``Block`` whose ``marks.known`` is ``None`` if every row has its label."""

    noun = "class"
    likelihood_name = "joint"
    likelihood_unit = "a row's columns and label together"

    def inputs(self, data: Data) -> Data:
        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        marks = Marks(data.weight, labels if (labels == UNLABELLED).any() else None)
        return Data(self.block(data.X, marks), labels.clip(min=0), data.weight)

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        return {"y": np.where(data.y == UNLABELLED, np.nan, data.y), **super().observed(fit, data)}

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        labels = self.assignment.simulate(draws, Marks(data.weight), rng)
        return {"y": labels, **self.emitted(posed, data, draws, labels, rng)}

    # The complete rows.

    def settled(self, statistics: GroupStatistics) -> Totals:
        parts = (part.of_sites(own.first(self.size)) for part, own in zip(self.parts, statistics.parts, strict=True))
        return Totals({"class_prob": statistics.counts[:-1]}, tuple(parts))

    def log_likelihood(self, statistics: GroupStatistics, values: Sites) -> Array:
        counts, parts = self.settled(statistics)
        total = times_log(counts["class_prob"], values["class_prob"]).sum()
        total += sum(p.log_likelihood(own, values) for p, own in zip(self.parts, parts, strict=True) if not p.is_idle)
        if statistics.gaps is not None:
            part = multinomial_of(self.parts)
            total += statistics.gaps.log_likelihood(part.own(values)["probs"] * part.is_used)
        return total

    def closed_form(self, statistics: GroupStatistics, pick: Pick | None) -> Sites | None:
        """Every free site from its conjugate posterior, or without ``pick`` by MLE."""
        counts, parts = self.settled(statistics) if pick else self.for_mle(statistics)
        free = [(p, own) for p, own in zip(self.parts, parts, strict=True) if set(p.sites) - self.fixed.keys()]
        if "class_prob" not in self.fixed:
            free.append((Part(Categorical(self.size), np.empty(0, int), ("class_prob",)), Counts(counts["class_prob"])))
        found = [self.posterior(p, own) if pick else p.family.mle(own, p.own(self.fixed)) for p, own in free]
        if not all(found):
            return None
        values = (part.by_site(pick(own) if pick else own) for (part, _), own in zip(free, found, strict=True))  # type: ignore[arg-type]
        return {site: value for own in values for site, value in own.items()}

    def for_mle(self, statistics: GroupStatistics) -> Totals:
        """A class of probability 0, whose parameters are arbitrary, has the statistics of all classes."""
        absent = np.append(self.absent(statistics), False)
        return self.settled(statistics.replace(parts=tuple(own.standing_in(absent) for own in statistics.parts)))

    def absent(self, statistics: GroupStatistics) -> np.ndarray:
        """The classes that a stream has not met yet, or has forgotten."""
        counts = statistics.counts[:-1]
        return (counts < _ABSENT * counts.sum()) & ("class_prob" not in self.fixed)

    def estimate(self, problem: Problem[Self], values: Sites | None = None) -> Sites | None:
        return self.closed_form(problem.statistics, None if isinstance(problem.settings, MLE) else _mode)

    def predictive(self, fit: Fit[Self]) -> Population:
        return super().predictive(fit) if self.is_coupled(fit) else self.by_class(fit)

    def by_class(self, fit: Fit[Self]) -> Population:
        """With each part's parameters integrated out on their own, in closed form where there is one."""
        draws, exact = fit.result.flat(), fit.is_posterior and not fit.statistics.has_unlabelled
        (counts, parts), fitted = self.settled(fit.statistics) if exact else (None, [None] * len(self.parts)), []
        for part, own in zip(self.parts, parts, strict=True):
            if not part.is_idle:
                posterior = own and self.posterior(part, own)
                fitted.append(self.fitted(fit, part, draws)._replace(posterior=posterior, pinned=part.own(self.pinned)))
        table = (
            counts
            and "class_prob" not in self.fixed
            and DirichletTable.given(counts["class_prob"], self.priors["class_prob"])
        )
        weights = table.expected() if table else draws["class_prob"].mean(0)
        return Population(fitted, weights[None], fit.result.n_draws, self.constants, by_draw=False)

    def is_coupled(self, fit: Fit[Self]) -> bool:
        """Whether the posterior ties one column's parameters to another's, with no closed form for them together."""
        if not fit.is_posterior or fit.statistics.has_unlabelled:
            return fit.is_posterior
        for part, statistics in zip(self.parts, self.settled(fit.statistics).parts, strict=True):
            if part.family.joint or isinstance(part.family, Multinomial):
                if set(part.sites) - self.fixed.keys() and not self.posterior(part, statistics):
                    return True
                continue
            for prior in (unwrap(self.priors[site]) for site in part.sites):
                if isinstance(prior, Conditional) and prior.parent not in part.sites:
                    return True
                if prior.event_dim > isinstance(part.family, Categorical) and not hasattr(prior, "concentration"):
                    return True
        return False

    # A fit.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if problem.rows.whole is None:
            check_sufficient(problem)
        if problem.statistics.has_partial_counts and problem.statistics.gaps is None:
            raise InputError("The saved model lacks the statistics of its multinomial gaps. Fit all the rows again.")
        if problem.rows.whole is None and problem.digest.pending and problem.statistics.has_partial_counts:
            raise InputError(
                "Rows without a label are summarised by EM, which has no closed-form step once a row has a gap in a "
                "multinomial column. Fill the gaps, drop the unlabelled rows, or use fit on a table that is in memory."
            )
        return super().fit(problem, rng)

    def check(self, problem: Problem[Self]) -> None:
        """Refuse data that the priors rule out, and an MLE that does not exist."""
        statistics, encoding = problem.statistics, problem.encoding
        check_classes_allowed(statistics.counts[:-1], self, np.asarray(encoding.classes))
        for part, own in zip(self.parts, statistics.parts, strict=True):
            check_structural_zeros(part, own.first(self.size), self, encoding)
        self.check_mle_exists(problem)

    def check_mle_exists(self, problem: Problem[Self]) -> None:
        if isinstance(problem.settings, MLE):
            for part, own in zip(self.parts, self.for_mle(problem.statistics).parts, strict=True):
                if set(part.sites) - self.fixed.keys():
                    check_mle_exists(part, own, part.own(self.fixed), problem.encoding)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        self.check(problem)
        self.warn_of_ignored(problem)
        is_complete = self.is_sufficient and not problem.digest.pending
        if problem.may_use_fast_path and (result := (self._exact if is_complete else self._iterated)(problem, rng)):
            return result
        self._refuse_ddof(problem)
        if (gaps := problem.statistics.gaps) is not None:
            problem = problem.replace(statistics=problem.statistics.replace(gaps=gaps.padded()))
        result = super().solve(problem, rng)
        if self.is_sufficient or not isinstance(problem.settings, PointMethod) or result.diagnostics["problems"]:
            return result
        # The generic optimiser can come to rest on the plateau of a parameter that tends to an end of its range.
        values, by_mle = self.whole(result.completed(self).estimate), isinstance(problem.settings, MLE)
        if self.without_update(values, by_mle):
            return result
        summary = TrainingRows(self, problem.data.X, self.marks(problem.data)).expect(values)[1]
        return result.saying(runaway_problems(self, values, summary, by_mle))

    def start(self, problem: Problem[Self]) -> Sites:
        return self._rough(problem, _mode)

    def can_complete(self, problem: Problem[Self]) -> bool:
        if problem.statistics.has_partial_counts or not self.is_sufficient:
            return False
        pick: Pick | None = None if isinstance(problem.settings, MLE) else lambda _: {}
        with np.errstate(all="ignore"):
            return self.closed_form(problem.statistics, pick) is not None

    def expectation(self, data: Data, once: bool) -> Expect:
        rows, classes = TrainingRows(self, data.X, self.marks(data)), np.arange(self.size)

        def expect(values: Sites) -> Expectation:
            log_likelihood, (counts, parts) = rows.expect(values)
            parts = tuple(own.regrouped(classes, self.size + 1) for own in parts)
            return Expectation(log_likelihood, GroupStatistics(np.append(counts["class_prob"], 0), parts))

        return expect

    def completed(self, statistics: GroupStatistics, expected: Any, values: Sites | None) -> GroupStatistics:
        """The unlabelled rows count in their expected classes. Their own group remains, for its scale."""
        merged = merge_all(statistics, expected)
        return merged.replace(counts=np.append(merged.counts[:-1], 0))

    def em_starts(self, problem: Problem[Self], expected: Any, rng: np.random.Generator) -> Iterator[Sites]:
        """What the labelled rows say under the default priors, which rule nothing out: its mode, and then draws."""
        problem = problem.replace(statistics=self.completed(problem.statistics, expected, None))
        self._refuse_ddof(problem)
        self.check_mle_exists(problem)  # or a class could close in on its few labelled values without bound
        yield self._rough(problem, _mode) | problem.init
        for _ in range(1, getattr(problem.settings, "n_init", None) or 1):
            yield self._rough(problem, lambda posterior: posterior.draw(rng, ()))

    def _exact(self, problem: Problem[Self], rng: np.random.Generator) -> Result | None:
        if not isinstance(settings := problem.settings, MCMC):
            return Result.point("closed-form", values) if (values := self.estimate(problem)) else None
        shape = (settings.num_chains, settings.num_samples)
        draws = self.closed_form(problem.statistics, lambda posterior: posterior.draw(rng, shape))
        return judge_chains(Result.of("exact", draws).completed(self), self, exact=True) if draws else None

    def _iterated(self, problem: Problem[Self], rng: np.random.Generator) -> Result | None:
        """EM or Gibbs on the incomplete rows; or EM on all, if some family has no statistics to stand for them."""
        settings, data, by_mle = problem.settings, problem.data, isinstance(problem.settings, MLE)
        starts = [self.whole(start) for start in self.em_starts(problem, None, rng)]
        settled, known = None, 0.0
        if self.is_sufficient:
            incomplete = problem.reader.incomplete(problem.encoding, data)  # type: ignore[attr-defined]
            data, complete, settled = take(data, incomplete), take(data, ~incomplete), self.settled(problem.statistics)
            known = sum(
                np.sum(complete.weight * part.family.log_base(part.read(complete.X)))
                for part in self.active
                if part.family.domain != "real"
            )
        rows = TrainingRows(self, data.X, self.marks(data))
        has_steps = (
            self.can_complete(problem)
            if settled
            else not (problem.statistics.has_partial_counts or self.without_update(starts[0], by_mle))
        )
        if not has_steps or (isinstance(settings, MCMC) and not can_sweep(rows)):
            return None

        def expect(values: Sites) -> tuple[float, Totals]:
            log_likelihood, summary = rows.expect(values)
            if settled is None:
                return log_likelihood, summary
            log_likelihood += known + float(self.log_likelihood(problem.statistics, values))
            return log_likelihood, summary.merge(settled)

        point = settings if isinstance(settings, PointMethod) else MAP(progress=False, tol=1e-4)
        best = run_em(grouped_em(self, expect, by_mle, self.is_floored), starts, point)[0]
        if isinstance(settings, MCMC):
            alone = [[k] for k in range(self.size)]
            return judge_chains(sample_groups(rows, settled, [best.values], alone, settings, rng).completed(self), self)
        if by_mle and (self.is_floored or not self.is_sufficient):
            self.refuse_collapsed(problem, best.values, best.expected)
        problems = runaway_problems(self, best.values, best.expected, by_mle)
        return best.result().saying(problems, sizes=best.expected.counts["class_prob"])

    @property
    def is_floored(self) -> bool:
        """Whether EM could shrink a class although its labelled rows have passed ``check_mle_exists``."""
        return any(part.family.joint for part in self.parts)

    def refuse_collapsed(self, problem: Problem[Self], values: Sites, summary: Totals) -> None:
        for k in collapsed_groups(self, values, summary, True)[:1]:
            raise no_estimate(f"some combination of the columns has no variance {self.where(problem, k)}")

    def where(self, problem: Problem[Self], k: int) -> str:
        is_tied = any(part.family.shared for part in self.parts)
        return "within classes" if is_tied else f"in class {listing(np.asarray(problem.encoding.classes)[[k]])}"

    def _rough(self, problem: Problem[Self], pick: Pick) -> Sites:
        """From each column's posterior under the default priors, which puts every site on the data's scale."""
        statistics = problem.statistics
        # A class without rows is to get none under MLE.
        smoothing = not isinstance(problem.settings, MLE) or not statistics.counts[:-1].any()
        values: Sites = {"class_prob": normalized(statistics.counts[:-1] + smoothing)}
        if not self.is_sufficient:
            data = problem.data
            rows = TrainingRows(self, data.X, self.marks(data))
            values = next(draw_starts(rows, self.weak, 1, np.random.default_rng(0))) | values
        for part, collected in zip(self.parts, statistics.parts, strict=True):
            if part.family.sufficient:
                values |= part.by_site(self.rough_part(part, part.of_sites(collected), statistics, pick))
        return values

    def rough_part(self, part: Part, collected: Any, statistics: GroupStatistics, pick: Pick) -> Sites:
        family, own = part.family, collected.first(self.size)
        own = own.replace(partial_rows=0 * own.rows) if isinstance(family, Multinomial) else own
        priors = family.priors(family.default_hyperparameters(own, collected.pooled()), np.zeros((0, 0), bool))
        posterior = family.posterior(own, priors, {})
        assert posterior is not None
        return pick(posterior)

    def _refuse_ddof(self, problem: Problem[Self]) -> None:
        if isinstance(problem.settings, MLE) and any(getattr(part.family, "ddof", 0) for part in self.parts):
            raise InputError(
                "{argument} applies only to the closed form, which needs {@solver='auto'} and every label.",
                cause="idle argument",
                argument="ddof",
            )


def _mode(posterior: Posterior) -> Sites:
    return posterior.mode()
