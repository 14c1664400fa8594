"""From a file's bytes to a sheet. The format is told from the content, whatever the file is called."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.memory import available_bytes
from pgm.core.wording import Message

from ..text import decode_text, unzipped
from .header import Row, sheet_of_rows
from .numbers import is_number
from .options import Options
from .sheet import Sheet, tidy
from .workbooks import workbook_rows

T = TypeVar("T")
_SEPARATORS = "\t;|,"  # the first wins a tie, since commas also occur within numbers and names
_ONE_COLUMN = "\x1f"
_FENCE = re.compile(r"\A\s*```\w*(?=[\r\n])|(?<=[\r\n])```\s*\Z")


def parse(content: bytes, options: Options) -> Sheet:
    content = unzipped(content, available_bytes() // 16)
    if content.startswith(b"PK\x03\x04"):
        return sheet_of_rows(_by_library("an xlsx workbook", workbook_rows, content, options), options)
    if options.sheet is not None:
        template = "{@sheet=} applies only to an xlsx workbook."
        raise InputError(template, cause="idle argument", argument="sheet", sheet=options.sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "This is an old .xls workbook, or one with a password. Save it as .xlsx or CSV.", cause="format"
        )
    if content.startswith(b"PAR1\x15"):
        return _sheet_of_frame(_by_library("a Parquet file", _parquet, content), options)
    text = decode_text(content, options.encoding, Message("Name its encoding, as in {@encoding='cp1251'}."))
    text = _FENCE.sub("", text) if "```" in text else text  # the pattern is slow to search a large file
    if re.match(r'\s*+((//|#).*+\s*+)?(\[\s*)?\{\s*["}]', text):
        return _sheet_of_frame(_records(text), options)
    return _delimited(text, options)


def _by_library(what: str, read: Callable[..., T], *arguments: object) -> T:
    try:
        return read(*arguments)
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        template = "The file starts as {what}, but cannot be read as that ({why})."
        raise InputError(template, cause="damaged file", what=what, why=repr(error)) from error


def _delimited(text: str, options: Options) -> Sheet:
    separator = options.separator
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's way to name it
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _likely_separator(text[:200_000], options)
    sheet = sheet_of_rows(list(_split(text, separator, strict=True)), options, same_length=True)
    sheet.usual_mark = {",": ".", " ": ".", _ONE_COLUMN: ".", ";": ","}.get(separator)
    return sheet


def _split(text: str, separator: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            template = "Line {row} has a quotation mark that is not closed at the end of its cell."
            raise InputError(template, cause="open quotation", row=line) from error


def _likely_separator(text: str, options: Options) -> str:
    """The one that gives the most lines the same number of cells."""
    if re.fullmatch(
        r"[^,;|\t\r\n]*(?:[\r\n]++(?:[+-]?[0-9]++(?:,[0-9]++)?|NA|\?))+\s*", text.strip()[:2000].rstrip(",-")
    ):
        return _ONE_COLUMN  # a name above numbers that may have decimal commas

    def agreement(separator: str) -> int:
        rows = itertools.islice((row for row in _split(text, separator, strict=False) if not row.is_blank), 200)
        return max((n for width, n in Counter(len(row.cells) for row in rows).items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else " " if _are_spaces_between(text, options) else ","


def _are_spaces_between(text: str, options: Options) -> bool:
    """In a file with no other separator, spaces may part the columns, or the words and digits of a single one."""
    lines = "\n".join(line.strip() for line in text.splitlines()[:200])
    rows = [row for row in _split(lines, " ", strict=False) if not row.is_blank]
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0
    header = next((row for row in reversed(rows[:-1]) if not any(map(is_number, row.filled))), None)
    body = [row for row in rows if header is None or row.line > header.line]
    is_named = options.header_line == 0 or (header is not None and len(header.cells) in (width, max(width - 1, 2)))
    if width < 2 or not is_named or not body or any(len(row.cells) != width for row in body):
        return False
    are_numbers = [is_number(cell) for row in body for cell in row.text if cell not in options.gap_marks]
    if not any(are_numbers):
        return False
    if all(are_numbers) and not all(is_number(" ".join(row.text)) for row in body):
        return True
    fault = "could be one cell, or {width} between spaces. Pass {@separator=','} for one, or {@separator=' '}."
    raise body[0].refusal("separator", fault, argument="separator", width=width)


def _parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    # As floats, the long identifiers of a column with a gap would run together.
    whole = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}
    frame = pyarrow.parquet.read_table(pyarrow.BufferReader(content)).to_pandas(types_mapper=whole.get)
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _records(text: str) -> pd.DataFrame:
    """JSON Lines, or one JSON list of records."""
    is_list, records = text.lstrip().startswith("["), {}
    for line, source in enumerate([text] if is_list else io.StringIO(text, newline=None), 1):
        try:
            if source.strip():
                records[line] = json.loads(source, object_pairs_hook=_record)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", line) if is_list else line
            why = getattr(error, "msg", str(error))
            raise InputError("Line {row} is not a JSON record: {why}.", cause="not JSON", row=where, why=why) from error
    if is_list:
        records = dict(enumerate(records[1], 1))
    for line, record in records.items():
        if not isinstance(record, dict):
            template = 'Line {row} is not a JSON record such as {{"mass": 3750, "sex": "male"}}.'
            raise InputError(template, cause="not JSON", row=line)
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _record(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"it has {listing(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)} twice")
    return record


def _sheet_of_frame(frame: pd.DataFrame, options: Options) -> Sheet:
    frame = frame.loc[options.first_line : options.last_line]
    if frame.empty:
        raise InputError("The file has no rows of data.", cause="empty table")
    return Sheet([tidy(str(name)) for name in frame.columns], [column for _, column in frame.items()])
