"""``partial_fit`` and ``merge``: the fit of any estimator, from another source."""

import copy
from collections.abc import Mapping
from typing import NoReturn, Self

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution
from sklearn.exceptions import NotFittedError

from pgm.core.errors import InputError, warn
from pgm.core.precision import in_float64
from pgm.core.priors import arguments_of
from pgm.core.records import Record
from pgm.core.settings import settings_for
from pgm.core.sources import Batch, Gone, Rows, Source
from pgm.core.targets import warn_if_leaked
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import sentences

from .conjugate import NoEstimateError
from .definition import remembered
from .estimator import Encoding
from .fitted import Fit
from .program import D, ProgramEstimator
from .readers import Digest, Reader, SummingReader, Survey


class Waiting(Record):
    """The state of a stream whose rows give no estimate yet."""

    encoding: Encoding
    digest: Digest
    reason: str

    def _refuse(self) -> NoReturn:
        raise NoEstimateError(sentences([self.reason, "The rows so far are kept, and partial_fit can add more."]))

    model = statistics = result = is_posterior = fingerprint = beliefs = property(_refuse)


class Streaming(ProgramEstimator[D]):
    """An estimator that takes its rows in batches."""

    @in_float64
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        classes: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
    ) -> Self:
        """Add a batch of rows to those of earlier calls of ``fit`` or ``partial_fit``.

        Naive Bayes, the discriminant, a network and the linear regression give the result of one ``fit``, however
        the rows are split; rows that need EM are completed once, when they arrive. Other models approach that result.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
        classes : array, optional
            All the labels of a classifier, if some are to be known before their first row.

        Returns
        -------
        self

        Examples
        --------
        >>> import pgm
        >>> model = pgm.GaussianNB(method="mle").partial_fit([[1], [3]], ["b", "b"])
        >>> model.partial_fit([[5], [7], [9]], ["b", "a", "a"]).theta_.tolist()
        [[8.0], [3.0]]
        """
        warn_if_leaked(X, y)
        X = self._framed(X) if self.__sklearn_is_fitted__() else X
        return self._add(Batch(Rows.of(X, y, sample_weight)), self._reader(classes))

    def _add(self, batch: Source[Rows], reader: Reader) -> Self:
        past = self._past() if self.__sklearn_is_fitted__() else None
        return self._advance(reader, batch, reader.survey(batch, past))

    def _advance(self, reader: Reader, source: Source[Rows], survey: Survey) -> Self:
        """While the rows give no estimate, as can happen under MLE, they are kept with a warning."""
        earlier = state if isinstance(state := vars(self).get("_state"), Fit) else None
        try:
            self._solve(self._problem(reader, source, survey, settings_for(self.method)).replace(earlier=earlier))
        except NoEstimateError as error:
            digest = error.digest or survey.digest
            if digest.pending:
                later = "Until then, rows that need EM cannot be taken."
                raise InputError(sentences([error.message, later])) from None
            warn(
                sentences(
                    [error.message, "The rows are kept, and the model will answer once more of them give an estimate."]
                )
            )
            self._state = Waiting(digest.encoding, digest, error.message)
        return self

    def _past(self) -> Digest:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has no rows yet. Call fit or partial_fit first.")
        if isinstance(state := self._state, Waiting):
            return state.digest
        # A model with nothing to estimate has nothing to remember.
        own = (
            remembered(state, type(self).__name__)
            if state.model.priors.keys() - state.model.fixed.keys()
            else state.result.memory
        )
        return own if isinstance(own, Digest) else Digest(state.encoding, state.statistics, state.fingerprint)


class Merging(Streaming[D]):
    """An estimator whose fit follows from a digest alone, so that two can merge."""

    @in_float64
    def merge(self, other: Self) -> Self:
        """A new estimator fitted to the rows of this one and then those of ``other``. Neither is changed.

        Parameters
        ----------
        other : estimator
            It has the same columns and arguments, apart from ``random_state``.

        Returns
        -------
        estimator

        Examples
        --------
        >>> import pgm
        >>> north = pgm.GaussianNB().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
        >>> south = pgm.GaussianNB().fit([[4], [7], [11], [12]], ["b", "b", "c", "c"])
        >>> north.merge(south).class_count_.tolist()
        [2.0, 4.0, 2.0]
        """
        if type(other) is not type(self):
            raise InputError(f"A {type(self).__name__} can merge only with another, not with a {type(other).__name__}.")
        mine, theirs = (own.get_params(deep=False) | {"method": settings_for(own.method)} for own in (self, other))
        for name in mine:
            if name != "random_state" and not is_same(mine[name], theirs[name]):
                raise InputError(
                    "The estimators differ in {argument}: {mine!r} against {theirs!r}. Only estimators with the same "
                    "arguments can merge.",
                    cause="different arguments",
                    argument=name,
                    mine=getattr(self, name),
                    theirs=getattr(other, name),
                )
        self._check_merge(other)
        reader = self._reader()
        assert isinstance(reader, SummingReader)
        return copy.copy(self)._advance(reader, Gone(), Survey(reader.merge(self._past(), other._past()), Gone()))

    def _check_merge(self, other: Self) -> None:
        """Refuse two fits whose statistics mean different things, although their arguments are the same."""


def is_same(first: object, second: object) -> bool:
    if first is second:
        return True
    if isinstance(first, pd.Series | pd.DataFrame):
        return first.equals(second)
    if isinstance(first, Record | Distribution):
        inside = [vars(own) if isinstance(own, Record) else arguments_of(own) or vars(own) for own in (first, second)]
        return type(first) is type(second) and is_same(*inside)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    return np.array_equal(np.asarray(first), np.asarray(second))
