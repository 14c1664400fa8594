"""Reading a table through formulas."""

import copy
import dataclasses
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm.core.arguments import check_choice, invalid, position
from pgm.core.errors import InputError, listing, warn
from pgm.core.formula import Formula, FormulaDesign, parse
from pgm.core.schema import Schema
from pgm.core.sources import InMemory, Rows, Source
from pgm.core.tables import Table
from pgm.core.targets import encode_labels, read_numbers, require_target, vector
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import RESPONSES, Data, Response

from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint
from ..shared.readers import Digest, Reader, Survey
from . import response as responses
from .layout import Layout
from .scales import Scales

_GAP_ADVICE = Message(
    "Fill the gap, or pass only complete rows. A fit takes gaps under {@missing='drop'} or 'indicator'."
)


class ByPosition(NamedTuple):
    """A known value for each training row, and sums by which those rows are recognised, in their order.

    The last sum is of the response, and is NaN for a table that does not hold it.
    """

    values: np.ndarray
    checksum: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, X: np.ndarray) -> "ByPosition":
        return cls(values, (2 + np.sin(np.arange(len(X)) ** 2.0)) @ np.abs(X))

    def at(self, X: np.ndarray) -> np.ndarray | float:
        if len(X) != len(self.values):
            return np.nan
        differs = abs(self.of(self.values, X).checksum - self.checksum) > 1e-12 * self.checksum
        return np.nan if differs.any() else self.values


class FormulaEncoding(Encoding):
    """``designs`` has the mean's under "", and each auxiliary formula's under its parameter."""

    _: dataclasses.KW_ONLY
    family: str
    missing: str
    designs: dict[str, FormulaDesign]
    known: dict[str, str | ByPosition]  # auxiliary parameters that are fixed by row: a column's name, or the values

    @property
    def formula(self) -> FormulaDesign:
        return self.designs[""]

    @property
    def coded_levels(self) -> dict[int, tuple[Hashable, ...]]:
        return {}

    @property
    def has_trials(self) -> bool:
        return RESPONSES[self.family].domain == "successes"

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.designs, (*self.known, *["trials"] * self.has_trials))

    def matrix(self, table: Table, unread: Collection[str] = ()) -> np.ndarray:
        """With NaN for the trials, and for other values that these rows do not give."""
        if "frame" not in (self.schema.form, table.form):
            self.schema.match(table, "Regression")
        X = self.layout.packed({name: own.apply(table, _GAP_ADVICE, unread) for name, own in self.designs.items()})
        first = X.shape[1] - len(self.layout.known)
        for j, (name, source) in enumerate(self.known.items(), first):
            if not isinstance(source, str):
                X[:, j] = source.at(self.marks(X, table))
            elif responses.has_columns(table, (source,)):
                X[:, j] = read_numbers(source, _column(table, source), table, _domain(name))
        return X

    def marks(self, X: np.ndarray, table: Table) -> np.ndarray:
        """What tells the rows of a ``matrix`` apart: its predictors, and the response, as there may be no others."""
        left = tuple(map(str, self.formula.response_columns[:1]))
        has_response = left and responses.has_columns(table, left)
        response = pd.to_numeric(_column(table, left[0]), errors="coerce") if has_response else np.full(len(X), np.nan)
        return np.column_stack([X[:, : X.shape[1] - len(self.layout.known)], np.asarray(response, float)])


def formula_encoding(encoding: Encoding) -> FormulaEncoding:
    assert isinstance(encoding, FormulaEncoding)
    return encoding


class FittedReader(Reader):
    """For rows with their response. It takes all that it needs from the encoding."""

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        own = formula_encoding(encoding)
        rows = self.complete(own, rows)
        return _data(own, own.matrix(rows.table), responses.observed_response(own.formula, rows), rows)

    def complete(self, encoding: FormulaEncoding, rows: Rows) -> Rows:
        """Without the incomplete rows, if the fit left those out."""
        read = [*encoding.formula.response_columns, *encoding.schema.names, *_named(encoding.known)]
        return _complete(rows, read) if encoding.missing == "drop" else rows


class FormulaReader(FittedReader):
    formula: object
    auxiliary: object
    family: str
    missing: str
    known: Mapping[str, object]
    fixed: tuple[str, ...]  # every name in that argument

    def survey(self, source: Source[Rows], past: Digest | None = None) -> Survey:
        check_choice("missing", self.missing, ("error", "drop", "indicator"))
        formulas, rows = self._formulas(), source.whole
        assert rows is not None
        left, named = formulas[""].left_columns, _named(self.known)
        if rows.y is None:
            require_target(formulas[""].response_columns(rows.table) or None, f"{self.owner}, without a left side,")
        for name in named:
            position(name, rows.table.names, "column")
        rows = rows._replace(beside={**vectors_of(self.known, rows.table, rows.beside), **(rows.beside or {})})
        sides = [dataclasses.replace(own, left=None) for own in formulas.values()]
        read = {column for side in sides for column in side.columns(rows.table, [*left, *named])}
        rows = _complete(rows, [*left, *read, *named]) if self.missing == "drop" else rows
        gaps = "indicator" if self.missing == "indicator" else "error"
        designs = {
            name: FormulaDesign.learn(own, rows.table, rows.weight, gaps, [*left, *named])
            for name, own in formulas.items()
        }
        response = require_target(responses.observed_response(designs[""], rows), self.owner)
        encoding = self._encoding(designs, response, rows)
        X = encoding.matrix(rows.table)
        first, known = X.shape[1] - len(encoding.layout.known), dict(encoding.known)
        for j, name in enumerate(known, first):
            if rows.beside and name in rows.beside:
                known[name], X[:, j] = (
                    ByPosition.of(rows.beside[name], encoding.marks(X, rows.table)),
                    rows.beside[name],
                )
        encoding = encoding.replace(known=known)
        data = _data(encoding, X, response, rows)
        return Survey(Digest(encoding, _scales(encoding, data), Fingerprint.of(encoding, data)), InMemory(data))

    def _formulas(self) -> dict[str, Formula]:
        if not isinstance(self.auxiliary, Mapping | None):
            raise invalid("auxiliary", "a dict of parameter to formula, such as {'sigma': '~ x'}", self.auxiliary)
        formulas, parameters = {"": parse(self.formula)}, RESPONSES[self.family].auxiliary
        for name, text in (self.auxiliary or {}).items():
            facts = {"cause": "invalid argument", "argument": "auxiliary", "name": name, "family": self.family}
            if name not in parameters:
                template = "{@family=} has no parameter {name!r} that takes a formula. It has {valid}."
                raise InputError(template, valid=listing(parameters) or "none", **facts)
            formulas[name] = own = parse(text, "auxiliary")
            if own.has_groups or own.left_columns not in ((), (name,)):
                template = "The formula of {name!r} takes population terms alone, such as '~ x', not {text!r}."
                raise InputError(template, text=text, **facts)
            if name in self.fixed:
                raise InputError("{name!r} has a formula, and is also fixed. Keep one.", **facts)
        return formulas

    def _encoding(self, designs: dict[str, FormulaDesign], response: responses.Observed, rows: Rows) -> FormulaEncoding:
        domain, classes = RESPONSES[self.family].domain, None
        responses.check_form(response, self.family, domain)
        responses.refuse_gaps(response, rows.table)
        if domain == "class":
            classes = responses.learn_levels(response, rows.table, self.family)
            if rows.y is not None:
                responses.warn_if_unsorted(classes)
        blank = ByPosition(np.empty(0), np.empty(0))
        known = {name: source if isinstance(source, str) else blank for name, source in self.known.items()}
        schema = _schema(designs.values(), rows.table)
        return FormulaEncoding(schema, classes, family=self.family, missing=self.missing, designs=designs, known=known)


def family_of(family: object, link: object) -> Response:
    check_choice("family", family, RESPONSES)
    own = RESPONSES[str(family)]
    if link is not None and link not in (links := list(dict.fromkeys([own.link, *own.links]))):
        template = "{argument} must be {valid} under {@family=}, not {value!r}."
        facts = {"valid": " or ".join(map(repr, links)), "family": family, "value": link}
        raise InputError(template, cause="invalid argument", argument="link", **facts)
    return own if link is None else own.with_link(str(link))


def read_rows(
    data: TableLike, y: VectorLike | None, sample_weight: VectorLike | None, known: Mapping[str, object]
) -> Rows:
    """With a ``y`` of two columns, and the known values by row, cut to the rows that have weight."""
    table, beside = Table(data), {}
    if np.shape(cast(ArrayLike, y))[1:] == (2,):
        y, failures = (y.iloc[:, 0], y.iloc[:, 1]) if isinstance(y, pd.DataFrame) else np.asarray(y).T
        beside["failures"] = np.asarray(failures)
        vector("y", beside["failures"], table)
    beside |= vectors_of(known, table, None)
    rows = Rows.of(data, y, sample_weight)
    counted = slice(None) if sample_weight is None else np.asarray(sample_weight, float) > 0
    return rows._replace(beside={name: values[counted] for name, values in beside.items()})


def vectors_of(known: Mapping[str, object], table: Table, read: Mapping[str, object] | None) -> dict[str, np.ndarray]:
    """The known values that come by position, and are not yet ``read``."""
    return {
        name: read_numbers(f"fixed[{name!r}]", vector(f"fixed[{name!r}]", values, table), table, _domain(name))
        for name, values in known.items()
        if not isinstance(values, str) and name not in (read or {})
    }


def _domain(parameter: str) -> str:
    return "share" if any(own.auxiliary.get(parameter) == "logit" for own in RESPONSES.values()) else "positive"


def _named(known: Mapping[str, object]) -> list[str]:
    return [source for source in known.values() if isinstance(source, str)]


def _column(table: Table, name: str) -> pd.Series:
    return table.column(list(map(str, table.names)).index(name))


def _data(encoding: FormulaEncoding, X: np.ndarray, response: responses.Observed | None, rows: Rows) -> Data:
    table, family, domain = rows.table, encoding.family, RESPONSES[encoding.family].domain
    if response is None:
        if encoding.has_trials:
            X[:, -1] = responses.trials_for_prediction(encoding.formula, table)
        return Data(X, None, rows.weight)
    responses.check_form(response, family, domain)
    responses.refuse_gaps(response, table)
    if encoding.classes is not None:
        return Data(X, encode_labels(response, encoding.classes, table, allow_missing=False), rows.weight)
    y, *failures = (responses.numbers_of(own, table, family, domain) for _, own in pd.DataFrame(response).items())
    if failures:
        X[:, -1] = y + failures[0]
    return Data(X, y, rows.weight)


def _scales(encoding: FormulaEncoding, data: Data) -> dict[str, Scales]:
    X, found = encoding.layout.unpacked(data.X), {}
    for linear, design in zip(encoding.layout.linear, encoding.designs.values(), strict=True):
        features, has_level = (
            np.asarray(linear.predictors(X).features),
            design.intercept or encoding.family == "ordinal",
        )
        found[linear.parameter] = Scales.of(features, data.weight, design.within, design.is_indicator, has_level)
    return found


def _complete(rows: Rows, columns: Iterable[Hashable]) -> Rows:
    wanted = set(map(str, columns))
    gaps = {name: rows.table.column(j).isna() for j, name in enumerate(rows.table.names) if str(name) in wanted}
    gaps |= {name: pd.isna(values) for name, values in (rows.beside or {}).items()}
    if rows.y is not None and not any(np.array_equal(own, rows.y.isna()) for own in gaps.values()):
        gaps["y"] = rows.y.isna()
    keep = ~np.any([np.zeros(len(rows.table), bool), *gaps.values()], axis=0)
    if keep.all():
        return rows
    facts = {"columns": listing(name for name, own in gaps.items() if own.any()), "total": len(keep)}
    if not keep.any():
        raise InputError(
            "Each of the {total:,} rows has a gap in {columns}, so none is left.", cause="empty table", **facts
        )
    template = "Left out {dropped:,} of {total:,} rows, which have a gap in {columns}."
    warn(Message(template, "dropped rows", dropped=int((~keep).sum()), **facts))
    (table := copy.copy(rows.table)).keep_rows(keep)
    beside = {name: values[keep] for name, values in (rows.beside or {}).items()}
    return Rows(table, None if rows.y is None else rows.y[keep], rows.weight[keep], beside)


def _schema(designs: Iterable[FormulaDesign], table: Table) -> Schema:
    """Of the columns that the right sides read; of all, where they have no names."""
    found: dict[Hashable, tuple[Hashable, ...] | None] = {}
    dtypes: dict[Hashable, str] = {}
    for design in designs:
        found = dict.fromkeys(design.columns) | found
        for schema in filter(None, (design.labels, design.schema)):
            found |= {schema.names[j]: levels for j, levels in schema.levels.items()}
            dtypes |= {schema.names[j]: dtype for j, dtype in schema.dtypes.items()}
        for group in design.groups:
            found |= dict(zip(group.columns, group.grouping.levels, strict=True))
    names = tuple(name for name in table.names if name in found or table.form != "frame")
    levels = {j: own for j, name in enumerate(names) if (own := found.get(name)) is not None}
    domains = [
        "category" if j in levels else "binary" if dtypes.get(name) == "bool" else "real"
        for j, name in enumerate(names)
    ]
    kinds = {j: dtypes[name] for j, name in enumerate(names) if name in dtypes}
    return Schema(names, np.array(domains, "U8"), levels, kinds, table.form)
