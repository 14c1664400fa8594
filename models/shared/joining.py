"""Encodings of two sets of rows made into the one that a fit to all the rows would learn."""

import copy
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.beliefs import Prevalence, Proportions
from pgm.core.dates import TIME_KINDS
from pgm.core.errors import InputError, listing, plain, warn
from pgm.core.levels import sorted_levels
from pgm.core.schema import Schema, locate
from pgm.core.tables import Table
from pgm.core.targets import learn_classes

from .estimator import Encoding


class Places(NamedTuple):
    """Where the classes, columns and levels of one encoding stand in a wider one."""

    classes: np.ndarray
    columns: np.ndarray
    levels: dict[int, np.ndarray]  # by the column's old position

    @classmethod
    def of(cls, old: Encoding, new: Encoding) -> "Places":
        columns = _order(old.schema, new.schema)
        levels = {j: _positions(own, new.schema.levels.get(columns[j], ())) for j, own in old.schema.levels.items()}
        return cls(_positions(*(() if own.classes is None else own.classes for own in (old, new))), columns, levels)


def training_columns(table: Table, schema: Schema, owner: str) -> Table:
    """The columns of a later batch that the stream began with, in their order and under their names."""
    order, chosen = schema.match(table, owner), copy.copy(table)
    if not np.array_equal(order, np.arange(len(table.names))):
        chosen.values = pd.DataFrame(table.values).iloc[:, order]
    chosen.names = schema.names
    return chosen


def joined(first: Encoding, second: Encoding, undecided: Sequence[np.ndarray]) -> Encoding:
    """In the first's order of columns. A column that is ``undecided`` on one side takes its type from the other."""
    mine, theirs = first.schema, second.schema
    if mine.names != theirs.names and (odd := set(mine.names) ^ set(theirs.names)):
        shown = [name for name in (*mine.names, *theirs.names) if name in odd]
        raise InputError(f"The two sets of rows differ in their columns: only one has {listing(shown)}.")
    order = _order(mine, theirs)
    adopted, decided = undecided[0] & ~undecided[1][order], ~undecided[0] & ~undecided[1][order]
    kinds = _kinds(first), _kinds(second)[order]
    for j in np.flatnonzero(decided & (kinds[0] != kinds[1]))[:1]:
        raise InputError(
            "Column {column!r} is {before} in the earlier rows and {after} in the later. Give it one type in all of "
            "them.",
            cause="two types",
            column=mine.names[j],
            before=str(kinds[0][j]),
            after=str(kinds[1][j]),
        )
    back = np.argsort(order).tolist()
    other_levels, other_dtypes = ({back[j]: v for j, v in own.items()} for own in (theirs.levels, theirs.dtypes))
    schema = mine.replace(domains=np.where(adopted, theirs.domains[order], mine.domains))
    schema = schema.replace(dtypes=other_dtypes | mine.dtypes)
    for j, levels in other_levels.items():
        if j in mine.levels or adopted[j]:
            schema = with_levels(schema, j, levels, j in other_dtypes, j in mine.dtypes)
    families = None if first.families is None else np.where(adopted, second.families[order], first.families)  # type: ignore[index]
    classes = None if first.classes is None else with_classes(first.classes, second.classes)  # type: ignore[arg-type]
    return Encoding(schema, classes, families=families, declared=first.declared)


def with_classes(classes: np.ndarray, labels: Iterable[Any]) -> np.ndarray:
    known = set(map(plain, classes))
    if not (new := [label for label in map(plain, labels) if label not in known]):
        return classes
    merged = learn_classes(pd.Series([*map(plain, classes), *new], dtype=object), least=0)
    narrow = isinstance(labels, np.ndarray) and labels.dtype == classes.dtype
    return merged.astype(classes.dtype) if narrow else merged


def with_levels(schema: Schema, j: int, levels: Sequence[Any], declared: bool = False, own: bool = False) -> Schema:
    """With more levels in one column. They are sorted, unless one side has ``declared`` the order of all."""
    known, dtypes = schema.levels.get(j, ()), schema.dtypes
    merged = tuple(dict.fromkeys((*known, *levels)))
    if declared and len(levels) == len(merged) and not (own and len(known) == len(merged)):
        merged = tuple(levels)
    elif len(merged) > len(known):
        merged = sorted_levels(merged)
        dtypes = dtypes | {j: "category"} if dtypes.get(j) == "ordered" else dtypes
    if schema.domains[j] == "binary" and len(merged) > 2:
        template = "Column {column!r} must be binary, but has {levels}."
        raise InputError(template, cause="not binary", column=schema.names[j], levels=listing(merged))
    return schema.replace(levels=schema.levels | {j: merged}, dtypes=dtypes)


def read_classes(classes: Any) -> np.ndarray:
    """The argument ``classes`` of ``partial_fit``, sorted. A missing label among them is no class."""
    if np.ndim(classes) != 1 and not isinstance(classes, set):
        raise InputError(f"classes must be a list of labels, not {classes!r}.")
    return learn_classes(pd.Series(list(classes), dtype=object).dropna().infer_objects(), least=0)


def declared_classes(seen: np.ndarray, classes: Any) -> np.ndarray:
    """``classes`` of ``partial_fit``, which must hold every label so far."""
    declared = read_classes(classes)
    if strays := [label for label in seen if plain(label) not in set(map(plain, declared))]:
        raise InputError(f"classes is {listing(declared)}, without the label {listing(strays)}. List every class.")
    return with_classes(declared, seen)


def with_declared_classes(encoding: Encoding, classes: Any) -> Encoding:
    assert encoding.classes is not None
    return encoding.replace(classes=declared_classes(encoding.classes, classes))


def with_believed_classes(encoding: Encoding, beliefs: Sequence[Any]) -> Encoding:
    """A class that a belief names exists before its first row."""
    assert encoding.classes is not None
    classes = encoding.classes
    for belief in beliefs:
        if isinstance(belief, Prevalence):
            classes = with_classes(classes, belief.proportions)
    for belief in beliefs:
        if not isinstance(belief, Prevalence) and pd.api.types.is_scalar(belief.given) and belief.given is not None:
            known, classes = classes, with_classes(classes, [belief.given])
            if len(classes) > len(known):
                warn(
                    f"{belief} names a class that no row has had yet, which is added. Correct it if it is misspelt, "
                    "or else list it in partial_fit's classes."
                )
    return encoding.replace(classes=classes)


def with_believed_levels(encoding: Encoding, beliefs: Sequence[Any], undecided: np.ndarray) -> Encoding:
    """The same for the levels of naive Bayes. A misspelt one shows when the true level arrives, and is not listed."""
    schema, families = encoding.schema, np.array(encoding.families, dtype=object)
    for belief in beliefs:
        if not isinstance(belief, Proportions):
            continue
        (j,), levels = locate([belief.column], schema.names), tuple(map(plain, belief.proportions))
        if undecided[j] and families[j] == "gaussian":
            is_bool = all(isinstance(level, bool) for level in levels)
            families[j], domain = ("bernoulli", "binary") if is_bool else ("categorical", "category")
            domains = np.where(np.arange(len(families)) == j, domain, schema.domains)
            schema = schema.replace(domains=domains, dtypes=schema.dtypes | ({j: "bool"} if is_bool else {}))
        is_text = families[j] == "bernoulli" and undecided[j] and not isinstance(levels[0], numbers.Real)
        if j not in schema.dtypes and (j in schema.levels or families[j] == "categorical" or is_text):
            schema = with_levels(schema, j, levels)
    return encoding.replace(schema=schema, families=families.astype(str))


def _kinds(encoding: Encoding) -> np.ndarray:
    """What each column is, in words."""
    schema = encoding.schema
    kinds = (schema.domains if encoding.families is None else encoding.families).astype(object)
    for j in schema.levels:
        kinds[j] += " with named levels" * bool(schema.domains[j] == "binary")
    for j, dtype in schema.dtypes.items():
        kinds[j] = TIME_KINDS[dtype][0] if dtype in TIME_KINDS else kinds[j]
    return kinds


def _order(first: Schema, second: Schema) -> np.ndarray:
    """For each column of the first, its position in the second."""
    return np.arange(len(first.names)) if first.names == second.names else _positions(first.names, second.names)


def _positions(values: Iterable[Any], among: Iterable[Any]) -> np.ndarray:
    found = {plain(value): i for i, value in enumerate(among)}
    return np.array([found[plain(value)] for value in values], int)
