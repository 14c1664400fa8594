"""Positive numbers: log(y) ~ Normal(predictor, sigma)."""

import numpy as np
import numpyro.distributions as dist

from pgm.core.records import Array, Sites, namespace

from .base import Response
from .gaussian import GaussianIdentity


class LogNormal(GaussianIdentity):
    notation = "log({y}) ~ Normal(eta, sigma)"
    domain, least_squares = "positive", False
    in_mean = ("sigma",)

    @property
    def multiplies(self) -> bool:
        return True

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.LogNormal(predictor, auxiliary["sigma"])

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        return super().log_kernel(predictor, namespace(y).log(y), auxiliary)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        return super().log_constant(y, auxiliary) - namespace(y).log(y)

    @np.errstate(over="ignore")
    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return namespace(predictor, auxiliary["sigma"]).exp(predictor + auxiliary["sigma"] ** 2 / 2)

    def averaged_mean(self, predictor: np.ndarray, variance: np.ndarray, auxiliary: Sites) -> np.ndarray:
        return Response.averaged_mean(self, predictor, variance, auxiliary)

    @np.errstate(over="ignore")
    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return np.exp(super().draw(predictor, auxiliary, rng))

    def scale_columns(self, y: np.ndarray, offset: np.ndarray, known: Sites) -> np.ndarray:
        return super().scale_columns(np.log(y), offset, known)
