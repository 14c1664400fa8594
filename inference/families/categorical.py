"""Categorical and Bernoulli columns.

    probs ~ Dirichlet(concentration), or Beta(ones, zeros)
    x     ~ Categorical(probs), or Bernoulli(probs)

Modes are taken in the log-odds basis, where they equal the posterior means.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.stats

from pgm.core.beliefs import Proportions
from pgm.core.constrained import MaskedDirichlet, dirichlet
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import dense

from ..either import add_by, log_of
from ..noise import Noise
from .base import Cells, Clusters, Density, Family, Generator, Posterior, Scorer, Sums
from .moves import moved_table
from .roots import Frozen
from .statistics import Counts, Moments, Reader, ratio, times_log

_FEW_LEVELS = 6
_JOINT_CELLS, _JOINT_COLUMNS = 128, 6  # the most in a table of columns that are counted together


def draw_dirichlet(rng: Generator, concentration: Array, shape: tuple[int, ...] = ()) -> Array:
    """In logs, because gamma draws underflow for small concentrations. A concentration of 0 gives 0."""
    xp, shape = namespace(concentration), (*shape, *concentration.shape)
    logs = xp.log(rng.standard_gamma(concentration + 1, shape)) - ratio(rng.standard_exponential(shape), concentration)
    logs = xp.where(concentration > 0, logs, -xp.inf)
    weights = xp.exp(logs - logs.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def draw_levels(rng: np.random.Generator, probs: Array, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """One level for each row of probabilities, which need not be normalised, and may broadcast to a ``shape``."""
    cumulative = np.moveaxis(np.cumsum(probs, -1), -1, 0)
    reached = rng.random(shape or probs.shape[:-1]) * cumulative[-1]
    return np.less_equal(cumulative, reached, order="C").sum(0)


def normalized(counts: Array) -> Array:
    return ratio(counts, counts.sum(-1, keepdims=True))


def allowed_cells(prior: dist.Distribution) -> np.ndarray:
    """Those of a table that are no structural zero."""
    return np.asarray(prior.concentration) > 0 if isinstance(prior, MaskedDirichlet) else np.ones(prior.shape(), bool)


class DirichletTable(Posterior):
    """Its last axis is the level. A concentration of 0 is a structural zero."""

    concentration: Array

    @classmethod
    def given(cls, counts: Array, prior: dist.Distribution) -> "DirichletTable | None":
        return cls(prior.concentration + counts) if isinstance(prior, dist.Dirichlet | MaskedDirichlet) else None

    def mode(self) -> Sites:
        return {"probs": self.expected()}

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        return {"probs": draw_dirichlet(rng, self.concentration, shape)}

    def move(self, values: Sites, noise: Noise) -> Sites:
        return {"probs": moved_table(values["probs"], self.concentration, noise)}

    def predictive(self) -> tuple[Density, Sites]:
        return Categorical(self.concentration.shape[-1]), self.mode()

    def expected(self) -> Array:
        return normalized(self.concentration)


class Categorical(Family[Counts]):
    """One column. Its ``probs`` have shape (groups, levels)."""

    n_levels: int

    name = "categorical"
    domain = "category"
    parameters = ("probs",)
    location = "probs"
    link = "softmax"
    belief = Proportions
    is_table = True
    filler = 0.0

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.CategoricalLogits(log_of(values["probs"])[..., None, :], validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        return log_of(values["probs"].T[x[:, 0, 0].astype(int)])[..., None]

    def log_density(self, values: Sites, cells: Cells) -> Array:
        xp, logs, codes = namespace(cells.x, values["probs"]), log_of(values["probs"]), cells.x[0]
        if xp is np or self.n_levels > _FEW_LEVELS:
            return cells.seen(xp.take(logs, codes.astype(int), -1))
        found = logs[..., :1] + 0 * codes
        for level in range(1, self.n_levels):  # XLA vectorises a choice, and not a lookup
            found = xp.where(codes == level, logs[..., level, None], found)
        return cells.seen(found)

    def scorer(self, values: Sites) -> Scorer:
        return Scorer(self, values, cost=len(values["probs"]))

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Counts:
        codes = np.nan_to_num(dense(read(slice(None)))[:, 0], nan=self.n_levels).astype(np.int64)
        counts = np.bincount(codes * n_groups + groups, weight, (self.n_levels + 1) * n_groups)
        return Counts(counts.reshape(-1, n_groups)[:-1].T.copy())

    def moments(self, collected: Counts) -> Moments:
        counts, codes = collected.counts, np.arange(self.n_levels)
        mean = (normalized(counts) * codes).sum(1, keepdims=True)
        return Moments(counts.sum(1, keepdims=True), mean, (counts * (codes - mean) ** 2).sum(1, keepdims=True))

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Noise | None = None) -> Sums:
        return (add_by(cells.seen(shares), cells.x[0].astype(int), self.n_levels),)

    def statistics(self, values: Sites, sums: Sums) -> Counts:
        return Counts(sums[0])

    def log_likelihood(self, statistics: Counts, values: Sites) -> Array:
        return times_log(statistics.counts, values["probs"])

    def score(self, statistics: Counts, values: Sites) -> Sites:
        return {"probs": ratio(statistics.counts, values["probs"])}

    def default_hyperparameters(self, by_group: Counts, overall: Counts) -> dict[str, np.ndarray]:
        return {"concentration": np.ones(by_group.counts.shape)}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        return {"probs": dirichlet(hyperparameters["concentration"])}

    def posterior(self, statistics: Counts, priors: Priors, fixed: Sites) -> DirichletTable | None:
        return DirichletTable.given(statistics.counts, priors["probs"])

    def mle(self, statistics: Counts, fixed: Sites) -> Sites | None:
        return {"probs": normalized(statistics.counts)} | fixed

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        """The margins, shaken, with the counts of any rows whose group is known."""
        x, (size, _) = clusters.x, clusters.known.shape
        counts = self.collect(lambda rows: x[rows], clusters.known.argmax(0), clusters.known.sum(0), size).counts
        noise = normalized((counts.sum(0) + 1) * rng.gamma(1, size=counts[:-1].shape))
        return {"probs": normalized((noise + counts[:-1]) * allowed_cells(priors["probs"]))}

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        probs = values["probs"]
        return np.concatenate([probs @ np.linspace(0, 1, self.n_levels)[:, None], probs], -1)

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        return expected.argmax(1)[:, None]

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_levels(rng, values["probs"][groups])[:, None]


def counted_together(columns: Sequence[tuple[int, Cells]], shares: Array) -> list[Sums]:
    """``Categorical.sums`` for each column, given with its number of levels.

    Each count is a scatter, which XLA cannot vectorise. So a few columns are counted as one, and their table summed.
    """
    xp, found = namespace(shares), list[Sums]()
    sizes = [n_levels + (cells.observed is not None) for n_levels, cells in columns]  # a gap is one more level
    while (start := len(found)) < len(columns):
        stop = start + max(1, int(np.searchsorted(np.cumsum(np.log(sizes[start:])), np.log(_JOINT_CELLS + 0.5))))
        stop, code = min(stop, start + _JOINT_COLUMNS), xp.zeros(shares.shape[-1])
        for size, (n_levels, cells) in zip(sizes[start:stop], columns[start:stop], strict=True):
            code = code * size + (
                cells.x[0] if cells.observed is None else xp.where(cells.observed[0], cells.x[0], n_levels)
            )
        table = add_by(shares, code.astype(int), math.prod(sizes[start:stop])).reshape(-1, *sizes[start:stop])
        for axis, (n_levels, _) in enumerate(columns[start:stop], 1):
            found.append((table.sum(tuple(set(range(1, table.ndim)) - {axis}))[:, :n_levels],))
    return found


class Bernoulli(Family[Moments]):
    """Its ``probs`` are those of a 1, shape (groups, columns)."""

    name = "bernoulli"
    domain = "binary"
    parameters = ("probs",)
    location = "probs"
    link = "logit"
    belief = Proportions
    is_table = True

    def distribution(self, values: Sites) -> dist.Distribution:
        return dist.BernoulliProbs(values["probs"], validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        # NumPyro clamps probabilities, which would give an impossible value a finite density.
        return jnp.where(x == 1, log_of(values["probs"]), log_of(1 - values["probs"]))

    def log_likelihood(self, statistics: Moments, values: Sites) -> Array:
        zeros = statistics.count - statistics.total
        return times_log(statistics.total, values["probs"]) + times_log(zeros, 1 - values["probs"])

    def score(self, statistics: Moments, values: Sites) -> Sites:
        zeros = statistics.count * (1 - statistics.mean)
        return {"probs": ratio(statistics.total, values["probs"]) - ratio(zeros, 1 - values["probs"])}

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        return {"concentration": np.ones((*by_group.count.shape, 2))}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        zeros, ones = np.moveaxis(hyperparameters["concentration"], -1, 0)
        return {"probs": dist.Beta(ones, zeros, validate_args=False)}

    def posterior(self, statistics: Moments, priors: Priors, fixed: Sites) -> Posterior | None:
        if not isinstance(prior := priors["probs"], dist.Beta):
            return None
        zeros = prior.concentration0 + statistics.count * (1 - statistics.mean)
        return BetaTable(namespace(zeros).stack([zeros, prior.concentration1 + statistics.total], -1))

    def mle(self, statistics: Moments, fixed: Sites) -> Sites:
        return {"probs": statistics.mean.clip(0, 1)} | fixed

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        counts = np.stack([clusters.known @ (clusters.x == value) for value in (0, 1)], -1)
        noise = normalized((counts.sum(0) + 1) * rng.gamma(1, size=counts[:-1].shape))
        return {"probs": normalized(noise + counts[:-1])[..., 1]}

    def frozen(self, values: Sites) -> Frozen:
        return scipy.stats.bernoulli(values["probs"])

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        return expected > 0.5


class BetaTable(DirichletTable):
    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        return {"probs": draw_dirichlet(rng, self.concentration, shape)[..., 1]}

    def move(self, values: Sites, noise: Noise) -> Sites:
        both = jnp.stack([1 - values["probs"], values["probs"]], -1)
        return {"probs": moved_table(both, self.concentration, noise)[..., 1]}

    def predictive(self) -> tuple[Density, Sites]:
        return Bernoulli(), self.mode()

    def expected(self) -> Array:
        return normalized(self.concentration)[..., 1]
