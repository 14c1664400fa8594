"""Inference in a Markov chain seen through noise, on plain arrays.

Sequences lie end to end: ``log_emission`` has shape (states, steps), and ``first`` marks the steps at which
a sequence begins. These recursions are in logs, so they never underflow, and they have finite gradients at
structural zeros. The faster, scaled ones are in ``scaled``.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from pgm.core.records import Array, namespace

from ..either import log_of, log_sum, needs_jax
from ..families.categorical import normalized
from .base import Marks, choose, finite

T = TypeVar("T")


class Trellis(NamedTuple):
    initial: Array  # (states,)
    transition: Array  # (states, states), from row to column; or (states, states, steps), out of each step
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
    moves: Array  # the expected weighted count of each transition, in the shape of the trellis's
    log_held_out: Array  # log p(x[t] | all other steps)
    backward: Array  # the density of the later steps given each state, up to a factor
    exact: Array | bool = True  # false if underflow may have changed anything


def entering(transition: Array) -> Array:
    """The transitions into each step."""
    return transition if transition.ndim == 2 else jnp.roll(transition, 1, 2)


def pairs(leaving: Array, arriving: Array, ndim: int) -> Array:
    """The products of each step's entries with the next step's: their sums, or if ``ndim`` is 3 step by step."""
    if ndim == 2:
        return leaving[:, :-1] @ arriving[:, 1:].T
    return leaving[:, None] * namespace(arriving).pad(arriving[:, 1:], ((0, 0), (0, 1)))


def _scan(step: Callable[..., tuple[Array, T]], start: Array, table: Array, *inputs: Array, reverse: bool = False) -> T:
    """The outputs of ``step(carried, table, *inputs)``, where each step may have its own table."""
    if table.ndim == 2:
        return jax.lax.scan(lambda carried, own: step(carried, table, *own), start, inputs, reverse=reverse)[1]
    inputs = (jnp.moveaxis(table, 2, 0), *inputs)
    return jax.lax.scan(lambda carried, own: step(carried, *own), start, inputs, reverse=reverse)[1]


def forward_in_logs(trellis: Trellis) -> tuple[Array, Array]:
    """The log probability of each state given the earlier steps, and of each step given those."""
    log_initial = log_of(trellis.initial)

    def step(
        ahead: Array, log_transition: Array, log_emission: Array, first: Array
    ) -> tuple[Array, tuple[Array, Array]]:
        predicted = jnp.where(first, log_initial, ahead)
        joint = predicted + log_emission
        total = log_sum(joint, 0)
        return log_sum((joint - finite(total))[:, None] + log_transition, 0), (predicted, total)

    return _scan(step, log_initial, log_of(trellis.transition), trellis.log_emission.T, trellis.first)


@needs_jax
def viterbi(trellis: Trellis) -> Array:
    """The most probable path. Of equally probable states it takes the lowest."""
    log_initial, log_transition = log_of(trellis.initial), log_of(trellis.transition)

    def climb(ahead: Array, log_transition: Array, log_emission: Array, first: Array) -> tuple[Array, Array]:
        best = jnp.where(first, log_initial, ahead) + log_emission
        best -= finite(best.max())
        return (best[:, None] + log_transition).max(0), best

    def descend(later: Array, log_transition: Array, best: Array, last: Array) -> tuple[Array, Array]:
        state = jnp.argmax(best + jnp.where(last, 0, log_transition[:, later]))
        return state, state

    scores = _scan(climb, log_initial, log_transition, trellis.log_emission.T, trellis.first)
    return _scan(descend, jnp.zeros((), int), log_transition, scores, trellis.last, reverse=True)


@needs_jax
def draw_path_in_logs(trellis: Trellis, uniform: Array) -> tuple[Array, Array]:
    """Forward filtering and backward sampling: a path, and each step's log predictive density."""
    predicted, log_predictive = forward_in_logs(trellis)

    def step(later: Array, log_transition: Array, filtered: Array, last: Array, uniform: Array) -> tuple[Array, Array]:
        logs = filtered + jnp.where(last, 0, log_transition[:, later])
        state = choose(jnp.exp(logs - logs.max()), uniform)
        return state, state

    inputs = (predicted + trellis.log_emission.T, trellis.last, uniform)
    return _scan(step, jnp.zeros((), int), log_of(trellis.transition), *inputs, reverse=True), log_predictive


def simulate_path(initial: Array, transition: Array, first: Array, uniform: Array) -> Array:
    def step(earlier: Array, transition: Array, first: Array, uniform: Array) -> tuple[Array, Array]:
        state = choose(jnp.where(first, initial, jnp.asarray(transition)[earlier]), uniform)
        return state, state

    return _scan(step, jnp.zeros((), int), entering(transition), first, uniform)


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

    def step(behind: Array, log_transition: Array, surprise: Array, last: Array) -> tuple[Array, Array]:
        backward = jnp.where(last, 0, behind)
        return log_sum(log_transition + backward + surprise, 1), backward

    start = jnp.zeros(len(log_transition))
    backward = _scan(step, start, entering(log_transition), surprise, trellis.last, reverse=True)
    filtered = predicted + surprise
    arriving = jnp.roll(surprise + backward + log_of(jnp.where(trellis.first, 0, weight))[:, None], -1, 0).T
    if log_transition.ndim == 2:
        moves = jax.lax.map(
            lambda own: jnp.exp(own[0] + own[1][:, None] + arriving).sum(1), (filtered.T, log_transition)
        )
    else:
        moves = jnp.exp(filtered.T[:, None] + log_transition + arriving)
    log_held_out = log_predictive - log_sum(predicted + backward, 1)
    smoothed = normalized(jnp.exp(filtered + backward))
    return Smoothed(log_predictive, jnp.exp(filtered).T, smoothed.T, moves, log_held_out, jnp.exp(backward).T)
