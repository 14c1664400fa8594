"""A network or field as cards and edges, which are as thick as the data are sure of them."""

from collections.abc import Callable, Collection, Hashable
from typing import TypeAlias

import pandas as pd

from pgm.core.arguments import invalid
from pgm.core.errors import InputError
from pgm.core.schema import Schema
from pgm.io.drawing import Card, Drawing, draw_graph

from .node_states import node_at

Strengths: TypeAlias = dict[frozenset[int], float] | None

_MOST_DRAWN = 500  # nodes
_COLUMNS = ["source", "target", "strength"]


def read_strengths(schema: Schema, confidence: object) -> Strengths:
    """From the table of ``edge_confidence``, or some of its rows."""
    if confidence is None:
        return None
    wanted = "a table with source, target and a strength from 0 to 1, as pgm.edge_confidence gives"
    if not isinstance(confidence, pd.DataFrame) or not set(_COLUMNS) <= set(confidence.columns):
        raise invalid("confidence", wanted, type(confidence).__name__)
    if not (within := pd.to_numeric(confidence["strength"], errors="coerce").between(0, 1)).all():
        raise invalid("confidence", wanted, confidence["strength"][~within].tolist()[0])
    places = {node: node_at(schema, node) for node in {*confidence["source"], *confidence["target"]}}
    return {frozenset((places[a], places[b])): float(own) for a, b, own in confidence[_COLUMNS].to_numpy(object)}


def drawn_graph(
    schema: Schema,
    marginals: Callable[[], dict[Hashable, pd.Series]],
    observed: Collection[int],
    cut: Collection[int],
    edges: list[tuple[int, int]],
    directed: bool,
    strengths: Strengths,
) -> Drawing:
    if len(schema.names) > _MOST_DRAWN:
        raise InputError(f"A drawing holds at most {_MOST_DRAWN} nodes, and this graph has {len(schema.names):,}.")
    roles, edges = (
        dict.fromkeys(observed, "observed") | dict.fromkeys(cut, "set"),
        [e for e in edges if e[1] not in cut],
    )
    cards = [
        Card(node, list(own.items()), roles.get(j, ""))
        if j in schema.levels
        else Card(node, [], roles.get(j, ""), f"{own['mean']:.4g}" + f" ± {own['sd']:.3g}" * bool(own["sd"]))
        for j, (node, own) in enumerate(marginals().items())
    ]
    return draw_graph(
        cards, edges, directed, (strengths and [strengths.get(frozenset(edge), 0.0) for edge in edges]) or ()
    )
