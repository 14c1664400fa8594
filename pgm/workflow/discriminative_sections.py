"""Report sections for trees, boosting, the support vector machine, the neural network and the regressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import is_classifier

from pgm.models import (
    AdaBoostClassifier,
    BaseTree,
    DecisionTreeRegressor,
    LinearRegression,
    MLPClassifier,
    PoissonRegression,
    SupportVectorClassifier,
)

from .page import Grid, Lines, Section
from .performance import calibration_section
from .plots import BLUE, GREY, ORANGE, panels, short
from .subject import Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_DEPTH, _WRITTEN_DEPTH = 3, 6
_MOST_COLUMNS = 15
_MOST_CLASSES = 20
_MOST_POINTS = 1500


def tree_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, BaseTree):
        return None
    tree, depth = subject.fit.tree, model.get_depth()
    text = f"Its depth is {depth:,}, and its leaves number {model.get_n_leaves():,}."
    if depth > _DRAWN_DEPTH:
        text += f" The drawing shows the first {_DRAWN_DEPTH} splits, and the rules up to {_WRITTEN_DEPTH}."
    height = 1.15 * (min(depth, _DRAWN_DEPTH) + 1)
    drawing = panels([None], lambda axes, _: model.plot(max_depth=_DRAWN_DEPTH, ax=axes), "The tree", 1, height)
    section = Section("Tree", [text, drawing, Lines(model.export_text(max_depth=_WRITTEN_DEPTH).split("\n"))])
    if depth and (typical := np.median(tree.n_node_samples[tree.feature < 0])) < 5:
        section.cautions.append(
            f"Half of the leaves rest on at most {typical:.0f} of the training rows, so their values are mostly "
            "noise and their intervals too narrow. Raise min_samples_leaf or ccp_alpha, by cross-validation."
        )
    return section


def boosting_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, AdaBoostClassifier):
        return None
    truth = model.classes_[subject.data.y]
    together = [(labels != truth).mean() for labels in model.staged_predict(subject.X)]
    rounds = np.arange(1, len(together) + 1)

    def draw(axes: Axes, _: None) -> None:
        alone = model.estimator_errors_[: len(rounds)]
        axes.plot(rounds, alone, ".-", color=GREY, label="each tree, on its weighted training rows")
        axes.plot(rounds, together, ".-", color=BLUE, label="the vote so far, on the rows given to the report")
        axes.set(xlabel="round", ylabel="error", ylim=(0, None))

    text = f"{len(rounds):,} of {len(model.estimator_errors_):,} rounds ran."
    if len(rounds) < len(model.estimator_errors_):
        text += " They ended at a tree that was perfect, or no better than chance."
    return Section("Rounds", [text, panels([None], draw, "Error by round", columns=1, height=2.6)])


def importance_section(subject: Subject) -> Section | None:
    if not isinstance(subject.model, BaseTree | AdaBoostClassifier):
        return None
    names = pd.Index([str(name) for name in subject.fit.encoding.schema.names], name="column")
    shares = pd.Series(subject.model.feature_importances_, names, name="importance")
    if not shares.any():
        return None
    text = "Each column's share of the fall in impurity. It favours columns with many distinct values."
    return Section("Importances", [text, Grid.of(shares[shares > 0].nlargest(_MOST_COLUMNS).to_frame())])


def margin_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, SupportVectorClassifier):
        return None
    margins = model._margins(subject.X, subject.data.y)

    def draw(axes: Axes, _: None) -> None:
        axes.hist(margins, 40, range=(min(margins.min(), -0.1), max(margins.max(), 1.1)), color=BLUE, alpha=0.7)
        axes.axvline(0, color=ORANGE, lw=1, label="boundary")
        axes.axvline(1, color=GREY, lw=1, ls="--", label="edge of the margin")
        axes.set(xlabel="decision value for the row's own class, against its closest rival", ylabel="rows")

    counts = pd.DataFrame({"support vectors": model.n_support_}, pd.Index(model.classes_, name="class"))
    text = f"The kernel is {subject.fit.kernel.name!r}. Rows with a value below 1 have a hinge loss."
    section = Section("Margins", [text, panels([None], draw, "Margins of the rows", columns=1), Grid.of(counts)])
    spread = subject.data.X[:, ~subject.fit.encoding.design.is_indicator].std(0)
    if spread.any() and (ratio := spread.max() / spread[spread > 1e-12 * spread.max()].min()) > 30:
        section.cautions.append(
            f"One column's spread is {ratio:,.0f} times another's, so the kernel hardly sees the smaller. Put a "
            "StandardScaler before the machine."
        )
    return section


def neural_network_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, MLPClassifier):
        return None
    found = subject.fit.result.diagnostics
    text = "Many settings of the weights give the same network, so the fit is judged on its predictions."
    if "trace" in found:

        def draw(axes: Axes, _: None) -> None:
            every = np.arange(0, len(found["trace"]), 1 + len(found["trace"]) // 2001)
            axes.plot(every + 1, found["trace"][every], color=BLUE, lw=0.8)
            axes.set(xlabel="iteration", ylabel="ELBO" if found["method"] == "svi" else "log objective")

        return Section("Training", [text, panels([None], draw, "The objective by iteration", columns=1)])
    if found["solver"] != "nuts":
        return None
    rows = np.unique(np.linspace(0, subject.n_rows - 1, 4).astype(int))
    scores = np.asarray(model._scores_by_draw(subject.fit).of(subject.data.X[rows]))
    own = softmax(scores, 2)[np.arange(len(rows)), :, subject.data.y[rows]]

    def trace(axes: Axes, i: int) -> None:
        axes.plot(own[i].reshape(subject.fit.result.shape).T, lw=0.4, alpha=0.8)
        axes.set_title(f"row {rows[i]}: probability of {short(model.classes_[subject.data.y[rows[i]]], 25)}")

    text += " Chains that agree have overlapping traces."
    return Section("Chains", [text, panels(range(len(rows)), trace, "Traces of predictions", columns=2, height=1.5)])


def residual_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, LinearRegression | PoissonRegression | DecisionTreeRegressor):
        return None
    y = subject.data.y
    if counts := isinstance(model, PoissonRegression):
        mean = model.predict(subject.X, exposure=subject.data.X[:, -1])
    else:
        mean = model.predict(subject.X)
    residual = (y - mean) / (np.sqrt(np.maximum(mean, 1e-300)) if counts else 1)
    figures = {"root mean squared error": np.sqrt(((y - mean) ** 2).mean()), "standard deviation of y": y.std()}
    shown = subject.rng.permutation(len(y))[:_MOST_POINTS]

    def draw(axes: Axes, _: None) -> None:
        axes.scatter(mean[shown], residual[shown], s=8, color=BLUE, alpha=0.6, lw=0)
        axes.axhline(0, color=GREY, lw=1)
        axes.set(xlabel="predicted mean", ylabel="Pearson residual" if counts else "residual")

    section = Section("Residuals", [f"{subject.rows_notice} A curve or a funnel is something that the model misses."])
    if counts and (spare := len(y) - (len(model.coef_) + model.fit_intercept) * subject.is_training_data) > 0:
        figures["dispersion (1 for Poisson counts)"] = dispersion = (residual**2).sum() / spare
        if dispersion > max(1.5, 1 + 4 * np.sqrt(2 / spare)):
            section.cautions.append(
                f"The counts vary {dispersion:.1f} times as much as Poisson counts would, so every interval is too "
                "narrow. Add the missing terms or the exposure, or use a Regression with a negative binomial family."
            )
    section.blocks += [Grid.of_figures(figures), panels([None], draw, "Residuals", 1, 2.6)]
    return section


def confusion_section(subject: Subject) -> Section | None:
    if subject.is_program or not is_classifier(model := subject.model):
        return None
    if not (is_labelled := subject.data.y >= 0).any():
        return None
    classes, labels = model.classes_, subject.data.y[is_labelled]
    predicted = np.searchsorted(classes, model.predict(subject.X))[is_labelled]
    text = f"{subject.rows_notice} The accuracy is {(predicted == labels).mean():.1%}."
    if len(classes) > _MOST_CLASSES:
        return Section("Predicted labels", [text])
    counts = np.bincount(labels * len(classes) + predicted, minlength=len(classes) ** 2).reshape(len(classes), -1)
    table = pd.DataFrame(counts, pd.Index(classes, name="label"), [f"predicted {label}" for label in classes])
    return Section("Predicted labels", [text, Grid.of(table)])


def share_calibration_section(subject: Subject) -> Section | None:
    """Calibration of the probabilities that are shares of a leaf or of a vote, which has other remedies."""
    if subject.is_program or not hasattr(subject.model, "predict_proba"):
        return None
    if (
        (section := calibration_section(subject))
        and section.cautions
        and isinstance(subject.model, BaseTree | AdaBoostClassifier)
    ):
        section.cautions = [
            "The predicted probabilities do not match the observed shares. Those of small leaves are too extreme, "
            "and those of boosting too moderate; scikit-learn's CalibratedClassifierCV corrects both."
        ]
    return section


SECTIONS = (
    tree_section,
    boosting_section,
    importance_section,
    margin_section,
    neural_network_section,
    residual_section,
    confusion_section,
    share_calibration_section,
)
COUNTING_ROWS = (residual_section, confusion_section, share_calibration_section)
