"""A binary decision tree as flat arrays: finding each row's leaf, and cost-complexity pruning."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array, Record

from ..blocks import block_rows, map_rows
from ..native import capacity, gather, get, native, put

Key = TypeVar("Key", int, np.ndarray, Array)
LEAF = -1
_LANES = 16  # rows that descend together, so that their memory reads overlap


def level_key(node: Key, level: Key) -> Key:
    return node << 32 | level


class Tree(Record):
    """Nodes in preorder, so a node's left child is the next one. Names follow scikit-learn's.

    Attributes
    ----------
    feature, children_right : ndarray of int
        -1 at a leaf.
    threshold : ndarray
        A value up to this goes left. NaN at a leaf, and at a split on levels.
    missing_go_to_left : ndarray of bool
    exceptions : ndarray of int
        At a split on levels, those that go the other way from a gap: sorted keys of node and level.
    depth, n_node_samples, weighted_n_node_samples, impurity : ndarray
    value : ndarray of shape (nodes, classes) or (nodes, 1)
        Class shares, or the mean response.
    decrease : ndarray
        What the node's split takes off the whole tree's impurity.
    """

    feature: np.ndarray
    threshold: np.ndarray
    children_right: np.ndarray
    missing_go_to_left: np.ndarray
    exceptions: np.ndarray
    depth: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray
    impurity: np.ndarray
    decrease: np.ndarray

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def children_left(self) -> np.ndarray:
        return np.where(self.feature == LEAF, LEAF, np.arange(1, self.node_count + 1))

    @property
    def winners(self) -> np.ndarray:
        """Each node's heaviest class; the first of those that only rounding tells apart."""
        return (self.value >= self.value.max(1, keepdims=True) - 1e-13).argmax(1)

    def levels_apart(self, node: int) -> np.ndarray:
        """The codes of the levels that a node sends the other way from a gap."""
        low, high = np.searchsorted(self.exceptions, [level_key(int(node), 0), level_key(int(node) + 1, 0)])
        return self.exceptions[low:high] & 0xFFFFFFFF

    def importances(self, n_columns: int) -> np.ndarray:
        """Each column's share of the fall in impurity; zeros if there is none."""
        inner = self.feature != LEAF
        totals = np.bincount(self.feature[inner], self.decrease[inner], n_columns)
        return totals / (totals.sum() or 1)

    def router(self) -> Callable[[np.ndarray], jax.Array]:
        """A compiled function from a block of rows to their leaves."""
        leaf, own = self.feature == LEAF, np.arange(self.node_count)
        # A leaf sends every row right, to itself.
        links = np.zeros((capacity(self.node_count, 1024), 2), np.int32)
        links[own, 0] = np.where(leaf, 0, 2 * self.feature + self.missing_go_to_left)
        links[own, 1] = np.where(leaf, own, self.children_right)
        threshold = np.zeros(len(links))
        threshold[own] = np.where(leaf, -np.inf, self.threshold)
        keys = None
        if n_keys := len(self.exceptions):
            keys = np.pad(self.exceptions, (0, capacity(n_keys + 1, 1024) - n_keys), constant_values=2**62)
        arrays = jax.device_put((links, threshold, keys))
        return lambda block: _descend(*arrays, block)

    def apply(self, X: np.ndarray) -> np.ndarray:
        """The leaf of each row."""
        return map_rows(self.router(), X, size=block_rows(X.shape[1]))

    def pruned(self, alpha: float) -> "Tree":
        """The smallest subtree that minimises impurity plus ``alpha`` for each leaf."""
        inner = np.flatnonzero(self.feature != LEAF)
        inner = inner[np.argsort(self.depth[inner], kind="stable")]
        layers = np.split(inner, np.flatnonzero(np.diff(self.depth[inner])) + 1)
        worth, kept = np.zeros(self.node_count), np.arange(self.node_count) == 0
        for nodes in reversed(layers):
            below = worth[nodes + 1] + worth[self.children_right[nodes]]
            worth[nodes] = np.maximum(self.decrease[nodes] - alpha + below, 0)
        for nodes in layers:
            kept[nodes + 1] = kept[self.children_right[nodes]] = kept[nodes] & (worth[nodes] > 0)
        splits, number, owner = kept & (worth > 0), kept.cumsum() - 1, self.exceptions >> 32
        cut = self.replace(
            feature=np.where(splits, self.feature, LEAF),
            threshold=np.where(splits, self.threshold, np.nan),
            children_right=np.where(splits, number[self.children_right], LEAF).astype(np.int32),
            missing_go_to_left=splits & self.missing_go_to_left,
            decrease=splits * self.decrease,
        )
        by_node = {name: array[kept] for name, array in vars(cut).items() if name != "exceptions"}
        return Tree(**by_node, exceptions=level_key(number[owner], self.exceptions & 0xFFFFFFFF)[splits[owner]])


@jax.jit
def _descend(links: jax.Array, threshold: jax.Array, keys: jax.Array | None, X: jax.Array) -> jax.Array:
    def walk(group: jax.Array, leaves: jax.Array) -> jax.Array:
        values = get(X.reshape(len(leaves), -1), group)

        def step(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            node = state[0]
            code, right = gather(links.ravel(), 2 * node), gather(links.ravel(), 2 * node + 1)
            value, cut = gather(values, jnp.arange(_LANES) * X.shape[1] + (code >> 1)), gather(threshold, node)
            gap, gaps_left = jnp.isnan(value), code & 1 == 1
            left = jnp.where(gap, gaps_left, value <= cut)
            if keys is not None:
                key = level_key(node.astype(int), jnp.where(jnp.isnan(cut) & ~gap, value, -1).astype(int))
                apart = gather(keys, jnp.searchsorted(keys, key)) == key
                left = jnp.where(jnp.isnan(cut), gaps_left ^ apart, left)
            return jnp.where(left, node + 1, right), node

        start = jnp.zeros(_LANES, np.int32)
        node, _ = jax.lax.while_loop(lambda state: (state[0] != state[1]).any(), step, (start, start - 1))
        return put(leaves, group, node)

    leaves = jnp.zeros((len(X) // _LANES, _LANES), np.int32)
    return native(lambda leaves: jax.lax.fori_loop(0, len(leaves), walk, leaves), leaves).ravel()
