"""The methods of an estimator of sequences that make up steps."""

from collections.abc import Hashable, Mapping
from typing import cast

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_count, position
from pgm.core.errors import InputError, listing
from pgm.core.memory import check_fits
from pgm.core.precision import in_float64
from pgm.core.schema import Schema
from pgm.core.settings import MAP
from pgm.core.sources import InMemory
from pgm.core.types import TableLike, VectorLike
from pgm.inference import take

from ..shared.estimator import Encoding
from ..shared.filling import with_rows
from . import hmm_states
from .estimator import profile_table
from .hmm_methods import SequenceEstimator
from .lags import needed_gaps, refuse_needed
from .sequences import SequencesLike, read_evidence, read_sequences
from .states import StepReader


class Sampling(SequenceEstimator):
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
            X, path = hmm_states.simulate(fit.model, take(draws, rng.integers(fit.result.n_draws, size=1)), X, rng)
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
                values = take(self._draws, [pick])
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

    def _decoded(self, X: np.ndarray, schema: Schema) -> TableLike:
        """One sequence in the training data's form, which under ``sequence`` is named 0."""
        table = schema.decode(X[:, : len(schema.names)])
        if self.sequence is not None and isinstance(table, pd.DataFrame):
            table.insert(0, self.sequence, 0)
        return table

    def _only(self, state: int) -> np.ndarray:
        return np.eye(size := self._fitted.model.size)[position(state, range(size), "state")]


def _check_given(encoding: Encoding, evidence: Mapping[Hashable, object]) -> None:
    if lacking := [name for j in encoding.given if (name := encoding.schema.names[j]) not in evidence]:
        template = "{columns} is not modelled, so {argument} must give its value: one for all steps, or one for each."
        raise InputError(
            template, cause="missing column", argument="evidence", column=lacking[0], columns=listing(lacking)
        )
