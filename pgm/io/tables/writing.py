"""CSV in which no label or column name becomes a formula when a spreadsheet opens it."""

import csv
import io
import re

import pandas as pd

# A signed number and a lone sign are no formulas. Text that already has the guard gets another, to be reversible.
_FORMULA = r"'*\s*(?![+-](?:[0-9]*\.?[0-9]+)?\Z)[=+@\-\uff1d\uff0b\uff20\uff0d]"
_NEEDS_GUARD = re.compile(_FORMULA)
_BREAKS = re.compile("[;|\t\r]")
ESCAPED = re.compile("'" + _FORMULA)


def csv_text(frame: pd.DataFrame) -> str:
    """The frame without its index. Numbers keep every digit, and text that could be a formula gets an apostrophe."""
    columns = [[_cell(name), *map(_cell, column.tolist())] for name, column in frame.items()]
    # A spreadsheet may split at semicolons or tabs instead, and so start a cell inside an unquoted one.
    risky = any(isinstance(cell, str) and _BREAKS.search(cell) for column in columns for cell in column)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL)
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue()


def _cell(value: object) -> str | float:
    if pd.isna(value) is True:
        return "NA"
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, int):
        return value
    return f"'{value}" if _NEEDS_GUARD.match(str(value)) else str(value)
