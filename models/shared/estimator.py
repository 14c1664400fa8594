"""What every estimator shares: its columns, its one fitted state, and saving."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pgm.core.formula import FormulaDesign
from pgm.core.precision import in_float64
from pgm.core.records import Record
from pgm.core.schema import Schema, locate
from pgm.inference import Declared
from pgm.io.archive import write_archive
from pgm.io.codec import class_name, encode_each
from pgm.io.paths import PathLike

from .design import Design

# By an estimator's saved name: from its fitted state to named values, and back. ``saving`` fills this in.
Converters = tuple[Callable[..., dict[str, Any]], Callable[[dict[str, Any]], object]]
CONVERTERS: dict[str | None, Converters] = {}


class Encoding(Record):
    """How the user's columns and labels become arrays."""

    schema: Schema
    classes: np.ndarray | None = None
    design: Design | None = None
    families: np.ndarray | None = None  # the name of each column's
    declared: tuple[Declared, ...] = ()  # those among them that are the user's own
    predictors: FormulaDesign | None = None  # of a mixture or a sequence. Their terms follow the schema's columns.
    covariates: FormulaDesign | None = None

    @property
    def given(self) -> list[int]:
        """The positions of the columns that predictors and covariates are made of."""
        designs = [design for design in (self.predictors, self.covariates) if design is not None]
        return sorted(set(locate([name for design in designs for name in design.columns], self.schema.names)))

    def inputs(self, kind: Literal["predictors", "covariates"]) -> np.ndarray:
        """The positions of their terms in the encoded rows."""
        sizes = [0 if design is None else len(design.names) for design in (self.predictors, self.covariates)]
        return len(self.schema.names) + (
            np.arange(sizes[0]) if kind == "predictors" else sizes[0] + np.arange(sizes[1])
        )

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)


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

    def _restore(self, state: object) -> None:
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

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is complete.
        """
        values = {"estimator": class_name(type(self)), "arguments": self.get_params(deep=False)}
        arrays: dict[str, np.ndarray] = {}
        write_archive(path, encode_each(values | converters(type(self))[0](self._fitted), arrays), arrays)


def converters(kind: type) -> Converters:
    """A user's subclass has those of the estimator that it extends."""
    return next(CONVERTERS[name] for name in map(class_name, kind.__mro__) if name in CONVERTERS)
