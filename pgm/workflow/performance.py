"""Report sections on how well the model predicts: leave-one-out, and calibration."""

import numpy as np
import pandas as pd
import scipy.stats
from sklearn.base import is_classifier

from pgm.core.errors import InputError, listing
from pgm.core.tables import Table
from pgm.core.targets import encode_labels, vector
from pgm.inference import log_of
from pgm.models import thinned

from .charts import Chart, sheet
from .leave_one_out import LEAST_DRAWS, leave_one_out, obstacle, total_error
from .page import Grid, Section
from .plots import BLUE, GREY, ORANGE, short
from .subject import Subject

_MOST_CLASSES = 6
_MOST_VALUES = 20_000_000  # of the pointwise log likelihood; rows that depend on each other cannot be sampled


def loo_section(subject: Subject) -> Section | None:
    fit, data, title = subject.fit, subject.some_rows, "Leave-one-out"
    if not fit.is_posterior or fit.result.diagnostics["solver"] == "fixed":
        return None
    if reason := obstacle(subject.model, subject.is_training_data) or subject.weights_doubt:
        return Section(title, [reason])
    n_draws = int(np.clip(_MOST_VALUES // (len(data.weight) * fit.result.shape[0]), LEAST_DRAWS, 1000))
    try:
        blocks = subject.likelihoods if n_draws >= fit.result.shape[1] else None
        found = leave_one_out(subject.model, fit.replace(result=thinned(fit.result, n_draws)), data, blocks=blocks)
    except InputError as error:
        return Section(title, [str(error)])
    pareto_k, high, n_rows = found.pareto_k, found.unreliable, len(found.elpd)

    chart = Chart(xlabel="row", ylabel="Pareto k")
    for color, at in ((BLUE, np.flatnonzero(~high)), (ORANGE, np.flatnonzero(high))):
        chart.dots(at, pareto_k[at].clip(max=3), color, 2.6)
    chart.lines([0, n_rows - 1], found.good_k, ORANGE, 1, f"reliable below {found.good_k:.2f}", stroke_dasharray="4 2")

    unit = subject.fit.model.likelihood_unit
    figures = {
        "elpd_loo (higher is better)": found.total,
        "its standard error": total_error(found.elpd, found.weight),
        "elpd_loo a row": found.total / found.weight.sum(),
        "effective parameters, p_loo": found.p_loo,
        "rows with a high Pareto k": high.sum(),
    }
    text = f"The expected log density of {unit}, had the row been left out of the fit." + subject.sample_notice
    if n_flat := np.isnan(pareto_k).sum():
        text += f" The likelihood of {n_flat:,} rows hardly varies between draws, so they need and have no Pareto k."
    section = Section(title, [text, Grid.of_figures(figures), sheet([chart], "Pareto k of each row", columns=1)])
    if high.any():
        names = subject.row_names[subject.some_positions] if subject.fit.model.independent_rows else np.arange(n_rows)
        rows = f" (row {listing(names[high], 6)})"
        section.cautions.append(
            f"Pareto k is above {found.good_k:.2f} for {high.sum()} of {n_rows} rows{rows}. Each sways the fit, "
            "so the leave-one-out estimate is unreliable. Check them for errors, or use cross_val_score."
        )
    return section


def calibration_section(subject: Subject) -> Section | None:
    model = subject.model
    if not is_classifier(model):
        return None
    table, classes = Table(subject.X), model.classes_
    labels = subject.data.y  # a formula names its own
    if subject.y is not None:
        labels = encode_labels(vector("y", subject.y, table), classes, table, allow_missing=True)
    if not (labelled := labels >= 0).any():
        return None
    in_logs = getattr(model, "predict_log_proba", lambda X: log_of(model.predict_proba(X)))
    log_proba, labels = in_logs(subject.X)[labelled], labels[labelled]
    proba, truth = np.exp(log_proba), labels[:, None] == np.arange(len(classes))
    figures = {
        "accuracy": (proba.argmax(1) == labels).mean(),
        "accuracy of the commonest label": truth.mean(0).max(),
        "log loss": -log_proba[truth].mean(),
        "Brier score": ((proba - truth) ** 2).sum(1).mean() / (2 if len(classes) == 2 else 1),
    }
    if len(classes) > _MOST_CLASSES:
        curves = {"the most probable class": _reliability(proba.max(1), proba.argmax(1) == labels)}
    else:
        shown = range(len(classes) == 2, len(classes))
        curves = {f"class {classes[k]}": _reliability(proba[:, k], truth[:, k]) for k in shown}

    charts = [Chart(short(title), "predicted probability", "observed share") for title in curves]
    for chart, bins in zip(charts, curves.values(), strict=True):
        chart.lines([0, 1], [0, 1], GREY, 1, "perfect")
        chart.lines(bins[["predicted", "predicted"]], bins[["low", "high"]], BLUE)
        chart.dots(bins["predicted"], bins["share"], BLUE, 5, "observed, with 90% interval")
    diagrams = sheet(charts, "Reliability diagrams", height=2.8)
    section = Section("Calibration", [subject.rows_notice, Grid.of_figures(figures), diagrams])
    if off := [title for title, bins in curves.items() if bins["off"].any()]:
        section.cautions.append(
            f"The predicted probabilities of {', '.join(off)} do not match the observed shares. Some assumption "
            "of the model fails here, such as independent columns or linear log odds. Try another, or recalibrate."
        )
    return section


def _reliability(predicted: np.ndarray, happened: np.ndarray) -> pd.DataFrame:
    """Ten bins of probability, with Jeffreys intervals. A bin is off if chance cannot explain a gap of 0.02."""
    rows = pd.DataFrame({"predicted": predicted, "share": happened}).groupby((predicted * 10).astype(int).clip(max=9))
    bins, size = rows.mean(), rows.size()
    beta = scipy.stats.beta(bins["share"] * size + 0.5, (1 - bins["share"]) * size + 0.5)
    off = (bins["predicted"] < beta.ppf(1e-4) - 0.02) | (bins["predicted"] > beta.ppf(1 - 1e-4) + 0.02)
    return bins.assign(
        low=np.minimum(beta.ppf(0.05), bins["share"]), high=np.maximum(beta.ppf(0.95), bins["share"]), off=off
    )
