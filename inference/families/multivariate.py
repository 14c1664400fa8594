"""Gaussian columns that are correlated: their statistics, their conjugate posterior, and gaps.

covariance ~ InverseWishart(dof, squares), one for each group or one for all
mean       ~ Normal(loc, covariance / count)
x          ~ Normal(mean, covariance)
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import InverseWishart, NormalGivenCovariance
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..blocks import block_rows
from .base import Posterior
from .statistics import Centred, ratio

WRITTEN_OUT = 16  # the most terms in a sum that a kernel spells out, rather than reduces


def outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def diagonal(matrices: Array) -> Array:
    return matrices.diagonal(0, -2, -1)


def add_columns(terms: Array) -> Array:
    """The sum over the last axis but one. Written out, a short one stays in one of XLA's vectorised loops."""
    if namespace(terms) is np or terms.shape[-2] > WRITTEN_OUT:
        return terms.sum(-2)
    return sum(terms[..., j, :] for j in range(terms.shape[-2]))


def gap_patterns(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of observed cells, and each row's position among them."""
    observed = ~np.isnan(X)
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return observed[first], pattern


def invert_lower(root: Array) -> Array:
    """The inverses of lower triangular matrices, whose rows may be in very different units."""
    if isinstance(root, jax.Array):
        return jax.scipy.linalg.solve_triangular(
            root, jnp.broadcast_to(jnp.eye(root.shape[-1]), root.shape), lower=True
        )
    return np.linalg.inv(root.mT).mT  # LAPACK exchanges no rows of an upper triangle, so this is back substitution


def whitening(covariance: Array, observed: Array | None = None) -> tuple[Array, Array]:
    """The matrix that makes the observed deviations standard normal, and the log of its determinant.

    Its rows and columns for the other cells are 0, so every pattern of gaps has the same shape.
    """
    xp = namespace(covariance)
    both = True if observed is None else observed[..., :, None] & observed[..., None, :]
    root = xp.linalg.cholesky(xp.where(both, covariance, xp.eye(covariance.shape[-1])))
    return invert_lower(root) * both, -xp.log(diagonal(root)).sum(-1)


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

    def columns(self, which: Array) -> "Scatter":
        return Scatter(self.count, self.mean[:, which], self.squares[:, which][..., which])

    def log_likelihood(self, mean: Array, covariance: Array) -> Array:
        """Of all the rows, under a mean and a covariance for each group."""
        whitener, log_det = whitening(covariance)
        constant = log_det - self.mean.shape[1] * np.log(2 * np.pi) / 2
        return (self.count[:, 0] * constant).sum() - (whitener @ self.about(mean) * whitener).sum() / 2

    def filled(self, observed: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> "Scatter":
        """The expected statistics of rows that all lack the columns which are not ``observed``."""
        slopes = regression(covariance, whitening(covariance, observed)[0])
        slopes = np.where(observed[:, None], np.eye(len(observed)), slopes)
        left = self.count[..., None] * (covariance - slopes @ covariance) * outer(~observed)
        guess = mean + (slopes @ np.where(observed, self.mean - mean, 0)[..., None])[..., 0]
        return Scatter(self.count, np.where(observed, self.mean, guess), slopes @ self.squares @ slopes.mT + left)


class NormalInverseWishart(Posterior):
    """``count`` is ``None`` if the mean is known to be ``loc``, and ``dof`` if the covariance is ``squares``."""

    loc: Array
    count: Array | None
    dof: Array | None
    squares: Array  # (groups, columns, columns), or (columns, columns) if the groups share it

    @classmethod
    def given(cls, statistics: Scatter, priors: Priors, fixed: Sites) -> "NormalInverseWishart | None":
        """The conjugate update, or ``None`` if these priors have none."""
        mean: Any = priors["mean"]
        prior: Any = priors["covariance"]
        if "mean" in fixed:
            loc, count, squares = fixed["mean"], None, statistics.about(fixed["mean"])
        elif isinstance(mean, NormalGivenCovariance) and mean.count.shape[-1] == 1:
            merged = Scatter(mean.count, mean.loc, 0.0).merge(statistics)
            loc, count, squares = merged.mean, merged.count, merged.squares
        else:
            return None
        if "covariance" in fixed:
            return cls(loc, count, None, fixed["covariance"])
        if isinstance(prior, InverseWishart):
            dof, imagined = prior.dof, prior.squares
        elif isinstance(prior, dist.InverseWishart):
            dof, imagined = prior.concentration, prior.scale_tril @ prior.scale_tril.mT
        else:
            return None
        if prior.batch_shape:
            return cls(loc, count, dof + statistics.count[..., 0], imagined + squares)
        return cls(loc, count, dof + statistics.count.sum((-2, -1)), imagined + squares.sum(-3))

    def mode(self) -> Sites:
        if self.dof is None:
            return {"covariance": self.squares, "mean": self.loc}
        n_means = 0 if self.count is None else 1 if self.squares.ndim == 3 else len(self.loc)
        divisor = self.dof + self.loc.shape[1] + 1 + n_means
        return {"covariance": self.squares / divisor[..., None, None], "mean": self.loc}

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        xp, width, size = namespace(self.loc, self.squares), self.loc.shape[-1], (*shape, *self.squares.shape)
        root = xp.broadcast_to(xp.linalg.cholesky(self.squares), size)
        if self.dof is not None:  # Bartlett's decomposition
            chi = xp.sqrt(2 * rng.standard_gamma((self.dof[..., None] - np.arange(width)) / 2, size[:-1]))
            root = root @ invert_lower(xp.tril(rng.standard_normal(size), -1) + chi[..., None] * xp.eye(width)).mT
        mean = xp.broadcast_to(self.loc, (*shape, *self.loc.shape))
        if self.count is not None:
            by_group = root if self.squares.ndim > self.loc.ndim else root[..., None, :, :]
            mean = mean + (by_group * rng.standard_normal(mean.shape)[..., None, :]).sum(-1) / xp.sqrt(self.count)
        return {"covariance": root @ root.mT, "mean": mean}

    def student(self) -> tuple[Array, Array, Array | None]:
        """Centre, shape matrix and degrees of freedom (``None`` for a Gaussian) of a new row in each group."""
        n_groups, width = self.loc.shape
        shape = self.squares * (np.ones((n_groups, 1)) + (0 if self.count is None else 1 / self.count))[..., None]
        if self.dof is None:
            return self.loc, shape, None
        dof = np.broadcast_to(self.dof - width + 1, n_groups)
        return self.loc, shape / dof[:, None, None], dof
