"""A regression's log likelihood and standard errors at a point estimate, from what its fit keeps of the rows."""

from typing import NamedTuple

import jax
import numpy as np

from pgm.core.distributions import Conditional
from pgm.core.errors import warn
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites
from pgm.core.wording import Message
from pgm.inference import WIDE, Glm, Model, Summary, unit_axes

from ..effects import Estimates
from ..shared.fitted import Fit
from .features import Scales
from .least_squares import row_factor
from .standard_form import WEIGHTS, free_weights, normal_prior, standard_weights, user_units

_MOST_SLOPE = 0.01  # of the log posterior over one standard error, at a smooth mode
_TOO_WIDE = Message(
    "A fit of over {most} coefficients keeps no information matrix, so its standard errors are NaN. Use "
    "{@method='mcmc'}, or keep fewer columns.",
    "no standard errors",
    most=WIDE,
)


class Expansion(NamedTuple):
    """Minus the log likelihood at the estimate and its derivatives, in the weights of standardised features."""

    center: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    value: float  # NaN if the fit comes from a file that lacks it
    gradient: np.ndarray
    hessian: np.ndarray  # only its diagonal, in a wide model


def curvature_at(glm: Glm, estimate: Sites) -> Summary:
    """One pass over the rows, in all the weights, whichever of them were fixed."""
    family = glm.family.replace(known={site: value for site, value in estimate.items() if site not in WEIGHTS})
    whole = glm._replace(family=family, free=np.ones_like(glm.free))
    weights = standard_weights(estimate, glm.center, glm.spread)
    return whole.terms(weights.ravel(), "diagonal" if weights.size > WIDE else "float64").summary


def expansion_of(fit: Fit[Model]) -> Expansion | None:
    """``None`` if the fit comes from a file that has nothing of the kind."""
    if fit.statistics.factor is not None:
        return _of_least_squares(fit)
    summary = fit.statistics.curvature or fit.result.memory
    if not isinstance(summary, Summary):
        return None
    weights = standard_weights(fit.result.estimate, summary.center, summary.spread)
    step, gradient = (weights - summary.weights).ravel(), summary.gradient.ravel()  # the optimiser's last
    change = summary.hessian @ step if summary.hessian.ndim == 2 else summary.hessian * step
    value = summary.value + (gradient + change / 2) @ step - fit.statistics.log_constant
    return Expansion(summary.center, summary.spread, weights, value, gradient + change, summary.hessian)


def point_estimates(fit: Fit[Model], at: Expansion) -> Estimates:
    """Under MAP the priors' curvature counts too. An estimate on a prior's kink or bound has no standard error."""
    estimate, free = fit.result.estimate, free_weights(fit.model, len(at.weights))
    free[:, 1:] &= "coef" not in fit.model.fixed
    gradient, hessian, smooth = at.gradient, at.hessian, free.flatten()
    if hessian.ndim == 1:
        warn(_TOO_WIDE)
        return Estimates.of_root(estimate, {}, _by_site(free, estimate))
    if fit.result.diagnostics["method"] == "map":
        pull, firmness = _prior_terms(fit.model, at)
        gradient, hessian = gradient + pull.ravel(), hessian + firmness.reshape(hessian.shape)
        smooth &= gradient**2 <= _MOST_SLOPE**2 * hessian.diagonal()
    smooth &= hessian.diagonal() > 0
    root = np.zeros((smooth.sum(), free.size))
    root[:, smooth] = unit_axes(hessian[np.ix_(smooth, smooth)]).T
    sites = user_units(root.reshape(len(root), *free.shape), at.center, at.spread)
    unknown = _by_site(free & ~smooth.reshape(free.shape), estimate)
    return Estimates.of_root(estimate, {site: np.asarray(sites[site]) for site in unknown}, unknown)


def _by_site(marked: np.ndarray, estimate: Sites) -> dict[str, np.ndarray]:
    """Of several classes, the first has no weights of its own."""
    marked = marked[0] if len(marked) == 1 else np.pad(marked, ((1, 0), (0, 0)))
    return {site: own for site, own in (("intercept", marked[..., 0]), ("coef", marked[..., 1:])) if site in estimate}


def _of_least_squares(fit: Fit[Model]) -> Expansion:
    """With ``sigma`` held at its estimate. The mean row and the factor's rows have the real rows' summed squares."""
    (mean, factor, total), sigma = row_factor(fit.statistics), float(fit.result.estimate["sigma"])
    centered = "intercept" in fit.model.priors.keys() - fit.model.fixed.keys()
    center, spread, *_ = Scales.of(fit.encoding, fit.statistics.features, centered)
    rows = np.vstack([np.append(1, mean - np.append(center, 0)) * np.sqrt(total), np.pad(factor, ((0, 0), (1, 0)))])
    design, weights = rows[:, :-1] / np.append(1, spread) / sigma, standard_weights(fit.result.estimate, center, spread)
    residuals = design @ weights[0] - rows[:, -1] / sigma
    value = residuals @ residuals / 2 + total * np.log(np.sqrt(2 * np.pi) * sigma)
    return Expansion(center, spread, weights, value, residuals @ design, design.T @ design)


def _prior_terms(model: Model, at: Expansion) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and Hessian of minus the log prior. A normal one has nothing to compile."""
    if (normal := normal_prior(model, False, at.center, at.spread, len(at.weights))) is not None:
        return normal.value_and_grad(at.weights)[1], normal.hessian()
    priors = {site: model.priors[site] for site in WEIGHTS & (model.priors.keys() - model.fixed.keys())}
    gradient, hessian = _prior_derivatives(at.weights, priors, at.center, at.spread)
    return np.asarray(gradient), np.asarray(hessian)


@jax.jit
def _prior_derivatives(weights: Array, priors: Priors, center: Array, spread: Array) -> tuple[jax.Array, jax.Array]:
    def loss(weights: Array) -> Array:
        sites, total = user_units(weights, center, spread), 0 * weights.sum()
        for site, prior in priors.items():
            total -= (
                (prior.given(sites[prior.parent]) if isinstance(prior, Conditional) else prior)
                .log_prob(sites[site])
                .sum()
            )
        return total

    return jax.grad(loss)(weights), jax.hessian(loss)(weights)
