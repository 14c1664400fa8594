"""The fitted attributes of Gaussian columns, in scikit-learn's and hmmlearn's shapes."""

import numpy as np

from pgm.core.errors import listing
from pgm.inference import Correlated, Gaussian, Part, Spherical, placed

from ..shared.fitted import Fit
from .grouped import Grouped

GAUSSIANS = {"full": Correlated(), "tied": Correlated(tied=True), "diag": Gaussian(), "spherical": Spherical()}


def site_draws(fit: Fit[Grouped], site: str) -> np.ndarray:
    if site not in (draws := fit.result.flat()):
        raise AttributeError(f"This model has no site {site!r}. It has {listing(draws)}.")
    return np.asarray(draws[site])


def means(fit: Fit[Grouped]) -> np.ndarray:
    """Shape (groups, Gaussian columns). An ignored column has its one value."""
    part = _gaussian_part(fit)
    whole = np.tile(fit.model.constants[part.columns], (fit.model.size, 1))
    whole[:, part.used] = site_draws(fit, "mean").mean(0)
    return whole


def covariance_matrices(fit: Fit[Grouped]) -> np.ndarray:
    """Shape (groups, Gaussian columns, Gaussian columns) for any covariance type, with 0 for an ignored column."""
    part, size = _gaussian_part(fit), fit.model.size
    draws, used = part.own(fit.result.flat()), np.arange(len(part.columns))[part.used]
    if isinstance(part.family, Correlated):
        own = part.family.covariances(draws).mean(0)
    else:
        own = (part.family.marginal(draws)["scale"] ** 2).mean(0)[..., None] * np.eye(len(used))
    return placed(own, (size, len(part.columns), len(part.columns)), range(size), used, used)


def covariances(fit: Fit[Grouped]) -> np.ndarray:
    """One matrix if it is tied, and the variances if they are diagonal or spherical."""
    part, size = _gaussian_part(fit), fit.model.size
    used = part.is_used
    if part.family.joint:
        return covariance_matrices(fit)[0 if part.family.shared else ...]
    variances = (site_draws(fit, "scale") ** 2).mean(0)
    return variances if variances.ndim == 1 else placed(variances, (size, len(used)), range(size), np.flatnonzero(used))


def _gaussian_part(fit: Fit[Grouped]) -> Part:
    site_draws(fit, "mean")
    return next(part for part in fit.model.parts if "mean" in part.sites)
