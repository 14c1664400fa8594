"""Gamma columns.

    shape ~ Gamma(alpha, beta)
    rate  ~ Gamma(count * shape + 1, count * center)
    x     ~ Gamma(shape, rate)

The rate is conjugate given the shape. That leaves one dimension a cell, which is solved numerically.
"""

from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import scipy.stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import betainc, digamma, gammaln

from pgm.core.beliefs import Between
from pgm.core.distributions import RateGivenShape
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from .base import Family, Posterior
from .gaussian import typical_variances
from .poisson import midpoint, warn_of_mass
from .roots import bisect
from .statistics import Moments

_LOG_SHAPE_RANGE = (-25.0, 30.0)
_GRID = 4097
_METROPOLIS_STEPS = 6


class Gamma(Family):
    """Its statistics are the moments of ``x`` and then of ``log x``, side by side."""

    name = "gamma"
    domain = "positive"
    parameters = ("shape", "rate")
    belief = Between
    continuous = True

    def distribution(self, values: Sites) -> Any:
        return dist.Gamma(values["shape"], values["rate"], validate_args=False)

    def frozen(self, values: Sites) -> Any:
        return scipy.stats.gamma(values["shape"], scale=1 / values["rate"])

    def simulate(self, values: Sites, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().simulate(values, x, rng).clip(min=np.finfo(float).tiny)  # small shapes underflow to 0

    def features(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x, np.log(x)])

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        (plain, logs), shape, rate = _halves(statistics), values["shape"], values["rate"]
        xp = namespace(shape, rate)
        constant = shape * xp.log(rate) - (gammaln if xp is np else jax.scipy.special.gammaln)(shape)
        return plain.count * constant + (shape - 1) * logs.total - rate * plain.total

    def moments(self, statistics: Moments) -> Moments:
        return _halves(statistics)[0]

    def default_hyperparameters(self, statistics: Moments, overall: Moments) -> Sites:
        (plain, logs), (all_plain, all_logs) = _halves(statistics), _halves(overall)
        within, total = typical_variances(logs, all_logs)
        center = np.where(all_plain.mean[0] > 0, all_plain.mean[0], 1)
        least = np.where(plain.count > 0, plain.mean, center).min(0)
        # The variance of log x is about 1 / shape. The count is too small to pull the lowest group's mean up.
        own = {
            "alpha": 2.0,
            "beta": within,
            "center": center,
            "count": 0.1 * np.minimum(within / total, least / center),
        }
        return {name: np.full(plain.count.shape, value) for name, value in own.items()}

    def believed(self, belief: Between) -> dict[str, float]:
        center, count = midpoint(belief), belief.strength
        relative = scipy.stats.gamma.ppf((np.arange(400) + 0.5) / 400, 1 + count / 2, scale=2 / count)

        def mass(log_shape: Array) -> Array:
            shape = relative * np.exp(log_shape)
            low, high = (betainc(shape, count * shape + 1, x / (x + count * center)) for x in (belief.low, belief.high))
            return (high - low).mean()

        log_shape = bisect(lambda t: mass(t) - belief.prob, np.log(0.5), _LOG_SHAPE_RANGE[1])
        if abs(mass(log_shape) - belief.prob) > 0.005:
            warn_of_mass(belief, "gamma", mass(log_shape))
        return {"alpha": 1 + count / 2, "beta": count / 2 / np.exp(log_shape), "center": center, "count": count}

    def priors(self, hyperparameters: Sites) -> Priors:
        return {
            "shape": dist.Gamma(hyperparameters["alpha"], hyperparameters["beta"], validate_args=False),
            "rate": RateGivenShape(hyperparameters["center"], hyperparameters["count"], self.site("shape")),
        }

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        shape, rate = priors["shape"], priors["rate"]
        linked = isinstance(rate, RateGivenShape) and rate.parent == self.site("shape")
        if fixed or not linked or not isinstance(shape, dist.Gamma):
            return None
        return GammaShapeRate(shape, rate, *_halves(statistics))

    def mle(self, statistics: Moments, fixed: Sites) -> Sites | None:
        plain, logs = _halves(statistics)
        if "rate" in fixed:
            return fixed if "shape" in fixed else None
        mean = np.where(plain.count > 0, plain.mean, 1)
        # The gap between the log of the mean and the mean of the logs cancels when the data barely vary.
        gap = np.where(logs.variance < 1e-9, logs.variance / 2, np.log(mean) - logs.mean)
        solved = np.exp(bisect(lambda t: gap - t + digamma(np.exp(t)), *_LOG_SHAPE_RANGE))
        shape = fixed.get("shape", np.where((gap > 0) & (gap < 1e-9), 0.5 / gap.clip(min=1e-300), solved))
        return {"shape": shape, "rate": shape / mean}


class GammaShapeRate(Posterior):
    shape_prior: Any
    rate_prior: Any
    plain: Moments
    logs: Moments

    @property
    def count(self) -> np.ndarray:
        return self.rate_prior.count + self.plain.count

    @property
    def total(self) -> np.ndarray:
        return self.rate_prior.count * self.rate_prior.center + self.plain.total

    def log_marginal(self, log_shape: np.ndarray) -> np.ndarray:
        """The log density of the log shape, with the rate integrated out, up to a constant."""
        shape, imagined = np.exp(log_shape), self.rate_prior.count
        gammas = gammaln(self.count * shape + 1) - gammaln(imagined * shape + 1) - self.plain.count * gammaln(shape)
        return self.shape_prior.concentration * log_shape + shape * self._slope() + gammas

    def mode(self) -> Sites:
        def fall(log_shape: np.ndarray) -> np.ndarray:
            shape, imagined = np.exp(log_shape), self.rate_prior.count
            gammas = self.count * np.log(self.count * shape) - imagined * digamma(imagined * shape + 1)
            prior = (self.shape_prior.concentration - 1) / shape
            return self.plain.count * digamma(shape) - gammas - prior - self._slope()

        shape = np.exp(bisect(fall, *_LOG_SHAPE_RANGE))
        return {"shape": shape, "rate": shape / self.expected()}

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        """The shape by inverting its distribution function on a fine grid; then the rate given it."""
        peak = np.log(self.mode()["shape"])
        floor = self.log_marginal(peak) - 30
        low = bisect(lambda t: self.log_marginal(t) - floor, peak - 200, peak)
        high = bisect(lambda t: floor - self.log_marginal(t), peak, _LOG_SHAPE_RANGE[1] + 5)
        grid = np.linspace(low, high, _GRID)
        log_density = self.log_marginal(grid)
        cdf = cumulative_trapezoid(np.exp(log_density - log_density.max(0)), axis=0, initial=0)
        drawn = rng.random((*shape, *peak.shape)) * cdf[-1]
        for cell in np.ndindex(peak.shape):
            drawn[..., *cell] = np.exp(np.interp(drawn[..., *cell], cdf[:, *cell], grid[:, *cell]))
        return self._with_rate(rng, drawn)

    def move(self, rng: np.random.Generator, current: Sites) -> Sites:
        """Metropolis steps on the log shape, whose information is between 1/2 and 1 a row; then the rate."""
        stride = 2.2 / np.sqrt(self.shape_prior.concentration + self.plain.count / 2)
        position = np.log(current["shape"])
        height = self.log_marginal(position)
        for _ in range(_METROPOLIS_STEPS):
            proposal = (position + stride * rng.standard_normal(position.shape)).clip(-700, 600)
            proposed = self.log_marginal(proposal)
            accepted = proposed - height > -rng.standard_exponential(position.shape)
            position, height = np.where(accepted, proposal, position), np.where(accepted, proposed, height)
        return self._with_rate(rng, np.exp(position))

    def expected(self) -> np.ndarray:
        return self.total / self.count

    def _with_rate(self, rng: Any, shape: np.ndarray) -> Sites:
        return {"shape": shape, "rate": rng.standard_gamma(self.count * shape + 1) / self.total}

    def _slope(self) -> np.ndarray:
        """The terms of the log posterior that are linear in the shape."""
        imagined = self.rate_prior.count * np.log(self.rate_prior.count * self.rate_prior.center)
        return imagined + self.logs.total - self.count * np.log(self.total) - self.shape_prior.rate


def _halves(statistics: Moments) -> tuple[Moments, Moments]:
    half = statistics.count.shape[-1] // 2
    return statistics.columns(slice(half)), statistics.columns(slice(half, None))
