"""The stages of a deep generative fit, their lengths, and the verdict on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgm.core.progress import Bar, progress_bar
from pgm.core.records import Record
from pgm.core.settings import SVI, Unstated
from pgm.core.wording import Message
from pgm.inference import (
    Autoencoder,
    Draw,
    Layout,
    Objective,
    Pool,
    Schedule,
    in_precision,
    pool_size,
    random_seed,
    simulated,
    train,
    used_dimensions,
)

from ..shared.estimator import Encoding
from ..shared.fingerprint import Fingerprint
from .reading import Scaling, TrainingTable

# Bounds on a decoder's noise, in the units of a cell. The first stage keeps only what varies by more than its noise,
# and a decoder of features that may be too exact leaves to z what the class should say.
_NOISE, _NOISE_BELOW, _NOISE_OF_FEATURES = (0.1, 2.0), (0.15, 0.4), (0.3, 2.0)
_FIRST, _SECOND = Schedule(130, 7e-4, 0.3), Schedule(80, 2e-3, 0.01)  # their steps are times the root of the rows
_USUAL_WIDTH = 500  # a narrower first stage needs a higher rate to leave its start
_FEWEST_STEPS, _MOST_STEPS = 1000, 40_000
_LATER = 0.3  # the rate and the steps of a later batch, against those of a fit to it
_FEW_COLUMNS = 30
_MOST_REPLAYED = 0.5
_LABEL_WEIGHT = 5.0  # times the rows
_LEAST_LABELLED = 0.1  # their share of the bound
_CLIMB = 0.15  # the share of the whole gain in the last quarter that shows a run to be too short


class DeepFit(Record):
    """``counts`` is the weight of the labelled rows of each class so far, and then that of the unlabelled."""

    encoding: Encoding
    scaling: Scaling
    model: Autoencoder
    latent_size: int
    counts: np.ndarray
    fingerprint: Fingerprint
    diagnostics: dict[str, Any]


class Architecture(NamedTuple):
    latent_size: int
    hidden: Sequence[int]
    stacked: bool


class Training:
    """One fit, or one later batch. Beside that, rows drawn from the ``earlier`` model stand for those that are gone."""

    def __init__(
        self,
        table: TrainingTable,
        class_prob: np.ndarray,
        label_weight: float | None,
        settings: SVI,
        rng: np.random.Generator,
        earlier: DeepFit | None,
    ) -> None:
        self.table, self.class_prob, self.settings, self.rng, self.earlier = table, class_prob, settings, rng, earlier
        self.before = np.zeros(len(class_prob) + 1) if earlier is None else earlier.counts
        self.counts = self.before + table.counts
        self.label_weight = _LABEL_WEIGHT if label_weight is None else label_weight / self.counts.sum()
        self.figures: dict[str, Any] = {"method": "svi", "solver": "adam", "problems": [], "notes": [], "n_iter": 0}

    def run(self, kind: type[Autoencoder], cells: Layout, shape: Architecture) -> Autoencoder:
        first, second = self._schedule(_FIRST), self._schedule(_SECOND)
        with progress_bar(self.settings.progress, shape.stacked * first.n_steps + second.n_steps, "Training") as bar:
            below = self._first_stage(kind, cells, shape, first, bar) if shape.stacked else None
            if self.earlier is not None:
                model = self.earlier.model.replace(class_prob=self.class_prob.astype(np.float32))
            else:
                layout = cells if below is None else Layout(below.latent_size, 0, (), 1, cells.scales)
                layout = layout.replace(scales=np.array(_NOISE if below is None else _NOISE_OF_FEATURES, np.float32))
                model = kind.random(layout, self.class_prob, shape.latent_size, shape.hidden, self.rng)
            model, trace = train(model.replace(below=below), self._objective(), second, self.rng, bar)
        self._judge(trace["loss"], trace=trace["bound"], label_trace=trace["label_loss"])
        return model

    def _first_stage(
        self, kind: type[Autoencoder], cells: Layout, shape: Architecture, schedule: Schedule, bar: Bar
    ) -> Autoencoder:
        """M1, which has the hidden layers twice over, as in the paper."""
        every_row = self._rows(None, self.before.sum(), self.class_prob)[0]

        def one_class(n: int) -> Pool:
            return every_row(n)._replace(y=np.zeros(n, np.int32))

        layout = cells.replace(scales=np.array(_NOISE_BELOW, np.float32))
        start = self.earlier.model.below if self.earlier else None
        start = start or kind.random(layout, np.ones(1), shape.latent_size, 2 * [*shape.hidden], self.rng)
        narrowness = np.clip(_USUAL_WIDTH / max([cells.n_inputs, *shape.hidden]), 1, 36)
        schedule = schedule._replace(rate=schedule.rate * narrowness**0.5)
        below, trace = train(start, Objective(one_class), schedule, self.rng, bar)
        self._judge(trace["loss"], feature_trace=trace["bound"])
        return self._pruned(below, one_class) if self.earlier is None else below

    def _schedule(self, usual: Schedule) -> Schedule:
        n_rows, share = max(self.table.counts.sum(), len(self.table.y)), 1 if self.earlier is None else _LATER
        chosen = int(share * np.clip(usual.n_steps * n_rows**0.5, _FEWEST_STEPS, _MOST_STEPS))
        stated = self.settings.num_steps
        return Schedule(chosen if isinstance(stated, Unstated) else stated, share * usual.rate, usual.decay)

    def _objective(self) -> Objective:
        is_labelled, labelled, before = self.table.y >= 0, self.counts[:-1], self.before[:-1]
        draw, replayed = self._rows(is_labelled, before.sum(), before)
        shares = replayed * _shares(before) + (1 - replayed) * _shares(self.table.counts[:-1])
        others = self._rows(~is_labelled, self.before[-1], self.class_prob)[0] if self.counts[-1] else None
        offset = np.log(shares / self.class_prob)
        return Objective(
            draw,
            others,
            max(_LEAST_LABELLED, labelled.sum() / self.counts.sum()),
            self.label_weight,
            offset,
            1 / self.counts.sum(),
        )

    def _rows(self, among: np.ndarray | None, gone: float, their_classes: np.ndarray) -> tuple[Draw, float]:
        """A source of these rows and of earlier ones of weight ``gone``, and the share that those have."""
        lottery, rng = self.table.lottery(among), self.rng
        if self.earlier is None or not gone:
            return lambda n: self.table.pool(lottery.draw(n, rng)), 0.0
        share = min(gone / (gone + lottery.total), _MOST_REPLAYED) if lottery.total else 1.0
        model = in_precision(self.earlier.model, np.float64)
        y = rng.choice(len(their_classes), pool_size(model), p=_shares(their_classes)).astype(np.int32)
        X = np.asarray(simulated(model, y, random_seed(rng))[0], np.float32)

        def draw(n: int) -> Pool:
            picks = rng.integers(len(y), size=n)
            pool, is_new = Pool(X[picks], y[picks]), rng.random(n) >= share
            if is_new.any():
                pool.X[is_new], pool.y[is_new], _ = self.table.pool(lottery.draw(is_new.sum(), rng))
            return pool

        return draw, share

    def _pruned(self, below: Autoencoder, rows: Draw) -> Autoencoder:
        kept, is_used = used_dimensions(below, rows(pool_size(below)))
        if not is_used.any():
            template = (
                "No feature of the first stage tells the rows apart. Raise {@num_steps}, or try {@stacked=False}."
            )
            self.figures["problems"].append(Message(template, "no features"))
        self.figures["notes"].append(f"The first stage kept {len(kept)} of its {below.latent_size} latent dimensions.")
        if below.layout.width <= _FEW_COLUMNS:
            self.figures["notes"].append(Message("On so few columns {@stacked=False} is often more accurate."))
        return below.keeping(kept)

    def _judge(self, loss: np.ndarray, **traces: np.ndarray) -> None:
        """A network's loss never stops falling, so a run is too short only if much of its gain came at the end."""
        self.figures |= traces | {"n_iter": self.figures["n_iter"] + len(loss)}
        if self.earlier is not None:
            return
        *_, third, last = np.array_split(loss, 4)
        is_short = len(last) < 5
        if not is_short:
            noise = np.sqrt((np.diff(last) ** 2).mean() / len(last))
            is_short = third.mean() - last.mean() > max(_CLIMB * (loss[:5].mean() - last.mean()), 4 * noise)
        message = Message("The loss was still falling when the steps ran out. Raise {@num_steps}.", "out of iterations")
        if is_short and message not in self.figures["problems"]:
            self.figures["problems"].append(message)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum() or 1)
