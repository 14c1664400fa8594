"""Scalar loops that XLA compiles to machine code, for algorithms that cannot be vectorised.

XLA's CPU runtime dispatches each operation of a loop on its own, at a hundred times the cost of the
arithmetic, unless it judges the loop small. ``native`` marks a function as XLA marks such loops. The function
may not sort or scatter, and a loop should either read a large array or write it: one that does both is liable
to copy the array in every iteration. Its arguments may not be constants of the kernel, at which XLA aborts.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array

from .undocumented import native as native

T = TypeVar("T")

RUN = 8  # entries that one iteration handles together, which spreads the loop's own cost


def get(array: Array, i: Array, axis: int = 0) -> jax.Array:
    """``array[i]`` along an axis, for an index that is not negative."""
    return jax.lax.dynamic_index_in_dim(array, i, axis, keepdims=False, allow_negative_indices=False)


def get_run(array: Array, i: Array) -> jax.Array:
    """``array[i : i + RUN]``, which must lie within the array."""
    return jax.lax.dynamic_slice_in_dim(array, i, RUN, allow_negative_indices=False)


def gather(array: Array, indices: Array) -> jax.Array:
    """``array[indices]`` for indices that are not negative."""
    return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def running_sum(values: Array) -> Array:
    """The cumulative sum over a last axis of length ``RUN``, by doubling."""
    for shift in 2 ** np.arange(RUN.bit_length() - 1):
        values = values + jnp.pad(values[..., :-shift], [(0, 0)] * (values.ndim - 1) + [(int(shift), 0)])
    return values


def put(array: Array, i: Array, value: Array, axis: int = 0) -> jax.Array:
    """``array.at[i].set(value)`` along an axis, without a scatter."""
    return jax.lax.dynamic_update_index_in_dim(
        array, jnp.asarray(value, array.dtype), i, axis, allow_negative_indices=False
    )


def get_bit(bits: Array, i: Array) -> jax.Array:
    """Of an array of bytes that hold eight bits each."""
    return (get(bits, i >> 3) >> (i & 7) & 1).astype(bool)


def put_bit(bits: Array, i: Array, value: Array) -> jax.Array:
    return put(bits, i >> 3, get(bits, i >> 3) & ~(1 << (i & 7)) | value.astype(int) << (i & 7))


def select(condition: Array, first: T, second: T) -> T:
    """One of two small pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def copy_range(source: Array, target: Array, at: Array | int, count: Array) -> jax.Array:
    """``target`` with the first ``count`` entries of ``source`` written from position ``at`` on."""

    def copy_run(k: Any, target: Any) -> Any:
        run = get_run(source, k * RUN)
        return jax.lax.dynamic_update_slice(target, run, (at + k * RUN,), allow_negative_indices=False)

    n_runs = jax.lax.div(count, RUN)
    target = jax.lax.fori_loop(0, n_runs, copy_run, target)
    return jax.lax.fori_loop(n_runs * RUN, count, lambda i, target: put(target, at + i, get(source, i)), target)


def capacity(size: int, least: int) -> int:
    """The power of two at which to allocate an array, so that nearby sizes share a kernel."""
    return max(least, 1 << (int(size) - 1).bit_length())


def merge_sort(key: Callable[[Any], Any], count: Array, order: Array, spare: Array) -> tuple[Any, Any]:
    """Fill the start of ``order`` with the first ``count`` integers, sorted stably by ``key``."""

    def merge_runs(state: Any) -> Any:
        width, order, spare = state

        def emit(k: Any, state: Any) -> Any:
            i, spare = state
            start = k & -(2 * width)
            i = jnp.where(k == start, start, i)
            j = k - i + start + width
            a, b = get(order, i), get(order, j)
            first = (i < start + width) & ((j >= jnp.minimum(start + 2 * width, count)) | (key(a) <= key(b)))
            return i + first, put(spare, k, jnp.where(first, a, b))

        _, spare = jax.lax.fori_loop(0, count, emit, (0, spare))
        return 2 * width, copy_range(spare, order, 0, count), spare

    order = jax.lax.fori_loop(0, count, lambda i, order: put(order, i, i), order)
    return jax.lax.while_loop(lambda state: state[0] < count, merge_runs, (1, order, spare))[1:]
