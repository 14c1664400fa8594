"""A regression's formula on the command line, and the columns of a table that it names."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.formula import Formula, parse
from pgm.core.wording import Message
from pgm.io.tables import Expected, Options, Sheet, typed_frame
from pgm.models import Estimator, Regression

from .values import label_among


class Terms(NamedTuple):
    """The flags that describe a regression."""

    formula: str | None
    family: str | None
    order: str | None
    target: str | None

    def arguments(self, settings: dict[str, Any]) -> dict[str, Any]:
        """With those of ``--set``. The target becomes the left side."""
        if twice := [name for name in ("formula", "family") if name in settings]:
            raise InputError(f"Give the {twice[0]} with --{twice[0]}.")
        if self.formula is None:
            raise InputError("A regression needs --formula, such as --formula 'y ~ x + (1 | group)'.")
        text = self.formula
        if parse(text).has_response == (self.target is not None):
            raise InputError("Name the response once: left of the formula's ~, or with --target.")
        if self.target is not None:
            text = f"{Formula.of_columns([self.target]).text.removeprefix('~ ')} ~ {text.strip().removeprefix('~')}"
        return settings | {"formula": text, "family": self.family or "gaussian"}

    def put_in_order(self, model: Estimator, X: pd.DataFrame) -> None:
        """Make the response an ordered category, in place."""
        if self.order is None:
            return
        if model.family not in ("ordinal", "bernoulli", "categorical"):
            raise InputError(f"--order is for a response of levels, which --family {model.family} has not.")
        name = parse(model.formula).left_columns[0]
        seen = X[name].dropna().unique().tolist()
        levels = [label_among(text.strip(), seen) for text in self.order.split(",")]
        if set(seen) - set(levels) or len(set(levels)) < len(levels):
            raise InputError(f"--order must list each level of {name!r} once. They are {listing(seen, 40)}.")
        X[name] = pd.Categorical(X[name].astype(object), levels, ordered=True)


def formula_frame(
    model: Regression, sheet: Sheet, options: Options, free: list[int]
) -> tuple[pd.DataFrame, dict[Hashable, Message]]:
    """The columns that the formulas name, as they spell them; and why any of them may be no predictor."""
    auxiliary = model.auxiliary.values() if isinstance(model.auxiliary, Mapping) else ()
    formulas = [parse(model.formula), *(parse(text, "auxiliary") for text in auxiliary)]
    expansions = [own.expanded(["."]) for own in formulas]
    named = [*formulas[0].left_columns, *(name for own in expansions for name in own.columns), *_known(model)]
    places = {j: name for name in named if name != "." for j in sheet.matches(name) if j in free}
    has_all = {*named} - {"."} <= {*places.values()}  # else the formula's refusal lists every column
    X, doubts = typed_frame(sheet, options, {}, free if "." in named or not has_all else sorted(places))
    X = X.rename(columns={sheet.names[j]: name for j, name in places.items()})
    meant = {sheet.names[j]: name in expansions[0].grouping_columns for j, name in places.items()}
    # Whoever names a column means it, though dates as text would become levels unasked.
    return X, {
        name: doubt
        for name, doubt in doubts.items()
        if has_all and (name not in meant or (doubt.cause == "dates" and not meant[name]))
    }


def beside_the_terms(model: Regression, labelled: bool) -> Expected:
    """The columns that a fitted model reads beside its predictors: its response or trials, and known values."""
    encoding = model._encoding
    left = encoding.formula.response_columns if labelled or encoding.has_trials else ()
    has_levels = encoding.classes is not None and left == (encoding.formula.response_name,)
    return dict.fromkeys(_known(model)) | dict.fromkeys(left, model.classes_.tolist() if has_levels else None)


def grouping_columns(model: Regression) -> list[Hashable]:
    return [column for group in model._encoding.formula.groups for column in group.columns]


def _known(model: Regression) -> list[str]:
    return [own for own in model._by_row().values() if isinstance(own, str)]
