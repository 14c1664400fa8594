"""The tables of a Bayesian network under Dirichlet priors: counts, EM, exact draws and Gibbs sampling.

A gap with no observed descendant in its row is summed out rather than filled in. It says nothing about any
table, and counting its guessed state would only slow EM and the chains.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.progress import progress_bar
from pgm.core.records import Array, Record
from pgm.core.settings import MCMC

from ..blocks import pad, stream
from ..chains import Chain, run_chains
from ..either import logs_of
from ..em import EMStep
from ..families.categorical import draw_dirichlet, log_of
from ..keyed_random import KeyedRandom
from ..thinning import sweeps_a_draw
from .elimination import Batch, Plan, complete, expected_counts, make_plan, status_of, tally
from .elimination_order import TooLargeError
from .factor_graph import GAP, FactorGraph
from .queries import TINY, block_items, plans_for, runner
from .row_circuits import RowCircuits

_MOST_SETS = 1000  # in the predictive mixture
_QUICK_TO_COMPILE = 8  # buckets
_MOST_HOST_ROWS = 1000
_HOST_ENTRIES = 10_000, 1_000_000  # in the rows' own plans: always few enough for NumPy, and always too many


class TableRows(NamedTuple):
    """The rows of all tables as one matrix, padded to the most states."""

    exists: np.ndarray  # (rows, most states)
    cells: np.ndarray  # (rows, most states): positions in the values
    places: np.ndarray  # (values,): positions in the flattened matrix

    def stack(self, values: Array) -> Array:
        return values[..., self.cells] * self.exists

    def flatten(self, matrix: Array) -> Array:
        return matrix.reshape(*matrix.shape[:-2], -1)[..., self.places]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each value, the sum of its row."""
        return np.add.reduceat(values, self.cells[:, 0], axis=-1)[..., self.places // self.exists.shape[1]]

    def normalized(self, counts: np.ndarray, otherwise: Array = 0.0) -> np.ndarray:
        totals = self.totals(counts)
        return np.where(totals > 0, counts / np.where(totals > 0, totals, 1), otherwise)


@functools.lru_cache(maxsize=16)
def table_rows(graph: FactorGraph) -> TableRows:
    widths = graph.sizes.repeat(np.diff(graph.starts, append=graph.n_values) // graph.sizes)
    exists = np.arange(graph.sizes.max()) < widths[:, None]
    return TableRows(exists, exists.cumsum().reshape(exists.shape) - 1, np.flatnonzero(exists))


class Evidence(NamedTuple):
    """Training rows: the counts of those that need no inference, and the distinct others with their weights."""

    graph: FactorGraph
    counts: np.ndarray
    codes: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, graph: FactorGraph, codes: np.ndarray, weight: np.ndarray) -> "Evidence":
        seen = codes != GAP
        hard = needs_inference(graph, codes)
        counts, step = np.zeros(graph.n_values), max(1, 2**18 // len(codes))
        for rows in (slice(start, start + step) for start in range(0, len(weight), step)):
            counted = seen[:, rows] * (weight[rows] * ~hard[rows])
            counts += tally(graph.cells(codes[:, rows].clip(0)), counted, graph.n_values)
        return cls(graph, counts, *distinct_rows(codes[:, hard], weight[hard]))


def distinct_rows(codes: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.ascontiguousarray(codes.T)
    as_bytes = rows.view(f"V{rows.itemsize * len(codes)}")[:, 0]
    _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return codes.take(first, 1), np.bincount(which, weight, len(first))


def needs_inference(graph: FactorGraph, codes: np.ndarray) -> np.ndarray:
    """The rows with a gap that has an observed descendant."""
    return (relevant(graph, codes) != (codes != GAP)).any(0)


def relevant(graph: FactorGraph, codes: np.ndarray) -> np.ndarray:
    """The cells that are observed, or have an observed descendant in their row."""
    found = codes != GAP
    for v in reversed(graph.order):
        found[list(graph.parents[v])] |= found[v]
    return found


def expectation(evidence: Evidence, limit: int, n_calls: int = 50) -> Any:
    """A function from the tables to the log likelihood and the expected counts, for about ``n_calls``."""
    graph, groups = evidence.graph, []
    for rows, plan in plans_for(graph, evidence.codes, limit) if len(evidence.weight) else []:
        run, compiled = runner(expected_counts, plan, len(rows) * n_calls)
        size = min(block_items(plan), 1 << (len(rows) - 1).bit_length())
        padded = pad(rows, -(-len(rows) // size) * size if compiled else len(rows))
        codes, weight = evidence.codes.take(padded, 1), evidence.weight[padded] * (np.arange(len(padded)) < len(rows))
        groups.append((run, size, codes, weight, relevant(graph, codes)))

    def expect(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs, counts = logs_of(values), evidence.counts.copy()
        total = _dot(counts, logs)
        for run, size, codes, weight, counted in groups:

            def block(rows: slice, run: Any = run, own: Any = (codes, weight, counted)) -> tuple[float, np.ndarray]:
                codes, weight, counted = (array[..., rows] for array in own)
                log_mass, expected = run(Batch(logs[None], codes), counted * weight)
                return _dot(weight, log_mass), expected

            for log_likelihood, expected in stream(block, len(weight), size):
                total, counts = total + log_likelihood, counts + expected
        return total, counts

    return expect


def em_step(expect: Any, rows: TableRows, pseudo_counts: np.ndarray, fixed: np.ndarray, idle: np.ndarray) -> EMStep:
    """``fixed`` is NaN where a value is free. A row with no counts at all takes its values from ``idle``."""

    def step(values: np.ndarray) -> tuple[float, np.ndarray]:
        log_likelihood, counts = expect(values)
        following = np.where(np.isnan(fixed), rows.normalized(counts + pseudo_counts, idle), fixed)
        return log_likelihood + _dot(pseudo_counts, logs_of(values)), following

    return step


def draw_tables(rows: TableRows, concentration: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Independent Dirichlet draws of every row, shape (n, values)."""
    drawn, widths = np.empty((n, len(concentration))), rows.exists.sum(1)
    for width in np.unique(widths):
        cells = rows.cells[widths == width, :width]
        drawn[:, cells] = draw_dirichlet(rng, concentration[cells], (n,))
    return drawn


class _Augmentation(Record):
    concentration: Array  # the prior's, plus the counts of the rows that need no inference
    fixed: Array
    codes: Array  # (blocks, variables, rows)
    counted: Array
    sweeps: Array


class TableDraws(NamedTuple):
    draws: np.ndarray  # (chain, draw, values)
    predictive: np.ndarray  # (sets, values): the mean tables given some of the completed data sets
    sweeps: int


def sample_tables(
    evidence: Evidence,
    limit: int,
    concentration: np.ndarray,
    fixed: np.ndarray,
    starts: np.ndarray,
    settings: MCMC,
    rng: np.random.Generator,
) -> TableDraws:
    """Data augmentation: draw all gaps exactly given the tables, then all tables given the completed rows.

    The weights must be whole numbers. The warm-up sets how many sweeps are made for each draw that is kept.
    """
    graph, rows = evidence.graph, table_rows(evidence.graph)
    codes, concentration = evidence.codes.repeat(evidence.weight.astype(int), 1), concentration + evidence.counts
    plan = make_plan(graph, status_of(codes), limit)
    if circuits := _circuits(plan, codes, limit):
        found = _run(_HostChains(circuits, rows, concentration, fixed, starts, rng), settings)
    else:
        context = _augmentation(plan, codes, concentration, fixed)
        # Plain products are faster than logarithms, and the chains note whether any row came near underflow.
        found = _run(_CompiledChains(plan, context, starts, rng, linear=True), settings)
        found = found or _run(_CompiledChains(plan, context, starts, rng, linear=False), settings)
    draws, totals, sweeps = found
    totals = totals[:, :: -(-settings.num_chains * settings.num_samples // _MOST_SETS)].reshape(-1, graph.n_values)
    return TableDraws(draws, np.where(np.isnan(fixed), rows.normalized(totals), fixed), sweeps)


def _circuits(plan: Plan, codes: np.ndarray, limit: int) -> RowCircuits | None:
    """Unless one plan for all rows is quick to compile, or would then run much faster."""
    n_rows = codes.shape[1]
    if len(plan.buckets) <= _QUICK_TO_COMPILE or n_rows > _MOST_HOST_ROWS:
        return None
    try:
        plans = [make_plan(plan.graph, status_of(row[:, None]), limit) for row in codes.T]
    except TooLargeError:
        return None
    if sum(own.cost for own in plans) > np.clip(n_rows * plan.cost / 4, *_HOST_ENTRIES):
        return None
    return RowCircuits(plan.graph, codes, relevant(plan.graph, codes), plans)


def _augmentation(plan: Plan, codes: np.ndarray, concentration: np.ndarray, fixed: np.ndarray) -> _Augmentation:
    n_rows = codes.shape[1]
    size = min(block_items(plan), max(32, 1 << (n_rows - 1).bit_length() - (n_rows > 128) * 2), 256)
    padded = pad(codes.T, -(-n_rows // size) * size).T
    counted = relevant(plan.graph, padded) & (np.arange(padded.shape[1]) < n_rows)
    blocks = (array.reshape(len(array), -1, size).swapaxes(0, 1) for array in (padded, counted))
    return _Augmentation(concentration, fixed, *blocks, np.int64(1))  # type: ignore[call-arg]


class _CompiledChains:
    def __init__(
        self, plan: Plan, context: _Augmentation, starts: np.ndarray, rng: np.random.Generator, linear: bool
    ) -> None:
        self.linear = linear
        self.chains = [
            Chain(_sweeper(plan, linear), context, (np.float64(1), (start, np.zeros_like(start))), own)
            for start, own in zip(starts, rng.spawn(len(starts)), strict=True)
        ]

    @property
    def underflowed(self) -> bool:
        return self.linear and not all(float(chain.state[0]) > TINY for chain in self.chains)

    def run(self, count: int, sweeps: int, bar: Any) -> Any:
        """The tables and the concentrations they came from, each of shape (chain, draw, values)."""
        for chain in self.chains:
            chain.context = chain.context.replace(sweeps=jax.device_put(np.int64(sweeps)))
        return run_chains(self.chains, count, bar)


@dataclasses.dataclass
class _HostChains:
    circuits: RowCircuits
    rows: TableRows
    concentration: np.ndarray
    fixed: np.ndarray
    tables: np.ndarray  # (chains, values)
    rng: np.random.Generator

    underflowed = False

    def run(self, count: int, sweeps: int, bar: Any) -> Any:
        records, free = np.empty((2, len(self.tables), count, len(self.fixed))), np.isnan(self.fixed)
        for i in range(count):
            for _ in range(sweeps):
                totals = self.concentration + self.circuits.counts(logs_of(self.tables), self.rng)
                drawn = self.rows.flatten(draw_dirichlet(self.rng, self.rows.stack(totals)))
                self.tables = np.where(free, drawn, self.fixed)
            records[:, :, i] = self.tables, totals
            bar.update(len(self.tables))
        return records


def _run(chains: _CompiledChains | _HostChains, settings: MCMC) -> Any:
    """The draws, the concentrations they came from and the sweeps for each; or ``None`` after an underflow."""
    num_warmup = 500 if settings.num_warmup is None else settings.num_warmup
    with progress_bar(settings.progress, settings.num_chains * (num_warmup + settings.num_samples), "Gibbs") as bar:
        chains.run(num_warmup // 4, 1, bar)
        if chains.underflowed:
            return None
        warmup = chains.run(num_warmup - num_warmup // 4, 1, bar)
        sweeps = 1 if num_warmup < 20 else sweeps_a_draw(warmup[0])
        records = chains.run(settings.num_samples, sweeps, bar)
    return None if chains.underflowed else (*records, sweeps)


def _dot(weights: np.ndarray, logs: np.ndarray) -> float:
    return float((weights * np.where(weights > 0, logs, 0)).sum())


@functools.lru_cache(maxsize=16)
def _sweeper(plan: Plan, linear: bool) -> Any:
    """The same function for the same plan, so that a second fit compiles nothing."""
    return functools.partial(_sweep, plan, linear)


def _sweep(plan: Plan, linear: bool, context: _Augmentation, state: Any, key: jax.Array, iteration: jax.Array) -> Any:
    """The state is the least mass of any row so far, and the tables with the concentration they were drawn from."""
    graph, rows = plan.graph, table_rows(plan.graph)

    def once(i: jax.Array, state: Any) -> Any:
        least, (tables, _) = state
        rng, values = KeyedRandom(jax.random.fold_in(key, i)), tables if linear else log_of(tables)

        def count(totals: jax.Array, block: Any) -> Any:
            codes, counted, uniforms = block
            mass, filled = complete(plan, Batch(values[None], codes), uniforms, linear)
            return totals + tally(graph.cells(filled.clip(0)), counted * 1.0, graph.n_values), mass.min()

        blocks = context.codes, context.counted, rng.random(context.codes.shape)
        totals, masses = jax.lax.scan(count, context.concentration, blocks)
        drawn = rows.flatten(draw_dirichlet(rng, rows.stack(totals)))
        return jnp.minimum(least, masses.min()), (jnp.where(jnp.isnan(context.fixed), drawn, context.fixed), totals)

    return jax.lax.fori_loop(0, context.sweeps, once, state)
