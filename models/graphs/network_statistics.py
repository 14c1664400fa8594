"""What a Bayesian network keeps of its rows, and how that follows new states."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.records import Record
from pgm.core.schema import Schema
from pgm.inference import GAP, Data, Evidence, FactorGraph, codes_of, factor_graph, join_tables, placed

from ..streams.digest import NoEstimateError
from ..streams.joining import Places, with_levels
from .network_tables import Statement
from .node_states import check_discrete, never_observed, node_at, spelled_as


class TableCounts(Record):
    """The counts of the rows that need no inference, flat over the graph's values."""

    scopes: tuple[tuple[int, ...], ...]
    counts: np.ndarray
    observed: np.ndarray  # for each node, the weight of all rows that observe it

    @classmethod
    def of(cls, graph: FactorGraph, data: Data) -> "TableCounts":
        codes = codes_of(data.X)
        observed = np.einsum("vr,r->v", codes != GAP, data.weight)
        return cls(graph.scopes, Evidence.of(graph, codes, data.weight).counts, observed)

    def widened(self, old: Schema, new: FactorGraph, places: Places) -> "TableCounts":
        tables = new.split(np.zeros(new.n_values))
        for scope, table in zip(self.scopes, graph_of(old, self.scopes).split(self.counts), strict=True):
            along, j = [places.levels[i] for i in scope], places.columns[scope[-1]]
            if all(map(len, along)):
                tables[j] = placed(table, tables[j].shape, *along)
        return TableCounts(new.scopes, join_tables(tables), self.observed[np.argsort(places.columns)])


def graph_of(schema: Schema, scopes: tuple[tuple[int, ...], ...]) -> FactorGraph:
    """A node without states yet is given one, which no row counts."""
    sizes = tuple(max(1, len(schema.levels[j])) for j in range(len(scopes)))
    for node, scope in zip(schema.names, scopes, strict=True):
        cells = np.prod([sizes[j] for j in scope], dtype=float)
        check_fits(16 * cells, f"Learning the table of {node!r}, with {len(scope) - 1} parents,", "Remove edges.")
    return factor_graph(sizes, scopes, True)


def check_joined_states(schema: Schema, statement: Statement) -> None:
    """What no chunk of the rows could tell on its own."""
    for j, node in enumerate(schema.names):
        if node not in statement.states and j not in schema.dtypes:
            check_discrete(node, states := schema.levels[j])
            words = [state for state in states if isinstance(state, str)]
            if twice := set(words) - set(spelled_as([state for state in states if not isinstance(state, str)], words)):
                raise InputError(
                    f"Node {node!r} has the state {listing(sorted(twice))} as text in some rows and not in others. "
                    "Give its column one type, or list its states in states."
                )
    if unseen := [schema.names[j] for j, states in schema.levels.items() if not states]:
        raise NoEstimateError(never_observed(unseen[0]))


def with_named_states(schema: Schema, statement: Statement, beliefs: Sequence[Any]) -> Schema:
    """A state that a belief or a table names exists before its first row."""
    for node, states, by in _named_states(statement, beliefs):
        j = node_at(schema, node)
        if node in statement.states or j in schema.dtypes:
            continue
        known = schema.levels[j]
        schema = with_levels(schema, j, spelled_as(known, states))
        if by and len(schema.levels[j]) > len(known):
            warn(
                f"{by} names the state {states[0]!r} of {node!r}, which no row has had yet, so it is added. Correct "
                "it if it is misspelt, or else list the node's states in states."
            )
    return schema


def _named_states(statement: Statement, beliefs: Sequence[Any]) -> Iterator[tuple[Any, list[Any], str]]:
    """A node, some states, and who names them, unless that is a full list, in which a mistake shows later."""
    for belief in beliefs:
        yield belief.column, list(belief.proportions), ""
    for belief in beliefs:
        given = belief.given if isinstance(belief.given, Mapping) else {}
        yield from ((parent, [state], str(belief)) for parent, state in given.items() if state is not None)
    for node, table in statement.tables.items():
        for key in table if isinstance(table, Mapping) else ():
            if len(key) == len(parents := statement.parents[node]):
                yield from ((parent, [state], f"tables[{node!r}]") for parent, state in zip(parents, key, strict=True))
