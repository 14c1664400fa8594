"""The E step of a grouped model, over training rows that are cut into blocks which stay in the cache."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from pgm.core.records import Array, Sites
from pgm.core.tables import Matrix, dense, is_sparse

from ..assignments.base import Marks
from ..assignments.markov_chain import MARGIN, padded_length
from ..blocks import block_rows, bucket, in_threads, pad, take
from ..either import is_small, map_leading, prepared
from ..families.base import Cells, Direct, Sums, Terms
from ..families.categorical import Categorical, counted_together
from ..families.multivariate import gap_patterns
from ..noise import Noise
from .model import Block, GroupedModel, Totals

T = TypeVar("T")

_ROWS_A_CALL, _FEW_ROWS = 16384, 1024
_PIECE_ROWS, _PIECES_A_CALL = 4096, 6
_AGREEMENT, _MOST_MISMATCHES = 1e-12, 3  # between pieces of a sequence


class Tally(NamedTuple):
    """What the rows of a block add up to. The fields are those of ``Shared``, with each part's sums."""

    counts: Sites
    sums: tuple[Sums, ...]
    log_likelihood: Array | None
    inexact: Array
    seams: Array | None


def tally(
    model: GroupedModel, values: Sites, terms: Sequence[Terms | None], block: Block, noise: Noise | None
) -> Tally:
    """Share the rows out among the groups, or with ``noise`` draw their groups, and add them up."""
    read = [own and own.read(cells) for own, cells in zip(terms, block.cells, strict=True)]
    log_density = model.added([own.log_density(seen) for own, seen in zip(terms, read, strict=True) if own], block)
    if noise is None:
        found = model.assignment.expect(values, log_density, block.marks)
    else:
        found = model.assignment.draw(values, log_density, block.marks, noise)
    parts = list(zip(model.parts, terms, read, block.with_pinned, strict=True))
    tables = {
        i: (part.family.n_levels, seen)
        for i, (part, own, seen, wide) in enumerate(parts)
        if type(part.family) is Categorical and isinstance(seen, Cells) and wide is None
    }
    counted = dict(zip(tables, counted_together(list(tables.values()), found.shares), strict=True))
    sums = tuple(
        counted.get(i)
        or (
            own.sums(seen, found.shares, noise)
            if own and wide is None
            else part.family.sums(part.own(values), wide, found.shares, noise)
        )
        for i, (part, own, seen, wide) in enumerate(parts)
    )
    return Tally(found.counts, sums, found.log_likelihood, 1 - found.exact * np.ones((), int), found.seams)


def totals_of(model: GroupedModel, values: Sites, counts: Sites, sums: Iterable[Sums]) -> Totals:
    parts = zip(model.parts, sums, strict=True)
    return Totals(counts, tuple(part.family.statistics(part.own(values), own) for part, own in parts))


def direct_terms(model: GroupedModel, values: Sites) -> list[Terms | None]:
    return [None if part.is_idle else Direct(part.family, part.in_use(values)) for part in model.parts]


class TrainingRows:
    """Encoded rows on the host. ``marks`` has an entry for each, and no padding."""

    def __init__(self, model: GroupedModel, X: Matrix, marks: Marks) -> None:
        has_labels = marks.known is not None and (marks.known >= 0).any()
        self.model, self.X, self.marks = model, X, marks if has_labels else marks._replace(known=None)
        self._mismatches = 0

    def expect(self, values: Sites) -> tuple[float, Totals]:
        """The log likelihood, and what the rows add up to."""
        found = None
        if self._is_long and self._mismatches < _MOST_MISMATCHES:
            found = self._added(values, self._pieces)
            self._mismatches += found is None
        found = found or self._added(values, self._stacks) or self._added(values, self._stacks, carefully=True)
        assert found is not None
        return found

    def whole(self, least: int = 0) -> Block:
        """All rows as one block, which is padded no further than ``least`` if that holds them."""
        n_rows = self.X.shape[0]
        return self._block(np.arange(n_rows), least if n_rows <= least else self._padded_size(n_rows))

    def repeated(self) -> Block:
        """All rows as one block, each as often as its weight says, since every copy has its own group."""
        weight, first, rows = self.marks.weight.astype(int), self.marks.first, np.arange(self.X.shape[0])
        if first is None:
            rows = np.repeat(rows, weight)
        else:
            rows = np.concatenate([np.tile(own, weight[own[0]]) for own in np.split(rows, np.flatnonzero(first)[1:])])
        block = self._block(rows, self._padded_size(len(rows)))
        return block._replace(marks=block.marks._replace(weight=1.0 * (block.marks.weight > 0)))

    def _added(self, values: Sites, stacks: list[Block], carefully: bool = False) -> tuple[float, Totals] | None:
        """``None`` if underflow, or cutting a sequence into pieces, may have changed the answer."""
        model, by_gaps = self.model.bare(carefully), defaultdict(list)
        for i, stack in enumerate(stacks):
            by_gaps[tuple(isinstance(cells, Cells) and cells.observed is not None for cells in stack.cells)].append(i)
        tallies, found = dict[int, Tally](), []
        height = np.zeros(())
        for gaps, places in by_gaps.items():
            pairs = zip(model.parts, gaps, strict=True)
            terms = [None if part.is_idle else part.family.terms(part.in_use(values), own) for part, own in pairs]
            tally_of = prepared(_tally_stack, stacks[0].marks.weight, model, values, terms)
            tallies.update(zip(places, in_threads(tally_of, [stacks[i] for i in places]), strict=True))
            counts, sums, total = _sum(tallies[i][:3] for i in places)
            parts = zip(terms, sums, stacks[0].with_pinned, strict=True)
            found.append((counts, [own.finished(s) if own and wide is None else s for own, s, wide in parts]))
            height += np.asarray(total)
        seams = [seam for i in sorted(tallies) if (own := tallies[i].seams) is not None for seam in np.asarray(own)]
        if any(own.inexact for own in tallies.values()) or (seams and not _agree(seams[: len(self._piece_starts)])):
            return None
        with np.errstate(all="ignore"):
            return float(height), totals_of(self.model, values, *_sum(found))

    @functools.cached_property
    def row_cost(self) -> int:
        """The values that an E step works on for each row."""
        width = self.X.nnz // self.X.shape[0] + 1 if is_sparse(self.X) else self.X.shape[1]
        return self.model.size * width

    @property
    def _is_long(self) -> bool:
        return self.marks.first is not None and self.X.shape[0] > _ROWS_A_CALL and self.model.is_additive

    @functools.cached_property
    def _stacks(self) -> list[Block]:
        """Each is one call, with its blocks along a first axis. Rows that do not reduce to sums stay together."""
        rows = np.arange(self.X.shape[0])
        gappy = self._gappy_correlated()  # each such row has a matrix of its own
        if is_small(len(rows) * self.row_cost * (self.X.shape[1] if gappy.any() else 1)):
            return [_stacked(self.whole())]
        if not self.model.is_additive:
            return [jax.device_put(_stacked(self.whole()))]
        if self.marks.first is not None:
            return jax.device_put([_stacked(self._block(own, padded_length(len(own)))) for own in self._sequences()])
        widest = max((len(part.modelled) for part in self.model.parts), default=1)  # the parts take turns in the cache
        has_inputs = any(part.terms for part in self.model.parts)
        size = min(
            block_rows(8 * (self.row_cost if has_inputs else min(self.row_cost, self.model.size * widest))),
            bucket(len(rows)),
        )
        if not self._has_plain_cells:
            size, gappy = min(block_rows(self.row_cost), bucket(len(rows))), np.ones(len(rows), bool)
            apart = rows
        else:  # sorted, so that a block has few patterns of gaps
            apart = rows[gappy][np.argsort(gap_patterns(dense(self.X[rows[gappy]]))[1], kind="stable")]
        step = max(size, _FEW_ROWS if (~gappy).sum() <= _ROWS_A_CALL // 2 else _ROWS_A_CALL)
        stacks = [_stacked(self._block(own, step), size) for own in _runs(rows[~gappy], step)]
        return jax.device_put(stacks + [_stacked(self._block(own, size)) for own in _runs(apart, size)])

    @functools.cached_property
    def _pieces(self) -> list[Block]:
        """Overlapping stretches of long sequences, each in the cache, and several to a call on any core.

        The last call is filled up with pieces that count for nothing.
        """
        n_rows, size, pieces = self.X.shape[0], padded_length(_PIECE_ROWS), []
        for start in self._piece_starts:
            rows = np.arange(start, min(start + size, n_rows))
            marks = take(self.marks, rows).padded(size)
            counted = np.array(marks.weight)
            counted[: MARGIN if start else 0] = counted[-MARGIN:] = 0
            pieces.append((pad(rows, size), marks._replace(counted=counted)))
        can_stack = self._has_plain_cells and not self._gappy_correlated().any()
        count = _PIECES_A_CALL // (1 if len(pieces) > 2 * _PIECES_A_CALL else 2) if can_stack else 1
        pieces += [(pieces[-1][0], marks._replace(counted=0 * counted))] * (-len(pieces) % count)
        calls = (
            jax.tree.map(lambda *own: np.concatenate(own), *pieces[i : i + count]) for i in range(0, len(pieces), count)
        )
        blocks = (self.model.block(self.X[rows], marks, for_sums=True) for rows, marks in calls)
        return jax.device_put([_stacked(block, size if can_stack else None) for block in blocks])

    @property
    def _has_plain_cells(self) -> bool:
        return all(isinstance(cells, Cells | None) for cells in self._block(np.arange(1), 1).cells)

    @property
    def _piece_starts(self) -> range:
        return range(0, self.X.shape[0] - MARGIN, padded_length(_PIECE_ROWS) - 2 * MARGIN)

    def _sequences(self) -> list[np.ndarray]:
        """The rows of whole sequences, in groups that stay in the cache."""
        edges, starts = [0], np.append(np.flatnonzero(np.asarray(self.marks.first)), self.X.shape[0])
        while edges[-1] < starts[-1]:
            furthest = np.searchsorted(starts, edges[-1] + 2 * _ROWS_A_CALL, side="right") - 1
            edges.append(starts[max(furthest, np.searchsorted(starts, edges[-1]) + 1)])
        return [np.arange(*span) for span in itertools.pairwise(edges)]

    def _gappy_correlated(self) -> np.ndarray:
        joint = [dense(part.read(self.X)) for part in self.model.active if part.family.joint]
        return np.isnan(sum((x @ np.zeros(x.shape[1]) for x in joint), np.zeros(self.X.shape[0])))

    def _padded_size(self, n_rows: int) -> int:
        return bucket(n_rows) if self.marks.first is None else padded_length(n_rows)

    def _block(self, rows: np.ndarray, size: int) -> Block:
        marks = take(self.marks, rows)
        return self.model.block(self.X[pad(rows, size)], marks.padded(size), for_sums=True)


def _sum(trees: Iterable[T]) -> T:
    return jax.tree.map(lambda *own: functools.reduce(np.add, own), *trees)


def _agree(seams: list[np.ndarray]) -> bool:
    """A chain that mixes forgets a margin's distant end. Where two pieces meet, both then find the same forward and
    backward messages, which proves each piece's right, from the ends inward."""
    return np.allclose(np.array(seams)[:-1, 1], np.array(seams)[1:, 0], _AGREEMENT, 0)


def _runs(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _stacked(block: Block, size: int | None = None) -> Block:
    """With a first axis of blocks of ``size`` rows, or of this one block."""
    if size is None:
        return jax.tree.map(lambda array: array[None], block)
    return jax.tree.map(lambda array: np.moveaxis(array.reshape(*array.shape[:-1], -1, size), -2, 0), block)


def _tally_stack(model: GroupedModel, values: Sites, terms: Sequence[Terms | None], stack: Block) -> Tally:
    tallies = map_leading(lambda block: tally(model, values, terms, block, None), stack)
    return jax.tree.map(lambda parts: parts.sum(0), tallies)._replace(seams=tallies.seams)
