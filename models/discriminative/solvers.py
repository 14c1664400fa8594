"""Which solver takes a regression: Newton's method, HMC from its mode, or the generic ones."""

import numpy as np

from pgm.core.distributions import CenteredIntercept
from pgm.core.priors import is_flat
from pgm.core.progress import progress_bar
from pgm.core.settings import MCMC, MLE, PointMethod
from pgm.inference import WIDE, Mode, Result, find_mode, judge_chains, sample_glm

from ..shared.definition import Definition, Problem
from ..shared.design import densified
from .features import Scales, named
from .standard_form import WEIGHTS, StandardForm
from .verdicts import no_estimate

_FAR = 1e3  # standard deviations between a column and 0


def solve_from_mode(form: StandardForm, rng: np.random.Generator) -> Result:
    problem, glm, settings = form.problem, form.glm, form.problem.settings
    if form.has_auxiliary or not glm.free.any():
        return solve_generically(problem, rng)
    if WEIGHTS & problem.model.fixed.keys() == {"intercept"} and form.is_unpenalized:
        # An offset does not change whether there is an optimum, so Newton's method can still refuse.
        mode_of(form._replace(problem=problem.replace(init={})), MLE(progress=False))
    fast = problem.may_use_fast_path and (isinstance(settings, PointMethod) or glm.free.size <= WIDE)
    if not form.is_normal or not (fast or form.is_unpenalized):
        return solve_generically(problem, rng)
    if fast and isinstance(settings, PointMethod):
        return point_result(form, mode_of(form, settings))
    mode = mode_of(form, MLE(progress=settings.progress))
    if not fast or mode.problems:
        return solve_generically(problem, rng)
    assert isinstance(settings, MCMC)
    positions, stats = sample_glm(glm, mode, settings, rng)
    result = judge_chains(Result.of("hmc", form.sites(positions)).replace(sample_stats=stats), problem.model)
    # A short run fails the checks whatever the sampler, so only a poor one is worth replacing.
    poor = settings.num_samples >= 500 or stats["diverging"].any() or stats["acceptance_rate"].mean() < 0.6
    if result.diagnostics["problems"] and poor:
        return solve_generically(problem, rng).saying(notes=["Preconditioned HMC mixed poorly, so NUTS ran instead."])
    return result


def mode_of(form: StandardForm, settings: PointMethod) -> Mode:
    """It refuses a problem that has none."""
    problem = form.problem
    start = form.position(problem.model.starts(problem)(0)) if problem.init else None
    with progress_bar(settings.progress, None, "Optimising") as bar:
        mode = find_mode(form.glm, start, settings.max_iter, settings.tol, bar)
    if mode.runaway is not None:
        sizes = np.abs(form.glm.weights(mode.runaway)[:, 1:]).max(0)
        moving = np.flatnonzero(sizes > max(1e-3 * sizes.max(), 1e-6 * np.abs(mode.runaway).max()))
        raise no_estimate(form.glm.family.runaway(named(problem.encoding, moving)), problem.settings)
    return mode


def point_result(form: StandardForm, mode: Mode) -> Result:
    n_iter = max(1, len(mode.trace) - 1)
    result = Result.point(mode.solver, form.sites(mode.position), mode.problems, trace=mode.trace, n_iter=n_iter)
    return result.keeping(mode.summary)


def solve_generically(problem: Problem[Definition], rng: np.random.Generator) -> Result:
    """On centred columns if some lie so far from 0 that rounding ties the intercept to their coefficients."""
    model, features, prior = problem.model, problem.statistics.features, problem.model.priors.get("intercept")
    center, spread, constant, *_ = Scales.of(problem.encoding, features, prior is not None)
    shift = np.where((abs(center) > _FAR * spread) & ~constant, center, 0)
    movable = isinstance(prior, CenteredIntercept) or isinstance(problem.settings, MLE) or is_flat(prior)
    if not (shift.any() and movable) or "intercept" in model.fixed or problem.init:
        return Definition.solve(model, problem, rng)
    if isinstance(prior, CenteredIntercept):
        moved = CenteredIntercept(prior.loc, prior.scale, prior.center - shift, prior.parent)
        model = model.replace(priors=model.priors | {"intercept": moved})
    rows = problem.rows.map(
        lambda data: data._replace(X=densified(data.X) - np.pad(shift, (0, data.X.shape[1] - len(shift))))
    )
    statistics = problem.statistics.replace(features=features.replace(mean=features.mean - shift))
    centered = problem.replace(model=model, rows=rows, statistics=statistics)
    result = Definition.solve(model, centered, rng).completed(model)
    return result.replace(draws=result.draws | {"intercept": result.draws["intercept"] - result.draws["coef"] @ shift})
