"""The errors and warnings that pgm raises, and helpers for wording them."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np
import sklearn.exceptions

from .wording import Message, Row

_COLLECTED: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("collected", default=None)


class InputError(ValueError):
    """Data, an argument or a file cannot be used. The message names the cause and the remedy.

    Parameters
    ----------
    message : str
        The text; or, beside a ``cause``, a template that the facts fill in.
    cause : str, optional
    **facts
        The values that the template names.

    Attributes
    ----------
    cause : str or None
        A short name for the kind of fault, such as "missing value".
    column, row, argument
        The column's name, the row's label in the index, and the argument's name; ``None`` if none is at fault.
    facts : dict
        All the values that the message names.

    Examples
    --------
    >>> import pgm
    >>> error = pgm.InputError("Column {column!r} is empty.", cause="empty column", column="age")
    >>> str(error), error.column
    ("Column 'age' is empty.", 'age')
    """

    def __init__(self, message: str = "", /, *more: object, cause: str | None = None, **facts: object) -> None:
        super().__init__(message if cause is None else Message(message, cause, **facts), *more)
        self.message: str = self.args[0]
        self.cause, self.facts = _facts_of(self.message)
        self.column, self.argument, row = map(self.facts.get, ("column", "argument", "row"))
        self.row = row.label if isinstance(row, Row) else row


def _facts_of(message: object) -> tuple[str | None, dict[str, object]]:
    """With those of the messages within it, as when a file's name is put before a refusal."""
    if not isinstance(message, Message):
        return None, {}
    cause, facts = message.cause, dict(message.facts)
    for inner_cause, inner in map(_facts_of, message.facts.values()):
        cause, facts = cause or inner_cause, inner | facts
    return cause, facts


class InputTypeError(InputError, TypeError):
    """A cell holds the wrong kind of object. scikit-learn expects a ``TypeError`` for that."""


class InputWarning(UserWarning):
    """The call went ahead, but part of the input was ignored, thinned or read in a special way."""


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning):
    """A fit ended without converging. ``diagnostics_["problems"]`` holds the details."""


def warn(message: str, category: type[Warning] = InputWarning) -> None:
    """Warn at the first line outside pgm, which is the one the user can change."""
    if (collected := _COLLECTED.get()) is not None:
        collected.append((message, category))
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "pgm":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def about(subject: str | os.PathLike[str]) -> Iterator[None]:
    """Begin any refusal with the file, model or other part that it concerns."""
    try:
        yield
    except InputError as error:
        message = Message("{subject}: {refusal}", subject=os.fspath(subject), refusal=error.message)
        raise InputError(message) from error.__cause__


def too_large(what: str) -> InputError:
    return InputError(f"The values of {what} are too large to square in float64. Rescale them.")


def warn_ignored(columns: Sequence[Any]) -> None:
    if columns:
        subject = f"Column {listing(columns)} is" if len(columns) == 1 else f"Columns {listing(columns)} are"
        warn(f"{subject} constant or empty in the training data, and so ignored.")


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[tuple[str, type[Warning]]]]:
    """Keep this thread's calls of ``warn`` in a list, to be given elsewhere. It touches no global filter."""
    collected: list[tuple[str, type[Warning]]] = []
    token = _COLLECTED.set(collected)
    try:
        yield collected
    finally:
        _COLLECTED.reset(token)


def plain(value: Any) -> Any:
    """The Python value of a NumPy scalar; anything else unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def listing(values: Iterable[Any], most: int = 12) -> str:
    """Values for a message, cut short when there are many."""
    values = list(values)
    shown = ", ".join(repr(plain(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"
