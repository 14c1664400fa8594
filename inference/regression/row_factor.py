"""The mean and scatter of weighted rows, with the scatter as a triangular factor that merges exactly.

A factor keeps the small residual of a close fit, which rounding wipes out of the scatter matrix itself.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from pgm.core.memory import check_fits
from pgm.core.tables import dense, is_sparse

from ..blocks import block_rows, stream
from ..model import Data
from .sparse_rows import SparseRows

_LEAST_PIVOT = 1e-2  # of the correlations' Cholesky factor; its square divides the factor's rounding error


class RowFactor(NamedTuple):
    """Of the features and then the response. ``factor.T @ factor`` is their weighted scatter about ``mean``."""

    mean: np.ndarray
    factor: np.ndarray
    total: float

    def equivalent_rows(self) -> Data:
        """A few rows with this mean, scatter and total weight, and so with the same normal likelihood."""
        deviations = self.factor * np.sqrt(len(self.factor) / self.total)
        rows = self.mean + np.vstack([deviations, -deviations])
        return Data(rows[:, :-1], rows[:, -1], np.full(len(rows), self.total / len(rows)))


def scatter_factor(data: Data, center: np.ndarray) -> np.ndarray:
    """The factor of these rows' scatter about a centre."""
    n_rows, size = len(data.weight), max(block_rows(len(center)), 4 * len(center))

    def block(rows: slice) -> np.ndarray:
        return (np.column_stack([dense(data.X[rows]), data.y[rows]]) - center) * np.sqrt(data.weight[rows, None])

    def over_blocks(function: Callable[[np.ndarray], np.ndarray]) -> Iterable[np.ndarray]:
        return stream(lambda rows: function(block(rows)), n_rows, size)

    # The matrix is several times quicker to find, and will do if it is well conditioned.
    if is_sparse(data.X) or n_rows > size:
        scatter = (
            _sparse_scatter(data, center)
            if is_sparse(data.X)
            else np.asarray(sum(over_blocks(lambda rows: rows.T @ rows)))
        )
        unit = np.sqrt(scatter.diagonal())
        safe = np.where(unit > 0, unit, 1)
        factor, failed = scipy.linalg.lapack.dpotrf(scatter / safe / safe[:, None] + np.diag(unit == 0))
        if not failed and factor.diagonal().min() > _LEAST_PIVOT:
            return factor * unit
    return functools.reduce(joined_factor, over_blocks(joined_factor))


def _sparse_scatter(data: Data, center: np.ndarray) -> np.ndarray:
    check_fits(8 * len(center) ** 2, f"The covariance of {len(center)} coefficients", "Keep fewer columns.")
    both = sparse.hstack([data.X, data.y[:, None]], format="csr")
    return SparseRows.of(both, center, np.ones(len(center))).gram(data.weight)[1:, 1:]


def joined_factor(*factors: np.ndarray) -> np.ndarray:
    """The triangular factor of the sum of their scatters."""
    return np.asarray(np.linalg.qr(np.vstack(factors), mode="r"))
