"""Timing, and the row that each benchmark reports."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

BENCHMARKS: dict[str, Callable[[], list["Row"]]] = {}


class Timing(NamedTuple):
    first: float
    warm: float
    value: Any


class Row(NamedTuple):
    """Costs are seconds, or seconds for each thousand effective draws. ``first`` includes compilation."""

    workload: str
    peer: str
    peer_cost: float
    warm: float
    first: float
    target: float | None


def benchmark(function):
    """Register a function that returns rows. It runs in a process of its own, so its first calls are cold."""
    BENCHMARKS[function.__name__] = function
    return function


def timed(call, repeats=5):
    """The first call's seconds, the median of ``repeats`` more, and the last value."""
    seconds = []
    for _ in range(1 + repeats):
        time.sleep(0.3)  # BLAS threads spin for a while after a call, and would slow the next one
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], statistics.median(seconds[1:] or seconds), value)


def per_thousand_effective(timing, draws):
    """A sampler's timing divided by its smallest bulk ESS. ``draws`` has shape (chain, draw, parameter)."""
    from pgm.io.arviz import chain_statistics

    thousands = chain_statistics(draws)["ess_bulk"].min() / 1000
    return Timing(timing.first / thousands, timing.warm / thousands, draws)


def assert_same_posterior(ours, theirs):
    """Means agree within five Monte Carlo errors."""
    from pgm.io.arviz import chain_statistics

    error = (chain_statistics(ours)["mcse_mean"] ** 2 + chain_statistics(theirs)["mcse_mean"] ** 2) ** 0.5
    gap = abs(ours.mean((0, 1)) - theirs.mean((0, 1)))
    assert (gap < 5 * error).all(), f"the posteriors differ by {(gap / error).max():.1f} Monte Carlo errors"
