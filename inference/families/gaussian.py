"""Gaussian and lognormal columns.

scale ~ RootInverseGamma(dof, spread)
mean  ~ Normal(loc, scale / sqrt(count))
x     ~ Normal(mean, scale), or the same for log x
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats
from jax.scipy.special import gammaln

from pgm.core.arguments import tails
from pgm.core.beliefs import Between
from pgm.core.distributions import NormalGivenScale, RootInverseGamma
from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense

from ..blocks import product_pieces
from .base import Density, Family, Posterior, Scorer
from .statistics import Moments, ratio

_PRIOR_DOF = 2.0
_MOST_CANCELLATION = 1e5  # summed squared z-scores of a group's mean; rounding grows in proportion


def typical_variances(statistics: Moments, overall: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance within groups and in all. Both are positive whatever the data."""
    total = np.where(overall.squares[0] > 0, overall.variance[0], 1.0)
    spare = np.maximum(statistics.count - 1, 0).sum(0)
    within = ratio(statistics.squares.sum(0), spare) * (spare > 0)
    # A few rows can agree by chance, so two imagined ones pull toward the total, if that is not far off.
    steadied = (spare * within + 2 * np.minimum(total, 10 * within)) / (spare + 2)
    return np.where(within > 0, np.minimum(steadied, total), total / (1 + spare)), total


class Gaussian(Family):
    ddof: int = 0

    name = "gaussian"
    domain = "real"
    parameters = ("scale", "mean")
    belief = Between
    continuous = True

    def site(self, parameter: str) -> str:
        return parameter

    def distribution(self, values: Sites) -> Any:
        return dist.Normal(values["mean"], values["scale"], validate_args=False)

    def frozen(self, values: Sites) -> Any:
        return scipy.stats.norm(values["mean"], values["scale"])

    def expected(self, values: Sites) -> Array:
        return values["mean"]

    def scorer(self, values: Sites) -> Scorer:
        center = np.median(values["mean"], axis=0)
        if (((values["mean"] - center) / values["scale"]) ** 2).sum(1).max() > _MOST_CANCELLATION:
            return Scorer(self, values)
        return _ExpandedScorer(self, values, center)

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        scale = values["scale"]
        by_row = ((statistics.mean - values["mean"]) / scale) ** 2 + namespace(scale).log(2 * np.pi * scale**2)
        return -(statistics.count * by_row + statistics.squares / scale**2) / 2

    def default_hyperparameters(self, statistics: Moments, overall: Moments) -> Sites:
        within, total = typical_variances(statistics, overall)
        # The mean's prior spans about four overall standard deviations, however narrow the groups are.
        own = {
            "loc": overall.mean[0],
            "count": 0.1 * within / total,
            "dof": _PRIOR_DOF,
            # This puts the prior's mode, over mean and scale together, at the variance within groups.
            "spread": np.sqrt(within * (_PRIOR_DOF + 2) / _PRIOR_DOF),
        }
        return {name: np.full(statistics.count.shape, value) for name, value in own.items()}

    def believed(self, belief: Between) -> dict[str, float]:
        low, high = self._ends(belief)
        reach = scipy.stats.t.ppf(tails(belief.prob)[1], belief.strength) * (1 + 1 / belief.strength) ** 0.5
        return {
            "loc": (low + high) / 2,
            "count": belief.strength,
            "dof": belief.strength,
            "spread": (high - low) / 2 / reach,
        }

    def priors(self, hyperparameters: Sites) -> Priors:
        return {
            "scale": RootInverseGamma(hyperparameters["dof"], hyperparameters["spread"]),
            "mean": NormalGivenScale(hyperparameters["loc"], hyperparameters["count"], self.site("scale")),
        }

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        mean: Any = priors["mean"]
        scale: Any = priors["scale"]
        linked = isinstance(mean, NormalGivenScale) and mean.parent == self.site("scale")
        n, known = statistics.count, fixed.get("scale")
        if known is None and not isinstance(scale, RootInverseGamma):
            return None
        if "mean" in fixed:
            loc, count, gap = fixed["mean"], None, n * (statistics.mean - fixed["mean"]) ** 2
        elif linked or (known is not None and isinstance(mean, dist.Normal)):
            imagined = mean.count if linked else (known / mean.scale) ** 2
            merged = Moments(imagined, mean.loc, 0.0).merge(statistics.replace(squares=0.0))
            loc, count, gap = merged.mean, merged.count, merged.squares
        else:
            return None
        if known is not None:
            return NormalInverseGamma(self, loc, count, None, known)
        dof = scale.count + n
        return NormalInverseGamma(
            self, loc, count, dof, ((scale.count * scale.scale**2 + statistics.squares + gap) / dof) ** 0.5
        )

    def mle(self, statistics: Moments, fixed: Sites) -> Sites:
        if "mean" in fixed:
            variance = statistics.variance + (statistics.mean - fixed["mean"]) ** 2
        else:
            variance = ratio(statistics.squares, statistics.count - self.ddof)
        return {"scale": variance**0.5, "mean": statistics.mean} | fixed

    def _ends(self, belief: Between) -> tuple[float, float]:
        return belief.low, belief.high


class Lognormal(Gaussian):
    name = "lognormal"
    domain = "positive"

    def site(self, parameter: str) -> str:
        return f"{self.name}_{parameter}"

    def distribution(self, values: Sites) -> Any:
        return dist.LogNormal(values["mean"], values["scale"], validate_args=False)

    def frozen(self, values: Sites) -> Any:
        return scipy.stats.lognorm(values["scale"], scale=np.exp(values["mean"]))

    def scorer(self, values: Sites) -> Scorer:
        return Scorer(self, values)

    def features(self, x: np.ndarray) -> np.ndarray:
        return np.log(x)

    def log_base(self, x: Matrix) -> Array:
        return -np.nansum(np.log(dense(x)), 1)

    def expected(self, values: Sites) -> Array:
        return np.exp(np.minimum(values["mean"] + values["scale"] ** 2 / 2, 700))

    def average(self, expected: np.ndarray) -> np.ndarray:
        """The median, because a lognormal with an uncertain scale has no finite predictive mean."""
        return np.median(expected, axis=0)

    def _ends(self, belief: Between) -> tuple[float, float]:
        if belief.low <= 0:
            raise InputError(f"{belief}: a lognormal column needs a range above 0.")
        return np.log(belief.low), np.log(belief.high)


class NormalInverseGamma(Posterior):
    """``count`` is ``None`` if the mean is known to be ``loc``, and ``dof`` if the scale is ``spread``."""

    family: Gaussian
    loc: Array
    count: Array | None
    dof: Array | None
    spread: Array

    def mode(self) -> Sites:
        if self.dof is None:
            return {"scale": self.spread, "mean": self.loc}
        n_free = 1 if self.count is None else 2
        return {"scale": self.spread * (self.dof / (self.dof + n_free)) ** 0.5, "mean": self.loc}

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        shape = (*shape, *np.broadcast_shapes(self.loc.shape, self.spread.shape))
        xp = namespace(self.loc, self.spread)
        scale, mean = xp.broadcast_to(self.spread, shape), xp.broadcast_to(self.loc, shape)
        if self.dof is not None:
            scale = scale * xp.sqrt(self.dof / 2 / rng.standard_gamma(self.dof / 2, shape))
        if self.count is not None:
            mean = mean + scale / xp.sqrt(self.count) * rng.standard_normal(shape)
        return {"scale": scale, "mean": mean}

    def predictive(self) -> tuple[Density, Sites]:
        scale = self.spread if self.count is None else self.spread * (1 + 1 / self.count) ** 0.5
        if self.dof is None:
            return self.family, {"mean": self.loc, "scale": scale}
        return StudentT(isinstance(self.family, Lognormal)), {"dof": self.dof, "loc": self.loc, "scale": scale}

    def expected(self) -> Array | None:
        return None if isinstance(self.family, Lognormal) else self.loc


class StudentT(Density):
    on_logs: bool

    def log_prob(self, values: Sites, x: Array) -> Array:
        dof, scale = values["dof"], values["scale"]
        x = jnp.log(x) if self.on_logs else x
        constant = gammaln((dof + 1) / 2) - gammaln(dof / 2) - jnp.log(dof * np.pi) / 2 - jnp.log(scale)
        log_prob = constant - (dof + 1) / 2 * jnp.log1p(((x - values["loc"]) / scale) ** 2 / dof)
        return log_prob - x if self.on_logs else log_prob


class _ExpandedScorer(Scorer):
    """The Gaussian log density with its square multiplied out about one centre, as matrix products."""

    def __init__(self, family: Gaussian, values: Sites, center: np.ndarray) -> None:
        super().__init__(family, values, cost=sum(values["mean"].shape))
        self.center, precision, gap = center, values["scale"] ** -2.0, values["mean"] - center
        # In this order BLAS takes its kernel for small matrices, whichever way the rows are laid out.
        self.square, self.linear = np.asfortranarray(-precision / 2), np.asfortranarray(gap * precision)
        self.constant = -(gap * self.linear + np.log(2 * np.pi)) / 2 - np.log(values["scale"])
        self.total = self.constant.sum(1, keepdims=True)

    @np.errstate(over="ignore", invalid="ignore")
    def rows(self, x: Array) -> Array:
        x, scores = dense(x), np.empty((len(self.total), x.shape[0]))
        for rows in product_pieces(x.shape, len(scores)):
            found = self._quadratic(x[rows] - self.center)
            if np.isnan(found[0]).any():
                observed = ~np.isnan(x[rows])
                found = self._quadratic(np.where(observed, x[rows] - self.center, 0))
                np.add(found, self.constant @ observed.T, out=scores[:, rows])
            else:
                np.add(found, self.total, out=scores[:, rows])
        return scores.T

    def _quadratic(self, deviation: np.ndarray) -> np.ndarray:
        """Shape (groups, rows). It overwrites its argument."""
        found = self.linear @ deviation.T
        found += self.square @ np.square(deviation, out=deviation).T
        return found
