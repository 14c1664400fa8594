"""The columns a model was trained on: learning them, checking later tables, and turning codes back."""

import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import sparse

from .arguments import invalid, position
from .dates import TIME_KINDS, days, time_kind
from .errors import InputError, listing, plain, warn
from .levels import (
    UNKNOWN,
    factorize,
    level_codes,
    plain_values,
    sorted_levels,
    warn_if_not_labels,
    warn_if_read_as_gap,
)
from .records import Record
from .tables import Matrix, Table, dense, is_sparse, no_columns
from .wording import Message, Row

# For each restricted domain of numbers: what it is called, and which values break it (NaN never does).
DOMAINS = {
    "positive": ("a number above 0", lambda x: x <= 0),
    "amount": ("a number of at least 0", lambda x: x < 0),
    "count": ("a count (0, 1, 2, ...)", lambda x: (x < 0) | (np.floor(x) < x)),
    "share": ("a number above 0 and below 1", lambda x: (x <= 0) | (x >= 1)),
    "fraction": ("a number from 0 to 1 under the Bernoulli family", lambda x: (x < 0) | (x > 1)),
    "angle": ("an angle in radians, from -pi to 2 pi", lambda x: (x < -3.1416) | (x > 6.2832)),
    "binary": ("0 or 1", lambda x: (x < 0) | (x > 1) | (np.floor(x) < x)),
}
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TEXT = ("string", "bytes", "interval", "period")


class Schema(Record):
    """Names, domains and levels of the training columns.

    An encoded table is one float64 matrix: a level is its position in ``levels``, and a gap is NaN.

    Attributes
    ----------
    names : tuple
    domains : ndarray of str, shape (columns,)
        "real", "category" or a key of ``DOMAINS``.
    levels : dict
        Position to levels, for every column that is stored as codes.
    dtypes : dict
        Position to "bool", "category" or "ordered", for giving data back in the form it came in; or to a key of
        ``TIME_KINDS``, for a column that is stored as days.
    form : {"frame", "array", "sparse"}
    """

    names: tuple[Hashable, ...]
    domains: np.ndarray
    levels: dict[int, tuple[Hashable, ...]]
    dtypes: dict[int, str]
    form: str

    @classmethod
    def learn(
        cls, table: Table, wanted: str | Mapping[Hashable, str] | None = None, predictors: bool = False
    ) -> "Schema":
        """Read the columns. ``wanted`` sets the domain of all or some; the rest follow their type.

        ``predictors`` have no distribution in the model, so they may be dates or durations, and there may be none.
        """
        if not table.names and not predictors:
            raise no_columns(len(table))
        domains = np.full(len(table.names), wanted if isinstance(wanted, str) else "", dtype="U8")
        if isinstance(wanted, Mapping):
            domains[locate(wanted, table.names)] = list(wanted.values())
        levels, dtypes = {}, {}
        for j in np.union1d(_typed_columns(table), np.flatnonzero(domains == "category")).tolist():
            series, name = table.column(j), table.names[j]
            kind = _kind(series, name, declared=domains[j] == "category")
            if kind in TIME_KINDS and not predictors:
                raise _time_refusal(name)
            by_type = "real" if kind in ("number", *TIME_KINDS) else "binary" if kind == "bool" else "category"
            domains[j] = domains[j] or by_type
            if kind not in ("number", "text"):
                dtypes[j] = kind
            if domains[j] == "category" or (domains[j] == "binary" and kind not in ("number", "bool")):
                levels[j] = _levels(series, kind)
                if domains[j] == "binary" and len(levels[j]) > 2:
                    template = "Column {column!r} must be binary, but has {levels}."
                    raise InputError(template, cause="not binary", column=name, levels=listing(levels[j]))
                if kind == "text" and wanted != "category":
                    warn_if_not_labels(name, levels[j])
        domains[domains == ""] = "real"
        return cls(table.names, domains, levels, dtypes, table.form)

    def encode(self, table: Table, *, owner: str, gaps: str | None = None, unseen: str = "warn") -> Matrix:
        """Validate a table and return it as float64, in the training columns' order.

        ``gaps`` is the advice to give if gaps are refused, and ``None`` if they are allowed. A level
        unseen in training becomes a gap with a warning, or is an error if ``unseen="refuse"``.
        """
        order = self.match(table, owner)
        typed = np.flatnonzero(np.isin(order, _typed_columns(table)))
        by_column = sorted({*typed.tolist(), *self.levels, *(j for j, own in self.dtypes.items() if own in TIME_KINDS)})
        matrix = _numbers(table, order, skip=by_column)
        codes = {j: self._encode_column(table, j, order[j], gaps, unseen) for j in by_column}
        self._check_finite(table, matrix, gaps)
        matrix = _with_columns(matrix, codes)
        for domain, (called, breaks) in DOMAINS.items():
            columns = np.flatnonzero(self.domains == domain)
            if found := _first_cell(matrix, breaks, columns):
                raise InputError(
                    "Column {column!r} holds {value:.15g} in {row}, but must be {wanted}.",
                    cause="out of range",
                    column=self.names[found[1]],
                    row=table.row_name(found[0]),
                    value=matrix[found],
                    wanted=called,
                )
        return matrix

    def match(self, table: Table, owner: str) -> np.ndarray:
        """For each training column, its position in the table. Other named columns are left unused."""
        width = len(self.names)
        if table.form == "frame" and (self.form == "frame" or set(table.names) == set(self.names)):
            found = {name: j for j, name in enumerate(table.names)}
            if missing := [name for name in self.names if name not in found]:
                raise InputError(
                    "{@X} lacks the training column {missing}. It has {names}.",
                    cause="missing column",
                    argument="X",
                    column=missing[0],
                    missing=listing(missing),
                    names=listing(table.names),
                )
            return np.array([found[name] for name in self.names], int)
        if len(table.names) != width:
            raise InputError(
                "{@X} has {found} features, but {owner} is expecting {width} features as input.",
                cause="wrong shape",
                argument="X",
                found=len(table.names),
                owner=owner,
                width=width,
            )
        if self.names != tuple(range(width)) and width > 1:
            template = "{@X} has no column names, so its columns are taken to be {names}, in order."
            warn(Message(template, "unnamed columns", argument="X", names=listing(self.names)))
        return np.arange(width)

    def decode(self, matrix: Matrix) -> pd.DataFrame | Matrix:
        """An encoded table without gaps, in the training data's form."""
        if self.form == "sparse" and not self.levels:
            return sparse.csr_array(matrix)
        matrix = dense(matrix)
        if self.form == "array" and not self.levels and not self.dtypes:
            return matrix.astype(np.int64) if np.isin(self.domains, ("count", "binary")).all() else matrix
        frame = pd.DataFrame({j: self.decode_column(j, column) for j, column in enumerate(matrix.T)})
        if self.form == "frame":
            return frame.set_axis(pd.Index(list(self.names)), axis=1)
        return sparse.csr_array(frame.to_numpy(float)) if self.form == "sparse" else frame.to_numpy()

    def decode_column(self, j: int, values: np.ndarray) -> pd.Categorical | np.ndarray:
        gaps, dtype = np.isnan(values), self.dtypes.get(j)
        if j in self.levels:
            codes = np.where(gaps, -1, values).astype(int)
            column = pd.Categorical.from_codes(codes, list(self.levels[j]), ordered=dtype == "ordered")
            return column if dtype in ("category", "ordered") else np.asarray(column)
        if gaps.any() or self.domains[j] not in ("count", "binary"):
            return values
        return values.astype(bool if dtype == "bool" and self.domains[j] == "binary" else np.int64)

    def levels_of(self, j: int) -> tuple[Hashable, ...]:
        """The values of a categorical or binary column, in the order of their codes."""
        return self.levels.get(j, (False, True) if self.dtypes.get(j) == "bool" else (0, 1))

    def encode_row(self, values: Mapping[Hashable, object]) -> np.ndarray:
        """One row from some of its values, shape (columns,). The other cells are gaps."""
        if not isinstance(values, Mapping):
            raise invalid("evidence", "a dict of column name to value", values)
        cells: list[object] = [None] * len(self.names)
        for j, value in zip(locate(values, self.names), values.values(), strict=True):
            cells[j] = value
        row = pd.DataFrame([cells], columns=list(self.names), index=["evidence"])
        return self.encode(Table(row), owner="the model", unseen="refuse")[0]

    def _encode_column(self, table: Table, j: int, source: int, gaps: str | None, unseen: str) -> np.ndarray:
        series, name = table.column(source), self.names[j]
        if j not in self.levels:
            kind = self.dtypes.get(j, "")
            values = days(series, kind, name, table) if kind in TIME_KINDS else numeric_column(table, series, name)
            self._check_finite(table, values[:, None], gaps, first_column=j)
            return values
        codes, seen = factorize(series, name)
        if gaps and (codes < 0).any():
            raise _gap_refusal(name, table.row_name(int(np.argmin(codes))), gaps)
        if infinite := [i for i, value in enumerate(seen) if isinstance(value, float) and np.isinf(value)]:
            raise _infinite_refusal(name, table.row_name(int(np.argmax(codes == infinite[0]))), seen[infinite[0]])
        if codes.min() < 0 and not isinstance(series.dtype, pd.CategoricalDtype):
            warn_if_read_as_gap(name, self.levels[j], seen, "level")
        found = np.array([*level_codes(seen, self.levels[j]), UNKNOWN])
        if new := [seen[i] for i in np.flatnonzero(found[:-1] == UNKNOWN)]:
            message = Message(
                "Column {column!r} has {new}, not seen in training ({known}){outcome}.",
                "unseen level",
                column=name,
                row=table.row_name(int(np.argmax(codes == seen.index(new[0])))),
                new=listing(new),
                known=listing(self.levels[j]),
                outcome="" if unseen == "refuse" else "; it is treated as unknown",
            )
            if unseen == "refuse":
                raise InputError(message)
            warn(message)
        return np.where(found == UNKNOWN, np.nan, found)[codes]

    def _check_finite(self, table: Table, matrix: Matrix, gaps: str | None, first_column: int = 0) -> None:
        if _all_finite(matrix):
            return
        if found := _first_cell(matrix, np.isinf):
            raise _infinite_refusal(self.names[first_column + found[1]], table.row_name(found[0]), matrix[found])
        if gaps and (found := _first_cell(matrix, np.isnan)):
            raise _gap_refusal(self.names[first_column + found[1]], table.row_name(found[0]), gaps)


def locate(wanted: Iterable[Hashable], names: tuple[Hashable, ...]) -> list[int]:
    """The positions of columns given by name."""
    found = {name: j for j, name in enumerate(names)}
    return [found[name] if name in found else position(name, names, "column") for name in wanted]


def as_number(value: object) -> float:
    """NaN for anything else. NumPy calls a duration an integer, whatever its unit."""
    if not isinstance(value, numbers.Real | Decimal | np.bool_) or isinstance(value, np.timedelta64):
        return np.nan
    try:
        return float(value)
    except OverflowError:
        return -np.inf if value < 0 else np.inf


def _gap_refusal(name: Hashable, row: Row, advice: str) -> InputError:
    template = "Column {column!r} has a missing value (NaN) in {row}. {advice}"
    return InputError(template, cause="missing value", column=name, row=row, advice=advice)


def _infinite_refusal(name: Hashable, row: Row, value: object) -> InputError:
    template = (
        "Column {column!r} holds {value} in {row}, but must be finite. Correct it, or mark it as missing with {@NaN}."
    )
    return InputError(template, cause="infinite value", column=name, row=row, value=value)


def _time_refusal(name: Hashable) -> InputError:
    template = "Column {column!r} holds dates or times. Convert it to numbers, make it a pandas category, or drop it."
    return InputError(template, cause="dates", column=name)


def _typed_columns(table: Table) -> np.ndarray:
    """The columns that are not plain NumPy numbers, and so need a look of their own."""
    if isinstance(table.values, pd.DataFrame):
        plain_numbers = [isinstance(d, np.dtype) and d.kind in "iuf" for d in table.values.dtypes]
        return np.flatnonzero(np.logical_not(plain_numbers))
    return np.arange(len(table.names) if table.values.dtype == bool else 0)


def _kind(series: pd.Series, name: Hashable, declared: bool) -> str:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "ordered" if series.dtype.ordered else "category"
    inferred = pd.api.types.infer_dtype(series, skipna=True)
    if inferred == "boolean":
        return "bool"
    if inferred in _NUMERIC or series.isna().all():
        return "number"
    if inferred == "complex":
        template = "Complex data not supported: column {column!r} must hold real numbers or text."
        raise InputError(template, cause="wrong type", column=name)
    if inferred.startswith(("date", "time")) and not declared:
        if (kind := time_kind(series)) is None:
            raise _time_refusal(name)
        return kind
    if inferred in _TEXT:
        return "text"
    _, seen = factorize(series, name)
    if declared:
        return "text"
    if words := [value for value in seen if not isinstance(value, numbers.Real | Decimal)]:
        raise InputError(
            "Column {column!r} mixes numbers with {words}. Replace those with NaN if they are gaps, "
            "or make the column a pandas category if its numbers are labels.",
            cause="mixed types",
            column=name,
            words=listing(words),
        )
    return "number"


def _levels(series: pd.Series, kind: str) -> tuple[Hashable, ...]:
    if kind in ("category", "ordered"):
        return tuple(map(plain, series.cat.categories))
    return (False, True) if kind == "bool" else sorted_levels(plain_values(series.dropna().unique()))


def numeric_column(table: Table, series: pd.Series, name: Hashable) -> np.ndarray:
    if series.dtype.kind not in "biuf":
        codes, seen = factorize(series, name)
        values = np.array([*map(as_number, seen), np.nan])
        for i in np.flatnonzero(np.isnan(values[:-1]))[:1]:
            row = table.row_name(int(np.argmax(codes == i)))
            template = "Column {column!r} holds {value!r} in {row}, but must hold numbers."
            raise InputError(template, cause="text among numbers", column=name, row=row, value=seen[i])
        return values[codes]
    return series.to_numpy(dtype=float, na_value=np.nan)


def _numbers(table: Table, order: np.ndarray, skip: list[int]) -> Matrix:
    """The plain numeric columns, without a copy if there are no others. Skipped columns hold 0."""
    values, in_order = table.values, np.array_equal(order, np.arange(len(table.names)))
    if table.form == "sparse":
        return values
    if in_order and not skip:
        return np.asarray(values, dtype=np.float64)[...]  # a view: JAX must not see the user's object
    matrix = np.zeros((len(table), len(order)), order="F")
    rest = np.setdiff1d(np.arange(len(order)), skip)
    matrix[:, rest] = getattr(values, "iloc", values)[:, order[rest]]
    return matrix


def _with_columns(matrix: Matrix, columns: dict[int, np.ndarray]) -> Matrix:
    if columns and is_sparse(matrix):
        rest = np.setdiff1d(np.arange(matrix.shape[1]), list(columns))
        added = sparse.csr_array(np.column_stack(list(columns.values())))
        return sparse.hstack([matrix[:, rest], added], format="csr")[:, np.argsort([*rest, *columns])]
    for j, values in columns.items():
        matrix[:, j] = values
    return matrix


def _all_finite(matrix: Matrix) -> bool:
    """In pieces that stay in cache, along the array's own layout."""
    if is_sparse(matrix):
        return bool(np.isfinite(matrix.data).all())
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    step = max(1, 100_000 // max(1, lines.shape[1]))
    return all(np.isfinite(lines[i : i + step]).all() for i in range(0, len(lines), step))


def _first_cell(
    matrix: Matrix, test: Callable[[np.ndarray], np.ndarray], columns: np.ndarray | None = None
) -> tuple[int, int] | None:
    """Row and column of the first cell, among ``columns``, for which ``test`` holds."""
    columns = np.arange(matrix.shape[1]) if columns is None else columns
    if len(columns) == 0:
        return None
    if is_sparse(matrix) and not test(np.zeros(1)).any():
        hits = np.flatnonzero(test(matrix.data))
        hits = hits[np.isin(matrix.indices[hits], columns)]
        if len(hits) == 0:
            return None
        return int(np.searchsorted(matrix.indptr, hits[0], side="right") - 1), int(matrix.indices[hits[0]])
    step = max(1, 100_000 // len(columns))
    for start in range(0, matrix.shape[0], step):
        broken = test(dense(matrix[start : start + step][:, columns]))
        if broken.any():
            row, j = np.argwhere(broken)[0]
            return start + int(row), int(columns[j])
    return None
