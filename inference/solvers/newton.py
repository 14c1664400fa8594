"""Damped Newton steps on a convex loss that is a sum over rows, with a float64 gradient.

Where a Hessian is costly, it is float32 if that is safe, and is reused if that is. A row's curvature changes by at
most about the factor ``exp`` of the change in its predictor, so the steps' ``reach`` bounds how stale a Hessian is.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from pgm.core.records import Array, namespace

from ..either import evaluate, is_small

_MOST_STALE = 0.25  # the change in any predictor up to which a costly Hessian is reused
_LEAST_PIVOT = 1e-4  # of a scaled Hessian that float32 will do for
_RIDGES = (0.0, *np.logspace(-14, 0, 8))


class Expansion(Protocol):
    """The loss about a position. ``reach`` is the most that the step which led there changed any row's predictor."""

    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> np.ndarray: ...
    @property
    def hessian(self) -> np.ndarray: ...
    @property
    def reach(self) -> float: ...


T = TypeVar("T", bound=Expansion)


class NewtonState(NamedTuple, Generic[T]):
    """``curved`` is the expansion whose Hessian is in use. ``step`` is the next one, which should bring ``gain``."""

    position: np.ndarray
    terms: T
    curved: T
    precision: str
    staleness: float = 0.0
    step: np.ndarray = np.empty(0)
    gain: float = 0.0
    likely_reach: float = np.inf
    settled: bool = False
    idle_steps: int = 0

    @property
    def height(self) -> float:
        return -self.terms.value

    @property
    def left(self) -> float:
        return self.gain if self.settled else np.inf

    @property
    def runs_away(self) -> bool:
        """Steps that gain nothing, yet still shift a predictor, mean that no optimum exists: near one they shrink."""
        return self.idle_steps >= 3


class Newton(NamedTuple, Generic[T]):
    """``expand(position, precision, step)`` is one pass over the rows, with no Hessian if the precision is ``None``.

    Gains count in ``unit``. The loss may have no minimum if it is ``unbounded``.
    """

    expand: Callable[[np.ndarray, str | None, np.ndarray | None], T]
    unit: float
    unbounded: bool
    costly: bool

    def init(self, position: np.ndarray, precision: str, borrowed: T | None = None) -> NewtonState[T]:
        """A ``borrowed`` Hessian serves for the first step."""
        terms = self.expand(position, None if borrowed else precision, None)
        return self._aimed(NewtonState(position, terms, borrowed or terms, precision, np.inf if borrowed else 0), None)

    def step(self, state: NewtonState[T]) -> NewtonState[T] | None:
        if state.runs_away:
            return None
        step, likely_reach = state.step, state.likely_reach
        for _ in range(50):
            trial = self._moved(state, step, likely_reach)
            if trial.terms.value <= state.terms.value + 1e-12 * abs(state.terms.value):
                return self._aimed(trial, state)
            step, likely_reach = step / 2, np.inf
        return None

    def _moved(self, state: NewtonState[T], step: np.ndarray, likely_reach: float) -> NewtonState[T]:
        position = state.position + step
        if self.costly and state.staleness + likely_reach < _MOST_STALE:
            terms = self.expand(position, None, step)
            if (staleness := state.staleness + terms.reach) < _MOST_STALE:
                return NewtonState(position, terms, state.curved, state.precision, staleness)
        terms = self.expand(position, state.precision, step)
        return NewtonState(position, terms, terms, state.precision)

    def _aimed(self, state: NewtonState[T], before: NewtonState[T] | None) -> NewtonState[T]:
        """With its next step."""
        hessian, gradient, reach = state.curved.hessian, state.terms.gradient, state.terms.reach
        rows = gradient if is_small(hessian.size) else jax.device_put(gradient)
        for ridge in _RIDGES:
            step, least_pivot = evaluate(newton_step, rows, hessian, rows, ridge)
            if least_pivot > 0:
                break
        if state.precision == "float32" and (ridge or least_pivot < _LEAST_PIVOT):
            curved = self.expand(state.position, "float64", None)
            return self._aimed(NewtonState(state.position, state.terms, curved, "float64"), before)
        gain = abs(gradient @ step) / 2 / self.unit
        settled = state.staleness < np.inf and (not self.unbounded or (before is not None and reach < 0.1))
        return state._replace(
            step=np.asarray(step),
            gain=gain,
            likely_reach=reach * (gain / before.gain) ** 0.5 if before and before.gain > 0 else np.inf,
            settled=settled,
            idle_steps=before.idle_steps + 1 if before and not settled and gain < 1e-9 else 0,
        )


def newton_step(hessian: Array, gradient: Array, ridge: float) -> tuple[Array, Array]:
    """The step, and the least pivot of the scaled Hessian: small if it is ill-conditioned, and NaN if singular."""
    xp = namespace(hessian, gradient)
    unit = xp.maximum(hessian.diagonal(), 1e-300) ** -0.5
    scaled = unit[:, None] * hessian * unit + ridge * xp.eye(len(unit))
    least_pivot = xp.linalg.cholesky(scaled).diagonal().min(initial=1) ** 2
    return -unit * xp.linalg.solve(scaled, unit * gradient), least_pivot
