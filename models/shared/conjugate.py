"""Models whose complete rows reduce to statistics with a closed-form update, and whose other rows EM completes.

The same steps serve rows in memory, a stream, a Dask collection and two merged fits.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from pgm.core.errors import InputError, warn
from pgm.core.records import Sites
from pgm.core.settings import MAP, MLE, PointMethod
from pgm.core.sources import Batch, Gone, Partitioned
from pgm.core.wording import Message
from pgm.inference import EM, Ascent, Data, Result, fit_summarised, log_prior, merge_all, pin, run_em, take

from .definition import Definition, Problem
from .readers import Digest, SummingReader

_TRACE_OF_A_ROW = 0.01  # a weight of incomplete rows that narrows no posterior


class NoEstimateError(InputError, NotFittedError):
    """The rows so far give no estimate, but more rows may."""

    digest: Digest | None = None  # of those rows, if EM has completed some on the way


class Expectation(NamedTuple):
    """The E step of the incomplete rows among ``n_rows``. ``statistics`` is ``None`` if there are none."""

    log_likelihood: float = 0.0
    statistics: Any = None
    n_rows: int = 0

    def merge(self, later: "Expectation", kept_share: float) -> "Expectation":
        factor = kept_share**later.n_rows
        log_likelihood = (factor * self.log_likelihood if factor else 0.0) + later.log_likelihood
        return Expectation(
            log_likelihood, merge_all(self.statistics, later.statistics, factor), self.n_rows + later.n_rows
        )


Expect = Callable[[Sites], Expectation]


class Conjugate(Definition):
    """Its results keep their digest as ``memory``. ``expected`` is a digest's, and may be ``None``."""

    keeps_constants: ClassVar[bool] = False  # in its log likelihoods, so that a point fit can report their sum

    def log_likelihood(self, statistics: Any, values: Sites) -> Any:
        """Of the complete rows behind the statistics, up to a constant, in either array library."""
        raise NotImplementedError

    def estimate(self, problem: Problem[Self], values: Sites | None = None) -> Sites | None:
        """The M step from ``values``: the free sites' MLE, or else their mode. ``None`` without a closed form."""
        raise NotImplementedError

    def can_complete(self, problem: Problem[Self]) -> bool:
        """Whether EM has its two steps."""
        raise NotImplementedError

    def expectation(self, data: Data, once: bool) -> Expect:
        """The E step of these incomplete rows, to be taken ``once`` or often."""
        raise NotImplementedError

    def em_starts(self, problem: Problem[Self], expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        raise NotImplementedError

    def completed(self, statistics: Any, expected: Any, values: Sites | None) -> Any:
        """The statistics, as if the rows behind ``expected`` had been complete."""
        return merge_all(statistics, expected)

    def log_likelihood_so_far(self, statistics: Any, expected: Any, values: Sites) -> float:
        return float(self.log_likelihood(self.completed(statistics, expected, values), values))

    def log_prior(self, values: Sites) -> float:
        return log_prior(self, values)

    def is_open(self, expected: Any) -> bool:
        """Whether ``expected`` still depends on the parameters."""
        return False

    # The steps of a fit.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        digest, is_free, rest = problem.digest, self.priors.keys() - self.fixed.keys(), Expectation()
        reports = self.keeps_constants and isinstance(problem.settings, PointMethod)
        if is_free and problem.rows.whole is None:
            result = self._fit_digest(problem, rng)
            reports &= not digest.incomplete
        else:
            result, follows = super().fit(problem, rng), is_free and self.can_complete(problem)
            reports &= problem.rows.whole is not None
            if digest.pending and (follows or reports):
                rest = self.expect(problem, once=True)({site: own.mean(0) for site, own in result.flat().items()})
                digest = digest.replace(expected=rest.statistics, pending=0) if follows else digest  # for a stream
            result = result.keeping(digest)
        if not reports:
            return result
        total = rest.log_likelihood + self.log_likelihood(problem.statistics, result.estimate)
        return result.saying(log_likelihood=float(total))

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        """The generic solvers, on the statistics if the rows are not in memory."""
        if problem.rows.whole is not None:
            return super().solve(problem, rng)
        return fit_summarised(self, problem.statistics, problem.settings, self.starts(problem), rng)

    def expect(self, problem: Problem[Self], once: bool = False) -> Expect:
        """The E step of the source's incomplete rows."""
        reader, encoding, rows = problem.reader, problem.encoding, problem.rows
        assert isinstance(reader, SummingReader)

        def of_block(data: Data, once: bool) -> Expect:
            if not (incomplete := reader.incomplete(encoding, data)).any():
                return lambda values: Expectation(n_rows=len(data.weight))
            expect = self.expectation(take(data, incomplete), once)
            return lambda values: expect(values)._replace(n_rows=len(data.weight))

        if isinstance(rows, Batch):
            return of_block(rows.block, once)
        return lambda values: rows.fold(
            lambda data: of_block(data, True)(values), lambda earlier, later: earlier.merge(later, reader.kept_share)
        )

    def climb(self, problem: Problem[Self], expected: Any, expect: Expect, rng: np.random.Generator) -> Ascent:
        """EM on the rows behind ``expect``, while ``expected`` stays as it is. A posterior has its mode sought."""
        settings = problem.settings if isinstance(problem.settings, PointMethod) else MAP(progress=False)
        problem = problem.replace(settings=settings)

        def whole(values: Sites | None) -> Sites:
            assert values is not None
            return {site: pin(value, self.pinned.get(site)) for site, value in values.items()} | self.fixed

        def height(values: Sites) -> tuple[float, object]:
            found, prior = expect(values), 0.0 if isinstance(settings, MLE) else self.log_prior(values)
            so_far = self.log_likelihood_so_far(problem.statistics, expected, values)
            return found.log_likelihood + so_far + prior, found.statistics

        def maximize(values: Sites, found: object) -> Sites:
            statistics = self.completed(problem.statistics, merge_all(expected, found), values)
            return whole(self.estimate(problem.replace(statistics=statistics), values))

        return run_em(EM(height, maximize), map(whole, self.em_starts(problem, expected, rng)), settings)[0]

    def _fit_digest(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        """The pending rows are completed once, and the answer then rests on statistics alone."""
        digest, ascent, values = problem.digest, None, None
        if digest.pending or self.is_open(digest.expected):
            self._check_completable(problem)
            expect = self.expect(problem) if digest.pending else lambda values: Expectation()
            try:
                found = ascent = self.climb(problem, digest.expected, expect, rng)
            except NoEstimateError:  # a stream waits for more rows, and meanwhile completes these by the mode
                if isinstance(problem.rows, Partitioned) or not self.can_complete(
                    smoothed := problem.replace(settings=MAP())
                ):
                    raise
                found = self.climb(smoothed, digest.expected, expect, rng)
            digest, values = (
                digest.replace(expected=merge_all(digest.expected, found.expected), pending=0),
                found.values,
            )
        statistics = self.completed(problem.statistics, digest.expected, values)
        try:
            result = super().fit(problem.replace(statistics=statistics, digest=digest), rng)
        except NoEstimateError as error:
            error.digest = digest
            raise
        if ascent is not None and isinstance(problem.settings, PointMethod):
            result = ascent.result().completed(self).saying(method=problem.settings.name)
        return _with_caveat(result, problem).replace(memory=digest, statistics=statistics)

    def _check_completable(self, problem: Problem[Self]) -> None:
        pending, earlier = problem.digest.pending, problem.earlier
        if pending and isinstance(problem.rows, Partitioned) and not isinstance(problem.settings, PointMethod):
            what = f"samplers beside rows with a missing label or a gap that needs EM ({pending:,} here)"
            raise problem.refusal(what, Message("Use {@method='map'}, drop those rows"))
        if not self.can_complete(problem):
            raise InputError(
                "Rows with a missing label, or a gap that needs EM, can be summarised only under conjugate priors, "
                "and these priors, beliefs or fixed values are not. Use fit on a table that is in memory."
            )
        if pending and (isinstance(problem.rows, Gone) or (earlier is not None and earlier.result.memory.pending)):
            raise InputError("The earlier fit could not summarise its incomplete rows. Fit all the rows again.")


def _with_caveat(result: Result, problem: Problem[Conjugate]) -> Result:
    if isinstance(problem.settings, PointMethod) or problem.digest.incomplete < _TRACE_OF_A_ROW:
        return result
    caveat = (
        "Rows with a missing label, or a gap that needs EM, count as if their expected values had been observed, so "
        "this posterior is too narrow. fit, on a table that is in memory, gives the exact one."
    )
    warn(caveat)
    return result.saying(notes=[caveat], incomplete_weight=float(problem.digest.incomplete))
