"""``partial_fit``, ``merge`` and ``forgetting``, for estimators whose rows reduce to mergeable statistics."""

import copy
import functools
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from pgm.core.arguments import check_number
from pgm.core.errors import InputError, warn
from pgm.core.precision import in_float64
from pgm.core.settings import PointMethod, settings_for
from pgm.core.tables import Table
from pgm.core.targets import check_classes, read_rows, warn_if_leaked
from pgm.inference import Data, Result, fade, merge_all, take

from ..base import Encoding
from ..problem import Problem
from ..shared.fingerprint import Fingerprint
from .digest import Digest, Expectation, Expecter, NoEstimateError, Waiting, differing_arguments
from .digest_solver import DigestSolver
from .joining import joined, with_believed_classes, with_declared_classes
from .partitioned import Passes, TakesPartitions


class Streaming(DigestSolver, TakesPartitions):
    """Rows become a ``Digest``, digests merge, and the fit is solved from the digest alone."""

    forgetting: float

    @in_float64
    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those of earlier calls of ``fit`` or ``partial_fit``.

        Rows that need no EM give the result of one ``fit``, however they are split. The others are completed by
        EM once, when they arrive. New classes and levels may appear in any batch. While the rows give no
        estimate, as can happen under ``method="mle"``, they are kept with a warning.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.
        classes : array, optional
            All the labels of a classifier, if some are to be known before their first row.

        Examples
        --------
        >>> import pgm
        >>> model = pgm.GaussianNB(method="mle").partial_fit([[1], [3]], ["b", "b"])
        >>> model.partial_fit([[5], [7], [9]], ["b", "a", "a"]).theta_.tolist()
        [[8.0], [3.0]]
        """
        warn_if_leaked(X, y)
        table, target, weight = read_rows(X, y, sample_weight)
        past = self._running() if self.__sklearn_is_fitted__() else None
        digest = self._digest(table, target, weight, past)
        digest = digest if past is None else self._merged(past, digest)
        digest = self._widened_to(digest, self._announced(digest, classes))
        self._check_batch(digest, table, target, weight)

        def expecter(problem: Problem) -> Any:
            return self._expecter(problem, self._incomplete_rows(problem.encoding, table, target, weight))

        return self._advance(digest, None if past is not None and past.pending else expecter)

    @in_float64
    def merge(self, other: Self) -> Self:
        """A new estimator fitted to the rows of this one and then those of ``other``. Neither is changed.

        The two must have the same columns and arguments, apart from ``random_state``.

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
        for name in differing_arguments(self, other)[:1]:
            raise InputError(
                f"The estimators differ in {name}: {getattr(self, name)!r} against {getattr(other, name)!r}. "
                "Only estimators with the same arguments can merge."
            )
        return copy.copy(self)._advance(self._merged(self._running(), other._running()), None)

    # Chunks of rows, which may be read in other processes. Callers enter the float64 scope.

    def _digest(self, table: Table, y: Any, weight: np.ndarray, past: Digest | None = None) -> Digest:
        """Rows from ``read_rows``, of any number of classes and levels. ``past`` chooses their columns."""
        encoding = self._chunk_encoding(table, y, past)
        if past is not None:  # the form decides whether columns are matched by name
            encoding = encoding.replace(schema=encoding.schema.replace(form=past.encoding.schema.form))
        return self._digest_of(*self._read_into(encoding, table, y, weight), len(weight))

    def _merged(self, earlier: Digest, later: Digest) -> Digest:
        encoding = joined(earlier.encoding, later.encoding, [self._undecided(earlier), self._undecided(later)])
        earlier, later = self._widened_to(earlier, encoding), self._widened_to(later, encoding)
        factor, rows = self._kept_share() ** later.n_rows, earlier.fingerprint.merge(later.fingerprint)
        return Digest(
            encoding,
            merge_all(earlier.statistics, later.statistics, factor),
            rows.replace(weighted=rows.weighted or factor != 1),
            float(merge_all(earlier.incomplete, later.incomplete, factor)),
            merge_all(earlier.expected, later.expected, factor),
            earlier.pending + later.pending,
        )

    def _fit_digest(self, digest: Digest, expecter: Expecter | None = None) -> Self:
        """``fit``, from a digest of all rows. Those that are ``pending`` need an E step over all of them."""
        if digest.encoding.classes is not None:
            check_classes(digest.encoding.classes)
        self._store(*self._solved(digest, expecter, patient=False))
        return self

    def _fit_by_passes(self, passes: Passes, rng: np.random.Generator) -> None:
        """One pass if the rows are complete, and else one more for each iteration of EM."""
        digest = passes.reduce(Streaming._digest, passes.reader._merged)
        if digest.pending and not isinstance(settings_for(self.method), PointMethod):
            what = f"samplers beside rows with a missing label or a gap that needs EM ({digest.pending:,} here)"
            raise self._needs_rows(what, "Use method='map', drop those rows")

        def expect(problem: Problem, values: Any) -> Expectation:
            return passes.reduce(
                lambda reader, *rows: reader._expectation(problem, values, *rows), passes.reader._merged_expectations
            )

        self._fit_digest(digest, lambda problem: functools.partial(expect, problem))

    def _expectation(self, problem: Problem, values: Any, table: Table, y: Any, weight: np.ndarray) -> Expectation:
        """One chunk's part in the E step."""
        data = self._incomplete_rows(problem.encoding, table, y, weight)
        return self._expecter(problem, data, once=True)(values)._replace(n_rows=len(weight))

    def _merged_expectations(self, earlier: Expectation, later: Expectation) -> Expectation:
        factor = self._kept_share() ** later.n_rows
        statistics = merge_all(earlier.statistics, later.statistics, factor)
        log_likelihood = (factor * earlier.log_likelihood if factor else 0.0) + later.log_likelihood
        return Expectation(log_likelihood, statistics, earlier.n_rows + later.n_rows)

    # What a subclass provides, beside the hooks of ``DigestSolver``.

    def _whole_encoding(self, table: Table, y: Any) -> Encoding:
        """Of all the training rows."""
        encoding = self._chunk_encoding(table, y, None)
        assert encoding.classes is not None
        return encoding.replace(classes=check_classes(encoding.classes))

    def _chunk_encoding(self, table: Table, y: Any, past: Digest | None) -> Encoding:
        raise NotImplementedError

    def _collect(self, encoding: Encoding, data: Data) -> Any:
        """The statistics of a digest: a pytree for ``merge_all``."""
        raise NotImplementedError

    def _is_incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        """Which rows need EM."""
        raise NotImplementedError

    def _widened(self, statistics: Any, old: Encoding, new: Encoding) -> Any:
        """The statistics, or the expected ones, under an encoding with more classes or levels."""
        raise NotImplementedError

    def _undecided(self, digest: Digest) -> np.ndarray:
        """The columns whose type no value has shown yet."""
        return np.zeros(len(digest.encoding.schema.names), bool)

    def _announced(self, digest: Digest, classes: Any) -> Encoding:
        """The encoding with the classes and levels that the user has named, though no row may have had them."""
        stated = self._stated(settings_for(self.method))
        if classes is None:
            encoding = with_believed_classes(digest.encoding, stated.beliefs)
        else:
            encoding = with_declared_classes(digest.encoding, classes)
        # EM would share unlabelled rows evenly among classes that nothing tells apart, and that would last.
        told_apart = (stated.priors | stated.fixed).keys() - {"class_prob"} or any(
            getattr(belief, "given", None) is not None for belief in stated.beliefs
        )
        assert digest.encoding.classes is not None and encoding.classes is not None
        if not digest.encoding.classes.size and not (told_apart and encoding.classes.size):
            raise InputError("Every label of the first batch is missing. Start the stream with some labelled rows.")
        return encoding

    def _check_batch(self, digest: Digest, table: Table, y: Any, weight: np.ndarray) -> None:
        """Refuse a row of the latest batch, while it can still be named."""

    # The steps of a fit.

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        return self._read_into(self._whole_encoding(table, y), table, y, weight)

    def _keep(self, problem: Problem, result: Result) -> None:
        digest = self._digest_of(problem.encoding, problem.data, problem.statistics)
        if digest.pending and self._can_complete(problem):
            rows = take(problem.data, self._is_incomplete(problem.encoding, problem.data))
            values = {site: value.mean(0) for site, value in result.flat().items()}
            digest = digest.replace(expected=self._expecter(problem, rows, once=True)(values).statistics, pending=0)
        self._store(problem, result, digest)

    def _store(self, problem: Problem, result: Result, digest: Digest) -> None:
        self._state = self._fit_of(problem, result.keeping(digest), digest.fingerprint)

    def _advance(self, digest: Digest, expecter: Expecter | None) -> Self:
        try:
            self._store(*self._solved(digest, expecter, patient=True))
        except NoEstimateError as error:
            waiting = Waiting(digest.encoding, error.digest or digest, str(error))
            if waiting.digest.pending:
                raise InputError(f"{error} Until then, rows that need EM cannot be taken.") from None
            warn(f"{error} The rows are kept, and the model will answer once more of them give an estimate.")
            self._state = waiting
        return self

    def _running(self) -> Digest:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has no rows yet. Call fit or partial_fit first.")
        return self._state.digest if isinstance(self._state, Waiting) else self._state.result.memory

    def _kept_share(self) -> float:
        """What each new row leaves of the weight of the earlier ones."""
        return 1.0 if self.forgetting == 0 else 1 - check_number("forgetting", self.forgetting, 0, 1)

    def _aged(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        """Encoded rows under ``forgetting``, less those that it has erased."""
        if (share := self._kept_share()) == 1:
            return self._encode(encoding, table, y, weight)
        data = self._encode(encoding, table, y, fade(weight, share ** np.arange(len(weight))[::-1]))
        return data if data.weight.all() else take(data, data.weight > 0)

    def _read_into(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        data = self._aged(encoding, table, y, weight)
        return encoding, data, self._collect(encoding, data)

    def _incomplete_rows(self, encoding: Encoding, table: Table, y: Any, weight: np.ndarray) -> Data:
        data = self._aged(encoding, table, y, weight)
        return take(data, self._is_incomplete(encoding, data))

    def _digest_of(self, encoding: Encoding, data: Data, statistics: Any, n_rows: int | None = None) -> Digest:
        rows, weight = Fingerprint.of(encoding, data), data.weight[self._is_incomplete(encoding, data)]
        return Digest(encoding, statistics, rows.replace(n_rows=n_rows or rows.n_rows), weight.sum(), None, len(weight))

    def _widened_to(self, digest: Digest, encoding: Encoding) -> Digest:
        statistics, expected = (
            None if own is None else self._widened(own, digest.encoding, encoding)
            for own in (digest.statistics, digest.expected)
        )
        return digest.replace(encoding=encoding, statistics=statistics, expected=expected)
