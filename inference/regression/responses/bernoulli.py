"""Two classes: y ~ Bernoulli(F(predictor))."""

from typing import ClassVar

import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from pgm.core.records import Array, Sites, namespace

from .base import Response
from .links import LINKS, log1p_below_one


class OfProbability(Response):
    """A family whose predictor stands for a probability."""

    link: str = "logit"

    links: ClassVar[tuple[str, ...]] = tuple(LINKS)

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return LINKS[self.link].cdf(predictor)

    def log_odds(self, predictor: Array) -> Array:
        link = LINKS[self.link]
        return predictor if self.link == "logit" else link.log_cdf(predictor) - link.log_survival(predictor)


class Bernoulli(OfProbability):
    notation = "{y} is {last!r} with probability p, where {link}(p) = eta"
    domain = "class"

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.BernoulliLogits(self.log_odds(predictor))

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        link, predictor = LINKS[self.link], predictor[..., 0, :]
        if self.link == "cloglog":
            return namespace(predictor, y).where(y == 1, link.log_cdf(predictor), link.log_survival(predictor))
        return link.log_cdf((2.0 * y - 1) * predictor)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(predictor.shape) < self.mean(predictor, auxiliary)).astype(int)

    def runaway(self, columns: str) -> str:
        cause = f"The classes are separated by {columns}" if columns else "A class has no rows"
        return f"{cause}: the fit improves without end as coefficients grow"

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        return sparse.vstack([design[y == 1], -design[y == 0]])


class BernoulliLogit(Bernoulli):
    """Written in the margin, so that a nearly certain row keeps its small residual."""

    closed_form = True

    def with_link(self, link: str) -> Response:
        return self if link == self.link else Bernoulli(link=link)

    def log_prob(self, predictor: Array, y: Array) -> Array:
        xp = namespace(predictor)
        margin = (2.0 * y - 1) * predictor[..., 0, :]
        return xp.minimum(margin, 0) - log1p_below_one(xp.exp(-xp.abs(margin)))

    def residual(self, predictor: Array, y: Array) -> Array:
        sign = (2 * y - 1).astype(predictor.dtype)
        return sign / (1 + namespace(predictor).exp(sign * predictor))

    def curvature(self, predictor: Array, y: Array) -> tuple[Array, Array | None]:
        xp = namespace(predictor)
        odds = xp.exp(-xp.abs(predictor))
        return odds / (1 + odds) ** 2, None
