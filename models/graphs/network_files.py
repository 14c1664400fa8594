"""Between a fitted graph and what a network file holds."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pgm.core.errors import InputError
from pgm.io.networks import Network, Regression

from ..shared.fitted import Fit
from .hybrid_definition import HybridDefinition


def network_of(fit: Fit, numbered: bool) -> Network:
    schema, graph = fit.encoding.schema, fit.model.graph
    names = range(len(schema.names)) if numbered else schema.names
    if not isinstance(fit.model, HybridDefinition):
        states = {names[j]: tuple(range(len(own))) if numbered else own for j, own in schema.levels.items()}
        scopes = [tuple(names[j] for j in scope) for scope in graph.scopes]
        return Network(states, list(zip(scopes, fit.model.factors(fit), strict=True)), graph.directed)
    if schema.levels:
        raise InputError("No network format holds both discrete and Gaussian nodes. Use save.", cause="format")
    regressions = {}
    for node in graph.nodes:
        own = {name: np.mean(fit.result.flat()[site], 0).tolist() for name, site in node.sites.items()}
        coef = {names[j]: value for j, value in zip(node.inputs, own.get("coef", ()), strict=True)}
        regressions[names[node.place]] = Regression(own["intercept"], coef, own["sigma"])
    return Network({}, [], regressions=regressions)


def arguments_of(network: Network) -> dict[str, Any]:
    """Those of the ``BayesianNetwork``."""
    if network.regressions:
        edges: list[tuple[Hashable, Hashable]] = [
            (p, node) for node, own in network.regressions.items() for p in own.coef
        ]
        return {"edges": edges, "tables": {node: own._asdict() for node, own in network.regressions.items()}}
    return {
        "edges": [(parent, scope[-1]) for scope, _ in network.factors for parent in scope[:-1]],
        "states": {node: list(own) for node, own in network.states.items()},
        "tables": {scope[-1]: table for scope, table in network.factors},
    }
