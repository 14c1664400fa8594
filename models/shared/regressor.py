"""Every prediction of a numeric response, from the distribution of the program's site "y"."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from pgm.core.arguments import Seed, check_choice, check_count, tails
from pgm.core.memory import check_fits
from pgm.core.partitions import in_memory
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.row_wise import row_wise
from pgm.core.tables import Table
from pgm.core.targets import read_numbers, read_rows, require_target
from pgm.inference import Data, Model, block_rows, map_rows, random_keys, run

from ..base import Encoding
from ..discriminative.regression import linear_predictor
from ..discriminative.standard_form import FeatureEstimator
from ..problem import Fit, Problem
from ..streams.regression_updates import UpdatingRegression
from .classifier import quantiles

Responder = Callable[[np.ndarray, int], Any]  # a block and its first row's number, to responses (rows, draws)


class Regressor(RegressorMixin, FeatureEstimator):
    _response_domain: ClassVar[str] = "real"

    @row_wise
    def predict(self, X: Any) -> np.ndarray:
        """The mean response of each row, averaged over the posterior if there is one."""
        draws = self._mean_draws(self._fitted.result.flat())
        return self._by_row(Table(X), draws, None, lambda means: np.asarray(means).mean(1))

    @in_float64
    def predict_draws(self, X: Any, *, kind: str = "observation", random_state: Seed = None) -> Any:
        """An xarray with axes (chain, draw, row): new responses, or their means if ``kind="mean"``."""
        import xarray

        result, table = self._posterior("predict_draws").result, Table(X)
        check_fits(len(table) * result.n_draws, "The draws", "Pass fewer rows, or use predict_interval.")
        draws = self._by_row(table, result.flat(), self._noise(kind, random_state), np.asarray)
        coords = {"row": table.index.to_flat_index().to_numpy()}
        return xarray.DataArray(draws.T.reshape(*result.shape, -1), coords, ("chain", "draw", "row"), "y")

    @row_wise
    def predict_interval(
        self, X: Any, prob: float = 0.9, *, kind: str = "observation", random_state: Seed = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed ``(low, high)`` for a new response, or for its mean if ``kind="mean"``."""
        draws, levels = self._posterior("predict_interval").result.flat(), tails(prob)
        draws, rng = self._interval_draws(draws, self._noise(kind, random_state))
        ends = self._by_row(Table(X), draws, rng, lambda block: quantiles(block, levels))
        return ends[:, 0].copy(), ends[:, 1].copy()

    @in_float64
    def sample_y(self, X: Any, n: int = 1, *, random_state: Seed = None) -> np.ndarray:
        """New responses of shape (n, rows). Each of the ``n`` sets comes from one draw of the parameters."""
        result, table, rng = self._fitted.result, Table(X), self._rng(random_state)
        check_fits(check_count("n", n) * len(table), "The draws", "Ask for fewer at a time.")
        picks = rng.integers(result.n_draws, size=n)
        return self._by_row(table, {site: value[picks] for site, value in result.flat().items()}, rng, np.asarray).T

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the variance of ``y`` that :meth:`predict` explains."""
        return r_squared(self.predict(X), y, sample_weight)

    def _response(self, encoding: Encoding, y: Any, table: Table) -> np.ndarray:
        return read_numbers("y", y, table, self._response_domain)

    def _mean_draws(self, draws: Sites) -> Sites:
        """Draws, perhaps fewer, that give the same mean response."""
        return draws

    def _interval_draws(self, draws: Sites, rng: np.random.Generator | None) -> tuple[Sites, Any]:
        """Draws and a source of noise that give each row's responses the same distribution, perhaps more cheaply."""
        return draws, rng

    def _noise(self, kind: str, random_state: Seed) -> np.random.Generator | None:
        check_choice("kind", kind, ("observation", "mean"))
        return self._rng(random_state) if kind == "observation" else None

    def _by_row(
        self, table: Table, draws: Sites, rng: np.random.Generator | None, finish: Callable[[Any], Any]
    ) -> np.ndarray:
        """``finish`` of each block's responses (means, without ``rng``), which have shape (rows, draws)."""
        X = self._encode(self._fitted.encoding, table, None, np.empty(0)).X
        respond, size = self._responder(draws, rng), block_rows(X.shape[1] + len(next(iter(draws.values()))))
        return map_rows(lambda block, rows: finish(respond(block, rows[0])), X, np.arange(len(X)), size=size)

    def _responder(self, draws: Sites, rng: np.random.Generator | None) -> Responder:
        model, draws = jax.device_put((self._fitted.model, draws))
        key = None if rng is None else random_keys(rng, 1)[0]
        return lambda block, first_row: _responses(model, draws, block, key, first_row)


class LinearPredictorRegressor(Regressor, UpdatingRegression):
    """A regression of numbers. Its responses are a matrix product and NumPy's noise, with nothing to compile."""

    @property
    def coef_(self) -> np.ndarray:
        """Shape (features,)."""
        return self.params_["coef"]

    @property
    def intercept_(self) -> float:
        """0 without ``fit_intercept``."""
        return float(self.params_.get("intercept", 0))

    def _mean(self, X: np.ndarray, draws: Sites) -> np.ndarray:
        """Shape (rows, draws)."""
        return linear_predictor(X, draws)

    def _scatter(self, mean: np.ndarray, draws: Sites, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def _responder(self, draws: Sites, rng: np.random.Generator | None) -> Responder:
        if rng is None:
            return lambda block, _: self._mean(block, draws)
        seed = int(rng.integers(2**63))  # blocks run in threads, so each has a generator of its own
        return lambda block, row: self._scatter(self._mean(block, draws), draws, np.random.default_rng([seed, row]))

    def _replicate(self, fit: Fit | Problem, data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        return {"y": self._scatter(self._mean(data.X, draws), draws, rng).T}


def r_squared(predicted: Any, y: Any, sample_weight: Any) -> float:
    """With ``y`` and the weights read as ``fit`` reads them."""
    table, target, weight = read_rows(in_memory(predicted)[:, None], in_memory(y), in_memory(sample_weight))
    return r2_score(read_numbers("y", require_target(target, "score"), table), table.values[:, 0], sample_weight=weight)


def response_distribution(model: Model, values: Sites, X: jax.Array) -> Any:
    """The distribution of site "y". The stand-in response is never scored."""
    return run(model, Data(X, jnp.ones(len(X), int)), values)["y"]["fn"].expand((len(X),))


@jax.jit
def _responses(model: Model, draws: Sites, X: jax.Array, key: jax.Array | None, first_row: jax.Array) -> jax.Array:
    if key is None:
        return jax.vmap(lambda values: response_distribution(model, values, X).mean, out_axes=1)(draws)
    keys = jax.random.split(jax.random.fold_in(key, first_row), len(next(iter(draws.values()))))
    return jax.vmap(lambda values, key: response_distribution(model, values, X).sample(key), out_axes=1)(draws, keys)
