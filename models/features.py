"""The estimators that see ``X`` as a matrix of numeric features."""

from typing import Any, ClassVar

import numpy as np

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError, listing
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.inference import Data, Moments, collect_moments

from .base import Encoding, Estimator
from .design import Design

_GAP_ADVICE = "Pass missing='indicator', impute the gaps first, or use a generative model such as NaiveBayes."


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
        check_choice("missing", self.missing, ("error", "indicator"))
        encoding = Encoding(Schema.learn(table), self._classes(y))
        X = self._columns(encoding, table)
        design = Design.learn(encoding.schema, X, weight, self.missing == "indicator", self._every_level)
        response = None if y is None else self._response(encoding, y, table)
        return encoding.replace(design=design), Data(design.apply(X), response, weight), None

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        assert encoding.design is not None
        response = None if y is None else self._response(encoding, y, table)
        return Data(encoding.design.apply(self._columns(encoding, table)), response, weight)

    def _columns(self, encoding: Encoding, table: Table) -> Any:
        allowed = self.missing == "indicator" and (encoding.design is None or encoding.design.fill is not None)
        return encoding.schema.encode(table, owner=type(self).__name__, gaps=None if allowed else _GAP_ADVICE)


def feature_moments(encoding: Encoding, data: Data) -> Moments:
    """The weighted moments of each feature over all rows."""
    moments = collect_moments(lambda rows: data.X[rows], np.zeros(len(data.weight), np.int32), data.weight, 1)
    with np.errstate(over="ignore"):
        huge = np.flatnonzero(~np.isfinite(moments.squares + moments.mean**2)[0])
    if len(huge):
        raise InputError(
            f"The values of column {named(encoding, huge)} are too large to square in float64. Rescale them."
        )
    return moments


def named(encoding: Encoding, features: Any) -> str:
    """Features by number, for a message."""
    assert encoding.design is not None
    return listing(encoding.design.names[j] for j in features)
