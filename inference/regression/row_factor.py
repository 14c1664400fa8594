"""The scatter of weighted rows as a triangular factor, which merges exactly.

A factor keeps the small residual of a close fit, which rounding wipes out of the scatter matrix itself.
"""

import functools
from collections.abc import Callable, Iterable

import numpy as np
import scipy.linalg

from ..blocks import block_rows, stream

_LEAST_PIVOT = 1e-2  # of the correlations' Cholesky factor; its square divides the factor's rounding error


def scatter_factor(deviations: Callable[[slice], np.ndarray], weight: np.ndarray) -> np.ndarray:
    """``R`` such that ``R.T @ R`` is the weighted scatter. ``deviations`` reads rows, less their centre."""
    width = deviations(slice(0, 1)).shape[1]
    size = max(block_rows(width), 4 * width)

    def over_blocks(function: Callable[[np.ndarray], np.ndarray]) -> Iterable[np.ndarray]:
        return stream(lambda rows: function(deviations(rows) * np.sqrt(weight[rows, None])), len(weight), size)

    if len(weight) > size:  # the matrix is several times quicker to find, and will do if it is well conditioned
        scatter = np.asarray(sum(over_blocks(lambda block: block.T @ block)))
        unit = np.sqrt(scatter.diagonal())
        safe = np.where(unit > 0, unit, 1)
        factor, failed = scipy.linalg.lapack.dpotrf(scatter / safe / safe[:, None] + np.diag(unit == 0))
        if not failed and factor.diagonal().min() > _LEAST_PIVOT:
            return factor * unit
    return joined_factor(over_blocks(_triangular))


def joined_factor(factors: Iterable[np.ndarray]) -> np.ndarray:
    """The factor of the sum of their scatters."""
    return functools.reduce(lambda first, second: _triangular(np.vstack([first, second])), factors)


def equivalent_rows(mean: np.ndarray, factor: np.ndarray, total: float) -> tuple[np.ndarray, np.ndarray]:
    """A few rows and their weights, which have this mean, scatter and total weight."""
    deviations = factor * np.sqrt(len(factor) / total)
    return mean + np.vstack([deviations, -deviations]), np.full(2 * len(factor), total / (2 * len(factor)))


def _triangular(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(rows, mode="r"))
