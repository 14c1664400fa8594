"""SVI: a Gaussian over the coordinates of a frame, which starts as a standard normal there."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites, namespace
from pgm.core.settings import SVI
from pgm.core.wording import Message

from ..noise import Noise
from ..result import Result
from .adam import Descent
from .chains import Chain, MarkovKernel, run_chains
from .frame import Frame, Potential

_FULL_RANK_LIMIT = 100
_PARTICLES = 4
_CHECK_STEPS = 100  # further steps at a rate of zero, which measure the gradient that is left
_GRADIENT_LIMIT = 0.2  # in the approximation's standard deviations


class _State(NamedTuple):
    descent: Descent  # of the guide; its value is the ELBO
    sums: Array  # of the gradient that is left, and of its square


class _Variational(MarkovKernel[_State]):
    objective: Potential
    frame: Frame
    num_steps: Array

    def guide(self, position: Array) -> Frame:
        """From its mean, its log scales and, if it has full rank, a square matrix, end to end."""
        xp, size = namespace(position), len(self.frame.origin)
        loc, log_scale, lower = xp.split(position, [size, 2 * size])
        if not len(lower):
            return Frame(loc, xp.exp(log_scale))
        # Shrunk, because Adam moves every entry at the same rate and a row has many.
        mixing = xp.eye(size) + xp.tril(lower.reshape(size, size), -1) / size**0.5
        return Frame(loc, xp.exp(log_scale)[:, None] * mixing)

    def step(self, state: _State, noise: Noise, iteration: jax.Array) -> _State:
        (descent, sums), size = state, len(self.frame.origin)
        draws = noise.standard_normal((_PARTICLES // 2, size))
        draws = jnp.concatenate([draws, -draws])
        own, pull_back = jax.vjp(self.guide, descent.position)
        energy, force = jax.vmap(jax.value_and_grad(lambda z: self.frame.potential(self.objective, z)))(
            own.position(draws)
        )

        # Subtracting the guide's own force leaves a gradient without noise when the guide is exact.
        mismatch = own.gradient(force) - draws
        if own.basis.ndim == 1:
            excess = mismatch / own.basis
            (gradient,) = pull_back(Frame(excess.mean(0), (excess * draws).mean(0)))
        else:
            excess = jax.scipy.linalg.solve_triangular(own.basis, mismatch.T, trans=1, lower=True)
            (gradient,) = pull_back(Frame(excess.mean(1), excess @ draws / _PARTICLES))
        rate = 0.02 * (1 + jnp.cos(jnp.pi * jnp.minimum(iteration / self.num_steps, 1)))
        left = jnp.stack([mismatch.mean(0), (mismatch * draws).mean(0)])
        sums += jnp.where(iteration >= self.num_steps, jnp.stack([left, left**2]), 0)
        elbo = ((draws**2).sum(1) / 2 - energy).mean() + descent.position[size : 2 * size].sum()
        return _State(descent.moved(jnp.clip(jnp.nan_to_num(gradient), -100, 100), rate)._replace(value=elbo), sums)

    def record(self, state: _State) -> Sites:
        return {"elbo": state.descent.value}


def run_svi(objective: Potential, frame: Frame, settings: SVI, rng: np.random.Generator) -> Result:
    """Its draws are of the one site "position"."""
    kernel, size = _Variational(objective, frame, np.array(settings.num_steps)), len(frame.origin)
    start = Descent.at(np.zeros(2 * size + (size**2 if size <= _FULL_RANK_LIMIT else 0)))
    chain = Chain(kernel, _State(start, np.zeros((2, 2, size))), rng)
    with progress_bar(settings.progress, settings.num_steps + _CHECK_STEPS, "SVI") as bar:
        elbo = run_chains([chain], settings.num_steps + _CHECK_STEPS, bar)["elbo"][0]

    descent, sums = to_host(chain.state)
    mean, square = sums / _CHECK_STEPS
    error = np.sqrt(np.maximum(square - mean**2, 0) / _CHECK_STEPS)
    problems: list[str] = []
    if not (np.isfinite(elbo[-_CHECK_STEPS:]).all() and (np.abs(mean) < _GRADIENT_LIMIT + 4 * error).all()):
        problems.append(
            Message(
                "The variational fit was still moving after num_steps={limit}. Raise {@num_steps}, or use "
                "{@method='mcmc'}.",
                limit=settings.num_steps,
            )
        )
    z = kernel.guide(descent.position).position(rng.standard_normal((1, settings.num_samples, size)))
    note = Message("SVI is an approximation, often too narrow. Check it against {@method='mcmc'}.")
    result = Result.of("svi", {"position": frame.position(z)}, problems)
    return result.saying(notes=[note], trace=elbo[: settings.num_steps], n_iter=settings.num_steps)
