"""Putting imputed values into the user's own table."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm.core.schema import Schema
from pgm.core.tables import Matrix, Table, dense, is_sparse
from pgm.core.types import TableLike


def with_rows(schema: Schema, table: Table, X: Matrix, rows: np.ndarray, pieces: list[Matrix]) -> TableLike:
    """The user's table with the gaps of some rows filled. Everything else stays as it was."""
    order = schema.match(table, "the model") if table.form == "frame" else np.arange(X.shape[1])
    values, filled = table.values.copy(), np.vstack([dense(piece) for piece in pieces])
    if is_sparse(values):
        coo = values.tocoo()
        gaps = np.isnan(coo.data)
        for j in np.unique(coo.col[gaps]):
            own = gaps & (coo.col == j)
            values.data[own] = schema.decode_column(j, filled[np.searchsorted(rows, coo.row[own]), j])
        return values
    frame = pd.DataFrame(values)
    for j in np.flatnonzero(np.isnan(dense(X[rows])).any(0)).tolist():
        column = table.column(order[j])
        gaps = column.isna().to_numpy()  # a level unseen in training is the user's value, and stays
        frame.isetitem(order[j], filled_column(column, gaps, schema.decode_column(j, filled[gaps[rows], j])))
    return frame if table.form == "frame" else frame.to_numpy(copy=True)


def filled_column(column: pd.Series, gaps: np.ndarray, values: ArrayLike) -> pd.api.extensions.ExtensionArray:
    """The column keeps its type if the new values fit it."""
    cells = column.to_numpy(dtype=object, copy=True)
    cells[gaps] = np.asarray(values, dtype=object)
    merged = pd.Series(cells).infer_objects()
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = [level for level in merged.dropna().unique() if level not in column.cat.categories]
        return merged.astype(column.cat.add_categories(new).dtype).array
    fits = column.dtype.kind == merged.dtype.kind != "O"
    return (merged.astype(column.dtype) if fits else merged).array
