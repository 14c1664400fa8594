"""Linear regression.

coef      ~ Normal(0, 2.5 * sd(y) / sd of each feature), unless a belief says otherwise
intercept ~ Normal(mean(y) - coef . mean of the features, 2.5 * sd(y))
sigma     ~ Exponential(mean = sd(y))
y[i]      ~ Normal(intercept + coef . x[i], sigma)
"""

import functools
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from pgm.core.arguments import generator
from pgm.core.beliefs import Slope
from pgm.core.errors import InputError, too_large, warn
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MCMC, MLE, Method, settings_for
from pgm.inference import (
    Data,
    Likelihood,
    LinearPosterior,
    Model,
    Moments,
    Result,
    UnitNormal,
    equivalent_rows,
    joined_factor,
    judge_chains,
    scatter_factor,
)

from .base import Encoding
from .discriminative.features import Batch, column_moments
from .discriminative.standard_form import RegressionStatistics
from .legacy import LegacyEstimator
from .problem import Fit, Problem
from .shared.regressor import LinearPredictorRegressor
from .streams.partitioned import Passes, Survey

_EXACT_FIT = "The features reproduce y exactly, so the data say nothing of the noise"
_REMEDY = "State what you know of it with fixed={'sigma': ...} or a prior that keeps away from 0."


class _NoNoiseError(InputError):
    least_squares: Result


class LinearModel(Model):
    def program(self, X: Any, y: Any = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        sigma = numpyro.sample("sigma", self.priors["sigma"])
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(intercept + X @ coef, sigma), obs=y)


class LinearRegression(LinearPredictorRegressor):
    """Linear regression with normal noise, on numbers and text.

    Under normal or flat priors on the coefficients, and any prior on ``sigma``, "mcmc" gives independent draws.

    Parameters
    ----------
    fit_intercept, missing, method, random_state
        As for :class:`LogisticRegression`.
    beliefs : sequence of Slope
    priors : dict, optional
        "intercept", "coef" or "sigma" to a NumPyro distribution, in the data's own units.
    fixed : dict, optional
        Site name to known value.

    Examples
    --------
    >>> import pgm
    >>> model = pgm.LinearRegression(method="mle").fit([[0], [0], [1], [1]], [1, 3, 4, 6])
    >>> model.summary()["estimate"].round(6).to_dict()
    {'coef[0]': 3.0, 'intercept': 2.0, 'sigma': 1.0}
    """

    _accepted_beliefs = (Slope,)

    def _new_model(self, **arguments: Any) -> Model:
        return LinearModel(**arguments)

    def _likelihood(self, encoding: Encoding) -> Likelihood:
        return UnitNormal()

    def _response_moments(self, data: Data) -> Moments:
        if np.abs(data.y).max() > 1e150:
            raise too_large("y")
        return column_moments(data.y[:, None], data.weight)

    def _predictor_scale(self, response: Moments) -> tuple[float, float]:
        center = response.mean.item() * self.fit_intercept
        spread = float(np.sqrt(response.variance.item() + (response.mean.item() - center) ** 2))
        if (unit := spread or abs(response.mean.item()) or 1.0) < 1e-150:
            raise InputError("The values of y are too small to square in float64. Rescale them.")
        return center, unit

    def _other_priors(self, unit: float) -> Priors:
        return {"sigma": dist.Exponential(np.array(1 / unit))}

    def _scatter(self, mean: np.ndarray, draws: Sites, rng: np.random.Generator) -> np.ndarray:
        return mean + draws["sigma"] * rng.standard_normal(mean.shape)

    def _interval_draws(self, draws: Sites, rng: np.random.Generator | None) -> tuple[Sites, None]:
        """An interval needs no independence between rows, so all share one evenly spread set of errors."""
        if rng is None:
            return draws, None
        errors = special.ndtri((rng.permutation(len(draws["sigma"])) + 0.5) / len(draws["sigma"]))
        return draws | {"intercept": draws.get("intercept", 0) + draws["sigma"] * errors}, None

    def _mean_draws(self, draws: Sites) -> Sites:
        return {site: value[None] for site, value in self.params_.items()}

    def _memory(self, problem: Problem, result: Result) -> np.ndarray:
        return _factor(problem.data, _means(problem.statistics))

    def _update(
        self, batch: Batch, statistics: RegressionStatistics, earlier: Fit | None, settings: Method
    ) -> tuple[Problem, Result]:
        """A few rows with the mean and scatter of all so far have their likelihood, so any solver can take those."""
        mean, total = _means(statistics), statistics.features.count[0, 0]
        factor = _factor(batch.data, mean)
        if earlier is not None and (recoding := batch.recoding) is not None:
            # The earlier rows' scatter about the new mean is that about their own, and their mean's distance.
            old = np.vstack([_means(earlier.statistics), earlier.result.memory])
            old = np.column_stack([recoding.features(old[:, :-1]), old[:, -1]])
            old[0] = (old[0] - mean) * np.sqrt(earlier.statistics.features.count[0, 0])
            factor = joined_factor([old, factor])
        rows, weight = equivalent_rows(mean, factor, total)
        problem = self._posed(batch.encoding, Data(rows[:, :-1], rows[:, -1], weight), statistics, settings)
        problem, notes = self._screened_batch(problem, None)
        try:
            result = LegacyEstimator._result(self, problem, generator(self.random_state))
        except _NoNoiseError as error:  # as in the first rows of any stream, which must not be lost
            result = error.least_squares.saying([str(error)])
        return problem, result.saying(notes=notes).keeping(factor)

    def _check_method_for_passes(self) -> None:
        """Any method will do."""

    def _problem_by_passes(self, passes: Passes, encoding: Encoding, survey: Survey) -> Problem:
        """One pass finds the scatter, and then a few rows stand for all, as in a stream."""
        mean = _means(survey.statistics)
        factor = passes.encoded(encoding, functools.partial(_factor, center=mean), lambda *both: joined_factor(both))
        rows, weight = equivalent_rows(mean, factor, survey.total)
        data = Data(rows[:, :-1], rows[:, -1], weight)
        return self._posed(encoding, data, survey.statistics, settings_for(self.method))

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        return self._solve_exactly(problem, rng) or self._solve_generically(problem, rng)

    def _solve_exactly(self, problem: Problem, rng: np.random.Generator) -> Result | None:
        """``None`` where the generic solver must run."""
        model, settings = problem.model, problem.settings
        if model.fixed.keys() - {"sigma"} or not (problem.may_use_fast_path or isinstance(settings, MLE)):
            return None
        regression = self._normal_regression(problem)
        if regression is None or not regression.free.any():
            return None
        if (posterior := LinearPosterior.of(regression, self._predictor_scale(problem.statistics.response)[1])) is None:
            return None
        sigma: Any = model.fixed.get("sigma")
        if sigma is None and isinstance(settings, MLE):
            if posterior.fits_exactly:
                error = _NoNoiseError(f"{_EXACT_FIT}, and sigma has no maximum-likelihood estimate. {_REMEDY}")
                sites = self._sites(regression, posterior.origin) | {"sigma": posterior.floor * posterior.unit}
                error.least_squares = Result.point("closed_form", sites)
                raise error
            sigma = posterior.least_squares_sigma()
        if not problem.may_use_fast_path:
            return None

        if not isinstance(settings, MCMC):
            if sigma is None and (sigma := posterior.mode_of_sigma(model.priors["sigma"])) is None:
                return None
            if "sigma" not in model.fixed and posterior.at_floor(sigma):
                warn(f"{_EXACT_FIT}, and sigma is all but 0. {_REMEDY}")
            return Result.point("closed_form", self._sites(regression, posterior.weights(sigma)) | {"sigma": sigma})

        shape = (settings.num_chains, settings.num_samples)
        if sigma is None and (sigma := posterior.draw_sigma(model.priors["sigma"], rng.random(shape))) is None:
            return None
        sigma = np.broadcast_to(sigma, shape).copy()
        # With no more rows than coefficients an exact fit is no surprise, and the posterior is proper.
        collapsed = "sigma" not in model.fixed and posterior.fits_exactly and np.median(sigma) < 1e-9 * posterior.unit
        weights = posterior.weights(sigma, rng.standard_normal((*shape, len(posterior.origin))))
        problems = [f"{_EXACT_FIT}, and the posterior of sigma collapses to 0. {_REMEDY}"] if collapsed else []
        if "sigma" not in model.fixed and sigma.max() > 1e9 * posterior.unit:
            problems.append(
                "The posterior of sigma has no upper end: there are too few rows for flat priors. Give sigma or the "
                "coefficients a proper prior."
            )
        result = Result.of("exact", self._sites(regression, weights) | {"sigma": sigma}, problems)
        return judge_chains(result, model, exact=True)


def _means(statistics: RegressionStatistics) -> np.ndarray:
    """Of the features, then the response."""
    assert statistics.response is not None
    return np.append(statistics.features.mean, statistics.response.mean)


def _factor(data: Data, center: np.ndarray) -> np.ndarray:
    return scatter_factor(lambda rows: np.column_stack([data.X[rows], data.y[rows]]) - center, data.weight)
