"""A directed graph laid out in layers, for an SVG that needs no Graphviz."""

import graphlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .plots import short

_GAP_ACROSS, _GAP_DOWN = 16, 46


class Node(NamedTuple):
    name: str
    details: Sequence[str]
    role: str  # "latent", "observed" or "known"


class Box(NamedTuple):
    node: Node
    lines: list[str]
    x: float  # of its centre
    y: float  # of its top
    width: float
    height: float


class Graph(NamedTuple):
    boxes: list[Box]
    edges: list[str]  # SVG paths
    width: float
    height: float
    kind: str = "graph"


def lay_out(nodes: Sequence[Node], parents: Mapping[str, Sequence[str]]) -> Graph:
    """Parents stand above their children, and each node as near the middle of its children as there is room."""
    children = {node.name: [name for name, own in parents.items() if node.name in own] for node in nodes}
    level: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(children).static_order():
        level[name] = 1 + max((level[child] for child in children[name]), default=-1)

    boxes: dict[str, Box] = {}
    top = 0.0
    for depth in range(max(level.values()) + 1):
        wishes = [
            (np.mean([boxes[child].x for child in children[node.name]] or [0.0]).item(), _box(node))
            for node in nodes
            if level[node.name] == depth
        ]
        wishes.sort(key=lambda wish: wish[0])
        top -= max(box.height for _, box in wishes) + _GAP_DOWN
        row, right = [], -np.inf
        for x, box in wishes:
            row.append(box._replace(x=max(x, right + _GAP_ACROSS + box.width / 2), y=top))
            right = row[-1].x + box.width / 2
        drift = np.mean([box.x - x for box, (x, _) in zip(row, wishes, strict=True)]).item()
        boxes |= {box.node.name: box._replace(x=box.x - drift) for box in row}

    left = min(box.x - box.width / 2 for box in boxes.values()) - 20  # room for an edge that swings out
    boxes = {name: box._replace(x=round(box.x - left + 30, 1), y=box.y - top + 2) for name, box in boxes.items()}
    edges = [_path(boxes[name], boxes[child], level[name] - level[child]) for name in boxes for child in children[name]]
    width = max(box.x + box.width / 2 for box in boxes.values()) + 30
    return Graph(list(boxes.values()), edges, round(width), max(box.y + box.height for box in boxes.values()) + 2)


def _box(node: Node) -> Box:
    lines = [short(line, 28) for line in (node.name, *node.details)]
    width = max(len(line) * (6.6 if i else 8.4) for i, line in enumerate(lines)) + 22
    return Box(node, lines, 0, 0, round(width), 16 * len(lines) + 14)


def _path(parent: Box, child: Box, layers: int) -> str:
    """An edge that skips a layer swings out, to pass the box that may stand straight between."""
    start, end = parent.y + parent.height, child.y
    landing = child.x + np.clip((parent.x - child.x) / 4, -child.width / 3, child.width / 3)
    if layers == 1 or abs(parent.x - child.x) > parent.width:
        return f"M{parent.x} {start}L{landing:.1f} {end}"
    swing = parent.x - parent.width / 2 - 62
    leaving, landing = parent.x - parent.width / 3, child.x - child.width / 3
    return f"M{leaving:.1f} {start}C{swing:.1f} {start + 30} {swing:.1f} {end - 30} {landing:.1f} {end}"
