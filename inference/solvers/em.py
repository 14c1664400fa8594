"""Expectation maximisation, for any model: its step, its stopping rule and its restarts."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pgm.core.errors import InputError
from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import PointMethod
from pgm.core.wording import Message

from ..result import Result, out_of_iterations
from .driver import Run, begin, drive

Expected = TypeVar("Expected")

_MAX_ITER, _TOL = 2000, 1e-9
_TRIAL_ITER = 25  # iterations that every start gets
_FINALISTS = 3  # sound runs that are then taken to the end
_ROUNDING = 2e-15  # a relative gain that cannot be told from none


class EMState(NamedTuple, Generic[Expected]):
    values: Sites
    expected: Expected  # the E step at these values
    height: float
    gain: float = np.inf
    left: float = np.inf


class EM(NamedTuple, Generic[Expected]):
    """``expect`` gives the log objective and the expected statistics, from which ``maximize`` takes the next values.

    The objective is the log likelihood, plus the log prior under MAP.
    """

    expect: Callable[[Sites], tuple[float, Expected]]
    maximize: Callable[[Sites, Expected], Sites]

    def init(self, values: Sites) -> EMState[Expected]:
        height, expected = self.expect(values)
        return EMState(values, expected, float(height))

    def step(self, state: EMState[Expected]) -> EMState[Expected] | None:
        following = self.init(self.maximize(state.values, state.expected))
        if not np.isfinite(gain := following.height - state.height):
            return None
        # Aitken's estimate. EM converges linearly, so a small gain alone proves little.
        left = gain / (1 - gain / state.gain) if 0 < gain < state.gain < np.inf else np.inf
        return following._replace(gain=gain, left=0.0 if gain <= _ROUNDING * abs(following.height) else left)


class Ascent(NamedTuple, Generic[Expected]):
    """One finished run."""

    values: Sites
    expected: Expected
    trace: np.ndarray
    problems: list[str]

    def result(self) -> Result:
        return Result.point("em", self.values, self.problems, trace=self.trace, n_iter=len(self.trace) - 1)


def run_em(
    em: EM[Expected],
    starts: Iterable[Sites],
    settings: PointMethod,
    flaws: Callable[[Sites, Expected], list[str]] = lambda values, expected: [],
    search: Callable[[list[EMState[Expected]]], list[Sites]] = lambda trials: [],
) -> list[Ascent[Expected]]:
    """Climb from each start, and return the finished runs, best first.

    Every start gets a short trial, and the most promising go on until ``settings.tol`` or ``settings.max_iter``
    stops them. A run with ``flaws``, the reasons why it is no proper estimate, ranks below all without.
    ``search`` sees where the trials ended, and may give better starts to take their place.
    """
    max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol

    def faults(run: Run[EMState[Expected]]) -> list[str]:
        return [_breakdown(run.n_iter)] * run.stuck + flaws(run.state.values, run.state.expected)

    def trials(starts: Iterable[Sites]) -> list[Run[EMState[Expected]]]:
        runs = [drive(em, begin(em.init(start)), min(_TRIAL_ITER, max_iter), tol, bar) for start in starts]
        return sorted(
            (run for run in runs if np.isfinite(run.state.height)),
            key=lambda run: (bool(faults(run)), -run.state.height),
        )

    with progress_bar(settings.progress, None, "EM") as bar:
        if not (runs := trials(starts)):
            raise InputError(
                "The data have probability zero at every starting value that was tried. Check the data against "
                "the model's fixed values and structural zeros, or give other starting values with init."
            )
        finished: list[tuple[Run[EMState[Expected]], list[str]]] = []
        for run in trials(search([run.state for run in runs])) or runs:
            # A run that has already stopped costs nothing, so it takes no finalist's place.
            busy = sum(not found and other.n_iter > _TRIAL_ITER for other, found in finished)
            if run.has_stopped(tol) or busy < _FINALISTS:
                run = drive(em, run, max_iter, tol, bar)
                finished.append((run, faults(run)))
    finished.sort(key=lambda pair: (bool(pair[1]), -pair[0].state.height))
    # With tol=0 every iteration runs, and the default tolerance judges where they led.
    return [
        Ascent(*run.state[:2], np.array(run.trace), found + [out_of_iterations(max_iter)] * unfinished)
        for run, found in finished
        for unfinished in [not run.has_stopped(tol or _TOL)]
    ]


def _breakdown(n_iter: int) -> str:
    return Message(
        "EM stopped after {n_iter} iterations, as the next had no finite objective. Use {@method='map'} with firmer "
        "priors, or a smaller model.",
        n_iter=n_iter,
    )
