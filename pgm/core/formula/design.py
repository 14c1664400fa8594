"""What a formula learns from the training rows, and the matrices that it then makes of any rows."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..dates import term_name
from ..errors import InputError, listing, warn, warn_ignored
from ..levels import UNKNOWN, level_codes
from ..schema import Schema
from ..tables import Table
from ..wording import Message
from .bases import Learned
from .cells import Cells, encoded, require_numbers, selected
from .features import Features, Variable
from .formula import Formula, named_in, parse, positions_in
from .functions import FUNCTIONS, is_call, is_comparison, options_of
from .grouping import Grouping
from .syntax import Call, Name, Node, columns_in, nodes_in, written
from .terms import Expansion

_TRUTHS: tuple[Hashable, ...] = (False, True)
_GAP_ADVICE = Message("Fill the gaps, or fit with {@missing='drop'} or {@missing='indicator'}.")
_OFFSET_ADVICE = Message(
    "An offset must be known. Fill it in, or leave the row out, as {@missing='drop'} does in a fit."
)


class GroupRows(NamedTuple):
    level: np.ndarray  # (rows,)
    values: np.ndarray  # (rows, terms)


class Matrices(NamedTuple):
    features: np.ndarray  # (rows, features), without an intercept
    offset: np.ndarray | None
    groups: tuple[GroupRows, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class GroupDesign:
    """One group term. The intercept is among its ``terms``, as "1"."""

    grouping: Grouping
    features: Features
    correlated: bool

    @property
    def name(self) -> str:
        return self.grouping.name

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.grouping.columns

    @cached_property
    def levels(self) -> tuple[Hashable, ...]:
        return self.grouping.labels

    @property
    def terms(self) -> tuple[str, ...]:
        return self.features.names

    @property
    def is_indicator(self) -> np.ndarray:
        return self.features.is_indicator

    @property
    def within(self) -> np.ndarray:
        return self.features.within


@dataclasses.dataclass(frozen=True, eq=False)
class FormulaDesign:
    """The fields are all that was learned; the rest follows from them.

    Attributes
    ----------
    formula : Formula
    dot : tuple of str
        The columns that ``.`` stood for.
    schema, labels : Schema or None
        The columns that are read by their types, and those that ``C`` reads as levels.
    learned : dict
        A call's text to its centre, knots or recurrence.
    fills : dict
        A variable's text to the training means of its components, which stand in for a gap or an unknown level.
    spreads : dict
        A column's name to its standard deviation, which sets the step over which a slope is taken.
    marked : tuple or None
        The columns whose gaps have a feature. ``None`` if gaps are refused.
    groupings : tuple of Grouping
        One a group term.
    """

    formula: Formula
    dot: tuple[str, ...]
    schema: Schema | None
    labels: Schema | None
    learned: Mapping[str, Learned]
    fills: Mapping[str, np.ndarray]
    spreads: Mapping[str, float]
    marked: tuple[Hashable, ...] | None
    groupings: tuple[Grouping, ...]

    @classmethod
    def learn(
        cls,
        formula: Formula,
        table: Table,
        weight: np.ndarray | None = None,
        missing: str = "error",
        exclude: Iterable[Hashable] = (),
    ) -> "FormulaDesign":
        """``weight`` is positive. Gaps are refused unless ``missing="indicator"``. ``.`` leaves out ``exclude``."""
        weight, dot = np.ones(len(table)) if weight is None else weight, formula.dot(table, exclude)
        expansion = formula.expanded(dot)
        labelled = [node for node in expansion.variables if is_call(node, "C")]
        typed = [node for node in expansion.variables if not is_call(node, "C")]
        schema, labels = _schema(table, [*typed, *expansion.offsets]), _schema(table, labelled, "category")
        for node in [*(node for node in typed if not isinstance(node, Name)), *expansion.offsets]:
            require_numbers(schema, node)
        marked = None
        if missing == "indicator":
            read = positions_in(table, columns_in(*expansion.variables))
            marked = tuple(table.names[j] for j in read if table.column(j).isna().any())
        groupings = tuple(Grouping.learn(table, named_in(table, group.columns)) for group in expansion.groups)
        blank, learned = cls(formula, dot, schema, labels, {}, {}, {}, marked, groupings), dict[str, Learned]()
        cells, values, _ = blank._values(table, None, learned, weight)
        if formula.left is not None and any(map(_learns, nodes_in(formula.left))):
            _computed_response(formula.left, table, learned, weight)
        fills = {written(node): _means(values[node], blank._levels(node), weight) for node in expansion.variables}
        spreads = {column: _spread(x, weight) for column, x in cells.columns.items()}
        design = dataclasses.replace(blank, learned=learned, fills=fills, spreads=spreads)
        design._review()
        return design

    def apply(self, table: Table, gaps: str | None = None, unread: Collection[str] = ()) -> Matrices:
        """``gaps`` is the advice if one is refused. Each row is a new group of a term with an ``unread`` column."""
        n_rows, (_, values, offset) = len(table), self._values(table, gaps, dict(self.learned))
        features = self._features.matrix(values, self.fills, n_rows)
        if self.marked:
            features = np.column_stack([features, pd.isna(selected(table, self.marked).values)])
        rows = []
        for group in self.groups:
            first_new, is_read = len(group.grouping.codes), set(unread).isdisjoint(map(str, group.columns))
            index = group.grouping.index_of(table) if is_read else first_new + np.arange(n_rows, dtype=np.int32)
            rows.append(GroupRows(index, group.features.matrix(values, self.fills, n_rows)))
        return Matrices(features, offset, tuple(rows))

    def response(self, table: Table) -> pd.Series | pd.DataFrame | None:
        """A column as it is, the numbers or truths that the left side computes, or the two columns of ``cbind``."""
        if isinstance(left := self.formula.left, Name):
            return table.column(*positions_in(table, [left.column])).set_axis(table.index)
        return None if left is None else _computed_response(left, table, dict(self.learned))

    @property
    def response_columns(self) -> tuple[str, ...]:
        return self.formula.left_columns

    @property
    def response_name(self) -> str | None:
        left = self.formula.left
        return None if left is None else left.column if isinstance(left, Name) else written(left)

    @property
    def intercept(self) -> bool:
        return self._expansion.population.intercept

    @property
    def has_offset(self) -> bool:
        return bool(self._expansion.offsets)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self._features.names, *(f"{column}[missing]" for column in self.marked or ()))

    @property
    def stems(self) -> tuple[str, ...]:
        """Each of the ``names`` without its levels or its number in a basis."""
        own = (":".join(part.variable.name for part in product) for product in self._features.products)
        return (*own, *map(str, self.marked or ()))

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Those that the right side reads."""
        known = [name for schema in (self.schema, self.labels) if schema is not None for name in schema.names]
        spelled = {str(name): name for name in [*known, *(name for group in self.groups for name in group.columns)]}
        return tuple(spelled[name] for name in self._expansion.columns)

    @cached_property
    def predictors(self) -> dict[Hashable, tuple[Hashable, ...] | None]:
        """Each column of a term, with its levels, the reference first; or with ``None`` for a number."""
        spelled, found = {str(name): name for name in self.columns}, dict[Hashable, tuple[Hashable, ...] | None]()
        for node, variable in self._variables.items():
            if variable.levels and not is_comparison(node):
                others = [level for k, level in enumerate(variable.levels) if k != variable.reference]
                found[spelled[variable.name]] = (variable.levels[variable.reference], *others)
            else:
                for column in columns_in(node):
                    found.setdefault(spelled[column], self._levels(Name(column)))
        return found

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The type of each column that is read by its type, and is more than plain numbers or text."""
        return {} if self.schema is None else {str(self.schema.names[j]): own for j, own in self.schema.dtypes.items()}

    @property
    def compared(self) -> tuple[str, ...]:
        """The columns within a comparison, of which the terms are step functions."""
        return columns_in(*(part for node in self._variables for part in nodes_in(node) if is_comparison(part)))

    @property
    def logged(self) -> tuple[str, ...]:
        """The columns within a logarithm, in which the terms may bend sharply near 0."""
        calls = (part for node in self._variables for part in nodes_in(node) if isinstance(part, Call))
        return columns_in(*(call for call in calls if call.function.startswith("log")))

    @property
    def is_indicator(self) -> np.ndarray:
        return np.pad(self._features.is_indicator, (0, len(self.marked or ())), constant_values=True)

    @property
    def within(self) -> np.ndarray:
        """At [j, k], whether feature k is a margin of feature j, as ``x`` is of ``x:z`` and of ``I(x^2)``."""
        return np.pad(self._features.within, (0, len(self.marked or ())))

    @cached_property
    def groups(self) -> tuple[GroupDesign, ...]:
        groups = []
        for group, grouping in zip(self._expansion.groups, self.groupings, strict=True):
            slopes = Features.of(group.effects, self._variables).products
            groups.append(GroupDesign(grouping, Features(((),) * group.effects.intercept + slopes), group.correlated))
        return tuple(groups)

    def to_values(self) -> dict[str, Any]:
        """Plain values and arrays, whose names are part of the saved format."""
        return {
            "formula": self.formula.text,
            "dot": self.dot,
            "schema": _schema_values(self.schema),
            "labels": _schema_values(self.labels),
            "learned": self.learned,
            "fills": self.fills,
            "spreads": self.spreads,
            "marked": self.marked,
            "groupings": [{"columns": one.columns, "levels": one.levels, "codes": one.codes} for one in self.groupings],
        }

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "FormulaDesign":
        """The formula is read and checked anew, since a file may hold any text."""
        schema, labels = (values[name] and Schema(**values[name]) for name in ("schema", "labels"))
        groupings = tuple(Grouping(**grouping) for grouping in values["groupings"])
        learned = values["learned"], values["fills"], values["spreads"], values["marked"]
        design = cls(parse(values["formula"]), values["dot"], schema, labels, *learned, groupings)
        design._check_names()
        return design

    @cached_property
    def _expansion(self) -> Expansion:
        return self.formula.expanded(self.dot)

    @cached_property
    def _variables(self) -> dict[Node, Variable]:
        variables = {}
        for node in self._expansion.variables:
            levels, size, name = self._levels(node), len(self.fills[written(node)]), written(node)
            if isinstance(node, Name):
                name = str(term_name(node.column, self.kinds.get(node.column)))
            elif is_call(node, "C"):
                name = columns_in(node)[0]
            variables[node] = Variable(node, name, size, levels, _reference(node, levels), levels is _TRUTHS)
        return variables

    @cached_property
    def _features(self) -> Features:
        return Features.of(self._expansion.population, self._variables)

    @cached_property
    def _levels_by_column(self) -> dict[tuple[str, bool], tuple[Hashable, ...]]:
        """By a column's name, and whether ``C`` reads it."""
        found: dict[tuple[str, bool], tuple[Hashable, ...]] = {}
        for schema in filter(None, (self.schema, self.labels)):
            truths = {j: _TRUTHS for j, dtype in schema.dtypes.items() if dtype == "bool"}
            found |= {(str(schema.names[j]), schema is self.labels): own for j, own in (truths | schema.levels).items()}
        return found

    def _levels(self, node: Node) -> tuple[Hashable, ...] | None:
        if isinstance(node, Name) or is_call(node, "C"):
            return self._levels_by_column.get((columns_in(node)[0], is_call(node, "C")))
        return _TRUTHS if is_comparison(node) else None

    def _values(
        self, table: Table, gaps: str | None, learned: dict[str, Learned], weight: np.ndarray | None = None
    ) -> tuple[Cells, dict[Node, np.ndarray], np.ndarray | None]:
        """The columns, each variable's numbers or codes, and the offset."""
        advice, offsets = (gaps or _GAP_ADVICE) if self.marked is None else None, self._expansion.offsets
        cells = Cells(table, encoded(self.schema, table, advice), learned, weight)
        codes = encoded(self.labels, table, advice)
        for column in columns_in(*offsets):
            for i in np.flatnonzero(np.isnan(cells.columns[column]))[:1]:
                template = "Column {column!r} has a missing value (NaN) in {row}. {advice}"
                row = table.row_name(int(i))
                raise InputError(template, cause="missing value", column=column, row=row, advice=_OFFSET_ADVICE)
        values = {
            node: codes[columns_in(node)[0]] if is_call(node, "C") else cells.values(node)
            for node in self._expansion.variables
        }
        return cells, values, np.sum([cells.values(node) for node in offsets], axis=0) if offsets else None

    def _review(self) -> None:
        self._check_names()
        warn_ignored([one.name for one in self._variables.values() if one.levels and one.size == 1])
        for column in self._expansion.grouping_columns:
            if column in self.dot and (Name(column),) in self._expansion.population.terms:
                template = (
                    "As in R, the formula's . includes the grouping column {column!r}. Write . - {name} to omit it."
                )
                warn(Message(template, "grouping in dot", column=column, name=written(Name(column))))

    def _check_names(self) -> None:
        effects = [f"({term} | {':'.join(sorted(map(str, one.columns)))})" for one in self.groups for term in one.terms]
        counts = Counter([*["intercept"] * self.intercept, *self.names, *effects])
        if twice := [name for name, count in counts.items() if count > 1]:
            template = "The formula gives {names} more than once. Remove one of the terms, or rename a column or level."
            raise InputError(template, cause="repeated term", names=listing(twice))


def _schema(table: Table, nodes: list[Node], wanted: str | None = None) -> Schema | None:
    names = named_in(table, columns_in(*nodes))
    return Schema.learn(selected(table, names), wanted, predictors=True) if names else None


def _schema_values(schema: Schema | None) -> dict[str, object] | None:
    kept = ("names", "domains", "levels", "dtypes", "form")
    return None if schema is None else {name: getattr(schema, name) for name in kept}


def _learns(node: Node) -> bool:
    return isinstance(node, Call) and node.function in FUNCTIONS and FUNCTIONS[node.function].learn is not None


def _means(values: np.ndarray, levels: tuple[Hashable, ...] | None, weight: np.ndarray) -> np.ndarray:
    """Over the rows where they are known, or 0 if there is none."""
    values = values.reshape(len(values), -1)
    known = ~np.isnan(values[:, 0])
    shares = weight[known] / weight[known].sum()
    return np.bincount(values[known, 0].astype(int), shares, len(levels)) if levels else shares @ values[known]


@np.errstate(over="ignore")
def _spread(x: np.ndarray, weight: np.ndarray) -> float:
    """Of a constant column, its size."""
    center = _means(x, None, weight).item()
    return float(np.sqrt(_means((x - center) ** 2, None, weight).item())) or abs(center) or 1.0


def _reference(node: Node, levels: tuple[Hashable, ...] | None) -> int:
    if not isinstance(node, Call) or node.function != "C" or (wanted := options_of(node).get("reference")) is None:
        return 0
    if (code := level_codes([wanted], levels or ())[0]) != UNKNOWN:
        return code
    template = "Column {column!r} has no rows of the reference level {value!r}. Its levels are {valid}."
    valid = listing(levels or (), 30)
    raise InputError(template, cause="unknown name", column=columns_in(node)[0], value=wanted, valid=valid)


def _computed_response(
    left: Node, table: Table, learned: dict[str, Learned], weight: np.ndarray | None = None
) -> pd.Series | pd.DataFrame:
    schema = _schema(table, [left])
    require_numbers(schema, left)
    cells = Cells(table, encoded(schema, table, None), learned, weight)
    if isinstance(left, Call) and left.function == "cbind":
        columns = np.column_stack([cells.values(part) for part in left.arguments])
        return pd.DataFrame(columns, table.index, [written(part) for part in left.arguments])
    series = pd.Series(cells.values(left), table.index, name=written(left))
    return series.astype("boolean" if series.hasnans else bool) if is_comparison(left) else series
