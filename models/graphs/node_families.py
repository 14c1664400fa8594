"""Which nodes are measurements: as ``families`` says, or else as their columns suggest."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice, position
from pgm.core.errors import listing, plain, warn
from pgm.core.tables import Table
from pgm.core.wording import Message

from .node_states import refusal

FamiliesLike: TypeAlias = str | Mapping[Hashable, str] | None

_FAMILIES = ("gaussian", "categorical")
_MANY_LEVELS, _FEW_FRACTIONS = 20, 10


def gaussian_nodes(
    nodes: Sequence[Hashable], families: FamiliesLike, declared: Collection[Hashable], table: Table | None
) -> tuple[Hashable, ...]:
    """``declared`` are the nodes whose states are listed. A column whose kind is in doubt gets a warning."""
    if isinstance(families, Mapping):
        stated = {nodes[position(node, nodes, "node")]: family for node, family in families.items()}
    else:
        stated = {} if families is None else {node: families for node in nodes if node not in declared}
    for family in stated.values():
        check_choice("families", family, _FAMILIES)
    if both := [node for node in declared if stated.get(node) == "gaussian"]:
        raise refusal("families", f"Node {listing(both)} is Gaussian, and so cannot have states.", both[0])
    places = {} if table is None else {name: j for j, name in enumerate(table.names)}
    kinds = {
        node: stated.get(node) or (_kind(table.column(places[node])) if table and node in places else None)
        for node in nodes
        if node not in declared
    }
    for kind, what in (
        ("many", f"whole numbers with over {_MANY_LEVELS} values"),
        ("few", "a few recurring fractions"),
    ):
        if doubtful := [plain(node) for node, own in kinds.items() if own == kind]:
            template = (
                "In column {names}, {what} are read as levels. Pass {@families=} if they are measurements, or name "
                "the family 'categorical' if they are levels."
            )
            gaussian = "gaussian" if len(doubtful) == len(kinds) else dict.fromkeys(doubtful[:3], "gaussian")
            facts = {"column": doubtful[0], "names": listing(doubtful), "what": what, "families": gaussian}
            warn(Message(template, "numbers as levels", **facts))
    return tuple(node for node, kind in kinds.items() if kind == "gaussian")


def _kind(column: pd.Series) -> str:
    """A few fractions that recur, such as doses, are levels."""
    if (column := column.dropna().infer_objects()).dtype.kind not in "iuf":
        return "categorical"
    distinct = pd.unique(column.to_numpy(float))
    if (distinct == np.round(distinct)).all():
        return "many" if len(distinct) > _MANY_LEVELS else "categorical"
    return "gaussian" if len(distinct) > min(_FEW_FRACTIONS, max(2, len(column) // 2)) else "few"
