"""The posterior of a generalised linear model, as a target for HMC. All chains share each matrix product."""

from typing import NamedTuple

import jax
import numpy as np

from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC
from pgm.core.tables import dense

from ..blocks import bucket, pad_data
from ..solvers.hmc import Target, run_hmc
from .glm import Glm
from .mode import Mode
from .responses import Response


class _Rows(NamedTuple):
    columns: Array  # (1 + features, rows)
    at_mode: Array  # the predictor, (outputs, rows)
    y: Array
    weight: Array

    def predictor(self, positions: Array) -> Array:
        shift = positions.astype(self.columns.dtype).reshape(-1, len(self.columns)) @ self.columns
        return self.at_mode + shift.reshape(len(positions), *self.at_mode.shape)


class _Posterior(Target):
    """Of a shift from the mode's weights. Gradients come from ``rough`` float32 rows, and the prior is a quadratic."""

    family: Response
    exact: _Rows
    rough: _Rows
    transposed: Array  # the rough columns, which XLA would transpose anew at each step
    slope: Array
    curvature: Array

    def potential(self, positions: Array) -> Array:
        log_likelihood = self.family.log_prob(self.exact.predictor(positions), self.exact.y) @ self.exact.weight
        return ((self.slope + positions @ self.curvature / 2) * positions).sum(1) - log_likelihood

    def gradient(self, positions: Array) -> Array:
        residual = self.family.residual(self.rough.predictor(positions), self.rough.y) * self.rough.weight
        pull = residual.astype(np.float32).reshape(-1, len(self.transposed)) @ self.transposed
        return self.slope + positions @ self.curvature - pull.reshape(positions.shape)


def sample_glm(glm: Glm, mode: Mode, settings: MCMC, rng: np.random.Generator) -> tuple[np.ndarray, Sites]:
    """Free weights of shape (chain, draw, free), and the sampler's statistics of shape (chain, draw)."""
    (features, offset), y, weight = pad_data(jax.tree.map(dense, glm.sample), bucket(len(glm.sample.weight)))
    columns, weights = np.ascontiguousarray(glm.standardized(features).T), glm.weights(mode.position)
    exact = _Rows(columns, weights @ columns + (0 if offset is None else offset), y, weight)
    rough = jax.tree.map(lambda array: array.astype(np.float32) if array.dtype == float else array, exact)
    slope = glm.prior.value_and_grad(weights)[1].ravel()
    target = _Posterior(glm.family, exact, rough, rough.columns.T.copy(), slope, glm.prior.hessian())
    basis = glm.weights(mode.laplace_basis()).reshape(len(mode.position), -1)
    shifts, statistics = run_hmc(target, basis, settings, rng)
    return mode.position + shifts[..., glm.free.ravel()], statistics
