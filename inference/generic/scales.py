"""Scales of latent effects, whose joint mode with those effects is no estimate.

The joint mode ignores how wide the effects' posterior is. Written as ``scale * z``, effects get a scale that is far too
large, as that lets ``z`` shrink. Drawn at their scale, they get one that is too small, and often 0. To first order,
Laplace's approximation says how far a scale would move if the effects were integrated out.
"""

import math

import numpy as np
import scipy.sparse.linalg
from numpyro.distributions import constraints

from pgm.core.errors import listing
from pgm.core.priors import Priors, base_support
from pgm.core.wording import Message

from .objective import Objective
from .optimize import Optimum

_SAMPLE = 32  # entries of a site whose curvature stands for all
_STEP, _NO_SLOPE = 1e-3, 1e-7
_LEAST_SHIFT, _MOST_SHIFT = 0.1, 1.0  # of a scale's logarithm; between them, half its standard deviation decides
_COLLAPSED = 1e-4  # the likelihood's share of the effects' curvature
_NO_SCALES = (constraints.corr_cholesky, constraints.corr_matrix, constraints.simplex)


def judge_scales(optimum: Optimum, priors: Priors) -> Optimum:
    """With a problem that names such scales. If they are why the optimiser failed, it replaces that complaint."""
    objective, position = optimum.objective, np.asarray(optimum.frame.origin)
    likelihood = Objective(objective.model, objective.data, "mle", objective.layout)
    cells = {name: np.ravel(own) for name, own in objective.split(np.arange(len(position))).items()}
    tame = np.random.default_rng(0).uniform(0.2, 0.6, len(position))  # how sites interact shows best away from bounds
    is_midway = any(getattr(problem, "cause", None) == "out of iterations" for problem in optimum.problems)
    doubtful, collapsed = [], False
    for name, own in cells.items():
        effects = [cells[other] for other in cells if other != name and _may_scale(priors, name, other)]
        direction = np.isin(np.arange(len(position)), own) * 1.0
        moves = bool(effects) and not is_midway and _would_move(optimum, direction, effects)
        if not (moves or optimum.problems):
            continue
        scaled = [some for some in effects if abs(_volume_slope(objective, tame, direction, some)) > _NO_SLOPE]
        shrunk = bool(optimum.problems) and any(
            _has_collapsed(objective, likelihood, position, some) for some in scaled
        )
        if (moves or shrunk) and scaled and _acts_only_through(likelihood, tame, own, np.concatenate(scaled)):
            doubtful.append(name)
            collapsed |= shrunk
    if not doubtful:
        return optimum
    template = (
        "The joint mode is no estimate of {sites}, the scale of other latent sites: {how}. Use {@method='mcmc'}, which "
        "integrates those sites out, or fix the scale."
    )
    how = "the density grows without end as it shrinks to 0" if collapsed else "it ignores their uncertainty"
    return optimum._replace(problems=[Message(template, "joint mode", sites=listing(doubtful), how=how)])


def _may_scale(priors: Priors, name: str, effects: str) -> bool:
    """A real site may be a logarithm of scales, if those are few."""
    support, sizes = base_support(priors[name]), [math.prod(priors[own].shape()) for own in (name, effects)]
    if support in _NO_SCALES or base_support(priors[effects]) in _NO_SCALES[:2]:
        return False
    return sizes[1] >= max(2, sizes[0] * (3 if support is constraints.real else 1))


@np.errstate(invalid="ignore")
def _volume_slope(objective: Objective, position: np.ndarray, direction: np.ndarray, effects: np.ndarray) -> float:
    """How fast the logarithm of the effects' conditional volume falls along a direction."""
    some = np.random.default_rng(0).permutation(effects)[:_SAMPLE]
    before, after = (
        np.linalg.slogdet([column[some] for column in objective.hessian_columns(at, some)])[1]
        for at in (position - _STEP * direction, position + _STEP * direction)
    )
    return (after - before) / (4 * _STEP) * len(effects) / len(some) if np.isfinite([before, after]).all() else 0.0


@np.errstate(all="ignore")
def _would_move(optimum: Optimum, direction: np.ndarray, effects: list[np.ndarray]) -> bool:
    """Whether that slope would take the mean of a scale's coordinates far."""
    objective, frame, mean = optimum.objective, optimum.frame, direction / direction.sum()
    slope = sum(_volume_slope(objective, np.asarray(frame.origin), direction, some) for some in effects)
    if not slope:
        return False

    def curvature(z: np.ndarray) -> np.ndarray:
        return frame.gradient(objective.curvature_along(np.asarray(frame.origin), frame.position(z) - frame.origin))

    hessian = scipy.sparse.linalg.LinearOperator((len(mean),) * 2, curvature, dtype=float)
    variance = frame.gradient(mean) @ scipy.sparse.linalg.cg(hessian, frame.gradient(mean), maxiter=500)[0]
    return bool(abs(slope * variance) > np.clip(abs(variance) ** 0.5 / 2, _LEAST_SHIFT, _MOST_SHIFT))


@np.errstate(over="ignore", invalid="ignore")
def _has_collapsed(objective: Objective, likelihood: Objective, position: np.ndarray, effects: np.ndarray) -> bool:
    direction = np.isin(np.arange(len(position)), effects) * np.random.default_rng(0).normal(size=len(position))
    of_rows, in_all = (
        abs(direction[effects] @ own.curvature_along(position, direction)[effects]) for own in (likelihood, objective)
    )
    return not of_rows > _COLLAPSED * in_all


def _acts_only_through(likelihood: Objective, position: np.ndarray, scale: np.ndarray, effects: np.ndarray) -> bool:
    """Whether the rows say nothing of a site once the effects are 0. They do of a noise's scale, or a coefficient."""
    value, gradient = likelihood.value_and_grad(np.where(np.isin(np.arange(len(position)), effects), 0, position))
    return bool(np.isfinite(value) and not gradient[scale].any())
