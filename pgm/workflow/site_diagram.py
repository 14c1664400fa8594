"""A program's sites as boxes and arrows, for the report's template."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pgm.io import layout
from pgm.io.drawing import short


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
    """Parents stand above their children."""
    boxes, place = [_box(node) for node in nodes], {node.name: i for i, node in enumerate(nodes)}
    edges = [(place[parent], place[child]) for child, own in parents.items() for parent in own]
    found = layout.lay_out([(box.width, box.height) for box in boxes], edges)
    placed = [box._replace(x=x, y=y) for box, x, y in zip(boxes, found.centres, found.tops, strict=True)]
    return Graph(placed, found.paths, found.width, found.height)


def _box(node: Node) -> Box:
    lines = [short(line, 28) for line in (node.name, *node.details)]
    width = max(len(line) * (6.6 if i else 8.4) for i, line in enumerate(lines)) + 22
    return Box(node, lines, 0, 0, round(width), 16 * len(lines) + 14)
