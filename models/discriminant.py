"""Gaussian discriminant analysis: quadratic, or linear if the covariance is tied.

class_prob    ~ Dirichlet
covariance[k] ~ InverseWishart, one for each class or one for all
mean[k]       ~ Normal(loc, covariance[k] / count)
y[i]          ~ Categorical(class_prob)
x[i]          ~ Normal(mean[y[i]], covariance[y[i]])
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice
from pgm.core.beliefs import Between, Prevalence
from pgm.core.records import Array
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.inference import Block, Emission, Gaussian, Mixture, log_of

from .generative import gaussians
from .generative.correlated import CorrelatedClasses
from .generative.estimator import GenerativeClassifier
from .generative.reader import Families
from .shared.fitted import Stated
from .shared.readers import Survey


class DiscriminantModel(CorrelatedClasses):
    def program(self, X: Block, y: Array) -> None:  # type: ignore[override]
        class_prob = numpyro.sample("class_prob", self.priors["class_prob"])
        covariance = numpyro.sample("covariance", self.priors["covariance"])
        mean = numpyro.sample("mean", self.priors["mean"])
        normal = Emission(self, {"mean": mean, "covariance": covariance}, X)  # in each class, without the gaps
        labelled = X.marks.labelled

        with numpyro.plate("row", len(y)):
            y = numpyro.sample(
                "y", dist.Categorical(logits=log_of(class_prob), validate_args=False).mask(labelled), obs=y
            )
            # A labelled row comes from its class, and any other from the mixture of all.
            weights = jnp.where(labelled, y == jnp.arange(self.size)[:, None], class_prob[:, None])
            numpyro.sample("x", Mixture(log_of(weights), normal), obs=normal.observed)


class GaussianDiscriminant(GenerativeClassifier[DiscriminantModel]):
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
    _definition = DiscriminantModel

    def __init__(
        self,
        *,
        covariance_type: str = "full",
        forgetting: float = 0.0,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike | VectorLike = None,
        fixed: FixedLike = None,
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
    def means_(self) -> np.ndarray:
        """The mean of each column, shape (classes, columns). An ignored column has its one value."""
        return gaussians.means(self._fitted)

    @property
    def covariance_(self) -> np.ndarray:
        """Shape (classes, columns, columns), or (columns, columns) if it is tied."""
        return gaussians.covariances(self._fitted)

    covariances_ = covariance_

    def _model(self, survey: Survey, stated: Stated) -> DiscriminantModel:
        model, overall = super()._model(survey, stated), survey.digest.statistics.parts[0].pooled()
        is_stated = {*stated.priors, *stated.fixed} - {"class_prob"} or any(
            isinstance(own, Between) for own in stated.beliefs
        )
        return model if is_stated or overall.squares.any() or not overall.count.any() else model.ignoring_all(overall)

    def _families(self) -> tuple[Families, Gaussian]:
        check_choice("covariance_type", self.covariance_type, ("full", "tied"))
        return "gaussian", gaussians.GAUSSIANS[self.covariance_type]
