"""Counts: y ~ Poisson(exp(predictor))."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from pgm.core.records import Array, Sites, namespace

from ...either import special
from ...families.statistics import Moments
from .base import Response, log_rate

LARGEST_MEAN = 1e18  # NumPy's limit; a prior draw can go beyond it


class OfCounts(Response):
    """A family of counts whose mean is exp(predictor)."""

    link: str = "log"

    domain = "count"

    @np.errstate(over="ignore")
    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return namespace(predictor).exp(predictor)

    def predictor_scale(self, response: Moments, centered: bool) -> tuple[float, float]:
        return log_rate(response), 1.0

    def runaway(self, columns: str) -> str:
        where = f"Every count is 0 in a group of rows that {columns} sets apart" if columns else "Every count is 0"
        return f"{where}: the fit improves without end as their rate falls"

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        return sparse.vstack([design[y > 0], -design])


class PoissonLog(OfCounts):
    notation = "{y} ~ Poisson(exp(eta))"
    closed_form = True

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.Poisson(jnp.exp(predictor))

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        """As a deviance, which stays small and accurate for large counts."""
        xp = namespace(predictor, y)
        gap = predictor[..., 0, :] - xp.log(xp.maximum(y, 1))
        return y * gap - xp.maximum(y, 1) * xp.expm1(gap)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        xp = namespace(y)
        return y * xp.log(xp.maximum(y, 1)) - xp.maximum(y, 1) - special(y).gammaln(y + 1.0)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        # JAX's own sampler works in float32, and has the wrong variance for large means.
        return rng.poisson(np.minimum(self.mean(predictor, auxiliary), LARGEST_MEAN))

    def residual(self, predictor: Array, y: Array) -> Array:
        return y.astype(predictor.dtype) - namespace(predictor).exp(predictor)

    def curvature(self, predictor: Array, y: Array) -> tuple[Array, Array | None]:
        return namespace(predictor).exp(predictor), None
