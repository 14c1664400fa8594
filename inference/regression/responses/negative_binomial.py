"""Overdispersed counts, with mean exp(predictor) and variance mean + mean**2 / shape."""

from collections.abc import Mapping
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ...either import log_rising, special
from .base import concentration_prior
from .links import softplus
from .poisson import LARGEST_MEAN, OfCounts


class NegativeBinomial(OfCounts):
    notation = "{y} ~ NegativeBinomial(mean = exp(eta), shape)"
    limits: ClassVar[Mapping[str, str]] = {"shape": "the counts are no more dispersed than a Poisson's"}
    auxiliary: ClassVar[Mapping[str, str]] = {"shape": "log"}

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.NegativeBinomial2(jnp.exp(predictor), auxiliary["shape"])

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        """It tends to the Poisson's as the shape grows, without losing digits."""
        shape, predictor = auxiliary["shape"], predictor[..., 0, :]
        return log_rising(shape, y) + y * predictor - (y + shape) * softplus(predictor - namespace(shape).log(shape))

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        return -special(y).gammaln(y + 1.0)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        shape, mean = auxiliary["shape"], np.minimum(self.mean(predictor, auxiliary), LARGEST_MEAN)
        return rng.poisson(np.minimum(rng.gamma(shape, mean / shape), LARGEST_MEAN))

    def auxiliary_priors(self, unit: float) -> Priors:
        return {"shape": concentration_prior()}

    def typical(self, unit: float) -> dict[str, float]:
        return {"shape": 2.0}
