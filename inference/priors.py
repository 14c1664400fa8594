"""The log density of a model's priors, as MAP counts it."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import Conditional
from pgm.core.matrices import over_leading
from pgm.core.records import Array, Sites

from .model import Model
from .undocumented import quick_jit, rough_jit


def log_prior(model: Model, values: Sites) -> float:
    """Of the free sites, without their pinned cells. It is minus infinity outside a prior's range."""
    free = {site: prior for site, prior in model.priors.items() if site not in model.fixed}
    stated = Model(priors=free, pinned=model.pinned, probabilities=model.probabilities)
    return float(_log_prior(stated, {site: values[site] for site in model.priors}))


def log_odds_term(prior: dist.Distribution, value: Array) -> jax.Array:
    """For each cell, what turns a density over probabilities into one over log odds. Structural zeros add nothing."""
    support = getattr(prior.support, "base_constraint", prior.support)
    if support.event_dim == 0:
        return jnp.log(value) + jnp.log1p(-value)
    return jnp.log(jnp.where(getattr(support, "allowed", True), value, 1))


def prior_density(model: Model, values: Sites) -> jax.Array:
    """``log_prior`` within a kernel, for a model whose ``priors`` hold no fixed site."""
    return sum(_by_site(model, values).values(), jnp.zeros(()))


def log_priors(model: Model, draws: Sites) -> dict[str, np.ndarray]:
    """For each free site, the log density of each draw over the site's own values, and not over log odds."""
    stated = Model(
        priors={site: own for site, own in model.priors.items() if site not in model.fixed}, pinned=model.pinned
    )
    found = _by_draw(stated, {site: draws[site] for site in model.priors}) if stated.priors else {}
    return {site: np.asarray(value) for site, value in found.items()}


def _by_site(model: Model, values: Sites) -> dict[str, jax.Array]:
    found = {}
    for site, prior in model.priors.items():
        prior, value = prior.given(values[prior.parent]) if isinstance(prior, Conditional) else prior, values[site]
        terms = [prior.log_prob(value)]
        if prior.support.event_dim == 0 or prior.support is dist.constraints.ordered_vector:
            terms.append(jnp.where(prior.support(value), 0, -jnp.inf))
        if site in model.probabilities:
            terms.append(log_odds_term(prior, value))
        free = jnp.isnan(model.pinned[site]) if site in model.pinned else None
        found[site] = jnp.sum(jnp.stack([own.sum(where=free if own.shape == value.shape else None) for own in terms]))
    return found


_log_prior = quick_jit(prior_density)


@rough_jit
def _by_draw(model: Model, draws: Sites) -> dict[str, jax.Array]:
    return over_leading(lambda values: _by_site(model, values), draws)
