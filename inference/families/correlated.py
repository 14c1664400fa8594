"""Gaussian columns that are correlated within a group. Their gaps are marginalised, averaged over or drawn.

covariance ~ InverseWishart(dof, squares), one for each group or, if tied, one for all
mean       ~ Normal(loc, covariance / count)
x          ~ Normal(mean, covariance)
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import InverseWishart, MultivariateNormal, NormalGivenCovariance, ScaledCorrelation
from pgm.core.matrices import by_stack, cholesky
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense

from ..either import add_by
from ..noise import Noise
from .base import NOBODY, Cells, Direct, Posterior, Sums, Terms
from .conditioning import Conditioner
from .expansions import Products
from .gaussian import Gaussian, pooled_spread
from .multivariate import Scatter, diagonal, gap_patterns, log_height, outer, regression, squared_length, whitening
from .statistics import Moments, ratio
from .wishart import NormalInverseWishart


class Correlated(Gaussian):
    """Its default priors rest on the columns' ``Moments``, and its updates on their ``Scatter``."""

    tied: bool = False

    name = "correlated_gaussian"
    parameters = ("covariance", "mean")
    joint = True

    @property
    def shared(self) -> tuple[str, ...]:
        return ("covariance",) * self.tied

    def covariances(self, values: Sites) -> Array:
        """Shape (..., groups, columns, columns), tied or not."""
        covariance, mean = values["covariance"], values["mean"]
        if covariance.ndim > mean.ndim:
            return covariance
        return covariance[..., None, :, :] * np.ones((mean.shape[-2], 1, 1))

    def marginal(self, values: Sites) -> Sites:
        return {"scale": diagonal(self.covariances(values)) ** 0.5, "mean": values["mean"]}

    def given(self, values: Sites, groups: Array, inputs: Array | None = None) -> dist.Distribution:
        root = cholesky(jnp.asarray(self.covariances(values)))
        return MultivariateNormal(jnp.asarray(values["mean"])[groups], scale_tril=root[groups], validate_args=False)

    def cells(self, x: Matrix) -> Cells:
        """Each pattern of gaps is factorised once. Their number is rounded up, so that few kernels serve all."""
        if (cells := super().cells(x)).observed is None:
            return cells
        patterns, pattern = gap_patterns(dense(x))
        size = max(4, 1 << (len(patterns) - 1).bit_length())
        return cells._replace(pattern=pattern, patterns=np.resize(patterns, (size, x.shape[1])))

    def log_density(self, values: Sites, cells: Cells) -> Array:
        covariance = namespace(cells.x, *values.values()).asarray(self.covariances(values))
        deviation = cells.x - values["mean"][..., None]
        if cells.patterns is None:
            whitener, log_det = whitening(covariance)
            return log_height(log_det, cells.x.shape[-2])[:, None] - squared_length(whitener, deviation) / 2
        whitener, log_det = whitening(covariance[:, None], cells.patterns)
        distance = (_by_pattern(whitener, deviation, cells) ** 2).sum(1)
        return log_height(log_det, cells.patterns.sum(1))[:, cells.pattern] - distance / 2

    def terms(self, values: Sites, has_gaps: bool) -> Terms:
        return (not has_gaps and Products.at(values["mean"], self.covariances(values))) or Direct(self, values)

    def scorer(self, values: Sites) -> Conditioner:
        return Conditioner(values["mean"], self.covariances(values))

    def completed(self, values: Sites, cells: Cells, shares: Array, noise: Noise | None) -> tuple[Array, Array]:
        """The deviations from each mean with their gaps filled, and the weighted covariance that this leaves out."""
        xp, deviation = namespace(shares), cells.x - values["mean"][..., None]
        unseen = xp.zeros((len(shares), *deviation.shape[1:2] * 2))
        if cells.patterns is not None and cells.pattern is not None:
            covariance = xp.asarray(self.covariances(values))[:, None]
            slopes = regression(covariance, whitening(covariance, cells.patterns)[0])
            if noise is None:
                guess = _by_pattern(slopes, deviation, cells)
                left = (covariance - slopes @ covariance) * outer(~cells.patterns)
                unseen = xp.einsum("gp,gpij->gij", add_by(shares, cells.pattern, len(cells.patterns)), left)
            else:  # a free draw, moved by the regression until it agrees with the observed cells
                free = cholesky(covariance[:, 0]) @ noise.standard_normal(cells.x.shape[-2:])
                guess = free + _by_pattern(slopes, deviation - free, cells)
            deviation = xp.where(cells.observed, deviation, guess)
        return deviation, unseen

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Noise | None = None) -> Sums:
        deviation, unseen = self.completed(values, cells, shares, noise)
        weighted = deviation * shares[:, None]
        return shares.sum(-1, keepdims=True), weighted.sum(-1), weighted @ deviation.mT + unseen

    def statistics(self, values: Sites, sums: Sums) -> Scatter:
        count, first, second = sums
        shift = ratio(first, count)
        return Scatter(count, values["mean"] + shift, (second + second.mT) / 2 - count[..., None] * outer(shift))

    def log_likelihood(self, statistics: Any, values: Sites) -> Array:
        return statistics.log_likelihood(values["mean"], self.covariances(values))

    def score(self, statistics: Any, values: Sites) -> Sites:
        whitener, mean = whitening(self.covariances(values))[0], values["mean"]
        precision, count = whitener.mT @ whitener, statistics.count[..., None]
        by_matrix = (precision @ statistics.about(mean) @ precision - count * precision) / 2
        by_mean = (count * precision * (statistics.mean - mean)[:, None]).sum(-1)
        return {"covariance": by_matrix.sum(0) if self.tied else by_matrix, "mean": by_mean}

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        own = super().default_hyperparameters(by_group, overall)
        return own | {"count": np.full(own["count"].shape, own["count"].min())}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        loc, count, dof, spread = (hyperparameters[name] for name in ("loc", "count", "dof", "spread"))
        if self.tied:
            dof, spread = pooled_spread(hyperparameters, believed, axis=0)
        # Each variance has the same marginal prior either way, but only one strength for all columns is conjugate.
        if (dof == dof[..., :1]).all() and (count == count[:, :1]).all():
            width = loc.shape[1]
            covariance = InverseWishart(np.array(dof[..., 0] + width - 1), (dof * spread**2)[..., None] * np.eye(width))
            return {"covariance": covariance, "mean": NormalGivenCovariance(loc, count[:, :1], "covariance")}
        return {"covariance": ScaledCorrelation(dof, spread), "mean": NormalGivenCovariance(loc, count, "covariance")}

    def posterior(self, statistics: Any, priors: Priors, fixed: Sites) -> Posterior | None:
        return NormalInverseWishart.given(statistics, priors, fixed)

    def mle(self, statistics: Any, fixed: Sites) -> Sites:
        """It may be singular."""
        squares, count = statistics.about(fixed.get("mean", statistics.mean)), statistics.count[..., None]
        covariance = squares.sum(0) / count.sum() if self.tied else ratio(squares, count)
        return {"covariance": covariance, "mean": statistics.mean} | fixed

    def at_constant(self, overall: Moments) -> Sites:
        return {"mean": overall.mean}

    def maximize(self, statistics: Any, priors: Priors, fixed: Sites, values: Sites, floor: Array | None) -> Sites:
        """Raising the eigenvalues to the floor gives the best covariance above it, so EM still climbs."""
        found, xp = self.mle(statistics, fixed), namespace(statistics.mean)
        covariance, has_rows = found["covariance"], statistics.count > NOBODY
        if floor is not None:
            sizes, axes = by_stack(xp.linalg.eigh, covariance / (units := outer(floor**0.5)), passes=10)
            covariance = covariance + (axes * (1 - sizes).clip(min=0)[..., None, :]) @ axes.mT * units
        if not self.tied:
            covariance = xp.where(has_rows[..., None], covariance, values["covariance"])
        return {"covariance": covariance, "mean": xp.where(has_rows, found["mean"], values["mean"])}

    def collapsed(self, values: Sites, statistics: Moments, floor: np.ndarray) -> np.ndarray:
        return np.linalg.eigvalsh(self.covariances(values) / outer(np.sqrt(floor)))[:, 0] < 1.01

    def with_moments(self, mean: np.ndarray, variance: np.ndarray) -> Sites:
        covariance = variance[..., None] * np.eye(mean.shape[1])
        return {"covariance": covariance.mean(0) if self.tied else covariance, "mean": mean}

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        correlation = self.covariances(values) / outer(self.marginal(values)["scale"])
        pairs = np.triu_indices(min(len(variance), 8), 1)
        return np.concatenate([super().position(values, variance), correlation[(..., *pairs)]], -1)

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.scorer(values).draw(x, groups, rng)


def _by_pattern(matrices: Array, vectors: Array, cells: Cells) -> Array:
    """Each row's vector (groups, columns, rows) times its pattern's matrix (groups, patterns, columns, columns)."""
    xp = namespace(matrices, vectors)
    columns = xp.moveaxis(matrices, (-1, -3), (0, -1)), xp.moveaxis(vectors, -2, 0)

    def term(column: Array, entry: Array) -> Array:
        return column[..., cells.pattern] * entry[:, None]

    if xp is np:
        return sum(map(term, *columns), np.zeros(vectors.shape))
    return jax.lax.scan(lambda total, own: (total + term(*own), None), jnp.zeros(vectors.shape), columns, unroll=4)[0]
