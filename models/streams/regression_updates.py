"""``partial_fit`` for the regressions."""

from typing import Any, Self

import numpy as np

from pgm.core.arguments import check_choice, generator
from pgm.core.errors import InputError, collecting_warnings
from pgm.core.precision import in_float64
from pgm.core.settings import MCMC, MLE, SVI, Method, PointMethod, settings_for
from pgm.core.targets import read_rows, require_target, warn_if_leaked
from pgm.inference import WIDE, EarlierRows, Mode, Regression, Result, RowOrder, Summary, laplace_basis, laplace_draws

from ..discriminative.features import Batch
from ..discriminative.regression import is_unpenalized
from ..discriminative.standard_form import RegressionStatistics
from ..problem import Fit, Problem
from .batches import TakesBatches
from .partitioned_regression import PartitionedRegression

_MOST_EXTRAPOLATION = 3.0  # standard errors of a coefficient that may rest on the shape of the imagined rows
_MOST_WITH_TREND = 1.0  # the same, where the response has a trend along the stream
_MOST_TREND = 4.5  # standard deviations under shuffling


class UpdatingRegression(PartitionedRegression, TakesBatches):
    """A regression that keeps a Laplace summary of its rows, and so can take more."""

    @in_float64
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows to those of earlier calls, or of ``fit``.

        A linear regression then equals one fit to all rows. The others approach it: each batch is fitted together
        with a second-order summary of the earlier ones. They take "map", "mle" and "svi", which here draws from
        the Laplace approximation.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``. A text column's levels must all be in the first batch, or be declared by a pandas category.
        classes : array, optional
            For a classifier, every label of the stream. It is needed if the first batch lacks some.
        """
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        warn_if_leaked(X, y)
        settings, earlier = settings_for(self.method), self._earlier_fit()
        table, y, weight = read_rows(X, y, sample_weight)
        known = None if earlier is None else (earlier.encoding, earlier.statistics.features)
        batch = self._read_batch(known, table, require_target(y, type(self).__name__), weight, classes)
        response = self._response_moments(batch.data)
        if earlier is not None and response is not None:
            response = earlier.statistics.response.merge(response)
        problem, result = self._update(batch, RegressionStatistics(batch.moments, response), earlier, settings)
        self._keep_batch(problem, batch.data, result, earlier)
        return self

    def _update(
        self, batch: Batch, statistics: RegressionStatistics, earlier: Fit | None, settings: Method
    ) -> tuple[Problem, Result]:
        problem = self._posed(batch.encoding, batch.data, statistics, settings)
        regression = self._updatable(problem)
        stand_in = None
        if earlier is not None:
            assert batch.recoding is not None
            bounded = batch.encoding.classes is not None
            stand_in = EarlierRows.of(
                earlier.result.memory, batch.recoding, regression.center, regression.spread, bounded
            )
            problem = problem._replace(init={})
        problem, notes = self._screened_batch(problem, stand_in)
        regression = regression._replace(free=self._free(problem), earlier=stand_in)
        point = settings if isinstance(settings, PointMethod) else MLE(progress=settings.progress)
        try:
            mode = self._mode(problem, regression, point)
        except InputError as error:
            raise InputError(f"{error} For partial_fit, that is method='map'. This batch was not added.") from None
        result = self._point(regression, mode)
        memory = self._memory(problem, result)
        if isinstance(settings, SVI):
            positions = laplace_draws(mode, (1, settings.num_samples), generator(self.random_state))
            result = Result.of("laplace", self._sites(regression, positions), mode.problems, n_iter=len(mode.trace))
            notes.append("The draws are from the Laplace approximation. Check it against fit with method='mcmc'.")
        if earlier is not None and stand_in is not None:
            if (order := earlier.result.memory.order) is not None:
                memory = memory.replace(order=order.followed_by(memory.order))
            memory = stand_in.with_guesses(memory)
            result = _judged(result, mode, memory, regression.free)
        return problem, result.saying(notes=notes).keeping(memory)

    def _updatable(self, problem: Problem) -> Regression:
        settings, model = problem.settings, problem.model
        if isinstance(settings, MCMC):
            raise self._refuse_for_batches(
                "method='mcmc', whose sampler needs every row",
                "Call fit on all rows; or use method='svi' for draws from the Laplace approximation, or 'map'.",
            )
        regression = None if model.fixed or settings.solver != "auto" else self._normal_regression(problem)
        if regression is None:
            what = "fixed sites, solver='generic', or priors that are neither normal nor flat"
            raise self._refuse_for_batches(what, "Call fit on all rows.")
        if regression.free.size > WIDE and (isinstance(settings, SVI) or regression.prior.flat[1:].any()):
            what = f"over {WIDE} coefficients, except under method='map' with proper priors"
            raise self._refuse_for_batches(what, "Use that method, or keep fewer columns.")
        return regression

    def _screened_batch(self, problem: Problem, earlier: EarlierRows | None) -> tuple[Problem, list[str]]:
        """Columns are often constant or collinear in a stream's first rows. Under a proper prior that is no fault."""
        if is_unpenalized(problem.model, problem.settings):
            return self._screened(problem, earlier), []
        with collecting_warnings() as caught:
            self._warn_of_constants(problem)
        return problem, [message for message, _ in caught]

    def _result(self, problem: Problem, rng: np.random.Generator) -> Result:
        result = super()._result(problem, rng)
        return result.keeping(self._memory(problem, result))

    def _memory(self, problem: Problem, result: Result) -> Any:
        """The summary at the estimate. Newton's method leaves one, and any other solver costs a pass over the rows."""
        summary: Summary | None = result.memory
        if summary is None and not problem.model.fixed and (regression := self._normal_regression(problem)):
            means = {site: value.mean(0) for site, value in result.flat().items()}
            position = self._position(regression, means)
            summary = regression.terms(position, "diagonal" if regression.free.size > WIDE else "float64").summary
        if summary is None:
            return None
        if summary.hessian.ndim == 2 and len(summary.hessian) > WIDE:
            summary = summary.replace(hessian=summary.hessian.diagonal().copy())
        classes = problem.encoding.classes
        return summary.replace(order=RowOrder.of(problem.data.y, 0 if classes is None else len(classes)))


def _judged(result: Result, mode: Mode, memory: Summary, free: np.ndarray) -> Result:
    """With a word on how far the summary of the earlier batches can be trusted.

    Guesses compound harmlessly in a shuffled stream of well-separated classes, so they count only beside a trend.
    """
    assert memory.order is not None
    figures = {"trend": memory.order.score()}
    doubtful = figures["trend"] > _MOST_TREND
    if memory.guessed is None or memory.compounded is None:
        note = (
            f"With over {WIDE} coefficients each batch is a stochastic-gradient step with a diagonal curvature. "
            "Where columns are correlated, it approaches one fit to all rows slowly."
        )
    else:
        note = "Earlier batches entered through a summary, so this approximates one fit to all rows."
        basis, guessed = laplace_basis(mode), memory.compounded if doubtful else memory.guessed
        figures["extrapolation"] = float(np.abs(basis @ guessed[free] @ basis / np.linalg.norm(basis, axis=0)).max())
        doubtful = figures["extrapolation"] > (_MOST_WITH_TREND if doubtful else _MOST_EXTRAPOLATION)
    problem = (
        "The estimate has moved far from where earlier batches were summarised, as when rows are sorted by the "
        "response or by a column that predicts it, so it may lie several standard errors from one fit to all rows. "
        "Shuffle the rows, or call fit."
    )
    return result.saying([problem] * doubtful, [note], **figures)
