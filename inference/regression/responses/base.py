"""A response family: a distribution whose location is a linear predictor."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution
from scipy import sparse

from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites, namespace

from ...either import special
from ...families.statistics import Moments
from ...noise import random_keys


class Response(Record):
    """A subclass writes ``distribution``. Any other method that it overrides must agree with that.

    A *predictor* has shape (..., outputs, rows); only several classes have more than one output. ``distribution``,
    ``mean`` and ``draw`` take its ``location``. Auxiliary values broadcast against (..., rows). ``known`` holds them
    for ``log_prob`` and its derivatives.
    """

    known: Sites = dataclasses.field(default_factory=dict)
    link: str = "identity"

    links: ClassVar[tuple[str, ...]] = ()  # those that it takes beside its default
    auxiliary: ClassVar[Mapping[str, str]] = {}  # each parameter that may have a formula, to that formula's link
    domain: ClassVar[str] = "real"  # "real", "positive", "proportion", "count", "successes" or "class"
    notation: ClassVar[str] = "{y} ~ {name}, where {link}(its location) = eta"  # may name the {first} and {last} class
    in_mean: ClassVar[tuple[str, ...]] = ()  # the auxiliary parameters that its mean depends on
    limits: ClassVar[Mapping[str, str]] = {}  # what it means if a parameter's estimate runs to the end of its range
    least_squares: ClassVar[bool] = False  # whether the rows' mean and scatter say all that they can
    closed_form: ClassVar[bool] = False  # whether ``log_prob`` and its derivatives also run under NumPy

    def distribution(self, predictor: Array, auxiliary: Sites) -> Distribution:
        """Of each row's response. Above two classes, the predictor's last axis has one logit for each."""
        raise NotImplementedError

    @property
    def multiplies(self) -> bool:
        """Whether the mean is proportional to the exponential of the predictor."""
        return self.link == "log"

    def with_link(self, link: str) -> "Response":
        return self.replace(link=link)

    def location(self, predictor: Array) -> Array:
        """A predictor in the form that ``distribution`` takes."""
        return predictor[..., 0, :]

    def log_density(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        """Of each row, with all constants. Shape (..., rows)."""
        return self.log_kernel(predictor, y, auxiliary) + self.log_constant(y, auxiliary)

    def log_kernel(self, predictor: Array, y: Array, auxiliary: Sites) -> Array:
        """``log_density`` without ``log_constant``."""
        return self.distribution(self.location(predictor), auxiliary).log_prob(y)

    def log_constant(self, y: Array, auxiliary: Sites) -> Array | float:
        """A part of the log density that no parameter changes."""
        return 0.0

    def mean(self, predictor: Array, auxiliary: Sites) -> Array:
        """Of two classes, the probability of the second; of more, that of each on a last axis."""
        return namespace(predictor).asarray(self.distribution(predictor, auxiliary).mean)

    def averaged_mean(self, predictor: np.ndarray, variance: np.ndarray, auxiliary: Sites) -> np.ndarray:
        """``mean``, averaged over a normal shift of the predictor. Unless it ``multiplies``, by the trapezoid rule."""
        if self.multiplies:
            return np.asarray(self.mean(predictor + variance / 2, auxiliary))
        spread = np.sqrt(variance)
        step = 0.6 / 2 ** np.ceil(np.log2(np.clip(spread.max(), 1, 64)))
        nodes = step * np.arange(-int(7 / step), int(7 / step) + 1)
        weights = special().softmax(-(nodes**2) / 2)
        terms = (own * self.mean(predictor + spread * z, auxiliary) for z, own in zip(nodes, weights, strict=True))
        return np.asarray(sum(terms))

    def draw(self, predictor: np.ndarray, auxiliary: Sites, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(self.distribution(predictor, auxiliary).sample(random_keys(rng, 1)[0]))

    # For the default priors, and for starting values.

    def scale_columns(self, y: np.ndarray, offset: np.ndarray, known: Sites) -> np.ndarray:
        """The columns whose moments ``predictor_scale`` takes. Under a log link, ``y`` and the exposure."""
        return np.column_stack([y, np.exp(offset)] if self.link == "log" else [y - offset])

    def predictor_scale(self, response: Moments, centered: bool) -> tuple[float, float]:
        """The predictor's centre and unit for the default priors, from the moments of ``y`` and any exposure."""
        return 0.0, 1.0

    def auxiliary_priors(self, unit: float) -> Priors:
        """The default prior of each further site."""
        return {}

    def typical(self, unit: float) -> dict[str, float]:
        """A value of each auxiliary parameter at which a search may begin."""
        return {site: float(prior.mean) for site, prior in self.auxiliary_priors(unit).items()}

    def runaway(self, columns: str) -> str:
        """Why the likelihood has no maximum. ``columns`` is empty if only the intercept runs away."""
        return f"The fit improves without end as the coefficient of {columns or 'the intercept'} grows"

    def margins(self, design: sparse.csr_array, y: np.ndarray, known: Sites) -> sparse.csr_array | None:
        """A matrix such that no row's likelihood falls along a direction ``d`` of the weights if ``matrix @ d >= 0``.

        The weights are those of the design's columns, output by output, and then any cutpoints. ``None`` if every
        row's likelihood has a peak.
        """
        return None

    # For Newton's method and HMC. These defaults serve a family with one output.

    def log_prob(self, predictor: Array, y: Array) -> Array:
        """Shape (..., rows), up to a term that is free of the predictor."""
        return self.log_kernel(predictor, y, self.known)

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


def concentration_prior() -> Distribution:
    """For a shape or a precision, which has no units and may lie anywhere from 0.05 to thousands."""
    return dist.LogNormal(np.array(2.5), np.array(2.5))
