"""The estimators that see ``X`` as a matrix of numeric features."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError, collecting_warnings, listing, too_large, warn_ignored
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.inference import Data, Moments, Recoding, collect_moments

from ..base import Encoding, Estimator
from ..shared.design import Design, densified
from ..streams.batches import stream_classes

_ROUNDING = 2e-15  # a spread below this share of the mean is a few units in the last place
_GAP_ADVICE = "Pass missing='indicator', impute the gaps first, or use a generative model such as NaiveBayes."
_LEVEL_ADVICE = (
    "A stream cannot gain features. Make the column a pandas category that lists every level, from the first batch on."
)


class Batch(NamedTuple):
    """Encoded rows of a stream, with the encoding and the features' moments of all its rows so far."""

    encoding: Encoding
    data: Data
    moments: Moments
    recoding: Recoding | None  # of the earlier rows, if there are any


class ReadsFeatures(Estimator):
    """Text becomes indicators, and gaps are refused or marked."""

    _every_level: ClassVar[bool] = False  # whether the first level has an indicator too
    missing: str = "error"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "indicator"
        return tags

    def _classes(self, y: Any) -> np.ndarray | None:
        return None

    def _response(self, encoding: Encoding, y: Any, table: Table) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        return *self._learn_features(table, y, weight, self._classes(y)), None

    def _learn_features(self, table: Table, y: Any, weight: np.ndarray, classes: Any) -> tuple[Encoding, Data]:
        check_choice("missing", self.missing, ("error", "indicator"))
        encoding = Encoding(Schema.learn(table), classes)
        X = self._columns(encoding, table)
        design = Design.learn(encoding.schema, X, weight, self.missing == "indicator", self._every_level)
        response = None if y is None else self._response(encoding, y, table)
        return encoding.replace(design=design), Data(design.apply(X), response, weight)

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        assert encoding.design is not None
        response = None if y is None else self._response(encoding, y, table)
        return Data(encoding.design.apply(self._columns(encoding, table)), response, weight)

    def _columns(self, encoding: Encoding, table: Table) -> Any:
        allowed = self.missing == "indicator" and (encoding.design is None or encoding.design.fill is not None)
        return encoding.schema.encode(table, owner=type(self).__name__, gaps=None if allowed else _GAP_ADVICE)

    def _read_batch(
        self, known: tuple[Encoding, Moments] | None, table: Table, y: Any, weight: np.ndarray, classes: Any
    ) -> Batch:
        """Gaps are filled with the mean of all rows so far, and a column's first gap adds its feature."""
        if is_classifier(self):
            classes = stream_classes(y, classes, None if known is None else known[0].classes)
        elif classes is not None:
            raise InputError(f"{type(self).__name__} has no classes. Pass sample_weight by name.")
        if known is None:
            encoding, data = self._learn_features(table, y, weight, classes)
            return Batch(encoding, data, feature_moments(encoding, data), None)

        (encoding, moments), X = known, self._known_columns(known[0].schema, table)
        old = encoding.design
        assert old is not None
        has_gaps = np.isnan(X).any(0) | np.isin(np.arange(X.shape[1]), old.sources[old.marks_gap])
        design = Design.blank(encoding.schema, has_gaps, self._every_level)
        data = Data(design.expand(X), self._response(encoding, y, table), weight)
        recoding = Recoding(old.places_in(design), old.gap_marker, np.zeros(len(old.names)), len(design.names))
        merged = _merged_moments(encoding.replace(design=design), data, moments, recoding)
        if old.fill is not None or self.missing == "indicator":
            design = design.replace(fill=merged.mean[0])
        shift = np.where(old.gap_marker >= 0, (merged.mean[:, recoding.kept] - moments.mean)[0], 0)
        data = data._replace(X=design.filled(data.X))
        return Batch(encoding.replace(design=design), data, merged, recoding._replace(shift=shift))

    def _known_columns(self, schema: Schema, table: Table) -> np.ndarray:
        check_choice("missing", self.missing, ("error", "indicator"))
        arguments: Any = {"owner": type(self).__name__, "gaps": None if self.missing == "indicator" else _GAP_ADVICE}
        try:
            return densified(schema.encode(table, unseen="refuse", **arguments))
        except InputError as error:
            with collecting_warnings():
                schema.encode(table, **arguments)  # raises unless a new level is all that is wrong
            raise InputError(f"{error} {_LEVEL_ADVICE}") from None


def _merged_moments(encoding: Encoding, batch: Data, earlier: Moments, recoding: Recoding) -> Moments:
    """Of features filled with their mean, which adds to a count and to nothing else. The batch's are not filled."""
    total = earlier.count[0, 0]
    filled = total * np.where(recoding.gap >= 0, earlier.mean[:, recoding.gap], 0)
    observed = Moments(total - recoding.widened(filled), *map(recoding.widened, (earlier.mean, earlier.squares)))
    with np.errstate(over="ignore", invalid="ignore"):
        merged = observed.merge(feature_moments(encoding, batch))
    return finite_moments(encoding, merged.replace(count=np.full_like(merged.count, total + batch.weight.sum())))


def feature_moments(encoding: Encoding, data: Data) -> Moments:
    """The weighted moments of each feature over all rows."""
    return finite_moments(encoding, column_moments(data.X, data.weight))


def column_moments(X: np.ndarray, weight: np.ndarray) -> Moments:
    return collect_moments(lambda rows: X[rows], np.zeros(len(weight), np.int32), weight, 1)


def finite_moments(encoding: Encoding, moments: Moments) -> Moments:
    with np.errstate(over="ignore"):
        huge = np.flatnonzero(~np.isfinite(moments.squares + moments.mean**2)[0])
    if len(huge):
        raise too_large(f"column {named(encoding, huge)}")
    return moments


def standardization(moments: Moments, centered: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's centre and spread, and whether only rounding tells it from that centre; its spread is then 1."""
    center = moments.mean[0] * centered
    spread = np.sqrt(moments.variance[0] + (moments.mean[0] - center) ** 2)
    constant = spread <= _ROUNDING * abs(center)
    return center, np.where(constant, 1, spread), constant


def is_yes_or_no(encoding: Encoding) -> np.ndarray:
    """The features that have no units: levels, gaps and booleans."""
    assert encoding.design is not None
    return encoding.design.is_indicator | (encoding.schema.domains[encoding.design.sources] == "binary")


def named(encoding: Encoding, features: Any) -> str:
    """Features by number, for a message."""
    assert encoding.design is not None
    return listing(encoding.design.names[j] for j in features)


def warn_of_features(encoding: Encoding, ignored: np.ndarray) -> None:
    """The marker of an empty column's gaps goes without saying."""
    design = encoding.design
    assert design is not None
    implied = design.gap_marker[ignored]
    warn_ignored([design.names[j] for j in ignored if j not in implied])
