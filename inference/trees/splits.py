"""The search for a tree node's best split, over columns that are already sorted.

A *cell* is one int64 that holds a value's rank within its column above its row's number. Each column keeps
the cells of a node together and in order, with gaps last, so one pass gives every threshold's gain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import fori_loop, while_loop

from pgm.core.records import Array, Record

from ..native import RUN, gather, get, get_run, merge_sort, put, running_sum, select

Pair = tuple[Array, Array]
Triple = tuple[Array, Array, Array]

GAP = 2**31 - 1  # the rank of a missing value
EXHAUSTIVE_LEVELS = 12  # up to this many levels in a node, every subset can be tried
_TIE = 1e-12  # gains within this share of a node's impurity differ only by rounding


def rank_of(cell: Array) -> Array:
    return cell >> 32


def row_of(cell: Array) -> Array:
    return cell & 0xFFFFFFFF


class RowTable(NamedTuple):
    """Each row's target and weight, side by side."""

    table: Array

    def of(self, cells: Array) -> Pair:
        both = gather(self.table, row_of(cells)) if cells.ndim else get(self.table, row_of(cells))
        return both[..., 0], both[..., 1]


class ClassRuns(NamedTuple):
    """Rows of one weight, numbered class by class. They need no table, which would outgrow the cache."""

    starts: Array  # of each class but the first
    weight: Array

    def of(self, cells: Array) -> Pair:
        return (row_of(cells)[..., None] >= self.starts).sum(-1), jnp.full(cells.shape, self.weight)


Rows = RowTable | ClassRuns


class Node(NamedTuple):
    """The rows at positions ``start`` to ``stop`` of every column."""

    start: Array
    stop: Array
    weight: Array
    totals: Array  # the weight of each class; or one response and the mean's distance from it
    impurity: Array  # times the weight
    pure: Array


class Tally(NamedTuple):
    """What the gain needs to know of the rows on one side."""

    size: Array
    weight: Array
    sums: Array

    def plus(self, other: "Tally") -> "Tally":
        return jax.tree.map(jnp.add, self, other)


class Split(NamedTuple):
    """For numbers, ``last`` is the position of the last observed cell that goes left."""

    gain: Array
    column: Array
    last: Array
    left_count: Array
    left_weight: Array
    has_gaps: Array
    gaps_left: Array


class Criterion(Record):
    """Either "gini" or "entropy" over ``n_classes`` labels, or "squared_error" with ``n_classes`` of 0.

    Gini impurity is the squared error of the class indicators. Both sum deviations from the node's mean, so
    that the gain is no difference of large numbers.
    """

    name: str
    n_classes: int

    @property
    def width(self) -> int:
        return self.n_classes if self.name == "entropy" or self.n_classes > 2 else 1

    def nothing(self) -> Tally:
        return Tally(jnp.zeros((), int), jnp.zeros(()), jnp.zeros(self.width))

    def tally(self, node: Node, target: Array, weight: Array) -> Tally:
        if not self.n_classes:
            term = (target - node.totals[:1]) - node.totals[1:]
        elif self.name == "entropy":
            term = self.indicators(target)
        else:
            term = (self.indicators(target) - node.totals / node.weight)[-self.width :]
        return Tally._make((1, weight, weight * term))

    def indicators(self, target: Array) -> Array:
        return (target == jnp.arange(self.n_classes)).astype(float)

    def impurity(self, totals: Array) -> Array:
        """Of class weights, and times their sum."""
        weight = totals.sum()
        if self.name == "gini":
            return (totals * (weight - totals)).sum() / weight
        return -(totals * jnp.log2(jnp.where(totals > 0, totals / weight, 1))).sum()

    def gain(self, node: Node, left: Tally) -> Array:
        """The fall in impurity times weight."""
        if self.name == "entropy":
            return node.impurity - self.impurity(left.sums) - self.impurity(jnp.maximum(node.totals - left.sums, 0))
        right = jnp.maximum(node.weight - left.weight, 1e-15 * node.weight)
        both_classes = 2 if self.n_classes == 2 else 1
        return (left.sums**2).sum() * (both_classes * node.weight) / (left.weight * right)

    def tie(self, node: Node) -> Array:
        return _TIE * (node.weight if self.name == "entropy" else node.impurity)


class Levels(NamedTuple):
    """Working space, with an entry for each level that a node holds, in the order of the cells."""

    tallies: Tally
    order: Array
    spare: Array
    goes_left: Array  # under the best subset so far

    @classmethod
    def blank(cls, criterion: Criterion, size: int) -> "Levels":
        tallies = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), criterion.nothing())
        return cls(tallies, jnp.zeros(size, int), jnp.zeros(size, int), jnp.zeros(size, bool))


def describe_node(criterion: Criterion, cells: Array, rows: Rows, start: Array, stop: Array) -> Node:
    anchor = rows.of(get(cells, start))[0]

    def add(i: Array, state: Triple) -> Triple:
        target, weight = rows.of(get(cells, i))
        term = criterion.indicators(target) if criterion.n_classes else target - anchor
        return state[0] + weight, state[1] + weight * term, state[2] & (target == anchor)

    weight, totals, pure = fori_loop(start, stop, add, (0.0, jnp.zeros(criterion.n_classes or 1), True))
    if criterion.n_classes:
        return Node(start, stop, weight, totals, criterion.impurity(totals), pure)
    shift = totals[0] / weight

    def add_square(i: Array, squares: Array) -> Array:
        target, weight = rows.of(get(cells, i))
        return squares + weight * ((target - anchor) - shift) ** 2

    return Node(start, stop, weight, jnp.stack([anchor, shift]), fori_loop(start, stop, add_square, 0.0), pure)


class Search(NamedTuple):
    """One column of one node. A later candidate must beat the best by more than rounding."""

    criterion: Criterion
    cells: Array
    rows: Rows
    node: Node
    min_leaf: Array | int
    column: Array
    start: Array
    stop: Array

    def tally_at(self, i: Array) -> Tally:
        return self.criterion.tally(self.node, *self.rows.of(get(self.cells, i)))

    def rank_at(self, i: Array) -> Array:
        return rank_of(get(self.cells, i))

    def gain(self, left: Tally) -> Array:
        allowed = (left.size >= self.min_leaf) & (self.stop - self.start - left.size >= self.min_leaf)
        return jnp.where(allowed, self.criterion.gain(self.node, left), -jnp.inf)

    def thresholds(self, best: Split, wanted: Array) -> Split:
        """Every threshold with the gaps on the right and, if there are any, again with them on the left."""
        tie, nothing = self.criterion.tie(self.node), self.criterion.nothing()
        gaps = while_loop(
            lambda gaps: (
                wanted & (self.start < self.stop - gaps.size) & (self.rank_at(self.stop - 1 - gaps.size) == GAP)
            ),
            lambda gaps: gaps.plus(self.tally_at(self.stop - 1 - gaps.size)),
            nothing,
        )
        has_gaps = gaps.size > 0

        stop, lanes = self.stop - gaps.size, jnp.arange(RUN)

        def step(state: tuple[Array, Tally, Triple]) -> tuple[Array, Tally, Triple]:
            i, left, found = state
            cells = get_run(self.cells, i)
            target, weight = self.rows.of(cells)
            own = jax.vmap(self.criterion.tally, (None, 0, 0), Tally._make((None, 0, 1)))(self.node, target, weight)
            lefts = Tally(
                left.size + lanes + 1,
                left.weight + running_sum(own.weight),
                left.sums[:, None] + running_sum(own.sums),
            )
            allowed = (rank_of(cells) != rank_of(get_run(self.cells, i + 1))) & (i + lanes < stop)
            gains = jnp.where(allowed, jax.vmap(self.gain, (Tally._make((0, 0, 1)),))(lefts), -jnp.inf)

            def improve() -> Triple:
                lane = jnp.where(gains >= gains.max() - tie, lanes, RUN).min()
                return get(gains, lane), i + lane, get(lefts.weight, lane)

            found = jax.lax.cond((gains > found[0] + tie).any(), improve, lambda: found)
            return i + RUN, jax.tree.map(lambda array: array[..., -1], lefts), found

        def scan(side: Array, best: Split) -> Split:
            left = select(side == 1, gaps, nothing)
            start: tuple[Array, Tally, Triple] = (
                self.start,
                left,
                (jnp.asarray(-jnp.inf), jnp.asarray(0), jnp.asarray(0.0)),
            )
            gain, last, weight = while_loop(lambda state: state[0] < stop, step, start)[2]
            lower = (best.column == self.column) & (last < best.last) & (gain >= best.gain - tie)
            split = Split._make(
                (gain, self.column, last, left.size + last + 1 - self.start, weight, has_gaps, side == 1)
            )
            return select((gain > best.gain + tie) | lower, split, best)

        return fori_loop(0, wanted * (1 + has_gaps), scan, best)

    def subsets(self, best: Split, levels: Levels, wanted: Array) -> tuple[Split, Levels]:
        """Subsets of the levels, among which a gap counts as one.

        For a response or two classes the best subset is a run of the levels sorted by their mean (Fisher;
        Breiman), unless ``min_leaf`` rules that run out. Otherwise all subsets are tried where they are few,
        and the runs under each class's share where they are not.
        """
        tie, nothing = self.criterion.tie(self.node), self.criterion.nothing()
        has_gaps = self.rank_at(self.stop - 1) == GAP

        def count(i: Array, state: tuple[Array, Tally, Tally]) -> tuple[Array, Tally, Tally]:
            n_levels, running, tallies = state
            new = (i == self.start) | (self.rank_at(i) != self.rank_at(jnp.maximum(i - 1, 0)))
            running = select(new, nothing, running).plus(self.tally_at(i))
            return n_levels + new, running, jax.tree.map(lambda a, b: put(a, n_levels + new - 1, b), tallies, running)

        stop = jnp.where(wanted, self.stop, self.start)
        n_levels, _, tallies = fori_loop(self.start, stop, count, (0, nothing, levels.tallies))
        several = self.criterion.n_classes > 2
        exhaustive = (n_levels <= EXHAUSTIVE_LEVELS) & (several | (self.min_leaf > 1))

        def level(i: Array) -> Tally:
            return jax.tree.map(lambda array: get(array, i), tallies)

        def consider(best: Split, left: Tally, code: Array) -> Split:
            split = Split._make((self.gain(left), self.column, code, left.size, left.weight, has_gaps, False))
            return select(split.gain > best.gain + tie, split, best)

        def try_mask(mask: Array, best: Split) -> Split:
            def add(i: Array, left: Tally) -> Tally:
                return left.plus(select(mask >> i & 1, level(i), nothing))

            return consider(best, fori_loop(0, n_levels, add, nothing), mask)

        n_masks = jnp.where(exhaustive, 1 << jnp.clip(n_levels - 1, 0, EXHAUSTIVE_LEVELS), 0)
        found = fori_loop(1, n_masks, try_mask, best)
        goes_left = fori_loop(
            0, n_levels * (found.gain > best.gain), lambda i, out: put(out, i, found.last >> i & 1), levels.goes_left
        )

        def try_order(k: Array, state: tuple[Split, *Triple]) -> tuple[Split, *Triple]:
            best, order, spare, goes_left = state
            order, spare = merge_sort(lambda i: get(level(i).sums, k) / level(i).weight, n_levels, order, spare)

            def extend(i: Array, state: tuple[Tally, Split]) -> tuple[Tally, Split]:
                left = state[0].plus(level(get(order, i)))
                return left, consider(state[1], left, i)

            _, found = fori_loop(0, n_levels - 1, extend, (nothing, best))
            n_marked = n_levels * (found.gain > best.gain)
            goes_left = fori_loop(0, n_marked, lambda i, out: put(out, get(order, i), i <= found.last), goes_left)
            return found, order, spare, goes_left

        n_orders = jnp.where(exhaustive | (n_levels < 2), 0, self.criterion.n_classes if several else 1)
        found, *space = fori_loop(0, n_orders, try_order, (found, levels.order, levels.spare, goes_left))
        return found, Levels(tallies, *space)
