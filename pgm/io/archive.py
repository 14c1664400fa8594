"""The saved-model file: one ``.npz`` of arrays and a JSON document, read without pickle."""

import contextlib
import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from pgm.core.errors import InputError

FORMAT_VERSION = 1
_DOCUMENT = "document"
_MOST_INFLATION = 100  # we store members uncompressed, so this only bounds files from elsewhere

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is complete."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {os.fspath(path)}: its folder does not exist.")
    if target.is_dir():
        raise InputError(f"Cannot write {os.fspath(path)}: it is a folder. Give a file name.")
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


def write_archive(path: PathLike, content: Any, arrays: dict[str, np.ndarray]) -> None:
    document = json.dumps({"format": "pgm", "version": FORMAT_VERSION, "content": content}, allow_nan=False)
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **{_DOCUMENT: np.frombuffer(document.encode(), np.uint8)}, **arrays)


def read_archive(path: PathLike) -> tuple[Any, dict[str, np.ndarray]]:
    """The JSON content and the arrays it refers to."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file)
            document = json.loads(arrays.pop(_DOCUMENT).tobytes())
            version, content = int(document["version"]), document["content"]
        except Exception as error:  # zipfile, zlib, NumPy and json each have errors of their own
            raise InputError(f"{name} is not a saved pgm model, or it is truncated or damaged ({error!r}).") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, and this pgm reads up to {FORMAT_VERSION}. Upgrade pgm."
        )
    return content, arrays


def _read_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Sizes are checked first, because NumPy allocates whatever a header claims."""
    file_size = os.fstat(file.fileno()).st_size
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_INFLATION * file_size:
            raise ValueError("it claims far more data than it holds")
        for member in archive.infolist():
            with archive.open(member) as stream:
                first_version = np.lib.format.read_magic(stream) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
                shape, _, dtype = header(stream)
                if math.prod(shape) * max(dtype.itemsize, 1) > member.file_size:
                    raise ValueError(f"{member.filename} claims more data than it holds")
                stream.seek(0)
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(stream)
    return arrays
