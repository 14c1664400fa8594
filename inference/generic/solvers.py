"""The back-ends that need nothing but the program."""

import numpy as np

from pgm.core.settings import MCMC, SVI, Method, PointMethod

from ..model import Data, Model
from ..result import Result
from .nuts import fit_nuts
from .optimize import Starts, fit_point
from .svi import fit_svi


def fit_generic(model: Model, data: Data, settings: Method, starts: Starts, rng: np.random.Generator) -> Result:
    if isinstance(settings, MCMC):
        return fit_nuts(model, data, settings, starts, rng)
    if isinstance(settings, SVI):
        return fit_svi(model, data, settings, starts, rng)
    assert isinstance(settings, PointMethod)
    return fit_point(model, data, settings, starts, rng)
