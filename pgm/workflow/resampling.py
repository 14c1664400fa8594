"""Refitting any estimators on many samples of one table, and accounting for their warnings and failures."""

import collections
import functools
import numbers
import re
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import sklearn.exceptions
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from pgm.core.arguments import Seed, check_choice, generator, invalid
from pgm.core.errors import ConvergenceWarning, InputError, InputWarning, listing, warn
from pgm.core.progress import progress_bar
from pgm.core.schema import Schema
from pgm.core.tables import Matrix, Table
from pgm.core.targets import encode_labels, learn_classes, read_numbers, require_target, vector
from pgm.core.types import TableLike, VectorLike
from pgm.models import Estimator, Memberships

T = TypeVar("T")
_MOST_KINDS = 3  # of message, in the summary of one model's warnings


class Rows(NamedTuple):
    """A table and its response: numbers, or positions in the classes."""

    given: pd.DataFrame | Matrix
    declared: pd.DataFrame | Matrix  # with text as categories, for pgm's estimators
    y: np.ndarray

    def take(self, estimator: BaseEstimator, rows: np.ndarray) -> pd.DataFrame | Matrix:
        X = self.declared if isinstance(estimator, Estimator) else self.given
        return X.take(rows) if isinstance(X, pd.DataFrame) else X[rows]


class Prediction(NamedTuple):
    values: np.ndarray  # as ``Rows.y``
    proba: np.ndarray | None = None


class Note(NamedTuple):
    """A warning of one fit, or the error that ended it."""

    model: Hashable
    where: str
    kind: type[Exception]
    message: str
    is_failure: bool


class Study:
    """Estimators of one kind, and the table to refit them on. A copy of it travels to each worker."""

    def __init__(self, models: Mapping[Hashable, BaseEstimator], X: TableLike, y: VectorLike, on_error: str) -> None:
        check_choice("on_error", on_error, ("raise", "skip"))
        self.on_error, self.models = on_error, {name: unfitted(name, model) for name, model in models.items()}
        classifiers = [name for name, model in self.models.items() if is_classifier(model)]
        if 0 < len(classifiers) < len(models):
            raise unusable(
                "models",
                f"The errors of classifiers ({listing(classifiers)}) and regressors "
                f"({listing(name for name in models if name not in classifiers)}) cannot be compared. "
                "Study each apart.",
            )
        table = Table(X)
        target = vector("y", require_target(y, "A study of errors"), table)
        self.classes = learn_classes(target) if classifiers else None
        self.rows = self.read(table, target)
        if any(isinstance(model, Estimator) for model in self.models.values()):
            self.rows = self.rows._replace(declared=with_categories(table.values))
        self._unseeded = {name: _unseeded(model) for name, model in self.models.items()}

    def read(self, table: Table, y: pd.Series) -> Rows:
        if self.classes is None:
            return Rows(table.values, table.values, read_numbers("y", y, table))
        labels = encode_labels(y, self.classes, table, allow_missing=True)
        if labels.min() < 0:
            raise InputError(
                "{@y} has a missing label in {row}, so no error can be counted there. Drop the unlabelled rows.",
                cause="missing label",
                argument="y",
                row=table.row_name(int(labels.argmin())),
            )
        return Rows(table.values, table.values, labels)

    def attempt(
        self, name: Hashable, train: np.ndarray, test: tuple[Rows, np.ndarray], seed: int, where: str
    ) -> tuple[Prediction | None, list[Note]]:
        """Fit a fresh copy of a model and predict the test rows. The prediction is ``None`` if that failed."""
        prediction, notes = None, []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                prediction = self._fit_and_predict(name, train, test, seed)
            except Exception as error:  # anybody's estimator may raise anything
                if self.on_error == "raise":
                    raise InputError(
                        "Model {model!r} failed on {where}. {kind}: {why}\n"
                        "To count such fits under 'failed' and go on without them, pass {@on_error='skip'}.",
                        cause="failed fit",
                        model=name,
                        where=where,
                        kind=type(error).__name__,
                        why=error.message if isinstance(error, InputError) else str(error),
                    ) from error
                notes.append(Note(name, where, type(error), str(error), True))
        return prediction, notes + [Note(name, where, own.category, str(own.message), False) for own in caught]

    def _fit_and_predict(
        self, name: Hashable, train: np.ndarray, test: tuple[Rows, np.ndarray], seed: int
    ) -> Prediction:
        model = clone(self.models[name]).set_params(**dict.fromkeys(self._unseeded[name], seed))
        y = self.rows.y[train]
        model.fit(self.rows.take(model, train), y if self.classes is None else self.classes[y])
        X, n_rows = test[0].take(model, test[1]), len(test[1])
        if self.classes is None:
            return Prediction(_finite(model.predict(X)).reshape(n_rows))
        proba = None
        if hasattr(model, "predict_proba"):
            proba = np.zeros((n_rows, len(self.classes)))
            proba[:, self._positions(getattr(model, "classes_", self.classes))] = _finite(model.predict_proba(X))
            if type(model).predict is Memberships.predict:
                return Prediction(proba.argmax(1), proba)
        return Prediction(self._positions(np.reshape(model.predict(X), n_rows)), proba)

    def _positions(self, labels: np.ndarray) -> np.ndarray:
        assert self.classes is not None
        found = np.searchsorted(self.classes, labels).clip(max=len(self.classes) - 1)
        if (strays := self.classes[found] != labels).any():
            raise InputError(f"It predicts {listing(np.asarray(labels)[strays][:1])}, which is not a label of y.")
        return found


def unusable(argument: str, why: str) -> InputError:
    """The refusal of a study's argument."""
    return InputError("{why}", cause="invalid argument", argument=argument, why=why)


def unfitted(name: Hashable, model: BaseEstimator) -> BaseEstimator:
    try:
        if is_classifier(copy := clone(model)) or is_regressor(copy):
            return copy
    except (TypeError, AttributeError) as error:
        raise unusable("models", f"Model {name!r} is not an estimator in scikit-learn's sense. {error}") from error
    raise unusable(
        "models",
        f"Model {name!r} is a {type(model).__name__}, neither a classifier nor a regressor, so it has no error "
        "on y. To choose between models of the columns, use pgm.compare.",
    )


def repeated(
    task: Callable[[np.random.Generator], tuple[T, list[Note]]],
    repeats: int,
    random_state: Seed,
    n_jobs: int | None,
    progress: bool | None,
) -> Iterator[T]:
    """The result of each repeat in order; then a summary of the notes, as warnings.

    Each repeat has a generator of its own, so the results do not depend on which worker runs it.
    """
    from sklearn.utils.parallel import Parallel, delayed  # joblib's, which also carry scikit-learn's settings along

    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise invalid("n_jobs", "a number of processes, or -1 for one on each core", n_jobs)
    entropy, notes = int(generator(random_state).integers(2**63)), []
    jobs = (delayed(task)(np.random.default_rng([entropy, i])) for i in range(repeats))
    with progress_bar(progress, repeats, "Refitting") as bar:
        for i, (result, own) in enumerate(Parallel(n_jobs, return_as="generator")(jobs)):
            notes += [(i, note) for note in own]
            bar.update()
            yield result
    _summarize(notes)


def _summarize(notes: list[tuple[int, Note]]) -> None:
    """For each model, one warning about its failures, one about convergence, and one about all else."""
    groups = collections.defaultdict(list)
    for repeat, note in notes:
        unconverged = not note.is_failure and issubclass(note.kind, sklearn.exceptions.ConvergenceWarning)
        groups[note.model, note.is_failure, unconverged].append((repeat, note))
    for (model, is_failure, unconverged), own in groups.items():
        n_fits = len({(repeat, note.where) for repeat, note in own})
        alike = collections.defaultdict(list)
        for _, note in own:
            alike[note.kind, _pattern(note.message)].append(note)
        kinds = sorted(alike.values(), key=len, reverse=True)
        lines = [
            f"{len(same):,} like this, first on {same[0].where}: {same[0].kind.__name__}: {same[0].message.strip()}"
            for same in kinds[:_MOST_KINDS]
        ]
        if len(kinds) > _MOST_KINDS:
            lines.append(f"{sum(map(len, kinds[_MOST_KINDS:])):,} others.")
        headline = f"Model {model!r} {'failed' if is_failure else 'warned'} in {n_fits:,} of its fits."
        if is_failure:
            headline += " Its figures rest on the others, which may be the easier samples; see the column 'failed'."
        warn("\n- ".join([headline, *lines]), ConvergenceWarning if unconverged else InputWarning)


@functools.lru_cache(1024)
def _pattern(message: str) -> str:
    """A message without its names and numbers."""
    return re.sub(r"(('[^']*'|\d[\d.e+-]*)(, | and | more)*)+", "_", message)


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(array := np.asarray(values, dtype=float)).all():
        raise InputError("It predicts NaN or infinity.")
    return array


def _unseeded(model: BaseEstimator) -> list[str]:
    parameters = model.get_params().items()
    return [name for name, value in parameters if name.rpartition("__")[2] == "random_state" and value is None]


def with_categories(X: pd.DataFrame | Matrix) -> pd.DataFrame | Matrix:
    """Text columns with the levels of the whole table, so that every sample gives a model of one shape."""
    if not isinstance(X, pd.DataFrame):
        return X
    text = [j for j in range(X.shape[1]) if pd.api.types.infer_dtype(X.iloc[:, j], skipna=True) == "string"]
    if not text:
        return X
    X = X.copy()
    for i, levels in Schema.learn(Table(X.iloc[:, text])).levels.items():
        X.isetitem(text[i], pd.Categorical(X.iloc[:, text[i]], levels))
    return X
