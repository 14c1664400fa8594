"""Wide sparse matrices under families of independent columns. The work follows the stored cells."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from pgm.core.records import Array, Sites
from pgm.core.tables import Matrix, is_sparse

from ..blocks import block_rows, map_rows
from ..either import add_by
from .statistics import Moments, ratio

LEAST_WIDTH = 1024  # below it, dense blocks are as quick
_MOST_AT_ZERO = 1e6  # of a log density that is added and taken away again

CellScorer = Callable[[Sites, np.ndarray], Array]  # parameters (groups, columns) and one row, to (1, groups, columns)


def is_wide_and_sparse(X: Matrix) -> bool:
    return is_sparse(X) and X.shape[1] >= LEAST_WIDTH


@np.errstate(over="ignore", invalid="ignore")  # callers refuse statistics that overflowed
def sparse_moments(X: sparse.csr_array, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Moments:
    """Those of the stored cells, merged with those of the zeros."""
    shape, lengths = (n_groups, X.shape[1]), np.diff(X.indptr)
    cells, weights = np.repeat(groups.astype(np.int64) * shape[1], lengths) + X.indices, np.repeat(weight, lengths)

    def summed(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)

    has_zeros = summed(None) < np.bincount(groups, minlength=n_groups)[:, None]
    zeros = has_zeros * np.maximum(np.bincount(groups, weight, n_groups)[:, None] - summed(weights), 0)
    seen = ~np.isnan(X.data) & (weights > 0)
    cells, weights, values = cells[seen], weights[seen], X.data[seen]
    count, mean = summed(weights), np.zeros(shape)
    mean.flat[cells] = values  # so that a constant column has exactly its value
    for _ in range(2):
        mean += ratio(summed(weights * (values - mean.take(cells))), count)
    stored = Moments(count, mean, summed(weights * (values - mean.take(cells)) ** 2))
    return stored.merge(Moments(zeros, np.zeros(shape), np.zeros(shape)))


class SparseScores:
    """A row's log density is that of a row of zeros, changed by each stored cell.

    Columns in which 0 is impossible, or nearly so, would cancel, and are scored in every row instead.
    """

    def __init__(self, score: CellScorer, values: Sites, width: int) -> None:
        self.score, self.values = score, values
        at_zero = np.asarray(score(values, np.zeros((1, width))))[0]
        is_tame = (abs(at_zero) < _MOST_AT_ZERO).all(0)
        self.at_zero, self.is_tame, self.wild = np.where(is_tame, at_zero, 0), is_tame, np.flatnonzero(~is_tame)
        self.of_zeros = self.at_zero.sum(1)

    def rows(self, X: sparse.csr_array) -> np.ndarray:
        """Shape (rows, groups)."""
        stored, scores = X.tocoo(), np.tile(self.of_zeros, (X.shape[0], 1))
        tame = self.is_tame[stored.col]
        self._add(scores, stored.row[tame], stored.col[tame], stored.data[tame])
        for start in range(0, len(self.wild), 64):
            columns = self.wild[start : start + 64]
            row, j = np.indices((X.shape[0], len(columns))).reshape(2, -1)
            self._add(scores, row, columns[j], X[:, columns].toarray().ravel())
        return scores

    def _add(self, scores: np.ndarray, rows: np.ndarray, columns: np.ndarray, x: np.ndarray) -> None:
        def changes(columns: np.ndarray, x: np.ndarray) -> np.ndarray:
            own: Sites = {name: np.take(value, columns, 1) for name, value in self.values.items()}
            return (np.asarray(self.score(own, x[None]))[0] - self.at_zero.take(columns, 1)).T

        size = block_rows(max(map(len, self.values.values())))
        for start in range(0, len(x), 16 * size):
            some = slice(start, start + 16 * size)
            found = map_rows(changes, columns[some], x[some], size=size)
            scores += np.asarray(add_by(found.T, rows[some], len(scores))).T
