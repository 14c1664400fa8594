"""Messages that keep their facts, so that the command can say them in its own terms.

A template is a literal string, never an f-string, so that users' text only ever enters as a fact. Its fields are:

``{column!r}``, ``{gap:.3g}``
    A fact, formatted as usual. A fact that is a ``Message`` is worded in turn.
``{row}``
    A fact that is a ``Row``: "row 3" in Python, and a file's line in the command.
``{@X}``, ``{@num_samples}``, ``{@NaiveBayes}``, ``{@NaN}``
    The name of an argument, or another word that only Python's users know.
``{argument}``
    The same for the name that the fact ``argument`` holds.
``{@method='map'}``, ``{@method=}``
    An argument with a value: written as in Python, or else the fact of the same name.
"""

import string
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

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

    def within(self, row: Row) -> str:
        """What ``in {row}`` becomes."""
        return f"in {self.row(row)}"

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


def sentences(texts: Iterable[str], between: str = " ") -> Message:
    """Several messages as one."""
    parts = {f"part_{i}": text for i, text in enumerate(texts)}
    return Message(between.join(f"{{{name}}}" for name in parts), None, **parts)


def setting(name: str, value: object) -> Message:
    """An argument with a value, for a message that offers several."""
    return Message(f"{{@{name}=}}", None, **{name: value})


def fields_of(template: str) -> set[str]:
    """The facts that a template needs."""
    fields = (field for _, field, _, _ in string.Formatter().parse(template) if field)
    return {field.strip("@=") for field in fields if field.endswith("=") or not field.startswith("@")}


def plain(value: Any) -> Any:
    """The Python value of a NumPy scalar; anything else unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def _filled(template: str, facts: Mapping[str, object], vocabulary: Vocabulary) -> str:
    formatter, text = string.Formatter(), ""
    for literal, field, spec, conversion in formatter.parse(template):
        text += literal
        if field is None:
            continue
        if field.startswith("@") or (field == "argument" and not conversion):
            name, equals, value = (str(facts[field]), "", "") if field == "argument" else field[1:].partition("=")
            words = vocabulary.argument(name, (value or repr(plain(facts[name]))) if equals else None)
            opens_sentence = words.startswith("the ") and words != name and (not text or text.endswith(". "))
            text += words[0].upper() + words[1:] if opens_sentence else words
        elif isinstance(fact := plain(facts[field]), Row):
            inside = f" {text}".endswith((" in ", "(in "))
            text = text.removesuffix("in ") + vocabulary.within(fact) if inside else text + vocabulary.row(fact)
        elif isinstance(fact, Message):
            text += worded(fact, vocabulary)
        else:
            text += format(formatter.convert_field(fact, conversion), spec or "")
    return text
