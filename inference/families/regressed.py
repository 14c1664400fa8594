"""A family whose mean is a regression on each row's predictors, or some of whose parameters all groups have in common.

    coef[k, j]      ~ Normal(0, 2.5 unit / the spread of each predictor)
    intercept[k, j] ~ such that the linear predictor at the predictors' mean has the prior of a mean
    x[i, j]         ~ base(mean = link^-1(intercept[k, j] + coef[k, j] . inputs[i, j]))

Its rows are wide: the columns, and then the predictors of one column after another.
"""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.beliefs import Between
from pgm.core.distributions import CenteredIntercepts
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix, dense

from ..either import log_sum
from .base import Cells, Family, Scorer
from .statistics import Reader

REACH = 2.5  # of the default priors, in units of the linear predictor

Hyperparameters = dict[str, np.ndarray]

# From the linear predictor to the mean, and back. The levels of a table are measured against the first.
LINKS: dict[str, tuple[Callable[[Array], Array], Callable[[np.ndarray], np.ndarray]]] = {
    "identity": (lambda predictor: predictor, lambda mean: mean),
    "log": (lambda predictor: namespace(predictor).exp(predictor), np.log),
    "logit": (
        lambda predictor: namespace(predictor).exp(-namespace(predictor).logaddexp(0, -predictor)),
        lambda mean: np.log(mean) - np.log1p(-mean),
    ),
    "softmax": (
        lambda predictor: namespace(predictor).exp(log_shares(predictor)),
        lambda mean: np.log(mean[..., 1:] / mean[..., :1]),
    ),
}


def log_shares(predictor: Array) -> Array:
    """Of all levels, from the log odds of each against the first."""
    xp = namespace(predictor)
    odds = xp.concatenate([xp.zeros((*predictor.shape[:-1], 1)), predictor], -1)
    return odds - log_sum(odds, -1)[..., None]


class Regressed(Family[Any]):
    """The parameters in ``common`` have one entry on their first axis, for all of the ``size`` groups.

    Attributes
    ----------
    input_mean : array of shape (columns, predictors)
        The training mean of each column's predictors. Without any, the family keeps the parameters of its ``base``.
    coef_site : str
        What the model calls ``coef``, on which the intercept's prior depends.
    input_scale : array of the shape of ``input_mean``
        Their standard deviations. It and the fields below scale the default priors, and only a fit reads them.
    mean, unit : arrays of shape (columns,)
        Each column's mean, and its standard deviation or 1 if its linear predictor has no unit.
    unexplained : array of shape (columns,)
        The share of each column's standard deviation that one regression for all rows leaves.
    """

    base: Family[Any]
    size: int
    input_mean: Array
    common: tuple[str, ...] = ()
    coef_site: str = "coef"
    input_scale: Array | float = 1.0
    mean: Array | float = 0.0
    unit: Array | float = 1.0
    unexplained: Array | float = 1.0

    plain = property(lambda self: self.base)
    name = property(lambda self: self.base.name)
    domain = property(lambda self: self.base.domain)
    belief = property(lambda self: self.base.belief)
    continuous = property(lambda self: self.base.continuous)
    joint = property(lambda self: self.base.joint)

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        if not self.has_predictors:
            return self.base.parameters
        return (*(name for name in self.base.parameters if name != self.base.location), "coef", "intercept")

    @property
    def has_predictors(self) -> bool:
        return self.input_mean.shape[1] > 0

    def scaled(self, wide: np.ndarray, weight: np.ndarray) -> Self:
        """With the fields that the training rows settle."""
        x, inputs = self.split(wide)
        x, found = np.asarray(self.base.features(x))[:, : x.shape[1]], []
        for own, predictors in zip(x.T, inputs.swapaxes(0, 1), strict=True):
            seen = ~np.isnan(own)
            found.append(_one_regression(own[seen], predictors[seen], weight[seen]))
        center, spread, mean, unit, unexplained = map(np.array, zip(*found, strict=True))
        if self.base.link != "identity" or self.domain == "angle":
            unit, unexplained = np.ones((2, len(unit)))
        return self.replace(input_mean=center, input_scale=spread, mean=mean, unit=unit, unexplained=unexplained)

    # Rows and parameters, as the base takes them.

    def split(self, wide: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The columns, with a gap where a predictor has one, and their predictors (rows, columns, predictors)."""
        wide, width = dense(wide), len(self.input_mean)
        inputs = wide[:, width:].reshape(len(wide), *self.input_mean.shape)
        if not (gaps := np.isnan(inputs)).any():
            return wide[:, :width], inputs
        return np.where(gaps.any(2), np.nan, wide[:, :width]), np.where(gaps, self.input_mean, inputs)

    def cells(self, x: Matrix) -> Cells:
        x, inputs = self.split(x)
        cells = self.base.cells(x)
        return cells._replace(inputs=np.ascontiguousarray(np.moveaxis(inputs, 0, -1))) if inputs.size else cells

    def by_group(self, values: Sites, axis: int = 0) -> Sites:
        """With the common parameters repeated for each group."""
        return {name: own.repeat(self.size, axis) if own.shape[axis] == 1 else own for name, own in values.items()}

    def predictor(self, values: Sites, inputs: Array) -> Array:
        return values["intercept"] + (values["coef"] * inputs).sum(-1)

    def at(self, values: Sites, inputs: Array | None) -> Sites:
        """The base's parameters. Inputs of shape (..., columns, predictors) broadcast with ``coef``."""
        if inputs is None or not self.has_predictors:
            return values
        others = {name: values[name] for name in self.parameters[:-2]}
        return self.base.with_mean(others, LINKS[str(self.base.link)][0](self.predictor(values, inputs)))

    def typical_values(self, values: Sites) -> Sites:
        """The base's parameters at the predictors' mean."""
        return self.at(values, self.input_mean)

    def from_base(self, values: Sites) -> Sites:
        """The parameters under which the predictors change nothing."""
        if self.has_predictors:
            level = self.level(values)
            values = values | {"intercept": level, "coef": np.zeros((*level.shape, self.input_mean.shape[1]))}
        return {
            name: values[name].mean(0, keepdims=True) if name in self.common else values[name]
            for name in self.parameters
        }

    def level(self, values: Sites) -> np.ndarray:
        """The linear predictor that gives the base these parameters."""
        return LINKS[str(self.base.link)][1](self.base.typical(self.base.expected(values)))

    # Priors.

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Any:
        return self.base.collect(read, groups, weight, n_groups)

    def believed(self, belief: Between) -> dict[str, float]:
        """A belief is about the rows whose predictors are at their mean."""
        return self.base.believed(belief)

    def priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        """For a common parameter, the groups about which a belief has spoken pool their hyperparameters."""
        weight = np.where(believed.any(0), believed, 1.0)
        pooled = {
            name: ((own.T * weight.T).sum(-1, keepdims=True) / weight.T.sum(-1, keepdims=True)).T
            for name, own in hyperparameters.items()
        }
        apart, together = (
            self._priors(hyperparameters, believed),
            self._priors(pooled, np.asarray(believed.any(0))[None]),
        )
        return {name: (together if name in self.common else apart)[name] for name in self.parameters}

    def _priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        """Of each parameter, for as many groups as the arguments have."""
        raise NotImplementedError

    def _regression_priors(self, loc: np.ndarray, scale: np.ndarray) -> Priors:
        """From the prior of the linear predictor at the predictors' mean."""
        slope = REACH * np.reshape(self.unit, (-1, 1)) / self.input_scale * np.ones((*loc.shape, 1))
        return {
            "coef": dist.Normal(0 * slope, slope, validate_args=False),
            "intercept": CenteredIntercepts(loc, scale, self.input_mean, self.coef_site),
        }

    def _narrowed(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Hyperparameters:
        """A default ``spread`` is that of the column, of which the predictors explain a part."""
        if "spread" not in hyperparameters:
            return hyperparameters
        return hyperparameters | {"spread": hyperparameters["spread"] * np.where(believed, 1, self.unexplained)}

    # What the base says at the predictors' mean.

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        return self.base.coordinates(self.split(x)[0])

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        values = self.by_group(values, 1)
        found = self.base.position(self.typical_values(values), variance)
        if not self.has_predictors:
            return found
        slopes = values["coef"] * self.input_scale / np.reshape(self.unit, (-1, 1))
        return np.concatenate([found, slopes.reshape(*found.shape[:-1], -1)], -1)

    def marginal(self, values: Sites) -> Sites:
        return self.base.marginal(self.typical_values(values))

    def expected(self, values: Sites) -> np.ndarray:
        return self.base.expected(self.typical_values(values))

    def typical(self, expected: np.ndarray) -> np.ndarray:
        return self.base.typical(expected)

    def quantiles(self, values: Sites, weights: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        return self.base.quantiles(self.typical_values(values), weights, levels)

    # New rows.

    def scorer(self, values: Sites) -> Scorer:
        return _WideScorer(self, values, 4 * max(value.size for value in values.values()))

    def given(self, values: Sites, groups: Array, inputs: Array | None = None) -> dist.Distribution:
        own: Sites = {name: jnp.asarray(value)[groups] for name, value in self.by_group(values).items()}
        return self.base.given(self.at(own, inputs), np.arange(len(groups)))

    def filled(self, values: Sites, wide: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """One valid value for each gap, from each row's shares of the groups."""
        x, inputs = self.split(wide)
        expected = self.base.expected(self.at(values, inputs[:, None]))
        return self.base.best_guess((shares[..., None] * expected).sum(1), x)

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        x, inputs = self.split(x)
        own = self.at({name: value[groups] for name, value in self.by_group(values).items()}, inputs)
        return self.base.simulate(own, np.arange(len(x)), x, rng)


class _WideScorer(Scorer):
    def rows(self, x: Matrix) -> Array:
        return np.asarray(self.density.log_density(self._values, self.density.cells(x))).T


def _one_regression(x: np.ndarray, inputs: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray | float, ...]:
    """For one column: its entries of ``input_mean``, ``input_scale``, ``mean``, ``unit`` and ``unexplained``."""
    table, total = np.column_stack([inputs, x]), weight.sum() or 1.0
    center = table[:1].sum(0) + weight @ (table - table[:1]) / total
    spread = np.sqrt(weight @ (table - center) ** 2 / total)
    spread = np.where(spread > 0, spread, 1)
    standard = (table - center) / spread * np.sqrt(weight / total)[:, None]
    left = standard[:, -1] - standard[:, :-1] @ np.linalg.lstsq(standard[:, :-1], standard[:, -1])[0]
    spare = total - table.shape[1]
    unexplained = np.clip(np.sqrt(left @ left * total / spare), 1e-6, 1) if spare > 2 else 1.0
    return center[:-1], spread[:-1], center[-1], spread[-1], unexplained
