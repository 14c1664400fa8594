"""The scaled recursions of a hidden Markov chain.

They are several times as fast as those in logs, and say whether underflow could show, in which case their caller
turns to those. Only the loops over steps need JAX; the rest runs under either array library.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from pgm.core.records import Array, namespace

from ..either import WRITTEN_OUT, add_columns, needs_jax
from ..native import get, native, put
from .base import choose
from .markov import Smoothed, Trellis, entering, pairs

T = TypeVar("T")
Messages = tuple[jax.Array, jax.Array]  # the one that arrives at a step, and the array that keeps each step's

# What underflow takes from a state is below 1e-308 / _SAFE, and so nothing beside the _SAFE that it keeps.
_SAFE = 1e-100


def smooth(trellis: Trellis, weight: Array) -> Smoothed:
    """Under ``jit``, only the fields that are used get computed."""
    (emission, peak), xp = _scaled(trellis), namespace(trellis.log_emission)
    predicted, backward = _both_ways(trellis._replace(log_emission=emission))
    total, later = add_columns(predicted * emission), emission * backward
    both = add_columns(predicted * later)
    filtered, arriving, log_predictive = predicted * emission * (1 / total), later * (1 / both), xp.log(total) + peak
    moves = trellis.transition * pairs(filtered, arriving * xp.where(trellis.first, 0, weight), trellis.transition.ndim)
    log_held_out = xp.log(both / add_columns(predicted * backward)) + peak
    exact = _is_exact(trellis, predicted, total) & (backward.min() > _SAFE)
    return Smoothed(log_predictive, filtered, predicted * arriving, moves, log_held_out, backward, exact)


def draw_path(trellis: Trellis, uniform: Array) -> tuple[Array, Array, Array]:
    """Forward filtering and backward sampling: a path, each step's log predictive density, and whether it is exact."""
    emission, peak = _scaled(trellis)
    predicted, path = _filter_and_draw(trellis._replace(log_emission=emission), uniform)
    total = add_columns(predicted * emission)
    return path, namespace(total).log(total) + peak, _is_exact(trellis, predicted, total)


def _scaled(trellis: Trellis) -> tuple[Array, Array]:
    """Each step's densities as shares of their highest, and the log of that. The loops take them in place of logs."""
    peak = trellis.log_emission.max(0)
    return namespace(peak).exp(trellis.log_emission - peak), peak


def _is_exact(trellis: Trellis, predicted: Array, total: Array) -> Array:
    return namespace(total).all(((predicted > _SAFE) | trellis.first) & (total > _SAFE))


def _loops(function: Callable[..., T]) -> Callable[..., T]:
    """``native`` for few states. More need reductions, which XLA may hand to a library that it cannot call from
    there, and their work hides the cost of an ordinary loop."""

    @functools.wraps(function)
    def kernel(trellis: Trellis, *others: Array) -> T:
        is_few = len(trellis.transition) <= WRITTEN_OUT
        return native(function, trellis, *others) if is_few else function(trellis, *others)

    return needs_jax(kernel)


def _out_of(trellis: Trellis, t: jax.Array) -> Array:
    return trellis.transition if trellis.transition.ndim == 2 else get(trellis.transition, t, 2)


def _forward_step(trellis: Trellis, t: jax.Array, messages: Messages) -> Messages:
    message = jnp.where(get(trellis.first, t), trellis.initial, messages[0])
    joint = (message * get(trellis.log_emission, t, 1))[:, None]
    ahead = jnp.divide(add_columns(joint * _out_of(trellis, t)), add_columns(joint))
    return ahead, put(messages[1], t, message, 1)


def _start(emission: Array) -> Messages:
    """An even message, for a piece that was cut from within a sequence."""
    return jnp.full(len(emission), 1 / len(emission)), jnp.zeros(emission.shape)


@_loops
def _both_ways(trellis: Trellis) -> tuple[Array, Array]:
    """The backward recursion is the forward one, reversed. In one loop, each works while the other waits."""
    n_steps, start = len(trellis.first), _start(trellis.log_emission)
    reverse = Trellis(jnp.ones(()), entering(trellis.transition).swapaxes(0, 1), trellis.log_emission, trellis.last)

    def step(t: jax.Array, both: tuple[Messages, Messages]) -> tuple[Messages, Messages]:
        return _forward_step(trellis, t, both[0]), _forward_step(reverse, n_steps - 1 - t, both[1])

    forward, backward = jax.lax.fori_loop(0, n_steps, step, (start, start))
    return forward[1], backward[1]


@_loops
def _filter_and_draw(trellis: Trellis, uniform: Array) -> tuple[Array, Array]:
    n_steps, emission = len(trellis.first), trellis.log_emission
    predicted = jax.lax.fori_loop(0, n_steps, functools.partial(_forward_step, trellis), _start(emission))[1]

    def draw(i: jax.Array, state: Messages) -> Messages:
        t, (into, path) = n_steps - 1 - i, state
        own = choose(get(predicted, t, 1) * get(emission, t, 1) * into, get(uniform, t))
        into = get(_out_of(trellis, jnp.maximum(t - 1, 0)), own, 1)
        return jnp.where(get(trellis.first, t), 1, into), put(path, t, own)

    return predicted, jax.lax.fori_loop(0, n_steps, draw, (jnp.ones(len(emission)), jnp.zeros(n_steps, int)))[1]
