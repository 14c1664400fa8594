"""Ordered levels: P(y <= k) = F(cutpoints[k] - predictor)."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from pgm.core.records import Array, Sites, namespace

from .base import Response
from .links import LINKS


class Ordinal(Response):
    """The "cutpoints" have one axis more than other auxiliary values, and take the place of an intercept."""

    notation = "{link}(P({y} <= k)) = cutpoints[k] - eta"
    link: str = "logit"

    links: ClassVar[tuple[str, ...]] = ("logit", "probit")
    domain = "class"

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        cutpoints = auxiliary["cutpoints"]
        levels = jnp.arange(cutpoints.shape[-1] + 1)
        return dist.CategoricalLogits(self._log_share(predictor[..., None], levels, cutpoints[..., None, :]))

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        return self._log_share(predictor[..., 0, :], y, auxiliary["cutpoints"])

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        gaps = auxiliary["cutpoints"] - predictor[..., None]
        xp, cdf = namespace(gaps), LINKS[self.link].cdf
        # Each from its nearer tail, so that a rare level keeps its digits.
        below, above = xp.diff(cdf(gaps), prepend=0.0, append=1.0), -xp.diff(cdf(-gaps), prepend=1.0, append=0.0)
        return xp.where(xp.concatenate([xp.zeros_like(gaps[..., :1]), gaps], -1) > 0, above, below)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        latent = predictor + LINKS[self.link].quantile(rng.random(predictor.shape))
        return np.asarray((latent[..., None] > auxiliary["cutpoints"]).sum(-1))

    def runaway(self, columns: str) -> str:
        cause = f"The levels are separated by {columns}" if columns else "A level has no rows"
        return f"{cause}: the fit improves without end as coefficients grow"

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        n, levels = y.max(), sparse.eye_array(y.max(), format="csr")
        below = sparse.hstack([-design[y < n], levels[y[y < n]]])
        return sparse.vstack([below, sparse.hstack([design[y > 0], -levels[y[y > 0] - 1]])])

    def _log_share(self, predictor: Array, y: Array, cutpoints: Array) -> Array:
        """``log(F(high) - F(low))``, in the lower tail of the symmetric F."""
        xp, log_cdf, n = namespace(predictor, y, cutpoints), LINKS[self.link].log_cdf, cutpoints.shape[-1]
        low, high = ((cutpoints * (y[..., None] == np.arange(n) + shift)).sum(-1) - predictor for shift in (1, 0))
        is_inner = (y > 0) & (y < n)
        is_mirrored = (y == n) | (is_inner & (low + high > 0))
        near = log_cdf(xp.where(is_mirrored, -low, high))
        gap = xp.where(is_inner, log_cdf(xp.where(is_mirrored, -high, low)) - near, -1)
        return near + xp.where(is_inner, xp.log(-xp.expm1(gap)), 0)
