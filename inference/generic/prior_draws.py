"""Draws from a model's priors. NumPyro's samplers take seconds to compile, so the usual ones are restated for NumPy."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import ContrastNormal, MaskedDirichlet
from pgm.core.distributions import (
    CenteredIntercept,
    Conditional,
    InverseWishart,
    NormalGivenCovariance,
    NormalGivenScale,
    NormalGivenSharedScale,
    RootInverseGamma,
    ScaledCorrelation,
)
from pgm.core.records import Sites

from ..families.categorical import draw_dirichlet
from ..families.multivariate import NormalInverseWishart
from ..model import Model

Rng = np.random.Generator
Shape = tuple[int, ...]


def restated_draws(model: Model, sites: Iterable[str], n: int, rng: Rng) -> Sites | None:
    """Shape (n, ...) for each site, given in program order; or ``None`` if only the program can draw them."""
    free: dict[str, Any] = {site: model.priors.get(site) for site in sites if site not in model.fixed}
    if not all(type(prior) in _RESTATED for prior in free.values()):
        return None
    draws = {site: np.broadcast_to(value, (n, *value.shape)) for site, value in model.fixed.items()}
    try:
        with np.errstate(all="ignore"):  # a very weak prior can give 0 or infinity
            for site, prior in free.items():
                parent = [draws[prior.parent]] if isinstance(prior, Conditional) else []
                draws[site] = _RESTATED[type(prior)](prior, rng, prior.shape((n,)), *parent)
    except np.linalg.LinAlgError:
        return None
    return draws


def _aligned(parent: np.ndarray, n_axes: int) -> np.ndarray:
    """Draws of a parent, with room after their first axis for those that only its child has."""
    return np.expand_dims(parent, tuple(range(1, 1 + n_axes - parent.ndim)))


def _normal_given_scale(prior: Any, rng: Rng, shape: Shape, scale: np.ndarray) -> np.ndarray:
    return prior.loc + _aligned(scale, len(shape)) / prior.count**0.5 * rng.standard_normal(shape)


def _normal_given_covariance(prior: Any, rng: Rng, shape: Shape, covariance: np.ndarray) -> np.ndarray:
    root = _aligned(np.linalg.cholesky(covariance), len(shape) + 1)
    return prior.loc + (root @ rng.standard_normal((*shape, 1)))[..., 0] / prior.count**0.5


def _root_inverse_gamma(prior: Any, rng: Rng, shape: Shape) -> np.ndarray:
    return prior.scale * np.sqrt(prior.count / rng.chisquare(prior.count, shape))


def _inverse_wishart(prior: Any, rng: Rng, shape: Shape) -> np.ndarray:
    known_mean = NormalInverseWishart(np.zeros(shape[1:-1]), None, np.asarray(prior.dof), prior.squares)
    return known_mean.draw(rng, shape[:1])["covariance"]


def _scaled_correlation(prior: Any, rng: Rng, shape: Shape) -> np.ndarray:
    """The cosines between d directions in d + 1 dimensions are a uniform correlation matrix."""
    vectors = rng.standard_normal((*shape[:-1], shape[-1] + 1))
    vectors *= (_root_inverse_gamma(prior, rng, shape[:-1]) / np.linalg.norm(vectors, axis=-1))[..., None]
    return vectors @ vectors.mT


def _contrast_normal(prior: Any, rng: Rng, shape: Shape) -> np.ndarray:
    noise = rng.standard_normal(shape) / 2**0.5
    rows = np.insert(prior.loc + prior.scale * (noise[:, 1:] - noise[:, :1]), 0, 0, axis=1)
    return rows - rows.mean(1, keepdims=True)


def _centered_intercept(prior: Any, rng: Rng, shape: Shape, coef: np.ndarray) -> np.ndarray:
    shift = coef @ prior.center
    if not prior.event_shape:
        return rng.normal(prior.loc, prior.scale, shape) - shift
    return _contrast_normal(prior, rng, shape) - (shift - shift.mean(1, keepdims=True))


def _dirichlet(prior: Any, rng: Rng, shape: Shape) -> np.ndarray:
    return draw_dirichlet(rng, np.broadcast_to(prior.concentration, shape[1:]), shape[:1])


_RESTATED: dict[type, Callable[..., np.ndarray]] = {
    dist.Dirichlet: _dirichlet,
    MaskedDirichlet: _dirichlet,
    dist.Exponential: lambda prior, rng, shape: rng.standard_exponential(shape) / prior.rate,
    dist.Gamma: lambda prior, rng, shape: rng.standard_gamma(prior.concentration, shape) / prior.rate,
    dist.Normal: lambda prior, rng, shape: rng.normal(prior.loc, prior.scale, shape),
    NormalGivenScale: _normal_given_scale,
    NormalGivenSharedScale: lambda prior, rng, shape, scale: _normal_given_scale(prior, rng, shape, scale[..., None]),
    NormalGivenCovariance: _normal_given_covariance,
    RootInverseGamma: _root_inverse_gamma,
    InverseWishart: _inverse_wishart,
    ScaledCorrelation: _scaled_correlation,
    ContrastNormal: _contrast_normal,
    CenteredIntercept: _centered_intercept,
}
