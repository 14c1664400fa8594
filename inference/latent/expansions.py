"""Gaussian densities and sums as matrix products, by multiplying out the squares about one centre.

That is several times as fast as taking deviations from each mean, but terms cancel if a component is narrow
and far from the centre. The functions here then return ``None``, and the caller takes the direct way.
"""

import functools
from typing import NamedTuple

import numpy as np

from pgm.core.records import Array, namespace

from ..families.multivariate import diagonal, outer, whitening
from ..families.statistics import ratio
from .emissions import Cells

HALF_LOG_2PI = np.log(2 * np.pi) / 2
_MOST_CANCELLATION = 1e5  # the size of the terms that cancel in an expanded square; rounding grows in proportion


class Powers(NamedTuple):
    """For independent columns."""

    center: np.ndarray
    powers: np.ndarray  # (3 x columns, rows): the powers 0, 1 and 2 of every column, with 0 in the gaps

    @classmethod
    def of(cls, cells: Cells) -> "Powers":
        powers = np.empty((3, *cells.x.shape))
        powers[0] = 1 if cells.observed is None else cells.observed
        center = ratio(cells.x.sum(1), powers[0].sum(1))
        powers[1] = cells.seen(cells.x - center[:, None])
        np.square(powers[1], out=powers[2])
        return cls(center, powers.reshape(-1, powers.shape[2]))

    def log_density(self, mean: np.ndarray, scale: np.ndarray) -> np.ndarray | None:
        if (z := self._distance(mean, scale)) is None:
            return None
        terms = [-0.5 * z * z - np.log(scale) - HALF_LOG_2PI, z / scale, -0.5 / (scale * scale)]
        return _times(np.concatenate(terms, -1), self.powers)

    def sums(self, mean: np.ndarray, scale: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...] | None:
        if self._distance(mean, scale) is None:
            return None
        raw, gap, width = _times(shares, self.powers.T), mean - self.center, len(self.center)
        count, first, second = raw[..., :width], raw[..., width:-width], raw[..., -width:]
        moved = first - count * gap
        return count, moved, second - gap * (first + moved)

    def _distance(self, mean: np.ndarray, scale: np.ndarray) -> np.ndarray | None:
        z = (mean - self.center) / scale
        return z if np.vecdot(z, z).max() < _MOST_CANCELLATION else None


class Products(NamedTuple):
    """For correlated columns without gaps."""

    center: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> "Products":
        center = cells.x.mean(1)
        return cls(center, pair_products(with_ones(cells.x - center[:, None])))

    def log_density(self, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray | None:
        coefficients = pair_coefficients(mean - self.center, covariance)
        return None if coefficients is None else _times(coefficients, self.products)

    def sums(self, mean: np.ndarray, covariance: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...] | None:
        if _safe_whitening(gap := mean - self.center, covariance) is None:
            return None
        return sums_about(gap, _times(shares, self.products.T))


def with_ones(deviation: Array) -> Array:
    xp = namespace(deviation)
    return xp.concatenate([deviation, xp.ones((1, deviation.shape[1]))])


def pair_products(z: Array) -> Array:
    """Of all pairs of columns of ``with_ones``, shape (pairs, rows). The last is 1."""
    left, right = _pairs(len(z))
    return z[left] * z[right]


def pair_coefficients(gap: np.ndarray, covariance: np.ndarray) -> np.ndarray | None:
    """What takes ``pair_products`` to log densities, for means that lie ``gap`` from the centre."""
    if (found := _safe_whitening(gap, covariance)) is None:
        return None
    (whitener, log_det), (left, right) = found, _pairs(gap.shape[-1] + 1)
    affine = np.concatenate([whitener, -whitener @ gap[..., None]], -1)
    coefficients = (affine.mT @ affine)[..., left, right] * np.where(left == right, -0.5, -1)
    coefficients[..., -1] += log_det - gap.shape[-1] * HALF_LOG_2PI
    return coefficients


def sums_about(gap: np.ndarray, packed: np.ndarray) -> tuple[np.ndarray, ...]:
    """Weights, deviations and their products about each mean, from the weighted sums of ``pair_products``."""
    left, right = _pairs(size := gap.shape[-1] + 1)
    raw = np.empty((*gap.shape[:-1], size, size))
    raw[..., left, right] = raw[..., right, left] = packed
    count, first = raw[..., -1, -1:], raw[..., -1, :-1]
    cross = first[..., None] * gap[..., None, :]
    return count, first - count * gap, raw[..., :-1, :-1] - cross - cross.mT + count[..., None] * outer(gap)


def _safe_whitening(gap: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        whitener, log_det = whitening(covariance)
    except np.linalg.LinAlgError:
        return None
    reach = np.abs(whitener) @ (np.abs(gap) + np.sqrt(diagonal(covariance)))[..., None]
    return (whitener, log_det) if (reach**2).sum(-2).max() < _MOST_CANCELLATION else None


@functools.cache
def _pairs(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size)


def _times(arrays: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """``arrays @ matrix`` as one product, where NumPy would take one for each chain."""
    return (arrays.reshape(-1, len(matrix)) @ matrix).reshape(*arrays.shape[:-1], -1)
