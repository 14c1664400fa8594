"""What naive Bayes keeps of its rows, and how that follows new classes and levels."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pgm.core.targets import UNLABELLED
from pgm.inference import Counts, Data, GapTotals, Moments, Part, Statistics, merge_all, placed

from ..streams.joining import Places


class ClassStatistics(Statistics):
    """All that the labelled rows say, in a form that merges. The last group holds the unlabelled rows."""

    classes: Counts  # shape (1, classes + 1)
    parts: tuple[Any, ...]
    gaps: GapTotals | None = None  # of the multinomial columns

    @classmethod
    def of(cls, parts: Sequence[Part], data: Data, n_classes: int) -> "ClassStatistics":
        groups, n_groups = np.where(data.y == UNLABELLED, n_classes, data.y), n_classes + 1
        statistics = tuple(part.collect(data.X, groups, data.weight, n_groups) for part in parts)
        found = cls(Counts(np.bincount(groups, data.weight, n_groups)[None]), statistics)
        if not found.has_partial_counts:
            return found
        return found.replace(gaps=GapTotals.of(multinomial_of(parts).read(data.X), groups, data.weight, n_groups))

    def merge(self, other: "ClassStatistics") -> "ClassStatistics":
        parts = merge_all(self.parts, other.parts)
        return ClassStatistics(self.classes.merge(other.classes), parts, merge_all(self.gaps, other.gaps))

    def faded(self, factor: float) -> "ClassStatistics":
        return ClassStatistics(*merge_all((self.classes, self.parts, self.gaps), None, factor))

    @property
    def has_unlabelled(self) -> bool:
        return bool(self.classes.counts[0, -1] > 0)

    @property
    def has_partial_counts(self) -> bool:
        """Whether some vector of counts has a gap, which leaves no closed form."""
        return any(np.any(getattr(own, "partial_rows", 0)) for own in self.parts)

    def completed(self, expected: "ClassStatistics | None") -> "ClassStatistics":
        """With the unlabelled rows counted in their expected classes. Their own group remains, for its scale."""
        merged = merge_all(self, expected)
        labelled = np.arange(merged.classes.counts.size) < merged.classes.counts.size - 1
        return merged.replace(classes=Counts(merged.classes.counts * labelled))

    def widened(self, old: Sequence[Part], new: Sequence[Part], places: Places, n_classes: int) -> "ClassStatistics":
        """From the parts of one encoding to those of a wider one."""
        groups, n_groups = np.append(places.classes, n_classes), n_classes + 1
        sources = {_key(part): (part, own) for part, own in zip(old, self.parts, strict=True)}
        found = []
        for part in new:
            if _key(part) in sources:
                source, own = sources[_key(part)]
                found.append(_moved(own, source, part, places).regrouped(groups, n_groups))
            else:
                gaps = np.full((1, len(places.columns)), np.nan)
                found.append(part.collect(gaps, np.zeros(1, int), np.zeros(1), n_groups))
        if (totals := self.gaps) is not None:
            moved = np.searchsorted(multinomial_of(new).columns, places.columns[multinomial_of(old).columns])
            totals = totals.regrouped(groups, n_groups).replace(column=moved[totals.column])
        return ClassStatistics(Counts(placed(self.classes.counts, (1, n_groups), [0], groups)), tuple(found), totals)


def multinomial_of(parts: Sequence[Part]) -> Part:
    return next(part for part in parts if part.family.name == "multinomial")


def _key(part: Part) -> str:
    return part.sites[0]


def _moved(statistics: Any, source: Part, target: Part, places: Places) -> Any:
    """A part's statistics in the columns or levels of the target. Only an empty column can leave a part."""
    family: Any = target.family
    if family.name == "categorical":
        counts = statistics.counts
        return Counts(
            placed(counts, (len(counts), family.n_levels), range(len(counts)), places.levels[source.columns[0]])
        )
    if family.name == "bernoulli":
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
