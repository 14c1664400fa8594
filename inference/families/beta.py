"""Shares, strictly between 0 and 1.

precision ~ LogNormal, around that which gives the spread within groups
mean      ~ Beta(1, 1), unless a belief says otherwise
x         ~ Beta(mean * precision, (1 - mean) * precision)
"""

import numpy as np
import numpyro.distributions as dist
import scipy.stats
from scipy import special

from pgm.core.beliefs import Between
from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites

from .base import Clusters
from .located import Hyperparameters, Located, lognormal_at, width_prior
from .roots import Frozen
from .statistics import Moments


class Beta(Located):
    name = "beta"
    domain = "share"
    parameters = ("precision", "mean")
    link = "logit"
    continuous = True
    filler = 0.5

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.Beta(*_shapes(values), validate_args=False)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.beta(*_shapes(values))

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return super().simulate(values, groups, x, rng).clip(np.finfo(float).tiny, np.nextafter(1, 0))  # some round off

    def believed(self, belief: Between) -> dict[str, float]:
        if belief.low < 0 or belief.high > 1:
            raise InputError("{belief}: a beta column lies between 0 and 1.", cause="invalid belief", belief=belief)
        return super().believed(belief)

    def priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        mean = np.where(hyperparameters["loc"] > 0, hyperparameters["loc"], 0.5)
        precision = _precision(mean, hyperparameters["spread"] ** 2)
        rows = believed * (precision + 1) * hyperparameters["count"]
        return {
            "precision": width_prior(hyperparameters, precision, -2),
            "mean": dist.Beta(1 + rows * mean, 1 + rows * (1 - mean), validate_args=False),
        }

    def at_normal(self, hyperparameters: Hyperparameters, first: np.ndarray, second: np.ndarray) -> Sites:
        priors = self.priors(hyperparameters, np.array(True))
        mean = special.betaincinv(priors["mean"].concentration1, priors["mean"].concentration0, special.ndtr(first))
        return {"mean": mean} | lognormal_at(priors, "precision", second)

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        mean = clusters.mean.clip(1e-6, 1 - 1e-6)
        return {"precision": _precision(mean, clusters.variance), "mean": mean}

    def at_constant(self, overall: Moments) -> Sites:
        return {"precision": np.full(overall.mean.shape, 2.0), "mean": np.where(overall.mean > 0, overall.mean, 0.5)}


def _shapes(values: Sites) -> tuple[Array, Array]:
    return values["mean"] * values["precision"], (1 - values["mean"]) * values["precision"]


def _precision(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.maximum(mean * (1 - mean) / variance - 1, 0.5)
