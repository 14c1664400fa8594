"""The log density of a prior. NumPyro's needs compiling, so the conjugate priors are restated for NumPy."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import betaln, gammaln, xlogy

from pgm.core.constrained import MaskedDirichlet
from pgm.core.distributions import (
    Conditional,
    InverseWishart,
    NormalGivenCovariance,
    NormalGivenScale,
    NormalGivenSharedScale,
    RateGivenShape,
    RootInverseGamma,
)
from pgm.core.records import Array, Sites

from ..families.multivariate import diagonal, whitening
from ..model import Model


def prior_density(prior: Any, site: str, values: Sites) -> float:
    """Of one site's value, and minus infinity outside the prior's range."""
    parent = _parent_of(prior, values)
    if (density := _RESTATED.get(type(prior))) is None:
        return float(compiled_density(prior, values[site], *parent))
    with np.errstate(all="ignore"):
        try:
            return float(density(prior, values[site], *parent).sum())
        except np.linalg.LinAlgError:
            return -np.inf


def log_conjugate_prior(model: Model, values: Sites) -> float:
    """As MAP counts it, without pinned cells. Every free site's prior must be one that a family can update."""
    total = 0.0
    for site in model.priors.keys() - model.fixed.keys():
        prior, value = model.priors[site], values[site]
        restated = next(density for kind, density in _RESTATED.items() if isinstance(prior, kind))
        with np.errstate(all="ignore"):
            cells = restated(prior, value, *_parent_of(prior, values))
            if isinstance(prior, dist.Beta):  # probabilities are in the log-odds basis
                cells += np.log(value * (1 - value))
            elif site in model.probabilities:
                cells += xlogy(prior.concentration > 0, value).sum(-1)
        total += (cells[np.isnan(model.pinned[site])] if site in model.pinned else cells).sum()
    return total


@jax.jit
def compiled_density(prior: Any, value: Array, *parent: Array) -> jax.Array:
    prior = prior.given(*parent) if parent else prior
    total, support = prior.log_prob(value).sum(), prior.support
    if support.event_dim == 0 or support is dist.constraints.ordered_vector:
        total += jnp.where(jnp.all(support(value)), 0, -jnp.inf)
    return total


def _parent_of(prior: Any, values: Sites) -> list[Array]:
    return [values[prior.parent]] if isinstance(prior, Conditional) else []


def _normal(deviation: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return -((deviation / scale) ** 2 + np.log(2 * np.pi)) / 2 - np.log(scale)


def _gamma(events: np.ndarray, exposure: np.ndarray, value: np.ndarray) -> np.ndarray:
    density = events * np.log(exposure * value) - np.log(value) - exposure * value - gammaln(events)
    return np.where(value > 0, density, -np.inf)


def _root_inverse_gamma(prior: Any, value: np.ndarray) -> np.ndarray:
    precision = (prior.scale / value) ** 2
    return _gamma(prior.count / 2, prior.count / 2, precision) + np.log(2 * precision / value)


def _dirichlet(prior: Any, value: np.ndarray) -> np.ndarray:
    cells = np.where(prior.concentration > 0, prior.concentration, 1)
    return (xlogy(cells - 1, value) - gammaln(cells)).sum(-1) + gammaln(prior.concentration.sum(-1))


def _beta(prior: Any, value: np.ndarray) -> np.ndarray:
    ones, zeros = np.asarray(prior.concentration1), np.asarray(prior.concentration0)
    return xlogy(ones - 1, value) + xlogy(zeros - 1, 1 - value) - betaln(ones, zeros)


def _normal_given_covariance(prior: Any, value: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    whitener, log_det = whitening(covariance)
    z = (whitener @ ((value - prior.loc) * np.sqrt(prior.count))[..., None])[..., 0]
    return (np.log(prior.count / (2 * np.pi)) - z**2).sum(-1) / 2 + log_det


def _inverse_wishart(prior: Any, value: np.ndarray) -> np.ndarray:
    (whitener, log_det), root, width = whitening(value), np.linalg.cholesky(prior.squares), value.shape[-1]
    log_gamma = gammaln((np.expand_dims(prior.dof, -1) - np.arange(width)) / 2).sum(-1)
    constant = prior.dof * np.log(diagonal(root) / 2**0.5).sum(-1) - log_gamma - width * (width - 1) / 4 * np.log(np.pi)
    return constant + (prior.dof + width + 1) * log_det - ((whitener @ root) ** 2).sum((-2, -1)) / 2


_RESTATED: dict[type, Callable[..., np.ndarray]] = {
    dist.Dirichlet: _dirichlet,
    MaskedDirichlet: _dirichlet,
    dist.Gamma: lambda prior, value: _gamma(prior.concentration, prior.rate, value),
    dist.Beta: _beta,
    dist.Exponential: lambda prior, value: np.where(value >= 0, np.log(prior.rate) - prior.rate * value, -np.inf),
    RateGivenShape: lambda prior, value, shape: _gamma(prior.count * shape + 1, prior.count * prior.center, value),
    dist.Normal: lambda prior, value: _normal(value - prior.loc, prior.scale),
    NormalGivenScale: lambda prior, value, scale: _normal(value - prior.loc, scale / prior.count**0.5),
    NormalGivenSharedScale: lambda prior, value, scale: _normal(value - prior.loc, scale[..., None] / prior.count**0.5),
    NormalGivenCovariance: _normal_given_covariance,
    RootInverseGamma: _root_inverse_gamma,
    InverseWishart: _inverse_wishart,
}
