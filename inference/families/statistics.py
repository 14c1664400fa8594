"""Weighted sufficient statistics by group, which merge exactly and stay accurate at any offset."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pgm.core.precision import to_host
from pgm.core.records import Array, Record, namespace
from pgm.core.tables import Matrix

from ..blocks import block_rows, pad_data, product_pieces, stream
from ..either import is_small
from ..model import Data

T = TypeVar("T")

_FEW_GROUPS = 32  # up to which sums by group are a dense product

Reader = Callable[[slice], Matrix]  # a range of rows to the values in a family's columns

FORGOTTEN = 1e-200  # a weight that has faded below this is 0, well before its products lose their digits


class Statistics(Record):
    """Arrays whose first axis is the group: a class, component or state."""

    def merge(self, other: Self) -> Self:
        return jax.tree.map(lambda mine, theirs: mine + theirs, self, other)

    def pooled(self) -> Self:
        """All groups as one."""
        return jax.tree.map(lambda array: array.sum(0, keepdims=True), self)

    def first(self, n_groups: int) -> Self:
        return jax.tree.map(lambda array: array[:n_groups], self)

    def reordered(self, order: np.ndarray) -> Self:
        return jax.tree.map(lambda array: array[order], self)

    def faded(self, factor: float) -> Self:
        """With every row's weight multiplied by ``factor``."""
        return jax.tree.map(lambda array: fade(array, factor), self)

    def regrouped(self, places: np.ndarray, n_groups: int) -> Self:
        """With group ``k`` moved to ``places[k]``, among groups that are otherwise empty."""
        return jax.tree.map(lambda array: placed(array, (n_groups, *array.shape[1:]), places), self)

    def standing_in(self, absent: np.ndarray) -> Self:
        """With the pooled statistics in the place of the ``absent`` groups."""
        if not absent.any():
            return self
        return jax.tree.map(lambda own, whole: np.where(absent, whole.T, own.T).T, self, self.pooled())


class Centred(Statistics):
    """Total weight, mean and summed squared deviations."""

    count: Array
    mean: Array
    squares: Array

    def faded(self, factor: float) -> Self:
        count = fade(self.count, factor)
        return self.replace(count=count, mean=np.where(count > 0, self.mean, 0), squares=fade(self.squares, factor))

    def _joined(self, other: Self) -> tuple[Array, Array, Array, Array]:
        """For Chan's update: the count, the mean, the gap between the means and the weight of its square."""
        count, gap = self.count + other.count, other.mean - self.mean
        share, xp = ratio(other.count, count), namespace(count, gap)
        # From the heavier side, so that a far mean of almost no weight costs no digits.
        mean = xp.where(share > 0.5, other.mean - ratio(self.count, count) * gap, self.mean + share * gap)
        return count, mean, gap, self.count * share


class Moments(Centred):
    """Total weight, mean and summed squared deviation of the observed cells, each (groups, columns).

    A column that is constant within a group has exactly that mean, and exactly 0 as its squares.
    """

    @property
    def total(self) -> Array:
        return self.count * self.mean

    @property
    def variance(self) -> Array:
        return ratio(self.squares, self.count)

    @property
    def positive_variance(self) -> np.ndarray:
        """With 1 for a constant column, as a unit in which to measure it."""
        return np.where(self.squares > 0, self.variance, 1.0)

    def about(self, center: Array) -> Array:
        """The summed squared deviations from another centre."""
        return self.squares + self.count * (self.mean - center) ** 2

    def merge(self, other: "Moments") -> "Moments":
        count, mean, gap, weight = self._joined(other)
        return Moments(count, mean, self.squares + other.squares + weight * gap * gap)

    def pooled(self) -> "Moments":
        xp = namespace(self.count)
        count = self.count.sum(0, keepdims=True)
        anchor = xp.take_along_axis(self.mean, self.count.argmax(0)[None], 0)
        mean = anchor + ratio((self.count * (self.mean - anchor)).sum(0), count)
        return Moments(count, mean, self.about(mean).sum(0, keepdims=True))

    def columns(self, which: np.ndarray | slice) -> "Moments":
        return jax.tree.map(lambda array: array[..., which], self)


class Counts(Statistics):
    """The weight of each level, shape (groups, levels)."""

    counts: Array


def ratio(top: Array, bottom: Array) -> Array:
    """``top / bottom``, where ``top`` is 0 whenever ``bottom`` is; then 0."""
    return top / namespace(bottom).where(bottom > 0, bottom, 1)


def times_log(count: Array, value: Array) -> Array:
    """``count * log(value)``, which is 0 with a gradient of 0 wherever ``count`` is."""
    xp = namespace(count, value)
    with np.errstate(divide="ignore"):
        return count * xp.log(xp.where(count > 0, value, 1))


def fade(weights: Array, factor: Array | float) -> np.ndarray:
    faded = weights * factor
    return np.where(np.abs(faded) < FORGOTTEN, 0, faded)


def placed(array: Array, shape: tuple[int, ...], *places: ArrayLike | range) -> np.ndarray:
    """Zeros of a larger shape, with the array at these positions along its leading axes."""
    larger = np.zeros(shape)
    larger[np.ix_(*(np.asarray(own, int) for own in places))] = array
    return larger


def merge_all(earlier: T | None, later: T | None, factor: float = 1.0) -> Any:
    """Two pytrees of statistics and plain weights as one, with the earlier faded. ``None`` stands for no rows."""

    def is_statistics(node: object) -> bool:
        return isinstance(node, Statistics)

    def each(on_statistics: Callable[..., object], on_weights: Callable[..., object], *trees: object) -> Any:
        return jax.tree.map(
            lambda *own: (on_statistics if is_statistics(own[0]) else on_weights)(*own), *trees, is_leaf=is_statistics
        )

    with np.errstate(over="ignore", invalid="ignore"):  # callers refuse statistics that overflowed
        if factor != 1:
            earlier = each(lambda own: own.faded(factor), lambda own: fade(own, factor), earlier)
        if earlier is None or later is None:
            return later if earlier is None else earlier
        return each(lambda first, second: first.merge(second), operator.add, earlier, later)


def collect_moments(read: Callable[[slice], Array], groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Moments:
    """One streamed pass over rows whose groups are known."""
    width = read(slice(0, 1)).shape[1]
    size = 4 * block_rows(width)
    small = is_small(len(groups) * max(width, n_groups))

    @np.errstate(over="ignore", invalid="ignore")  # each thread has its own
    def block(rows: slice) -> Moments:
        data = Data(read(rows), groups[rows], weight[rows])
        if small:
            return _gappy_moments(data, n_groups)
        if not np.isnan(data.X[:64]).any():  # a first look saves a wasted pass where gaps are common
            moments = _complete_moments(data, n_groups)
            if not np.isnan(moments.squares).any():
                return moments
        return to_host(_compiled_gappy_moments(pad_data(data, size), n_groups))

    with np.errstate(over="ignore", invalid="ignore"):  # callers refuse statistics that overflowed
        return functools.reduce(Moments.merge, stream(block, len(groups), len(groups) if small else size))


def _shares(groups: Array, weight: Array, n_groups: int) -> np.ndarray | sparse.csc_array:
    """Each row's weight in each group, shape (groups, rows)."""
    if n_groups > _FEW_GROUPS:
        return sparse.csc_array((weight, groups, np.arange(len(groups) + 1)), (n_groups, len(groups)), float)
    return (groups == np.arange(n_groups, dtype=groups.dtype)[:, None]) * weight


def _sum_by_group(values: Array, data: Data, n_groups: int) -> Array:
    if n_groups > _FEW_GROUPS and isinstance(values, jax.Array):
        return jax.ops.segment_sum(values * data.weight[:, None], data.y, n_groups)
    return _shares(data.y, data.weight, n_groups) @ values


def _max_by_group(values: Array, groups: Array, n_groups: int) -> Array:
    if isinstance(values, jax.Array):
        return jax.ops.segment_max(values, groups, n_groups)
    return np.stack([values[groups == group].max(0, initial=-np.inf) for group in range(n_groups)])


def _sums(deviation: Array, data: Data, n_groups: int) -> tuple[Array, Array]:
    return _sum_by_group(deviation, data, n_groups), _sum_by_group(deviation**2, data, n_groups)


def _about(anchor: Array, count: Array, first: Array, second: Array) -> Moments:
    """From sums of deviations about a value near each group's mean, and of their squares, which cancel little."""
    xp, shift = namespace(first), ratio(first, count)
    squares = xp.maximum(second - count * shift**2, 0)
    return Moments(count + xp.zeros(anchor.shape), xp.where(count > 0, anchor + shift, 0), squares)


def _complete_moments(data: Data, n_groups: int) -> Moments:
    """About each group's heaviest row. A gap makes the result NaN."""
    (X, groups, weight), heaviest = data, np.zeros(n_groups, int)
    rising = np.arange(len(weight)) if weight.min() == weight.max() else np.argsort(weight)
    heaviest[groups.take(rising)] = rising  # the last to be assigned stays
    anchor, (first, second) = np.array(X[heaviest], float, order="C"), np.zeros((2, n_groups, X.shape[1]))
    shares = _shares(groups, weight, n_groups)
    by_column = np.asarray(X).strides[0] == X.itemsize and not sparse.issparse(shares)  # as a DataFrame lies in memory
    for rows in product_pieces(X.shape, 1 if sparse.issparse(shares) else n_groups):
        own, at = shares[:, rows], groups[rows]
        deviation = anchor.T.take(at, 1, mode="clip").T if by_column else anchor.take(at, 0, mode="clip")
        first += own @ np.subtract(X[rows], deviation, out=deviation)
        second += own @ np.square(deviation, out=deviation)
    return _about(anchor, shares.sum(1)[:, None], first, second)


def _gappy_moments(data: Data, n_groups: int) -> Moments:
    xp = namespace(data.X)
    observed = ~xp.isnan(data.X)
    count = _sum_by_group(observed * 1.0, data, n_groups)
    anchor = xp.where(count > 0, _max_by_group(xp.where(observed, data.X, -np.inf), data.y, n_groups), 0)
    for _ in range(2):  # the largest value may be an outlier, but the mean found from it is not
        moments = _about(anchor, count, *_sums(xp.where(observed, data.X - anchor[data.y], 0), data, n_groups))
        anchor = moments.mean
    return moments


_compiled_gappy_moments = jax.jit(_gappy_moments, static_argnames="n_groups")
