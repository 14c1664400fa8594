"""Nodes and their states: from arguments and data to a schema, and between the user's values and codes."""

import numbers
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from pgm.core.arguments import check_count, invalid
from pgm.core.errors import InputError, listing, plain, warn
from pgm.core.levels import UNKNOWN, factorize, level_codes, sorted_levels, warn_if_read_as_gap
from pgm.core.schema import Schema, as_number, numeric_column
from pgm.core.tables import Table, is_sparse
from pgm.core.wording import Message, sentences
from pgm.inference import GAP

from ..shared.filling import filled_column

States: TypeAlias = dict[Hashable, tuple[Hashable, ...]]
StatesLike: TypeAlias = Mapping[Hashable, Sequence[Hashable] | int] | None
Assignment: TypeAlias = Mapping[Hashable, Hashable] | pd.Series | None

_MOST_FRACTIONS, _MOST_NUMBERS = 10, 100  # distinct values, above which a column is taken to be continuous
_BIN_IT = Message(
    "Name it in {@families} as 'gaussian' if it is a measurement of a Bayesian network. Otherwise bin it, for instance "
    "with pandas.cut, or list its states in states.",
    "continuous node",
)


def refusal(argument: str, text: str, column: Hashable = None) -> InputError:
    """Of an argument that describes the graph, in words that the command shares with Python."""
    return InputError("{text}", cause="invalid argument", text=text, argument=argument, column=column)


def is_list(value: object) -> TypeGuard[Sequence]:
    return isinstance(value, list | tuple | range | pd.Index) or (isinstance(value, np.ndarray) and value.ndim > 0)


def read_scopes(name: str, scopes: object, pairs: bool = True) -> list[tuple[Hashable, ...]]:
    """Edges, or any lists of nodes, as tuples."""
    wanted = f"a list of {'pairs' if pairs else 'tuples'} of nodes, such as [('rain', 'wet')]"
    if not is_list(scopes):
        raise invalid(name, wanted, scopes)
    for scope in scopes:
        if not is_list(scope) or (pairs and len(scope) != 2) or not all(isinstance(n, Hashable) for n in scope):
            raise refusal(name, f"{name} must be {wanted}, but holds {scope!r}.")
    return [tuple(map(plain, scope)) for scope in scopes]


def read_states(states: object) -> States:
    """The ``states`` argument: node to a list of names, or to how many states it has."""
    if states is not None and not isinstance(states, Mapping):
        raise invalid("states", "a dict of node to its list of states", states)
    return {plain(node): state_names(f"states[{node!r}]", own) for node, own in (states or {}).items()}


def state_names(name: str, states: object) -> tuple[Hashable, ...]:
    if not (is_list(states) or isinstance(states, pd.Series | pd.api.extensions.ExtensionArray)):
        if not isinstance(states, numbers.Integral):
            raise invalid(name, "a list of states, or their number", states)
        return tuple(range(check_count(name, states)))
    names = tuple(map(plain, states))
    if not names or not all(isinstance(state, Hashable) and pd.isna(state) is False for state in names):
        raise refusal("states", f"{name} must list at least one state. None and NaN mark gaps, and cannot be states.")
    if len(set(names)) < len(names):
        raise refusal("states", f"{name} has {listing(s for s, n in Counter(names).items() if n > 1)} more than once.")
    return names


def node_schema(
    nodes: Iterable[Hashable],
    declared: States,
    table: Table | None,
    known: States | None = None,
    gaussian: Collection[Hashable] = (),
) -> Schema:
    """States that are not declared come from the data.

    If the table is only a chunk of the data, ``known`` holds the states of earlier chunks, and a node may have none.
    """
    names, levels, dtypes = tuple(dict.fromkeys(nodes)), {}, {}
    if not names:
        raise InputError("The graph has no node. Give edges or states.")
    if len(set(map(str, names))) < len(names):
        raise InputError(f"The nodes {listing(names)} are not distinct as text. Rename one.")
    columns = {} if table is None else node_columns(names, table, quiet=True)
    is_gaussian = [node in gaussian for node in names]
    for j, node in ((j, node) for j, node in enumerate(names) if not is_gaussian[j]):
        column = table.column(columns[j]) if table and j in columns and _has_types(table, node, declared) else None
        if column is not None and isinstance(column.dtype, pd.CategoricalDtype):
            dtypes[j] = "ordered" if column.dtype.ordered else "category"
        if node in declared:
            levels[j] = declared[node]
        elif known is not None and (column is not None or node in known):
            levels[j] = () if column is None else spelled_as(known.get(node, ()), _levels(node, column, chunk=True))
        elif column is None or not (found := _levels(node, column)):
            raise InputError(
                sentences([never_observed(node), *([f"The columns are {listing(table.names)}."] if table else [])])
            )
        else:
            levels[j] = found
    return Schema(names, np.where(is_gaussian, "real", "category"), levels, dtypes, "frame")


def never_observed(node: Hashable) -> Message:
    template = (
        "Node {column!r} is never observed, so it has no states. If it is hidden, list them in states, or name it in "
        "families as 'gaussian'."
    )
    return Message(template, "hidden node", column=node)


def spelled_as(states: Sequence[Hashable], values: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """The values, with each that stands for one of the states replaced by it."""
    codes = level_codes(given := list(map(plain, values)), states)
    return tuple(dict.fromkeys(v if code == UNKNOWN else states[code] for v, code in zip(given, codes, strict=True)))


def check_discrete(node: Hashable, states: Iterable[Hashable], most_fractions: int = _MOST_FRACTIONS) -> bool:
    """Refuse states that look continuous, and say whether their numbers are whole."""
    values = [value for value in states if isinstance(value, int | float)]
    if not np.isfinite(np.array(values, float)).all():
        template = "Column {column!r} holds an infinite value. Correct it, or mark it as missing with {@NaN}."
        raise InputError(template, cause="infinite value", column=node)
    whole = all(float(value).is_integer() for value in values)
    if len(values) > (_MOST_NUMBERS if whole else most_fractions):
        template = "Column {column!r} looks continuous: it holds {n:,} different numbers. {remedy}"
        raise InputError(template, column=node, n=len(values), remedy=_BIN_IT)
    return whole


def free_columns(table: Table | None, nodes: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The columns of a table that may be nodes: all, unless it has no names and the nodes do."""
    return table.names if table is not None and (table.form == "frame" or set(nodes) <= set(table.names)) else ()


def node_at(schema: Schema, node: object) -> int:
    """Files hold only text, so 1 also finds the node "1"."""
    if (found := _code_of(schema.names, plain(node))) is None:
        template = "Unknown node {column!r}. The nodes are {valid}."
        raise InputError(template, cause="unknown name", column=node, valid=listing(schema.names, 40))
    return found


def nodes_at(schema: Schema, nodes: object) -> tuple[int, ...]:
    """Of one node, or a collection of them."""
    if isinstance(nodes, list | set | range | dict | np.ndarray | pd.Index) or (
        isinstance(nodes, tuple) and nodes not in schema.names
    ):
        return tuple(node_at(schema, node) for node in nodes)
    return (node_at(schema, nodes),)


def asked_nodes(schema: Schema, variable: object) -> tuple[int, ...]:
    if not (nodes := nodes_at(schema, variable)) or len(set(nodes)) < len(nodes):
        template = "Give one node, or a list of different nodes, not {value!r}."
        raise InputError(template, cause="invalid argument", argument="variable", value=variable)
    return nodes


def state_code(node: Hashable, states: Sequence[Hashable], value: object, where: str = "") -> int:
    """A state is found by its name, never its position. Files hold only text, so 1 also finds "1"."""
    if (code := _code_of(states, value := plain(value))) is not None:
        return code
    template = "Node {column!r} has no state {value!r}{where}. Its states are {valid}."
    unknown = Message(template, "unknown state", column=node, value=value, where=where, valid=listing(states, 30))
    continuous = isinstance(value, float) and np.isfinite(value) and not value.is_integer()
    raise InputError(sentences([unknown, _BIN_IT]) if continuous else unknown)


def encode_assignment(schema: Schema, name: str, values: object) -> dict[int, Any]:
    """Evidence or interventions, as node position to code or number. ``None`` and NaN leave a node unobserved."""
    if values is not None and not isinstance(values, Mapping | pd.Series):
        raise invalid(name, "a dict of node to state", values)
    known, codes = {node: j for j, node in enumerate(schema.names)}, dict[int, Any]()
    for node, value in () if values is None else values.items():
        j = known[node] if node in known else node_at(schema, node)
        if pd.isna(value) is not True:
            codes[j] = state_code(node, schema.levels[j], value) if j in schema.levels else _measurement(node, value)
    return codes


def encode_roles(schema: Schema, evidence: object, do: object) -> tuple[dict[int, Any], dict[int, Any]]:
    seen, forced = encode_assignment(schema, "evidence", evidence), encode_assignment(schema, "do", do)
    if both := [schema.names[j] for j in seen.keys() & forced.keys()]:
        template = "Node {nodes} is in both evidence and do. Keep one."
        raise InputError(template, cause="node in two roles", nodes=listing(both), column=both[0])
    return seen, forced


def encode_nodes(schema: Schema, table: Table, skip: int | None = None) -> np.ndarray:
    """Shape (rows, nodes), with a state's position, a measurement, or NaN."""
    codes = encode_table(schema, table, skip)
    X = np.where(codes == GAP, np.nan, codes).T
    for j, source in node_columns(schema.names, table, True, skip).items():
        if j not in schema.levels:
            X[:, j] = numeric_column(table, table.column(source), schema.names[j])
            if np.isinf(X[:, j]).any():
                check_discrete(schema.names[j], [np.inf])
    return X


def encode_table(schema: Schema, table: Table, skip: int | None = None) -> np.ndarray:
    """Codes of shape (nodes, rows). A node without a column is a gap in every row, as is a Gaussian one."""
    columns = node_columns(schema.names, table, skip=skip)
    codes = np.full((len(schema.names), len(table)), GAP)
    if isinstance(table.values, np.ndarray) and len(shared := {schema.levels.get(j) for j in range(len(codes))}) == 1:
        # An image has too many columns to take one by one.
        values, states = table.values[:, list(columns.values())].T, shared.pop()
        if (
            states
            and states == tuple(range(len(states)))
            and (np.isin(values, range(len(states))) | np.isnan(values)).all()
        ):
            codes[list(columns)] = np.fmax(values, np.int64(GAP))  # an image's own type may be unsigned
            return codes
    for j, source in ((j, source) for j, source in columns.items() if j in schema.levels):
        node, states = schema.names[j], schema.levels[j]
        found, seen = _distinct(table.column(source), node)
        known = {state: code for code, state in enumerate(states)}
        for i, value in enumerate(seen):
            if value not in known:
                where = Message(" (in {row})", row=table.row_name(int(np.argmax(found == i))))
                known[value] = state_code(node, states, value, where)
        codes[j] = np.array([*(known[value] for value in seen), GAP])[found]
        if found.min() == GAP:
            warn_if_read_as_gap(node, states, seen, "state")
    return codes


def has_known_states(schema: Schema, table: Table) -> np.ndarray:
    """For each row, whether every cell is a gap or a state of its node."""
    known = np.ones(len(table), bool)
    for j, source in node_columns(schema.names, table, quiet=True).items():
        if j in schema.levels:
            found, seen = _distinct(table.column(source), schema.names[j])
            known &= np.array([*(_code_of(schema.levels[j], plain(value)) is not None for value in seen), True])[found]
    return known


def decode_table(schema: Schema, codes: np.ndarray) -> pd.DataFrame:
    if (
        not schema.dtypes
        and codes.dtype.kind != "f"
        and len(codes) > 1000
        and len(set(map(repr, schema.levels.values()))) == 1
    ):
        return pd.DataFrame(flat_index(schema.levels[0]).to_numpy()[codes.T], columns=flat_index(schema.names))
    columns = {j: schema.decode_column(j, own) for j, own in enumerate(codes)}
    return pd.DataFrame(columns).set_axis(flat_index(schema.names), axis=1)


def with_gaps_filled(schema: Schema, table: Table, gaps: np.ndarray, filled: np.ndarray) -> pd.DataFrame | np.ndarray:
    """The user's table, with each new value spelled as the others in its column are. Nodes are on the first axis."""
    frame = pd.DataFrame(table.values.toarray() if is_sparse(table.values) else table.values, copy=True)
    for j, source in node_columns(schema.names, table, quiet=True).items():
        if gaps[j].any():
            column, values = table.column(source), filled[j, gaps[j]]
            if j in schema.levels:
                _, seen = _distinct(column, schema.names[j])
                values = flat_index([_like(state, seen) for state in schema.levels[j]]).to_numpy(object)[
                    values.astype(int)
                ]
            frame.isetitem(source, filled_column(column, gaps[j], values))
    return frame if table.form == "frame" else frame.to_numpy(copy=True)


def flat_index(labels: Iterable[Hashable], name: Hashable = None) -> pd.Index:
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def state_index(schema: Schema, nodes: Sequence[int]) -> pd.Index:
    """Every combination of the nodes' states, the last varying fastest."""
    each = [flat_index(schema.levels[j], schema.names[j]) for j in nodes]
    return each[0] if len(each) == 1 else pd.MultiIndex.from_product(each)


def conditional_frame(schema: Schema, scope: tuple[int, ...], table: np.ndarray) -> pd.DataFrame:
    """A row for each state of the scope's other nodes, and a column for each state of its last."""
    index = state_index(schema, scope[:-1]) if len(scope) > 1 else None
    return pd.DataFrame(table.reshape(-1, table.shape[-1]), index=index, columns=state_index(schema, scope[-1:]))


def node_columns(
    nodes: tuple[Hashable, ...], table: Table, quiet: bool = False, skip: int | None = None
) -> dict[int, int]:
    """Node position to column position."""
    if table.form != "frame" and not (set(map(str, table.names)) <= set(map(str, nodes))):
        if len(table.names) != len(nodes):
            raise InputError(
                "{argument} has {n} unnamed columns for {wanted} nodes. Pass a DataFrame whose columns are named "
                "after nodes.",
                cause="column count",
                argument="X",
                n=len(table.names),
                wanted=len(nodes),
            )
        if not quiet:
            warn(
                Message(
                    "{@X} has no column names, so its columns are taken to be {nodes}, in order.", nodes=listing(nodes)
                )
            )
        return {j: j for j in range(len(nodes)) if j != skip}
    found = {name: j for j, name in enumerate(table.names)}
    columns = {j: found.pop(node) for j, node in enumerate(nodes) if node in found}
    as_text = {str(name): name for name in found}
    alike = {j: as_text[str(node)] for j, node in enumerate(nodes) if j not in columns and str(node) in as_text}
    columns = dict(sorted((columns | {j: found.pop(name) for j, name in alike.items()}).items()))
    if not columns:
        template = "No column of {argument} ({names}) is a node. The nodes are {nodes}."
        raise InputError(template, cause="no node", argument="X", names=listing(table.names), nodes=listing(nodes, 40))
    absent = [node for j, node in enumerate(nodes) if j not in columns and j != skip]
    if found and absent and not quiet:
        warn(
            f"The column {listing(found)} is no node and is not used, while the node {listing(absent)} has no column "
            "and counts as unobserved. Rename the column if it is misspelt, or else drop it."
        )
    return {j: source for j, source in columns.items() if j != skip}


def _measurement(node: Hashable, value: object) -> float:
    if isinstance(value, bool | np.bool_) or not np.isfinite(number := as_number(value)):
        template = "Node {column!r} is Gaussian, so its value must be a finite number, not {value!r}."
        raise InputError(template, cause="wrong type", column=node, value=value)
    return number


def _code_of(states: Sequence[Hashable], value: object) -> int | None:
    if not isinstance(value, Hashable) or value is pd.NA:
        return None
    (code,) = level_codes([value], states)
    return None if code == UNKNOWN else code


def _has_types(table: Table, node: Hashable, declared: States) -> bool:
    return table.form == "frame" or node not in declared


def _distinct(column: pd.Series, node: Hashable) -> tuple[np.ndarray, list[Hashable]]:
    if isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "python":
        # pandas would first copy the column to find its gaps.
        return factorize(np.asarray(column.array), node)
    return factorize(column, node)


def _levels(node: Hashable, column: pd.Series, chunk: bool = False) -> tuple[Hashable, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(map(plain, column.cat.categories))
    if column.dtype.kind in "cmM":
        template = "Column {column!r} holds dates, times or complex numbers. {remedy}"
        raise InputError(template, column=node, remedy=_BIN_IT)
    _, seen = _distinct(column, node)
    whole = check_discrete(node, seen, _MOST_FRACTIONS if chunk else min(_MOST_FRACTIONS, max(2, column.count() // 2)))
    # A gap turns a column of integers into floats.
    return sorted_levels(int(value) if whole and isinstance(value, float) else value for value in seen)


def _like(state: Hashable, seen: list[Hashable]) -> Hashable:
    if not seen or isinstance(state, str) == isinstance(seen[0], str):
        return state
    candidates = [*seen, str(state)] if isinstance(seen[0], str) else [*seen, pd.to_numeric(state, "coerce")]
    candidates += [True, False]
    codes = level_codes(spellings := list(map(plain, candidates)), [state])
    return next((v for v, code in zip(spellings, codes, strict=True) if code != UNKNOWN and v != state), state)
