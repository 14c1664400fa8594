"""Families with a location and a width, whose priors follow those of a Gaussian with the same mean and spread."""

import numpy as np
import numpyro.distributions as dist
import scipy.stats
from scipy import special

from pgm.core.beliefs import Between
from pgm.core.priors import Priors
from pgm.core.records import Sites

from .gaussian import Gaussian
from .numeric import Numeric
from .roots import bisect
from .statistics import Moments

Hyperparameters = dict[str, np.ndarray]

_NORMAL = special.ndtri(scipy.stats.qmc.Halton(2, scramble=False).random(1025)[1:]).T


class Located(Numeric):
    """Its hyperparameters are a Gaussian's: a ``loc`` and a ``spread``, worth ``count`` and ``dof`` rows."""

    location = "mean"

    def at_normal(self, hyperparameters: Hyperparameters, first: np.ndarray, second: np.ndarray) -> Sites:
        """The parameters at the quantiles of their priors for which two standard normal numbers stand."""
        raise NotImplementedError

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> Hyperparameters:
        return Gaussian().default_hyperparameters(by_group, overall)

    def hidden_hyperparameters(self, overall: Moments, n_groups: int) -> Hyperparameters:
        return Gaussian().hidden_hyperparameters(overall, n_groups)

    def believed(self, belief: Between) -> dict[str, float]:
        """With the spread at which the range holds the stated share of new rows."""
        own = Gaussian().believed(belief)

        def excess(log_spread: np.ndarray) -> float:
            stated = {name: np.array(value) for name, value in own.items()} | {"spread": np.exp(log_spread)}
            rows = self.frozen(self.at_normal(stated, *_NORMAL))
            return belief.prob - (rows.cdf(belief.high) - rows.cdf(belief.low)).mean()

        return own | {"spread": float(np.exp(bisect(excess, np.log(own["spread"] / 20), np.log(own["spread"] * 5))))}


def width_prior(hyperparameters: Hyperparameters, median: np.ndarray, power: int) -> dist.Distribution:
    """Of a parameter that follows this power of the spread. Outliers may inflate that, so its tails are long."""
    return dist.LogNormal(np.log(median), abs(power) * log_error(hyperparameters), validate_args=False)


def log_error(hyperparameters: Hyperparameters) -> np.ndarray:
    """Of the spread."""
    return 1 / np.sqrt(2 * (hyperparameters["dof"] - 1.5).clip(0.5))


def lognormal_at(priors: Priors, name: str, normal: np.ndarray) -> Sites:
    return {name: np.exp(priors[name].loc + priors[name].scale * normal)}
