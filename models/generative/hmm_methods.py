"""The public methods of an estimator of sequences."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from pgm.core.arguments import Seed, check_count, position, tails
from pgm.core.errors import InputError, listing, warn
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MAP
from pgm.core.sources import InMemory
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Data, best_path, quantiles

from ..shared.estimator import Encoding
from ..shared.export import export, lacks_rows
from ..shared.filling import with_rows
from . import hmm_states
from .estimator import profile_table
from .hmm_forecasts import Outlook, coming_rows, dated, joined, outlooks
from .hmm_states import mean_field, some_draws, whole_field
from .lags import needed_gaps, refuse_needed
from .latent_tables import LatentTables
from .sequences import Sequences, SequencesLike, StatesLike, ages, read_evidence, read_sequences
from .states import States, StepReader

if TYPE_CHECKING:
    import xarray


FutureLike: TypeAlias = SequencesLike | Mapping[Hashable, object] | None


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

    def aic(self, X: SequencesLike, *, lengths: VectorLike | None = None) -> float:
        """Akaike's criterion of a point estimate.

        Parameters
        ----------
        X, lengths
            As for :meth:`fit`.

        Returns
        -------
        float
            Lower is better.
        """
        return self._fitted.model.criterion(self._fitted, self.score(X, lengths=lengths), 2)

    @in_float64
    def bic(self, X: SequencesLike, *, lengths: VectorLike | None = None) -> float:
        """The Bayesian information criterion of a point estimate, with a step as an observation.

        Parameters
        ----------
        X, lengths
            As for :meth:`fit`.

        Returns
        -------
        float
            Lower is better.
        """
        scores = hmm_states.log_predictive(self._fitted.model, self._draws, self._sequences(X, None, lengths)[1])
        return self._fitted.model.criterion(self._fitted, scores.sum(), np.log(len(scores)))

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
        draws = some_draws(self._draws, rng.integers(fit.result.n_draws, size=check_count("n", n)))
        return whole_field(fit.model, draws, data, "path", rng)[:, steps]

    @in_float64
    def forecast(
        self,
        X: SequencesLike,
        steps: int,
        prob: float = 0.9,
        *,
        future: FutureLike = None,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
    ) -> pd.DataFrame:
        """What will be observed after each sequence ends.

        Parameters
        ----------
        X, lengths, states
            As for :meth:`fit`.
        steps : int
        prob : float
            The mass of each interval.
        future : DataFrame, or dict of column name to one value or ``steps`` values, optional
            The coming predictors and covariates: ``steps`` rows that hold for every sequence, or those of each, end
            to end or under their names.

        Returns
        -------
        DataFrame
            The ``mean`` and the equal-tailed interval ``low`` to ``high``, which includes the noise of the
            observation and, after MCMC, the parameters' uncertainty. Categorical emissions have a column for each
            symbol's probability instead. The index is ``step``, from 1, with ``sequence`` before it if there are
            several and ``feature`` after it if there are several; among other columns, a categorical one has the
            features ``column[level]``, whose ``mean`` is a probability. A regular index of dates goes on in ``date``.
        """
        fit, levels, (own, data) = self._fitted, tails(prob), self._sequences(X, None, lengths, states)
        if fit.model.lags:
            cells = self._reader().cells(fit.encoding, own.table)
            refuse_needed(fit.encoding, np.isnan(cells), own.table.row_name)
        tables = [
            outlook.table(fit.encoding.schema, levels) for outlook in self._outlooks(own, data, steps, future, True)
        ]
        return joined(dated(tables, own), own.names)

    @in_float64
    def forecast_states(
        self,
        X: SequencesLike,
        steps: int,
        *,
        future: FutureLike = None,
        lengths: VectorLike | None = None,
        states: StatesLike = None,
    ) -> pd.DataFrame:
        """The state probabilities of the steps after each sequence ends, as a mean over draws.

        Parameters
        ----------
        X, steps, future, lengths, states
            As for :meth:`forecast`.

        Returns
        -------
        DataFrame
            A column for each state. The index is ``step``, with ``sequence`` before it if there are several.
        """
        own, data = self._sequences(X, None, lengths, states)
        return joined([outlook.state_table() for outlook in self._outlooks(own, data, steps, future, False)], own.names)

    @in_float64
    def durations(self, prob: float = 0.9) -> pd.DataFrame:
        """How many steps a stay in each state lasts on average, at the mean of any covariates.

        Parameters
        ----------
        prob : float
            The mass of a posterior's interval.

        Returns
        -------
        DataFrame
            A row for each state, with the ``estimate``: infinite if it is never left. A posterior gives its median,
            as it may have no mean, and the interval ``low`` to ``high``.
        """
        with np.errstate(divide="ignore"):
            draws = 1 / (np.asarray(self._draws["transition"]) * (1 - np.eye(self._fitted.model.size))).sum(-1)
        return self._by_state(np.median(draws, 0), draws, prob)

    @in_float64
    def stationary_distribution(self, prob: float = 0.9) -> pd.DataFrame:
        """The share of time that the chain spends in each state in the long run, at the mean of any covariates.

        Parameters
        ----------
        prob : float
            The mass of a posterior's interval.

        Returns
        -------
        DataFrame
            A row for each state, with the ``estimate``. A posterior gives its mean, and the interval ``low`` to
            ``high``. If some states cannot reach each other, the shares are those reached from ``initial``.
        """
        draws = hmm_states.long_run(self._draws["initial"], self._draws["transition"])
        return self._by_state(draws.mean(0), draws, prob)

    @in_float64
    def sample(
        self,
        n: int = 1,
        given: int | None = None,
        evidence: Mapping[Hashable, object] | None = None,
        random_state: Seed = None,
    ) -> tuple[TableLike, np.ndarray]:
        """A sequence in the training data's form, and its states.

        After MCMC the whole sequence comes from one draw of the parameters, weighted by the ``evidence``.

        Parameters
        ----------
        n : int
            The number of steps.
        given : int, optional
            The first state.
        evidence : dict, optional
            Column name to its value at every step, or to ``n`` values with None or NaN where a step is free.
            The states and the other cells are drawn given all of these, earlier and later. It must give any
            predictors and covariates. With lags, it may give a Gaussian column's first steps, but no later ones.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        X : sequence of n steps
        states : ndarray of shape (n,)
        """
        fit, rng, n = self._fitted, self._rng(random_state), check_count("n", n)
        draws = self._draws
        if given is not None:
            draws["initial"] = np.broadcast_to(self._only(given), draws["initial"].shape)
        table = read_evidence({} if evidence is None else evidence, fit.encoding.schema, n)
        _check_given(fit.encoding, evidence or {})
        X = self._reader().cells(fit.encoding, table)
        refuse_needed(fit.encoding, needed_gaps(X, np.arange(n), 0), table.row_name)
        if np.isnan(X[:, np.setdiff1d(range(len(table.names)), fit.encoding.given)]).all():
            X, path = hmm_states.simulate(
                fit.model, some_draws(draws, rng.integers(fit.result.n_draws, size=1)), X, rng
            )
        else:
            X, path = hmm_states.simulate_given(fit.model, draws, X, rng)
        return self._decoded(X, fit.encoding.schema), path

    @in_float64
    def impute(
        self,
        X: SequencesLike,
        *,
        lengths: VectorLike | None = None,
        draws: int | None = None,
        random_state: Seed = None,
    ) -> SequencesLike:
        """``X`` with its gaps filled, given every step of their sequence.

        Parameters
        ----------
        X, lengths
            As for :meth:`fit`.
        draws : int, optional
            The number of copies to fill at random, for multiple imputation. By default a gap gets its conditional
            mean (rounded, for a count) or its most probable symbol. With lags, only draws fill a run of gaps.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        sequences, or a list of them
            In the form of ``X``; a list if ``draws`` is given.
        """
        fit, rng, (own, data) = self._fitted, self._rng(random_state), self._sequences(X, None, lengths)
        schema, tables, encoded = (
            fit.encoding.schema,
            [],
            cast(StepReader, self._encoder()).steps(fit.encoding, own.rows),
        )
        gaps = np.flatnonzero(np.isnan(encoded[:, : len(schema.names)]).any(1))
        rows, ranks = np.sort(own.order[gaps]), np.argsort(own.order[gaps])
        steps, filled = own.answering(fit.model.lags)[own.order[gaps]], encoded[gaps]
        if draws is None and fit.model.lags:  # the mean of a gap after a gap has no closed form
            is_followed = np.roll(own.marks[:, :1], -1) == 0
            refuse_needed(fit.encoding, np.isnan(encoded) & is_followed, own.table.row_name)
        for pick in [None] if draws is None else rng.integers(fit.result.n_draws, size=check_count("draws", draws)):
            if len(gaps) and pick is not None:
                values = some_draws(self._draws, [pick])
                filled = hmm_states.random_guess(fit.model, values, data, encoded[gaps], steps, rng)
            elif len(gaps):
                filled = hmm_states.best_guess(fit.model, self._draws, data, encoded[gaps], steps)
            known = encoded[own.places, : len(schema.names)]
            tables.append(own.as_given(with_rows(schema, own.source, known, rows, [filled[ranks]])))
        return tables[0] if draws is None else tables

    @in_float64
    def profile(self, given: int | None = None, prob: float = 0.9) -> pd.DataFrame:
        """The typical step of a state, with any predictors, lags and covariates at their mean.

        Parameters
        ----------
        given : int, optional
            The state. By default the chain in the long run.
        prob : float
            The share of steps that an interval holds.

        Returns
        -------
        DataFrame
            Each column's ``mean`` and interval ``low`` to ``high``, or each symbol's probability.
        """
        fit, draws = self._fitted, self._draws
        weights = hmm_states.long_run(draws["initial"], draws["transition"])
        weights = weights if given is None else np.broadcast_to(self._only(given), weights.shape)
        population = hmm_states.population_of(fit.model, draws, weights)
        return profile_table(population, fit.encoding.schema, weights / len(weights), prob, fit.encoding.given)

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
        return export(self._fitted, data, num_draws, self._rng(random_state), data.y[:, 0].cumsum())

    @in_float64
    def sample_prior(
        self,
        X: SequencesLike,
        y: VectorLike | None = None,
        n: int = 100,
        *,
        lengths: VectorLike | None = None,
        random_state: Seed = None,
    ) -> tuple[TableLike, np.ndarray]:
        """A sequence under one draw from the priors. It needs no fit.

        Parameters
        ----------
        X, y, lengths
            Sequences that supply the columns, the default scales, and over and over any predictors and covariates.
        n : int
            The number of steps.
        random_state : int or Generator, optional
            By default the estimator's own.

        Returns
        -------
        X : sequence of n steps
        states : ndarray of shape (n,)
        """
        own, rng = read_sequences(X, y, lengths, sequence=self.sequence), self._rng(random_state)
        problem = self._posed(InMemory(own.rows), MAP())
        draws = problem.model.draw_prior(problem, problem.data, 1, rng)
        encoding, given = problem.encoding, self._reader().cells(problem.encoding, own.table).copy()
        check_fits(4 * check_count("n", n) * given.shape[1], f"{n} steps", "Ask for fewer at a time.")
        given[:, np.setdiff1d(range(len(encoding.schema.names)), encoding.given)] = np.nan
        rows, path = hmm_states.simulate(problem.model, draws, given[np.arange(n) % len(given)], rng)
        return self._decoded(rows, problem.encoding.schema), path

    def _reader(self, classes: VectorLike | None = None) -> StepReader:
        raise NotImplementedError

    @property
    def _draws(self) -> Sites:
        return self._fitted.result.flat()

    def _smoothed(self, data: Data, n_draws: int) -> np.ndarray:
        """State probabilities from about this many of the draws."""
        return mean_field(self._fitted.model, self._about(n_draws), data, "smoothed")

    def _about(self, n_draws: int) -> Sites:
        return some_draws(self._draws, slice(None, None, -(-self._fitted.result.n_draws // n_draws)))

    def _memberships(self, data: Data) -> np.ndarray:
        return self._smoothed(data, 200)

    def _shares(self, data: Data, draws: Sites) -> np.ndarray:
        return np.tile(data.weight @ self._memberships(data), (len(draws["transition"]), 1))

    def _forecast(self, data: Data, steps: int, prob: float, n_draws: int) -> pd.DataFrame:
        """After one sequence, with any predictors and covariates held at their last values."""
        encoding, rows = self._fitted.encoding, np.full((1, steps, data.X.shape[1]), np.nan)
        held = np.append(encoding.inputs("predictors"), encoding.inputs("covariates")).astype(int)
        rows[..., held] = data.X[-1, held]
        (outlook,) = outlooks(self._fitted.model, self._about(n_draws), data, rows)
        return outlook.table(self._fitted.encoding.schema, tails(prob))

    def _outlooks(self, own: Sequences, data: Data, steps: int, future: object, with_predictors: bool) -> list[Outlook]:
        rows = coming_rows(self._fitted, own, check_count("steps", steps), future, self.sequence, with_predictors)
        return outlooks(self._fitted.model, self._draws, data, rows)

    def _by_state(self, estimate: np.ndarray, draws: np.ndarray, prob: float) -> pd.DataFrame:
        table, levels = pd.DataFrame({"estimate": estimate}).rename_axis("state"), tails(prob)
        if self._fitted.is_posterior:
            table["low"], table["high"] = np.quantile(draws, levels, 0, method="inverted_cdf")
        return table

    def _decoded(self, X: np.ndarray, schema: Schema) -> TableLike:
        """One sequence in the training data's form, which under ``sequence`` is named 0."""
        table = schema.decode(X[:, : len(schema.names)])
        if self.sequence is not None and isinstance(table, pd.DataFrame):
            table.insert(0, self.sequence, 0)
        return table

    def _only(self, state: int) -> np.ndarray:
        return np.eye(size := self._fitted.model.size)[position(state, range(size), "state")]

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


def _check_given(encoding: Encoding, evidence: Mapping[Hashable, object]) -> None:
    if lacking := [name for j in encoding.given if (name := encoding.schema.names[j]) not in evidence]:
        template = "{columns} is not modelled, so {argument} must give its value: one for all steps, or one for each."
        raise InputError(
            template, cause="missing column", argument="evidence", column=lacking[0], columns=listing(lacking)
        )
