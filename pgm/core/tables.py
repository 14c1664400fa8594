"""Whatever the user passes as ``X``, seen as one kind of table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .errors import InputError, listing, plain
from .wording import Row

Matrix = Any  # float64 rows: a NumPy array or a SciPy CSR array


class Table:
    """A data frame, a numeric array or a sparse matrix, with the names that messages need.

    Attributes
    ----------
    values : DataFrame, ndarray or csr_array
    form : {"frame", "array", "sparse"}
        What the user passed. An array with text in it has the form "array" and a frame as values.
    names : tuple
        Column names; positions where there are none.
    """

    def __init__(self, X: Any) -> None:
        self.values, self.form = _convert(X)
        n_rows, width = self.values.shape
        if n_rows == 0:
            raise InputError(f"X is empty: it has 0 rows (shape={self.values.shape}).")
        if width == 0:
            raise InputError(
                f"X is empty: it has 0 feature(s) (shape={self.values.shape}) while a minimum of 1 is required."
            )
        named = self.form == "frame"
        self.names: tuple[Hashable, ...] = tuple(map(plain, self.values.columns) if named else range(width))
        self.index: pd.Index = self.values.index if named else pd.RangeIndex(n_rows)
        if named and (repeated := pd.Index([str(name) for name in self.names]).duplicated()).any():
            twice = [name for name, again in zip(self.names, repeated, strict=True) if again]
            raise InputError(f"X has more than one column named {listing(twice)}. Rename or drop one.")

    def __len__(self) -> int:
        return self.values.shape[0]

    def keep_rows(self, keep: np.ndarray) -> None:
        """Drop rows. The others keep the names they had, for messages."""
        self.values, self.index = self.values[keep], self.index[keep]

    def row_name(self, row: int) -> Row:
        return Row(plain(self.index[row]))

    def column(self, j: int) -> pd.Series:
        if isinstance(self.values, pd.DataFrame):
            series = self.values.iloc[:, j]
            return series.sparse.to_dense() if isinstance(series.dtype, pd.SparseDtype) else series
        if self.form == "sparse":
            return pd.Series(self.values[:, [j]].toarray()[:, 0])
        return pd.Series(self.values[:, j])


def is_polars(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "npartitions")


def from_polars(series: Any) -> pd.Series:
    """Column by column, because polars' own conversion needs pyarrow."""
    if type(series.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(series.to_list(), series.dtype.categories.to_list()))
    if series.dtype.is_nested() or type(series.dtype).__name__.endswith("Int128"):  # no NumPy vector holds these
        return pd.Series(series.to_list(), dtype=object)
    return pd.Series(series.to_numpy())


def dense(block: Matrix) -> np.ndarray:
    return block.toarray() if sparse.issparse(block) else block


def _convert(X: Any) -> tuple[Any, str]:
    if isinstance(X, pd.DataFrame):
        return X, "frame"
    if is_polars(X) and hasattr(X, "get_columns"):
        return pd.DataFrame({series.name: from_polars(series) for series in X.get_columns()}), "frame"
    if is_polars(X) and hasattr(X, "collect"):
        raise InputError("X is a lazy polars frame. Pass X.collect().")
    if is_dask(X):
        raise InputError(
            "X is a Dask collection, and this call needs its rows in memory. Pass X.compute(), or a sample of it."
        )
    if sparse.issparse(X):
        _check_array(X)
        matrix = sparse.csr_array(X, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix, "sparse"
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        raise InputError("X is made of dicts. Pass pandas.DataFrame(X).")
    array = _array(X)
    _check_array(array)
    if array.dtype.kind in "biuf":
        return array, "array"
    return pd.DataFrame(array).infer_objects(), "array"


def _array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(np.nan if X.dtype.kind in "biuf" else None), X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X have different lengths. Mark a gap with None or NaN.") from error
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)  # NumPy turned the numbers beside the text into text
    return array


def _check_array(array: Any) -> None:
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers or text.")
    if array.ndim == 1 and array.shape[0] == 0:
        raise InputError("X is empty: it has 0 rows.")
    if array.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but has shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) or a Series' to_frame() for one column, or X.reshape(1, -1) for one row."
        )
