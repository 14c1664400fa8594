"""The fitted model and data that a report is about, with the work that its sections share."""

import functools
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pgm.core.arguments import Seed, generator
from pgm.core.errors import InputError, warn
from pgm.core.levels import UNKNOWN, factorize, level_codes
from pgm.core.records import Sites
from pgm.core.sources import Rows
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import Data, take
from pgm.models import (
    Axes,
    DeepGenerativeClassifier,
    Estimator,
    GraphicalModel,
    HiddenMarkovModel,
    PoissonRegression,
    ProgramEstimator,
    RandomFeatures,
    Supervised,
    needs_target,
    repeated_rows,
    weights_doubt,
)

from .leave_one_out import independent_blocks, is_training_data
from .page import counted, named_rows

_MOST_ROWS = 5000
_MOST_REPEATED = 1_000_000  # rows that weights may stand for
_MOST_CELLS = 100_000
_MOST_HELD = 10_000_000  # log likelihoods


def not_for(model: object, argument: str, kind: type) -> InputError:
    template = "{argument} applies to a {kind}, not to a {other}."
    return InputError(
        template, cause="idle argument", argument=argument, kind=kind.__name__, other=type(model).__name__
    )


class Subject:
    selection: pd.DataFrame | None = None
    confidence: pd.DataFrame | None = None
    image_shape: tuple[int, ...] | None = None

    def __init__(
        self,
        model: Estimator,
        X: TableLike,
        y: VectorLike | None,
        random_state: Seed,
        lengths: VectorLike | None = None,
        exposure: VectorLike | float | str | None = None,
        sample_weight: VectorLike | None = None,
    ) -> None:
        if exposure is not None and not isinstance(model, PoissonRegression):
            raise not_for(model, "exposure", PoissonRegression)
        if isinstance(model, RandomFeatures):
            raise InputError(
                "RandomFeatures is a transformer, and has no report. Pass the model that is fitted to them."
            )
        if not isinstance(model, ProgramEstimator | Supervised | DeepGenerativeClassifier):
            raise InputError(
                "pgm.report takes a fitted pgm estimator, not {kind}. For a Pipeline, pass its last step and the "
                "transformed X.",
                cause="invalid argument",
                argument="model",
                kind=type(model).__name__,
            )
        self.model: Estimator = model
        self.is_program = isinstance(model, ProgramEstimator)
        self.fit = cast(Any, model._fitted)  # a program's Fit; otherwise a record with an encoding and a fingerprint
        if lengths is not None and not isinstance(model, HiddenMarkovModel):
            raise not_for(model, "lengths", HiddenMarkovModel)
        if y is None and needs_target(model):
            template = "The report of a {kind} needs {@y} as well as {@X}."
            raise InputError(template, cause="no target", argument="y", kind=type(model).__name__)
        self.omissions: list[str] = []
        if isinstance(model, HiddenMarkovModel):
            own, data = model._sequences(X, y, lengths, None, sample_weight)
            rows, sequence = Rows(own.table, None, own.weight), data.y[:, 0].cumsum()
        else:
            read = (
                functools.partial(model._rows, exposure=exposure)
                if isinstance(model, PoissonRegression)
                else model._rows
            )
            rows, sequence = self._known(read(X, y, sample_weight)), None
            data = model._observed(rows)
        self.is_training_data, self.weights_doubt = is_training_data(self.fit, data), weights_doubt(self.fit, data)
        table, labels, weight = rows.table, rows.y, data.weight
        if len(weight) < weight.sum() <= _MOST_REPEATED and not (weight % 1).any():
            table.keep_rows(repeats := repeated_rows(weight, sequence))
            labels = None if labels is None else labels.iloc[repeats]
            data = take(data, repeats)._replace(weight=np.ones(len(repeats)))
        self.X = np.asarray(table.values) if table.form == "array" else table.values
        self.y = None if labels is None else labels.reset_index(drop=True)
        self.data: Data = data
        self.row_names, self.n_rows = table.index, len(data.weight)
        self.axes = self.fit.model.axes(self.fit) if self.is_program else Axes({}, {})
        self.rng = self.model._rng(random_state) if self.is_program else generator(random_state or 0)

    def _known(self, rows: Rows) -> Rows:
        """The fit does not know a state or label that only rows of weight 0 had."""
        table, labels = rows.table, rows.y
        if isinstance(self.model, GraphicalModel):
            known = self.model._has_known_states(table)
        elif is_classifier(self.model) and labels is not None:
            codes, seen = factorize(labels, "y")
            known = np.array([*(code != UNKNOWN for code in level_codes(seen, self.model.classes_)), True])[codes]
        else:
            return rows
        if known.all() or not known.any():
            return rows
        template = (
            "The report leaves out {count} with a state or label that the fit never saw, or saw only with weight 0 "
            "({rows})."
        )
        count, names = counted((~known).sum(), "row"), named_rows(table.index[~known])
        self.omissions = [Message(template, "unseen level", count=count, rows=names)]
        warn(self.omissions[0])
        table.keep_rows(known)
        return Rows(table, None if labels is None else labels[known], rows.weight[known])

    @functools.cached_property
    def some_positions(self) -> np.ndarray:
        """Of all rows, or of a random sample where checks on all would be slow."""
        most = int(np.clip(_MOST_CELLS // np.clip(self.data.X.shape[1], 1, 200), 1000, _MOST_ROWS))
        if self.n_rows <= most or not self.fit.model.independent_rows:
            return np.arange(self.n_rows)
        return np.sort(self.rng.choice(self.n_rows, most, replace=False))

    @functools.cached_property
    def some_rows(self) -> Data:
        return self.data if len(self.some_positions) == self.n_rows else take(self.data, self.some_positions)

    @functools.cached_property
    def likelihoods(self) -> list[np.ndarray] | None:
        """Those of every row under every draw, in blocks, if they are few enough to keep for a second section."""
        is_few = self.n_rows * self.fit.result.n_draws <= _MOST_HELD and len(self.some_positions) == self.n_rows
        return list(independent_blocks(self.fit, self.data)) if is_few and self.fit.model.independent_rows else None

    @property
    def rows_notice(self) -> str:
        if self.is_training_data:
            return "These are the training rows, so the figures flatter the model."
        return "These are not the training rows."

    @property
    def sample_notice(self) -> str:
        used = len(self.some_rows.weight)
        return "" if used == self.n_rows else f" This uses a random {used:,} of the {self.n_rows:,} rows."

    @functools.cached_property
    def prior_draws(self) -> Sites | None:
        """``None`` if a prior cannot be drawn from."""
        size = sum(value[0, 0].size for value in self.fit.result.draws.values())
        try:
            return self.fit.model.draw_prior(self.fit, self.some_rows, int(np.clip(2e7 // size, 100, 4000)), self.rng)
        except InputError:
            return None
