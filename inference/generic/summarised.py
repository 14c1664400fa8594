"""The generic solvers for rows that are gone, and of which only sufficient statistics are left."""

from typing import Any

import numpy as np
import numpyro

from pgm.core.settings import Method

from ..model import Data, Model
from ..result import Result
from .optimize import Starts
from .solvers import fit_generic


class _OnStatistics(Model):
    """The program of ``inner``, with its rows replaced by the likelihood of their statistics."""

    inner: Any
    sites: tuple[str, ...]  # in the order they are drawn, which a dict loses under ``jit``

    def program(self, X: Any, y: None = None) -> None:
        values = {site: numpyro.sample(site, self.priors[site]) for site in self.sites}
        numpyro.factor("rows", self.inner.log_likelihood(X, values))


def fit_summarised(model: Model, statistics: Any, settings: Method, starts: Starts, rng: np.random.Generator) -> Result:
    """``fit_generic`` for a model that has a method ``log_likelihood(statistics, values)``."""
    stated = {name: getattr(model, name) for name in ("priors", "fixed", "pinned", "probabilities")}
    no_rows = Data(statistics, None, np.empty(0))
    return fit_generic(_OnStatistics(model, tuple(model.priors), **stated), no_rows, settings, starts, rng)
