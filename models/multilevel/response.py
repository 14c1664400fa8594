"""Reading the response: the formula's left side or ``y``, within the range of its family."""

import copy
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing, plain, too_large, warn
from pgm.core.formula import FormulaDesign
from pgm.core.schema import DOMAINS, as_number
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import learn_classes
from pgm.core.wording import Message

Observed: TypeAlias = pd.Series | pd.DataFrame  # a frame has successes and failures

_RANGES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    **DOMAINS,
    "real": ("a finite number", np.isnan),
    "proportion": DOMAINS["share"],
    "successes": DOMAINS["count"],
}


def has_columns(table: Table, columns: tuple[str, ...]) -> bool:
    return bool(columns) and set(columns) <= set(map(str, table.names))


def observed_response(design: FormulaDesign, rows: Rows) -> Observed | None:
    """The left side, or ``y`` where there is none or the table lacks its one column."""
    given: Observed | None = None if rows.y is None else rows.y.rename("y")
    if rows.beside and "failures" in rows.beside and rows.y is not None:
        given = pd.DataFrame({"successes": rows.y.to_numpy(), "failures": rows.beside["failures"]})
    is_whole_side = design.response_columns in ((), (design.response_name,)) or isinstance(given, pd.DataFrame)
    if not has_columns(rows.table, design.response_columns) and (given is None or is_whole_side):
        return given
    left = design.response(rows.table)
    assert left is not None
    if given is not None:
        _check_agreement(left, given, rows.table)
    return left


def _check_agreement(left: Observed, given: Observed, table: Table) -> None:
    for (name, own), (_, other) in zip(pd.DataFrame(left).items(), pd.DataFrame(given).items(), strict=False):
        mine, theirs = (side.to_numpy(object, na_value=None) for side in (own, other))
        differ = mine != theirs
        if own.dtype.kind == "f" and other.dtype.kind in "iuf":
            differ = ~np.isclose(mine.astype(float), theirs.astype(float), rtol=1e-6, atol=0, equal_nan=True)
        # scikit-learn's cross_val_predict passes each label as its rank.
        if differ.any() and not np.array_equal(pd.factorize(mine, sort=True)[0], theirs):
            row = int(differ.argmax())
            raise InputError(
                "{@y} is {given!r} in {row}, where the formula's left side, {column}, is {value!r}. They must agree, "
                "so leave one out.",
                cause="two responses",
                argument="y",
                column=name,
                row=table.row_name(row),
                given=theirs[row],
                value=mine[row],
            )


def refuse_gaps(response: Observed, table: Table) -> None:
    for name, values in pd.DataFrame(response).items():
        for row in np.flatnonzero(values.isna())[:1]:
            raise InputError(
                "The response {column!r} has a missing value (NaN) in {row}. Use {@missing='drop'} to leave such rows "
                "out.",
                cause="missing value",
                column=name,
                row=table.row_name(int(row)),
            )


def numbers_of(values: pd.Series, table: Table, family: str, domain: str) -> np.ndarray:
    numbers = values.to_numpy(float) if values.dtype.kind in "biuf" else np.array([*map(as_number, values)], float)
    wanted, breaks = _RANGES[domain]
    for row in np.flatnonzero(~np.isfinite(numbers) | breaks(numbers))[:1]:
        raise InputError(
            "The response {column!r} is {value!r} in {row}, but under {@family=} it must be {wanted}.",
            cause="out of range",
            column=values.name,
            value=values.iloc[row],
            row=table.row_name(int(row)),
            family=family,
            wanted=wanted,
        )
    if np.abs(numbers).max() > 1e150:
        raise too_large(f"the response {values.name!r}")
    return np.array(numbers)


def check_form(response: Observed, family: str, domain: str) -> None:
    if isinstance(response, pd.DataFrame) and domain != "successes":
        template = "A response of successes and failures needs {@family='binomial'}, not {family!r}."
        raise InputError(template, cause="wrong response", argument="family", family=family)
    if isinstance(response, pd.Series) and domain == "successes":
        template = (
            "{@family='binomial'} takes two columns, as in cbind(successes, failures) ~ x. For one outcome a row, use "
            "{@family='bernoulli'}."
        )
        raise InputError(template, cause="wrong response", argument="family", column=response.name)


def learn_levels(values: pd.Series, table: Table, family: str) -> np.ndarray:
    """In a category's order, or else sorted."""
    facts = {"column": values.name, "family": family}
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    if values.dtype.kind == "f":
        for row in np.flatnonzero(values % 1 != 0)[:1]:
            template = "The response {column!r} is {value!r} in {row}, but under {@family=} it must be a level."
            raise InputError(template, cause="out of range", value=values.iloc[row], row=table.row_name(row), **facts)
    levels = learn_classes(values.astype(object) if is_category else values, least=0)
    if is_category:
        declared, seen = list(map(plain, values.cat.categories)), {plain(level): k for k, level in enumerate(levels)}
        levels = levels[[seen[level] for level in declared if level in seen]]
        if len(declared) > len(levels) > 1:
            template = "The response {column!r} has no rows of the level {unused}, which the model so leaves out."
            warn(Message(template, "unused level", unused=listing(k for k in declared if k not in seen), **facts))
    if len(levels) < 2:
        template = "The response {column!r} has only one class ({levels}), but {@family=} needs at least two."
        raise InputError(template, cause="too few classes", levels=listing(levels), **facts)
    if family == "bernoulli" and len(levels) > 2:
        raise InputError(
            "The response {column!r} has the levels {levels}, but under {@family=} it must have two. The rarest is in "
            "{row}. For more, use {@family='categorical'} or 'ordinal'.",
            cause="out of range",
            levels=listing(levels),
            row=table.row_name(int(np.argmax(values == values.astype(object).value_counts().idxmin()))),
            **facts,
        )
    if family == "ordinal" and levels.dtype.kind not in "biuf" and not (is_category and values.cat.ordered):
        raise InputError(
            "The levels of the response {column!r} have no order: {levels}. Under {@family=} it must hold integers, "
            "or be a pandas.Categorical with its levels listed and ordered=True.",
            cause="no order",
            levels=listing(levels),
            **facts,
        )
    return levels


def warn_if_unsorted(classes: np.ndarray) -> None:
    """For a response that came as ``y``, which scikit-learn's tools also read."""
    if classes.tolist() != sorted(classes.tolist()):
        template = (
            "classes_ and predict_proba follow the category's order, {classes}, but scikit-learn's scores of "
            "probabilities assume sorted labels. For those, give the response as its codes: y.cat.codes."
        )
        warn(Message(template, "class order", argument="y", classes=listing(classes)))


def trials_for_prediction(design: FormulaDesign, table: Table) -> np.ndarray:
    """Successes plus failures, which may be known though they are not, as in ``cbind(ill, size - ill)``."""
    own = {
        str(name): table.column(j).to_numpy()
        for j, name in enumerate(table.names)
        if str(name) in design.response_columns
    }

    def total(stand_in: float) -> np.ndarray:
        filled = copy.copy(table)
        frame = pd.DataFrame(own, table.index, list(design.response_columns)).fillna(stand_in).infer_objects()
        filled.values, filled.names = frame, design.response_columns
        return np.asarray(design.response(filled), float).sum(1)

    if own:
        trials = total(0.0)
        if (known := np.isclose(trials, total(1.0), rtol=1e-12)).all():
            return numbers_of(pd.Series(trials, name="successes + failures"), table, "binomial", "count")
        if known.any():
            template = "The number of trials is unknown in {row}, where {columns} has a gap."
            columns, row = listing(design.response_columns), table.row_name(int(known.argmin()))
            raise InputError(template, cause="missing value", columns=columns, row=row)
    template = (
        "The table does not give the number of trials, so each row counts as one trial, and its mean is a probability. "
        "predict_proba gives that for any table."
    )
    warn(Message(template, "unknown trials"))
    return np.ones(len(table))
