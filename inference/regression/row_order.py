"""Whether a stream's responses come in random order, by a permutation test that needs no row to be kept."""

import numpy as np

from pgm.core.records import Record

from ..families.statistics import Moments


class RowOrder(Record):
    """For counts, or for each class's indicator: the unweighted moments, and the co-moment with the row's number.

    All rows of a batch take its middle number, since their order within it changes no fit. ``peak`` is the largest
    size that ``trend`` has had, so a stream that turns back is still seen.
    """

    response: Moments
    trend: np.ndarray
    peak: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, n_classes: int) -> "RowOrder":
        """Of one batch. ``n_classes`` is 0 for counts."""
        mean = np.bincount(y, minlength=n_classes) / len(y) if n_classes else y.mean(keepdims=True)
        variance = mean * (1 - mean) if n_classes else y.var(keepdims=True)
        count, none = np.full((1, len(mean)), float(len(y))), np.zeros_like(mean)
        return cls(Moments(count, mean[None], count * variance), none, none)

    def followed_by(self, batch: "RowOrder") -> "RowOrder":
        earlier, later = self.response, batch.response
        trend = self.trend + (earlier.count * later.count / 2 * (later.mean - earlier.mean))[0]
        return RowOrder(earlier.merge(later), trend, np.maximum(self.peak, abs(trend)))

    def score(self) -> float:
        """The peak, in standard deviations of the co-moment over all shuffles of the rows."""
        count, squares = self.response.count[0], self.response.squares[0]
        return float((self.peak / np.sqrt(np.where(squares > 0, squares, np.inf) * count * (count + 1) / 12)).max())
