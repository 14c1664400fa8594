"""What is typed on the command line or in a beliefs file, as the value or label that it stands for."""

import ast
import contextlib
import math
import tomllib
from collections.abc import Hashable, Iterable
from typing import Any

from pgm.core.errors import InputError, listing, plain
from pgm.io.tables import Expected, name_key, tidy

_WORDS = {"true": True, "false": False, "none": None}


def parse_value(text: str) -> object:
    """A Python or TOML literal; else a list, if it has commas and is no formula; else the text. Nothing is run."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    if not text.startswith(("[", "{", "(")):
        return [parse_value(item.strip()) for item in text.split(",")] if "," in text and "~" not in text else text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        raise InputError(f'{text!r} is no list or table. Write them as [1, 2] and {{a = "text"}}.') from None


def parse_settings(entries: Iterable[str]) -> dict[str, Any]:
    """``--set`` entries. ``NAME.KEY=VALUE`` is one item of a dict."""
    settings: dict[str, Any] = {}
    for entry in entries:
        path, equals, text = (part.strip() for part in entry.partition("="))
        if not (path and equals and text):
            raise InputError(f"--set takes NAME=VALUE, not {entry!r}.")
        name, _, key = path.partition(".")
        name = name.replace("-", "_")
        place = settings.setdefault(name, {}) if key else settings
        if not isinstance(place, dict) or (key or name) in place:
            raise InputError(f"--set gives {path} twice. Keep one.")
        place[key or name] = parse_value(text)
    return settings


def name_among(name: Hashable, names: Iterable[Hashable]) -> Hashable:
    """The column or node that a name spells, or else the name itself, for the library to refuse."""
    text, names = tidy(str(name)), dict.fromkeys(names)
    alike = [own for own in names if str(own) == text] or [own for own in names if name_key(str(own)) == name_key(text)]
    return alike[0] if len(alike) == 1 else name


def label_among(label: Hashable, labels: Iterable[Hashable]) -> Hashable:
    """The label that is written so, whatever its type; or else the label itself, for the library to refuse."""
    text, labels = tidy(str(label)), [plain(own) for own in labels]
    value = parse_value(text) if text[:1] not in "[{(" else text
    alike = [own for own in labels if tidy(str(own)) == text]
    return next(iter(alike or [own for own in labels if not isinstance(own, str) and own == value]), label)


def parse_assignments(flag: str, entries: Iterable[str] | None, expected: Expected) -> dict[Hashable, Hashable] | None:
    """``NAME=VALUE`` entries, in the model's own names and types. Either side may hold an equals sign."""
    found: dict[Hashable, Hashable] = {}
    for entry in entries or ():
        splits = [(name_among(entry[:i], expected), entry[i + 1 :]) for i, char in enumerate(entry) if char == "="]
        known = [(name, text) for name, text in splits if name in expected]
        if not known:
            problem = f"cannot set {splits[0][0]!r}" if splits else f"takes NAME=VALUE, not {entry!r}"
            raise InputError(f"{flag} {problem}. The names are {listing(expected, 40)}.")
        name, text = known[0]
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice. Keep one.")
        levels = expected[name]
        found[name] = _number(flag, name, text) if levels is None else label_among(text, levels)
    return found or None


def _number(flag: str, name: Hashable, text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(f"{flag} needs a number such as 1234.5 for {name!r}, not {text!r}.")
