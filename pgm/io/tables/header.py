"""Where the table is among a file's rows: titles above it, its header, and rows that are not data."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing, warn
from pgm.core.wording import Message, sentences

from .numbers import is_number
from .options import Options, option
from .sheet import Sheet, cell_text, tidy

_LOOKED_AT = 200  # rows
_SUMMARY = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|mean|average)\b.{0,12}", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: Sequence[object]
    merged: Sequence[tuple[str, int, int]] = ()  # a workbook's merged cells, with their first and last column

    @property
    def is_blank(self) -> bool:
        return not any(str(cell).strip() for cell in self.cells)

    @property
    def text(self) -> list[str]:
        return [tidy(cell_text(cell)) for cell in self.cells]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.text if cell]

    def padded(self, width: int) -> Sequence[object]:
        return self.cells if len(self.cells) == width else [*self.cells, *[""] * (width - len(self.cells))]

    def __str__(self) -> str:
        return f"{self.line} ({listing([cell[:40] for cell in self.filled], 4)})"

    def refusal(self, cause: str, fault: str, **facts: object) -> InputError:
        """``fault`` ends the template."""
        return InputError("Line {shown} " + fault, cause=cause, row=self.line, shown=str(self), **facts)


def sheet_of_rows(rows: list[Row], options: Options, same_length: bool = False) -> Sheet:
    """With ``same_length``, a row must have a cell for each column, as in CSV."""
    filled = [row for row in rows if not row.is_blank]
    if not filled:
        raise InputError("The file is empty.", cause="empty table")
    header = _header(filled, options, same_length)
    first, last = max(options.first_line or 0, header.line + 1), options.last_line or filled[-1].line
    # In a single column, a blank line is how a gap is saved.
    body = [row for row in (rows if len(header.cells) == 1 else filled) if first <= row.line <= last]
    body = _without_repeats(body, header)
    if all(row.is_blank for row in body):
        template = "The file has no rows of data below the header on line {row}."
        raise InputError(template, cause="empty table", row=header.line)
    if len(filled) < len(rows):
        _warn_of_empty_records(rows, header, body, first, options)
    if same_length:
        _check_lengths(body, header)
    width = max(len(row.cells) for row in (header, *body))
    cells = np.array([row.padded(width) for row in body], dtype=object)
    names = Row(header.line, header.padded(width)).text
    used = [j for j in range(width) if names[j] or not Row(0, cells[:, j].tolist()).is_blank]
    _check_ends(body, options)
    _check_merged([header, *body], used)
    lines = pd.Index([row.line for row in body])
    return Sheet(
        [names[j] or f"#{i}" for i, j in enumerate(used, 1)],
        [pd.Series(cells[:, j], lines, dtype=object) for j in used],
        header_line=header.line,
        is_cut=last < filled[-1].line,
    )


def _header(rows: list[Row], options: Options, same_length: bool) -> Row:
    if options.header_line == 0:
        start = next((row for row in rows if row.line >= (options.first_line or 0)), rows[0])
        return Row(0, [""] * len(start.cells))
    if options.header_line is not None:
        for row in rows:
            if row.line == options.header_line:
                return row
        template = "Line {row} is blank or past the end, so it cannot be the header."
        raise InputError(template, cause="header", argument="header_line", row=options.header_line)
    # A header is as wide as nearly every row. pandas and R leave the name of their first column out.
    rows = rows[:_LOOKED_AT]
    widths = [len(row.filled) for row in rows]
    full = sorted(widths)[-1 - len(rows) // 10]
    at = next(i for i, row in enumerate(rows) if widths[i] + (not row.text[0] and widths[i] > full / 3) >= full)
    after_blank = at > 0 and rows[at].line > rows[at - 1].line + 1
    if not after_blank and (wide := [i for i in range(at) if widths[i] > max(1, full / 2)]):
        raise _two_headers(rows[wide[0]], rows[at])
    # Above a narrow table, a title is as wide as the header.
    before_blank = at + 1 < len(rows) and rows[at + 1].line > rows[at].line + 1
    if before_blank and _odd_cells(rows[at + 1], rows[at + 2 :], options):
        raise _two_headers(rows[at], rows[at + 1])
    if _is_like_data(rows[at], rows[at + 1 :], options):
        fault = (
            "looks like data rather than column names. Add a header; or pass {@header_line=0} if there is none, or "
            "{@header_line=} if line {header_line} is one."
        )
        raise rows[at].refusal("header", fault, header_line=rows[0].line)
    # A header that lacks most of its names is saved just as a title is.
    padded = at > 0 and (not same_length or len(rows[at - 1].cells) >= len(rows[at].cells))
    if padded and _may_be_data(rows[at], rows[at + 1 :], options, after_blank):
        raise _two_headers(rows[at - 1], rows[at])
    return rows[at]


def _two_headers(first: Row, second: Row) -> InputError:
    either = sentences((option("header_line", row.line) for row in (first, second)), " or ")
    template = "The header could be line {first} or line {second}. Say which, with {either}."
    return InputError(template, cause="header", row=first.line, first=str(first), second=str(second), either=either)


def _is_like_data(row: Row, below: list[Row], options: Options) -> bool:
    """Each of its cells occurs again below; or it has numbers, other than 0, 1, ... or years, above all numbers."""
    columns = [set(column).difference(options.gap_marks) for column in _columns_of(below, len(row.cells))]
    if all(cell in options.gap_marks or cell in column for cell, column in zip(row.text, columns, strict=True)):
        return True
    tops = [cell for cell, column in zip(row.text, columns, strict=True) if column and all(map(is_number, column))]
    numbers = [cell for cell in tops if is_number(cell)]
    if not numbers or any(cell not in options.gap_marks and cell not in numbers for cell in tops):
        return False
    start = int(numbers[0]) if re.fullmatch("(19|20)[0-9][0-9]", numbers[0]) else 0
    return numbers != [str(start + i) for i in range(max(len(numbers), 2 if start else 1))]


def _may_be_data(row: Row, below: list[Row], options: Options, set_apart: bool) -> bool:
    """Nothing below tells it from a row of text. One that is ``set_apart`` needs a cell that occurs again."""
    columns = [set(column).difference(options.gap_marks) for column in _columns_of(below, len(row.cells))]
    if any(column and all(map(is_number, column)) for column in columns) or _odd_cells(row, below, options):
        return False
    return not set_apart or any(cell in column for cell, column in zip(row.text, columns, strict=True))


def _columns_of(rows: Sequence[Row], width: int) -> list[list[str]]:
    texts = [row.text for row in rows]
    return [[text[j] for text in texts if j < len(text) and text[j]] for j in range(width)]


def _without_repeats(body: list[Row], header: Row) -> list[Row]:
    """Files that were joined end to end have their header more than once."""
    if len(header.filled) > 1 and (again := [row.line for row in body if row.cells == header.cells]):
        template = "The header is repeated on line {lines}, which is left out."
        warn(Message(template, "repeated header", row=again[0], lines=listing(again)))
        return [row for row in body if row.cells != header.cells]
    return body


def _warn_of_empty_records(rows: list[Row], header: Row, body: list[Row], first: int, options: Options) -> None:
    """A spacer, the padding that ends an export, and a record in which all is missing, are saved alike."""
    width, end = len(header.cells), body[-1].line
    first, last = first if width > 1 else end + 1, options.last_line or rows[-1].line
    records = (row for row in rows if first <= row.line <= last and max(len(row.cells), 1) == width)
    if lines := [row.line for row in records if row.is_blank]:
        template = (
            "Every cell is empty on line {lines}, which is left out. To keep such a line as a row of gaps, as a step "
            "of a sequence needs, write NA in it."
        ) + " If the table ends above it, pass {@last_line=}." * (lines[0] > end)
        warn(Message(template, "empty line", row=lines[0], lines=listing(lines), last_line=end))


def _check_lengths(body: list[Row], header: Row) -> None:
    most = len(header.cells)
    least = max((j + 1 for j, name in enumerate(header.text) if name), default=most)
    for row in body:
        if least <= len(row.cells) <= most or row.is_blank:
            continue
        if len(row.cells) < least or not Row(0, row.cells[most:]).is_blank:
            fault = (
                "has {count} cells, but the table has {width} columns. Give it one for each, with quotation marks "
                "around any that holds the separator; or, if the table ends above it, pass {@last_line=}."
            )
            raise row.refusal("wrong length", fault, count=len(row.cells), width=least, last_line=row.line - 1)


def _check_ends(body: list[Row], options: Options) -> None:
    """A row of units or of totals would otherwise become one more observation."""
    first, last = body[0], body[-1]
    if options.first_line is None and _odd_cells(first, body[1:_LOOKED_AT], options) >= 2:
        fault = (
            "looks like units or a second header. Pass {@first_line=} to leave it out, {@header_line=} if it has the "
            "names, or {keep} if it is data."
        )
        keep = option("first_line", first.line)
        raise first.refusal("header", fault, first_line=first.line + 1, header_line=first.line, keep=keep)
    if options.last_line is None and len(body) > 3 and _is_footer(last, body[:-1]):
        raise InputError(footer(last))


def footer(row: Row) -> Message:
    template = "Line {shown} looks like totals or a note. Pass {@last_line=} to leave it out, or {keep} if it is data."
    keep = option("last_line", row.line)
    return Message(template, "footer", row=row.line, shown=str(row), last_line=row.line - 1, keep=keep)


def _check_merged(rows: list[Row], used: list[int]) -> None:
    for row in rows:
        for name, first, last in row.merged:
            if sum(first <= j <= last for j in used) > 1:
                fault = "has the merged cell {cell}, which covers several columns. Unmerge it, and fill in each cell."
                raise row.refusal("merged cell", fault, cell=name)


def _odd_cells(row: Row, below: list[Row], options: Options) -> int:
    """How many of its cells stand above numbers or a few labels; 0 if any is a number, or occurs again."""
    odd = 0
    for cell, column in zip(row.text, _columns_of(below, len(row.cells)), strict=True):
        values = [value for value in column if value not in options.gap_marks]
        if cell in options.gap_marks or not values:
            continue
        if is_number(cell) or cell in values:
            return 0
        odd += all(map(is_number, values)) or len(set(values)) <= len(values) / 10
    return odd


def _is_footer(row: Row, above: list[Row]) -> bool:
    if not row.filled or is_number(word := row.filled[0]):
        return False
    is_note = len(row.filled) == 1 and len(above[-1].filled) > 2
    if not (is_note or _SUMMARY.fullmatch(word)):
        return False
    j = row.text.index(word)
    return all(other.cells[j : j + 1] != row.cells[j : j + 1] for other in above)
