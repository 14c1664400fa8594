"""Directed graphs, given as each node's parents, and the probability tables on them."""

import graphlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from .errors import InputError
from .records import Record

Node = TypeVar("Node", bound=Hashable)


def parents_first(parents: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """The nodes in an order that puts each after its parents. A cycle is refused."""
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(str, error.args[1]))
        raise InputError(
            "The edges form a cycle: {cycle}. Remove or reverse one of them.", cause="cycle", cycle=cycle
        ) from None


def reachable(links: Mapping[Node, Iterable[Node]], start: Iterable[Node]) -> set[Node]:
    """The start and all that its links lead to: with parents as links, the ancestors."""
    found = set(start)
    pending = list(found)
    while pending:
        new = set(links.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def separated(
    scopes: Iterable[Collection[Node]], first: Collection[Node], second: Collection[Node], given: Collection[Node]
) -> bool:
    """Whether every path between two sets passes through ``given``, where each scope is a clique."""
    links: dict[Node, set[Node]] = {}
    for scope in scopes:
        rest = set(scope).difference(given)
        for node in rest:
            links.setdefault(node, set()).update(rest)
    return reachable(links, first).isdisjoint(second)


def row_name(node: Node, parents: Sequence[Node], states: Mapping[Node, Sequence[Hashable]], row: Sequence[int]) -> str:
    """One row of a node's table, for a message."""
    given = ", ".join(f"{parent}={states[parent][i]}" for parent, i in zip(parents, row, strict=True))
    return f"node {node!r} given {given}" if given else f"node {node!r}"


def faulty_row(table: np.ndarray, any_sum: bool = False) -> tuple[tuple[int, ...], str] | None:
    """The first row that is no distribution, and why. Rounding each entry to two decimals is no fault."""
    with np.errstate(over="ignore", invalid="ignore"):
        totals = table.sum(-1)
    invalid = ~np.isfinite(totals) | (table < 0).any(-1)
    slack = min(0.005 * table.shape[-1], 0.05) + 1e-9
    faulty = invalid | (totals == 0 if any_sum else np.abs(totals - 1) > slack)
    if not faulty.any():
        return None
    row = tuple(map(int, np.unravel_index(faulty.argmax(), faulty.shape)))
    return row, "include a negative, infinite or missing value" if invalid[row] else f"sum to {totals[row]:.6g}, not 1"


class Lattice(Record):
    """The ``edges`` of a grid, which are too many to list."""

    n_rows: int
    n_columns: int
