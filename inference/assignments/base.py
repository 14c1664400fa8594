"""What an assignment offers. It never knows what the families are, only each row's log density in each group."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites, namespace
from pgm.core.tables import Matrix

from ..either import WRITTEN_OUT
from ..families.base import NOBODY
from ..families.categorical import normalized
from ..families.moves import moved_table
from ..families.statistics import ratio
from ..noise import Noise
from .logit import COVARIATES, Logit


class Marks(NamedTuple):
    """What is known of some rows apart from their values. Those of weight 0 are padding."""

    weight: Array
    known: Array | None = None  # each row's group or -1, unless none is known
    first: Array | None = None  # whether a sequence begins at the row
    counted: Array | None = None  # the weights, without those of rows that only give their neighbours context
    covariates: Array | None = None  # (covariates, rows), as the assignment reads them

    @property
    def labelled(self) -> Array:
        """For a classifier, whose ``known`` is ``None`` if every row has its label."""
        return np.ones(len(self.weight), bool) if self.known is None else self.known >= 0

    @property
    def starts(self) -> Array:
        """``first``, of rows that are sequences."""
        assert self.first is not None
        return self.first

    @property
    def scored(self) -> Array:
        return self.weight if self.counted is None else self.counted

    def padded(self, size: int) -> "Marks":
        """Up to ``size`` rows, each a sequence of its own."""

        def longer(own: Array | None, value: int) -> np.ndarray | None:
            return None if own is None else np.pad(own, (0, size - len(own)), constant_values=value)

        return Marks(np.pad(self.weight, (0, size - len(self.weight))), longer(self.known, -1), longer(self.first, 1))

    def allowing(self, log_density: Array) -> Array:
        """Densities (groups, rows), with minus infinity wherever a row is known to be in another group."""
        if self.known is None:
            return log_density
        possible = (self.known < 0) | (self.known == np.arange(len(log_density))[:, None])
        return namespace(log_density, self.known).where(possible, log_density, -np.inf)


class Shared(NamedTuple):
    """The rows, shared out among the groups or drawn into them."""

    shares: Array  # (groups, rows), weighted
    counts: Sites  # for each of the assignment's tables, and row by row for its coefficients
    log_likelihood: Array | None = None
    exact: Array | bool = True  # false if underflow may have changed anything
    seams: Array | None = None  # by which neighbouring pieces of a sequence are checked against each other


class Assignment(Record):
    """Tables of probabilities, which are sites, choose one of ``size`` groups for each row.

    With a ``logit``, the last table moves with each row's covariates.
    """

    size: int
    logit: Logit | None = dataclasses.field(default=None, kw_only=True)

    @property
    def tables(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def sites(self) -> tuple[str, ...]:
        return (*self.tables, self.logit.site) if self.logit else self.tables

    def marked(self, marks: Marks, X: Matrix) -> Marks:
        """With the covariates of these rows."""
        return marks._replace(covariates=self.logit.read(X)) if self.logit else marks

    def sizes(self, counts: Sites) -> np.ndarray:
        """The weight of the rows in each group."""
        return np.vstack([own for site, own in counts.items() if site in ("initial", *self.tables)]).sum(0)

    def expect(self, values: Sites, log_density: Array, marks: Marks) -> Shared:
        """The E step, from log densities of shape (groups, rows)."""
        raise NotImplementedError

    def draw(self, values: Sites, log_density: Array, marks: Marks, noise: Noise) -> Shared:
        """One draw of every row's group."""
        raise NotImplementedError

    def simulate(self, draws: Sites, marks: Marks, rng: np.random.Generator) -> np.ndarray:
        """A group for each row under each draw, whatever the rows' values, shape (draws, rows)."""
        raise NotImplementedError

    def maximize(self, values: Sites, counts: Sites, imagined: Sites, priors: Priors) -> Sites:
        """The M step of the sites that have ``imagined`` counts. A row of a table without any keeps its values.

        For coefficients, ``imagined`` says which are free. ``priors`` is empty under MLE.
        """
        totals = {site: counts[site] + imagined[site] for site in self._plain(imagined)}
        found = {
            site: namespace(own).where(own.sum(-1, keepdims=True) > NOBODY, normalized(own), values[site])
            for site, own in totals.items()
        }
        if self.logit:
            found |= self.logit.maximize(values, counts, imagined, priors.get(self.logit.site))
        return found

    def move(self, values: Sites, counts: Sites, imagined: Sites, priors: Priors, noise: Noise) -> Sites:
        """A step of those sites within their posterior."""
        found: Sites = {
            site: moved_table(values[site], counts[site] + imagined[site], noise) for site in self._plain(imagined)
        }
        if self.logit:
            found |= self.logit.move(values, counts, imagined, priors[self.logit.site], noise)
        return found

    def score(self, values: Sites, counts: Sites) -> Sites:
        """The gradient of the counts' log likelihood in each site."""
        found = {site: ratio(counts[site], values[site]) for site in self.tables}
        return found | self.logit.score(values, counts) if self.logit else found

    def start(self, allowed: Sites, rng: np.random.Generator, scatter: bool) -> Sites:
        """Even tables over the allowed cells, or with ``scatter`` uneven ones. No covariate has an effect."""
        found = {
            site: normalized(own * (rng.gamma(4, size=own.shape) if scatter else 1.0)) for site, own in allowed.items()
        }
        if self.logit:
            found[self.logit.site] = np.zeros((*found[self.logit.table].shape, len(self.logit.columns)))
        return found

    def renamed(self, tables: Sites, order: np.ndarray) -> Sites:
        """Draws or counts of shape (sample, ...), with group ``order[sample, k]`` renamed ``k``."""
        samples = np.arange(len(order))[:, None]
        return {site: own if site == COVARIATES else own[samples, order] for site, own in tables.items()}

    def position(self, values: Sites) -> Array:
        """A number that helps to tell the groups apart, shape (..., groups)."""
        return values[self.tables[0]]

    def carefully(self) -> "Assignment":
        """The same, by arithmetic that is always ``exact``."""
        return self

    def _plain(self, free: Sites) -> list[str]:
        """The free tables that no covariate moves."""
        return [site for site in self.tables[: -1 if self.logit else None] if site in free]

    def _counts(self, last: Array, marks: Marks) -> Sites:
        """From the last table's counts, which under a logit have an axis for the row."""
        if not self.logit:
            return {self.tables[-1]: last}
        assert marks.covariates is not None
        return {self.logit.table: last.sum(-1), self.logit.site: last, COVARIATES: marks.covariates}


def choose(weights: Array, uniform: Array) -> jax.Array:
    """Inside a kernel: the position on the first axis that uniform numbers pick. A weight of 0 is never picked."""
    if len(weights) > WRITTEN_OUT:
        cumulative = weights.cumsum(0)
        return jnp.argmax((cumulative > uniform * cumulative[-1]) & (weights > 0), 0)
    running = list(itertools.accumulate(weights))
    return functools.reduce(jnp.add, ((total <= uniform * running[-1]).astype(int) for total in running))


def indicators(labels: Array, size: int, weight: Array) -> Array:
    """Shares (groups, rows) that give each row's weight to its label."""
    return (labels == np.arange(size)[:, None]) * weight


def finite(values: Array) -> jax.Array:
    return jnp.where(jnp.isfinite(values), values, 0)
