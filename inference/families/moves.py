"""Steps within a conjugate posterior that tend to land across from the present value: overrelaxation.

Assignments drawn under some parameters pull the next parameters toward those, so plain Gibbs sampling crawls where
groups overlap. A posterior writes its present value as independent normal and gamma variables, moves each of them
here, and puts them together again. Each move leaves its distribution exactly invariant, and needs no loop.
"""

import jax
import jax.numpy as jnp

from pgm.core.records import Array

from ..noise import CubedNormal, Noise

# More would speed up overlapping groups further, but slow down the spread of those that stand apart.
_REFLECTION = 0.8
_FRESH = 0.125  # the share of moves that forget the present value, and so come back from any tail


def moved_normal(z: Array, noise: Noise) -> jax.Array:
    """Adler's step for standard normal variables."""
    reflection = jnp.where(noise.random(z.shape) < _FRESH, 0, _REFLECTION)
    return jnp.sqrt(1 - reflection**2) * noise.standard_normal(z.shape) - reflection * z


def moved_gamma(gamma: Array, shape: Array, noise: Noise) -> jax.Array:
    """For gamma variables of rate 1."""
    return jnp.exp(_moved_logs(gamma, shape, noise))


def moved_table(table: Array, concentration: Array, noise: Noise) -> jax.Array:
    """For rows of Dirichlet probabilities, which are gamma variables over their sum. A concentration of 0 gives 0."""
    total, drawn = noise.attempt_gamma(concentration.sum(-1, keepdims=True))
    return jnp.where(drawn, jax.nn.softmax(_moved_logs(table * total, concentration, noise)), table)


def _moved_logs(gamma: Array, shape: Array, noise: Noise) -> jax.Array:
    """Adler's step on the cube roots, with Metropolis's correction."""
    cube = CubedNormal(shape)
    z = cube.normal(gamma, noise)
    proposal = moved_normal(z, noise)
    accepted = cube.log_weight(proposal) - cube.log_weight(z) > -noise.standard_exponential(z.shape)
    return cube.log_gamma(jnp.where(accepted, proposal, z), noise)
