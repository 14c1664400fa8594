"""Counts that vary more than a Poisson's.

mean  ~ LogNormal(log center, spread)
shape ~ InverseGamma(alpha, beta)
x     ~ NegativeBinomial(mean, shape), with variance mean + mean^2 / shape
"""

import numpy as np
import numpyro.distributions as dist
import scipy.stats

from pgm.core.beliefs import Between
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites

from .base import Clusters
from .numeric import Numeric
from .poisson import GammaPoisson, midpoint, warn_of_mass
from .roots import Frozen, bisect
from .statistics import Moments

_LIKE_POISSON = 1e6  # a shape that adds nothing to speak of to the variance
_SPREAD = 1.25
_LEVELS = (np.arange(60) + 0.5) / 60


class NegativeBinomial(Numeric):
    name = "negative_binomial"
    domain = "count"
    parameters = ("shape", "mean")
    keeps_digits = True
    location = "mean"
    link = "log"

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.NegativeBinomial2(values["mean"], values["shape"], validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        return GammaPoisson().log_prob({"events": values["shape"], "exposure": values["shape"] / values["mean"]}, x)

    def frozen(self, values: Sites) -> Frozen:
        shape = np.minimum(values["shape"], _LIKE_POISSON * np.maximum(values["mean"], 1))  # SciPy's odds would round
        return scipy.stats.nbinom(shape, shape / (shape + values["mean"]))

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        # The mean's prior has its mode at the column's mean. The shape's has a long tail towards the Poisson.
        center = np.where(overall.mean[0] > 0, overall.mean[0], 1) * np.exp(_SPREAD**2)
        own = {"center": center, "spread": _SPREAD, "alpha": 0.4, "beta": 0.3}
        return {name: np.full(by_group.count.shape, value) for name, value in own.items()}

    def believed(self, belief: Between) -> dict[str, float]:
        center, alpha = midpoint(belief), 1 + belief.strength / 2

        def hyperparameters(log_shape: Array | float) -> dict[str, float]:
            shape = float(np.exp(log_shape))
            spread = np.sqrt(np.log1p((1 / center + 1 / shape) / belief.strength))
            return {
                "center": center * np.exp(-(spread**2) / 2),
                "spread": spread,
                "alpha": alpha,
                "beta": alpha * shape,
            }

        def mass(log_shape: np.ndarray) -> float:
            own = hyperparameters(log_shape)
            mean = scipy.stats.lognorm.ppf(_LEVELS[:, None], own["spread"], scale=own["center"])
            counts = self.frozen({"mean": mean, "shape": scipy.stats.invgamma.ppf(_LEVELS, alpha, scale=own["beta"])})
            return (counts.cdf(belief.high) - counts.cdf(np.ceil(belief.low) - 1)).mean()

        log_shape = bisect(lambda t: mass(t) - belief.prob, np.log(0.5), np.log(100 * max(center, 1)))
        if abs(mass(log_shape) - belief.prob) > 0.005:
            warn_of_mass(belief, "negative binomial", mass(log_shape))
        return hyperparameters(log_shape)

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {
            "shape": dist.InverseGamma(hyperparameters["alpha"], hyperparameters["beta"], validate_args=False),
            "mean": dist.LogNormal(np.log(hyperparameters["center"]), hyperparameters["spread"], validate_args=False),
        }

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        mean = clusters.mean.clip(min=0) + 0.05 * np.sqrt(clusters.variance)
        return {"shape": mean**2 / np.maximum(clusters.variance - mean, 0.1 * mean), "mean": mean}

    def at_constant(self, overall: Moments) -> Sites:
        return {"shape": np.full(overall.mean.shape, _LIKE_POISSON), "mean": overall.mean.clip(min=1e-12)}
