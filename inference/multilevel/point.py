"""MLE, REML and MAP of a regression with its group effects integrated out, and their standard errors."""

import contextlib

import numpy as np
import threadpoolctl

from pgm.core.errors import InputError
from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import PointMethod
from pgm.core.wording import Message

from ..model import Data
from ..result import Result, out_of_iterations
from ..solvers.driver import Run, begin, drive
from ..solvers.quasi_newton import Climb, QuasiNewton, whitening
from .design import Multilevel
from .surface import Point, Surface
from .uncertainty import estimates

_MAX_ITER = 300
_TOL = 1e-6  # a last Newton step then leaves about its square
_ZERO = 2e-4  # standard errors within which a root's entry is 0
_FLAT = 1e-4  # an eigenvalue of the scaled Hessian that differences cannot tell from 0
_STUCK = Message(
    "The optimiser found no better point, though it is not at the optimum. Start it elsewhere with {@init}, or use "
    "{@method='mcmc'}."
)
_THREADED = 2048  # crossed effects, from which BLAS keeps its threads

Entry = tuple[str, int]  # a site, and a position in its flattened value


@np.errstate(all="ignore")  # the line search backs away from an overflow
def fit_marginal(
    model: Multilevel, data: Data, settings: PointMethod, start: Sites, rng: np.random.Generator, reml: bool = False
) -> Result:
    """The best of ``n_init`` optima, with the effects' conditional modes. Its statistics are an ``Uncertainty``.

    The diagnostics list the entries that grow without end under "runaway", and under "flat" those that the data
    cannot tell apart. The caller, who knows their names, says so.
    """
    surface = Surface.of(model, data, settings.name == "map", reml)
    solver = QuasiNewton(surface, min(1.0, float(data.weight.mean())))
    max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
    starts = [start, *(_scattered(surface, start, rng) for _ in range((settings.n_init or 1) - 1))]
    # Between modest dense factors, the idle threads of NumPy's and SciPy's BLAS spin, and take the others' cores.
    is_modest = 0 < surface.marginal.pattern.n_crossed < _THREADED
    blas = threadpoolctl.threadpool_limits(1, "blas") if is_modest else contextlib.nullcontext()
    with blas, progress_bar(settings.progress, None, "Laplace") as bar:
        runs = (drive(solver, begin(solver.init(_first_point(surface, own))), max_iter, tol, bar) for own in starts)
        run = max(runs, key=lambda own: own.state.height)
    state, is_exact = run.state, model.family.least_squares or not data.X.groups
    runaway = _collapsed(surface, state.point) or (_moving(surface, state.point, state.step) if _runs_away(run) else [])
    if not runaway and state.measured is not None and state.left < max(tol, _TOL):
        point, hessian, inside = _finished(surface, state, state.measured)
        problems, flat = [], _flat(surface, point, hessian, inside)
    else:
        point, hessian, inside = state.point, surface.curvature(state.point), np.full(len(state.step), True)
        problems, flat = [] if runaway else [_STUCK if run.stuck else out_of_iterations(max_iter)], []
    values, uncertainty = estimates(model, data.X.groups, surface, point, hessian, inside)
    figures = {"trace": np.array(run.trace), "n_iter": run.n_iter, "runaway": runaway, "flat": flat}
    return Result.point("newton" if is_exact else "laplace", values, problems, **figures).replace(
        statistics=uncertainty
    )


def _first_point(surface: Surface, start: Sites) -> Point:
    position = surface.coordinates.encode(start)
    for inside in (0.0, -3.0, -10.0, -30.0):  # for a value beyond its prior's bound: ever nearer to that bound
        if point := surface.at(np.where(np.isfinite(position), position, inside), None):
            return point
    raise InputError(
        "The data have probability zero at the starting values. Check the data against the model's fixed values and "
        "ranges, or give other starting values with {@init}.",
        cause="no start",
    )


def _scattered(surface: Surface, start: Sites, rng: np.random.Generator) -> Sites:
    """Another start, with other standard deviations and positive auxiliary parameters."""
    coordinates = surface.coordinates
    sites = [term.sd_site for term in coordinates.terms] + [site for site, link in coordinates.scalars if link == "log"]
    return start | {site: start[site] * rng.lognormal(size=np.shape(start[site])) for site in sites}


def _runs_away(run: Run[Climb[Point]]) -> bool:
    """Rounding may end a long step's search before the solver has seen enough of them."""
    return run.state.runs_away or (run.stuck and run.state.reach > 0.3 and run.state.drift == 0)


def _collapsed(surface: Surface, point: Point) -> list[Entry]:
    """The entries of sigma, if it has shrunk until rounding stopped it: some rows are then fitted exactly."""
    density, coordinates = surface.marginal.rows.density, surface.coordinates
    if "sigma" not in density.auxiliary:
        return []
    channel = density.n_outputs + density.auxiliary.index("sigma")
    spreads = [abs(root).max() for root in surface.marginal.stacked_roots(point.parameters)]
    least = max(1e-14 * (surface.unit + abs(coordinates.channels[0].baseline)), 1e-7 * max(spreads, default=0))
    if point.likelihood.mode.channels[channel].min() > np.log(least):
        return []
    own = coordinates.mask(["sigma", "sigma_coef", "sigma_intercept"])
    return _moving(surface, point, point.position * own)


def _moving(surface: Surface, point: Point, step: np.ndarray) -> list[Entry]:
    """The entries that account for a step."""
    sizes = np.array([surface.reach(point, own) for own in np.diag(step)])
    coordinates, moves = surface.coordinates, np.append(sizes > 0.05 * sizes.max(), False)
    found = {site: moves[places] for site, places in coordinates.places.items()}
    for term in coordinates.terms:
        if term.effects_site in found:
            found[term.sd_site] = found.pop(term.effects_site).any(-1)
        found.pop(term.cholesky_site, None)
    return [(site, int(i)) for site, own in found.items() for i in np.flatnonzero(own)]


def _finished(surface: Surface, state: Climb[Point], hessian: np.ndarray) -> tuple[Point, np.ndarray, np.ndarray]:
    """The point after the last step, its curvature, and the coordinates other than roots' entries that are put on 0."""
    coordinates, position = surface.coordinates, state.point.position + state.step
    signed = [site for term in coordinates.terms for site in (term.sd_site, term.effects_site)]
    at_end = coordinates.mask(list(filter(coordinates.is_plain, signed)))
    at_end &= position**2 * abs(hessian.diagonal()) < _ZERO**2
    point = surface.at(np.where(at_end, 0, position), state.point)
    if point is None or point.height < state.height - _TOL - 1e-12 * abs(state.height):
        return state.point, hessian, np.ones_like(at_end)
    if surface.exact.any():
        hessian = np.where(surface.exact & surface.exact[:, None], np.add(*surface.closed_form(point)), hessian)
    return point, hessian, ~at_end


def _flat(surface: Surface, point: Point, hessian: np.ndarray, inside: np.ndarray) -> list[Entry]:
    """The variances and auxiliary parameters along which the likelihood is flat."""
    coordinates = surface.coordinates
    spreads = inside & ~coordinates.mask([site for own in coordinates.channels for site in (own.coef, own.level)])
    axes, eigenvalues = whitening(hessian[np.ix_(spreads, spreads)])
    if coordinates.stated.priors or eigenvalues.min(initial=1) > _FLAT:
        return []
    step = np.zeros(len(hessian))
    step[spreads] = axes[:, 0]
    return _moving(surface, point, step)
