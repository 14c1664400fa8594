"""Every prediction of a numeric response, from the distribution of the program's site "y"."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution
from scipy import special
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from pgm.core.arguments import Seed, check_choice, check_count, tails
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites
from pgm.core.row_wise import answered, row_wise
from pgm.core.sources import Rows
from pgm.core.tables import Matrix
from pgm.core.targets import read_numbers, read_rows, require_target
from pgm.core.types import TableLike, VectorLike
from pgm.inference import (
    Data,
    Model,
    Placed,
    block_rows,
    ends,
    log_means,
    log_of,
    map_rows,
    quantiles,
    random_keys,
    run,
    take,
)

from ..shared.definition import Definition
from ..shared.many_rows import Scores, Shortcut, answer_rows
from ..shared.program import ProgramEstimator

if TYPE_CHECKING:
    import xarray

Responder = Callable[[np.ndarray, int], Array]  # a block and its first row's number, to responses (rows, draws)


class ResponseModel(Definition):
    """A model of ``y`` given ``X``."""

    def responder(self, draws: Sites, rng: np.random.Generator | None) -> Responder:
        """It gives new responses, or without ``rng`` their means."""
        (model, draws), key = jax.device_put((self, draws)), None if rng is None else random_keys(rng, 1)[0]
        return lambda block, first_row: _responses(model, draws, block, key, first_row)


R = TypeVar("R", bound=ResponseModel)


class Regressor(RegressorMixin, ProgramEstimator[R]):
    """An estimator that predicts a number."""

    _has_log_link: ClassVar[bool] = False

    @row_wise
    def predict(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The mean response of each row, averaged over the posterior if there is one.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
        exact : bool
            Run a posterior's every draw on every row. Otherwise over 5,000 rows may take shortcuts, whose error is
            within the Monte Carlo error of the draws.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._means(self._rows(X), exact)

    @in_float64
    def predict_draws(
        self, X: TableLike, *, kind: str = "observation", random_state: Seed = None
    ) -> "xarray.DataArray":
        """A response for each row under each draw of a posterior.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
        kind : {"observation", "mean"}
            New responses, or their means.
        random_state : int or Generator, optional

        Returns
        -------
        DataArray with axes (chain, draw, row)
        """
        return self._draws(self._rows(X), kind, random_state)

    @row_wise
    def predict_interval(
        self,
        X: TableLike,
        prob: float = 0.9,
        *,
        kind: str = "observation",
        random_state: Seed = None,
        exact: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """An equal-tailed posterior interval for each row.

        Parameters
        ----------
        X, kind, random_state
            As for :meth:`predict_draws`.
        prob : float
            The mass of the interval.
        exact : bool
            As for :meth:`predict`.

        Returns
        -------
        low, high : ndarray of shape (rows,)
        """
        return self._interval(self._rows(X), prob, kind, random_state, exact)

    @in_float64
    def sample_y(self, X: TableLike, n: int = 1, *, random_state: Seed = None) -> np.ndarray:
        """New responses.

        Parameters
        ----------
        X : DataFrame, array or list of shape (rows, columns)
        n : int
            The number of sets. Each comes from one draw of the parameters.
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (n, rows)
        """
        return self._sample(self._rows(X), n, random_state)

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The share of the variance of ``y`` that :meth:`predict` explains.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        return r_squared(*answered(self.predict, X, y=y, sample_weight=sample_weight))

    def _means(self, rows: Rows, exact: bool = False) -> np.ndarray:
        draws, summary = self._fitted.result.flat(), mean_of(self._has_log_link)
        shortcut = None if exact else self._shortcut(draws, summary)
        return self._by_row(rows, draws, None, lambda means: np.asarray(means).mean(1), shortcut)

    def _draws(self, rows: Rows, kind: str, random_state: Seed) -> "xarray.DataArray":
        import xarray

        result = self._posterior("predict_draws").result
        check_fits(len(rows.table) * result.n_draws, "The draws", "Pass fewer rows, or use predict_interval.")
        draws = self._by_row(rows, result.flat(), self._noise(kind, random_state), np.asarray)
        coords = {"row": rows.table.index.to_flat_index().to_numpy()}
        return xarray.DataArray(draws.T.reshape(*result.shape, -1), coords, ("chain", "draw", "row"), "y")

    def _interval(
        self, rows: Rows, prob: float, kind: str, random_state: Seed, exact: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        draws, levels = self._posterior("predict_interval").result.flat(), tails(prob)
        draws, rng = self._interval_draws(draws, self._noise(kind, random_state))
        shortcut = self._shortcut(draws, None if rng else ends_of(self._has_log_link, levels))
        found = self._by_row(rows, draws, rng, lambda block: quantiles(block, levels), None if exact else shortcut)
        return found[:, 0].copy(), found[:, 1].copy()

    def _interval_draws(
        self, draws: Sites, rng: np.random.Generator | None
    ) -> tuple[Sites, np.random.Generator | None]:
        """Draws and a source of noise that give each row's responses the same distribution, perhaps more cheaply."""
        return draws, rng

    def _sample(self, rows: Rows, n: int, random_state: Seed) -> np.ndarray:
        result, rng = self._fitted.result, self._rng(random_state)
        check_fits(check_count("n", n) * len(rows.table), "The draws", "Ask for fewer at a time.")
        picks = rng.integers(result.n_draws, size=n)
        return self._by_row(rows, take(result.flat(), picks), rng, np.asarray).T

    def _noise(self, kind: str, random_state: Seed) -> np.random.Generator | None:
        check_choice("kind", kind, ("observation", "mean"))
        return self._rng(random_state) if kind == "observation" else None

    def _shortcut(self, draws: Sites, summary: Callable[[Placed], np.ndarray] | None) -> Shortcut:
        return Shortcut(draws, self._linear_scores, summary if self._fitted.model.has_linear_scores else None)

    def _linear_scores(self, draws: Sites) -> Scores:
        """The mean responses, on the scale of the link."""
        respond, cost = self._fitted.model.responder(draws, None), len(next(iter(draws.values())))
        scores = Scores(lambda X: np.asarray(respond(X, 0))[..., None], cost + self.n_features_in_)
        return scores.then(log_of) if self._has_log_link else scores

    def _by_row(
        self,
        rows: Rows,
        draws: Sites,
        rng: np.random.Generator | None,
        finish: Callable[[Array], np.ndarray],
        shortcut: Shortcut | None = None,
    ) -> np.ndarray:
        """``finish`` of each block's responses (means, without ``rng``), which have shape (rows, draws)."""
        X, respond = self._encode(rows).X, self._fitted.model.responder(draws, rng)
        size = block_rows(X.shape[1] + len(next(iter(draws.values()))))

        def in_full(X: Matrix) -> np.ndarray:
            return map_rows(lambda block, at: finish(respond(block, at[0])), X, np.arange(X.shape[0]), size=size)

        return answer_rows(X, in_full, shortcut)


def mean_of(in_logs: bool) -> Callable[[Placed], np.ndarray]:
    """From placed responses, or their logs, to their mean."""
    return lambda rows: np.exp(log_means(rows)[:, 0]) if in_logs else rows.center[0]


def ends_of(in_logs: bool, levels: tuple[float, float]) -> Callable[[Placed], np.ndarray]:
    return lambda rows: np.exp(ends(rows, levels)) if in_logs else ends(rows, levels)


def spread_normals(n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """An interval needs no independence between rows, so all can share one evenly spread error for each draw."""
    return special.ndtri((rng.permutation(n_draws) + 0.5) / n_draws)


def r_squared(predicted: np.ndarray, y: VectorLike, sample_weight: VectorLike | None) -> float:
    """With ``y`` and the weights read as ``fit`` reads them."""
    table, target, weight = read_rows(predicted[:, None], y, sample_weight)
    return r2_score(read_numbers("y", require_target(target, "score"), table), table.values[:, 0], sample_weight=weight)


def response_distribution(model: Model, values: Sites, X: jax.Array) -> Distribution:
    """The distribution of site "y". The stand-in response is never scored."""
    return run(model, Data(X, jnp.ones(len(X), int)), values)["y"]["fn"].expand((len(X),))


@jax.jit
def _responses(model: Model, draws: Sites, X: jax.Array, key: jax.Array | None, first_row: jax.Array) -> jax.Array:
    if key is None:
        return jax.vmap(lambda values: response_distribution(model, values, X).mean, out_axes=1)(draws)
    keys = jax.random.split(jax.random.fold_in(key, first_row), len(next(iter(draws.values()))))
    return jax.vmap(lambda values, key: response_distribution(model, values, X).sample(key), out_axes=1)(draws, keys)
