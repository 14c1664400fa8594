"""Whatever the user passes as sequences, seen as one table of steps."""

import dataclasses
import itertools
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from pgm.core.arguments import invalid
from pgm.core.errors import InputError, listing, plain, warn
from pgm.core.memory import check_fits
from pgm.core.schema import Schema, locate
from pgm.core.sources import Rows
from pgm.core.tables import Table, dense, from_polars, is_dask, is_polars
from pgm.core.targets import UNLABELLED, vector
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message

from ..shared.estimator import Encoding

SequencesLike: TypeAlias = TableLike | Sequence[TableLike]
StatesLike: TypeAlias = VectorLike | Sequence[VectorLike | None] | None


_ONE_SEQUENCE = (
    "{@X} has an index of several levels, but is read as one sequence. If the level {level!r} tells sequences apart, "
    "make the model with {@sequence=}; if not, pass lengths=[len(X)]."
)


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
    names : Index
        Of the sequences: their identifiers, or else their numbers.
    source : Table
        The user's rows in their own order, with any column of identifiers.
    order : ndarray of int, shape (steps,)
        The position of each step in ``source``.
    """

    table: Table
    marks: np.ndarray
    weight: np.ndarray
    is_list: bool
    is_flat: bool
    names: pd.Index
    source: Table
    order: np.ndarray

    @property
    def rows(self) -> Rows:
        return Rows(self.table, self.marks, self.weight)

    @property
    def spans(self) -> list[slice]:
        edges = [*np.flatnonzero(self.marks[:, 0]), len(self.marks)]
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    @property
    def places(self) -> np.ndarray:
        """The step that each of the user's rows is."""
        return np.argsort(self.order, kind="stable")

    def answering(self, lags: int) -> np.ndarray:
        """For each of the user's rows, the modelled step that answers for it: its own, or its sequence's first."""
        is_modelled = ages(self.marks) >= lags
        return (is_modelled.cumsum() - is_modelled)[self.places]

    def as_given(self, table: Any) -> Any:
        """A table with a row for each of the user's, in the form in which the sequences came."""
        rows = getattr(table, "iloc", table)
        rows = getattr(rows[:, 0], "iloc", rows[:, 0]) if self.is_flat else rows
        return [rows[span] for span in self.spans] if self.is_list else rows[:]


def ages(marks: np.ndarray) -> np.ndarray:
    """How many steps of its sequence come before each."""
    steps = np.arange(len(marks))
    return steps - np.maximum.accumulate(steps * marks[:, 0])


def step_name(marks: np.ndarray, row: int, skipped: int = 0) -> str:
    """``marks`` lack the first ``skipped`` steps of each sequence."""
    starts = np.flatnonzero(marks[: row + 1, 0])
    return f"step {row - starts[-1] + skipped}" + (f" of sequence {len(starts) - 1}" if marks[1:, 0].any() else "")


def read_sequences(
    X: SequencesLike,
    y: object = None,
    lengths: VectorLike | None = None,
    states: StatesLike = None,
    sample_weight: VectorLike | None = None,
    n_states: int = 0,
    sequence: Hashable = None,
) -> Sequences:
    """Rows with ``lengths`` or a ``sequence`` column, or a list of sequences. Sequences of weight 0 are dropped."""
    if y is not None:
        raise InputError(
            "A hidden Markov model takes no y. Pass the lengths of the sequences as lengths=..., and known "
            "states as states=...."
        )
    if is_list := _is_list(X):
        if lengths is not None:
            raise InputError("X is a list of sequences, which have their own lengths. Leave lengths out.")
        source, lengths, is_flat = _joined(X)
    else:
        columns, is_flat = _as_columns(X)
        source = Table(columns)
        lengths = None if lengths is None else _checked_lengths(lengths, len(source))
    if (is_named := has_identifier(source, sequence)) and source.form != "frame":
        source = Table(pd.DataFrame(dense(source.values)))
    table, order, lengths, names = _grouped(source, sequence, lengths)
    marks = np.tile([0, UNLABELLED], (len(table), 1))
    marks[lengths.cumsum() - lengths, 0] = 1
    if states is not None:
        marks[:, 1] = _known_states(states, source, order, marks, lengths, n_states)
    by_sequence = _weights(sample_weight, names, is_named)
    if not (weight := np.repeat(by_sequence, lengths)).all():
        table.keep_rows(kept := weight > 0)
        marks, weight, order, names = marks[kept], weight[kept], order[kept], names[by_sequence > 0]
    return Sequences(table, marks, weight, is_list, is_flat, names, source, order)


def has_identifier(table: Table, sequence: Hashable) -> bool:
    if not isinstance(sequence, Hashable):
        raise invalid("sequence", "the name of one column or index level", sequence)
    return sequence is not None and sequence in (*table.names, *table.index.names)


def _grouped(
    table: Table, sequence: Hashable, lengths: np.ndarray | None
) -> tuple[Table, np.ndarray, np.ndarray, pd.Index]:
    """The rows sequence by sequence, without their identifiers; where each was; and the lengths and names."""
    if has_identifier(table, sequence):
        codes, names = _identified(table, sequence)
        order, found = np.argsort(codes, kind="stable"), np.bincount(codes)
        if lengths is not None and not np.array_equal(codes, np.repeat(np.arange(len(lengths)), lengths)):
            template = "{argument} names other sequences than those of lengths, or of the list. Pass one table alone."
            raise InputError(template, cause="two kinds of sequence", argument="sequence")
        return (
            Table(pd.DataFrame(table.values).iloc[order].drop(columns=[sequence], errors="ignore")),
            order,
            found,
            names,
        )
    if lengths is None and sequence is not None:
        raise InputError(
            "{@X} has no column or index level {column!r} to name its sequences. It has {names}. For one sequence, "
            "pass lengths=[len(X)].",
            cause="missing column",
            column=sequence,
            names=listing([*table.names, *(name for name in table.index.names if name is not None)]),
        )
    if lengths is None and table.index.nlevels > 1 and table.index.unique(0).size > 1:
        level = table.index.names[0]
        warn(Message(_ONE_SEQUENCE, "one sequence", level=level or 0, sequence=level or "<a name for that level>"))
    lengths = np.array([len(table)]) if lengths is None else lengths
    return table, np.arange(len(table)), lengths, pd.RangeIndex(len(lengths))


def _identified(table: Table, sequence: Hashable) -> tuple[np.ndarray, pd.Index]:
    """Each row's sequence, numbered by first appearance, and their names."""
    is_column = sequence in table.names
    identifiers = table.column(table.names.index(sequence)) if is_column else table.index.get_level_values(sequence)
    codes, names = pd.factorize(identifiers)
    if (codes < 0).any():
        raise InputError(
            "Column {column!r} names the sequences, but has a missing value in {row}. Fill it in, or drop the row.",
            cause="missing value",
            column=sequence,
            row=table.row_name(int(codes.argmin())),
        )
    return codes, pd.Index(list(names))


def read_evidence(evidence: object, schema: Schema, n_steps: int, argument: str = "evidence") -> Table:
    """Steps from some columns' values, each one value or one a step. The other cells are gaps."""
    if not isinstance(evidence, Mapping):
        raise invalid(argument, "a dict of column name to value", evidence)
    check_fits(4 * n_steps * len(schema.names), f"{n_steps} steps", "Ask for fewer at a time.")
    columns: list[Any] = [np.full(n_steps, np.nan)] * len(schema.names)
    for j, (name, value) in zip(locate(evidence, schema.names), evidence.items(), strict=True):
        cells = np.asarray(value, dtype=object)
        if cells.shape not in ((), (n_steps,)):
            raise InputError(
                f"{argument}[{name!r}] has shape {cells.shape}. Give one value, or one for each of {n_steps} steps."
            )
        columns[j] = np.broadcast_to(cells, n_steps).tolist()
    return Table(pd.DataFrame(dict(enumerate(columns))).set_axis(list(schema.names), axis=1))


def read_future(future: object, encoding: Encoding, names: pd.Index, n_steps: int, sequence: Hashable) -> Table:
    """The coming steps of each of the named sequences in turn. Rows for one sequence hold for all."""
    schema, given = encoding.schema, encoding.given
    if isinstance(future, Mapping):
        future = read_evidence(future, schema, n_steps, "future").values
    if is_list := _is_list(future):
        table, lengths, _ = _joined(future)
    else:
        table = Table(_as_columns(future)[0])
        lengths = np.array([n_steps] * len(names) if len(table) == n_steps * len(names) else [len(table)])
    if table.form != "frame":
        columns = schema.names if len(table.names) == len(schema.names) else [schema.names[j] for j in given]
        if len(columns) != len(table.names):
            template = "{argument} has no column names, so it must have the columns {columns}."
            raise InputError(template, cause="wrong shape", argument="future", columns=listing(columns))
        table = Table(pd.DataFrame(dense(table.values)).set_axis(list(columns), axis=1))
    picks = np.arange(len(names)) if is_list or len(lengths) > 1 else np.zeros(len(names), int)
    if has_identifier(table, sequence) and not isinstance(names, pd.RangeIndex):
        table, _, lengths, own = _grouped(table, sequence, None)
        picks = own.get_indexer(names)
    for i in np.flatnonzero(np.append(lengths, np.zeros(len(names)))[picks] != n_steps)[:1]:
        raise InputError(
            "{argument} needs a row for each of the {n} coming steps of sequence {name!r}, and no more.",
            cause="wrong shape",
            argument="future",
            n=n_steps,
            name=names[i],
        )
    steps = (lengths.cumsum() - lengths)[picks, None] + np.arange(n_steps)
    return Table(pd.DataFrame(table.values).iloc[steps.ravel()])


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


def _known_states(
    states: Any, table: Table, order: np.ndarray, marks: np.ndarray, lengths: np.ndarray, n_states: int
) -> np.ndarray:
    if isinstance(states, list | tuple) and any(np.ndim(own) for own in states):
        if len(states) != len(lengths) or any(
            own is not None and np.shape(own) != (n,) for own, n in zip(states, lengths, strict=True)
        ):
            raise InputError("states must have a list for each sequence, of that sequence's length, or None.")
        states = [
            state for own, n in zip(states, lengths, strict=True) for state in ([None] * n if own is None else own)
        ]
        order = np.arange(len(order))
    codes, seen = pd.factorize(vector("states", states, table).iloc[order])
    for code, state in enumerate(seen):
        if not isinstance(state, numbers.Real) or state not in range(-1, n_states):
            raise InputError(
                f"states has {plain(state)!r} at {step_name(marks, int(np.argmax(codes == code)))}. The states are "
                f"0 to {n_states - 1}; mark an unknown one with None, NaN or -1."
            )
    return np.array([*seen, UNLABELLED], dtype=int)[codes]


def _weights(sample_weight: object, names: pd.Index, is_named: bool) -> np.ndarray:
    """Named sequences are found by name in a Series, and else come in the order of their first rows."""
    n_sequences = len(names)
    if isinstance(sample_weight, pd.Series) and len(sample_weight) == n_sequences and is_named:
        if not names.isin(sample_weight.index).all():
            raise InputError("sample_weight is a Series, whose index must then hold the name of each sequence.")
        sample_weight = sample_weight.loc[names]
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
        raise InputError(
            f"sample_weight is {weight[i]:g} for sequence {plain(names[i])!r}, but must be finite and not negative."
        )
    if not weight.any():
        raise InputError("Every sample weight is zero, so there are no sequences to fit.")
    return weight
