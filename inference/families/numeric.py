"""Families without sufficient statistics. Their M step is Newton's method on the rows, for every cell at once."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import biject_to

from pgm.core.distributions import CenteredIntercepts, Conditional
from pgm.core.priors import Priors, base_support, is_probability
from pgm.core.records import Array, Record, Sites, namespace

from ..blocks import bucket, pad
from ..either import needs_jax
from ..noise import Noise
from ..priors import log_odds_term
from .base import NOBODY, Cells, Clusters, Family, Pick, Sums
from .statistics import Statistics

_STEPS, _TOL = 50, 1e-11
_LENGTHS = 0.2 ** np.arange(6)
_LONGEST_STEP = 3.0  # in the logarithm or log odds of a parameter with a bounded range
_FLAT = 1e-3  # a curvature there at which the data no longer hold the parameter back from an end of its range
_HUGE, _FAINT = np.log(1e5), 1e-6  # the logarithm of a parameter that may tend to infinity; its pull from one row


class Weighted(Statistics):
    """The rows themselves, with each one's weight in each group. They do not merge."""

    x: Array
    observed: Array
    shares: Array
    inputs: Array | None = None

    @property
    def cells(self) -> Cells:
        return Cells(self.x, inputs=self.inputs)

    def reordered(self, order: np.ndarray) -> "Weighted":
        return self.replace(shares=self.shares[order])

    def total(self, terms: Array) -> jax.Array:
        """The weighted sums of terms of shape (..., groups, columns, rows)."""
        weight = self.shares[:, None] * self.observed
        return (weight * jnp.where(weight > 0, terms, 0)).sum(-1)


class Numeric(Family[Weighted]):
    """A subclass gives ``distribution``, its priors, and ``guess``, for which it gets its columns' ``Moments``."""

    sufficient = False
    is_circular = False  # whether a parameter may be an angle on an interval
    is_smooth = True  # whether the density has no kinks in its parameters
    keeps_digits = False  # whether the density stays accurate as a parameter tends to infinity

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        """Rough values for each cluster."""
        raise NotImplementedError

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        return _climb(_Cellwise(self, self.weighted(clusters), priors, {}, True), self.guess(clusters, priors, rng))

    def weighted(self, clusters: Clusters) -> Weighted:
        size, n_rows = bucket(len(clusters.x)), len(clusters.x)
        shares = np.pad(clusters.members, [(0, 0), (0, size - n_rows)])
        return Weighted(*self.sums({}, self.cells(pad(clusters.x, size)), shares))

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Noise | None = None) -> Sums:
        own = cells.x, cells.seen(namespace(cells.x).ones(cells.x.shape)), shares
        return own if cells.inputs is None else (*own, cells.inputs)

    def statistics(self, values: Sites, sums: Sums) -> Weighted:
        return Weighted(*sums)

    def log_likelihood(self, statistics: Weighted, values: Sites) -> Array:
        return statistics.total(self.cell_densities(values, statistics.cells))

    def update(self, statistics: Weighted, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        """The step of MAP; these families have none for Gibbs."""
        return _climb(_Cellwise(self, statistics, priors, fixed, True), values)

    def maximize(
        self, statistics: Weighted, priors: Priors, fixed: Sites, values: Sites, floor: Array | None
    ) -> Sites | None:
        return _climb(_Cellwise(self, statistics, priors, fixed, False), values)

    def runaway(self, values: Sites, statistics: Weighted, priors: Priors, fixed: Sites, by_mle: bool) -> Sites:
        return _flat_cells(_Cellwise(self, statistics, priors, fixed, not by_mle), values)

    def collapsed(self, values: Sites, statistics: Weighted, floor: np.ndarray) -> np.ndarray:
        """Its rows then have densities as high as under a Gaussian whose variance is at the floor."""
        total = np.asarray(_log_likelihood(self, statistics, values))
        count = statistics.shares @ statistics.observed.T
        return self.continuous & np.any(total > -count * (np.log(2 * np.pi * floor) + 1) / 2 + NOBODY, 1)

    def can_update(self, priors: Priors, fixed: Sites, values: Sites, no_rows: Any, by_mle: bool) -> bool:
        """Each cell is maximised on its own, so no prior may tie two together."""
        free = [prior for name, prior in priors.items() if name not in fixed]
        n_axes = 1 if self.domain == "category" else 2
        return all(
            isinstance(prior, CenteredIntercepts)
            or (not isinstance(prior, Conditional) and len(prior.batch_shape) >= n_axes)
            for prior in free
        )


class _Cellwise(Record):
    """The log objective of each cell, over unconstrained positions of shape (groups, columns, any).

    A cell is a group's column, or a whole column if groups have parameters in common.
    """

    family: Numeric
    rows: Weighted
    priors: Priors
    fixed: Sites
    with_prior: bool

    @property
    def free(self) -> dict[str, dist.Distribution]:
        return {name: self.priors[name] for name in self.family.parameters if name not in self.fixed}

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [biject_to(prior.support).inverse_shape(prior.shape()) for prior in self.free.values()]

    @property
    def sizes(self) -> list[int]:
        """How many of a cell's coordinates each parameter has."""
        n_cells = len(self.rows.x) * (1 if self.family.common else len(self.rows.shares))
        return [math.prod(shape) // n_cells for shape in self.shapes]

    def by_cell(self, array: Array) -> Array:
        """From a shape that begins with the groups and, unless there is only one, the columns."""
        array = array.reshape(len(array), len(self.rows.x), -1)
        return array.swapaxes(0, 1).reshape(1, len(self.rows.x), -1) if self.family.common else array

    def pieces(self, position: jax.Array) -> Sites:
        """Its last axis, split by parameter."""
        split = jnp.split(position, np.cumsum(self.sizes[:-1], dtype=int), -1)
        if self.family.common:
            split = [
                own.reshape(own.shape[1], shape[0], -1).swapaxes(0, 1)
                for own, shape in zip(split, self.shapes, strict=True)
            ]
        return {name: own.reshape(shape) for name, own, shape in zip(self.free, split, self.shapes, strict=True)}

    def position(self, values: Sites) -> jax.Array:
        values = self._shifted(values, 1)
        pieces = [biject_to(prior.support).inv(values[name]) for name, prior in self.free.items()]
        return jnp.concatenate([self.by_cell(own) for own in pieces], -1)

    def values(self, position: jax.Array) -> Sites:
        pieces = self.pieces(position)
        found = {name: biject_to(prior.support)(pieces[name]) for name, prior in self.free.items()}
        return self._shifted(found | self.fixed, -1)

    def is_bounded(self) -> np.ndarray:
        """For each coordinate, whether it is a logarithm or log odds, and so has no unit."""
        return np.repeat([base_support(prior) is not dist.constraints.real for prior in self.free.values()], self.sizes)

    def is_infinite(self, position: jax.Array, gradient: jax.Array, curvature: jax.Array) -> jax.Array:
        """For each coordinate, whether it is that of a positive parameter that has grown as far as it safely can.

        Farther out, as for degrees of freedom, NumPyro's densities are differences of huge log gammas: mostly rounding.
        """
        supports = [base_support(prior) for prior in self.free.values()]
        is_log = np.repeat([hasattr(s, "lower_bound") and not hasattr(s, "upper_bound") for s in supports], self.sizes)
        pull = jnp.maximum(jnp.abs(gradient), jnp.abs(jnp.diagonal(curvature, 0, -2, -1)))
        is_faint = pull < _FAINT * self.total(jnp.ones(()))[..., None]
        return is_log & (position > _HUGE) & is_faint & (not self.family.keeps_digits)

    def densities(self, position: jax.Array) -> Array:
        return self.family.cell_densities(self.values(position), self.rows.cells)

    def total(self, terms: Array) -> jax.Array:
        """Of terms of shape (..., groups, columns, rows), by cell."""
        return self.rows.total(terms).sum(-2, keepdims=True) if self.family.common else self.rows.total(terms)

    def __call__(self, position: jax.Array) -> jax.Array:
        values, total = self.values(position), self.total(self.densities(position))
        for name, prior in self.free.items() if self.with_prior else ():
            prior = prior.given(values["coef"]) if isinstance(prior, CenteredIntercepts) else prior
            total += self.by_cell(prior.log_prob(values[name])).sum(-1)
            if is_probability(prior):
                total += self.by_cell(log_odds_term(prior, values[name])).sum(-1)
        return total

    def derivatives(self, position: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each cell's gradient and curvature. Between kinks there is none, and the squared scores stand in."""
        gradient, along = jax.linearize(jax.grad(lambda position: self(position).sum()), position)
        axes = jnp.eye(position.shape[-1])
        curvature = -jax.vmap(along, out_axes=-1)(directions := axes[:, None, None] * jnp.ones(position.shape))
        if self.family.is_smooth:
            return gradient, curvature
        scores = jax.vmap(lambda axis: jax.jvp(self.densities, (position,), (axis,))[1])(directions)
        squares = jnp.moveaxis(self.total(scores**2), 0, -1)
        is_straight = jnp.abs(jnp.diagonal(curvature, 0, -2, -1)) < 1e-3 * squares
        return gradient, curvature + (is_straight * squares)[..., None] * axes

    def _shifted(self, values: Sites, sign: int) -> Sites:
        """An intercept's coordinate is the linear predictor at its prior's centre, wherever the origin lies."""
        if not isinstance(prior := self.free.get("intercept"), CenteredIntercepts):
            return values
        return values | {"intercept": values["intercept"] + sign * prior.shift(values["coef"])}


class _Ascent(NamedTuple):
    steps: jax.Array
    position: jax.Array
    gain: jax.Array


@needs_jax
def _climb(objective: _Cellwise, values: Sites) -> Sites:
    """Each step is the best of none, of Newton's at several lengths, and of those along one axis, which pass kinks."""
    bounded = objective.is_bounded()
    axes = np.eye(len(bounded))[bounded | (not objective.family.is_smooth), None, None]

    def step(state: _Ascent) -> _Ascent:
        gradient, curvature = jax.tree.map(jnp.nan_to_num, objective.derivatives(state.position))
        unit = (jnp.abs(jnp.diagonal(curvature, 0, -2, -1)) + NOBODY) ** -0.5
        sizes, vectors = jnp.linalg.eigh(curvature * unit[..., None] * unit[..., None, :])
        along = ((unit * gradient)[..., None] * vectors).sum(-2) / jnp.maximum(jnp.abs(sizes), 1e-8)
        newton = unit * (vectors * along[..., None, :]).sum(-1)
        moves = jnp.nan_to_num(jnp.concatenate([newton[None], axes * unit**2 * gradient]))
        moves /= jnp.maximum(jnp.abs(moves * bounded).max(-1, keepdims=True) / _LONGEST_STEP, 1)
        strides = axes * bounded * jnp.sign(gradient)  # for where the curvature says little, far from the top
        trials = [0 * moves[:1], *(length * moves for length in _LENGTHS), strides, _LONGEST_STEP * strides]
        if objective.family.is_circular:  # to near the other end of an angle's range
            trials += [-axes * bounded * (state.position + jnp.sign(state.position) * far) for far in (2, 5, 9)]
        tried = state.position + jnp.concatenate(trials)
        is_infinite = objective.is_infinite(state.position, gradient, curvature)
        tried = jnp.where(is_infinite, jnp.minimum(tried, state.position), tried)
        heights = jax.lax.map(objective, tried)
        heights = jnp.where(heights < jnp.inf, heights, -jnp.inf)
        position = jnp.take_along_axis(tried, heights.argmax(0)[None, ..., None], 0)[0]
        return _Ascent(state.steps + 1, position, jnp.nan_to_num(heights.max(0) - heights[0]).max())

    first = _Ascent(jnp.zeros((), int), objective.position(values), jnp.array(np.inf))
    last = jax.lax.while_loop(lambda state: (state.steps < _STEPS) & (state.gain > _TOL), step, first)
    return objective.values(last.position)


@needs_jax
def _flat_cells(objective: _Cellwise, values: Sites) -> Sites:
    position = objective.position(values)
    gradient, curvature = objective.derivatives(position)
    is_flat = ~(jnp.diagonal(curvature, 0, -2, -1) > _FLAT) | objective.is_infinite(position, gradient, curvature)
    is_estimated = objective.with_prior | (objective.total(jnp.ones(())) > _FLAT)[..., None]
    flat = objective.pieces(objective.is_bounded() & is_flat & is_estimated)
    return {name: jnp.any(own.reshape(len(own), len(objective.rows.x), -1), -1) for name, own in flat.items()}


@needs_jax
def _log_likelihood(family: Numeric, rows: Weighted, values: Sites) -> Array:
    return family.log_likelihood(rows, values)
