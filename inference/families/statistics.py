"""Weighted sufficient statistics by group, which merge exactly and stay accurate at any offset."""

import functools
from collections.abc import Callable
from typing import Self

import jax
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import AnyArray, Record, namespace

from ..blocks import block_rows, is_small, pad_data, stream
from ..model import Data

Reader = Callable[[slice], AnyArray]  # a range of rows to the values in a family's columns


class Statistics(Record):
    """Arrays whose first axis is the group: a class, component or state."""

    def merge(self, other: Self) -> Self:
        return jax.tree.map(lambda mine, theirs: mine + theirs, self, other)

    def pooled(self) -> Self:
        """All groups as one."""
        return jax.tree.map(lambda array: array.sum(0, keepdims=True), self)

    def first(self, n_groups: int) -> Self:
        return jax.tree.map(lambda array: array[:n_groups], self)


class Moments(Statistics):
    """Total weight, mean and summed squared deviation of the observed cells, each (groups, columns).

    A column that is constant within a group has exactly that mean, and exactly 0 as its squares.
    """

    count: AnyArray
    mean: AnyArray
    squares: AnyArray

    @property
    def total(self) -> AnyArray:
        return self.count * self.mean

    @property
    def variance(self) -> AnyArray:
        return ratio(self.squares, self.count)

    def merge(self, other: "Moments") -> "Moments":
        """Chan's update."""
        count, gap = self.count + other.count, other.mean - self.mean
        share = ratio(other.count, count)
        return Moments(count, self.mean + share * gap, self.squares + other.squares + self.count * share * gap**2)

    def pooled(self) -> "Moments":
        xp = namespace(self.count)
        count = self.count.sum(0, keepdims=True)
        anchor = xp.take_along_axis(self.mean, self.count.argmax(0)[None], 0)
        mean = anchor + ratio((self.count * (self.mean - anchor)).sum(0), count)
        return Moments(count, mean, (self.squares + self.count * (self.mean - mean) ** 2).sum(0, keepdims=True))

    def columns(self, which: AnyArray) -> "Moments":
        return jax.tree.map(lambda array: array[:, which], self)


class Counts(Statistics):
    """The weight of each level, shape (groups, levels)."""

    counts: AnyArray


def ratio(top: AnyArray, bottom: AnyArray) -> AnyArray:
    """``top / bottom``, where ``top`` is 0 whenever ``bottom`` is; then 0."""
    return top / namespace(bottom).where(bottom > 0, bottom, 1)


def collect_moments(read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Moments:
    """One streamed pass over rows whose groups are known."""
    width = read(slice(0, 1)).shape[1]
    size = block_rows(width)
    small = is_small(len(groups) * max(width, n_groups))

    def block(rows: slice) -> Moments:
        data = Data(read(rows), groups[rows], weight[rows])
        if small:
            return _gappy_moments(data, n_groups)
        moments = to_host(_complete_moments(data := pad_data(data, size), n_groups))
        return to_host(_compiled_gappy_moments(data, n_groups)) if np.isnan(moments.squares).any() else moments

    with np.errstate(over="ignore", invalid="ignore"):  # callers refuse statistics that overflowed
        return functools.reduce(Moments.merge, stream(block, len(groups), len(groups) if small else size))


def _sum_by_group(values: AnyArray, data: Data, n_groups: int) -> AnyArray:
    if n_groups > 32 and isinstance(values, jax.Array):
        return jax.ops.segment_sum(values * data.weight[:, None], data.y, n_groups)
    return (data.y == np.arange(n_groups)[:, None]) * data.weight @ values


def _max_by_group(values: AnyArray, groups: AnyArray, n_groups: int) -> AnyArray:
    if isinstance(values, jax.Array):
        return jax.ops.segment_max(values, groups, n_groups)
    return np.stack([values[groups == group].max(0, initial=-np.inf) for group in range(n_groups)])


def _about(anchor: AnyArray, deviation: AnyArray, count: AnyArray, data: Data) -> Moments:
    """Moments from deviations about a value near each group's mean, which cancel little."""
    xp = namespace(deviation)
    shift = ratio(_sum_by_group(deviation, data, len(anchor)), count)
    squares = xp.maximum(_sum_by_group(deviation**2, data, len(anchor)) - count * shift**2, 0)
    return Moments(count + xp.zeros(anchor.shape), xp.where(count > 0, anchor + shift, 0), squares)


@functools.partial(jax.jit, static_argnames="n_groups")
def _complete_moments(data: Data, n_groups: int) -> Moments:
    """About each group's heaviest row. A gap makes the result NaN."""
    heaviest = data.weight == _max_by_group(data.weight, data.y, n_groups)[data.y]
    anchor = data.X[_max_by_group(heaviest * np.arange(len(heaviest)), data.y, n_groups).clip(0)]
    count = jax.ops.segment_sum(data.weight, data.y, n_groups)[:, None]
    return _about(anchor, data.X - anchor[data.y], count, data)


def _gappy_moments(data: Data, n_groups: int) -> Moments:
    xp = namespace(data.X)
    observed = ~xp.isnan(data.X)
    count = _sum_by_group(observed * 1.0, data, n_groups)
    anchor = xp.where(count > 0, _max_by_group(xp.where(observed, data.X, -np.inf), data.y, n_groups), 0)
    for _ in range(2):  # the largest value may be an outlier, but the mean found from it is not
        moments = _about(anchor, xp.where(observed, data.X - anchor[data.y], 0), count, data)
        anchor = moments.mean
    return moments


_compiled_gappy_moments = jax.jit(_gappy_moments, static_argnames="n_groups")
