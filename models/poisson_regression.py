"""Poisson regression. Its default priors:

coef      ~ Normal(0, 2.5 / sd of each feature), unless a belief says otherwise
intercept ~ Normal(log of the overall rate - coef . mean of the features, 2.5)
y[i]      ~ Poisson(exp(offset[i] + intercept + coef . x[i])), where offset = log(exposure)
"""

import functools
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, invalid
from pgm.core.beliefs import RateRatio
from pgm.core.errors import InputError, warn
from pgm.core.precision import in_float64
from pgm.core.records import Array
from pgm.core.row_wise import row_wise
from pgm.core.settings import MAP
from pgm.core.sources import Batch, InMemory, Rows, source_of
from pgm.core.targets import read_numbers, require_target, warn_if_leaked
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import Predictors

from .discriminative.exposure import Exposure, exposed_rows, rows_at_risk, total_exposure
from .discriminative.ratios import ratio_table
from .discriminative.regression import BaseRegression, RegressionModel
from .discriminative.regressor import Regressor
from .shared.export import lacks_rows

if TYPE_CHECKING:
    import xarray


class PoissonModel(RegressionModel):
    def program(self, X: Predictors, y: Array | None = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        offset = 0.0 if X.offset is None else X.offset
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", dist.Poisson(jnp.exp(offset + intercept + X.features @ coef)), obs=y)


class PoissonRegression(Regressor[RegressionModel], BaseRegression):
    """Poisson regression for counts, on numbers and text.

    Every method that reads rows takes ``exposure``: each row's time at risk, area or population, as numbers of shape
    (rows,), one for all, or the name of a column of ``X``, which the fit remembers. After a fit with numbers, the
    methods that read ``y`` require them, and predictions without them are for one unit, with a warning.

    Parameters
    ----------
    exposure : str or int, optional
        The column of ``X`` that holds the exposure, and is no feature. It travels with the rows through
        scikit-learn's splits and scorers.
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
    _has_log_link = True

    def __init__(
        self,
        *,
        exposure: str | int | None = None,
        fit_intercept: bool = True,
        missing: str = "error",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            fit_intercept=fit_intercept,
            missing=missing,
            method=method,
            beliefs=beliefs,
            priors=priors,
            fixed=fixed,
            random_state=random_state,
        )
        self.exposure = exposure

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
            Or rates whose ``sample_weight`` is their exposure, as in scikit-learn.
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.
        exposure : array of shape (rows,), float or str, optional

        Returns
        -------
        self
        """
        warn_if_leaked(X, y)
        read = functools.partial(rows_at_risk, column=(column := self._column(exposure, is_new_fit=True)))
        return self._fit(source_of(X, read, y=y, sample_weight=sample_weight, exposure=exposure))._remembering(column)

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
        column, rows = self._column(exposure), self._rows(X, y, sample_weight, exposure)
        return self._add(Batch(rows), self._reader(classes))._remembering(column)

    @row_wise
    def predict(self, X: TableLike, *, exposure: Exposure = None, exact: bool = False) -> np.ndarray:
        """The expected count of each row, averaged over the posterior if there is one.

        Parameters
        ----------
        X, exposure
            As for :meth:`fit`.
        exact : bool
            Run a posterior's every draw on every row. Otherwise over 5,000 rows may take shortcuts, whose error is
            within the Monte Carlo error of the draws.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._means(self._rows(X, exposure=exposure), exact)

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
        return self._draws(self._rows(X, exposure=exposure), kind, random_state)

    @row_wise
    def predict_interval(
        self,
        X: TableLike,
        prob: float = 0.9,
        *,
        exposure: Exposure = None,
        kind: str = "observation",
        random_state: Seed = None,
        exact: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """An equal-tailed posterior interval for each row. That of a new count is in whole numbers.

        Parameters
        ----------
        X, exposure, kind, random_state
            As for :meth:`predict_draws`.
        prob : float
            The mass of the interval.
        exact : bool
            As for :meth:`predict`.

        Returns
        -------
        low, high : ndarray of shape (rows,)
        """
        low, high = self._interval(self._rows(X, exposure=exposure), prob, kind, random_state, exact)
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
        return self._sample(self._rows(X, exposure=exposure), n, random_state)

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
        source = source_of(X, self._rows, y=y, sample_weight=sample_weight, exposure=exposure)
        observed, rates, weight = source.fold(self._rates, lambda one, other: np.hstack([one, other]))
        return d2_tweedie_score(observed, rates, sample_weight=weight, power=1)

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
        return self._bound(self._rows(X, y, None, exposure))

    @in_float64
    def to_arviz(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        sample_weight: VectorLike | None = None,
        exposure: Exposure = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container.

        Parameters
        ----------
        X, y, sample_weight, num_draws, random_state
            As for :meth:`LogisticRegression.to_arviz`.
        exposure : array of shape (rows,), float or str, optional

        Returns
        -------
        InferenceData or DataTree
        """
        bare = lacks_rows(X, y=y, sample_weight=sample_weight, exposure=exposure)
        rows = None if bare else self._rows(X, y, sample_weight, exposure)
        data, table = (None, None) if rows is None else (self._encode(rows), rows.table)
        return self._exported(data, table, num_draws, random_state)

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
        problem = self._posed(InMemory(exposed_rows(X, y, None, exposure, self._column(exposure, True))), MAP())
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
        fit = self._fitted if prob is None else self._posterior("An interval")
        return ratio_table("rate_ratio", fit, np.asarray(fit.result.flat()["coef"]), prob, per)

    def _rates(self, rows: Rows) -> np.ndarray:
        """Each row's observed and expected rate, and the weight of that."""
        # scikit-learn's searches pass the weights of rates to fit alone.
        domain = "count" if self._fitted.statistics.exposed else "amount"
        observed, units = read_numbers("y", require_target(rows.y, "score"), rows.table, domain), total_exposure(rows)
        return np.stack([observed / units, self._means(rows._replace(y=None, beside=None)), rows.weight * units])

    def _column(self, exposure: Exposure, is_new_fit: bool = False) -> Hashable:
        """The column of ``X`` that holds exposures, if any."""
        if self.__sklearn_is_fitted__() and not is_new_fit:
            return self._fitted.statistics.exposure_column
        if not isinstance(self.exposure, str | numbers.Integral | None):
            raise invalid("exposure", "the name of a column (numbers go to fit)", self.exposure)
        return exposure if self.exposure is None and isinstance(exposure, str) else self.exposure

    def _remembering(self, column: Hashable) -> Self:
        self._state = self._state.replace(statistics=self._state.statistics.replace(exposure_column=column))
        return self

    def _rows(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        exposure: Exposure = None,
    ) -> Rows:
        """Rows whose counts are to be set beside those of any earlier fit."""
        column, is_fitted = self._column(exposure), self.__sklearn_is_fitted__()
        if is_fitted and self._fitted.statistics.exposed and exposure is None and column is None:
            if y is not None:
                template = "This model was fitted with exposure, so counts mean nothing without it. Pass exposure=."
                raise InputError(template, cause="no exposure", argument="exposure")
            template = (
                "This model was fitted with exposure and is given none, so it predicts for one unit. Pass {argument} "
                "(1 for rates). scikit-learn's scorers and cross_val_predict drop it: for those, name a column of X, "
                "as in PoissonRegression(exposure='years')."
            )
            warn(Message(template, "unit exposure", argument="exposure"))
        return rows_at_risk(self._framed(X) if is_fitted else X, y, sample_weight, exposure, column)
