"""The features of a regression: numbers as they are, text as indicators, and marked gaps."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
from scipy import sparse

from pgm.core.dates import term_name
from pgm.core.memory import check_fits
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.core.tables import Matrix, dense, is_sparse
from pgm.core.wording import Message

NUMBER, GAP = -1, -2
_MANY_LEVELS = 256  # features beyond the table's columns, from which a sparse matrix is quicker
_NO_ROWS = 1e-12  # a share of the rows that rounding alone could give
_FEWER = "Drop or group the levels, or make the gap a level of its own."
M = TypeVar("M", np.ndarray, sparse.csr_array)
_TOO_WIDE = Message("Keep fewer columns, or use NaiveBayes(families='multinomial'), which stays sparse.", "too wide")


class Design(Record):
    """The map from an encoded table to features. Each attribute has one entry a feature.

    Attributes
    ----------
    names : tuple
        A number keeps its column's name; indicators read ``sex[male]`` and ``age[missing]``.
    sources : ndarray of int
        The table column it comes from.
    codes : ndarray of int
        The level that it indicates, -1 for the number itself, or -2 for a gap.
    fill : ndarray or None
        Its training mean, which stands in for an unknown value. ``None`` if there can be none.
    binary : ndarray of bool or None
        Whether it was 0 or 1 in every training row. ``None`` until the rows are read, and in older files.
    """

    names: tuple[Hashable, ...]
    sources: np.ndarray
    codes: np.ndarray
    fill: np.ndarray | None
    binary: np.ndarray | None = None

    @classmethod
    def blank(cls, schema: Schema, has_gaps: np.ndarray, every_level: bool) -> "Design":
        """The features of a table in which these columns have gaps, with nothing yet to fill them."""
        features: list[tuple[Hashable, int, int]] = []
        for j, name in enumerate(schema.names):
            if j in schema.levels:
                levels = enumerate(schema.levels[j])
                features += [(f"{name}[{level}]", j, code) for code, level in levels if code or every_level]
            else:
                features.append((term_name(name, schema.dtypes.get(j)), j, NUMBER))
            if has_gaps[j]:
                features.append((f"{name}[missing]", j, GAP))
        names, sources, codes = ([feature[i] for feature in features] for i in range(3))
        return cls(unique_names(names), np.array(sources, int), np.array(codes, int), None)

    @property
    def is_indicator(self) -> np.ndarray:
        return self.codes != NUMBER

    @property
    def marks_gap(self) -> np.ndarray:
        return self.codes == GAP

    @property
    def gap_marker(self) -> np.ndarray:
        """For each feature, the one that marks where it was filled, or -1."""
        last = np.searchsorted(self.sources, self.sources, side="right") - 1
        return np.where(self.marks_gap[last] & ~self.marks_gap, last, -1)

    @property
    def references(self) -> np.ndarray:
        """For a design without each column's first level: where that has no rows, the first level that has some."""
        found = np.zeros(len(self.names), bool)
        if self.fill is not None:
            shares = np.where(self.codes > 0, self.fill, 0)
            for j in np.flatnonzero(np.bincount(self.sources, shares) > 1 - _NO_ROWS):
                found[np.argmax((self.sources == j) & (shares > 0))] = True
        return found

    def places_in(self, wider: "Design") -> np.ndarray:
        """The position of each feature in a design that marks the gaps of more columns."""
        return np.flatnonzero(~wider.marks_gap | np.isin(wider.sources, self.sources[self.marks_gap]))

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Features of shape (rows, features)."""
        return X if self.fill is None else self.filled(self._expanded(X))

    def stored(self, X: np.ndarray) -> Matrix:
        """``apply``, but sparse if most features are the indicators of levels."""
        return self.filled(self._sparse(X)) if self._is_mostly_levels(X) else self.apply(X)

    def filled(self, expanded: M) -> M:
        """In place. Columns after the features are left alone."""
        if self.fill is not None and isinstance(expanded, np.ndarray):
            np.copyto(expanded[:, : len(self.fill)], self.fill, where=np.isnan(expanded[:, : len(self.fill)]))
        elif self.fill is not None:
            gaps = np.isnan(expanded.data)
            expanded.data[gaps] = self.fill[expanded.indices[gaps]]
        return expanded

    def _is_mostly_levels(self, X: np.ndarray) -> bool:
        return len(self.names) > 4 * X.shape[1] + _MANY_LEVELS

    def _sparse(self, X: np.ndarray) -> sparse.csr_array:
        """As ``_expanded``."""
        blocks = []
        for j, column in enumerate(X.T):
            codes, gaps = self.codes[self.sources == j], np.isnan(column)[:, None]
            if len(levels := codes[codes >= 0]):
                check_fits(4 * int(gaps.sum()) * len(levels), f"The filled gaps of {len(levels)} levels", _FEWER)
                rows = np.flatnonzero(column >= levels[0])
                cells = np.ones(len(rows)), (rows, column[rows].astype(int) - levels[0])
                unknown = sparse.csr_array(gaps) @ sparse.csr_array(np.full((1, len(levels)), np.nan))
                blocks.append(sparse.csr_array(cells, (len(X), len(levels))) + unknown)
            blocks += [sparse.csr_array(column[:, None] if code == NUMBER else gaps) for code in codes[codes < 0]]
        return sparse.hstack(blocks, "csr", float)

    def _expanded(self, X: np.ndarray) -> np.ndarray:
        """The features, with NaN where they are unknown."""
        if len(self.names) > X.shape[1]:
            widest = self.names[np.searchsorted(self.sources, np.bincount(self.sources).argmax())]
            remedy = f"Drop or group the levels of the column behind {widest!r}, which has the most."
            check_fits(2 * len(X) * len(self.names), f"{len(self.names)} features of {len(X)} rows", remedy)
        if self._is_mostly_levels(X):
            return self._sparse(X).toarray()
        expanded = np.take(X, self.sources, axis=1)
        for i in np.flatnonzero(self.is_indicator):
            gaps = np.isnan(expanded[:, i])
            expanded[:, i] = gaps if self.codes[i] == GAP else np.where(gaps, np.nan, expanded[:, i] == self.codes[i])
        return expanded


def unique_names(names: Iterable[Hashable], taken: Iterable[str] = ()) -> tuple[Hashable, ...]:
    """The names, with an underscore added to any that is already in use."""
    used, unique = set(taken), []
    for name in names:
        while str(name) in used:
            name = f"{name}_"
        used.add(str(name))
        unique.append(name)
    return tuple(unique)


def densified(X: Matrix) -> np.ndarray:
    if is_sparse(X):
        check_fits(X.shape[0] * X.shape[1], f"A dense copy of this {X.shape[0]} x {X.shape[1]} matrix", _TOO_WIDE)
    return dense(X)
