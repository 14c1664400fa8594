"""Recognising a fit's training rows without keeping them, as leave-one-out must."""

import functools
import numbers
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pgm.core.records import Record
from pgm.core.tables import dense
from pgm.inference import Data, stream

from .estimator import Encoding

_MOST_CELLS = 2_000_000  # above this, a checksum of every column would be a large part of a closed-form fit
_BLOCK_CELLS = 262_144
_FEWEST_SAMPLED, _MOST_SAMPLED = 16, 1024  # rows
_NARROW = 24  # columns
_WEIGHT_UNIT = 2**16  # steps to which a weight of 1 is rounded
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(Record):
    """Checksums that ignore the rows' order, and add up over batches whatever their classes and levels.

    ``outer`` covers each row's response with its first and last column. ``whole`` covers all its columns, and is
    ``None`` if some batch was large. ``sampled`` then has a short checksum of all columns for some of the large
    batches' rows, each of which must be found again, wherever it now stands. ``weighed`` is ``outer`` with each row's
    term times its weight. It is ``None`` where that is not known: after forgetting, and in older files.
    """

    n_rows: int = 0
    weighted: bool = False
    outer: int = 0
    whole: int | None = 0
    sampled: tuple[int, ...] = ()
    weighed: int | None = None

    @classmethod
    def of(cls, encoding: Encoding, data: Data) -> "Fingerprint":
        (n_rows, width), hasher = data.X.shape, _Hasher(encoding, data)
        weighted = bool((data.weight != 1).any())
        weighed = hasher.weighed() if weighted else None
        if n_rows * width > _MOST_CELLS:
            count = min(n_rows, np.clip(_BLOCK_CELLS // width, _FEWEST_SAMPLED, _MOST_SAMPLED))
            sampled = np.unique(hasher.by_row(np.arange(count) * n_rows // count))
            # A few discrete columns have so few combinations that any sample would be found in any table.
            if len(sampled) == count or width > _NARROW:
                return cls(n_rows, weighted, hasher.outer(), None, tuple(sampled.tolist()), weighed)
        return cls(n_rows, weighted, *hasher.outer_and_whole(), weighed=weighed)

    def merge(self, other: "Fingerprint") -> "Fingerprint":
        whole = None if self.whole is None or other.whole is None else (self.whole + other.whole) % 2**63
        outer, sampled = (self.outer + other.outer) % 2**63, sorted({*self.sampled, *other.sampled})[:_MOST_SAMPLED]
        weighted, first, second = self.weighted or other.weighted, self._weights, other._weights
        weighed = None if not weighted or first is None or second is None else (first + second) % 2**63
        return Fingerprint(self.n_rows + other.n_rows, weighted, outer, whole, tuple(sampled), weighed)

    @property
    def _weights(self) -> int | None:
        return self.weighed if self.weighted else self.outer * _WEIGHT_UNIT % 2**63

    def has_weights(self, encoding: Encoding, data: Data) -> bool:
        """Whether rows that match also have the weights that they had. Where those are not known, any will do."""
        is_weighted = bool((data.weight != 1).any())
        if is_weighted and self.weighted and self.weighed is not None:
            return _Hasher(encoding, data).weighed() == self.weighed
        return is_weighted == self.weighted

    def matches(self, encoding: Encoding, data: Data) -> bool:
        """Whether these are the rows, whatever their weights."""
        if len(data.weight) != self.n_rows:
            return False
        hasher = _Hasher(encoding, data)
        if self.whole is not None:
            return hasher.outer_and_whole()[1] == self.whole
        return hasher.outer() == self.outer and bool(np.isin(self.sampled, hasher.every_row()).all())


class _Hasher:
    """A code stands for its level or class, since a later batch may renumber those."""

    def __init__(self, encoding: Encoding, data: Data) -> None:
        self.X, self.y, (self.n_rows, self.width) = data.X, data.y, data.X.shape
        self.weight = data.weight
        self.levels = levels = encoding.coded_levels  # a closure over self would keep the rows until a collection
        self.classes = None if encoding.classes is None else _stand_ins(encoding.classes)
        self.stand_ins = functools.cache(lambda j: _stand_ins(levels[j]))
        self.ends = slice(None, None, max(self.width - 1, 1))

    def outer(self) -> int:
        return sum(self._blocks(lambda rows: _total(self._cells(rows, self.ends)), 2)) % 2**63

    def weighed(self) -> int:
        steps = np.rint(self.weight * _WEIGHT_UNIT % 2**63).astype(np.uint64)
        return sum(self._blocks(lambda rows: _total(self._cells(rows, self.ends), steps[rows]), 2)) % 2**63

    def outer_and_whole(self) -> tuple[int, int]:
        def of_block(rows: slice) -> tuple[int, int]:
            cells = self._cells(rows, slice(None))
            return _total(np.vstack([cells[: self.width][self.ends], cells[self.width :]])), _total(cells)

        outer, whole = zip(*self._blocks(of_block, self.width), strict=True)
        return sum(outer) % 2**63, sum(whole) % 2**63

    def every_row(self) -> np.ndarray:
        cells_a_row = self.width if isinstance(self.X, np.ndarray) else self.X.nnz // self.n_rows + len(self.levels)
        return np.concatenate(list(self._blocks(self.by_row, cells_a_row + 1)))

    def by_row(self, rows: Any) -> np.ndarray:
        """32 bits for each row. A 0 adds nothing, so a sparse table costs only what it stores."""
        is_dense = isinstance(self.X, np.ndarray)
        columns = np.arange(self.width) if is_dense else np.array(sorted(self.levels), int)
        cells = self._cells(rows, slice(None) if is_dense else columns)
        sums = _weighed(cells, np.append(columns, self.width + np.arange(len(cells) - len(columns)))[:, None]).sum(0)
        if not is_dense:
            stored = self.X[rows].tocoo()
            stored.sum_duplicates()
            rest = ~np.isin(stored.col, columns)
            np.add.at(sums, stored.row[rest], _weighed(_bits(stored.data[rest].astype(float)), stored.col[rest]))
        return _scrambled(sums).astype(np.uint32)

    def _cells(self, rows: Any, columns: Any) -> np.ndarray:
        """The bits of these columns and then of the response, shape (columns, rows)."""
        y = None if self.y is None else self.y[rows]
        response = [] if y is None else [y.T if self.classes is None else self.classes[y]]
        values = np.vstack([np.ascontiguousarray(dense(self.X[rows][:, columns]).T), *response], dtype=float)
        for i, j in enumerate(np.arange(self.width)[columns].tolist() if self.levels else ()):
            if j in self.levels:
                values[i] = self.stand_ins(j)[np.nan_to_num(values[i], nan=-1).astype(int)]
        return _bits(values)

    def _blocks(self, function: Callable[[slice], Any], cells_a_row: int) -> Iterator[Any]:
        return stream(function, self.n_rows, max(1, _BLOCK_CELLS // max(1, cells_a_row)))


def _stand_ins(labels: Iterable[Any]) -> np.ndarray:
    """A number for each label, and then one for a gap."""
    own = (label if isinstance(label, numbers.Real) else zlib.crc32(ascii(str(label)).encode()) for label in labels)
    return np.array([*own, np.nan], float)


def _bits(values: np.ndarray) -> np.ndarray:
    """One pattern for all zeros, and one for NaNs. It overwrites ``values``."""
    return _scrambled(np.fmin(values + 0.0, np.inf, out=values).view(np.uint64))


def _weighed(cells: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cells * (2 * places.astype(np.uint64) + np.uint64(1))


def _total(cells: np.ndarray, times: np.ndarray | None = None) -> int:
    by_row = _scrambled(_weighed(cells, np.arange(len(cells))[:, None]).sum(0))
    return int((by_row if times is None else by_row * times).sum())


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """Every bit affects the low ones, which are all 0 in a small whole number."""
    bits = (bits ^ bits >> np.uint64(32)) * _ODD
    return bits ^ bits >> np.uint64(29)
