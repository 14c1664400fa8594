"""Poisson columns.

rate ~ Gamma(events, exposure)
x    ~ Poisson(rate)
"""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.special
import scipy.stats
from jax.scipy.special import gammaln

from pgm.core.beliefs import Between
from pgm.core.errors import InputError, warn
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense

from ..either import log_rising
from ..noise import Noise
from .base import Clusters, Density, Family, Generator, Posterior
from .moves import moved_gamma
from .roots import Frozen
from .statistics import Moments, ratio, times_log


def midpoint(belief: Between) -> float:
    """The centre of a range for a column that cannot be negative."""
    if belief.low < 0:
        raise InputError(f"{belief}: the column cannot be negative, so low must be at least 0.")
    return (belief.low + belief.high) / 2


def warn_of_mass(belief: Between, family: str, mass: float) -> None:
    warn(
        f"{belief}: a {family} column centred on this range has {mass:.0%} of its values in it, not "
        f"{belief.prob:.0%}. The prior is centred there all the same; widen the range or choose another family."
    )


class Poisson(Family[Moments]):
    name = "poisson"
    domain = "count"
    parameters = ("rate",)
    location = "rate"
    link = "log"

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.Poisson(values["rate"], validate_args=False)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.poisson(values["rate"])

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        return times_log(statistics.total, values["rate"]) - statistics.count * values["rate"]

    def score(self, statistics: Moments, values: Sites) -> Sites:
        return {"rate": ratio(statistics.total, values["rate"]) - statistics.count}

    def log_base(self, x: Matrix) -> np.ndarray:
        return -np.nansum(scipy.special.gammaln(dense(x) + 1), 1)

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        # One imagined event at the overall rate, so that the mode of a group without events is not 0.
        exposure = 1 / np.where(overall.mean[0] > 0, overall.mean[0], 1)
        return {"events": np.full(by_group.count.shape, 2.0), "exposure": np.full(by_group.count.shape, exposure)}

    def believed(self, belief: Between) -> dict[str, float]:
        events = belief.strength * midpoint(belief)
        predictive = scipy.stats.nbinom(events, belief.strength / (belief.strength + 1))
        mass = predictive.cdf(belief.high) - predictive.cdf(np.ceil(belief.low) - 1)
        if mass < belief.prob - 0.005:
            warn_of_mass(belief, "Poisson", mass)
        return {"events": events, "exposure": belief.strength}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {"rate": dist.Gamma(hyperparameters["events"], hyperparameters["exposure"], validate_args=False)}

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        prior = priors["rate"]
        if not isinstance(prior, dist.Gamma | dist.Exponential):
            return None
        return GammaRate(getattr(prior, "concentration", 1) + statistics.total, prior.rate + statistics.count)

    def mle(self, statistics: Moments, fixed: Sites) -> Sites:
        return {"rate": statistics.mean} | fixed

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        return {"rate": clusters.mean.clip(min=0) + 0.05 * np.sqrt(clusters.variance)}  # EM cannot leave a rate of 0


class GammaRate(Posterior):
    events: Array
    exposure: Array

    def mode(self) -> Sites:
        return {"rate": namespace(self.events).maximum(self.events - 1, 0) / self.exposure}

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        return {"rate": rng.standard_gamma(self.events, (*shape, *self.events.shape)) / self.exposure}

    def move(self, values: Sites, noise: Noise) -> Sites:
        return {"rate": moved_gamma(values["rate"] * self.exposure, self.events, noise) / self.exposure}

    def predictive(self) -> tuple[Density, Sites]:
        return GammaPoisson(), {"events": self.events, "exposure": self.exposure}

    def expected(self) -> Array:
        return self.events / self.exposure


class GammaPoisson(Density):
    def log_prob(self, values: Sites, x: Array) -> Array:
        """NumPyro's goes through JAX's ``betaln``, which is right to only eight digits, and cancels for many events."""
        events, exposure = values["events"], values["exposure"]
        ways = log_rising(events, x) - gammaln(x + 1)
        return ways + x * jnp.log(events / (1 + exposure)) - events * jnp.log1p(1 / exposure)
