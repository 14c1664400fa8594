"""The Gaussian mixture.

weights       ~ Dirichlet
covariance[k] ~ InverseWishart, or RootInverseGamma for each scale of a diagonal or spherical one
mean[k]       ~ Normal(loc, covariance[k] / count)
z[i]          ~ Categorical(weights), summed out
x[i]          ~ Normal(mean[z[i]], covariance[z[i]])
"""

from typing import Any, Self

import numpy as np
import numpyro

from pgm.core.arguments import Seed, check_choice, check_count, generator
from pgm.core.beliefs import Between, Prevalence
from pgm.core.errors import InputError, listing
from pgm.core.partitions import in_memory
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MLE, PointMethod
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED, read_rows
from pgm.inference import Data, LatentFit, LatentModel, Mixture, MixtureRows, Model, Result, Stepwise, log_of

from .base import Encoding
from .latent.estimator import LatentEstimator, LatentStatistics, as_dense, population_by_draw
from .latent.priors import Components, model_arguments, weights_prior
from .legacy import LegacyEstimator
from .problem import Fit, Problem, Stated
from .shared.classifier import Classifier, Scores
from .shared.generative import GenerativeClassifier
from .streams.batches import TakesBatches
from .streams.partitioned_mixture import PartitionedMixture, PartitionedRows

_ROWS_A_COLUMN = 4  # that a component needs, if its spread is to take in new rows
_ROUGH = MLE(max_iter=3, progress=False)
_LAGGING = (
    "The stream has not settled: recent rows favour other values than the estimate. Add more rows; or, if they are "
    "sorted or drift, shuffle them, start from a larger batch, or call fit."
)


class MixtureModel(LatentModel):
    """``X`` is the emission's ``Cells``."""

    def program(self, X: Any, y: Any = None) -> None:
        sites = self.sample_sites()
        with numpyro.plate("row", X.x.shape[1]):
            numpyro.sample("x", Mixture(log_of(sites["weights"])[:, None], self.emission, sites, X), obs=X.x.T)


class GaussianMixture(LatentEstimator, GenerativeClassifier, TakesBatches, PartitionedMixture):
    """A mixture of Gaussians, for clustering and density estimation. Gaps are allowed.

    Components that nothing tells apart come out in ascending order of their first mean, in every draw.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
        A matrix for each component, one matrix for all, a scale for each component and column, or a scale
        for each component.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
        Point estimates come from EM, with ten k-means++ starts by default, and draws from Gibbs sampling.
    beliefs : sequence of Between and Prevalence
        ``given`` and the keys of ``Prevalence`` are component numbers.
    priors, fixed : dict, optional
        Site name to NumPyro distribution, or to known value. The sites are ``weights``, ``mean``, and
        ``covariance`` (full, tied) or ``scale`` (diag, spherical).
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> model = pgm.GaussianMixture(2, method="mle", random_state=0).fit([[9], [0], [1], [2], [11]])
    >>> model.means_.round(3).tolist(), model.weights_.round(3).tolist()
    ([[1.0], [10.0]], [0.6, 0.4])
    """

    _accepted_beliefs = (Between, Prevalence)
    _likelihood_name = "x"
    _likelihood_unit = "what is observed in a row"
    _noun = "component"

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        """The components act as classes, but no labels are given, so to scikit-learn this is no classifier."""
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = "density_estimator", None, False
        return tags

    @in_float64
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture by the estimator's ``method``. ``y`` is ignored, and a weight of 2 equals a repeated row."""
        return super().fit(X, None, sample_weight)

    @in_float64
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows by stepwise EM, under "map" or "mle". ``y`` is ignored, and there are no ``classes``.

        The first batch is fitted as by ``fit``, which a stream may also continue. It must hold rows of every
        cluster, since later batches refine its optimum. The components keep the numbers that it gave them.
        """
        if classes is not None:  # fit takes the weights in this position
            raise InputError(f"{type(self).__name__} has no classes. Pass sample_weight by name.")
        settings, earlier = self._point_settings(), self._fitted if self.__sklearn_is_fitted__() else None
        table, _, weight = read_rows(X, None, sample_weight)
        if earlier is None:
            problem = self._problem(table, None, weight, settings)
            self._check_conjugate(problem)
            result = self._first_result(problem, generator(self.random_state))
        else:
            data = self._encode(earlier.encoding, table, None, weight)
            statistics = earlier.statistics.merge(LatentStatistics.of_all(data))
            problem = self._posed(earlier.encoding, data, statistics, settings)
            self._check_conjugate(problem)
            result = self._stepped(earlier, problem)
        self._keep_batch(problem, problem.data, result, earlier)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and give each row's most probable component."""
        return self.fit(X, y, sample_weight).predict(X)

    @property
    def weights_(self) -> np.ndarray:
        """The probability of each component."""
        return self.params_["weights"]

    @property
    def covariances_(self) -> np.ndarray:
        """The covariances, or the variances if they are diagonal or spherical, in scikit-learn's shapes."""
        model = self._fitted.model
        if "covariance" in model.priors:
            return self._covariances()[0] if model.emission.tied else self._covariances()
        variances = (self._site("scale") ** 2).mean(0)
        if variances.ndim == 1:
            return variances
        whole = np.zeros((model.size, self.n_features_in_))
        whole[:, model.columns] = variances
        return whole

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        scores, _, weight = read_rows(in_memory(self.score_samples(X))[:, None], None, in_memory(sample_weight))
        return float(np.average(scores.values[:, 0], weights=weight))

    def aic(self, X: Any) -> float:
        """Akaike's criterion on these rows. Lower is better."""
        return self._criterion(in_memory(self.score_samples(X)).sum(), 2)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        scores = in_memory(self.score_samples(X))
        return self._criterion(scores.sum(), np.log(len(scores)))

    def predict_draws(self, X: Any) -> Any:
        """Memberships under each draw, as an xarray with axes (chain, draw, row, component)."""
        return super().predict_draws(X).rename({"class": "component"})

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        encoding = Encoding(Schema.learn(table, "real"), np.arange(check_count("n_components", self.n_components)))
        data = self._encode(encoding, table, None, weight)
        return encoding, data, LatentStatistics.of_all(data)

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        X = as_dense(encoding.schema.encode(table, owner=type(self).__name__))
        return Data(X, np.full(len(X), UNLABELLED, np.int32), weight)

    def _priors_and_fixed(self) -> tuple[Any, Any]:
        return LegacyEstimator._priors_and_fixed(self)

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        check_choice("covariance_type", self.covariance_type, ("full", "tied", "diag", "spherical"))
        labels, claims = np.arange(check_count("n_components", self.n_components)), stated.claims()
        components = Components(self.covariance_type, labels, self._noun, encoding.schema, statistics.moments)
        tables = {"weights": weights_prior(len(labels), stated, claims)}
        return MixtureModel(**model_arguments(components, tables, stated, claims))

    def _rows(self, problem: Problem) -> MixtureRows:
        model: Any = problem.model
        if problem.over_all_rows is not None:
            return PartitionedRows(model, problem.data, problem.over_all_rows)
        return MixtureRows(model, problem.data.X, None, problem.data.weight)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model: Any = problem.model
        fit = LatentFit(model, self._rows(problem), problem.settings, self._noun)
        result = fit.solve(problem.init, lambda: self._padded(model, problem.data), rng)
        if not isinstance(problem.settings, PointMethod):
            return result
        return result.keeping(Stepwise.start(_values(result), fit.tally_of(result)))

    def _without_update(self, problem: Problem) -> str | None:
        model: Any = problem.model
        ones = np.ones((model.size, len(model.columns)))
        if not isinstance(problem.settings, MLE) and (sites := model.without_update(model.emission.start(ones, ones))):
            return f"the prior or beliefs on {listing(sites)}, for which EM has no update"
        return None

    def _first_result(self, problem: Problem, rng: np.random.Generator) -> Result:
        """On few rows the posterior mode often shrinks a component onto a handful, and it then never gains another.

        The stream then starts from the first few steps of maximum likelihood, whose components are still broad.
        """
        result = self._result(problem, rng)
        if result.memory is not None and _has_few_rows(result.memory, problem).any() and not problem.init:
            rough: Any = self._solve(problem._replace(settings=_ROUGH), rng)
            if rough.memory.whole.sizes.min() > result.memory.whole.sizes.min() + problem.data.weight.mean():
                return _estimate(rough.memory, problem, list(rough.diagnostics["trace"]))
        return result

    def _check_conjugate(self, problem: Problem) -> None:
        if what := self._without_update(problem):
            raise self._refuse_for_batches(what, "Use conjugate priors, or call fit on all rows.")

    def _stepped(self, earlier: Fit, problem: Problem) -> Result:
        model: Any = problem.model
        settings: Any = problem.settings
        if _architecture(earlier.model) != _architecture(model):
            raise InputError("n_components or covariance_type has changed since the last batch. Call fit.")
        if model.priors.keys() <= model.fixed.keys():
            return self._result(problem, generator(self.random_state))
        self._check_memory(earlier)
        known = earlier.statistics.moments.count[0] / earlier.statistics.counts[0]
        state = earlier.result.memory.for_columns(earlier.model, model, known, problem.statistics.moments.mean[0])
        state = state.replace(values=state.values | model.fixed)
        estimate = _values(earlier.result) if np.array_equal(earlier.model.columns, model.columns) else state.values
        state, trace = state.after(model, self._rows(problem), estimate, settings.name, settings.max_iter)
        return _estimate(state, problem, trace)

    def _program_data(self, model: Any, data: Data) -> Data:
        return Data(model.emission.cells(model.read(data.X)), None, data.weight)

    def _population(self, fit: Any, draws: Sites | None = None) -> Any:
        draws = fit.result.flat() if draws is None else draws
        return population_by_draw(fit.model, draws, draws["weights"])

    def _scores(self, fit: Fit) -> Scores:
        """A membership is the mean of those under each draw."""
        return Classifier._scores(self, fit)


def _estimate(state: Stepwise, problem: Problem, trace: list[float]) -> Result:
    model: Any = problem.model
    settings = problem.settings
    values = state.whole.maximized(model, state.values, settings.name)
    if not all(np.isfinite(value).all() for value in (trace, *values.values(), *state.values.values())):
        raise InputError("This batch has probability 0 under the mixture. Check its values, or use method='map'.")
    problems = [_LAGGING] * state.is_lagging
    if isinstance(settings, MLE) and len(collapsed := model.emission.collapsed(values)):
        problems += [f"The variance is at its floor in component {listing(collapsed)}. Use method='map'."]
    sizes = state.whole.sizes
    if len(starved := np.flatnonzero(_has_few_rows(state, problem) & (sizes < 0.01 * sizes.sum()))):
        problems += [f"Hardly any rows fall in component {listing(starved)}. Use fewer, or start from a larger batch."]
    figures = {"trace": np.array(trace), "n_iter": len(trace), "sizes": sizes}
    note = "Stepwise EM refines the optimum of its first batch, and cannot find a cluster that the batch lacked."
    return Result.point("stepwise_em", values, problems, **figures).saying(notes=[note]).keeping(state)


def _has_few_rows(state: Stepwise, problem: Problem) -> np.ndarray:
    return state.whole.sizes < _ROWS_A_COLUMN * state.whole.center.shape[1] * problem.data.weight.mean()


def _values(point: Result) -> Sites:
    return {site: value[0] for site, value in point.flat().items()}


def _architecture(model: Any) -> Any:
    return model.size, type(model.emission), model.emission.shared
