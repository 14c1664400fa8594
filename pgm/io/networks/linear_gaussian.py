"""Networks of Gaussian nodes as JSON: ``nodes``, ``arcs``, and in ``cpds`` each node's coefficients and variance."""

import json
import math
from typing import Any

from pgm.core.errors import InputError

from .content import Network, Regression, fail

_INTERCEPT = "(Intercept)"


def read(source: str) -> Network:
    try:
        content = json.loads(source)
    except (json.JSONDecodeError, RecursionError) as error:
        fail(getattr(error, "lineno", 1), f"this is not JSON ({getattr(error, 'msg', 'it is nested too deeply')}).")
    nodes, arcs, tables = (content.get(key) for key in ("nodes", "arcs", "cpds"))
    if not (_are_names(nodes) and isinstance(arcs, list) and all(map(_are_names, arcs)) and isinstance(tables, dict)):
        raise _fault("a linear-Gaussian network has lists of 'nodes' and 'arcs', and an object of 'cpds'")
    if not nodes or len(set(nodes)) < len(nodes) or set(nodes) != tables.keys():
        raise _fault("'nodes' and 'cpds' must name the same nodes, each once")
    regressions = {node: _regression(node, tables[node]) for node in nodes}
    edges = {(parent, node) for node, own in regressions.items() for parent in own.coef}
    for arc in sorted(edges ^ set(map(tuple, arcs)) | {edge for edge in edges if edge[0] not in tables})[:1]:
        raise _fault(
            f"the arc {' -> '.join(arc)} must join two nodes, and be both in 'arcs' and among the coefficients"
        )
    return Network({}, [], regressions=regressions)


def write(network: Network) -> str:
    if network.states or not network.regressions:
        raise InputError("The JSON format holds Gaussian nodes alone. save keeps any network.", cause="network file")
    if _INTERCEPT in (names := list(map(str, network.regressions))):
        raise _fault(f"a node cannot be called {_INTERCEPT!r}")
    tables = {
        str(node): {
            "coefficients": {_INTERCEPT: [own.intercept]} | {str(parent): [b] for parent, b in own.coef.items()},
            "variance": [own.sigma**2],
            "parents": list(map(str, own.coef)),
        }
        for node, own in network.regressions.items()
    }
    arcs = [[parent, node] for node, own in tables.items() for parent in own["parents"]]
    return json.dumps({"nodes": names, "arcs": arcs, "cpds": tables}, indent=2, ensure_ascii=False) + "\n"


def _regression(node: str, table: Any) -> Regression:
    if not (isinstance(table, dict) and isinstance(coefficients := table.get("coefficients"), dict)):
        raise _fault(f"node {node!r} has no 'coefficients'")
    parents = table.get("parents", [name for name in coefficients if name != _INTERCEPT])
    if not _are_names(parents := [parents] if isinstance(parents, str) else parents) or coefficients.keys() != {
        _INTERCEPT,
        *parents,
    }:
        raise _fault(
            f"node {node!r} needs a coefficient for {_INTERCEPT!r} and for each of its 'parents', and no other"
        )
    if (variance := _number(node, "variance", table.get("variance"))) <= 0:
        raise _fault(f"the variance of node {node!r} must be above 0")
    coef = {parent: _number(node, parent, coefficients[parent]) for parent in parents}
    return Regression(_number(node, _INTERCEPT, coefficients[_INTERCEPT]), coef, math.sqrt(variance))


def _number(node: str, name: str, value: Any) -> float:
    """R writes a number as a list of one."""
    (number,) = value if isinstance(value, list) and len(value) == 1 else [value]
    if type(number) not in (int, float) or not abs(number) < 1e300:
        raise _fault(f"{name!r} of node {node!r} must be one finite number")
    return float(number)


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _fault(text: str) -> InputError:
    return InputError("{fault}.", cause="network file", fault=text)
