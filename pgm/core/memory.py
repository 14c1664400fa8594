"""Refuse an array that cannot fit before it is allocated."""

import contextlib
import functools
import os
import sys
from pathlib import Path

from .errors import InputError


def available_bytes() -> int:
    """The machine's memory, or less under a container's cap or a limit on the address space."""
    if sys.platform == "win32":
        return 16 * 2**30
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    caps = [page * os.sysconf("SC_PHYS_PAGES"), *control_group_caps(Path("/"))]
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        with contextlib.suppress(OSError):  # libraries and thread stacks take gigabytes of addresses
            limit -= page * int(Path("/proc/self/statm").read_text().split()[0])
        caps.append(max(limit, 0))
    return min(caps)


@functools.cache
def control_group_caps(root: Path) -> tuple[int, ...]:
    """What Docker, Kubernetes or Slurm allow this process and the groups above it, under cgroups 1 or 2."""
    caps = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            for level in (Path(group), *Path(group).parents) if controllers == folder else ():
                with contextlib.suppress(OSError, ValueError):  # an outer group is hidden, or its cap is "max"
                    caps.append(int((root / "sys/fs/cgroup" / folder / level.relative_to("/") / name).read_text()))
    return tuple(caps)


def check_fits(n_values: float, what: str, remedy: str) -> None:
    """Allow one float64 result a third of the memory, since working copies stand beside it."""
    needed, allowed = 8 * n_values, available_bytes() / 3
    if needed > allowed:
        raise InputError(
            f"{what} would take {needed / 1e9:.1f} GB, and {allowed / 1e9:.1f} GB is the most that fits here. {remedy}"
        )
