"""Mixtures.

weights  ~ Dirichlet
theta[k] ~ the prior of each column's family, for each component k
z[i]     ~ Categorical(weights), summed out
x[i]     ~ family(theta[z[i]]), independently over columns unless Gaussian ones have a full covariance

With covariates c, row i's weight k is multiplied by exp(membership_coef[k] . c[i]), where c is centred.
For Gaussian columns ``theta`` is a ``mean``, with a ``covariance`` or a ``scale``.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import numpyro
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_choice, check_count
from pgm.core.beliefs import Between, Prevalence, Proportions
from pgm.core.errors import InputError
from pgm.core.records import Sites
from pgm.core.row_wise import answered
from pgm.core.settings import Method
from pgm.core.sources import Rows, Source
from pgm.core.targets import read_rows
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.inference import Block, Data, Emission, Independent
from pgm.inference import Mixture as SummedOut

from .generative import gaussians
from .generative.covariates import with_covariates
from .generative.estimator import Generative, memberships
from .generative.hidden import Components
from .generative.inputs import TermsLike
from .generative.latent_tables import LatentTables
from .generative.priors import Groups
from .generative.reader import ColumnReader, Families
from .generative.regressions import tied_sites
from .shared.definition import Problem
from .shared.fitted import Stated
from .shared.readers import Reader, Survey
from .shared.streaming import Streaming


class MixtureModel(Components):
    def program(self, X: Block, y: None = None) -> None:
        assert isinstance(self.assignment, Independent)
        membership = {site: numpyro.sample(site, self.priors[site]) for site in self.assignment.sites}
        log_weights = self.assignment.log_weights(membership, X.marks)  # under covariates, for each row
        theta = {site: numpyro.sample(site, self.priors[site]) for part in self.parts for site in part.sites}
        families = Emission(self, theta, X)  # in each component, without the gaps

        with numpyro.plate("row", len(families.observed)):
            numpyro.sample("x", SummedOut(log_weights, families), obs=families.observed)


class BaseMixture(Generative[MixtureModel], LatentTables[MixtureModel], Streaming[MixtureModel]):
    n_components: int
    covariance_type: str
    families: Families = "gaussian"
    predictors: TermsLike = None
    covariates: TermsLike = None
    tied: Sequence[str] = ()

    _group_axis = "component"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags

    def fit(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Self:
        """Fit the mixture by the estimator's ``method``.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
            Under "map" or "mle", also a Dask frame or array.
        y : ignored
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.

        Returns
        -------
        self
        """
        return super().fit(X, None, sample_weight)

    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Add a batch of rows by stepwise EM, under "map" or "mle".

        The first batch is fitted as by ``fit``, which a stream may also continue. It must hold rows of every
        cluster, since later batches refine its optimum. The components keep the numbers that it gave them.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
        classes : None

        Returns
        -------
        self
        """
        if classes is not None:  # fit takes the weights in this position
            raise InputError(f"{type(self).__name__} has no classes. Pass sample_weight by name.")
        return super().partial_fit(X, None, None, sample_weight)

    def fit_predict(
        self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None
    ) -> np.ndarray:
        """Fit, and give each row's most probable component.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self.fit(X, y, sample_weight).predict(X)

    @property
    def weights_(self) -> np.ndarray:
        """The probability of each component; with covariates, its mean over the training rows."""
        return np.array(self.diagnostics_.get("shares", self.params_["weights"]))

    @property
    def means_(self) -> np.ndarray:
        """The mean of each Gaussian column, shape (components, columns). An ignored column has its one value."""
        return gaussians.means(self._fitted)

    @property
    def covariances_(self) -> np.ndarray:
        """Of the Gaussian columns: matrices, or variances if they are diagonal or spherical, as in scikit-learn."""
        return gaussians.covariances(self._fitted)

    def score(self, X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> float:
        """The mean log density of the rows.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        scores, weight = self._weighted_scores(X, sample_weight)
        return float(np.average(scores, weights=weight))

    def aic(self, X: TableLike, *, sample_weight: VectorLike | None = None) -> float:
        """Akaike's criterion of a point estimate.

        Parameters
        ----------
        X : table of shape (rows, columns)
        sample_weight : array of shape (rows,), optional
            How often each row counts, as in a table of frequencies.

        Returns
        -------
        float
            Lower is better.
        """
        return self._fitted.model.criterion(self._fitted, "aic", *self._weighted_scores(X, sample_weight))

    def bic(self, X: TableLike, *, sample_weight: VectorLike | None = None) -> float:
        """The Bayesian information criterion of a point estimate.

        Parameters
        ----------
        X : table of shape (rows, columns)
        sample_weight : array of shape (rows,), optional
            How often each row counts, as in a table of frequencies.

        Returns
        -------
        float
            Lower is better.
        """
        return self._fitted.model.criterion(self._fitted, "bic", *self._weighted_scores(X, sample_weight))

    def _weighted_scores(self, X: TableLike, sample_weight: VectorLike | None) -> tuple[np.ndarray, np.ndarray]:
        values, sample_weight = answered(self.score_samples, X, sample_weight=sample_weight)
        scores, _, weight = read_rows(values[:, None], None, sample_weight)
        return scores.column(0).to_numpy(), weight

    def _shares(self, data: Data, draws: Sites) -> np.ndarray:
        logit = self._fitted.model.assignment.logit
        return np.asarray(
            np.exp(logit.log_probs(draws, logit.read(data.X))) @ data.weight if logit else draws["weights"]
        )

    def _memberships(self, data: Data) -> np.ndarray:
        return memberships(self._population, data.X)

    def _reader(self, classes: VectorLike | None = None) -> ColumnReader:
        check_choice("covariance_type", self.covariance_type, gaussians.GAUSSIANS)
        gaussian, labels = (
            gaussians.GAUSSIANS[self.covariance_type],
            np.arange(check_count("n_components", self.n_components)),
        )
        return ColumnReader(type(self).__name__, 0.0, self.families, gaussian, labels, self.predictors, self.covariates)

    def _problem(self, reader: Reader, source: Source[Rows], survey: Survey, settings: Method) -> Problem[MixtureModel]:
        for argument in ("predictors", "covariates", "tied") if source.whole is None else ():
            if (value := getattr(self, argument)) is not None and len(value):
                template = "{argument} needs all rows at once, unlike partial_fit and Dask. Call fit in memory."
                raise InputError(template, cause="rows not in memory", argument=argument)
        return super()._problem(reader, source, survey, settings)

    def _encoder(self) -> ColumnReader:
        return ColumnReader(type(self).__name__, 0.0, None, gaussians.GAUSSIANS["diag"])

    def _model(self, survey: Survey, stated: Stated) -> MixtureModel:
        encoding, reader = survey.digest.encoding, self._reader()
        assignment, coefficients = with_covariates(Independent(len(reader.classes), "weights"), survey)
        groups = Groups(
            assignment, reader.classes, "component", encoding.schema, stated, stated.claims(), by_margins=True
        )._replace(tied=tied_sites(self.tied), data=survey.rows.whole)
        tables = groups.weights_prior("{belief} rules out a component. Lower n_components instead.") | coefficients
        return MixtureModel(**groups.model_arguments(reader.parts(encoding), survey.digest.statistics, tables))


class GaussianMixture(BaseMixture):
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

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state


class Mixture(BaseMixture):
    """A mixture over columns of any family: latent classes, latent profiles, or both at once. Gaps are allowed.

    Parameters
    ----------
    n_components : int
    covariance_type : {"diag", "full", "tied", "spherical"}
        Of the Gaussian columns together, as in :class:`GaussianMixture`.
    families : str, Family or dict, optional
        As for :class:`NaiveBayes`, whose sites it has, with ``weights`` for the components.
    predictors : str or list, optional
        A formula's right side, or a list of columns. Each modelled column's mean is a regression on them, with the
        sites ``intercept`` and ``coef`` for each component in the place of its mean.
    covariates : str or list, optional
        In the same form. Membership is a multinomial logit on them. The site ``weights`` then holds at their training
        mean, and ``membership_coef``, which sums to zero over components, has their effects on the log odds.
    tied : sequence of str
        Sites that all components share, such as ``"scale"``.
    method, priors, fixed, random_state
        As for :class:`GaussianMixture`.
    beliefs : sequence of Between, Proportions and Prevalence
        ``given`` and the keys of ``Prevalence`` are component numbers.

    Examples
    --------
    >>> import pgm
    >>> visits = [[0], [1], [2], [1], [19], [21]]
    >>> model = pgm.Mixture(2, families="poisson", method="mle", random_state=0).fit(visits)
    >>> model.params_["poisson_rate"].round(2).tolist()
    [[1.0], [20.0]]
    """

    _accepted_beliefs = (Between, Proportions, Prevalence)

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "diag",
        families: Families = None,
        predictors: TermsLike = None,
        covariates: TermsLike = None,
        tied: Sequence[str] = (),
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.families = families
        self.predictors = predictors
        self.covariates = covariates
        self.tied = tied
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state
