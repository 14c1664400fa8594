"""The free numbers of a point fit, and the sites and marginal likelihood's parameters that they stand for.

An intercept's coordinate lies at the centre of its columns, and a group term's columns are whitened, so no origin
matters. Under MLE a term's coordinates are its root's own entries, of either sign: a variance of 0 or a correlation
of 1 is then an ordinary smooth maximum. Any other site is unconstrained by NumPyro's transform for its range.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from pgm.core.precision import to_host
from pgm.core.priors import base_support
from pgm.core.records import Array, Record, Sites

from ..model import Model, free_cells, pin
from ..priors import prior_density
from ..regression.responses.links import linked
from ..undocumented import quick_jit
from .design import GroupTerm, Multilevel

_RANGES = {"log": constraints.positive, "logit": constraints.unit_interval}


def lower_root(root: Array) -> np.ndarray:
    """A lower-triangular matrix with the same product ``root @ root'``."""
    return np.asarray(np.linalg.qr(root.mT, "r")).mT


class Linear(Record):
    """A linear predictor, whose channel is measured from ``baseline``. Its constant is the site ``level``, if any."""

    coef: str
    level: str
    center: Array
    baseline: float

    def anchor(self, sites: Sites) -> Array:
        """What takes the constant from the columns' origin to their centre."""
        anchor = sites[self.coef] @ self.center - self.baseline
        return -anchor if self.level == "cutpoints" else anchor


class Decoded(NamedTuple):
    parameters: Array
    log_prior: Array
    sites: Sites


class Coordinates(Record):
    """``places`` says where each site's unconstrained entries lie in the position, with -1 for those that are held.

    ``scalars`` has auxiliary sites with their links, and the ``terms`` have no rows. A term's columns are its
    white ones times its ``factors``. Where its effects' site is among the ``places``, that stands for its white root.
    """

    stated: Model
    ranges: dict[str, constraints.Constraint]
    places: dict[str, np.ndarray]
    channels: list[Linear]
    scalars: tuple[tuple[str, str], ...]
    terms: list[GroupTerm]
    factors: list[np.ndarray]

    @classmethod
    def of(
        cls,
        model: Multilevel,
        channels: list[Linear],
        terms: list[GroupTerm],
        factors: list[np.ndarray],
        with_priors: bool,
    ) -> "Coordinates":
        priors = {site: prior for site, prior in model.priors.items() if site not in model.fixed}
        scalars = tuple((site, link) for site, link in model.family.auxiliary.items() if site in priors)
        ranges = {site: base_support(prior) if with_priors else constraints.real for site, prior in priors.items()}
        free = {site: free_cells(model, site, prior.shape()) for site, prior in priors.items()}
        if not with_priors:
            ranges |= {site: _RANGES[link] for site, link in scalars} | {"cutpoints": constraints.ordered_vector}
            for term in filter(lambda own: own.has_correlation, terms):
                ranges |= {term.sd_site: constraints.positive, term.cholesky_site: constraints.corr_cholesky}
                if all(site in free and free[site].all() for site in (term.sd_site, term.cholesky_site)):
                    free[term.effects_site] = np.tril(free.pop(term.cholesky_site))
                    ranges[term.effects_site] = constraints.real
                    del free[term.sd_site]
        for term in terms:
            if term.cholesky_site in free:
                free[term.cholesky_site] = free[term.cholesky_site][..., *np.tril_indices(term.width, -1)]
        ends = np.cumsum([0, *(own.sum() for own in free.values())])
        places = {
            site: np.where(own, start + own.cumsum().reshape(own.shape) - 1, -1)
            for start, (site, own) in zip(ends, free.items(), strict=False)
        }
        stated = Model(
            priors=priors if with_priors else {},
            fixed=model.fixed,
            pinned=model.pinned,
            probabilities=model.probabilities,
        )
        return cls(stated, {site: ranges[site] for site in places}, places, channels, scalars, terms, factors)

    @property
    def size(self) -> int:
        return sum(int((own >= 0).sum()) for own in self.places.values())

    def mask(self, sites: list[str]) -> np.ndarray:
        """Which coordinates belong to these sites."""
        return np.isin(np.arange(self.size), [i for site in sites for i in np.ravel(self.places.get(site, ()))])

    def is_plain(self, site: str) -> bool:
        """Whether a site's entries are free, with no bounds."""
        return site in self.ranges and self.ranges[site] in (constraints.real, constraints.real_vector)

    def _is_centered(self, channel: Linear) -> bool:
        is_unbounded = self.is_plain(channel.level) or self.ranges.get(channel.level) is constraints.ordered_vector
        return is_unbounded and channel.level not in self.stated.pinned

    def decode(self, position: Array) -> Decoded:
        padded, pinned = jnp.append(position, 0), self.stated.pinned
        sites = {site: biject_to(self.ranges[site])(padded[own]) for site, own in self.places.items()}
        sites = {site: pin(value, pinned.get(site)) for site, value in sites.items()} | self.stated.fixed
        linear, cutpoints = [], []
        for channel in self.channels:
            anchor, level = channel.anchor(sites), sites.get(channel.level, 0.0)
            if self._is_centered(channel):
                sites[channel.level] = level - anchor
            else:
                level = level + anchor
            if channel.level == "cutpoints":
                cutpoints, level = [level], 0.0
            linear.append(jnp.concatenate([jnp.asarray(level)[..., None], sites[channel.coef]], -1))
        scalars = [linked(link, sites[site]) for site, link in self.scalars]
        roots, log_prior = [], prior_density(self.stated, sites)
        for term, factor in zip(self.terms, self.factors, strict=True):
            if term.effects_site in sites:
                roots.append(sites[term.effects_site])
            else:
                roots.append(factor @ term.root(sites))
                log_prior += self._log_scale_term(term, sites)
                sites[term.sd_site] = abs(sites[term.sd_site])
        parameters = jnp.concatenate([own.ravel() for own in (*linear, *scalars, *cutpoints, *roots)])
        return Decoded(parameters, log_prior, sites)

    def _log_scale_term(self, term: GroupTerm, sites: Sites) -> Array | float:
        """What makes the prior a density over log standard deviations, and over correlations in any order."""
        total: Array | float = 0.0
        if term.sd_site in self.stated.priors:
            total += jnp.log(jnp.where(self.places[term.sd_site] < 0, 1, sites[term.sd_site])).sum()
        if term.cholesky_site in self.stated.priors:
            diagonal = sites[term.cholesky_site].diagonal(0, -2, -1)[..., :-1]
            total -= (jnp.log(diagonal) * np.arange(term.width - 1, 0, -1)).sum()
        return total

    def encode(self, sites: Sites) -> np.ndarray:
        """The position of some values. One that lies outside its range starts within it."""
        sites = {site: pin(value, self.stated.pinned.get(site)) for site, value in (sites | self.stated.fixed).items()}
        for channel in filter(self._is_centered, self.channels):
            sites[channel.level] = sites[channel.level] + channel.anchor(sites)
        for term, factor in zip(self.terms, self.factors, strict=True):
            if term.effects_site in self.places:
                sites[term.effects_site] = lower_root(factor @ term.root(sites))
        position = np.zeros(self.size + 1)
        for site, own in to_host(_unconstrained(self.ranges, {site: sites[site] for site in self.places})).items():
            position[self.places[site]] = own
        return position[:-1]


class Chart:
    """The coordinates' values and derivatives on the host."""

    def __init__(self, coordinates: Coordinates) -> None:
        self._coordinates = jax.device_put(coordinates)
        shapes = jax.eval_shape(Coordinates.decode, coordinates, np.zeros(coordinates.size))
        self._zeros = jax.tree.map(lambda own: np.zeros(own.shape), shapes)

    def decode(self, position: np.ndarray) -> Decoded:
        return to_host(_pulled_back(self._coordinates, position, self._zeros)[0])

    def gradient(self, position: np.ndarray, slope: np.ndarray, with_prior: bool = True) -> np.ndarray:
        """Of a function with this slope in the parameters."""
        return self._pull(position, self._zeros._replace(parameters=slope, log_prior=np.array(1.0 * with_prior)))

    def jacobian(self, position: np.ndarray) -> np.ndarray:
        """Of the parameters."""
        return np.array([self.gradient(position, own, False) for own in np.eye(len(self._zeros.parameters))])

    def site_jacobian(self, position: np.ndarray, site: str) -> np.ndarray:
        """With the site's shape, and a last axis for the coordinates."""
        zeros, shape = self._zeros, self._zeros.sites[site].shape
        entries = (zeros.sites | {site: own.reshape(shape)} for own in np.eye(zeros.sites[site].size))
        return np.reshape([self._pull(position, zeros._replace(sites=own)) for own in entries], (*shape, len(position)))

    def _pull(self, position: np.ndarray, weights: Decoded) -> np.ndarray:
        return np.asarray(_pulled_back(self._coordinates, position, weights)[1])


@quick_jit
def _unconstrained(ranges: dict[str, constraints.Constraint], sites: Sites) -> Sites:
    return {site: biject_to(ranges[site]).inv(value) for site, value in sites.items()}


@quick_jit
def _pulled_back(coordinates: Coordinates, position: Array, weights: Decoded) -> tuple[Decoded, jax.Array]:
    """What a position stands for, and the gradient of its sum with these weights.

    All derivatives come from this one kernel, since a prior takes longer to compile than a small fit takes to run.
    """
    decoded, pull = jax.vjp(coordinates.decode, position)
    return decoded, pull(weights)[0]
