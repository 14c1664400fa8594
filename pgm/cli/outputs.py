"""Where results go. Paths are checked before any work, and a file appears only once it is complete."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pgm.core.errors import InputError
from pgm.io.paths import check_writable, replacing
from pgm.io.tables import csv_text


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], force: bool) -> None:
    written = [path for path in outputs if path is not None]
    for i, path in enumerate(written):
        if str(path) == "-":
            raise InputError("Cannot write to '-'. Give a file name; without --output, CSV goes to standard output.")
        if any(other is not None and _same(path, other) for other in inputs):
            raise InputError(f"{path} is an input, and is never overwritten. Give the output another name.")
        if any(_same(path, other) for other in written[:i]):
            raise InputError(f"{path} is named for two outputs. Give each a name of its own.")
        check_writable(path)
        if path.exists() and not force:
            raise InputError(f"{path} exists. Pass --force to replace it, or give another name.")


def write_csv(frame: pd.DataFrame, path: Path | None) -> None:
    text = csv_text(frame)
    if path is None:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
        return
    with replacing(path) as file:
        # Excel reads UTF-8 only after a byte-order mark.
        file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig", errors="replace"))


def side_by_side(*frames: pd.DataFrame) -> pd.DataFrame:
    """Frames of one length, joined by position. A name that is taken gains an underscore."""
    columns: dict[str, pd.Series] = {}
    for frame in frames:
        for name, column in frame.items():
            name = str(name)
            while name in columns:
                name += "_"
            columns[name] = column.reset_index(drop=True)
    return pd.DataFrame(columns)


def _same(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else os.path.realpath(first) == os.path.realpath(second)
