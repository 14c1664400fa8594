"""The runner of every Markov chain and stochastic optimiser.

Its loop is compiled once for any number of iterations, and returns to Python about four times a second, for the
progress bar and for Ctrl-C. Where it returns changes no draw.
"""

import time
from collections.abc import Sequence
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.progress import Bar
from pgm.core.records import Array, Record, Sites

from ..blocks import in_threads
from ..noise import Noise, random_seed
from ..undocumented import quick_jit

State = TypeVar("State")

_SECONDS_A_CALL = 0.25
_MOST_DRAWS, _MOST_VALUES = 8192, 2**19  # that one call records
_GROWTH = 16  # of the iterations from one call to the next, while their pace is little known


class MarkovKernel(Record, Generic[State]):
    """A transition. Its fields hold what stays the same along a chain, and other values in them compile nothing."""

    def step(self, state: State, noise: Noise, iteration: jax.Array) -> State:
        raise NotImplementedError

    def record(self, state: State) -> Sites:
        """What is kept of a state."""
        raise NotImplementedError


class Chain(Generic[State]):
    """One running loop: a single chain, or several that a vectorised kernel moves together.

    ``quickly`` suits a step of many small operations, which takes longer to compile than to run.
    """

    def __init__(
        self, kernel: MarkovKernel[State], state: State, rng: np.random.Generator, quickly: bool = False
    ) -> None:
        self.kernel, self.state = jax.device_put((kernel, jax.tree.map(np.asarray, state)))
        self.iteration = 0
        self._loop, self._seed = _quick_loop if quickly else _usual_loop, random_seed(rng)
        self._stride, self._capacity = 1, 1

    def advance(self, first: int, last: int, every: int) -> dict[str, np.ndarray]:
        """Go on toward iteration ``last``, and give the records of each ``every``-th since ``first``."""
        low, started = self.iteration, time.perf_counter()
        phase = (low - first) % every
        high = min(last, low + self._stride, low - phase + self._capacity * every)
        self.state, records = self._loop(self.kernel, self.state, self._seed, low, high, phase, every)
        records = to_host(jax.block_until_ready((self.state, records))[1])
        pace = (time.perf_counter() - started) / (high - low)
        self.iteration, self._capacity = high, min(map(len, records.values()), default=_MOST_DRAWS)
        self._stride = int(np.clip(_SECONDS_A_CALL / pace, 1, _GROWTH * self._stride))
        return {name: values[: (high - low + phase) // every].copy() for name, values in records.items()}


def run_chains(
    chains: Sequence[Chain[State]], count: int, bar: Bar, *, every: int = 1, keep: bool = True
) -> dict[str, np.ndarray]:
    """``count`` further records of each chain, ``every`` iterations apart, with shape (chain, record, ...)."""
    firsts = {chain: chain.iteration for chain in chains}
    kept: dict[Chain[State], list[dict[str, np.ndarray]]] = {chain: [] for chain in chains}

    def done(chain: Chain[State]) -> int:
        return (chain.iteration - firsts[chain]) // every

    def work(chain: Chain[State], seconds: float = _SECONDS_A_CALL / 2) -> int:
        before, deadline = done(chain), time.perf_counter() + seconds
        while True:
            records = chain.advance(firsts[chain], firsts[chain] + count * every, every)
            if keep:
                kept[chain].append(records)
            if done(chain) == count or time.perf_counter() > deadline:
                return done(chain) - before

    if count and not chains[0].iteration:
        bar.update(work(chains[0], 0))  # alone, because the first call traces the kernel
    while running := [chain for chain in chains if done(chain) < count]:
        for n_records in in_threads(work, running):
            bar.update(n_records)
    names = kept[chains[0]][0] if keep and count else ()
    return {name: np.stack([np.concatenate([own[name] for own in kept[chain]]) for chain in chains]) for name in names}


def _loop(
    kernel: MarkovKernel[State], state: State, seed: Array, low: int, high: int, phase: int, every: int
) -> tuple[State, Sites]:
    def body(iteration: jax.Array, both: tuple[State, Sites]) -> tuple[State, Sites]:
        state = kernel.step(both[0], Noise(seed, iteration), iteration)
        slot = jax.lax.div(iteration - low + phase, every)  # a later iteration of the same draw overwrites this one
        return state, jax.tree.map(
            lambda kept, new: jax.lax.dynamic_update_index_in_dim(kept, new, slot, 0, allow_negative_indices=False),
            both[1],
            kernel.record(state),
        )

    record = kernel.record(state)
    size = sum(jnp.size(value) for value in record.values())
    capacity = int(np.clip(_MOST_VALUES // max(size, 1), 1, _MOST_DRAWS))
    blank: Sites = {name: jnp.zeros((capacity, *value.shape), value.dtype) for name, value in record.items()}
    return jax.lax.fori_loop(low, high, body, (state, blank))


_usual_loop, _quick_loop = jax.jit(_loop), quick_jit(_loop)
