"""The likelihood with the group effects integrated out by Laplace's approximation, which is exact for Gaussian rows.

A level's effects are ``root @ u`` with ``u`` standard normal, so a root may be singular. At the mode of ``u``,

    log likelihood = sum of the rows' log densities - u'u / 2 - log det(H) / 2,    H = I + root' Z' W Z root,

where W is the rows' observed curvature. The gradient is exact, and needs H's inverse only on its non-zero cells.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .cholesky import Blocks, Factor, Pattern, times
from .rows import Expansion, Rows

Effects = list[np.ndarray]  # for each term, shape (levels, width)

_NEWTON_ITER = 100
_NUDGE = 1e-5  # of an auxiliary channel, for a difference of slopes


class Mode(NamedTuple):
    """The standardised effects' conditional mode. ``gain`` is what one more Newton step would bring."""

    effects: Effects
    channels: np.ndarray
    rows: Expansion
    products: Blocks
    factor: Factor
    gain: float


class Evaluation(NamedTuple):
    """``gradient`` is in the parameters, and ``variances`` holds each level's conditional covariance of ``u``."""

    value: float
    gradient: np.ndarray
    mode: Mode
    variances: list[np.ndarray]


class Marginal(NamedTuple):
    """A function of one vector of *parameters*: each channel's coefficients, then each term's roots (outputs, q, q).

    A channel is its offset plus its coefficients times its design, of shape (columns, rows). Under REML the
    coefficients of the ``restricted`` columns are integrated out as well.
    """

    rows: Rows
    designs: list[np.ndarray]
    offsets: list[np.ndarray | float]
    pattern: Pattern
    restricted: np.ndarray | None = None

    @property
    def parts(self) -> list[slice]:
        """Of the parameters, for each channel and then each term."""
        roots = (self.pattern.n_outputs * len(term.values) ** 2 for term in self.pattern.terms)
        ends = np.cumsum([0, *map(len, self.designs), *roots]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def root_parts(self) -> list[slice]:
        return self.parts[len(self.designs) :]

    def linear(self, parameters: np.ndarray) -> list[np.ndarray]:
        """The channels without offsets or effects."""
        return [parameters[part] @ design for part, design in zip(self.parts, self.designs, strict=False)]

    def stacked_roots(self, parameters: np.ndarray) -> list[np.ndarray]:
        terms = zip(self.pattern.terms, self.root_parts, strict=True)
        return [parameters[part].reshape(-1, len(term.values), len(term.values)) for term, part in terms]

    def roots(self, parameters: np.ndarray) -> list[np.ndarray]:
        """For each term, one matrix over all outputs."""
        return [scipy.linalg.block_diag(*own) for own in self.stacked_roots(parameters)]

    def at(self, parameters: np.ndarray, start: Effects | None) -> Evaluation | None:
        """``None`` if the effects have no proper mode within reach of ``start``."""
        pattern, roots = self.pattern, self.roots(parameters)
        base = np.stack([own + offset for own, offset in zip(self.linear(parameters), self.offsets, strict=True)])
        zeros = [np.zeros((term.n_levels, len(root))) for term, root in zip(pattern.terms, roots, strict=True)]
        if (mode := self._mode(base, roots, start or zeros)) is None:
            return None
        value = mode.rows.value - _dot(mode.effects, mode.effects) / 2 - mode.factor.log_determinant / 2
        inverse = mode.factor.selected_inverse()
        if roots:
            value, slopes, root_slopes = self._adjusted(value, mode, roots, inverse)
        else:
            slopes, root_slopes = self.rows.pull(base), []
        if self.restricted is not None:
            value += self._restrict(self.restricted, mode, roots, slopes, root_slopes)
        linear = [design @ slope for design, slope in zip(self.designs, slopes, strict=True)]
        gradient = np.concatenate([*linear, *(_diagonal_blocks(own, pattern.n_outputs).ravel() for own in root_slopes)])
        return Evaluation(value, gradient, mode, [inverse[s, s] for s in range(len(roots))])

    def _mode(self, base: np.ndarray, roots: list[np.ndarray], effects: Effects) -> Mode | None:
        """Damped Newton steps. Gaussian rows take one, and keep their factor."""
        channels, rows, height = self._joint(base, roots, effects)
        mode, is_proper = None, False
        for _ in range(_NEWTON_ITER):
            if not np.isfinite(height) or not np.isfinite(rows.curvature).all():
                return None
            if mode is None or not np.array_equal(rows.curvature, mode.rows.curvature):
                products, factor, is_proper = self._factored(rows.curvature, roots)
            slope = _plus(self._gathered(rows.slope, roots), effects, -1)
            step, before = factor.solve(slope), np.inf if mode is None else mode.gain
            mode = Mode(effects, channels, rows, products, factor, _dot(slope, step) / 2)
            if mode.gain < 1e-18 or (is_proper and before / 4 < mode.gain < 1e-9):  # or it is down to rounding
                return mode if is_proper else None
            for share in 0.5 ** np.arange(30):
                effects = _plus(mode.effects, step, share)
                channels, rows, later = self._joint(base, roots, effects)
                if later >= height + 0.1 * share * mode.gain - 1e-12 * abs(height) or mode.gain < 1e-6:
                    break
            else:
                return None
            height = later
        return None

    def _joint(
        self, base: np.ndarray, roots: list[np.ndarray], effects: Effects
    ) -> tuple[np.ndarray, Expansion, float]:
        channels = base.copy()
        channels[: self.pattern.n_outputs] += self._spread(effects, roots)
        rows = self.rows.expansion(channels)
        return channels, rows, rows.value - _dot(effects, effects) / 2

    def _factored(self, curvature: np.ndarray, roots: list[np.ndarray]) -> tuple[Blocks, Factor, bool]:
        """Of H, and whether it is positive definite. If not, of H without the rows that curve the wrong way."""
        products = self.pattern.products(curvature)
        try:
            return products, Factor.of(self.pattern, _sandwiched(products, [root.T for root in roots])), True
        except np.linalg.LinAlgError:
            if self.pattern.n_outputs > 1 or curvature.min() >= 0:
                raise
            return *self._factored(curvature.clip(min=0), roots)[:2], False

    def _spread(self, effects: Effects, roots: list[np.ndarray]) -> np.ndarray | float:
        return self.pattern.spread([own @ root.T for own, root in zip(effects, roots, strict=True)])

    def _gathered(self, slope: np.ndarray, roots: list[np.ndarray]) -> Effects:
        return [own @ root for own, root in zip(self.pattern.gather(slope), roots, strict=True)]

    def _adjusted(
        self, value: float, mode: Mode, roots: list[np.ndarray], inverse: Blocks
    ) -> tuple[float, np.ndarray, list[np.ndarray]]:
        """The value, and the slopes in the rows' channels and in the roots, as the mode moves with the parameters.

        The ``adjoint`` carries the determinant's dependence on the mode. It also holds Newton's next step, so the
        mode's remaining error cancels.
        """
        pattern, n_outputs = self.pattern, self.pattern.n_outputs
        variances = pattern.row_variances(_sandwiched(inverse, roots))
        slopes = self.rows.pull(mode.channels, np.zeros_like(mode.rows.slope), variances)
        adjoint = mode.factor.solve(_plus(self._gathered(slopes[:n_outputs], roots), mode.effects, -1))
        shift = np.asarray(self._spread(adjoint, roots))
        slopes = self.rows.pull(mode.channels, shift, variances)
        plain, total = pattern.gather(mode.rows.slope), pattern.gather(slopes[:n_outputs])
        root_slopes = [total[s].T @ mode.effects[s] + plain[s].T @ adjoint[s] for s in range(len(roots))]
        for (s, t), block in mode.products.items():
            root_slopes[s] -= np.tensordot(_right(block, roots[t]), inverse[s, t], ((0, 2), (0, 2)))
            if s != t:
                root_slopes[t] -= np.tensordot(_right(block.mT, roots[s]), inverse[s, t], ((0, 2), (0, 1)))
        value += (shift * mode.rows.slope).sum() - _dot(adjoint, mode.effects) - mode.gain
        return value, slopes, root_slopes

    def _restrict(
        self, X: np.ndarray, mode: Mode, roots: list[np.ndarray], slopes: np.ndarray, root_slopes: list[np.ndarray]
    ) -> float:
        """What REML adds to the value. It adds its share to the slopes in place."""
        weight = mode.rows.curvature[0]
        fitted = [mode.factor.solve(self._gathered(weight * column, roots)) for column in X]
        rest = X - np.array([self._spread(own, roots) for own in fitted]).reshape(len(X), -1)
        stacked = [np.stack(own, -1) for own in zip(*fitted, strict=True)]
        information = (rest * weight) @ rest.T + sum(np.tensordot(own, own, ((0, 1), (0, 1))) for own in stacked)
        root = scipy.linalg.cho_factor(information, check_finite=False)
        pulled = weight * scipy.linalg.cho_solve(root, rest, check_finite=False)
        slopes[1:] += (pulled * rest).sum(0)  # the only other channel is log sigma, and the weight is sigma ** -2
        for column, own in zip(pulled, fitted, strict=True):
            for s, sums in enumerate(self.pattern.gather(column[None])):
                root_slopes[s] += sums.T @ own[s]
        return len(X) * np.log(2 * np.pi) / 2 - np.log(root[0].diagonal()).sum()

    def information(self, parameters: np.ndarray, mode: Mode) -> np.ndarray:
        """The curvature in the parameters, exactly so without group terms and for a Gaussian model's coefficients.

        Otherwise it leaves out the determinant, and has REML's average information for the roots.
        """
        roots, n_outputs = self.roots(parameters), self.pattern.n_outputs
        pieces = [*zip(itertools.count(), self.parts, self.designs), *self._root_designs(roots, mode)]
        information = np.zeros((len(parameters),) * 2)
        sides = [np.empty((*own.shape, len(parameters))) for own in mode.effects]
        for channel, part, design in pieces:
            column = mode.rows.curvature[channel] if channel < n_outputs else self._curvature(mode.channels, channel)
            for other, other_part, other_design in pieces:
                if other < len(column):
                    block = (design * column[other]) @ other_design.T
                    information[part, other_part], information[other_part, part] = block, block.T
            for j, values in enumerate(design if roots else (), part.start):
                for side, own in zip(sides, self._gathered(column[:n_outputs] * values, roots), strict=True):
                    side[..., j] = own
        solved = mode.factor.solve(sides)
        return information - sum(np.tensordot(*pair, ((0, 1), (0, 1))) for pair in zip(sides, solved, strict=True))

    def _curvature(self, channels: np.ndarray, channel: int) -> np.ndarray:
        """Each row's curvature between one channel and all."""
        nudge = _NUDGE * np.eye(len(channels))[channel, :, None]
        return (self.rows.pull(channels - nudge) - self.rows.pull(channels + nudge)) / (2 * _NUDGE)

    def _root_designs(self, roots: list[np.ndarray], mode: Mode) -> list[tuple[int, slice, np.ndarray]]:
        """For each root's entries, the working columns whose products are their average information."""
        pieces, n_outputs, parts = [], self.pattern.n_outputs, self.root_parts
        for s, sums in enumerate(self.pattern.gather(mode.rows.slope)):
            index, values, _ = self.pattern.terms[s]
            q = len(values)
            for k, root in enumerate(_diagonal_blocks(roots[s], n_outputs)):
                effects, slope = (own[:, k * q : (k + 1) * q].T.take(index, 1) for own in (mode.effects[s], sums))
                design = (values[:, None] * effects + slope[:, None] * (root.T @ values)) / np.sqrt(2)
                start = parts[s].start + k * q * q
                pieces.append((k, slice(start, start + q * q), design.reshape(q * q, -1)))
        return pieces


def _dot(first: Effects, second: Effects) -> float:
    return sum((a * b).sum() for a, b in zip(first, second, strict=True))


def _plus(first: Effects, second: Effects, share: float) -> Effects:
    return [a + share * b for a, b in zip(first, second, strict=True)]


def _right(blocks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each block times one matrix, as a single product."""
    return times(blocks.reshape(-1, len(matrix)), matrix).reshape(blocks.shape)


def _sandwiched(blocks: Blocks, roots: Sequence[np.ndarray]) -> Blocks:
    """``root @ block @ root'``."""
    return {(s, t): _right(_right(block, roots[t].T).mT, roots[s].T).mT for (s, t), block in blocks.items()}


def _diagonal_blocks(matrix: np.ndarray, n_blocks: int) -> np.ndarray:
    return np.einsum("kakb->kab", matrix.reshape(n_blocks, len(matrix) // n_blocks, n_blocks, -1))
