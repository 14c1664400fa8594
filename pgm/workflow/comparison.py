"""``pgm.compare``: fitted models ranked by how well they predict a row that was left out."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pgm.core.arguments import invalid, position
from pgm.core.errors import InputError, about, listing, warn
from pgm.core.precision import in_float64
from pgm.core.progress import progress_bar
from pgm.core.sources import Rows
from pgm.core.tables import Table
from pgm.core.targets import require_target
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message, sentences
from pgm.inference import Data
from pgm.models import (
    GenerativeClassifier,
    GraphicalModel,
    HiddenMarkovModel,
    PoissonRegression,
    ProgramEstimator,
    needs_target,
    weights_doubt,
)

from .leave_one_out import (
    Pointwise,
    is_training_data,
    leave_one_group_out,
    leave_one_label_out,
    leave_one_out,
    obstacle,
    total_error,
)
from .page import named_rows
from .quantities import check_comparable, quantity_of


class _Entry(NamedTuple):
    """A model with the rows to score it on, and their names."""

    model: ProgramEstimator
    data: Data
    index: pd.Index
    is_training_data: bool
    weights_doubt: str | None
    table: Table | None = None

    @classmethod
    def of(cls, model: ProgramEstimator, data: Data, table: Table | None) -> "_Entry":
        fit, index = model._fitted, pd.RangeIndex(len(data.weight)) if table is None else table.index
        return cls(model, data, index, is_training_data(fit, data), weights_doubt(fit, data), table)

    @property
    def response(self) -> np.ndarray | None:
        """In the user's own labels."""
        if self.data.y is None or isinstance(self.model, HiddenMarkovModel):
            return None
        return np.asarray(self.model.classes_[self.data.y] if is_classifier(self.model) else self.data.y, object)

    def groups(self, by: Hashable) -> tuple[np.ndarray, pd.Index]:
        if self.table is None or self.data.y is None or isinstance(self.model, GenerativeClassifier):
            template = "{argument} leaves groups out of regressions, and a {kind} is none."
            raise InputError(template, cause="idle argument", argument="by", kind=type(self.model).__name__)
        codes, labels = pd.factorize(self.table.column(position(by, self.table.names, "column")))
        if codes.min() < 0 or len(labels) < 2:
            template = "Column {column!r} must name a group in every row, and at least two in all."
            raise InputError(template, cause="invalid argument", argument="by", column=by)
        return codes, pd.Index(labels)


@in_float64
def compare(
    models: Mapping[Hashable, ProgramEstimator],
    X: TableLike,
    y: VectorLike | None = None,
    *,
    by: Hashable = None,
    sample_weight: VectorLike | None = None,
    lengths: VectorLike | None = None,
    exposure: VectorLike | str | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Rank posteriors by leave-one-out predictive accuracy, estimated without refitting.

    Classifiers, generative or not, and regressions are scored on p(y | x), and may use different columns of
    ``X``. Mixtures, networks and fields are scored on p(x), and hidden Markov models on a step given the other
    steps. Models of different quantities are refused.

    Parameters
    ----------
    models : dict
        Name to estimator, fitted with ``method="mcmc"``.
    X, y
        The training data of all of them. Rows without a label are not scored.
    by : column name, optional
        Leave out all the rows that share a value of this column at once, which asks how well a new group is
        predicted. The effects that belong to that group alone are integrated out. It is for regressions.
    sample_weight : array of shape (rows,), optional
        Those of the fits, which for hidden Markov models are one a sequence. The result is that of repeated rows.
    lengths : sequence of int, optional
        For hidden Markov models, the lengths of the sequences in ``X``.
    exposure : array of shape (rows,) or str, optional
        For the Poisson regressions that were fitted with it.
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.

    Returns
    -------
    DataFrame
        A row for each model, best first: ``rank`` from 0; ``elpd_loo``, the sum of the left-out log densities,
        with its standard error ``se``; ``elpd_diff``, that less the best model's and so never positive, with
        its paired standard error ``dse``; ``p_loo``, the effective number of parameters; ``high_k``, the number
        of rows whose Pareto k is too high; and ``warning``, true if the estimate is in doubt for a reason that a
        warning gave. ``attrs`` holds the "quantity" and the number of "rows". Both counts of rows are
        by weight, and under ``by`` they count groups.

    Examples
    --------
    >>> import pgm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> models = {c: pgm.GaussianNB(method="mcmc", random_state=0).fit(X[[c]], y) for c in X.columns[::2]}
    >>> pgm.compare(models, X, y).index.tolist()
    ['petal length (cm)', 'sepal length (cm)']
    """
    _check_arguments(models, lengths, exposure)
    any_needs_y = any(map(needs_target, models.values()))
    entries, quantities = {}, {}
    for name, model in models.items():
        with about(f"Model {name!r}"):
            # Let a model of p(x) beside one of p(y | x) be refused for that, and not for being handed y.
            takes_none = any_needs_y and isinstance(model, GraphicalModel | HiddenMarkovModel)
            entries[name] = _read(model, X, None if takes_none else y, sample_weight, lengths, exposure)
            quantities[name] = quantity_of(model, entries[name].data)
    check_comparable(quantities)
    for name, entry in entries.items():
        if reason := obstacle(entry.model, entry.is_training_data):
            raise InputError("Model {model!r}: {reason}", model=name, reason=reason)
    _check_same_rows(entries)

    found, doubted = {}, {}
    with progress_bar(progress, sum(len(entry.index) for entry in entries.values()), "Leaving rows out") as bar:
        for name, (model, data, *_) in entries.items():
            generative = is_classifier(model) and isinstance(model, GenerativeClassifier)
            with about(f"Model {name!r}"):
                if by is None:
                    score = leave_one_label_out if generative else leave_one_out
                    found[name] = score(model, model._fitted, data, bar.update)
                else:
                    groups, labels = entries[name].groups(by)
                    found[name] = leave_one_group_out(model, model._fitted, data, groups, bar.update)
    for name, entry in entries.items():
        doubts = list(_doubts(entry, found[name], quantities[name].is_opaque, None if by is None else labels))
        if doubts:
            warn(sentences([f"Model {name!r}:", *doubts]))
        doubted[name] = bool(doubts)
    table = _ranked(found, doubted)
    table.attrs = {
        "quantity": quantities[name].name if by is None else f"p(y of a new {by} | x)",
        "rows": round(found[name].weight.sum()),
    }
    return table


def _check_arguments(models: object, lengths: VectorLike | None, exposure: object) -> None:
    if not isinstance(models, Mapping) or not models:
        raise invalid("models", "a dict of name to fitted model, such as {'a': first, 'b': second}", models)
    for name, model in models.items():
        if not isinstance(model, ProgramEstimator):
            raise InputError(
                "Model {model!r} is a {kind}, which has no posterior to leave a row out of. Use "
                "pgm.learning_curves for any estimator; for a Pipeline, pass its last step and the transformed X.",
                cause="not a program",
                argument="models",
                model=name,
                kind=type(model).__name__,
            )
    for argument, value, kind in (("lengths", lengths, HiddenMarkovModel), ("exposure", exposure, PoissonRegression)):
        if value is not None and not any(isinstance(model, kind) for model in models.values()):
            template = "{argument} applies to a {kind}, and none of the models is one."
            raise InputError(template, cause="idle argument", argument=argument, kind=kind.__name__)


def _read(
    model: ProgramEstimator,
    X: TableLike,
    y: VectorLike | None,
    sample_weight: VectorLike | None,
    lengths: VectorLike | None,
    exposure: VectorLike | str | None,
) -> _Entry:
    fit = model._fitted
    if isinstance(model, HiddenMarkovModel):
        data = model._sequences(X, y, lengths, None, sample_weight)[1]
        return _Entry.of(model, data, None)
    if needs_target(model):
        y = require_target(y, f"Comparing a {type(model).__name__}")
    if isinstance(model, PoissonRegression) and fit.statistics.exposed:
        rows = model._rows(X, y, sample_weight, exposure)
    else:
        rows = model._rows(X, y, sample_weight)
    if not is_classifier(model) or rows.y is None or (labelled := rows.y.notna().to_numpy()).all():
        return _Entry.of(model, model._observed(rows), rows.table)
    if not labelled.any():
        raise InputError(
            "Every label in {@y} is missing, so there is nothing to score.", cause="no label", argument="y"
        )
    # A generative model may have learnt from the unlabelled rows too; either way only labels are scored.
    every = _Entry.of(model, model._observed(rows), rows.table) if isinstance(model, GenerativeClassifier) else None
    rows.table.keep_rows(labelled)
    data = model._observed(Rows(rows.table, rows.y[labelled], rows.weight[labelled]))
    if every is not None and every.is_training_data:
        return every._replace(data=data, index=rows.table.index)
    return _Entry.of(model, data, rows.table)


def _check_same_rows(entries: Mapping[Hashable, _Entry]) -> None:
    """A Poisson regression has no row of exposure 0, and takes the weight of a rate as its exposure."""
    (first, one), *others = entries.items()
    for second, other in others:
        if not np.array_equal(one.data.weight, other.data.weight):
            template = (
                "{first!r} and {second!r} cannot be compared: they count the rows differently. Drop those whose "
                "{@exposure} is 0, or that either left out for their gaps, and fit both again. Sequences need the same "
                "{@lags}."
            )
            raise InputError(template, cause="not comparable", first=first, second=second)
        if not (one.index.equals(other.index) and np.array_equal(np.asarray(one.response), np.asarray(other.response))):
            template = (
                "{first!r} and {second!r} cannot be compared: they model different responses, or one on two scales. "
                "For a model of logarithms, use {@family='lognormal'}."
            )
            raise InputError(template, cause="not comparable", first=first, second=second)


def _doubts(entry: _Entry, found: Pointwise, is_opaque: bool, groups: pd.Index | None) -> Iterator[str]:
    diagnostics = entry.model._fitted.result.diagnostics
    if entry.weights_doubt:
        yield entry.weights_doubt
    if (high := found.unreliable).any() and groups is not None:
        yield Message(
            "Pareto k is above {limit:.2f} for {count} of {total} groups ({names}). Each sways the fit, so elpd_loo "
            "is unreliable, and most often too high. Refit without those groups, and score them.",
            "high Pareto k",
            limit=found.good_k,
            count=high.sum(),
            total=len(high),
            names=listing(groups[high], 6),
        )
    elif high.any():
        yield Message(
            "Pareto k is above {limit:.2f} for {count} of {total} rows ({rows}). Each sways the fit, so elpd_loo "
            "is unreliable, and most often too high. Check those rows for errors, or refit on held-out splits with "
            "pgm.learning_curves.",
            "high Pareto k",
            limit=found.good_k,
            count=high.sum(),
            total=len(high),
            rows=named_rows(entry.index[high]),
        )
    if diagnostics["problems"]:
        yield sentences(["The fit did not converge.", *diagnostics["problems"]])
    if diagnostics["method"] == "svi" and diagnostics["solver"] != "fixed":
        yield Message(
            "SVI only approximates the posterior, and leave-one-out inherits its error. Use {@method='mcmc'}."
        )
    if is_opaque:
        yield "Its likelihood has a numpyro.factor. Check yourself that all models give one normalised density."


def _ranked(found: dict[Hashable, Pointwise], doubted: dict[Hashable, bool]) -> pd.DataFrame:
    names = sorted(found, key=lambda name: -found[name].total)
    best = found[names[0]]
    rows = [
        {
            "rank": rank,
            "elpd_loo": own.total,
            "se": total_error(own.elpd, own.weight),
            "elpd_diff": own.total - best.total,
            "dse": total_error(own.elpd - best.elpd, own.weight),
            "p_loo": own.p_loo,
            "high_k": int(np.ceil(own.weight @ own.unreliable)),
            "warning": doubted[name],
        }
        for rank, name in enumerate(names)
        for own in [found[name]]
    ]
    return pd.DataFrame(rows, index=pd.Index(names, name="model", tupleize_cols=False))
