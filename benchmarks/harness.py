"""Timing, and the row that each benchmark reports."""

import contextlib
import ctypes
import math
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(os.environ.get("PGM_DATA", Path(__file__).parents[2] / "shared" / "data"))
BENCHMARKS: dict[str, Callable[[], Iterable[Any]]] = {}


class Timing(NamedTuple):
    """``memory`` is the most megabytes that the calls added to the process, their results included."""

    first: float
    warm: float
    value: Any = None
    memory: float = math.nan


class Row(NamedTuple):
    """Against a peer. Costs are seconds, or seconds for each thousand effective draws."""

    workload: str
    peer: str
    peer_cost: float
    ours: Timing
    target: float | None

    table = "peers"

    def cells(self):
        ratio = float(self.peer_cost / self.ours.warm)
        return {
            "Workload": self.workload,
            "Peer": self.peer,
            "Peer, s": f"{self.peer_cost:.3g}",
            "pgm warm, s": f"{self.ours.warm:.3g}",
            "pgm first call, s": f"{self.ours.first:.3g}",
            "Ratio": f"{ratio:.1f}x",
            "First-call ratio": f"{self.peer_cost / self.ours.first:.1f}x",
            "Target": "" if self.target is None else f"{self.target:.3g}x" + ", missed" * (ratio < self.target),
            "Peak MB": megabytes(self.ours.memory),
        }


class Figures(NamedTuple):
    """A row without a peer, for another table of the page."""

    table: str
    figures: dict[str, str]

    def cells(self):
        return self.figures


def benchmark(function):
    """Register a function that gives rows. It runs in a process of its own, so its first calls are cold."""
    BENCHMARKS[function.__name__] = function
    return function


def reading(name):
    """Register a benchmark that reads this reference file, and is skipped without it."""

    def register(function):
        def skipped():
            print(f"{function.__name__} is skipped: there is no {DATA / name}. Set PGM_DATA.", file=sys.stderr)
            return []

        BENCHMARKS[function.__name__] = function if (DATA / name).exists() else skipped
        return function

    return register


def megabytes(value):
    return "" if math.isnan(value) else f"{max(value, 0):,.0f}"


def resident(field="VmRSS"):
    """This process's memory in megabytes, or with "VmHWM" its peak. Only Linux tells."""
    with contextlib.suppress(OSError):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    return math.nan


def settled_memory():
    """The memory in use, after giving back what is free and forgetting the peak."""
    with contextlib.suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return resident()
    return math.nan


def timed(call, repeats=5):
    """The first call's seconds, the median of ``repeats`` more, and the last value."""
    seconds, before = [], settled_memory()
    for _ in range(1 + repeats):
        value = None  # so that two results are never held at once
        time.sleep(0.3)  # BLAS threads spin for a while after a call, and would slow the next one
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], statistics.median(seconds[1:] or seconds), value, resident("VmHWM") - before)


def per_thousand_effective(timing, draws, kind="ess_bulk"):
    """A sampler's timing divided by its smallest ESS. ``draws`` has shape (chain, draw, parameter)."""
    from pgm.io.arviz import chain_statistics

    thousands = chain_statistics(draws)[kind].min() / 1000
    return Timing(timing.first / thousands, timing.warm / thousands, draws, timing.memory)


def assert_same_posterior(ours, theirs):
    """Means agree within five Monte Carlo errors."""
    from pgm.io.arviz import chain_statistics

    error = (chain_statistics(ours)["mcse_mean"] ** 2 + chain_statistics(theirs)["mcse_mean"] ** 2) ** 0.5
    gap = abs(ours.mean((0, 1)) - theirs.mean((0, 1)))
    assert (gap < 5 * error).all(), f"the posteriors differ by {(gap / error).max():.1f} Monte Carlo errors"
