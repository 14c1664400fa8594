"""A regression's answers for many rows, as summaries of scores that are linear in the sites."""

import functools
from collections.abc import Callable

import numpy as np

from pgm.core.records import Array, Sites
from pgm.inference import RESPONSES, MultilevelRows, Placed, entropies, log_of, log_shares, share_ends

from ..discriminative.regressor import ends_of, mean_of, spread_normals
from ..shared.fitted import Fit
from ..shared.many_rows import Scores, Shortcut
from .definition import MultilevelDefinition
from .prediction import known_predictor, mean_response

_EFFECT, _ERROR = "new effect", "new error"  # standard normal, one for each draw, and kept among the draws


class Shortcuts:
    """The scores are log odds under a logit link, and otherwise a response or its log."""

    def __init__(self, fit: Fit[MultilevelDefinition], X: MultilevelRows) -> None:
        self.model, self.draws, self.n_draws = fit.model, fit.result.flat(), fit.result.n_draws
        family = fit.model.family
        is_one_trial = bool(np.all(X.known.get("trials", 1) == 1))
        self.in_odds = bool(self.model.outputs) or (
            family.link == "logit" and "cutpoints" not in self.draws and is_one_trial
        )
        self.in_logs = family.link == "log" or family.domain == "positive"
        self.is_linear = self.in_odds or self.in_logs or family.domain == "real"
        self.has_formulas = bool(X.auxiliary)
        new = [term for term in X.groups if term.index.max() >= term.n_levels]
        self.has_new_slopes = any(np.ptp(term.values, axis=0).any() for term in new)  # whose spread is a square root

    def mean(self) -> Shortcut:
        def shares(rows: Placed) -> np.ndarray:
            found = np.exp(log_shares(rows))
            return found if self.model.outputs else found[:, 1]

        return self._shortcut("mean", shares if self.in_odds else mean_of(self.in_logs), None)

    def interval(self, kind: str, levels: tuple[float, float], rng: np.random.Generator) -> Shortcut:
        def shares(rows: Placed) -> np.ndarray:
            found = share_ends(rows, levels)
            return found if self.model.family.domain == "class" else found[:, 1]

        has_normal_errors = type(self.model.family) in (type(RESPONSES["gaussian"]), type(RESPONSES["lognormal"]))
        summary = shares if self.in_odds else ends_of(self.in_logs, levels)
        return self._shortcut(kind, summary if kind == "mean" or has_normal_errors else None, rng)

    def uncertainty(self, rng: np.random.Generator) -> Shortcut:
        return self._shortcut("mean", entropies, rng)

    def _shortcut(
        self, kind: str, summary: Callable[[Placed], np.ndarray] | None, rng: np.random.Generator | None
    ) -> Shortcut:
        """Without ``rng``, the effects of new groups are averaged over."""
        noise = {name: spread_normals(self.n_draws, rng) for name in (_EFFECT, _ERROR)} if rng else {}

        def under(draws: Sites) -> Scores:
            return Scores(
                functools.partial(self._scores, kind, draws), draws["coef"][..., :1].size + len(draws["coef"])
            )

        is_curved = (self.has_formulas and (self.in_logs or kind != "mean")) or (noise and self.has_new_slopes)
        return Shortcut(self.draws | noise, under, summary if self.is_linear and not is_curved else None)

    @np.errstate(over="ignore")
    def _scores(self, kind: str, draws: Sites, X: MultilevelRows) -> Array:
        """NaN for a row in a new group, if its effect cannot be one term of a score."""
        model, family = self.model, self.model.family
        if _EFFECT not in draws and not self.in_odds:
            means = mean_response(model, X, draws).T[..., None]
            return log_of(means) if self.in_logs else means
        predictor, variance = known_predictor(model, X, draws)
        if variance is not None:
            effect = draws[_EFFECT][:, None, None] if _EFFECT in draws and not model.outputs else np.nan
            predictor = predictor + np.where(variance > 0, np.sqrt(variance) * effect, 0)
        scores, auxiliary = np.asarray(family.location(predictor)), model.auxiliary(X, draws)
        if kind == "observation":
            scores = scores + auxiliary["sigma"] * draws[_ERROR][:, None]
        elif self.in_logs:
            scores = np.asarray(log_of(np.asarray(family.mean(scores, auxiliary))))
        return np.moveaxis(scores.reshape(*scores.shape[:2], -1), 0, 1)
