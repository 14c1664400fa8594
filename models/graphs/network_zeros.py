"""Data that contradict a structural zero of a Bayesian network."""

import itertools

import numpy as np

from pgm.core.errors import InputError
from pgm.core.graphs import row_name
from pgm.core.schema import Schema
from pgm.core.sources import Batch
from pgm.inference import GAP, codes_of

from ..shared.definition import Problem
from .definition import GraphDefinition
from .network_solvers import Nodes

_REMEDY = "Correct the row, or replace the 0 with a small probability."


def check_zeros(problem: Problem[GraphDefinition]) -> None:
    """Refuse a row that the zeros rule out: by its name while it is at hand, and otherwise by its count."""
    model, schema, nodes = problem.model, problem.encoding.schema, Nodes(problem.model, problem.statistics)
    allowed = {site: np.asarray(model.fixed.get(site, prior)) > 0 for site, prior in nodes.priors.items()}
    if all(own.all() for own in allowed.values()):
        return
    if isinstance(problem.source, Batch):  # encoded anew, as forgetting may have erased some rows
        codes = codes_of(problem.reader.encode(problem.encoding, problem.source.block).X)
        uniform = model.sets({site: (own / own.sum(-1, keepdims=True))[None] for site, own in allowed.items()})
        for i in np.flatnonzero(uniform.log_joint(codes) == -np.inf)[:1].tolist():
            fault, column = "no way to fill its gaps has a probability above 0", None
            for site, scope in itertools.compress(model.site_scopes.items(), codes[:, i] != GAP):
                if GAP not in (at := tuple(codes[list(scope), i].tolist())) and not allowed[site][at]:
                    fault, column = _cell(schema, scope, at), schema.names[scope[-1]]
            template, row = (
                "The data contradict a structural zero in {row}: {fault}. {remedy}",
                problem.source.block.table.row_name(i),
            )
            raise InputError(template, cause="structural zero", row=row, column=column, fault=fault, remedy=_REMEDY)
    for site, scope in model.site_scopes.items():
        for cell in np.argwhere(~allowed[site] & (nodes.counts[site] > 0))[:1].tolist():
            template, fault = (
                "The data contradict a structural zero: {fault}. {remedy}",
                _cell(schema, scope, tuple(cell)),
            )
            raise InputError(
                template, cause="structural zero", column=schema.names[scope[-1]], fault=fault, remedy=_REMEDY
            )


def _cell(schema: Schema, scope: tuple[int, ...], at: tuple[int, ...]) -> str:
    *parents, node = (schema.names[j] for j in scope)
    states = {schema.names[j]: schema.levels[j] for j in scope}
    return f"{row_name(node, parents, states, at[:-1])} cannot be {states[node][at[-1]]!r}"
