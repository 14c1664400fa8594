"""The fitted attributes of Gaussian columns, in scikit-learn's and hmmlearn's shapes."""

import numpy as np

from pgm.core.errors import listing
from pgm.core.records import Sites
from pgm.inference import Correlated, Gaussian, Part, Regressed, Spherical, placed

from ..shared.fitted import Fit
from .grouped import Grouped

GAUSSIANS = {"full": Correlated(), "tied": Correlated(tied=True), "diag": Gaussian(), "spherical": Spherical()}


def site_draws(fit: Fit[Grouped], site: str) -> np.ndarray:
    if site not in (draws := fit.result.flat()):
        raise AttributeError(f"This model has no site {site!r}. It has {listing(draws)}.")
    return np.asarray(draws[site])


def means(fit: Fit[Grouped]) -> np.ndarray:
    """Shape (groups, Gaussian columns), at the mean of any predictors. An ignored column has its one value."""
    part, draws = _gaussian_part(fit)
    whole = np.tile(fit.model.constants[part.columns], (fit.model.size, 1))
    whole[:, part.used] = draws["mean"].mean(0)
    return whole


def covariance_matrices(fit: Fit[Grouped]) -> np.ndarray:
    """Shape (groups, Gaussian columns, Gaussian columns) for any covariance type, with 0 for an ignored column."""
    (part, draws), size = _gaussian_part(fit), fit.model.size
    family, used = part.family.plain, np.flatnonzero(part.is_used)
    if isinstance(family, Correlated):
        own = family.covariances(draws).mean(0)
    else:
        own = (family.marginal(draws)["scale"] ** 2).mean(0)[..., None] * np.eye(len(used))
    own = own * np.isnan(fit.model.constants[part.modelled])
    return placed(own, (size, len(part.columns), len(part.columns)), range(size), used, used)


def covariances(fit: Fit[Grouped]) -> np.ndarray:
    """One matrix if it is tied, and the variances if they are diagonal or spherical."""
    part, draws = _gaussian_part(fit)
    if part.family.joint:
        return covariance_matrices(fit)[0 if "covariance" in part.family.shared + part.family.common else ...]
    variances, size, used = np.asarray(draws["scale"] ** 2).mean(0), fit.model.size, part.is_used
    return variances if variances.ndim == 1 else placed(variances, (size, len(used)), range(size), np.flatnonzero(used))


def _gaussian_part(fit: Fit[Grouped]) -> tuple[Part, Sites]:
    """With its draws, as those of plain Gaussian columns."""
    for part in fit.model.parts:
        if isinstance((family := part.family).plain, Gaussian) and family.domain == "real":
            draws = part.own(fit.result.flat())
            return part, family.typical_values(family.by_group(draws, 1)) if isinstance(family, Regressed) else draws
    raise AttributeError(f"This model has no Gaussian column. Its sites are {listing(fit.result.draws)}.")
