"""What a generalised linear model keeps of rows that it will not see again, and how that stands in for them.

It keeps the gradient and Hessian of their log likelihood at the latest estimate: a Laplace summary. Taken as a
quadratic, that forgets rows whose curvature was small at the time, such as a first batch of one class. But the
Hessian is also the mass, mean and covariance of the rows, weighted by their curvature. So they are replaced by
imagined rows with just those moments, which have the same gradient and Hessian, and whose curvature changes
with the weights as that of real rows does.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from pgm.core.records import Record

from ..nodes import even_normals
from .row_order import RowOrder

_LEAST_PAIRS = 128  # of imagined rows, each the other's mirror image
_ROUNDING = 1e-13  # a variance below this share of the mean square is none
_MOST_WEIGHT = 10  # of an imagined row, against an equal share of the real rows' weight


class Recoding(NamedTuple):
    """How the features of earlier rows change when a stream's design does.

    Old feature ``i`` becomes feature ``kept[i]`` of ``width``, plus ``shift[i]`` times old feature ``gap[i]``,
    which marks the cells that were filled. A new feature is 0 in all earlier rows.
    """

    kept: np.ndarray
    gap: np.ndarray
    shift: np.ndarray
    width: int

    def widened(self, values: np.ndarray) -> np.ndarray:
        """Values of shape (..., old features) in their new places."""
        wider = np.zeros((*values.shape[:-1], self.width))
        wider[..., self.kept] = values
        return wider

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self.widened(rows + self.shift * rows[..., self.gap])

    def coefficients(self, coef: np.ndarray) -> np.ndarray:
        """Those of shape (outputs, features) that give the earlier rows the predictors they had."""
        moved = coef.copy()
        np.subtract.at(moved.T, self.gap, (coef * self.shift).T)
        return self.widened(moved)


class Summary(Record):
    """Minus the log likelihood of rows whose weights add up to ``total``, to second order about ``weights``.

    All is for the features standardised by ``center`` and ``spread``. ``weights`` and ``gradient`` have shape
    (outputs, 1 + features). ``hessian`` is over the flattened weights, or is only that matrix's diagonal.

    The imagined rows' higher derivatives rest on the real rows being like them. ``guessed`` is what they have added
    to the gradient within each step, and ``guessed_hessian`` what they have added to the Hessian. ``compounded`` is
    all that they have added to the gradient, through that Hessian too; it does not shrink with the batches' size.
    """

    center: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    total: float
    guessed: np.ndarray | None = None
    guessed_hessian: np.ndarray | None = None
    compounded: np.ndarray | None = None
    order: RowOrder | None = None
    value: float = np.nan  # at ``weights``, without the family's constant; NaN from a file that lacks it


class ImaginedRows(NamedTuple):
    """Rows of shape (groups, rows, 1 + features), with the curvature ``mass`` (groups, 1) in each.

    A group's predictor is the difference of the two classes in ``pairs`` (2, groups), since the Hessian of a
    softmax is a sum of binary ones. Class 0 has no weights. ``chance`` is that of each row's rarer outcome, and
    is ``None`` for counts; ``sign`` says whether a larger predictor raises it.
    """

    rows: np.ndarray
    mass: np.ndarray
    pairs: np.ndarray
    chance: np.ndarray | None
    sign: np.ndarray | float

    def predictor(self, weights: np.ndarray) -> np.ndarray:
        return (self.rows @ (self._contrasts @ weights)[..., None])[..., 0]

    def terms(self, shift: np.ndarray, with_hessian: bool) -> tuple[float, np.ndarray, np.ndarray | None]:
        """Their loss above its tangent after a shift of the weights, with its gradient and Hessian."""
        change, chance = self.sign * self.predictor(shift), self.chance
        if chance is None:
            value, slope, curvature = np.expm1(change) - change, np.expm1(change), np.exp(change)
        else:
            odds, variance = special.logit(chance) + change, chance * (1 - chance)
            value = (np.logaddexp(0, odds) + np.log1p(-chance) - chance * change) / variance
            slope = (special.expit(odds) - chance) / variance
            curvature = special.expit(odds) * special.expit(-odds) / variance
        hessian = self.hessian(curvature) if with_hessian else None
        gradient = self._contrasts.T @ ((self.mass * self.sign * slope)[:, None] @ self.rows)[:, 0]
        return float((self.mass * value).sum()), gradient, hessian

    @property
    def _contrasts(self) -> np.ndarray:
        classes = np.arange(1, self.pairs.max() + 1)
        return (self.pairs[1, :, None] == classes) * 1.0 - (self.pairs[0, :, None] == classes)

    def hessian(self, curvature: np.ndarray) -> np.ndarray:
        """Over the flattened weights, from each row's curvature for a unit of mass."""
        scaled = np.sqrt(self.mass * curvature)[..., None] * self.rows
        n_classes, size, (first, second) = self.pairs.max() + 1, self.rows.shape[2], self.pairs
        blocks = np.zeros((n_classes, n_classes, size, size))
        blocks[first, second] = blocks[second, first] = -scaled.mT @ scaled
        blocks[range(n_classes), range(n_classes)] = -blocks.sum(1)
        return blocks[1:, 1:].swapaxes(1, 2).reshape((n_classes - 1) * size, -1)


class EarlierRows(NamedTuple):
    """A convex stand-in for the rows behind a summary. ``curvature`` is a diagonal if the summary's was."""

    weights: np.ndarray
    gradient: np.ndarray
    curvature: ImaginedRows | np.ndarray
    total: float
    guessed: np.ndarray
    guessed_hessian: np.ndarray | None
    compounded: np.ndarray
    value: float

    @classmethod
    def of(
        cls, summary: Summary, recoding: Recoding, center: np.ndarray, spread: np.ndarray, bounded: bool
    ) -> "EarlierRows":
        """For features that are now standardised otherwise. ``bounded`` is true of classes, and not of counts."""
        offset = (recoding.features(summary.center) - center) / spread

        def restandardized(rows: np.ndarray) -> np.ndarray:
            features = recoding.features(rows[..., 1:] * summary.spread) / spread + rows[..., :1] * offset
            return np.concatenate([rows[..., :1], features], -1)

        coef = recoding.coefficients(summary.weights[:, 1:] / summary.spread) * spread
        weights = np.column_stack([summary.weights[:, 0] - coef @ offset, coef])
        curvature: ImaginedRows | np.ndarray
        if summary.hessian.ndim == 1:
            mass, squares = np.split(summary.hessian.reshape(len(weights), -1), [1], axis=1)
            squares = recoding.widened(squares * summary.spread**2) / spread**2 + mass * offset**2
            curvature = np.hstack([mass, squares])
        else:
            imagined = _imagine(summary, bounded)
            curvature = imagined._replace(rows=restandardized(imagined.rows))
        guessed, compounded = (
            np.zeros_like(weights) if own is None else restandardized(own)
            for own in (summary.guessed, summary.compounded)
        )
        if (matrix := summary.guessed_hessian) is not None:
            for _ in range(2):  # its rows, then its columns
                matrix = restandardized(matrix.reshape(len(matrix), len(weights), -1)).reshape(len(matrix), -1).T
        gradient = restandardized(summary.gradient)
        return cls(weights, gradient, curvature, summary.total, guessed, matrix, compounded, summary.value)

    def with_guesses(self, following: Summary) -> Summary:
        """The next summary, with the account of what has been guessed up to its weights."""
        if not isinstance(self.curvature, ImaginedRows) or following.hessian.ndim == 1:
            return following
        shift = following.weights - self.weights
        _, gradient, after = self.curvature.terms(shift, True)
        before = self.curvature.hessian(np.ones(self.curvature.rows.shape[:2]))
        so_far = np.zeros_like(before) if self.guessed_hessian is None else self.guessed_hessian
        linear, carried = ((matrix @ shift.ravel()).reshape(shift.shape) for matrix in (before, so_far))
        return following.replace(
            guessed=self.guessed + gradient - linear,
            guessed_hessian=so_far + after - before,
            compounded=self.compounded + gradient - linear + carried,
        )

    def products(self) -> np.ndarray:
        """A Gram matrix that is singular in the directions in which the real rows' was."""
        assert isinstance(self.curvature, ImaginedRows)
        scaled = np.sqrt(self.curvature.mass)[..., None] * self.curvature.rows
        return (scaled.mT @ scaled).sum(0)

    def terms(self, weights: np.ndarray, hessian: str | None) -> tuple[float, np.ndarray, np.ndarray]:
        """As a block of real rows gives them."""
        shift = weights - self.weights
        if isinstance(self.curvature, ImaginedRows):
            value, gradient, matrix = self.curvature.terms(shift, hessian is not None)
            matrix = matrix.diagonal() if matrix is not None and hessian == "diagonal" else matrix
        else:
            gradient = self.curvature * shift
            value, matrix = (gradient * shift).sum() / 2, self.curvature.ravel()
        value += (self.gradient * shift).sum()
        return value, gradient + self.gradient, np.zeros((0, 0)) if hessian is None or matrix is None else matrix


def _imagine(summary: Summary, bounded: bool) -> ImaginedRows:
    n_outputs, size = summary.weights.shape
    own = summary.hessian.reshape(n_outputs, size, n_outputs, size).swapaxes(1, 2)
    pairs = np.array(np.triu_indices(n_outputs + 1, 1))
    products = np.concatenate([own.sum(1), -own[tuple(pairs[:, n_outputs:] - 1)]])
    mass = products[:, :1, 0].clip(min=1e-300)
    # A pair of classes that no row is torn between holds only the rounding error of the others.
    products = np.where(mass[..., None] > _ROUNDING * mass.max(), products, 0) / mass[..., None]
    mean, unit = products[:, :1, 1:], np.sqrt(products.diagonal(0, 1, 2)[:, None, 1:].clip(min=0))
    safe = np.where(unit > 0, unit, np.inf)
    variances, axes = np.linalg.eigh((products[:, 1:, 1:] - mean.mT * mean) / safe / safe.mT)
    root = (axes * np.sqrt(np.where(variances > _ROUNDING, variances, 0))[:, None]) @ axes.mT * unit
    rows = np.pad(mean + _normal_points(size - 1) @ root, ((0, 0), (0, 0), (1, 0)), constant_values=1)
    imagined = ImaginedRows(rows, mass / rows.shape[1], pairs, None, 1.0)
    if not bounded:
        return imagined
    odds = imagined.predictor(summary.weights)
    chance = np.maximum(special.expit(-abs(odds)), mass / summary.total / _MOST_WEIGHT).clip(1e-300, 0.5)
    return imagined._replace(chance=chance, sign=np.where(odds > 0, -1.0, 1.0))


@functools.lru_cache(maxsize=4)
def _normal_points(width: int) -> np.ndarray:
    """Evenly spread points whose mean, covariance and third moments are exactly a standard normal's."""
    n_pairs = max(_LEAST_PAIRS, 1 << width.bit_length())
    points = even_normals(width, n_pairs)
    left, _, right = np.linalg.svd(points, full_matrices=False)
    points = left @ right * n_pairs**0.5
    return np.vstack([points, -points])
