"""Where rows come from: memory, a stream of batches, or Dask. A source folds a function over its blocks."""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from .partitions import Chunk, Partitions
from .tables import Table, is_dask
from .targets import read_rows
from .types import TableLike, VectorLike

Block = TypeVar("Block")
T = TypeVar("T")


class Rows(NamedTuple):
    """The user's rows, less those of weight 0. ``beside`` holds any further vectors that come with them."""

    table: Table
    y: pd.Series | None
    weight: np.ndarray
    beside: Mapping[str, np.ndarray] | None = None

    @classmethod
    def of(cls, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> "Rows":
        return cls(*read_rows(X, y, sample_weight))


class Source(Generic[Block]):
    """Blocks of rows, in order."""

    @property
    def whole(self) -> Block | None:
        """Every row as one block, if all are in memory."""
        return None

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """One pass: ``function`` of each block that can be reached, merged from the earliest on."""
        raise NotImplementedError

    def map(self, function: Callable[[Block], T]) -> "Source[T]":
        raise NotImplementedError


class Batch(Source[Block]):
    """The latest block of a stream. The earlier ones are gone, and a fit has only what it remembers of them."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return function(self.block)

    def map(self, function: Callable[[Block], T]) -> "Source[T]":
        return Batch(function(self.block))


class InMemory(Batch[Block]):
    """One block that holds every row."""

    @property
    def whole(self) -> Block:
        return self.block

    def map(self, function: Callable[[Block], T]) -> "Source[T]":
        return InMemory(function(self.block))


class Gone(Source[Block]):
    """No block can be reached, as when two fits merge."""


class Partitioned(Source[Block]):
    """A Dask collection. Each pass reads the partitions anew, on the workers, so its functions must pickle."""

    def __init__(self, partitions: Partitions, read: Callable[[Chunk], Block]) -> None:
        self.partitions, self.read = partitions, read

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self.partitions.reduce(self.map(function).read, merge)

    def map(self, function: Callable[[Block], T]) -> "Partitioned[T]":
        read = self.read
        return Partitioned(self.partitions, lambda chunk: function(read(chunk)))

    def numbered(self) -> "Partitioned[tuple[int, Block]]":
        read = self.read
        return Partitioned(self.partitions, lambda chunk: (chunk.number, read(chunk)))


def source_of(X: TableLike, read: Callable[..., Rows] = Rows.of, **beside: object) -> Source[Rows]:
    """What the user passed to ``fit``. ``read`` takes ``X`` and the vectors beside it, or one partition's share."""
    if is_dask(X):
        return Partitioned(Partitions(X, **beside), lambda chunk: read(chunk.X, **chunk.beside))
    return InMemory(read(X, **beside))
