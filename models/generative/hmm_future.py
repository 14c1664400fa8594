"""The methods of an estimator of sequences that look ahead."""

from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from pgm.core.arguments import check_count, tails
from pgm.core.precision import in_float64
from pgm.core.types import VectorLike
from pgm.inference import Data

from . import hmm_states
from .hmm_forecasts import Outlook, coming_rows, dated, joined, outlooks
from .hmm_methods import SequenceEstimator
from .lags import refuse_needed
from .sequences import Sequences, SequencesLike, StatesLike

FutureLike: TypeAlias = SequencesLike | Mapping[Hashable, object] | None


class Forecasting(SequenceEstimator):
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
