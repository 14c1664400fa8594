"""Checks of what comes beside ``X``: labels, numeric responses and sample weights."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from .errors import InputError, listing, plain, warn
from .schema import DOMAINS, as_number
from .tables import Table, from_polars, is_polars

UNLABELLED = -1  # the code of a missing label; the label -1 itself has an ordinary code


def read_rows(X: Any, y: Any = None, sample_weight: Any = None) -> tuple[Table, Any, np.ndarray]:
    """The table, its response as a Series (or ``None``) and its weights, less rows of weight 0."""
    table = Table(X)
    target = None if y is None else vector("y", y, table)
    if sample_weight is None:
        return table, target, np.ones(len(table))
    weight = read_numbers("sample_weight", vector("sample_weight", sample_weight, table), table)
    if (weight < 0).any():
        row = int(np.argmax(weight < 0))
        raise InputError(f"sample_weight is {weight[row]:g} in {table.row_name(row)}, but cannot be negative.")
    if not weight.any():
        raise InputError("Every sample weight is zero, so there are no rows to fit.")
    if not weight.all():
        keep = weight > 0
        table.keep_rows(keep)
        target, weight = None if target is None else target[keep], weight[keep]
    return table, target, weight


def warn_if_leaked(X: Any, y: Any) -> None:
    """Such a fit looks perfect."""
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and y.name in X and y.equals(X[y.name]):
        warn(f"Column {y.name!r} of X is y itself, so the model predicts y from y. Drop it from X.")


def vector(name: str, values: Any, table: Table) -> pd.Series:
    """One value for each row of the table, taken by position."""
    if isinstance(values, str):
        raise InputError(f"{name} must hold a value for each row. For a column of X, pass it: X[{values!r}].")
    if is_polars(values) and hasattr(values, "dtype"):
        values = from_polars(values)
    if sparse.issparse(values):
        raise InputError(f"{name} must be a dense vector, not a sparse matrix.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if not isinstance(values, pd.Series | pd.Categorical):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if array.ndim == 2 and array.shape[1] == 1 and name == "y":
            warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"{name} should be a 1d array with a value for each row, not shape {array.shape}.")
        values = array
    if len(values) != len(table):
        raise InputError(f"X has {len(table)} rows, but {name} has {len(values)}. The lengths must match.")
    if isinstance(values, pd.Series) and table.form == "frame" and _is_shuffled(values.index, table.index):
        warn(
            f"{name} has the index of X in another order. Rows are matched by position; pass "
            f"{name}.loc[X.index] to match them by index."
        )
    return pd.Series(values, dtype=object if values.dtype == object else None).reset_index(drop=True)


def require_target(y: pd.Series | None, owner: str) -> pd.Series:
    if y is None:
        raise InputError(f"{owner} requires y to be passed, but the target y is None.")
    return y


def read_numbers(name: str, values: pd.Series, table: Table, domain: str = "real") -> np.ndarray:
    """Finite float64 numbers from a domain of the schema."""
    if values.dtype.kind in "biuf":
        array = np.array(values.to_numpy(dtype=float, na_value=np.nan))
    else:
        array = np.array([*map(as_number, values)], float)
    called, breaks = DOMAINS.get(domain, ("a finite number", np.isnan))
    if (broken := ~np.isfinite(array) | breaks(array)).any():
        row = int(np.argmax(broken))
        shown = "NaN" if pd.isna(values.iloc[row]) else repr(plain(values.iloc[row]))
        raise InputError(f"{name} is {shown} in {table.row_name(row)}, but must be {called}.")
    return array


def learn_classes(y: pd.Series, least: int = 2) -> np.ndarray:
    """The sorted labels, with their own type."""
    labels = [plain(label) for label in y.unique() if not pd.isna(label)]
    if all(isinstance(label, numbers.Real) for label in labels):
        if strays := [label for label in labels if label % 1 != 0]:
            raise InputError(
                f"Unknown label type: y holds continuous or infinite values such as {listing(strays[:3])}. "
                "A classifier needs class labels."
            )
        classes = np.sort(np.array(labels, dtype=y.dtype if y.dtype in (np.float32, np.int32) else None))
        if classes.tolist() != sorted(labels):  # NumPy made floats of integers beyond int64
            classes = np.array(sorted(labels), dtype=object)
    else:
        try:
            classes = np.fromiter(sorted(labels), object)
        except TypeError as error:
            raise InputError(f"y mixes labels of different types: {listing(labels)}.") from error
    return check_classes(classes, least)


def check_classes(classes: np.ndarray, least: int = 2) -> np.ndarray:
    if len(classes) < least:
        found = f"only one class ({listing(classes)})" if len(classes) else "no class: every label is missing (NaN)"
        raise InputError(f"y has {found}. A classifier needs at least two.")
    return classes


def encode_labels(y: pd.Series, classes: np.ndarray, table: Table, *, allow_missing: bool) -> np.ndarray:
    """Each row's position in ``classes``, or ``UNLABELLED``."""
    codes, seen = pd.factorize(y)
    known = {plain(label): code for code, label in enumerate(classes)}
    if new := [label for label in seen if plain(label) not in known]:
        raise InputError(f"y has the unknown label {listing(new)}. The classes are {listing(classes)}.")
    if not allow_missing and codes.min() < 0:
        raise InputError(
            f"y has a missing label (NaN) in {table.row_name(int(np.argmin(codes)))}. Drop such rows, or use "
            "a generative model, which learns from them."
        )
    return np.array([*(known[plain(label)] for label in seen), UNLABELLED], dtype=np.int32)[codes]


def _is_shuffled(index: pd.Index, other: pd.Index) -> bool:
    """An index that counts up says nothing, as any new Series has one."""
    if index.equals(other) or (isinstance(index, pd.RangeIndex) and index.step > 0):
        return False
    return bool(index.is_unique and index.isin(other).all())
