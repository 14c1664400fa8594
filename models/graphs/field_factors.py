"""The arguments of a field, checked and brought to one table for each site, and the checks of its rows."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.graphs import Lattice
from pgm.core.schema import Schema
from pgm.core.settings import MLE
from pgm.core.tables import Table
from pgm.inference import GAP, TableSets, codes_of, pin

from ..problem import Problem
from .node_states import States, free_columns, is_list, node_schema, read_scopes, read_states, state_names


class Factors(NamedTuple):
    """A grid has a ``shape`` and no scopes."""

    scopes: list[tuple[Any, ...]]
    states: States
    logs: list[np.ndarray] | None
    shape: tuple[int, int] | None = None

    @classmethod
    def read(cls, edges: Any, states: Any, log_potentials: Any) -> "Factors":
        if isinstance(edges, Lattice):
            return cls._of_grid((edges.n_rows, edges.n_columns), state_names("states", states), *log_potentials)
        scopes, states = read_scopes("edges", edges, pairs=False), read_states(states)
        if repeated := [scope for scope in scopes if len(set(scope)) < len(scope)]:
            raise InputError(f"The factor over {repeated[0]} names a node twice.")
        if log_potentials is None:
            return cls(scopes, states, None)
        if not is_list(log_potentials) or len(log_potentials) != len(scopes):
            raise InputError(f"log_potentials must be a list of {len(scopes)} tables, one for each edge.")
        logs = [numbers_in(f"The factor over {s}", table) for s, table in zip(scopes, log_potentials, strict=True)]
        unnamed: States = {}
        for scope, table in zip(scopes, logs, strict=True):
            for node, size in zip(scope, table.shape, strict=False):
                unnamed.setdefault(node, tuple(range(size)))
            shape = tuple(len(states.get(node, unnamed.get(node, ()))) for node in scope)
            if table.shape != shape or not table.size:
                wanted = f"shape {shape}" if all(shape) else "an axis for each node"
                raise InputError(f"The factor over {scope} has shape {table.shape}, but needs {wanted}.")
            if np.isinf(table).all():
                raise InputError(f"The factor over {scope} gives every state probability 0.")
        order = sorted(unnamed) if all(isinstance(node, int) for node in unnamed) else unnamed  # type: ignore[type-var]
        return cls(scopes, states | {node: unnamed[node] for node in order if node not in states}, logs)

    @classmethod
    def _of_grid(cls, shape: tuple[int, int], states: tuple[Any, ...], unary: Any, coupling: Any) -> "Factors":
        unary = np.zeros(len(states)) if unary is None else numbers_in("unary", unary)
        if unary.shape not in ((len(states),), (*shape, len(states))):
            raise InputError(f"unary has shape {unary.shape}, but needs ({len(states)},) or {(*shape, len(states))}.")
        if np.isinf(unary).all(-1).any():
            raise InputError("unary gives every state of some pixel probability 0.")
        return cls([], dict.fromkeys(range(shape[0] * shape[1]), states), [unary, np.array(coupling, float)], shape)

    @property
    def has_states(self) -> bool:
        return bool(self.states) and all(node in self.states for node in itertools.chain(*self.scopes))

    def schema(self, table: Table | None) -> Schema:
        nodes = list(dict.fromkeys(itertools.chain(self.states, *self.scopes)))
        if self.shape and table is not None and table.form != "frame" and len(table.names) != len(nodes):
            raise InputError(
                f"X has {len(table.names)} columns for {len(nodes)} pixels. Give each image one row: "
                "images.reshape(len(images), -1)."
            )
        return node_schema([*nodes, *(free_columns(table, nodes) if self.logs is None else ())], self.states, table)

    def positions(self, schema: Schema) -> tuple[tuple[int, ...], ...]:
        """The scopes, and then one for each node that is in none."""
        if self.shape:
            return ()
        place, used = {node: j for j, node in enumerate(schema.names)}, set(itertools.chain(*self.scopes))
        scopes = [*self.scopes, *((node,) for node in schema.names if node not in used)]
        return tuple(tuple(place[node] for node in scope) for scope in scopes)

    def tables(self, schema: Schema) -> list[np.ndarray]:
        given = self.logs or []
        return given + [np.zeros([len(schema.levels[j]) for j in own]) for own in self.positions(schema)[len(given) :]]


def numbers_in(name: str, table: Any) -> np.ndarray:
    axes = table.axes if isinstance(table, pd.Series | pd.DataFrame) else ()
    if not all(axis.equals(pd.RangeIndex(len(axis))) for axis in axes):
        raise InputError(f"{name} is read by position, not by its labels. Put it in order, and pass .to_numpy().")
    try:
        array = np.array(table, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from error
    if not (array < np.inf).all():
        raise InputError(f"{name} holds NaN or infinity. For weights that overflow, give their logarithms.")
    return array


def reference_cells(free: list[int], scopes: Sequence[Any], tables: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each free site, the entries to hold at 0 so that the others are determined.

    An entry belongs to the set of its nodes that are not in their first state. Each such set needs entries in
    only one table, the first that has it, and the empty set needs none.
    """
    owned: set[frozenset[int]] = {frozenset()}
    for i in free:
        held = np.zeros(tables[i].shape, bool)
        if not scopes and held.ndim:  # a grid's unary weights
            held[..., 0] = True
        for away in itertools.product((False, True), repeat=held.ndim) if scopes else ():
            nodes = frozenset(itertools.compress(scopes[i], away))
            held[tuple(slice(1, None) if own else 0 for own in away)] = nodes in owned
            owned.add(nodes)
        yield held


def check_rows(problem: Problem, table: Table) -> None:
    """Refuse rows that the field rules out or the likelihood cannot use, and a maximum that does not exist."""
    model: Any = problem.model
    graph, schema, codes = model.graph, problem.encoding.schema, codes_of(problem.data.X)
    if model.pseudo and (codes == GAP).any():
        row, j = np.argwhere(codes.T == GAP)[0]
        raise InputError(
            f"The pseudo-likelihood needs complete rows, but node {schema.names[j]!r} has a gap in "
            f"{table.row_name(row)}. Use likelihood='exact', or pass only complete rows."
        )
    logs = model.logs({site: pin(np.zeros(model.priors[site].shape()), model.pinned.get(site)) for site in model.sites})
    if np.isinf(logs).any():
        if (impossible := TableSets(graph, logs[None], model.limit).log_joint(codes) == -np.inf).any():
            raise InputError(
                f"The data contradict a structural zero in {table.row_name(int(impossible.argmax()))}. Correct the "
                "row, or replace the weight of 0 with a small one."
            )
    elif isinstance(problem.settings, MLE) and not model.shape and (codes != GAP).all():
        for site, scope in zip(model.sites, graph.scopes, strict=True):
            seen = np.zeros(graph.sizes[list(scope)], bool)
            seen[tuple(codes[list(scope)])] = True
            if site not in model.fixed and not seen.all():
                at = zip(scope, np.argwhere(~seen)[0], strict=True)
                raise InputError(
                    f"No row has {listing(f'{schema.names[j]}={schema.levels[j][code]}' for j, code in at)}, so the "
                    "likelihood has no maximum: that weight falls without end. Use method='map'."
                )
