"""How a Bayesian network reads its rows: their counts, and how those follow new states."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from pgm.core.beliefs import Proportions
from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.core.sources import Rows
from pgm.inference import (
    GAP,
    Data,
    FactorGraph,
    Scopes,
    codes_of,
    factor_graph,
    join_tables,
    needs_inference,
    placed,
    plain_counts,
)

from ..shared.conjugate import NoEstimateError
from ..shared.estimator import Encoding
from ..shared.joining import Places, with_levels
from ..shared.readers import Digest, SummingReader
from .definition import NodeReader
from .network_tables import Statement
from .node_states import check_discrete, free_columns, never_observed, node_at, node_schema, spelled_as


class TableCounts(Record):
    """The counts of the rows that need no inference, flat over the graph's values."""

    scopes: Scopes
    counts: np.ndarray
    observed: np.ndarray  # for each node, the weight of all rows that observe it


class DirectedReader(NodeReader, SummingReader):
    """The nodes and states of any network."""

    statement: Statement
    beliefs: tuple[Proportions, ...]
    gaussian: tuple[Hashable, ...]

    def columns(self, rows: Rows, past: Digest | None, is_whole: bool) -> Encoding:
        known = {past.encoding.schema.names[j]: own for j, own in past.encoding.schema.levels.items()} if past else {}
        named, is_closed = list(self.statement.parents), self.statement.is_closed
        nodes = [
            *named,
            *(past.encoding.schema.names if past else () if is_closed else free_columns(rows.table, named)),
        ]
        return Encoding(
            node_schema(nodes, self.statement.states, rows.table, None if is_whole else known, self.gaussian)
        )

    def announced(self, digest: Digest) -> Encoding:
        """A state that a belief or a table names exists before its first row."""
        schema = digest.encoding.schema
        for node, states, by in self._named_states():
            if node in self.statement.states or (j := node_at(schema, node)) in schema.dtypes or j not in schema.levels:
                continue
            known = schema.levels[j]
            schema = with_levels(schema, j, spelled_as(known, states))
            if by and len(schema.levels[j]) > len(known):
                warn(
                    f"{by} names the state {states[0]!r} of {node!r}, which no row has had yet, so it is added. "
                    "Correct it if it is misspelt, or else list the node's states in states."
                )
        return Encoding(schema)

    def _named_states(self) -> Iterator[tuple[Hashable, list[Hashable], str]]:
        """A node, some states, and who names them, unless that is a full list, in which a mistake shows later."""
        for belief in self.beliefs:
            yield belief.column, list(belief.proportions), ""
        for belief in self.beliefs:
            given = belief.given if isinstance(belief.given, Mapping) else {}
            yield from ((parent, [state], str(belief)) for parent, state in given.items() if state is not None)
        for node, table in self.statement.tables.items():
            for key in table if isinstance(table, Mapping) else ():
                if len(key) == len(parents := self.statement.parents[node]):
                    yield from ((p, [state], f"tables[{node!r}]") for p, state in zip(parents, key, strict=True))


class NetworkReader(DirectedReader):
    def collect(self, encoding: Encoding, data: Data) -> TableCounts:
        graph, codes = self._graph(encoding), codes_of(data.X)
        observed = np.einsum("vr,r->v", codes != GAP, data.weight)
        return TableCounts(graph.scopes, plain_counts(graph, codes, data.weight), observed)

    def incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        if (incomplete := np.isnan(data.X).any(1)).any():
            incomplete[incomplete] = needs_inference(self._graph(encoding), codes_of(data.X[incomplete]))
        return incomplete

    def widened(self, statistics: TableCounts, old: Encoding, new: Encoding) -> TableCounts:
        graph, places = self._graph(new), Places.of(old, new)
        if statistics.scopes != self.statement.scopes(old.schema):
            raise changed_edges()
        tables = graph.split(np.zeros(graph.n_values))
        for scope, table in zip(statistics.scopes, self._graph(old).split(statistics.counts), strict=True):
            along, j = [places.levels[i] for i in scope], places.columns[scope[-1]]
            if all(map(len, along)):
                tables[j] = placed(table, tables[j].shape, *along)
        return TableCounts(graph.scopes, join_tables(tables), statistics.observed[np.argsort(places.columns)])

    def _graph(self, encoding: Encoding) -> FactorGraph:
        return graph_of(encoding.schema, self.statement.scopes(encoding.schema))


def graph_of(schema: Schema, scopes: Scopes) -> FactorGraph:
    """A node without states yet is given one, which no row counts."""
    sizes = tuple(max(1, len(schema.levels[j])) for j in range(len(scopes)))
    for node, scope in zip(schema.names, scopes, strict=True):
        cells = np.prod([sizes[j] for j in scope], dtype=float)
        check_fits(16 * cells, f"Learning the table of {node!r}, with {len(scope) - 1} parents,", "Remove edges.")
    return factor_graph(sizes, scopes, True)


def check_joined_states(schema: Schema, statement: Statement) -> None:
    """What no chunk of the rows could tell on its own."""
    for j, node in enumerate(schema.names):
        if node not in statement.states and j in schema.levels and j not in schema.dtypes:
            check_discrete(node, states := schema.levels[j])
            words = [state for state in states if isinstance(state, str)]
            if twice := set(words) - set(spelled_as([state for state in states if not isinstance(state, str)], words)):
                raise InputError(
                    "Node {column!r} has the state {states} as text in some rows and not in others. Give its column "
                    "one type, or list its states in states.",
                    cause="mixed types",
                    column=node,
                    states=listing(sorted(twice)),
                )
    if unseen := [schema.names[j] for j, states in schema.levels.items() if not states]:
        raise NoEstimateError(never_observed(unseen[0]))


def changed_edges() -> InputError:
    text = "The edges have changed since the earlier rows were counted. Call fit to start again."
    return InputError(text, cause="changed argument", argument="edges")
