"""The loop that every sampler and stochastic optimiser runs in.

A step is a module-level function ``step(context, state, noise, iteration) -> state``, where ``state`` is
``(carry, record)`` and the record is kept for each iteration. The loop is compiled once for any number of
iterations, and returns to Python often enough for a progress bar and for Ctrl-C.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host

from .blocks import in_threads
from .noise import random_keys

Step = Callable[[Any, Any, Any, Any], Any]
Noise = Callable[[np.random.Generator, int], Any]

_CHUNK = 128
_SECONDS_A_CALL = 0.25


class Running(Protocol):
    """What ``run_chains`` needs of a ``Chain``, and so of a sampler that runs on the host."""

    iteration: int

    def advance(self, most: int) -> Any: ...


class Chain:
    """One running loop: a single Markov chain, or several that a vectorised step moves together.

    With ``quickly``, for a step of many small operations, it is compiled by ``quick_jit``.
    """

    def __init__(
        self,
        step: Step,
        context: Any,
        state: Any,
        rng: np.random.Generator,
        noise: Noise = random_keys,
        quickly: bool = False,
    ) -> None:
        self._loop = _quick_loop if quickly else _usual_loop
        self.step, self.rng, self.noise = step, rng, noise
        self.context, self.state = jax.device_put((context, state))
        self.iteration = 0
        self._inputs: Any = None
        self._stride = 2

    def advance(self, most: int) -> Any:
        """Run some of ``most`` iterations and return their records. How many does not change the draws."""
        low = self.iteration % _CHUNK
        if low == 0:
            self._inputs = self.noise(self.rng, _CHUNK)
        high = low + min(most, self._stride, _CHUNK - low)
        started = time.perf_counter()
        self.state, records = self._loop(
            self.step, self.context, self.state, self._inputs, self.iteration - low, low, high
        )
        records = jax.tree.map(lambda array: array[low:high], to_host(records))
        pace = (time.perf_counter() - started) / (high - low)
        self._stride = int(np.clip(_SECONDS_A_CALL / max(pace, 1e-9), 1, 4 * self._stride + _CHUNK // 8))
        self._stride = min(self._stride, _CHUNK)
        self.iteration += high - low
        return records


def run_chains(chains: Sequence[Running], count: int, bar: Any, keep: bool = True) -> Any:
    """Run each chain ``count`` iterations further. Records have shape (chain, iteration, ...)."""
    goals = {chain: chain.iteration + count for chain in chains}
    kept: dict[Running, list[Any]] = {chain: [] for chain in chains}

    def work(chain: Running) -> int:
        before, deadline = chain.iteration, time.perf_counter() + _SECONDS_A_CALL
        while chain.iteration < goals[chain] and time.perf_counter() < deadline:
            records = chain.advance(goals[chain] - chain.iteration)
            if keep:
                kept[chain].append(records)
        return chain.iteration - before

    if count == 0:
        return None
    bar.update(work(chains[0]))  # alone, because the first call traces the step
    while running := [chain for chain in chains if chain.iteration < goals[chain]]:
        bar.update(sum(in_threads(work, running)))
    if not keep:
        return None
    joined = [jax.tree.map(lambda *parts: np.concatenate(parts), *kept[chain]) for chain in chains]
    return jax.tree.map(lambda *parts: np.stack(parts), *joined)


def _loop(step: Step, context: Any, state: Any, inputs: Any, offset: int, low: int, high: int) -> Any:
    def body(i: jax.Array, both: Any) -> Any:
        state, records = both
        state = step(context, state, jax.tree.map(lambda array: array[i], inputs), offset + i)
        return state, jax.tree.map(lambda kept, new: kept.at[i].set(new), records, state[1])

    records = jax.tree.map(lambda leaf: jnp.zeros((_CHUNK, *leaf.shape), leaf.dtype), state[1])
    return jax.lax.fori_loop(low, high, body, (state, records))


_usual_loop, _quick_loop = jax.jit(_loop, static_argnames="step"), jax.jit(_loop, static_argnames="step")
