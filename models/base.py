"""What every estimator shares: its columns, its one fitted state, and saving."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pgm.core.precision import in_float64
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.inference import Declared
from pgm.io.paths import PathLike

from .shared.design import Design


class Encoding(Record):
    """How the user's columns and labels become arrays."""

    schema: Schema
    classes: np.ndarray | None = None
    design: Design | None = None
    families: np.ndarray | None = None  # the name of each column's
    declared: tuple[Declared, ...] = ()  # those among them that are the user's own


class Estimator(BaseEstimator):
    """The base of every estimator.

    All that a fit learns is one immutable record, ``_state``, with an ``encoding`` field. ``fit`` assigns
    it last, so a failed or interrupted call leaves the estimator as it was, and ``save`` has one thing to
    write. Fitted attributes are properties that read it.
    """

    _state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _restore(self, state: Any) -> None:
        """Take back the ``_fitted`` that was saved."""
        self._state = state

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return len(self._fitted.encoding.schema.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training columns' names, if they were all text."""
        names = self._fitted.encoding.schema.names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists only if every training column was named with text.")
        return np.array(names, dtype=object)

    @in_float64
    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to one ``.npz`` file, which :func:`pgm.load` opens.

        An existing file is replaced only once the new one is complete.
        """
        from .saving.estimators import save  # it imports every model

        save(self, path)
