"""Quasi-Newton ascent of an objective whose gradient is exact and whose Hessian is costly.

Long steps use the surface's own rough curvature, and short ones refine it by BFGS. The Hessian is measured only where
nothing seems left to gain. It confirms the optimum, or shows the way off a saddle. No coordinate needs a scale.
"""

from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

_NEAR = 1e-6  # a gain below which the Hessian is measured
_LONG, _SHORT = 0.1, 0.01  # reaches
_RADIUS = 3.0  # the reach that any step may have; after a long step, that many times as much
_MOST_SETBACKS = 4  # steps that had to be cut, after which the rough curvature is trusted no more
_SADDLE = -1e-3  # an eigenvalue of the scaled Hessian that no error of measurement explains


class Point(Protocol):
    @property
    def position(self) -> np.ndarray: ...
    @property
    def height(self) -> float: ...
    @property
    def gradient(self) -> np.ndarray: ...


P = TypeVar("P", bound=Point)


class Surface(Protocol[P]):
    """Curvature is minus the Hessian."""

    def at(self, position: np.ndarray, near: P) -> P | None:
        """``None`` where the objective is not finite."""

    def rough_curvature(self, point: P) -> np.ndarray: ...

    def curvature(self, point: P) -> np.ndarray: ...

    def reach(self, point: P, step: np.ndarray) -> float:
        """The size of a step, such that the curvature changes by about the factor ``exp(reach)``."""


class Climb(NamedTuple, Generic[P]):
    """The next ``step`` should bring ``gain``. ``drift`` is the reach covered since the Hessian was ``measured``."""

    point: P
    metric: np.ndarray
    step: np.ndarray
    gain: float
    reach: float
    radius: float
    measured: np.ndarray | None = None
    drift: float = np.inf
    idle_steps: int = 0
    setbacks: int = 0

    @property
    def height(self) -> float:
        return self.point.height

    @property
    def left(self) -> float:
        return self.gain if max(self.drift, self.reach) < _SHORT else np.inf

    @property
    def runs_away(self) -> bool:
        """Steps that gain nothing, yet stay as long, mean that no optimum exists: near one they shrink."""
        return self.idle_steps >= 4


class QuasiNewton(NamedTuple, Generic[P]):
    """Gains count in ``unit``."""

    surface: Surface[P]
    unit: float = 1.0

    def init(self, point: P) -> Climb[P]:
        return self._aimed(point, self.surface.rough_curvature(point), _RADIUS)

    def step(self, state: Climb[P]) -> Climb[P] | None:
        if state.runs_away:
            return None
        if (found := self._search(state)) is None:
            return None if state.drift == 0 else self._measured(state)
        point, share = found
        reach, metric = share * state.reach, state.metric
        setbacks = state.setbacks + (reach < 0.6 * min(state.reach, state.radius))
        if reach > _LONG:
            metric = (self.surface.rough_curvature if setbacks < _MOST_SETBACKS else self.surface.curvature)(point)
        elif state.gain > _NEAR**2:  # a smaller change of the gradient is mostly rounding
            metric = _updated(metric, share * state.step, state.point.gradient - point.gradient)
        later = self._aimed(point, metric, _RADIUS * max(reach, 1))
        later = later._replace(measured=state.measured, drift=state.drift + reach)
        if later.gain < _NEAR and later.drift >= _SHORT:
            later = self._measured(later)
        is_idle = later.gain < _NEAR and later.reach > max(_SHORT, 0.75 * state.reach)
        return later._replace(idle_steps=state.idle_steps + 1 if is_idle else 0, setbacks=setbacks)

    def _search(self, state: Climb[P]) -> tuple[P, float] | None:
        """A higher point along the step, and the share of the step that leads there."""
        start, share = state.point, min(1.0, state.radius / max(state.reach, 1e-300))
        slope, rounding = start.gradient @ state.step, 1e-13 * abs(start.height) + 1e-10 * self.unit
        for _ in range(20):
            point = self.surface.at(start.position + share * state.step, start)
            rise = -np.inf if point is None else point.height - start.height
            if point is not None and rise >= 0.05 * share * slope - rounding:
                return point, share
            share *= np.clip(share * slope / (2 * (share * slope - rise)), 0.2, 0.5)
            if state.gain * share < 1e-10:
                break
        return None

    def _aimed(self, point: P, metric: np.ndarray, radius: float) -> Climb[P]:
        axes = whitening(metric)[0]
        slope = point.gradient @ axes
        step, gain = axes @ slope, slope @ slope / 2 / self.unit
        return Climb(point, metric, step, gain, self.surface.reach(point, step), radius)

    def _measured(self, state: Climb[P]) -> Climb[P]:
        point, hessian = state.point, self.surface.curvature(state.point)
        state = self._aimed(point, hessian, state.radius)._replace(measured=hessian, drift=0.0)
        axes, eigenvalues = whitening(hessian)
        if eigenvalues.min(initial=0) < _SADDLE:
            step = axes[:, 0] * np.copysign(self.unit**0.5, point.gradient @ axes[:, 0])
            escape = state._replace(step=step, gain=0.5, reach=self.surface.reach(point, step))
            if (found := self._search(escape)) and found[0].height > point.height + _NEAR * self.unit:
                return self.init(found[0])
        return state


def whitening(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes along which the curvature is 1 or -1, and its eigenvalues once its diagonal is scaled to that size."""
    scale = np.abs(curvature.diagonal()).clip(min=1e-300) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(scale[:, None] * curvature * scale)
    return scale[:, None] * vectors / np.sqrt(np.abs(eigenvalues).clip(min=1e-15)), eigenvalues


def unit_axes(curvature: np.ndarray) -> np.ndarray:
    """``whitening``'s axes, where only rounding can make the curvature negative."""
    scale = np.where(curvature.diagonal() > 0, curvature.diagonal(), 1) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(scale[:, None] * curvature * scale)
    return scale[:, None] * vectors / np.sqrt(eigenvalues.clip(min=1e-14))


def absolute(curvature: np.ndarray) -> np.ndarray:
    """With every negative direction turned round."""
    axes, eigenvalues = whitening(curvature)
    falling = curvature @ axes[:, eigenvalues < -1e-15]
    return curvature + 2 * falling @ falling.T


def _updated(metric: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS, damped as by Powell so that the metric stays positive definite."""
    metric = absolute(metric)
    expected = metric @ step
    bend, found = step @ expected, step @ change
    if not bend > 0:
        return metric
    if found < 0.2 * bend:
        change = expected + (change - expected) * 0.8 * bend / (bend - found)
    return metric - np.outer(expected, expected / bend) + np.outer(change, change / (step @ change))
