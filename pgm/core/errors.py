"""The errors and warnings that pgm raises, and helpers for wording them."""

import contextlib
import os
import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import FrameType

import sklearn.exceptions

from .wording import Message, Row, plain

_COLLECTED: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("collected", default=None)


class _WithFacts(Exception):
    """An error or warning whose message keeps its facts. Pickling keeps them too."""

    def __init__(self, message: str = "", /, *more: object, cause: str | None = None, **facts: object) -> None:
        super().__init__(Message(message, cause, **facts) if cause or facts else message, *more)
        self.message: str = self.args[0]
        self.cause, self.facts = _facts_of(self.message)
        self.column, self.argument, row = (plain(self.facts.get(name)) for name in ("column", "argument", "row"))
        self.row = row.label if isinstance(row, Row) else row


def _facts_of(message: object) -> tuple[str | None, dict[str, object]]:
    """With those of the messages within it, as when a file's name is put before a refusal. The first one counts."""
    if not isinstance(message, Message):
        return None, {}
    cause, facts = message.cause, dict(message.facts)
    for inner_cause, inner in map(_facts_of, message.facts.values()):
        cause, facts = cause or inner_cause, inner | facts
    return cause, facts


class InputError(ValueError, _WithFacts):
    """Data, an argument or a file cannot be used. The message names the cause and the remedy.

    Parameters
    ----------
    message : str
        The text; or, beside a ``cause`` or facts, a template that the facts fill in.
    *more
        Further ``args``, as for any exception.
    cause : str, optional
        A short name for the kind of fault.
    **facts
        The values that the template names.

    Attributes
    ----------
    cause : str or None
        Such as "missing value" or "invalid argument".
    column, row, argument
        The column's name, the row's label in the index (for a file, its line), and the argument's name. Each is
        ``None`` if none is at fault.
    facts : dict
        All the values that the message names.

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> X = pd.DataFrame({"age": [31, None, 58]}, index=["Ann", "Bo", "Cy"])
    >>> try:
    ...     pgm.LogisticRegression().fit(X, [0, 1, 1])
    ... except pgm.InputError as error:
    ...     print(error.cause, error.column, error.row, sep=", ")
    missing value, age, Bo
    """

    __init__ = _WithFacts.__init__


class InputTypeError(InputError, TypeError):
    """A cell holds the wrong kind of object. scikit-learn expects a ``TypeError`` for that."""


class InputWarning(UserWarning, _WithFacts):
    """The call went ahead, but part of the input was ignored, thinned or read in a special way.

    Parameters
    ----------
    message, *more, cause, **facts
        As for :class:`InputError`, whose attributes it has too.

    Examples
    --------
    >>> import warnings, pgm
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = pgm.GaussianNB().fit([[1, 7], [2, 7], [5, 7], [6, 7]], [0, 0, 1, 1])
    >>> caught[0].message.cause, caught[0].message.column
    ('constant column', 1)
    """

    __init__ = _WithFacts.__init__


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning, _WithFacts):
    """A fit ended without converging. ``diagnostics_["problems"]`` holds the details.

    Parameters
    ----------
    message, *more, cause, **facts
        As for :class:`InputError`, whose attributes it has too.

    Examples
    --------
    >>> import warnings, pgm
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
    >>> with warnings.catch_warnings(action="ignore", category=pgm.ConvergenceWarning):
    ...     pgm.LogisticRegression(method=pgm.MLE(max_iter=1)).fit(X, y).converged_
    False
    """

    __init__ = _WithFacts.__init__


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
    return InputError(
        "The values of {what} are too large to square in float64. Rescale them.", cause="overflow", what=what
    )


def warn_ignored(columns: Sequence[Hashable]) -> None:
    if columns:
        subject = f"Column {listing(columns)} is" if len(columns) == 1 else f"Columns {listing(columns)} are"
        template = "{subject} constant or empty in the training data, and so ignored."
        warn(Message(template, "constant column", subject=subject, column=columns[0]))


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[tuple[str, type[Warning]]]]:
    """Keep this thread's calls of ``warn`` in a list, to be given elsewhere. It touches no global filter."""
    collected: list[tuple[str, type[Warning]]] = []
    token = _COLLECTED.set(collected)
    try:
        yield collected
    finally:
        _COLLECTED.reset(token)


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values for a message, cut short when there are many."""
    values = list(values)
    shown = ", ".join(repr(plain(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"
