"""The precision of all group effects, as blocks on its non-zero cells: its factor, solutions and selected inverse.

Terms that are nested in one another are eliminated first, from the finest up. Each is block-diagonal when its turn
comes and fills no new cell, so they cost time linear in the rows. Only the terms that cross them form a dense matrix.

A term's effects have shape (levels, width). Its width counts every column for every output, output by output.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from pgm.core.memory import check_fits
from pgm.core.wording import Message

from ..blocks import in_threads

Blocks = dict[tuple[int, int], np.ndarray]  # for a pair of terms, shape (cells, width, width)

_PIECE, _FEWEST_LEVELS = 2**19, 256  # values and levels in a dense piece of a sparse matrix
_DENSE = 0.1  # the share of non-zero entries above which BLAS beats a sparse product


class Term(NamedTuple):
    """``values`` has shape (columns, rows). Every level has rows."""

    level: np.ndarray
    values: np.ndarray
    n_levels: int


class Cells(NamedTuple):
    """The pairs of levels that share a row, in sorted order, with one ``row`` of each."""

    of_row: np.ndarray
    row: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, first: Term, second: Term) -> "Cells":
        keys, of_row = np.arange(first.n_levels), first.level
        if first is not second:
            keys, of_row = np.unique(first.level * second.n_levels + second.level, return_inverse=True)
        row = np.empty(len(keys), int)
        row[of_row] = np.arange(len(of_row))
        return cls(of_row, row, first.level[row], second.level[row])


class Pattern(NamedTuple):
    """Where the precision is not zero. ``cells`` has each pair of terms once, in the order of elimination."""

    terms: Sequence[Term]
    n_outputs: int
    nested: list[int]
    crossed: dict[int, slice]  # each term's part of the dense matrix
    cells: dict[tuple[int, int], Cells]

    @classmethod
    def of(cls, terms: Sequence[Term], n_outputs: int) -> "Pattern":
        finest_first = sorted(range(len(terms)), key=lambda s: -terms[s].n_levels)
        pairs = itertools.combinations_with_replacement(finest_first, 2)
        cells = {(s, t): Cells.of(terms[s], terms[t]) for s, t in pairs}
        sizes = [term.n_levels * len(term.values) * n_outputs for term in terms]
        chains: list[list[int]] = [[]]
        for t in finest_first:
            within = [own for own in chains if not own or len(cells[own[-1], t].row) == terms[own[-1]].n_levels]
            chains.append([*max(within, key=lambda own: sum(sizes[s] for s in own)), t])
        nested = max(chains, key=lambda own: sum(sizes[s] for s in own))
        others = [s for s in finest_first if s not in nested]
        ends = np.cumsum([0, *(sizes[s] for s in others)]).tolist()
        what = f"The dense factor of {ends[-1]:,} crossed group effects"
        check_fits(2 * ends[-1] ** 2, what, Message("Use {@method='mcmc'}, which needs none, or drop a group term."))
        pairs = itertools.combinations_with_replacement(nested + others, 2)
        cells = {(s, t): cells.get((s, t)) or Cells.of(terms[s], terms[t]) for s, t in pairs}
        return cls(terms, n_outputs, nested, dict(zip(others, map(slice, ends, ends[1:]), strict=True)), cells)

    @property
    def n_crossed(self) -> int:
        return max((part.stop for part in self.crossed.values()), default=0)

    def width(self, s: int) -> int:
        return self.n_outputs * len(self.terms[s].values)

    def after(self, s: int) -> list[int]:
        return [t for first, t in self.cells if first == s != t]

    def spread(self, effects: Sequence[np.ndarray]) -> np.ndarray | float:
        """What the effects add to the predictor, shape (outputs, rows)."""
        return sum(
            (own.T.take(term.level, 1).reshape(self.n_outputs, *term.values.shape) * term.values).sum(1)
            for term, own in zip(self.terms, effects, strict=True)
        )

    def gather(self, slope: np.ndarray) -> list[np.ndarray]:
        """The transpose of ``spread``."""
        return [
            np.column_stack([np.bincount(index, own * column, n_levels) for own in slope for column in values])
            for index, values, n_levels in self.terms
        ]

    def products(self, weights: np.ndarray) -> Blocks:
        """``Z' W Z``, for weights of shape (outputs, outputs, rows)."""
        blocks = {}
        for (s, t), cells in self.cells.items():
            block = blocks[s, t] = np.empty((len(cells.row), self.width(s), self.width(t)))
            for i, j, outputs, product in self._entries(s, t):
                block[:, i, j] = np.bincount(cells.of_row, weights[outputs] * product)
        return blocks

    def row_variances(self, covariance: Blocks) -> np.ndarray:
        """Of what the effects add to each row's predictor, shape (outputs, outputs, rows)."""
        half = np.zeros((self.n_outputs, self.n_outputs, len(self.terms[0].level)))
        for (s, t), block in covariance.items():
            for i, j, outputs, product in self._entries(s, t):
                half[outputs] += (block[:, i, j] / (1 + (s == t)))[self.cells[s, t].of_row] * product
        return half + half.swapaxes(0, 1)

    def _entries(self, s: int, t: int) -> Iterator[tuple[int, int, tuple[int, int], np.ndarray]]:
        """Each entry of a block, with its pair of outputs and the rows' product of its two columns."""
        first, second = self.terms[s].values, self.terms[t].values
        for a, b in np.ndindex(len(first), len(second)):
            product = first[a] * second[b]
            for k, m in np.ndindex(self.n_outputs, self.n_outputs):
                yield k * len(first) + a, m * len(second) + b, (k, m), product

    def within(self, inner: tuple[int, int], outer: tuple[int, int]) -> np.ndarray:
        """For each cell of one pair, the cell of a coarser pair that holds it."""
        return self.cells[outer].of_row[self.cells[inner].row]

    def columns(self, t: int, levels: np.ndarray) -> np.ndarray:
        """Where some levels of a crossed term lie in the dense matrix, shape (levels, 1, width)."""
        return self.crossed[t].start + levels[:, None, None] * self.width(t) + np.arange(self.width(t))

    def dense_cells(self) -> Iterator[tuple[tuple[int, int], tuple[np.ndarray, np.ndarray]]]:
        """Each pair of crossed terms, and the index of its blocks in the dense matrix."""
        for (s, t), cells in self.cells.items():
            if s in self.crossed:
                yield (s, t), (self.columns(s, cells.first).mT, self.columns(t, cells.second))

    def sparse(self, s: int, t: int, block: np.ndarray) -> scipy.sparse.csr_array:
        cells, n_levels = self.cells[s, t], self.terms[s].n_levels
        starts = np.searchsorted(cells.first, np.arange(n_levels + 1))
        shape = n_levels * self.width(s), self.terms[t].n_levels * self.width(t)
        return scipy.sparse.bsr_array((block, cells.second, starts), shape).tocsr()


class Factor(NamedTuple):
    """A block Cholesky factor. For a nested term it has the inverse root of each ``pivot``, and the ``links`` that
    remain to later terms after multiplying by it, which ``matrices`` holds once more for products.
    """

    pattern: Pattern
    pivots: dict[int, np.ndarray]
    links: Blocks
    matrices: dict[tuple[int, int], scipy.sparse.csr_array]
    dense: np.ndarray
    log_determinant: float

    @classmethod
    def of(cls, pattern: Pattern, blocks: Blocks) -> "Factor":
        """Of the identity plus ``blocks``. It raises ``LinAlgError`` unless that is positive definite."""
        blocks = {(s, t): block + np.eye(block.shape[1]) if s == t else block for (s, t), block in blocks.items()}
        dense = np.zeros((pattern.n_crossed,) * 2)
        for pair, index in pattern.dense_cells():
            dense[index] = blocks[pair]
        factor, diagonals = cls(pattern, {}, {}, {}, dense, 0.0), []
        for s in pattern.nested:
            root = np.linalg.cholesky(blocks[s, s])
            diagonals.append(root.diagonal(0, 1, 2))
            factor._eliminate(s, np.linalg.inv(root), blocks)
        dense = scipy.linalg.cho_factor(dense.T, lower=True, overwrite_a=True, check_finite=False)[0]
        log_determinant = 2 * sum(np.log(own).sum() for own in [*diagonals, dense.diagonal()])
        return factor._replace(dense=dense, log_determinant=log_determinant)

    def _eliminate(self, s: int, pivot: np.ndarray, blocks: Blocks) -> None:
        pattern, links = self.pattern, self.links
        self.pivots[s] = pivot
        for t in pattern.after(s):
            links[s, t] = times(pivot[pattern.cells[s, t].first], blocks[s, t])
            self.matrices[s, t] = pattern.sparse(s, t, links[s, t])
        for t, u in itertools.combinations_with_replacement(pattern.after(s), 2):
            if t in pattern.nested:
                update = times(links[s, t][pattern.cells[s, u].first].mT, links[s, u])
                blocks[t, u] = blocks[t, u] - _add_up(update, pattern.within((s, u), (t, u)))
        if pattern.crossed:
            border = self._border(s)
            if border.nnz < _DENSE * np.prod(border.shape):
                self.dense[:] -= (border.T.tocsr() @ border).toarray()
            else:
                for _, piece in self._pieces(s, border):
                    self.dense[:] -= piece.T @ piece

    def _border(self, s: int) -> scipy.sparse.csr_array:
        return scipy.sparse.hstack([self.matrices[s, t] for t in self.pattern.crossed], "csr")

    def _pieces(self, s: int, border: scipy.sparse.csr_array) -> Iterator[tuple[int, np.ndarray]]:
        """The border's rows for a few levels at a time, after the first of those levels. Dense, if that pays."""
        width, dense = self.pattern.width(s), border.nnz >= _DENSE * np.prod(border.shape)
        size = max(_PIECE // (width * border.shape[1]), _FEWEST_LEVELS)
        for start in range(0, self.pattern.terms[s].n_levels, size):
            piece = border[start * width : (start + size) * width]
            yield start, piece.toarray() if dense else piece

    def solve(self, sides: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For right sides of shape (levels, width, ...), one for each term."""
        pattern = self.pattern
        found = [side.reshape(side.shape[0] * side.shape[1], -1).copy() for side in sides]

        def pivoted(pivot: np.ndarray, side: np.ndarray) -> np.ndarray:
            return times(pivot, side.reshape(*pivot.shape[:2], -1)).reshape(side.shape)

        for s in pattern.nested:
            found[s] = pivoted(self.pivots[s], found[s])
            for t in pattern.after(s):
                found[t] -= self.matrices[s, t].T @ found[s]
        if pattern.crossed:
            joined = np.concatenate([found[t] for t in pattern.crossed])
            joined = scipy.linalg.cho_solve((self.dense, True), joined, check_finite=False)
            for t, part in pattern.crossed.items():
                found[t] = joined[part]
        for s in reversed(pattern.nested):
            later = sum(self.matrices[s, t] @ found[t] for t in pattern.after(s))
            found[s] = pivoted(self.pivots[s].mT, found[s] - later)
        return [own.reshape(side.shape) for own, side in zip(found, sides, strict=True)]

    def selected_inverse(self) -> Blocks:
        """The inverse on the pattern's cells alone, by Takahashi's recurrence."""
        pattern, links, dense = self.pattern, self.links, self.dense
        if pattern.crossed:
            dense = scipy.linalg.lapack.dpotri(dense, lower=True)[0].T
            dense = np.where(np.tri(len(dense), dtype=bool), dense.T, dense)
        inverse = {pair: dense[index] for pair, index in pattern.dense_cells()}
        for s in reversed(pattern.nested):
            later, pivot = pattern.after(s), self.pivots[s]
            sums = {t: np.zeros(links[s, t].shape) for t in later} | self._through_dense(s, dense)
            for t, u in itertools.combinations_with_replacement(later, 2):
                if t in pattern.nested:
                    levels, shared = pattern.cells[s, u].first, inverse[t, u][pattern.within((s, u), (t, u))]
                    sums[u] += times(links[s, t][levels], shared)
                    if t != u:
                        sums[t] += _add_up(times(links[s, u], shared.mT), levels)
            middle = np.eye(pattern.width(s))
            for t in later:
                levels = pattern.cells[s, t].first
                inverse[s, t] = -times(pivot[levels].mT, sums[t])
                middle = middle + _add_up(times(sums[t], links[s, t].mT), levels)
            inverse[s, s] = times(times(pivot.mT, middle), pivot)
        return inverse

    def _through_dense(self, s: int, inverse: np.ndarray) -> dict[int, np.ndarray]:
        """A nested term's border times the dense inverse, on the border's own cells."""
        pattern, width = self.pattern, self.pattern.width(s)

        def on_cells(start: int, piece: np.ndarray) -> Iterator[np.ndarray]:
            product = piece @ inverse
            for t in pattern.crossed:
                cells = pattern.cells[s, t]
                own = slice(*np.searchsorted(cells.first, [start, start + len(product) // width]))
                rows = (cells.first[own, None, None] - start) * width + np.arange(width)[:, None]
                yield product[rows, pattern.columns(t, cells.second[own])]

        if not pattern.crossed:
            return {}
        pieces = self._pieces(s, border := self._border(s))
        if border.nnz < _DENSE * np.prod(border.shape):  # SciPy's sparse products use one core each
            found = list(in_threads(lambda own: list(on_cells(*own)), list(pieces)))
        else:
            found = [list(on_cells(*own)) for own in pieces]
        return dict(zip(pattern.crossed, map(np.concatenate, zip(*found, strict=True)), strict=True))


def times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Products of stacked matrices. NumPy's own are slow for the commonest, which are numbers."""
    return first * second if first.shape[-1] == 1 else first @ second


def _add_up(blocks: np.ndarray, index: np.ndarray) -> np.ndarray:
    sums = [np.bincount(index, entry) for entry in blocks.reshape(len(blocks), -1).T]
    return np.stack(sums, -1).reshape(-1, *blocks.shape[1:])
