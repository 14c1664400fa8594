"""A table's columns in their roles: features, target, sequence, exposure and weight."""

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pgm.core.errors import InputError, about, listing, warn
from pgm.core.wording import sentences
from pgm.io.tables import Expected, Options, Sheet, as_text, expected_by, read_sheet, typed_frame
from pgm.models import Estimator, GraphicalModel, Regression, needs_target

from .flags import Reading
from .formulas import beside_the_terms, formula_frame
from .saved import Roles, Saved


@dataclasses.dataclass
class Rows:
    """Rows as a model takes them. Their index is their line in the file; each sequence's rows are together."""

    sheet: Sheet
    options: Options
    X: pd.DataFrame
    beside: dict[str, pd.Series]  # role to its column

    def __post_init__(self) -> None:
        if "sequence" in self.beside:
            order = np.argsort(pd.factorize(self.beside["sequence"])[0], kind="stable")
            self.X = self.X.iloc[order]
            self.beside = {role: column.iloc[order] for role, column in self.beside.items()}

    @property
    def y(self) -> pd.Series | None:
        return self.beside.get("target")

    @property
    def weight(self) -> pd.Series | None:
        return self.beside.get("weight")

    @property
    def keywords(self) -> dict[str, Any]:
        """``lengths`` and ``exposure``, where there are any."""
        keywords = {"exposure": self.beside["exposure"]} if "exposure" in self.beside else {}
        if "sequence" in self.beside:
            keywords["lengths"] = np.bincount(pd.factorize(self.beside["sequence"])[0])
        return keywords

    def copied(self, names: Iterable[str]) -> pd.DataFrame:
        """Columns as the file has them, in its order."""
        columns = {self.sheet.names[j]: as_text(self.sheet.columns[j]) for j in self.sheet.positions(names)}
        return pd.DataFrame(columns, self.sheet.columns[0].index)


def read_training(model: Estimator, path: Path, roles: Roles, reading: Reading, nodes: Expected) -> Rows:
    """``nodes`` has the states of a network that comes from a file, whose nodes are the only columns to read."""
    options = Options(**reading)
    with about(path):
        sheet = read_sheet(path, options)
        if needs_target(model) and roles.target is None:
            raise InputError(f"Name the column to predict with --target. The columns are {listing(sheet.names, 40)}.")
        places = _places(sheet, options, roles._replace(target=None) if isinstance(model, GraphicalModel) else roles)
        chosen = sheet.positions(options.columns) or _matching(sheet, nodes) or range(len(sheet.names))
        free = [j for j in chosen if j not in places.values()]
        if isinstance(model, Regression):
            X, doubts = formula_frame(model, sheet, options, free)
        else:
            X, doubts = typed_frame(sheet, options, nodes, free)
        if doubts:
            raise InputError(sentences(doubts.values()))
        numbers = () if is_classifier(model) else ("target",)
        return Rows(sheet, options, X, _beside(sheet, options, places, dict.fromkeys(numbers)))


def read_for(
    models: Sequence[Saved], path: Path, reading: Reading, labelled: bool = False, optional: Collection[Hashable] = ()
) -> Rows:
    """The columns of fitted models, each as it was in training; and their target, if ``labelled``."""
    first, roles = models[0], _shared_roles(models, labelled)
    expected: dict[Hashable, Sequence[Hashable] | None] = {}
    for saved in models:
        expected |= {name: own for name, own in expected_by(saved.model).items() if own or name not in expected}
    options = Options(**reading)
    with about(path):
        sheet = read_sheet(path, options)
        options = _with_remembered(options, first.reading, sheet)
        if "," in (marks := frozenset(mark for saved in models for mark in saved.reading.get("marks", ()))):
            sheet.training_marks = marks  # 3.750 was above a thousand in training, and may be here
        if roles.sequence and not sheet.matches(roles.sequence) and not labelled:
            if roles.sequence not in optional:
                warn(f"{path} has no column {roles.sequence!r}, so its rows are taken as one sequence.")
            roles = roles._replace(sequence=None)
        if roles.weight and not sheet.matches(roles.weight):
            warn(f"{path} has no column {roles.weight!r}, so each of its rows counts once.")
            roles = roles._replace(weight=None)
        places = _places(sheet, options, roles)
        for model in (saved.model for saved in models if isinstance(saved.model, Regression)):
            further = beside_the_terms(model, labelled)
            expected = {name: own for name, own in further.items() if labelled or sheet.matches(name)} | expected
        expected = {name: own for name, own in expected.items() if name not in optional or sheet.matches(name)}
        # One model's target may be a column of another's formula.
        taken = [j for role, j in places.items() if role != "target" or j not in _matching(sheet, expected)]
        X = _features(first.model, sheet, options, expected, taken)
        classes = [saved.model.classes_.tolist() for saved in models if is_classifier(saved.model)]
        return Rows(sheet, options, X, _beside(sheet, options, places, {"target": classes[0] if classes else None}))


def _shared_roles(models: Sequence[Saved], labelled: bool) -> Roles:
    names: dict[str, str] = {}
    wants_target = labelled and any(needs_target(saved.model) for saved in models)
    for saved in models:
        roles = saved.roles if wants_target and needs_target(saved.model) else saved.roles._replace(target=None)
        for role, name in (roles if labelled else roles._replace(weight=None)).named().items():
            if names.setdefault(role, name) != name:
                raise InputError(f"The {role} is {name!r} for {saved.path}, but {names[role]!r} for another model.")
    if wants_target and "target" not in names:
        raise InputError(f"{models[0].path} does not say which column it predicts. Name it with --target.")
    return Roles(**names)


def _with_remembered(options: Options, remembered: dict[str, Any], sheet: Sheet) -> Options:
    """What marked a gap in training still does, and so on. The layout belongs to each file."""
    return dataclasses.replace(
        options,
        gaps=[*options.gaps, *remembered.get("gaps", ())],
        not_gaps=[*options.not_gaps, *remembered.get("not_gaps", ())],
        numeric=[*options.numeric, *filter(sheet.matches, remembered.get("numeric", ()))],
        spellings=options.spellings or remembered.get("spellings"),
    )


def _features(model: Estimator, sheet: Sheet, options: Options, expected: Expected, taken: list[int]) -> pd.DataFrame:
    if not expected:  # a model of an intercept alone
        return pd.DataFrame(index=sheet.columns[0].index)
    taken = taken + sheet.positions(options.drop)
    free = [j for j in sheet.positions(options.columns) or range(len(sheet.names)) if j not in taken]
    names, used = [sheet.names[j] for j in free], [j for j in _matching(sheet, expected) if j in free]
    if not used and model._fitted.encoding.schema.form != "frame" and len(free) == len(expected):
        warn(f"The model was fitted without column names, so its columns are taken to be {listing(names)}, in order.")
        return typed_frame(sheet, options, dict(zip(names, expected.values(), strict=True)), free)[0]
    lacking = [name for name in expected if not set(sheet.matches(name)) & set(used)]
    if not used or (lacking and not isinstance(model, GraphicalModel)):
        raise InputError(f"The model needs the column {listing(lacking)}. The table has {listing(names, 40)}.")
    X = typed_frame(sheet, options, expected, used)[0]
    if lacking:  # a network then warns of columns that may be its absent nodes, misspelt
        X = X.reindex(columns=list(dict.fromkeys([*X, *(sheet.names[j] for j in free if j not in used)])))
    return X


def _matching(sheet: Sheet, names: Iterable[Hashable]) -> list[int]:
    return sorted({j for name in names for j in sheet.matches(name)})


def _places(sheet: Sheet, options: Options, roles: Roles) -> dict[str, int]:
    places: dict[str, int] = {}
    for role, name in roles.named().items():
        found = [j for j in sheet.matches(name) if j not in sheet.positions(options.drop)]
        if len(found) != 1:
            problem = "is the name of several columns" if found else "is no column, or it is dropped"
            remedy = f"Leave one out, as with --drop '#{found[-1] + 1}'" if found else f"Give --{role} another"
            raise InputError(f"The {role} {name!r} {problem}. {remedy}. The columns are {listing(sheet.names, 40)}.")
        if found[0] in places.values():
            raise InputError(f"Column {name!r} is given two roles. Give --{role} a column of its own.")
        places[role] = found[0]
    return places


def _beside(sheet: Sheet, options: Options, places: dict[str, int], known: Expected) -> dict[str, pd.Series]:
    """The column of each role. ``known`` has the levels of some roles, or ``None`` for numbers."""
    columns, known = {}, {"exposure": None, "weight": None, **known}
    for role, j in places.items():
        name = sheet.names[j]
        own = dataclasses.replace(options, categorical=[f"#{j + 1}"], numeric=()) if role == "sequence" else options
        expected: Expected = {name: known[role]} if role in known else {}
        columns[role] = typed_frame(sheet, own, expected, [j])[0][name]
    if "sequence" in columns and (gaps := columns["sequence"].isna()).any():
        raise InputError(f"Column {gaps.name!r} names the sequences, but is empty on line {gaps.idxmax()}. Fill it in.")
    return columns
