"""Recognising a fit's training rows without keeping them, as leave-one-out must."""

import numbers
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from pgm.core.records import Record
from pgm.core.tables import dense
from pgm.inference import Data, stream

from ..base import Encoding

_MOST_CELLS = 2_000_000  # above this, a checksum of every column would be a large part of a closed-form fit
_BLOCK_CELLS = 262_144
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
        whole = _checksum(encoding, data, whole=True) if n_rows * width <= _MOST_CELLS else None
        return cls(n_rows, bool((data.weight != 1).any()), _checksum(encoding, data, whole=False), whole)

    def merge(self, other: "Fingerprint") -> "Fingerprint":
        whole = None if self.whole is None or other.whole is None else (self.whole + other.whole) % 2**63
        outer = (self.outer + other.outer) % 2**63
        return Fingerprint(self.n_rows + other.n_rows, self.weighted or other.weighted, outer, whole)

    def matches(self, encoding: Encoding, data: Data) -> bool:
        """Whether these are the rows, whatever their weights."""
        checksum = _checksum(encoding, data, whole=self.whole is not None)
        return (len(data.weight), checksum) == (self.n_rows, self.outer if self.whole is None else self.whole)


def _checksum(encoding: Encoding, data: Data, whole: bool) -> int:
    """A code stands for its level or class, since a later batch may renumber those."""
    n_rows, width = data.X.shape
    columns = range(0, width, 1 if whole else max(width - 1, 1))
    levels = encoding.schema.levels if encoding.design is None else {}
    coded = {i: _stand_ins(levels[j]) for i, j in enumerate(columns) if j in levels}
    classes = None if encoding.classes is None else _stand_ins(encoding.classes)

    def of_block(rows: slice) -> int:
        response = [] if data.y is None else [data.y[rows].T if classes is None else classes[data.y[rows]]]
        values = np.vstack([np.ascontiguousarray(dense(data.X[rows, :: columns.step]).T), *response], dtype=float)
        for i, own in coded.items():
            values[i] = own[np.nan_to_num(values[i], nan=-1).astype(int)]
        bits = np.fmin(values + 0.0, np.inf, out=values).view(np.uint64)  # one pattern for all zeros, and one for NaNs
        places = np.arange(1, 2 * len(bits), 2, dtype=np.uint64)[:, None]
        return int(_scrambled((_scrambled(bits) * places).sum(0)).sum())

    return sum(stream(of_block, n_rows, max(1, _BLOCK_CELLS // len(columns)))) % 2**63


def _stand_ins(labels: Iterable[Any]) -> np.ndarray:
    """A number for each label, and then one for a gap."""
    own = (label if isinstance(label, numbers.Real) else zlib.crc32(ascii(str(label)).encode()) for label in labels)
    return np.array([*own, np.nan], float)


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """Every bit affects the low ones, which are all 0 in a small whole number."""
    bits = (bits ^ bits >> np.uint64(32)) * _ODD
    return bits ^ bits >> np.uint64(29)
