"""Stepwise EM for a mixture (Cappé and Moulines, 2009; Liang and Klein, 2009).

Two summaries of the rows run side by side. In the recent one, old rows fade, so that poor early assignments cannot
hold EM back, and the E steps use its values. The other counts every row once. That averages the noise of the steps
away, and its values are the estimate.
"""

from typing import NamedTuple

import numpy as np

from pgm.core.records import Array, Record, Sites

from ..families.gaussian import Gaussian
from ..families.multivariate import Scatter
from ..families.statistics import merge_all
from .model import GroupedModel, Totals
from .parts import Part
from .rows import TrainingRows

_STEP_POWER, _DELAY = 0.6, 30  # the k-th of equal batches takes a step of about (1 + k / _DELAY) ** -_STEP_POWER
_MOST_LAG = 10  # a log likelihood ratio that chance all but never reaches
_MOST_ITER, _TOL = 20, 0.05  # for one batch


class Stepwise(Record):
    """The state of a stream. Both summaries add up to the weight of all its rows; ``unit`` is that of its first fit.

    ``lag`` is the log likelihood by which the recent values have lately beaten the estimate on new rows. They are the
    noisier, so they win only while the estimate is out of date.
    """

    values: Sites
    recent: Totals
    whole: Totals
    unit: float
    lag: float = 0.0

    @classmethod
    def start(cls, values: Sites, summary: Totals) -> "Stepwise":
        return cls(values, summary, summary, float(summary.counts["weights"].sum()))

    @property
    def sizes(self) -> np.ndarray:
        return np.asarray(self.whole.counts["weights"])

    @property
    def is_lagging(self) -> bool:
        return self.lag > _MOST_LAG

    def after(
        self, rows: TrainingRows, estimate: Sites, by_mle: bool, max_iter: int | None
    ) -> tuple["Stepwise", list[float]]:
        """With one more batch, and its log likelihood at each E step. Each E step replaces the one before it."""
        weight = rows.marks.weight
        before, added = self.sizes.sum(), weight.sum()
        faded = _steps_taken((before + added) / self.unit) - _steps_taken(before / self.unit)
        own, other = np.exp(-faded) * (before + added) / before, -np.expm1(-faded) * (before + added) / added
        values, trace = self.values, [-np.inf]
        for _ in range(min(max_iter or _MOST_ITER, _MOST_ITER)):
            log_likelihood, batch = rows.expect(values)
            recent = merge_all(self.recent, merge_all(batch, None, other), own)
            values = rows.model.maximize(values, recent, by_mle)
            trace.append(log_likelihood)
            if not abs(trace[-1] - trace[-2]) > _TOL * min(1, float(weight.mean())):
                break
        lag = float(np.clip(self.lag + (trace[1] - rows.expect(estimate)[0]) / weight.mean(), 0, 2 * _MOST_LAG))
        return Stepwise(values, recent, self.whole.merge(batch), self.unit, lag), trace[1:]

    def for_columns(self, old: GroupedModel, new: GroupedModel, known: np.ndarray, mean: np.ndarray) -> "Stepwise":
        """For a model that uses other columns of the table, as when one stops being constant.

        ``known`` is the share of each column's earlier cells that were observed, and ``mean`` is its mean so far.
        """
        state = self
        for i, (before, part) in enumerate(zip(old.parts, new.parts, strict=True)):
            if before.ignored != part.ignored and isinstance(family := part.family, Gaussian):
                constants, shape = family.features(old.constants[part.modelled]), (new.size, len(part.modelled))
                center = np.full(shape, np.where(np.isnan(constants), mean[part.modelled], constants))
                widening = _Widening(before, part, center, new.variances[part.modelled], known[part.modelled])
                start = part.by_site(family.with_moments(center, np.full(shape, widening.variance)))
                axes = {site: 2 if site == "covariance" else own.ndim - 1 for site, own in start.items()}
                moved = {site: widening.placed(state.values[site], own, axes[site]) for site, own in start.items()}
                recent, whole = (widening.summary(own, i) for own in (state.recent, state.whole))
                state = state.replace(values=state.values | moved, recent=recent, whole=whole)
        return state


class _Widening(NamedTuple):
    """From the columns of one part to those of another. Each that is new has stood at ``center`` where ``known``."""

    before: Part
    after: Part
    center: np.ndarray
    variance: np.ndarray
    known: np.ndarray

    def placed(self, old: Array, new: Array, n_axes: int) -> np.ndarray:
        """``new``, with the entries of ``old`` in the columns that both have, over the last axes."""
        kept = np.isin(self.after.modelled, self.before.modelled)
        source, placed = np.searchsorted(self.before.modelled, self.after.modelled[kept]), np.array(new)
        placed.T[np.ix_(*[kept] * n_axes)] = np.transpose(old)[np.ix_(*[source] * n_axes)]
        return placed

    def summary(self, summary: Totals, i: int) -> Totals:
        own, sizes = summary.parts[i], summary.counts["weights"][:, None]
        if isinstance(own, Scatter):  # the gaps of a new column were never averaged over, and count as independent
            squares = self.placed(own.squares, sizes[..., None] * np.diag((1 - self.known) * self.variance), 2)
            count = own.count
        else:
            count, squares = self.placed(own.count, sizes * self.known, 1), self.placed(own.squares, 0 * self.center, 1)
        wider = own.replace(count=count, mean=self.placed(own.mean, self.center, 1), squares=squares)
        return summary._replace(parts=(*summary.parts[:i], wider, *summary.parts[i + 1 :]))


def _steps_taken(n_units: float) -> float:
    """The integral of the step size, so that how the rows are split into batches does not change their fading."""
    return _DELAY / (1 - _STEP_POWER) * (1 + n_units / _DELAY) ** (1 - _STEP_POWER)
