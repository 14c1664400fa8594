"""The rows of a Dask frame or array, with the values that stand beside them, visited where they lie.

Each pass is an ordinary Dask graph, run by whichever scheduler the user has set up. So Dask reads the
partitions again for each pass unless they were persisted, and redoes the work of a worker that is lost.
"""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .errors import InputError, about, collecting_warnings, warn
from .precision import released, without_lock
from .tables import is_dask

T = TypeVar("T")

_FAN_IN = 8  # results that one task merges
_MOST_WARNINGS = 10
_UNORDERED = re.compile("diskshuffle-|p2pshuffle-|hashjoinp2p-")


class Chunk(NamedTuple):
    """One partition in memory. ``beside`` holds its share of ``y``, ``sample_weight`` and the like."""

    number: int
    X: Any
    beside: dict[str, Any]

    @property
    def is_empty(self) -> bool:
        """Rows of weight 0 are absent."""
        weight: Any = self.beside.get("sample_weight")
        return not self.X.shape[0] or (np.shape(weight) == self.X.shape[:1] and bool(np.all(np.asarray(weight) == 0)))

    def head(self) -> "Chunk":
        return self._replace(X=_first_row(self.X), beside={name: _first_row(v) for name, v in self.beside.items()})


class _Outcome(NamedTuple):
    value: Any
    warnings: list[tuple[str, type[Warning]]]


class Partitions:
    """``beside`` are vectors with a value for each row, in Dask or in memory; or scalars, or ``None``."""

    def __init__(self, X: Any, **beside: Any) -> None:
        import dask

        if X.ndim != 2:
            raise InputError(f"X must be a table of rows and columns, but has {X.ndim} dimension(s).")
        self.X = X.rechunk({1: -1}) if is_array(X) and X.numblocks[1] > 1 else X
        columns = {name: self._split(name, values) for name, values in beside.items()}
        chunk = dask.delayed(Chunk)
        self.chunks = [
            chunk(i, part, {name: parts[i] for name, parts in columns.items()})
            for i, part in enumerate(_delayed_parts(self.X))
        ]

    def reduce(self, function: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """One pass: ``function`` of each partition that has rows, merged in their order."""
        import dask

        function, merge = (dask.delayed(f, traverse=False) for f in (_Shipped(function), _Shipped(merge)))
        level = [dask.delayed(_visit)(function, chunk) for chunk in self.chunks]
        while len(level) > 1:
            level = [dask.delayed(_merge)(merge, *level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        if (outcome := _compute(level[0])) is None:
            raise InputError("X is empty: no partition has a row of positive weight.")
        for message, category in outcome.warnings:
            warn(message, category)
        return outcome.value

    def first(self, function: Callable[[Chunk], T]) -> T:
        """``function`` of the first partition that has rows, without its warnings."""
        import dask

        for chunk in self.chunks:
            if outcome := _compute(dask.delayed(_visit)(_Shipped(function), chunk)):
                return outcome.value
        raise InputError("X is empty: it has 0 rows.")

    @functools.cached_property
    def _lengths(self) -> tuple[int, ...]:
        return _lengths_of(self.X)

    def _split(self, name: str, values: Any) -> list[Any]:
        """Like ``X``. Counting rows costs a pass, so a Dask vector with as many partitions is taken to match."""
        import dask

        count = self.X.npartitions
        if values is None or np.isscalar(values):
            return [values] * count
        if _shuffles(values) != _shuffles(self.X):
            template = (
                "Dask orders the rows of a shuffle or merge anew each time that it computes them, and {argument} does "
                "not come from the same one as {@X}. Take both as columns of one Dask frame, or persist() it first."
            )
            raise InputError(template, cause="unmatched rows", argument=name)
        if not is_dask(values):
            values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        elif values.npartitions == count and not _known_to_differ(values, self.X):
            return _delayed_parts(values)
        lengths = _lengths_of(values) if is_dask(values) else values.shape[:1]
        if sum(lengths) != sum(self._lengths):
            raise InputError(f"X has {sum(self._lengths)} rows, but {name} has {sum(lengths)}. The lengths must match.")
        spans = itertools.pairwise(np.cumsum([0, *self._lengths]))
        if not is_dask(values):
            return [dask.delayed(values[low:high], traverse=False) for low, high in spans]
        parts, starts = _delayed_parts(values), np.cumsum([0, *lengths])
        return [
            dask.delayed(_span)(parts[first:last], low - starts[first], high - starts[first])
            for low, high in spans
            for first, last in [(starts.searchsorted(low, "right") - 1, starts.searchsorted(high))]
        ]


def in_memory(vector: Any) -> Any:
    return _compute(vector) if is_dask(vector) else vector


def has_no_fixed_order(collection: Any) -> bool:
    return bool(_shuffles(collection))


def _shuffles(collection: Any) -> set[str]:
    """The steps whose rows arrive in any order. A frame that is then sorted by its index has an order again."""
    if not is_dask(collection) or getattr(collection, "known_divisions", False):
        return set()
    keys = _delayed_parts(collection)[0].dask
    return {key[0] for key in keys if isinstance(key, tuple) and _UNORDERED.match(str(key[0]))}


def in_partition(function: Callable[[Chunk], T], chunk: Chunk) -> T:
    """A row's name means little without its partition, as each may number its rows from 0."""
    with about(f"In partition {chunk.number} of X"):
        return function(chunk)


class _Shipped:
    """A function as data, so that Dask sends it to each worker once and does not look inside it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


@without_lock
def _visit(shipped: _Shipped, chunk: Chunk) -> _Outcome | None:
    if chunk.is_empty:
        return None
    with collecting_warnings() as caught:
        return _Outcome(in_partition(shipped.function, chunk), caught)


@without_lock
def _merge(shipped: _Shipped, *outcomes: _Outcome | None) -> _Outcome | None:
    if not (found := [outcome for outcome in outcomes if outcome is not None]):
        return None
    with collecting_warnings() as caught:
        value = functools.reduce(shipped.function, [outcome.value for outcome in found])
    distinct = dict.fromkeys([*(warning for outcome in found for warning in outcome.warnings), *caught])
    return _Outcome(value, list(distinct)[:_MOST_WARNINGS])


def _compute(task: Any) -> Any:
    with released():  # the graph may itself call pgm, on another thread of this process
        return task.compute()


def is_array(collection: Any) -> bool:
    return hasattr(collection, "numblocks")


def _delayed_parts(collection: Any) -> list[Any]:
    """Unoptimised, because the optimiser may fuse the partitions of X and of y differently."""
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts.ravel()) if is_array(collection) else parts


def _lengths_of(collection: Any) -> tuple[int, ...]:
    import dask

    if is_array(collection) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return _compute(dask.delayed(tuple)([part.shape[0] for part in _delayed_parts(collection)]))


def _known_to_differ(first: Any, second: Any) -> bool:
    known = all(is_array(own) and not np.isnan(own.shape[0]) for own in (first, second))
    return known and first.chunks[0] != second.chunks[0]


def _first_row(values: Any) -> Any:
    return values if values is None or np.isscalar(values) else getattr(values, "iloc", values)[:1]


def _span(parts: list[Any], low: int, high: int) -> np.ndarray:
    return np.concatenate([np.asarray(part) for part in parts] or [np.empty(0)])[low:high]
