"""Generalised linear models on standardised columns: normal priors and blocked derivatives.

``weights`` has shape (outputs, 1 + features): the intercept, then a coefficient for each column after
centring and scaling. Linear predictors have shape (..., outputs, rows).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array, namespace

from ..blocks import block_rows, pad_data, stream, take
from ..model import Data
from .earlier_rows import EarlierRows, Summary
from .likelihoods import Likelihood

_HOST_VALUES = 4_000_000  # up to which NumPy finishes a whole fit long before XLA would have compiled
_THIN = 500  # weights of a single output, up to which BLAS finds a gradient faster than XLA; not so a Hessian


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
    def flat(self) -> Array:
        """Whether the prior leaves each function free."""
        return ~self.precision.any((1, 2))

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


class Regression(NamedTuple):
    """A fitting problem. ``free`` has the shape of the weights; those that are not free stay at 0.

    ``earlier`` stands for rows that came before ``data``. With ``over_all_rows(function, merge)``, which visits
    rows that are not in memory, ``data`` is only a sample that has their total weight.
    """

    likelihood: Likelihood
    data: Data
    center: np.ndarray
    spread: np.ndarray
    prior: NormalPrior
    free: np.ndarray
    earlier: EarlierRows | None = None
    over_all_rows: Callable[..., Any] | None = None

    def weights(self, position: np.ndarray) -> np.ndarray:
        """Free weights of shape (..., free) laid out in full."""
        weights = np.zeros((*position.shape[:-1], *self.free.shape))
        weights[..., self.free] = position
        return weights

    def in_user_units(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Intercepts (..., outputs) and coefficients (..., outputs, features)."""
        weights = self.weights(position)
        coef = weights[..., 1:] / self.spread
        return weights[..., 0] - coef @ self.center, coef

    def from_user_units(self, intercept: np.ndarray, coef: np.ndarray) -> np.ndarray:
        return np.column_stack([intercept + coef @ self.center, coef * self.spread])[self.free]

    def blank_position(self) -> np.ndarray:
        """Where a search begins: no effects, and an intercept that suits the response."""
        weights = np.zeros(self.free.shape)
        weights[:, 0] = self.likelihood.baseline(self.data.y, self.data.weight)
        return weights[self.free]

    def thinned(self, n_rows: int) -> "Regression | None":
        """About ``n_rows`` rows at even steps, weighted up to stand for all. ``None`` if that would save little."""
        if self.over_all_rows is not None:
            return self._replace(over_all_rows=None)
        if len(self.data.weight) <= 4 * n_rows:
            return None
        step = len(self.data.weight) // n_rows | 1  # odd, in case classes alternate
        X, y, weight = take(self.data, slice(None, None, step))
        return self._replace(data=Data(np.ascontiguousarray(X), y, weight * step))

    def terms(self, position: np.ndarray, hessian: str | None, step: np.ndarray | None = None) -> Terms:
        """One pass over the rows. ``hessian`` is the precision of its products, "diagonal", or ``None``."""
        both = self.weights(np.stack([position, np.zeros_like(position) if step is None else step]))
        of_rows = functools.partial(_summed_terms, self.likelihood, self.center, 1 / self.spread, both, hessian)
        with np.errstate(over="ignore", invalid="ignore"):  # the line search backs away from an overflow
            sums = of_rows(self.data) if self.over_all_rows is None else self.over_all_rows(of_rows, _add_terms)
            return self._with_prior(both[0], hessian, *sums)

    def _with_prior(
        self, weights: np.ndarray, hessian: str | None, value: Any, gradient: Any, matrix: Any, reach: float
    ) -> Terms:
        """From the sums over the rows. A diagonal goes into the summary only."""
        total = float(self.data.weight.sum())
        if self.earlier is not None:
            own_value, own_gradient, own_matrix = self.earlier.terms(weights, hessian)
            value, gradient, total = value + own_value, gradient + own_gradient, total + self.earlier.total
            matrix = matrix + (np.diag(own_matrix) if own_matrix.ndim < matrix.ndim else own_matrix)
        summary = Summary(self.center, self.spread, weights, gradient, matrix, total)
        prior_value, prior_gradient = self.prior.value_and_grad(weights)
        free, whole = self.free.ravel(), hessian not in (None, "diagonal")
        matrix = (matrix + self.prior.hessian())[np.ix_(free, free)] if whole else np.empty((0, 0))
        return Terms(float(value + prior_value), (gradient + prior_gradient)[self.free], matrix, reach, summary)


def _summed_terms(
    likelihood: Likelihood, center: np.ndarray, factor: np.ndarray, both: np.ndarray, hessian: str | None, data: Data
) -> Any:
    n_rows = len(data.weight)
    size = max(block_rows(both[0].size), 512)  # a wide Hessian is worth adding up only over many rows
    thin = hessian is None and len(both[0]) == 1 and both[0].size <= _THIN

    @np.errstate(over="ignore", invalid="ignore")  # each thread has its own
    def block(rows: slice) -> Any:
        if thin or n_rows * both[0].size <= _HOST_VALUES:
            return _block_terms(likelihood, take(data, rows), center, factor, both, hessian)
        return to_host(_compiled_terms(likelihood, pad_data(take(data, rows), size), center, factor, both, hessian))

    return functools.reduce(_add_terms, stream(block, n_rows, size))


@np.errstate(over="ignore", invalid="ignore")
def _add_terms(first: Any, second: Any) -> Any:
    """The value, gradient, Hessian and reach of two sets of rows together."""
    return *(mine + theirs for mine, theirs in zip(first[:3], second[:3], strict=True)), max(first[3], second[3])


def _block_terms(
    likelihood: Likelihood, data: Data, center: Array, factor: Array, both: Array, hessian: str | None
) -> Any:
    xp, deviation = namespace(data.X), data.X - center
    predictor, change = xp.tensordot(both[..., 1:] * factor, deviation, (2, 1)) + both[..., :1]
    value = -likelihood.log_prob(predictor, data.y) @ data.weight
    slope = likelihood.residual(predictor, data.y) * data.weight
    gradient = -xp.column_stack([slope.sum(1), slope @ deviation * factor])
    if hessian is None:
        return value, gradient, xp.zeros((0, 0)), abs(change).max()
    Z = xp.concatenate([xp.ones((len(deviation), 1)), deviation * factor], 1)
    diagonal, across = likelihood.curvature(predictor, data.y)
    if hessian == "diagonal":
        return value, gradient, ((diagonal * data.weight) @ Z**2).ravel(), abs(change).max()
    return value, gradient, _hessian(Z, diagonal, across, data.weight, hessian), abs(change).max()


_compiled_terms = jax.jit(_block_terms, static_argnames="hessian")


def _hessian(Z: Array, diagonal: Array, across: Array | None, weight: Array, precision: str) -> Array:
    """From a likelihood's curvature, with products in that precision."""
    xp, heaviest = namespace(Z), weight.max()  # relative to it, the products stay within the range of float32
    scaled = (xp.sqrt(diagonal * (weight / heaviest))[..., None] * Z).astype(precision)
    if across is None:
        return heaviest * (scaled[0].T @ scaled[0]).astype(float)
    mixed = ((across * xp.sqrt(weight / heaviest)).T[..., None] * Z[:, None]).astype(precision)
    same_output = np.eye(len(across), dtype=bool)[:, None, :, None]
    matrix = xp.where(same_output, (scaled.mT @ scaled)[:, :, None], -xp.tensordot(mixed, mixed, (0, 0)))
    return heaviest * matrix.reshape(len(across) * Z.shape[1], -1).astype(float)
