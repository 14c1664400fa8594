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
    return [Row(line, [_shown(cell) for cell in row]) for line, row in enumerate(cells, 1)]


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
