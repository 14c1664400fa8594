"""The rows of an xlsx workbook's sheet."""

import io
import itertools
import re
import warnings
import zipfile
from typing import TYPE_CHECKING

from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.wording import Message

from .header import Row
from .options import Options

if TYPE_CHECKING:
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+[0-9]+:[A-Z]+[0-9]+)")


def workbook_rows(content: bytes, options: Options) -> list[Row]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_fits(sum(member.file_size for member in archive.infolist()), "This workbook", "Save it as CSV.")
    sheets = _sheets(content, calculated=False)
    name = _chosen(sheets, options)
    cells = list(sheets[name].rows)
    formulas = [(i, j) for i, row in enumerate(cells) for j, cell in enumerate(row) if cell.data_type == "f"]
    if formulas:
        cells = list(_sheets(content, calculated=True)[name].rows)
    for i, j in formulas:
        if cells[i][j].value is None and cells[i][j].data_type == "n":
            raise InputError(
                "Cell {cell} has a formula that was never calculated. Open the workbook in a spreadsheet program, and "
                "save it.",
                cause="formula",
                row=i + 1,
                cell=cells[i][j].coordinate,
            )
    return _unmerged([[_shown(cell) for cell in row] for row in cells], sheets[name])


def _unmerged(values: list[list[object]], sheet: "Worksheet") -> list[Row]:
    """A cell that is merged down a column holds for each of its rows, unless the row is otherwise blank."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # a sheet that is read as a stream does not list its merged cells
        names = [name.decode() for name in _MERGED.findall(source.read())]
    merged: list[list[tuple[str, int, int]]] = [[] for _ in values]
    for name in names:
        left, top, right, bottom = (end - 1 for end in range_boundaries(name))
        for i in range(top, min(bottom + 1, len(values))):
            merged[i].append((name, left, right))
            if left < len(values[top]) and not Row(0, values[i]).is_blank:
                values[i] += [""] * (left + 1 - len(values[i]))
                values[i][left] = values[top][left]
    return [Row(line, *own) for line, own in enumerate(zip(values, merged, strict=True), 1)]


def _sheets(content: bytes, calculated: bool) -> dict[str, "Worksheet"]:
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=calculated)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record them wrongly
    return {sheet.title: sheet for sheet in book.worksheets}


def _chosen(sheets: dict[str, "Worksheet"], options: Options) -> str:
    if options.sheet is not None:
        if options.sheet not in sheets:
            template = "There is no sheet {name!r}. The sheets are {names}."
            raise InputError(template, cause="sheet", argument="sheet", name=options.sheet, names=listing(sheets))
        return options.sheet
    widths = {name: _width(sheet) for name, sheet in sheets.items() if sheet.sheet_state == "visible"}
    filled, tables = ([name for name, width in widths.items() if width > least] for least in (0, 1))
    if len(filled) <= 1:
        return (filled or list(sheets))[0]
    found = "The workbook has the sheets {names}. "
    if len(tables) != 1:
        template = found + "Choose one, as in {@sheet=}."
        raise InputError(template, cause="sheet", argument="sheet", names=listing(filled), sheet=(tables or filled)[0])
    template = found + "Only one has several columns, so it is read as with {@sheet=}."
    warn(Message(template, "sheet", argument="sheet", names=listing(filled), sheet=tables[0]))
    return tables[0]


def _width(sheet: "Worksheet") -> int:
    """The most values in one of the first rows that have any."""
    widths = (sum(value is not None for value in row) for row in sheet.values)
    return max(itertools.islice(filter(None, widths), 50), default=0)


def _shown(cell: "Cell") -> object:
    """A code such as 007 is stored as the number 7 with the format 000."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value
