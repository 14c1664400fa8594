"""Stepwise EM for a Gaussian mixture (Cappé and Moulines, 2009; Liang and Klein, 2009).

Two sets of expected statistics run side by side. In the recent set, old rows fade, so that poor early assignments
cannot hold EM back, and the E steps use its values. The other counts every row once. That averages the noise of the
steps away, and its values are the estimate.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.core.records import Record, Sites

from ..families.multivariate import outer
from .mixtures import MixtureRows
from .model import LatentModel, Tally, maximize

_STEP_POWER, _DELAY = 0.6, 30  # the k-th of equal batches takes a step of about (1 + k / _DELAY) ** -_STEP_POWER
_MOST_LAG = 10  # a log likelihood ratio that chance all but never reaches
_MOST_ITER, _TOL = 20, 0.05  # for one batch


class Expected(Record):
    """Each component's weight of rows, and the emission's sums of their deviations from ``center``."""

    sizes: np.ndarray
    center: np.ndarray
    count: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, tally: Tally, values: Sites) -> "Expected":
        return cls(np.asarray(tally.counts["weights"]), values["mean"], *map(np.asarray, tally.sums))

    def about(self, center: np.ndarray) -> "Expected":
        shift = self.center - center
        if self.second.ndim == 3:
            cross = self.first[..., None] * shift[:, None]
            second = self.second + cross + cross.mT + self.count[..., None] * outer(shift)
        else:
            second = self.second + (2 * self.first + self.count * shift) * shift
        return self.replace(center=center, first=self.first + self.count * shift, second=second)

    def mixed(self, own: float, batch: "Expected", other: float) -> "Expected":
        """``own`` times these statistics and ``other`` times the batch's."""
        moved, summed = vars(self.about(batch.center)), ("sizes", "count", "first", "second")
        return batch.replace(**{name: own * moved[name] + other * vars(batch)[name] for name in summed})

    def maximized(self, model: LatentModel, values: Sites, kind: str) -> Sites:
        moved = self.about(values["mean"])
        tally = Tally(0.0, {"weights": moved.sizes}, (moved.count, moved.first, moved.second))
        return maximize(model, values, tally, kind)


class Stepwise(Record):
    """The state of a stream. Both sets add up to the weight of all its rows, and ``unit`` is that of its first fit.

    ``lag`` is the log likelihood by which the recent values have lately beaten the estimate on new rows. They are the
    noisier, so they win only while the estimate is out of date.
    """

    values: Sites
    recent: Expected
    whole: Expected
    unit: float
    lag: float = 0.0

    @property
    def is_lagging(self) -> bool:
        return self.lag > _MOST_LAG

    @classmethod
    def start(cls, values: Sites, tally: Tally) -> "Stepwise":
        expected = Expected.of(tally, values)
        return cls(values, expected, expected, float(expected.sizes.sum()))

    def after(
        self, model: LatentModel, rows: MixtureRows, estimate: Sites, kind: str, max_iter: int | None
    ) -> tuple["Stepwise", list[float]]:
        """With one more batch, and its log likelihood at each E step. Each E step replaces the one before it."""
        before, added = self.whole.sizes.sum(), rows.weight.sum()
        faded = _steps_taken((before + added) / self.unit) - _steps_taken(before / self.unit)
        own, other = np.exp(-faded) * (before + added) / before, -np.expm1(-faded) * (before + added) / added
        values, trace = self.values, [-np.inf]
        for _ in range(min(max_iter or _MOST_ITER, _MOST_ITER)):
            tally = rows.expect(model, values)
            batch = Expected.of(tally, values)
            recent = self.recent.mixed(own, batch, other)
            values = recent.maximized(model, values, kind)
            trace.append(float(tally.log_likelihood))
            if not abs(trace[-1] - trace[-2]) > _TOL * min(1, rows.weight.mean()):
                break
        lead = (trace[1] - rows.expect(model, estimate).log_likelihood) / rows.weight.mean()
        lag = float(np.clip(self.lag + lead, 0, 2 * _MOST_LAG))
        return Stepwise(values, recent, self.whole.mixed(1, batch, 1), self.unit, lag), trace[1:]

    def for_columns(self, old: LatentModel, new: LatentModel, known: np.ndarray, mean: np.ndarray) -> "Stepwise":
        """For a model that uses other columns of the table, as when one stops being constant.

        ``known`` is the share of each column's earlier cells that were observed, and ``mean`` is its mean so far.
        """
        if np.array_equal(old.columns, new.columns):
            return self
        kept = np.isin(new.columns, old.columns)
        place = _placer(kept, np.searchsorted(old.columns, new.columns[kept]))
        center = np.tile(np.where(np.isnan(old.constants), mean, old.constants)[new.columns], (new.size, 1))
        known, variance = known[new.columns], new.emission.variance

        def widened(own: Expected) -> Expected:
            sizes, blank = own.sizes[:, None], np.zeros_like(center)
            if own.second.ndim == 3:  # its gaps were never averaged over, so they count as independent normals
                count, second = own.count, place(own.second, sizes[..., None] * np.diag((1 - known) * variance), 2)
            else:
                count, second = place(own.count, sizes * known, 1), place(own.second, blank, 1)
            return Expected(own.sizes, place(own.center, center, 1), count, place(own.first, blank, 1), second)

        start = new.emission.start(center, np.tile(variance, (new.size, 1)))
        axes = {"mean": 1, "covariance": 2, "scale": self.values.get("scale", center).ndim - 1}
        moved = {site: place(self.values[site], value, axes[site]) for site, value in start.items() if axes[site]}
        return self.replace(values=self.values | moved, recent=widened(self.recent), whole=widened(self.whole))


def _steps_taken(n_units: float) -> float:
    """The integral of the step size, so that how the rows are split into batches does not change their fading."""
    return _DELAY / (1 - _STEP_POWER) * (1 + n_units / _DELAY) ** (1 - _STEP_POWER)


def _placer(kept: np.ndarray, source: np.ndarray) -> Callable[[np.ndarray, np.ndarray, int], np.ndarray]:
    def place(old: np.ndarray, new: np.ndarray, n_axes: int) -> np.ndarray:
        """``new``, with the entries of ``old`` in the columns that both have, over the last axes."""
        cells: list[Any] = [(..., *np.ix_(*[index] * n_axes)) for index in (kept, source)]
        placed = new.copy()
        placed[cells[0]] = old[cells[1]]
        return placed

    return place
