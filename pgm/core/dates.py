"""Dates and durations as numbers of days. The origin is fixed, so that every batch and partition has the same."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from .errors import InputError
from .tables import Table

_ORIGIN = pd.Timestamp("1970-01-01", tz="UTC")
_DAY = pd.Timedelta(days=1)

# For each kind of column: what it holds, and its unit.
TIME_KINDS = {
    "date": ("dates without a time zone", "days since 1970-01-01"),
    "instant": ("dates with a time zone", "days since 1970-01-01 UTC"),
    "duration": ("durations", "days"),
}


def time_kind(series: pd.Series) -> str | None:
    """A key of ``TIME_KINDS``, or ``None`` for any other column."""
    inferred = pd.api.types.infer_dtype(series, skipna=True)
    if inferred.startswith("timedelta"):
        return "duration"
    if not inferred.startswith("date"):
        return None
    return "instant" if any(getattr(cell, "tzinfo", None) for cell in series.dropna().iloc[:1]) else "date"


def days(series: pd.Series, kind: str, name: Hashable, table: Table) -> np.ndarray:
    """A gap is NaN. The column may be text, as pandas writes it to a CSV file."""
    if (gaps := series.isna().to_numpy()).all():
        return np.full(len(series), np.nan)
    series = series.astype(object) if isinstance(series.dtype, pd.CategoricalDtype) else series
    is_text = pd.api.types.infer_dtype(series, skipna=True) == "string"
    if not is_text:
        fits = np.full(len(series), time_kind(series) == kind)
    elif kind == "duration":
        fits = pd.to_numeric(series, errors="coerce").isna().to_numpy()  # a bare number has no unit
    else:
        fits = series.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-][\d:]+)$", na=False).to_numpy() == (kind == "instant")
    values = np.full(len(series), np.nan)
    if fits.any() and kind == "duration":
        values = (pd.to_timedelta(series, errors="coerce") / _DAY).to_numpy(float)
    elif fits.any():
        moments = pd.to_datetime(series, errors="coerce", utc=True, format="ISO8601" if is_text else None)
        values = ((moments - _ORIGIN) / _DAY).to_numpy(float)
    for row in np.flatnonzero(~gaps & (~fits | np.isnan(values)))[:1]:
        raise InputError(
            "Column {column!r} holds {value!r} in {row}, but must hold {wanted}, as it did in training.{form}",
            form=" As text, write a date as 2024-01-31, or 2024-01-31 13:45." * (is_text and kind != "duration"),
            cause="wrong type",
            column=name,
            row=table.row_name(row),
            value=series.iloc[row],
            wanted=TIME_KINDS[kind][0],
        )
    return values


def term_name(name: Hashable, kind: str | None) -> Hashable:
    """A column's name, with the unit and origin of its numbers if they are days."""
    return f"{name}[{TIME_KINDS[kind][1]}]" if kind in TIME_KINDS else name


def spelled_days(value: float, kind: str) -> str:
    """A number of days as the date or duration that it stands for, to the second."""
    span = pd.Timedelta(round(value * 86_400), "s")
    shown = span if kind == "duration" else (_ORIGIN + span).tz_convert("UTC" if kind == "instant" else None)
    return str(shown).removesuffix(" 00:00:00")
