"""How a network with Gaussian nodes reads its rows: their statistics, and how those follow new states."""

from itertools import zip_longest
from typing import NamedTuple

import jax
import numpy as np

from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.schema import Schema
from pgm.inference import (
    ByNode,
    Counts,
    Data,
    HybridGraph,
    Moments,
    collect_moments,
    hybrid_graph,
    placed,
    plain_statistics,
)

from ..shared.estimator import Encoding
from ..shared.joining import Places
from .network_statistics import DirectedReader, changed_edges
from .network_tables import Statement


class HybridStatistics(NamedTuple):
    """``nodes`` has those of the rows that need no E step, and ``at_hand`` those of every row that observes a node's
    whole family, for its default prior. ``gaps`` is the weight of the rows with a gap that matters."""

    nodes: ByNode
    at_hand: ByNode
    columns: Moments
    gaps: np.ndarray


class HybridReader(DirectedReader):
    def collect(self, encoding: Encoding, data: Data) -> HybridStatistics:
        graph, (X, _, weight) = self._hybrid(encoding), data
        at_hand, incomplete = plain_statistics(graph, X, weight), self.incomplete(encoding, data)
        return HybridStatistics(
            plain_statistics(graph, X, weight * ~incomplete) if incomplete.any() else at_hand,
            at_hand,
            collect_moments(X.__getitem__, np.zeros(len(X), np.int32), weight, 1),
            np.array(weight @ _has_gaps(graph, X)),
        )

    def incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        """A logit has no sufficient statistics, so the rows that observe one need the E step too."""
        graph = self._hybrid(encoding)
        return _has_gaps(graph, data.X) | ~np.isnan(data.X[:, [node.place for node in graph.of_kind("logit")]]).all(1)

    def widened(self, statistics: HybridStatistics, old: Encoding, new: Encoding) -> HybridStatistics:
        before, after, places = self._hybrid(old), self._hybrid(new), Places.of(old, new)
        blank = no_rows(after)
        if not all(
            np.shape(a) == np.shape(b)
            for a, b in zip_longest(*map(jax.tree.leaves, (statistics.nodes, no_rows(before))))
        ):
            raise changed_edges()

        def moved(by_node: ByNode) -> ByNode:
            found = list(blank)
            for node, own in zip(before.nodes, by_node, strict=True):
                wide, along = after.nodes[places.columns[node.place]], [places.levels[j] for j in node.switches]
                states = places.levels.get(node.place, np.zeros(1, int))
                if node.kind == "logit" and not np.array_equal(states, np.arange(wide.size)):
                    if own.count.any():
                        template = (
                            "Node {column!r} has a Gaussian parent, so it cannot gain states. List them in states."
                        )
                        raise InputError(template, cause="unseen level", column=old.schema.names[node.place])
                elif all(map(len, [*along, states])):
                    own = (
                        Counts(placed(own.counts.T, (wide.size, node.n_cases), states).T)
                        if node.kind == "table"
                        else own
                    )
                    cases = np.ravel_multi_index(np.ix_(*along), wide.shape).ravel() if along else np.zeros(1, int)
                    found[wide.place] = own.regrouped(cases, wide.n_cases)
            return tuple(found)

        columns = statistics.columns.columns(np.argsort(places.columns))
        return HybridStatistics(moved(statistics.nodes), moved(statistics.at_hand), columns, statistics.gaps)

    def _hybrid(self, encoding: Encoding) -> HybridGraph:
        return hybrid_of(encoding.schema, self.statement)


def hybrid_of(schema: Schema, statement: Statement) -> HybridGraph:
    """A discrete node without states yet is given one, which no row counts."""
    sizes = tuple(max(1, len(schema.levels[j])) if j in schema.levels else 0 for j in range(len(schema.names)))
    graph = hybrid_graph(tuple(map(str, schema.names)), sizes, statement.scopes(schema))
    for name, node in zip(schema.names, graph.nodes, strict=True):
        cells = float(node.n_cases) * ((2 + len(node.inputs)) * max(node.size, 1)) ** (1 if node.kind == "table" else 2)
        check_fits(16 * cells, f"Learning node {name!r}, with {len(node.switches)} discrete parents,", "Remove edges.")
    return graph


def no_rows(graph: HybridGraph) -> ByNode:
    return plain_statistics(graph, np.empty((0, len(graph.nodes))), np.empty(0))


def _has_gaps(graph: HybridGraph, X: np.ndarray) -> np.ndarray:
    """Those with an observed descendant in their row."""
    gaps = np.isnan(X)
    return (graph.counted(~gaps) & gaps).any(1) if gaps.any() else np.zeros(len(X), bool)
