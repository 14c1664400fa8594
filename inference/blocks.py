"""Stream rows through compiled kernels in blocks of one size, so that no row count compiles anew."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from pgm.core.precision import without_lock
from pgm.core.sources import Partitioned, Source
from pgm.core.tables import Matrix

from .model import Data

T = TypeVar("T")
_BLOCK_VALUES = 250_000  # 2 MB of float64, which stays in a core's cache
_SAMPLE_ROWS, _SAMPLE_CELLS = 16_384, 2_000_000
_PRODUCT_SIZE = 1_000_000  # multiplications, up to which OpenBLAS neither repacks a matrix nor wakes its threads


def block_rows(values_per_row: float) -> int:
    """The rows in a block: a power of two, so that similar costs share a kernel."""
    return int(2 ** np.clip(np.floor(np.log2(_BLOCK_VALUES / max(values_per_row, 1))), 4, 12))


def product_pieces(shape: tuple[int, ...], n_outputs: int) -> list[slice]:
    """A block's rows in pieces for thin matrix products, which BLAS then does faster than XLA."""
    n_rows, width = shape
    size = max(128, min(_PRODUCT_SIZE // (width * n_outputs), _BLOCK_VALUES // 4 // width))
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def bucket(n_rows: int) -> int:
    """The padded size of data that a sampler holds whole. Above 1024 rows it wastes at most a quarter."""
    octave = max(512, 1 << (n_rows - 1).bit_length())
    return octave if octave <= 1024 else -(-n_rows // (octave // 8)) * (octave // 8)


def pad(array: Matrix, n_rows: int) -> Matrix:
    """Repeat the last row, which every kernel can evaluate, up to ``n_rows``."""
    have = array.shape[0]
    return array if have == n_rows else array[np.minimum(np.arange(n_rows), have - 1)]


def pad_data(data: Data, n_rows: int) -> Data:
    """Rows of weight 0 up to ``n_rows``."""
    if len(data.weight) == n_rows:
        return data
    X, y = jax.tree.map(lambda array: pad(array, n_rows), (data.X, data.y))
    return Data(X, y, np.pad(data.weight, (0, n_rows - len(data.weight))))


def take(data: T, rows: Any) -> T:
    """Along the first axis of every array in a tree."""
    return jax.tree.map(lambda array: array[rows], data)


def sample_rows(rows: Source[Data], rng: np.random.Generator) -> Data:
    """A random sample, weighted up to stand for all rows, from one pass. Rows that are in memory are all taken."""
    if not isinstance(rows, Partitioned):
        return rows.fold(lambda data: data, lambda earlier, later: later)
    seed = int(rng.integers(2**63))

    def of_block(block: tuple[int, Data]) -> _Sample:
        number, data = block
        return _Sample(data, np.random.default_rng([seed, number]).random(len(data.weight)), data.weight.sum()).cut()

    sample, _, total = rows.numbered().fold(of_block, _Sample.merge)
    return sample._replace(weight=sample.weight * (total / sample.weight.sum()))


class _Sample(NamedTuple):
    """The rows whose random ``keys`` are smallest, and the weight of all."""

    rows: Data
    keys: np.ndarray
    total: float

    def merge(self, later: "_Sample") -> "_Sample":
        rows, keys = jax.tree.map(lambda *both: np.concatenate(both), self[:2], later[:2])
        return _Sample(rows, keys, self.total + later.total).cut()

    def cut(self) -> "_Sample":
        size = int(np.clip(_SAMPLE_CELLS // self.rows.X.shape[1], 256, _SAMPLE_ROWS))
        if len(self.keys) <= size:
            return self
        kept = np.sort(np.argpartition(self.keys, size)[:size])
        return _Sample(take(self.rows, kept), self.keys[kept], self.total)


def in_threads(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """``map`` on a few threads, for a function that runs kernels which are already traced."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(cores, len(items)) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(min(cores, len(items), 8))
    try:
        yield from pool.map(without_lock(function), items)
    finally:
        pool.shutdown(cancel_futures=True)


def stream(function: Callable[[slice], T], n_rows: int, size: int) -> Iterator[T]:
    """``function`` of each block of rows, in order. The first runs alone, as it may trace a program."""
    blocks = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    yield function(blocks[0])
    yield from in_threads(function, blocks[1:])


def join_blocks(function: Callable[[slice], Any], n_rows: int, size: int) -> np.ndarray:
    """A function's answers for each block of rows, written into one array as they come. Surplus rows are cut."""
    joined: list[np.ndarray] = []

    def fill(rows: slice) -> None:
        block = np.asarray(function(rows))
        if not joined:
            joined.append(np.empty((n_rows, *block.shape[1:]), block.dtype))
        joined[0][rows] = block[: rows.stop - rows.start]

    for _ in stream(fill, n_rows, size):
        pass
    return joined[0]


def map_rows(function: Callable[..., Any], *arrays: Matrix, size: int) -> np.ndarray:
    """Join a function's rows over padded blocks of its arguments."""
    return join_blocks(lambda rows: function(*(pad(array[rows], size) for array in arrays)), arrays[0].shape[0], size)
