"""Adam, as a kernel for the chain runner, on a loss that draws its own minibatches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array, Record, Sites

from ..noise import Noise
from .chains import MarkovKernel

_HALF_LIFE = 300  # steps at which the square of a stream's rate has halved
_RECENCY = 8  # a stream's average gives step t a weight of about t ** (_RECENCY - 1)


class Loss(Record):
    def estimate(self, position: jax.Array, noise: Noise, iteration: jax.Array) -> jax.Array:
        """The whole loss, from this iteration's minibatch."""
        raise NotImplementedError

    def share(self, iteration: jax.Array) -> Array | float:
        """That minibatch's size against a full one."""
        return 1.0


class Descent(NamedTuple):
    """``first`` and ``second`` are the gradient's moments. ``age`` counts the steps on whole minibatches."""

    position: Array
    average: Array
    first: Array
    second: Array
    n_steps: Array = np.zeros((), np.int32)
    age: Array = np.zeros(())
    value: Array = np.zeros(())

    @classmethod
    def at(cls, position: np.ndarray) -> "Descent":
        return cls(position, position, np.zeros_like(position), np.zeros_like(position))

    def moved(self, gradient: Array, rate: Array) -> "Descent":
        import optax  # slow to import

        moments = optax.ScaleByAdamState(self.n_steps, self.first, self.second)
        direction, (n_steps, first, second) = optax.scale_by_adam().update(gradient, moments)
        return self._replace(position=self.position - rate * direction, first=first, second=second, n_steps=n_steps)


class Adam(MarkovKernel[Descent]):
    """Gradients count in ``unit``. The rate falls to 0 over the second half of the steps up to ``last_step``."""

    loss: Loss
    unit: float
    rate: float
    last_step: float = np.inf

    def step(self, state: Descent, noise: Noise, iteration: jax.Array) -> Descent:
        return self._moved(state, noise, iteration, jnp.minimum(1, 2 * (1 - iteration / self.last_step)))

    def record(self, state: Descent) -> Sites:
        return {"value": state.value}

    def _moved(self, state: Descent, noise: Noise, iteration: jax.Array, factor: jax.Array) -> Descent:
        value, gradient = jax.value_and_grad(self.loss.estimate)(state.position, noise, iteration)
        return state.moved(gradient / self.unit, self.rate * factor)._replace(value=value)


class AveragedAdam(Adam):
    """For rows that are seen once: the rate falls with age, and a running average smooths the steps.

    A short minibatch is noisier, so it takes a shorter step and counts as part of one.
    """

    def step(self, state: Descent, noise: Noise, iteration: jax.Array) -> Descent:
        share = self.loss.share(iteration)
        state = self._moved(state, noise, iteration, jnp.sqrt(share / (1 + state.age / _HALF_LIFE)))
        pull = _RECENCY * share / (state.age + _RECENCY * share)
        return state._replace(average=state.average + pull * (state.position - state.average), age=state.age + share)
