"""Categorical and Bernoulli columns.

    probs ~ Dirichlet(concentration), or Beta(ones, zeros)
    x     ~ Categorical(probs), or Bernoulli(probs)

Modes are taken in the log-odds basis, where they equal the posterior means.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats

from pgm.core.beliefs import Proportions
from pgm.core.constrained import MaskedDirichlet, dirichlet
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import dense

from ..noise import Noise
from .base import Density, Family, Posterior, Scorer
from .moves import moved_table
from .statistics import Counts, Moments, Reader, ratio, times_log


def draw_dirichlet(rng: Any, concentration: Array, shape: tuple[int, ...] = ()) -> Array:
    """In logs, because gamma draws underflow for small concentrations. A concentration of 0 gives 0."""
    xp, shape = namespace(concentration), (*shape, *concentration.shape)
    logs = xp.log(rng.standard_gamma(concentration + 1, shape)) - ratio(rng.standard_exponential(shape), concentration)
    logs = xp.where(concentration > 0, logs, -xp.inf)
    weights = xp.exp(logs - logs.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def draw_levels(rng: np.random.Generator, probs: np.ndarray) -> np.ndarray:
    """One level for each row of probabilities, which need not be normalised."""
    cumulative = probs.cumsum(-1)
    return (cumulative <= rng.random((*probs.shape[:-1], 1)) * cumulative[..., -1:]).sum(-1)


def log_of(probs: Array) -> Array:
    """The logarithm, with a gradient of 0 rather than NaN at a structural zero."""
    return jnp.where(probs > 0, jnp.log(jnp.where(probs > 0, probs, 1)), -jnp.inf)


def normalized(counts: Array) -> Array:
    return ratio(counts, counts.sum(-1, keepdims=True))


class Categorical(Family):
    """One column. Its ``probs`` have shape (groups, levels)."""

    n_levels: int

    name = "categorical"
    domain = "category"
    parameters = ("probs",)
    belief = Proportions
    filler = 0.0

    def distribution(self, values: Sites) -> Any:
        return dist.CategoricalLogits(log_of(values["probs"])[..., None, :], validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        return log_of(values["probs"].T[x[:, 0, 0].astype(int)])[..., None]

    def scorer(self, values: Sites) -> Scorer:
        return Scorer(self, values, cost=len(values["probs"]))

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Counts:
        codes = np.nan_to_num(dense(read(slice(None)))[:, 0], nan=self.n_levels).astype(np.int64)
        counts = np.bincount(codes * n_groups + groups, weight, (self.n_levels + 1) * n_groups)
        return Counts(counts.reshape(-1, n_groups)[:-1].T.copy())

    def log_likelihood(self, statistics: Counts, values: Sites) -> Array:
        return times_log(statistics.counts, values["probs"])

    def moments(self, statistics: Counts) -> Moments:
        counts, codes = statistics.counts, np.arange(self.n_levels)
        mean = (normalized(counts) * codes).sum(1, keepdims=True)
        return Moments(counts.sum(1, keepdims=True), mean, (counts * (codes - mean) ** 2).sum(1, keepdims=True))

    def default_hyperparameters(self, statistics: Counts, overall: Counts) -> Sites:
        return {"concentration": np.ones(statistics.counts.shape)}

    def priors(self, hyperparameters: Sites) -> Priors:
        return {"probs": dirichlet(hyperparameters["concentration"])}

    def posterior(self, statistics: Counts, priors: Priors, fixed: Sites) -> Posterior | None:
        prior = priors["probs"]
        if not isinstance(prior, dist.Dirichlet | MaskedDirichlet):
            return None
        return DirichletTable(prior.concentration + statistics.counts)

    def mle(self, statistics: Counts, fixed: Sites) -> Sites:
        return {"probs": normalized(statistics.counts)} | fixed

    def expected(self, values: Sites) -> Array:
        return values["probs"]

    def simulate(self, values: Sites, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_levels(rng, values["probs"])[:, None]

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        return expected.argmax(1)[:, None]


class DirichletTable(Posterior):
    """Its last axis is the level. A concentration of 0 is a structural zero."""

    concentration: Array

    def mode(self) -> Sites:
        return {"probs": self.expected()}

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        return {"probs": draw_dirichlet(rng, self.concentration, shape)}

    def predictive(self) -> tuple[Density, Sites]:
        return Categorical(self.concentration.shape[-1]), self.mode()

    def move(self, values: Sites, noise: Noise) -> Sites:
        if not isinstance(noise, Noise):
            return self.draw(values, ())
        return {"probs": moved_table(values["probs"], self.concentration, noise)}

    def expected(self) -> Array:
        return normalized(self.concentration)


class Bernoulli(Family):
    """Its ``probs`` are those of a 1, shape (groups, columns)."""

    name = "bernoulli"
    domain = "binary"
    parameters = ("probs",)
    belief = Proportions

    def distribution(self, values: Sites) -> Any:
        return dist.BernoulliProbs(values["probs"], validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        # NumPyro clamps probabilities, which would give an impossible value a finite density.
        return jnp.where(x == 1, log_of(values["probs"]), log_of(1 - values["probs"]))

    def frozen(self, values: Sites) -> Any:
        return scipy.stats.bernoulli(values["probs"])

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        zeros = statistics.count - statistics.total
        return times_log(statistics.total, values["probs"]) + times_log(zeros, 1 - values["probs"])

    def default_hyperparameters(self, statistics: Moments, overall: Moments) -> Sites:
        return {"concentration": np.ones((*statistics.count.shape, 2))}

    def priors(self, hyperparameters: Sites) -> Priors:
        zeros, ones = np.moveaxis(hyperparameters["concentration"], -1, 0)
        return {"probs": dist.Beta(ones, zeros, validate_args=False)}

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        prior = priors["probs"]
        if not isinstance(prior, dist.Beta):
            return None
        zeros = prior.concentration0 + statistics.count * (1 - statistics.mean)
        return BetaTable(namespace(zeros).stack([zeros, prior.concentration1 + statistics.total], -1))

    def mle(self, statistics: Moments, fixed: Sites) -> Sites:
        return {"probs": statistics.mean.clip(0, 1)} | fixed

    def expected(self, values: Sites) -> Array:
        return values["probs"]

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        return expected > 0.5


class BetaTable(DirichletTable):
    def predictive(self) -> tuple[Density, Sites]:
        return Bernoulli(), self.mode()

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        return {"probs": draw_dirichlet(rng, self.concentration, shape)[..., 1]}

    def expected(self) -> Array:
        return normalized(self.concentration)[..., 1]
