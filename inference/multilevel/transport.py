"""The posterior of a multilevel regression, in coordinates where it is nearly a standard normal.

Given the *outer* parameters (standard deviations, correlations, auxiliary parameters, bounded coefficients), a
quadratic that stands in for the log likelihood makes the free coefficients, the *head*, and the group effects jointly
normal. A position holds the outer parameters, and standard normal numbers that this conditional law turns into the
rest. So a level with little data is non-centred and one with much is centred, at every value of its standard
deviation. The quadratic only chooses coordinates: the density is the program's own, times the Jacobian.

The terms take turns, from the fewest levels to the most, each given those before it, which keeps the cost linear. Each
is drawn together with the head, as its mean and the intercept are confounded. Only the last term's head is the real
one; the others are auxiliary variables, whose conditional density joins the target.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from pgm.core.records import Array, Record, Sites, namespace

from ..generic.objective import Objective
from ..generic.predictive import is_latent, map_draws, run
from ..model import Data, pin
from ..native import gather
from ..undocumented import quick_jit
from .design import GroupTerm, Multilevel

LOCATIONS = ("coef", "intercept", "cutpoints")  # the sites that shift the predictor
_BLOCK_VALUES = 2**16


class Sums(NamedTuple):
    """Weighted products over the rows, of a term's Q columns and of R shared ones.

    The shared columns are the head's, those of the coefficients among the outer parameters, and the working response.
    """

    shared: Array  # (R, R)
    own: Array  # (Q, Q, levels)
    cross: Array  # (Q, R, levels)
    weighted: Array | None = None  # (Q + head, outputs, rows): the columns through which earlier terms act


class Quadratic(Record):
    """Stands in for the log likelihood, and for the head's prior, around a reference point."""

    origin: Array  # the unconstrained vector there
    located: Array  # the coefficients there that are among the outer parameters
    sums: tuple[Sums, ...]  # one for each term, or one without levels
    prior_precision: Array
    prior_pull: Array
    dispersion: Array  # at the reference point, and the share of a row's variance that follows it


class Levels(NamedTuple):
    """A term's effects given the shared columns' weights, in units of their prior's root."""

    factor: list[jax.Array]  # of the precision: for each j, column j of its Cholesky factor, from the diagonal down
    cross: jax.Array  # (Q, R, levels), solved against that factor
    shared: jax.Array  # (R, R), with the effects integrated out

    @classmethod
    def of(cls, sums: Sums, root: jax.Array, scale: jax.Array) -> "Levels":
        """Written out, a level's Cholesky factorisation is a few vector operations over all levels."""
        width = len(root)
        own = _rotated(root, _rotated(root, sums.own).swapaxes(0, 1))
        rest = jnp.concatenate([scale * own + np.eye(width)[..., None], scale * _rotated(root, sums.cross)], 1)
        factor, solved = [], []
        for j in range(width):
            row = rest[0] * jax.lax.rsqrt(rest[0, 0])
            factor.append(row[: width - j])
            solved.append(row[width - j :])
            rest = rest[1:, 1:] - factor[-1][1:, None] * row[1:]
        if not width:
            return cls([], jnp.asarray(sums.cross), scale * sums.shared)
        return cls(factor, jnp.stack(solved), scale * sums.shared - sum(own @ own.T for own in solved))

    def log_determinant(self) -> jax.Array:
        return jnp.asarray(sum(jnp.log(column[0]).sum() for column in self.factor))

    def effects(self, weights: jax.Array, z: jax.Array) -> jax.Array:
        targets = z - (self.cross * weights[:, None]).sum(1)
        solved: list[jax.Array] = []
        for target, column in reversed(list(zip(targets, self.factor, strict=True))):
            solved.insert(0, (target - sum(column[1 + i] * own for i, own in enumerate(solved))) / column[0])
        return jnp.stack(solved)


class Point(NamedTuple):
    """What a position stands for. Effects have shape (outputs * q, levels)."""

    sites: Sites  # as their priors see them, without what is pinned
    vector: jax.Array  # the same, unconstrained
    standard: list[jax.Array]  # each term's effects in units of their prior's root
    effects: list[jax.Array]
    energy: jax.Array  # minus the log of the Jacobian, and of the auxiliary variables' density


class Posterior(Record):
    """Minus the log density of a position: the outer parameters, the head, and then the numbers of each term."""

    prior: Objective  # of the sites alone
    data: Data
    outer_basis: Array  # (vector, outer parameters)
    head_basis: Array  # (vector, head)
    shifts: Sites  # each of ``LOCATIONS`` to its change along the vector's linear entries, which are on a last axis
    held: tuple[int, ...]  # the entries of ``locations`` that the outer parameters move
    dispersion: str | None  # the site that scales the rows' variance, to the power below
    power: int
    quadratic: Quadratic

    @property
    def model(self) -> Multilevel:
        assert isinstance(self.prior.model, Multilevel)
        return self.prior.model

    @property
    def terms(self) -> tuple[GroupTerm, ...]:
        return tuple(self.data.X.groups)

    @property
    def n_leading(self) -> int:
        return self.outer_basis.shape[1] + self.head_basis.shape[1]

    @property
    def size(self) -> int:
        n_copies = max(len(self.terms) - 1, 0) * self.head_basis.shape[1]
        return self.n_leading + n_copies + sum(math.prod(sums.own.shape[1:]) for sums in self.quadratic.sums)

    @property
    def n_sampled(self) -> int:
        """The coordinates after these are exactly standard normal."""
        return self.size

    def __call__(self, position: jax.Array) -> jax.Array:
        point = self.point(position)
        X, y, weight = self.data
        sites = pinned(self.model, point.sites)
        predictor = sum(map(contribution, self.terms, point.effects), self.model.population(X, sites))
        log_likelihood = (self.model.family.log_kernel(predictor, y, self.model.auxiliary(X, sites)) * weight).sum()
        spread = sum((own**2).sum() for own in point.standard) / 2
        return spread + point.energy - self._log_prior(point.sites) - log_likelihood

    def point(self, position: jax.Array) -> Point:
        n_head, quadratic = self.head_basis.shape[1], self.quadratic
        outer, scale, given = self._outer(position)
        sites = pinned(self.model, outer.sites)
        z_head, z = position[self.n_leading - n_head : self.n_leading], position[self.n_leading :]
        standard, effects, energy, earlier = [], [], jnp.zeros(()), jnp.zeros(())
        if not self.terms:
            head, energy = self._head(scale * quadratic.sums[0].shared, given, z_head)
        for term, sums in zip(self.terms, quadratic.sums, strict=False):
            width, root, is_last = len(sums.own), block_root(term, sites), term is self.terms[-1]
            if sums.weighted is not None:
                sums = _without(sums, term, (sums.weighted * earlier).sum(1))
            levels = Levels.of(sums, root, scale)
            z_copy, z_levels, z = jnp.split(z, np.cumsum([0 if is_last else n_head, sums.own[0].size]))
            head, log_determinant = self._head(levels.shared, given, z_head if is_last else z_copy)
            weights = jnp.concatenate([head, given])
            standard.append(levels.effects(weights, z_levels.reshape(width, -1)))
            effects.append(_rotated(root.T, standard[-1]))
            energy += log_determinant + levels.log_determinant()
            if not is_last:
                earlier += contribution(term, effects[-1])
                energy += self._copy_energy(sums, scale, weights, effects[-1])
        return self._moved(outer, head, energy)._replace(standard=standard, effects=effects)

    def _outer(self, position: jax.Array) -> tuple[Point, jax.Array, jax.Array]:
        """The point with the head at its reference, the factor on the rows' precision, and the weights of the shared
        columns after the head's."""
        quadratic = self.quadratic
        vector = quadratic.origin + self.outer_basis @ position[: self.outer_basis.shape[1]]
        sites, log_jacobian = constrained(self.prior, vector)
        scale, (reference, share) = jnp.ones(()), quadratic.dispersion
        if self.dispersion:
            scale = 1 / (1 - share + share * (sites[self.dispersion] / reference) ** self.power)
        moved = locations(sites)[np.array(self.held, int)] - quadratic.located if self.held else jnp.zeros(0)
        return Point(sites, jnp.asarray(vector), [], [], -log_jacobian), scale, jnp.append(moved, -1.0)

    def _moved(self, point: Point, head: jax.Array, energy: jax.Array) -> Point:
        shift = self.head_basis @ head
        sites = point.sites | {site: point.sites[site] + along @ shift for site, along in self.shifts.items()}
        return point._replace(sites=sites, vector=point.vector + shift, energy=point.energy + energy)

    def _log_prior(self, sites: Sites) -> jax.Array:
        trace = run(self.model, self.prior.data, sites).values()
        return jnp.asarray(sum(site["fn"].log_prob(site["value"]).sum() for site in trace if is_latent(site)))

    def _head(self, shared: Array, given: jax.Array, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The head's shift from the reference point, and minus the log of its Jacobian."""
        n_head = len(z)
        factor = jnp.linalg.cholesky(shared[:n_head, :n_head] + self.quadratic.prior_precision, symmetrize_input=False)
        pull = self.quadratic.prior_pull - shared[:n_head, n_head:] @ given
        head = solve_triangular(factor, solve_triangular(factor, pull, lower=True) + z, trans=1, lower=True)
        return head, jnp.log(factor.diagonal()).sum()

    def _copy_energy(self, sums: Sums, scale: jax.Array, weights: jax.Array, effects: jax.Array) -> jax.Array:
        """Minus the log density of an auxiliary head, which is the quadratic's given the term's effects."""
        n_head, quadratic = self.head_basis.shape[1], self.quadratic
        precision = scale * sums.shared[:n_head, :n_head] + quadratic.prior_precision
        slope = sums.shared[:n_head] @ weights + (sums.cross[:, :n_head] * effects[:, None]).sum((0, 2))
        slope = scale * slope + quadratic.prior_precision @ weights[:n_head] - quadratic.prior_pull
        factor = jnp.linalg.cholesky(precision, symmetrize_input=False)
        return (solve_triangular(factor, slope, lower=True) ** 2).sum() / 2 - jnp.log(factor.diagonal()).sum()


class Collapsed(Posterior):
    """Of a Gaussian response with at most one term, where the quadratic is exact: the effects are integrated out.

    It reads no rows, so ``data`` holds one, with the weight of all.
    """

    @property
    def n_sampled(self) -> int:
        return self.n_leading

    def __call__(self, position: jax.Array) -> jax.Array:
        outer, scale, given = self._outer(position)
        root = block_root(self.terms[0], pinned(self.model, outer.sites)) if self.terms else jnp.zeros((0, 0))
        levels = Levels.of(self.quadratic.sums[0], root, scale)
        head, energy = self._head(levels.shared, given, position[self.outer_basis.shape[1] : self.n_leading])
        weights = jnp.concatenate([head, given])
        misfit = weights @ levels.shared @ weights - self.data.weight.sum() * jnp.log(scale)
        point = self._moved(outer, head, energy + levels.log_determinant())
        return point.energy - self._log_prior(point.sites) + misfit / 2


def constrained(prior: Objective, vector: Array) -> tuple[Sites, jax.Array]:
    """Every site but the effects, and the log of the Jacobian."""
    trace, log_jacobian = prior.trace(vector)
    return {name: site["value"] for name, site in trace.items()}, log_jacobian


def pinned(model: Multilevel, sites: Sites) -> Sites:
    return {name: pin(value, model.pinned.get(name)) for name, value in sites.items()}


def points(posterior: Posterior, positions: np.ndarray, kept: Callable[[Point], Sites]) -> Sites:
    """What is ``kept`` of each position's point, with the positions on the first axis."""
    work = posterior.size + (len(posterior.terms) > 1) * len(posterior.data.weight)
    size = int(np.clip(_BLOCK_VALUES // max(work, 1), 1, 64))
    return map_draws(lambda at: kept(_points(posterior, positions[at])), len(positions), size)


@quick_jit
def _points(posterior: Posterior, positions: Array) -> Point:
    found: Point = jax.lax.map(posterior.point, positions)
    return found


def locations(sites: Sites) -> Array:
    return namespace(*sites.values()).concatenate([sites[name].ravel() for name in LOCATIONS if name in sites])


def block_root(term: GroupTerm, sites: Sites) -> jax.Array:
    """The root of one level's covariance, over all outputs."""
    roots = jnp.asarray(term.root(sites)).reshape(-1, term.width, term.width)
    return (roots[:, :, None] * np.eye(len(roots))[:, None, :, None]).reshape(-1, len(roots) * term.width)


def contribution(term: GroupTerm, effects: Array) -> Array:
    """To the predictor, shape (outputs, rows). Column by column, XLA keeps it in one loop."""
    by_output = effects.reshape(-1, term.width, effects.shape[-1])
    return jnp.stack(
        [sum(gather(own[j], term.index) * term.values[:, j] for j in range(term.width)) for own in by_output]
    )


def _rotated(root: jax.Array, blocks: Array) -> jax.Array:
    """``root.T`` times the first axis."""
    return (root.reshape(*root.shape, *[1] * (blocks.ndim - 1)) * blocks[:, None]).sum(0)


def _without(sums: Sums, term: GroupTerm, earlier: jax.Array) -> Sums:
    """With the earlier terms taken from the working response. ``earlier`` is their product with each column."""
    width, n_head = len(sums.own), len(earlier) - len(sums.own)
    by_level = jnp.stack([jax.ops.segment_sum(own, term.index, term.n_levels) for own in earlier[:width]])
    is_response = np.arange(len(sums.shared)) == len(sums.shared) - 1
    overall = jnp.pad(earlier[width:].sum(1), (0, len(sums.shared) - n_head))
    return sums._replace(
        shared=sums.shared - overall[:, None] * is_response, cross=sums.cross - by_level[:, None] * is_response[:, None]
    )
