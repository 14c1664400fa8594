"""Data that contradict a structural zero of a Bayesian network."""

import itertools
from collections.abc import Hashable

import numpy as np

from pgm.core.errors import InputError
from pgm.core.graphs import row_name
from pgm.core.schema import Schema
from pgm.core.sources import Batch
from pgm.core.wording import Message
from pgm.inference import GAP, codes_of, merge_all

from ..shared.definition import Problem
from .definition import GraphDefinition
from .network_solvers import Nodes

_REMEDY = "Correct the row, or replace the 0 with a small probability."


def check_zeros(problem: Problem[GraphDefinition]) -> None:
    """Refuse a row that the zeros rule out: by its name while it is at hand, and otherwise by its count."""
    model, schema = problem.model, problem.encoding.schema
    nodes = Nodes(model, merge_all(problem.statistics, problem.digest.expected))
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
            raise _contradiction(Message(" in {row}", row=problem.source.block.table.row_name(i)), fault, column)
    for site, scope in model.site_scopes.items():
        for cell in np.argwhere(~allowed[site] & (nodes.counts[site] > 0))[:1].tolist():
            raise _contradiction("", _cell(schema, scope, tuple(cell)), schema.names[scope[-1]])


def _contradiction(where: str, fault: str, column: Hashable) -> InputError:
    template = "The data contradict a structural zero{where}: {fault}. {remedy}"
    return InputError(template, cause="structural zero", where=where, fault=fault, column=column, remedy=_REMEDY)


def _cell(schema: Schema, scope: tuple[int, ...], at: tuple[int, ...]) -> str:
    *parents, node = (schema.names[j] for j in scope)
    states = {schema.names[j]: schema.levels[j] for j in scope}
    return f"{row_name(node, parents, states, at[:-1])} cannot be {states[node][at[-1]]!r}"
