"""Methods that answer each row on its own, and so can answer a Dask collection lazily."""

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from .errors import warn
from .partitions import Chunk, Partitions, has_no_fixed_order, in_memory, in_partition, is_array
from .precision import in_float64
from .tables import is_dask

P = ParamSpec("P")
T = TypeVar("T")

_PER_ROW = ("exposure",)


def row_wise(method: Callable[P, T]) -> Callable[P, T]:
    """As ``in_float64``. Given a Dask ``X``, the method returns a Dask array or frame, partitioned like it."""
    scoped = in_float64(method)

    @functools.wraps(method)
    def dispatch(*args: P.args, **kwargs: P.kwargs) -> Any:
        if not is_dask(args[1] if len(args) > 1 else kwargs.get("X")):
            return scoped(*args, **kwargs)
        arguments = inspect.signature(method).bind(*args, **kwargs).arguments
        estimator = copy.copy(arguments.pop("self"))  # a later fit must not change the answer
        partitions = Partitions(arguments.pop("X"), **{k: arguments.pop(k) for k in _PER_ROW if k in arguments})
        if has_no_fixed_order(partitions.X):
            warn(
                "Dask orders the rows of a shuffle or merge anew each time that it computes them, so these answers "
                "may not line up with the rows of X. Call persist() on the frame first."
            )
        return _lazily(functools.partial(_answer, dispatch, estimator, arguments), partitions)

    return dispatch


def answered(answer: Callable[..., Any], X: Any, **beside: Any) -> tuple[Any, ...]:
    """The answers for ``X``, then each vector beside it, in memory. One pass of Dask gives all, so their rows match."""
    if not is_dask(X):
        return answer(X), *map(in_memory, beside.values())

    def visit(chunk: Chunk) -> list[list[Any]]:
        return [[answer(chunk.X), *chunk.beside.values()]]

    def joined(parts: tuple[Any, ...]) -> Any:
        if isinstance(parts[0], pd.Series):
            return pd.concat(parts, ignore_index=True)
        return np.concatenate(parts) if np.ndim(parts[0]) else parts[0]

    return tuple(map(joined, zip(*Partitions(X, **beside).reduce(visit, operator.add), strict=True)))


def _answer(method: Callable[..., Any], estimator: Any, arguments: dict[str, Any], chunk: Chunk) -> Any:
    return method(estimator, chunk.X, **arguments, **chunk.beside)


def _lazily(answer: Callable[[Chunk], Any], partitions: Partitions) -> Any:
    """The first row is answered at once: it gives the result's form, and shows a mistake where it was made."""
    import dask

    sample = partitions.first(lambda chunk: answer(chunk.head()))
    blank = tuple(own[:0] for own in sample) if isinstance(sample, tuple) else sample[:0]
    shared = dask.delayed((answer, blank), traverse=False)
    pieces = [dask.delayed(_answer_or_blank)(shared, chunk) for chunk in partitions.chunks]
    if isinstance(blank, tuple):
        return tuple(_joined([piece[i] for piece in pieces], own, partitions.X) for i, own in enumerate(blank))
    return _joined(pieces, blank, partitions.X)


def _answer_or_blank(shared: tuple[Callable[[Chunk], Any], Any], chunk: Chunk) -> Any:
    answer, blank = shared
    return blank if chunk.is_empty else in_partition(answer, chunk)


def _joined(pieces: list[Any], blank: Any, X: Any) -> Any:
    if isinstance(blank, pd.DataFrame):
        import dask.dataframe

        divisions = X.divisions if getattr(X, "known_divisions", False) else None
        return dask.dataframe.from_delayed(pieces, meta=blank, divisions=divisions, verify_meta=False)
    import dask.array

    lengths = X.chunks[0] if is_array(X) else [np.nan] * len(pieces)
    blocks = [
        dask.array.from_delayed(piece, (length, *blank.shape[1:]), meta=blank)
        for piece, length in zip(pieces, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
