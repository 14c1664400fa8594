"""``pgm predict``: a row of answers for each row of a table."""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import pgm
from pgm.core.errors import InputError, listing
from pgm.io.tables import cell_text
from pgm.models import Estimator, GraphicalModel

from .data import Rows, read_for
from .flags import Reading
from .outputs import side_by_side
from .saved import Saved
from .values import name_among


def predictions(
    saved: Saved, data: Path, reading: Reading, keep: list[str], interval: float | None, forecast: int | None
) -> pd.DataFrame:
    model, prob = saved.model, 0.9 if interval is None else interval
    if forecast is not None and (keep or not isinstance(model, pgm.HiddenMarkovModel)):
        raise InputError("--forecast applies only to a hidden Markov model, and not together with --keep.")
    if interval is not None and not hasattr(model, "predict_interval"):
        raise InputError(f"{type(model).__name__} gives no intervals. Leave --interval out.")
    rows = read_for([saved], data, reading)
    if forecast is not None:
        return _forecasts(model, rows, forecast, prob)
    copied = rows.copied([str(rows.beside["sequence"].name), *keep] if "sequence" in rows.beside else keep)
    keywords = {"target": _target_node(saved)} if isinstance(model, GraphicalModel) else rows.keywords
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
    if not hasattr(model, "predict_proba"):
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


def _forecasts(model: Estimator, rows: Rows, steps: int, prob: float) -> pd.DataFrame:
    """What follows each sequence."""
    if "sequence" not in rows.beside:
        return model.forecast(rows.X, steps, prob).reset_index(allow_duplicates=True)
    names = rows.beside["sequence"]
    each = {name: model.forecast(X, steps, prob) for name, X in rows.X.groupby(names, sort=False, observed=True)}
    return pd.concat(each, names=[names.name]).reset_index(allow_duplicates=True)
