"""The scaled recursions of a hidden Markov chain, under several parameter values at once.

They are several times as fast as those in logs, to which they give way wherever underflow could show. Only
the loops over steps are compiled, which is quick and depends on nothing but shapes; NumPy does the rest.
Steps lie along the last axis, and each parameter value is a lane of the first.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array

from ..families.multivariate import WRITTEN_OUT, add_columns
from ..native import get, native, put
from .emissions import choose
from .markov import Trellis, draw_path_in_logs, smooth_in_logs

# What underflow takes from a state is below 1e-308 / _SAFE, and so nothing beside the _SAFE that it keeps.
_SAFE = 1e-100


class Lanes(NamedTuple):
    initial: Array  # (lanes, states)
    transition: Array  # (lanes, states, states), from row to column
    log_emission: Array  # (lanes, states, steps)
    first: Array  # (steps,)


class Filtering:
    """What the forward recursion finds. A subclass starts the loops, which run until a field is first read."""

    _running: tuple[jax.Array, jax.Array]

    def __init__(self, lanes: Lanes) -> None:
        self.first, self.peak = lanes.first, lanes.log_emission.max(1)
        with np.errstate(invalid="ignore"):  # an impossible step gives NaN, which is not exact
            self.emission = lanes.log_emission - self.peak[:, None]
        np.exp(self.emission, out=self.emission)

    @functools.cached_property
    def predicted(self) -> np.ndarray:
        """Each state's probability given the earlier steps."""
        return np.asarray(self._running[0])

    @functools.cached_property
    def total(self) -> np.ndarray:
        """Each step's density given the earlier ones, as a share of its highest in any state."""
        return _dot_states(self.predicted, self.emission)

    @property
    def exact(self) -> bool:
        """Whether underflow cannot have changed anything. Only then may the fields be read."""
        kept = self.predicted.min() > _SAFE or ((self.predicted.min(1) > _SAFE) | self.first).all()
        return bool(kept and self.total.min() > _SAFE)

    @property
    def log_predictive(self) -> np.ndarray:
        return np.log(self.total) + self.peak


class Path(Filtering):
    """Forward filtering and backward sampling, from uniform numbers of shape (lanes, steps)."""

    def __init__(self, lanes: Lanes, uniform: np.ndarray) -> None:
        super().__init__(lanes)
        self._running = _filter_and_draw(lanes.initial, lanes.transition, self.emission, lanes.first, uniform)

    @property
    def path(self) -> np.ndarray:
        return np.asarray(self._running[1])


class Smoothing(Filtering):
    """The fields of ``Smoothed`` for each lane, with steps last. Each is computed when it is read."""

    def __init__(self, lanes: Lanes, weight: np.ndarray) -> None:
        super().__init__(lanes)
        self.transition, self.weight = lanes.transition, weight
        self._running = _both_ways(lanes.initial, lanes.transition, self.emission, lanes.first)

    @functools.cached_property
    def backward(self) -> np.ndarray:
        """The density of the later steps given each state, up to a factor."""
        return np.asarray(self._running[1])

    @property
    def exact(self) -> bool:
        return super().exact and bool(self.backward.min() > _SAFE)

    @functools.cached_property
    def filtered(self) -> np.ndarray:
        filtered = self.predicted * self.emission
        filtered *= (1 / self.total)[:, None]
        return filtered

    @property
    def smoothed(self) -> np.ndarray:
        return self.predicted * self._arriving(1.0)

    @property
    def shares(self) -> np.ndarray:
        return self._weighted[0]

    @property
    def moves(self) -> np.ndarray:
        return self._weighted[1]

    @property
    def log_held_out(self) -> np.ndarray:
        ratio = _dot_states(self.filtered, self.backward) / _dot_states(self.predicted, self.backward)
        return self.log_predictive + np.log(ratio)

    @functools.cached_property
    def _weighted(self) -> tuple[np.ndarray, np.ndarray]:
        arriving = self._arriving(self.weight)
        shares = self.predicted * arriving
        arriving[..., np.flatnonzero(self.first)] = 0
        return shares, self.transition * (self.filtered[..., :-1] @ arriving[..., 1:].mT)

    def _arriving(self, weight: Array) -> np.ndarray:
        """The factor that makes predicted probabilities smoothed ones, times a weight."""
        later = self.emission * self.backward
        later *= (weight / _dot_states(self.predicted, later))[:, None]
        return later


class _InLogs(NamedTuple):
    path: np.ndarray
    log_predictive: np.ndarray


def smooth(lanes: Lanes, weight: np.ndarray, fields: tuple[str, ...]) -> list[np.ndarray]:
    """Some fields of ``Smoothed`` for each lane, with steps last."""
    if (found := Smoothing(lanes, weight)).exact:
        return [getattr(found, field) for field in fields]
    return to_host(_smooth_in_logs(lanes, weight, fields))


def draw_paths(lanes: Lanes, uniform: np.ndarray) -> Path | _InLogs:
    """A ``path`` from each lane's posterior, with ``log_predictive``. Both have the shape of ``uniform``."""
    found = Path(lanes, uniform)
    return found if found.exact else _InLogs(*to_host(_draw_in_logs(lanes, uniform)))


def _dot_states(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("lkt,lkt->lt", first, second)


def _loop_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """``jit``, and ``native`` for few states. More need reductions, which XLA may hand to a library that it cannot
    call from there, and their work hides the cost of an ordinary loop."""

    @functools.wraps(function)
    def kernel(initial: Array, *others: Array) -> Any:
        return native(function, initial, *others) if initial.shape[1] <= WRITTEN_OUT else function(initial, *others)

    return jax.jit(kernel)


def _pass_on(joint: Array, transition: Array) -> Array:
    return add_columns(joint[..., None] * transition) / add_columns(joint[..., None])


def _forward_step(initial: Array, transition: Array, emission: Array, first: Array, t: Any, state: Any) -> Any:
    """``state`` is the message that arrives at step ``t``, and the array that keeps each step's."""
    message = jnp.where(get(first, t), initial, state[0])
    return _pass_on(message * get(emission, t, 2), transition), put(state[1], t, message, 2)


def _start(emission: Array) -> tuple[Array, Array]:
    """An even message, for a piece that was cut from within a sequence."""
    return jnp.full(emission.shape[:2], 1 / emission.shape[1]), jnp.zeros(emission.shape)


@_loop_kernel
def _both_ways(initial: Array, transition: Array, emission: Array, first: Array) -> Any:
    """The backward recursion is the forward one, reversed. In one loop, each works while the other waits."""
    n_steps, last = len(first), jnp.roll(first, -1)

    def step(t: Any, states: Any) -> Any:
        return (
            _forward_step(initial, transition, emission, first, t, states[0]),
            _forward_step(1.0, transition.mT, emission, last, n_steps - 1 - t, states[1]),
        )

    forward, backward = jax.lax.fori_loop(0, n_steps, step, (_start(emission), _start(emission)))
    return forward[1], backward[1]


@_loop_kernel
def _filter_and_draw(initial: Array, transition: Array, emission: Array, first: Array, uniform: Array) -> Any:
    n_steps, step = len(first), functools.partial(_forward_step, initial, transition, emission, first)
    predicted = jax.lax.fori_loop(0, n_steps, step, _start(emission))[1]

    def draw(i: Any, state: Any) -> Any:
        t, (into, path) = n_steps - 1 - i, state
        own = choose((get(predicted, t, 2) * get(emission, t, 2) * into).T, get(uniform, t, 1))
        into = jnp.take_along_axis(transition, own[:, None, None], 2, mode="clip")[..., 0]
        return jnp.where(get(first, t), 1, into), put(path, t, own, 1)

    return predicted, jax.lax.fori_loop(0, n_steps, draw, (jnp.ones(initial.shape), jnp.zeros(uniform.shape, int)))[1]


def _each_lane(function: Any, lanes: Lanes, *more: Array) -> Any:
    return jax.lax.map(
        lambda own: function(Trellis(own[0], own[1], own[2].T, lanes.first), *own[3:]), (*lanes[:3], *more)
    )


@functools.partial(jax.jit, static_argnames="fields")
def _smooth_in_logs(lanes: Lanes, weight: Array, fields: tuple[str, ...]) -> list[Array]:
    def of_lane(trellis: Trellis) -> list[Array]:
        found = smooth_in_logs(trellis, weight)
        found = found._replace(filtered=found.filtered.T, smoothed=found.smoothed.T, shares=found.shares.T)
        return [getattr(found, field) for field in fields]

    return _each_lane(of_lane, lanes)


@jax.jit
def _draw_in_logs(lanes: Lanes, uniform: Array) -> tuple[Array, Array]:
    return _each_lane(draw_path_in_logs, lanes, uniform)
