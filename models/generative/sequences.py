"""Whatever the user passes as sequences, seen as one table of steps."""

import dataclasses
import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from pgm.core.errors import InputError, plain
from pgm.core.memory import check_fits
from pgm.core.schema import Schema, locate
from pgm.core.sources import Rows
from pgm.core.tables import Table, from_polars, is_dask, is_polars
from pgm.core.targets import UNLABELLED, vector
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message

SequencesLike: TypeAlias = TableLike | Sequence[TableLike]
StatesLike: TypeAlias = VectorLike | Sequence[VectorLike | None] | None


@dataclasses.dataclass
class Sequences:
    """Sequences laid end to end.

    Attributes
    ----------
    marks : ndarray of int, shape (steps, 2)
        Whether a sequence begins at each step, and the step's known state or ``UNLABELLED``.
    weight : ndarray of shape (steps,)
        The weight of each step's sequence.
    is_list, is_flat : bool
        Whether the user passed a list of sequences, and whether these had only one axis.
    """

    table: Table
    marks: np.ndarray
    weight: np.ndarray
    is_list: bool
    is_flat: bool

    @property
    def rows(self) -> Rows:
        return Rows(self.table, self.marks, self.weight)

    def as_given(self, table: Any) -> Any:
        """A table with a row for each step, in the form in which the sequences came."""
        rows = getattr(table, "iloc", table)
        rows = getattr(rows[:, 0], "iloc", rows[:, 0]) if self.is_flat else rows
        edges = [*np.flatnonzero(self.marks[:, 0]), len(self.marks)]
        return [rows[start:end] for start, end in itertools.pairwise(edges)] if self.is_list else rows[:]


def step_name(marks: np.ndarray, row: int) -> str:
    starts = np.flatnonzero(marks[: row + 1, 0])
    return f"step {row - starts[-1]}" + (f" of sequence {len(starts) - 1}" if marks[1:, 0].any() else "")


def read_sequences(
    X: SequencesLike,
    y: object = None,
    lengths: VectorLike | None = None,
    states: StatesLike = None,
    sample_weight: VectorLike | None = None,
    n_states: int = 0,
) -> Sequences:
    """Rows with ``lengths``, or a list of sequences. Sequences of weight 0 are dropped."""
    if y is not None:
        raise InputError(
            "A hidden Markov model takes no y. Pass the lengths of the sequences as lengths=..., and known "
            "states as states=...."
        )
    if is_list := _is_list(X):
        if lengths is not None:
            raise InputError("X is a list of sequences, which have their own lengths. Leave lengths out.")
        table, lengths, is_flat = _joined(X)
    else:
        columns, is_flat = _as_columns(X)
        table = Table(columns)
        lengths = np.array([len(table)]) if lengths is None else _checked_lengths(lengths, len(table))
    marks = np.tile([0, UNLABELLED], (len(table), 1))
    marks[lengths.cumsum() - lengths, 0] = 1
    if states is not None:
        marks[:, 1] = _known_states(states, table, marks, lengths, n_states)
    weight = np.repeat(_weights(sample_weight, len(lengths)), lengths)
    if not weight.all():
        table.keep_rows(weight > 0)
        marks, weight = marks[weight > 0], weight[weight > 0]
    return Sequences(table, marks, weight, is_list, is_flat)


def read_evidence(evidence: object, schema: Schema, n_steps: int) -> np.ndarray:
    """Encoded steps from some columns' values, each one value or one a step. The other cells are gaps."""
    if not isinstance(evidence, Mapping):
        raise InputError(f"evidence must be a dict of column name to value, not {evidence!r}.")
    check_fits(4 * n_steps * len(schema.names), f"{n_steps} steps", "Ask for fewer at a time.")
    columns: list[Any] = [np.full(n_steps, np.nan)] * len(schema.names)
    for j, (name, value) in zip(locate(evidence, schema.names), evidence.items(), strict=True):
        cells = np.asarray(value, dtype=object)
        if cells.shape not in ((), (n_steps,)):
            raise InputError(
                f"evidence[{name!r}] has shape {cells.shape}. Give one value, or one for each of {n_steps} steps."
            )
        columns[j] = np.broadcast_to(cells, n_steps).tolist()
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(list(schema.names), axis=1)
    return np.array(schema.encode(Table(frame), owner="the model", unseen="refuse"))


def _is_list(X: object) -> bool:
    """Plain lists of one length are the rows of a table, as everywhere else. Arrays in a list are sequences."""
    if isinstance(X, np.ndarray):
        return X.ndim == 3 or (X.ndim == 1 and X.dtype == object and _is_list(list(X)))
    if not isinstance(X, list | tuple) or not X:
        return False
    if len(getattr(X[0], "shape", ())):
        return True
    if not isinstance(X[0], list | tuple):
        return False
    return any(np.ndim(cell) for cell in X[0]) or len({len(row) for row in X if hasattr(row, "__len__")}) > 1


def _as_columns(sequence: Any) -> tuple[Any, bool]:
    """A sequence with two axes, and whether it had one."""
    if is_polars(sequence) and hasattr(sequence, "dtype"):
        return from_polars(sequence).to_frame(sequence.name), True
    if isinstance(sequence, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(sequence).to_frame(), True
    if isinstance(sequence, list | tuple | range):
        is_flat = len(sequence) > 0 and np.ndim(sequence[0]) == 0
        return [[cell] for cell in sequence] if is_flat else sequence, is_flat
    if getattr(sequence, "ndim", 2) != 1 or is_dask(sequence) or sparse.issparse(sequence):
        return sequence, False  # Table refuses what it cannot take
    return np.asanyarray(sequence).reshape(-1, 1), True


def _joined(sequences: Any) -> tuple[Table, np.ndarray, bool]:
    tables, is_flat = [], False
    for i, sequence in enumerate(sequences):
        columns, is_flat = _as_columns(sequence)
        try:
            tables.append(Table(columns))
        except InputError as error:
            raise InputError(Message("In sequence {i}: {refusal}", i=i, refusal=error.message)) from error
        if is_flat and tables[-1].form == "frame" and len(tables[0].names) == 1:
            tables[-1] = Table(columns.set_axis(list(tables[0].names), axis=1))
        if set(tables[-1].names) != set(tables[0].names):
            raise InputError(f"Sequence {i} has the columns {tables[-1].names}, but the first has {tables[0].names}.")
    if not tables:
        raise InputError("X is empty: it has no sequence.")
    pieces, lengths = [table.values for table in tables], np.array([len(table) for table in tables])
    if all(table.form == "array" for table in tables):
        return Table(np.concatenate(pieces)), lengths, is_flat
    return Table(pd.concat(map(pd.DataFrame, pieces))), lengths, is_flat


def _checked_lengths(lengths: object, n_rows: int) -> np.ndarray:
    array = np.asarray(lengths, dtype=object)
    if array.ndim != 1 or not all(isinstance(n, numbers.Real) and float(n) >= 1 and n % 1 == 0 for n in array):
        raise InputError(f"lengths must be a list of whole numbers of at least 1, one a sequence, not {lengths!r}.")
    if array.sum() != n_rows:
        raise InputError(f"lengths add up to {int(array.sum())}, but X has {n_rows} rows.")
    return array.astype(int)


def _known_states(states: Any, table: Table, marks: np.ndarray, lengths: np.ndarray, n_states: int) -> np.ndarray:
    if isinstance(states, list | tuple) and any(np.ndim(own) for own in states):
        if len(states) != len(lengths) or any(
            own is not None and np.shape(own) != (n,) for own, n in zip(states, lengths, strict=True)
        ):
            raise InputError("states must have a list for each sequence, of that sequence's length, or None.")
        states = [
            state for own, n in zip(states, lengths, strict=True) for state in ([None] * n if own is None else own)
        ]
    codes, seen = pd.factorize(vector("states", states, table))
    for code, state in enumerate(seen):
        if not isinstance(state, numbers.Real) or state not in range(-1, n_states):
            raise InputError(
                f"states has {plain(state)!r} at {step_name(marks, int(np.argmax(codes == code)))}. The states are "
                f"0 to {n_states - 1}; mark an unknown one with None, NaN or -1."
            )
    return np.array([*seen, UNLABELLED], dtype=int)[codes]


def _weights(sample_weight: object, n_sequences: int) -> np.ndarray:
    try:
        weight = np.ones(n_sequences) if sample_weight is None else np.array(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("sample_weight must be numbers, one a sequence.") from error
    if weight.shape != (n_sequences,):
        raise InputError(
            f"sample_weight has shape {weight.shape}, but needs one weight for each of {n_sequences} sequences."
        )
    if not (valid := np.isfinite(weight) & (weight >= 0)).all():
        i = int(np.argmin(valid))
        raise InputError(f"sample_weight is {weight[i]:g} for sequence {i}, but must be finite and not negative.")
    if not weight.any():
        raise InputError("Every sample weight is zero, so there are no sequences to fit.")
    return weight
