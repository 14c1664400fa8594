"""Three or more classes: y ~ Categorical(logits = predictor)."""

from typing import ClassVar

import numpy as np
import numpyro.distributions as dist
from scipy import sparse

from pgm.core.records import Array, Sites, namespace

from ...either import special
from ...nodes import even_normals
from .bernoulli import BernoulliLogit


class Softmax(BernoulliLogit):
    """The outputs of a predictor are log odds against class 0."""

    notation = "log(P({y} is k) / P({y} is {first!r})) = eta, with coefficients and effects for each k"
    links: ClassVar[tuple[str, ...]] = ()

    def distribution(self, predictor: Array, auxiliary: Sites) -> dist.Distribution:
        return dist.CategoricalLogits(predictor)

    def location(self, predictor: Array) -> Array:
        xp = namespace(predictor)
        return xp.concatenate([xp.zeros_like(predictor[..., :1, :]), predictor], -2).mT

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        return (_chosen(predictor, y) * predictor).sum(-2) - _log_total(predictor)[..., 0, :]

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        return special(predictor).softmax(predictor, axis=-1)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return np.asarray((predictor + rng.gumbel(size=predictor.shape)).argmax(-1))

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        classes = range(y.max() + 1)
        signs = [[(y == k) - float(rival == k) for k in classes[1:]] for rival in classes]
        return sparse.block_array([[design.multiply(sign[:, None]) for sign in row] for row in signs])

    def averaged_mean(self, predictor: np.ndarray, variance: np.ndarray, auxiliary: Sites) -> np.ndarray:
        """By quasi-Monte Carlo, with more points where there are fewer draws to share the work."""
        n_points = 2 ** np.clip(20 - len(predictor).bit_length(), 7, 12)
        points = even_normals(predictor.shape[-1], n_points)
        spread = np.sqrt(variance)
        return np.asarray(sum(self.mean(predictor + spread * z, auxiliary) for z in points)) / n_points

    def log_prob(self, predictor: Array, y: Array) -> Array:
        return self.log_kernel(predictor, y, {})

    def residual(self, predictor: Array, y: Array) -> Array:
        return _chosen(predictor, y) - _probs(predictor)

    def curvature(self, predictor: Array, y: Array) -> tuple[Array, Array | None]:
        probs = _probs(predictor)
        return probs * (1 - probs), probs


def _chosen(predictor: Array, y: Array) -> Array:
    return y == np.arange(1, predictor.shape[-2] + 1)[:, None]


def _probs(predictor: Array) -> Array:
    return namespace(predictor).exp(predictor - _log_total(predictor))


def _log_total(predictor: Array) -> Array:
    xp = namespace(predictor)
    top = xp.maximum(predictor.max(-2, keepdims=True), 0)
    return top + xp.log(xp.exp(-top) + xp.exp(predictor - top).sum(-2, keepdims=True))
