"""What the rows of a network with Gaussian nodes cannot estimate, said by name."""

import numpy as np

from pgm.core.errors import InputError, listing, warn
from pgm.core.graphs import row_name
from pgm.core.priors import unwrap
from pgm.core.schema import Schema
from pgm.core.wording import Message
from pgm.inference import ByNode, HybridGraph, Model, Node, Scatter, dependencies

from ..shared.conjugate import NoEstimateError
from .hybrid_priors import least_squares
from .hybrid_reader import HybridStatistics
from .network_solvers import is_uninformed

_EXACT = 1e-13  # the share of a node's variance below which its parents leave none
_FLAT = 1e-7  # a logit's curvature for each row, in log odds and standard deviations


def check_columns(graph: HybridGraph, model: Model, schema: Schema, statistics: HybridStatistics) -> None:
    """Under any method: a node that never varies or that its parents restate, and rows against a structural zero."""
    for node, own in zip(graph.nodes, statistics.at_hand, strict=True):
        name, count = schema.names[node.place], statistics.columns.count[0, node.place]
        if node.kind == "table":
            _check_zeros(node, model, schema, own.counts)
        elif node.size == 1:
            template = "Node {column!r} has one state, so its parents cannot explain it. List its states, or drop it."
            raise NoEstimateError(template, cause="constant column", column=name)
        elif node.kind == "gaussian" and node.sites["sigma"] not in model.fixed:
            if count and not statistics.columns.squares[0, node.place]:
                template = "Column {column!r} is constant, so it has no spread to estimate. Drop it."
                raise NoEstimateError(template, cause="constant column", column=name)
            spare = own.count[:, 0] - len(node.inputs) - 1
            if spare.clip(min=0).sum() >= 2 and least_squares(own).sum() <= _EXACT * own.pooled().squares[0, -1, -1]:
                template = "Column {column!r} is a function of its parents {others}, without any noise. Drop it."
                others = listing(schema.names[j] for j in graph.scopes[node.place][:-1])
                raise NoEstimateError(template, cause="duplicated column", column=name, others=others)


def warn_of_collinear(graph: HybridGraph, schema: Schema, statistics: HybridStatistics) -> None:
    for node in graph.of_kind("gaussian"):
        pooled = statistics.at_hand[node.place].pooled()
        if pooled.count.item() > len(node.inputs) + 1 and (found := dependencies(pooled.squares[0, :-1, :-1])):
            i, others = next(iter(found.items()))
            template = (
                "Among the parents of {child!r}, {column!r} is a linear function of {others}. Only the prior tells "
                "their coefficients apart; consider dropping one."
            )
            names = [schema.names[j] for j in node.inputs]
            facts = {"child": schema.names[node.place], "column": names[i], "others": listing(names[k] for k in others)}
            warn(Message(template, "collinear columns", **facts))


def check_mle_exists(graph: HybridGraph, model: Model, schema: Schema, statistics: ByNode, spread: np.ndarray) -> None:
    for node in graph.of_kind("gaussian", "logit"):
        own, free = statistics[node.place], {name for name, site in node.sites.items() if site not in model.fixed}
        faults = _faults(own, free) if node.kind == "gaussian" else {}
        if node.size and "coef" in free:
            unit = np.tile(np.append(1, 1 / spread[list(node.inputs)]), node.size - 1)
            least = np.linalg.eigvalsh(unit[:, None] * own.curvature * unit)[:, 0]
            faults = {"has too few rows, or parents that separate its states": least <= _FLAT * own.count}
        for fault, cases in faults.items():
            for case in np.flatnonzero(cases)[:1]:
                raise NoEstimateError(
                    "No maximum-likelihood estimate exists: {where} {fault} (rows: {count:g}). Use {@method='map'}, or "
                    "remove a parent.",
                    cause="no estimate",
                    where=_case_name(node, schema, int(case)),
                    column=schema.names[node.place],
                    fault=fault,
                    count=np.round(own.count[case].item(), 2),
                )


def uninformed(graph: HybridGraph, model: Model, statistics: ByNode) -> list[int]:
    """The nodes with a table of which some row is free and has no count."""
    free = (node for node in graph.of_kind("table") if node.sites["probs"] not in model.fixed)
    return [node.place for node in free if is_uninformed(_allowed(node, model), statistics[node.place].counts)]


def _allowed(node: Node, model: Model) -> np.ndarray:
    """The cells of a table that are no structural zeros, shape (cases, states)."""
    site = node.sites["probs"]
    allowed = model.fixed.get(site, getattr(unwrap(model.priors[site]), "concentration", 1.0))
    return np.broadcast_to(np.greater(allowed, 0), model.priors[site].shape()).reshape(node.n_cases, node.size)


def _faults(statistics: Scatter, free: set[str]) -> dict[str, np.ndarray]:
    count, squares = np.asarray(statistics.count[:, 0]), np.asarray(statistics.squares)
    is_singular = np.array(["coef" in free and bool(dependencies(own[:-1, :-1])) for own in squares])
    is_exact = (least_squares(statistics) <= _EXACT * squares[:, -1, -1]) & ({"sigma", "intercept"} <= free)
    return {
        "has too few rows for its regression": ((count == 0) & bool(free))
        | ((is_singular | is_exact) & (count <= squares.shape[1])),
        "has parents that are constant or collinear": is_singular,
        "has no noise left beside its parents": is_exact,
    }


def _check_zeros(node: Node, model: Model, schema: Schema, counts: np.ndarray) -> None:
    for case, state in np.argwhere(~_allowed(node, model) & (counts > 0))[:1]:
        raise InputError(
            "The data contradict a structural zero: {where} cannot be {state!r}. Correct the row, or replace the 0 "
            "with a small probability.",
            cause="structural zero",
            where=_case_name(node, schema, case),
            state=schema.levels[node.place][state],
            column=schema.names[node.place],
        )


def _case_name(node: Node, schema: Schema, case: int) -> str:
    states = {schema.names[j]: schema.levels[j] for j in node.switches}
    return row_name(schema.names[node.place], list(states), states, [*map(int, np.unravel_index(case, node.shape))])
