"""Generic MCMC: NumPyro's NUTS, in coordinates whitened at the posterior mode."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from pgm.core.precision import to_host
from pgm.core.progress import progress_bar
from pgm.core.records import Record, Sites
from pgm.core.settings import MCMC

from ..chains import Chain, random_keys, run_chains
from ..diagnostics import judge_chains
from ..model import Data, Model
from ..quick_jit import quick_jit
from ..result import Result
from .objective import Frame, Objective, differentiated
from .optimize import Starts, laplace_frames

_DENSE_MASS_LIMIT = 32  # above this, a warm-up is too short to estimate a covariance


class _Context(Record):
    objective: Objective
    frame: Frame
    num_warmup: int


def fit_nuts(model: Model, data: Data, settings: MCMC, starts: Starts, rng: np.random.Generator) -> Result:
    """Each chain is whitened at the mode that its own start leads to, so R-hat sees distinct modes."""
    objective = Objective.of(model, data, "posterior")
    frames = laplace_frames(objective, [starts(chain) for chain in range(settings.num_chains)], rng)
    records = run_nuts(objective, frames, functools.partial(_scattered, objective), settings, rng)
    result = Result.of("nuts", objective.sites(records.pop("position"))).replace(sample_stats=records)
    return judge_chains(result, model)


def run_nuts(
    objective: Any,
    frames: Iterable[Frame],
    start: Callable[[Frame, np.random.Generator], np.ndarray],
    settings: MCMC,
    rng: np.random.Generator,
) -> Sites:
    """A chain in each frame, from ``start`` in its coordinates. It gives "position" and ArviZ's statistics."""
    num_warmup = 1000 if settings.num_warmup is None else settings.num_warmup
    chains = []
    for frame, own_rng in zip(frames, rng.spawn(settings.num_chains), strict=True):
        context, z = _Context(objective, frame, num_warmup), start(frame, own_rng)
        value, gradient = to_host(differentiated(objective, frame.position(z)))
        idle = frame.idle * z
        point = ParamInfo(z, value + idle @ idle / 2, frame.gradient(gradient) + idle)
        state = _first_state(context, point, random_keys(own_rng, 1)[0])
        chains.append(Chain(_step, context, jax.tree.map(np.asarray, state), own_rng, quickly=True))
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "NUTS") as bar:
        run_chains(chains, num_warmup, bar, keep=False)
        return run_chains(chains, settings.num_samples, bar)


def _scattered(objective: Objective, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    """A start up to two standard deviations from the mode, or nearer if the density there is negligible."""
    z, at_mode = rng.uniform(-2, 2, len(frame.origin)), objective.value_and_grad(frame.origin)[0]
    while not objective.value_and_grad(frame.position(z))[0] <= at_mode + 10 * len(z):
        z /= 2
    return z


def _kernel(context: _Context, point: ParamInfo, key: jax.Array) -> tuple[Any, Any]:
    """Given the potential and its gradient at the point, the first state needs no run of the program."""
    start, sample = hmc(functools.partial(context.frame.potential, context.objective), algo="NUTS")
    dense = len(point.z) <= _DENSE_MASS_LIMIT
    return start(point, context.num_warmup, 0.5, dense_mass=dense, target_accept_prob=0.9, rng_key=key), sample


def _with_record(context: _Context, state: Any) -> Any:
    return state, {
        "position": context.frame.position(state.z),
        "diverging": state.diverging,
        "energy": state.energy,
        "lp": -state.potential_energy,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }


@quick_jit
def _first_state(context: _Context, point: ParamInfo, key: jax.Array) -> Any:
    return _with_record(context, _kernel(context, point, key)[0])


def _step(context: _Context, state: Any, key: jax.Array, iteration: jax.Array) -> Any:
    # NumPyro's kernel is configured by initialising it; the unused state is dropped at compilation.
    _, sample = _kernel(context, ParamInfo(state[0].z, state[0].potential_energy, state[0].z_grad), key)
    return _with_record(context, sample(state[0]))
