"""Classes whose Gaussian columns are correlated. A row with a gap is then incomplete, like one without a label."""

from typing import Any, Self

import numpy as np

from pgm.core.errors import listing, warn_ignored
from pgm.core.records import Sites
from pgm.core.settings import MLE
from pgm.core.wording import Message
from pgm.inference import (
    Correlated,
    Data,
    Gaussian,
    Moments,
    Part,
    Population,
    Result,
    Scatter,
    Totals,
    TrainingRows,
    diagonal,
    placed,
    take,
    times_log,
)

from ..shared.conjugate import Expect, Expectation, NoEstimateError
from ..shared.definition import Problem
from ..shared.fitted import Fit, Posed
from .checks import ALL_MISSING, check_classes_allowed, no_estimate
from .labelled import Labelled, Pick
from .statistics import ExpectedScatter, GroupStatistics

_SINGULAR = 1e-12  # an eigenvalue of a correlation matrix that rounding alone could give


class CorrelatedClasses(Labelled):
    """It has one part. A fit's statistics have a ``scatter`` only if that covers every row."""

    reserved = (*Labelled.reserved, "class")

    @property
    def columns(self) -> np.ndarray:
        return self.parts[0].modelled

    @property
    def family(self) -> Correlated:
        family = self.parts[0].family
        assert isinstance(family, Correlated)
        return family

    @property
    def is_blank(self) -> bool:
        return not np.isnan(self.constants[self.columns]).all()

    def ignoring_all(self, overall: Moments) -> Self:
        """For columns of which none varies. Sites cannot be empty, so they are fixed alike in every class."""
        fixed = {"mean": overall.mean, "covariance": np.eye(len(self.columns))}
        fixed = {site: np.zeros(self.priors[site].shape()) + value for site, value in fixed.items()}
        return self.replace(constants=np.where(overall.count > 0, overall.mean, np.nan)[0], fixed=self.fixed | fixed)

    def warn_of_ignored(self, problem: Problem[Self]) -> None:
        if self.is_blank:
            warn_ignored(problem.encoding.schema.names)
        else:
            super().warn_of_ignored(problem)

    def population(self, posed: Posed[Self], draws: Sites) -> Population:
        return self._of_used(super().population(posed, draws))

    def by_class(self, fit: Fit[Self]) -> Population:
        return self._of_used(super().by_class(fit))

    def _of_used(self, population: Population) -> Population:
        if not self.is_blank:
            return population
        return Population([], population.weights, population.n_draws, self.constants, population.by_draw)

    def settled(self, statistics: GroupStatistics) -> Totals:
        assert statistics.scatter is not None
        return Totals({"class_prob": statistics.scatter.count[:, 0]}, (statistics.scatter.columns(self.columns),))

    def for_mle(self, statistics: GroupStatistics) -> Totals:
        counts, (scatter,) = self.settled(statistics)
        stood_in = scatter.standing_in(self.absent(statistics))
        return Totals(counts, (scatter.replace(mean=stood_in.mean) if self.family.tied else stood_in,))

    def is_coupled(self, fit: Fit[Self]) -> bool:
        return fit.is_posterior and (fit.statistics.scatter is None or super().is_coupled(fit))

    def estimate(self, problem: Problem[Self], values: Sites | None = None) -> Sites | None:
        found = super().estimate(problem)
        if found and isinstance(problem.settings, MLE) and "covariance" not in self.fixed:
            self._refuse_singular(problem, np.asarray(found["covariance"]))
        return found

    def check(self, problem: Problem[Self]) -> None:
        check_classes_allowed(problem.statistics.counts[:-1], self, np.asarray(problem.encoding.classes))
        if not problem.statistics.parts[0].count.any():
            raise NoEstimateError(ALL_MISSING)
        self.check_mle_exists(problem)
        if isinstance(problem.settings, MLE) and not problem.digest.pending:
            self.estimate(problem)

    def check_mle_exists(self, problem: Problem[Self]) -> None:
        if self.is_blank:
            return
        statistics = problem.statistics
        unobserved = (statistics.parts[0].count[:-1, self.columns] == 0) & (statistics.scatter.count == 0)
        for k, i in np.argwhere(unobserved & ~self.absent(statistics)[:, None] & isinstance(problem.settings, MLE))[:1]:
            label, name = (
                listing(np.asarray(problem.encoding.classes)[[k]]),
                problem.encoding.schema.names[self.columns[i]],
            )
            raise no_estimate(
                Message("column {column!r} has no observed value in class {label}", column=name, label=label)
            )

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        result = super().solve(problem, rng)
        if isinstance(problem.settings, MLE) and problem.digest.pending:
            self.refuse_collapsed(problem, result.completed(self).estimate, self.settled(problem.statistics))
        return result.replace(statistics=problem.statistics.replace(scatter=None)) if problem.digest.pending else result

    def rough_part(self, part: Part, collected: Any, statistics: GroupStatistics, pick: Pick) -> Sites:
        """Without correlations. A stream's completed rows may say more than its labelled cells."""
        (scatter,), own, family = self.settled(statistics).parts, collected.first(self.size), Gaussian()
        if own.count.sum() < scatter.count.sum() * len(self.columns):
            own = Moments(scatter.count + 0 * scatter.mean, scatter.mean, diagonal(scatter.squares))
        posterior = family.posterior(
            own, family.priors(family.default_hyperparameters(own, collected.pooled()), own.count < 0), {}
        )
        assert posterior is not None
        values = pick(posterior)
        return self.family.with_moments(np.asarray(values["mean"]), np.asarray(values["scale"]) ** 2)

    # In a stream.

    def expectation(self, data: Data, once: bool) -> Expect:
        ignored = np.array(self.parts[0].ignored, int)
        patterns, pattern = np.unique(np.isnan(data.X[:, ignored]), axis=0, return_inverse=True)
        groups = {
            tuple(ignored[gaps].tolist()): TrainingRows(self, own.X, self.marks(own))
            for i, gaps in enumerate(patterns)
            for own in [take(data, pattern.ravel() == i)]
        }

        def expect(values: Sites) -> Expectation:
            found = {key: rows.expect(values) for key, rows in groups.items()}
            blocks = {key: self._in_all_columns(summary.parts[0]) for key, (_, summary) in found.items()}
            return Expectation(sum(log_likelihood for log_likelihood, _ in found.values()), ExpectedScatter(blocks))

        return expect

    def completed(
        self, statistics: GroupStatistics, expected: ExpectedScatter | None, values: Sites | None
    ) -> GroupStatistics:
        """Without ``values`` to fill them by, the blocks with open gaps are left out."""
        if expected is None:
            return statistics
        (scatter,) = self.settled(statistics).parts
        for observed, block in expected.in_use(self.columns):
            if observed.all():
                scatter = scatter.merge(block)
            elif values is not None:
                scatter = scatter.merge(block.filled(observed, values["mean"], self.family.covariances(values)))
        return statistics.replace(counts=np.append(scatter.count, 0), scatter=self._in_all_columns(scatter))

    def is_open(self, expected: ExpectedScatter | None) -> bool:
        return expected is not None and any(np.isin(key, self.columns).any() for key in expected.blocks)

    def log_likelihood_so_far(
        self, statistics: GroupStatistics, expected: ExpectedScatter | None, values: Sites
    ) -> float:
        total, covariance = self.log_likelihood(statistics, values), self.family.covariances(values)
        for seen, block in expected.in_use(self.columns) if expected else ():
            total += block.columns(seen).log_likelihood(values["mean"][:, seen], covariance[:, seen][..., seen]).sum()
            total += times_log(block.count[:, 0], values["class_prob"]).sum()
        return float(total)

    def _in_all_columns(self, scatter: Scatter) -> Scatter:
        groups, columns, width = range(self.size), self.columns, len(self.constants)
        mean = placed(scatter.mean, (self.size, width), groups, columns) + np.nan_to_num(self.constants)
        return Scatter(
            scatter.count, mean, placed(scatter.squares, (self.size, width, width), groups, columns, columns)
        )

    def _refuse_singular(self, problem: Problem[Self], covariance: np.ndarray) -> None:
        names = np.array([problem.encoding.schema.names[j] for j in self.columns], dtype=object)
        for k, matrix in enumerate(covariance.reshape(-1, len(names), len(names))):
            if not (scale := np.sqrt(matrix.diagonal())).all():
                template, at_fault = "column {names} has no variance {where}", names[scale == 0]
            elif (found := np.linalg.eigh(matrix / scale / scale[:, None]))[0][0] < _SINGULAR:
                template, at_fault = (
                    "the columns {names} are linearly dependent {where}",
                    names[np.abs(found[1][:, 0]) > 1e-6],
                )
            else:
                continue
            raise no_estimate(
                Message(template, names=listing(at_fault), column=at_fault[0], where=self.where(problem, k))
            )
