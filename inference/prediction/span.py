"""A row's scores under all draws, from its scores under a few.

A linear predictor, or the log density of an exponential family, is a sum of a few products of something of the row's
and something of the draw's. So as functions of the draw, the scores of all rows lie in one small linear space. Some
rows that are scored in full show that space. Any other row is scored at some more draws than it has dimensions: least
squares gives the row's coordinates, and the residual shows whether it needs a function that those rows lacked.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..blocks import block_rows

MOST_DIMENSIONS = 128
_SPARE = 8  # draws that a row is scored at, beyond one and a quarter for each dimension
_RESIDUAL = 1e-6  # at those draws, as a share of the row's standard deviation between draws
_ERROR = 1e-4  # the same at any draw, of the rows that show the space
_MOST_SHARED = 1e3  # standard deviation between draws


class Span:
    """``basis`` has shape (outputs, dimensions, draws). Over the draws its functions have mean 0 and covariance 1."""

    def __init__(self, basis: np.ndarray) -> None:
        n_outputs, n_dimensions, self.n_draws = basis.shape
        self.basis, self.landmarks = basis, _landmarks(self.n_draws, n_dimensions)
        self.reach = np.sqrt((basis**2).sum(1).max(1))[:, None]  # the most standard deviations that a draw lies out
        with_ones = np.concatenate([basis, np.ones((n_outputs, 1, self.n_draws))], 1)
        self.single, self._design = with_ones.astype(np.float32), with_ones[..., self.landmarks]
        self._solver = np.linalg.pinv(self._design)

    @classmethod
    def of(cls, scores: np.ndarray) -> "Span | None":
        """From some rows' scores, shape (rows, draws, outputs). ``None`` if they need too many dimensions."""
        scores = scores[np.isfinite(scores).all((1, 2))]
        if len(scores) <= MOST_DIMENSIONS:
            return None
        bases = []
        for output in range(scores.shape[2]):
            if (basis := _basis(scores[..., output])) is None:
                return None
            bases.append(basis)
        size = max(map(len, bases))
        span = cls(np.stack([np.pad(basis, [(0, size - len(basis)), (0, 0)]) for basis in bases]))
        rows, inside = span.place(scores[:, span.landmarks])
        for output, (center, z, spread) in enumerate(zip(rows.center, rows.z, rows.spread, strict=True)):
            error = np.abs(z @ span.basis[output] + center[:, None] - scores[..., output]).max(1)
            if (error > _ERROR * spread)[inside].any():
                return None
        return span if inside.mean() > 0.5 else None

    @np.errstate(invalid="ignore", over="ignore")
    def place(self, scores: np.ndarray) -> tuple["Placed", np.ndarray]:
        """From scores at the landmarks, shape (rows, landmarks, outputs). Also which rows lie in the space."""
        scores = np.ascontiguousarray(np.moveaxis(scores, 2, 0))
        found = (moved := scores - scores[..., :1]) @ self._solver
        residual, z = moved - found @ self._design, found[..., :-1]
        variance = np.vecdot(z, z)
        is_near = np.vecdot(residual, residual) <= _RESIDUAL**2 * len(self.landmarks) * variance
        inside = (is_near & ((variance == 0) | ((variance > 1e-50) & (variance < 1e50)))).all(0)  # as float32 holds
        if len(scores) > 1:  # a large term that all outputs share would leave float32 no digits for their differences
            inside &= variance.min(0) < _MOST_SHARED**2
        center = np.where(inside, scores[..., 0] + found[..., -1], 0)
        return Placed(self, center, np.where(inside[:, None], z, 0)), inside

    @functools.cached_property
    def higher_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the first output: the mean of each product of two functions with each function, and with each such."""
        left, right = np.triu_indices(len(basis := self.basis[0]))
        pairs = basis[left] * basis[right] * np.where(left == right, 1, 2)[:, None]
        return pairs @ basis.T / self.n_draws, pairs @ pairs.T / self.n_draws


class Placed(NamedTuple):
    """Rows in a span: their mean scores, shape (outputs, rows), and coordinates, shape (outputs, rows, dimensions)."""

    span: Span
    center: np.ndarray
    z: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation of each score between draws."""
        return np.sqrt(np.vecdot(self.z, self.z))

    def take(self, rows: np.ndarray) -> "Placed":
        return Placed(self.span, self.center[:, rows], self.z[:, rows])

    def over_draws(
        self, reduce: Callable[..., np.ndarray], center: np.ndarray | float = 0, *beside: np.ndarray
    ) -> np.ndarray:
        """``reduce`` of the scores about another centre, some rows at a time, joined along the first axis.

        It gets them in float32 with the shape (outputs, rows, draws), and may overwrite them. Then come those rows of
        each array ``beside``.
        """
        n_outputs, n_rows = self.center.shape
        shift = np.broadcast_to(np.maximum(center, -1e30), self.center.shape)[..., None]
        z = np.concatenate([self.z, shift], 2, dtype=np.float32)
        size = block_rows(n_outputs * self.span.n_draws / 2)
        space = np.empty((n_outputs, min(size, n_rows), self.span.n_draws), np.float32)
        found = []
        for start in range(0, n_rows, size):
            rows = slice(start, start + size)
            scores = np.matmul(z[:, rows], self.span.single, out=space[:, : n_rows - start])
            found.append(reduce(scores, *(own[rows] for own in beside)))
        return np.concatenate(found, dtype=float)


def _landmarks(n_draws: int, n_dimensions: int) -> np.ndarray:
    return np.linspace(0, n_draws - 1, min(n_draws, n_dimensions * 5 // 4 + _SPARE)).astype(int)


def _basis(scores: np.ndarray) -> np.ndarray | None:
    """For the rows of one output. Which of their combinations matter is read off a few draws."""
    n_draws = scores.shape[1]
    scores = scores - scores[:, :1]
    scores -= scores.mean(1, keepdims=True)
    scores /= np.maximum(np.abs(scores).max(1, keepdims=True), 1e-300)
    some = scores[:, _landmarks(n_draws, MOST_DIMENSIONS)]
    combinations, sizes, _ = np.linalg.svd(some, full_matrices=False)
    n_dimensions = max(1, (sizes > _RESIDUAL / 10 * np.sqrt(some.shape[1])).sum())
    if n_dimensions > MOST_DIMENSIONS:
        return None
    functions = np.column_stack([np.ones(n_draws), scores.T @ combinations[:, :n_dimensions]])
    return np.linalg.qr(functions)[0].T[1:] * np.sqrt(n_draws)
