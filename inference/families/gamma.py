"""Gamma columns.

    shape ~ Gamma(alpha, beta)
    rate  ~ Gamma(count * shape + 1, count * center)
    x     ~ Gamma(shape, rate)

The rate is conjugate given the shape. That leaves one dimension a cell, which is solved numerically.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import betainc

from pgm.core.beliefs import Between
from pgm.core.distributions import RateGivenShape
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..either import special
from ..noise import Noise
from .base import Clusters, Family, Generator, Posterior
from .gaussian import typical_variances
from .poisson import midpoint, warn_of_mass
from .roots import Frozen, bisect
from .statistics import Moments

_LOG_SHAPE_RANGE = (-25.0, 30.0)
_GRID = 4097
_METROPOLIS_STEPS = 6


class Gamma(Family[Moments]):
    """Its statistics are the moments of ``x`` and then of ``log x``, side by side."""

    name = "gamma"
    domain = "positive"
    parameters = ("shape", "rate")
    location = "rate"  # which gives way to the mean
    link = "log"
    continuous = True

    def with_mean(self, others: Sites, mean: Array) -> Sites:
        return others | {"rate": others["shape"] / mean}

    def expected(self, values: Sites) -> np.ndarray:
        return np.asarray(values["shape"] / values["rate"])

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.Gamma(values["shape"], values["rate"], validate_args=False)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.gamma(values["shape"], scale=1 / values["rate"])

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().simulate(values, groups, x, rng).clip(min=np.finfo(float).tiny)  # small shapes underflow to 0

    def features(self, x: Array) -> Array:
        return namespace(x).hstack([x, namespace(x).log(x)])

    def center(self, values: Sites) -> Array:
        return self.features(values["shape"] / values["rate"])

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        return {"shape": clusters.mean**2 / clusters.variance, "rate": clusters.mean / clusters.variance}

    def collapsed(self, values: Sites, statistics: Moments, floor: np.ndarray) -> np.ndarray:
        return np.any(values["shape"] / values["rate"] ** 2 < floor, 1)

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        (plain, logs), shape, rate = _halves(statistics), values["shape"], values["rate"]
        constant = shape * namespace(rate).log(rate) - _gammaln(shape)
        return plain.count * constant + (shape - 1) * logs.total - rate * plain.total

    def moments(self, collected: Moments) -> Moments:
        return _halves(collected)[0]

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        (plain, logs), (all_plain, all_logs) = _halves(by_group), _halves(overall)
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

        def mass(log_shape: np.ndarray) -> float:
            shape = relative * np.exp(log_shape)
            low, high = (betainc(shape, count * shape + 1, x / (x + count * center)) for x in (belief.low, belief.high))
            return (high - low).mean()

        log_shape = bisect(lambda t: mass(t) - belief.prob, np.log(0.5), _LOG_SHAPE_RANGE[1])
        if abs(mass(log_shape) - belief.prob) > 0.005:
            warn_of_mass(belief, "gamma", mass(log_shape))
        return {"alpha": 1 + count / 2, "beta": count / 2 / np.exp(log_shape), "center": center, "count": count}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {
            "shape": dist.Gamma(hyperparameters["alpha"], hyperparameters["beta"], validate_args=False),
            "rate": RateGivenShape(hyperparameters["center"], hyperparameters["count"], self.site("shape")),
        }

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        shape, rate = priors["shape"], priors["rate"]
        if fixed or not isinstance(rate, RateGivenShape) or not isinstance(shape, dist.Gamma):
            return None
        return GammaShapeRate(shape, rate, *_halves(statistics)) if rate.parent == self.site("shape") else None

    def mle(self, statistics: Moments, fixed: Sites) -> Sites | None:
        plain, logs = _halves(statistics)
        if "rate" in fixed:
            return fixed if "shape" in fixed else None
        xp = namespace(plain.mean)
        mean = xp.where(plain.count > 0, plain.mean, 1)
        # The gap between the log of the mean and the mean of the logs cancels when the data barely vary.
        gap = xp.where(logs.variance < 1e-9, logs.variance / 2, xp.log(mean) - logs.mean)
        solved = xp.exp(bisect(lambda t: gap - t + special(gap).digamma(xp.exp(t)), *_LOG_SHAPE_RANGE))
        shape = fixed.get("shape", xp.where((gap > 0) & (gap < 1e-9), 0.5 / gap.clip(min=1e-300), solved))
        return {"shape": shape, "rate": shape / mean}


class GammaShapeRate(Posterior):
    shape_prior: dist.Gamma
    rate_prior: RateGivenShape
    plain: Moments
    logs: Moments

    @property
    def count(self) -> Array:
        return self.rate_prior.count + self.plain.count

    @property
    def total(self) -> Array:
        return self.rate_prior.count * self.rate_prior.center + self.plain.total

    def log_marginal(self, log_shape: Array) -> Array:
        """The log density of the log shape, with the rate integrated out, up to a constant."""
        shape, imagined = namespace(log_shape).exp(log_shape), self.rate_prior.count
        gammas = _gammaln(self.count * shape + 1) - _gammaln(imagined * shape + 1) - self.plain.count * _gammaln(shape)
        return self.shape_prior.concentration * log_shape + shape * self._slope() + gammas

    def mode(self) -> Sites:
        xp, digamma = namespace(self.total), special(self.total).digamma

        def fall(log_shape: Array) -> Array:
            shape, imagined = xp.exp(log_shape), self.rate_prior.count
            gammas = self.count * xp.log(self.count * shape) - imagined * digamma(imagined * shape + 1)
            prior = (self.shape_prior.concentration - 1) / shape
            return self.plain.count * digamma(shape) - gammas - prior - self._slope()

        shape = xp.exp(bisect(fall, *_LOG_SHAPE_RANGE))
        return {"shape": shape, "rate": shape / self.expected()}

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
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

    def move(self, values: Sites, noise: Noise) -> Sites:
        """Metropolis steps on the log shape, whose information is between 1/2 and 1 a row; then the rate."""
        stride, seed = 2.2 / jnp.sqrt(self.shape_prior.concentration + self.plain.count / 2), noise.seed()

        def step(i: jax.Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (position, height), own = state, Noise(seed, i)
            proposal = (position + stride * own.standard_normal(position.shape)).clip(-700, 600)
            proposed = self.log_marginal(proposal)
            accepted = proposed - height > -own.standard_exponential(position.shape)
            return jnp.where(accepted, proposal, position), jnp.where(accepted, proposed, height)

        start = jnp.log(values["shape"])
        position, _ = jax.lax.fori_loop(0, _METROPOLIS_STEPS, step, (start, self.log_marginal(start)))
        return self._with_rate(noise, jnp.exp(position))

    def expected(self) -> Array:
        return self.total / self.count

    def _with_rate(self, rng: Generator, shape: Array) -> Sites:
        return {"shape": shape, "rate": rng.standard_gamma(self.count * shape + 1) / self.total}

    def _slope(self) -> Array:
        """The terms of the log posterior that are linear in the shape."""
        log = namespace(self.total).log
        imagined = self.rate_prior.count * log(self.rate_prior.count * self.rate_prior.center)
        return imagined + self.logs.total - self.count * log(self.total) - self.shape_prior.rate


def _gammaln(x: Array) -> Array:
    return special(x).gammaln(x)


def _halves(statistics: Moments) -> tuple[Moments, Moments]:
    half = statistics.count.shape[-1] // 2
    return statistics.columns(slice(half)), statistics.columns(slice(half, None))
