"""A response family: a distribution whose location is a linear predictor."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites

from ...families.statistics import Moments
from ...noise import random_keys


class Response(Record):
    """A subclass writes ``distribution``. Any other method that it overrides must agree with that.

    ``known`` holds the auxiliary sites' values for ``log_prob`` and its derivatives, whose predictors have shape
    (..., outputs, rows).
    """

    known: Sites = dataclasses.field(default_factory=dict)

    domain: ClassVar[str] = "real"  # one of the schema's, or "class"
    least_squares: ClassVar[bool] = False  # whether the rows' mean and scatter say all that they can
    closed_form: ClassVar[bool] = False  # whether ``log_prob`` and its derivatives also run under NumPy

    def distribution(self, predictor: Array, auxiliary: Sites) -> Distribution:
        """Of each row's response. Above two classes, the predictor's last axis has one logit for each."""
        raise NotImplementedError

    def predictor_scale(self, response: Moments, centered: bool) -> tuple[float, float]:
        """The predictor's centre and unit for the default priors, from the moments of ``y`` and any exposure."""
        return 0.0, 1.0

    def auxiliary_priors(self, unit: float) -> Priors:
        """The default prior of each further site."""
        return {}

    def runaway(self, columns: str) -> str:
        """Why the likelihood has no maximum. ``columns`` is empty if only the intercept runs away."""
        return f"The fit improves without end as the coefficient of {columns or 'the intercept'} grows"

    def mean(self, predictor: np.ndarray, auxiliary: Sites) -> np.ndarray:
        return np.asarray(self.distribution(predictor, auxiliary).mean)

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(self.distribution(predictor, auxiliary).sample(random_keys(rng, 1)[0]))

    # For Newton's method and HMC. These defaults serve a family with one output.

    def log_prob(self, predictor: Array, y: Array) -> Array:
        """Shape (..., rows), up to a term that is free of the predictor."""
        return self.distribution(predictor[..., 0, :], self.known).log_prob(y)

    def residual(self, predictor: Array, y: Array) -> Array:
        """The derivative of ``log_prob``, with the predictor's shape."""
        return jax.grad(lambda at: self.log_prob(at, y).sum())(predictor)

    def curvature(self, predictor: Array, y: Array) -> tuple[Array, Array | None]:
        """Minus the second derivative: its diagonal, at least 0, and ``v`` such that it is ``-v[i] * v[j]`` off it."""
        second = jax.jvp(lambda at: self.residual(at, y), (predictor,), (jnp.ones_like(predictor),))[1]
        return jnp.maximum(-second, 0), None


def log_rate(response: Moments) -> float:
    """Of counts for each unit of exposure, with half a count added so that it is finite."""
    count, *exposure = response.total[0]
    return float(np.log((count + 0.5) / (exposure[0] if exposure else response.count[0, 0])))
