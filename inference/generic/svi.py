"""Generic SVI: a Gaussian over the unconstrained vector, started from the Laplace approximation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites, namespace
from pgm.core.settings import SVI
from pgm.core.wording import Message

from ..model import Data, Model
from ..noise import Noise
from ..result import Result
from ..solvers.chains import Chain, MarkovKernel, run_chains
from .objective import Frame, Objective
from .optimize import Starts, laplace_frames

_FULL_RANK_LIMIT = 100
_PARTICLES = 4
_CHECK_STEPS = 100  # further steps at a rate of zero, which measure the gradient that is left
_GRADIENT_LIMIT = 0.2  # in the approximation's standard deviations


class _Guide(NamedTuple):
    loc: Array
    log_scale: Array
    lower: Array | None

    def frame(self) -> Frame:
        xp = namespace(self.loc)
        scale = xp.exp(self.log_scale)
        if self.lower is None:
            return Frame(self.loc, scale)
        # Shrunk, because Adam moves every entry at the same rate and a row has many.
        return Frame(self.loc, scale[:, None] * (xp.eye(len(scale)) + xp.tril(self.lower, -1) / len(scale) ** 0.5))


class _Descent(NamedTuple):
    guide: _Guide
    moments: object  # Adam's
    sums: Array  # of the gradient that is left, and of its square
    elbo: Array


class _Variational(MarkovKernel[_Descent]):
    objective: Objective
    frame: Frame
    num_steps: Array

    def step(self, state: _Descent, noise: Noise, iteration: jax.Array) -> _Descent:
        guide, moments, sums, _ = state
        draws = noise.standard_normal((_PARTICLES // 2, len(guide.loc)))
        draws = jnp.concatenate([draws, -draws])
        own, pull_back = jax.vjp(_Guide.frame, guide)
        energy, force = jax.vmap(jax.value_and_grad(lambda z: self.frame.potential(self.objective, z)))(
            own.position(draws)
        )

        # Subtracting the guide's own force leaves a gradient without noise when the guide is exact.
        mismatch = own.gradient(force) - draws
        if guide.lower is None:
            excess = mismatch / own.basis
            (gradient,) = pull_back(Frame(excess.mean(0), (excess * draws).mean(0)))
        else:
            excess = jax.scipy.linalg.solve_triangular(own.basis, mismatch.T, trans=1, lower=True)
            (gradient,) = pull_back(Frame(excess.mean(1), excess @ draws / _PARTICLES))
        gradient = jax.tree.map(lambda g: jnp.clip(jnp.nan_to_num(g), -100, 100), gradient)
        direction, moments = _adam().update(gradient, moments)
        rate = 0.02 * (1 + jnp.cos(jnp.pi * jnp.minimum(iteration / self.num_steps, 1)))
        left = jnp.stack([mismatch.mean(0), (mismatch * draws).mean(0)])
        sums += jnp.where(iteration >= self.num_steps, jnp.stack([left, left**2]), 0)
        elbo = ((draws**2).sum(1) / 2 - energy).mean() + guide.log_scale.sum()
        return _Descent(jax.tree.map(lambda value, d: value - rate * d, guide, direction), moments, sums, elbo)

    def record(self, state: _Descent) -> Sites:
        return {"elbo": state.elbo}


def fit_svi(model: Model, data: Data, settings: SVI, starts: Starts, rng: np.random.Generator) -> Result:
    objective = Objective.of(model, data, "posterior")
    (frame,) = laplace_frames(objective, [starts(0)], rng)
    size = len(frame.origin)
    guide = _Guide(np.zeros(size), np.zeros(size), np.zeros((size, size)) if size <= _FULL_RANK_LIMIT else None)
    state = _Descent(guide, _adam().init(guide), np.zeros((2, 2, size)), np.zeros(()))
    chain = Chain(_Variational(objective, frame, np.array(settings.num_steps)), state, rng)
    with progress_bar(settings.progress, settings.num_steps + _CHECK_STEPS, "SVI") as bar:
        elbo = run_chains([chain], settings.num_steps + _CHECK_STEPS, bar)["elbo"][0]

    guide, _, sums, _ = to_host(chain.state)
    mean, square = sums / _CHECK_STEPS
    error = np.sqrt(np.maximum(square - mean**2, 0) / _CHECK_STEPS)
    problems = []
    if not (np.isfinite(elbo[-_CHECK_STEPS:]).all() and (np.abs(mean) < _GRADIENT_LIMIT + 4 * error).all()):
        problems.append(
            Message(
                "The variational fit was still moving after num_steps={limit}. Raise {@num_steps}, or use "
                "{@method='mcmc'}.",
                limit=settings.num_steps,
            )
        )
    z = guide.frame().position(rng.standard_normal((1, settings.num_samples, size)))
    figures = {"trace": elbo[: settings.num_steps], "n_iter": settings.num_steps}
    result = Result.of("svi", objective.sites(frame.position(z)), problems, **figures)
    return result.saying(
        notes=[Message("SVI is an approximation, often too narrow. Check it against {@method='mcmc'}.")]
    )


def _adam() -> Any:
    import optax  # slow to import, and only SVI needs it

    return optax.scale_by_adam()
