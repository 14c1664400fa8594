"""Draws from pgm's priors by NumPy and SciPy. Only the priors' parameters are read; none of their code runs."""

import numpy as np
from scipy import stats


def draw_sites(priors, fixed, rng):
    """One value for each site."""
    values = {site: np.asarray(value, float) for site, value in fixed.items()}
    for site, prior in sorted(priors.items(), key=lambda item: hasattr(item[1], "parent")):
        parent = [values[prior.parent]] if hasattr(prior, "parent") else []
        values[site] = np.asarray(_DRAW[type(prior).__name__](prior, rng, *parent))
    return values


def _dirichlet(prior, rng):
    weights = rng.gamma(prior.concentration)  # exactly 0 at a structural zero
    return weights / weights.sum(-1, keepdims=True)


def _inverse_wishart(prior, rng):
    squares = np.reshape(prior.squares, (-1, *prior.event_shape))
    drawn = [stats.invwishart.rvs(*own, random_state=rng) for own in zip(np.ravel(prior.dof), squares, strict=True)]
    return np.reshape(drawn, prior.shape())


def _normal_given_covariance(prior, rng, covariance):
    own = zip(prior.loc, covariance / prior.count[..., None], strict=True)
    return [rng.multivariate_normal(loc, matrix, method="cholesky") for loc, matrix in own]


def _contrasts(loc, scale, rng):
    """Rows that sum to zero, whose differences from the first are normal with correlation 1/2."""
    noise = (rng.standard_normal(loc.shape) + rng.standard_normal(loc.shape[1:])) / 2**0.5
    rows = np.insert(loc + scale * noise, 0, 0, axis=0)
    return rows - rows.mean(0)


def _centered_intercept(prior, rng, coef):
    at_center = _contrasts(prior.loc, prior.scale, rng) if coef.ndim == 2 else rng.normal(prior.loc, prior.scale)
    return at_center - coef @ prior.center


def _normal_with_zero_sum(prior, rng):
    free, variance = rng.normal(prior.base_dist.loc, prior.base_dist.scale), prior.base_dist.scale**2
    return free - variance * free.sum(0) / variance.sum(0)


def _one_correlation(prior, rng):
    r = 2 * rng.beta(prior.concentration, prior.concentration) - 1
    return [[1, 0], [r, np.sqrt(1 - r**2)]]


_DRAW = {
    "Beta": lambda prior, rng: rng.beta(prior.concentration1, prior.concentration0),
    "CenteredIntercept": _centered_intercept,
    "CenteredCutpoints": lambda prior, rng, coef: np.sort(rng.normal(prior.loc, prior.scale)) + coef @ prior.center,
    "CenteredIntercepts": lambda prior, rng, coef: rng.normal(prior.loc, prior.scale) - (coef * prior.center).sum(-1),
    "CenteredRowIntercepts": lambda prior, rng, coef: rng.normal(prior.loc, prior.scale) - coef @ prior.center,
    "ContrastNormal": lambda prior, rng: _contrasts(prior.loc, prior.scale, rng),
    "Dirichlet": _dirichlet,
    "Exponential": lambda prior, rng: rng.exponential(1 / prior.rate),
    "Gamma": lambda prior, rng: rng.gamma(prior.concentration, 1 / prior.rate),
    "InverseWishart": _inverse_wishart,
    "LKJCholesky": _one_correlation,
    "LogNormal": lambda prior, rng: rng.lognormal(prior.loc, prior.scale),
    "MaskedDirichlet": _dirichlet,
    "Normal": lambda prior, rng: rng.normal(prior.loc, prior.scale),
    "NormalGivenCovariance": _normal_given_covariance,
    "NormalGivenScale": lambda prior, rng, scale: rng.normal(prior.loc, scale / prior.count**0.5),
    "NormalGivenSharedScale": lambda prior, rng, scale: rng.normal(prior.loc, scale[:, None] / prior.count**0.5),
    "RateGivenShape": lambda prior, rng, shape: rng.gamma(prior.count * shape + 1, 1 / (prior.count * prior.center)),
    "RootInverseGamma": lambda prior, rng: prior.scale * np.sqrt(prior.count / rng.chisquare(prior.count)),
    "SumToZero": _normal_with_zero_sum,
}
