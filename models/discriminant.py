"""Gaussian discriminant analysis: quadratic, or linear if the covariance is tied.

class_prob    ~ Dirichlet
covariance[k] ~ InverseWishart, one for each class or one for all
mean[k]       ~ Normal(loc, covariance[k] / count)
y[i]          ~ Categorical(class_prob)
x[i]          ~ Normal(mean[y[i]], covariance[y[i]])
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice, check_number
from pgm.core.beliefs import Between, Prevalence
from pgm.core.errors import InputError, listing
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MCMC, MLE
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED, learn_classes, require_target
from pgm.inference import (
    CorrelatedPopulation,
    Data,
    LatentModel,
    Mixture,
    MixtureRows,
    Model,
    NormalInverseWishart,
    Result,
    Scatter,
    collect_moments,
    draw_dirichlet,
    judge_chains,
    log_of,
    normalized,
)

from .base import Encoding
from .generative import GenerativeClassifier
from .latent import LatentEstimator, LatentStatistics, as_dense, population_by_draw
from .latent_priors import Components, model_arguments
from .naive_bayes_priors import class_prior
from .program import Fit, Problem, Stated

_SINGULAR = 1e-12  # an eigenvalue of a correlation matrix that rounding alone could give
_USE_MAP = "Use method='map', whose priors fill the gap."


class DiscriminantModel(LatentModel):
    """``X`` is the emission's ``Cells`` and a mask of the labelled rows. The others have their class summed out."""

    def program(self, X: Any, y: Any = None) -> None:
        cells, labelled = X
        sites = self.sample_sites()
        log_prob = log_of(sites["class_prob"])
        with numpyro.plate("row", len(y)):
            y = numpyro.sample("y", dist.Categorical(logits=log_prob, validate_args=False).mask(labelled), obs=y)
            log_weights = jnp.where(labelled, log_of(1.0 * (y == jnp.arange(self.size)[:, None])), log_prob[:, None])
            numpyro.sample("x", Mixture(log_weights, self.emission, sites, cells), obs=cells.x.T)


class GaussianDiscriminant(LatentEstimator, GenerativeClassifier):
    """A classifier with a multivariate Gaussian for each class. Gaps and missing labels are allowed.

    Complete, labelled rows have closed-form estimates and exact posterior draws. Otherwise it is fitted by
    EM or Gibbs sampling.

    Parameters
    ----------
    covariance_type : {"full", "tied"}
        A covariance for each class (quadratic discriminant analysis), or one for all (linear).
    forgetting : float
        Each row multiplies the weight of all earlier rows by ``1 - forgetting``.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
    beliefs : sequence of Between and Prevalence
    priors : dict or sequence, optional
        Site name to NumPyro distribution; or the class probabilities themselves. The sites are
        ``class_prob``, ``mean`` and ``covariance``.
    fixed : dict, optional
        Site name to known value.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> model = pgm.GaussianDiscriminant(method="mle").fit([[-1], [0], [1], [1], [2], [3]], [0, 0, 0, 1, 1, 1])
    >>> model.predict_proba([[0.5]]).round(6).tolist()
    [[0.817574, 0.182426]]
    """

    _accepted_beliefs = (Between, Prevalence)
    _noun = "class"

    def __init__(
        self,
        *,
        covariance_type: str = "full",
        forgetting: float = 0.0,
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.forgetting = forgetting
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @property
    def class_prior_(self) -> np.ndarray:
        """The probability of each class."""
        return self.params_["class_prob"]

    @property
    def class_count_(self) -> np.ndarray:
        """The total weight of each class's training rows."""
        return self._fitted.statistics.counts[:-1].copy()

    @property
    def covariance_(self) -> np.ndarray:
        """Shape (classes, columns, columns), or (columns, columns) if it is tied."""
        return self._covariances()[0] if self._fitted.model.emission.tied else self._covariances()

    covariances_ = covariance_

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        check_choice("covariance_type", self.covariance_type, ("full", "tied"))
        if self.forgetting != 0:
            weight = weight * (1 - check_number("forgetting", self.forgetting, 0, 1)) ** np.arange(len(weight))[::-1]
        classes = learn_classes(require_target(y, type(self).__name__))
        encoding = Encoding(Schema.learn(table, "real"), classes)
        data, size = self._encode(encoding, table, y, weight), len(classes)
        groups = np.where(data.y == UNLABELLED, size, data.y)
        moments = collect_moments(lambda rows: data.X[rows], groups, weight, size + 1)
        whole = (groups < size).all() and np.isfinite(moments.squares).all() and not np.isnan(data.X).any()
        scatter = Scatter.of(data.X, groups, weight, size) if whole else None
        return encoding, data, LatentStatistics(np.bincount(groups, weight, size + 1), moments, scatter)

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        data = super()._encode(encoding, table, y, weight)
        return data._replace(X=as_dense(data.X))

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.classes is not None
        classes, moments, claims = encoding.classes, statistics.moments, stated.claims()
        components = Components(
            self.covariance_type, classes, self._noun, encoding.schema, moments.pooled(), moments.first(len(classes))
        )
        tables = {"class_prob": class_prior(stated, classes, claims)}
        return DiscriminantModel(**model_arguments(components, tables, stated, claims))

    def _check(self, problem: Problem) -> None:
        super()._check(problem)
        model: Any = problem.model
        classes: Any = problem.encoding.classes
        if (ruled_out := model.fixed.get("class_prob", np.ones(1)) == 0).any():
            raise InputError(f"The class {listing(classes[ruled_out])} was given probability 0, but y has it.")
        if not isinstance(problem.settings, MLE):
            return
        names = [problem.encoding.schema.names[j] for j in model.columns]
        for k, i in np.argwhere(problem.statistics.moments.count[:-1, model.columns] == 0)[:1]:
            raise InputError(
                f"No maximum-likelihood estimate exists: column {names[i]!r} has no observed value in class "
                f"{listing([classes[k]])}. {_USE_MAP}"
            )
        if (scatter := _scatter(problem)) is not None and "covariance" not in model.fixed:
            _refuse_singular(problem, model.emission.estimate(scatter, model.fixed)["covariance"])

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model: Any = problem.model
        settings, counts = problem.settings, problem.statistics.counts[:-1]
        if problem.may_use_fast_path and (scatter := _scatter(problem)) is not None:
            if isinstance(settings, MLE):
                values = model.emission.estimate(scatter, model.fixed) | {"class_prob": normalized(counts)}
                return Result.point("closed-form", values)
            if closed := _closed_form(problem):
                posterior, concentration = closed
                if not isinstance(settings, MCMC):
                    return Result.point("closed-form", posterior.mode() | {"class_prob": normalized(concentration)})
                shape = (settings.num_chains, settings.num_samples)
                draws = posterior.draw(rng, shape) | {"class_prob": draw_dirichlet(rng, concentration, shape)}
                return judge_chains(Result.of("exact", draws).completed(model), model, exact=True)
        result = super()._solve(problem, rng)
        if isinstance(settings, MLE) and "covariance" not in model.fixed:
            values = {site: value[0] for site, value in result.flat().items()}
            for k in model.emission.collapsed(values)[:1]:
                raise InputError(
                    f"No maximum-likelihood estimate exists: some combination of the columns has no variance "
                    f"{_where(problem, k)}. {_USE_MAP}"
                )
        return result

    def _rows(self, problem: Problem) -> MixtureRows:
        model: Any = problem.model
        return MixtureRows(model, *problem.data)

    def _program_data(self, model: Any, data: Data) -> Data:
        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        return Data((model.emission.cells(model.read(data.X)), labels != UNLABELLED), labels.clip(min=0), data.weight)

    def _population(self, fit: Any, draws: Sites | None = None) -> Any:
        model, own = fit.model, fit.result.flat() if draws is None else draws
        by_draw = population_by_draw(model, own, own["class_prob"])
        if draws is not None or not fit.is_posterior or not (closed := _closed_form(fit)):
            return by_draw
        (mean, shape, dof), class_prob = closed[0].student(), normalized(closed[1])
        return CorrelatedPopulation(class_prob[None], mean, shape, dof, model.columns, model.constants, by_draw)

    def _observed(self, fit: Fit, data: Data) -> Sites:
        return {"y": np.where(data.y == UNLABELLED, np.nan, data.y)} | super()._observed(fit, data)


def _scatter(fit: Any) -> Scatter | None:
    """Of the columns in use."""
    scatter, used = fit.statistics.scatter, fit.model.columns
    return scatter and Scatter(scatter.count, scatter.mean[:, used], scatter.squares[:, used][..., used])


def _closed_form(fit: Any) -> tuple[NormalInverseWishart, np.ndarray] | None:
    """The posterior of the Gaussians, and the concentration of the class probabilities (or their fixed value)."""
    model, scatter = fit.model, _scatter(fit)
    if scatter is None or not (posterior := NormalInverseWishart.given(scatter, model.priors, model.fixed)):
        return None
    if "class_prob" in model.fixed:
        return posterior, model.fixed["class_prob"]
    prior = model.priors["class_prob"]
    return (posterior, prior.concentration + fit.statistics.counts[:-1]) if isinstance(prior, dist.Dirichlet) else None


def _refuse_singular(problem: Any, covariance: np.ndarray) -> None:
    names = np.array([problem.encoding.schema.names[j] for j in problem.model.columns], dtype=object)
    for k, matrix in enumerate(covariance.reshape(-1, len(names), len(names))):
        scale = np.sqrt(matrix.diagonal())
        if not scale.all():
            fault = f"column {listing(names[scale == 0])} has no variance"
        elif (found := np.linalg.eigh(matrix / scale / scale[:, None]))[0][0] < _SINGULAR:
            fault = f"the columns {listing(names[np.abs(found[1][:, 0]) > 1e-6])} are linearly dependent"
        else:
            continue
        raise InputError(f"No maximum-likelihood estimate exists: {fault} {_where(problem, k)}. {_USE_MAP}")


def _where(problem: Any, k: int) -> str:
    return "within classes" if problem.model.emission.tied else f"in class {listing([problem.encoding.classes[k]])}"
