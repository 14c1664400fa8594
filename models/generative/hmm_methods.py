"""An estimator of sequences: its fit, and what it says about the states of given steps."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, tails
from pgm.core.errors import warn
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.sources import InMemory
from pgm.core.tables import Table
from pgm.core.types import VectorLike
from pgm.inference import Data, best_path, quantiles, take

from ..shared.export import export, lacks_rows
from . import hmm_states
from .hmm_states import mean_field, whole_field
from .latent_tables import LatentTables
from .sequences import Sequences, SequencesLike, StatesLike, ages, read_sequences
from .states import States, StepReader

if TYPE_CHECKING:
    import xarray


class SequenceEstimator(LatentTables[States]):
    n_states: int
    sequence: Hashable

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        return tags

    @in_float64
    def fit(  # type: ignore[override]
        self,
        X: SequencesLike,
        y: VectorLike | None = None,
        *,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Fit the model by the estimator's ``method``.

        Parameters
        ----------
        X : array, Series or DataFrame of shape (steps,) or (steps, columns), or a list of them
        y : None
        lengths : list of int, optional
            The length of each sequence, if ``X`` holds several end to end.
        states : array of shape (steps,) or a list with one for each sequence, optional
            The states that are known, with None, NaN or -1 elsewhere. A state that appears keeps its number.
        sample_weight : array of shape (sequences,), optional
            A weight of 2 equals a repeated sequence, and 0 an absent one. Sequences come in the order of their first
            rows; under ``sequence``, a Series is read by their names.

        Returns
        -------
        self
        """
        size = check_count("n_states", self.n_states)
        own = read_sequences(X, y, lengths, states, sample_weight, size, self.sequence)
        if isinstance(X, list | tuple) and not own.is_list and len(own.table) < len(own.table.names):
            warn(
                f"X is a list of lists of one length, and is read as {len(own.table)} steps of "
                f"{len(own.table.names)} columns. If each is a sequence, make each a NumPy array."
            )
        return self._fit(InMemory(own.rows))

    @in_float64
    def score(self, X: SequencesLike, y: VectorLike | None = None, *, lengths: VectorLike | None = None) -> float:
        """The total log likelihood; for a posterior, the log of its mean.

        Parameters
        ----------
        X, y, lengths
            As for :meth:`fit`.

        Returns
        -------
        float
            Minus infinity for impossible data.
        """
        data = self._sequences(X, y, lengths)[1]
        return float(hmm_states.log_predictive(self._fitted.model, self._draws, data).sum())

    @in_float64
    def score_samples(self, X: SequencesLike, *, lengths: VectorLike | None = None) -> np.ndarray:
        """The log density of each step given the steps before it. They add up to :meth:`score`.

        The first ``lags`` steps of a sequence have 0.

        Parameters
        ----------
        X, lengths
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (steps,)
        """
        model, (own, data) = self._fitted.model, self._sequences(X, None, lengths)
        scores = hmm_states.log_predictive(model, self._draws, data)[own.answering(model.lags)]
        scores[own.order[ages(own.marks) < model.lags]] = 0
        return scores

    @in_float64
    def aic(
        self, X: SequencesLike, *, lengths: VectorLike | None = None, sample_weight: VectorLike | None = None
    ) -> float:
        """Akaike's criterion of a point estimate.

        Parameters
        ----------
        X, lengths, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
            Lower is better.
        """
        return self._criterion("aic", X, lengths, sample_weight)

    @in_float64
    def bic(
        self, X: SequencesLike, *, lengths: VectorLike | None = None, sample_weight: VectorLike | None = None
    ) -> float:
        """The Bayesian information criterion of a point estimate, with a step as an observation.

        Parameters
        ----------
        X, lengths, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
            Lower is better.
        """
        return self._criterion("bic", X, lengths, sample_weight)

    @in_float64
    def predict(self, X: SequencesLike, *, lengths: VectorLike | None = None, states: StatesLike = None) -> np.ndarray:
        """The Viterbi path, through any known states. For a posterior, that under ``params_``.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (steps,)
        """
        model, (data, steps), values = self._fitted.model, self._steps(X, lengths, states), self.params_
        whole_field(model, {site: value[None] for site, value in values.items()}, data, "log_predictive")
        return best_path(model, {**values}, model.inputs(data).X)[steps]

    @in_float64
    def predict_proba(
        self, X: SequencesLike, *, lengths: VectorLike | None = None, states: StatesLike = None
    ) -> np.ndarray:
        """State probabilities given the whole sequence, as a mean over draws.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (steps, states)
        """
        data, steps = self._steps(X, lengths, states)
        return mean_field(self._fitted.model, self._draws, data, "smoothed")[steps]

    @in_float64
    def filter(self, X: SequencesLike, *, lengths: VectorLike | None = None, states: StatesLike = None) -> np.ndarray:
        """State probabilities given the steps so far, as a mean over draws.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (steps, states)
        """
        data, steps = self._steps(X, lengths, states)
        return mean_field(self._fitted.model, self._draws, data, "filtered")[steps]

    @in_float64
    def predict_draws(
        self, X: SequencesLike, *, lengths: VectorLike | None = None, states: StatesLike = None
    ) -> "xarray.DataArray":
        """:meth:`predict_proba` under each draw of a posterior.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.

        Returns
        -------
        DataArray
            With the axes (chain, draw, row, state).
        """
        import xarray

        fit, (own, data) = self._posterior("predict_draws"), self._sequences(X, None, lengths, states)
        draws = whole_field(fit.model, self._draws, data, "smoothed")[:, own.answering(fit.model.lags)]
        draws = draws.reshape(*fit.result.shape, *draws.shape[1:])
        coords = {"row": own.source.index.to_flat_index().to_numpy(), "state": np.arange(fit.model.size)}
        return xarray.DataArray(draws, coords, ("chain", "draw", "row", "state"), "probability")

    @in_float64
    def predict_interval(
        self, X: SequencesLike, prob: float = 0.9, *, lengths: VectorLike | None = None, states: StatesLike = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed posterior intervals of the state probabilities.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.
        prob : float
            The mass of each interval.

        Returns
        -------
        low, high : ndarray of shape (steps, states)
        """
        model, levels = self._posterior("predict_interval").model, tails(prob)
        data, steps = self._steps(X, lengths, states)
        ends = quantiles(np.moveaxis(whole_field(model, self._draws, data, "smoothed"), 0, 2), levels)
        return ends[steps, :, 0], ends[steps, :, 1]

    @in_float64
    def sample_states(
        self,
        X: SequencesLike,
        n: int = 1,
        *,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
        random_state: Seed = None,
    ) -> np.ndarray:
        """Paths drawn given the data. After MCMC each has its own draw of the parameters.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.
        n : int
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        ndarray of shape (n, steps)
        """
        fit, rng, (data, steps) = self._fitted, self._rng(random_state), self._steps(X, lengths, states)
        draws = take(self._draws, rng.integers(fit.result.n_draws, size=check_count("n", n)))
        return whole_field(fit.model, draws, data, "path", rng)[:, steps]

    @in_float64
    def program(
        self,
        X: SequencesLike,
        y: VectorLike | None = None,
        *,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
    ) -> Callable[[], None]:
        """The NumPyro model bound to these sequences, for your own inference.

        A fitted estimator keeps its columns and priors; an unfitted one takes them from this data.

        Parameters
        ----------
        X, y, lengths, states
            As for :meth:`fit`.

        Returns
        -------
        callable
            A function of no arguments.
        """
        size = self._fitted.model.size if self.__sklearn_is_fitted__() else check_count("n_states", self.n_states)
        return self._bound(read_sequences(X, y, lengths, states, None, size, self.sequence).rows)

    @in_float64
    def to_arviz(
        self,
        X: SequencesLike | None = None,
        y: VectorLike | None = None,
        *,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
        sample_weight: VectorLike | None = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container, with the groups of data if ``X`` is given.

        The pointwise log likelihood, ``step``, is the density of each step given all the other steps of its
        sequence. Leave-one-out then estimates how well a missing step is predicted, for one long sequence too.
        With ``lags``, later steps inform only its state, and it stays their predictor.

        Parameters
        ----------
        X, y, lengths, states, sample_weight
            As for :meth:`fit`. A sequence appears as often as it counts, so weights are whole numbers.
        num_draws : int, optional
            Thin each chain to this many draws.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        InferenceData or DataTree
        """
        if lacks_rows(X, y=y, sample_weight=sample_weight):
            return export(self._fitted, None, num_draws, self._rng(random_state))
        data = self._sequences(X, y, lengths, states, sample_weight)[1]
        schema, given = self._fitted.encoding.schema, self._fitted.encoding.given
        numbers = pd.DataFrame({schema.names[j]: data.X[:, j] for j in given if j not in schema.levels})
        table = None if numbers.empty else Table(numbers)  # of the modelled steps, in their order
        return export(self._fitted, data, num_draws, self._rng(random_state), data.y[:, 0].cumsum(), table)

    def _reader(self, classes: VectorLike | None = None) -> StepReader:
        raise NotImplementedError

    @property
    def _draws(self) -> Sites:
        return self._fitted.result.flat()

    def _criterion(self, name: str, X: SequencesLike, lengths: VectorLike | None, weight: VectorLike | None) -> float:
        data = self._sequences(X, None, lengths, None, weight)[1]
        scores = hmm_states.log_predictive(self._fitted.model, self._draws, data)
        return self._fitted.model.criterion(self._fitted, name, scores, data.weight)

    def _smoothed(self, data: Data, n_draws: int) -> np.ndarray:
        """State probabilities from about this many of the draws."""
        return mean_field(self._fitted.model, self._about(n_draws), data, "smoothed")

    def _about(self, n_draws: int) -> Sites:
        return take(self._draws, slice(None, None, -(-self._fitted.result.n_draws // n_draws)))

    def _memberships(self, data: Data) -> np.ndarray:
        return self._smoothed(data, 200)

    def _shares(self, data: Data, draws: Sites) -> np.ndarray:
        return np.tile(data.weight @ self._memberships(data), (len(draws["transition"]), 1))

    def _sequences(
        self,
        X: SequencesLike,
        y: VectorLike | None,
        lengths: VectorLike | None,
        states: StatesLike = None,
        sample_weight: VectorLike | None = None,
    ) -> tuple[Sequences, Data]:
        own = read_sequences(X, y, lengths, states, sample_weight, self._fitted.model.size, self.sequence)
        return own, self._encode(own.rows)

    def _steps(self, X: SequencesLike, lengths: VectorLike | None, states: StatesLike) -> tuple[Data, np.ndarray]:
        """The modelled steps, and the one that answers for each of the user's rows."""
        own, data = self._sequences(X, None, lengths, states)
        return data, own.answering(self._fitted.model.lags)

    def _read(self, X: SequencesLike, y: VectorLike | None = None, sample_weight: VectorLike | None = None) -> Data:
        return self._sequences(X, y, None, None, sample_weight)[1]
