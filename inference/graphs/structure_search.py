"""The graph of a Bayesian network from weighted rows: Chow-Liu trees and tabu search.

A graph is a boolean matrix in which ``edges[a, b]`` makes ``a`` a parent of ``b``.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import gammaln, xlogy

from pgm.core.records import Sites

from ..families.categorical import DirichletTable
from ..solvers.em import EM
from .elimination_order import MAX_TABLE_SIZE
from .factor_graph import GAP, FactorGraph, factor_graph, join_tables
from .network_learning import expectation, needs_inference, plain_counts
from .queries import TableSets

_MOST_CELLS = 2**22  # in one family's table
_TOO_LARGE = -1e100  # the score of a larger one; finite, so that differences are numbers
_GAIN = 1e-5  # above rounding
_RESTARTS = 30
_PATIENCE = 100  # moves without a new best graph
_ROUNDS, _EM_STEPS = 5, 5  # of structural EM, and of EM for the tables in each
_COMPLETED_ROWS, _MOST_COMPLETIONS = 20_000, 20


class Rules(NamedTuple):
    required: np.ndarray
    forbidden: np.ndarray
    max_parents: int


class FamilyScore:
    """A decomposable score: "bic" or "bdeu". Higher is better, and each family is counted once."""

    def __init__(self, codes: np.ndarray, weight: np.ndarray, sizes: list[int], kind: str, strength: float) -> None:
        self.codes, self.weight, self.sizes, self.kind, self.strength = codes, weight, sizes, kind, strength
        self._known: dict[tuple[int, frozenset[int]], float] = {}

    def __call__(self, node: int, parents: frozenset[int]) -> float:
        if (node, parents) not in self._known:
            self._known[node, parents] = self._of(node, parents, self._configurations(parents))
        return self._known[node, parents]

    def gains(self, node: int, parents: frozenset[int], others: np.ndarray) -> np.ndarray:
        """The change in the node's score from adding or removing each of ``others`` as a parent."""
        new = [
            other for other in others.tolist() if other not in parents and (node, parents | {other}) not in self._known
        ]
        shared = self._configurations(parents) if new else 0
        for other in new:
            key = node, parents | {other}
            self._known[key] = self._of(*key, shared * self.sizes[other] + self.codes[other])
        return np.array([self(node, parents ^ {other}) for other in others.tolist()]) - self(node, parents)

    def _configurations(self, parents: frozenset[int]) -> np.ndarray:
        configuration = np.zeros(len(self.weight), np.int64)
        for parent in sorted(parents):
            configuration = configuration * self.sizes[parent] + self.codes[parent]
        return configuration

    def _of(self, node: int, parents: frozenset[int], configuration: np.ndarray) -> float:
        size, n_rows = self.sizes[node], math.prod(self.sizes[parent] for parent in parents)
        if size * n_rows > _MOST_CELLS:
            return _TOO_LARGE
        counts = np.bincount(configuration * size + self.codes[node], self.weight, n_rows * size)
        totals = counts.reshape(n_rows, size).sum(1)
        counts, totals = counts[counts > 0], totals[totals > 0]
        if self.kind == "bic":
            fit = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
            return float(fit - np.log(max(totals.sum(), 1)) / 2 * n_rows * (size - 1))
        row, cell = self.strength / n_rows, self.strength / n_rows / size
        return float((gammaln(row) - gammaln(row + totals)).sum() + (gammaln(cell + counts) - gammaln(cell)).sum())


def tabu_search(score: FamilyScore, rules: Rules, start: np.ndarray | None = None) -> np.ndarray:
    """The best graph of a walk, and of shorter ones that restart from it with one node's edges turned round."""

    def total(edges: np.ndarray) -> float:
        return sum(score(node, frozenset(np.flatnonzero(own).tolist())) for node, own in enumerate(edges.T))

    best = _walk(score, rules, rules.required if start is None else start, _PATIENCE)
    for node in np.argsort(-best.sum(0), kind="stable")[:_RESTARTS]:
        turned = best.copy()
        turned[:, node] = rules.required[:, node]
        if not turned[:, node].any():  # a node without parents can be anyone's parent
            turned[node] |= best[:, node] & ~rules.forbidden[node] & (best.sum(0) < rules.max_parents)
        if total(found := _walk(score, rules, turned, _PATIENCE // 5)) > total(best) + _GAIN:
            best = found
    return best


def _walk(score: FamilyScore, rules: Rules, start: np.ndarray, patience: int) -> np.ndarray:
    """Take the best addition, removal or reversal, even downhill, that leads to a graph not yet visited."""
    edges, n = start.copy(), len(start)
    open_to_change = ~(rules.required | rules.forbidden | np.eye(n, dtype=bool))
    gains = np.full((n, n), -np.inf)

    def refresh(node: int) -> None:
        parents = frozenset(np.flatnonzero(edges[:, node]).tolist())
        others = np.flatnonzero(open_to_change[:, node] & (edges[:, node] | (len(parents) < rules.max_parents)))
        gains[:, node] = -np.inf
        gains[others, node] = score.gains(node, parents, others)

    for node in range(n):
        refresh(node)
    visited, best, height, top, waited = {np.packbits(edges).tobytes()}, edges, 0.0, 0.0, 0
    while waited < patience:
        leads_to = np.isfinite(shortest_path(edges, unweighted=True)) & ~np.eye(n, dtype=bool)
        detour = edges.astype(np.float32) @ leads_to.astype(np.float32) > 0
        toggles = np.where(edges | ~leads_to.T, gains, -np.inf)
        reversals = np.where(edges & ~detour, gains + gains.T, -np.inf)
        # Rounded, so that moves which tie in theory are taken in the same order on every machine.
        moves = np.stack([toggles, reversals]).round(7)
        while True:
            reverse, a, b = map(int, np.unravel_index(moves.argmax(), moves.shape))
            if moves[reverse, a, b] < _TOO_LARGE / 2:
                return best
            following = edges.copy()
            following[a, b], following[b, a] = not edges[a, b], reverse
            if (key := np.packbits(following).tobytes()) not in visited:
                break
            moves[reverse, a, b] = -np.inf
        visited.add(key)
        edges, height, waited = following, height + moves[reverse, a, b], waited + 1
        for node in (a, b) if reverse else (b,):
            refresh(node)
        if height > top + _GAIN:
            best, top, waited = edges, height, 0
    return best


def search_with_gaps(score: FamilyScore, rules: Rules, rng: np.random.Generator) -> np.ndarray:
    """Structural EM: complete the rows several times under the current network, search on them, and repeat.

    The first network is a tree, since gaps filled without any edge would weaken every dependence.
    """
    codes, weight, sizes = score.codes, score.weight, score.sizes
    tree = chow_liu(mutual_information(codes, weight, sizes), rules._replace(required=np.zeros_like(rules.required)))
    copies = int(np.clip(_COMPLETED_ROWS // len(weight), 2, _MOST_COMPLETIONS))
    repeated, edges = codes.repeat(copies, 1), None
    for _ in range(_ROUNDS):
        current = tree if edges is None else edges
        scopes = tuple((*np.flatnonzero(column).tolist(), v) for v, column in enumerate(current.T))
        graph = factor_graph(tuple(sizes), scopes, True)
        filled = _rough_tables(graph, codes, weight).draw(repeated, 0 * repeated[0], rng)
        completed = FamilyScore(filled, weight.repeat(copies) / copies, sizes, score.kind, score.strength)
        edges = tabu_search(completed, rules, edges)
        if (edges == current).all():
            break
    assert edges is not None
    return edges


def _rough_tables(graph: FactorGraph, codes: np.ndarray, weight: np.ndarray) -> TableSets:
    """A few steps of EM from uniform tables, with one imagined observation in each of their rows."""

    def maximize(values: Sites, counts: np.ndarray) -> Sites:
        modes = [DirichletTable(own + 1 / own.shape[-1]).mode()["probs"] for own in graph.split(plain + counts)]
        return {"probs": join_tables(modes)}

    hard, plain = needs_inference(graph, codes), plain_counts(graph, codes, weight)
    expect = expectation(graph, codes[:, hard], weight[hard], MAX_TABLE_SIZE, _EM_STEPS)
    em = EM(lambda values: expect(values["probs"]), maximize)
    state = em.init({"probs": np.repeat(1 / graph.sizes, np.diff(graph.starts, append=graph.n_values))})
    for _ in range(_EM_STEPS):
        state = em.step(state) or state
    return TableSets(graph, np.log(state.values["probs"])[None], MAX_TABLE_SIZE)


def mutual_information(codes: np.ndarray, weight: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Of each pair of variables, over the rows that observe both."""
    found = np.zeros((len(sizes), len(sizes)))
    for a, b in itertools.combinations(range(len(sizes)), 2):
        shape = sizes[a] + 1, sizes[b] + 1
        counts = np.bincount((codes[a] - GAP) * shape[1] + codes[b] - GAP, weight, math.prod(shape))
        counts = counts.reshape(shape)[1:, 1:]
        if total := counts.sum():
            joint, first, second = (xlogy(p, p).sum() for p in (counts, counts.sum(1), counts.sum(0)))
            found[a, b] = found[b, a] = (joint - first - second) / total + np.log(total)
    return found


def chow_liu(information: np.ndarray, rules: Rules) -> np.ndarray:
    """The tree of greatest likelihood that obeys the rules, or a forest where they leave no tree."""
    n = len(information)
    allowed = ~(rules.forbidden | np.eye(n, dtype=bool)) & (rules.required | ~rules.required.any(0))
    weights = np.full((n + 1, n + 1), -np.inf)
    weights[:n, :n] = np.where(allowed, information, -np.inf)
    # An extra node is the parent of each root. Its edges cost enough to be a last resort, and favour early columns.
    weights[n, :n] = np.where(rules.required.any(0), -np.inf, -1 - 1e-9 * np.arange(n))
    return _arborescence(weights)[:n] == np.arange(n)[:, None]


def _arborescence(weights: np.ndarray) -> np.ndarray:
    """Each node's parent in the heaviest tree that grows from the last node, by Chu, Liu and Edmonds."""
    root = len(weights) - 1
    weights, contractions = weights.copy(), []
    while True:
        parent = weights.argmax(0)
        parent[root] = root
        parent[np.isinf(weights.max(0))] = root  # nodes that an earlier cycle absorbed
        ahead = parent
        for _ in range(root.bit_length()):
            ahead = ahead[ahead]
        if (ahead == root).all():
            break
        cycle = [int(ahead[ahead != root][0])]
        while parent[cycle[-1]] != cycle[0]:
            cycle.append(int(parent[cycle[-1]]))
        members = np.array(cycle)
        entering, leaving = weights[:, members] - weights[parent[members], members], weights[members]
        contractions.append((members, parent[members], members[entering.argmax(1)], members[leaving.argmax(0)]))
        weights[:, cycle[0]], weights[cycle[0]] = entering.max(1), leaving.max(0)
        weights[:, members[1:]] = weights[members[1:]] = weights[cycle[0], cycle[0]] = -np.inf
    for members, within, entered, left in reversed(contractions):
        outside = parent[members[0]]
        parent = np.where(parent == members[0], left, parent)
        parent[members] = within
        parent[entered[outside]] = outside
    return parent
