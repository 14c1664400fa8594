"""``pgm.double_descent``: test error against the number of random features, with a prior and without."""

import functools
import itertools

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm.core.arguments import Seed, check_count, invalid
from pgm.core.errors import InputWarning
from pgm.core.memory import check_fits
from pgm.core.tables import Matrix, Table
from pgm.core.targets import encode_labels, learn_classes, read_numbers, require_target, vector
from pgm.core.types import TableLike, VectorLike
from pgm.inference import Spectrum
from pgm.models import RandomFeatures

from .resampling import Note, repeated, unusable, with_categories

MODELS = ("minimum norm", "bayesian")
_MULTIPLES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10)  # of the training rows
_MOST_TRAINING, _MOST_TESTED = 200, 2000  # rows
_MOST_CLASSES = 20  # among integers


def double_descent(
    X: TableLike,
    y: VectorLike,
    sizes: ArrayLike | None = None,
    repeats: int = 10,
    *,
    kind: str = "fourier",
    n_train: int | None = None,
    length_scale: ArrayLike | None = None,
    random_state: Seed = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The study of Belkin, Hsu, Ma and Mandal (2019), beside its Bayesian counterpart.

    A repeat shuffles the rows, draws :class:`RandomFeatures`, and fits the first so many to ``y`` less its training
    mean. One model is the least-squares solution of smallest norm. The other is the posterior mean under a normal
    prior, whose scale and noise maximise the marginal likelihood. :func:`plot_double_descent` draws the result.

    Parameters
    ----------
    X : table of shape (rows, columns)
    y : array of shape (rows,)
        Text, booleans, categories and integers of up to 20 values are classes, fitted as one-hot columns. Floats and
        other integers are numbers.
    sizes : sequence of int, optional
        Numbers of features. By default 16, from a twentieth of ``n_train`` to ten times it.
    repeats : int
    kind, length_scale
        As for :class:`RandomFeatures`.
    n_train : int, optional
        By default half the rows, and at most 200. Up to 2,000 of the others are tested on.
    random_state : int or Generator, optional
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.

    Returns
    -------
    DataFrame
        A row for each ``model`` ("minimum norm", "bayesian") and ``size``, with means over the repeats: the mean
        squared ``train_error`` and test ``error``, that mean's ``error_se``, and the Euclidean ``norm`` of the weights.
        ``attrs["n_train"]`` is the number of training rows.

    Examples
    --------
    >>> import pgm
    >>> from sklearn.datasets import load_diabetes
    >>> table = pgm.double_descent(*load_diabetes(return_X_y=True), [10, 50, 500], n_train=50, random_state=0)
    >>> table.loc[table["error"].idxmax(), ["model", "size"]].astype(str).tolist()
    ['minimum norm', '50']
    """
    table, repeats = Table(X), check_count("repeats", repeats)
    responses = _responses(vector("y", require_target(y, "double_descent"), table), table)
    n_train = min(len(table) // 2, _MOST_TRAINING) if n_train is None else check_count("n_train", n_train, least=2)
    if not 2 <= n_train < len(table):
        raise unusable(
            "n_train", f"Of {len(table)} rows, 2 or more must train and 1 be left to test on, not {n_train}."
        )
    sizes = _checked_sizes(sizes, n_train)
    check_fits((4 * n_train + _MOST_TESTED) * int(sizes[-1]), f"{sizes[-1]:,} features", "Lower sizes or n_train.")
    RandomFeatures(1, kind=kind, length_scale=length_scale).fit(X)  # a bad cell is refused whichever rows are drawn
    features = RandomFeatures(int(sizes[-1]), kind=kind, length_scale=length_scale)
    task = functools.partial(_one_repeat, features, with_categories(table.values), responses, sizes, n_train)
    found = np.array(list(repeated(task, repeats, random_state, None, progress)))
    result = pd.DataFrame(itertools.product(MODELS, sizes), columns=["model", "size"])
    train_error, error, norm = (pd.DataFrame(own.reshape(repeats, -1)) for own in np.moveaxis(found, -1, 0))
    result = result.assign(train_error=train_error.mean(), error=error.mean(), error_se=error.sem(), norm=norm.mean())
    result.attrs = {"n_train": n_train}
    return result


def _responses(y: pd.Series, table: Table) -> np.ndarray:
    kind = pd.api.types.infer_dtype(y, skipna=True)
    if kind in ("floating", "mixed-integer-float", "decimal") or (kind == "integer" and y.nunique() > _MOST_CLASSES):
        return read_numbers("y", y, table)[:, None]
    classes = learn_classes(y := y.astype(object))
    return (encode_labels(y, classes, table, allow_missing=False)[:, None] == np.arange(len(classes))).astype(float)


def _checked_sizes(sizes: ArrayLike | None, n_train: int) -> np.ndarray:
    if sizes is None:
        return np.unique(np.round(np.multiply(_MULTIPLES, n_train)).clip(1).astype(int))
    if np.ndim(values := np.asarray(sizes, dtype=object)) != 1 or not len(values):
        raise invalid("sizes", "a list of numbers of features, such as [10, 100, 1000]", sizes)
    return np.unique([check_count("Each of sizes", size) for size in values])


def _one_repeat(
    features: RandomFeatures,
    X: pd.DataFrame | Matrix,
    y: np.ndarray,
    sizes: np.ndarray,
    n_train: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Note]]:
    """The two errors and the norm, shape (models, sizes, 3)."""
    rows, pick = rng.permutation(len(y))[: n_train + _MOST_TESTED], getattr(X, "iloc", X)
    Z = features.set_params(random_state=rng).fit(pick[rows[:n_train]]).transform(pick[rows])
    y = y[rows] - y[rows[:n_train]].mean(0)
    found, notes = np.empty((len(MODELS), len(sizes), 3)), []
    for i, size in enumerate(sizes):
        spectrum = Spectrum(Z[:n_train, :size], y[:n_train])
        for own, ratio in zip(found, (0, spectrum.best_ratio()), strict=True):
            squares = (Z[:, :size] @ (weights := spectrum.weights(ratio)) - y) ** 2
            own[i] = squares[:n_train].mean(), squares[n_train:].mean(), np.linalg.norm(weights)
    if spectrum.rank < 0.9 * min(n_train, sizes[-1]):
        text = (
            f"Only {spectrum.rank} of the features are independent on the {n_train} training rows, so the peak is not "
            "where features equal rows. Rows repeat, or the features are too smooth: try a shorter length_scale."
        )
        notes.append(Note(MODELS[0], f"{sizes[-1]} features", InputWarning, text, False))
    return found, notes
