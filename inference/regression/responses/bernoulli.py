"""Two classes: y ~ Bernoulli(logits = predictor)."""

import numpy as np
import numpyro.distributions as dist

from pgm.core.records import Array, Sites, namespace

from .base import Response


class BernoulliLogit(Response):
    """Written in the margin, so that a nearly certain row keeps its small residual."""

    domain, closed_form = "class", True

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.BernoulliLogits(predictor)

    def runaway(self, columns: str) -> str:
        cause = f"The classes are separated by {columns}" if columns else "A class has no rows"
        return f"{cause}: the fit improves without end as coefficients grow"

    def log_prob(self, predictor: Array, y: Array) -> Array:
        xp = namespace(predictor)
        margin = (2.0 * y - 1) * predictor[..., 0, :]
        return xp.minimum(margin, 0) - _log1p_below_one(xp.exp(-xp.abs(margin)))

    def residual(self, predictor: Array, y: Array) -> Array:
        sign = (2 * y - 1).astype(predictor.dtype)
        return sign / (1 + namespace(predictor).exp(sign * predictor))

    def curvature(self, predictor: Array, y: Array) -> tuple[Array, Array | None]:
        xp = namespace(predictor)
        odds = xp.exp(-xp.abs(predictor))
        return odds / (1 + odds) ** 2, None


def _log1p_below_one(x: Array) -> Array:
    """``log1p`` on [0, 1] to float64 precision, by the series of artanh. XLA's own is not vectorised."""
    if isinstance(x, np.ndarray):
        return np.log1p(x)
    s = x / (2 + x)
    square, series = s * s, 0 * s
    for k in range(16, -1, -1):
        series = series * square + 2 / (2 * k + 1)
    return s * series
