"""Poisson regression.

coef      ~ Normal(0, 2.5 / sd of each feature), unless a belief says otherwise
intercept ~ Normal(log of the overall rate - coef . mean of the features, 2.5)
y[i]      ~ Poisson(exposure[i] * exp(intercept + coef . x[i]))
"""

import copy
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from sklearn.metrics import d2_tweedie_score

from pgm.core.arguments import Seed
from pgm.core.beliefs import RateRatio
from pgm.core.errors import InputError
from pgm.core.partitions import Chunk
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.row_wise import row_wise
from pgm.core.tables import Table, is_dask
from pgm.core.targets import read_numbers, read_rows, vector
from pgm.inference import Data, Likelihood, LogRate, Model, Moments

from .base import Encoding
from .discriminative.features import Batch, column_moments
from .discriminative.ratios import ratio_table
from .problem import Stated
from .shared.regressor import LinearPredictorRegressor, Regressor

_LARGEST_MEAN = 1e18  # NumPy's limit; a prior draw can go beyond it


class PoissonModel(Model):
    """The last column of ``X`` is the exposure. ``exposed`` records whether the fit was given any."""

    exposed: bool = False

    def program(self, X: Any, y: Any = None) -> None:
        coef = numpyro.sample("coef", self.priors["coef"])
        intercept = numpyro.sample("intercept", self.priors["intercept"]) if "intercept" in self.priors else 0.0
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Poisson(X[:, -1] * jnp.exp(intercept + X[:, :-1] @ coef)), obs=y)


class PoissonRegression(LinearPredictorRegressor):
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

    _accepted_beliefs = (RateRatio,)
    _response_domain = "count"
    _exposure: np.ndarray | None = None  # set only on the copies that ``_given`` makes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, exposure: Any = None) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
        y : counts of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row, and 0 an absent one.
        exposure : array of shape (rows,) or float, optional
        """
        self._state = Regressor.fit(self._given(X, exposure, sample_weight), X, y, sample_weight)._state
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, exposure: Any = None
    ) -> Self:
        """Add a batch of rows, as for :class:`LogisticRegression`. Once a batch has had exposure, all need it."""
        given = self._given(X, exposure, sample_weight)
        given._require_exposure()
        self._state = LinearPredictorRegressor.partial_fit(given, X, y, classes, sample_weight)._state
        return self

    @row_wise
    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """The expected count of each row, averaged over the posterior if there is one."""
        return Regressor.predict(self._given(X, exposure), X)

    def predict_draws(
        self, X: Any, *, exposure: Any = None, kind: str = "observation", random_state: Seed = None
    ) -> Any:
        """An xarray with axes (chain, draw, row): new counts, or their means if ``kind="mean"``."""
        return Regressor.predict_draws(self._given(X, exposure), X, kind=kind, random_state=random_state)

    @row_wise
    def predict_interval(
        self, X: Any, prob: float = 0.9, *, exposure: Any = None, kind: str = "observation", random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed ``(low, high)`` for a new count, in whole numbers; or for its mean if ``kind="mean"``."""
        low, high = Regressor.predict_interval(self._given(X, exposure), X, prob, kind=kind, random_state=random_state)
        return (np.floor(low), np.ceil(high)) if kind == "observation" else (low, high)

    def sample_y(self, X: Any, n: int = 1, *, exposure: Any = None, random_state: Seed = None) -> np.ndarray:
        """New counts of shape (n, rows). Each of the ``n`` sets comes from one draw of the parameters."""
        return Regressor.sample_y(self._given(X, exposure), X, n, random_state=random_state)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """The share of the Poisson deviance explained, against one rate for all rows, as in scikit-learn."""
        given = self._given(X, exposure, sample_weight)
        data = given._encode(self._fitted.encoding, *read_rows(X, y, sample_weight))
        kept, size = slice(None) if sample_weight is None else np.flatnonzero(sample_weight), data.X[:, -1]
        return d2_tweedie_score(data.y / size, self.predict(X)[kept], sample_weight=data.weight * size, power=1)

    def program(self, X: Any, y: Any = None, *, exposure: Any = None) -> Callable[[], None]:
        """The NumPyro model bound to this data: a function of no arguments, for your own inference."""
        return Regressor.program(self._given(X, exposure), X, y)

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        *,
        exposure: Any = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container, as for :class:`LogisticRegression`."""
        if X is None and exposure is not None:
            raise InputError("to_arviz was given exposure without X.")
        return Regressor.to_arviz(self._given(X, exposure), X, y, num_draws=num_draws, random_state=random_state)

    def sample_prior(
        self, X: Any, y: Any = None, n: int = 100, *, exposure: Any = None, random_state: Seed = None
    ) -> Any:
        """Counts simulated from the priors and beliefs, shape (n, rows). It needs no fit."""
        return Regressor.sample_prior(self._given(X, exposure), X, y, n, random_state=random_state)

    @in_float64
    def rate_ratios(self, prob: float | None = None, *, per: Any = None) -> pd.DataFrame:
        """The factor by which one unit of each feature multiplies the expected count.

        A posterior gives its median as ``rate_ratio``, and the equal-tailed interval ``low`` to ``high``
        that holds ``prob`` (0.9 by default). A point fit has no interval. ``per={"age": 10}`` gives the factor for
        ten units of that feature. A feature that the fit left out, as constant or collinear, has NaN.
        """
        return ratio_table("rate_ratio", self._fitted if prob is None else self._posterior("An interval"), prob, per)

    def _given(self, X: Any, exposure: Any, sample_weight: Any = None) -> Self:
        """A shallow copy that appends this exposure to the rows it encodes, for the shared methods to run on."""
        given = copy.copy(self)
        if is_dask(X):
            given._exposure = exposure  # each partition reads its own share
        elif exposure is not None:
            table = Table(X)
            is_one = np.isscalar(exposure) and not isinstance(exposure, str)
            values = vector("exposure", np.full(len(table), exposure) if is_one else exposure, table)
            if sample_weight is not None:  # a row of weight 0 is absent, whatever its exposure
                kept = read_numbers("sample_weight", vector("sample_weight", sample_weight, table), table) != 0
                table.keep_rows(kept)
                values = values[kept]
            given._exposure = read_numbers("exposure", values, table, "positive")
        return given

    def _beside(self) -> dict[str, Any]:
        return {"exposure": self._exposure}

    def _for_chunk(self, chunk: Chunk) -> Self:
        return self._given(chunk.X, chunk.beside["exposure"], chunk.beside["sample_weight"])

    def _exposure_of(self, data: Data) -> np.ndarray:
        return np.ones(len(data.X)) if self._exposure is None else self._exposure

    def _with_exposure(self, data: Data) -> Data:
        return data._replace(X=np.column_stack([data.X, self._exposure_of(data)]))

    def _require_exposure(self) -> None:
        if self._exposure is None and self.__sklearn_is_fitted__() and self._fitted.model.exposed:
            raise InputError("This model was fitted with exposure, so counts mean nothing without it. Pass exposure=.")

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        encoding, data, statistics = super()._learn(table, y, weight)
        return encoding, self._with_exposure(data), statistics

    def _read_batch(self, *arguments: Any) -> Batch:
        batch = super()._read_batch(*arguments)
        return batch._replace(data=self._with_exposure(batch.data))

    def _encode(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        if y is not None:
            self._require_exposure()
        return self._with_exposure(super()._encode(encoding, table, y, weight))

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        return super()._model(encoding, data, statistics, stated).replace(exposed=self._exposure is not None)

    def _new_model(self, **arguments: Any) -> Model:
        return PoissonModel(**arguments)

    def _likelihood(self, encoding: Encoding) -> Likelihood:
        return LogRate()

    def _likelihood_data(self, data: Data) -> Data:
        return Data(data.X[:, :-1], LogRate.response(data.y, data.X[:, -1]), data.weight)

    def _response_moments(self, data: Data) -> Moments:
        return column_moments(np.column_stack([data.y, self._exposure_of(data)]), data.weight)

    def _predictor_scale(self, response: Moments) -> tuple[float, float]:
        count, exposure = response.total[0]
        return float(np.log((count + 0.5) / exposure)), 1.0

    def _runaway_cause(self, columns: str) -> str:
        where = f"Every count is 0 in a group of rows that {columns} sets apart" if columns else "Every count is 0"
        return f"{where}: the fit improves without end as their rate falls"

    def _mean(self, X: np.ndarray, draws: Sites) -> np.ndarray:
        with np.errstate(over="ignore"):
            return X[:, -1:] * np.exp(super()._mean(X[:, :-1], draws))

    def _scatter(self, mean: np.ndarray, draws: Sites, rng: np.random.Generator) -> np.ndarray:
        # JAX's own sampler works in float32, and has the wrong variance for large means.
        return rng.poisson(np.minimum(mean, _LARGEST_MEAN))
