"""Columns that describe no individual, and would mislead a model: identifiers and dates."""

import re

import numpy as np
import pandas as pd

from pgm.core.wording import Message

from .options import Options
from .sheet import cell_text

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|no|nr)\.?|id[\W_].*|index|row|rownames|unnamed: 0|#1?)|.*[a-z](Id|ID)")
_DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|datum|timestamp)$|^date([\W_]of[\W_]|$)", re.IGNORECASE)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?"
_DAY = (
    r"\d{4}([-/.])\d{1,2}\2\d{1,2}|\d{1,2}([-/.])\d{1,2}\3(\d\d){1,2}|(19|20)\d\d-(0\d|1[0-2])"
    rf"|(\d{{1,2}}\.?[ -])?{_MONTH}[ -](\d{{1,2}}, )?(\d\d){{1,2}}"
    rf"|\d{{1,2}}(st|nd|rd|th|\.)?[ /-]?{_MONTH}(,?[ /-]?(\d\d){{1,2}})?|(19|20)\d\d[ /-]?{_MONTH}([ /-]\d{{1,2}})?"
    rf"|{_MONTH}[ /'-]?\d{{1,2}}(st|nd|rd|th)?(,?[ /-](\d\d){{1,2}})?|{_MONTH}[/,]? ?(19|20)\d\d"
    r"|(19|20)\d\d[ /-]?(q[1-4]|w[0-5]\d|m(0?\d|1[0-2]))|(q[1-4]|0?\d|1[0-2])[ /-](19|20)\d\d|(19|20)\d\d/(0\d|1[0-2])"
)
_PACKED = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?)?")
_DATE = re.compile(rf"({_DAY})([ t]{_TIME})?|{_TIME}", re.IGNORECASE)
_ENOUGH = 20  # rows, for all to differ by more than chance


def doubt_about(name: str, column: pd.Series, options: Options) -> Message | None:
    """Why the column may be no feature, with the options that settle it."""
    values = column.dropna()
    if values.empty or values.dtype.kind == "b":
        return None
    is_numeric = values.dtype.kind in "iuf"
    if (_DATE_NAME.search(name) or _are_packed_dates(values)) if is_numeric else _are_dates(values):
        cause, what = "dates", "holds dates or times"
    elif _is_identifier("" if options.header_line == 0 else name, values, is_numeric):
        cause, what = "identifier", "looks like an identifier or a row number"
    else:
        return None
    template = (
        "Column {column!r} {what} ({cell!r} on line {row}). Pass {@drop=} to leave it out"
        + ", {@numeric=} to use it as numbers" * is_numeric
        + ", or {@categorical=} to use it as labels."
    )
    facts = {"column": name, "what": what, "cell": cell_text(values.iloc[0])[:60], "row": values.index[0]}
    return Message(template, cause, drop=[name], numeric=[name], categorical=[name], **facts)


def _are_dates(values: pd.Series) -> bool:
    first = values.iloc[:100]
    return sum(bool(_DATE.fullmatch(cell_text(value))) for value in first) > len(first) / 2


def _are_packed_dates(values: pd.Series) -> bool:
    """Such as 20240131. Six digits fit by chance more often, so they need several values."""
    distinct = [cell_text(value) for value in values.drop_duplicates().iloc[:100]]
    return all(map(_PACKED.fullmatch, distinct)) and (len(distinct) > 2 or len(distinct[0]) > 6)


def _is_identifier(name: str, values: pd.Series, is_numeric: bool) -> bool:
    if is_numeric and not (values % 1 == 0).all():
        return False
    share, many = values.nunique() / len(values), len(values) >= _ENOUGH
    if _ID_NAME.fullmatch(name) and len(values) > 2 and (share == 1 or (is_numeric and "id" in name.lower())):
        return True
    return many and (bool((np.diff(values) == 1).all()) if is_numeric else share > 0.9)
