"""The beliefs file: TOML with a ``[[table]]`` for each statement, whose keys are the statement's arguments."""

import dataclasses
import re
import tomllib
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pgm.core.beliefs import Belief, Between, Duration, OddsRatio, Prevalence, Proportions, RateRatio, Slope
from pgm.core.errors import InputError, about, listing
from pgm.io.text import decode_text

from .values import label_among, name_among
from .zoo import bare

KINDS: dict[str, type[Belief]] = {
    "between": Between,
    "proportions": Proportions,
    "prevalence": Prevalence,
    "odds_ratio": OddsRatio,
    "rate_ratio": RateRatio,
    "slope": Slope,
    "duration": Duration,
}


def read_beliefs(path: Path) -> list[Belief]:
    with about(path):
        document = _document(decode_text(path.read_bytes(), None, "Save it as UTF-8."))
        beliefs = [belief for name, tables in document.items() for belief in _statements(name, tables)]
        if not beliefs:
            raise InputError("The file states no belief. Start each with a line such as [[between]].")
    return beliefs


def in_terms_of(belief: Belief, columns: Mapping[Hashable, Iterable[Hashable]], classes: Iterable[Hashable]) -> Belief:
    """TOML keys are always text, so each name and label becomes the one in the data that it spells."""
    stated = vars(belief)
    changes: dict[str, Any] = {}
    if "column" in stated:
        changes["column"] = name_among(stated["column"], columns)
    levels = columns.get(changes["column"], ()) if changes else classes
    if "proportions" in stated:
        changes["proportions"] = {label_among(level, levels): p for level, p in stated["proportions"].items()}
    if isinstance(stated.get("given"), dict):
        changes["given"] = {name_among(node, columns): state for node, state in stated["given"].items()}
    for key, labels in (("given", classes), ("state", classes), ("level", levels)):
        if stated.get(key) is not None:
            changes.setdefault(key, label_among(stated[key], labels))
    return belief.replace(**changes)


def _document(text: str) -> dict[str, object]:
    text = re.sub("\r\n?", "\n", text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        shown = f" The line is {line[:80]!r}." * bool(line)
        raise InputError(
            f'This is not valid TOML: {error}.{shown} Text needs straight quotes, as in column = "age", numbers a '
            "decimal point, and each statement double brackets, as in [[between]]."
        ) from None


def _statements(name: str, stated: Any) -> list[Belief]:
    kind = next((kind for own, kind in KINDS.items() if bare(own) == bare(name)), None)
    tables = stated if isinstance(stated, list) else [stated]
    if kind is None or not all(isinstance(table, dict) for table in tables):
        valid = ", ".join(f"[[{own}]]" for own in KINDS)
        raise InputError(f"{name!r} is no statement. Start each with one of {valid}.")
    beliefs = []
    for number, table in enumerate(tables, 1):
        with about(f"[[{name}]] number {number}"):
            beliefs.append(_statement(kind, table))
    return beliefs


def _statement(kind: type[Belief], table: dict[str, object]) -> Belief:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    arguments = {key.lower(): value for key, value in table.items()}
    if len(arguments) < len(table):
        raise InputError("A key is given twice, in two letter cases. Keep one.")
    if unknown := [key for key in arguments if key not in fields]:
        raise InputError(f"There is no key {listing(unknown)}. The keys are {listing(fields)}.")
    if kind is Duration:
        arguments.setdefault("state", None)  # TOML has no None
    if lacking := [
        key for key, field in fields.items() if field.default is dataclasses.MISSING and key not in arguments
    ]:
        raise InputError(f"It lacks {listing(lacking)}.")
    for key in ("column", "given", "level", "state"):
        if isinstance(arguments.get(key), list if key == "given" else list | dict):
            raise InputError(f"{key} takes one value. Write a statement for each.")
    try:
        return kind(**arguments)
    except InputError as error:
        raise InputError(str(error)) from None  # as plain text, since the file's keys are no flags
