"""``pgm.bias_variance``: test error split into bias and variance by the bootstrap (Domingos, 2000)."""

import functools
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from pgm.core.arguments import Seed, check_choice, check_count, invalid
from pgm.core.errors import listing, warn
from pgm.core.tables import Table
from pgm.core.targets import vector
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message

from .resampling import Note, Prediction, Rows, Study, repeated, unfitted, unusable

PARTS = ("error", "bias", "variance", "net_variance")


def bias_variance(
    models: BaseEstimator | Mapping[Hashable, BaseEstimator],
    X: TableLike,
    y: VectorLike,
    vary: Mapping[str, Iterable[object]] | None = None,
    repeats: int = 100,
    random_state: Seed = None,
    *,
    loss: str | None = None,
    test: tuple[TableLike, VectorLike] | None = None,
    on_error: str = "raise",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Split each model's test error into bias and variance, by refitting it on bootstrap samples.

    The definitions are those of Domingos (2000). A row's *main prediction* is the mean of its predictions under
    squared loss, and the commonest under 0-1 loss. Bias is the loss of the main prediction, and variance the mean
    loss of the predictions against it. The noise in ``y`` cannot be told from bias, and counts as bias.
    :func:`plot_bias_variance` draws the result.

    Parameters
    ----------
    models : estimator, or dict of name to estimator
        As for :func:`learning_curves`. All get the same samples.
    X, y
        The table and its labels or responses.
    vary : dict, optional
        One parameter and its values, such as ``{"max_depth": [1, 2, 4, 8]}``.
    repeats : int
        The number of bootstrap samples.
    loss : {"squared", "0-1"}, optional
        By default squared for regressors and 0-1 for classifiers. A classifier's squared loss is that of its
        probabilities, summed over the classes.
    test : (X, y), optional
        The rows to score. By default each row of ``X`` is scored by the fits whose samples left it out.
    random_state, on_error, n_jobs, progress
        As for :func:`learning_curves`.

    Returns
    -------
    DataFrame
        A row for each ``model`` and value of the parameter: the mean ``error`` and its standard error over rows,
        ``error_se``; ``bias``, which is squared under squared loss; ``variance``; ``net_variance``, which is
        ``error - bias``; and the number of fits that ``failed``. The two variances differ only under 0-1 loss,
        where varying helps on the rows whose main prediction is wrong.

    Examples
    --------
    >>> import pgm
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> parts = pgm.bias_variance(pgm.DecisionTreeRegressor(), X, y, {"max_depth": [1, 8]}, 30, random_state=0)
    >>> parts["bias"].is_monotonic_decreasing, parts["variance"].is_monotonic_increasing
    (True, True)
    """
    variants, table = _variants(models if isinstance(models, Mapping) else {type(models).__name__: models}, vary)
    study, repeats = Study(variants, X, y, on_error), check_count("repeats", repeats, least=2)
    loss, held_out = _checked_loss(loss, study), None if test is None else _read_test(test, study)
    truth = _as_vectors(Prediction((held_out or study.rows).y), study, "0-1")
    tallies = [_Tally(truth) for _ in variants]
    task = functools.partial(_one_sample, study, held_out)
    for rows, predictions in repeated(task, repeats, random_state, n_jobs, progress):
        for tally, prediction in zip(tallies, predictions, strict=True):
            tally.add(rows, None if prediction is None else _as_vectors(prediction, study, loss))
    if n_unscored := max(tally.n_unscored for tally in tallies):
        template = (
            "Up to {count} of the {total} rows were predicted by fewer than two fits, so they have no variance and "
            "are left out. Raise {argument}."
        )
        warn(Message(template, "few repeats", argument="repeats", count=n_unscored, total=len(truth)))
    parts = pd.DataFrame([tally.parts(loss) for tally in tallies])
    table = pd.concat([table, parts], axis=1)
    table.attrs = {"loss": loss}
    return table


class _Tally:
    """The running mean and squared deviations (Welford) of each row's predictions, which are vectors."""

    def __init__(self, truth: np.ndarray) -> None:
        self.truth, self.failed = truth, 0
        self.count, self.mean, self.squares = np.zeros(len(truth)), np.zeros(truth.shape), np.zeros(len(truth))

    def add(self, rows: np.ndarray, predicted: np.ndarray | None) -> None:
        if predicted is None:
            self.failed += 1
            return
        self.count[rows] += 1
        gap = predicted - self.mean[rows]
        self.mean[rows] += gap / self.count[rows, None]
        self.squares[rows] += (gap * (predicted - self.mean[rows])).sum(1)

    @property
    def n_unscored(self) -> int:
        return int((self.count < 2).sum())

    def parts(self, loss: str) -> dict[str, float]:
        count, mean, squares, truth = (a[self.count >= 2] for a in (self.count, self.mean, self.squares, self.truth))
        if loss == "squared":
            # The mean of a few predictions strays from their expectation, and that much is not bias.
            error, variance = ((mean - truth) ** 2).sum(1) + squares / count, squares / (count - 1)
            bias = error - variance
        else:
            votes = (mean * count[:, None]).round()
            main = votes == votes.max(1, keepdims=True)  # tied labels share the row
            error, variance = 1 - (votes * truth).sum(1) / count, 1 - votes.max(1) / count
            bias = 1 - (main * truth).sum(1) / main.sum(1)
        rows = pd.DataFrame(np.column_stack([error, bias, variance, error - bias]), columns=PARTS)
        return {"error": rows["error"].mean(), "error_se": rows["error"].sem(), **rows.mean(), "failed": self.failed}


def _variants(
    models: Mapping[Hashable, BaseEstimator], vary: object
) -> tuple[dict[Hashable, BaseEstimator], pd.DataFrame]:
    """Each model at each value of the parameter, and the columns that say which is which."""
    if not models:
        raise invalid("models", "an estimator, or a dict of name to estimator", models)
    if vary is None:
        return dict(models), pd.DataFrame({"model": list(models)})
    if not isinstance(vary, Mapping) or len(vary) != 1:
        raise invalid("vary", "a dict of one parameter, such as {'max_depth': [1, 2, 4]}", vary)
    ((parameter, given),) = vary.items()
    if isinstance(given, str) or not isinstance(given, Iterable) or not (values := list(given)):
        raise unusable("vary", f"vary[{parameter!r}] must be a list of values, not {given!r}.")
    variants: dict[Hashable, BaseEstimator] = {}
    for name, model in models.items():
        if parameter not in (valid := unfitted(name, model).get_params()):
            raise unusable("vary", f"Model {name!r} has no parameter {parameter!r}. It has {listing(valid, 30)}.")
        variants |= {f"{name} with {parameter}={v}": clone(model).set_params(**{parameter: v}) for v in values}
    if len(variants) < len(models) * len(values):
        raise unusable("vary", f"vary[{parameter!r}] has the same value twice.")
    column = pd.Series(values * len(models), dtype=object if any(v is None for v in values) else None)
    label = f"param_{parameter}" if parameter in ("model", *PARTS, "error_se", "failed") else parameter
    return variants, pd.DataFrame({"model": [name for name in models for _ in values], label: column})


def _checked_loss(loss: str | None, study: Study) -> str:
    if loss is None:
        return "squared" if study.classes is None else "0-1"
    check_choice("loss", loss, ("squared", "0-1"))
    if study.classes is None and loss == "0-1":
        raise unusable("loss", "loss='0-1' applies to classifiers. Use loss='squared' for regressors.")
    lacking = [name for name, model in study.models.items() if not hasattr(model, "predict_proba")]
    if study.classes is not None and loss == "squared" and lacking:
        raise unusable(
            "loss", f"A classifier's squared loss needs predict_proba, which {listing(lacking)} lacks. Use '0-1'."
        )
    return loss


def _read_test(test: object, study: Study) -> Rows:
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise unusable("test", "test must be a pair (X, y) of the rows to score.")
    table = Table(test[0])
    return study.read(table, vector("y", test[1], table))


def _as_vectors(prediction: Prediction, study: Study, loss: str) -> np.ndarray:
    """A number as a vector of one, a label as its indicators, or the probabilities."""
    if study.classes is None:
        return prediction.values[:, None]
    if loss == "squared" and prediction.proba is not None:
        return prediction.proba
    return 1.0 * (prediction.values[:, None] == np.arange(len(study.classes)))


def _one_sample(
    study: Study, held_out: Rows | None, rng: np.random.Generator
) -> tuple[tuple[np.ndarray, list[Prediction | None]], list[Note]]:
    """The rows that one bootstrap sample scores, and each model's predictions of them."""
    y = study.rows.y
    if len(y) < 3:
        raise unusable("X", f"The bootstrap needs at least 3 rows, and X has {len(y)}.")
    while True:  # nothing can be learnt from one class, or measured without a row to score
        train = rng.integers(len(y), size=len(y))
        rows = np.setdiff1d(np.arange(len(y)), train) if held_out is None else np.arange(len(held_out.y))
        if len(rows) and (study.classes is None or np.ptp(y[train]) > 0):
            break
    test, seed = (held_out or study.rows, rows), int(rng.integers(2**31))
    attempts = [study.attempt(name, train, test, seed, "a bootstrap sample") for name in study.models]
    return (rows, [prediction for prediction, _ in attempts]), [note for _, notes in attempts for note in notes]
