"""Hamiltonian Monte Carlo for a posterior whose few leading coordinates are coupled, and whose others are nearly free.

The integrator is that of ``hmc.py``, but each chain runs on its own thread, and the warm-up learns the whitening.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.progress import Bar, progress_bar
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC

from ..diagnostics import ESS_A_CHAIN
from ..noise import Noise
from ..result import Result
from .chains import Chain, MarkovKernel, run_chains
from .frame import Potential
from .hmc import DIVERGENT, TURN, acceptance_surplus, trajectory
from .whitening import Whitened

_SHORTEST, _LONGEST = 0.85, 1.25  # of a turn, which varies so that no direction resonates
_CHANCE_CORRELATION = 0.2  # between successive draws, from rejections and from noise
_TARGET_ACCEPTANCE = 0.9
_MOST_STEPS = 256
_WARMUP = 300
_WINDOWS = (0.1, 0.25, 0.7, 1.0)  # where each ends, as a share of the warm-up; the last tunes only the step
_LEAST_WINDOW = 10  # iterations that can teach a whitening
_SHORTENING, _MOST_SHORTENINGS = 2.5, 2  # of the step, after a divergence
_MOST_THINNING = 8
_PIECE = 250  # draws between looks for a divergence


class _State(NamedTuple):
    z: Array
    gradient: Array
    potential: Array
    log_step: Array
    figures: Array  # the latest energy, error in energy and number of steps, and the divergences so far


class _Hmc(MarkovKernel[_State]):
    """The step size adapts in the iterations from ``adapting[0]`` to before ``adapting[1]``.

    ``stretch`` takes the place of the longest turn.
    """

    whitened: Whitened
    target_accept: float = _TARGET_ACCEPTANCE
    adapting: tuple[float, float] = (0.0, 0.0)
    stretch: float = _LONGEST

    def step(self, state: _State, noise: Noise, iteration: jax.Array) -> _State:
        turn = TURN * (_SHORTEST + (self.stretch - _SHORTEST) * noise.random())
        n_steps = jnp.clip(jnp.ceil(turn / jnp.exp(state.log_step)), 2, _MOST_STEPS)
        # Without a gradient to start from, the first iteration stays where it is and finds one.
        is_known = jnp.isfinite(state.potential)
        angle = jnp.where(is_known, jnp.minimum(turn / n_steps, jnp.exp(state.log_step)), 0)

        def force_at(z: Array) -> tuple[Array, tuple[Array, Array]]:
            potential, gradient = jax.value_and_grad(self.whitened)(z)
            return gradient - z, (gradient, potential)

        momentum = noise.standard_normal(state.z.shape)
        start = state.z, momentum, state.gradient - state.z, (state.gradient, state.potential)
        z, p, _, (gradient, potential) = trajectory(force_at, start, angle, jnp.where(is_known, n_steps, 1))
        energy, proposed = state.potential + (momentum**2).sum() / 2, potential + (p**2).sum() / 2
        error = jnp.where(jnp.isfinite(proposed), proposed - energy, jnp.inf)
        accept = error < noise.standard_exponential()

        is_adapting = is_known & (iteration < self.adapting[1])
        rate = jnp.where(is_adapting, 3 / (iteration - self.adapting[0] + 3.0) ** 0.7, 0)
        surplus = acceptance_surplus(error, self.target_accept, _TARGET_ACCEPTANCE)
        return _State(
            jnp.where(accept, z, jnp.where(is_known, state.z, state.z / 2)),
            jnp.where(accept, gradient, state.gradient),
            jnp.where(accept, potential, state.potential),
            jnp.minimum(state.log_step + rate * surplus, 0.0),
            jnp.stack([jnp.where(accept, proposed, energy), error, n_steps, state.figures[3] + (error > DIVERGENT)]),
        )

    def record(self, state: _State) -> Sites:
        figures = jnp.concatenate([state.figures, jnp.stack([state.potential, state.log_step])])
        return {"z": state.z, "gradient": state.gradient, "figures": figures}


def run_adaptive_hmc(
    whitened: Whitened, judged: Callable[[np.ndarray, Sites], Result], settings: MCMC, rng: np.random.Generator
) -> Result:
    """``judged`` makes a result with diagnostics, of positions (chain, draw, size) and the sampler's statistics.

    While that has a problem, the chains go on for as long again, and every other draw is dropped.
    """
    num_warmup = _WARMUP if settings.num_warmup is None else settings.num_warmup
    kernel = _Hmc(whitened, float(settings.target_accept or _TARGET_ACCEPTANCE))
    starts = rng.standard_normal((settings.num_chains, len(whitened.origin)))
    chains = [Chain(kernel, _unknown(z, np.log(0.5)), rng, quickly=True) for z in starts]
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "HMC") as bar:
        kernel = _warm_up(kernel, chains, num_warmup, bar)
        every, records = 1, _sample(chains, settings.num_samples, 1, bar)
        while True:
            result = judged(np.asarray(kernel.whitened.position(records["z"])), _statistics(records["figures"]))
            is_hopeless = result.diagnostics["divergences"] or settings.num_samples < 2 * ESS_A_CHAIN
            if not result.diagnostics["problems"] or every == _MOST_THINNING or is_hopeless:
                break
            bar.total += len(chains) * settings.num_samples
            later = _sample(chains, settings.num_samples, every, bar)
            every, records = 2 * every, {name: np.hstack([records[name], later[name]])[:, 1::2] for name in later}
    return result.saying(sweeps_per_draw=every)


def evaluator(objective: Potential, size: int, n_leading: int) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The objective and its gradient from the sampler's own kernel, which saves compiling them twice."""
    kernel = _Hmc(Whitened.of(objective, np.zeros(size), np.eye(n_leading)))
    chain = Chain(kernel, _unknown(np.zeros(size), 0.0), np.random.default_rng(0), quickly=True)

    def evaluate(position: np.ndarray) -> tuple[float, np.ndarray]:
        chain.state = jax.device_put(_unknown(position, 0.0))
        chain.advance(chain.iteration, chain.iteration + 1, 1)
        return float(chain.state.potential), np.asarray(chain.state.gradient)

    return evaluate


def _unknown(z: np.ndarray, log_step: float) -> _State:
    return _State(z, np.zeros_like(z), np.array(np.inf), np.array(log_step), np.zeros(4))


def _warm_up(kernel: _Hmc, chains: list[Chain[_State]], num_warmup: int, bar: Bar) -> _Hmc:
    """The tuned kernel, which the chains then have."""
    for first, last in itertools.pairwise(sorted({0, *(round(share * num_warmup) for share in _WINDOWS)})):
        kernel = kernel.replace(adapting=(float(first), float(last)))
        for chain in chains:
            chain.kernel = jax.device_put(kernel)
        records = run_chains(chains, last - first, bar)
        late = {name: values[:, (last - first) // 4 :] for name, values in records.items()}
        z, log_step = records["z"][:, -1], late["figures"][..., 5].mean()
        if last < num_warmup and last - first >= _LEAST_WINDOW:
            whitened, draws = kernel.whitened.learned(np.concatenate(late["z"]), np.concatenate(late["gradient"]))
            kernel, z = kernel.replace(whitened=whitened), draws.reshape(late["z"].shape)[:, -1]
        elif last - first >= _LEAST_WINDOW:
            kernel = kernel.replace(stretch=_stretch(late["z"][..., : len(kernel.whitened.basis)]))
        for chain, own in zip(chains, z, strict=True):
            chain.kernel, chain.state = jax.device_put((kernel, _unknown(own, log_step)))
    return kernel


def _stretch(draws: np.ndarray) -> float:
    """A turn that is short for the slowest coordinate leaves it correlated by the cosine of the angle it has gone."""
    centered = draws - draws.mean((0, 1))
    correlations = (centered[:, 1:] * centered[:, :-1]).mean((0, 1)) / centered.var((0, 1)).clip(1e-300)
    excess = (correlations.max(initial=0) - _CHANCE_CORRELATION) / (1 - _CHANCE_CORRELATION)
    return float((_SHORTEST + _LONGEST) * TURN / np.arccos(np.clip(excess, 0, 0.9)) - _SHORTEST)


def _sample(chains: list[Chain[_State]], count: int, every: int, bar: Bar) -> dict[str, np.ndarray]:
    """A step that suits the bulk can be too long for a tail, so a divergence starts them anew with a shorter one."""
    before = [np.asarray(chain.state.figures) for chain in chains]
    pieces: list[dict[str, np.ndarray]] = []
    n_shortenings = 0
    while (left := count - _PIECE * len(pieces)) > 0:
        records = run_chains(chains, min(left, _PIECE), bar, every=every)
        pieces.append({name: records[name] for name in ("z", "figures")})
        n_diverged = records["figures"][:, -1, 3].sum() - sum(figures[3] for figures in before)
        if n_diverged and n_shortenings < _MOST_SHORTENINGS:
            bar.total += len(chains) * sum(piece["z"].shape[1] for piece in pieces)
            pieces, n_shortenings = [], n_shortenings + 1
            for chain, figures in zip(chains, before, strict=True):
                log_step = np.asarray(chain.state.log_step) - np.log(_SHORTENING)
                chain.state = jax.device_put(chain.state._replace(log_step=np.array(log_step), figures=figures))
    return {name: np.hstack([piece[name] for piece in pieces]) for name in pieces[0]}


def _statistics(figures: np.ndarray) -> Sites:
    """ArviZ's. A draw has diverged if any transition since the last draw did."""
    energy, error, n_steps, n_diverged, potential, log_step = np.moveaxis(figures, 2, 0).copy()
    return {
        "acceptance_rate": np.exp(-np.maximum(error, 0)),
        "diverging": np.diff(n_diverged, prepend=0) > 0,
        "energy": energy,
        "lp": -potential,
        "n_steps": n_steps.astype(int),
        "step_size": np.exp(log_step),
    }
