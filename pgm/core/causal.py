"""What a directed graph says about causes. ``edges[a, b]`` makes ``a`` a parent of ``b``."""

import itertools

import numpy as np

from .errors import InputError
from .graphs import reachable

MOST_SETS = 10_000


def open_edges(edges: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """Those that some graph with the same independences has the other way round. A ``known`` direction stays.

    The colliders settle their own edges, and Meek's four rules (1995) the rest.
    """
    apart = ~(edges | edges.T | np.eye(len(edges), dtype=bool))
    settled = edges & ((apart @ edges) | (False if known is None else known))
    while True:
        either = (edges & ~settled) | (edges & ~settled).T
        found = [
            (a, b)
            for a, b in np.argwhere(edges & ~settled)
            if (settled[:, a] & apart[b]).any()
            or (settled[a] & settled[:, b]).any()
            or apart[np.ix_(*[either[a] & settled[:, b]] * 2)].any()
            or settled[np.ix_(either[a] & apart[b], settled[:, b] & ~apart[a])].any()
        ]
        if not found:
            return edges & ~settled
        settled[tuple(np.transpose(found))] = True


def back_door_sets(edges: np.ndarray, treatment: int, outcome: int, unseen: set[int]) -> list[frozenset[int]]:
    """The minimal sets, free of the treatment's descendants, that block each path which enters it from behind."""
    children = {node: np.flatnonzero(own).tolist() for node, own in enumerate(edges)}
    parents = {node: set(np.flatnonzero(own).tolist()) - {treatment} for node, own in enumerate(edges.T)}
    links: dict[int, set[int]] = {node: set() for node in reachable(parents, [treatment, outcome])}
    for node in links:
        for a, b in itertools.permutations([node, *parents[node]], 2):
            links[a].add(b)
    for node in (unseen | reachable(children, [treatment])).intersection(links) - {treatment, outcome}:
        for other in (around := links.pop(node)):  # it cannot block a path, so its neighbours are as good as joined
            links[other] = (links[other] | around) - {node, other}
    return [] if outcome in links[treatment] else _minimal_separators(links, treatment, outcome)


def _minimal_separators(links: dict[int, set[int]], first: int, second: int) -> list[frozenset[int]]:
    """From the one closest to ``first``, by moving a member at a time toward ``second`` (Kloks and Kratsch, 1998)."""

    def border(removed: frozenset[int]) -> frozenset[int]:
        side = reachable({node: own - removed for node, own in links.items()}, [second])
        return frozenset().union(*(links[node] for node in side)) - side

    found = {border(frozenset(links[first]))}
    pending = list(found)
    while pending:
        separator = pending.pop()
        new = {border(separator | links[node]) for node in separator if second not in links[node]} - found
        found |= new
        pending += new
        if len(found) > MOST_SETS:
            template = "There are more than {most:,} minimal sets. Leave out unmeasured nodes with {@exclude}."
            raise InputError(template, cause="too large", most=MOST_SETS)
    return sorted(found, key=lambda own: (len(own), sorted(own)))
