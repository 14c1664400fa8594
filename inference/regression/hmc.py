"""Hamiltonian Monte Carlo for generalised linear models, whitened by the Laplace approximation.

After whitening, the posterior is a standard normal times a small remainder. The normal part is integrated
exactly, as a rotation, and only the remainder takes leapfrog kicks; a quarter turn then gives a nearly
independent draw. All chains share each matrix product. Forces are computed in float32, which keeps the
integrator reversible and volume-preserving, and the float64 Metropolis test makes the draws exact.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.linalg

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites, namespace
from pgm.core.settings import MCMC

from ..blocks import bucket, pad_data
from ..chains import Chain, Noise, Step, run_chains
from .glm import Regression
from .likelihoods import Likelihood
from .newton import Mode, laplace_basis

_TURN = np.pi / 2
_TARGET_ACCEPTANCE = 0.85
_MOST_STEPS = 64
# Predictors in a step, over all chains. In this range a default run under NumPy is over before XLA has
# compiled. Below it the cost of NumPy's calls tells, and above it that of its passes over memory.
_HOST_RANGE = range(8_000, 50_000)
_HOST_CHUNK = 20


class _Design(NamedTuple):
    columns: Array  # (1 + features, rows), float64
    columns32: Array
    rows32: Array
    y: Any
    weight: Array
    weight32: Array


class _Context(NamedTuple):
    likelihood: Likelihood
    design: _Design
    origin: Array  # the weights at z = 0
    basis: Array  # (free, outputs, 1 + features)
    prior_slope: Array  # the prior as a quadratic in z
    prior_curvature: Array
    adapt_until: Array


class _State(NamedTuple):
    z: Array
    potential: Array
    force: Array  # the gradient of the remainder
    log_step: Array


class _HostChain:
    """A ``Chain`` that NumPy runs."""

    def __init__(self, step: Step, context: _Context, state: Any, rng: np.random.Generator, noise: Noise) -> None:
        self.step, self.context, self.state, self.rng, self.noise = step, context, state, rng, noise
        self.iteration = 0

    def advance(self, most: int) -> Sites:
        records = []
        with np.errstate(all="ignore"):  # a proposal that overflows is rejected
            for noise in zip(*self.noise(self.rng, min(most, _HOST_CHUNK)), strict=True):
                self.state = self.step(self.context, self.state, noise, self.iteration)
                self.iteration += 1
                records.append(self.state[1])
        return {name: np.array([record[name] for record in records]) for name in records[0]}


def sample_regression(
    problem: Regression, mode: Mode, settings: MCMC, rng: np.random.Generator
) -> tuple[np.ndarray, Sites]:
    """Free weights of shape (chain, draw, free), and the sampler's statistics of shape (chain, draw)."""
    n_chains, size = settings.num_chains, len(mode.position)
    origin, basis = mode.position, laplace_basis(mode)

    n_rows = len(problem.data.weight)
    on_host = n_chains * len(problem.free) * n_rows in _HOST_RANGE
    X, y, weight = pad_data(problem.data, n_rows if on_host else bucket(n_rows))
    rows = np.column_stack([np.ones(len(X)), (X - problem.center) / problem.spread])
    columns32 = rows.T.astype(np.float32, order="C")
    design = _Design(rows.T.copy(), columns32, columns32.T, y, weight, weight.astype(np.float32))
    design = design if on_host else jax.device_put(design)

    def noise(rng: np.random.Generator, n: int) -> Any:
        return (rng.standard_normal((n, n_chains, size)), rng.standard_exponential((n, n_chains)), rng.random(n))

    def start(z: np.ndarray, log_step: float, n_adapt: int) -> Chain | _HostChain:
        full_origin, full_basis = problem.weights(origin), problem.weights(basis)
        flat = full_basis.reshape(size, -1)
        prior = (flat @ problem.prior.value_and_grad(full_origin)[1].ravel(), flat @ problem.prior.hessian() @ flat.T)
        context = _Context(problem.likelihood, design, full_origin, full_basis, *prior, np.array(n_adapt))
        # An infinite potential accepts the first proposal, which saves compiling a kernel for the start.
        state = _State(z, np.full(n_chains, np.inf), np.zeros_like(z), np.array(log_step))
        return (_HostChain if on_host else Chain)(_step, context, (state, _blank_record(z)), rng, noise)

    num_warmup = 100 if settings.num_warmup is None else settings.num_warmup
    with progress_bar(settings.progress, num_warmup + settings.num_samples, "HMC") as bar:
        chain = start(rng.standard_normal((n_chains, size)), np.log(_TURN / 3), num_warmup)
        warm = run_chains([chain], num_warmup, bar)
        if settings.num_warmup is None and warm["n_steps"][0, 50:].mean() > 4:
            # Far from normal: the posterior's own moments whiten it better than the mode's curvature.
            bar.total += 600
            pilot = run_chains([chain], 400, bar)["z"][0]
            mean, factor = _moments(pilot.reshape(-1, size))
            origin, basis = origin + mean @ basis, factor.T @ basis
            z = scipy.linalg.solve_triangular(factor, (pilot[-1] - mean).T, lower=True).T
            chain = start(z, float(to_host(chain.state[0].log_step)), 200)
            run_chains([chain], 200, bar, keep=False)
        records = run_chains([chain], settings.num_samples, bar)
    records = {name: np.swapaxes(value[0], 0, 1) for name, value in records.items()}
    return origin + records.pop("z") @ basis, records


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and Cholesky factor, shrunk toward the identity by as much as the draws are few."""
    n_draws, size = draws.shape
    shrink = 5 * size / (n_draws + 5 * size)
    covariance = (1 - shrink) * np.atleast_2d(np.cov(draws.T)) + shrink * np.eye(size)
    return draws.mean(0), np.linalg.cholesky(covariance)


def _blank_record(z: np.ndarray) -> Sites:
    blank = np.zeros(len(z))
    return {"z": z, "acceptance_rate": blank, "energy": blank, "diverging": blank > 0, "n_steps": blank.astype(int)}


def _predictor(context: _Context, z: Array, columns: Array) -> Array:
    weights = (context.origin + (z @ context.basis.reshape(z.shape[1], -1)).reshape(-1, *context.origin.shape)).astype(
        columns.dtype
    )
    return (weights.reshape(-1, len(columns)) @ columns).reshape(*weights.shape[:2], -1)


def _force(context: _Context, z: Array) -> Array:
    residual = context.likelihood.residual(_predictor(context, z, context.design.columns32), context.design.y)
    residual = (residual * context.design.weight32).astype(np.float32, copy=False)
    pull = (residual.reshape(-1, residual.shape[-1]) @ context.design.rows32).reshape(len(z), -1)
    return context.prior_slope + z @ context.prior_curvature - z - pull @ context.basis.reshape(z.shape[1], -1).T


def _potential(context: _Context, z: Array) -> Array:
    log_likelihood = (
        context.likelihood.log_prob(_predictor(context, z, context.design.columns), context.design.y)
        @ context.design.weight
    )
    return ((context.prior_slope + z @ context.prior_curvature / 2) * z).sum(1) - log_likelihood


def _repeat(function: Callable[[Any], Any], count: Array, value: Any) -> Any:
    if isinstance(count, jax.Array):
        return jax.lax.fori_loop(0, count, lambda _, value: function(value), value)
    for _ in range(count):
        value = function(value)
    return value


def _step(context: _Context, both: Any, noise: Any, iteration: Array) -> Any:
    state, (momentum, threshold, jitter) = both[0], noise
    xp = namespace(state.z)
    turn = _TURN * (0.85 + 0.4 * jitter)  # varied, so that no direction resonates
    n_steps = xp.minimum(xp.maximum(xp.ceil(turn / xp.exp(state.log_step)), 2), _MOST_STEPS).astype(int)
    angle = xp.minimum(turn / n_steps, xp.exp(state.log_step))
    cos, sin = xp.cos(angle), xp.sin(angle)

    def leapfrog(point: Any) -> Any:
        z, p, force = point
        p = p - angle / 2 * force
        z, p = z * cos + p * sin, p * cos - z * sin
        force = _force(context, z)
        return z, p - angle / 2 * force, force

    z, p, force = _repeat(leapfrog, n_steps, (state.z, momentum, state.force))
    potential = _potential(context, z)
    energy, proposed = state.potential + (momentum**2).sum(1) / 2, potential + (p**2).sum(1) / 2
    error = xp.where(xp.isfinite(proposed), proposed - energy, xp.inf)
    accept, acceptance = error < threshold, xp.exp(-xp.maximum(error, 0))

    rate = xp.where(iteration < context.adapt_until, 2 / (iteration + 5.0) ** 0.7, 0)
    log_step = xp.minimum(state.log_step + rate * (acceptance.mean() - _TARGET_ACCEPTANCE), 0.0)
    z, force = xp.where(accept[:, None], z, state.z), xp.where(accept[:, None], force, state.force)
    return _State(z, xp.where(accept, potential, state.potential), force, log_step), {
        "z": z,
        "acceptance_rate": acceptance,
        "energy": xp.where(accept, proposed, energy),
        "diverging": error > 1000,
        "n_steps": xp.full(len(z), n_steps),
    }
