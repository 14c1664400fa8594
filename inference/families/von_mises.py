"""Angles, in radians.

concentration ~ LogNormal(log 2, 2)
mean          ~ Normal(0, 10), which wraps to a uniform angle, and lets a sampler pass from pi to -pi
x             ~ VonMises(mean, concentration)
"""

import numpy as np
import numpyro.distributions as dist
import scipy.stats
from scipy import special

from pgm.core.priors import Priors
from pgm.core.records import Sites

from .base import Clusters
from .located import Hyperparameters, Located, lognormal_at, width_prior
from .roots import Frozen
from .statistics import Moments

_STEPS = 1440  # round the circle, for quantiles


class VonMises(Located):
    name = "von_mises"
    domain = "angle"
    parameters = ("concentration", "mean")
    link = "identity"
    continuous = True

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.VonMises(values["mean"], values["concentration"], validate_args=False)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.vonmises(values["concentration"], values["mean"])

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> Hyperparameters:
        """An angle has no unit, and its moments depend on where the circle is cut."""
        own = {"loc": 0.0, "count": 0.005, "dof": 2.0, "spread": 0.5**0.5}
        return {name: np.full(by_group.count.shape, value) for name, value in own.items()}

    def hidden_hyperparameters(self, overall: Moments, n_groups: int) -> Hyperparameters:
        return {name: own.repeat(n_groups, 0) for name, own in self.default_hyperparameters(overall, overall).items()}

    def priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        loc, spread = hyperparameters["loc"], hyperparameters["spread"]
        return {
            "concentration": width_prior(hyperparameters, spread**-2.0, -2),
            "mean": dist.Normal(loc, spread / np.sqrt(hyperparameters["count"]), validate_args=False),
        }

    def at_normal(self, hyperparameters: Hyperparameters, first: np.ndarray, second: np.ndarray) -> Sites:
        priors = self.priors(hyperparameters, np.zeros(0))
        return {"mean": priors["mean"].loc + priors["mean"].scale * first} | lognormal_at(
            priors, "concentration", second
        )

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([np.cos(x), np.sin(x)])

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        total = clusters.members @ np.nan_to_num(np.exp(1j * clusters.x))
        length = abs(total) / (1 + clusters.members @ ~np.isnan(clusters.x))
        return {"concentration": 0.1 + length * (2 - length**2) / (1 - length**2), "mean": np.angle(total)}

    def at_constant(self, overall: Moments) -> Sites:
        return {"concentration": np.ones(overall.mean.shape), "mean": overall.mean}

    def tidied(self, draws: Sites) -> Sites:
        """Each mean's draws lie within half a turn of their own mean direction, and that within -pi to pi."""
        center = np.angle(np.exp(1j * draws["mean"]).mean(0))
        return draws | {"mean": center + _wrapped(draws["mean"] - center)}

    def expected(self, values: Sites) -> np.ndarray:
        """A point in the complex plane, so that sums are right."""
        return special.i1e(values["concentration"]) / special.i0e(values["concentration"]) * np.exp(1j * values["mean"])

    def typical(self, expected: np.ndarray) -> np.ndarray:
        return np.angle(expected)

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        """The angle orders groups, but counts for little in telling them apart, since it jumps at pi."""
        point = self.expected(values)
        return np.concatenate([1e-3 * np.angle(point), point.real, point.imag], -1)

    def quantiles(self, values: Sites, weights: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        """Unrolled about the mean direction, so that an interval may pass pi."""
        step, flat = 2 * np.pi / _STEPS, weights.reshape(-1, weights.shape[-1])
        grid, centers = step * np.arange(_STEPS), self.typical(flat @ self.expected(values))
        ends = np.empty((len(levels), *centers.shape))
        for j, (mean, concentration) in enumerate(zip(values["mean"].T, values["concentration"].T, strict=True)):
            masses = flat @ special.softmax(concentration[:, None] * np.cos(grid - mean[:, None]), 1)
            for i, first in enumerate(np.round((centers[:, j] - np.pi) / step).astype(int)):
                below = np.append(0, np.roll(masses[i], -first).cumsum())
                ends[:, i, j] = np.interp(levels, below, step * (first - 0.5 + np.arange(_STEPS + 1)))
        return list(ends.reshape(len(levels), *weights.shape[:-1], -1))


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
