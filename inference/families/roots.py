"""Roots of rising functions, and the quantiles of mixtures that they give."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np
import scipy.stats

from pgm.core.records import Array, namespace

Frozen: TypeAlias = "scipy.stats.distributions.rv_frozen"
_HALVINGS = 64


def bisect(rises: Callable[[Any], Array | float], low: Array | float, high: Array | float) -> Any:
    """Where each entry of a rising function of NumPy or JAX reaches 0. It need not be continuous, as SciPy's must."""

    def halved(_: int, ends: Any) -> tuple[Array, Array]:
        reached = rises(middle := (ends[0] + ends[1]) / 2) >= 0
        return namespace(reached).where(reached, ends[0], middle), namespace(reached).where(reached, middle, ends[1])

    ends = halved(0, (np.asarray(low), np.asarray(high)))
    if namespace(*ends) is not np:
        return jax.lax.fori_loop(1, _HALVINGS, halved, ends)[1]
    for i in range(1, _HALVINGS):
        ends = halved(i, ends)
    return ends[1]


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
