"""A table of probabilities that moves with each row's covariates: a multinomial logit.

    P(group k | z) is proportional to table[k] * exp(coef[k] @ (z - center))

So the table holds at the centre, and its Dirichlet prior is one more row there. Below, a table has shape (origins,
groups): a mixture has one origin, and a chain one for each state.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import ContrastNormal
from pgm.core.matrices import by_stack, cholesky, solve_triangular
from pgm.core.records import Array, Record, Sites, namespace
from pgm.core.tables import Matrix, dense

from ..either import log_of, log_sum
from ..families.categorical import normalized
from ..families.statistics import ratio
from ..noise import Noise

COVARIATES = "(covariates)"  # the entry of an assignment's counts that holds them

_LENGTHS = (1, 0.3, 0.03, 0)
_LONGEST_STEP = 5.0  # in log odds for each standard deviation of a covariate
_FLAT = 1e-4  # a curvature, in rows, at which the data no longer hold a coefficient back
_LONGEST_MOVE = 1.7  # of Newton's step. Above 1 a move tends to land across the mode, as in ``moves``


class Logit(Record):
    """``site`` holds the coefficients of the ``table``, for the covariates in these ``columns`` of the rows.

    A mixture's have shape (groups, covariates) and sum to zero over groups. A chain's have shape (states, states,
    covariates), and are 0 for staying.
    """

    table: str
    site: str
    columns: np.ndarray
    center: np.ndarray
    spread: np.ndarray

    def read(self, X: Matrix) -> np.ndarray:
        """Standardised, shape (covariates, rows)."""
        return np.ascontiguousarray(((dense(X[:, self.columns]) - self.center) / self.spread).T)

    def log_probs(self, values: Sites, covariates: Array) -> Array:
        """The table for each row, along a new last axis."""
        return _log_probs(values[self.table], values[self.site] * self.spread, covariates)

    def can_update(self, prior: dist.Distribution) -> bool:
        return isinstance(prior, dist.Normal | ContrastNormal)

    def maximize(self, values: Sites, counts: Sites, imagined: Sites, prior: dist.Distribution | None) -> Sites:
        """The best of several lengths of Newton's step, of which one is 0. So EM still climbs."""
        rows, xp = self._rows(values, counts, imagined, prior), namespace(counts[self.site])
        start = self._point(values)
        gradient, curvature = rows.derivatives(start)
        ridge = 1e-12 * (1 + xp.trace(curvature, axis1=1, axis2=2))[:, None, None] * np.eye(gradient.shape[1])
        step = by_stack(xp.linalg.solve, curvature + ridge, gradient[..., None])[..., 0]
        step = step / xp.maximum(xp.abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
        heights = xp.stack([rows.height(start.moved(length * step)) for length in _LENGTHS])
        return self._values(start.moved(xp.asarray(_LENGTHS)[heights.argmax(0), None] * step), values, imagined)

    def move(self, values: Sites, counts: Sites, imagined: Sites, prior: dist.Distribution, noise: Noise) -> Sites:
        """Metropolis's step for each origin, proposed along Newton's (Gamerman, 1997).

        A proposal of any length is exact for a normal posterior. The length is random, as short ones leave the tails.
        """
        rows, start = self._rows(values, counts, imagined, prior), self._point(values)
        length = _LONGEST_MOVE * noise.random((len(start.table), 1))
        width, free = jnp.sqrt(length * (2 - length)), rows.free.reshape(len(length), -1)

        def proposal(point: _Point) -> tuple[Array, Array, Array]:
            gradient, curvature = rows.derivatives(point)
            root = cholesky(curvature + 0.25 * np.eye(free.shape[1]))
            drift = length * solve_triangular(root, gradient[..., None], lower=True)[..., 0]
            return root.mT, drift, jnp.log(jnp.diagonal(root, 0, 1, 2)).sum(1) + rows.height(point)

        root, drift, before = proposal(start)
        forth = noise.standard_normal(free.shape) * free
        step = solve_triangular(root, (drift + width * forth)[..., None], lower=False)
        root, drift, after = proposal(start.moved(step[..., 0]))
        back = ((root @ step)[..., 0] + drift) / width
        odds = after - before + ((forth**2).sum(1) - (back**2).sum(1)) / 2
        accepted = -noise.standard_exponential(odds.shape) < odds
        return self._values(start.moved(jnp.where(accepted[:, None], step[..., 0], 0)), values, imagined)

    def score(self, values: Sites, counts: Sites) -> Sites:
        """The gradient of the counts' log likelihood."""
        by_row, table = counts[self.site], values[self.table]
        residual = by_row - by_row.sum(-2, keepdims=True) * np.exp(self.log_probs(values, counts[COVARIATES]))
        return {
            self.table: ratio(residual.sum(-1), table) + by_row.sum((-2, -1))[..., None],
            self.site: residual @ counts[COVARIATES].T * self.spread,
        }

    def is_adrift(self, values: Sites, counts: Sites, imagined: Sites, unit: float) -> bool:
        """Whether the likelihood has no curvature in some coefficients. ``unit`` is the weight of a light row."""
        rows = self._rows(values, counts, imagined, None)
        curvature = rows.derivatives(self._point(values))[1] / unit
        variance = np.linalg.inv(curvature + 1e-3 * _FLAT * np.eye(curvature.shape[1])).diagonal(0, 1, 2)
        return bool((variance.reshape(rows.free.shape) * rows.free)[..., 1:].max() > 1 / _FLAT)

    def _point(self, values: Sites) -> "_Point":
        table, coef = values[self.table], values[self.site] * self.spread
        return _Point(table, coef) if table.ndim == 2 else _Point(table[None], (coef - coef[0])[None])

    def _values(self, point: "_Point", values: Sites, free: Sites) -> Sites:
        table, coef = point.table, point.coef / self.spread
        if values[self.table].ndim == 1:
            table, coef = table[0], coef[0] - coef[0].mean(0)
        return {site: own for site, own in ((self.table, table), (self.site, coef)) if site in free}

    def _rows(self, values: Sites, counts: Sites, imagined: Sites, prior: dist.Distribution | None) -> "_Rows":
        """``imagined`` has the table's pseudo-counts, and which coefficients are free, unless either is fixed."""
        by_row, xp = counts[self.site], namespace(counts[self.site])
        n_origins, size, _ = shape = self._point(values).coef.shape
        moves = ~np.eye(n_origins, size, dtype=bool)[..., None]  # the others are the reference
        free = moves & xp.concatenate(
            [
                (values[self.table] > 0).reshape(n_origins, size, 1) & (self.table in imagined),
                xp.broadcast_to(imagined.get(self.site, False), shape),
            ],
            -1,
        )
        loc, weight, coupling = np.zeros(shape), np.zeros(shape), np.eye(size)
        if isinstance(prior, dist.Normal):
            loc, weight = prior.loc * self.spread, 1 / (prior.scale * self.spread)
        elif isinstance(prior, ContrastNormal):
            loc, weight = (xp.insert(own, 0, 0, 0)[None] for own in (prior.loc, 1 / prior.scale))
            loc, weight, coupling = loc * self.spread, weight / self.spread, 2 * (coupling - 1 / size)
        pseudo = xp.broadcast_to(imagined.get(self.table, 0.0), shape[:2])[..., None]
        return _Rows(
            xp.concatenate([by_row.reshape(n_origins, size, -1), pseudo], -1),
            xp.pad(counts[COVARIATES], ((0, 0), (0, 1))),
            free,
            loc,
            weight * free[..., 1:],
            coupling,
        )


class _Point(NamedTuple):
    """The coefficients are standardised, and are 0 for each origin's reference."""

    table: Array
    coef: Array

    def moved(self, step: Array) -> "_Point":
        """By a step in the log odds and coefficients, of shape (origins, groups x (1 + covariates))."""
        step = step.reshape(*self.table.shape, -1)
        return _Point(normalized(self.table * namespace(step).exp(step[..., 0])), self.coef + step[..., 1:])


class _Rows(NamedTuple):
    """Counts by row, the imagined one last. The prior's log density is a square in ``(coef - loc) * weight``."""

    counts: Array  # (origins, groups, rows)
    covariates: Array
    free: Array  # (origins, groups, 1 + covariates)
    loc: Array
    weight: Array
    coupling: Array  # (groups, groups)

    def height(self, point: _Point) -> Array:
        xp, z = namespace(self.counts), (point.coef - self.loc) * self.weight
        log_probs = xp.where(self.counts > 0, _log_probs(*point, self.covariates), 0)
        return (self.counts * log_probs).sum((1, 2)) - (z * (self.coupling @ z)).sum((1, 2)) / 2

    def derivatives(self, point: _Point) -> tuple[Array, Array]:
        """The gradient and minus the Hessian. What is not free has a gradient of 0, and stands apart."""
        xp, (n_origins, size, width) = namespace(self.counts), self.free.shape
        design = xp.concatenate([xp.ones((1, self.covariates.shape[1])), self.covariates])
        probs, totals = xp.exp(_log_probs(*point, self.covariates)), self.counts.sum(1, keepdims=True)
        weight, z = (xp.insert(own, 0, 0, 2) for own in (self.weight, (point.coef - self.loc) * self.weight))
        gradient = (self.counts - totals * probs) @ design.T - weight * (self.coupling @ z)

        scores = (probs[:, :, None] * design).reshape(n_origins, size * width, -1)
        within = xp.tile((scores * totals) @ design.T, size) * np.kron(np.eye(size), np.ones((width, width)))
        curvature = within - (scores * totals) @ scores.mT
        weight, free = weight.reshape(n_origins, -1), self.free.reshape(n_origins, -1)
        curvature += weight[:, None] * weight[..., None] * xp.kron(self.coupling, np.eye(width))
        curvature = xp.where(free[:, None] & free[..., None], curvature, np.eye(size * width))
        return gradient.reshape(n_origins, -1) * free, curvature


def _log_probs(table: Array, coef: Array, covariates: Array) -> Array:
    logits = log_of(table)[..., None] + coef @ covariates
    return logits - log_sum(logits, -2)[..., None, :]
