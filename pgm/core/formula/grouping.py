"""The groups of a term such as ``(1 | a:b)``: those seen in training, and the group of any row."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError
from ..levels import UNKNOWN, factorize, level_codes
from ..schema import Schema
from ..tables import Table
from .cells import selected


class Grouping(NamedTuple):
    """``codes`` has a row a group, which holds its position among the levels of each column."""

    columns: tuple[Hashable, ...]
    levels: tuple[tuple[Hashable, ...], ...]
    codes: np.ndarray

    @classmethod
    def learn(cls, table: Table, columns: Sequence[Hashable]) -> "Grouping":
        own = selected(table, columns)
        levels = tuple(Schema.learn(own, "category").levels.values())
        codes = _codes(own, levels)
        groups = codes[np.unique(_numbered(codes), return_index=True)[1]]
        grouping = cls(tuple(columns), levels, groups[np.lexsort(groups.T[::-1])])
        if len(groups) < 2:
            raise InputError(
                "The grouping {name!r} has the one level {level!r}, so no spread between groups can be estimated. "
                "Remove its term from the formula.",
                cause="one group",
                name=grouping.name,
                level=grouping.labels[0],
                column=columns[0],
            )
        return grouping

    @property
    def name(self) -> str:
        return ":".join(map(str, self.columns))

    @property
    def labels(self) -> tuple[Hashable, ...]:
        """One column's levels as they are; those of several as text, such as "a:A"."""
        parts = [[levels[k] for k in codes] for levels, codes in zip(self.levels, self.codes.T.tolist(), strict=True)]
        return tuple(parts[0] if len(parts) == 1 else (":".join(map(str, group)) for group in zip(*parts, strict=True)))

    def index_of(self, table: Table) -> np.ndarray:
        """Each row's group. Those not seen in training are numbered on from the last that was."""
        codes = _codes(selected(table, self.columns), self.levels)
        return _numbered(np.concatenate([self.codes, codes]))[len(self.codes) :].astype(np.int32)


def _codes(table: Table, levels: Sequence[Sequence[Hashable]]) -> np.ndarray:
    columns = []
    for j, (name, known) in enumerate(zip(table.names, levels, strict=True)):
        codes, seen = factorize(table.column(j), name)
        for i in np.flatnonzero(codes < 0)[:1]:
            template = (
                "Column {column!r} has a missing value (NaN) in {row}, which so belongs to no group. "
                "Name its group, or leave the row out, as {@missing='drop'} does in a fit."
            )
            raise InputError(template, cause="missing value", column=name, row=table.row_name(int(i)))
        found = np.array(level_codes(seen, known))
        columns.append(np.where(found == UNKNOWN, len(known) + np.arange(len(seen)), found)[codes])
    return np.column_stack(columns)


def _numbered(codes: np.ndarray) -> np.ndarray:
    """Equal rows get equal numbers, in the order in which they first appear."""
    numbers = np.zeros(len(codes), np.int64)
    for column in codes.T:
        numbers = pd.factorize(numbers * (column.max() + 1) + column)[0]
    return numbers
