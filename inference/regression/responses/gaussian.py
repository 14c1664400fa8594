"""Numbers: y ~ Normal(predictor, sigma). ``linear.py`` has its posterior in closed form."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import numpyro.distributions as dist

from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ...families.statistics import Moments
from .base import Response


class GaussianIdentity(Response):
    notation = "{y} ~ Normal(eta, sigma)"
    auxiliary: ClassVar[Mapping[str, str]] = {"sigma": "log"}
    least_squares = True

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.Normal(predictor, auxiliary["sigma"])

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        sigma = auxiliary["sigma"]
        return -(((y - predictor[..., 0, :]) / sigma) ** 2) / 2 - namespace(sigma).log(sigma)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        return -np.log(2 * np.pi) / 2

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return predictor

    def averaged_mean(self, predictor: np.ndarray, variance: np.ndarray, auxiliary: Sites) -> np.ndarray:
        return predictor

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return predictor + np.asarray(auxiliary["sigma"]) * rng.standard_normal(predictor.shape)

    def predictor_scale(self, response: Moments, centered: bool) -> tuple[float, float]:
        mean = response.mean.item()
        spread = float(np.sqrt(response.variance.item() + (0 if centered else mean**2)))
        if (unit := spread or abs(mean) or 1.0) < 1e-150:
            template = "The values of {argument} are too small to square in float64. Rescale them."
            raise InputError(template, cause="underflow", argument="y")
        return mean * centered, unit

    def auxiliary_priors(self, unit: float) -> Priors:
        return {"sigma": dist.Exponential(np.array(1 / unit))}

    def typical(self, unit: float) -> dict[str, float]:
        return {"sigma": unit}
