"""Inference in a Markov chain seen through noise, on plain arrays.

Sequences lie end to end: ``log_emission`` has shape (states, steps), and ``first`` marks the steps at which
a sequence begins. These recursions are in logs, so they never underflow, and they have finite gradients at
structural zeros. The faster, scaled ones are in ``scaled``.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pgm.core.records import Array, namespace

from ..either import log_of, log_sum, needs_jax
from ..families.categorical import normalized
from .base import Marks, choose, finite


class Trellis(NamedTuple):
    initial: Array  # (states,)
    transition: Array  # (states, states), from row to column
    log_emission: Array  # (states, steps)
    first: Array  # (steps,)

    @classmethod
    def of(cls, initial: Array, transition: Array, log_density: Array, marks: Marks) -> "Trellis":
        """Without the states that a step is known not to have, and with a log density of 0 for padding."""
        log_emission = namespace(log_density, marks.weight).where(marks.weight > 0, marks.allowing(log_density), 0)
        return cls(initial, transition, log_emission, marks.starts)

    @property
    def last(self) -> Array:
        return jnp.roll(self.first, -1)


class Smoothed(NamedTuple):
    """Steps lie along the last axis."""

    log_predictive: Array  # log p(x[t] | earlier steps); minus infinity where the data are impossible
    filtered: Array  # p(state[t] | steps up to t)
    smoothed: Array  # p(state[t] | all steps)
    moves: Array  # the expected weighted count of each transition
    log_held_out: Array  # log p(x[t] | all other steps)
    backward: Array  # the density of the later steps given each state, up to a factor
    exact: Array | bool = True  # false if underflow may have changed anything


def forward_in_logs(trellis: Trellis) -> tuple[Array, Array]:
    """The log probability of each state given the earlier steps, and of each step given those."""
    log_initial, log_transition = log_of(trellis.initial), log_of(trellis.transition)

    def step(ahead: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, tuple[Array, Array]]:
        predicted = jnp.where(inputs[1], log_initial, ahead)
        joint = predicted + inputs[0]
        total = log_sum(joint, 0)
        return log_sum((joint - finite(total))[:, None] + log_transition, 0), (predicted, total)

    return jax.lax.scan(step, log_initial, (trellis.log_emission.T, trellis.first))[1]


@needs_jax
def viterbi(trellis: Trellis) -> Array:
    """The most probable path. Of equally probable states it takes the lowest."""
    log_initial, log_transition = log_of(trellis.initial), log_of(trellis.transition)

    def climb(ahead: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, jax.Array]:
        best = jnp.where(inputs[1], log_initial, ahead) + inputs[0]
        best -= finite(best.max())
        return (best[:, None] + log_transition).max(0), best

    def descend(later: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, jax.Array]:
        state = jnp.argmax(inputs[0] + jnp.where(inputs[1], 0, log_transition[:, later]))
        return state, state

    scores = jax.lax.scan(climb, log_initial, (trellis.log_emission.T, trellis.first))[1]
    return jax.lax.scan(descend, jnp.zeros((), int), (scores, trellis.last), reverse=True)[1]


@needs_jax
def draw_path_in_logs(trellis: Trellis, uniform: Array) -> tuple[Array, Array]:
    """Forward filtering and backward sampling: a path, and each step's log predictive density."""
    (predicted, log_predictive), into = forward_in_logs(trellis), log_of(trellis.transition).T

    def step(later: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, jax.Array]:
        logs = inputs[0] + jnp.where(inputs[1], 0, into[later])
        state = choose(jnp.exp(logs - logs.max()), inputs[2])
        return state, state

    inputs = (predicted + trellis.log_emission.T, trellis.last, uniform)
    return jax.lax.scan(step, jnp.zeros((), int), inputs, reverse=True)[1], log_predictive


def simulate_path(initial: Array, transition: Array, first: Array, uniform: Array) -> Array:
    def step(earlier: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, jax.Array]:
        state = choose(jnp.where(inputs[0], initial, jnp.asarray(transition)[earlier]), inputs[1])
        return state, state

    return jax.lax.scan(step, jnp.zeros((), int), (first, uniform))[1]


def stationary_distribution(transition: Array) -> Array:
    """Of irreducible chains, shape (..., states).

    By the elimination of Grassmann, Taksar and Heyman, which never subtracts, and so stays accurate when
    states are almost never left.
    """
    xp, columns = namespace(transition), []
    for k in range(transition.shape[-1] - 1, 0, -1):
        columns.append(transition[..., :k, k] / transition[..., k, :k].sum(-1, keepdims=True).clip(min=1e-150))
        transition = transition[..., :k, :k] + columns[-1][..., None] * transition[..., k, None, :k]
    weights = xp.ones(transition.shape[:-1])
    for column in reversed(columns):
        weights = normalized(xp.concatenate([weights, (weights * column).sum(-1, keepdims=True)], -1))
    return weights


@needs_jax
def improve_stationary(transition: Array, moves: Array, starts: Array) -> Array:
    """Transitions under which these counts of moves and of stationary starts are no less probable.

    The M step has no closed form. Each round adds the starts' share of the gradient to the counts, and
    keeps the best of several steps toward their frequencies, of which one has length 0.
    """

    def of_starts(transition: Array) -> Array:
        return (starts * jnp.log(jnp.where(starts > 0, stationary_distribution(transition), 1))).sum(-1)

    def improve(_: Array, transition: Array) -> Array:
        slope = jax.grad(of_starts)(transition)
        counts = moves + transition * (slope - jnp.where(transition > 0, slope, jnp.inf).min(1, keepdims=True))
        lengths = jnp.append(0.5 ** jnp.arange(8), 0)[:, None, None]
        goal = jnp.where(counts.sum(1, keepdims=True) > 0, normalized(counts), transition)
        tried = (1 - lengths) * transition + lengths * goal
        values = (moves * jnp.log(jnp.where(moves > 0, tried, 1))).sum((1, 2)) + of_starts(tried)
        best = jnp.nanargmax(values)
        return jnp.where(jnp.isfinite(values[best]), tried[best], transition)

    return jax.lax.fori_loop(0, 4, improve, transition)


@needs_jax
def smooth_in_logs(trellis: Trellis, weight: Array) -> Smoothed:
    """Under ``jit``, only the fields that are used get computed."""
    predicted, log_predictive = forward_in_logs(trellis)
    surprise, log_transition = trellis.log_emission.T - finite(log_predictive)[:, None], log_of(trellis.transition)

    def step(behind: jax.Array, inputs: tuple[Array, ...]) -> tuple[jax.Array, jax.Array]:
        backward = jnp.where(inputs[1], 0, behind)
        return log_sum(log_transition + backward + inputs[0], 1), backward

    backward = jax.lax.scan(step, jnp.zeros(len(log_transition)), (surprise, trellis.last), reverse=True)[1]
    filtered = predicted + surprise
    arriving = surprise + backward + log_of(jnp.where(trellis.first, 0, weight))[:, None]
    moves = jax.lax.map(
        lambda pair: jnp.exp(pair[0][:, None] + pair[1] + arriving[1:]).sum(0), (filtered[:-1].T, log_transition)
    )
    log_held_out = log_predictive - log_sum(predicted + backward, 1)
    smoothed = normalized(jnp.exp(filtered + backward))
    return Smoothed(log_predictive, jnp.exp(filtered).T, smoothed.T, moves, log_held_out, jnp.exp(backward).T)
