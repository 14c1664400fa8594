"""Columns that together form one vector of counts, such as the words of a document.

    probs ~ Dirichlet(concentration)
    x     ~ Multinomial(sum(x), probs)

Everything is conditional on a row's total. A row with gaps is multinomial over its observed columns, given
their total. The work follows the non-zero counts, so a sparse matrix is never made dense.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from scipy import sparse
from scipy.special import gammaln

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites
from pgm.core.tables import Matrix

from ..blocks import bucket
from ..either import add_by
from .base import Density, Posterior, Scorer
from .categorical import Categorical, DirichletTable, log_of, normalized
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
    """A sparse matrix as padded coordinate lists, for a compiled program."""

    row: Array
    column: Array
    value: Array

    @classmethod
    def of(cls, matrix: Any) -> "Entries":
        coo = matrix.tocoo()
        return cls(*(np.pad(array, (0, bucket(coo.nnz) - coo.nnz)) for array in (coo.row, coo.col, coo.data)))

    def times(self, table: jax.Array, n_rows: int) -> jax.Array:
        """The matrix times ``table.T``. Padding is skipped, as the table may hold minus infinity."""
        terms = jnp.where(self.value[:, None] > 0, table.T[self.column], 0) * self.value[:, None]
        return jax.ops.segment_sum(terms, self.row, n_rows)


class CountRows(NamedTuple):
    """Count vectors split into what is observed and where the gaps are."""

    counts: Any
    gaps: Any  # only for rows with some count; the others say nothing
    totals: Array
    log_orderings: Array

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

    def program_input(self, x: Matrix) -> CountRows:
        rows = CountRows.of(x)
        return rows._replace(counts=Entries.of(rows.counts), gaps=Entries.of(rows.gaps))

    def log_density(self, values: Sites, x: CountRows) -> Array:
        probs, n_rows = values["probs"], len(x.totals)
        log_observed = jnp.log1p(-x.gaps.times(probs, n_rows))
        return x.log_orderings[:, None] + x.counts.times(log_of(probs), n_rows) - x.totals[:, None] * log_observed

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

    def log_base(self, x: Matrix) -> Array:
        return CountRows.of(x).log_orderings

    def moments(self, statistics: Any) -> Moments:
        """Only a column that is always 0 counts as constant: any other changes the shares of the rest."""
        totals = np.broadcast_to(statistics.counts.sum(1, keepdims=True), statistics.counts.shape)
        return Moments(totals, np.zeros(totals.shape), statistics.counts)

    def posterior(self, statistics: Any, priors: Priors, fixed: Sites) -> Posterior | None:
        table: Any = None if statistics.partial_rows.any() else super().posterior(statistics, priors, fixed)
        return table and DirichletCounts(table.concentration)

    def mle(self, statistics: Any, fixed: Sites) -> Any:
        return None if statistics.partial_rows.any() and not fixed else super().mle(statistics, fixed)

    def expected(self, values: Sites) -> Array:
        """A row with no count to go by has a Poisson total, whose mean is ``values["total"]``."""
        return values["total"] * values["probs"]

    def frozen(self, values: Sites) -> Any:
        return scipy.stats.poisson(self.expected(values))

    def simulate(self, values: Sites, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seen, share = self._seen(values["probs"], x)
        intensity = np.where(seen > 0, ratio(rng.standard_gamma(seen), share), values["total"])
        return rng.poisson(intensity * values["probs"] * np.isnan(x))

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        seen, share = self._seen(normalized(expected), x)
        return np.round(np.where(seen > 0, ratio(seen, share) * normalized(expected), expected))

    def _seen(self, probs: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.nansum(x, 1, keepdims=True), (probs * ~np.isnan(x)).sum(1, keepdims=True)


class DirichletCounts(DirichletTable):
    def predictive(self) -> tuple[Density, Sites]:
        return _DirichletMultinomial(), {"concentration": self.concentration}


class _DirichletMultinomial(Density):
    def scorer(self, values: Sites) -> Scorer:
        return _CompoundScorer(values["concentration"])


class _SparseScorer(Scorer):
    """A log density that is a term for each non-zero count plus a term for the row's total."""

    def __init__(self, table: np.ndarray) -> None:
        self.table, self.sums = np.ascontiguousarray(table.T), table.sum(1)
        self.cell_cost, self.row_cost = table.size, 16 * len(table)

    def entry_terms(self, counts: Any) -> np.ndarray:
        raise NotImplementedError

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def summed_entry_terms(self, counts: Any) -> np.ndarray:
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
    def __init__(self, probs: np.ndarray) -> None:
        super().__init__(probs)
        with np.errstate(divide="ignore"):
            self.logs = np.log(self.table)
        self.row_cost = len(probs)

    def entry_terms(self, counts: Any) -> np.ndarray:
        return counts.data[:, None] * self.logs[counts.indices]

    def summed_entry_terms(self, counts: Any) -> np.ndarray:
        return counts @ self.logs

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return -totals * np.log(observed)


class _CompoundScorer(_SparseScorer):
    def entry_terms(self, counts: Any) -> np.ndarray:
        concentration = self.table[counts.indices]
        return gammaln(concentration + counts.data[:, None]) - gammaln(concentration)

    def total_terms(self, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return gammaln(observed) - gammaln(observed + totals)


def _row_sums(matrix: Any, entries: np.ndarray) -> np.ndarray:
    """Add up, row by row, values that stand in the order of a CSR matrix's stored entries."""
    picker = sparse.csr_array(
        (np.ones(matrix.nnz), np.arange(matrix.nnz), matrix.indptr), (matrix.shape[0], matrix.nnz)
    )
    return picker @ entries
