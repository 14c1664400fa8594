"""Means, quantiles and entropies over all draws, for rows that have been placed in a span.

Only a score's deviations are held in float32, and small probabilities stay in logs. Class scores are a log odds if
there is one output, and otherwise a log probability for each class, up to a constant.
"""

import numpy as np
from scipy import special

from pgm.core.records import Array

from .series import log_odds_by_series
from .span import Placed

Levels = tuple[float, float]

_FLOOR = np.float32(-80)  # a lower exponent would give subnormal numbers, which are slow


def quantiles(draws: Array, levels: Levels) -> np.ndarray:
    """NumPy's default quantiles over the last axis, by its vectorised sort, which beats its selection."""
    return _sorting(np.array(draws, order="C"), levels)


def ends(rows: Placed, levels: Levels) -> np.ndarray:
    """Quantiles of the one output, shape (rows, 2)."""
    return rows.center.T + rows.over_draws(lambda scores: _sorting(scores[0], levels))


def log_means(rows: Placed) -> np.ndarray:
    """The log of each output's mean exponential, shape (rows, outputs)."""
    return rows.center.T + rows.over_draws(lambda scores: _log_mean(scores).T)


def share_ends(rows: Placed, levels: Levels) -> np.ndarray:
    """Equal-tailed quantiles of each class's probability, shape (rows, classes, 2)."""
    if len(rows.center) == 1:
        log_odds = ends(rows, levels)
        return special.expit(np.stack([-log_odds[:, ::-1], log_odds], 1))
    others = 1 - np.eye(len(rows.center), dtype=np.float32)

    def against_the_rest(scores: np.ndarray) -> np.ndarray:
        scores -= np.log(np.tensordot(others, _weights(scores), 1))
        return _sorting(scores, levels).swapaxes(0, 1)

    return special.expit(rows.over_draws(against_the_rest, rows.center - rows.center.max(0)))


def log_shares(rows: Placed) -> np.ndarray:
    """The log of each class's mean probability, shape (rows, classes)."""
    if len(rows.center) > 1:
        return special.log_softmax(rows.over_draws(_log_shares, rows.center - rows.center.max(0)), 1)
    sign = np.where(rows.center[0] > 0, -1, 1)  # so that the odds are those of the rarer class
    rows = Placed(rows.span, rows.center * sign, rows.z * sign[:, None])
    log_odds = log_odds_by_series(rows)
    if len(wide := np.flatnonzero(np.isnan(log_odds))):
        log_share = _log_share(rows.take(wide))
        log_odds[wide] = log_share - np.log(-np.expm1(log_share))
    return special.log_expit((sign * log_odds)[:, None] * [-1, 1])


def entropies(rows: Placed) -> np.ndarray:
    """The total, aleatoric and epistemic entropy of each row. The last is taken as a divergence, not a difference."""

    def of(scores: np.ndarray) -> np.ndarray:
        scores = np.concatenate([np.zeros_like(scores), scores]) if len(scores) == 1 else scores
        weights, is_top = _weights(scores), scores == 0
        rest = (weights * ~is_top).sum(0) + (is_top.sum(0, dtype=np.float32) - 1)  # so that 1 + rest rounds nothing
        scores -= np.log1p(rest)
        aleatoric = -((weights * scores).sum(0) / (1 + rest)).mean(1)
        log_mean = special.log_softmax(_log_mean(scores.copy()), 0)
        gap = np.maximum(scores - log_mean[..., None].astype(np.float32), _FLOOR)
        divergence = (gap + (gap - 1) * np.expm1(gap)).mean(2)
        total, epistemic = ((np.exp(log_mean) * own).sum(0) for own in (-log_mean, divergence))
        return np.column_stack([total, aleatoric, np.maximum(epistemic, 0)])

    return rows.over_draws(of, rows.center - (rows.center.max(0) if len(rows.center) > 1 else 0))


def _sorting(draws: np.ndarray, levels: Levels) -> np.ndarray:
    draws.sort()
    below, share = np.divmod(np.array(levels) * (draws.shape[-1] - 1), 1)
    low, high = (draws[..., np.minimum(below.astype(int) + i, draws.shape[-1] - 1)] for i in (0, 1))
    return np.where(np.isnan(draws[..., -1:]), np.nan, low + share * (high - low))


def _weights(scores: np.ndarray) -> np.ndarray:
    """The exponentials of the scores, once each draw's highest has been subtracted from them in place."""
    scores -= scores.max(0)
    weights = np.maximum(scores, _FLOOR)
    return np.exp(weights, out=weights)


def _log_mean(scores: np.ndarray) -> np.ndarray:
    scores -= (top := scores.max(-1, keepdims=True))
    np.exp(np.maximum(scores, _FLOOR, out=scores), out=scores)
    return top[..., 0] + np.log(scores.mean(-1), dtype=float)


def _log_shares(scores: np.ndarray) -> np.ndarray:
    weights = _weights(scores)
    totals = weights.sum(0)
    found = np.log(np.vecdot(weights, 1 / totals), dtype=float) - np.log(scores.shape[-1])
    if (rare := found < _FLOOR + 20).any():
        found[rare] = _log_mean(scores[rare] - np.log(totals)[rare.nonzero()[1]])
    return found.T


@np.errstate(over="ignore", divide="ignore")
def _log_share(rows: Placed) -> np.ndarray:
    """The log of the mean of expit(c + d), for c <= 0, as exp(c) times the mean of 1 / (exp(-d) + exp(c))."""
    center, ones = rows.center[0], np.ones(rows.span.n_draws, np.float32)

    def total(bits: np.ndarray, odds: np.ndarray) -> np.ndarray:
        terms = np.exp2(bits[0], out=bits[0])
        terms += odds
        return np.vecdot(np.divide(1, terms, out=terms), ones)

    odds = np.exp(np.maximum(center, _FLOOR), dtype=np.float32)[:, None]
    found = np.log(rows._replace(z=rows.z / -np.log(2)).over_draws(total, 0, odds) / len(ones))
    if len(wild := np.flatnonzero(found > -_FLOOR / 2)):  # where the floor could matter
        found[wild] = rows.take(wild).over_draws(lambda own: _log_mean(special.log_expit(own[0])), center[wild])
        found[wild] -= center[wild]
    return center + found
