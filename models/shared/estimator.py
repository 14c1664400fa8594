"""What every estimator shares: its columns, its one fitted state, and saving."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import Seed, generator, position
from pgm.core.errors import InputError
from pgm.core.formula import FormulaDesign
from pgm.core.precision import in_float64
from pgm.core.records import Record
from pgm.core.schema import Schema, locate
from pgm.core.settings import settings_for
from pgm.core.sources import Rows
from pgm.core.tables import Table, as_row_or_column
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, Declared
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
    lags: int = 0  # of a sequence's Gaussian columns. Their values follow those terms.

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
    def coded_levels(self) -> dict[int, tuple[Hashable, ...]]:
        """The levels of each encoded column that holds codes."""
        return self.schema.levels if self.design is None else {}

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

    def _framed(self, X: TableLike) -> TableLike:
        """Only the fitted columns can tell whether a Series is a row or a column."""
        return as_row_or_column(X, self._fitted.encoding.schema.names) if isinstance(X, pd.Series) else X

    def _table(self, X: TableLike) -> Table:
        return Table(self._framed(X))

    def _rows(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Rows:
        return Rows.of(self._framed(X), y, sample_weight)

    def _encode(self, rows: Rows) -> Data:
        raise NotImplementedError

    def _observed(self, rows: Rows) -> Data:
        """Encoded rows whose likelihood is wanted, which a subclass may check further."""
        return self._encode(rows)

    def _read(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Data:
        return self._observed(self._rows(X, y, sample_weight))

    def _rng(self, random_state: Seed) -> np.random.Generator:
        return generator(self.random_state if random_state is None else random_state, stream=1)

    def set_params(self, **params: Any) -> Self:
        """Change arguments, as in scikit-learn. The fitted state stays as it is.

        Parameters
        ----------
        **params
            Argument name to its new value. ``method__max_iter=50`` changes one setting of the method, and
            ``model__name`` one field of a custom model.

        Returns
        -------
        self
        """
        arguments = self.get_params(deep=False)
        for key in [key for key in params if "__" in key and key.partition("__")[0] in arguments]:
            name, _, field = key.partition("__")
            if not hasattr(whole := params.get(name, arguments[name]), "set_params"):
                params[name] = _with_field(name, whole, field, params.pop(key))
        return super().set_params(**params)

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


def _with_field(name: str, whole: object, field: str, value: object) -> Record:
    if not isinstance(record := settings_for(whole) if name == "method" else whole, Record):
        template = "{argument} is {whole!r}, which has no setting {field!r}. Pass the whole of {argument} instead."
        raise InputError(template, cause="invalid argument", argument=name, whole=whole, field=field)
    position(
        field,
        [own.name for own in dataclasses.fields(cast(Any, record)) if own.repr],
        f"setting of {type(record).__name__}:",
    )
    return record.replace(**{field: value})


def converters(kind: type) -> Converters:
    """A user's subclass has those of the estimator that it extends."""
    return next(CONVERTERS[name] for name in map(class_name, kind.__mro__) if name in CONVERTERS)


def needs_target(model: Estimator) -> bool:
    return bool(model.__sklearn_tags__().target_tags.required)
