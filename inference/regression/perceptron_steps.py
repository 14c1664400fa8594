"""A neural network on a stream: one pass of Adam over each batch, from where the last one left off."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Sites

from ..blocks import pad_data, take
from ..generic.objective import Objective
from ..generic.optimize import Starts
from ..model import Data, Model
from ..result import Result
from .perceptron import AdamState, Standardized, adam

_MINIBATCH, _ROWS_A_CALL = 32, 256
_RATE = 0.03  # above a full fit's, since each row is seen once and the average smooths the steps
_HALF_LIFE = 300  # steps at which the square of the rate has halved
_RECENCY = 8  # the reported weights average step t with a weight of about t ** (_RECENCY - 1)


def first_state(
    model: Model, data: Data, center: np.ndarray, spread: np.ndarray, starts: Starts, rng: np.random.Generator
) -> AdamState:
    objective = Standardized.of(Objective.of(model, _chunk(data, np.arange(1)), "mle"), center, spread)
    z = objective.start(starts(0), rng)
    return AdamState.of(objective, z, adam().init(z))


def take_steps(
    state: AdamState,
    model: Model,
    data: Data,
    center: np.ndarray,
    spread: np.ndarray,
    kind: str,
    seen: tuple[int, float],
) -> tuple[Result, AdamState]:
    """``seen`` is the number and the weight of the stream's rows, this batch included.

    Each minibatch stands for all of them, against one copy of the prior.
    """
    n_rows, total = seen
    layout = tuple((site, piece.shape) for site, piece in state.position.items())
    base = Standardized.of(Objective(jax.device_put(model), _chunk(data, np.arange(1)), kind, layout), center, spread)
    z, average, first, second = map(_joined, (state.position, state.average, state.first, state.second))
    carry = (z, average, adam().init(z)._replace(count=np.int32(state.count), mu=first, nu=second), np.array(state.age))
    # The order depends on the stream alone, so a saved model goes on as the original does.
    order, trace = np.random.default_rng(n_rows).permutation(len(data.weight)), []
    for low in range(0, len(order), _ROWS_A_CALL):
        rows = order[low : low + _ROWS_A_CALL]
        objective = base.replace(objective=base.objective.replace(data=_chunk(data, rows)))
        carry, value = _steps(objective, carry, len(rows), float(n_rows), float(total))
        trace.append(value)
    z, average, moments, age = to_host(carry)
    following = AdamState.of(base, z, moments).replace(average=base.objective.split(average), age=float(age))
    figures: dict[str, Any] = {"trace": -np.array(trace), "n_iter": 1, "judged_on": "predictions"}
    return Result.point("adam", base.sites(average), **figures), following


def _chunk(data: Data, rows: np.ndarray) -> Data:
    return pad_data(take(data, rows), _ROWS_A_CALL)


def _joined(pieces: Sites) -> np.ndarray:
    return np.concatenate([piece.ravel() for piece in pieces.values()])


@jax.jit
def _steps(objective: Standardized, carry: Any, n_here: int, n_rows: float, total: float) -> Any:
    """A short minibatch is noisier, so it takes a shorter step and counts as part of one."""

    def step(i: jax.Array, both: Any) -> Any:
        (z, average, moments, age), mean_value = both
        size = jnp.minimum(n_here - i * _MINIBATCH, _MINIBATCH)
        value, gradient = jax.value_and_grad(objective.on(i * _MINIBATCH + jnp.arange(_MINIBATCH), n_rows / size))(z)
        direction, moments = adam().update(gradient / total, moments)
        share = size / _MINIBATCH
        z = z - _RATE * jnp.sqrt(share / (1 + age / _HALF_LIFE)) * direction
        average += (z - average) * _RECENCY * share / (age + _RECENCY * share)
        return (z, average, moments, age + share), mean_value + value * size / n_here

    return jax.lax.fori_loop(0, -(-n_here // _MINIBATCH), step, (carry, jnp.zeros(())))
