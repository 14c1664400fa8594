"""The posterior of a generalised linear model, as a target for HMC. All chains share each matrix product."""

import jax
import numpy as np

from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC

from ..blocks import bucket, pad_data
from ..solvers.hmc import Target, run_hmc
from .glm import Glm
from .mode import Mode
from .responses import Response


class _Rows(Target):
    """The likelihood of a shift from the mode's weights, in the precision of its arrays."""

    family: Response
    columns: Array  # (1 + features, rows)
    at_mode: Array  # the predictor, (outputs, rows)
    y: Array
    weight: Array

    def potential(self, positions: jax.Array) -> jax.Array:
        return -self.family.log_prob(self._predictor(positions), self.y) @ self.weight

    def gradient(self, positions: jax.Array) -> jax.Array:
        slope = (self.family.residual(self._predictor(positions), self.y) * self.weight).astype(self.columns.dtype)
        return -(slope.reshape(-1, len(self.y)) @ self.columns.T).reshape(positions.shape)

    def _predictor(self, positions: jax.Array) -> jax.Array:
        shift = positions.astype(self.columns.dtype).reshape(-1, len(self.columns)) @ self.columns
        return self.at_mode + shift.reshape(len(positions), *self.at_mode.shape)


class _Posterior(Target):
    """Gradients come from float32 rows. The prior is a quadratic about the mode."""

    exact: _Rows
    rough: _Rows
    slope: Array
    curvature: Array

    def potential(self, positions: jax.Array) -> jax.Array:
        return self.exact.potential(positions) + ((self.slope + positions @ self.curvature / 2) * positions).sum(1)

    def gradient(self, positions: jax.Array) -> jax.Array:
        return self.rough.gradient(positions) + self.slope + positions @ self.curvature


def sample_glm(glm: Glm, mode: Mode, settings: MCMC, rng: np.random.Generator) -> tuple[np.ndarray, Sites]:
    """Free weights of shape (chain, draw, free), and the sampler's statistics of shape (chain, draw)."""
    (features, offset), y, weight = pad_data(glm.sample, bucket(len(glm.sample.weight)))
    columns, weights = np.ascontiguousarray(glm.standardized(features).T), glm.weights(mode.position)
    exact = _Rows(glm.family, columns, weights @ columns + (0 if offset is None else offset), y, weight)
    rough = jax.tree.map(lambda array: array.astype(np.float32) if array.dtype == float else array, exact)
    target = _Posterior(exact, rough, glm.prior.value_and_grad(weights)[1].ravel(), glm.prior.hessian())
    basis = glm.weights(mode.laplace_basis()).reshape(len(mode.position), -1)
    shifts, statistics = run_hmc(target, basis, settings, rng)
    return mode.position + shifts[..., glm.free.ravel()], statistics
