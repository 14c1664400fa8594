"""Tabu search for the graph of a Bayesian network, for many weightings of the rows in step.

A graph is a boolean matrix in which ``edges[a, b]`` makes ``a`` a parent of ``b``.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .family_scores import IMPOSSIBLE, FamilyScores

_GAIN = 1e-5  # above rounding
_RESTARTS = 30
_PATIENCE, _SHORT_PATIENCE, _RESAMPLED_PATIENCE = 100, 20, 10  # moves without a new best graph


class Rules(NamedTuple):
    required: np.ndarray
    forbidden: np.ndarray
    max_parents: int

    @property
    def free(self) -> np.ndarray:
        return ~(self.required | self.forbidden | np.eye(len(self.required), dtype=bool))


def tabu_search(scores: FamilyScores, rules: Rules, start: np.ndarray | None = None) -> np.ndarray:
    """The best graph of a walk, and of shorter ones that restart from it with one node's edges turned round."""
    best = _walks(scores, rules, rules.required if start is None else start, _PATIENCE)[0]
    for node in np.argsort(-best.sum(0), kind="stable")[:_RESTARTS]:
        turned = best.copy()
        turned[:, node] = rules.required[:, node]
        if not turned[:, node].any():  # a node without parents can be anyone's parent
            turned[node] |= best[:, node] & ~rules.forbidden[node] & (best.sum(0) < rules.max_parents)
        found = _walks(scores, rules, turned, _SHORT_PATIENCE)
        if scores.total(found) > scores.total(best[None]) + _GAIN:
            best = found[0]
    return best


def resampled_graphs(scores: FamilyScores, rules: Rules, best: np.ndarray) -> np.ndarray:
    """For each weighting, the better end of two walks: from no edges, and from the ``best`` graph of all rows."""
    fresh, near = (_walks(scores, rules, start, _RESAMPLED_PATIENCE) for start in (rules.required, best))
    return np.where((scores.total(near) > scores.total(fresh))[:, None, None], near, fresh)


def descendants(edges: np.ndarray) -> np.ndarray:
    """Whether a path leads from one node to another, for graphs of shape (..., nodes, nodes)."""
    found = edges
    while True:
        paths = found.astype(np.float32)
        if ((longer := found | (paths @ paths > 0)) == found).all():
            return found
        found = longer


def _walks(scores: FamilyScores, rules: Rules, start: np.ndarray, patience: int) -> np.ndarray:
    """Take the best addition, removal or reversal, even downhill, that leads to a graph not yet visited."""
    count, n = len(scores.weights), len(start)
    edges = np.repeat(start[None], count, 0)
    # A start with a family that one weighting cannot estimate gives way there to the required edges.
    edges[scores.total(edges) < IMPOSSIBLE / 2] = rules.required
    gains, best, free = np.empty((count, n, n)), edges.copy(), rules.free

    def refresh(walks: list[int], nodes: list[int]) -> None:
        alike = defaultdict(list)
        for walk, node in zip(walks, nodes, strict=True):
            alike[node, edges[walk, :, node].tobytes()].append(walk)
        for (node, _), own in alike.items():
            has = edges[own[0], :, node]
            parents = tuple(np.flatnonzero(has).tolist())
            is_open = free[:, node] & (has | (len(parents) < rules.max_parents))
            gains[own, :, node] = np.where(is_open, scores.gains(node, parents, own), -np.inf)

    refresh(*np.indices((count, n)).reshape(2, -1).tolist())
    keys = np.random.default_rng(0).integers(2**63, size=(n, n))  # those of its changed edges tell a graph from others
    steps, visited = np.stack([keys, keys ^ keys.T]).ravel(), np.zeros((count, 1), np.int64)
    above_best, waited, walks = np.zeros(count), np.zeros(count, int), np.arange(count)
    while len(walks):
        moves = _moves(edges[walks], gains[walks])
        while True:
            chosen = moves.argmax(1)
            gain, key = moves[np.arange(len(walks)), chosen], visited[:, -1] ^ steps[chosen]
            if not (again := (visited == key[:, None]).any(1) & (gain > IMPOSSIBLE / 2)).any():
                break
            moves[again, chosen[again]] = -np.inf
        going = gain > IMPOSSIBLE / 2
        walks, visited = walks[going], np.column_stack([visited, key])[going]
        reverse, a, b = np.unravel_index(chosen[going], (2, n, n))
        edges[walks, a, b], edges[walks, b, a] = ~edges[walks, a, b], reverse
        refresh([*walks.tolist(), *walks[reverse > 0].tolist()], [*b.tolist(), *a[reverse > 0].tolist()])
        above_best[walks] += gain[going]
        waited[walks] += 1
        better = walks[above_best[walks] > _GAIN]
        best[better], above_best[better], waited[better] = edges[better], 0, 0
        walks, visited = walks[going := waited[walks] < patience], visited[going]
    return best


def _moves(edges: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """For each graph, the gain of toggling and then of reversing each edge; minus infinity for a cycle."""
    leads_to = descendants(edges)
    detour = edges.astype(np.float32) @ leads_to.astype(np.float32) > 0
    toggles = np.where(edges | ~leads_to.mT, gains, -np.inf)
    reversals = np.where(edges & ~detour, gains + gains.mT, -np.inf)
    # Rounded, so that moves which tie in theory are taken in the same order on every machine.
    return np.stack([toggles, reversals], 1).reshape(len(edges), -1).round(7)
