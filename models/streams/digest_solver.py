"""From a digest to estimates or draws: at once if its rows are complete, and else by EM."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from pgm.core.arguments import generator
from pgm.core.errors import InputError, warn
from pgm.core.records import Sites
from pgm.core.settings import MAP, MLE, PointMethod, settings_for
from pgm.inference import Ascent, Data, Result, fit_summarised, merge_all, old_run_em, pin

from ..legacy import LegacyEstimator
from ..problem import Problem
from .digest import Digest, Expect, Expectation, Expecter, NoEstimateError

_TRACE_OF_A_ROW = 0.01  # a weight of incomplete rows that narrows no posterior


def has_rows(problem: Problem) -> bool:
    """Whether the solver has the rows themselves, and not only their statistics."""
    return bool(len(problem.data.weight))


class DigestSolver(LegacyEstimator):
    """Its model has a method ``log_likelihood(statistics, values)``, of complete rows."""

    _no_rows: ClassVar[Data] = Data(np.empty((0, 1)), None, np.empty(0))

    # What a subclass provides. ``expected`` is a digest's, and may be ``None``.

    def _estimate(self, problem: Problem) -> Sites | None:
        """The free sites' MLE, or else their mode, from statistics of complete rows; ``None`` without a closed form."""
        raise NotImplementedError

    def _can_complete(self, problem: Problem) -> bool:
        """Whether EM has its two steps."""
        raise NotImplementedError

    def _expect(self, problem: Problem, data: Data, once: bool) -> Expect:
        """The E step of these incomplete rows."""
        raise NotImplementedError

    def _completed(self, problem: Problem, expected: Any, values: Sites | None) -> Any:
        """The problem's statistics, as if the rows behind ``expected`` had been complete."""
        raise NotImplementedError

    def _log_prior(self, problem: Problem, values: Sites) -> float:
        raise NotImplementedError

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        raise NotImplementedError

    def _log_likelihood_so_far(self, problem: Problem, expected: Any, values: Sites) -> float:
        model: Any = problem.model
        return float(model.log_likelihood(self._completed(problem, expected, values), values))

    def _is_open(self, problem: Problem, expected: Any) -> bool:
        """Whether ``expected`` still depends on the parameters."""
        return False

    # The steps of a fit.

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        if has_rows(problem):
            return super()._solve(problem, rng)
        start = self._start(problem)
        return fit_summarised(
            problem.model, problem.statistics, problem.settings, lambda i: start | ({} if i else problem.init), rng
        )

    def _digest_problem(self, digest: Digest) -> Problem:
        return self._posed(digest.encoding, self._no_rows, digest.statistics, settings_for(self.method))

    def _solved(self, digest: Digest, expecter: Expecter | None, patient: bool) -> tuple[Problem, Result, Digest]:
        """With the pending rows completed. A ``patient`` caller finds the digest in a ``NoEstimateError`` too."""
        rng, ascent = generator(self.random_state), None
        problem = self._digest_problem(digest)
        if not problem.model.priors.keys() - problem.model.fixed.keys():
            return problem, self._result(problem, rng), digest
        if digest.pending or self._is_open(problem, digest.expected):
            expect = self._checked_expecter(problem, digest, expecter)
            try:
                ascent = self._climb(problem, digest.expected, expect, rng)
                values = ascent.values
            except NoEstimateError:
                if not (patient and self._can_complete(smoothed := problem._replace(settings=MAP()))):
                    raise
                values = self._climb(smoothed, digest.expected, expect, rng).values
            digest = digest.replace(expected=merge_all(digest.expected, expect(values).statistics), pending=0)
            problem = problem._replace(statistics=self._completed(problem, digest.expected, values))
        else:
            problem = problem._replace(statistics=self._completed(problem, digest.expected, None))
        try:
            result = self._result(problem, rng)
        except NoEstimateError as error:
            error.digest = digest
            raise
        if ascent is not None and isinstance(problem.settings, PointMethod):
            result = ascent.result().completed(problem.model).saying(method=problem.settings.name)
        return problem, _with_caveat(result, problem, digest), digest

    def _checked_expecter(self, problem: Problem, digest: Digest, expecter: Expecter | None) -> Expect:
        if not self._can_complete(problem):
            raise InputError(
                "Rows with a missing label, or a gap that needs EM, can be summarised only under conjugate priors, "
                "and these priors, beliefs or fixed values are not. Use fit on a table that is in memory."
            )
        if not digest.pending:
            return _no_expectation
        if expecter is None:
            raise InputError("The earlier fit could not summarise its incomplete rows. Fit all the rows again.")
        return expecter(problem)

    def _expecter(self, problem: Problem, data: Data, once: bool = False) -> Expect:
        return self._expect(problem, data, once) if len(data.weight) else _no_expectation

    def _climb(self, problem: Problem, expected: Any, expect: Expect, rng: np.random.Generator) -> Ascent:
        """EM on the rows behind ``expect``, while ``expected`` stays as it is. A posterior has its mode sought."""
        settings = problem.settings if isinstance(problem.settings, PointMethod) else MAP(progress=False)
        model, problem = problem.model, problem._replace(settings=settings)

        def whole(values: Sites) -> Sites:
            return {site: pin(value, model.pinned.get(site)) for site, value in values.items()} | model.fixed

        def step(values: Sites) -> tuple[float, Sites]:
            found = expect(values)
            height = found.log_likelihood + self._log_likelihood_so_far(problem, expected, values)
            height += 0.0 if isinstance(settings, MLE) else self._log_prior(problem, values)
            if not np.isfinite(height):
                return height, values
            statistics = self._completed(problem, merge_all(expected, found.statistics), values)
            following: Any = self._estimate(problem._replace(statistics=statistics))
            return height, whole(following)

        return old_run_em(step, map(whole, self._em_starts(problem, expected, rng)), settings)[0]


def _no_expectation(values: Sites) -> Expectation:
    return Expectation(0.0, None)


def _with_caveat(result: Result, problem: Problem, digest: Digest) -> Result:
    if isinstance(problem.settings, PointMethod) or digest.incomplete < _TRACE_OF_A_ROW:
        return result
    caveat = (
        "Rows with a missing label, or a gap that needs EM, count as if their expected values had been observed, so "
        "this posterior is too narrow. fit, on a table that is in memory, gives the exact one."
    )
    warn(caveat)
    return result.saying(notes=[caveat], incomplete_weight=float(digest.incomplete))
