"""Exact answers for many rows of evidence under many sets of tables, in blocks of bounded memory."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from scipy import special

from pgm.core.memory import check_fits
from pgm.core.precision import to_host
from pgm.core.records import Array
from pgm.core.wording import Message

from ..blocks import join_blocks, pad, stream
from ..either import log_of, log_sum
from . import elimination
from .elimination import Batch, Plan, make_plan, pick_state, status_of
from .elimination_order import TooLargeError
from .factor_graph import GAP, FactorGraph

T = TypeVar("T")

_BLOCK_ENTRIES = 2**22
_SIMULATED_ROWS = 50_000
_WORTH_COMPILING = 3e6  # entries for each bucket, which NumPy handles in about the time that XLA compiles one
_MOST_COMPILED = 200  # buckets; XLA takes minutes over larger programs
_TINY = 1e-200  # above this total, whatever underflowed on the way is below 1e-100 of it
_CANDIDATES = 64


def shares_of(logs: np.ndarray) -> np.ndarray:
    """Normalised along the first axis. NaN where all are impossible."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(logs - logs.max(0))
    return weights / weights.sum(0)


def block_items(plan: Plan) -> int:
    check_fits(2 * plan.cost, "The tables of exact inference", Message("Pass {@approximate=True} to a query."))
    return int(2 ** np.clip(np.floor(np.log2(_BLOCK_ENTRIES / plan.cost)), 0, 12))


def runner(kernel: Callable[..., T], plan: Plan, n_items: float) -> tuple[Callable[..., T], bool]:
    """The kernel for a plan, and whether it is compiled: only if that repays itself over this many items."""
    if n_items * plan.cost < _WORTH_COMPILING * len(plan.buckets) or len(plan.buckets) > _MOST_COMPILED:
        return functools.partial(kernel, plan), False
    return lambda *arguments: to_host(_compiled(kernel, plan, *arguments)), True


def plans_for(
    graph: FactorGraph,
    codes: np.ndarray,
    limit: int,
    keep: tuple[int, ...] = (),
    cut: tuple[int, ...] = (),
    prune: bool = True,
    apart: bool = False,
) -> list[tuple[np.ndarray, Plan]]:
    """Rows with their plan: one for all if it fits, and otherwise, or if ``apart``, one for each pattern of gaps."""
    try:
        if not apart:
            return [(np.arange(codes.shape[1]), make_plan(graph, status_of(codes), limit, keep, cut, prune))]
    except TooLargeError:
        if ((codes == GAP) == (codes[:, :1] == GAP)).all():
            raise
    _, which = np.unique(np.packbits(codes == GAP, axis=0), axis=1, return_inverse=True)
    groups = np.split(np.argsort(which.ravel(), kind="stable"), np.bincount(which.ravel()).cumsum()[:-1])
    return [(rows, make_plan(graph, status_of(codes[:, rows[:1]]), limit, keep, cut, prune)) for rows in groups]


class _Items(NamedTuple):
    """Each is a row under a set. ``total`` counts those of later calls too."""

    rows: np.ndarray
    picks: np.ndarray
    total: int


class TableSets(NamedTuple):
    """An equal mixture of one graph under several sets of tables. A point estimate has one set.

    ``logs`` has shape (sets, values). ``log_totals`` is the log partition function of each set, or 0 where
    nothing depends on it. Rows of evidence are ``codes`` of shape (variables, rows).
    """

    graph: FactorGraph
    logs: np.ndarray
    limit: int
    log_totals: np.ndarray | float = 0.0

    def blank(self, n_rows: int = 1) -> np.ndarray:
        return np.full((len(self.graph.sizes), n_rows), GAP)

    def normalized(self) -> "TableSets":
        if self.graph.directed:
            return self
        return self._replace(log_totals=self._replace(log_totals=0.0).by_set(self.blank())[0])

    def by_set(self, codes: np.ndarray, keep: tuple[int, ...] = (), cut: tuple[int, ...] = ()) -> np.ndarray:
        """The log mass of the kept states with each row under each set, shape (kept..., rows, sets)."""
        return np.moveaxis(self.each_row(lambda logs: np.moveaxis(logs, -1, 0), codes, keep, cut), 0, -1)

    def log_joint(self, codes: np.ndarray, keep: tuple[int, ...] = (), cut: tuple[int, ...] = ()) -> np.ndarray:
        """The log of the mean of that mass over the sets, shape (kept..., rows)."""
        if len(self.logs) == 1:
            return self.each_row(lambda logs: logs[..., 0], codes, keep, cut)
        return self.each_row(lambda logs: log_sum(np.moveaxis(logs, -1, 0)), codes, keep, cut) - np.log(len(self.logs))

    def each_row(
        self,
        reduce: Callable[[np.ndarray], np.ndarray],
        codes: np.ndarray,
        keep: tuple[int, ...] = (),
        cut: tuple[int, ...] = (),
    ) -> np.ndarray:
        """Join ``reduce`` of blocks of shape (kept..., rows, sets). It must leave the rows on the last axis."""
        n_sets, joined = len(self.logs), None
        probs = np.exp(self.logs) if self.graph.directed else None
        for rows, plan in plans_for(self.graph, codes, self.limit, keep=keep, cut=cut):
            for some, items in self._in_blocks(rows, self.graph.sizes[list(keep)].prod()):
                logs = self._log_joint(plan, probs, codes, items)
                part = reduce(logs.reshape(*logs.shape[:-1], len(some), n_sets) - self.log_totals)
                if joined is None:
                    joined = np.empty((*part.shape[:-1], codes.shape[1]), part.dtype)
                joined[..., some] = part
        assert joined is not None
        return joined

    def marginals(self, codes: np.ndarray, cut: tuple[int, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log mass, and every variable's distribution given it, shape (variables, most states, rows)."""
        n_sets, sizes = len(self.logs), self.graph.sizes
        log_mass, found = np.empty(codes.shape[1]), np.zeros((len(sizes), sizes.max(), codes.shape[1]))
        try:
            plans = plans_for(self.graph, codes, self.limit, cut=cut, prune=False)
        except TooLargeError:
            if not self.graph.directed:
                raise
            for v, size in enumerate(sizes):  # one at a time, each with its own pruning
                found[v, :size] = shares_of(self.log_joint(codes, (v,), cut))
            return self.log_joint(codes, (), cut), found
        for rows, plan in plans:
            for some, items in self._in_blocks(rows, sizes.sum()):
                logs, each = self._map(elimination.marginals, plan, self.logs, codes, items)
                by_set = (np.reshape(logs, (len(some), n_sets)) - self.log_totals).T
                log_mass[some], weights = log_sum(by_set) - np.log(n_sets), shares_of(by_set).T
                for v, probs in each.items():
                    found[v][: len(probs), some] = (probs.reshape(len(probs), *weights.shape) * weights).sum(-1)
        is_state = codes[:, None] == np.arange(sizes.max())[:, None]
        return log_mass, np.where(codes[:, None] == GAP, found, is_state)

    def most_probable(self, row: np.ndarray, cut: tuple[int, ...] = ()) -> tuple[float, np.ndarray]:
        """The log mass of the best completion of one row, and its codes.

        A mixture has no such recursion, so the best completions under some of its sets, and under their mean,
        compete by their mass under the whole.
        """
        plan = make_plan(self.graph, status_of(row), self.limit, cut=cut, prune=False)
        logs = self.logs[:: -(-len(self.logs) // _CANDIDATES)]
        if len(self.logs) > 1:
            logs = np.vstack([logs, log_sum(self.logs)])
        picks = np.arange(len(logs))
        masses, states = self._map(elimination.complete, plan, logs, row, _Items(0 * picks, picks, len(picks)))
        if len(self.logs) > 1:
            states = np.unique(states, axis=1)
            masses = self.log_joint(states, cut=cut)
        return float(masses.max()), np.asarray(states[:, masses.argmax()])

    def draw(
        self, codes: np.ndarray, picks: np.ndarray, rng: np.random.Generator, cut: tuple[int, ...] = ()
    ) -> np.ndarray:
        """An exact completion of each row under its own set. One row of ``codes`` serves all picks."""
        filled = np.empty((len(codes), len(picks)), np.int64)
        for rows, plan in plans_for(self.graph, codes, self.limit, cut=cut):
            own = rows if codes.shape[1] > 1 else np.arange(len(picks))
            items, uniforms = _Items(own % codes.shape[1], picks[own], len(own)), rng.random((len(codes), len(own)))
            filled[:, own] = self._map(elimination.complete, plan, self.logs, codes, items, uniforms)[1]
        return self.descend(filled, picks, rng) if self.graph.directed else filled

    def simulate(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Fresh rows under every set, shape (variables, sets, rows)."""
        if self.graph.directed:
            seed, size = int(rng.integers(2**63)), max(1, _SIMULATED_ROWS // n_rows)

            def of_sets(sets: slice) -> np.ndarray:
                picks = np.arange(sets.start, sets.stop).repeat(n_rows)
                codes = self.descend(self.blank(len(picks)), picks, np.random.default_rng([seed, sets.start]))
                return codes.reshape(len(codes), -1, n_rows).swapaxes(0, 1)

            return join_blocks(of_sets, len(self.logs), size).swapaxes(0, 1)
        if math.prod(map(int, self.graph.sizes)) <= n_rows:  # the joint table is then less work than the rows
            states = np.indices(tuple(self.graph.sizes)).reshape(len(self.graph.sizes), -1)
            shares = special.softmax(self.by_set(states), 0).T
            return states[:, np.stack([rng.choice(len(own), n_rows, p=own) for own in shares])]
        each = [self._replace(logs=logs[None]).draw(self.blank(), np.zeros(n_rows, int), rng) for logs in self.logs]
        return np.stack(each, 1)

    def descend(self, codes: np.ndarray, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Fill a network's gaps in place, each from its own table given its parents."""
        graph, logs = self.graph, self.logs.ravel()
        for v in graph.order:
            if (gaps := codes[v] == GAP).any():
                first = graph.starts[v] + picks * graph.n_values
                for parent, stride in zip(graph.parents[v], graph.strides[v], strict=False):
                    first += codes[parent] * stride
                drawn = pick_state(np.exp(logs[first + np.arange(graph.sizes[v])[:, None]]), rng.random(len(gaps)))
                codes[v] = np.where(gaps, drawn, codes[v])
        return codes

    def _in_blocks(self, rows: np.ndarray, width: int) -> Iterator[tuple[np.ndarray, _Items]]:
        """Some rows at a time, each under every set, for an answer of ``width`` entries an item."""
        n_sets = len(self.logs)
        step = max(1, _BLOCK_ENTRIES // (n_sets * int(width)))
        for some in np.split(rows, range(step, len(rows), step)):
            yield some, _Items(some.repeat(n_sets), np.tile(np.arange(n_sets), len(some)), len(rows) * n_sets)

    def _log_joint(self, plan: Plan, probs: np.ndarray | None, codes: np.ndarray, items: _Items) -> np.ndarray:
        """A network's tables only shrink a product, so a total that is not tiny shows that nothing was lost."""
        if probs is None:
            return np.asarray(self._map(elimination.log_joint, plan, self.logs, codes, items))
        joint, (rows, picks, total) = self._map(elimination.linear_joint, plan, probs, codes, items), items
        logs = np.asarray(log_of(joint))
        if len(lost := np.flatnonzero(joint.reshape(-1, len(rows)).sum(0) < _TINY)):
            redone = _Items(rows[lost], picks[lost], total * len(lost) // len(rows))
            logs[..., lost] = self._log_joint(plan, None, codes, redone)
        return logs

    def _map(
        self, kernel: Callable[..., T], plan: Plan, values: Array, codes: np.ndarray, items: _Items, *by_item: Array
    ) -> T:
        size, (run, compiled) = block_items(plan), runner(kernel, plan, items.total)
        values = jax.device_put(values) if compiled else values

        def block(own: slice) -> T:
            at = pad(np.arange(own.start, own.stop), size if compiled else own.stop - own.start)
            evidence = codes if codes.shape[1] == 1 else codes.take(items.rows[at], 1)
            batch = Batch(values, evidence, items.picks[at] if len(values) > 1 else None)
            found = run(batch, *(array[:, at] for array in by_item))
            return jax.tree.map(
                lambda a: np.broadcast_to(a, (*a.shape[:-1], len(at)))[..., : own.stop - own.start], found
            )

        return jax.tree.map(lambda *pieces: np.concatenate(pieces, -1), *stream(block, len(items.rows), size))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(kernel: Callable[..., T], plan: Plan, *arguments: object) -> T:
    return kernel(plan, *arguments)
