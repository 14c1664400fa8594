"""``pgm.learning_curves``: test error against the size of the training set, and where two curves cross."""

import functools
import itertools
import numbers
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from pgm.core.arguments import Seed, check_count, invalid
from pgm.core.errors import listing
from pgm.core.types import TableLike, VectorLike

from .resampling import Note, Prediction, Study, repeated, unusable

METRICS = ("error", "log_loss")
_FALSE_ALARM = 0.05  # the chance that noise alone puts one of two equal models ahead at any of the sizes
_LEAST_PROBABILITY = np.finfo(float).eps  # as in scikit-learn's log_loss


def learning_curves(
    models: Mapping[Hashable, BaseEstimator],
    X: TableLike,
    y: VectorLike,
    sizes: ArrayLike | None = None,
    repeats: int = 100,
    random_state: Seed = None,
    *,
    test_size: int | None = None,
    min_per_class: int = 1,
    on_error: str = "raise",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Each model's error on held-out rows as its training set grows.

    A repeat shuffles the rows, trains on the first few and tests on the rest. All models get the same splits,
    and each training set holds every class. :func:`plot_learning_curves` draws the result.

    Parameters
    ----------
    models : dict
        Name to estimator: all classifiers or all regressors, pgm's or scikit-learn's, pipelines too. They are
        cloned, and left as they are.
    X, y
        The table and its labels or responses.
    sizes : sequence of int or float, optional
        Numbers of training rows, or shares of all rows below 1. By default up to ten, even on a log scale.
    repeats : int
        The number of shuffles.
    random_state : int or Generator, optional
        It also seeds each estimator whose own ``random_state`` is ``None``.
    test_size : int, optional
        The most rows to test on in a split, to save time on a large table.
    min_per_class : int
        The rows of each class that a training set must hold.
    on_error : {"raise", "skip"}
        Whether a failed fit ends the study, or is counted, warned of and left out of the means.
    n_jobs : int, optional
        Processes, as in joblib. The results do not depend on it.
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.

    Returns
    -------
    DataFrame
        A row for each ``model`` and ``size``: ``error``, the share misclassified or the mean squared error;
        ``log_loss`` in nats, NaN without ``predict_proba``; ``error_diff``, the error less the first model's on
        the same splits; a standard error over the repeats for each (``error_se`` and so on); and the number of
        fits that ``failed``. ``attrs["crossings"]`` lists where one model overtakes another beyond noise.

    Examples
    --------
    >>> import pgm
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> curves = pgm.learning_curves({"bayes": pgm.GaussianNB()}, X, y, sizes=[10, 100], repeats=20, random_state=0)
    >>> curves["error"].round(1).tolist()
    [0.1, 0.0]
    """
    if not isinstance(models, Mapping) or not models:
        raise invalid("models", "a dict of name to estimator, such as {'bayes': pgm.NaiveBayes()}", models)
    study, repeats = Study(models, X, y, on_error), check_count("repeats", repeats, least=2)
    test_size = None if test_size is None else check_count("test_size", test_size)
    each = check_count("min_per_class", min_per_class) if study.classes is not None else 0
    sizes = _checked_sizes(sizes, study, each)
    task = functools.partial(_one_repeat, study, sizes, test_size, each)
    losses = np.array(list(repeated(task, repeats, random_state, n_jobs, progress)))
    table = _tabulated(list(models), sizes, losses)
    table.attrs = {
        "loss": "squared" if study.classes is None else "0-1",
        "crossings": list(_crossings(list(models), sizes, losses)),
    }
    return table


def splits(
    y: np.ndarray, sizes: np.ndarray, each: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Nested training sets from one shuffle, each with the other rows.

    The first ``each`` rows of every class move to the front. A training set that had them anyway is unchanged,
    so class shares stay as chance has them.
    """
    order, needed = rng.permutation(len(y)), np.zeros(len(y), bool)
    shuffled = y[order]
    for label in range(y.max() + 1 if each else 0):
        needed[np.flatnonzero(shuffled == label)[:each]] = True
    front = np.argsort(~needed, kind="stable")
    return [(order[np.sort(front[:size])], order[front[size:]]) for size in sizes]


def _checked_sizes(sizes: object, study: Study, each: int) -> np.ndarray:
    n_rows, least = len(study.rows.y), 1 if study.classes is None else each * len(study.classes)
    if study.classes is not None and (rare := np.bincount(study.rows.y) < each).any():
        raise unusable(
            "min_per_class", f"The class {listing(study.classes[rare])} has fewer rows than min_per_class={each}."
        )
    if least >= n_rows:
        raise unusable("X", f"A training set needs {least} of the {n_rows} rows, which leaves none to test on.")
    if sizes is None:
        largest = max(least, int(0.8 * n_rows))
        smallest = min(max(2 * least, 10), max(largest // 4, least, 2), largest)
        return np.unique(np.geomspace(smallest, largest, 10).round()).astype(int)
    values = np.asarray(sizes, dtype=object)
    if values.ndim != 1 or not len(values) or not all(isinstance(v, numbers.Real) for v in values):
        raise invalid("sizes", "a list of numbers of training rows, such as [10, 30, 100]", sizes)
    counts = np.array([round(v * n_rows) if 0 < v < 1 else v for v in values], float)
    if (wrong := (counts != counts.round()) | (counts < least) | (counts >= n_rows)).any():
        raise unusable(
            "sizes",
            f"sizes has {listing(values[wrong])}. A size is a whole number of rows from {least}"
            f"{', to hold every class,' if each else ''} to {n_rows - 1}, to leave one for testing; or such a share.",
        )
    if any(v == 1 for v in values) and any(0 < v < 1 for v in values):
        raise unusable("sizes", "sizes mixes shares with 1, which would leave no row to test on. Use shares below 1.")
    return np.unique(counts).astype(int)


def _one_repeat(
    study: Study, sizes: np.ndarray, test_size: int | None, each: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[Note]]:
    """Losses of shape (models, sizes, metrics), NaN where a fit failed."""
    y, notes = study.rows.y, []
    trains, rests = zip(*splits(y, sizes, each, rng), strict=True)
    tests, seed = [rest[-(test_size or len(rest)) :] for rest in rests], int(rng.integers(2**31))
    losses = np.full((len(study.models), len(sizes), len(METRICS)), np.nan)
    for own, name in zip(losses, study.models, strict=True):
        for i, (train, test) in enumerate(zip(trains, tests, strict=True)):
            prediction, more = study.attempt(name, train, (study.rows, test), seed, f"{len(train)} training rows")
            notes += more
            if prediction is not None:
                own[i] = _losses(prediction, y[test], study.classes is not None)
    return losses, notes


def _losses(prediction: Prediction, y: np.ndarray, of_labels: bool) -> tuple[float, float]:
    error = np.mean(prediction.values != y if of_labels else (prediction.values - y) ** 2)
    if prediction.proba is None:
        return error, np.nan
    return error, -np.log(np.maximum(prediction.proba[np.arange(len(y)), y], _LEAST_PROBABILITY)).mean()


def _tabulated(names: list[Hashable], sizes: np.ndarray, losses: np.ndarray) -> pd.DataFrame:
    """From losses of shape (repeats, models, sizes, metrics)."""
    errors, log_losses = np.moveaxis(losses, 3, 0)
    table = pd.DataFrame(itertools.product(names, sizes), columns=["model", "size"])
    for column, values in {"error": errors, "log_loss": log_losses, "error_diff": errors - errors[:, :1]}.items():
        by_repeat = pd.DataFrame(values.reshape(len(values), -1))
        table[column], table[f"{column}_se"] = by_repeat.mean(), by_repeat.sem()
    return table.assign(failed=np.isnan(errors).sum(0).ravel())


def _crossings(names: list[Hashable], sizes: np.ndarray, losses: np.ndarray) -> Iterator[dict[str, object]]:
    """Where a model that is clearly ahead at one size is clearly behind at the next size with a clear leader.

    Clear is by a t test of the paired differences, with Bonferroni's allowance for the number of sizes.
    """
    for (m, metric), (i, j) in itertools.product(enumerate(METRICS), itertools.combinations(range(len(names)), 2)):
        paired = pd.DataFrame(losses[:, i, :, m] - losses[:, j, :, m])
        gap, noise = paired.mean().to_numpy(), paired.sem().to_numpy()
        limit = scipy.stats.t.isf(_FALSE_ALARM / 2 / len(sizes), paired.count() - 1) * noise
        rounding = 1e-9 * np.abs(np.nan_to_num(losses[:, i, :, m])).mean(0)
        for low, high in itertools.pairwise(np.flatnonzero(np.abs(gap) > np.maximum(limit, rounding))):
            if gap[low] * gap[high] < 0:
                before, after = (names[i], names[j]) if gap[low] < 0 else (names[j], names[i])
                size = _zero_of(sizes[low : high + 1], gap[low : high + 1])
                ends = {"low": int(sizes[low]), "high": int(sizes[high])}
                yield {"metric": metric, "before": before, "after": after, "size": size, **ends}


def _zero_of(sizes: np.ndarray, gap: np.ndarray) -> float:
    """The middle one of the sizes at which the lines between the points meet, on a log scale."""
    logs, gap = np.log(sizes[~np.isnan(gap)]), gap[~np.isnan(gap)]
    changes = np.flatnonzero(np.diff(gap > 0))
    i = changes[len(changes) // 2]
    return float(np.exp(logs[i] + (logs[i + 1] - logs[i]) * gap[i] / (gap[i] - gap[i + 1])))
