"""Messages that keep their facts, so that the command can say them in its own terms.

A template is a literal string, never an f-string, so that users' text only ever enters as a fact. Its fields are:

``{column!r}``, ``{gap:.3g}``
    A fact, formatted as usual. A fact that is a ``Message`` is worded in turn.
``{row}``
    A fact that is a ``Row``: "row 3" in Python, and a file's line in the command.
``{@X}``, ``{@num_samples}``
    The name of an argument.
``{@method='map'}``
    An argument with a value, written as in Python.
"""

import string
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np


class Row(NamedTuple):
    """A row of the user's table, by its label in the index."""

    label: Hashable

    def __str__(self) -> str:
        return f"row {self.label!r}"


class Vocabulary:
    """What Python calls rows, arguments and causes. The command has another."""

    def row(self, row: Row) -> str:
        return str(row)

    def argument(self, name: str, value: str | None) -> str:
        """``value`` is Python source, or ``None`` where only the name is meant."""
        return name if value is None else f"{name}={value}"

    def template(self, message: "Message") -> str:
        """An audience with another remedy for some ``cause`` gives another template."""
        return message.template


class Message(str):
    """The text for Python's users, with the template and facts from which it was made."""

    template: str
    cause: str | None
    facts: Mapping[str, object]

    def __new__(cls, template: str, /, cause: str | None = None, **facts: object) -> Self:
        message = super().__new__(cls, _filled(template, facts, Vocabulary()))
        message.template, message.cause, message.facts = template, cause, facts
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, object]]:
        return (self.template,), {"cause": self.cause, **self.facts}


def worded(text: str, vocabulary: Vocabulary) -> str:
    """A message for another audience. Plain text stays as it is."""
    return _filled(vocabulary.template(text), text.facts, vocabulary) if isinstance(text, Message) else text


def sentences(texts: Iterable[str]) -> Message:
    """Several messages as one."""
    parts = {f"part_{i}": text for i, text in enumerate(texts)}
    return Message(" ".join(f"{{{name}}}" for name in parts), None, **parts)


def _filled(template: str, facts: Mapping[str, object], vocabulary: Vocabulary) -> str:
    formatter, pieces = string.Formatter(), []
    for literal, field, spec, conversion in formatter.parse(template):
        pieces.append(literal)
        if field is None:
            continue
        if field.startswith("@"):
            name, _, value = field[1:].partition("=")
            pieces.append(vocabulary.argument(name, value or None))
        elif isinstance(fact := facts[field], Row):
            pieces.append(vocabulary.row(fact))
        elif isinstance(fact, Message):
            pieces.append(worded(fact, vocabulary))
        else:
            fact = fact.item() if isinstance(fact, np.generic) else fact
            pieces.append(format(formatter.convert_field(fact, conversion), spec or ""))
    return "".join(pieces)
