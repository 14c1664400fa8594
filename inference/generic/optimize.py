"""Generic MLE and MAP: L-BFGS in coordinates whitened by the Hessian, so that units do not matter."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgm.core.errors import listing
from pgm.core.progress import Bar, progress_bar
from pgm.core.records import Sites
from pgm.core.settings import PointMethod
from pgm.core.wording import Message

from ..model import Data, Model
from ..result import Result, out_of_iterations
from ..solvers.driver import Run
from ..solvers.frame import Frame
from ..solvers.lbfgs import ENOUGH, MAX_ITER, Point, lbfgs
from .kinks import Descended, Rounded, rounded, sharpen, snapped
from .objective import Objective

Starts = Callable[[int], Sites]  # attempt or chain number to starting values; other sites start at random

_DENSE_LIMIT = 500  # parameters up to which the whole Hessian is used
_DIAGONAL_LIMIT = 5000
_TOL = 1e-10
_ROUNDING_TOL = 1e-8  # what the rounding of kinks may be worth
_STUCK = Message(
    "The optimiser stopped where the gradient is not zero. The optimum may not exist, or lie where the "
    "density jumps. Use continuous, proper priors, or {@method='mcmc'}."
)


class Optimum(NamedTuple):
    objective: Objective  # which gives the sites there
    frame: Frame  # centred on the optimum, and whitened there
    trace: list[float]  # the log density at the start and after each iteration
    problems: list[str]

    def result(self) -> Result:
        values = self.objective.sites(np.asarray(self.frame.origin), size=1)
        return Result.point("lbfgs", values, self.problems, trace=np.array(self.trace), n_iter=len(self.trace) - 1)


def minimize(objective: Objective, position: np.ndarray, max_iter: int, tol: float, bar: Bar) -> Optimum:
    """Whiten at the current point, run L-BFGS there, and repeat until Newton's step gains nothing.

    L-BFGS stalls at a kink that has not been rounded. Coordinates that rest in one are then held still
    for as long as it holds them, and the others go on.
    """
    free = objective.free()
    dense, held = len(free) <= _DENSE_LIMIT, np.zeros_like(free)
    trace = [-objective.value_and_grad(position)[0]]
    stalled, estimate = False, np.inf
    while True:
        frame, flat = _whiten(objective, position, free & ~held)
        slope = frame.gradient(objective.value_and_grad(position)[1])
        gain = slope @ slope / 2 if dense else estimate
        if len(trace) > max_iter:
            break
        if gain < tol or stalled:
            smooth = gain < max(tol, ENOUGH) and not held.any()
            kinked = held if smooth else _in_kinks(objective, position, free)
            if (kinked != held).any():
                held, stalled, estimate = kinked, False, np.inf
                continue
            if tol > 0:
                break
        run = _run_in(frame, objective, max_iter + 1 - len(trace), tol, bar)
        position, stalled, estimate = frame.position(run.state.position), run.stuck, run.state.left
        trace += run.trace[1:] or trace[-1:]

    problems: list[str] = []
    if not gain < max(tol, ENOUGH):
        sites = _jumping(objective, position, frame.position(-slope / np.linalg.norm(slope)) - position)
        problems = [_at_kink(sites) if sites else out_of_iterations(max_iter) if len(trace) > max_iter else _STUCK]
    elif sites := _tied_by_kinks(objective, position, held):
        problems = [_at_kink(sites)]
    elif dense:
        step = frame.position(-slope) - position
        problems = _defects(objective, position, step, flat)
        if not problems and objective.value_and_grad(position + step)[0] <= ENOUGH - trace[-1]:
            position = position + step  # Newton's step sees past the line search's rounding
    basis = _whiten(objective, position, free)[0].basis if held.any() else frame.basis
    return Optimum(objective, Frame(position, basis), trace, problems)


def find_optimum(model: Model, data: Data, settings: PointMethod, starts: Starts, rng: np.random.Generator) -> Optimum:
    """The best of ``n_init`` local optima of the program."""
    objective = Objective.of(model, data, settings.name)
    max_iter, tol = settings.max_iter or MAX_ITER, _TOL if settings.tol is None else settings.tol
    with progress_bar(settings.progress, None, "L-BFGS") as bar:
        optima = [
            _through_kinks(objective, objective.start(starts(attempt), rng), max_iter, tol, bar)
            for attempt in range(settings.n_init or 1)
        ]
    return min(optima, key=lambda optimum: (bool(optimum.problems), -optimum.trace[-1]))


def laplace_frames(objective: Objective, starts: list[Sites], rng: np.random.Generator) -> list[Frame]:
    """For each start, coordinates in which the posterior near its mode is about standard normal."""
    frames: list[Frame] = []
    known: dict[bytes, Frame] = {}
    free = objective.free()
    for values in starts:
        start = objective.start(values, rng)
        if start.tobytes() not in known:
            optimum = minimize(objective, start, 300, 1e-4, progress_bar(False, None, ""))
            frame = optimum.frame
            # Hierarchical models often have no mode, and the search for one ends in a funnel.
            if optimum.problems and values:
                frame = _whiten(objective, start, free)[0]
            elif optimum.problems:
                frame = Frame(start, np.diag(free * 1.0) if frame.basis.ndim == 2 else free * 1.0)
            known[start.tobytes()] = frame
        frames.append(known[start.tobytes()])
    return frames


def _through_kinks(objective: Objective, position: np.ndarray, max_iter: int, tol: float, bar: Bar) -> Optimum:
    """``minimize``, once any kinks are rounded so finely that it does not matter."""
    if (smooth := rounded(objective, position)) is None:
        return minimize(objective, position, max_iter, tol, bar)
    first, descend = -smooth.value_and_grad(position)[0], functools.partial(_descend, bar=bar)
    smooth, (position, trace, finished) = sharpen(smooth, position, descend, max_iter, max(tol, _ROUNDING_TOL))
    last = minimize(smooth, position, max_iter - len(trace), tol, bar)
    trace, problems = [first, *trace, *last.trace[1:]], last.problems
    if len(trace) > max_iter and (problems or not finished):
        problems = [out_of_iterations(max_iter)]
    elif not (finished or problems):
        problems = [_at_kink(list(smooth.pull))]
    final = smooth if not finished else snapped(smooth, np.asarray(last.frame.origin))
    return Optimum(final, last.frame, trace, problems)


def _descend(objective: Rounded, position: np.ndarray, max_iter: int, bar: Bar) -> Descended:
    """``minimize`` without its verdict, which takes another Hessian."""
    trace: list[float] = []
    while len(trace) < max_iter:
        frame = _whiten(objective, position, objective.free())[0]
        run = _run_in(frame, objective, max_iter - len(trace), _TOL / 1e4, bar)
        position = frame.position(run.state.position)
        trace += run.trace[1:]
        if run.stuck or run.state.left < _TOL:
            return Descended(position, trace, True)
    return Descended(position, trace, False)


def _run_in(frame: Frame, objective: Objective, max_iter: int, tol: float, bar: Bar) -> Run[Point]:
    """L-BFGS for as long as the frame is likely to suit."""

    def whitened(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective.value_and_grad(frame.position(z))
        return value, frame.gradient(gradient)

    budget = min(max_iter, 30 if frame.basis.ndim == 2 else 1000)
    return lbfgs(whitened, np.zeros(len(frame.origin)), budget, tol / 100, bar)


def _whiten(objective: Objective, position: np.ndarray, free: np.ndarray) -> tuple[Frame, np.ndarray]:
    """Coordinates of unit curvature, and a direction in which the objective is flat (else zeros)."""
    size, moving = len(free), np.flatnonzero(free)
    if size > _DIAGONAL_LIMIT:
        return Frame(position, free * 1.0), np.zeros(size)
    columns = objective.hessian_columns(position, moving)
    if size > _DENSE_LIMIT:
        diagonal = np.ones(size)
        diagonal[moving] = [column[i] for i, column in zip(moving, columns, strict=True)]
        return Frame(position, free * _inverse_root(diagonal)), np.zeros(size)
    hessian = np.array([column[moving] for column in columns]).reshape(len(moving), len(moving))
    hessian[~np.isfinite(hessian)] = 0
    unit = _inverse_root(hessian.diagonal())
    eigenvalues, vectors = np.linalg.eigh(unit[:, None] * hessian * unit)
    basis = np.zeros((size, size))
    sizes = np.where(np.abs(eigenvalues) > 1e-14, np.abs(eigenvalues), 1)
    basis[np.ix_(moving, moving)] = unit[:, None] * vectors / np.sqrt(sizes)
    flat = np.zeros(size)
    flat[moving] = unit * vectors[:, eigenvalues < 1e-13].sum(1)
    return Frame(position, basis), flat / (np.abs(flat).max() or 1)


def _in_kinks(objective: Objective, position: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The coordinates along which the slope jumps from falling to rising at this point."""
    kinked = np.zeros_like(free)
    for i in np.flatnonzero(free) if len(free) <= _DIAGONAL_LIMIT else ():
        axis = np.eye(1, len(free), int(i))[0]
        unit = _inverse_root(objective.curvature_along(position, axis)[i])
        before, after = (objective.value_and_grad(position + side * unit * axis)[1][i] for side in (-1e-7, 1e-7))
        kinked[i] = before < 0 < after and (after - before) * unit > 1e-5
    return kinked


def _tied_by_kinks(objective: Objective, position: np.ndarray, held: np.ndarray) -> list[str]:
    """The sites of a kink that several coordinates share. None gains by moving alone, but together they may."""
    for i in np.flatnonzero(held):
        axis = np.eye(1, len(held), int(i))[0]
        jumps = _jumps(objective, position, axis * _inverse_root(objective.curvature_along(position, axis)[i]))
        if jumps.sum() > 1:
            return _sites_of(objective, jumps)
    return []


def _jumping(objective: Objective, position: np.ndarray, direction: np.ndarray) -> list[str]:
    return _sites_of(objective, _jumps(objective, position, direction))


def _jumps(objective: Objective, position: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The coordinates whose slope changes as much over a very short step as over one a hundred times as long."""

    def change(length: float) -> tuple[np.ndarray, np.ndarray]:
        before, after = (objective.value_and_grad(position + side * length * direction) for side in (-1, 1))
        return abs(after[1] - before[1]) * np.isfinite(before[0] + after[0]), abs(before[1])

    (short, size), (long, _) = change(1e-6), change(1e-4)
    return (short > long / 2) & (short > 1e-4 * size) & (short > 1e-8 * short.max())


def _sites_of(objective: Objective, coordinates: np.ndarray) -> list[str]:
    return [name for name, own in objective.split(coordinates).items() if own.any()]


def _at_kink(sites: list[str]) -> Message:
    return Message(
        "The optimiser stopped at a kink of the density in {sites}, perhaps short of the optimum. It follows the kinks "
        "of Laplace distributions, but not all that abs, maximum or relu make. State a penalty as a Laplace site, use "
        "a smooth function, or use {@method='mcmc'}.",
        sites=listing(sites),
    )


def _inverse_root(curvature: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(curvature) & (np.abs(curvature) > 1e-200), np.abs(curvature), 1) ** -0.5


def _defects(objective: Objective, position: np.ndarray, step: np.ndarray, flat: np.ndarray) -> list[str]:
    """Why a point with nothing left to gain may still be no estimate."""

    def moved_by(shift: np.ndarray) -> list[str]:
        """A site that has reached a bound stays there, however far its coordinate goes on."""
        now, later = objective.sites(position, size=1), objective.sites(position + shift, size=1)
        return [name for name in now if not np.allclose(now[name], later[name], rtol=0, atol=1e-6)]

    here, further = (step @ objective.curvature_along(at, step) for at in (position, position + 8 * step))
    if further < here / 2 and (sites := moved_by(8 * step)):
        return [f"No optimum exists: {listing(sites)} can grow without end. Use MAP with proper priors."]
    if isinstance(objective, Rounded) and flat.any() and (sites := moved_by(flat)):
        return [
            f"The optimum is not unique: the objective is flat along {listing(sites)}. Between its kinks a Laplace "
            "distribution has no curvature, so it cannot choose among collinear columns, or between two middle values."
        ]
    if flat.any() and (sites := moved_by(flat)):
        return [
            f"The optimum is not unique, or does not exist: the objective is flat along {listing(sites)}. Use "
            "MAP with proper priors, fix a site, or centre the columns."
        ]
    return []
