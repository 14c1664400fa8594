"""Counts with the time, area or population at risk behind each: as a vector, a column of ``X``, or a rate's weight."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.schema import as_number
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import read_numbers, vector
from pgm.core.types import TableLike, VectorLike

Exposure = VectorLike | float | str | None

_ROUNDING = 1e-6  # of a count that is a float32 rate times its exposure


def exposed_rows(
    X: TableLike, y: VectorLike | None, sample_weight: VectorLike | None, exposure: Exposure, column: Hashable
) -> Rows:
    """``column`` is no feature, and holds the exposure unless that is given. An ``exposure`` of text names one too."""
    rows = Rows.of(X, y, sample_weight)
    table, name = rows.table, exposure if isinstance(exposure, str) else column if exposure is None else None
    if name is not None and name not in table.names:
        template = "{@X} lacks the column {column!r}, which holds the exposure. It has {names}."
        raise InputError(template, cause="missing column", argument="X", column=name, names=listing(table.names))
    values = None if name is None else table.pop(name)
    if column is not None and column in table.names:
        table.pop(column)
    if values is None and exposure is not None:
        whole = table if sample_weight is None else Table(X)
        values = vector("exposure", np.full(len(whole), exposure) if np.isscalar(exposure) else exposure, whole)
        if len(table) < len(whole):  # a row of weight 0 is absent, whatever its exposure
            values = values[np.asarray(sample_weight, float) != 0]
    if values is not None:
        rows = rows._replace(beside={"exposure": read_numbers("exposure", values, table, "amount")})
    return rows if y is None or sample_weight is None else _rates_as_counts(rows)


def rows_at_risk(
    X: TableLike, y: VectorLike | None, sample_weight: VectorLike | None, exposure: Exposure, column: Hashable
) -> Rows:
    """Less those whose count is 0 for want of any exposure, which say nothing."""
    rows = exposed_rows(X, y, sample_weight, exposure, column)
    if rows.y is None or rows.beside is None or (keep := total_exposure(rows) > 0).all():
        return rows
    counts = read_numbers("y", rows.y, rows.table, "count")
    for row in np.flatnonzero(~keep & (counts > 0))[:1]:
        raise InputError(
            "{argument} is 0 in {row}, where the count is {count:g}. No exposure allows only a count of 0.",
            cause="out of range",
            argument="exposure",
            row=rows.table.row_name(row),
            count=counts[row],
        )
    if not keep.any():
        raise InputError(
            "Every exposure is zero, so there are no rows to fit.", cause="empty table", argument="exposure"
        )
    rows.table.keep_rows(keep)
    return Rows(rows.table, rows.y[keep], rows.weight[keep], {name: own[keep] for name, own in rows.beside.items()})


def total_exposure(rows: Rows) -> np.ndarray:
    return np.prod([np.ones(len(rows.table)), *(rows.beside or {}).values()], axis=0)


def _rates_as_counts(rows: Rows) -> Rows:
    """scikit-learn takes a rate with its exposure as the weight. That has the likelihood of the count."""
    assert rows.y is not None
    rates = (
        rows.y.to_numpy(float, na_value=np.nan) if rows.y.dtype.kind in "biuf" else np.array([*map(as_number, rows.y)])
    )
    if not np.isfinite(rates).all() or rates.min() < 0 or not (rates % 1).any():
        return rows
    counts = rates * rows.weight
    for row in np.flatnonzero(np.abs(counts - counts.round()) > _ROUNDING * counts)[:1]:
        raise InputError(
            "{argument} is {value:g} in {row}, but must be a count (0, 1, 2, ...), or a rate whose weight is its "
            "exposure; the two multiply to {count:.8g}. Pass the counts, with {@exposure}.",
            cause="out of range",
            argument="y",
            value=rates[row],
            row=rows.table.row_name(row),
            count=counts[row],
        )
    return Rows(
        rows.table, pd.Series(counts.round()), np.ones(len(counts)), {**(rows.beside or {}), "weight": rows.weight}
    )
