"""The columns that a formula reads, and the values of its arithmetic in their rows."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError, about, listing, warn
from ..schema import Schema
from ..tables import Table
from ..wording import Message
from .bases import Learned
from .formula import positions_in
from .functions import ARITHMETIC, FUNCTIONS, options_of
from .syntax import Bracketed, Call, Chain, Literal, Name, Node, Signed, columns_in, written


def selected(table: Table, names: Iterable[Hashable]) -> Table:
    """Some columns, under these spellings of their names. As in R, a level without rows is no level."""
    names = list(names)
    columns = {name: table.column(j).array for name, j in zip(names, positions_in(table, names), strict=True)}
    for name, column in columns.items():
        if isinstance(column, pd.Categorical):
            columns[name] = column.remove_unused_categories()
    return Table(pd.DataFrame(columns, index=table.index, copy=False))


def encoded(schema: Schema | None, table: Table, gaps: str | None) -> dict[str, np.ndarray]:
    """Each of the schema's columns as numbers or codes, with NaN for a gap or an unknown level."""
    if schema is None:
        return {}
    matrix = schema.encode(selected(table, schema.names), owner="the formula", gaps=gaps)
    return dict(zip(map(str, schema.names), matrix.T, strict=True))


def require_numbers(schema: Schema | None, node: Node) -> None:
    if schema is None:
        return
    used = columns_in(node)
    for j, levels in schema.levels.items():
        if str(schema.names[j]) in used:
            template = "The formula computes {part}, but column {column!r} holds levels ({levels}), not numbers."
            facts = {"part": written(node), "column": schema.names[j], "levels": listing(levels, 5)}
            raise InputError(template, cause="text among numbers", **facts)


class Cells(NamedTuple):
    """Given weights, these are the training rows, and ``learned`` gains whatever a call still lacks."""

    table: Table
    columns: Mapping[str, np.ndarray]
    learned: dict[str, Learned]
    weight: np.ndarray | None = None

    def values(self, node: Node) -> np.ndarray:
        """Shape (rows,), or (rows, columns) for a basis. It is NaN at a gap, and finite elsewhere."""
        with np.errstate(all="ignore"):
            match node:
                case Name(column):
                    # NumPy's exp and power round a reversed view differently, and a fit must know its rows again.
                    return np.ascontiguousarray(self.columns[column])
                case Literal(value):
                    return self._checked(node, np.full(len(self.table), float(value)))
                case Bracketed(inner) | Signed("+", inner):
                    return self.values(inner)
                case Signed(_, inner):
                    return -self.values(inner)
                case Chain(operators, operands):
                    result = self.values(operands[0])
                    for operator, other in zip(operators, map(self.values, operands[1:]), strict=True):
                        result = self._checked(node, ARITHMETIC[operator](result, other), result, other)
                    return result
            assert isinstance(node, Call)
            x = self.values(node.arguments[0])
            return self._checked(node, self._called(node, x), x)

    def _called(self, call: Call, x: np.ndarray) -> np.ndarray:
        function, name, known = FUNCTIONS[call.function], written(call), ~np.isnan(x)
        if function.learn is None:
            return function.apply(x, **options_of(call))
        if self.weight is not None and name not in self.learned:
            with about(name):
                if not known.any():
                    raise InputError("Its column has no values.", cause="too few values")
                learned = function.learn(x[known], self.weight[known], **options_of(call))
                if not all(np.isfinite(array).all() for array in learned.values()):
                    raise InputError("Its values are too large to square in float64. Rescale them.", cause="overflow")
            self.learned[name] = learned
        if call.function == "bs":
            self._warn_outside(name, x, *self.learned[name]["knots"][[0, -1]])
        return function.apply(x, self.learned[name])

    def _checked(self, node: Node, result: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        is_gap = np.logical_or.reduce([np.zeros(len(result), bool), *map(np.isnan, inputs)])
        by_row = result.reshape(len(result), -1)
        for i in np.flatnonzero(~np.isfinite(by_row).all(1) & ~is_gap)[:1]:
            columns = columns_in(node)
            raise InputError(
                "{part} is {value} in {row}{where}, but must be finite. Correct the row, or change the formula.",
                cause="infinite value",
                part=written(node),
                value=by_row[i][~np.isfinite(by_row[i])][0],
                row=self.table.row_name(int(i)),
                where="".join(f", where {column} is {self.columns[column][i]:.15g}" for column in columns[:1]),
                column=next(iter(columns), None),
            )
        return np.where(is_gap, np.nan, result.T).T

    def _warn_outside(self, name: str, x: np.ndarray, low: float, high: float) -> None:
        for i in np.flatnonzero((x < low) | (x > high))[:1]:
            template = (
                "{part} meets {value:g} in {row}, outside the training values ({low:g} to {high:g}), where its "
                "polynomials soon run wild. A natural spline, ns(...), goes on in a straight line."
            )
            row = self.table.row_name(int(i))
            warn(Message(template, "extrapolation", part=name, value=x[i], row=row, low=low, high=high))
