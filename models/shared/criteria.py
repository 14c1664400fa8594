"""Information criteria of a point fit."""

import numpy as np

from pgm.core.errors import InputError

from .fitted import Fit, M


def point_fit(fit: Fit[M], wanted: str) -> Fit[M]:
    if fit.is_posterior:
        template = "{argument} needs a point estimate. Use {@method='mle'}, or pgm.compare for posteriors."
        raise InputError(template, cause="posterior", argument=wanted)
    return fit


def criterion(name: str, log_likelihood: float, n_parameters: float, n_rows: float) -> float:
    """Minus twice the log likelihood, plus the cost that "aic" or "bic" sets on each free parameter."""
    return float(n_parameters * {"aic": 2, "bic": np.log(n_rows)}[name] - 2 * log_likelihood)
