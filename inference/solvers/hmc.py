"""Hamiltonian Monte Carlo for a posterior that is nearly normal, in coordinates that whiten it.

There it is a standard normal times a small remainder. The normal part is integrated exactly, as a rotation, and only
the remainder takes leapfrog kicks; a quarter turn then gives a nearly independent draw. All chains move together.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from pgm.core.progress import progress_bar
from pgm.core.records import Array, Record, Sites
from pgm.core.settings import MCMC

from ..noise import Noise
from .chains import Chain, MarkovKernel, run_chains

T = TypeVar("T")

TURN = np.pi / 2
_TARGET_ACCEPT = 0.85
_MOST_STEPS = 64
DIVERGENT = 1000  # an error in energy
_SHORTENING = 4  # of the step, after a divergence
_WARMUP, _PILOT, _SECOND_WARMUP = 100, 400, 200


class Target(Record):
    """Minus a log density, at positions of shape (chains, size)."""

    def potential(self, positions: Array) -> Array:
        raise NotImplementedError

    def gradient(self, positions: Array) -> Array:
        """It may be rough: any function of the position keeps the integrator reversible, and so the draws exact."""
        raise NotImplementedError


class HmcState(NamedTuple):
    z: Array
    force: Array  # the gradient of the remainder
    log_step: Array
    figures: Array  # for each chain: its potential, and the latest energy, error in energy and number of steps


class Hmc(MarkovKernel[HmcState]):
    """A position is ``origin + z @ basis``. The step size adapts in the iterations before ``adapt_until``."""

    target: Target
    origin: Array
    basis: Array
    adapt_until: Array
    target_accept: float = _TARGET_ACCEPT

    def init(self, z: np.ndarray, log_step: float) -> HmcState:
        """An infinite potential accepts the first proposal, which saves compiling a kernel for the start."""
        return HmcState(z, np.zeros_like(z), np.array(log_step), np.full((4, len(z)), np.inf))

    def step(self, state: HmcState, noise: Noise, iteration: jax.Array) -> HmcState:
        turn = TURN * (0.85 + 0.4 * noise.random())  # varied, so that no direction resonates
        n_steps = jnp.clip(jnp.ceil(turn / jnp.exp(state.log_step)), 2, _MOST_STEPS)
        angle = jnp.minimum(turn / n_steps, jnp.exp(state.log_step))

        def force_at(z: Array) -> tuple[Array, None]:
            return self.target.gradient(self.origin + z @ self.basis) @ self.basis.T - z, None

        momentum = noise.standard_normal(state.z.shape)
        z, p, force, _ = trajectory(force_at, (state.z, momentum, state.force, None), angle, n_steps)
        before, potential = state.figures[0], self.target.potential(self.origin + z @ self.basis)
        energy, proposed = before + (momentum**2).sum(1) / 2, potential + (p**2).sum(1) / 2
        error = jnp.where(jnp.isfinite(proposed), proposed - energy, jnp.inf)
        accept = error < noise.standard_exponential(error.shape)

        rate = jnp.where(iteration < self.adapt_until, 2 / (iteration + 5.0) ** 0.7, 0)
        surplus = acceptance_surplus(error, self.target_accept, _TARGET_ACCEPT)
        potential, energy = jnp.where(accept, potential, before), jnp.where(accept, proposed, energy)
        return HmcState(
            jnp.where(accept[:, None], z, state.z),
            jnp.where(accept[:, None], force, state.force),
            jnp.minimum(state.log_step + rate * surplus, 0.0),
            jnp.stack([potential, energy, error, jnp.full_like(error, n_steps)]),
        )

    def record(self, state: HmcState) -> Sites:
        return {"z": state.z, "figures": state.figures}


def trajectory(
    force_at: Callable[[Array], tuple[Array, T]], start: tuple[Array, Array, Array, T], angle: Array, n_steps: Array
) -> tuple[Array, Array, Array, T]:
    """The end of some leapfrog steps: a position, its momentum, and what ``force_at`` gives there."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)

    def leapfrog(_: jax.Array, point: tuple[Array, Array, Array, T]) -> tuple[Array, Array, Array, T]:
        z, p = point[0], point[1] - angle / 2 * point[2]
        z, p = z * cos + p * sin, p * cos - z * sin
        force, beside = force_at(z)
        return z, p - angle / 2 * force, force, beside

    return jax.lax.fori_loop(0, n_steps.astype(int), leapfrog, start)


def acceptance_surplus(error: Array, target: float, usual: float) -> Array:
    """Over the ``target``, scaled to its size at the ``usual`` one: near 1 it would hardly move the step."""
    surplus = jnp.exp(-jnp.maximum(error, 0)).mean() - target
    return jnp.maximum(surplus * jnp.maximum((1 - usual) / (1 - target), 1), -1)


def run_hmc(target: Target, basis: np.ndarray, settings: MCMC, rng: np.random.Generator) -> tuple[np.ndarray, Sites]:
    """Positions of shape (chain, draw, size), and ArviZ's statistics.

    The target's mode is at 0, and ``basis`` takes standard normal numbers to its Laplace approximation.
    """
    num_warmup, origin = _WARMUP if settings.num_warmup is None else settings.num_warmup, np.zeros(basis.shape[1])
    kernel = Hmc(
        jax.device_put(target), origin, basis, np.array(num_warmup), float(settings.target_accept or _TARGET_ACCEPT)
    )
    chain = Chain(kernel, kernel.init(rng.standard_normal((settings.num_chains, len(basis))), np.log(TURN / 3)), rng)
    with progress_bar(settings.progress, num_warmup + settings.num_samples, "HMC") as bar:
        warm = run_chains([chain], num_warmup, bar)
        if settings.num_warmup is None and warm["figures"][0, _WARMUP // 2 :, 3].mean() > 4:
            # Far from normal: the posterior's own moments whiten it better than the mode's curvature.
            bar.total += _PILOT + _SECOND_WARMUP
            pilot = run_chains([chain], _PILOT, bar)["z"][0]
            mean, factor = _moments(pilot.reshape(-1, len(basis)))
            origin, basis = mean @ basis, factor.T @ basis
            z = scipy.linalg.solve_triangular(factor, (pilot[-1] - mean).T, lower=True).T
            kernel = kernel.replace(origin=origin, basis=basis, adapt_until=np.array(_SECOND_WARMUP))
            chain = Chain(kernel, kernel.init(z, float(chain.state.log_step)), rng)
            run_chains([chain], _SECOND_WARMUP, bar, keep=False)
        records = run_chains([chain], settings.num_samples, bar)
        if (records["figures"][0, :, 2] > DIVERGENT).any():  # a step that suits the bulk can be too long for a tail
            bar.total += settings.num_samples
            chain.state = chain.state._replace(log_step=np.array(float(chain.state.log_step) - np.log(_SHORTENING)))
            records = run_chains([chain], settings.num_samples, bar)
    _, energy, error, n_steps = records["figures"][0].transpose(1, 2, 0).copy()
    return origin + records["z"][0].swapaxes(0, 1) @ basis, {
        "acceptance_rate": np.exp(-np.maximum(error, 0)),
        "energy": energy,
        "diverging": error > DIVERGENT,
        "n_steps": n_steps.astype(int),
    }


def _moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and Cholesky factor, shrunk toward the identity by as much as the draws are few."""
    n_draws, size = draws.shape
    shrink = 5 * size / (n_draws + 5 * size)
    covariance = (1 - shrink) * np.atleast_2d(np.cov(draws.T)) + shrink * np.eye(size)
    return draws.mean(0), np.linalg.cholesky(covariance)
