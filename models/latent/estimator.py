"""What the estimators of mixtures, discriminants and hidden Markov models share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from pgm.core.errors import InputError, listing, warn_ignored
from pgm.core.memory import check_fits
from pgm.core.records import Record, Sites
from pgm.core.tables import dense
from pgm.inference import (
    Block,
    CategoricalEmission,
    CorrelatedPopulation,
    Data,
    FullGaussian,
    LatentFit,
    LatentModel,
    Moments,
    Part,
    Population,
    Result,
    Scatter,
    collect_moments,
    free_cells,
)

from ..legacy import LegacyEstimator
from ..problem import Fit, Problem
from ..shared.design import unique_names
from ..shared.export import Axes
from .simulation import draw_components, emit


class LatentStatistics(Record):
    """What the rows of each class say, in a form that merges. The last group holds the rows without one.

    ``scatter`` is there only for a discriminant whose rows are all labelled and complete.
    """

    counts: np.ndarray
    moments: Moments
    scatter: Scatter | None = None

    @classmethod
    def of_all(cls, data: Data) -> "LatentStatistics":
        moments = collect_moments(lambda rows: data.X[rows], np.zeros(len(data.X), int), data.weight, 1)
        return cls(data.weight.sum(keepdims=True), moments)

    @np.errstate(over="ignore", invalid="ignore")  # the model refuses moments that overflowed
    def merge(self, later: "LatentStatistics") -> "LatentStatistics":
        """Of two results of ``of_all``."""
        return LatentStatistics(self.counts + later.counts, self.moments.merge(later.moments))


class LatentEstimator(LegacyEstimator):
    """A subclass builds a ``LatentModel``, and provides ``_rows``."""

    _noun: ClassVar[str]  # what the components are called, in messages and as an axis

    @property
    def means_(self) -> np.ndarray:
        """The mean of each column, shape (components, columns). An ignored column has its one value."""
        model, mean = self._fitted.model, self._site("mean").mean(0)
        whole = np.tile(model.constants, (model.size, 1))
        whole[:, model.columns] = mean
        return whole

    def _rows(self, problem: Problem) -> Any:
        """The training rows as EM and Gibbs take them."""
        raise NotImplementedError

    def _site(self, site: str) -> np.ndarray:
        if site not in (draws := self._fitted.result.flat()):
            raise AttributeError(f"This model has no site {site!r}. It has {listing(draws)}.")
        return draws[site]

    def _covariances(self) -> np.ndarray:
        """Shape (components, columns, columns) for any covariance type, with 0 for an ignored column."""
        model, draws = self._fitted.model, {"mean": self._site("mean")} | self._fitted.result.flat()
        if isinstance(model.emission, FullGaussian):
            own = model.emission.covariances(draws).mean(0)
        else:
            own = (model.emission.marginal(draws)["scale"] ** 2).mean(0)[..., None] * np.eye(len(model.columns))
        whole = np.zeros((model.size, self.n_features_in_, self.n_features_in_))
        whole[np.ix_(range(model.size), model.columns, model.columns)] = own
        return whole

    def _criterion(self, log_likelihood: float, cost: float) -> float:
        """Minus twice the log likelihood, plus ``cost`` for each free parameter."""
        model, n_free = self._fitted.model, 0
        if self._fitted.is_posterior:
            raise InputError(
                "aic and bic need a point estimate. Use method='mle'; compare posteriors by leave-one-out."
            )
        for site, prior in model.priors.items():
            free = free_cells(model, site, prior.shape())
            n_free += (np.triu(free) if site == "covariance" else free).sum()
            n_free -= free.any(-1).sum() if site in model.probabilities else 0
        return float(cost * n_free - 2 * log_likelihood)

    def _check(self, problem: Problem) -> None:
        model: Any = problem.model
        names = problem.encoding.schema.names
        if model.size > max(n_rows := len(problem.data.weight), problem.data.weight.sum()):
            raise InputError(
                f"There are more {self._noun}s ({model.size}) than rows (n_samples = {n_rows}). Lower "
                f"n_{self._noun}s, or pass more rows."
            )
        if not problem.statistics.moments.count.any():
            raise InputError("Every cell of X is missing, so there is nothing to fit.")
        warn_ignored([names[j] for j in np.setdiff1d(np.arange(len(names)), model.columns)])

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model: Any = problem.model
        fit = LatentFit(model, self._rows(problem), problem.settings, self._noun)
        return fit.solve(problem.init, lambda: self._padded(model, problem.data), rng)

    def _axes(self, fit: Fit) -> Axes:
        model, schema, noun = fit.model, fit.encoding.schema, self._noun
        names = [schema.names[j] for j in model.columns]
        labels = np.arange(model.size) if fit.encoding.classes is None else fit.encoding.classes
        coords: dict[str, Any] = {noun: labels, f"next_{noun}": labels, "feature": names, "other_feature": names}
        dims: dict[str, Any] = {"transition": (noun, f"next_{noun}"), "probs": (noun, "symbol")}
        for site, value in fit.result.draws.items():
            own = (*(() if site in model.emission.shared else (noun,)), "feature", "other_feature")
            dims.setdefault(site, own[: value.ndim - 2])
        if not isinstance(model.emission, CategoricalEmission):
            return Axes(dims, coords, {})
        return Axes(dims, coords | {"symbol": schema.levels[0]}, {self._variables(fit)[0]: schema.levels[0]})

    def _variables(self, fit: Fit | Problem) -> tuple[Any, ...]:
        """The name of each column in use, as an observed variable."""
        model: Any = fit.model
        taken = {"y", "row", "chain", "draw", "feature", "symbol", "initial", self._noun, self._likelihood_name}
        return unique_names([str(fit.encoding.schema.names[j]) for j in model.columns], taken | model.priors.keys())

    def _observed(self, fit: Fit, data: Data) -> Sites:
        return dict(zip(self._variables(fit), fit.model.read(data.X).T, strict=True))

    def _replicate(self, fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        model: Any = fit.model
        labels = self._draw_labels(model, data, draws, rng)
        columns = dict(zip(self._variables(fit), emit(model, draws, labels, rng), strict=True))
        return columns | {"y": labels} if is_classifier(self) else columns

    def _draw_labels(self, model: LatentModel, data: Data, draws: Sites, rng: np.random.Generator) -> np.ndarray:
        """A component for each row under each draw."""
        return draw_components(draws[model.tables[0]], len(data.weight), rng)


def as_dense(X: Any) -> np.ndarray:
    if not isinstance(X, np.ndarray):
        check_fits(X.shape[0] * X.shape[1], f"A dense copy of this {X.shape[0]} x {X.shape[1]} matrix", "Pass less.")
    return dense(X)


def population_by_draw(model: LatentModel, draws: Sites, weights: np.ndarray) -> Any:
    """The mixture with a component for each draw and component, whose weights have that shape."""
    emission = model.emission
    if isinstance(emission, FullGaussian):
        shapes = emission.covariances(draws)
        return CorrelatedPopulation(weights, draws["mean"], shapes, None, model.columns, model.constants)
    part = Part(emission.family, model.columns, emission.family.parameters, (), np.empty(0))
    return Population([Block(part, emission.marginal(draws))], weights, len(weights), model.constants, by_draw=True)
