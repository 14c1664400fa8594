"""The public methods of an estimator of sequences."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_count, generator, position, tails
from pgm.core.errors import warn
from pgm.core.precision import detached, in_float64
from pgm.core.records import Sites
from pgm.core.settings import MAP, settings_for
from pgm.inference import Data, best_path

from ..shared.classifier import quantiles
from ..shared.export import export
from ..shared.generative import profile_table, with_rows
from . import hmm_states
from .estimator import LatentEstimator, population_by_draw
from .hmm_states import mean_field, some_draws, whole_field
from .sequences import Sequences, read_evidence, read_sequences


class SequenceEstimator(LatentEstimator):
    """Its ``Data`` hold the rows, their ``Sequences.marks`` as ``y``, and each step's weight."""

    n_states: int

    _independent_rows = False
    _likelihood_name = "step"
    _likelihood_unit = "a step given all the other steps of its sequence"
    _noun = "state"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        return tags

    @in_float64
    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, *, lengths: Any = None, states: Any = None, sample_weight: Any = None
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
            A weight of 2 equals a repeated sequence, and 0 an absent one.
        """
        own = read_sequences(X, y, lengths, states, sample_weight, check_count("n_states", self.n_states))
        if isinstance(X, list | tuple) and not own.is_list and len(own.table) < len(own.table.names):
            warn(
                f"X is a list of lists of one length, and is read as {len(own.table)} steps of "
                f"{len(own.table.names)} columns. If each is a sequence, make each a NumPy array."
            )
        problem = self._problem(own.table, own.marks, own.weight, settings_for(self.method))
        self._keep(problem, self._result(problem, generator(self.random_state)))
        return self

    @in_float64
    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The total log likelihood; for a posterior, the log of its mean. Impossible data give minus infinity."""
        data = self._sequences(X, y, lengths)[1]
        return float(hmm_states.log_predictive(self._fitted.model, self._draws, data).sum())

    @in_float64
    def score_samples(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The log density of each step given the steps before it. They add up to :meth:`score`."""
        return hmm_states.log_predictive(self._fitted.model, self._draws, self._sequences(X, None, lengths)[1])

    def aic(self, X: Any, *, lengths: Any = None) -> float:
        """Akaike's criterion on these sequences. Lower is better."""
        return self._criterion(self.score(X, lengths=lengths), 2)

    def bic(self, X: Any, *, lengths: Any = None) -> float:
        """The Bayesian information criterion, with a step as an observation. Lower is better."""
        scores = self.score_samples(X, lengths=lengths)
        return self._criterion(scores.sum(), np.log(len(scores)))

    @in_float64
    def predict(self, X: Any, *, lengths: Any = None, states: Any = None) -> np.ndarray:
        """The Viterbi path, shape (steps,), through any known ``states``. For a posterior, under ``params_``."""
        model, data, values = self._fitted.model, self._sequences(X, None, lengths, states)[1], self.params_
        whole_field(model, {site: value[None] for site, value in values.items()}, data, "log_predictive")
        return np.array(best_path(model, values, hmm_states.steps_of(model, data)))[: len(data.X)]

    @in_float64
    def predict_proba(self, X: Any, *, lengths: Any = None, states: Any = None) -> np.ndarray:
        """State probabilities given the whole sequence, shape (steps, states), as a mean over draws."""
        return mean_field(self._fitted.model, self._draws, self._sequences(X, None, lengths, states)[1], "smoothed")

    @in_float64
    def filter(self, X: Any, *, lengths: Any = None, states: Any = None) -> np.ndarray:
        """State probabilities given the steps so far, shape (steps, states), as a mean over draws."""
        return mean_field(self._fitted.model, self._draws, self._sequences(X, None, lengths, states)[1], "filtered")

    @in_float64
    def predict_draws(self, X: Any, *, lengths: Any = None, states: Any = None) -> Any:
        """:meth:`predict_proba` under each draw, as an xarray with axes (chain, draw, row, state)."""
        import xarray

        fit, (own, data) = self._posterior("predict_draws"), self._sequences(X, None, lengths, states)
        draws = whole_field(fit.model, self._draws, data, "smoothed").reshape(*fit.result.shape, len(data.X), -1)
        coords = {"row": own.table.index.to_flat_index().to_numpy(), "state": np.arange(fit.model.size)}
        return xarray.DataArray(draws, coords, ("chain", "draw", "row", "state"), "probability")

    @in_float64
    def predict_interval(
        self, X: Any, prob: float = 0.9, *, lengths: Any = None, states: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equal-tailed intervals of the state probabilities: ``(low, high)``, each (steps, states)."""
        model, levels = self._posterior("predict_interval").model, tails(prob)
        draws = whole_field(model, self._draws, self._sequences(X, None, lengths, states)[1], "smoothed")
        ends = quantiles(np.moveaxis(draws, 0, 2), levels)
        return ends[..., 0].copy(), ends[..., 1].copy()

    @in_float64
    def sample_states(
        self, X: Any, n: int = 1, *, lengths: Any = None, states: Any = None, random_state: Seed = None
    ) -> np.ndarray:
        """Paths drawn given the data, shape (n, steps). After MCMC each has its own draw of the parameters."""
        fit, rng, data = self._fitted, self._rng(random_state), self._sequences(X, None, lengths, states)[1]
        draws = some_draws(self._draws, rng.integers(fit.result.n_draws, size=check_count("n", n)))
        return whole_field(fit.model, draws, data, "path", rng)

    @in_float64
    def forecast(
        self, X: Any, steps: int, prob: float = 0.9, *, lengths: Any = None, states: Any = None
    ) -> pd.DataFrame:
        """What will be observed in the ``steps`` after the sequence ends.

        The columns are ``mean`` and the equal-tailed interval ``low`` to ``high``, which includes the noise of
        the observation and, after MCMC, the parameters' uncertainty. Categorical emissions have a column for
        each symbol's probability instead. The index is ``step``, from 1, with ``sequence`` before it if there
        are several and ``feature`` after it if there are several.
        """
        return self._forecast(self._sequences(X, None, lengths, states)[1], check_count("steps", steps), prob)

    @in_float64
    def sample(
        self, n: int = 1, given: Any = None, evidence: Mapping[Hashable, Any] | None = None, random_state: Seed = None
    ) -> tuple[Any, np.ndarray]:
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
            The states and the other cells are drawn given all of these, earlier and later.
        random_state : int or Generator, optional
        """
        fit, rng, n = self._fitted, self._rng(random_state), check_count("n", n)
        draws = self._draws
        if given is not None:
            draws["initial"] = np.broadcast_to(self._only(given), draws["initial"].shape)
        if evidence is None:
            values = some_draws(draws, rng.integers(fit.result.n_draws))
            X, path = hmm_states.simulate(fit.model, values, values["initial"], n, rng)
        else:
            X, path = hmm_states.simulate_given(fit.model, draws, read_evidence(evidence, fit.encoding.schema, n), rng)
        return fit.encoding.schema.decode(X), path

    @in_float64
    def impute(self, X: Any, *, lengths: Any = None, draws: int | None = None, random_state: Seed = None) -> Any:
        """``X`` with its gaps filled, given every step of their sequence.

        A gap gets its conditional mean (rounded, for a count) or its most probable symbol. With ``draws=m``
        the result is a list of ``m`` copies filled at random, for multiple imputation.
        """
        fit, rng, (own, data) = self._fitted, self._rng(random_state), self._sequences(X, None, lengths)
        rows, tables = np.flatnonzero(np.isnan(data.X).any(1)), []
        for pick in [None] if draws is None else rng.integers(fit.result.n_draws, size=check_count("draws", draws)):
            if not len(rows):
                filled = data.X[:0]
            elif pick is None:
                filled = hmm_states.best_guess(fit.model, self._draws, data, rows)
            else:
                filled = hmm_states.random_guess(fit.model, some_draws(self._draws, [pick]), data, rows, rng)
            tables.append(own.as_given(with_rows(fit.encoding.schema, own.table, data.X, rows, [filled])))
        return tables[0] if draws is None else tables

    @in_float64
    def profile(self, given: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The typical step of a state, or of the chain in the long run: each column's mean and interval."""
        fit, draws = self._fitted, self._draws
        weights = hmm_states.long_run(draws["initial"], draws["transition"])
        weights = weights if given is None else np.broadcast_to(self._only(given), weights.shape)
        population = population_by_draw(fit.model, draws, weights)
        return profile_table(population, fit.encoding.schema, weights / len(weights), prob)

    @in_float64
    def program(self, X: Any, y: Any = None, *, lengths: Any = None, states: Any = None) -> Callable[[], None]:
        """The NumPyro model bound to these sequences: a function of no arguments, for your own inference.

        A fitted estimator keeps its columns and priors; an unfitted one takes them from this data.
        """
        if self.__sklearn_is_fitted__():
            model, data = self._fitted.model, self._sequences(X, y, lengths, states)[1]
        else:
            own = read_sequences(X, y, lengths, states, None, check_count("n_states", self.n_states))
            _, data, _, model, *_ = self._problem(own.table, own.marks, own.weight, MAP())
        return functools.partial(detached(model), detached(self._program_data(model, data)))

    @in_float64
    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        *,
        lengths: Any = None,
        states: Any = None,
        num_draws: int | None = None,
        random_state: Seed = None,
    ) -> Any:
        """The fit in the installed ArviZ's own container, with the groups of data if ``X`` is given.

        The pointwise log likelihood, ``step``, is the density of each step given all the other steps of its
        sequence. Leave-one-out then estimates how well a missing step is predicted, for one long sequence too.
        ``num_draws`` thins each chain to that many draws.
        """
        num_draws = None if num_draws is None else check_count("num_draws", num_draws)
        data = None if X is None and y is None else self._sequences(X, y, lengths, states)[1]
        return export(self, data, num_draws, self._rng(random_state))

    @in_float64
    def sample_prior(
        self, X: Any, y: Any = None, n: int = 100, *, lengths: Any = None, random_state: Seed = None
    ) -> Any:
        """``n`` steps and their states, under one draw from the priors. ``X`` supplies columns and scales."""
        own, rng = read_sequences(X, y, lengths), self._rng(random_state)
        problem: Any = self._problem(own.table, own.marks, own.weight, MAP())
        values = some_draws(self._draw_prior(problem, problem.data, 1, rng), 0)
        rows, path = hmm_states.simulate(problem.model, values, values["initial"], check_count("n", n), rng)
        return problem.encoding.schema.decode(rows), path

    @property
    def _draws(self) -> Sites:
        return self._fitted.result.flat()

    def _smoothed(self, data: Data, n_draws: int) -> np.ndarray:
        """State probabilities from about this many of the draws."""
        every = slice(None, None, -(-self._fitted.result.n_draws // n_draws))
        return mean_field(self._fitted.model, some_draws(self._draws, every), data, "smoothed")

    def _forecast(self, data: Data, steps: int, prob: float) -> pd.DataFrame:
        model, schema, last = self._fitted.model, self._fitted.encoding.schema, np.roll(data.y[:, 0] == 1, -1)
        current = np.concatenate([some[:, last] for some in hmm_states.fields(model, self._draws, data, "filtered")])
        tables = [hmm_states.forecast(model, self._draws, schema, own, steps, prob) for own in current.swapaxes(0, 1)]
        return tables[0] if len(tables) == 1 else pd.concat(dict(enumerate(tables)), names=["sequence"])

    def _only(self, state: Any) -> np.ndarray:
        return np.eye(size := self._fitted.model.size)[position(state, range(size), "state")]

    def _sequences(self, X: Any, y: Any, lengths: Any, states: Any = None) -> tuple[Sequences, Data]:
        own = read_sequences(X, y, lengths, states, None, self._fitted.model.size)
        return own, self._encode(self._fitted.encoding, own.table, own.marks, own.weight)

    def _read(self, X: Any, y: Any) -> Data:
        return self._sequences(X, y, None)[1]
