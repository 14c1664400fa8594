"""Proportions in (0, 1): y ~ Beta(mean * precision, (1 - mean) * precision), with mean = F(predictor)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ...either import special
from .base import concentration_prior
from .bernoulli import OfProbability
from .links import LINKS


class Beta(OfProbability):
    notation = "{y} ~ Beta(mean = p, precision), where {link}(p) = eta"
    auxiliary: ClassVar[Mapping[str, str]] = {"precision": "log"}
    domain = "proportion"

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.Beta(*self._concentrations(predictor, auxiliary["precision"]))

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        precision, xp = auxiliary["precision"], namespace(y)
        a, b = self._concentrations(predictor[..., 0, :], precision)
        log_gamma = special(a).gammaln
        return a * xp.log(y) + b * xp.log1p(-y) + log_gamma(precision) - log_gamma(a) - log_gamma(b)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        return -namespace(y).log(y * (1 - y))

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        a, b = np.maximum(self._concentrations(predictor, auxiliary["precision"]), 1e-300)
        return rng.beta(a, b).clip(np.nextafter(0, 1), np.nextafter(1, 0))  # rounding may reach an end

    def auxiliary_priors(self, unit: float) -> Priors:
        return {"precision": concentration_prior()}

    def typical(self, unit: float) -> dict[str, float]:
        return {"precision": 5.0}

    def _concentrations(self, predictor: Array, precision: Array) -> tuple[Array, Array]:
        link, exp = LINKS[self.link], namespace(predictor).exp
        return precision * link.cdf(predictor), precision * exp(link.log_survival(predictor))
