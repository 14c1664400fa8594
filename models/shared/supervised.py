"""What trees, boosting and the support vector machine share. They are not programs, and have no sites."""

from collections.abc import Hashable, Mapping
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from pgm.core.arguments import check_number, invalid, position
from pgm.core.precision import in_float64
from pgm.core.records import Record
from pgm.core.row_wise import answered
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import (
    accuracy,
    encode_labels,
    learn_classes,
    read_numbers,
    read_rows,
    require_target,
    warn_if_leaked,
)
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data

from .estimator import Encoding, Estimator

ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None


class Supervised(Estimator):
    """A subclass reads data (``_learn``, ``_data``) and makes its fitted state (``_train``).

    That state has the fields ``encoding`` and ``fingerprint``.
    """

    @in_float64
    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Fit the estimator.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row (but a tree's ``min_samples_*`` count rows), and 0 an absent one.

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        table, target, weight = read_rows(X, y, sample_weight)
        encoding, data, _ = self._learn(table, require_target(target, type(self).__name__), weight)
        self._state = self._train(encoding, data)
        return self

    def _learn(self, table: Table, y: pd.Series, weight: np.ndarray) -> tuple[Encoding, Data, object]:
        raise NotImplementedError

    def _data(self, encoding: Encoding, table: Table, y: pd.Series | None, weight: np.ndarray) -> Data:
        raise NotImplementedError

    def _train(self, encoding: Encoding, data: Data) -> Record:
        raise NotImplementedError

    def _classes(self, y: pd.Series) -> np.ndarray | None:
        return None

    def _response(self, encoding: Encoding, y: pd.Series, table: Table) -> np.ndarray:
        return read_numbers("y", y, table)

    def _encode(self, rows: Rows) -> Data:
        return self._data(self._fitted.encoding, rows.table, rows.y, rows.weight)


class ReadsLabels(ClassifierMixin, Estimator):
    """Makes a ``Supervised`` estimator a classifier."""

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self._fitted.encoding.classes.copy()

    @property
    def n_classes_(self) -> int:
        """The number of labels."""
        return len(self.classes_)

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The accuracy of :meth:`predict`.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y, sample_weight : array of shape (rows,)

        Returns
        -------
        float
        """
        guess, y, sample_weight = answered(self.predict, X, y=y, sample_weight=sample_weight)
        return accuracy(guess, y, sample_weight, self.classes_)

    def _classes(self, y: pd.Series) -> np.ndarray:
        return learn_classes(y)

    def _response(self, encoding: Encoding, y: pd.Series, table: Table) -> np.ndarray:
        assert encoding.classes is not None
        return encode_labels(y, encoding.classes, table, allow_missing=False)


def class_weighted(class_weight: ClassWeight, encoding: Encoding, data: Data) -> np.ndarray:
    """Each row's weight times that of its class. "balanced" shares the total out equally."""
    if class_weight is None:
        return data.weight
    assert encoding.classes is not None
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(data.y, data.weight)
        return data.weight * (totals.mean() / totals)[data.y]
    if not isinstance(class_weight, Mapping):
        raise invalid("class_weight", "None, 'balanced' or a dict of label to weight", class_weight)
    factors = np.ones(len(encoding.classes))
    for label, factor in class_weight.items():
        factors[position(label, encoding.classes, "class")] = check_number(f"class_weight[{label!r}]", factor, above=0)
    return data.weight * factors[data.y]
