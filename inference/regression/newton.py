"""Point estimates of a generalised linear model, and the checks that one exists."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from pgm.core.memory import check_fits

from ..generic.optimize import lbfgs
from ..result import out_of_iterations
from .earlier_rows import Summary
from .glm import NormalPrior, Regression, Terms
from .likelihoods import Gram

WIDE = 1000  # free weights above which a Hessian costs more than it saves

_MAX_ITER, _TOL = 100, 1e-8
_PILOT_ROWS = 16_384
_MOST_STALE = 0.25  # the change in any predictor up to which a costly Hessian is reused
_RIDGES = (0, *np.logspace(-14, 0, 8))
_DEPENDENT = 1e-12  # share of a column's variance left unexplained, below which it adds nothing


class Mode(NamedTuple):
    solver: str
    position: np.ndarray
    hessian: np.ndarray
    trace: list[float]
    problems: list[str]
    summary: Summary
    runaway: np.ndarray | None = None  # a direction in which the likelihood rises without end


def find_mode(problem: Regression, start: np.ndarray | None, max_iter: int | None, tol: float | None, bar: Any) -> Mode:
    """Newton's method; L-BFGS if the problem is wide and its prior guarantees an answer."""
    tol = _TOL if tol is None else tol
    size, blank = problem.free.size, problem.blank_position()
    if problem.earlier is not None:
        # An estimate from few or narrow rows can be absurd for the next ones.
        start = min(
            blank, problem.earlier.weights[problem.free], key=lambda at: np.fmin(problem.terms(at, None).value, np.inf)
        )
    if size > WIDE and not problem.prior.flat[1:].any():
        return _limited_memory(problem, blank if start is None else start, max_iter or 5000, tol, bar)
    check_fits(4 * size**2, f"The Hessian of {size} coefficients", "Use method='map' with proper priors.")
    if start is None and (some := problem.thinned(_PILOT_ROWS)) is not None:
        pilot = newton(some, blank, 15, 1.0, bar)
        if not pilot.problems and pilot.runaway is None:
            return newton(problem, pilot.position, max_iter or _MAX_ITER, tol, bar, pilot)
    return newton(problem, blank if start is None else start, max_iter or _MAX_ITER, tol, bar)


class _Passes:
    """Passes over the rows. Where a Hessian is costly, it is float32 if that is safe, and is reused if that is.

    A row's curvature changes by at most about the factor ``exp`` of the change in its predictor, so the steps'
    ``reach`` bounds how stale a Hessian is.
    """

    def __init__(self, problem: Regression) -> None:
        self.problem, self.costly = problem, len(problem.data.weight) * int(problem.free.sum()) ** 2 > 1e8
        self.costly &= problem.over_all_rows is None  # there, reading the rows is the cost
        # The summary must show exactly that a column which is held at 0 adds nothing.
        self.precision = "float32" if self.costly and problem.free[:, 1:].all() else "float64"
        self.staleness = 0.0

    def first(self, position: np.ndarray, pilot: Mode | None) -> Terms:
        """The pilot's Hessian serves for one step, unless that is far longer than its sampling error explains."""
        if pilot is not None and self.costly:
            terms = self.problem.terms(position, None)._replace(hessian=pilot.hessian)
            gain = terms.gradient @ _solve(terms.hessian, terms.gradient)[0] / 2
            if gain < 5 * len(position) * terms.summary.total / _PILOT_ROWS:
                self.staleness = np.inf
                return terms
        return self.fresh(position)

    def fresh(self, position: np.ndarray, step: np.ndarray | None = None) -> Terms:
        self.staleness = 0.0
        return self.problem.terms(position, self.precision, step)

    def after(self, terms: Terms, position: np.ndarray, step: np.ndarray, likely_reach: float) -> Terms:
        if self.costly and self.staleness + likely_reach < _MOST_STALE:
            trial = self.problem.terms(position + step, None, step)
            self.staleness += trial.reach
            if self.staleness < _MOST_STALE:
                summary = trial.summary.replace(hessian=terms.summary.hessian)
                return trial._replace(hessian=terms.hessian, summary=summary)
        return self.fresh(position + step, step)


def newton(
    problem: Regression, position: np.ndarray, max_iter: int, tol: float, bar: Any, pilot: Mode | None = None
) -> Mode:
    """Damped Newton steps with a float64 gradient.

    Under a flat prior, a step that gains nothing yet still shifts some row's predictor by a whole unit
    means that no optimum exists: near one, the steps shrink with the gain.
    """
    unit = min(1.0, problem.data.weight.mean())  # tiny weights make every gain tiny
    unbounded, passes = problem.prior.flat[problem.free[0]].any(), _Passes(problem)
    terms = passes.first(position, pilot)
    trace, runaway_steps, settled, last_gain = [terms.value], 0, False, 0.0
    while True:
        step, least_pivot = _solve(terms.hessian, -terms.gradient)
        if passes.precision == "float32" and least_pivot < 1e-4:
            passes.precision = "float64"
            terms = passes.fresh(position)._replace(reach=terms.reach)
            continue
        gain = -terms.gradient @ step / 2 / unit
        settled = np.isfinite(passes.staleness) and (not unbounded or (len(trace) > 1 and terms.reach < 0.1))
        runaway_steps = runaway_steps + 1 if not settled and len(trace) > 1 and gain < 1e-9 else 0
        if runaway_steps == 3:
            return Mode("newton", position, terms.hessian, trace, [], terms.summary, runaway=step)
        if (gain < tol and settled) or len(trace) > max_iter:
            break
        likely_reach = terms.reach * (abs(gain) / last_gain) ** 0.5 if last_gain > 0 else np.inf
        for _ in range(50):
            trial = passes.after(terms, position, step, likely_reach)
            if trial.value <= terms.value + 1e-12 * abs(terms.value):
                break
            step, likely_reach = step / 2, np.inf
        position, terms, last_gain = position + step, trial, gain
        trace.append(terms.value)
        bar.update()
    if gain < (tol or _TOL) and settled:
        return Mode("newton", position + step, terms.hessian, trace, [], terms.summary)
    return Mode("newton", position, terms.hessian, trace, [out_of_iterations(max_iter)], terms.summary)


def laplace_basis(mode: Mode) -> np.ndarray:
    """Rows that take standard normal numbers to the Laplace approximation's deviations from the mode."""
    unit = mode.hessian.diagonal() ** -0.5
    eigenvalues, vectors = np.linalg.eigh(unit[:, None] * mode.hessian * unit)
    return (unit[:, None] * vectors / np.sqrt(eigenvalues.clip(min=1e-14))).T


def laplace_draws(mode: Mode, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return mode.position + rng.standard_normal((*shape, len(mode.position))) @ laplace_basis(mode)


def dependent_columns(problem: Regression) -> dict[int, list[int]]:
    """Each column that earlier ones determine, to those columns. Column 0 is the intercept's."""
    free = problem.free[:1]
    columns, size = np.flatnonzero(free), free.shape[1]
    check_fits(4 * size**2, f"The Hessian of {size} coefficients", "Use method='map' with proper priors.")
    whole = problem._replace(likelihood=Gram(), prior=NormalPrior.none(1, size), free=free, earlier=None)
    earlier = 0 if problem.earlier is None else problem.earlier.products()[np.ix_(columns, columns)]
    # Full rank in some rows is full rank in all.
    for rows in filter(None, [whole.thinned(_PILOT_ROWS), whole]):
        gram = rows.terms(np.zeros(len(columns)), "float64").hessian + earlier
        if not (found := _dependencies(gram)):
            break
    return {int(columns[j]): columns[others].tolist() for j, others in found.items()}


def _dependencies(gram: np.ndarray) -> dict[int, np.ndarray]:
    """A Cholesky factorisation in column order that skips each column with nothing left to explain."""
    norms = np.sqrt(gram.diagonal().clip(min=1e-300))
    gram = gram / norms / norms[:, None]
    factor = np.zeros_like(gram)
    kept: list[int] = []
    found = {}
    for j in range(len(gram)):
        column = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > _DEPENDENT:
            factor[j:, j] = column / np.sqrt(column[0])
            kept.append(j)
        else:
            shares = scipy.linalg.solve_triangular(factor[np.ix_(kept, kept)], factor[j, kept], trans=1, lower=True)
            found[j] = np.array(kept, dtype=int)[np.abs(shares) > 1e-5]
    return found


def _solve(hessian: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, float]:
    """``inverse(hessian) @ vector``, and the least pivot after scaling, which is small if ill-conditioned."""
    unit = hessian.diagonal().clip(min=1e-300) ** -0.5
    scaled = unit[:, None] * hessian * unit
    for ridge in _RIDGES:
        factor, failed = scipy.linalg.lapack.dpotrf(scaled + ridge * np.eye(len(unit)), lower=True)
        if not failed:
            break
    least_pivot = 0.0 if ridge else factor.diagonal().min(initial=1) ** 2
    return unit * scipy.linalg.lapack.dpotrs(factor, unit * vector, lower=True)[0], least_pivot


def _limited_memory(problem: Regression, start: np.ndarray, max_iter: int, tol: float, bar: Any) -> Mode:
    # A firm prior on one coefficient would otherwise set the scale for all.
    firmness = np.einsum("jcc->cj", problem.prior.precision)[problem.free]
    unit = (1 + firmness) ** -0.5

    def scaled(z: np.ndarray) -> tuple[float, np.ndarray]:
        terms = problem.terms(unit * z, None)
        return terms.value, unit * terms.gradient

    z, trace, gain = lbfgs(scaled, start / unit, max_iter, tol, bar)
    problems = [] if gain < max(tol, 1e-6) else [out_of_iterations(len(trace))]
    summary = problem.terms(unit * z, "diagonal").summary
    return Mode("lbfgs", unit * z, np.empty((0, 0)), [scaled(start / unit)[0], *trace], problems, summary)
