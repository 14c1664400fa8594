"""Poisson regression. Its default priors:

coef      ~ Normal(0, 2.5 / sd of each feature), unless a belief says otherwise
intercept ~ Normal(log of the overall rate - coef . mean of the features, 2.5)
y[i]      ~ Poisson(exp(offset[i] + intercept + coef . x[i])), where offset = log(exposure)
"""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count
from pgm.core.beliefs import RateRatio
from pgm.core.errors import InputError
from pgm.core.precision import in_float64
from pgm.core.records import Array
from pgm.core.row_wise import row_wise
from pgm.core.settings import MAP
from pgm.core.sources import Batch, InMemory, Rows, source_of
from pgm.core.tables import Table
from pgm.core.targets import read_numbers, vector, warn_if_leaked
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, Predictors

from .discriminative.ratios import ratio_table
from .discriminative.regression import BaseRegression, RegressionModel
from .discriminative.regressor import Regressor
from .shared.export import export

if TYPE_CHECKING:
    import xarray

Exposure = VectorLike | float | None


class PoissonModel(RegressionModel):
    def program(self, X: Predictors, y: Array | None = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        offset = 0.0 if X.offset is None else X.offset
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", dist.Poisson(jnp.exp(offset + intercept + X.features @ coef)), obs=y)


class PoissonRegression(Regressor[RegressionModel], BaseRegression):
    """Poisson regression for counts, on numbers and text.

    Every method that reads rows takes ``exposure``: each row's time at risk, area or population, as positive
    numbers of shape (rows,), or one for all. Predictions without it are for one unit. After a fit with
    exposure, the methods that also read ``y`` require it.

    Parameters
    ----------
    fit_intercept, missing, method, priors, fixed, random_state
        As for :class:`LogisticRegression`.
    beliefs : sequence of RateRatio

    Examples
    --------
    >>> import pgm
    >>> model = pgm.PoissonRegression(method="mle").fit([[0], [1]], [10, 10], exposure=[5, 2])
    >>> model.rate_ratios().round(6).values.tolist(), model.predict([[1]], exposure=4).round(6).tolist()
    ([[2.5]], [20.0])
    """

    _family, _definition, _accepted_beliefs = "poisson", PoissonModel, (RateRatio,)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @in_float64
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        *,
        exposure: Exposure = None,
    ) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        X : DataFrame, array, list or Dask collection of shape (rows, columns)
        y : counts of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.
        exposure : array of shape (rows,) or float, optional

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        return self._fit(source_of(X, exposed_rows, y=y, sample_weight=sample_weight, exposure=exposure))

    @in_float64
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        *,
        exposure: Exposure = None,
    ) -> Self:
        """Add a batch of rows, as for :class:`LogisticRegression`.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As for :meth:`fit`. Once a batch has had exposure, all need it.
        classes : None
            Counts have none.

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        return self._add(Batch(self._counted(X, y, sample_weight, exposure)), self._reader(classes))

    @row_wise
    def predict(self, X: TableLike, *, exposure: Exposure = None) -> np.ndarray:
        """The expected count of each row, averaged over the posterior if there is one.

        Parameters
        ----------
        X, exposure
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._means(exposed_rows(X, exposure=exposure))

    @in_float64
    def predict_draws(
        self, X: TableLike, *, exposure: Exposure = None, kind: str = "observation", random_state: Seed = None
    ) -> "xarray.DataArray":
        """A count for each row under each draw of a posterior.

        Parameters
        ----------
        X, exposure
            As for :meth:`fit`.
        kind : {"observation", "mean"}
            New counts, or their means.
        random_state : int or Generator, optional

        Returns
        -------
        DataArray with axes (chain, draw, row)
        """
        return self._draws(exposed_rows(X, exposure=exposure), kind, random_state)

    @row_wise
    def predict_interval(
        self,
        X: TableLike,
        prob: float = 0.9,
        *,
        exposure: Exposure = None,
        kind: str = "observation",
        random_state: Seed = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """An equal-tailed posterior interval for each row. That of a new count is in whole numbers.

        Parameters
        ----------
        X, exposure, kind, random_state
            As for :meth:`predict_draws`.
        prob : float
            The mass of the interval.

        Returns
        -------
        low, high : ndarray of shape (rows,)
        """
        low, high = self._interval(exposed_rows(X, exposure=exposure), prob, kind, random_state)
        return (np.floor(low), np.ceil(high)) if kind == "observation" else (low, high)

    @in_float64
    def sample_y(self, X: TableLike, n: int = 1, *, exposure: Exposure = None, random_state: Seed = None) -> np.ndarray:
        """New counts.

        Parameters
        ----------
        X, exposure, random_state
            As for :meth:`predict_draws`.
        n : int
            The number of sets. Each comes from one draw of the parameters.

        Returns
        -------
        ndarray of shape (n, rows)
        """
        return self._sample(exposed_rows(X, exposure=exposure), n, random_state)

    @in_float64
    def score(
        self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None, *, exposure: Exposure = None
    ) -> float:
        """The share of the Poisson deviance explained, against one rate for all rows, as in scikit-learn.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        rows = self._counted(X, y, sample_weight, exposure)
        data, rates = self._reader().encode(self._fitted.encoding, rows), self._means(rows._replace(beside=None))
        return d2_tweedie_score(data.y / data.X[:, -1], rates, sample_weight=data.weight * data.X[:, -1], power=1)

    @in_float64
    def program(self, X: TableLike, y: VectorLike | None = None, *, exposure: Exposure = None) -> Callable[[], None]:
        """The NumPyro model bound to this data, for your own inference.

        Parameters
        ----------
        X, y, exposure
            As for :meth:`fit`, in memory.

        Returns
        -------
        callable
            A function of no arguments.
        """
        return self._bound(self._counted(X, y, None, exposure))

    @in_float64
    def to_arviz(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        exposure: Exposure = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container.

        Parameters
        ----------
        X, y, num_draws, random_state
            As for :meth:`LogisticRegression.to_arviz`.
        exposure : array of shape (rows,) or float, optional

        Returns
        -------
        InferenceData or DataTree
        """
        if X is not None:
            return export(self._fitted, self._read(X, y, exposure), num_draws, self._rng(random_state))
        if exposure is not None:
            raise InputError("to_arviz was given {argument} without {@X}.", cause="idle argument", argument="exposure")
        return super().to_arviz(X, y, num_draws=num_draws, random_state=random_state)

    @in_float64
    def sample_prior(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        n: int = 100,
        *,
        exposure: Exposure = None,
        random_state: Seed = None,
    ) -> np.ndarray:
        """Counts simulated from the priors and beliefs. It needs no fit.

        Parameters
        ----------
        X, y, exposure
            Rows that supply the columns and default scales.
        n : int
            The number of counts for each row.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (n, rows)
        """
        problem = self._posed(InMemory(exposed_rows(X, y, None, exposure)), MAP())
        return np.asarray(self._sample_prior(problem, check_count("n", n), self._rng(random_state)))

    @in_float64
    def rate_ratios(self, prob: float | None = None, *, per: Mapping[Hashable, float] | None = None) -> pd.DataFrame:
        """The factor by which one unit of each feature multiplies the expected count.

        Parameters
        ----------
        prob, per
            As for :meth:`LogisticRegression.odds_ratios`.

        Returns
        -------
        DataFrame
            A row for each feature, with ``rate_ratio``, and for a posterior ``low`` and ``high``.
        """
        return ratio_table("rate_ratio", self._fitted if prob is None else self._posterior("An interval"), prob, per)

    def _read(self, X: TableLike, y: VectorLike | None = None, exposure: Exposure = None) -> Data:
        return self._reader().encode(self._fitted.encoding, self._counted(X, y, None, exposure))

    def _counted(self, X: TableLike, y: VectorLike | None, weight: VectorLike | None, exposure: Exposure) -> Rows:
        """Rows whose counts are to be set beside those of any earlier fit."""
        if y is not None and exposure is None and self.__sklearn_is_fitted__() and self._fitted.statistics.exposed:
            template = "This model was fitted with exposure, so counts mean nothing without it. Pass exposure=."
            raise InputError(template, cause="no exposure", argument="exposure")
        return exposed_rows(X, y, weight, exposure)


def exposed_rows(
    X: TableLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None, exposure: Exposure = None
) -> Rows:
    rows = Rows.of(X, y, sample_weight)
    if exposure is None:
        return rows
    table = rows.table if sample_weight is None else Table(X)
    is_one = np.isscalar(exposure) and not isinstance(exposure, str)
    values = vector("exposure", np.full(len(table), exposure) if is_one else exposure, table)
    if len(rows.table) < len(table):  # a row of weight 0 is absent, whatever its exposure
        values = values[np.asarray(sample_weight, float) != 0]
    return rows._replace(beside={"exposure": read_numbers("exposure", values, rows.table, "positive")})
