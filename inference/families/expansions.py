"""Gaussian densities and sums as matrix products, by multiplying out the squares about one centre.

That is several times as fast as taking deviations from each mean, but terms cancel if a group is narrow and far from
the centre. ``at`` then gives ``None``, and the family takes the direct way.
"""

import jax
import numpy as np

from pgm.core.records import Array, Record, namespace

from ..noise import Noise
from .base import Cells, Sums
from .multivariate import HALF_LOG_2PI, diagonal, log_height, outer, whitening

_MOST_CANCELLATION = 1e5  # the size of the terms that cancel in an expanded square; rounding grows in proportion
_WIDEST_PRODUCTS = 32  # columns; above it the products of all pairs no longer stay in the cache


class Powers(Record):
    """The ``Terms`` of independent columns. ``gap`` is each mean less the centre, shape (groups, columns)."""

    center: Array
    gap: Array
    constant: Array
    linear: Array
    square: Array

    @classmethod
    def at(cls, mean: Array, scale: Array) -> "Powers | None":
        center = np.sort(mean, 0)[len(mean) // 2]
        with np.errstate(all="ignore"):
            z = (gap := mean - center) / scale
            if not (z**2).sum(1).max() < _MOST_CANCELLATION:
                return None
            # In this order BLAS takes its kernel for small matrices, whichever way the rows are laid out.
            linear, square = np.asfortranarray(z / scale), np.asfortranarray(-0.5 / scale**2)
        return cls(center, gap, -(z**2) / 2 - np.log(scale) - HALF_LOG_2PI, linear, square)

    def read(self, cells: Cells) -> Cells:
        return Cells(cells.seen(cells.x - self.center[:, None]), cells.observed)

    def log_density(self, read: Cells) -> Array:
        constant = self.constant.sum(1, keepdims=True) if read.observed is None else self.constant @ read.observed
        return self.linear @ read.x + self.square @ read.x**2 + constant

    def sums(self, read: Cells, shares: Array, noise: Noise | None) -> Sums:
        return read.weight(shares), shares @ read.x.T, shares @ (read.x**2).T

    def finished(self, sums: Sums) -> Sums:
        count, first, second = sums
        moved = first - count * self.gap
        return count, moved, second - self.gap * (first + moved)


class Products(Record):
    """The ``Terms`` of correlated columns without gaps. ``coefficients`` take the products of pairs to densities."""

    center: Array
    gap: Array
    coefficients: Array

    @classmethod
    def at(cls, mean: Array, covariance: Array) -> "Products | None":
        center, width = mean.mean(0), mean.shape[1]
        if width > _WIDEST_PRODUCTS:
            return None
        try:
            gap, (whitener, log_det) = mean - center, whitening(covariance)
        except np.linalg.LinAlgError:
            return None
        reach = np.abs(whitener) @ (np.abs(gap) + np.sqrt(diagonal(covariance)))[..., None]
        if not (reach**2).sum(-2).max() < _MOST_CANCELLATION:
            return None
        affine, (left, right) = np.concatenate([whitener, -whitener @ gap[..., None]], -1), np.triu_indices(width + 1)
        coefficients = (affine.mT @ affine)[:, left, right] * np.where(left == right, -0.5, -1)
        coefficients[:, -1] += log_height(log_det, width)
        return cls(center, gap, coefficients)

    def read(self, cells: Cells) -> Array:
        """The products of all pairs among the deviations and a 1, shape (pairs, rows)."""
        xp, (left, right) = namespace(cells.x), np.triu_indices(len(cells.x) + 1)
        z = xp.concatenate([cells.x - self.center[:, None], xp.ones((1, cells.x.shape[1]))])
        z = z if xp is np else jax.lax.optimization_barrier(z)  # or XLA would build it anew for every pair
        return z[left] * z[right]

    def log_density(self, read: Array) -> Array:
        return self.coefficients @ read

    def sums(self, read: Array, shares: Array, noise: Noise | None) -> Sums:
        return (read @ shares.T,)

    def finished(self, sums: Sums) -> Sums:
        """Weights, deviations and their products about each mean."""
        left, right = np.triu_indices(size := len(self.center) + 1)
        raw = np.empty((len(self.gap), size, size))
        raw[:, left, right] = raw[:, right, left] = sums[0].T
        count, first = raw[:, -1, -1:], raw[:, -1, :-1]
        cross = first[..., None] * self.gap[:, None]
        return count, first - count * self.gap, raw[:, :-1, :-1] - cross - cross.mT + count[..., None] * outer(self.gap)
