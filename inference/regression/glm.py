"""Generalised linear models on standardised columns: normal priors and blocked derivatives.

``weights`` has shape (outputs, 1 + features): the intercept, then a coefficient for each column after
centring and scaling. Linear predictors have shape (..., outputs, rows).
"""

import functools
from typing import NamedTuple

import jax
import numpy as np

from pgm.core.records import Array, Record, namespace
from pgm.core.sources import Batch, Source
from pgm.core.tables import Matrix, dense, is_sparse

from ..blocks import block_rows, pad_data, stream, take
from ..either import evaluate, is_small
from ..model import Data
from .earlier_rows import EarlierRows, Summary
from .responses import Response
from .sparse_rows import SparseRows

PILOT_ROWS = 16_384


class Predictors(NamedTuple):
    """The ``X`` of a regression's program: features (rows, features), and any known part of each predictor."""

    features: Array
    offset: Array | None = None


class NormalPrior(NamedTuple):
    """A normal or flat prior on the weights, as a sum of quadratics in linear functions of them.

    The functions are ``weights @ anchor``, on which the intercept's prior lies, and each column of
    coefficients. For function ``j``, ``precision[j]`` has shape (outputs, outputs) and ``mean[j]`` (outputs,).
    """

    anchor: np.ndarray
    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def none(cls, n_outputs: int, size: int) -> "NormalPrior":
        return cls(np.zeros(size), np.zeros((size, n_outputs)), np.zeros((size, n_outputs, n_outputs)))

    @property
    def flat(self) -> np.ndarray:
        """Whether the prior leaves each function free."""
        return np.count_nonzero(self.precision, (1, 2)) == 0

    def value_and_grad(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        gap = np.vstack([weights @ self.anchor, weights[:, 1:].T]) - self.mean
        pull = np.einsum("jcd,jd->jc", self.precision, gap)
        gradient = np.outer(pull[0], self.anchor)
        gradient[:, 1:] += pull[1:].T
        return float((gap * pull).sum() / 2), gradient

    def hessian(self) -> np.ndarray:
        size, n_outputs = self.mean.shape
        hessian = np.einsum("cd,i,j->cidj", self.precision[0], self.anchor, self.anchor)
        features = np.arange(1, size)
        hessian[:, features, :, features] += self.precision[1:]
        return hessian.reshape(n_outputs * size, -1)


class Terms(NamedTuple):
    """Minus the log posterior and its derivatives, over the flattened free weights."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray
    reach: float  # the most that a given step changes any row's linear predictor
    summary: Summary  # of the likelihood alone, over all weights


class Glm(NamedTuple):
    """A fitting problem. ``free`` has the shape of the weights; those that are not free stay at 0.

    ``sample`` holds the ``rows`` that are in memory, or else some that have their total weight. ``earlier`` stands
    for those that came before. ``baseline`` is a predictor that does for all rows, roughly.
    """

    family: Response
    rows: Source[Data]
    sample: Data
    center: np.ndarray
    spread: np.ndarray
    baseline: float
    prior: NormalPrior
    free: np.ndarray
    earlier: EarlierRows | None = None

    def standardized(self, features: Matrix) -> np.ndarray:
        return np.column_stack([np.ones(features.shape[0]), (dense(features) - self.center) / self.spread])

    def weights(self, position: np.ndarray) -> np.ndarray:
        """Free weights of shape (..., free) laid out in full."""
        weights = np.zeros((*position.shape[:-1], *self.free.shape))
        weights[..., self.free] = position
        return weights

    def blank_position(self) -> np.ndarray:
        """Where a search begins: no effects, and an intercept that suits the response."""
        weights = np.zeros(self.free.shape)
        weights[:, 0] = self.baseline
        return weights[self.free]

    def thinned(self) -> "Glm | None":
        """A pilot's rows, at even steps and weighted up to stand for all. ``None`` if that would save little."""
        some, n_rows = self.sample, len(self.sample.weight)
        if isinstance(self.rows, Batch):
            if n_rows <= 4 * PILOT_ROWS or is_sparse(some.X.features):
                return None
            step = n_rows // PILOT_ROWS | 1  # odd, in case classes alternate
            some = jax.tree.map(np.ascontiguousarray, take(some, slice(None, None, step)))
            some = some._replace(weight=some.weight * step)
        return self._replace(rows=Batch(some), sample=some)

    def terms(self, position: np.ndarray, hessian: str | None, step: np.ndarray | None = None) -> Terms:
        """One pass over the rows. ``hessian`` is the precision of its products, "diagonal", or ``None``."""
        weights, shift = self.weights(np.stack([position, np.zeros_like(position) if step is None else step]))
        visit = _Pass(self.family, self.center, 1 / self.spread, np.stack([weights, shift]), hessian)
        value, gradient, matrix, reach = self.rows.fold(visit.over, _Sums.merge)
        total = float(self.sample.weight.sum())
        with np.errstate(over="ignore", invalid="ignore"):  # the line search backs away from an overflow
            if self.earlier is not None:
                own_value, own_gradient, own_matrix = self.earlier.terms(weights, hessian)
                value, gradient, total = value + own_value, gradient + own_gradient, total + self.earlier.total
                matrix = matrix + (np.diag(own_matrix) if own_matrix.ndim < matrix.ndim else own_matrix)
            summary = Summary(self.center, self.spread, weights, np.asarray(gradient), np.asarray(matrix), total)
            summary = summary.replace(value=float(value) + (0 if self.earlier is None else self.earlier.value))
            prior_value, prior_gradient = self.prior.value_and_grad(weights)
            free, whole = self.free.ravel(), hessian not in (None, "diagonal")
            curvature = (summary.hessian + self.prior.hessian())[np.ix_(free, free)] if whole else np.empty((0, 0))
            slope = (summary.gradient + prior_gradient)[self.free]
            return Terms(float(value + prior_value), slope, curvature, float(reach), summary)


class _Sums(NamedTuple):
    value: Array
    gradient: Array
    hessian: Array
    reach: Array

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "_Sums") -> "_Sums":
        value, gradient, hessian = (mine + theirs for mine, theirs in zip(self[:3], other[:3], strict=True))
        return _Sums(value, gradient, hessian, np.maximum(self.reach, other.reach))


class _Pass(Record):
    """``both`` stacks the weights and the step that led to them."""

    family: Response
    center: Array
    factor: Array
    both: Array
    hessian: str | None

    def over(self, data: Data) -> _Sums:
        n_rows, width = len(data.weight), self.both[0].size
        if is_sparse(data.X.features):
            return self._sparse_sums(data)
        if self.family.closed_form and is_small(n_rows * width):
            return evaluate(_Pass.sums, self.center, self, data)
        # A wide Hessian is worth adding up only over many rows.
        size = block_rows(len(self.center)) if self.hessian in (None, "diagonal") else max(block_rows(width), 512)
        own = jax.device_put(self)  # a block gets there sooner as the kernel's argument

        def of_block(rows: slice) -> _Sums:
            return evaluate(_Pass.sums, own.center, own, pad_data(take(data, rows), size))

        return functools.reduce(_Sums.merge, stream(of_block, n_rows, size))

    def sums(self, data: Data) -> _Sums:
        (features, offset), y, weight = data
        xp, deviation = namespace(features), features - self.center
        # Apart, since XLA multiplies by two vectors faster than by a matrix of two columns.
        predictor, change = ((deviation @ (own[:, 1:] * self.factor).T + own[:, 0]).T for own in self.both)
        predictor = predictor if offset is None else predictor + offset
        slope = self.family.residual(predictor, y) * weight
        gradient = -xp.column_stack([slope.sum(1), slope @ deviation * self.factor])
        matrix = xp.zeros((0, 0))
        if self.hessian is not None:
            Z = xp.concatenate([xp.ones((len(deviation), 1)), deviation * self.factor], 1)
            matrix = _hessian(Z, *self.family.curvature(predictor, y), weight, self.hessian)
        return _Sums(-self.family.log_prob(predictor, y) @ weight, gradient, matrix, abs(change).max())

    def _sparse_sums(self, data: Data) -> _Sums:
        (features, offset), y, weight = data
        rows = SparseRows.of(features, np.asarray(self.center), np.asarray(self.factor))
        predictor, change = (rows.times(own) for own in np.asarray(self.both))
        predictor = predictor if offset is None else predictor + offset
        matrix = np.zeros((0, 0))
        with np.errstate(all="ignore"):  # the line search backs away from an overflow
            value, slope = -self.family.log_prob(predictor, y) @ weight, self.family.residual(predictor, y) * weight
            if self.hessian is not None:
                diagonal, across = self.family.curvature(predictor, y)
                across = None if across is None else np.asarray(across)
                matrix = _sparse_hessian(rows, np.asarray(diagonal), across, weight, self.hessian)
            return _Sums(value, -rows.summed(np.asarray(slope)), matrix, abs(change).max())


def _sparse_hessian(
    rows: SparseRows, diagonal: np.ndarray, across: np.ndarray | None, weight: np.ndarray, precision: str
) -> np.ndarray:
    if precision == "diagonal":
        return rows.squares(diagonal * weight).ravel()
    if across is None:
        return rows.gram(diagonal[0] * weight)
    outputs = range(len(across))
    return np.block(
        [[rows.gram(weight * (diagonal[c] if c == d else -across[c] * across[d])) for d in outputs] for c in outputs]
    )


def _hessian(Z: Array, diagonal: Array, across: Array | None, weight: Array, precision: str) -> Array:
    """From a family's curvature, with products in that precision."""
    if precision == "diagonal":
        return ((diagonal * weight) @ Z**2).ravel()
    xp, heaviest = namespace(Z), weight.max()  # relative to it, the products stay within the range of float32
    scaled = (xp.sqrt(diagonal * (weight / heaviest))[..., None] * Z).astype(precision)
    if across is None:
        return heaviest * (scaled[0].T @ scaled[0]).astype(float)
    mixed = ((across * xp.sqrt(weight / heaviest)).T[..., None] * Z[:, None]).astype(precision)
    same_output = np.eye(len(across), dtype=bool)[:, None, :, None]
    matrix = xp.where(same_output, (scaled.mT @ scaled)[:, :, None], -xp.tensordot(mixed, mixed, (0, 0)))
    return heaviest * matrix.reshape(len(across) * Z.shape[1], -1).astype(float)
