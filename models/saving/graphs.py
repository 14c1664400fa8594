"""Bayesian networks and Markov random fields."""

import numpy as np

from pgm.inference import Counts, Moments, Quadratic, Scatter

from ..bayesian_network import NetworkModel
from ..graphs.hybrid_reader import HybridStatistics
from ..graphs.network_solvers import NetworkResult
from ..graphs.network_statistics import TableCounts
from ..hybrid_network import HybridModel
from ..markov_field import FieldModel
from ..shared.fitted import Fit
from ..shared.streaming import Waiting
from .common import (
    MOMENTS,
    Values,
    named,
    read_digest,
    read_fit,
    read_waiting,
    write_digest,
    write_fit,
    write_waiting,
)

_HYBRID = ("names", "sizes", "scopes", "center", "spread")
_BY_KIND: dict[str, tuple[type, tuple[str, ...]]] = {
    "table": (Counts, ("counts",)),
    "gaussian": (Scatter, MOMENTS),
    "logit": (Quadratic, ("count", "origin", "constant", "linear", "curvature")),
}


def write_network(state: Fit[NetworkModel | HybridModel] | Waiting) -> Values:
    if isinstance(state, Waiting):
        return write_waiting(state, _write_counts)
    model, result = state.model, state.result
    structure = named(model, *_HYBRID if isinstance(model, HybridModel) else ("sites", "sizes", "scopes"))
    structure |= {"max_table_size": model.limit}
    statistics = state.statistics and _write_counts(state.statistics)
    values = write_fit(state, structure, statistics, result.memory and write_digest(result.memory, _write_counts))
    return values | {"predictive": result.predictive if isinstance(result, NetworkResult) else None}


def read_network(values: Values) -> Fit | Waiting:
    if "waiting" in values:
        return read_waiting(values, _read_counts)
    own = values["structure"]
    model = (
        NetworkModel(own["sizes"], own["scopes"], own["max_table_size"], own["sites"])
        if "sites" in own
        else HybridModel(limit=own["max_table_size"], **{name: own[name] for name in _HYBRID})
    )
    memory = values["memory"] and read_digest(values, _read_counts)
    fit = read_fit(values, model, values["statistics"] and _read_counts(values["statistics"]), memory)
    if values["predictive"] is None:
        return fit
    return fit.replace(result=NetworkResult(**vars(fit.result), predictive=values["predictive"]))


def write_field(fit: Fit[FieldModel]) -> Values:
    model = fit.model
    facts = {"grid": model.shape, "max_table_size": model.limit, "likelihood": "pseudo" if model.pseudo else "exact"}
    return write_fit(fit, named(model, "sizes", "scopes") | facts, None, None)


def read_field(values: Values) -> Fit:
    own = values["structure"]
    model = FieldModel(own["sizes"], own["scopes"], own["max_table_size"], own["grid"], own["likelihood"] == "pseudo")
    return read_fit(values, model, None, None)


def _write_counts(statistics: TableCounts | HybridStatistics) -> Values:
    if isinstance(statistics, TableCounts):
        return named(statistics, "scopes", "counts", "observed")
    by_node = {name: list(map(_write_node, getattr(statistics, name))) for name in ("nodes", "at_hand")}
    return by_node | {"columns": named(statistics.columns, *MOMENTS), "gaps": np.asarray(statistics.gaps)}


def _write_node(statistics: object) -> Values:
    return next(
        {"kind": kind} | named(statistics, *own) for kind, (cls, own) in _BY_KIND.items() if type(statistics) is cls
    )


def _read_counts(values: Values) -> TableCounts | HybridStatistics:
    if "counts" in values:
        return TableCounts(values["scopes"], values["counts"], values["observed"])
    nodes, at_hand = (tuple(map(_read_node, values[name])) for name in ("nodes", "at_hand"))
    return HybridStatistics(nodes, at_hand, Moments(**values["columns"]), values["gaps"])


def _read_node(values: Values) -> object:
    kind, names = _BY_KIND[values["kind"]]
    return kind(*(values[name] for name in names))
