"""Linear, logistic and Poisson regression, the perceptron, and a user's own model."""

import numpy as np

from pgm.inference import AdamState, Model, Moments, RowOrder, Summary

from ..discriminative.standard_form import RegressionStatistics
from ..linear import LinearModel
from ..logistic import LogisticModel
from ..mlp import PerceptronModel
from ..poisson_regression import PoissonModel
from ..problem import Fit
from .common import MOMENTS, Values, built, named, optional, read_fit, write_fit

_SUMMARY = ("center", "spread", "weights", "gradient", "hessian", "total", "guessed", "guessed_hessian", "compounded")


def write(fit: Fit) -> Values:
    structure = named(fit.model, "exposed") if isinstance(fit.model, PoissonModel) else {}
    features, response = named(fit.statistics.features, *MOMENTS), optional(fit.statistics.response, *MOMENTS)
    return write_fit(fit, structure, {"features": features, "response": response}, _write_memory(fit.result.memory))


def read_linear(values: Values) -> Fit:
    return _read(values, LinearModel(), values["memory"] and values["memory"]["factor"])


def read_logistic(values: Values) -> Fit:
    return _read(values, LogisticModel(), _read_summary(values["memory"]))


def read_poisson(values: Values) -> Fit:
    return _read(values, PoissonModel(**values["structure"]), _read_summary(values["memory"]))


def write_perceptron(fit: Fit) -> Values:
    statistics = {"features": named(fit.statistics, *MOMENTS), "response": None}
    memory = optional(fit.result.memory, "position", "average", "first", "second", "count", "age")
    return write_fit(fit, named(fit.model, "n_layers", "activation"), statistics, memory)


def read_perceptron(values: Values) -> Fit:
    model, moments = PerceptronModel(**values["structure"]), Moments(**values["statistics"]["features"])
    return read_fit(values, model, moments, built(AdamState, values["memory"]))


def write_custom(fit: Fit) -> Values:
    return write_fit(fit, {"model": fit.model.replace(priors={}, fixed={}, pinned={}, probabilities=())}, None, None)


def read_custom(values: Values) -> Fit:
    return read_fit(values, values["structure"]["model"], None, None)


def _read(values: Values, model: Model, memory: object) -> Fit:
    features, response = values["statistics"]["features"], values["statistics"]["response"]
    return read_fit(values, model, RegressionStatistics(Moments(**features), built(Moments, response)), memory)


def _write_memory(memory: Summary | np.ndarray | None) -> Values | None:
    if not isinstance(memory, Summary):
        return None if memory is None else {"factor": memory}
    order = memory.order and named(memory.order, "trend", "peak") | {"response": named(memory.order.response, *MOMENTS)}
    return named(memory, *_SUMMARY) | {"order": order}


def _read_summary(memory: Values | None) -> Summary | None:
    if memory is None:
        return None
    if (order := memory["order"]) is not None:
        order = RowOrder(Moments(**order["response"]), order["trend"], order["peak"])
    return Summary(**{name: memory[name] for name in _SUMMARY}, order=order)
