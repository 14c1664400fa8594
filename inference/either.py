"""Kernels that are written for either array library. Where their rows lie decides which one runs them."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array, namespace

from .families.categorical import log_of

T = TypeVar("T")

_compiled = functools.cache(jax.jit)


def evaluate(kernel: Callable[..., T], rows: Array, *arguments: Any) -> T:
    """``kernel(*arguments)`` on the host, compiled if ``rows``, an array among them, is on the device.

    A degenerate argument gives NaN, under NumPy as under XLA.
    """
    if isinstance(rows, np.ndarray):
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            return kernel(*arguments)
    return to_host(_compiled(kernel)(*arguments))


def logs_of(probs: Array) -> Array:
    """``log_of``, in the library of its argument."""
    if namespace(probs) is not np:
        return log_of(probs)
    with np.errstate(divide="ignore"):
        return np.log(probs)


def add_by(values: Array, index: Array, size: int) -> Array:
    """Sums over the last axis, apart for each of the ``size`` values of ``index``."""
    rows = values.reshape(-1, len(index))
    if namespace(values) is np:
        sums: Array = np.stack([np.bincount(index, row, size) for row in rows])
    else:
        sums = jax.ops.segment_sum(rows.T, index, size).T
    return sums.reshape(*values.shape[:-1], size)
