"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024), for many rows at once.

ArviZ's take a row at a time, which was half of a report's time. Tests hold these to them.
"""

import numpy as np
from scipy import special

from .either import log_sum

_LEAST_TAIL = 5


def pareto_smoothed(log_likelihood: np.ndarray, relative_ess: float) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed, normalised logs of the weights 1 / likelihood, shape (row, sample), and each row's Pareto k.

    Where no Pareto tail can be fitted, the weights stay raw and k is infinite.
    """
    n_rows, n_draws = log_likelihood.shape
    log_weights = np.subtract(log_likelihood.min(1, keepdims=True), log_likelihood, order="C")
    pareto_k, length = np.full(n_rows, np.inf), int(np.ceil(min(n_draws / 5, 3 * np.sqrt(n_draws / relative_ess))))
    if length >= _LEAST_TAIL:
        rows, largest = np.arange(n_rows)[:, None], np.argpartition(log_weights, -length - 1)[:, -length - 1 :]
        largest = largest[rows, log_weights[rows, largest].argsort()]
        cutoff, tail = np.split(np.exp(log_weights[rows, largest]), [1], 1)
        with np.errstate(all="ignore"):
            k, scale = _fitted_tails(tail - cutoff)
            reach = -np.log1p(-(np.arange(length) + 0.5) / length)
            smoothed = np.log(cutoff + scale[:, None] * reach * special.exprel(k[:, None] * reach)).clip(max=0)
        fitted = np.isfinite(k) & np.isfinite(smoothed).all(1)
        log_weights[rows[fitted], largest[fitted, 1:]], pareto_k[fitted] = smoothed[fitted], k[fitted]
    log_weights -= log_sum(log_weights, 1)[:, None]
    return log_weights, pareto_k


def _fitted_tails(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale of a generalised Pareto law for each sorted row, by Zhang and Stephens's (2009) posterior mean.

    The shape is then drawn toward 0.5, as by ten more values.
    """
    n = excess.shape[1]
    size, quartile = 30 + int(np.sqrt(n)), excess[:, int(n / 4 + 0.5) - 1]
    grid = 1 / excess[:, -1] + (1 - np.sqrt(size / (np.arange(size) + 0.5)))[:, None] / (3 * quartile)

    def shape_at(theta: np.ndarray) -> np.ndarray:
        return np.log1p(-theta[:, None] * excess).mean(1)

    shapes = np.array([shape_at(theta) for theta in grid])
    theta = (special.softmax(n * (np.log(-grid / shapes) - shapes - 1), 0) * grid).sum(0)
    shape = shape_at(theta)
    return (n * shape + 5) / (n + 10), -shape / theta
