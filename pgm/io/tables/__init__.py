"""Tables as people save them, to data frames; and data frames to CSV that a spreadsheet opens safely."""

from .options import Options
from .reading import Expected, about, expected_by, read_sheet, read_table, typed_frame
from .sheet import Sheet
from .writing import csv_text

__all__ = [
    "Expected",
    "Options",
    "Sheet",
    "about",
    "csv_text",
    "expected_by",
    "read_sheet",
    "read_table",
    "typed_frame",
]
