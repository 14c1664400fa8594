"""The affine coordinates in which solvers see a density."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import jax

from pgm.core.records import Array

from ..undocumented import quick_jit

A = TypeVar("A", bound=Array)
Potential = Callable[[jax.Array], jax.Array]  # minus a log density, as a pytree


class Frame(NamedTuple):
    """Coordinates ``z`` with ``position = origin + basis @ z``. A vector stands for a diagonal basis."""

    origin: Array
    basis: Array

    def position(self, z: A) -> A:
        return cast(A, self.origin + (z @ self.basis.T if self.basis.ndim == 2 else z * self.basis))

    def gradient(self, gradient: A) -> A:
        return cast(A, gradient @ self.basis if self.basis.ndim == 2 else gradient * self.basis)

    @property
    def idle(self) -> Array:
        """Which coordinates move nothing."""
        return (self.basis == 0).all(0) if self.basis.ndim == 2 else self.basis == 0

    def potential(self, objective: Potential, z: jax.Array) -> jax.Array:
        """The objective in these coordinates. One that moves nothing is given a standard normal."""
        return objective(self.position(z)) + (self.idle * z**2).sum() / 2


@quick_jit
def differentiated(objective: Potential, position: Array) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(objective)(position)
