"""Variable elimination, on NumPy arrays or under ``jit``, and differentiable.

A ``Plan`` is made once for a pattern of evidence. Every table then has an axis for each of its variables, in
the order of elimination, and a last axis for the batch. An item of the batch is a row of evidence under one
set of values; a table that is the same for all items has length 1 there.

The forward pass leaves the distribution of each variable given those eliminated after it. Going back through
these gives all marginals, an exact sample or the most probable state.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from pgm.core.records import Array, namespace

from ..either import log_sum
from .elimination_order import elimination_order, too_large
from .factor_graph import GAP, FactorGraph

NEVER, SOMETIMES, ALWAYS = 0, 1, 2  # in how many rows of a batch a variable is observed
Status = tuple[int, ...]


class _Input(NamedTuple):
    factor: int
    scope: tuple[int, ...]  # the variables that are not always observed
    offsets: np.ndarray  # of the table's cells, over that scope
    observed: tuple[tuple[int, int], ...]  # the other variables, each with its stride

    def cells(self, codes: Array, shift: Array | int = 0) -> Array:
        """Where in the values each row reads the table, shape (scope..., items or 1)."""
        return self.offsets + sum((codes[v] * stride for v, stride in self.observed), shift)


class _Bucket(NamedTuple):
    scope: tuple[int, ...]  # the variable to eliminate comes first
    inputs: tuple[int, ...]
    messages: tuple[int, ...]  # earlier buckets


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """The last bucket eliminates nothing: it gathers the kept variables. ``cost`` counts entries for one item."""

    graph: FactorGraph
    status: Status
    keep: tuple[int, ...]
    constants: np.ndarray  # the factors whose variables are all observed
    inputs: tuple[_Input, ...]
    buckets: tuple[_Bucket, ...]
    cost: int
    largest: int


class Batch(NamedTuple):
    """``values`` has shape (sets, values), ``codes`` (variables, items or 1), and ``picks`` is each item's set."""

    values: Array
    codes: Array
    picks: Array | None = None


def status_of(codes: np.ndarray) -> Status:
    seen = codes != GAP
    return tuple((seen.any(1).astype(int) + seen.all(1)).tolist())


@functools.lru_cache(maxsize=256)
def make_plan(
    graph: FactorGraph,
    status: Status,
    limit: int,
    keep: tuple[int, ...] = (),
    cut: tuple[int, ...] = (),
    prune: bool = True,
) -> Plan:
    """``cut`` are the variables of a network that are set from outside, and so lose their own factors.

    Pruning leaves out the nodes of a network that are not ancestors of a kept or observed one: they sum to 1.
    """
    sizes, observed = graph.sizes.tolist(), [v for v, seen in enumerate(status) if seen]
    # Removing a vertex lowers a grid's treewidth by at most 1, so a large grid is refused without a search.
    if (width := graph.lattice_width - status.count(ALWAYS)) > 1 and sizes[0] ** width > limit:
        raise too_large(sizes[0] ** width, limit)
    status = tuple(min(seen, SOMETIMES) if v in keep else seen for v, seen in enumerate(status))
    used = graph.ancestors([*observed, *keep], cut) if graph.directed and prune else set(range(len(graph.starts)))
    scopes = {f: [v for v in graph.scopes[f] if status[v] != ALWAYS] for f in sorted(used.difference(cut))}
    order = elimination_order(sizes, scopes.values(), keep, limit)
    rank = {v: i for i, v in enumerate((*order, *keep))}
    inputs = [_input(graph, f, sorted(scope, key=rank.__getitem__)) for f, scope in scopes.items() if scope]

    def home(scope: Sequence[int]) -> int:
        return min(rank[scope[0]], len(order)) if scope else len(order)

    own: list[list[int]] = [[] for _ in range(len(order) + 1)]
    received: list[list[int]] = [[] for _ in own]
    for i, entry in enumerate(inputs):
        own[home(entry.scope)].append(i)
    buckets: list[_Bucket] = []
    for b in range(len(order)):
        parts = [inputs[i].scope for i in own[b]] + [buckets[m].scope[1:] for m in received[b]]
        scope = tuple(sorted(set().union(*parts), key=rank.__getitem__))
        buckets.append(_Bucket(scope, tuple(own[b]), tuple(received[b])))
        received[home(scope[1:])].append(b)
    buckets.append(_Bucket(keep, tuple(own[-1]), tuple(received[-1])))
    constants = np.array([f for f, scope in scopes.items() if not scope], dtype=np.int64)
    entries = [math.prod(sizes[v] for v in bucket.scope) for bucket in buckets]
    cost = sum(entries) + len(constants)
    return Plan(graph, status, keep, constants, tuple(inputs), tuple(buckets), cost, max(entries))


class _Semiring(NamedTuple):
    one: float
    zero: float
    times: Callable[[Array, Array], Array]
    total: Callable[[Array], Array]


def _add_slices(table: Array) -> Array:
    # XLA fuses a few additions into the loop that makes the product, and a reduction it does not.
    return table.sum(0) if len(table) > 8 else functools.reduce(operator.add, [table[k] for k in range(len(table))])


_LOG = _Semiring(0.0, -np.inf, operator.add, log_sum)
_MAX = _Semiring(0.0, -np.inf, operator.add, lambda table: table.max(0))
_LINEAR = _Semiring(1.0, 0.0, operator.mul, _add_slices)


def log_joint(plan: Plan, batch: Batch) -> Array:
    """From log values: the log mass of each state of the kept variables with the evidence, shape (..., items)."""
    return _forward(plan, batch, _LOG)[0]


def linear_joint(plan: Plan, batch: Batch) -> Array:
    """As ``log_joint``, but from probabilities to probabilities. It is faster, and may underflow."""
    return _forward(plan, batch, _LINEAR)[0]


def marginals(plan: Plan, batch: Batch) -> tuple[Array, dict[int, Array]]:
    """The log mass of the evidence, and each eliminated variable's distribution, shape (states, items)."""
    log_mass, beliefs = _beliefs(plan, batch)
    pairs = zip(plan.buckets, beliefs, strict=False)
    return log_mass, {bucket.scope[0]: _onto(belief, bucket.scope, bucket.scope[:1]) for bucket, belief in pairs}


def expected_counts(plan: Plan, batch: Batch, weights: Array) -> tuple[Array, Array]:
    """The log mass of each row, and how often each value is expected to be read. ``weights`` is (factors, rows)."""
    xp, graph = namespace(batch.values), plan.graph
    log_mass, beliefs = _beliefs(plan, batch)
    cells, shares = [graph.cells(batch.codes, plan.constants)], [weights[plan.constants]]
    for bucket, belief in zip(plan.buckets, beliefs, strict=False):
        for entry in (plan.inputs[i] for i in bucket.inputs):
            share = _onto(belief, bucket.scope, entry.scope) * weights[entry.factor]
            cells.append(entry.cells(batch.codes))
            shares.append(share if entry.observed else share.sum(-1))
    flat_cells, flat_shares = (xp.concatenate([part.ravel() for part in parts]) for parts in (cells, shares))
    return log_mass, tally(flat_cells, flat_shares, graph.n_values)


def tally(cells: Array, weights: Array, n_values: int) -> Array:
    if namespace(cells, weights) is np:
        return np.bincount(cells.ravel(), weights.ravel(), n_values).astype(float)
    return jax.numpy.zeros(n_values).at[cells.ravel()].add(weights.ravel())


def complete(plan: Plan, batch: Batch, uniforms: Array | None = None) -> tuple[Array, Array]:
    """Fill the gaps with an exact draw, given ``uniforms`` of shape (variables, items), else with the best states.

    Returns the log mass of the evidence, or of the best state, and the codes. Pruned variables stay gaps.
    """
    xp = namespace(batch.values)
    log_mass, tables = _forward(plan, batch, _MAX if uniforms is None else _LOG, remember=True)
    n_items = len(log_mass) if uniforms is None else uniforms.shape[1]
    chosen: dict[int, Array] = {}
    for bucket, table in zip(plan.buckets[-2::-1], tables[::-1], strict=True):
        variable, *later = bucket.scope
        position = xp.zeros(n_items, int)
        for v, size in zip(later, table.shape[1:], strict=False):
            position = position * size + chosen[v]
        if table.shape[-1] > 1:
            position = position * n_items + xp.arange(n_items)
        own = table.reshape(len(table), -1)[:, position]
        chosen[variable] = own.argmax(0) if uniforms is None else pick_state(xp.exp(own), uniforms[variable])
    rows = [chosen[v] if v in chosen else xp.broadcast_to(batch.codes[v], n_items) for v in range(len(plan.status))]
    return log_mass, xp.stack(rows)


def pick_state(weights: Array, uniform: Array) -> Array:
    """A draw along the first axis. A state of weight 0 is never drawn, unless all are."""
    running = [weights[0]]
    for k in range(1, len(weights)):
        running.append(running[-1] + weights[k])
    threshold = uniform * running[-1]
    return sum((total <= threshold for total in running[:-1]), namespace(threshold).zeros(threshold.shape, int))


def _input(graph: FactorGraph, factor: int, scope: list[int]) -> _Input:
    strides = dict(zip(graph.scopes[factor], graph.strides[factor].tolist(), strict=False))
    offsets = graph.starts[factor]
    for v in scope:
        offsets = offsets[..., None] + np.arange(graph.sizes[v]) * strides.pop(v)
    return _Input(factor, tuple(scope), offsets[..., None], tuple(strides.items()))


def _forward(plan: Plan, batch: Batch, ring: _Semiring, remember: bool = False) -> tuple[Array, list[Array]]:
    """The last bucket's table and, if asked, each other's. Sums of logs are normalised on the first axis."""
    xp, sizes, codes = namespace(batch.values), plan.graph.sizes.tolist(), batch.codes
    values, shift = batch.values.ravel(), 0 if batch.picks is None else batch.picks * plan.graph.n_values
    messages: dict[int, Array] = {}
    conditionals = []

    def product(bucket: _Bucket, evident: Sequence[int]) -> Array:
        parts = [(plan.inputs[i].scope, values[plan.inputs[i].cells(codes, shift)]) for i in bucket.inputs]
        parts += [(plan.buckets[m].scope[1:], messages.pop(m)) for m in bucket.messages]
        for v in evident:
            if plan.status[v]:
                agrees = (codes[v] == np.arange(sizes[v])[:, None]) | (codes[v] == GAP)
                parts.append(((v,), xp.where(agrees, ring.one, ring.zero)))
        parts.sort(key=lambda part: part[1].size)  # small tables meet before the product grows
        aligned = [table.reshape(*(sizes[v] if v in own else 1 for v in bucket.scope), -1) for own, table in parts]
        return functools.reduce(ring.times, aligned) if aligned else xp.full(1, ring.one)

    for b, bucket in enumerate(plan.buckets[:-1]):
        table = product(bucket, bucket.scope[:1])
        messages[b] = ring.total(table)
        if remember:
            conditionals.append(table - xp.where(messages[b] > -np.inf, messages[b], 0) if ring is _LOG else table)
    joint = product(plan.buckets[-1], plan.keep)
    if len(plan.constants):
        read = values[plan.graph.cells(codes, plan.constants) + shift]
        joint = ring.times(joint, read.prod(0) if ring is _LINEAR else read.sum(0))
    n_items = max(codes.shape[1], np.size(shift))
    return xp.broadcast_to(joint, (*(sizes[v] for v in plan.keep), n_items)), conditionals


def _beliefs(plan: Plan, batch: Batch) -> tuple[Array, list[Array]]:
    """The distribution of each bucket's variables given the evidence. Being probabilities, they need no logs."""
    log_mass, tables = _forward(plan, batch, _LOG, remember=True)
    for b in range(len(tables)):
        tables[b] = namespace(log_mass).exp(tables[b])
    for b in reversed(range(len(tables))):
        for m in plan.buckets[b].messages:
            tables[m] = tables[m] * _onto(tables[b], plan.buckets[b].scope, plan.buckets[m].scope[1:])
    return log_mass, tables


def _onto(table: Array, scope: Sequence[int], wanted: Sequence[int]) -> Array:
    axes = tuple(axis for axis, v in enumerate(scope) if v not in wanted)
    return table.sum(axes) if axes else table
