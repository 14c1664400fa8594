"""Gaussian and lognormal columns.

scale ~ RootInverseGamma(dof, spread), for each column or, if spherical, one for all
mean  ~ Normal(loc, scale / sqrt(count))
x     ~ Normal(mean, scale), or the same for log x
"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats

from pgm.core.arguments import tails
from pgm.core.beliefs import Between
from pgm.core.distributions import NormalGivenScale, NormalGivenSharedScale, RootInverseGamma
from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense, is_sparse

from ..blocks import product_pieces
from ..noise import Noise
from .base import NOBODY, Cells, Clusters, Density, Direct, Family, Generator, Pick, Posterior, Scorer, Terms
from .expansions import Powers
from .moves import moved_gamma, moved_normal
from .multivariate import normal_log_density
from .roots import Frozen
from .statistics import Moments, ratio

_PRIOR_DOF = 2.0


def typical_variances(by_group: Moments, overall: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance within groups and in all. Both are positive whatever the data."""
    total, spare = overall.positive_variance[0], np.maximum(by_group.count - 1, 0).sum(0)
    within = ratio(by_group.squares.sum(0), spare) * (spare > 0)
    # A few rows can agree by chance, so two imagined ones pull toward the total, if that is not far off.
    steadied = (spare * within + 2 * np.minimum(total, 10 * within)) / (spare + 2)
    return np.where(within > 0, np.minimum(steadied, total), total / (1 + spare)), total


def pooled_spread(
    hyperparameters: dict[str, np.ndarray], believed: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """``dof`` and ``spread`` of one variance for the cells along an axis. Beliefs pool their imagined observations."""
    dof, spread = hyperparameters["dof"], hyperparameters["spread"]
    weight = dof * np.where(believed.any(axis, keepdims=True), believed, 1 / dof.shape[axis])
    return weight.sum(axis).round(12), np.sqrt((weight * spread**2).sum(axis) / weight.sum(axis))


class Gaussian(Family[Moments]):
    ddof: int = 0

    name = "gaussian"
    domain = "real"
    parameters: ClassVar[tuple[str, ...]] = ("scale", "mean")
    location = "mean"
    link = "identity"
    continuous = True

    def site(self, parameter: str) -> str:
        return parameter

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.Normal(values["mean"], values["scale"], validate_args=False)

    def terms(self, values: Sites, has_gaps: bool) -> Terms:
        return Powers.at(**self.marginal(values)) or Direct(self, values)

    def scorer(self, values: Sites) -> Scorer:
        powers = Powers.at(**self.marginal(values))
        return Scorer(self, values) if powers is None else _ExpandedScorer(self, values, powers)

    def center(self, values: Sites) -> Array:
        return values["mean"]

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        return normal_log_density(statistics.about(values["mean"]), values["scale"], statistics.count)

    def score(self, statistics: Moments, values: Sites) -> Sites:
        mean, scale = values["mean"], self.marginal(values)["scale"]
        by_scale = self._by_scale((statistics.about(mean) / scale**2 - statistics.count) / scale)
        return {"scale": by_scale, "mean": statistics.count * (statistics.mean - mean) / scale**2}

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        within, total = typical_variances(by_group, overall)
        # The mean's prior spans about four overall standard deviations, however narrow the groups are.
        own = {
            "loc": overall.mean[0],
            "count": 0.1 * within / total,
            "dof": _PRIOR_DOF,
            # This puts the prior's mode, over mean and scale together, at the variance within groups.
            "spread": np.sqrt(within * (_PRIOR_DOF + 2) / _PRIOR_DOF),
        }
        return {name: np.full(by_group.count.shape, value) for name, value in own.items()}

    def hidden_hyperparameters(self, overall: Moments, n_groups: int) -> dict[str, np.ndarray]:
        # Side by side, each group would span 1 / n_groups of a column. One imagined row has that spread, and the
        # mean's prior spans about three overall standard deviations.
        spread = (overall.positive_variance / 2) ** 0.5 / n_groups
        own = {"loc": overall.mean, "count": 0.1 / n_groups**2, "dof": _PRIOR_DOF, "spread": spread}
        return {name: np.full((n_groups, spread.shape[1]), value) for name, value in own.items()}

    def believed(self, belief: Between) -> dict[str, float]:
        (low, high), strength = self._ends(belief), belief.strength
        reach = scipy.stats.t.ppf(tails(belief.prob)[1], strength) * (1 + 1 / strength) ** 0.5
        return {"loc": (low + high) / 2, "count": strength, "dof": strength, "spread": (high - low) / 2 / reach}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {
            "scale": RootInverseGamma(hyperparameters["dof"], hyperparameters["spread"]),
            "mean": NormalGivenScale(hyperparameters["loc"], hyperparameters["count"], self.site("scale")),
        }

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        mean, scale, known = priors.get("mean"), priors["scale"], fixed.get("scale")
        if "mean" in fixed:
            loc, count, squares = fixed["mean"], None, statistics.about(fixed["mean"])
        elif mean is not None and (self._is_linked(mean) or (known is not None and isinstance(mean, dist.Normal))):
            imagined = (
                (self.marginal(fixed | {"mean": mean.loc})["scale"] / mean.scale) ** 2
                if isinstance(mean, dist.Normal)
                else mean.count
            )
            merged = Moments(imagined, mean.loc, np.zeros(())).merge(statistics)
            loc, count, squares = merged.mean, merged.count, merged.squares
        else:
            return None
        if known is not None:
            return NormalInverseGamma(self, loc, count, None, known)
        if not isinstance(scale, RootInverseGamma):
            return None
        dof = scale.count + self._by_scale(statistics.count)
        return NormalInverseGamma(
            self, loc, count, dof, ((scale.count * scale.scale**2 + self._by_scale(squares)) / dof) ** 0.5
        )

    def update(self, statistics: Moments, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        if fixed or not (isinstance(priors["mean"], dist.Normal) and isinstance(priors["scale"], RootInverseGamma)):
            return super().update(statistics, priors, fixed, values, pick)
        # With independent priors, each site is conjugate given the other.
        half = super().update(statistics, priors, {"scale": values["scale"]}, values, pick)
        return half and super().update(statistics, priors, {"mean": half["mean"]}, values, pick)

    def mle(self, statistics: Moments, fixed: Sites) -> Sites:
        squares = self._by_scale(statistics.about(fixed["mean"]) if "mean" in fixed else statistics.squares)
        variance = ratio(squares, self._by_scale(statistics.count) - self.ddof * ("mean" not in fixed))
        return {"scale": variance**0.5, "mean": statistics.mean} | fixed

    def maximize(self, statistics: Moments, priors: Priors, fixed: Sites, values: Sites, floor: Array | None) -> Sites:
        found, xp = self.mle(statistics, fixed), namespace(statistics.mean)
        scale = found["scale"] if floor is None else xp.maximum(found["scale"], self._floor(floor) ** 0.5)
        return {
            "scale": xp.where(self._by_scale(statistics.count) > NOBODY, scale, values["scale"]),
            "mean": xp.where(statistics.count > NOBODY, found["mean"], values["mean"]),
        }

    def collapsed(self, values: Sites, statistics: Moments, floor: np.ndarray) -> np.ndarray:
        return np.any(self.marginal(values)["scale"] ** 2 < 1.01 * floor, 1)

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        return self.with_moments(clusters.mean, clusters.variance)

    def with_moments(self, mean: np.ndarray, variance: np.ndarray) -> Sites:
        """The parameters of independent columns, each argument of shape (groups, columns)."""
        return {"scale": np.sqrt(self._by_scale(variance) / self._by_scale(np.ones(variance.shape))), "mean": mean}

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        own, spread = self.marginal(values), np.sqrt(variance)
        return np.concatenate([own["mean"] / spread, np.log(own["scale"] / spread)], -1)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.norm(values["mean"], values["scale"])

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own, drawn = self.marginal(values), rng.standard_normal(x.shape)
        drawn *= np.take(own["scale"], groups, 0)
        drawn += np.take(own["mean"], groups, 0)
        return drawn

    def _is_linked(self, prior: object) -> bool:
        return type(prior) is NormalGivenScale and prior.parent == self.site("scale")

    def _by_scale(self, cells: Array) -> Array:
        """Sums over the cells that have one scale."""
        return cells

    def _floor(self, floor: Array) -> Array:
        return floor

    def _ends(self, belief: Between) -> tuple[float, float]:
        return belief.low, belief.high


class Spherical(Gaussian):
    """``scale`` has one entry a group."""

    name = "spherical_gaussian"

    def marginal(self, values: Sites) -> Sites:
        return {"scale": values["scale"][..., None] * np.ones(values["mean"].shape[-1]), "mean": values["mean"]}

    def log_prob(self, values: Sites, x: Array) -> Array:
        return super().log_prob(self.marginal(values), x)

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {
            "scale": RootInverseGamma(*pooled_spread(hyperparameters, believed, axis=1)),
            "mean": NormalGivenSharedScale(hyperparameters["loc"], hyperparameters["count"], "scale"),
        }

    def _is_linked(self, prior: object) -> bool:
        return isinstance(prior, NormalGivenSharedScale)

    def _by_scale(self, cells: Array) -> Array:
        return cells.sum(-1)

    def _floor(self, floor: Array) -> Array:
        return floor.max()


class Lognormal(Gaussian):
    name = "lognormal"
    domain = "positive"

    # The Gaussian's own are not for logarithms.
    site, terms, scorer, simulate = Family.site, Family.terms, Family.scorer, Family.simulate

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.LogNormal(values["mean"], values["scale"], validate_args=False)

    def features(self, x: Array) -> Array:
        return namespace(x).log(x)

    def log_base(self, x: Matrix) -> np.ndarray:
        return -np.nansum(np.log(dense(x)), 1)

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.lognorm(values["scale"], scale=np.exp(values["mean"]))

    def expected(self, values: Sites) -> np.ndarray:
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
        n_free = 1 + (self.count is not None) * (self.loc.size // self.spread.size)
        return {"scale": self.spread * (self.dof / (self.dof + n_free)) ** 0.5, "mean": self.loc}

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        xp = namespace(self.loc, self.spread)
        scale, mean = (xp.broadcast_to(own, (*shape, *own.shape)) for own in (self.spread, self.loc))
        if self.dof is not None:
            scale = scale * xp.sqrt(self.dof / 2 / rng.standard_gamma(self.dof / 2, scale.shape))
        if self.count is not None:
            mean = mean + self._of_mean(scale, self.count) * rng.standard_normal(mean.shape)
        return {"scale": scale, "mean": mean}

    def move(self, values: Sites, noise: Noise) -> Sites:
        scale, mean = values["scale"], self.loc
        if self.dof is not None:
            rate = self.dof * self.spread**2 / 2
            scale = jnp.sqrt(rate / moved_gamma(rate / scale**2, self.dof / 2, noise))
        if self.count is not None:
            z = (values["mean"] - mean) / self._of_mean(values["scale"], self.count)
            mean = mean + self._of_mean(scale, self.count) * moved_normal(z, noise)
        return {"scale": scale, "mean": mean}

    def predictive(self) -> tuple[Density, Sites]:
        scale = self.spread if self.count is None else self.spread * (1 + 1 / self.count) ** 0.5
        if self.dof is None:
            return self.family, {"mean": self.loc, "scale": scale}
        return StudentT(isinstance(self.family, Lognormal)), {"dof": self.dof, "loc": self.loc, "scale": scale}

    def expected(self) -> Array | None:
        return None if isinstance(self.family, Lognormal) else self.loc

    def _of_mean(self, scale: Array, count: Array) -> Array:
        """The standard deviation of the mean, given the scale."""
        return self.family.marginal({"scale": scale, "mean": self.loc})["scale"] / count**0.5


class StudentT(Density):
    on_logs: bool

    def distribution(self, values: Sites) -> dist.Distribution:
        student = dist.StudentT(values["dof"], values["loc"], values["scale"], validate_args=False)
        return dist.TransformedDistribution(student, dist.transforms.ExpTransform()) if self.on_logs else student


class _ExpandedScorer(Scorer):
    """By BLAS, which is faster than XLA at thin products."""

    def __init__(self, family: Gaussian, values: Sites, powers: Powers) -> None:
        super().__init__(family, values, cost=sum(values["mean"].shape))
        self.powers = powers

    @np.errstate(over="ignore", invalid="ignore")
    def rows(self, x: Matrix) -> Array:
        if is_sparse(x) and x.shape[1] == self.sparse_width:
            return super().rows(x)
        powers, columns = self.powers, dense(x).T
        scores = np.empty((len(powers.gap), x.shape[0]))
        for rows in product_pieces(x.shape, len(scores)):
            found = powers.log_density(powers.read(Cells(own := columns[:, rows])))
            if np.isnan(found[0]).any():
                found = powers.log_density(powers.read(Cells(own, ~np.isnan(own))))
            scores[:, rows] = found
        return scores.T
