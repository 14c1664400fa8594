"""What a grouped model keeps of its rows, and how that follows new classes and levels."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pgm.inference import (
    Bernoulli,
    Categorical,
    Counts,
    GapTotals,
    Moments,
    Multinomial,
    Part,
    Scatter,
    Statistics,
    TermCounts,
    merge_all,
    placed,
)

from ..shared.joining import Places


class GroupStatistics(Statistics):
    """What the rows of each class say, in a form that merges. The last group holds the rows without a label."""

    counts: np.ndarray  # the weight of each group
    parts: tuple[Any, ...]  # what each part's family has collected
    gaps: GapTotals | None = None  # of the multinomial columns
    scatter: Scatter | None = None  # of correlated columns, in the labelled rows without a gap

    def merge(self, other: "GroupStatistics") -> "GroupStatistics":
        return GroupStatistics(**{name: merge_all(own, getattr(other, name)) for name, own in vars(self).items()})

    def faded(self, factor: float) -> "GroupStatistics":
        return GroupStatistics(**merge_all(vars(self), None, factor))

    @property
    def has_unlabelled(self) -> bool:
        return bool(self.counts[-1] > 0)

    @property
    def terms(self) -> TermCounts:
        """Those of the multinomial columns."""
        return next(own for own in self.parts if isinstance(own, TermCounts))

    @property
    def has_partial_counts(self) -> bool:
        """Whether some vector of counts has a gap, which leaves no closed form."""
        return any(np.any(getattr(own, "partial_rows", 0)) for own in self.parts)

    def widened(self, old: Sequence[Part], new: Sequence[Part], places: Places, n_classes: int) -> "GroupStatistics":
        """From the parts of one encoding to those of a wider one."""
        groups, n_groups = np.append(places.classes, n_classes), n_classes + 1
        sources, found = {part.sites: (part, own) for part, own in zip(old, self.parts, strict=True)}, []
        for part in new:
            if part.sites in sources:
                source, own = sources[part.sites]
                found.append(_moved(own, source, part, places).regrouped(groups, n_groups))
            else:
                gaps = np.full((1, len(places.columns)), np.nan)
                found.append(part.collect(gaps, np.zeros(1, int), np.zeros(1), n_groups))
        if (totals := self.gaps) is not None:
            moved = np.searchsorted(multinomial_of(new).columns, places.columns[multinomial_of(old).columns])
            totals = totals.regrouped(groups, n_groups).replace(column=moved[totals.column])
        scatter = self.scatter and _moved_scatter(self.scatter, places, n_classes)
        return GroupStatistics(placed(self.counts, (n_groups,), groups), tuple(found), totals, scatter)


class ExpectedScatter(Statistics):
    """The expected statistics of a discriminant's incomplete rows, by the columns in which their gaps are still open.

    No gap can be filled in a column that has not varied yet. Those rows are kept apart, and EM completes their
    statistics afresh whenever the column is in use.
    """

    blocks: dict[tuple[int, ...], Scatter]

    def merge(self, other: "ExpectedScatter") -> "ExpectedScatter":
        keys = self.blocks | other.blocks
        return ExpectedScatter({key: merge_all(self.blocks.get(key), other.blocks.get(key)) for key in keys})

    def faded(self, factor: float) -> "ExpectedScatter":
        faded = {key: block.faded(factor) for key, block in self.blocks.items()}
        return ExpectedScatter({key: block for key, block in faded.items() if block.count.any()})

    def in_use(self, columns: np.ndarray) -> list[tuple[np.ndarray, Scatter]]:
        """Each block in these columns, with a mask of those that it has values for."""
        return [(~np.isin(columns, key), block.columns(columns)) for key, block in self.blocks.items()]

    def widened(self, old: Sequence[Part], new: Sequence[Part], places: Places, n_classes: int) -> "ExpectedScatter":
        keys = (tuple(sorted(places.columns[list(key)].tolist())) for key in self.blocks)
        blocks = (_moved_scatter(block, places, n_classes) for block in self.blocks.values())
        return ExpectedScatter(dict(zip(keys, blocks, strict=True)))


def multinomial_of(parts: Sequence[Part]) -> Part:
    return next(part for part in parts if isinstance(part.family, Multinomial))


def _moved_scatter(scatter: Scatter, places: Places, n_classes: int) -> Scatter:
    return scatter.columns(np.argsort(places.columns)).regrouped(places.classes, n_classes)


def _moved(statistics: Any, source: Part, target: Part, places: Places) -> Statistics:
    """A part's statistics in the columns or levels of the target. Only an empty column can leave a part."""
    family = target.family
    if type(family) is Categorical:
        counts = statistics.counts
        return Counts(
            placed(counts, (len(counts), family.n_levels), range(len(counts)), places.levels[source.columns[0]])
        )
    if isinstance(family, Bernoulli):
        statistics = _recoded(statistics, source, places)
    moved = places.columns[source.columns]
    if np.array_equal(moved, target.columns):
        return statistics
    stays = np.isin(moved, target.columns)

    def move(array: np.ndarray) -> np.ndarray:
        if array.ndim == 1:
            return array
        by_column = array.reshape(len(array), -1, len(moved))  # a family may have several features a column
        wider = np.zeros((*by_column.shape[:2], len(target.columns)))
        wider[..., np.searchsorted(target.columns, moved[stays])] = by_column[..., stays]
        return wider.reshape(len(array), -1)

    return jax.tree.map(move, statistics)


def _recoded(statistics: Moments, part: Part, places: Places) -> Moments:
    """A level that had the code 0 gets 1 when one that sorts before it arrives."""
    flipped = np.isin(part.columns, [j for j, own in places.levels.items() if own[:1].any()])
    return statistics.replace(mean=np.where(flipped & (statistics.count > 0), 1 - statistics.mean, statistics.mean))
