"""Tables as people save them, to data frames; and data frames to CSV that a spreadsheet opens safely."""

from .options import Options
from .reading import Expected, expected_by, read_sheet, read_table, typed_frame
from .sheet import Sheet, as_text, cell_text, name_key, tidy
from .writing import csv_text

__all__ = [
    "Expected",
    "Options",
    "Sheet",
    "as_text",
    "cell_text",
    "csv_text",
    "expected_by",
    "name_key",
    "read_sheet",
    "read_table",
    "tidy",
    "typed_frame",
]
