"""Exact draws of a network's gaps, by one small kernel that serves every graph.

Unrolled, an elimination plan takes seconds or minutes to compile, and one for all rows must treat every node that
any row lacks. Here each pattern of gaps has its own plan, in which scattered gaps are small, separate problems, and
the plans are data for a loop.

A column is one gap of one row, under one state of the gaps that are eliminated after it. The log weight of each of
its states is a sum of slots, which hold the tables' cells and the messages of earlier columns. The forward pass
writes each column's message and draws its state. The backward pass starts at the columns that send to no other, and
follows the slots that each drawn state reads. The cells that it reaches are those of the completed rows.
"""

import math
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.memory import check_fits
from pgm.core.records import Array, Record

from ..noise import Noise
from .elimination import Plan, pick_state, tally
from .factor_graph import FactorGraph
from .queries import plans_for

_PARTS = 4  # slots that a step adds to each state
_NARROW, _WIDE, _MOST_NARROW = 64, 512, 2**16  # columns in a step; and in a circuit that takes narrow steps
_LEAST_STEPS = 128  # allocated, so that nearby numbers of rows share a kernel
_NOTHING, _IMPOSSIBLE, _FIRST_CELL = 0, 1, 2  # the slots hold 0, minus infinity, the cells, and then the messages


class Circuit(Record):
    """Columns that wait for no other run side by side. Those with many parts take several steps."""

    reads: Array  # (steps, parts, states, columns): slots
    last: Array  # (steps,): the step that finishes these columns
    uses: Array  # (slots,): 1 for a message that no column reads, and for a cell its count apart from the gaps
    n_steps: Array

    def counts(self, logs: jax.Array, noise: Noise) -> jax.Array:
        """How often the rows read each cell, once they are completed under these log tables."""
        (capacity, _, n_states, width), seed = self.reads.shape, noise.seed()
        first = _FIRST_CELL + len(logs)

        def forward(i: jax.Array, carried: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            slots, drawn, table = carried
            table = sum(slots.at[self.reads[i]].get(mode="promise_in_bounds", wrap_negative_indices=False), table)
            top = table.max(0, initial=np.finfo(float).min)
            weights = jnp.exp(table - top)
            slots = jax.lax.dynamic_update_slice(slots, jnp.log(weights.sum(0)) + top, (first + i * width,))
            states = pick_state(weights, Noise(seed, i).random((width,)))
            drawn = jax.lax.dynamic_update_index_in_dim(drawn, states, i, 0)
            return slots, drawn, jnp.where(self.last[i] == i, 0, table)

        def backward(done: jax.Array, uses: jax.Array) -> jax.Array:
            last = self.last[i := self.n_steps - 1 - done]
            read = jnp.take_along_axis(self.reads[i], drawn[last][None, None], 1, mode="clip")[:, 0]
            reached = jax.lax.dynamic_slice(uses, (first + last * width,), (width,))
            return uses.at[read].add(reached, mode="promise_in_bounds", wrap_negative_indices=False)

        slots = jnp.concatenate([np.array([0, -np.inf]), logs, jnp.zeros(capacity * width)])
        start = slots, jnp.zeros((capacity, width), int), jnp.zeros((n_states, width))
        drawn = jax.lax.fori_loop(0, self.n_steps, forward, start)[1]
        return jax.lax.fori_loop(0, self.n_steps, backward, self.uses)[_FIRST_CELL:first]


def circuit_of(graph: FactorGraph, codes: np.ndarray, limit: int, places: np.ndarray, n_cells: int) -> Circuit:
    """For rows with a gap above an observed node. The graph's values stand at ``places`` among ``n_cells`` logs."""
    plans = plans_for(graph, codes, limit, apart=True)
    n_states = max(graph.sizes[bucket.scope[0]] for _, plan in plans for bucket in plan.buckets[:-1])
    size = sum(len(rows) * (plan.cost - len(plan.constants)) for rows, plan in plans)
    check_fits(_PARTS * n_states * size, "Gibbs sampling of these gaps", "Use fewer rows, or a point estimate.")
    columns = _Columns(graph, n_states)
    for rows, plan in plans:
        columns.add(plan, codes[:, rows])

    width = _NARROW if columns.n_slots - graph.n_values <= _MOST_NARROW else _WIDE
    moved, steps, last = np.zeros(columns.n_slots, np.int32), [], list[int]()
    moved[: _FIRST_CELL + graph.n_values] = [_NOTHING, _IMPOSSIBLE, *(_FIRST_CELL + places)]
    for (_, depth), group in sorted(columns.by_level.items()):
        reads, messages = (np.concatenate(own, -1) for own in zip(*group, strict=True))
        reads = np.pad(moved[reads], [(0, 0), (0, 0), (0, -len(messages) % width)])
        ends = len(last) + depth - 1 + depth * np.arange(reads.shape[-1] // width)
        moved[messages] = (_FIRST_CELL + n_cells + ends[:, None] * width + np.arange(width)).ravel()[: len(messages)]
        steps.append(np.moveaxis(reads.reshape(depth, _PARTS, n_states, -1, width), 3, 0))
        last += ends.repeat(depth).tolist()

    capacity = max(_LEAST_STEPS, 1 << (len(last) - 1).bit_length())
    reads = np.concatenate([own.reshape(-1, _PARTS, n_states, width) for own in steps])
    starts = moved[np.concatenate(columns.starts)]
    uses = tally(starts, np.ones(len(starts)), _FIRST_CELL + n_cells + capacity * width)
    spare = [(0, capacity - len(last))]
    return Circuit(np.pad(reads, spare + [(0, 0)] * 3), np.pad(last, spare), uses, np.asarray(len(last)))


class _Columns:
    """The columns of all rows, with slots numbered as they come. A level reads only the messages of lower ones."""

    def __init__(self, graph: FactorGraph, n_states: int) -> None:
        self.n_states, self.n_slots = n_states, _FIRST_CELL + graph.n_values
        self.by_level: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)  # and by depth
        self.starts: list[np.ndarray] = []  # the slots that every completion reads

    def add(self, plan: Plan, codes: np.ndarray) -> None:
        sizes, n_rows = plan.graph.sizes.tolist(), codes.shape[1]
        levels, messages = list[int](), list[np.ndarray]()
        for scope, inputs, received in plan.buckets[:-1]:
            parts = [(plan.inputs[i].scope, _FIRST_CELL + plan.inputs[i].cells(codes)) for i in inputs]
            parts += [(plan.buckets[m].scope[1:], messages[m]) for m in received]
            (size, *later), depth = (sizes[v] for v in scope), math.ceil(len(parts) / _PARTS)
            reads = np.full((depth * _PARTS, self.n_states, *later, n_rows), _NOTHING, np.int32)
            reads[0, size:] = _IMPOSSIBLE
            for read, (own, slots) in zip(reads, parts, strict=False):
                read[:size] = slots.reshape(*(sizes[v] if v in own else 1 for v in scope), -1)
            messages.append(self.n_slots + np.arange(reads[0, 0].size))
            levels.append(max((levels[m] + 1 for m in received), default=0))
            self.by_level[levels[-1], depth].append((reads.reshape(len(reads), self.n_states, -1), messages[-1]))
            self.n_slots += len(messages[-1])
        self.starts += [messages[m] for m in plan.buckets[-1].messages]
        self.starts.append(_FIRST_CELL + plan.graph.cells(codes, plan.constants).ravel())
