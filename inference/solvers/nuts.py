"""NumPyro's NUTS, as a kernel for the chain runner, in the coordinates of a frame."""

import functools
from collections.abc import Callable, Iterable

import jax
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC

from ..noise import Noise, random_keys
from ..undocumented import hmc_start, quick_jit
from .chains import Chain, MarkovKernel, run_chains
from .frame import Frame, Potential, differentiated

_TARGET_ACCEPT = 0.9
_DENSE_MASS_LIMIT = 32  # above this, a warm-up is too short to estimate a covariance


class Nuts(MarkovKernel[HMCState]):
    """It adapts its step size and mass for the first ``num_warmup`` iterations."""

    objective: Potential
    frame: Frame
    num_warmup: int
    target_accept: float

    def prepared(
        self, z: Array, potential: Array, gradient: Array, key: Array
    ) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
        """NumPyro's first state and its transition, which is configured by making that state."""
        start, sample = hmc(functools.partial(self.frame.potential, self.objective), algo="NUTS")
        options = {"dense_mass": len(z) <= _DENSE_MASS_LIMIT, "target_accept_prob": self.target_accept, "rng_key": key}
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


def run_nuts(
    objective: Potential,
    frames: Iterable[Frame],
    start: Callable[[Frame, np.random.Generator], np.ndarray],
    settings: MCMC,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """A chain in each frame, from ``start`` in its coordinates. It gives "position" and ArviZ's statistics."""
    num_warmup = 1000 if settings.num_warmup is None else settings.num_warmup
    target_accept = float(settings.target_accept or _TARGET_ACCEPT)
    chains = []
    for frame, own_rng in zip(frames, rng.spawn(settings.num_chains), strict=True):
        kernel, z = Nuts(objective, frame, num_warmup, target_accept), start(frame, own_rng)
        value, gradient = to_host(differentiated(objective, frame.position(z)))
        idle = frame.idle * z
        point = z, value + idle @ idle / 2, frame.gradient(gradient) + idle
        chains.append(Chain(kernel, _first_state(kernel, *point, random_keys(own_rng, 1)[0]), own_rng, quickly=True))
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "NUTS") as bar:
        run_chains(chains, num_warmup, bar, keep=False)
        return run_chains(chains, settings.num_samples, bar)


@quick_jit
def _first_state(kernel: Nuts, z: Array, potential: Array, gradient: Array, key: Array) -> HMCState:
    return kernel.prepared(z, potential, gradient, key)[0]
