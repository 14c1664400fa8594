"""A graph laid out in layers, after Sugiyama, for an SVG that needs no Graphviz."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from pgm.core.graphs import parents_first

_GAP_ACROSS, _GAP_DOWN, _LANE, _MARGIN = 16, 46, 10, 4
_PASSES = 12


class Layout(NamedTuple):
    centres: list[float]
    tops: list[float]
    paths: list[str]  # an SVG path for each edge
    width: float
    height: float


def lay_out(sizes: Sequence[tuple[float, float]], edges: Sequence[tuple[int, int]]) -> Layout:
    """Place boxes of these widths and heights so that every edge points down and passes between boxes."""
    n, level = len(sizes), _levels(len(sizes), edges)
    routes = []
    for a, b in edges:  # an edge has a lane of its own in each layer that it passes
        lanes = range(level[a] + 1, level[b])
        routes.append([a, *range(len(level), len(level) + len(lanes)), b])
        level += lanes
    room = np.array([width + _GAP_ACROSS for width, _ in sizes] + [_LANE] * (len(level) - n), float)
    above, below = ([list[int]() for _ in level] for _ in range(2))
    for a, b in itertools.chain.from_iterable(map(itertools.pairwise, routes)):
        above[b].append(a)
        below[a].append(b)
    layers = [np.flatnonzero(np.equal(level, depth)) for depth in range(max(level) + 1)]
    x = np.zeros(len(level))
    for turn in range(_PASSES):
        for layer in layers[:: -1 if turn % 2 else 1]:
            sides = (above, below) if turn >= _PASSES - 4 else ((above, below)[turn % 2],)
            wishes = np.array([x[[u for side in sides for u in side[v]] or [v]].mean() for v in layer.tolist()])
            order = np.argsort(wishes, kind="stable")
            layer[:] = layer[order]
            packed = room[layer].cumsum() - room[layer] / 2
            x[layer] = isotonic_regression(wishes[order] - packed).x + packed  # nearest to the wishes without overlap
    x += _MARGIN - (x - room / 2).min()
    heights = np.array([max((sizes[v][1] for v in layer.tolist() if v < n), default=0) for layer in layers])
    tops = _MARGIN + (heights + _GAP_DOWN).cumsum() - heights - _GAP_DOWN

    def port(box: int, toward: int, others: list[int]) -> float:
        rank = sorted(others, key=x.__getitem__).index(toward)
        return x[box] + (rank - (len(others) - 1) / 2) * min(18, 0.8 * sizes[box][0] / len(others))

    paths = []
    for route in routes:
        a, b = route[0], route[-1]
        across = [port(a, route[1], below[a]), *x[route[1:-1]], port(b, route[-2], above[b])]
        path = f"M{across[0]:.1f} {tops[level[a]] + sizes[a][1]:.0f}"
        for (start, end), v in zip(itertools.pairwise(across), route[1:], strict=True):
            y = tops[level[v]]
            path += (
                f"V{y - _GAP_DOWN:.0f}C{start:.1f} {y - 24:.0f} {end:.1f} {y - 30:.0f} {end:.1f} {y - 8:.0f}V{y:.0f}"
            )
        paths.append(path)
    width, height = (x + room / 2).max() + _MARGIN, tops[-1] + heights[-1] + _MARGIN
    return Layout(x[:n].round(1).tolist(), tops[level[:n]].tolist(), paths, round(width), round(height))


def _levels(n: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Below all parents; and then, for a node with more children than parents, just above its children."""
    parents, children = ({v: list[int]() for v in range(n)} for _ in range(2))
    for a, b in edges:
        parents[b].append(a)
        children[a].append(b)
    order, level = parents_first(parents), [0] * n
    for v in order:
        level[v] = 1 + max((level[u] for u in parents[v]), default=-1)
    for v in reversed(order):
        if len(children[v]) > len(parents[v]):
            level[v] = min(level[u] for u in children[v]) - 1
    return level
