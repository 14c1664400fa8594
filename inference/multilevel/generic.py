"""A multilevel regression by the generic solvers, which take its density from the program alone.

Both work on standard normal effects, since a solver that sees the effects themselves runs into the funnel where their
standard deviation vanishes.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro import handlers

from pgm.core.errors import InputError
from pgm.core.records import Array, Sites
from pgm.core.settings import Method, PointMethod

from ..blocks import bucket, pad_data
from ..generic.predictive import run, site_log_prob
from ..generic.solvers import fit_generic
from ..model import Data, Model
from ..result import Result
from .design import GroupTerm, Multilevel, MultilevelRows

_MOST_EFFECTS = 300  # whose Hessian is dense
_NEWTON_STEPS, _SIZES = 30, 0.25 ** np.arange(8)


class _Standardized(Model):
    """Its ``X`` is all of the data."""

    inner: Multilevel

    def program(self, X: Data, y: None = None) -> None:
        sites = {site: numpyro.sample(site, prior) for site, prior in self.priors.items()}
        blank = self.blank(X.X)
        standard = {site: numpyro.sample(site, dist.Normal(zeros)) for site, zeros in blank.items()}
        numpyro.factor("y", self.log_likelihood(X, sites, standard))

    def blank(self, X: MultilevelRows) -> Sites:
        return {term.effects_site: jnp.zeros((*self.inner.outputs, term.n_levels, term.width)) for term in X.groups}

    def log_likelihood(self, data: Data, sites: Sites, standard: Sites) -> jax.Array:
        with handlers.block():
            return site_log_prob(run(self.inner, data, sites | _scaled(data.X, sites | standard))["y"]).sum()


class _Integrated(_Standardized):
    """By Laplace's approximation. ``on_log_scale`` says that a mode is taken over the logarithms of the spreads."""

    on_log_scale: bool

    def program(self, X: Data, y: None = None) -> None:
        sites = {site: numpyro.sample(site, prior) for site, prior in self.priors.items()}
        start, unravel = ravel_pytree(self.blank(X.X))

        def energy(z: jax.Array, sites: Sites) -> jax.Array:
            return z @ z / 2 - self.log_likelihood(X, sites, unravel(z))

        def search(_: int, z: jax.Array) -> jax.Array:
            held = jax.lax.stop_gradient(sites)
            curvatures, axes = jnp.linalg.eigh(jax.hessian(energy)(z, held))
            step = axes @ (jax.grad(energy)(z, held) @ axes / jnp.maximum(abs(curvatures), 1e-3))
            tries = z - _SIZES[:, None] * step
            energies = jax.vmap(energy, (0, None))(tries, held)
            return tries[jnp.argmax(energies <= jnp.nanmin(energies) + 1e-9)]

        mode = jax.lax.fori_loop(0, _NEWTON_STEPS, search, start)
        # From the mode, one more step of Newton's has the mode's own derivative.
        mode -= jnp.linalg.solve(jax.hessian(energy)(mode, jax.lax.stop_gradient(sites)), jax.grad(energy)(mode, sites))
        value = -energy(mode, sites) - jnp.linalg.slogdet(jax.hessian(energy)(mode, sites))[1] / 2
        numpyro.factor("y", value + sum(_log_scale_term(term, sites) for term in X.X.groups if self.on_log_scale))


def fit_program(model: Multilevel, data: Data, settings: Method, start: Sites, rng: np.random.Generator) -> Result:
    """A point estimate integrates the effects out, and so has none."""
    X, data = data.X, pad_data(data, bucket(len(data.weight)))
    if not X.groups:
        return fit_generic(model, data, settings, lambda _: start, rng)
    stated = {name: getattr(model, name) for name in ("priors", "fixed", "pinned", "probabilities")}
    if not isinstance(settings, PointMethod):
        result = fit_generic(_Standardized(model, **stated), Data(data), settings, lambda _: start, rng).completed(
            model
        )
        return result.replace(draws=result.draws | _scaled(X, result.draws))
    if (size := sum(np.prod((*model.outputs, term.n_levels, term.width)) for term in X.groups)) > _MOST_EFFECTS:
        raise InputError(
            "{@solver='generic'} integrates out at most {most} group effects, and this model has {size}. Use 'auto'.",
            cause="too large",
            most=_MOST_EFFECTS,
            size=size,
        )
    return fit_generic(_Integrated(model, settings.name == "map", **stated), Data(data), settings, lambda _: start, rng)


def _log_scale_term(term: GroupTerm, sites: Sites) -> jax.Array:
    """What makes the prior a density over log standard deviations, and over correlations rather than their factor."""
    diagonal = sites[term.cholesky_site].diagonal(0, -2, -1) if term.has_correlation else 1.0
    return jnp.log(sites[term.sd_site] / diagonal ** np.arange(term.width)[::-1]).sum()


def _scaled(X: MultilevelRows, sites: Sites) -> dict[str, Array]:
    return {term.effects_site: sites[term.effects_site] @ term.root(sites).mT for term in X.groups}
