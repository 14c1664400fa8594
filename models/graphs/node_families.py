"""Which nodes are measurements: as ``families`` says, or else as their columns suggest."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice, position
from pgm.core.errors import listing, plain, warn
from pgm.core.tables import Table
from pgm.core.wording import Message

from .node_states import free_columns, node_columns, refusal

FamiliesLike: TypeAlias = str | Mapping[Hashable, str] | None

_FAMILIES = ("gaussian", "categorical")
_MANY_LEVELS, _FEW_FRACTIONS = 20, 10


class Glimpse(NamedTuple):
    """Enough of a column to tell its kind. Those of two blocks of rows merge."""

    is_numeric: bool = True
    is_whole: bool = True
    n_values: int = 0
    distinct: frozenset[float] = frozenset()  # all of them, or else more than matter

    @classmethod
    def of(cls, column: pd.Series) -> "Glimpse":
        if (column := column.infer_objects()).dtype.kind not in "iuf":
            return cls(is_numeric=column.dtype == object and column.first_valid_index() is None)
        distinct = pd.Series(column.unique()).dropna().to_numpy(float)
        return cls(
            True, bool((distinct == np.round(distinct)).all()), column.count(), frozenset(distinct[: 1 + _MANY_LEVELS])
        )

    def merge(self, other: "Glimpse") -> "Glimpse":
        both = self.is_numeric and other.is_numeric, self.is_whole and other.is_whole
        return Glimpse(*both, self.n_values + other.n_values, self.distinct | other.distinct)

    @property
    def kind(self) -> str:
        """A few fractions that recur, such as doses, are levels."""
        if not self.is_numeric or self.is_whole:
            return "many" if self.is_numeric and len(self.distinct) > _MANY_LEVELS else "categorical"
        return "gaussian" if len(self.distinct) > min(_FEW_FRACTIONS, max(2, self.n_values // 2)) else "few"


Glimpses: TypeAlias = dict[Hashable, Glimpse]


def glimpses(
    table: Table, named: Sequence[Hashable], declared: Collection[Hashable], is_closed: bool = False
) -> Glimpses:
    """Of each node. Unless the graph ``is_closed``, a column that it does not name is one too."""
    nodes = tuple(dict.fromkeys([*named, *(() if is_closed else free_columns(table, named))]))
    columns = node_columns(nodes, table, quiet=True) if set(nodes).difference(declared) else {}
    return {
        node: Glimpse.of(table.column(columns[j])) if j in columns and node not in declared else Glimpse()
        for j, node in enumerate(nodes)
    }


def merged(first: Glimpses, second: Glimpses) -> Glimpses:
    return {node: own.merge(second.get(node, Glimpse())) for node, own in first.items()}


def gaussian_nodes(
    seen: Glimpses, families: FamiliesLike, declared: Collection[Hashable], implied: Collection[Hashable] = ()
) -> tuple[Hashable, ...]:
    """``declared`` nodes have listed states, and ``implied`` ones a regression. One in doubt gets a warning."""
    nodes = list(seen)
    if isinstance(families, Mapping):
        stated = {nodes[position(node, nodes, "node")]: family for node, family in families.items()}
    else:
        stated = {} if families is None else {node: families for node in nodes if node not in declared}
    for family in stated.values():
        check_choice("families", family, _FAMILIES)
    stated |= dict.fromkeys(implied, "gaussian")
    if both := [node for node in declared if stated.get(node) == "gaussian"]:
        raise refusal("families", f"Node {listing(both)} is Gaussian, and so cannot have states.", both[0])
    kinds = {node: stated.get(node) or own.kind for node, own in seen.items() if node not in declared}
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
