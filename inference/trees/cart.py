"""Exact greedy CART: sort each column once, then grow depth first inside one compiled loop.

A split partitions its node's cells stably in every column, so they stay sorted and a level of the tree costs
one pass over the rows that are still being split. The loop hands its nodes over a chunk at a time, so memory
follows the real node count. Row and column counts are values, not shapes: nearby sizes share the kernel.
"""

import functools
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import fori_loop, while_loop

from pgm.core.precision import to_host
from pgm.core.records import Array

from ..blocks import bucket, in_threads
from ..either import is_small
from ..native import RUN, capacity, copy_range, get, get_bit, native, put, put_bit, select
from .splits import (
    GAP,
    ClassRuns,
    Criterion,
    Levels,
    Node,
    Pair,
    Rows,
    RowTable,
    Search,
    Split,
    Triple,
    describe_node,
    rank_of,
    row_of,
)
from .tree import LEAF, Tree, level_key

A = TypeVar("A", np.ndarray, Array)
_CHUNK = 1024  # nodes a call
_ROWS_IN_CACHE = 2**16  # up to here a table of the rows is quick to read, and one kernel serves all weights
_CELLS_A_CALL = 2**27  # cells searched before the loop returns to Python, which can then see Ctrl-C


class Limits(NamedTuple):
    max_depth: int
    min_split: int
    min_leaf: int
    min_decrease: float


class SortedColumns(NamedTuple):
    """A table ready for any number of trees. ``n_levels`` is 0 for a column of numbers."""

    X: np.ndarray
    n_levels: np.ndarray
    cells: np.ndarray
    rows: np.ndarray  # the row of ``X`` that each number in the cells stands for

    @classmethod
    def of(cls, X: np.ndarray, n_levels: np.ndarray, labels: np.ndarray | None) -> "SortedColumns":
        """A long table's rows are numbered in the order of their ``labels``, if they have any."""
        n_rows, width = X.shape
        labels = labels if n_rows > _ROWS_IN_CACHE else None
        rows = np.arange(n_rows) if labels is None else np.argsort(labels, kind="stable")
        cells = np.zeros(bucket(max(X.size + RUN, 2**16)), np.int64)
        table = cells[: X.size].reshape(width, n_rows)
        step = max(1, 100_000 // n_rows)

        def sort(first: int) -> None:
            own = slice(first, first + step)
            values = np.fmin(X[:, own].T, np.inf, order="C")  # gaps last; NumPy sorts NaN several times slower
            values = values if labels is None else np.take(values, rows, axis=1)
            order = np.argsort(values)
            values = np.take(values, order + n_rows * np.arange(len(order))[:, None])
            ranks = table[own]
            np.cumsum(values[:, 1:] != values[:, :-1], axis=1, out=ranks[:, 1:])
            np.copyto(ranks, values, casting="unsafe", where=(n_levels[own, None] > 0) & (values < np.inf))
            ranks[values == np.inf] = GAP
            ranks <<= 32
            ranks |= order

        list((map if is_small(X.size) else in_threads)(sort, range(0, width, step)))
        return cls(X, n_levels, cells, rows)


class _Problem(NamedTuple):
    rows: Rows
    n_levels: Array
    n_rows: Array | int
    n_columns: Array | int
    limits: Limits


class _Progress(NamedTuple):
    cells: Array
    stack: Array  # (rows, 4): start, stop, depth and parent of the nodes that wait
    n_waiting: Array
    n_nodes: Array
    goes_left: Array  # a bit for each row, so that it stays in cache, under the last node's split
    last_split: Array  # its start, middle, stop and depth; zeros if that node was a leaf


class _Found(NamedTuple, Generic[A]):
    """What is kept of each node. The threshold lies between the values in rows ``below`` and ``above``."""

    parent: A
    depth: A
    size: A
    weight: A
    totals: A
    impurity: A
    gain: A
    column: A
    below: A
    above: A
    gaps_left: A


def grow_tree(columns: SortedColumns, y: np.ndarray, weight: np.ndarray, criterion: Criterion, limits: Limits) -> Tree:
    """``y`` holds responses or class numbers, and every weight is positive."""
    X, n_levels, cells, numbered = columns
    n_rows, width = X.shape
    # Powers of two change no digit, and keep the squares within range in any units.
    y_unit, weight_unit = 1.0 if criterion.n_classes else _unit(np.ptp(y)), _unit(weight.max())
    weight, size = np.maximum(weight[numbered] / weight_unit, 1e-150), bucket(max(n_rows, 1024))
    rows, total = _rows(y[numbered] / y_unit, weight, criterion.n_classes, size), weight.sum()
    limits = limits._replace(min_decrease=limits.min_decrease * total / y_unit / y_unit)
    problem = jax.device_put(_Problem(rows, np.pad(n_levels, (0, capacity(width, 64) - width)), n_rows, width, limits))
    stack = np.zeros((size, 4), np.int32)
    stack[0] = 0, n_rows, 0, LEAF
    progress = _Progress(cells, stack, np.array(1), np.array(0), np.zeros(size // 8, np.uint8), np.zeros(4, int))
    level_space = capacity(n_levels.max() + 1, 64) if n_levels.any() else 0
    chunks, keys = [], []
    while int(progress.n_waiting):
        progress, output = _grow(criterion, level_space, problem, progress)
        chunk, n_found, own_keys, n_keys = to_host(output)
        chunks.append([array[:n_found] for array in chunk])
        keys.append(own_keys[:n_keys])
    found = _Found[np.ndarray]._make(map(np.concatenate, zip(*chunks, strict=True)))

    below, above = X[numbered[found.below], found.column], X[numbered[found.above], found.column]
    middle = below / 2 + above / 2
    threshold = np.where(np.isnan(above), np.inf, np.where(middle < above, middle, below))
    right = np.full(len(threshold), LEAF, np.int32)
    later = np.flatnonzero(found.parent != np.arange(len(right)) - 1)
    right[found.parent[later]] = later
    return Tree(
        feature=found.column.astype(np.int32),
        threshold=np.where((found.column == LEAF) | (n_levels[found.column] > 0), np.nan, threshold),
        children_right=right,
        missing_go_to_left=found.gaps_left,
        exceptions=np.concatenate(keys),
        depth=found.depth.astype(np.int32),
        n_node_samples=found.size,
        weighted_n_node_samples=found.weight * weight_unit,
        value=found.totals / found.totals.sum(1, keepdims=True)
        if criterion.n_classes
        else found.totals.sum(1, keepdims=True) * y_unit,
        impurity=found.impurity / found.weight * y_unit * y_unit,
        decrease=found.gain / total * y_unit * y_unit,
    )


def _rows(y: np.ndarray, weight: np.ndarray, n_classes: int, size: int) -> Rows:
    if n_classes and len(y) > _ROWS_IN_CACHE and np.ptp(weight) == 0:
        return ClassRuns(np.searchsorted(y, np.arange(1, n_classes)), weight[0])
    table = np.zeros((size, 2))
    table[: len(y), 0], table[: len(y), 1] = y, weight
    return RowTable(table)


def _unit(size: float) -> float:
    return float(np.ldexp(1.0, np.frexp(size)[1] - 1))


class _Space(NamedTuple):
    """What one call works in, and what it has found."""

    spare: Array
    levels: Levels | None
    found: _Found[Array]
    keys: Array
    n_keys: Array | int
    effort: Array | int


_State = tuple[_Progress, _Space]


@functools.partial(jax.jit, static_argnames="level_space", donate_argnames="progress")
def _grow(
    criterion: Criterion, level_space: int, problem: _Problem, progress: _Progress
) -> tuple[_Progress, tuple[_Found[Array], Array, Array, Array | int]]:
    """Up to a chunk of further nodes, in preorder."""
    first, size = progress.n_nodes, len(progress.stack)
    blank = _Found._make((0, 0, 0, 0.0, np.zeros(criterion.n_classes or 2), 0.0, 0.0, 0, 0, 0, False))
    space = _Space(
        jnp.zeros(size, int),
        Levels.blank(criterion, level_space) if level_space else None,
        jax.tree.map(lambda leaf: jnp.zeros((_CHUNK, *np.shape(leaf)), np.result_type(leaf)), blank),
        jnp.zeros(_CHUNK + 4 * level_space, int),
        0,
        0,
    )

    def has_room(state: _State) -> Array:
        progress, space = state
        room = (progress.n_nodes - first < _CHUNK) & (space.n_keys + level_space < len(space.keys))
        return (progress.n_waiting > 0) & room & (space.effort < _CELLS_A_CALL)

    def run(state: _State) -> _State:
        return while_loop(has_room, lambda state: _visit(criterion, problem, first, *state), state)

    progress, space = native(run, (progress, space))
    return progress, (space.found, progress.n_nodes - first, space.keys, space.n_keys)


def _carry_out(problem: _Problem, progress: _Progress, spare: Array) -> Triple:
    """Partition the cells by the last node's split, and put its children on the stack."""
    start, middle, stop, depth = progress.last_split
    splits, parent = stop > start, progress.n_nodes - 1

    def partition(j: Array, state: Pair) -> Pair:
        cells, spare = state
        return _partition(cells, spare, progress.goes_left, j * problem.n_rows + start, stop - start, middle - start)

    def push(i: Array, stack: Array) -> Array:
        return put(stack, progress.n_waiting - 2 + i, get(children, i))

    # Leaves are described from the first column alone.
    n_columns = splits * jnp.where(depth + 1 < problem.limits.max_depth, problem.n_columns, 1)
    cells, spare = fori_loop(0, n_columns, partition, (progress.cells, spare))
    children = jnp.array([[middle, stop, depth + 1, parent], [start, middle, depth + 1, parent]])
    return cells, fori_loop(0, 2 * splits, push, progress.stack), spare


def _visit(criterion: Criterion, problem: _Problem, first: Array, progress: _Progress, space: _Space) -> _State:
    """Take a node off the stack, and find its split.

    Two habits keep XLA from copying whole arrays at each node. A split is carried out at the start of the next
    visit, so that every write precedes every read; and a loop of no iterations stands in for each branch.
    """
    cells, stack, spare = _carry_out(problem, progress, space.spare)
    limits, n_rows, n_waiting, number = problem.limits, problem.n_rows, progress.n_waiting, progress.n_nodes
    start, stop, depth, parent = get(stack, n_waiting - 1).astype(int)
    node, count = describe_node(criterion, cells, problem.rows, start, stop), stop - start
    splittable = ~node.pure & (depth < limits.max_depth) & (count >= jnp.maximum(limits.min_split, 2 * limits.min_leaf))

    def search(j: Array, state: tuple[Split, Levels | None]) -> tuple[Split, Levels | None]:
        best, levels = state
        own = Search(criterion, cells, problem.rows, node, limits.min_leaf, j, j * n_rows + start, j * n_rows + stop)
        varies, is_text = own.rank_at(own.start) != own.rank_at(own.stop - 1), get(problem.n_levels, j) > 0
        best = own.thresholds(best, varies & ~is_text)
        return (best, levels) if levels is None else own.subsets(best, levels, varies & is_text)

    none = Split._make((-jnp.inf, LEAF, 0, 0, 0.0, False, False))
    best, levels = fori_loop(0, splittable * problem.n_columns, search, (none, space.levels))
    splits = (best.column != LEAF) & (best.gain + criterion.tie(node) >= limits.min_decrease)
    best = select(splits, best, none)
    below, above = row_of(get(cells, best.last)), row_of(get(cells, best.last + 1))
    gaps_left, goes_left, space = _mark(
        problem, cells, node, number, best, progress.goes_left, space._replace(levels=levels)
    )
    gain = jnp.where(best.gain > criterion.tie(node), best.gain, 0)
    own = _Found(parent, depth, count, *node[2:5], gain, best.column, below, above, gaps_left)
    found = jax.tree.map(lambda kept, new: put(kept, number - first, new), space.found, own)
    space = space._replace(spare=spare, found=found, effort=space.effort + count * problem.n_columns)
    split = splits * jnp.array([start, start + best.left_count, stop, depth])
    return _Progress(cells, stack, n_waiting - 1 + 2 * splits, number + 1, goes_left, split), space


def _mark(
    problem: _Problem, cells: Array, node: Node, number: Array, best: Split, goes_left: Array, space: _Space
) -> tuple[Array, Array, _Space]:
    """Note each row's side, and where gaps go: to the heavier side, if the node has none to learn from."""
    start = best.column * problem.n_rows + node.start
    count = (best.column != LEAF) * (node.stop - node.start)
    is_text = get(problem.n_levels, jnp.maximum(best.column, 0)) > 0
    gaps_left = jnp.where(best.has_gaps, best.gaps_left, best.left_weight > (0.5 + 1e-12) * node.weight)

    def by_threshold(i: Array, goes_left: Array) -> Array:
        cell = get(cells, i)
        return put_bit(goes_left, row_of(cell), jnp.where(rank_of(cell) == GAP, best.gaps_left, i <= best.last))

    goes_left = fori_loop(start, start + count * ~is_text, by_threshold, goes_left)
    if (levels := space.levels) is None:
        return gaps_left, goes_left, space

    def is_new(i: Array) -> Array:
        return (i == start) | (rank_of(get(cells, i)) != rank_of(get(cells, jnp.maximum(i - 1, 0))))

    def by_level(i: Array, state: Pair) -> Pair:
        level = state[0] + is_new(i)
        return level, put_bit(state[1], row_of(get(cells, i)), get(levels.goes_left, level))

    stop = start + count * is_text
    last_level, goes_left = fori_loop(start, stop, by_level, (-1, goes_left))
    gaps_left = jnp.where(is_text & best.has_gaps, get(levels.goes_left, last_level), gaps_left)

    def note_exception(i: Array, state: Pair) -> Pair:
        keys, n_keys = state
        cell = get(cells, i)
        differs = is_new(i) & (get_bit(goes_left, row_of(cell)) != gaps_left)
        return put(keys, n_keys, level_key(number, rank_of(cell))), n_keys + differs

    keys, n_keys = fori_loop(start, stop, note_exception, (space.keys, space.n_keys))
    return gaps_left, goes_left, space._replace(keys=keys, n_keys=n_keys)


def _partition(cells: Array, spare: Array, goes_left: Array, start: Array, count: Array, left_count: Array) -> Pair:
    def move(i: Array, state: Pair) -> Pair:
        n_left, spare = state
        cell = get(cells, start + i)
        left = get_bit(goes_left, row_of(cell))
        return n_left + left, put(spare, jnp.where(left, n_left, left_count + i - n_left), cell)

    def move_run(k: Array, state: Pair) -> Pair:
        for lane in range(RUN):
            state = move(k * RUN + lane, state)
        return state

    n_runs = jax.lax.div(count, RUN)
    _, spare = fori_loop(n_runs * RUN, count, move, fori_loop(0, n_runs, move_run, (0, spare)))
    return copy_range(spare, cells, start, count), spare
