"""Counts with extra zeros: y is 0 with probability zero_prob, and else Poisson(exp(predictor))."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import numpyro.distributions as dist

from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from .base import Response
from .links import softplus
from .poisson import OfCounts, PoissonLog


class ZeroInflatedPoisson(OfCounts):
    notation = "{y} is 0 with probability zero_prob, else ~ Poisson(exp(eta))"
    in_mean = ("zero_prob",)
    limits: ClassVar[Mapping[str, str]] = {
        "zero_prob": "there are no more zeros than the counts' own distribution gives"
    }
    counts: ClassVar[Response] = PoissonLog()
    auxiliary: ClassVar[Mapping[str, str]] = {"zero_prob": "logit"}

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        counts = self.counts.distribution(predictor, auxiliary)
        return dist.ZeroInflatedDistribution(counts, gate=auxiliary["zero_prob"])

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        xp = namespace(predictor, y, *auxiliary.values())
        zero_prob = xp.clip(auxiliary["zero_prob"], 1e-300, 1 - 1e-16)  # a formula's logit may round to an end
        counted = xp.log1p(-zero_prob) + self.counts.log_density(predictor, y, auxiliary)
        return xp.where(y == 0, xp.log(zero_prob) + softplus(counted - xp.log(zero_prob)), counted)

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return (1 - auxiliary["zero_prob"]) * self.counts.mean(predictor, auxiliary)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return self.counts.draw(predictor, auxiliary, rng) * (rng.random(predictor.shape) >= auxiliary["zero_prob"])

    def auxiliary_priors(self, unit: float) -> Priors:
        return self.counts.auxiliary_priors(unit) | {"zero_prob": dist.Beta(np.array(1.0), np.array(1.0))}

    def typical(self, unit: float) -> dict[str, float]:
        return self.counts.typical(unit) | {"zero_prob": 0.2}
