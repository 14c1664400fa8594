"""Gibbs sampling on any factor graph. Variables of one colour share no factor, and are drawn together."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites

from ..noise import Noise
from ..solvers.chains import Chain, MarkovKernel, run_chains
from .elimination import pick_state
from .factor_graph import GAP, FactorGraph

N_CHAINS = 8
_FORBIDDEN = -1e12  # stands for the log of 0, so that a chain can leave an impossible start


class Neighbourhoods(NamedTuple):
    """Variables with about as many factors each, a row for each colour.

    Padding names the variable after the last, and reads the value after the last, which is 0.
    """

    variables: Array  # (colours, members)
    sizes: Array  # (colours, states, members): whether the state exists
    starts: Array  # (colours, factors, members)
    strides: Array  # (colours, factors, members): of the variable itself
    others: Array  # (colours, others, factors, members)
    other_strides: Array


@functools.lru_cache(maxsize=8)
def neighbourhoods(graph: FactorGraph) -> tuple[Neighbourhoods, ...]:
    n, width = len(graph.sizes), graph.members.shape[1]
    factor, slot = np.nonzero(graph.strides)
    order = np.argsort(graph.members[factor, slot], kind="stable")
    factor, slot = factor[order], slot[order]
    variable = graph.members[factor, slot]
    degree = np.bincount(variable, minlength=n)
    first = degree.cumsum() - degree
    nth = np.arange(len(variable)) - first[variable]
    rest = factor[:, None], (slot[:, None] + np.arange(1, max(width, 2))) % width
    others, other_strides = graph.members[rest], graph.strides[rest] * (width > 1)
    colour = _colours(np.where(other_strides > 0, others, n), first, degree)
    # A hub would pad every other variable to its own degree, so very unlike degrees are kept apart.
    band = np.log2(np.maximum(degree, 1)).astype(int) // 3
    groups = []
    for own in np.unique(band):
        members = np.flatnonzero(band == own)
        members = members[np.argsort(colour[members], kind="stable")]
        _, begins, row = np.unique(colour[members], return_index=True, return_inverse=True)
        place = np.zeros((2, n), int)
        place[:, members] = row, np.arange(len(members)) - begins[row]
        n_rows, n_members = place.max(1) + 1
        variables = np.full((n_rows, n_members), n, np.int32)
        variables[tuple(place[:, members])] = members
        mine = band[variable] == own
        r, f, m = place[0, variable[mine]], nth[mine], place[1, variable[mine]]
        starts = np.full((n_rows, degree[members].max(), n_members), graph.n_values, np.int32)
        strides = np.zeros_like(starts)
        starts[r, f, m], strides[r, f, m] = graph.starts[factor[mine]], graph.strides[factor, slot][mine]
        around = np.zeros((2, n_rows, others.shape[1], *starts.shape[1:]), np.int32)
        around[0][r, :, f, m], around[1][r, :, f, m] = others[mine], other_strides[mine]
        exists = np.arange(graph.sizes.max())[:, None] < np.append(graph.sizes, 1)[variables][:, None]
        groups.append(Neighbourhoods(variables, exists, starts, strides, around[0], around[1]))
    return tuple(groups)


def local_logs(colour: Neighbourhoods, logs: jax.Array, state: jax.Array) -> jax.Array:
    """Each member's log weight in each state given all other variables, shape (states, members, items).

    ``logs`` and ``state`` end with their padding.
    """
    steps = jnp.arange(len(colour.sizes), dtype=jnp.int32)[:, None, None]

    def read(f: Array | int) -> jax.Array:
        cells = colour.starts[f, :, None] + steps * colour.strides[f, :, None]
        for j in range(len(colour.others)):
            cells = cells + state.at[colour.others[j, f]].get(mode="clip") * colour.other_strides[j, f, :, None]
        return logs.at[cells].get(mode="clip")

    # A few factors are added in one fused loop, without a table of all their terms.
    n_factors = len(colour.starts)
    total = jax.vmap(read)(jnp.arange(n_factors)).sum(0) if n_factors > 8 else sum(map(read, range(n_factors)))
    return jnp.where(colour.sizes[..., None], total, -jnp.inf)


def log_pseudo_likelihood(graph: FactorGraph, logs: jax.Array, codes: jax.Array) -> jax.Array:
    """For each complete row, the sum of each variable's log probability given all the others."""
    logs, state = jnp.append(logs, 0.0), jnp.pad(codes, ((0, 1), (0, 0)))

    def total(colour: Neighbourhoods) -> jax.Array:
        shares = jax.nn.log_softmax(local_logs(colour, logs, state), 0)
        return jnp.take_along_axis(shares, state[colour.variables][None], 0).sum((0, 1))

    return jnp.stack([jax.vmap(total)(group).sum(0) for group in neighbourhoods(graph)]).sum(0)


class _State(NamedTuple):
    codes: Array  # (variables and the padding, chains)
    totals: tuple[Array, ...]  # for each group, the sum of its members' conditional distributions so far


class _Sweep(MarkovKernel[_State]):
    groups: tuple[Neighbourhoods, ...]
    logs: Array
    free: Array
    watched: Array  # the variables that are recorded
    coldness: Array  # multiplies the log weights

    def step(self, state: _State, noise: Noise, iteration: jax.Array) -> _State:
        codes, totals = jnp.asarray(state.codes), []
        for group, total in zip(self.groups, state.totals, strict=True):
            codes, probs = jax.lax.scan(self._update, codes, (group, noise.random((*group.variables.shape, N_CHAINS))))
            totals.append(total + probs)
        return _State(codes, tuple(totals))

    def record(self, state: _State) -> Sites:
        return {"codes": state.codes[self.watched]}

    def _update(self, codes: jax.Array, inputs: tuple[Neighbourhoods, jax.Array]) -> tuple[jax.Array, jax.Array]:
        colour, uniform = inputs
        probs = _softmax(self.coldness * local_logs(colour, jnp.asarray(self.logs), codes))
        old, moves = codes[colour.variables], self.free[colour.variables][:, None]
        new = jnp.where(moves, pick_state(probs, uniform).astype(codes.dtype), old)
        probs = jnp.where(moves, probs, old == jnp.arange(len(probs))[:, None, None])
        return codes.at[colour.variables].set(new), probs


class Sweeps:
    """``N_CHAINS`` chains given one row of evidence. They start at ``start``, or at random."""

    def __init__(
        self,
        graph: FactorGraph,
        logs: np.ndarray,
        row: np.ndarray,
        rng: np.random.Generator,
        start: np.ndarray | None,
        watched: Sequence[int] = (),
    ) -> None:
        self.graph, self.logs, groups = graph, logs, neighbourhoods(graph)
        if start is None:
            start = rng.integers(graph.sizes[:, None], size=(len(row), N_CHAINS))
        codes = np.pad(np.where(row == GAP, start, row), ((0, 1), (0, 0))).astype(np.int32)
        padded, free = np.append(logs.clip(_FORBIDDEN), 0.0), np.append(row == GAP, False)
        self._zeros = tuple(np.zeros((*group.sizes.shape, N_CHAINS)) for group in groups)
        sweep = _Sweep(groups, padded, free, np.array(watched, int), np.ones(()))
        self._chain = Chain(sweep, _State(codes, self._zeros), rng)

    @property
    def state(self) -> np.ndarray:
        """Shape (variables, chains)."""
        return np.array(self._chain.state.codes, dtype=np.int64)[:-1]

    @property
    def log_mass(self) -> np.ndarray:
        return self.logs[self.graph.cells(self.state)].sum(0)

    def run(self, count: int, coldness: float = 1.0) -> None:
        """Sweep, with the log weights multiplied by ``coldness``."""
        self._chain.kernel = self._chain.kernel.replace(coldness=jax.device_put(np.float64(coldness)))
        with progress_bar(None, count, "Gibbs") as bar:
            run_chains([self._chain], count, bar, keep=False)

    def draws(self, count: int, every: int = 1) -> np.ndarray:
        """The watched variables after further sweeps, shape (watched, count, chains)."""
        with progress_bar(None, count, "Gibbs") as bar:
            return run_chains([self._chain], count, bar, every=every)["codes"][0].swapaxes(0, 1).astype(np.int64)

    def mean_conditionals(self, count: int) -> np.ndarray:
        """Each variable's conditional distribution averaged over more sweeps, shape (variables, states, chains)."""
        self._chain.state = self._chain.state._replace(totals=jax.device_put(self._zeros))
        self.run(count)
        means = np.zeros((len(self.graph.sizes) + 1, self.graph.sizes.max(), N_CHAINS))
        for group, totals in zip(neighbourhoods(self.graph), self._chain.state.totals, strict=True):
            means[group.variables] = np.moveaxis(np.asarray(totals), 1, 2) / count
        return means[:-1]


def _colours(others: np.ndarray, first: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """Greedily in the variables' order, which gives a grid its two colours."""
    width, flat = others.shape[1], others.ravel().tolist()
    colour = [-1] * (len(first) + 1)
    for v, (start, count) in enumerate(zip((first * width).tolist(), (degree * width).tolist(), strict=True)):
        taken = {colour[u] for u in flat[start : start + count]}
        colour[v] = next(c for c in range(len(taken) + 1) if c not in taken)
    return np.array(colour[:-1])


def _softmax(logs: Array) -> jax.Array:
    """Along the first axis, slice by slice, which XLA fuses as it does not a reduction."""
    weights = jnp.exp(logs - functools.reduce(jnp.maximum, list(logs)))
    return weights / sum(list(weights))
