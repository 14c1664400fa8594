"""Roots of rising functions, and the quantiles of mixtures that they give."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.stats

from pgm.core.records import Array

Frozen: TypeAlias = "scipy.stats.distributions.rv_frozen"


def bisect(rises: Callable[[np.ndarray], Array | float], low: Array | float, high: Array | float) -> np.ndarray:
    """Where each entry of a rising function reaches 0. It need not be continuous, as SciPy's must."""
    for _ in range(64):
        middle = np.add(low, high) / 2
        reached = rises(middle) >= 0
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.asarray(high)


def mixture_quantile(frozen: Frozen, weights: np.ndarray, level: float) -> np.ndarray:
    """Each column's quantile under mixtures of SciPy distributions of shape (components, columns).

    ``weights`` has shape (..., components), and the result (..., columns).
    """
    own = frozen.ppf(level)
    ends = [np.broadcast_to(end, (*weights.shape[:-1], own.shape[1])) for end in (own.min(0), own.max(0))]
    if isinstance(frozen.dist, scipy.stats.rv_discrete) and np.ptp(own, axis=0).max() < 200:
        counts = ends[0] + np.arange(np.ptp(own, axis=0).max() + 1).reshape(-1, *[1] * weights.ndim)
        below = [weights @ frozen.cdf(count.reshape(-1, own.shape[1])[0]) < level for count in counts]
        return np.minimum(ends[0] + np.sum(below, 0), ends[1])
    found = bisect(lambda x: np.einsum("...c,...cj->...j", weights, frozen.cdf(x[..., None, :])) - level, *ends)
    return np.round(found) if isinstance(frozen.dist, scipy.stats.rv_discrete) else found
