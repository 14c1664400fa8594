"""New rows under multivariate Gaussians or Student t's: their densities, and their gaps given the rest."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import scipy.stats

from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense

from .base import Density, Scorer
from .multivariate import diagonal, gap_patterns, log_height, regression, squared_length, whitening
from .roots import mixture_quantile

_CACHED_VALUES = 10_000_000  # in the factors of recent patterns of gaps
_VALUES_A_PRODUCT = 500  # from which a matrix product is worth its call


class MultivariateT(Density):
    """The posterior predictive of correlated Gaussians. Without ``dof`` it is a Gaussian."""

    def scorer(self, values: Sites) -> "Conditioner":
        return Conditioner(values["loc"], values["shape"], values.get("dof"))


class Conditioner(Scorer):
    """``mean`` has shape (groups, columns), ``shape`` the matrices that go with it, and ``dof`` shape (groups,)."""

    def __init__(self, mean: Array, shape: Array, dof: Array | None = None) -> None:
        self.mean, self.shape, self.dof = np.asarray(mean), np.asarray(shape), dof
        self.row_cost = self.cell_cost = 2 * mean.size
        self._factors = functools.lru_cache(max(1, _CACHED_VALUES // shape.size))(self._factorize)

    def rows(self, x: Matrix) -> np.ndarray:
        x = dense(x)
        gappy = np.flatnonzero(np.isnan(x).any(1))
        scores = np.empty((len(x), len(self.mean))) if len(gappy) == len(x) else np.asarray(_compiled(x, *self._whole))
        scores = scores.copy() if len(gappy) else scores
        for observed, rows in _by_pattern(x, gappy):
            own = np.where(observed, x[rows], 0)
            scores[rows] = _log_density(own, self.mean, *self._factors(observed.tobytes()), self.dof, observed.sum())
        return scores

    def guess(self, x: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The conditional mean of every cell, for each row's shares of the groups."""
        means = np.empty(x.shape)
        for observed, rows in _by_pattern(x, np.arange(len(x))):
            slopes = regression(self.shape, self._factors(observed.tobytes())[0])
            expected = self.mean[..., None] + slopes @ (np.where(observed, x[rows], 0).T - self.mean[..., None])
            means[rows] = np.einsum("gjr,rg->rj", expected, shares[rows])
        return means

    def draw(self, x: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values for the gaps, each row from its group."""
        drawn = np.empty(x.shape)
        whole = [(np.zeros(x.shape[1], bool), slice(None))]
        for observed, rows in whole if np.isnan(x).all() else _by_pattern(x, np.arange(len(x))):
            used, which = np.unique(groups[rows], return_inverse=True)
            shape, mean, distance = self.shape[used], self.mean[groups[rows]], 0.0
            free = _apply(_roots(shape), which, rng.standard_normal(mean.shape))
            if observed.any():
                whitener, deviation = whitening(shape, observed)[0], np.where(observed, x[rows] - mean, 0)
                distance = (_apply(whitener, which, deviation) ** 2).sum(1)
            if self.dof is not None:  # cells far from the centre make a wide covariance more probable
                dof = self.dof[groups[rows]]
                free *= np.sqrt((dof + distance) / rng.chisquare(dof + observed.sum()))[:, None]
            drawn[rows] = (
                mean + free + (_apply(regression(shape, whitener), which, deviation - free) if observed.any() else 0)
            )
        return drawn

    def quantiles(self, weights: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        """Of each column, under this mixture of the groups."""
        kind = scipy.stats.norm if self.dof is None else functools.partial(scipy.stats.t, self.dof[:, None])
        return [mixture_quantile(kind(self.mean, np.sqrt(diagonal(self.shape))), weights, level) for level in levels]

    @functools.cached_property
    def _whole(self) -> tuple[Array | int | None, ...]:
        """What the compiled density of rows without gaps takes."""
        width = self.mean.shape[1]
        return jax.device_put((self.mean, *self._factors(np.ones(width, bool).tobytes()), self.dof, width))

    def _factorize(self, pattern: bytes) -> tuple[Array, Array]:
        """The whitening matrices, and the log density at each centre."""
        observed = np.frombuffer(pattern, bool)
        whitener, log_det = whitening(self.shape, observed)
        return whitener, log_height(log_det, observed.sum(), self.dof)


def _log_density(x: Array, mean: Array, whitener: Array, height: Array, dof: Array | None, width: int) -> Array:
    squared = squared_length(whitener, x.T - mean[..., None]).T
    return height - (squared if dof is None else (dof + width) * namespace(squared).log1p(squared / dof)) / 2


_compiled = jax.jit(_log_density)


def _by_pattern(x: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each pattern of observed cells among these rows, with the rows that have it."""
    if len(rows):
        patterns, pattern = gap_patterns(x[rows])
        yield from zip(patterns, (rows[own] for own in _members(pattern)), strict=True)


def _members(codes: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def _apply(matrices: Array, which: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each vector times its own matrix, which is not copied for every row: by matrix, or else a column at a time."""
    if vectors.size >= _VALUES_A_PRODUCT * len(matrices):
        found = np.empty(vectors.shape)
        for matrix, rows in zip(matrices, _members(which), strict=True):
            found[rows] = vectors[rows] @ matrix.T
        return found
    terms = (np.multiply(matrices[which, :, j], vectors[:, [j]]) for j in range(vectors.shape[1]))
    return functools.reduce(np.add, terms)


def _roots(covariances: np.ndarray) -> np.ndarray:
    """NumPy refuses all for one draw from a prior that rounding has made singular, and JAX gives NaN for that one."""
    try:
        return np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        return np.asarray(jax.numpy.linalg.cholesky(covariances))
