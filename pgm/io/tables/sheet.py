"""Named columns whose types are not yet decided, and the ways in which a name or label may be spelled."""

import dataclasses
import datetime
import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from pgm.core.errors import InputError, listing

from .writing import ESCAPED

_PADDING = " \t\r\n\0\xa0\u200b\u202f\u3000\ufeff"


@dataclasses.dataclass
class Sheet:
    """A file's cells. Each column is indexed by the line of the file that its cells are on.

    A column without a name is called ``#1``, ``#2`` and so on, by its position.
    """

    names: list[str]
    columns: list[pd.Series]
    header_line: int | None = None
    is_cut: bool = False  # whether lines below the table were left out
    usual_mark: str | None = "."  # the decimal mark that goes with the file's format or separator
    marks_read: set[str] = dataclasses.field(default_factory=set)  # those that settled a column of this file
    training_marks: frozenset[str] = frozenset()  # the same of a model's training table, if a comma is among them

    def matches(self, name: object) -> list[int]:
        """The columns of that name; else the one at that ``#position``; else those spelled alike."""
        name = tidy(str(name))
        if exact := [j for j, own in enumerate(self.names) if own == name]:
            return exact
        if re.fullmatch("#[0-9]+", name):
            return [int(name[1:]) - 1] if 0 < int(name[1:]) <= len(self.names) else []
        return [j for j, own in enumerate(self.names) if name_key(own) == name_key(name)]

    def positions(self, names: Iterable[str]) -> list[int]:
        """The columns that the user named. One entry may hold several names with commas between them."""
        found = []
        for entry in names:
            for name in [entry] if self.matches(entry) else entry.split(","):
                if not self.matches(name):
                    template = "There is no column {column!r}. The columns are {names}."
                    raise InputError(template, cause="unknown name", column=name, names=listing(self.names, 40))
                found += self.matches(name)
        return list(dict.fromkeys(found))


def tidy(text: str) -> str:
    """Without padding or the apostrophe that guards a formula, and with each accent joined to its letter."""
    text = unicodedata.normalize("NFC", text.strip(_PADDING))
    return text[1:].strip(_PADDING) if ESCAPED.match(text) else text


def as_text(cells: pd.Series) -> pd.Series:
    """Each cell, tidied. A missing one is the empty string."""
    if pd.api.types.infer_dtype(cells, skipna=False) != "string" or (cells.dtype != object and cells.hasnans):
        cells = pd.Series([cell_text(cell) for cell in cells], cells.index, dtype=object)
    text = cells.astype("string[pyarrow]")
    untidy = text.str.contains("^[^!-&(-~]|[^ -~]|[^!-~]$")
    if untidy.any():
        text[untidy] = text[untidy].map({cell: tidy(cell) for cell in text[untidy].unique()})
    return text


def cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)


def label_key(label: str) -> str:
    """What is left of a label without letter case, letter width, repeated spaces and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def name_key(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", label_key(name))
