"""Gaussian emissions, with a diagonal, spherical, full or tied covariance."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import NormalGivenSharedScale, RootInverseGamma
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..blocks import is_small
from ..either import add_by
from ..families.base import Family, Posterior
from ..families.gaussian import Gaussian
from ..families.multivariate import (
    NormalInverseWishart,
    Scatter,
    add_columns,
    diagonal,
    gap_patterns,
    outer,
    regression,
    whitening,
)
from ..families.statistics import Moments, ratio
from .emissions import NOBODY, Cells, Emission, Pick
from .expansions import HALF_LOG_2PI, Powers, Products

VARIANCE_FLOOR = 1e-10  # under maximum likelihood, as a share of the column's variance
_EXPANSION_GAIN = 16  # times as many values, up to which matrix products keep NumPy ahead of compiling
_WIDEST_PRODUCTS = 16  # columns
_FEWEST_FOR_PRODUCTS = 2048  # cells; on fewer the direct way is as fast


class DiagonalGaussian(Emission):
    sites: ClassVar[tuple[str, ...]] = ("scale", "mean")

    @property
    def family(self) -> Family:
        return Gaussian()

    def for_numpy(self, cells: Cells) -> Cells:
        return cells._replace(expansion=Powers.of(cells))

    def suits_numpy(self, X: np.ndarray, n_densities: int) -> bool:
        return is_small(n_densities * X.size // _EXPANSION_GAIN)

    def log_density(self, values: Sites, cells: Cells) -> Array:
        own = self.marginal(values)
        if cells.is_expanded and (found := cells.expansion.log_density(**own)) is not None:
            return found
        scale = own["scale"][..., None]
        z = (cells.x - own["mean"][..., None]) * (1 / scale)
        return add_columns(cells.seen(-(z**2) / 2 - (namespace(scale).log(scale) + HALF_LOG_2PI)))

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Array = None) -> tuple[Array, ...]:
        if cells.is_expanded and (found := cells.expansion.sums(**self.marginal(values), shares=shares)):
            return found
        deviation = cells.seen(cells.x - values["mean"][..., None])
        weighted = deviation * shares[..., None, :]
        return cells.count(shares), weighted.sum(-1), (weighted * deviation).sum(-1)

    def statistics(self, values: Sites, sums: tuple[Array, ...]) -> Moments:
        count, first, second = sums
        shift = ratio(first, count)
        return Moments(count, values["mean"] + shift, (second - first * shift).clip(min=0))

    def update(self, statistics: Any, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        if fixed or not (isinstance(priors["mean"], dist.Normal) and isinstance(priors["scale"], RootInverseGamma)):
            return super().update(statistics, priors, fixed, values, pick)
        # With independent priors, each site is conjugate given the other.
        half: Any = super().update(statistics, priors, {"scale": values["scale"]}, values, pick)
        return super().update(statistics, priors, {"mean": half["mean"]}, values, pick)

    def mle(self, statistics: Moments, fixed: Sites, values: Sites) -> Sites:
        found = Gaussian().mle(statistics, {site: fixed[site] for site in fixed.keys() & {"mean"}})
        found["scale"] = np.maximum(found["scale"], np.sqrt(VARIANCE_FLOOR * self.variance))
        return {site: np.where(statistics.count > NOBODY, found[site], values[site]) for site in self.sites}

    def collapsed(self, values: Sites) -> np.ndarray:
        return np.flatnonzero((self.marginal(values)["scale"] ** 2 < 1.01 * VARIANCE_FLOOR * self.variance).any(1))

    def start(self, centers: np.ndarray, variance: np.ndarray) -> Sites:
        return {"scale": np.sqrt(variance), "mean": centers}

    def sample(self, values: Sites, labels: Array, key: Array) -> Array:
        mean, scale = (jnp.asarray(self.marginal(values)[site])[labels] for site in ("mean", "scale"))
        return mean + scale * jax.random.normal(key, mean.shape)

    def position(self, values: Sites) -> np.ndarray:
        own, spread = self.marginal(values), np.sqrt(self.variance)
        return np.concatenate([own["mean"] / spread, np.log(own["scale"] / spread)], -1)


class SphericalGaussian(DiagonalGaussian):
    """``scale`` has one entry a component."""

    def marginal(self, values: Sites) -> Sites:
        return {"scale": values["scale"][..., None] * np.ones(len(self.variance)), "mean": values["mean"]}

    def update(self, statistics: Any, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        mean: Any = priors["mean"]
        scale: Any = priors["scale"]
        if "scale" in fixed:
            known = {"scale": fixed["scale"][..., None]}
            found = super().update(statistics, priors, known, values, pick)
            return None if found is None else found | fixed
        if not (isinstance(scale, RootInverseGamma) and ("mean" in fixed or isinstance(mean, NormalGivenSharedScale))):
            return None
        if "mean" in fixed:
            loc, count, squares = fixed["mean"], None, _about(statistics, fixed["mean"])
        else:
            merged = Moments(mean.count, mean.loc, 0.0).merge(statistics)
            loc, count, squares = merged.mean, merged.count, merged.squares
        dof = scale.count + statistics.count.sum(-1)
        return pick(SharedScale(loc, count, dof, scale.count * scale.scale**2 + squares.sum(-1)))

    def mle(self, statistics: Moments, fixed: Sites, values: Sites) -> Sites:
        count = statistics.count.sum(1)
        variance = ratio(_about(statistics, fixed.get("mean", statistics.mean)).sum(1), count)
        scale = np.sqrt(np.maximum(variance, VARIANCE_FLOOR * self.variance.max()))
        return {"scale": np.where(count > NOBODY, scale, values["scale"]), "mean": statistics.mean}

    def start(self, centers: np.ndarray, variance: np.ndarray) -> Sites:
        return {"scale": np.sqrt(variance.mean(1)), "mean": centers}


class SharedScale(Posterior):
    """A normal-inverse-gamma posterior with one scale for a row of means. ``count`` is ``None`` if they are known."""

    loc: Array
    count: Array | None
    dof: Array
    squares: Array

    def mode(self) -> Sites:
        n_means = 0 if self.count is None else self.loc.shape[1]
        return {"scale": (self.squares / (self.dof + 1 + n_means)) ** 0.5, "mean": self.loc}


class FullGaussian(DiagonalGaussian):
    """``covariance`` has a matrix for each component, or is one matrix if ``tied``."""

    tied: bool

    sites = ("covariance", "mean")

    @property
    def shared(self) -> tuple[str, ...]:
        return ("covariance",) * self.tied

    def covariances(self, values: Sites) -> Array:
        """Shape (..., components, columns, columns), tied or not."""
        covariance = values["covariance"]
        return covariance[..., None, :, :] * np.ones((values["mean"].shape[-2], 1, 1)) if self.tied else covariance

    def marginal(self, values: Sites) -> Sites:
        return {"scale": diagonal(self.covariances(values)) ** 0.5, "mean": values["mean"]}

    def cells(self, X: np.ndarray) -> Cells:
        """Each pattern of gaps is factorised once. Their number is rounded up, so that few kernels serve all."""
        cells = super().cells(X)
        if cells.observed is None:
            return cells
        patterns, pattern = gap_patterns(X)
        size = max(4, 1 << (len(patterns) - 1).bit_length())
        return cells._replace(pattern=pattern, patterns=np.resize(patterns, (size, X.shape[1])))

    def for_numpy(self, cells: Cells) -> Cells:
        if cells.observed is not None or cells.x.size < _FEWEST_FOR_PRODUCTS or len(cells.x) > _WIDEST_PRODUCTS:
            return cells
        return cells._replace(expansion=Products.of(cells))

    def suits_numpy(self, X: np.ndarray, n_densities: int) -> bool:
        n_values, width = n_densities * X.size, X.shape[1]
        if not is_small(max(n_values, X.size * width // 2) // _EXPANSION_GAIN):
            return False
        if np.isnan(X).any():  # each row then has a matrix of its own
            return is_small(n_values * width)
        return width <= _WIDEST_PRODUCTS or is_small(n_values)

    def noise(self, cells: Cells, rng: np.random.Generator, n_chains: int) -> np.ndarray | None:
        return None if cells.observed is None else rng.standard_normal((n_chains, 1, *cells.x.shape))

    def log_density(self, values: Sites, cells: Cells) -> Array:
        covariance = self.covariances(values)
        if cells.is_expanded and (found := cells.expansion.log_density(values["mean"], covariance)) is not None:
            return found
        xp = namespace(covariance, values["mean"], cells.x)
        deviation, covariance = cells.x - values["mean"][..., None], xp.asarray(covariance)
        if cells.observed is None:
            whitener, log_det = whitening(covariance)
            return (log_det - len(cells.x) * HALF_LOG_2PI)[..., None] - add_columns((whitener @ deviation) ** 2) / 2
        whitener, log_det = whitening(covariance[..., None, :, :], cells.patterns)
        constant = log_det - cells.patterns.sum(1) * HALF_LOG_2PI
        return constant[..., cells.pattern] - add_columns(_by_pattern(whitener, deviation, cells) ** 2) / 2

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Array = None) -> tuple[Array, ...]:
        if cells.is_expanded and (found := cells.expansion.sums(values["mean"], self.covariances(values), shares)):
            return found
        xp, deviation = namespace(shares), cells.x - values["mean"][..., None]
        unseen: Array = 0.0
        if cells.observed is not None:
            covariance = xp.asarray(self.covariances(values))[..., None, :, :]
            slopes = regression(covariance, whitening(covariance, cells.patterns)[0])
            if noise is None:
                guess = _by_pattern(slopes, deviation, cells)
                left = (covariance - slopes @ covariance) * outer(~cells.patterns)
                unseen = xp.einsum("...p,...pij->...ij", add_by(shares, cells.pattern, len(cells.patterns)), left)
            else:  # a free draw, moved by the regression until it agrees with the observed cells
                free = xp.linalg.cholesky(covariance[..., 0, :, :]) @ noise
                guess = free + _by_pattern(slopes, deviation - free, cells)
            deviation = xp.where(cells.observed, deviation, guess)
        weighted = deviation * shares[..., None, :]
        return shares.sum(-1, keepdims=True), weighted.sum(-1), weighted @ deviation.mT + unseen

    def statistics(self, values: Sites, sums: tuple[Array, ...]) -> Any:
        count, first, second = sums
        shift = ratio(first, count)
        return Scatter(count, values["mean"] + shift, (second + second.mT) / 2 - count[..., None] * outer(shift))

    def update(self, statistics: Any, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        posterior = NormalInverseWishart.given(statistics, priors, fixed)
        return None if posterior is None else pick(posterior)

    def estimate(self, statistics: Scatter, fixed: Sites) -> Sites:
        """The maximum-likelihood estimate, which may be singular."""
        squares, count = statistics.about(fixed.get("mean", statistics.mean)), statistics.count[..., None]
        covariance = squares.sum(0) / count.sum() if self.tied else ratio(squares, count)
        return {"covariance": covariance, "mean": statistics.mean}

    def mle(self, statistics: Any, fixed: Sites, values: Sites) -> Sites:
        """Raising the eigenvalues to the floor gives the best covariance above it, so EM still climbs."""
        found, units = self.estimate(statistics, fixed), outer(np.sqrt(self.variance))
        sizes, axes = np.linalg.eigh(found["covariance"] / units)
        covariance = found["covariance"] + (axes * (VARIANCE_FLOOR - sizes).clip(min=0)[..., None, :]) @ axes.mT * units
        if not self.tied:
            covariance = np.where(statistics.count[..., None] > NOBODY, covariance, values["covariance"])
        return found | {"covariance": covariance}

    def collapsed(self, values: Sites) -> np.ndarray:
        sizes = np.linalg.eigvalsh(self.covariances(values) / outer(np.sqrt(self.variance)))
        return np.flatnonzero(sizes[:, 0] < 1.01 * VARIANCE_FLOOR)

    def start(self, centers: np.ndarray, variance: np.ndarray) -> Sites:
        covariance = variance[..., None] * np.eye(centers.shape[1])
        return {"covariance": covariance.mean(0) if self.tied else covariance, "mean": centers}

    def sample(self, values: Sites, labels: Array, key: Array) -> Array:
        mean, root = jnp.asarray(values["mean"])[labels], jnp.linalg.cholesky(self.covariances(values))
        return mean + (root[labels] * jax.random.normal(key, mean.shape)[:, None]).sum(-1)

    def position(self, values: Sites) -> np.ndarray:
        correlation = self.covariances(values) / outer(self.marginal(values)["scale"])
        pairs = np.triu_indices(min(len(self.variance), 8), 1)
        return np.concatenate([super().position(values), correlation[(..., *pairs)]], -1)


def _by_pattern(matrices: Array, vectors: Array, cells: Cells) -> Array:
    """Each row's vector (..., columns, rows) times its pattern's matrix (..., patterns, columns, columns)."""
    xp = namespace(matrices, vectors)
    columns = xp.moveaxis(matrices, (-1, -3), (0, -1)), xp.moveaxis(vectors, -2, 0)

    def term(column: Array, entry: Array) -> Array:
        return column[..., cells.pattern] * entry[..., None, :]

    if xp is np:
        return sum(map(term, *columns))
    return jax.lax.scan(lambda total, own: (total + term(*own), None), jnp.zeros(vectors.shape), columns, unroll=4)[0]


def _about(statistics: Moments, center: Array) -> Array:
    return statistics.squares + statistics.count * (statistics.mean - center) ** 2
