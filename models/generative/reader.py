"""Reading a table for a grouped model: a family for each column, and the statistics of each class."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError, listing
from pgm.core.family import Family as Declaration
from pgm.core.precision import detached
from pgm.core.schema import Schema, locate
from pgm.core.sources import Rows
from pgm.core.tables import Matrix, Table, dense
from pgm.core.targets import UNLABELLED, check_classes, encode_labels, learn_classes, require_target
from pgm.core.wording import Message
from pgm.inference import FAMILIES, Categorical, Data, Declared, Family, GapTotals, Gaussian, Multinomial, Part, Scatter

from ..shared.design import densified
from ..shared.estimator import Encoding
from ..shared.fitted import Stated
from ..shared.joining import (
    Places,
    training_columns,
    with_believed_classes,
    with_believed_levels,
    with_declared_classes,
)
from ..shared.readers import Digest, SummingReader
from ..shared.streaming import is_same
from .inputs import GIVEN, TermsLike, learn_inputs, with_inputs
from .statistics import ExpectedScatter, GroupStatistics, multinomial_of

FamilyLike: TypeAlias = str | Declaration
Families: TypeAlias = FamilyLike | Mapping[Hashable, FamilyLike] | None


class ColumnReader(SummingReader):
    """For rows that have no labels. ``gaussian`` is the family that the Gaussian columns have together."""

    families: Families
    gaussian: Gaussian
    classes: Any = None  # the groups, or what ``partial_fit`` was told of them
    predictors: TermsLike = None
    covariates: TermsLike = None

    def columns(self, rows: Rows, past: Digest | None, is_whole: bool) -> Encoding:
        """A stream keeps the levels of its first batch."""
        if past is None:
            arguments = {"predictors": self.predictors, "covariates": self.covariates}
            designs = {name: learn_inputs(name, terms, rows, self.families) for name, terms in arguments.items()}
            given = {column for design in designs.values() if design for column in design.columns}
            return self._encoding(rows.table, {}, self.classes, given).replace(**designs)
        schema, families = past.encoding.schema, past.encoding.families
        if families is not None and not np.array_equal(self._names(schema), families):
            template = "{argument} has changed since the last batch. Call fit."
            raise InputError(template, cause="different arguments", argument="families")
        return past.encoding

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        X = self._matrix(encoding, rows.table)
        return Data(densified(X), np.full(X.shape[0], UNLABELLED, np.int32), rows.weight)

    def collect(self, encoding: Encoding, data: Data) -> GroupStatistics:
        return self._collected(encoding, data, np.zeros(len(data.weight), int), 1)

    def incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        return np.ones(len(data.weight), bool)

    def merge(self, earlier: Digest, later: Digest) -> Digest:
        _check_one_spelling(earlier.encoding.schema, later.encoding.schema)
        return super().merge(earlier, later)

    def widened(self, statistics: GroupStatistics | ExpectedScatter, old: Encoding, new: Encoding) -> object:
        places = Places.of(old, new)._replace(classes=np.empty(0, int))
        return statistics.widened(self.parts(old), self.parts(new), places, 0)

    def undecided(self, digest: Digest) -> np.ndarray:
        schema = digest.encoding.schema
        undecided = np.full(len(schema.names), digest.encoding.families is not None)
        for part, own in zip(self.parts(digest.encoding), digest.statistics.parts, strict=True):
            undecided[part.columns] &= ~part.family.moments(own).count.any(0)
        undecided[[*schema.dtypes, *(j for j, levels in schema.levels.items() if levels)]] = False
        return undecided

    def parts(self, encoding: Encoding) -> list[Part]:
        """One for each family, but for each categorical column."""
        schema, parts = encoding.schema, []
        names = np.full(len(schema.names), "gaussian") if encoding.families is None else encoding.families
        declared = {own.name: own for own in encoding.declared}
        for name in FAMILIES | declared:
            columns = np.flatnonzero(names == name)
            if name == "categorical" and name not in declared:
                sizes = {j: len(schema.levels[j]) for j in columns.tolist() if schema.levels[j]}
                parts += [Part(Categorical(n), np.array([j]), (f"probs_{schema.names[j]}",)) for j, n in sizes.items()]
            elif len(columns):
                made: dict[str, Family] = {
                    "gaussian": self.gaussian,
                    "multinomial": Multinomial(len(columns)),
                    **declared,
                }
                family = made.get(name) or FAMILIES[name]()
                parts.append(Part(family, columns, tuple(map(family.site, family.parameters))))
        found = [self.regressors(encoding, part.columns, part.family) for part in parts]
        alone = {j for j, levels in encoding.schema.levels.items() if len(levels) < 2}  # with no odds to explain
        return [
            p.replace(predictors=at, terms=terms) if terms and not alone.issuperset(p.columns.tolist()) else p
            for p, (at, terms) in zip(parts, found, strict=True)
        ]

    def regressors(
        self, encoding: Encoding, columns: np.ndarray, family: Family[Any]
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        """The positions of the predictors of a family's columns, shape (columns, terms), and their names."""
        names = () if encoding.predictors is None else encoding.predictors.names
        return np.tile(encoding.inputs("predictors"), (len(columns), 1)), names

    def _encoding(
        self, table: Table, known: dict[Hashable, str], classes: np.ndarray | None, given: Collection[Hashable] = ()
    ) -> Encoding:
        """Earlier rows have settled the ``known`` domains. The ``given`` columns are not modelled."""
        declared: dict[str, Declared] = {}
        if given and len(given) == len(table.names):
            raise InputError(
                Message("Every column is among the {@predictors} or {@covariates}, so none is left to model.")
            )
        if self.families is not None and not isinstance(self.families, Mapping):
            domain = _domain("families", self.families, declared)
            schema = Schema.learn(
                table, {name: domain for name in table.names if name not in given} if given else domain
            )
        else:
            chosen = self.families or {}
            domains = {column: _domain(f"families[{column!r}]", own, declared) for column, own in chosen.items()}
            schema = Schema.learn(table, known | domains)
            by_name = Counter(own.name for own in chosen.values() if isinstance(own, Declaration))
            for name in declared.keys() & FAMILIES.keys():
                if (self._names(schema) == name).sum() > by_name[name]:
                    raise _name_taken(name)
        names = self._names(schema)
        if given:
            names = np.where([name in given for name in schema.names], GIVEN, names)
        return Encoding(schema, classes, families=names, declared=tuple(declared.values()))

    def _names(self, schema: Schema) -> np.ndarray:
        """Of each column's family."""
        if self.families is not None and not isinstance(self.families, Mapping):
            return np.full(len(schema.names), getattr(self.families, "name", self.families))
        by_type = [schema.domains == "binary", schema.domains == "category"]
        names, chosen = np.select(by_type, ["bernoulli", "categorical"], "gaussian").astype(object), self.families or {}
        names[locate(chosen, schema.names)] = [getattr(own, "name", own) for own in chosen.values()]
        return names.astype(str)

    def _matrix(self, encoding: Encoding, table: Table, unseen: str = "warn") -> Matrix:
        X = encoding.schema.encode(table, owner=self.owner, unseen=unseen)
        for family in encoding.declared:
            columns = np.flatnonzero(encoding.families == family.name)
            outside, valid = family.outside(x := dense(X[:, columns]))
            for row, j in np.argwhere(outside)[:1]:
                raise InputError(
                    "Column {column!r} holds {value:.15g} in {row}, where the family {family!r} has no density. It "
                    "takes {valid}.",
                    cause="out of range",
                    column=encoding.schema.names[columns[j]],
                    value=x[row, j],
                    row=table.row_name(row),
                    family=family.name,
                    valid=valid,
                )
        return with_inputs(encoding, X, table, self.owner)

    def _collected(self, encoding: Encoding, data: Data, groups: np.ndarray, n_groups: int) -> GroupStatistics:
        parts = self.parts(encoding)
        collected = tuple(part.collect(data.X, groups, data.weight, n_groups) for part in parts)
        found = GroupStatistics(np.bincount(groups, data.weight, n_groups), collected)
        if not found.has_partial_counts:
            return found
        return found.replace(gaps=GapTotals.of(multinomial_of(parts).read(data.X), groups, data.weight, n_groups))


class ClassReader(ColumnReader):
    """For rows of which some or all have a label. A stream may meet new classes and levels in any batch."""

    stated: Stated | None = None  # in a stream, whose beliefs may name classes and levels before their first row

    def columns(self, rows: Rows, past: Digest | None, is_whole: bool) -> Encoding:
        classes, table, known = learn_classes(require_target(rows.y, self.owner), 2 * is_whole), rows.table, {}
        if past is not None:  # a batch may hold as plain numbers what an earlier one held as booleans or categories
            schema = past.encoding.schema
            table = training_columns(table, schema, self.owner)
            known = {schema.names[j]: schema.domains[j] for j in schema.dtypes}
        encoding = self._encoding(table, known, classes)
        return encoding.replace(families=None) if self.gaussian.joint else encoding

    def encode(self, encoding: Encoding, rows: Rows) -> Data:
        assert encoding.classes is not None
        labels = None if rows.y is None else encode_labels(rows.y, encoding.classes, rows.table, allow_missing=True)
        X = self._matrix(encoding, rows.table)
        return Data(densified(X) if self.gaussian.joint else X, labels, rows.weight)

    def collect(self, encoding: Encoding, data: Data) -> GroupStatistics:
        size = encoding.n_classes
        found = self._collected(encoding, data, groups := np.where(data.y == UNLABELLED, size, data.y), size + 1)
        if not self.gaussian.joint:
            return found
        with np.errstate(over="ignore", invalid="ignore"):  # the priors refuse what overflowed
            # One group more than is kept, as a block may have no class.
            scatter = Scatter.of(data.X, groups, data.weight * ~self.incomplete(encoding, data), size + 1)
        return found.replace(scatter=scatter.first(size))

    def incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        has_gaps = self.gaussian.joint and np.isnan(data.X @ np.zeros(data.X.shape[1]))
        return (data.y == UNLABELLED) | has_gaps

    def widened(self, statistics: GroupStatistics | ExpectedScatter, old: Encoding, new: Encoding) -> object:
        return statistics.widened(self.parts(old), self.parts(new), Places.of(old, new), new.n_classes)

    def settled(self, digest: Digest) -> None:
        check_classes(np.asarray(digest.encoding.classes))

    def announced(self, digest: Digest) -> Encoding:
        assert self.stated is not None
        beliefs, priors, fixed, _ = self.stated
        if self.classes is None:
            encoding = with_believed_classes(digest.encoding, beliefs)
        else:
            encoding = with_declared_classes(digest.encoding, self.classes)
        # EM would share unlabelled rows evenly among classes that nothing tells apart, and that would last.
        told_apart = (priors | fixed).keys() - {"class_prob"} or any(
            getattr(own, "given", None) is not None for own in beliefs
        )
        if not digest.encoding.n_classes and not (told_apart and encoding.n_classes):
            raise InputError("Every label of the first batch is missing. Start the stream with some labelled rows.")
        return (
            encoding if encoding.families is None else with_believed_levels(encoding, beliefs, self.undecided(digest))
        )


def _domain(argument: str, family: object, declared: dict[str, Declared]) -> str:
    """That of a family. A user's own is added to ``declared``."""
    if isinstance(family, Declaration):
        if family.name not in declared:
            declared[family.name] = Declared.of(family)
        elif not is_same(declared[family.name].declaration, detached(family)):
            raise _name_taken(family.name)
        return declared[family.name].domain
    check_choice(argument, family, FAMILIES)
    return FAMILIES[str(family)].domain


def _name_taken(name: str) -> InputError:
    return InputError(f"Two different families are called {name!r}. Give each pgm.Family a name= of its own.")


def _check_one_spelling(first: Schema, second: Schema) -> None:
    """A file that is read in chunks gives 1 in some and "1" in those that also hold a word. They are one level."""
    for mine, theirs in ((first, second), (second, first)):
        others = {theirs.names[j]: levels for j, levels in theirs.levels.items()}
        for j, levels in mine.levels.items():
            if not (numbers := [level for level in levels if not isinstance(level, str)]):
                continue
            only_theirs = set(others.get(mine.names[j], ())).difference(levels)
            for level in numbers:
                if twins := only_theirs & {str(level), str(level).removesuffix(".0")}:
                    raise InputError(
                        f"Column {mine.names[j]!r} has the level {level!r} in some rows and the text {listing(twins)} "
                        "in others. Give it one type in all of them."
                    )
