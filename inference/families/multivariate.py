"""The linear algebra of correlated Gaussian columns, and their statistics."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import gammaln

from pgm.core.matrices import cholesky, solve_triangular
from pgm.core.records import Array, namespace

from ..blocks import block_rows
from ..either import WRITTEN_OUT
from .statistics import Centred, ratio

HALF_LOG_2PI = np.log(2 * np.pi) / 2


def normal_log_density(squares: Array | float, scale: Array, count: Array | float = 1) -> Array:
    """Of ``count`` independent values whose squared deviations from the mean add up to ``squares``."""
    return -squares / scale**2 / 2 - count * (namespace(scale).log(scale) + HALF_LOG_2PI)


def outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def gap_patterns(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of observed cells, and each row's position among them."""
    observed = ~np.isnan(X)
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return observed[first], pattern


def invert_lower(root: Array) -> Array:
    """The inverses of lower triangular matrices, whose rows may be in very different units."""
    if isinstance(root, jax.Array):
        return solve_triangular(root, jnp.eye(root.shape[-1]), lower=True)
    return np.linalg.inv(root.mT).mT  # LAPACK exchanges no rows of an upper triangle, so this is back substitution


def whitening(covariance: Array, observed: Array | None = None) -> tuple[Array, Array]:
    """The matrix that makes the observed deviations standard normal, and the log of its determinant.

    Its rows and columns for the other cells are 0, so every pattern of gaps has the same shape.
    """
    xp = namespace(covariance)
    both = True if observed is None else observed[..., :, None] & observed[..., None, :]
    root = cholesky(xp.where(both, covariance, xp.eye(covariance.shape[-1])))
    return invert_lower(root) * both, -xp.log(diagonal(root)).sum(-1)


def squared_length(whitener: Array, deviation: Array) -> Array:
    """Of deviations (groups, columns, rows) once whitened. Written out, narrow ones are one vectorised loop."""
    width = deviation.shape[1]
    if namespace(whitener, deviation) is np or width > WRITTEN_OUT:
        return ((whitener @ deviation) ** 2).sum(1)
    white = (sum(whitener[:, i, j, None] * deviation[:, j] for j in range(i + 1)) for i in range(width))
    return jnp.asarray(sum(z**2 for z in white))


def log_height(log_det: Array, width: Array | int, dof: Array | None = None) -> Array:
    """The log density at the centre of a Gaussian, or of a Student t, with this whitening determinant."""
    if dof is None:
        return log_det - width * HALF_LOG_2PI
    return log_det + gammaln((dof + width) / 2) - gammaln(dof / 2) - width * np.log(dof * np.pi) / 2


def regression(covariance: Array, whitener: Array) -> Array:
    """The matrix that takes the observed deviations to the expected deviations of all cells."""
    return covariance @ whitener.mT @ whitener


class Scatter(Centred):
    """Total weight (groups, 1), mean (groups, columns) and summed products of deviations of complete rows."""

    @classmethod
    def of(cls, X: np.ndarray, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> "Scatter":
        """A column that is constant within a group has exactly that mean, and exactly 0 as its squares."""
        width, size = X.shape[1], 4 * block_rows(X.shape[1])
        found = []
        for group in range(n_groups):
            members = np.flatnonzero((groups == group) & (weight > 0))
            total = cls(np.zeros((1, 1)), np.zeros((1, width)), np.zeros((1, width, width)))
            for rows in np.split(members, range(size, len(members), size)) if len(members) else ():
                own, anchor = weight[rows], X[rows[weight[rows].argmax()]]
                deviation = X[rows] - anchor
                shift = own @ deviation / own.sum()
                deviation = (deviation - shift) * np.sqrt(own)[:, None]
                block = cls(np.full((1, 1), own.sum()), (anchor + shift)[None], (deviation.T @ deviation)[None])
                total = total.merge(block)
            found.append(total)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *found)

    def merge(self, other: "Scatter") -> "Scatter":
        count, mean, gap, weight = self._joined(other)
        return Scatter(count, mean, self.squares + other.squares + weight[..., None] * outer(gap))

    def pooled(self) -> "Scatter":
        count, anchor = self.count.sum(0, keepdims=True), self.mean[self.count.argmax()]
        mean = anchor + ratio((self.count * (self.mean - anchor)).sum(0), count)
        return Scatter(count, mean, self.about(mean).sum(0, keepdims=True))

    def about(self, center: Array) -> Array:
        """The summed products of deviations from another centre."""
        return self.squares + self.count[..., None] * outer(self.mean - center)

    def columns(self, which: np.ndarray | slice) -> "Scatter":
        return Scatter(self.count, self.mean[:, which], self.squares[:, which][..., which])

    def log_likelihood(self, mean: Array, covariance: Array) -> Array:
        """Of each group's rows, under a mean and a covariance for each group."""
        whitener, log_det = whitening(covariance)
        distance = (whitener @ self.about(mean) * whitener).sum((1, 2))
        return self.count[:, 0] * log_height(log_det, self.mean.shape[1]) - distance / 2

    def filled(self, observed: np.ndarray, mean: Array, covariance: Array) -> "Scatter":
        """The expected statistics of rows that all lack the columns which are not ``observed``."""
        slopes = regression(covariance, whitening(covariance, observed)[0])
        slopes = np.where(observed[:, None], np.eye(len(observed)), slopes)
        left = self.count[..., None] * (covariance - slopes @ covariance) * outer(~observed)
        guess = mean + (slopes @ np.where(observed, self.mean - mean, 0)[..., None])[..., 0]
        return Scatter(self.count, np.where(observed, self.mean, guess), slopes @ self.squares @ slopes.mT + left)
