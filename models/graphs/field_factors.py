"""The arguments of a field, checked and brought to one table for each site, and the checks of its rows."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.graphs import Lattice
from pgm.core.priors import by_position
from pgm.core.schema import Schema
from pgm.core.settings import MLE
from pgm.core.sources import InMemory, Rows, Source
from pgm.core.tables import Table
from pgm.inference import GAP, Scopes, codes_of, pin

from ..shared.definition import Problem
from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint
from ..shared.readers import Digest, Survey
from .definition import GraphDefinition, NodeReader
from .node_states import States, free_columns, is_list, node_schema, read_scopes, read_states, refusal, state_names


class Factors(NamedTuple):
    """A grid has a ``shape`` and no scopes."""

    scopes: list[tuple[Hashable, ...]]
    states: States
    logs: list[np.ndarray] | None
    shape: tuple[int, int] | None = None

    @classmethod
    def read(cls, edges: object, declared: object, log_potentials: Sequence | None) -> "Factors":
        if isinstance(edges, Lattice):
            return cls._of_grid((edges.n_rows, edges.n_columns), state_names("states", declared), *log_potentials or ())
        scopes, states = read_scopes("edges", edges, pairs=False), read_states(declared)
        if repeated := [scope for scope in scopes if len(set(scope)) < len(scope)]:
            raise refusal("edges", f"The factor over {repeated[0]} names a node twice.")
        if log_potentials is None:
            return cls(scopes, states, None)
        if not is_list(log_potentials) or len(log_potentials) != len(scopes):
            raise refusal(
                "log_potentials", f"log_potentials must be a list of {len(scopes)} tables, one for each edge."
            )
        logs = [numbers_in(f"The factor over {s}", table) for s, table in zip(scopes, log_potentials, strict=True)]
        unnamed: States = {}
        for scope, table in zip(scopes, logs, strict=True):
            for node, size in zip(scope, table.shape, strict=False):
                unnamed.setdefault(node, tuple(range(size)))
            shape = tuple(len(states.get(node, unnamed.get(node, ()))) for node in scope)
            if table.shape != shape or not table.size:
                wanted = f"shape {shape}" if all(shape) else "an axis for each node"
                raise refusal("log_potentials", f"The factor over {scope} has shape {table.shape}, but needs {wanted}.")
            if np.isinf(table).all():
                raise refusal("log_potentials", f"The factor over {scope} gives every state probability 0.")
        order = sorted(unnamed) if all(isinstance(node, int) for node in unnamed) else unnamed  # type: ignore[type-var]
        return cls(scopes, states | {node: unnamed[node] for node in order if node not in states}, logs)

    @classmethod
    def _of_grid(
        cls, shape: tuple[int, int], states: tuple[Hashable, ...], unary: object, coupling: float
    ) -> "Factors":
        unary = np.zeros(len(states)) if unary is None else numbers_in("unary", unary)
        if unary.shape not in ((len(states),), (*shape, len(states))):
            raise refusal(
                "unary", f"unary has shape {unary.shape}, but needs ({len(states)},) or {(*shape, len(states))}."
            )
        if np.isinf(unary).all(-1).any():
            raise refusal("unary", "unary gives every state of some pixel probability 0.")
        return cls([], dict.fromkeys(range(shape[0] * shape[1]), states), [unary, np.array(coupling, float)], shape)

    @property
    def has_states(self) -> bool:
        return bool(self.states) and all(node in self.states for node in itertools.chain(*self.scopes))

    def schema(self, table: Table | None) -> Schema:
        nodes = list(dict.fromkeys(itertools.chain(self.states, *self.scopes)))
        if self.shape and table is not None and table.form != "frame" and len(table.names) != len(nodes):
            raise InputError(
                "{argument} has {n} columns for {wanted} pixels. Give each image one row: "
                "images.reshape(len(images), -1).",
                cause="column count",
                argument="X",
                n=len(table.names),
                wanted=len(nodes),
            )
        return node_schema([*nodes, *(free_columns(table, nodes) if self.logs is None else ())], self.states, table)

    def positions(self, schema: Schema) -> Scopes:
        """The scopes, and then one for each node that is in none."""
        if self.shape:
            return ()
        place, used = {node: j for j, node in enumerate(schema.names)}, set(itertools.chain(*self.scopes))
        scopes = [*self.scopes, *((node,) for node in schema.names if node not in used)]
        return tuple(tuple(place[node] for node in scope) for scope in scopes)

    def tables(self, schema: Schema) -> list[np.ndarray]:
        given = self.logs or []
        return given + [np.zeros([len(schema.levels[j]) for j in own]) for own in self.positions(schema)[len(given) :]]


class FieldReader(NodeReader):
    factors: Factors
    pseudo: bool

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        if (rows := source.whole) is None:
            template = "{owner} needs its rows in memory. Fit X.compute(), or a sample of it."
            raise InputError(template, cause="rows not in memory", owner=self.owner)
        encoding = Encoding(self.factors.schema(rows.table))
        data = self.encode(encoding, rows)
        for i, j in np.argwhere(np.isnan(data.X))[:1].tolist() if self.pseudo else ():
            raise InputError(
                "The pseudo-likelihood needs complete rows, but node {column!r} has a gap in {row}. Use "
                "{@likelihood='exact'}, or pass only complete rows.",
                cause="gap in a pseudo-likelihood",
                column=encoding.schema.names[j],
                row=rows.table.row_name(i),
            )
        return Survey(Digest(encoding, None, Fingerprint.of(encoding, data)), InMemory(data))


def numbers_in(name: str, table: object) -> np.ndarray:
    axes = table.axes if isinstance(table, pd.Series | pd.DataFrame) else ()
    if not all(axis.equals(pd.RangeIndex(len(axis))) for axis in axes):
        raise by_position(name)
    try:
        array = np.array(table, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from error
    if not (array < np.inf).all():
        raise InputError(f"{name} holds NaN or infinity. For weights that overflow, give their logarithms.")
    return array


def reference_cells(
    free: dict[str, np.ndarray], scopes: dict[str, tuple[int, ...]]
) -> Iterator[tuple[str, np.ndarray]]:
    """For each free site, the entries to hold at 0 so that the others are determined.

    An entry belongs to the set of its nodes that are not in their first state. Each such set needs entries in
    only one table, the first that has it, and the empty set needs none.
    """
    owned: set[frozenset[int]] = {frozenset()}
    for site, table in free.items():
        held = np.zeros(table.shape, bool)
        if not scopes and held.ndim:  # a grid's unary weights
            held[..., 0] = True
        for away in itertools.product((False, True), repeat=held.ndim) if scopes else ():
            nodes = frozenset(itertools.compress(scopes[site], away))
            held[tuple(slice(1, None) if own else 0 for own in away)] = nodes in owned
            owned.add(nodes)
        yield site, held


def check_rows(problem: Problem[GraphDefinition]) -> None:
    """Refuse rows that the field rules out, and a maximum that does not exist."""
    model, schema, codes = problem.model, problem.encoding.schema, codes_of(problem.data.X)
    zeros = model.sets({s: pin(np.zeros((1, *own.shape())), model.pinned.get(s)) for s, own in model.priors.items()})
    if np.isinf(zeros.logs).any():
        for i in np.flatnonzero(zeros.log_joint(codes) == -np.inf)[:1].tolist():
            assert problem.source.whole is not None
            raise InputError(
                "The data contradict a structural zero in {row}. Correct the row, or replace the weight of 0 with a "
                "small one.",
                cause="structural zero",
                row=problem.source.whole.table.row_name(i),
            )
    elif isinstance(problem.settings, MLE) and (codes != GAP).all():
        for site, scope in model.site_scopes.items():
            seen = np.zeros(model.priors[site].shape(), bool)
            seen[tuple(codes[list(scope)])] = True
            if site not in model.fixed and not seen.all():
                at = zip(scope, np.argwhere(~seen)[0], strict=True)
                raise InputError(
                    "No row has {states}, so the likelihood has no maximum: that weight falls without end. Use "
                    "{@method='map'}.",
                    cause="no maximum",
                    states=listing(f"{schema.names[j]}={schema.levels[j][code]}" for j, code in at),
                )
