"""A formula that has been read and checked, before it meets any data."""

import difflib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from ..arguments import invalid
from ..errors import InputError, listing
from ..tables import Table
from .functions import CALLABLE, check_number, is_call
from .syntax import Bracketed, Call, Dot, Name, Node, columns_in, misplaced, nodes_in, read_sides, written
from .terms import Expansion, expand

_LISTED = 30  # columns in a message


@dataclass(frozen=True)
class Formula:
    text: str
    left: Node | None
    right: Node
    has_groups: bool

    @classmethod
    def of_columns(cls, names: Iterable[Hashable]) -> "Formula":
        """The sum of these columns, whatever their names hold."""
        return parse("~ " + (" + ".join(written(Name(str(name))) for name in names) or "1"))

    @property
    def has_response(self) -> bool:
        return self.left is not None

    @property
    def left_columns(self) -> tuple[str, ...]:
        return () if self.left is None else columns_in(self.left)

    def response_columns(self, table: Table) -> tuple[Hashable, ...]:
        return named_in(table, self.left_columns)

    def columns(self, table: Table, exclude: Iterable[Hashable] = ()) -> tuple[Hashable, ...]:
        """All that it reads, the left side's first."""
        right = self.expanded(self.dot(table, exclude)).columns
        return named_in(table, dict.fromkeys([*self.left_columns, *right]))

    def dot(self, table: Table, exclude: Iterable[Hashable] = ()) -> tuple[str, ...]:
        """The columns that ``.`` stands for. Every name on the right must be the table's, even one that is removed."""
        positions_in(table, columns_in(self.right))
        if Dot() not in nodes_in(self.right):
            return ()
        taken = {*self.left_columns, *map(str, exclude)}
        return tuple(name for name in map(str, table.names) if name not in taken)

    def expanded(self, dot: Iterable[str]) -> Expansion:
        return expand(self.right, tuple(dot))


def parse(text: object, argument: str = "formula") -> Formula:
    """Read a formula, with or without a left side, and refuse all that can be refused without data."""
    if isinstance(text, Formula):
        return text
    if not isinstance(text, str) or not text.strip():
        raise invalid(argument, "a formula in text, such as 'y ~ x'", text)
    try:
        left, right = read_sides(text, CALLABLE)
        expansion = expand(right, ["."])  # one column stands in for those that are yet unknown
        while isinstance(left, Bracketed):
            left = left.inner
        if left is not None:
            _check_left(left, expansion)
    except InputError as error:
        raise InputError("{refusal}", refusal=error.message, argument=argument) from None
    return Formula(text, left, right, bool(expansion.groups))


def positions_in(table: Table, names: Iterable[Hashable]) -> list[int]:
    """A formula holds names as text, and so they are matched as text."""
    found, wanted = {str(name): j for j, name in enumerate(table.names)}, list(map(str, names))
    for name in wanted:
        if name not in found:
            closest = difflib.get_close_matches(name[:100], found, n=3) if len(found) > _LISTED else []
            raise InputError(
                "The formula names the column {column!r}, which the table lacks. Its columns are {names}.",
                cause="missing column",
                column=name,
                names=listing(dict.fromkeys([*closest, *found]), _LISTED),
            )
    return [found[name] for name in wanted]


def named_in(table: Table, names: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(table.names[j] for j in positions_in(table, names))


def _check_left(left: Node, expansion: Expansion) -> None:
    parts = left.arguments if isinstance(left, Call) and left.function == "cbind" else (left,)
    if is_call(left, "cbind") and len(parts) != 2:
        raise misplaced(left, "cbind takes two columns: successes and failures")
    for part in parts:
        check_number(part)
    if not columns_in(left):
        raise misplaced(left, "the left side must name a column")
    if left in expansion.variables:
        raise misplaced(left, "it stands on both sides, and a response cannot predict itself")
