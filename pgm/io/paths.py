"""Writing to the user's paths without harm to what is there."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pgm.core.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """The file that ``path`` leads to, if one can be put there."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        fault = "its folder does not exist."
    elif target.is_dir():
        fault = "it is a folder. Give a file name."
    elif os.path.exists(path) and not os.path.isfile(path):
        fault = "it is a device or a pipe. Give a file name."
    elif not os.access(target.parent, os.W_OK | os.X_OK):
        fault = "its folder is read-only."
    elif target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        fault = "it is read-only. Make it writable, or give another name."  # a rename would get past its protection
    else:
        return target
    raise InputError("Cannot write {path}: {fault}", cause="path", path=os.fspath(path), fault=fault)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is complete."""
    target = check_writable(path)
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
