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

from pgm.core.arguments import Seed, check_choice
from pgm.core.beliefs import Between, Prevalence
from pgm.core.records import Sites
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED
from pgm.inference import (
    CorrelatedPopulation,
    Data,
    LatentModel,
    Mixture,
    Model,
    Scatter,
    log_of,
    normalized,
    times_log,
)

from .base import Encoding
from .bayes.classes import class_prior
from .bayes.discriminant_fitting import DiscriminantFitting, conjugate_posterior
from .latent.estimator import as_dense, population_by_draw
from .latent.priors import Components, model_arguments
from .problem import Fit, Stated
from .shared.generative import GenerativeClassifier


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

    def log_likelihood(self, statistics: Any, values: Sites) -> Any:
        """Of the complete rows behind the statistics."""
        return self.log_likelihood_in(slice(None), statistics.scatter.columns(self.columns), values)

    def log_likelihood_in(self, observed: Any, scatter: Scatter, values: Sites) -> Any:
        """Of labelled rows that observe only some of the columns in use."""
        emission: Any = self.emission
        covariance = emission.covariances(values)[:, observed][..., observed]
        of_columns = scatter.columns(observed).log_likelihood(values["mean"][:, observed], covariance)
        return times_log(scatter.count[:, 0], values["class_prob"]).sum() + of_columns


class GaussianDiscriminant(DiscriminantFitting, GenerativeClassifier):
    """A classifier with a multivariate Gaussian for each class. Gaps and missing labels are allowed.

    Complete, labelled rows have closed-form estimates and exact posterior draws. Otherwise it is fitted by
    EM or Gibbs sampling.

    Parameters
    ----------
    covariance_type : {"full", "tied"}
        A covariance for each class (quadratic discriminant analysis), or one for all (linear).
    forgetting : float
        Each row of positive weight multiplies the weight of all earlier rows by ``1 - forgetting``.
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
        """The total weight of each class's labelled rows."""
        return self._running().statistics.counts[:-1].copy()

    @property
    def covariance_(self) -> np.ndarray:
        """Shape (classes, columns, columns), or (columns, columns) if it is tied."""
        return self._covariances()[0] if self._fitted.model.emission.tied else self._covariances()

    covariances_ = covariance_

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        data = super()._encode(encoding, table, y, weight)
        return data._replace(X=as_dense(data.X))

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.classes is not None
        check_choice("covariance_type", self.covariance_type, ("full", "tied"))
        classes, moments, claims = encoding.classes, statistics.moments, stated.claims()
        with np.errstate(over="ignore", invalid="ignore"):  # model_arguments refuses what overflowed
            overall, by_class = moments.pooled(), moments.first(len(classes))
        components = Components(self.covariance_type, classes, self._noun, encoding.schema, overall, by_class)
        tables = {"class_prob": class_prior(stated, classes, claims)}
        return DiscriminantModel(**model_arguments(components, tables, stated, claims))

    def _program_data(self, model: Any, data: Data) -> Data:
        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        return Data((model.emission.cells(model.read(data.X)), labels != UNLABELLED), labels.clip(min=0), data.weight)

    def _population(self, fit: Any, draws: Sites | None = None) -> Any:
        model, own = fit.model, fit.result.flat() if draws is None else draws
        by_draw = population_by_draw(model, own, own["class_prob"])
        if draws is not None or not fit.is_posterior or not (closed := conjugate_posterior(fit)):
            return by_draw
        (mean, shape, dof), class_prob = closed[0].student(), normalized(closed[1])
        return CorrelatedPopulation(class_prob[None], mean, shape, dof, model.columns, model.constants, by_draw)

    def _observed(self, fit: Fit, data: Data) -> Sites:
        return {"y": np.where(data.y == UNLABELLED, np.nan, data.y)} | super()._observed(fit, data)
