"""Refuse an array that cannot fit before it is allocated."""

import os
import sys

from .errors import InputError


def available_bytes() -> int:
    """The machine's memory, or the process's address-space limit if that is lower."""
    if sys.platform == "win32":
        return 16 * 2**30
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)


def check_fits(n_values: float, what: str, remedy: str) -> None:
    """Allow one float64 result a third of the memory, since working copies stand beside it."""
    needed, allowed = 8 * n_values, available_bytes() / 3
    if needed > allowed:
        raise InputError(
            f"{what} would take {needed / 1e9:.1f} GB, and {allowed / 1e9:.1f} GB is the most that fits here. {remedy}"
        )
