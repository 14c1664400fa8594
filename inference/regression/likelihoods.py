"""The likelihoods of generalised linear models, for either array library. Predictors are (..., outputs, rows)."""

from typing import Any

import numpy as np

from pgm.core.records import Array, Record, namespace


class Likelihood(Record):
    """How a row's response depends on its linear predictors."""

    def log_prob(self, predictor: Array, y: Any) -> Array:
        """Shape (..., rows)."""
        raise NotImplementedError

    def residual(self, predictor: Array, y: Any) -> Array:
        """The derivative of ``log_prob``, with the predictor's shape."""
        raise NotImplementedError

    def curvature(self, predictor: Array, y: Any) -> tuple[Array, Array | None]:
        """Minus the second derivative: its diagonal, and ``v`` such that it is ``-v[i] * v[j]`` off it."""
        raise NotImplementedError

    def baseline(self, y: Any, weight: np.ndarray) -> float:
        """A predictor that does for all rows, roughly."""
        return 0.0


class Logit(Likelihood):
    """Two classes. Written in the margin, so that a nearly certain row keeps its small residual."""

    def log_prob(self, predictor: Array, y: Any) -> Array:
        xp = namespace(predictor)
        margin = (2.0 * y - 1) * predictor[..., 0, :]
        return xp.minimum(margin, 0) - _log1p_below_one(xp.exp(-abs(margin)))

    def residual(self, predictor: Array, y: Any) -> Array:
        sign = (2 * y - 1).astype(predictor.dtype)
        return sign / (1 + namespace(predictor).exp(sign * predictor))

    def curvature(self, predictor: Array, y: Any) -> tuple[Array, None]:
        odds = namespace(predictor).exp(-abs(predictor))
        return odds / (1 + odds) ** 2, None


class Softmax(Likelihood):
    """Three or more classes. The predictors are log odds against class 0."""

    def log_prob(self, predictor: Array, y: Any) -> Array:
        return (self._chosen(predictor, y) * predictor).sum(-2) - self._log_total(predictor)[..., 0, :]

    def residual(self, predictor: Array, y: Any) -> Array:
        return self._chosen(predictor, y) - self._probs(predictor)

    def curvature(self, predictor: Array, y: Any) -> tuple[Array, Array]:
        probs = self._probs(predictor)
        return probs * (1 - probs), probs

    def _chosen(self, predictor: Array, y: Any) -> Array:
        return y == np.arange(1, predictor.shape[-2] + 1)[:, None]

    def _probs(self, predictor: Array) -> Array:
        return namespace(predictor).exp(predictor - self._log_total(predictor))

    def _log_total(self, predictor: Array) -> Array:
        xp = namespace(predictor)
        top = xp.maximum(predictor.max(-2, keepdims=True), 0)
        return top + xp.log(xp.exp(-top) + xp.exp(predictor - top).sum(-2, keepdims=True))


class UnitNormal(Likelihood):
    """Least squares: a normal response of variance 1, up to a constant."""

    def log_prob(self, predictor: Array, y: Any) -> Array:
        return -((y - predictor[..., 0, :]) ** 2) / 2

    def residual(self, predictor: Array, y: Any) -> Array:
        return y - predictor

    def curvature(self, predictor: Array, y: Any) -> tuple[Array, None]:
        return namespace(predictor).ones_like(predictor), None

    def baseline(self, y: Any, weight: np.ndarray) -> float:
        return float(y[0] + np.average(y - y[0], weights=weight))


class Gram(UnitNormal):
    """A stand-in that ignores the response, and whose Hessian is the features' Gram matrix."""

    def log_prob(self, predictor: Array, y: Any) -> Array:
        return super().log_prob(predictor, 0)

    def residual(self, predictor: Array, y: Any) -> Array:
        return -predictor


class LogRate(Likelihood):
    """Poisson counts with exposure. Written as a deviance, which stays small and accurate for large counts."""

    @staticmethod
    def response(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """What the methods take as ``y``: each count, and the log rate at which the mean equals it (or 1)."""
        return np.column_stack([counts, np.log(np.maximum(counts, 1)) - np.log(exposure)])

    def log_prob(self, predictor: Array, y: Any) -> Array:
        counts, gap = y[:, 0], predictor[..., 0, :] - y[:, 1]
        xp = namespace(predictor)
        return counts * gap - xp.maximum(counts, 1) * xp.expm1(gap)

    def residual(self, predictor: Array, y: Any) -> Array:
        return y[:, 0].astype(predictor.dtype) - self.curvature(predictor, y)[0]

    def curvature(self, predictor: Array, y: Any) -> tuple[Array, None]:
        xp, (counts, saturated) = namespace(predictor), y.T.astype(predictor.dtype)
        return xp.maximum(counts, 1) * xp.exp(predictor - saturated), None

    def baseline(self, y: Any, weight: np.ndarray) -> float:
        """The overall log rate, with half a count added so that it is finite."""
        return float(np.log((weight @ y[:, 0] + 0.5) / (weight @ (np.maximum(y[:, 0], 1) * np.exp(-y[:, 1])))))


def _log1p_below_one(x: Array) -> Array:
    """``log1p`` on [0, 1] to float64 precision, by the series of artanh. XLA's own is not vectorised."""
    if isinstance(x, np.ndarray):
        return np.log1p(x)
    s = x / (2 + x)
    square, series = s * s, 0.0
    for k in range(16, -1, -1):
        series = series * square + 2 / (2 * k + 1)
    return s * series
