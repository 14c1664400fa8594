"""Positive numbers: y ~ Gamma(shape, shape / exp(predictor)), whose mean is exp(predictor)."""

from collections.abc import Mapping
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ...either import special
from ...families.statistics import Moments
from .base import Response, concentration_prior


class GammaLog(Response):
    notation = "{y} ~ Gamma(mean = exp(eta), shape)"
    link: str = "log"

    auxiliary: ClassVar[Mapping[str, str]] = {"shape": "log"}
    domain = "positive"

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.Gamma(auxiliary["shape"], auxiliary["shape"] * jnp.exp(-predictor))

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        shape = auxiliary["shape"]
        xp = namespace(predictor, y, shape)
        gap = xp.log(y) - predictor[..., 0, :]
        return shape * (gap - xp.expm1(gap)) + (shape * (xp.log(shape) - 1) - special(shape).gammaln(shape))

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        return -namespace(y).log(y)

    @np.errstate(over="ignore")
    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return namespace(predictor).exp(predictor)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(auxiliary["shape"], self.mean(predictor, auxiliary) / auxiliary["shape"])

    def predictor_scale(self, response: Moments, centered: bool) -> tuple[float, float]:
        total, exposure = response.total[0]
        return float(np.log(total / exposure)), 1.0

    def auxiliary_priors(self, unit: float) -> Priors:
        return {"shape": concentration_prior()}

    def typical(self, unit: float) -> dict[str, float]:
        return {"shape": 2.0}
