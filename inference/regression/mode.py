"""The point estimate of a generalised linear model, or the direction in which none exists."""

from typing import NamedTuple

import numpy as np

from pgm.core.memory import check_fits
from pgm.core.progress import Bar
from pgm.core.sources import Batch
from pgm.core.wording import Message

from ..result import out_of_iterations
from ..solvers.driver import Run, begin, drive
from ..solvers.lbfgs import ENOUGH, MAX_ITER, lbfgs
from ..solvers.newton import Newton, NewtonState
from ..solvers.quasi_newton import unit_axes
from .earlier_rows import Summary
from .glm import PILOT_ROWS, Glm, Terms

WIDE = 1000  # free weights above which a Hessian costs more than it saves

_NEWTON_ITER, _TOL = 100, 1e-8
_COSTLY = 1e8  # products in a Hessian
# The change in any predictor up to which a reused Hessian may give the standard errors, which are then off by at most
# half of it. A count's curvature follows its predictor in full; a class's does so far less, and in either direction.
_MOST_STALE = {"count": 0.02, "class": 0.1}
_STUCK = "The optimiser found no better point, though it is not at the optimum. Start it nearer, or without init."


class Mode(NamedTuple):
    solver: str
    position: np.ndarray
    hessian: np.ndarray
    trace: np.ndarray  # of the log objective
    problems: list[str]
    summary: Summary
    runaway: np.ndarray | None = None  # a direction in which the likelihood rises without end

    def laplace_basis(self) -> np.ndarray:
        """Rows that take standard normal numbers to the Laplace approximation's deviations from the mode."""
        return unit_axes(self.hessian).T


def find_mode(glm: Glm, start: np.ndarray | None, max_iter: int | None, tol: float | None, bar: Bar) -> Mode:
    """Newton's method; L-BFGS if the problem is wide and its prior guarantees an answer."""
    tol = _TOL if tol is None else tol
    if glm.earlier is not None:  # an estimate from few or narrow rows can be absurd for the next ones
        starts = glm.blank_position(), glm.earlier.weights[glm.free]
        start = min(starts, key=lambda at: np.fmin(glm.terms(at, None).value, np.inf))
    if glm.free.size > WIDE and not glm.prior.flat[1:].any():
        return _limited_memory(glm, glm.blank_position() if start is None else start, max_iter or MAX_ITER, tol, bar)
    check_hessian_fits(glm.free.size)
    max_iter = max_iter or _NEWTON_ITER
    state, trace, _ = run = _newton(glm, start, max_iter, tol, bar)
    done = state.left < (tol or _TOL)
    if state.staleness > _MOST_STALE.get(glm.family.domain, 0) and not state.runs_away:
        state = state._replace(curved=glm.terms(state.position, state.precision))
    return Mode(
        "newton",
        state.position + state.step if done else state.position,
        state.curved.hessian,
        np.array(trace),
        [] if done else [out_of_iterations(max_iter) if run.n_iter == max_iter else _STUCK],
        state.terms.summary.replace(hessian=state.curved.summary.hessian),
        state.step if state.runs_away else None,
    )


def check_hessian_fits(size: int) -> None:
    check_fits(4 * size**2, f"The Hessian of {size} coefficients", Message("Use {@method='map'} with proper priors."))


def _newton(glm: Glm, start: np.ndarray | None, max_iter: int, tol: float, bar: Bar) -> Run[NewtonState[Terms]]:
    """Many rows start from the answer for some of them."""
    weight, size = glm.sample.weight, int(glm.free.sum())
    costly = isinstance(glm.rows, Batch) and len(weight) * size**2 > _COSTLY  # else reading the rows is the cost
    # Tiny weights make every gain tiny.
    newton = Newton(glm.terms, min(1.0, weight.mean()), bool(glm.prior.flat[glm.free[0]].any()), costly)
    # The summary must show exactly that a column which is held at 0 adds nothing.
    precision, borrowed = "float32" if costly and glm.free[:, 1:].all() else "float64", None
    if (
        start is None
        and (some := glm.thinned()) is not None
        and (pilot := _newton(some, None, 15, 1, bar).state).left < 1
    ):
        start, borrowed = pilot.position + pilot.step, pilot.curved if costly else None
    state = newton.init(glm.blank_position() if start is None else start, precision, borrowed)
    if borrowed and not state.gain * newton.unit < 5 * size * weight.sum() / PILOT_ROWS:
        state = newton.init(state.position, precision)  # the step is far longer than the pilot's error explains
    return drive(newton, begin(state), max_iter, tol, bar)


def _limited_memory(glm: Glm, start: np.ndarray, max_iter: int, tol: float, bar: Bar) -> Mode:
    # A firm prior on one coefficient would otherwise set the scale for all.
    unit = (1 + np.einsum("jcc->cj", glm.prior.precision)[glm.free]) ** -0.5

    def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
        terms = glm.terms(unit * z, None)
        return terms.value, unit * terms.gradient

    (z, _, left), trace, _ = run = lbfgs(scaled, start / unit, max_iter, tol, bar)
    problems = [] if left < max(tol, ENOUGH) else [out_of_iterations(max_iter) if run.n_iter >= max_iter else _STUCK]
    return Mode("lbfgs", unit * z, np.empty((0, 0)), np.array(trace), problems, glm.terms(unit * z, "diagonal").summary)
