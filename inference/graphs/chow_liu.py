"""The tree of greatest likelihood, after Chow and Liu."""

import itertools
import math

import numpy as np
from scipy.special import xlogy

from .factor_graph import GAP
from .structure_search import Rules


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
