"""Newton's method for a stack of small two-class logistic regressions at once."""

import numpy as np

from .likelihoods import Logit

_MAX_ITER = 30
_SETTLED = 1e-7  # the error that a Newton step leaves is about its square


def stacked_modes(Z: np.ndarray, y: np.ndarray, weight: np.ndarray, prior_scale: float) -> np.ndarray:
    """Posterior modes of shape (problems, features), under independent normal priors about 0.

    ``Z`` is (problems, rows, features) and ``weight`` (problems, rows). The steps are not damped, so a problem
    may fail to settle; its mode is then NaN.
    """
    likelihood, precision = Logit(), np.eye(Z.shape[2]) / prior_scale**2
    modes, weight = np.zeros((len(Z), 1, Z.shape[2])), weight[:, None]
    across = np.ascontiguousarray(Z.mT)
    for _ in range(_MAX_ITER):
        predictor = modes @ across
        with np.errstate(over="ignore"):
            gradient = (likelihood.residual(predictor, y) * weight) @ Z - modes @ precision
        hessian = (likelihood.curvature(predictor, y)[0] * weight * across) @ Z + precision
        step = np.linalg.solve(hessian, gradient.mT).mT
        modes += step
        if (settled := np.abs(step).max(2) < _SETTLED).all():
            break
    return np.where(settled, modes[:, 0], np.nan)
