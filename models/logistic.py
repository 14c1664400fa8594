"""Logistic regression. Its default priors:

    coef      ~ Normal(0, 2.5 / sd of each feature), unless a belief says otherwise
    intercept ~ Normal(-coef . mean of the features, 2.5)
    y[i]      ~ Bernoulli(logits = intercept + coef . x[i])

With more than two classes each has its own intercept and coefficients, which sum to zero over the classes, and
y[i] ~ Categorical(logits = intercept + coef . x[i]).
"""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from pgm.core.beliefs import OddsRatio
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites
from pgm.core.row_wise import row_wise
from pgm.core.types import TableLike
from pgm.inference import Predictors

from .discriminative.ratios import odds_table
from .discriminative.regression import BaseRegression, RegressionModel
from .discriminative.selection import for_caller
from .shared.classifier import DiscriminativeClassifier
from .shared.fitted import Fit
from .shared.many_rows import Scores


class LogisticModel(RegressionModel):
    def program(self, X: Predictors, y: Array | None = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        logits = intercept + X.features @ coef.T
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", (dist.BernoulliLogits if coef.ndim == 1 else dist.CategoricalLogits)(logits), obs=y)


class LogisticRegression(DiscriminativeClassifier, BaseRegression):
    """Logistic regression for two or more classes, on numbers and text.

    ``partial_fit`` fits each batch together with a second-order summary of the earlier ones. It takes "map", "mle" and
    "svi", which there draws from the Laplace approximation. The first batch settles the classes and levels.

    Parameters
    ----------
    fit_intercept : bool
    missing : {"error", "indicator"}
        "indicator" fills a gap with the column's training mean, and adds a feature ``column[missing]``.
    method : {"map", "mle", "mcmc", "svi"} or a settings object
    beliefs : sequence of OddsRatio
    priors : dict, optional
        "intercept" or "coef" to a NumPyro distribution, in the columns' own units.
    fixed : dict, optional
        Site name to known value.
    random_state : int or Generator, optional

    Examples
    --------
    >>> import pgm
    >>> X, y = [[0], [0], [0], [0], [1], [1], [1], [1]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> pgm.LogisticRegression(method="mle").fit(X, y).odds_ratios().round(6).values.tolist()
    [[9.0]]
    """

    _family, _definition, _accepted_beliefs = "bernoulli", LogisticModel, (OddsRatio,)

    @property
    def coef_(self) -> np.ndarray:
        """Shape (1, features) for two classes, else (classes, features)."""
        return for_caller(np.atleast_2d(self.params_["coef"]), self._fitted.encoding)

    @property
    def intercept_(self) -> np.ndarray:
        """Shape (1,) for two classes, else (classes,)."""
        return np.atleast_1d(self.params_.get("intercept", np.zeros(len(self.coef_))))

    @property
    def n_iter_(self) -> np.ndarray:
        """Iterations of the optimiser, or draws in a chain; shape (1,), as in scikit-learn."""
        return np.array([super().n_iter_])

    @row_wise
    def decision_function(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The predictive log odds of ``classes_[1]``; above two classes, centred log probabilities.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows,), or (rows, classes) above two classes
        """
        log_proba = self.predict_log_proba(X, exact=True) if exact else self.predict_log_proba(X)
        if log_proba.shape[1] == 2:
            return log_proba[:, 1] - log_proba[:, 0]
        return log_proba - log_proba.mean(1, keepdims=True)

    @in_float64
    def odds_ratios(
        self,
        prob: float | None = None,
        *,
        per: Mapping[Hashable, float] | None = None,
        event: Hashable = None,
        against: Hashable = None,
    ) -> pd.DataFrame:
        """The factor by which one unit of each feature multiplies the odds of one class against another.

        Parameters
        ----------
        prob : float, optional
            The mass of a posterior's equal-tailed interval, 0.9 by default. A point fit has no interval.
        per : dict, optional
            ``{"age": 10}`` gives the factor for ten units of that feature.
        event : optional
            The class whose odds are meant. By default each class but ``against``.
        against : optional
            By default ``classes_[0]``, or of two classes the one that is not ``event``.

        Returns
        -------
        DataFrame
            A row for each feature, or of several events for each (class, feature). ``odds_ratio`` is the estimate or
            the posterior's median, between ``low`` and ``high``. A constant or collinear feature that the fit left
            out has NaN. The columns' heading names the classes, as do ``attrs["event"]`` and ``attrs["against"]``.
        """
        return odds_table(self._fitted if prob is None else self._posterior("An interval"), prob, per, event, against)

    def _scores_by_draw(self, fit: Fit[RegressionModel]) -> Scores:
        draws = fit.result.flat()
        cost = fit.result.n_draws * len(self.classes_) + draws["coef"].shape[-1]
        return Scores(lambda X: _logits(fit.model.predictor(X, draws)), cost)

    def _averaged(self, fit: Fit[RegressionModel], by_draw: Scores) -> Callable[[np.ndarray], np.ndarray]:
        contrasts = _contrasts(fit.result.flat())
        return lambda X: _mean_probabilities(X, *contrasts)


def _logits(predictor: np.ndarray) -> np.ndarray:
    return predictor if predictor.ndim == 3 else np.stack([np.zeros_like(predictor), predictor], -1)


def _contrasts(draws: Sites) -> list[np.ndarray]:
    """Against the first class: coefficients (other classes, features, draws), and intercepts (other classes, draws)."""
    coef = np.moveaxis(np.asarray(draws["coef"]), 0, -1)
    intercept = draws["intercept"].T if "intercept" in draws else np.zeros_like(coef[..., 0, :])
    return [np.ascontiguousarray(v[None] if coef.ndim == 2 else v[1:] - v[0]) for v in (coef, intercept)]


def _mean_probabilities(X: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """Shape (rows, classes), from one exponential for each class but the first. NaN where that overflows."""
    odds = X @ coef
    odds += intercept[:, None]
    with np.errstate(over="ignore", invalid="ignore"):
        np.exp(odds, out=odds)
        first = 1 / sum(odds, np.ones(1))
        return np.column_stack([first.mean(1), np.vecdot(odds, first).T / first.shape[1]])
