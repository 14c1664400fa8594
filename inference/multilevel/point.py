"""MLE, REML and MAP of a regression with its group effects integrated out, and their standard errors."""

from typing import NamedTuple

import numpy as np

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

_MAX_ITER, _TOL = 300, 1e-9
_ENOUGH = 1e-6  # a gain this small counts as converged once rounding stops the line search
_ZERO = 2e-4  # standard errors within which a root's entry is 0
_FLAT = 1e-4  # an eigenvalue of the scaled Hessian that differences cannot tell from 0
_STUCK = Message(
    "The optimiser found no better point, though it is not at the optimum. Start it elsewhere with {@init}, or use "
    "{@method='mcmc'}."
)

Entry = tuple[str, int]  # a site, and a position in its flattened value


class Uncertainty(NamedTuple):
    """What a point fit knows beside its estimate.

    ``covariance`` is over all entries of the ``sites``, flattened in that order. It is 0 for an entry that was held,
    and NaN for one at the end of its range. ``effect_variances`` holds each level's covariance given the
    estimates, shape (..., levels, q, q).
    """

    log_likelihood: float
    n_parameters: int
    sites: dict[str, tuple[int, ...]]
    covariance: np.ndarray
    effect_variances: Sites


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
    with progress_bar(settings.progress, None, "Laplace") as bar:
        runs = (drive(solver, begin(solver.init(_first_point(surface, own))), max_iter, tol, bar) for own in starts)
        run = max(runs, key=lambda own: own.state.height)
    state, trace, _ = run
    has_converged = bool(state.left < max(tol, _ENOUGH))
    runaway = _moving(surface, state.point, state.step) if not has_converged and _runs_away(run) else []
    problems = [] if has_converged or runaway else [_STUCK if run.stuck else out_of_iterations(max_iter)]
    hessian = state.measured if has_converged and state.measured is not None else surface.curvature(state.point)
    point, at_end = _finished(surface, state, hessian) if has_converged else (state.point, np.zeros(len(hessian), bool))
    covariance, flat = _covariance(surface, point, hessian, ~at_end, model.family.least_squares)
    modes, variances = _effects(model, data, surface, point)
    shapes = {site: prior.shape() for site, prior in model.priors.items()}
    uncertainty = Uncertainty(
        point.likelihood.value, len(hessian), shapes, _of_sites(surface, point, covariance, shapes), variances
    )
    values = {site: point.decoded.sites[site] for site in shapes if site not in model.fixed} | modes
    figures = {"trace": np.array(trace), "n_iter": run.n_iter, "runaway": runaway, "flat": flat * has_converged}
    is_exact = model.family.least_squares or not data.X.groups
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


def _finished(surface: Surface, state: Climb[Point], hessian: np.ndarray) -> tuple[Point, np.ndarray]:
    """The point after the last step, and the entries of roots that are put on 0 there."""
    coordinates, position = surface.coordinates, state.point.position + state.step
    signed = [site for term in coordinates.terms for site in (term.sd_site, term.effects_site)]
    at_end = coordinates.mask(list(filter(coordinates.is_plain, signed)))
    at_end &= position**2 * abs(hessian.diagonal()) < _ZERO**2
    point = surface.at(np.where(at_end, 0, position), state.point)
    if point is None or point.height < state.height - _ENOUGH - 1e-12 * abs(state.height):
        return state.point, np.zeros_like(at_end)
    return point, at_end & (hessian.diagonal() >= 0)


def _covariance(
    surface: Surface, point: Point, hessian: np.ndarray, inside: np.ndarray, is_gaussian: bool
) -> tuple[np.ndarray, list[Entry]]:
    """Of the coordinates, and the entries along which the objective is flat."""
    coordinates, exact = surface.coordinates, np.ix_(surface.exact, surface.exact)
    if surface.exact.any():
        hessian = hessian.copy()
        hessian[exact] = np.add(*surface.closed_form(point))[exact]
    covariance = _inverse(hessian, inside)
    linear = coordinates.mask([site for own in coordinates.channels for site in (own.coef, own.level)])
    if is_gaussian and coordinates.terms:  # as in lme4, the coefficients hold the other parameters at their estimates
        own = coordinates.mask(["coef", "intercept"])
        covariance = np.where(own | own[:, None], _inverse(hessian, own), covariance)
    spreads = inside & ~linear
    axes, eigenvalues = whitening(hessian[np.ix_(spreads, spreads)])
    if coordinates.stated.priors or eigenvalues.min(initial=1) > _FLAT:
        return covariance, []
    step = np.zeros(len(hessian))
    step[spreads] = axes[:, 0]
    return covariance, _moving(surface, point, step)


def _inverse(hessian: np.ndarray, kept: np.ndarray) -> np.ndarray:
    axes, inverse = whitening(hessian[np.ix_(kept, kept)])[0], np.zeros_like(hessian)
    inverse[np.ix_(kept, kept)] = axes @ axes.T
    return inverse


def _of_sites(surface: Surface, point: Point, covariance: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> np.ndarray:
    """By the delta method, which does not hold for a variance of 0 or for singular correlations."""
    coordinates, sites, slopes = surface.coordinates, point.decoded.sites, dict(point.derivatives.sites)
    for term in coordinates.terms:
        sd, cholesky = term.sd_site, term.cholesky_site
        is_zero = sites[sd] == 0
        is_estimated = term.effects_site in coordinates.places or coordinates.places.get(sd, -1) >= 0
        slopes[sd] = np.where((is_zero & is_estimated)[..., None], np.nan, slopes[sd])
        if term.effects_site in coordinates.places:
            is_singular = (is_zero | (sites[cholesky].diagonal(0, -2, -1) < 1e-12)).any(-1)
            slopes[cholesky] = np.where(is_singular[..., None, None, None], np.nan, slopes[cholesky])
    jacobian = np.concatenate([slopes[site].reshape(sites[site].size, len(covariance)) for site in shapes])
    return jacobian @ covariance @ jacobian.T


def _effects(model: Multilevel, data: Data, surface: Surface, point: Point) -> tuple[Sites, Sites]:
    """The conditional modes and variances in the user's units. A level without rows keeps those of the population."""
    modes: Sites = {}
    variances: Sites = {}
    for s, (term, root) in enumerate(zip(data.X.groups, surface.marginal.stacked_roots(point.parameters), strict=True)):
        root, has_rows = surface.coordinates.bases[s] @ root, np.bincount(term.index, minlength=term.n_levels) > 0
        mode = np.zeros((len(root), term.n_levels, term.width))
        variance = np.broadcast_to(np.eye(term.width), (*mode.shape, term.width)).copy()
        mode[:, has_rows] = point.likelihood.mode.effects[s].reshape(-1, *root.shape[:2]).swapaxes(0, 1)
        blocks = point.likelihood.variances[s].reshape(-1, *root.shape[:2], *root.shape[:2])
        variance[:, has_rows] = np.einsum("lkakb->klab", blocks)
        output = slice(None) if model.outputs else 0
        modes[term.effects_site] = (mode @ root.mT)[output]
        variances[term.effects_site] = (root[:, None] @ variance @ root.mT[:, None])[output]
    return modes, variances
