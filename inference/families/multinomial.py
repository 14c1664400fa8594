"""Columns that together form one vector of counts, such as the words of a document.

    probs ~ Dirichlet(concentration)
    x     ~ Multinomial(sum(x), probs)

Everything is conditional on a row's total. A row with gaps is multinomial over its observed columns, given
their total. The work follows the non-zero counts, so a sparse matrix is never made dense.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from scipy import sparse
from scipy.special import gammaln

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix

from ..blocks import bucket
from ..either import add_by, log_of
from ..noise import Noise
from .base import Density, Scorer, Sums
from .categorical import Categorical, DirichletTable, normalized
from .roots import Frozen
from .statistics import Counts, Moments, Reader, Statistics, fade, placed, ratio, times_log


class TermCounts(Counts):
    """Beside each column's counts, the weight of all rows and of those with some columns missing."""

    rows: Array
    partial_rows: Array


class GapTotals(Statistics):
    """The total count of each group's rows, for each pattern of gaps. With the counts, it is sufficient.

    Pattern ``pattern[i]`` lacks the column ``column[i]``, and ``totals`` has shape (groups, patterns).
    """

    pattern: Array
    column: Array
    totals: Array

    @classmethod
    def of(cls, x: Matrix, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> "GapTotals":
        rows = CountRows.of(x)
        own = np.flatnonzero(np.diff(rows.gaps.indptr))
        totals = (groups[own] == np.arange(n_groups)[:, None]) * (weight * rows.totals)[own]
        gaps = rows.gaps[own].tocoo()
        return cls(gaps.row, gaps.col, totals)._distinct()

    def merge(self, other: "GapTotals") -> "GapTotals":
        pattern = np.append(self.pattern, other.pattern + self.totals.shape[1])
        totals = np.hstack([self.totals, other.totals])
        return GapTotals(pattern, np.append(self.column, other.column), totals)._distinct()

    def faded(self, factor: float) -> "GapTotals":
        return self.replace(totals=fade(self.totals, factor))

    def regrouped(self, places: np.ndarray, n_groups: int) -> "GapTotals":
        return self.replace(totals=placed(self.totals, (n_groups, self.totals.shape[1]), places))

    def padded(self) -> "GapTotals":
        """With patterns that no row has, so that a stream does not compile for each new one."""
        size, spare = bucket(len(self.pattern) + 1), self.totals.shape[1]
        extra, totals = (0, size - len(self.pattern)), np.pad(self.totals, [(0, 0), (0, size - spare)])
        return GapTotals(np.pad(self.pattern, extra, constant_values=spare), np.pad(self.column, extra), totals)

    def log_likelihood(self, probs: Array) -> Array:
        """What the first groups' rows gain over ``counts * log(probs)``, since their columns share less than 1."""
        unseen = add_by(probs[:, self.column], self.pattern, self.totals.shape[1])
        return -times_log(self.totals[: len(probs)], 1 - unseen).sum()

    def _distinct(self) -> "GapTotals":
        gaps = sparse.csr_array((np.ones(len(self.pattern)), (self.pattern, self.column)))
        gaps.sort_indices()
        keys = np.array([own.tobytes() for own in np.split(gaps.indices, gaps.indptr[1:-1])], dtype=object)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        kept = gaps[first].tocoo()
        return GapTotals(kept.row, kept.col, add_by(self.totals, which, len(first)))


class Entries(NamedTuple):
    """A sparse matrix as padded coordinate lists, for a kernel."""

    row: Array
    column: Array
    value: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Entries":
        coo = matrix.tocoo()
        return cls(*(np.pad(array, (0, bucket(coo.nnz) - coo.nnz)) for array in (coo.row, coo.col, coo.data)))

    def times(self, table: Array, n_rows: int) -> Array:
        """``table`` times the transposed matrix. Padding is skipped, as the table may hold minus infinity."""
        xp = namespace(table, self.value)
        return add_by(xp.where(self.value > 0, xp.take(table, self.column, 1), 0) * self.value, self.row, n_rows)


class CountCells(NamedTuple):
    """``CountRows`` as a kernel takes them."""

    counts: Entries
    gaps: Entries
    totals: Array
    log_orderings: Array


class CountRows(NamedTuple):
    """Count vectors split into what is observed and where the gaps are."""

    counts: sparse.csr_array
    gaps: sparse.csr_array  # only for rows with some count; the others say nothing
    totals: np.ndarray
    log_orderings: np.ndarray

    @classmethod
    def of(cls, x: Matrix) -> "CountRows":
        counts = sparse.csr_array(x, copy=True)
        gaps = sparse.csr_array((np.isnan(counts.data) * 1.0, counts.indices, counts.indptr), counts.shape, copy=True)
        counts.data[gaps.data > 0] = 0
        counts.eliminate_zeros()
        totals = counts.sum(1)
        gaps.data *= np.repeat(totals > 0, np.diff(gaps.indptr))
        gaps.eliminate_zeros()
        return cls(counts, gaps, totals, gammaln(totals + 1) - _row_sums(counts, gammaln(counts.data + 1)))


class Multinomial(Categorical):
    name = "multinomial"
    domain = "count"

    def cells(self, x: Matrix) -> CountCells:
        rows = CountRows.of(x)
        return CountCells(Entries.of(rows.counts), Entries.of(rows.gaps), rows.totals, rows.log_orderings)

    def log_density(self, values: Sites, cells: Any) -> Array:
        probs, n_rows = values["probs"], len(cells.totals)
        unseen = cells.gaps.times(probs, n_rows)
        log_observed = namespace(unseen).log1p(-unseen)
        return cells.log_orderings + cells.counts.times(log_of(probs), n_rows) - cells.totals * log_observed

    def sums(self, values: Sites, cells: Any, shares: Array, noise: Noise | None = None) -> Sums:
        entries, n_rows = cells.counts, len(cells.totals)
        partial = add_by(cells.gaps.value, cells.gaps.row, n_rows) > 0
        counts = add_by(shares[:, entries.row] * entries.value, entries.column, self.n_levels)
        return counts, shares.sum(1), (shares * partial).sum(1)

    def statistics(self, values: Sites, sums: Sums) -> TermCounts:
        return TermCounts(*sums)

    def scorer(self, values: Sites) -> Scorer:
        return _PlugInScorer(values["probs"])

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> TermCounts:
        x = read(slice(None))
        members = sparse.csr_array((weight, (groups, np.arange(len(groups)))), (n_groups, len(groups)))
        counts, partial = members @ x, np.zeros(len(groups))
        if np.isnan(counts.sum()):
            rows = CountRows.of(x)
            counts, partial = members @ rows.counts, np.diff(rows.gaps.indptr) > 0
        return TermCounts(counts.toarray() if sparse.issparse(counts) else counts, members.sum(1), members @ partial)

    def log_base(self, x: Matrix) -> np.ndarray:
        return CountRows.of(x).log_orderings

    def moments(self, collected: Counts) -> Moments:
        """Only a column that is always 0 counts as constant: any other changes the shares of the rest."""
        totals = np.broadcast_to(collected.counts.sum(1, keepdims=True), collected.counts.shape)
        return Moments(totals, np.zeros(totals.shape), collected.counts)

    def posterior(self, statistics: Any, priors: Priors, fixed: Sites) -> DirichletTable | None:
        return None if _has_gaps(statistics) else DirichletCounts.given(statistics.counts, priors["probs"])

    def mle(self, statistics: Any, fixed: Sites) -> Sites | None:
        return None if _has_gaps(statistics) and not fixed else super().mle(statistics, fixed)

    def expected(self, values: Sites) -> np.ndarray:
        """A row with no count to go by has a Poisson total, whose mean is ``values["total"]``."""
        return np.asarray(values["total"] * values["probs"])

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.poisson(self.expected(values))

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = {name: value[groups] for name, value in values.items()}
        seen, share = self._seen(values["probs"], x)
        intensity = np.where(seen > 0, ratio(rng.standard_gamma(seen), share), values["total"])
        return rng.poisson(intensity * values["probs"] * np.isnan(x))

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        seen, share = self._seen(normalized(expected), x)
        return np.round(np.where(seen > 0, ratio(seen, share) * normalized(expected), expected))

    def _seen(self, probs: Array, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.nansum(x, 1, keepdims=True), (probs * ~np.isnan(x)).sum(1, keepdims=True)


class DirichletCounts(DirichletTable):
    def predictive(self) -> tuple[Density, Sites]:
        return _DirichletMultinomial(), {"concentration": self.concentration}


class _DirichletMultinomial(Density):
    def scorer(self, values: Sites) -> Scorer:
        return _CompoundScorer(values["concentration"])


class _SparseScorer(Scorer):
    """A log density that is a term for each non-zero count plus a term for the row's total."""

    def __init__(self, table: Array) -> None:
        self.table, self.sums = np.ascontiguousarray(table.T), table.sum(1)
        self.cell_cost, self.row_cost = table.size, 16 * len(table)

    def entry_terms(self, counts: sparse.csr_array) -> np.ndarray:
        raise NotImplementedError

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def summed_entry_terms(self, counts: sparse.csr_array) -> np.ndarray:
        return _row_sums(counts, self.entry_terms(counts))

    def rows(self, x: Matrix) -> np.ndarray:
        rows = CountRows.of(x)
        return self.summed_entry_terms(rows.counts) + self._row_terms(rows)

    def cells(self, x: Matrix) -> np.ndarray:
        """The row's own term is shared out in proportion to the counts."""
        rows = CountRows.of(x)
        coo = rows.counts.tocoo()
        shared = (self._row_terms(rows)[coo.row].T * coo.data / rows.totals[coo.row]).T
        cells = np.zeros((x.shape[0], *self.table.shape[::-1]))
        cells[coo.row, :, coo.col] = self.entry_terms(rows.counts) + shared
        return cells

    def _row_terms(self, rows: CountRows) -> np.ndarray:
        observed = (self.sums - rows.gaps @ self.table).clip(min=1e-300)
        return rows.log_orderings[:, None] + self.total_terms(rows.totals[:, None], observed)


class _PlugInScorer(_SparseScorer):
    def __init__(self, probs: Array) -> None:
        super().__init__(probs)
        with np.errstate(divide="ignore"):
            self.logs = np.log(self.table)
        self.row_cost = len(probs)

    def entry_terms(self, counts: sparse.csr_array) -> np.ndarray:
        return counts.data[:, None] * self.logs[counts.indices]

    def summed_entry_terms(self, counts: sparse.csr_array) -> np.ndarray:
        return counts @ self.logs

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return -totals * np.log(observed)


class _CompoundScorer(_SparseScorer):
    def entry_terms(self, counts: sparse.csr_array) -> np.ndarray:
        concentration = self.table[counts.indices]
        return gammaln(concentration + counts.data[:, None]) - gammaln(concentration)

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return gammaln(observed) - gammaln(observed + totals)


def _has_gaps(statistics: TermCounts) -> bool:
    """Only statistics on the host can say. A kernel is entered once they have said no."""
    return isinstance(statistics.partial_rows, np.ndarray) and bool(statistics.partial_rows.any())


def _row_sums(matrix: sparse.csr_array, entries: np.ndarray) -> np.ndarray:
    """Add up, row by row, values that stand in the order of a CSR matrix's stored entries."""
    picker = sparse.csr_array(
        (np.ones(matrix.nnz), np.arange(matrix.nnz), matrix.indptr), (matrix.shape[0], matrix.nnz)
    )
    return picker @ entries
