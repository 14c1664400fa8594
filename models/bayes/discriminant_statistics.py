"""What a discriminant keeps of its incomplete rows, and how its statistics follow new classes."""

from typing import Any

import numpy as np

from pgm.core.records import Sites
from pgm.inference import Data, MixtureRows, Scatter, Statistics, merge_all, placed, take

from ..latent.estimator import LatentStatistics
from ..streams.digest import Expect, Expectation
from ..streams.joining import Places


class ExpectedScatter(Statistics):
    """The expected statistics of incomplete rows, by the columns in which their gaps are still open.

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


def widened(statistics: Any, places: Places, n_classes: int) -> Any:
    order = np.argsort(places.columns)

    def moved(scatter: Scatter) -> Scatter:
        return scatter.columns(order).regrouped(places.classes, n_classes)

    if isinstance(statistics, ExpectedScatter):
        keys = (tuple(sorted(places.columns[list(key)].tolist())) for key in statistics.blocks)
        return ExpectedScatter(dict(zip(keys, map(moved, statistics.blocks.values()), strict=True)))
    groups = np.append(places.classes, n_classes)
    moments = statistics.moments.columns(order).regrouped(groups, n_classes + 1)
    return LatentStatistics(placed(statistics.counts, (n_classes + 1,), groups), moments, moved(statistics.scatter))


def completed(model: Any, statistics: Any, expected: ExpectedScatter | None, values: Sites | None) -> Any:
    """Without ``values`` to fill them by, the blocks with open gaps are left out."""
    if expected is None:
        return statistics
    scatter = statistics.scatter.columns(model.columns)
    for observed, block in expected.in_use(model.columns):
        if observed.all():
            scatter = scatter.merge(block)
        elif values is not None:
            scatter = scatter.merge(block.filled(observed, values["mean"], model.emission.covariances(values)))
    return statistics.replace(counts=np.append(scatter.count, 0), scatter=_in_all_columns(model, scatter))


def expectation(model: Any, data: Data) -> Expect:
    ignored = np.setdiff1d(np.arange(len(model.constants)), model.columns)
    patterns, pattern = np.unique(np.isnan(data.X[:, ignored]), axis=0, return_inverse=True)
    groups = {
        tuple(ignored[gaps].tolist()): MixtureRows(model, *take(data, pattern.ravel() == i))
        for i, gaps in enumerate(patterns)
    }

    def expect(values: Sites) -> Expectation:
        tallies = {key: rows.expect(model, values) for key, rows in groups.items()}
        blocks = {
            key: _in_all_columns(model, model.emission.statistics(values, own.sums)) for key, own in tallies.items()
        }
        return Expectation(sum(float(own.log_likelihood) for own in tallies.values()), ExpectedScatter(blocks))

    return expect


def _in_all_columns(model: Any, scatter: Scatter) -> Scatter:
    groups, columns, width = range(model.size), model.columns, len(model.constants)
    mean = placed(scatter.mean, (model.size, width), groups, columns) + np.nan_to_num(model.constants)
    squares = placed(scatter.squares, (model.size, width, width), groups, columns, columns)
    return Scatter(np.asarray(scatter.count), mean, squares)
