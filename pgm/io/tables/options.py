"""What the user has said about a file, and how a message spells each choice."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pgm.core.arguments import check_choice, check_count
from pgm.core.errors import InputError

LISTS = ("columns", "drop", "categorical", "numeric", "gaps", "not_gaps")
_GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "?"})


def as_keyword(option: str, value: Any) -> str:
    return f"{option}={[value] if option in LISTS else value!r}"


@dataclasses.dataclass
class Options:
    """The keywords of ``read_table``. ``spell`` writes one of them as the user would type it."""

    columns: Any = ()
    drop: Any = ()
    categorical: Any = ()
    numeric: Any = ()
    gaps: Any = ()
    not_gaps: Any = ()
    spellings: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    first_line: int | None = None
    last_line: int | None = None
    spell: Callable[[str, Any], str] = as_keyword

    def __post_init__(self) -> None:
        for option in LISTS:
            given = getattr(self, option)
            if isinstance(given, Mapping):  # its keys alone would be taken, and its values lost
                scope = " A mark holds for every column." if "gaps" in option else ""
                raise InputError(f"{option} takes a list, not a dict.{scope}")
            several = isinstance(given, Iterable) and not isinstance(given, str)
            setattr(self, option, tuple(map(str, given if several else () if given is None else [given])))
        for option, choices in (("spellings", ("merge", "keep")), ("decimal", (".", ","))):
            if getattr(self, option) is not None:
                check_choice(option, getattr(self, option), choices)
        for option, least in (("header_line", 0), ("first_line", 1), ("last_line", 1)):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option), least)
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and (len(str(self.separator)) != 1 or self.separator in ('"', "\r", "\n")):
            raise InputError(f"separator must be one character, or 'tab', not {self.separator!r}.")

    @property
    def gap_marks(self) -> list[str]:
        return sorted(_GAPS.union(self.gaps).difference(self.not_gaps) | {""})
