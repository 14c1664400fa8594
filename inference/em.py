"""Expectation maximisation, for any model: the loop, its stopping rule and its restarts.

A model supplies ``step(values) -> (objective at values, next values)``, one E step and one M step. The
objective is the log likelihood, plus the log prior under MAP. ``values`` may be anything that ``step`` takes.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pgm.core.errors import InputError
from pgm.core.progress import progress_bar
from pgm.core.settings import PointMethod

from .result import Result, out_of_iterations

EMStep = Callable[[Any], tuple[Any, Any]]
Flaws = Callable[[Any], list[str]]  # values to the reasons, if any, why they are no proper estimate

_MAX_ITER, _TOL = 2000, 1e-9
_TRIAL_ITER = 25  # iterations that every start gets
_FINALISTS = 3  # sound runs that are then taken to the end
_ROUNDING = 2e-15  # a relative gain that cannot be told from none


class Ascent(NamedTuple):
    """One run of EM."""

    values: Any
    trace: np.ndarray  # the objective at the start and after each iteration; the last is that of ``values``
    problems: list[str]

    def result(self, solver: str = "em") -> Result:
        """The run as a point estimate, if ``values`` is a dict of site name to array."""
        return Result.point(solver, self.values, self.problems, trace=self.trace, n_iter=len(self.trace) - 1)


def run_em(
    step: EMStep, starts: Iterable[Any], settings: PointMethod, flaws: Flaws = lambda values: []
) -> list[Ascent]:
    """Climb from each start, and return the finished runs, best first.

    Every start gets a short trial, and the most promising go on until ``settings.tol`` or
    ``settings.max_iter`` stops them. A run with flaws ranks below all without, however high it got.
    The caller reads ``n_init`` and ``init``, as only it can make starts.
    """
    max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
    with progress_bar(settings.progress, None, "EM") as bar:
        runs = [_Run(step, start, tol).climb(min(_TRIAL_ITER, max_iter), bar) for start in starts]
        runs = [run for run in runs if np.isfinite(run.trace[-1])]
        if not runs:
            raise InputError(
                "The data have probability zero at every starting value that was tried. Check the data against "
                "the model's fixed values and structural zeros, or give other starting values with init."
            )
        finished: list[tuple[_Run, list[str]]] = []
        for run in sorted(runs, key=lambda run: (bool(flaws(run.values)), -run.trace[-1])):
            # A run that has already stopped costs nothing, so it takes no finalist's place.
            busy = sum(not found and len(other.trace) > _TRIAL_ITER + 1 for other, found in finished)
            if run.stopped or busy < _FINALISTS:
                finished.append((run, run.climb(max_iter, bar).breakdown + flaws(run.values)))
    finished.sort(key=lambda pair: (bool(pair[1]), -pair[0].trace[-1]))
    return [
        Ascent(run.values, np.array(run.trace), found + [out_of_iterations(max_iter)] * run.is_unfinished)
        for run, found in finished
    ]


def left_to_gain(trace: list[float]) -> float:
    """Aitken's estimate, with the last gain. EM converges linearly, so a small gain alone proves little."""
    gain = trace[-1] - trace[-2] if len(trace) > 1 else np.inf
    if gain <= _ROUNDING * abs(trace[-1]):
        return 0.0
    before = trace[-2] - trace[-3] if len(trace) > 2 else 0.0
    return gain / (1 - gain / before) if gain < before else np.inf


class _Run:
    def __init__(self, step: EMStep, values: Any, tol: float) -> None:
        self.step, self.values, self.tol = step, values, tol
        objective, self.following = step(values)
        self.trace = [float(objective)]
        self.breakdown: list[str] = []

    @property
    def stopped(self) -> bool:
        return bool(self.breakdown) or not np.isfinite(self.trace[-1]) or left_to_gain(self.trace) < self.tol

    @property
    def is_unfinished(self) -> bool:
        """With ``tol=0`` every iteration runs, and the default tolerance judges where they led."""
        return not self.breakdown and not left_to_gain(self.trace) < (self.tol or _TOL)

    def climb(self, max_iter: int, bar: Any) -> "_Run":
        while len(self.trace) <= max_iter and not self.stopped:
            objective, following = self.step(self.following)
            if not np.isfinite(objective):
                self.breakdown = [
                    f"EM stopped after {len(self.trace) - 1} iterations, as the next had no finite objective. "
                    "Use method='map' with firmer priors, or a smaller model."
                ]
                break
            self.values, self.following = self.following, following
            self.trace.append(float(objective))
            bar.update()
        return self
