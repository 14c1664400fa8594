"""Bayesian networks and Markov random fields."""

from ..bayesian_network import NetworkModel
from ..graphs.network_solvers import NetworkResult
from ..graphs.network_statistics import TableCounts
from ..markov_field import FieldModel
from ..shared.fitted import Fit
from ..shared.streaming import Waiting
from .common import Values, built, named, read_digest, read_fit, read_waiting, write_digest, write_fit, write_waiting


def write_network(state: Fit[NetworkModel] | Waiting) -> Values:
    if isinstance(state, Waiting):
        return write_waiting(state, _write_counts)
    model, result = state.model, state.result
    structure = named(model, "sites", "sizes", "scopes") | {"max_table_size": model.limit}
    statistics = state.statistics and _write_counts(state.statistics)
    values = write_fit(state, structure, statistics, result.memory and write_digest(result.memory, _write_counts))
    return values | {"predictive": result.predictive if isinstance(result, NetworkResult) else None}


def read_network(values: Values) -> Fit | Waiting:
    if "waiting" in values:
        return read_waiting(values, _read_counts)
    own = values["structure"]
    model = NetworkModel(own["sizes"], own["scopes"], own["max_table_size"], own["sites"])
    memory = values["memory"] and read_digest(values, _read_counts)
    fit = read_fit(values, model, built(TableCounts, values["statistics"]), memory)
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


def _write_counts(statistics: TableCounts) -> Values:
    return named(statistics, "scopes", "counts", "observed")


def _read_counts(values: Values) -> TableCounts:
    return TableCounts(values["scopes"], values["counts"], values["observed"])
