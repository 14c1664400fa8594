"""A point fit's estimates in the user's units, with their covariance from the observed information."""

from typing import NamedTuple

import numpy as np

from pgm.core.records import Sites

from ..solvers.quasi_newton import whitening
from .coordinates import lower_root
from .design import GroupTerm, Multilevel
from .surface import Point, Surface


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


def estimates(
    model: Multilevel,
    terms: tuple[GroupTerm, ...],
    surface: Surface,
    point: Point,
    hessian: np.ndarray,
    inside: np.ndarray,
) -> tuple[Sites, Uncertainty]:
    """The free sites with the effects' conditional modes. Coordinates that are not ``inside`` lie at an end."""
    covariance = _inverse(hessian, inside)
    if model.family.least_squares and terms:  # as in lme4, the coefficients hold the variances at their estimates
        own = surface.coordinates.mask(["coef", "intercept"])
        covariance = np.where(own | own[:, None], _inverse(hessian, own & inside), covariance)
    sites, slopes = _sites(surface, point)
    shapes = {site: prior.shape() for site, prior in model.priors.items()}
    jacobian = np.concatenate([slopes[site].reshape(sites[site].size, len(hessian)) for site in shapes])
    values, variances = {site: sites[site] for site in shapes if site not in model.fixed}, {}
    for s, term in enumerate(terms):
        found = (own if model.outputs else own[0] for own in _effects(term, s, surface, point))
        values[term.effects_site], variances[term.effects_site] = found
    return values, Uncertainty(
        point.likelihood.value, len(hessian), shapes, jacobian @ covariance @ jacobian.T, variances
    )


def _inverse(hessian: np.ndarray, kept: np.ndarray) -> np.ndarray:
    axes, inverse = whitening(hessian[np.ix_(kept, kept)])[0], np.zeros_like(hessian)
    inverse[np.ix_(kept, kept)] = axes @ axes.T
    return inverse


def _sites(surface: Surface, point: Point) -> tuple[Sites, Sites]:
    """With their derivatives in the coordinates. There are none at a variance of 0 or at singular correlations."""
    coordinates, sites = surface.coordinates, dict(point.decoded.sites)
    slopes: Sites = {site: surface.chart.site_jacobian(point.position, site) for site in sites}
    for term, factor in zip(coordinates.terms, coordinates.factors, strict=True):
        sd, cholesky = term.sd_site, term.cholesky_site
        if term.effects_site in sites:
            basis, root = np.linalg.inv(factor), np.asarray(sites[term.effects_site])
            sites[sd], sites[cholesky] = _spreads(basis @ root)
            nudge = 1e-6 * abs(root).max()
            change = nudge * np.moveaxis(np.asarray(slopes[term.effects_site]), -1, 0)
            above, below = _spreads(basis @ (root + change)), _spreads(basis @ (root - change))
            slopes[sd], slopes[cholesky] = (
                np.moveaxis(a - b, 0, -1) / (2 * nudge) for a, b in zip(above, below, strict=True)
            )
            slopes[sd][sites[sd] == 0] = np.nan
            slopes[cholesky][(root.diagonal(0, -2, -1) == 0).any(-1)] = np.nan
        elif sd in coordinates.places:
            slopes[sd][(sites[sd] == 0) & (coordinates.places[sd] >= 0)] = np.nan
    return sites, slopes


def _spreads(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviations and the correlations' Cholesky factor. Effects that are 0 are uncorrelated."""
    sd = np.linalg.norm(root, axis=-1, keepdims=True)
    rows = np.concatenate([root / np.where(sd > 0, sd, 1), (sd == 0) * np.eye(root.shape[-1])], -1)
    factor = lower_root(rows)
    return sd[..., 0], factor * np.where(factor.diagonal(0, -2, -1) < 0, -1, 1)[..., None, :]


def _effects(term: GroupTerm, s: int, surface: Surface, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """The conditional modes and covariances, by output. A level without rows keeps those of the population."""
    root = np.linalg.inv(surface.coordinates.factors[s]) @ surface.marginal.stacked_roots(point.parameters)[s]
    has_rows, shape = np.bincount(term.index, minlength=term.n_levels) > 0, root.shape[:2]
    mode = np.zeros((len(root), term.n_levels, term.width))
    variance = np.broadcast_to(np.eye(term.width), (*mode.shape, term.width)).copy()
    mode[:, has_rows] = point.likelihood.mode.effects[s].reshape(-1, *shape).swapaxes(0, 1)
    variance[:, has_rows] = np.einsum("lkakb->klab", point.likelihood.variances[s].reshape(-1, *shape, *shape))
    return mode @ root.mT, root[:, None] @ variance @ root.mT[:, None]
