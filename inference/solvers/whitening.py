"""Coordinates in which a density is nearly standard normal, learned from draws and their gradients.

The scales make the covariance of the draws equal to that of the gradients, as in nutpie. For a normal density that is
exact however few the draws, so it adds no noise to thousands of coordinates that are right already.
"""

from typing import NamedTuple

import jax
import numpy as np
import scipy.special

from pgm.core.records import Array, Record, namespace

from .frame import Potential

_IMAGINED = 2  # draws of a standard normal, which keep the present coordinates where the chains have hardly moved
_LEAST_FOR_SKEW = 200  # draws
_TAIL = 1.8  # in standard deviations: where the skew is read
_MOST_SKEW, _CHANCE_SKEW = 0.85, 0.2


class Bend(NamedTuple):
    """A map of each coordinate, whose slope goes from ``1 - skew`` to ``1 + skew`` around ``center``.

    The logarithm of a standard deviation that may be 0 has a long tail on one side and a wall on the other, which no
    one step size suits.
    """

    center: Array
    width: Array
    skew: Array

    @classmethod
    def of(cls, draws: np.ndarray) -> "Bend":
        low, median, high = np.quantile(draws, scipy.special.ndtr([-_TAIL, 0, _TAIL]), axis=0)
        width = np.where(high > low, high - low, 1) / (2 * _TAIL)
        skew = ((low + high) / 2 - median) / width / (np.hypot(_TAIL, 1) - 1)
        return cls(median, width, np.clip(skew**3 / (skew**2 + _CHANCE_SKEW**2), -_MOST_SKEW, _MOST_SKEW))

    def at(self, x: Array) -> tuple[Array, Array, Array]:
        """Its value, its slope, and the derivative of the slope's logarithm."""
        t = (x - self.center) / self.width
        root = namespace(t).sqrt(t * t + 1)
        slope = 1 + self.skew * t / root
        return x + self.skew * self.width * (root - 1), slope, self.skew / (self.width * root**3 * slope)

    def inverse(self, y: Array) -> Array:
        s, rest = (y - self.center) / self.width + self.skew, 1 - self.skew**2
        return self.center + self.width * (s - self.skew * np.sqrt(s * s + rest)) / rest


class Whitened(Record):
    """An objective in coordinates ``z``. The leading ones are mixed and then bent, and the others only scaled."""

    objective: Potential
    origin: Array
    basis: Array
    scale: Array
    bend: Bend

    @classmethod
    def of(cls, objective: Potential, origin: np.ndarray, basis: np.ndarray) -> "Whitened":
        zeros = np.zeros(len(basis))
        return cls(objective, origin, basis, np.ones(len(origin) - len(basis)), Bend(zeros, zeros + 1, zeros))

    def __call__(self, z: jax.Array) -> jax.Array:
        slope = self.bend.at(self._leading(z))[1]
        return self.objective(jax.numpy.asarray(self.position(z))) - jax.numpy.log(slope).sum()

    def position(self, z: Array) -> Array:
        others = self.origin[len(self.basis) :] + z[..., len(self.basis) :] * self.scale
        return namespace(z).concatenate([self.bend.at(self._leading(z))[0], others], -1)

    def learned(self, draws: np.ndarray, gradients: np.ndarray) -> tuple["Whitened", np.ndarray]:
        """Better coordinates, and the draws in those. Both arguments have shape (draws, size)."""
        n_leading, bend = len(self.basis), self.bend
        if len(draws) >= _LEAST_FOR_SKEW:
            bend, draws, gradients = self._bent_anew(draws, gradients)
        both = np.stack([draws, gradients])
        mean, slope = means = both.mean(1)
        leading, others = np.split(both - means[:, None], [n_leading], -1)
        spread, stiffness = leading.mT @ leading + (_IMAGINED + n_leading / 2) * np.eye(n_leading)
        root = matrix_power(stiffness, 0.5)
        basis = matrix_power(stiffness, -0.5) @ matrix_power(root @ spread @ root, 0.25)
        scale = np.divide(*((others**2).sum(1) + _IMAGINED)) ** 0.25
        center = mean - np.concatenate([basis @ basis.T @ slope[:n_leading], scale**2 * slope[n_leading:]])
        origin = self.origin + np.concatenate([self.basis @ center[:n_leading], self.scale * center[n_leading:]])
        leading, others = np.split(draws - center, [n_leading], -1)
        draws = np.hstack([np.linalg.solve(basis, leading.T).T, others / scale])
        return Whitened(self.objective, origin, self.basis @ basis, self.scale * scale, bend), draws

    def _leading(self, z: Array) -> Array:
        return self.origin[: len(self.basis)] + z[..., : len(self.basis)] @ self.basis.T

    def _bent_anew(self, draws: np.ndarray, gradients: np.ndarray) -> tuple[Bend, np.ndarray, np.ndarray]:
        """And what the same points' coordinates and gradients are under the new bend."""
        n_leading, inverse = len(self.basis), np.linalg.inv(self.basis)
        positions, slope, drift = self.bend.at(self._leading(draws))
        pull = (gradients[:, :n_leading] @ inverse + drift) / slope
        bend = Bend.of(np.asarray(positions))
        _, slope, drift = bend.at(straight := bend.inverse(positions))
        draws = np.hstack([(straight - self.origin[:n_leading]) @ inverse.T, draws[:, n_leading:]])
        return bend, draws, np.hstack([(pull * slope - drift) @ self.basis, gradients[:, n_leading:]])


def matrix_power(matrix: np.ndarray, exponent: float, least: float = 0.0) -> np.ndarray:
    """Of the eigenvalues' sizes, which count as at ``least`` this.

    It is symmetric, and so the same whichever eigenvectors rounding picks where their values tie.
    """
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values).clip(min=max(least, 1e-15 * values.max(initial=0)))
    return np.asarray(vectors * sizes**exponent @ vectors.T)
