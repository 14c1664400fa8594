"""Data that contradict a structural zero of a Bayesian network."""

import itertools
from typing import Any

import numpy as np

from pgm.core.errors import InputError
from pgm.core.graphs import row_name
from pgm.core.schema import Schema
from pgm.core.tables import Table
from pgm.inference import GAP, TableSets, TooLargeError, codes_of, join_tables, logs_of, table_rows

from ..problem import Problem
from .estimator import GraphicalModel
from .network_solvers import concentration_of

_REMEDY = "Correct the row, or replace the 0 with a small probability."


def check_zeros(problem: Problem, X: np.ndarray, table: Table) -> None:
    """Refuse a row that the structural zeros rule out. ``X`` is the table, encoded."""
    model: Any = problem.model
    graph, allowed = model.graph, _allowed(model)
    if (possible := join_tables(allowed)).all():
        return
    codes, flat = codes_of(X), table_rows(graph).normalized(possible * 1.0)
    with TooLargeError.advising(GraphicalModel._if_too_large):
        impossible = TableSets(graph, logs_of(flat)[None], model.limit).log_joint(codes) == -np.inf
    if not impossible.any():
        return
    row, cause = codes[:, impossible.argmax()], "no way to fill its gaps has a probability above 0"
    for scope, own in itertools.compress(zip(graph.scopes, allowed, strict=True), row != GAP):
        at = tuple(row[list(scope)].tolist())
        if GAP not in at and not own[at]:
            cause = _cell(problem.encoding.schema, scope, at)
    where = table.row_name(int(impossible.argmax()))
    raise InputError(f"The data contradict a structural zero in {where}: {cause}. {_REMEDY}")


def check_counts(problem: Problem) -> None:
    """The same, once the rows are gone."""
    model: Any = problem.model
    tables = zip(model.scopes, _allowed(model), model.graph.split(problem.statistics.counts), strict=True)
    for scope, allowed, counts in tables:
        for at in np.argwhere(~allowed & (counts > 0))[:1].tolist():
            cause = _cell(problem.encoding.schema, scope, tuple(at))
            raise InputError(f"The data contradict a structural zero: {cause}. {_REMEDY}")


def _allowed(model: Any) -> list[np.ndarray]:
    stated = {site: model.fixed.get(site, concentration_of(model, site)) for site in model.sites}
    return [np.ones(model.priors[site].shape(), bool) if own is None else own > 0 for site, own in stated.items()]


def _cell(schema: Schema, scope: tuple[int, ...], at: tuple[int, ...]) -> str:
    *parents, node = (schema.names[j] for j in scope)
    states = {schema.names[j]: schema.levels[j] for j in scope}
    return f"{row_name(node, parents, states, at[:-1])} cannot be {states[node][at[-1]]!r}"
