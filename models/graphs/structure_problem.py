"""A table and an expert's rules, as the search for a graph takes them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from pgm.core.arguments import check_choice, check_count, check_number, position
from pgm.core.errors import InputError, listing, warn
from pgm.core.graphs import parents_first
from pgm.core.tables import Table
from pgm.core.targets import read_numbers, read_rows
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import GAP, IMPOSSIBLE, FamilyScores, Mixed, Rules, parents_in

from .node_families import FamiliesLike, gaussian_nodes, glimpses
from .node_states import StatesLike, encode_table, is_list, node_schema, read_scopes, read_states, refusal

Names = tuple[Hashable, ...]
Edges = Sequence[tuple[Hashable, Hashable]]
TiersLike = Sequence[Sequence[Hashable]] | None

_SCORES = {"bic": "bic", "bdeu": "marginal", "bge": "marginal"}
_DEPENDENT = 1e-11  # the share of a column's variance that the others leave


class StructureProblem(NamedTuple):
    """Among the ``rows``, a gap is ``GAP`` or NaN."""

    names: Names
    rows: Mixed
    weight: np.ndarray
    rules: Rules
    kind: str
    strength: float

    @classmethod
    def of(
        cls,
        frame: TableLike,
        sample_weight: VectorLike | None,
        families: FamiliesLike,
        states: StatesLike,
        score: str,
        strength: float,
        required: Edges,
        forbidden: Edges,
        tiers: TiersLike,
        max_parents: int | None,
    ) -> "StructureProblem":
        check_choice("score", score, tuple(_SCORES))
        strength = check_number("strength", strength, above=0)
        table, _, weight = read_rows(frame, None, sample_weight)
        names, rows = table.names, _encoded(table, weight, families, states)
        most = len(names) if max_parents is None else check_count("max_parents", max_parents)
        rules = _rules(names, np.equal(rows.sizes, 0), required, forbidden, tiers, most)
        problem = cls(names, rows, weight, rules, _SCORES[score], strength)
        if not problem.has_gaps:
            problem._check_required()
        problem._warn_of_logits()
        return problem

    @property
    def has_gaps(self) -> bool:
        return bool((self.rows.codes == GAP).any() or np.isnan(self.rows.values).any())

    def scores(self, weights: np.ndarray | None = None) -> FamilyScores:
        """For weightings of shape (weightings, rows), by default the user's alone."""
        return FamilyScores(self.rows, self.weight[None] if weights is None else weights, self.kind, self.strength)

    def named(self, edges: np.ndarray) -> list[tuple[Hashable, Hashable]]:
        return [(self.names[a], self.names[b]) for a, b in np.argwhere(edges)]

    def _check_required(self) -> None:
        scores = self.scores()
        for node, parents in enumerate(parents_in(self.rules.required)):
            if not self.rows.sizes[node] and scores(node, parents)[0] == IMPOSSIBLE:
                raise InputError(
                    "Node {column!r} cannot be fitted on its required parents {parents}: each configuration has "
                    "too few rows for its regression, or leaves no noise. Merge rare states, or require fewer edges.",
                    cause="too few rows",
                    column=self.names[node],
                    parents=listing(self.names[parent] for parent in parents),
                )

    def _warn_of_logits(self) -> None:
        gaussian, required = np.equal(self.rows.sizes, 0), self.rules.required
        is_open = self.rules.free.any(0) & (required.sum(0) < self.rules.max_parents)
        for parent, node in np.argwhere(required & gaussian[:, None] & ~gaussian & is_open)[:1]:
            template = (
                "The required edge from {parent!r} to the discrete node {column!r} takes no part in the score, so "
                "another parent that it gets may only stand in for {parent!r}. Settle its other edges with {@required} "
                "and {@forbidden}."
            )
            warn(Message(template, "unscored edge", parent=self.names[parent], column=self.names[node]))


def _encoded(table: Table, weight: np.ndarray, families: FamiliesLike, states: StatesLike) -> Mixed:
    names, declared = table.names, read_states(states)
    for node in declared:
        position(node, names, "node")
    measured = gaussian_nodes(glimpses(table, names, declared), families, declared)
    gaussian = np.array([name in measured for name in names])
    codes, sizes = np.zeros((len(names), len(table)), int), np.zeros(len(names), int)
    values = np.zeros((len(names), len(table) * len(measured[:1])))
    if not gaussian.all():
        schema = node_schema([name for name in names if name not in measured], declared, table)
        codes[~gaussian], sizes[~gaussian] = encode_table(schema, table), list(map(len, schema.levels.values()))
    for j in np.flatnonzero(gaussian).tolist():
        values[j] = _standardized(names[j], table.column(j), table, weight)
    _check_independent(measured, values[gaussian])
    return Mixed(codes, values, sizes.tolist())


def _standardized(name: Hashable, column: pd.Series, table: Table, weight: np.ndarray) -> np.ndarray:
    seen = column.notna().to_numpy()
    filled = column if seen.all() else column.astype(object).where(seen, 0)
    values = read_numbers(f"Gaussian column {name!r}", filled, table)
    if not seen.any() or np.ptp(values[seen]) == 0:
        template = "Column {column!r} never varies, so it has no Gaussian distribution. Leave it out."
        raise InputError(template, cause="constant column", column=name)
    values = (values - values[seen][0]) / np.ptp(values[seen])
    values -= np.average(values[seen], weights=weight[seen])
    return np.where(seen, values / np.average(values[seen] ** 2, weights=weight[seen]) ** 0.5, np.nan)


def _check_independent(names: Names, values: np.ndarray) -> None:
    """A column that others determine has an unbounded likelihood. With few rows, only a copy can be told."""
    values = values[:, ~np.isnan(values).any(0)]
    if len(names) < 2 or values.shape[1] < 4 or not np.ptp(values, axis=1).all():
        return
    correlation = np.corrcoef(values)
    groups = np.argwhere(np.triu(1 - correlation**2 < _DEPENDENT, 1))
    if not len(groups) and values.shape[1] > len(names) + 1:
        spreads, directions = linalg.eigh(correlation, subset_by_index=[0, 0])
        groups = np.flatnonzero(np.abs(directions[:, 0]) > 1e-4)[None][spreads < _DEPENDENT]
    if len(groups):
        *others, last = (names[j] for j in groups[0])
        template = "Column {column!r} is a copy or a linear combination of {others}. Leave one of them out."
        raise InputError(template, cause="collinear", column=last, others=listing(others))


def _rules(names: Names, gaussian: np.ndarray, required: Edges, forbidden: Edges, tiers: TiersLike, most: int) -> Rules:
    """No Gaussian node is given a discrete child that was not asked for, so that the network's queries are exact."""
    must, never = np.zeros((2, len(names), len(names)), bool)
    for matrix, name, edges in ((must, "required", required), (never, "forbidden", forbidden)):
        for parent, child in read_scopes(name, edges):
            matrix[position(parent, names, "node"), position(child, names, "node")] = True
    backward = _backward(names, tiers)
    for name, barred, fault in (
        ("forbidden", never, "both required and forbidden"),
        ("tiers", backward, "required, but points to an earlier tier"),
    ):
        if both := [f"{names[a]} -> {names[b]}" for a, b in np.argwhere(must & barred)]:
            raise refusal(name, f"The edge {listing(both)} is {fault}.")
    parents_first({node: [names[a] for a in np.flatnonzero(must[:, b])] for b, node in enumerate(names)})
    if crowded := [names[b] for b in np.flatnonzero(must.sum(0) > most)]:
        raise refusal("required", f"The required edges give {listing(crowded)} more parents than the {most} allowed.")
    return Rules(must, never | backward | (gaussian[:, None] & ~gaussian & ~must), most)


def _backward(names: Names, tiers: TiersLike) -> np.ndarray:
    """The edges that point to an earlier tier. A node in none is free."""
    if tiers is not None and not (is_list(tiers) and all(map(is_list, tiers))):
        raise refusal("tiers", "tiers must be a list of lists of nodes, such as [['age'], ['diet', 'mass']].")
    number = np.full(len(names), np.nan)
    for i, tier in enumerate(() if tiers is None else tiers):
        for node in tier:
            if number[j := position(node, names, "node")] < i:
                raise refusal("tiers", f"Node {node!r} is in two tiers.", node)
            number[j] = i
    return number[:, None] > number
