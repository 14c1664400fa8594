"""Checks of what comes beside ``X``: labels, numeric responses and sample weights."""

import numbers
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from .errors import InputError, listing, plain, warn
from .levels import UNKNOWN, level_codes, plain_values
from .schema import DOMAINS, as_number
from .tables import Table, from_polars, is_polars, is_sparse
from .wording import Message

T = TypeVar("T")
UNLABELLED = -1  # the code of a missing label; the label -1 itself has an ordinary code


def read_rows(X: object, y: object = None, sample_weight: object = None) -> tuple[Table, pd.Series | None, np.ndarray]:
    """The table, its response as a Series (or ``None``) and its weights, less rows of weight 0."""
    table = Table(X)
    target = None if y is None else vector("y", y, table)
    if sample_weight is None:
        return table, target, np.ones(len(table))
    weight = read_numbers("sample_weight", vector("sample_weight", sample_weight, table), table)
    if (weight < 0).any():
        row = int(np.argmax(weight < 0))
        raise InputError(
            "{argument} is {value:g} in {row}, but cannot be negative.",
            cause="out of range",
            argument="sample_weight",
            value=weight[row],
            row=table.row_name(row),
        )
    if not weight.any():
        raise InputError(
            "Every sample weight is zero, so there are no rows to fit.", cause="empty table", argument="sample_weight"
        )
    if not weight.all():
        keep = weight > 0
        table.keep_rows(keep)
        target, weight = None if target is None else target[keep], weight[keep]
    return table, target, weight


def warn_if_leaked(X: object, y: object) -> None:
    """Such a fit looks perfect."""
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and y.name in X and y.equals(X[y.name]):
        template = "Column {column!r} of X is y itself, so the model predicts y from y. Drop it from X."
        warn(Message(template, "leaked target", column=y.name))


def vector(name: str, values: object, table: Table) -> pd.Series:
    """One value for each row of the table, taken by position."""
    if isinstance(values, str):
        template = "{argument} must hold a value for each row. For a column of X, pass it: X[{value!r}]."
        raise InputError(template, cause="wrong shape", argument=name, value=values)
    if is_polars(values) and hasattr(values, "dtype"):
        values = from_polars(values)
    if is_sparse(values):
        raise InputError("{argument} must be a dense vector, not a sparse matrix.", cause="wrong type", argument=name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if isinstance(values, pd.Series | pd.Categorical):
        array = values
    else:
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if array.ndim == 2 and array.shape[1] == 1 and name == "y":
            warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
            array = array[:, 0]
        if array.ndim != 1:
            template = "{argument} should be a 1d array with a value for each row, not shape {shape}."
            raise InputError(template, cause="wrong shape", argument=name, shape=array.shape)
    if len(array) != len(table):
        template = "{@X} has {rows} rows, but {argument} has {length}. The lengths must match."
        raise InputError(template, cause="wrong length", argument=name, rows=len(table), length=len(array))
    if isinstance(values, pd.Series) and table.form == "frame" and _is_shuffled(values.index, table.index):
        template = (
            "{argument} has the index of X in another order. Rows are matched by position; pass "
            "{argument}.loc[X.index] to match them by index."
        )
        warn(Message(template, "shuffled index", argument=name))
    return pd.Series(array, dtype=object if array.dtype == object else None).reset_index(drop=True)


def require_target(y: T | None, owner: str) -> T:
    if y is None:
        template = "{owner} requires y to be passed, but the target y is None."
        raise InputError(template, cause="no target", argument="y", owner=owner)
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
        facts = {"argument": name, "row": table.row_name(row), "value": values.iloc[row], "wanted": called}
        if pd.isna(values.iloc[row]):
            raise InputError("{argument} is NaN in {row}, but must be {wanted}.", cause="missing number", **facts)
        raise InputError("{argument} is {value!r} in {row}, but must be {wanted}.", cause="out of range", **facts)
    return array


def learn_classes(y: pd.Series, least: int = 2) -> np.ndarray:
    """The sorted labels, with their own type. ``least`` is 0 for one block of many, which may lack some."""
    labels = [plain(label) for label in y.unique() if not pd.isna(label)]
    if all(isinstance(label, numbers.Real) for label in labels):
        if strays := [label for label in labels if label % 1 != 0]:
            raise InputError(
                "Unknown label type: {@y} holds continuous or infinite values such as {values}. "
                "A classifier needs class labels.",
                cause="continuous labels",
                argument="y",
                values=listing(strays[:3]),
            )
        classes = np.sort(np.array(labels, dtype=y.dtype if y.dtype in (np.float32, np.int32) else None))
        if classes.tolist() != sorted(labels):  # NumPy made floats of integers beyond int64
            classes = np.array(sorted(labels), dtype=object)
    else:
        try:
            classes = np.fromiter(sorted(labels), object)
        except TypeError as error:
            template = "{@y} mixes labels of different types: {labels}."
            raise InputError(template, cause="mixed types", argument="y", labels=listing(labels)) from error
    if isinstance(y.dtype, pd.CategoricalDtype):
        _warn_if_reordered([own for own in plain_values(y.cat.categories) if not least or own in labels])
    return check_classes(classes, least)


def _warn_if_reordered(declared: list[Any]) -> None:
    if len(set(map(type, declared))) == 1 and declared != (ordered := sorted(declared)):
        template = (
            "{@y} is a category in the order {declared}, but classes_ is in another order, the sorted one: {classes}. "
            "Probabilities and coefficients follow classes_, so odds are against {first!r}. Name the class that you "
            "mean, with event= in odds_ratios and given= in a belief, or pass y.astype(object)."
        )
        facts = {"declared": listing(declared), "classes": listing(ordered), "first": ordered[0]}
        warn(Message(template, "class order", argument="y", **facts))


def check_classes(classes: np.ndarray, least: int = 2) -> np.ndarray:
    if len(classes) < least:
        found = f"only one class ({listing(classes)})" if len(classes) else "no class: every label is missing (NaN)"
        template = "{@y} has {found}. A classifier needs at least two."
        raise InputError(template, cause="too few classes", argument="y", found=found)
    return classes


def encode_labels(y: pd.Series, classes: np.ndarray, table: Table, *, allow_missing: bool) -> np.ndarray:
    """Each row's position in ``classes``, or ``UNLABELLED``."""
    codes, seen = pd.factorize(y)
    found = level_codes(plain_values(seen), map(plain, classes))
    if new := [i for i, code in enumerate(found) if code == UNKNOWN]:
        raise InputError(
            "{@y} has the unknown label {new}. The classes are {classes}.",
            cause="unknown label",
            argument="y",
            row=table.row_name(int(np.argmax(codes == new[0]))),
            new=listing(seen[new]),
            classes=listing(classes),
        )
    if not allow_missing and codes.min() < 0:
        raise InputError(
            "{@y} has a missing label (NaN) in {row}. Drop such rows, or use a generative model, which learns from "
            "them.",
            cause="missing label",
            argument="y",
            row=table.row_name(int(np.argmin(codes))),
        )
    return np.array([*found, UNLABELLED], dtype=np.int32)[codes]


def accuracy(predicted: np.ndarray, y: object, sample_weight: object, classes: np.ndarray) -> float:
    """The share of ``y`` that was predicted. A label that the fit never saw counts as a miss, unless it is no label."""
    known = list(map(plain, classes))
    guess = pd.Index(known, dtype=object, tupleize_cols=False).get_indexer(predicted)
    table, labels, weight = read_rows(guess[:, None], y, sample_weight)
    codes, seen = pd.factorize(require_target(labels, "score"))
    found = np.array(level_codes(distinct := plain_values(seen), known), int)
    strays = [distinct[i] for i in np.flatnonzero(found == UNKNOWN)]
    is_foreign = len(strays) == len(distinct) and not set(map(_sort_of, strays)) <= set(map(_sort_of, known))
    if codes.min() < 0 or is_foreign or any(isinstance(label, float) and label % 1 != 0 for label in strays):
        template = "{@y} cannot be scored against the classes {classes}: it holds {held}."
        held = f"a missing label (NaN) in {table.row_name(int(codes.argmin()))}" if codes.min() < 0 else listing(strays)
        raise InputError(template, cause="unknown label", argument="y", classes=listing(known), held=held)
    return float(np.average(found[codes] == table.values[:, 0], weights=weight))


def _sort_of(label: object) -> type:
    return float if isinstance(label, numbers.Real) else type(label)


def _is_shuffled(index: pd.Index, other: pd.Index) -> bool:
    """An index that counts up says nothing, as any new Series has one."""
    if index.equals(other) or (isinstance(index, pd.RangeIndex) and index.step > 0):
        return False
    return bool(index.is_unique and index.isin(other).all())
