"""Models in which each row comes from one of several hidden components, and the updates of their sites."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.precision import to_host
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..either import logs_of
from ..families.categorical import normalized
from ..generic.prior_density import prior_density
from ..model import Model
from .emissions import Cells, Emission, Pick, frequencies
from .markov import improve_stationary, stationary_distribution
from .overrelaxation import overrelaxed, overrelaxed_table


class Tally(NamedTuple):
    """What soft or drawn assignments of the rows add up to."""

    log_likelihood: Array
    counts: Sites  # for each table of probabilities over components
    sums: tuple[Array, ...]  # the emission's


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

    def initial(self, values: Sites) -> Array:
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
        sums = self.emission.sums(values, Cells(np.zeros((len(self.columns), 1))), np.zeros((self.size, 1)))
        sites += self.emission.sites if self.emitting(values, sums, lambda posterior: values) is None else ()
        return [site for site in sites if site not in self.fixed]

    def emitting(self, values: Sites, sums: tuple[Array, ...], pick: Pick | None) -> Sites | None:
        """The emission's next values: picked from their posterior, or without ``pick`` the most likely."""
        emission = self.emission
        fixed = {
            site: np.broadcast_to(self.fixed[site], values[site].shape) for site in self.fixed.keys() & emission.sites
        }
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


def maximize(model: LatentModel, values: Sites, tally: Tally, kind: str) -> Sites:
    """The M step, under "mle" or "map". A tally that is not finite raises nothing."""
    model, pick = _on_host(model), None if kind == "mle" else lambda posterior: posterior.mode()
    values, tally = to_host((values, tally))
    with np.errstate(all="ignore"):
        try:
            found: Any = model.emitting(values, tally.sums, pick)
        except np.linalg.LinAlgError:
            found = {site: values[site] * np.nan for site in model.emission.sites}
        for site in set(model.tables) - model.fixed.keys():
            prior: Any = model.priors[site]
            counts = tally.counts[site] + (0 if kind == "mle" else prior.concentration)
            if model.stationary:
                found[site] = np.asarray(improve_stationary(values[site], counts, tally.counts["initial"]))
            else:
                found[site] = frequencies(counts, values[site])
    return dict(sorted((found | model.fixed).items()))


def resample(model: LatentModel, values: Sites, tally: Tally, rng: np.random.Generator) -> Sites:
    """The sites moved within their posterior given the assignments. Every array has the chains as its first axis."""
    found: Any = model.emitting(values, tally.sums, lambda posterior: overrelaxed(posterior, values, rng))
    priors: Any = model.priors
    for site in model.tables:
        if site not in model.fixed:
            found[site] = overrelaxed_table(tally.counts[site] + priors[site].concentration, values[site], rng)
    if model.stationary and "transition" in found:  # the move ignored the first states, so a Metropolis step follows
        starts = tally.counts["initial"]
        odds = np.where(starts > 0, model.initial(found) / model.initial(values), 1)
        accepted = -rng.standard_exponential(len(starts)) < (starts * np.log(odds)).sum(1)
        found["transition"] = np.where(accepted[:, None, None], found["transition"], values["transition"])
    return values | found


def log_prior(model: LatentModel, values: Sites) -> float:
    """As MAP counts it, with probabilities in the log-odds basis."""
    model, values, total = _on_host(model), to_host(values), 0.0
    for site, prior in model.priors.items():
        if site not in model.fixed:
            total += prior_density(prior, site, values)
            if site in model.probabilities:
                total += float(logs_of(values[site][model.allowed(site)]).sum())
    return total


def rule_out(log_density: Array, known: Array | None) -> Array:
    """Densities (..., components, rows), with minus infinity wherever a row is known to be in another component."""
    if known is None:
        return log_density
    possible = (known < 0) | (known == np.arange(log_density.shape[-2])[:, None])
    return namespace(log_density, known).where(possible, log_density, -np.inf)


def _on_host(model: LatentModel) -> LatentModel:
    return model if isinstance(model.columns, np.ndarray) else to_host(model)


def start_tables(model: LatentModel, rng: np.random.Generator, scatter: bool) -> Sites:
    """Even tables in which states tend to last, or with ``scatter`` uneven ones."""
    tables = {}
    for site in model.tables:
        weights = model.allowed(site) * (rng.gamma(4, size=model.priors[site].shape()) / 4 if scatter else 1.0)
        if site == "transition":
            weights = weights * (1 + np.eye(model.size) * model.size * (rng.uniform(0, 2) if scatter else 2))
        tables[site] = normalized(weights)
    return tables
