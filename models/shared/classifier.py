"""Every prediction of a classifier, from its class scores under each draw."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import ClassifierMixin

from pgm.core.arguments import Seed, check_count, tails
from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Array, Sites
from pgm.core.row_wise import answered, row_wise
from pgm.core.tables import Matrix, Table
from pgm.core.targets import accuracy
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Placed, draw_levels, entropies, log_shares, map_rows, quantiles, share_ends, take
from pgm.io.arviz import coordinate

from .fitted import Fit
from .many_rows import Scores, Shortcut, answer_rows
from .program import D, ProgramEstimator

if TYPE_CHECKING:
    import xarray

_TINY = 1e-290  # a mean probability above this has lost nothing to underflow


class Memberships(ProgramEstimator[D]):
    """The probabilities of classes or components. A subclass provides ``_scores_by_draw``."""

    _group_axis: ClassVar[str] = "class"

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return np.array(self._fitted.encoding.classes)

    @row_wise
    def predict(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The most probable label of each row.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        # A user's subclass may have a predict_proba of X alone.
        probabilities = self.predict_proba(X, exact=True) if exact else self.predict_proba(X)
        return self.classes_[probabilities.argmax(1)]

    @row_wise
    def predict_proba(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The probability of each class. For a posterior, that of the posterior predictive.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exact : bool
            Run a posterior's every draw on every row. Otherwise over 5,000 rows may take shortcuts, whose error is
            within the Monte Carlo error of the draws.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        shortcut = None if exact else self._predictive_shortcut(self._fitted, np.exp)
        return self._by_row(self._table(X), self._scores(self._fitted), _probabilities, shortcut)

    @row_wise
    def predict_log_proba(self, X: TableLike, *, exact: bool = False) -> np.ndarray:
        """The logarithm of :meth:`predict_proba`, accurate where that underflows.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        shortcut = None if exact else self._predictive_shortcut(self._fitted, np.asarray)
        return self._by_row(self._table(X), self._scores(self._fitted), _log_probabilities, shortcut)

    @in_float64
    def predict_draws(self, X: TableLike) -> "xarray.DataArray":
        """The probability of each class under each draw of a posterior.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        DataArray
            With the axes (chain, draw, row, class). A mixture's last axis is called ``component``.
        """
        import xarray

        fit, table, axis = self._posterior("predict_draws"), self._table(X), self._group_axis
        shape = (len(table), *fit.result.shape, len(self.classes_))
        check_fits(np.prod(shape, dtype=float), "The draws", "Pass fewer rows, or use predict_interval.")
        draws = self._by_row(table, self._scores_by_draw(fit), _softmax).reshape(shape)
        coords = {"row": table.index.to_flat_index().to_numpy(), axis: coordinate(self.classes_)}
        return xarray.DataArray(np.moveaxis(draws, 0, 2), coords, ("chain", "draw", "row", axis), "probability")

    @row_wise
    def predict_interval(
        self, X: TableLike, prob: float = 0.9, *, exact: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed posterior intervals of the class probabilities.

        Parameters
        ----------
        X : table of shape (rows, columns)
        prob : float
            The mass of each interval.
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        low, high : ndarray of shape (rows, classes)
        """
        fit, levels = self._posterior("predict_interval"), tails(prob)
        shortcut = None if exact else self._shortcut(fit, lambda rows: share_ends(rows, levels))
        ends = self._by_row(self._table(X), self._scores_by_draw(fit), lambda own: _ends(own, levels), shortcut)
        return ends[..., 0].copy(), ends[..., 1].copy()

    @row_wise
    def uncertainty(self, X: TableLike, *, exact: bool = False) -> pd.DataFrame:
        """Each row's entropy under a posterior, in nats.

        Parameters
        ----------
        X : table of shape (rows, columns)
        exact : bool
            As for :meth:`predict_proba`.

        Returns
        -------
        DataFrame
            The ``total``, its ``aleatoric`` part, and the ``epistemic`` rest: what the draws disagree about, which
            more training data would remove.
        """
        fit, table = self._posterior("uncertainty"), self._table(X)
        shortcut = None if exact else self._shortcut(fit, entropies)
        found = self._by_row(table, self._scores_by_draw(fit), _entropies, shortcut)
        return pd.DataFrame(found, index=table.index, columns=["total", "aleatoric", "epistemic"])

    def _scores_by_draw(self, fit: Fit[D]) -> Scores:
        """Log class probabilities under each draw, each up to a constant."""
        raise NotImplementedError

    def _scores(self, fit: Fit[D]) -> Scores:
        """Log scores whose sum over draws, once normalised, is the predictive distribution."""
        by_draw = self._scores_by_draw(fit)
        if not fit.is_posterior:
            return by_draw
        averaged = self._averaged(fit, by_draw)

        def of(block: Matrix) -> Array:
            probabilities = averaged(block)
            return np.log(probabilities)[:, None] if probabilities.min() > _TINY else _log_softmax(by_draw.of(block))

        return by_draw._replace(of=of)

    def _averaged(self, fit: Fit[D], by_draw: Scores) -> Callable[[Matrix], np.ndarray]:
        """From rows to their mean probabilities over the draws. Where one is NaN or underflows, logs take over."""
        return lambda block: _softmax(by_draw.of(block)).mean(1)

    def _scores_under(self, fit: Fit[D], draws: Sites) -> Scores:
        """``_scores_by_draw`` for other draws, which have one leading axis."""
        return self._scores_by_draw(fit.replace(result=fit.result.replace(draws=take(draws, None))))

    def _shortcut(self, fit: Fit[D], summary: Callable[[Placed], np.ndarray]) -> Shortcut:
        """For a summary of the class scores, which of two classes are one log odds."""

        def under(draws: Sites) -> Scores:
            scores = self._scores_under(fit, draws)
            return scores.then(_log_odds) if len(self.classes_) == 2 else scores

        return Shortcut(
            fit.result.flat(), under, summary if fit.model.has_linear_scores and len(self.classes_) > 1 else None
        )

    def _predictive_shortcut(self, fit: Fit[D], from_logs: Callable[[np.ndarray], np.ndarray]) -> Shortcut | None:
        """To the distribution that ``_scores`` defines."""
        return self._shortcut(fit, lambda rows: from_logs(log_shares(rows)))

    def _by_row(
        self, table: Table, scores: Scores, finish: Callable[[Array], Array], shortcut: Shortcut | None = None
    ) -> np.ndarray:
        def in_full(X: Matrix) -> np.ndarray:
            return map_rows(lambda block: finish(scores.of(block)), X, size=scores.block_size(X))

        values = answer_rows(self._encoded(table), in_full, shortcut)
        refuse_impossible(values, table)
        return values


class Classifier(ClassifierMixin, Memberships[D]):
    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The accuracy of :meth:`predict`.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y, sample_weight : array of shape (rows,)

        Returns
        -------
        float
        """
        guess, y, sample_weight = answered(self.predict, X, y=y, sample_weight=sample_weight)
        return accuracy(guess, y, sample_weight, self.classes_)


class DiscriminativeClassifier(Classifier[D]):
    """A model of the label given the row."""

    @in_float64
    def sample_y(self, X: TableLike, n: int = 1, *, random_state: Seed = None) -> np.ndarray:
        """New labels.

        Parameters
        ----------
        X : table of shape (rows, columns)
        n : int
            The number of sets. Each comes from one draw of the parameters.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        ndarray of shape (n, rows)
        """
        fit, table, rng = self._fitted, self._table(X), self._rng(random_state)
        check_fits(3 * check_count("n", n) * len(table) * len(self.classes_), "The draws", "Ask for fewer at a time.")
        picks = rng.integers(fit.result.n_draws, size=n)
        probabilities = self._by_row(table, self._scores_under(fit, take(fit.result.flat(), picks)), _softmax)
        return self.classes_[draw_levels(rng, probabilities.reshape(n * len(table), -1)).reshape(-1, n).T]


def refuse_impossible(values: np.ndarray, table: Table, rows: np.ndarray | None = None) -> None:
    """Normalising scores that are all minus infinity leaves NaN."""
    if np.isnan(values.max()):
        row = int(np.isnan(values).reshape(len(values), -1).any(1).argmax())
        raise InputError(
            "The values in {row} have probability 0 in every class. Check them; if the zeros come from "
            "{@method='mle'}, use 'map', which smooths them.",
            cause="impossible values",
            row=table.row_name(row if rows is None else rows[row]),
        )


@np.errstate(invalid="ignore")
def _log_odds(scores: np.ndarray) -> np.ndarray:
    return scores[..., 1:] - scores[..., :1]


def _ends(scores: Array, levels: tuple[float, float]) -> np.ndarray:
    """Quantiles of the probabilities. Of two classes the log odds rank both, so only four draws are transformed."""
    if scores.shape[2] != 2:
        return quantiles(_softmax(scores).swapaxes(1, 2), levels)
    (log_odds := _log_odds(np.asarray(scores))[..., 0]).sort()
    below, share = np.divmod(np.array(levels) * (log_odds.shape[1] - 1), 1)
    ranks = np.minimum(below.astype(int) + np.arange(2)[:, None], log_odds.shape[1] - 1)
    beside = special.expit(np.stack([-log_odds[:, ::-1][:, ranks], log_odds[:, ranks]], 1))
    return beside[:, :, 0] + share * (beside[:, :, 1] - beside[:, :, 0])


@np.errstate(invalid="ignore")  # an impossible row gives NaN
def _softmax(scores: Array) -> np.ndarray:
    weights = np.array(np.moveaxis(np.asarray(scores), -1, 0), order="C")  # a short last axis is slow, in XLA too
    weights -= weights.max(0)
    np.exp(weights, out=weights)
    weights /= weights.sum(0)
    return np.moveaxis(weights, 0, -1)


_log_softmax = jax.jit(jax.nn.log_softmax)


@jax.jit
def _log_probabilities(scores: Array) -> jax.Array:
    return jax.nn.log_softmax(scores[:, 0] if scores.shape[1] == 1 else jax.nn.logsumexp(scores, 1))


def _probabilities(scores: Array) -> Array:
    return _pooled_probabilities(scores) if scores.shape[1] > 1 else _softmax(scores)[:, 0]


@jax.jit
def _pooled_probabilities(scores: Array) -> jax.Array:
    weights = jnp.exp(scores - scores.max((1, 2), keepdims=True)).sum(1)
    return weights / weights.sum(1, keepdims=True)


@jax.jit
def _entropies(scores: Array) -> jax.Array:
    probs = jax.nn.softmax(scores)
    total, aleatoric = (jax.scipy.special.entr(probs.mean(1)).sum(1), jax.scipy.special.entr(probs).sum(2).mean(1))
    return jnp.stack([total, aleatoric, jnp.maximum(total - aleatoric, 0)], 1)
