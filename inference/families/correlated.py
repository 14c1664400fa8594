"""Rows whose Gaussian columns are correlated within a class: scoring them, filling gaps and simulating."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import scipy.stats
from scipy.special import gammaln

from pgm.core.records import Array, namespace

from .multivariate import WRITTEN_OUT, add_columns, diagonal, gap_patterns, regression, whitening
from .roots import mixture_quantile

_CACHED_VALUES = 10_000_000  # in the factors of recent patterns of gaps


class CorrelatedPopulation:
    """A mixture of multivariate Gaussians or Student t's, with the methods of ``Population``.

    Parameters
    ----------
    class_prob : (draws or 1, classes)
    mean, shape : (draws or 1, classes, columns), and the matrices that go with them
    dof : (1, classes), or None for Gaussians
    columns, blank_row
        The positions of the columns in use, and the values of the others.
    by_draw : optional
        The population with a component for each draw, if this one has the parameters integrated out.
    """

    def __init__(
        self,
        class_prob: np.ndarray,
        mean: np.ndarray,
        shape: np.ndarray,
        dof: np.ndarray | None,
        columns: np.ndarray,
        blank_row: np.ndarray,
        by_draw: "CorrelatedPopulation | None" = None,
    ) -> None:
        self.class_prob, self.columns, self.blank_row, self._by_draw = class_prob, columns, blank_row, by_draw
        self.mean, self.shape = mean.reshape(-1, len(columns)), shape.reshape(-1, len(columns), len(columns))
        self.dof = None if dof is None else dof.ravel()
        self.n_draws: int = by_draw.n_draws if by_draw else len(class_prob)
        self.row_cost = 2 * self.mean.size
        self._factors = functools.lru_cache(max(1, _CACHED_VALUES // self.shape.size))(self._factorize)

    def log_joint(self, X: np.ndarray) -> Array:
        """The log of each component's weight times its density, shape (rows, draws or 1, classes)."""
        X = X if len(self.columns) == X.shape[1] else X[:, self.columns]
        gappy = np.flatnonzero(np.isnan(X).any(1))
        if len(gappy) == len(X):
            scores = np.empty((len(X), len(self.mean)))
        else:
            scores = np.asarray(self._complete(X))
            scores = scores.copy() if len(gappy) else scores
        for observed, rows in _by_pattern(X, gappy):
            own = np.where(observed, X[rows], 0)
            scores[rows] = _log_joint(own, self.mean, *self._factors(observed.tobytes()), self.dof, observed.sum())
        return scores.reshape(len(X), *self.class_prob.shape)

    def best_guess(self, X: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
        """Gaps filled with their conditional mean."""
        own, shares = X[:, self.columns], responsibilities.reshape(len(X), -1)
        for observed, rows in _by_pattern(own, np.arange(len(X))):
            slopes = regression(self.shape, self._factors(observed.tobytes())[0])
            expected = self.mean[..., None] + slopes @ (np.where(observed, own[rows], 0).T - self.mean[..., None])
            own[rows] = np.where(observed, own[rows], np.einsum("cjr,rc->rj", expected, shares[rows]))
        return self._filled(X, own)

    def draw(self, X: np.ndarray, components: np.ndarray, draws: Any, rng: np.random.Generator) -> np.ndarray:
        """Gaps filled at random, each row from its component. One number as ``draws`` picks all rows' parameters."""
        if self._by_draw and np.ndim(draws) == 0:
            return self._by_draw.draw(X, draws * self.class_prob.shape[1] + components, draws, rng)
        own = X[:, self.columns]
        for observed, rows in _by_pattern(own, np.arange(len(X))):
            used, which = np.unique(components[rows], return_inverse=True)
            shape, mean = self.shape[used], self.mean[components[rows]]
            whitener = whitening(shape, observed)[0]
            deviation = np.where(observed, own[rows] - mean, 0)
            free = _apply(np.linalg.cholesky(shape), which, rng.standard_normal(mean.shape))
            if self.dof is not None:  # cells far from the centre make a wide covariance more probable
                dof, distance = self.dof[components[rows]], (_apply(whitener, which, deviation) ** 2).sum(1)
                free *= np.sqrt((dof + distance) / rng.chisquare(dof + observed.sum()))[:, None]
            drawn = mean + free + _apply(regression(shape, whitener), which, deviation - free)
            own[rows] = np.where(observed, own[rows], drawn)
        return self._filled(X, own)

    def profile(self, shares: np.ndarray, levels: tuple[float, float]) -> dict[int, Any]:
        """For each column in use, its mean and two quantiles."""
        weights, scale = shares.ravel(), np.sqrt(diagonal(self.shape))
        kind = scipy.stats.norm if self.dof is None else functools.partial(scipy.stats.t, self.dof[:, None])
        ends = [mixture_quantile(kind(self.mean, scale), weights, level) for level in levels]
        return dict(zip(self.columns.tolist(), np.column_stack([weights @ self.mean, *ends]), strict=True))

    @functools.cached_property
    def _complete(self) -> Callable[[np.ndarray], Array]:
        """The compiled log joint density of rows without gaps."""
        width = len(self.columns)
        whitener, constant = self._factors(np.ones(width, bool).tobytes())
        kernel, arrays = _compiled_log_joint, (self.mean, whitener)
        if width <= WRITTEN_OUT:
            kernel, arrays = _narrow_log_joint, (self.mean.T, np.moveaxis(whitener, 0, -1))
        placed = jax.device_put((*arrays, constant, self.dof))
        return lambda X: kernel(X, *placed, width)

    def _factorize(self, pattern: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The whitening matrices, and the part of each log joint density that no row changes."""
        observed = np.frombuffer(pattern, bool)
        (whitener, constant), half = whitening(self.shape, observed), observed.sum() / 2
        if self.dof is None:
            constant -= half * np.log(2 * np.pi)
        else:
            constant += gammaln(self.dof / 2 + half) - gammaln(self.dof / 2) - half * np.log(self.dof * np.pi)
        with np.errstate(divide="ignore"):
            return whitener, constant + np.log(self.class_prob.ravel() / len(self.class_prob))

    def _filled(self, X: np.ndarray, own: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(X), self.blank_row, X)
        filled[:, self.columns] = own
        return filled


def _by_pattern(X: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each pattern of observed cells among these rows, with the rows that have it."""
    if len(rows):
        patterns, pattern = gap_patterns(X[rows])
        members = np.split(rows[np.argsort(pattern, kind="stable")], np.bincount(pattern).cumsum()[:-1])
        yield from zip(patterns, members, strict=True)


def _apply(matrices: np.ndarray, which: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each vector times its own matrix, a column at a time so that no matrix is copied for every row."""
    return functools.reduce(np.add, (matrices[which, :, j] * vectors[:, [j]] for j in range(vectors.shape[1])))


def _log_joint(X: Array, mean: Array, whitener: Array, constant: Array, dof: Any, width: Any) -> Array:
    return _at_distance(add_columns((whitener @ (X.T - mean[..., None])) ** 2).T, constant, dof, width)


_compiled_log_joint = jax.jit(_log_joint)


@jax.jit
def _narrow_log_joint(X: Array, mean: Array, whitener: Array, constant: Array, dof: Any, width: Any) -> Any:
    """With components on the last axes. Written out, the triangular products are one vectorised loop."""
    gaps = [X[:, j, None] - center for j, center in enumerate(mean)]
    white = [sum(whitener[i, j] * gaps[j] for j in range(i + 1)) for i in range(len(gaps))]
    return _at_distance(sum(z**2 for z in white), constant, dof, width)


def _at_distance(squared: Array, constant: Array, dof: Any, width: Any) -> Array:
    return constant - (squared if dof is None else (dof + width) * namespace(squared).log1p(squared / dof)) / 2
