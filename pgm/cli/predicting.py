"""``pgm predict``: a row of answers for each row of a table."""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

import pgm
from pgm.core.errors import InputError, listing
from pgm.io.tables import cell_text
from pgm.models import Estimator, GraphicalModel

from .data import Rows, read_for
from .flags import Reading
from .formulas import grouping_columns
from .outputs import side_by_side
from .saved import Saved
from .values import name_among


class Wanted(NamedTuple):
    """The flags that say what to predict."""

    keep: list[str]
    interval: float | None
    forecast: int | None
    future: Path | None
    groups: str | None


def predictions(saved: Saved, data: Path, reading: Reading, asked: Wanted) -> pd.DataFrame:
    keep, interval, forecast, future, groups = asked
    model, prob = saved.model, 0.9 if interval is None else interval
    if forecast is not None and (keep or not isinstance(model, pgm.HiddenMarkovModel)):
        raise InputError("--forecast applies only to a hidden Markov model, and not together with --keep.")
    if interval is not None and not hasattr(model, "predict_interval"):
        raise InputError(f"{type(model).__name__} gives no intervals. Leave --interval out.")
    if groups is not None and not isinstance(model, pgm.Regression):
        raise InputError("--groups applies only to a regression from a formula.")
    if future is not None and forecast is None:
        raise InputError("--future applies only with --forecast.")
    rows = read_for([saved], data, reading, optional=grouping_columns(model) if groups in ("new", "zero") else ())
    if forecast is not None:
        return _forecasts(model, rows, forecast, prob, None if future is None else _coming(saved, future, reading))
    copied = rows.copied([str(rows.beside["sequence"].name), *keep] if "sequence" in rows.beside else keep)
    keywords = {"target": _target_node(saved)} if isinstance(model, GraphicalModel) else rows.keywords
    keywords |= {} if groups is None else {"groups": groups}
    wanted = saved.is_posterior or interval is not None
    answers = _answers(model, rows.X, keywords, prob if wanted else None)
    return side_by_side(copied, pd.DataFrame(answers, rows.X.index).sort_index())


def _answers(
    model: Estimator, X: pd.DataFrame, keywords: Mapping[str, object], prob: float | None
) -> dict[str, np.ndarray]:
    answers = {"prediction": model.predict(X, **keywords)}
    ends = (
        {}
        if prob is None
        else dict(zip(("low", "high"), model.predict_interval(X, prob=prob, **keywords), strict=True))
    )
    is_measured = isinstance(model, GraphicalModel) and keywords["target"] not in model.states_
    if not hasattr(model, "predict_proba") or is_regressor(model) or is_measured:
        return answers | ends
    probabilities = model.predict_proba(X, **keywords)
    labels: Iterable[Hashable] = getattr(
        probabilities, "columns", getattr(model, "classes_", range(probabilities.shape[1]))
    )
    for what, values in ({"probability": np.asarray(probabilities)} | ends).items():
        answers |= {f"{what}[{cell_text(label)}]": values[:, k] for k, label in enumerate(labels)}
    return answers


def _target_node(saved: Saved) -> Hashable:
    if saved.roles.target is None:
        raise InputError(f"Name the node to predict with --target. The nodes are {listing(saved.model.nodes_, 40)}.")
    return name_among(saved.roles.target, saved.model.nodes_)


def _coming(saved: Saved, path: Path, reading: Reading) -> Rows:
    """The columns that are not modelled. Without the column of sequences, its rows hold for each."""
    encoding = saved.model._fitted.encoding
    modelled = [name for j, name in enumerate(encoding.schema.names) if j not in encoding.given]
    return read_for([saved], path, reading, optional=[*modelled, saved.roles.sequence])


def _forecasts(model: Estimator, rows: Rows, steps: int, prob: float, coming: Rows | None) -> pd.DataFrame:
    """What follows each sequence."""

    def after(X: pd.DataFrame, name: Hashable = None) -> pd.DataFrame:
        future = None if coming is None else coming.X
        if coming is not None and name is not None and "sequence" in coming.beside:
            future = coming.X[coming.beside["sequence"] == name]
        return model.forecast(X, steps, prob, future=future)

    if "sequence" not in rows.beside:
        return after(rows.X).reset_index(allow_duplicates=True)
    names = rows.beside["sequence"]
    each = {name: after(X, name) for name, X in rows.X.groupby(names, sort=False, observed=True)}
    return pd.concat(each, names=[names.name]).reset_index(allow_duplicates=True)
