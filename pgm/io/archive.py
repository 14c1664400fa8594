"""The saved-model file: one ``.npz`` of arrays and a JSON document, read without pickle."""

import contextlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from pgm.core.errors import InputError

from .paths import PathLike, replacing

FORMAT_VERSION = 2
_DOCUMENT, _NOTES = "document", "notes"
# We store members uncompressed, so these only bound files from elsewhere: by a factor, and by bytes gained.
_MOST_INFLATION, _MOST_INFLATED, _MOST_INFLATED_TEXT = 100, 2**28, 2**24
_MOST_EMPTY = 2**28  # the product of an empty array's other axes


def write_archive(path: PathLike, content: object, arrays: dict[str, np.ndarray]) -> None:
    document = json.dumps({"format": "pgm", "version": FORMAT_VERSION, "content": content}, allow_nan=False)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **{_DOCUMENT: np.frombuffer(document.encode(), np.uint8)}, **arrays)


def add_notes(path: PathLike, notes: dict[str, Any]) -> None:
    """Add JSON about a saved model, which loading ignores."""
    with zipfile.ZipFile(path, "a") as archive, archive.open(f"{_NOTES}.npy", "w") as member:
        np.save(member, np.frombuffer(json.dumps(notes).encode(), np.uint8))


def read_notes(path: PathLike) -> dict[str, Any]:
    with _opened(path) as archive:
        return _read_json(archive, _NOTES) if f"{_NOTES}.npy" in archive.namelist() else {}


def read_archive(path: PathLike) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
    """The version, the JSON content and its arrays. The version is checked before anything that it may change."""
    with _opened(path) as archive:
        document = _read_json(archive, _DOCUMENT)
        version = document["version"]
        if document["format"] != "pgm" or type(version) is not int or version < 1:
            raise ValueError("it names another format")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{os.fspath(path)} has format version {version}, and this pgm reads up to {FORMAT_VERSION}. "
                "Upgrade pgm."
            )
        names = {name.removesuffix(".npy") for name in archive.namelist()} - {_DOCUMENT, _NOTES}
        return version, document["content"], {name: _read_array(archive, name) for name in names}


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[zipfile.ZipFile]:
    """The archive, if its members claim no more than it can hold. Any failure to read it becomes a refusal."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive.infolist(), os.fstat(file.fileno()).st_size)
                yield archive
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json each have errors of their own
            raise InputError(
                f"{os.fspath(path)} is not a saved pgm model, or it is truncated or damaged ({repr(error)[:200]})."
            ) from error


def _check_sizes(members: list[zipfile.ZipInfo], file_size: int) -> None:
    # zipfile bounds what one read inflates only for these two.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed in a way that NumPy does not write")
    if sum(member.file_size for member in members) > min(_MOST_INFLATION * file_size, file_size + _MOST_INFLATED):
        raise ValueError("it claims far more data than it holds")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The size is checked first, because NumPy allocates whatever a header claims."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(stream)
        # An empty array needs no data, yet its other axes can make later work enormous.
        size, extent = math.prod(shape) * max(dtype.itemsize, 1), math.prod(filter(None, shape))
        if min(shape, default=0) < 0 or size > member.file_size or extent > max(member.file_size, _MOST_EMPTY):
            raise ValueError(f"{member.filename} claims more data than it holds")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _read_json(archive: zipfile.ZipFile, name: str) -> Any:
    """Parsed JSON is many times its text, so compression may not multiply that again."""
    member = archive.getinfo(f"{name}.npy")
    if member.file_size > member.compress_size + _MOST_INFLATED_TEXT:
        raise ValueError(f"its {name} claims far more text than it holds")
    return json.loads(_read_array(archive, name).tobytes())
