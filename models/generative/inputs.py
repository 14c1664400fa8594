"""The columns that a grouped model is given rather than models: its predictors and covariates."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from pgm.core.arguments import invalid
from pgm.core.errors import InputError, collecting_warnings
from pgm.core.formula import Formula, FormulaDesign, parse
from pgm.core.schema import locate
from pgm.core.sources import Rows
from pgm.core.tables import Matrix, Table, dense
from pgm.core.wording import Message

from ..shared.estimator import Encoding
from ..shared.joining import training_columns

TermsLike: TypeAlias = str | Sequence[Hashable] | None

GIVEN = "(given)"  # in the place of the family of such a column
_GAP_ADVICE = Message("Predictors and covariates are not modelled, so they must be known. Fill it, or drop the row.")


def learn_inputs(argument: str, terms: TermsLike, rows: Rows, families: object) -> FormulaDesign | None:
    """From a formula's right side or a list of columns. ``.`` is every column that ``families`` does not name."""
    if (formula := _formula(argument, terms, rows.table)) is None:
        return None
    modelled = list(families) if isinstance(families, Mapping) else []
    for column in formula.columns(rows.table, modelled):
        if column in modelled:
            raise InputError(
                "Column {column!r} is named twice, in {@families} and in {argument}. A column is either modelled or "
                "given: keep one.",
                cause="column named twice",
                column=column,
                argument=argument,
            )
        _refuse_gaps(rows.table, column)
    design = FormulaDesign.learn(formula, rows.table, rows.weight, exclude=modelled)
    if design.has_offset or not design.intercept:
        template = (
            "{argument} takes no offset, and always has an intercept. Fix the intercept with {@fixed} if it is known."
        )
        raise InputError(template, cause="invalid argument", argument=argument)
    return design if design.columns else None


def with_inputs(encoding: Encoding, X: Matrix, table: Table, owner: str) -> Matrix:
    """Rows that the schema has encoded, with the terms of the predictors and covariates after their columns."""
    if not (designs := [design for design in (encoding.predictors, encoding.covariates) if design is not None]):
        return X
    with collecting_warnings():  # the schema has given them
        table = training_columns(table, encoding.schema, owner)
        return np.hstack([dense(X), *(design.apply(table, _GAP_ADVICE).features for design in designs)])


def _formula(argument: str, terms: TermsLike, table: Table) -> Formula | None:
    if terms is None:
        return None
    if isinstance(terms, str):
        formula = parse(terms, argument)
        if formula.has_response or formula.has_groups:
            raise invalid(argument, "the right side of a formula, without group terms, such as '~ age + sex'", terms)
        return formula
    if not isinstance(terms, list | tuple | pd.Index | np.ndarray) or not all(
        isinstance(own, Hashable) for own in terms
    ):
        raise invalid(argument, "the right side of a formula, or a list of columns", terms)
    places = locate(terms, table.names)
    for i, j in enumerate(places):
        if j in places[:i]:
            template = "Column {column!r} is named twice in {argument}. Keep one."
            raise InputError(template, cause="column named twice", column=table.names[j], argument=argument)
    return Formula.of_columns(table.names[j] for j in places)


def _refuse_gaps(table: Table, column: Hashable) -> None:
    for row in np.flatnonzero(table.column(*locate([column], table.names)).isna())[:1]:
        raise InputError(
            "Column {column!r} has a missing value (NaN) in {row}. {advice}",
            cause="missing value",
            column=column,
            row=table.row_name(row),
            advice=_GAP_ADVICE,
        )
