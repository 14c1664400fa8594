"""Report sections for the deep generative classifier: its training, its samples and its reconstructions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pgm.core.arguments import check_count, invalid
from pgm.core.errors import InputError
from pgm.core.tables import dense
from pgm.models import DeepGenerativeClassifier, Estimator

from .page import Block, Grid, Image, Section
from .plots import BLUE, panels, short
from .subject import Subject, not_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES, _MOST_COLUMNS = 12, 10
_ACROSS = 16  # pictures
_POINTS = 200
_TRACES = {"feature_trace": "features: bound of a row", "trace": "bound of a row", "label_trace": "log loss of a label"}


def checked_shape(model: Estimator, shape: Sequence[int] | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if not isinstance(model, DeepGenerativeClassifier):
        raise not_for(model, "image_shape", DeepGenerativeClassifier)
    if np.ndim(shape) != 1 or len(shape) not in (2, 3) or tuple(shape[2:]) not in ((), (1,), (3,)):
        raise invalid("image_shape", "(height, width), or (height, width, 3) for colour", shape)
    sides = tuple(check_count("Each of image_shape", side) for side in shape)
    if math.prod(sides) != model.n_features_in_:
        template = "{argument} is {shape}, which makes {pixels} pixels, but the model has {columns} columns."
        facts = {"shape": sides, "pixels": math.prod(sides), "columns": model.n_features_in_}
        raise InputError(template, cause="wrong shape", argument="image_shape", **facts)
    return (*sides, 1)[:3]


def training_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, DeepGenerativeClassifier):
        return None
    found, counts = model.diagnostics_, subject.fit.counts

    def draw(axes: Axes, name: str) -> None:
        pieces = np.array_split(np.arange(len(found[name])), min(_POINTS, len(found[name])))
        means = np.array([found[name][own].mean() for own in pieces])
        axes.plot([own[-1] + 1 for own in pieces], means, color=BLUE, lw=1)
        axes.set(title=_TRACES[name], xlabel="step")
        axes.locator_params(axis="x", nbins=4)
        if name != "label_trace" and len(means) == _POINTS:  # the first steps would flatten all the others
            axes.set_ylim(bottom=means[_POINTS // 40 :].min())

    text = (
        f"It learnt from {counts[:-1].sum():,.0f} labelled and {counts[-1]:,.0f} unlabelled rows. The bound is on the "
        "log density of the standardised cells, or of the features where there are any."
    )
    return Section("Training", [text, panels([name for name in _TRACES if name in found], draw, "Training curves")])


def samples_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, DeepGenerativeClassifier):
        return None
    labels = model.classes_[:_MOST_CLASSES]
    if subject.image_shape is None:
        rows = [_shown(model.sample(2, label, random_state=subject.rng)[0], [label] * 2, "class") for label in labels]
        return Section("Samples", ["Two new rows of each class." + _columns_notice(model), Grid.of(pd.concat(rows))])
    means = model._simulated(np.arange(len(labels)).repeat(_ACROSS), subject.rng, mean=True)
    picture = _sheet(subject, np.split(means, len(labels)), list(labels), "New pictures of each class")
    return Section("Samples", ["The decoder's mean at new draws of z, a line for each class.", picture])


def reconstructions_section(subject: Subject) -> Section | None:
    if not isinstance(model := subject.model, DeepGenerativeClassifier):
        return None
    rows = subject.rng.permutation(subject.n_rows)[: _ACROSS if subject.image_shape else 4]
    X, blocks = getattr(subject.X, "iloc", subject.X)[rows], list[Block]()
    if subject.image_shape is None:
        names = [str(name) for name in subject.row_names[rows]]
        table = model._table(X)
        order = subject.fit.encoding.schema.match(table, "the model") if table.form == "frame" else slice(None)
        given = _shown(pd.DataFrame(dense(table.values)).iloc[:, order], names, "row")
        redrawn = _shown(model.reconstruct(X), [f"{name}, redrawn" for name in names], "row")
        both = pd.concat([given.set_axis(redrawn.columns, axis=1), redrawn])
        both = both.iloc[np.arange(len(both)).reshape(2, -1).T.ravel()]
        blocks += ["Some rows, and the decoder's mean at their own z." + _columns_notice(model), Grid.of(both)]
    else:
        labels = model.classes_[:_MOST_CLASSES]
        lines = [subject.data.X[rows], *(dense(model.reconstruct(X, label)) for label in (None, *labels))]
        names = ["given", "redrawn", *(f"as {label}" for label in labels)]
        blocks += ["Some rows, redrawn from their own z: in their most probable class, and then in each class."]
        blocks += [_sheet(subject, lines, names, "Rows and their reconstructions")]
    return Section("Reconstructions", blocks)


def _shown(X: object, names: Sequence[object], title: str) -> pd.DataFrame:
    return pd.DataFrame(dense(X)).iloc[:, :_MOST_COLUMNS].rename(columns=str).set_axis(pd.Index(names, name=title))


def _columns_notice(model: Estimator) -> str:
    if model.n_features_in_ <= _MOST_COLUMNS:
        return ""
    return f" These are the first {_MOST_COLUMNS} columns. If the rows are pictures, give the report their shape."


def _sheet(subject: Subject, lines: Sequence[np.ndarray], names: Sequence[object], description: str) -> Image:
    assert subject.image_shape is not None
    (height, width, depth), low, high = subject.image_shape, np.nanmin(subject.data.X), np.nanmax(subject.data.X)
    tiles = (
        ((np.array(lines, float) - low) / (high - low or 1)).clip(0, 1).reshape(len(lines), -1, height, width, depth)
    )
    tiles = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=0.15)
    sheet = np.nan_to_num(tiles.swapaxes(1, 2).reshape(len(lines) * (height + 1), -1, depth), nan=0.5)

    def draw(axes: Axes, _: None) -> None:
        axes.imshow(sheet[:-1, :-1], "gray_r", vmin=0, vmax=1, interpolation="none")
        axes.set_yticks(np.arange(len(lines)) * (height + 1) + height / 2, [short(name, 20) for name in names])
        axes.set(xticks=[], frame_on=False)

    return panels([None], draw, description, 1, min(9 * sheet.shape[0] / sheet.shape[1], 12))


SECTIONS = (training_section, samples_section, reconstructions_section)
