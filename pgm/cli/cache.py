"""The bound on the kernels that the command keeps between runs."""

import contextlib
from pathlib import Path

MOST_BYTES = 256 * 2**20


def trim(folder: Path, most: int = MOST_BYTES) -> None:
    """Delete the files that were used longest ago, until the rest fit.

    JAX's own bound locks and lists the folder at each write, and fails on entries that were written without it.
    """
    with contextlib.suppress(OSError):  # another run may be trimming too, and the folder may be read-only
        files = {path: path.stat() for path in folder.glob("*-cache")}
        for path in sorted(files, key=lambda path: max(files[path].st_atime, files[path].st_mtime), reverse=True):
            if (most := most - files[path].st_size) < 0:
                path.unlink()
