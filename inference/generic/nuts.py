"""Generic MCMC: NumPyro's NUTS, in coordinates whitened at the posterior mode."""

import functools
from collections.abc import Callable, Iterable

import jax
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC

from ..diagnostics import judge_chains
from ..model import Data, Model
from ..noise import Noise, random_keys
from ..result import Result
from ..solvers.chains import Chain, MarkovKernel, run_chains
from ..undocumented import hmc_start, quick_jit
from .objective import Frame, Objective, Potential, differentiated
from .optimize import Starts, laplace_frames

_DENSE_MASS_LIMIT = 32  # above this, a warm-up is too short to estimate a covariance


class Nuts(MarkovKernel[HMCState]):
    """It adapts its step size and mass for the first ``num_warmup`` iterations."""

    objective: Potential
    frame: Frame
    num_warmup: int

    def prepared(
        self, z: Array, potential: Array, gradient: Array, key: Array
    ) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
        """NumPyro's first state and its transition, which is configured by making that state."""
        start, sample = hmc(functools.partial(self.frame.potential, self.objective), algo="NUTS")
        options = {"dense_mass": len(z) <= _DENSE_MASS_LIMIT, "target_accept_prob": 0.9, "rng_key": key}
        return start(hmc_start(z, potential, gradient), self.num_warmup, 0.5, **options), sample

    def step(self, state: HMCState, noise: Noise, iteration: jax.Array) -> HMCState:
        return self.prepared(state.z, state.potential_energy, state.z_grad, state.rng_key)[1](state)

    def record(self, state: HMCState) -> Sites:
        return {
            "position": self.frame.position(state.z),
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }


def fit_nuts(model: Model, data: Data, settings: MCMC, starts: Starts, rng: np.random.Generator) -> Result:
    """Each chain is whitened at the mode that its own start leads to, so R-hat sees distinct modes."""
    objective = Objective.of(model, data, "posterior")
    frames = laplace_frames(objective, [starts(chain) for chain in range(settings.num_chains)], rng)
    records = run_nuts(objective, frames, functools.partial(_scattered, objective), settings, rng)
    result = Result.of("nuts", objective.sites(records.pop("position"))).replace(sample_stats=records)
    return judge_chains(result, model)


def run_nuts(
    objective: Potential,
    frames: Iterable[Frame],
    start: Callable[[Frame, np.random.Generator], np.ndarray],
    settings: MCMC,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """A chain in each frame, from ``start`` in its coordinates. It gives "position" and ArviZ's statistics."""
    num_warmup = 1000 if settings.num_warmup is None else settings.num_warmup
    chains = []
    for frame, own_rng in zip(frames, rng.spawn(settings.num_chains), strict=True):
        kernel, z = Nuts(objective, frame, num_warmup), start(frame, own_rng)
        value, gradient = to_host(differentiated(objective, frame.position(z)))
        idle = frame.idle * z
        point = z, value + idle @ idle / 2, frame.gradient(gradient) + idle
        chains.append(Chain(kernel, _first_state(kernel, *point, random_keys(own_rng, 1)[0]), own_rng, quickly=True))
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "NUTS") as bar:
        run_chains(chains, num_warmup, bar, keep=False)
        return run_chains(chains, settings.num_samples, bar)


def _scattered(objective: Objective, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    """A start up to two standard deviations from the mode, or nearer if the density there is negligible."""
    z, at_mode = rng.uniform(-2, 2, len(frame.origin)), objective.value_and_grad(frame.origin)[0]
    while not objective.value_and_grad(frame.position(z))[0] <= at_mode + 10 * len(z):
        z /= 2
    return z


@quick_jit
def _first_state(kernel: Nuts, z: Array, potential: Array, gradient: Array, key: Array) -> HMCState:
    return kernel.prepared(z, potential, gradient, key)[0]
