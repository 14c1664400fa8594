"""Naive Bayes.

class_prob ~ Dirichlet
theta[k, j] ~ the prior of column j's family, for each class k
y[i]        ~ Categorical(class_prob)
x[i, j]     ~ family_j(theta[y[i], j]), independently over columns
"""

from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from pgm.core.arguments import Seed, check_count, position
from pgm.core.beliefs import Between, Prevalence, Proportions
from pgm.core.distributions import BetaWithZeros
from pgm.core.memory import check_fits
from pgm.core.precision import detached, in_float64
from pgm.core.priors import Priors
from pgm.core.records import Array
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.inference import Block, Gaussian, Multinomial, block_rows, log_of, log_sum, map_rows

from .generative.estimator import GenerativeClassifier
from .generative.gaussians import site_draws
from .generative.labelled import Labelled
from .generative.priors import BERNOULLI
from .generative.reader import Families
from .shared.classifier import refuse_impossible
from .shared.design import unique_names


class NaiveBayesModel(Labelled):
    """A part is the columns of one family. Gaps are masked, and so is the label of a row that has none."""

    reserved = ()

    def program(self, X: Block, y: Array) -> None:  # type: ignore[override]
        class_prob = numpyro.sample("class_prob", self.priors["class_prob"])
        theta = {site: numpyro.sample(site, self.priors[site]) for part in self.parts for site in part.sites}
        labelled = X.marks.labelled

        with numpyro.plate("row", len(y)):
            numpyro.sample("y", dist.Categorical(logits=log_of(class_prob)).mask(labelled), obs=y)
            for part, cells in zip(self.parts, X.cells, strict=True):
                family, own = part.family, part.in_use(theta)
                if isinstance(family, Multinomial) and cells:  # its counts are sparse, which NumPyro's cannot be
                    log_density = jnp.asarray(family.log_density(own, cells))[y, jnp.arange(len(y))]
                    numpyro.factor(part.observed_site, jnp.where(labelled, log_density, 0))
                elif cells:
                    given_class = family.given(own, y).mask(cells.mask & labelled[:, None])
                    x = cells.x.T.astype(int if given_class.is_discrete else float)
                    numpyro.sample(part.observed_site, given_class.to_event(1), obs=x)

            if X.marks.known is not None:  # a row without a label has its class summed out
                log_joint = log_of(class_prob)[:, None] + self.log_density(theta, X)
                numpyro.factor("unlabelled", jnp.where(labelled, 0, log_sum(log_joint, 0)))


class BaseNaiveBayes(GenerativeClassifier[NaiveBayesModel]):
    _definition = NaiveBayesModel
    _accepted_beliefs = (Between, Proportions, Prevalence)

    @property
    def priors_(self) -> Priors:
        """Site name to the prior that was used, beliefs included. It can be passed as ``priors``."""
        priors, model = super().priors_, self._fitted.model
        pinned = (model.fixed | model.pinned).get(BERNOULLI)
        if pinned is None or BERNOULLI in (self.fixed or {}) or self.diagnostics_["method"] == "mle":
            return priors
        own = detached(model.priors[BERNOULLI])  # solvers got a 1 in the place of each 0, and a pinned value
        return priors | {
            BERNOULLI: BetaWithZeros(own.concentration1 * (pinned != 0), own.concentration0 * (pinned != 1))
        }

    @property
    def theta_(self) -> np.ndarray:
        """The means of the Gaussian columns, shape (classes, columns)."""
        return site_draws(self._fitted, "mean").mean(0)

    @property
    def var_(self) -> np.ndarray:
        """The variances of the Gaussian columns, shape (classes, columns)."""
        return (site_draws(self._fitted, "scale") ** 2).mean(0)

    @in_float64
    def explain(self, X: TableLike, given: Hashable = None, against: Hashable = None) -> pd.DataFrame:
        """Each column's contribution to the log odds of one class against another.

        Parameters
        ----------
        X : table of shape (rows, columns)
        given : optional
            The class whose odds are meant. By default each but ``against``, and if those are several, the rows of the
            result are indexed by (row, class).
        against : optional
            By default ``classes_[0]``.

        Returns
        -------
        DataFrame
            A column for each of ``X``'s and one named ``(prior)``; a row sums to its log odds. Where the posterior
            ties columns together, what no single column accounts for stands under ``(dependence)``.
        """
        fit, table, classes = self._fitted, self._table(X), self.classes_
        base = 0 if against is None else position(against, classes, "class")
        shown = [k for k in range(len(classes)) if k != base] if given is None else [position(given, classes, "class")]
        rows, population = self._encoded(table), fit.model.by_class(fit)
        check_fits(3 * rows.shape[0] * len(classes) * rows.shape[1], "The contributions", "Pass fewer rows.")
        size = block_rows(max([len(classes) * rows.shape[1], *(scorer.cell_cost for scorer in population.scorers)]))
        terms = map_rows(population.contributions, rows, size=size)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.dstack([terms, np.broadcast_to(np.log(population.weights), terms.shape[:2])])
            log_proba = self._by_row(table, self._scores(fit), lambda scores: jax.nn.logsumexp(scores, 1))
            refuse_impossible(log_proba - log_proba.max(1, keepdims=True), table)
            if fit.model.is_coupled(fit):
                terms = np.dstack([terms, log_proba - terms.sum(2)])
            odds = (terms[:, shown] - terms[:, [base]]).reshape(-1, terms.shape[2])
        names = unique_names([*fit.encoding.schema.names, "(prior)", "(dependence)"])[: terms.shape[2]]
        by_class = pd.MultiIndex.from_product([table.index.to_flat_index(), classes[shown]], names=["row", "class"])
        return pd.DataFrame(odds, index=table.index if len(shown) == 1 else by_class, columns=list(names))


class NaiveBayes(BaseNaiveBayes):
    """Naive Bayes for a table of numbers, counts, text and gaps.

    Parameters
    ----------
    families : str, Family or dict, optional
        One family for all columns, or column to family: a :class:`Family`, or a name from ``docs/families.md``
        such as "poisson" or "lognormal". Otherwise numbers are Gaussian, booleans Bernoulli, and text or pandas
        categories categorical. All "multinomial" columns form one vector of counts.
    forgetting : float
        Each row of positive weight multiplies the weight of all earlier rows by ``1 - forgetting``.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
    beliefs : sequence of Between, Proportions and Prevalence
    priors : dict or sequence, optional
        Site name to NumPyro distribution; or the class probabilities themselves.
    fixed : dict, optional
        Site name to known value.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> X = pd.DataFrame({"mass": [3.1, 3.4, None, 5.2, 4.9], "isle": ["a", "a", "b", "b", "b"]})
    >>> model = pgm.NaiveBayes().fit(X, ["small", "small", "small", "large", "large"])
    >>> model.predict(pd.DataFrame({"mass": [5.0], "isle": [None]})).tolist()
    ['large']
    """

    def __init__(
        self,
        *,
        families: Families = None,
        forgetting: float = 0.0,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike | VectorLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.families = families
        self.forgetting = forgetting
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    def _families(self) -> tuple[Families, Gaussian]:
        return self.families, Gaussian()


class GaussianNB(BaseNaiveBayes):
    """Naive Bayes with every column Gaussian. Gaps are allowed.

    Parameters
    ----------
    ddof : int
        Under MLE, variances are divided by the class's size less this; 1 makes them unbiased.
    forgetting, method, beliefs, priors, fixed, random_state
        As for :class:`NaiveBayes`.

    Examples
    --------
    >>> import pgm
    >>> model = pgm.GaussianNB(method="mle").fit([[-1], [0], [1], [1], [2], [3]], [0, 0, 0, 1, 1, 1])
    >>> model.predict_proba([[0.5]]).round(6).tolist()
    [[0.817574, 0.182426]]
    """

    def __init__(
        self,
        *,
        ddof: int = 0,
        forgetting: float = 0.0,
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike | VectorLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.ddof = ddof
        self.forgetting = forgetting
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    def _families(self) -> tuple[Families, Gaussian]:
        return "gaussian", Gaussian(check_count("ddof", self.ddof, least=0))
