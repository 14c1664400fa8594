"""Linear, logistic and Poisson regression, the perceptron, and a user's own model."""

import numpy as np

from pgm.inference import RESPONSES, AdamState, Model, Moments, RowOrder, Summary

from ..custom import CustomModel
from ..discriminative.features import FeatureStatistics
from ..linear import LinearModel
from ..logistic import LogisticModel
from ..mlp import PerceptronModel
from ..poisson_regression import PoissonModel
from ..shared.fitted import Fit
from .common import MOMENTS, Values, built, named, optional, read_fit, write_fit

_SUMMARY = ("center", "spread", "weights", "gradient", "hessian", "total", "guessed", "guessed_hessian", "compounded")


def write(fit: Fit[Model]) -> Values:
    structure = named(fit.statistics, "exposed", "exposure_column") if isinstance(fit.model, PoissonModel) else {}
    likelihood = named(fit.statistics, "log_constant") | {"curvature": _write_memory(fit.statistics.curvature)}
    return write_fit(fit, structure, _write_statistics(fit.statistics) | likelihood, _write_memory(fit.result.memory))


def read_linear(values: Values) -> Fit[Model]:
    factor = values["memory"] and values["memory"]["factor"]
    return read_fit(values, LinearModel(RESPONSES["gaussian"]), _read_statistics(values).replace(factor=factor), factor)


def read_logistic(values: Values) -> Fit[Model]:
    model = LogisticModel(RESPONSES["bernoulli" if len(values["classes"]) == 2 else "categorical"])
    return read_fit(values, model, _read_statistics(values), _read_summary(values["memory"]))


def read_poisson(values: Values) -> Fit[Model]:
    statistics = _read_statistics(values).replace(**values["structure"])
    return read_fit(values, PoissonModel(RESPONSES["poisson"]), statistics, _read_summary(values["memory"]))


def write_perceptron(fit: Fit[Model]) -> Values:
    memory = optional(fit.result.memory, "position", "average", "first", "second", "count", "age")
    return write_fit(fit, named(fit.model, "n_layers", "activation"), _write_statistics(fit.statistics), memory)


def read_perceptron(values: Values) -> Fit[Model]:
    model = PerceptronModel(**values["structure"])
    return read_fit(values, model, _read_statistics(values), built(AdamState, values["memory"]))


def write_custom(fit: Fit[CustomModel]) -> Values:
    bare = fit.model.own.replace(priors={}, fixed={}, pinned={}, probabilities=())
    return write_fit(fit, {"model": bare}, None, None)


def read_custom(values: Values) -> Fit[Model]:
    fit = read_fit(values, values["structure"]["model"], None, None)
    return fit.replace(model=CustomModel.of(fit.model))


def _write_statistics(statistics: FeatureStatistics) -> Values:
    return {"features": named(statistics.features, *MOMENTS), "response": optional(statistics.response, *MOMENTS)}


def _read_statistics(values: Values) -> FeatureStatistics:
    features, response = values["statistics"]["features"], values["statistics"]["response"]
    constant, curvature = values["statistics"].get("log_constant", 0.0), values["statistics"].get("curvature")
    moments = Moments(**features), built(Moments, response)
    return FeatureStatistics(*moments, log_constant=constant, curvature=_read_summary(curvature))


def _write_memory(memory: Summary | np.ndarray | None) -> Values | None:
    if not isinstance(memory, Summary):
        return None if memory is None else {"factor": memory}
    order = memory.order and named(memory.order, "trend", "peak") | {"response": named(memory.order.response, *MOMENTS)}
    return named(memory, *_SUMMARY, "value") | {"order": order}


def _read_summary(memory: Values | None) -> Summary | None:
    if memory is None:
        return None
    if (order := memory["order"]) is not None:
        order = RowOrder(Moments(**order["response"]), order["trend"], order["peak"])
    return Summary(**{name: memory[name] for name in _SUMMARY}, order=order, value=memory.get("value", np.nan))
