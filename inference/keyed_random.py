"""A JAX key behind the methods of a NumPy generator, so that one conjugate draw serves the host and ``jit``."""

from typing import Any

import jax
import jax.numpy as jnp

from pgm.core.records import Array

Shape = tuple[int, ...]


class KeyedRandom:
    """Each call takes a fresh key. Make one inside the traced function that uses it, never outside."""

    def __init__(self, key: Array) -> None:
        self._key, self._calls = key, 0

    def next_key(self) -> jax.Array:
        self._calls += 1
        return jax.random.fold_in(self._key, self._calls)

    def random(self, size: Shape = ()) -> jax.Array:
        return jax.random.uniform(self.next_key(), size)

    def standard_normal(self, size: Shape = ()) -> jax.Array:
        return jax.random.normal(self.next_key(), size)

    def standard_exponential(self, size: Shape = ()) -> jax.Array:
        return jax.random.exponential(self.next_key(), size)

    def standard_gamma(self, shape: Array, size: Shape | None = None) -> jax.Array:
        """Marsaglia and Tsang's method on all entries at once; ``jax.random.gamma`` takes them one by one."""
        size = jnp.shape(shape) if size is None else size
        shape, key = jnp.broadcast_to(shape, size), self.next_key()
        d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3

        def attempt(state: Any) -> Any:
            i, value, done = state
            u = jax.random.uniform(jax.random.fold_in(key, i), (3, *size), minval=jnp.finfo(float).tiny)
            z = jax.scipy.special.ndtri(u[0])
            v = (1 + z / jnp.sqrt(9 * d)) ** 3
            rejected = (v <= 0) | (jnp.log(u[1]) >= z**2 / 2 + d * (1 - v + jnp.log(v)))  # a NaN shape gives NaN
            fresh = d * v * jnp.where(shape < 1, u[2] ** (1 / shape), 1)
            return i + 1, jnp.where(done, value, fresh), done | ~rejected

        return jax.lax.while_loop(lambda state: ~state[2].all(), attempt, (0, jnp.zeros(size), jnp.zeros(size, bool)))[
            1
        ]
