"""A row that sums or averages the others, and would be taken as one more observation."""

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, warn
from pgm.core.wording import Message

from .header import Row, footer
from .options import Options, option
from .sheet import Sheet, as_text

_MANY = 5  # terms of one sign, whose sum an ordinary cell does not reach by accident


def check_totals(frame: pd.DataFrame, sheet: Sheet, options: Options) -> None:
    if len(frame) < 3:
        return
    if (options.last_line is None or sheet.is_cut) and (row := _summary(frame, sheet, -1)):
        if options.last_line is None:
            raise InputError(footer(row))
        template = "Line {shown} looks like totals, and is read as data. Pass {@last_line=} to leave it out."
        warn(Message(template, "footer", row=row.line, shown=str(row), last_line=row.line - 1))
    if options.first_line is None and (row := _summary(frame, sheet, 0)):
        fault = "looks like totals. Pass {@first_line=} to leave it out, or {keep} if it is data."
        raise row.refusal("header", fault, first_line=row.line + 1, keep=option("first_line", row.line))


def _summary(frame: pd.DataFrame, sheet: Sheet, at: int) -> Row | None:
    """That row, if it has two signs of being a summary. An empty label is one, and each column gives its own."""
    row = Row(frame.index[at], [column.iloc[at] for column in sheet.columns])
    blank = (column for column, cell in zip(sheet.columns, row.text, strict=True) if not cell)
    has_no_label = any((as_text(column) == "").sum() == 1 for column in blank)
    columns = (column.to_numpy(float) for _, column in frame.select_dtypes("number").items())
    signs = sum(_signs(values[at], np.delete(values, at), has_no_label) for values in columns)
    return row if signs + has_no_label >= 2 else None


def _signs(cell: float, others: np.ndarray, has_no_label: bool) -> int:
    """How far the cell looks like the sum or the mean of the others; -1 if it is neither."""
    others = others[np.isfinite(others)]
    if not np.isfinite(cell) or cell == 0 or not (count := np.count_nonzero(others)):
        return 0
    # A total is often taken before its terms are rounded.
    unit = _last_digit(np.append(others[:100], cell))
    slack = 0 if unit == 1 else max(unit * np.sqrt(count), _last_digit(cell) / 2 * (cell % 1 != 0))
    is_sum = np.isclose(cell, others.sum(), rtol=1e-9, atol=slack)
    is_mean = has_no_label and cell % 1 != 0 and abs(cell - others.mean()) <= _last_digit(cell) / 2
    if not (is_sum or is_mean):
        return -1
    if is_sum and count >= _MANY and (others.min() >= 0 or others.max() <= 0):
        return 2
    return int(count >= 3 - has_no_label and not np.isclose(others, cell, atol=slack).any())


def _last_digit(values: np.ndarray | float) -> float:
    """The worth of the last decimal that they are written with."""
    return next((10.0**-places for places in range(9) if np.all(np.round(values, places) == values)), 1e-9)
