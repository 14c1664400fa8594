"""Recognising a fit's training rows without keeping them, as leave-one-out must."""

import numbers
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from pgm.core.records import Record
from pgm.core.tables import dense
from pgm.inference import Data, is_small, stream

from ..base import Encoding

_MOST_CELLS = 2_000_000  # above this, a checksum of every column would be a large part of a closed-form fit
_BLOCK_CELLS = 65_536
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(Record):
    """Checksums that ignore the rows' order, and add up over batches whatever their classes and levels.

    ``outer`` covers each row's response with its first and last column. ``whole`` covers all its columns, and is
    ``None`` if some batch was large.
    """

    n_rows: int = 0
    weighted: bool = False
    outer: int = 0
    whole: int | None = 0

    @classmethod
    def of(cls, encoding: Encoding, data: Data) -> "Fingerprint":
        n_rows, width = data.X.shape
        whole = _checksum(encoding, data, np.arange(width)) if n_rows * width <= _MOST_CELLS else None
        return cls(n_rows, bool((data.weight != 1).any()), _checksum(encoding, data, np.array([0, width - 1])), whole)

    def merge(self, other: "Fingerprint") -> "Fingerprint":
        whole = None if self.whole is None or other.whole is None else (self.whole + other.whole) % 2**63
        outer = (self.outer + other.outer) % 2**63
        return Fingerprint(self.n_rows + other.n_rows, self.weighted or other.weighted, outer, whole)

    def matches(self, encoding: Encoding, data: Data) -> bool:
        """Whether these are the rows, whatever their weights."""
        n_rows, width = data.X.shape
        checksum, columns = (self.outer, [0, width - 1]) if self.whole is None else (self.whole, range(width))
        return n_rows == self.n_rows and _checksum(encoding, data, np.array(columns)) == checksum


def _checksum(encoding: Encoding, data: Data, columns: np.ndarray) -> int:
    """A code stands for its level or class, since a later batch may renumber those."""
    levels = encoding.schema.levels if encoding.design is None else {}
    coded = {i: _stand_ins(levels[j]) for i, j in enumerate(columns.tolist()) if j in levels}
    classes = None if encoding.classes is None else _stand_ins(encoding.classes)

    def of_block(rows: slice) -> int:
        values = dense(data.X[rows][:, columns]) + 0.0  # a copy, without minus zero
        for i, own in coded.items():
            values[:, i] = own[np.nan_to_num(values[:, i], nan=-1).astype(int)]
        if data.y is not None:
            values = np.column_stack([values, data.y[rows] if classes is None else classes[data.y[rows]]])
        values[np.isnan(values)] = np.inf  # NaN has many bit patterns
        places = np.arange(1, 2 * values.shape[1], 2, dtype=np.uint64)
        return int(_scrambled(_scrambled(values.view(np.uint64)) @ places).sum())

    n_rows = len(data.weight)
    size = n_rows if is_small(n_rows * len(columns)) else max(1, _BLOCK_CELLS // len(columns))
    return sum(stream(of_block, n_rows, size)) % 2**63


def _stand_ins(labels: Iterable[Any]) -> np.ndarray:
    """A number for each label, and then one for a gap."""
    own = (label if isinstance(label, numbers.Real) else zlib.crc32(ascii(str(label)).encode()) for label in labels)
    return np.array([*own, np.nan], float)


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """Every bit affects the low ones, which are all 0 in a small whole number."""
    bits = (bits ^ bits >> np.uint64(32)) * _ODD
    return bits ^ bits >> np.uint64(29)
