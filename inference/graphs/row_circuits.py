"""Exact draws of a network's gaps by NumPy, for a few rows of a large graph.

One plan for all rows must treat every node that any row lacks, and takes seconds to compile. Here each row has a
plan of its own, in which scattered gaps are small, separate problems. Buckets that wait for no other form a level,
and a level is one sparse product over all rows and chains.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .elimination import Plan, pick_state, tally
from .factor_graph import GAP, FactorGraph

_FLOOR = np.finfo(float).min


class _Bucket(NamedTuple):
    reads: np.ndarray  # (parts, states, states of the later gaps): the slots whose logs add up to its table
    slot: int  # where its message begins
    gap: int
    later: dict[int, int]  # each later gap's stride in the message


class _Level(NamedTuple):
    reads: Any  # sparse, (most states x columns, slots)
    slots: np.ndarray  # of each column's message
    gaps: np.ndarray  # of each bucket
    first: np.ndarray  # each bucket's first column
    strides: Any  # sparse, (buckets, gaps)


class RowCircuits:
    """``counted`` marks the cells of ``codes`` that are observed or have an observed descendant.

    The slots hold the logs of the tables, then minus infinity for states that a node lacks, then the messages.
    """

    def __init__(self, graph: FactorGraph, codes: np.ndarray, counted: np.ndarray, plans: list[Plan]) -> None:
        is_gap = counted & (codes == GAP)
        self.n_values, self.n_gaps, self.n_slots = graph.n_values, int(is_gap.sum()), graph.n_values + 1
        numbers = np.where(is_gap, is_gap.cumsum().reshape(is_gap.shape) - 1, -1)
        by_level = defaultdict(list)
        for plan, row, own in zip(plans, codes.T, numbers.T, strict=True):
            for level, bucket in self._buckets(plan, row, own):
                by_level[level].append(bucket)
        self.levels = [self._level(by_level[level]) for level in sorted(by_level)]

        # Where each factor of each row is read, if every gap is in state 0, and how the gaps move that.
        members, strides = numbers[graph.members], graph.strides[..., None]
        moves = (members >= 0) & (strides > 0)
        cells, moving = graph.cells(codes.clip(0)), counted & moves.any(1)
        self.settled, self.cells = tally(cells, counted & ~moving, graph.n_values), cells[moving]
        members, steps = (array.swapaxes(1, 2)[moving] for array in (members, strides * moves))
        self.shifts = sparse.csr_array(
            (steps[steps > 0], (np.nonzero(steps)[0], members[steps > 0])), (len(self.cells), self.n_gaps)
        )

    def counts(self, logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Of the rows completed under each chain's log tables. Both have shape (chains, values)."""
        n_chains = len(logs)
        slots, tables, chains = np.empty((self.n_slots, n_chains)), [], np.arange(n_chains)
        slots[: self.n_values], slots[self.n_values] = logs.T, -np.inf
        with np.errstate(divide="ignore"):
            for level in self.levels:
                table = (level.reads @ slots).reshape(-1, len(level.slots), n_chains)
                table -= (top := table.max(0, initial=_FLOOR))
                slots[level.slots] = np.log(np.exp(table, out=table).sum(0)) + top
                tables.append(table.reshape(len(table), -1))
        states = np.zeros((self.n_gaps, n_chains), np.int64)
        for level, table in zip(self.levels[::-1], tables[::-1], strict=True):
            columns = (level.first + level.strides @ states) * n_chains + chains
            states[level.gaps] = pick_state(table.take(columns, 1), rng.random(columns.shape))
        cells = self.cells[:, None] + self.shifts @ states + chains * self.n_values
        return self.settled + np.bincount(cells.ravel(), minlength=logs.size).reshape(logs.shape)

    def _buckets(self, plan: Plan, row: np.ndarray, numbers: np.ndarray) -> list[tuple[int, _Bucket]]:
        sizes, found = plan.graph.sizes.tolist(), list[tuple[int, _Bucket]]()
        for scope, inputs, messages in plan.buckets[:-1]:
            parts = [
                (entry.scope, entry.offsets + sum(row[v] * stride for v, stride in entry.observed))
                for entry in (plan.inputs[i] for i in inputs)
            ]
            parts += [(plan.buckets[m].scope[1:], _message_slots(found[m][1])) for m in messages]
            shape = [sizes[v] for v in scope]
            reads = np.empty((len(parts), *shape), np.int64)
            for read, (own, slots) in zip(reads, parts, strict=True):
                read[:] = slots.reshape([sizes[v] if v in own else 1 for v in scope])
            later = {numbers[v]: math.prod(shape[i + 1 :]) for i, v in enumerate(scope) if i}
            bucket = _Bucket(reads.reshape(len(parts), shape[0], -1), self.n_slots, numbers[scope[0]], later)
            found.append((max((found[m][0] + 1 for m in messages), default=0), bucket))
            self.n_slots += bucket.reads.shape[2]
        return found

    def _level(self, buckets: list[_Bucket]) -> _Level:
        first = np.cumsum([0, *(bucket.reads.shape[2] for bucket in buckets)])
        n_states = max(bucket.reads.shape[1] for bucket in buckets)
        entries, pairs = np.arange(n_states * first[-1]).reshape(n_states, -1), []
        for (reads, *_), start in zip(buckets, first, strict=False):
            own, absent = np.split(entries[:, start : start + reads.shape[2]], [reads.shape[1]])
            pairs += [
                np.reshape(np.broadcast_arrays(*pair), (2, -1)) for pair in ((own, reads), (absent, self.n_values))
            ]
        places = tuple(np.hstack(pairs))
        later = [(b, gap, stride) for b, bucket in enumerate(buckets) for gap, stride in bucket.later.items()]
        owners, gaps, strides = np.array(later, np.int64).reshape(-1, 3).T
        return _Level(
            sparse.csr_array((np.ones(len(places[0])), places), (entries.size, self.n_slots)),
            np.concatenate([_message_slots(bucket) for bucket in buckets]),
            np.array([bucket.gap for bucket in buckets]),
            first[:-1, None],
            sparse.csr_array((strides, (owners, gaps)), (len(buckets), self.n_gaps)),
        )


def _message_slots(bucket: _Bucket) -> np.ndarray:
    return bucket.slot + np.arange(bucket.reads.shape[2])
