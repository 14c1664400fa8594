"""The values of a categorical column or of a target: their order, and finding one however a text file spelled it."""

import datetime
import numbers
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from .errors import InputTypeError, listing, plain, warn
from .wording import Message

Label = TypeVar("Label", bound=Hashable)
UNKNOWN = -1

_LEVELS_READ = 1000  # to tell whether text is numbers or dates
_READ_AS_GAPS = frozenset(("None", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL"))  # by pandas.read_csv
_IDLE_ZEROS = re.compile(r" 00:00:00(?![.+-])|(?<=\d)\.0(?!\d)")  # of midnight, or of an interval's whole ends
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:|$)")


def factorize(series: pd.Series, name: Hashable) -> tuple[np.ndarray, list[Hashable]]:
    try:
        codes, seen = pd.factorize(series)
    except TypeError as error:
        raise InputTypeError(
            "Column {column!r} cannot be read ({why}): each cell of the X argument must be a string or a number.",
            cause="wrong type",
            column=name,
            why=str(error),
        ) from error
    return codes, plain_values(seen)


def plain_values(values: pd.Index | np.ndarray) -> list[Hashable]:
    listed = values.tolist() if pd.api.types.is_string_dtype(values.dtype) else list(values)
    return listed if set(map(type, listed)) <= {str} else list(map(plain, listed))


def sorted_levels(values: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers in order, then text in order, then durations in order."""
    values = list(values)
    if set(map(type, values)) <= {str}:  # a key for each of a million levels takes seconds
        return tuple(sorted(values, key=str))
    return tuple(sorted(values, key=_rank))


def level_codes(values: Sequence[Hashable], levels: Iterable[Hashable]) -> list[int]:
    """Each value's position among the levels, or ``UNKNOWN``.

    A CSV file keeps no types, so 1 finds the level "1", and "2020Q1" that quarter, if no other level is spelled so.
    Two different texts are always two levels.
    """
    known = {level: code for code, level in enumerate(levels)}
    codes = [known.get(value, UNKNOWN) for value in values]
    if UNKNOWN not in codes or all(isinstance(own, str) for own in (*values, *known)):
        return codes
    by_spelling: dict[Hashable, list[Hashable]] = {}
    for level in known:
        by_spelling.setdefault(_spelling(level), []).append(level)
    for i in np.flatnonzero(np.equal(codes, UNKNOWN)).tolist():
        alike = by_spelling.get(_spelling(values[i]), [])
        if len(alike) == 1 and not (isinstance(values[i], str) and isinstance(alike[0], str)):
            codes[i] = known[alike[0]]
    return codes


def warn_if_read_as_gap(name: Hashable, levels: Iterable[Hashable], seen: Sequence[Hashable], noun: str) -> None:
    """For a column that has gaps."""
    if seen and (lost := [level for level in levels if level in _READ_AS_GAPS and level not in seen]):
        template = (
            "Column {column!r} has gaps but never its {noun} {states}, which pandas.read_csv reads as a gap. If "
            "that happened, read the file with keep_default_na=False, na_values=['']."
        )
        warn(Message(template, f"{noun} read as gap", column=name, noun=noun, states=listing(lost)))


def warn_if_not_labels(name: Hashable, levels: tuple[Hashable, ...]) -> None:
    """Many levels of text that are numbers or dates."""
    if len(levels) <= 10:
        return
    sample = np.fromiter(levels[:: 1 + len(levels) // _LEVELS_READ], object)
    if pd.to_numeric(pd.Series(sample, dtype=object), errors="coerce").isna().mean() < 0.2:
        strays = np.fromiter(levels, object)[pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").isna()]
        apart = f" apart from {listing(strays)}" if len(strays) else ""
        template = (
            "Column {column!r} is text that reads as numbers{apart}, and is taken as {count} "
            "categories. Convert it to numbers, or make it a pandas category if they are labels."
        )
        warn(Message(template, "numbers as text", column=name, apart=apart, count=len(levels)))
    elif all(isinstance(level, str) and _DATE.match(level) for level in sample):
        template = (
            "Column {column!r} is text that reads as dates, and is taken as {count} categories. Convert it with "
            "pandas.to_datetime, or make it a pandas category if they are labels."
        )
        warn(Message(template, "dates as text", column=name, count=len(levels)))


def _rank(value: Hashable) -> tuple[int, object]:
    if isinstance(value, datetime.timedelta):
        return 2, value
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value))


def _spelling(value: Hashable) -> Hashable:
    """What a value has in common with all that a text file can make of it."""
    text = str(value).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    for number in (int, float):  # a long code has more digits than a float
        try:
            return number(text)
        except ValueError:
            continue
    return _IDLE_ZEROS.sub("", text)
