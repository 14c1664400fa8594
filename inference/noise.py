"""Random numbers inside a compiled loop, under the method names of a NumPy generator.

They are the outputs of SplitMix64 (Steele, Lea and Flood, 2014), any of which follows from its position by two
multiplications. On a CPU, JAX's own generator takes twenty times as long, and three times as long to compile.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array

Shape = tuple[int, ...]

_STRIDE = 0x9E3779B97F4A7C15


def random_keys(rng: np.random.Generator, count: int) -> np.ndarray:
    """Raw JAX keys, shape (count, 2). Made on the host, they need no kernel."""
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


def random_seed(rng: np.random.Generator) -> np.ndarray:
    return np.asarray(rng.integers(2**64, dtype=np.uint64))


class Noise:
    """Stream ``number`` of a seed. Each call takes fresh numbers, so make one inside the traced code that uses it."""

    def __init__(self, seed: Array, number: Array | int = 0) -> None:
        self._origin = _scrambled(jnp.asarray(number, jnp.uint64) * np.uint64(_STRIDE) + seed)
        self._used = 0

    def seed(self) -> jax.Array:
        """For an inner loop, each of whose iterations makes its own ``Noise`` of it."""
        return self._bits(())

    def key(self) -> jax.Array:
        """A raw JAX key, for NumPyro."""
        return self._bits((2,)).astype(jnp.uint32)

    def random(self, size: Shape = ()) -> jax.Array:
        """Uniform, and never 0 or 1."""
        one_to_two = self._bits(size) >> np.uint64(12) | np.float64(1).view(np.uint64)
        return jax.lax.bitcast_convert_type(one_to_two, jnp.float64) - (1 - 2.0**-53)

    def standard_exponential(self, size: Shape = ()) -> jax.Array:
        return -jnp.log(self.random(size))

    def standard_normal(self, size: Shape = ()) -> jax.Array:
        return jnp.sqrt(2 * self.standard_exponential(size)) * jnp.cos(np.pi * self.random(size))

    def standard_gamma(self, shape: Array, size: Shape | None = None) -> jax.Array:
        """All entries at once; ``jax.random.gamma`` takes them one by one."""
        shape, seed = jnp.broadcast_to(shape, jnp.shape(shape) if size is None else size), self.seed()

        def attempt(state: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array, jax.Array]:
            count, value, done = state
            fresh, accepted = Noise(seed, count).attempt_gamma(shape)
            return count + 1, jnp.where(done, value, fresh), done | accepted

        start = jnp.zeros((), int), jnp.zeros(shape.shape), jnp.zeros(shape.shape, bool)
        return jax.lax.while_loop(lambda state: ~state[2].all(), attempt, start)[1]

    def attempt_gamma(self, shape: Array) -> tuple[jax.Array, jax.Array]:
        """One round of Marsaglia and Tsang's method: candidates, and which of them, 95% or more, are gamma draws."""
        cube = CubedNormal(shape)
        z = self.standard_normal(shape.shape)
        rejected = cube.log_weight(z) <= -self.standard_exponential(shape.shape)  # a NaN shape ends in NaN
        return jnp.exp(cube.log_gamma(z, self)), ~rejected

    def _bits(self, size: Shape) -> jax.Array:
        first, self._used = self._used + 1, self._used + math.prod(size)
        places = jnp.arange(math.prod(size), dtype=jnp.uint64).reshape(size) + np.uint64(first)
        return _scrambled(self._origin + places * np.uint64(_STRIDE))


class CubedNormal:
    """A gamma variable as ``d * (1 + z / sqrt(9 d)) ** 3``, in which ``z`` is nearly standard normal.

    A shape below 1 is raised by 1, and the variable is then shrunk by a power of a uniform number.
    """

    def __init__(self, shape: Array) -> None:
        self.shape, self.d = shape, jnp.where(shape < 1, shape + 1, shape) - 1 / 3

    def log_weight(self, z: Array) -> jax.Array:
        """The log ratio of the density of ``z`` to the normal one, which is at most 0."""
        step = z / jnp.sqrt(9 * self.d)
        log_ratio = z**2 / 2 + self.d * (3 * jnp.log1p(step) - step * (3 + step * (3 + step)))
        return jnp.where(step <= -1, -jnp.inf, log_ratio)

    def log_gamma(self, z: Array, noise: Noise) -> jax.Array:
        """In logs, because a small shape underflows. A shape of 0 gives minus infinity."""
        shrinking = jnp.where(self.shape < 1, noise.standard_exponential(z.shape) / self.shape, 0)
        return jnp.log(self.d) + 3 * jnp.log1p(z / jnp.sqrt(9 * self.d)) - shrinking

    def normal(self, gamma: Array, noise: Noise) -> jax.Array:
        """A draw of the ``z`` behind a gamma variable."""
        raised = gamma + jnp.where(self.shape < 1, noise.standard_exponential(gamma.shape), 0)
        return (jnp.exp(jnp.log(raised / self.d) / 3) - 1) * jnp.sqrt(9 * self.d)


def _scrambled(bits: jax.Array) -> jax.Array:
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
