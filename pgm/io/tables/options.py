"""What the user has said about a file."""

import dataclasses
from collections.abc import Iterable, Mapping

from pgm.core.arguments import check_choice, check_count, invalid
from pgm.core.errors import InputError
from pgm.core.wording import Message, setting

LISTS = ("columns", "drop", "categorical", "numeric", "gaps", "not_gaps")
_GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "?"})


def option(name: str, value: object) -> Message:
    """A keyword with a value, as the user would give it."""
    return setting(name, [value] if name in LISTS else value)


@dataclasses.dataclass
class Options:
    """The keywords of ``read_table``."""

    columns: Iterable[str] = ()
    drop: Iterable[str] = ()
    categorical: Iterable[str] = ()
    numeric: Iterable[str] = ()
    gaps: Iterable[str] = ()
    not_gaps: Iterable[str] = ()
    spellings: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    first_line: int | None = None
    last_line: int | None = None

    def __post_init__(self) -> None:
        for name in LISTS:
            given = getattr(self, name)
            if isinstance(given, Mapping):  # its keys alone would be taken, and its values lost
                scope = " A mark holds for every column." if "gaps" in name else ""
                template = "{argument} takes a list, not a dict.{scope}"
                raise InputError(template, cause="invalid argument", argument=name, scope=scope)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            setattr(self, name, tuple(map(str, given if several else () if given is None else [given])))
        for name, choices in (("spellings", ("merge", "keep")), ("decimal", (".", ","))):
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), choices)
        for name, least in (("header_line", 0), ("first_line", 1), ("last_line", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and (len(str(self.separator)) != 1 or self.separator in ('"', "\r", "\n")):
            raise invalid("separator", "one character, or 'tab'", self.separator)

    @property
    def gap_marks(self) -> list[str]:
        return sorted(_GAPS.union(self.gaps).difference(self.not_gaps) | {""})
