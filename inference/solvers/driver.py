"""The loop of every optimiser: its stopping rule, its trace and its progress bar."""

from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from pgm.core.progress import Bar


class Progress(Protocol):
    """What the loop reads of an optimiser's state."""

    @property
    def height(self) -> float:
        """The log objective."""

    @property
    def left(self) -> float:
        """An estimate of what is still to be gained."""


State = TypeVar("State", bound=Progress)


class Optimiser(Protocol[State]):
    def step(self, state: State) -> State | None:
        """The next state, or ``None`` if no step can be taken."""


class Run(NamedTuple, Generic[State]):
    """``trace`` holds the objective at the start and after each iteration; the last is that of ``state``."""

    state: State
    trace: tuple[float, ...]
    stuck: bool = False

    @property
    def n_iter(self) -> int:
        return len(self.trace) - 1

    def has_stopped(self, tol: float) -> bool:
        return self.stuck or not np.isfinite(self.state.height) or self.state.left < tol


def begin(state: State) -> Run[State]:
    return Run(state, (state.height,))


def drive(optimiser: Optimiser[State], run: Run[State], max_iter: int, tol: float, bar: Bar) -> Run[State]:
    """The run after further steps, up to ``max_iter`` in all. A ``tol`` of 0 takes every one."""
    while run.n_iter < max_iter and not run.has_stopped(tol):
        state = optimiser.step(run.state)
        run = run._replace(stuck=True) if state is None else Run(state, (*run.trace, state.height))
        bar.update()
    return run
