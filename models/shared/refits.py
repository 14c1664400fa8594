"""Many small fits of one default classifier at once. One by one, their fixed costs would be nearly all the work."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from pgm.inference import stacked_modes

from ..discriminative.regression import PRIOR_SCALE
from ..logistic import LogisticRegression
from ..naive_bayes import GaussianNB, NaiveBayes

Predictor = Callable[[np.ndarray], np.ndarray]  # rows to class probabilities

_MOST_VALUES = 1_000_000  # above this the arithmetic outweighs the fixed costs
_MOST_COLUMNS = 100
_LARGEST = 1e100  # values, and inverse spreads, whose squares are safe
_INDEPENDENT = 1e-6  # the least eigenvalue of the correlations at which no fit speaks of collinear columns


def fit_together(
    estimator: Any, X: np.ndarray, labels: np.ndarray, trains: Sequence[np.ndarray]
) -> list[Predictor | None]:
    """What the estimator would predict after a fit to each set of rows.

    ``X`` holds real numbers, and each set has every label from 0 up and no row twice. The result is ``None``
    wherever the estimator has to fit for itself: if it is not a default naive Bayes or two-class logistic
    regression, if there are gaps, or if it might have something to warn of.
    """
    found: list[Predictor | None] = [None] * len(trains)
    solve = _SOLVERS.get(type(estimator))
    if solve is None or not _has_defaults(estimator):
        return found
    rows = np.unique(np.concatenate(trains))
    if X.shape[1] > _MOST_COLUMNS or len(trains) * len(rows) * X.shape[1] > _MOST_VALUES:
        return found
    if not np.abs(X[rows]).max() < _LARGEST:
        return found
    usual = [i for i, train in enumerate(trains) if np.ptp(X[train], axis=0).min() > 1 / _LARGEST]
    member = np.zeros((len(usual), len(rows)), bool)
    for own, i in zip(member, usual, strict=True):
        own[np.searchsorted(rows, trains[i])] = True
    for i, predictor in zip(usual, solve(X[rows], labels[rows], member) if usual else [], strict=True):
        found[i] = predictor
    return found


def _has_defaults(estimator: Any) -> bool:
    defaults = vars(type(estimator)()) | {"random_state": estimator.random_state}
    own = vars(estimator)
    return all(
        own[name] is value or (type(own[name]) is type(value) and own[name] == value)
        for name, value in defaults.items()
    )


class _Gaussians(NamedTuple):
    log_prior: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        distances = [(X - mean) ** 2 @ (1 / own) for mean, own in zip(self.mean, self.variance, strict=True)]
        scores = (self.log_prior - np.log(self.variance).sum(1) / 2)[:, None] - np.array(distances) / 2
        weights = np.exp(scores - scores.max(0))
        return (weights / weights.sum(0)).T


def _naive_bayes(X: np.ndarray, labels: np.ndarray, member: np.ndarray) -> list[Predictor | None]:
    """Columns are fitted apart and gaps are left out, so one fit to the sets laid side by side does for all."""
    wide = GaussianNB().fit(np.where(member.T[..., None], X[:, None], np.nan).reshape(len(X), -1), labels)
    means, variances = (np.split(site, len(member), axis=1) for site in (wide.theta_, wide.var_))
    log_priors = [np.log(np.bincount(labels[own]) + 1) for own in member]
    return [own.predict_proba for own in map(_Gaussians, log_priors, means, variances)]


class _Logistic(NamedTuple):
    center: np.ndarray
    spread: np.ndarray
    weights: np.ndarray

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        logits = self.weights[0] + (X - self.center) @ (self.weights[1:] / self.spread)
        return expit([-logits, logits]).T


def _logistic(X: np.ndarray, labels: np.ndarray, member: np.ndarray) -> list[Predictor | None]:
    if labels.max() > 1:
        return [None] * len(member)
    sizes = member.sum(1)
    centers, spreads = (np.array([statistic(X[own], axis=0) for own in member]) for statistic in (np.mean, np.std))
    Z = np.ones((*member.shape, 1 + X.shape[1]))
    Z[..., 1:] = (X - centers[:, None]) / spreads[:, None] * member[..., None]
    modes = stacked_modes(Z, labels, member, PRIOR_SCALE)
    least = np.linalg.eigvalsh(Z[..., 1:].mT @ Z[..., 1:])[:, 0] / sizes
    quiet = ((sizes < X.shape[1]) | (least > _INDEPENDENT)) & ~np.isnan(modes[:, 0])
    fits = map(_Logistic, centers, spreads, modes)
    return [own.predict_proba if ok else None for own, ok in zip(fits, quiet, strict=True)]


_SOLVERS: dict[type, Any] = {GaussianNB: _naive_bayes, NaiveBayes: _naive_bayes, LogisticRegression: _logistic}
