"""Numbers with outliers: y ~ StudentT(df, predictor, sigma)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ...either import log_rising
from .gaussian import GaussianIdentity


class StudentT(GaussianIdentity):
    """Up to one degree of freedom there is no mean, and ``mean`` is the centre."""

    notation = "{y} ~ StudentT(df, eta, sigma)"
    limits: ClassVar[Mapping[str, str]] = {"df": "the tails are no heavier than a Gaussian's"}
    auxiliary: ClassVar[Mapping[str, str]] = {"sigma": "log", "df": "log"}
    least_squares = False

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.StudentT(auxiliary["df"], predictor, auxiliary["sigma"])

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        sigma, df = auxiliary["sigma"], auxiliary["df"]
        xp, z = namespace(predictor, y, sigma, df), (y - predictor[..., 0, :]) / sigma
        return log_rising(df / 2, 0.5) - xp.log(sigma) - (df + 1) / 2 * xp.log1p(z**2 / df)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return predictor + np.asarray(auxiliary["sigma"]) * rng.standard_t(auxiliary["df"], predictor.shape)

    def auxiliary_priors(self, unit: float) -> Priors:
        return super().auxiliary_priors(unit) | {"df": dist.Gamma(np.array(2.0), np.array(0.1))}

    def typical(self, unit: float) -> dict[str, float]:
        return {"sigma": unit, "df": 10.0}
