"""Refuse an array that cannot fit before it is allocated."""

import psutil

from .errors import InputError

_SMALL = 2**20  # bytes that are not worth asking the system about, which takes a share of a small fit


def available_bytes() -> int:
    """The machine's memory; on Linux, no more than is left under ``ulimit -v``."""
    total, process = psutil.virtual_memory().total, psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return total if limit < 0 else min(total, max(limit - process.memory_info().vms, 0))


def check_fits(n_values: float, what: str, remedy: str) -> None:
    """Allow one float64 result a third of the memory, since working copies stand beside it."""
    needed = 8 * n_values
    if needed > _SMALL and needed > (allowed := available_bytes() / 3):
        template = "{what} would take {needed:.1f} GB, and {allowed:.1f} GB is the most that fits here. {remedy}"
        raise InputError(template, cause="memory", what=what, needed=needed / 1e9, allowed=allowed / 1e9, remedy=remedy)
