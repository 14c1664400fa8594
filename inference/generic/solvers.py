"""The back-ends that need nothing but the program."""

import functools

import numpy as np

from pgm.core.settings import MCMC, SVI, Method, PointMethod

from ..diagnostics import judge_chains
from ..model import Data, Model
from ..result import Result
from ..solvers.frame import Frame
from ..solvers.nuts import run_nuts
from ..solvers.svi import run_svi
from .objective import Objective
from .optimize import Starts, find_optimum, laplace_frames


def fit_generic(model: Model, data: Data, settings: Method, starts: Starts, rng: np.random.Generator) -> Result:
    if isinstance(settings, PointMethod):
        return find_optimum(model, data, settings, starts, rng).result()
    objective = Objective.of(model, data, "posterior")
    if isinstance(settings, SVI):
        result = run_svi(objective, laplace_frames(objective, [starts(0)], rng)[0], settings, rng)
        return result.replace(draws=objective.sites(np.asarray(result.draws["position"])))
    assert isinstance(settings, MCMC)
    # Each chain is whitened at the mode that its own start leads to, so R-hat sees distinct modes.
    frames = laplace_frames(objective, [starts(chain) for chain in range(settings.num_chains)], rng)
    records = run_nuts(objective, frames, functools.partial(_scattered, objective), settings, rng)
    result = Result.of("nuts", objective.sites(records.pop("position"))).replace(sample_stats=records)
    return judge_chains(result, model)


def _scattered(objective: Objective, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    """A start up to two standard deviations from the mode, or nearer if the density there is negligible."""
    z, at_mode = rng.uniform(-2, 2, len(frame.origin)), objective.value_and_grad(frame.origin)[0]
    while not objective.value_and_grad(frame.position(z))[0] <= at_mode + 10 * len(z):
        z /= 2
    return z
