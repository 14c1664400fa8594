"""``pgm fit``: read the table, say how, fit, save, and say what was found."""

import dataclasses
from pathlib import Path

import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.models import BaseTree, Estimator, GraphicalModel, LogisticRegression, PoissonRegression, Regression

from .building import Recipe
from .checking import write_report
from .data import Rows, read_training
from .flags import Reading
from .messages import show
from .outputs import check_outputs, write_csv
from .saved import Roles, save_model
from .values import name_among
from .vocabulary import in_flags

_MOST_LINES = 60


def run_fit(
    recipe: Recipe, data: Path, roles: Roles, reading: Reading, output: Path, report: Path | None, force: bool
) -> None:
    check_outputs([output, report, recipe.confidence], [data, recipe.beliefs, recipe.network], force)
    model = recipe.estimator()
    if isinstance(model, Regression):  # whose formula now holds it
        roles = roles._replace(target=None)
    roles.check(model)
    rows = read_training(model, data, roles, reading, recipe.nodes(model))
    roles = roles._replace(**{role: str(column.name) for role, column in rows.beside.items()})
    nodes = [*rows.X, *recipe.nodes(model)]
    if isinstance(model, GraphicalModel) and roles.target and name_among(roles.target, nodes) not in nodes:
        raise InputError(f"The target {roles.target!r} is no node. The columns are {listing(rows.X, 40)}.")
    show(_how_it_was_read(data, rows))
    recipe.complete(model, rows)
    model.fit(rows.X, rows.y, sample_weight=rows.weight, **rows.keywords)
    numeric = [rows.sheet.names[j] for j in rows.sheet.positions(rows.options.numeric)]
    save_model(model, roles, dataclasses.replace(rows.options, numeric=numeric), rows.sheet.marks_read, output)
    show(f"\n{_findings(model, recipe)}\n\nSaved {output}.")
    if (confidence := recipe.edge_confidence(model, rows)) is not None:
        write_csv(confidence, recipe.confidence)
    if report is not None:
        write_report(model, rows, report, recipe.seed, confidence)


def _how_it_was_read(path: Path, rows: Rows) -> str:
    sheet = rows.sheet
    columns = [(column, "") for _, column in rows.X.items()] + [(own, f"{role}: ") for role, own in rows.beside.items()]
    width = min(max(len(str(column.name)) for column, _ in columns), 40)
    lines = [f"  {column.name!s:{width}}  {role}{_described(column)}" for column, role in columns]
    read = {j for column, _ in columns for j in sheet.matches(column.name)}
    if left_out := [name for j, name in enumerate(sheet.names) if j not in read]:
        lines.append(f"  Left out: {listing(left_out, 40)}")
    header = f", below the header on line {sheet.header_line}" if (sheet.header_line or 0) > 1 else ""
    return "\n".join([f"Read {len(rows.X):,} rows of {path}{header}:", *lines])


def _described(column: pd.Series) -> str:
    values, n_gaps = column.dropna(), int(column.isna().sum())
    if values.empty:
        return "empty"
    if column.dtype.kind in "iuf":
        what = f"numbers from {values.min():.10g} to {values.max():.10g}"
    else:
        what = f"labels {listing(sorted(values.unique(), key=str), 6)}"
    return f"{what}; {n_gaps:,} missing" if n_gaps else what


def _findings(model: Estimator, recipe: Recipe) -> str:
    found = getattr(model, "diagnostics_", {})
    by = f" by {found['method'].upper()}" if "method" in found else ""
    verdict = "" if not found else ": converged" if model.converged_ else ": NOT converged"
    lines = [
        f"Fitted {type(model).__name__}{by}{verdict}.",
        *(in_flags(note, "fit") for note in found.get("notes", ())),
    ]
    if recipe.learn_structure:
        lines += ["Edges:", *(f"  {parent} -> {child}" for parent, child in model.edges)]
        if either := model.equivalence_class()[1]:
            lines += [f"The data alone do not tell the direction of {listing(f'{a} - {b}' for a, b in either)}."]
    if isinstance(model, Regression):
        tables = [own for own in (model.coefficients(), model.variance_components()) if len(own)]
        lines += [line for table in tables for line in ("", *_printed(table))]
        lines += [f"The event is {model.classes_.tolist()[1]!r}."] if model.family == "bernoulli" else []
        lines += ["Intervals hold 90%."]
    elif isinstance(model, BaseTree):
        lines += _cut_short(model.export_text(max_depth=4).splitlines())
    elif hasattr(model, "summary") and len(summary := model.summary()):
        lines += _printed(summary.drop(columns=["mcse_mean", "ess_tail"], errors="ignore"))
    return "\n".join(lines + _ratios(model))


def _ratios(model: Estimator) -> list[str]:
    """A regression's coefficients as factors, and of what: its summary does not say which class it models."""
    if isinstance(model, LogisticRegression):
        first, second, *more = (listing([label]) for label in model.classes_)
        what, table = f"the odds of {'each class' if more else second} against {first}", model.odds_ratios()
    elif isinstance(model, PoissonRegression):
        what, table = "the expected count", model.rate_ratios()
    else:
        return []
    interval = " (median and 90% interval)" if "low" in table else ""
    return [
        f"\nOne more unit, or a level against its column's first, multiplies {what} by{interval}:",
        *_printed(table),
    ]


def _printed(table: pd.DataFrame) -> list[str]:
    text = table.head(_MOST_LINES + 1).to_string(float_format="{:.4g}".format, index_names=False)
    return _cut_short(text.splitlines())


def _cut_short(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LINES + 1 else [*lines[: _MOST_LINES + 1], "... and more, as the report shows."]
