"""Whatever the user passes as ``X``, seen as one kind of table."""

import itertools
from collections.abc import Hashable
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from scipy import sparse

from .errors import InputError, listing, plain
from .wording import Row

Matrix: TypeAlias = np.ndarray | sparse.csr_array  # float64 rows


class Table:
    """A data frame, a numeric array or a sparse matrix, with the names that messages need. A Series is one column.

    Attributes
    ----------
    values : DataFrame, ndarray or csr_array
    form : {"frame", "array", "sparse"}
        What the user passed. An array with text in it has the form "array" and a frame as values.
    names : tuple
        Column names; positions where there are none.
    """

    def __init__(self, X: object) -> None:
        self.values, self.form = _convert(X)
        n_rows, width = shape = self.values.shape
        if n_rows == 0:
            raise _refusal("{@X} is empty: it has {found}.", "empty table", found=f"0 rows (shape={shape})")
        if width == 0 and self.form != "frame":  # scikit-learn's estimator checks insist
            raise no_columns(n_rows)
        self.names: tuple[Hashable, ...] = tuple(range(width))
        self.index: pd.Index = pd.RangeIndex(n_rows)
        if isinstance(self.values, pd.DataFrame) and self.form == "frame":
            self.names, self.index = tuple(map(plain, self.values.columns)), self.values.index
            if len(set(map(str, self.names))) < width:
                twice = list(itertools.compress(self.names, pd.Index(map(str, self.names)).duplicated()))
                template = "{@X} has more than one column named {columns}. Rename or drop one."
                raise _refusal(template, "repeated column", column=twice[0], columns=listing(twice))

    def __len__(self) -> int:
        return self.values.shape[0]

    def keep_rows(self, keep: np.ndarray | slice) -> None:
        """By a mask or by positions. The rows keep the names they had, for messages."""
        self.values, self.index = getattr(self.values, "iloc", self.values)[keep], self.index[keep]

    def pop(self, name: Hashable) -> pd.Series:
        """Take a column out. The others keep the names they had, so an array becomes a frame."""
        column = self.column(j := self.names.index(name))
        frame = self.values if isinstance(self.values, pd.DataFrame) else pd.DataFrame(dense(self.values), self.index)
        self.values, self.form = frame.iloc[:, np.arange(len(self.names)) != j], "frame"
        self.names = self.names[:j] + self.names[j + 1 :]
        return column

    def row_name(self, row: int) -> Row:
        return Row(plain(self.index[row]))

    def column(self, j: int) -> pd.Series:
        if isinstance(self.values, pd.DataFrame):
            series = self.values.iloc[:, j]
            return series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series
        return pd.Series(dense(self.values[:, j : j + 1])[:, 0])


def as_row_or_column(series: pd.Series, names: tuple[Hashable, ...]) -> pd.DataFrame:
    """A Series as the one row, or the one column, of a table that has these columns."""
    if len(names) == 1:
        is_row = names[0] in series.index and (isinstance(names[0], str) or len(series) == 1)
    else:
        is_row = series.name not in names or len(series) == len(names) or series.index.isin(names).all()
    if is_row:
        return series.to_frame().T.infer_objects()
    return series.to_frame(names[0]) if series.name is None or names == (0,) else series.to_frame()


def no_columns(n_rows: int) -> InputError:
    template = (
        "{@X} is empty: it has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Only a regression can do "
        "without: for an intercept alone, give it a DataFrame that has rows and no columns."
    )
    return _refusal(template, "empty table", shape=(n_rows, 0))


def is_polars(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "npartitions")


def from_polars(series: Any) -> pd.Series:
    """Column by column, because polars' own conversion needs pyarrow."""
    if type(series.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(series.to_list(), series.dtype.categories.to_list()))
    if series.dtype.is_nested() or type(series.dtype).__name__.endswith("Int128"):  # no NumPy vector holds these
        return pd.Series(series.to_list(), dtype=object)
    return pd.Series(series.to_numpy())


def is_sparse(value: object) -> TypeGuard[sparse.csr_array]:
    return sparse.issparse(value)


def dense(block: Matrix) -> np.ndarray:
    return block.toarray() if is_sparse(block) else block


def _refusal(template: str, cause: str, **facts: object) -> InputError:
    return InputError(template, cause=cause, argument="X", **facts)


def _convert(X: object) -> tuple[pd.DataFrame | Matrix, str]:
    if isinstance(X, pd.DataFrame):
        return X, "frame"
    if isinstance(X, pd.Series):
        return X.to_frame(), "array" if X.name is None else "frame"
    if is_polars(X) and hasattr(X, "dtype"):
        return _convert(from_polars(X).rename(getattr(X, "name", "") or None))
    if is_polars(X) and hasattr(X, "get_columns"):
        return pd.DataFrame({series.name: from_polars(series) for series in X.get_columns()}), "frame"
    if is_polars(X) and hasattr(X, "collect"):
        raise _refusal("X is a lazy polars frame. Pass X.collect().", "lazy table")
    if is_dask(X):
        template = (
            "X is a Dask collection, and this call needs its rows in memory. Pass X.compute(), or a sample of it."
        )
        raise _refusal(template, "lazy table")
    if is_sparse(X):
        _check_array(X)
        matrix = sparse.csr_array(X, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix, "sparse"
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        raise _refusal("X is made of dicts. Pass pandas.DataFrame(X).", "wrong shape")
    array = _array(X)
    _check_array(array)
    if array.dtype.kind in "biuf":
        return array, "array"
    return pd.DataFrame(array).infer_objects(), "array"


def _array(X: object) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(np.nan if X.dtype.kind in "biuf" else None), X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise _refusal("The rows of X have different lengths. Mark a gap with None or NaN.", "wrong shape") from error
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)  # NumPy turned the numbers beside the text into text
    return array


def _check_array(array: Matrix) -> None:
    if array.dtype.kind == "c":
        raise _refusal("Complex data not supported: X must hold real numbers or text.", "wrong type")
    if array.ndim == 1 and array.shape[0] == 0:
        raise _refusal("{@X} is empty: it has 0 rows.", "empty table")
    if array.ndim != 2:
        raise _refusal(
            "X must be a table of rows and columns, but has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row.",
            "wrong shape",
            shape=array.shape,
        )
