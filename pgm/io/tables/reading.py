"""``pgm.read_table``: choosing the columns of a file, and giving each its type."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator

from pgm.core.dates import TIME_KINDS
from pgm.core.errors import InputError, about, warn
from pgm.core.wording import Message

from ..paths import PathLike
from .columns import Columns
from .features import doubt_about
from .formats import parse
from .options import Options
from .sheet import Sheet
from .totals import check_totals

# A model's column to its levels, or to None for numbers. Dates have no levels, and stay text for the model to read.
Expected = Mapping[Hashable, Sequence[Hashable] | None]
Names = str | Iterable[str]


def read_table(
    path: PathLike,
    *,
    like: BaseEstimator | None = None,
    columns: Names = (),
    drop: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    gaps: Names = (),
    not_gaps: Names = (),
    spellings: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    first_line: int | None = None,
    last_line: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx, Parquet or JSON Lines file, plain or gzipped, as people save them.

    The separator, the decimal mark, the encoding and the header's line are told from the content. Where the
    file can be read in two ways, an :class:`InputError` names the line and the keyword that settles it. A column
    of identifiers or dates gets a warning, since a model would take it as a feature.

    Parameters
    ----------
    path : str or path
        The format is told from the content, whatever the file is called.
    like : fitted estimator, optional
        Its columns get the names, types and levels that they had in training. Dates stay text, which it reads.
    columns, drop : str or list of str
        The only columns to read, and columns to leave out. ``"#3"`` is the third column.
    categorical, numeric : str or list of str
        Columns that hold labels, and columns that hold numbers, whatever they look like.
    gaps, not_gaps : str or list of str
        Cells that mark a gap, in any column, besides the empty one, ``NA``, ``N/A``, ``NaN`` and ``?``; and those
        of these that are labels.
    spellings : {"merge", "keep"}, optional
        Whether labels such as ``Male`` and ``male`` are one, or two.
    decimal : {".", ","}, optional
        The decimal mark.
    separator : str, optional
        One character, or "tab".
    encoding : str, optional
        The name of a Python codec, for text that is neither Unicode nor Windows-1252.
    sheet : str, optional
        The sheet of a workbook that has several.
    header_line, first_line, last_line : int, optional
        The line with the names (0 if there is none), and the first and last with data. Lines count from 1.

    Returns
    -------
    DataFrame
        A row for each line of data, numbered from 0. Gaps are NaN.

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> path = pathlib.Path(tempfile.mkdtemp()) / "birds.csv"
    >>> _ = path.write_text("Field notes\\n\\nsite;bill;mass\\n007;39,1;3.750\\n012;40,5;4.200\\n")
    >>> pgm.read_table(path).to_dict("list")
    {'site': ['007', '012'], 'bill': [39.1, 40.5], 'mass': [3750, 4200]}
    """
    types, lines = (categorical, numeric, gaps, not_gaps, spellings), (header_line, first_line, last_line)
    options = Options(columns, drop, *types, decimal, separator, encoding, sheet, *lines)
    if not isinstance(path, str | os.PathLike):
        template = "read_table takes the name of a file, not a {kind}."
        raise InputError(template, cause="invalid argument", argument="path", kind=type(path).__name__)
    expected = {} if like is None else expected_by(like)
    with about(path):
        frame, doubts = typed_frame(read_sheet(path, options), options, expected)
    for doubt in doubts.values() if like is None else ():
        warn(Message("{path}: {doubt}", path=os.fspath(path), doubt=doubt))
    return frame.reset_index(drop=True)


def read_sheet(path: PathLike, options: Options) -> Sheet:
    if os.path.isdir(path):
        raise InputError("This is a folder. Give a file name.", cause="path")
    return parse(Path(path).read_bytes(), options)


def expected_by(model: BaseEstimator) -> dict[Hashable, Sequence[Hashable] | None]:
    if not hasattr(type(model), "_fitted"):
        template = "like must be a fitted pgm estimator, not {kind}."
        raise InputError(template, cause="invalid argument", argument="like", kind=type(model).__name__)
    schema = model._fitted.encoding.schema
    coded = {*schema.levels, *(j for j, dtype in schema.dtypes.items() if dtype == "bool")}
    others = {j: () for j, dtype in schema.dtypes.items() if dtype in TIME_KINDS}
    return {name: schema.levels_of(j) if j in coded else others.get(j) for j, name in enumerate(schema.names)}


def typed_frame(
    sheet: Sheet, options: Options, expected: Expected, only: Collection[int] | None = None
) -> tuple[pd.DataFrame, dict[Hashable, Message]]:
    """The columns, indexed by line; and why any of them may be no feature. ``only`` overrides ``options.columns``."""
    as_labels, as_numbers = sheet.positions(options.categorical), sheet.positions(options.numeric)
    if both := [sheet.names[j] for j in as_labels if j in as_numbers]:
        raise InputError("Column {column!r} cannot be both categorical and numeric.", cause="two types", column=both[0])
    reader, columns, doubts = Columns(sheet, options), {}, {}
    for name, j in _named(sheet, options, expected, only).items():
        if name in expected:
            levels = expected[name]
            columns[name] = reader.numeric(j) if levels is None else reader.among(j, levels)
        elif j in as_labels or j in as_numbers:
            columns[name] = reader.categorical(j) if j in as_labels else reader.numeric(j)
        else:
            columns[name] = reader.infer(j)
            if doubt := doubt_about(str(name), columns[name], options):
                doubts[name] = doubt
    check_totals(frame := pd.DataFrame(columns), sheet, options)
    return frame, doubts


def _named(sheet: Sheet, options: Options, expected: Expected, only: Collection[int] | None) -> dict[Hashable, int]:
    """Each column to read, under the model's name for it if it has one."""
    chosen = (sheet.positions(options.columns) or range(len(sheet.names))) if only is None else only
    dropped = sheet.positions(options.drop)
    names: dict[int, Hashable] = {j: sheet.names[j] for j in chosen if j not in dropped}
    for name in expected:
        names |= {j: name for j in sheet.matches(name) if j in names and names[j] not in expected}
    positions: dict[Hashable, int] = {}
    for j, name in names.items():
        if (first := positions.setdefault(name, j)) != j:
            template = "Columns {both} are both called {column!r}. Rename one, or leave one out, as with {@drop=}."
            both = f"{first + 1} and {j + 1}"
            raise InputError(template, cause="repeated column", column=name, both=both, drop=[f"#{j + 1}"])
    if not positions:
        raise InputError("No column is left to read.", cause="empty table")
    return positions
