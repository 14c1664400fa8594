"""Models in which each row comes from one of several hidden components, and the updates of their sites."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.distributions import Conditional, MaskedDirichlet
from pgm.core.priors import Priors
from pgm.core.records import AnyArray, Sites

from .emissions import Cells, Emission, Pick, frequencies
from .families.categorical import draw_dirichlet, normalized
from .keyed_random import KeyedRandom
from .markov import improve_stationary, stationary_distribution
from .model import Model


class Tally(NamedTuple):
    """What soft or drawn assignments of the rows add up to."""

    log_likelihood: AnyArray
    counts: Sites  # for each table of probabilities over components
    sums: tuple[AnyArray, ...]  # the emission's


def add_tallies(tallies: Iterable[Tally]) -> Tally:
    return jax.tree.map(lambda *parts: functools.reduce(np.add, parts), *tallies)


class LatentModel(Model):
    """Tables of probabilities choose a component for each row, which ``emission`` then draws.

    Attributes
    ----------
    size : int
        The number of components or states.
    tables : tuple of str
        The sites that choose: the weights, or the initial and transition probabilities.
    columns : ndarray of int
        The positions of the columns in use.
    constants : ndarray
        For each column of the table that is ignored, its one value. NaN elsewhere.
    conjugate : dict
        The default priors, which stand in for those without a conjugate update while starts are sought.
    stationary : bool
        Whether a chain starts from its stationary distribution, so that "initial" is no site.
    """

    emission: Emission
    size: int
    tables: tuple[str, ...]
    columns: np.ndarray
    constants: np.ndarray
    conjugate: Priors
    stationary: bool = False

    def sample_sites(self) -> Sites:
        """The part of the program that draws every parameter from its prior."""
        return {site: numpyro.sample(site, self.priors[site]) for site in (*self.tables, *self.emission.sites)}

    def initial(self, values: Sites) -> AnyArray:
        return stationary_distribution(values["transition"]) if self.stationary else values["initial"]

    def read(self, X: np.ndarray) -> np.ndarray:
        return X if len(self.columns) == X.shape[1] else X[:, self.columns]

    def allowed(self, site: str) -> np.ndarray:
        """The cells of a table that are no structural zero."""
        prior = self.priors[site]
        return prior.concentration > 0 if isinstance(prior, MaskedDirichlet) else np.ones(prior.shape(), bool)

    def without_update(self, values: Sites) -> list[str]:
        """The free sites whose priors EM and Gibbs cannot use. ``values`` give the shapes."""
        sites = [site for site in self.tables if not isinstance(self.priors[site], dist.Dirichlet | MaskedDirichlet)]
        sites += self.emission.sites if jax.eval_shape(_update_from_one_row, self, values) is None else ()
        return [site for site in sites if site not in self.fixed]

    def emitting(self, values: Sites, sums: tuple[AnyArray, ...], pick: Pick | None) -> Sites | None:
        """The emission's next values: picked from their posterior, or without ``pick`` the most likely."""
        emission = self.emission
        fixed = {site: self.fixed[site] for site in emission.sites if site in self.fixed}
        if len(fixed) == len(emission.sites):
            return fixed
        statistics = emission.statistics(values, sums)
        if pick is None:
            return emission.mle(statistics, fixed, values)
        return emission.update(statistics, self.priors, fixed, values, pick)

    def permuted(self, values: Sites, order: np.ndarray) -> Sites:
        """Draws of shape (sample, ...) with component ``order[sample, k]`` renamed ``k``."""
        sample = np.arange(len(order))[:, None]
        moved = {
            site: value if site in self.emission.shared else value[sample, order] for site, value in values.items()
        }
        if "transition" in moved:
            moved["transition"] = np.take_along_axis(moved["transition"], order[:, None], 2)
        return moved


@jax.jit
def _update_from_one_row(model: LatentModel, values: Sites) -> Sites | None:
    sums = model.emission.sums(values, Cells(jnp.zeros((len(model.columns), 1))), jnp.ones((model.size, 1)))
    return model.emitting(values, sums, lambda posterior: posterior.mode())


@functools.partial(jax.jit, static_argnames="kind")
def maximize(model: LatentModel, values: Sites, tally: Tally, kind: str) -> Sites:
    """The M step, under "mle" or "map"."""
    found: Any = model.emitting(values, tally.sums, None if kind == "mle" else lambda posterior: posterior.mode())
    for site in set(model.tables) - model.fixed.keys():
        prior: Any = model.priors[site]
        counts = tally.counts[site] + (0 if kind == "mle" else prior.concentration)
        if model.stationary:
            found[site] = improve_stationary(values[site], counts, tally.counts["initial"])
        else:
            found[site] = frequencies(counts, values[site])
    return found | model.fixed


def resample(model: LatentModel, values: Sites, tally: Tally, rng: KeyedRandom) -> Sites:
    """The sites drawn given the assignments."""
    found: Any = model.emitting(values, tally.sums, lambda posterior: posterior.draw(rng, ()))
    free = [site for site in model.tables if site not in model.fixed]
    if free:  # all rows in one draw, since each sampler in a sweep adds to the time that it takes to compile
        priors: Any = model.priors
        rows = [jnp.atleast_2d(tally.counts[site] + priors[site].concentration) for site in free]
        drawn = jnp.split(draw_dirichlet(rng, jnp.concatenate(rows)), np.cumsum([len(own) for own in rows])[:-1])
        found |= {site: table.reshape(values[site].shape) for site, table in zip(free, drawn, strict=True)}
    if free and model.stationary:  # the draw ignored the first states, so Metropolis and Hastings correct it
        starts = tally.counts["initial"]
        odds = jnp.where(starts > 0, model.initial(found) / model.initial(values), 1)
        accepted = -rng.standard_exponential(()) < (starts * jnp.log(odds)).sum()
        found["transition"] = jnp.where(accepted, found["transition"], values["transition"])
    return found | model.fixed


@jax.jit
def log_prior(model: LatentModel, values: Sites) -> jax.Array:
    """As MAP counts it, with probabilities in the log-odds basis."""
    total = jnp.zeros(())
    for site, prior in model.priors.items():
        if site in model.fixed:
            continue
        prior = prior.given(values[prior.parent]) if isinstance(prior, Conditional) else prior
        total += prior.log_prob(values[site]).sum()
        if site in model.probabilities:
            total += jnp.log(jnp.where(getattr(prior.support, "allowed", True), values[site], 1)).sum()
        support: Any = prior.support
        if support.event_dim == 0 or support is dist.constraints.ordered_vector:
            total += jnp.where(jnp.all(support(values[site])), 0, -jnp.inf)
    return total


def rule_out(log_density: AnyArray, known: AnyArray | None) -> AnyArray:
    """Densities (components, rows), with minus infinity wherever a row is known to be in another component."""
    if known is None:
        return log_density
    return jnp.where((known < 0) | (known == jnp.arange(len(log_density))[:, None]), log_density, -jnp.inf)


def start_tables(model: LatentModel, rng: np.random.Generator, scatter: bool) -> Sites:
    """Even tables in which states tend to last, or with ``scatter`` uneven ones."""
    tables = {}
    for site in model.tables:
        weights = model.allowed(site) * (rng.gamma(4, size=model.priors[site].shape()) / 4 if scatter else 1.0)
        if site == "transition":
            weights = weights * (1 + np.eye(model.size) * model.size * (rng.uniform(0, 2) if scatter else 2))
        tables[site] = normalized(weights)
    return tables
