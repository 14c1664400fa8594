"""What an expert says about a network: its edges, tables and beliefs, brought to Dirichlet concentrations."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm.core.arguments import invalid
from pgm.core.beliefs import Claims, Proportions, pseudo_counts
from pgm.core.errors import InputError, listing, plain
from pgm.core.graphs import faulty_row, parents_first, row_name
from pgm.core.schema import Schema
from pgm.core.settings import MLE
from pgm.inference import FactorGraph, Scopes, normalized
from pgm.io.networks import renormalized

from ..shared.fitted import Stated
from .node_states import States, encode_assignment, is_list, node_at, read_scopes, read_states, refusal, state_code

TablesLike: TypeAlias = Mapping[Hashable, ArrayLike | Mapping | pd.DataFrame | pd.Series] | None
PlainTable: TypeAlias = np.ndarray | dict[tuple[Hashable, ...], object]  # a dict is from the parents' states to a row


class Statement(NamedTuple):
    """The arguments of a network. ``states`` includes those that the tables imply.

    ``regressions`` are the tables of Gaussian nodes.
    """

    parents: dict[Hashable, list[Hashable]]
    states: States
    tables: dict[Hashable, PlainTable]
    regressions: dict[Hashable, Mapping]

    @classmethod
    def read(cls, edges: object, declared: object, given: TablesLike) -> "Statement":
        if given is not None and not isinstance(given, Mapping):
            raise invalid("tables", "a dict of node to its table", given)
        states, edges = read_states(declared), read_scopes("edges", edges)
        given = {plain(node): table for node, table in (given or {}).items()}
        regressions = {
            node: table
            for node, table in given.items()
            if isinstance(table, Mapping) and {"intercept", "sigma"} <= table.keys() and node not in states
        }
        parents: dict[Hashable, list[Hashable]] = {node: [] for node in itertools.chain(states, regressions, *edges)}
        for parent, child in edges:
            if parent in parents[child]:
                raise refusal("edges", f"The edge {parent} -> {child} is given twice.", child)
            parents[child].append(parent)
        if edges and (strays := [node for node in given if node not in parents]):
            nodes = f"The nodes are {listing(parents, 40)}; list a node without edges in states."
            raise _refusal(strays[0], f"tables names {listing(strays)}, which no edge does. {nodes}")
        parents |= {node: [] for node in given if node not in parents}
        tables = {
            node: _plain_table(node, parents[node], table) for node, table in given.items() if node not in regressions
        }
        for node in parents_first(parents):
            if node in tables:
                states = _implied_states(node, parents[node], tables[node]) | states
        for node, table in tables.items():
            if isinstance(table, np.ndarray) and (unnamed := [n for n in (*parents[node], node) if n not in states]):
                raise _refusal(
                    node, f"tables[{node!r}] is an array, so list the states of {listing(unnamed)} in states."
                )
        return cls(parents, states, tables, regressions)

    @property
    def is_closed(self) -> bool:
        """Whether a column that it does not name is no node."""
        return bool(self.tables or self.regressions)

    def scopes(self, schema: Schema) -> Scopes:
        place = {node: j for j, node in enumerate(schema.names)}
        return tuple(tuple(place[n] for n in (*self.parents.get(node, ()), node)) for node in schema.names)

    def concentrations(
        self, schema: Schema, graph: FactorGraph, strength: float, stated: Stated
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each node's concentration, and its stated table. Both are NaN in the rows of which nothing is said."""
        tables, claims = [np.full(graph.sizes[list(scope)], np.nan) for scope in graph.scopes], stated.claims()
        for j, node in enumerate(schema.names):
            if node in self.tables and f"probs_{node}" not in {*stated.priors, *stated.fixed}:
                tables[j] = _stated_table(schema, graph.scopes[j], self.tables[node])
        # Maximum likelihood keeps only the structural zeros.
        counts = [np.sign(table) if isinstance(stated.settings, MLE) else strength * table for table in tables]
        for belief in cast(tuple[Proportions, ...], stated.beliefs):
            j = node_at(schema, belief.column)
            _add_belief(belief, schema, graph.scopes[j], counts[j], claims)
            tables[j] = np.where(np.isnan(tables[j]), normalized(counts[j]), tables[j])
        return counts, tables


def _stated_table(schema: Schema, scope: tuple[int, ...], table: PlainTable) -> np.ndarray:
    """A node's table, with an axis for each parent and then its own. Rows that a dict leaves out are NaN."""
    *parents, node = (schema.names[j] for j in scope)
    states = {schema.names[j]: schema.levels[j] for j in scope}
    shape = tuple(map(len, states.values()))
    if isinstance(table, Mapping):
        array, listed = np.full(shape, np.nan), np.zeros(shape[:-1], bool)
        for key, row in table.items():
            if len(key) != len(parents):
                raise _refusal(
                    node, f"Each key of tables[{node!r}] must give a state of {listing(parents)}, not {key!r}."
                )
            at = tuple(state_code(parent, states[parent], state) for parent, state in zip(parents, key, strict=True))
            array[at], listed[at] = _row(node, states[node], row), True
    else:
        flat = (int(np.prod(shape[:-1])), shape[-1])
        if table.shape not in (shape, flat):
            raise _refusal(
                node,
                f"tables[{node!r}] has shape {table.shape}, but needs {shape}: an axis for each of "
                f"{listing(states)}, in that order.",
            )
        array, listed = table.reshape(shape), np.ones(shape[:-1], bool)
    if fault := faulty_row(np.where(listed[..., None], array, 1 / shape[-1])):
        raise _refusal(
            node,
            f"The probabilities of {row_name(node, parents, states, fault[0])} {fault[1]}. A table's last axis runs "
            "over the node's own states.",
        )
    return renormalized(array)


def _add_belief(
    belief: Proportions, schema: Schema, scope: tuple[int, ...], concentration: np.ndarray, claims: Claims
) -> None:
    """Write the belief into each row that it is about. A parent that ``given`` leaves out may be in any state."""
    node, parents, states = schema.names[scope[-1]], scope[:-1], schema.levels[scope[-1]]
    given = encode_assignment(schema, f"given in {belief}", belief.given)
    if strays := [schema.names[i] for i in given if i not in parents]:
        valid = listing(schema.names[i] for i in parents) or "none"
        raise refusal(
            "beliefs", f"{belief}: {listing(strays)} is no parent of {node!r}. Its parents are {valid}.", node
        )
    shares = {states[state_code(node, states, state)]: p for state, p in belief.proportions.items()}
    counts = pseudo_counts(belief.replace(proportions=shares), states)
    for row in itertools.product(*([given[i]] if i in given else range(len(schema.levels[i])) for i in parents)):
        claims.add(belief, f"probs_{node}", row)
        if not np.isnan(concentration[row]).all():
            raise _refusal(
                node,
                f"tables[{node!r}] and {belief} are two statements about the same parameter. Keep one: a table "
                "given as a dict may leave rows out.",
            )
        concentration[row] = counts


def _plain_table(node: Hashable, parents: list[Hashable], table: object) -> PlainTable:
    """An array, or a dict from a tuple of the parents' states to a row. No pandas is left, so it can be saved."""
    if isinstance(table, pd.DataFrame):
        if not parents and len(table) == 1:
            return {(): table.iloc[0].to_dict()}
        names = list(table.index.names)
        if any(name is not None for name in names) and set(names) != set(parents):
            raise _refusal(
                node, f"The index of tables[{node!r}] is named {listing(names)}, not after {listing(parents)}."
            )
        if table.index.has_duplicates:
            raise _refusal(node, f"tables[{node!r}] has a row twice.")
        table = (table.reorder_levels(parents) if len(parents) > 1 and None not in names else table).to_dict("index")
    table = table.to_dict() if isinstance(table, pd.Series) else table
    if not isinstance(table, Mapping):
        return _numbers(node, table)
    if not parents and list(table) != [()]:
        return {(): table}
    rows = {key: row.to_dict() if isinstance(row, pd.Series) else row for key, row in table.items()}
    return {tuple(map(plain, key if isinstance(key, tuple) else (key,))): row for key, row in rows.items()}


def _implied_states(node: Hashable, parents: list[Hashable], table: PlainTable) -> States:
    """A dict names a node's states. An array names none, so those that it orders are the integers from 0."""
    if not isinstance(table, Mapping):
        axes = [*parents, node] if table.ndim == len(parents) + 1 else [node]
        return {name: tuple(range(size)) for name, size in zip(axes[::-1], table.shape[::-1], strict=False) if size}
    for row in table.values():
        if isinstance(row, Mapping):
            return {node: tuple(map(plain, row.keys()))}
        return {node: tuple(range(len(row)))} if is_list(row) else {}
    return {}


def _row(node: Hashable, states: Sequence[Hashable], row: object) -> np.ndarray:
    if isinstance(row, Mapping):
        shares = {state_code(node, states, state): p for state, p in row.items()}
        row = [shares[code] for code in sorted(shares)]
    if (values := _numbers(node, row)).shape != (len(states),):
        raise _refusal(node, f"Each row of tables[{node!r}] needs a probability for each of {listing(states, 30)}.")
    return values


def _numbers(node: Hashable, values: object) -> np.ndarray:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise _refusal(node, f"tables[{node!r}] must hold numbers, in rows of one length ({error}).") from error


def _refusal(node: Hashable, text: str) -> InputError:
    return refusal("tables", text, node)
