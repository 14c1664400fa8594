"""A family is one distribution for some columns. It knows nothing of classes, components, time or graphs.

Its parameters are a dict keyed by its own names for them, each with an entry for every group on its first axis:
(groups, columns), or (groups, levels) for a table of probabilities. Data are float64, with NaN for a gap.

A new family gives ``distribution`` and its default priors, and subclasses ``Numeric``. With sufficient statistics
and a conjugate update it subclasses ``Family`` itself, and also gets closed forms, Gibbs sampling and streams.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.beliefs import Between, Proportions
from pgm.core.precision import to_host
from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites, namespace
from pgm.core.tables import Matrix, dense, is_sparse

from ..either import add_columns, needs_jax
from ..noise import Noise
from .roots import Frozen, mixture_quantile
from .sparse_columns import LEAST_WIDTH, SparseScores, is_wide_and_sparse, sparse_moments
from .statistics import Moments, Reader, Statistics, collect_moments, ratio

NOBODY = 1e-200  # a total weight too small to estimate anything from
VARIANCE_FLOOR = 1e-10  # under maximum likelihood with hidden groups, as a share of the column's variance

Sums = tuple[Array, ...]
Generator = np.random.Generator | Noise
S = TypeVar("S", bound=Statistics)


class Cells(NamedTuple):
    """Rows as a kernel takes them: along the last axis, which is the one that gets vectorised."""

    x: Array  # (columns, rows), with a valid value in each gap
    observed: Array | None = None  # of that shape, if there are gaps
    pattern: Array | None = None  # (rows,), each row's position in ``patterns``, for correlated columns
    patterns: Array | None = None  # (patterns, columns)
    inputs: Array | None = None  # (columns, predictors, rows), if the columns have predictors

    @property
    def mask(self) -> Array | bool:
        """Which cells are observed, shape (rows, columns), as a program takes them."""
        return True if self.observed is None else self.observed.T

    def seen(self, terms: Array) -> Array:
        """Terms of shape (..., columns, rows), with 0 in the gaps."""
        return terms if self.observed is None else namespace(terms, self.observed).where(self.observed, terms, 0)

    def weight(self, shares: Array) -> Array:
        """The weight of the observed cells, shape (groups, columns)."""
        if self.observed is None:
            return shares.sum(-1, keepdims=True) * np.ones(len(self.x))
        return shares @ self.observed.T.astype(float)


class Density(Record):
    """Something that scores rows under each group: a family, or its posterior predictive."""

    filler: ClassVar[float] = 1.0  # stands in for a gap, so that gradients stay finite

    def distribution(self, values: Sites) -> dist.Distribution:
        """The NumPyro distribution of each cell."""
        raise NotImplementedError

    def log_prob(self, values: Sites, x: Array) -> Array:
        return self.distribution(values).log_prob(x)

    def cells(self, x: Matrix) -> Any:
        """Rows of shape (rows, columns) as ``log_density`` takes them: ``Cells``, unless a family says otherwise."""
        if not (gaps := np.isnan(columns := dense(x).T)).any():
            return Cells(np.ascontiguousarray(columns))
        return Cells(np.ascontiguousarray(np.where(gaps, self.filler, columns)), np.ascontiguousarray(~gaps))

    def cell_densities(self, values: Sites, cells: Cells) -> Array:
        """Log densities of shape (groups, columns, rows), with 0 in the gaps."""
        return cells.seen(jnp.moveaxis(self.log_prob(values, cells.x.T[:, None]), 0, -1))

    @needs_jax
    def log_density(self, values: Sites, cells: Any) -> Array:
        """Of what is observed in each row, shape (groups, rows)."""
        return add_columns(self.cell_densities(values, cells))

    def scorer(self, values: Sites) -> "Scorer":
        return Scorer(self, values)


class Scorer:
    """A density at given parameters, ready for block after block of new rows."""

    sparse_width = 0  # of a sparse matrix that is scored by its stored cells, if there is one

    def __init__(self, density: Density, values: Sites, cost: int | None = None) -> None:
        self.density, self._values = density, values
        self.cell_cost = max(value.size for value in values.values())
        self.row_cost = cost or self.cell_cost  # working values for each row
        shape, *others = {value.shape for value in values.values()}
        if not others and len(shape) == 2 and shape[1] >= LEAST_WIDTH:
            self.sparse_width = shape[1]

    @functools.cached_property
    def values(self) -> Sites:
        return jax.device_put(self._values)

    @functools.cached_property
    def _sparse(self) -> SparseScores:
        return SparseScores(functools.partial(_scored_cells, self.density), to_host(self._values), self.sparse_width)

    def rows(self, x: Matrix) -> Array:
        """Shape (rows, groups)."""
        if is_sparse(x) and x.shape[1] == self.sparse_width:
            return self._sparse.rows(x)
        return _scored_rows(self.density, self.values, dense(x))

    def cells(self, x: Matrix) -> Array:
        """Shape (rows, groups, columns)."""
        return _scored_cells(self.density, self.values, dense(x))


class Averaged(Density):
    """Each cell's density averaged over draws, for a posterior that is independent between columns.

    The parameters have ``n_draws`` times as many groups, draw after draw.
    """

    family: Density
    n_draws: int

    def log_prob(self, values: Sites, x: Array) -> Array:
        cells = self.family.log_prob(values, x).reshape(len(x), self.n_draws, -1, x.shape[-1])
        return jax.nn.logsumexp(cells, 1) - np.log(self.n_draws)


class Posterior(Record):
    """A conjugate posterior. With statistics of no rows, it is the prior."""

    def mode(self) -> Sites:
        raise NotImplementedError

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Sites:
        """Exact draws."""
        raise NotImplementedError

    def move(self, values: Sites, noise: Noise) -> Sites:
        """Inside a kernel: a step of a Markov chain that keeps this distribution."""
        return self.draw(noise, ())

    def predictive(self) -> tuple[Density, Sites] | None:
        """The density of a new row, if it has a closed form."""
        return None

    def expected(self) -> Array | None:
        """The predictive mean of each column or level, if it has a closed form."""
        return None


Pick = Callable[[Posterior], Sites]  # the mode of a posterior, or a step within it


class Terms(Protocol):
    """A family at given parameters, as the E step uses it. ``read`` works out what the other two share."""

    def read(self, cells: Any) -> Any: ...

    def log_density(self, read: Any) -> Array: ...

    def sums(self, read: Any, shares: Array, noise: Noise | None) -> Sums: ...

    def finished(self, sums: Sums) -> Sums:
        """Its sums over all blocks, as the family's own."""


class Direct(Record):
    """The ``Terms`` that every family has."""

    family: "Family[Any]"
    values: Sites

    def read(self, cells: Cells) -> Cells:
        return cells

    def log_density(self, read: Cells) -> Array:
        return self.family.log_density(self.values, read)

    def sums(self, read: Cells, shares: Array, noise: Noise | None) -> Sums:
        return self.family.sums(self.values, read, shares, noise)

    def finished(self, sums: Sums) -> Sums:
        return sums


class Clusters(NamedTuple):
    """A rough grouping of some rows, from which a family takes its starting values."""

    x: np.ndarray  # (rows, columns)
    members: np.ndarray  # (groups, rows), each row's weight in its group
    known: np.ndarray  # the same for the rows whose group is taken as known, and then a last line for the others
    mean: np.ndarray  # (groups, columns) of the family's ``coordinates``
    variance: np.ndarray


class Family(Density, Generic[S]):
    """``S`` is the type of its statistics. The defaults here serve a family whose statistics are ``Moments``."""

    name: ClassVar[str]
    domain: ClassVar[str]  # the schema's name for the values it allows
    parameters: ClassVar[tuple[str, ...]]  # in the order they are drawn
    location: ClassVar[str | None] = None  # the parameter that is the mean, or the probability of each level
    link: ClassVar[str | None] = None  # through which the mean follows predictors, if it can
    belief: ClassVar[type[Between | Proportions] | None] = Between
    continuous: ClassVar[bool] = False  # whether a likelihood is unbounded without variance
    sufficient: ClassVar[bool] = True  # whether the statistics hold all that the rows say
    is_table: ClassVar[bool] = False  # whether its one parameter holds the probabilities of its values
    joint: ClassVar[bool] = False  # whether the columns depend on each other within a group

    def site(self, parameter: str) -> str:
        return f"{self.name}_{parameter}"

    @property
    def plain(self) -> "Family[Any]":
        """Without predictors or common parameters."""
        return self

    def with_mean(self, others: Sites, mean: Array) -> Sites:
        """All parameters, from those but the ``location``."""
        return others | {str(self.location): mean}

    def given(self, values: Sites, groups: Array, inputs: Array | None = None) -> dist.Distribution:
        """In a program: the distribution of the cells of rows in these groups, shape (rows, columns)."""
        return self.distribution({name: jnp.asarray(value)[groups] for name, value in self.marginal(values).items()})

    @property
    def shared(self) -> tuple[str, ...]:
        """The parameters that have no axis for the group."""
        return ()

    @property
    def common(self) -> tuple[str, ...]:
        """Those whose axis for the group has one entry, for all."""
        return ()

    # Statistics.

    def features(self, x: Array) -> Array:
        """The columns whose moments are the statistics, from rows of shape (rows, columns)."""
        return x

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Any:
        """Of rows whose groups are known."""
        if type(self).features is Family.features and is_wide_and_sparse(read(slice(0, 1))):
            return sparse_moments(read(slice(None)), groups, weight, n_groups)
        return collect_moments(lambda rows: self.features(dense(read(rows))), groups, weight, n_groups)

    def moments(self, collected: Any) -> Moments:
        """Of the columns, on the scale on which the family measures spread."""
        return collected

    def terms(self, values: Sites, has_gaps: bool) -> Terms:
        """On the host, where a family can tell whether a faster form is accurate at these values."""
        return Direct(self, values)

    def center(self, values: Sites) -> Array:
        """The features about which each group's sums are taken, so that they cancel little."""
        return np.zeros((1, 1))

    def sums(self, values: Sites, cells: Any, shares: Array, noise: Noise | None = None) -> Sums:
        """Sums that add up over blocks, for each row's weight in each group, shape (groups, rows).

        Where gaps matter they are averaged over, or with ``noise`` drawn.
        """
        features, observed = self.features(cells.x.T).T, cells.observed
        repeats = len(features) // len(cells.x)
        cells = Cells(features, None if observed is None else namespace(observed).tile(observed, (repeats, 1)))
        deviation = cells.seen(features - self.center(values)[..., None])
        weighted = deviation * shares[:, None]
        return cells.weight(shares), weighted.sum(-1), (weighted * deviation).sum(-1)

    def statistics(self, values: Sites, sums: Sums) -> Any:
        """From sums that were taken at these values."""
        count, first, second = sums
        shift = ratio(first, count)
        return Moments(count, self.center(values) + shift, (second - first * shift).clip(min=0))

    def log_likelihood(self, statistics: S, values: Sites) -> Array:
        """For each group and column, that of the rows behind the statistics, less their ``log_base``."""
        raise NotImplementedError

    def score(self, statistics: S, values: Sites) -> Sites:
        """The gradient of ``log_likelihood``. The common families write it out, which saves them a compilation."""
        return _score(self, statistics, values)

    def log_base(self, x: Matrix) -> np.ndarray | float:
        """The part of each row's log density that no parameter changes."""
        return 0.0

    # Priors.

    def default_hyperparameters(self, by_group: Any, overall: Any) -> dict[str, np.ndarray]:
        """A weak prior, scaled to what was collected of the groups and of all rows."""
        raise NotImplementedError

    def hidden_hyperparameters(self, overall: Any, n_groups: int) -> dict[str, np.ndarray]:
        """The same where no row's group is known."""
        return {name: own.repeat(n_groups, 0) for name, own in self.default_hyperparameters(overall, overall).items()}

    def believed(self, belief: Between) -> dict[str, float]:
        """The hyperparameters of one cell that a range stands for."""
        raise NotImplementedError

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        """``believed`` marks the (group, column) cells about which a belief has spoken."""
        raise NotImplementedError

    # Updates. Some parameter is not fixed.

    def posterior(self, statistics: S, priors: Priors, fixed: Sites) -> Posterior | None:
        """The conjugate update, or ``None`` if these priors have none."""
        return None

    def update(self, statistics: S, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        """The step of MAP or Gibbs from ``values``, or ``None`` if these priors have none."""
        posterior = self.posterior(statistics, priors, fixed)
        return None if posterior is None else pick(posterior)

    def mle(self, statistics: S, fixed: Sites) -> Sites | None:
        """The estimate, or ``None`` if it has no closed form with these parameters fixed."""
        return None

    def maximize(self, statistics: S, priors: Priors, fixed: Sites, values: Sites, floor: Array | None) -> Sites | None:
        """The M step of MLE. A group without rows keeps its values, and variances stay above any ``floor``."""
        if (found := self.mle(statistics, fixed)) is None:
            return None
        has_rows, xp = self.moments(statistics).count > NOBODY, namespace(*found.values())
        return {name: xp.where(has_rows, found[name], values[name]) for name in self.parameters}

    def at_constant(self, overall: Any) -> Sites:
        """Parameters that stand for columns which never varied."""
        return self.mle(overall, {}) or {}

    def can_update(self, priors: Priors, fixed: Sites, values: Sites, no_rows: S, by_mle: bool) -> bool:
        """Whether EM has a step under these priors and fixed values."""
        with np.errstate(all="ignore"):
            found = (
                self.mle(no_rows, fixed) if by_mle else self.update(no_rows, priors, fixed, values, lambda _: values)
            )
        return found is not None

    def collapsed(self, values: Sites, statistics: S, floor: np.ndarray) -> np.ndarray:
        """For each group, whether it has shrunk onto a few rows, where the likelihood has no bound."""
        return np.zeros(len(values[self.parameters[-1]]), bool)

    def runaway(self, values: Sites, statistics: S, priors: Priors, fixed: Sites, by_mle: bool) -> Sites:
        """For each parameter, the cells in which the estimate tends to an end of its range that is no valid value."""
        return {}

    def doubts(self, draws: Sites, priors: Priors) -> list[str]:
        """What is amiss with these draws that R-hat cannot show."""
        return []

    def tidied(self, draws: Sites) -> Sites:
        """Draws of shape (sample, ...) in the form in which they are shown, if several stand for one distribution."""
        return draws

    # Telling groups apart.

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """The rows as points for k-means. A table has none, or k-means would split the rows by a coin."""
        return x[:, :0] if self.is_table else np.asarray(self.features(x))[:, : x.shape[1]]

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        raise NotImplementedError

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        """Numbers without units that tell groups apart, shape (..., groups, any). The first orders them."""
        return self.expected(values) / np.sqrt(variance)

    # Prediction and simulation, on the host.

    def marginal(self, values: Sites) -> Sites:
        """The parameters of each column on its own, all of shape (..., groups, columns or levels)."""
        return values

    def frozen(self, values: Sites) -> Frozen:
        """The SciPy distribution of each cell, which draws and gives quantiles without compiling."""
        raise NotImplementedError

    def expected(self, values: Sites) -> np.ndarray:
        """The mean of each column, or the probability of each level."""
        return self.frozen(values).mean() if self.location is None else np.asarray(values[self.location])

    def average(self, expected: np.ndarray) -> np.ndarray:
        """The predictive mean, from ``expected`` under each draw."""
        return expected.mean(0)

    def typical(self, expected: np.ndarray) -> np.ndarray:
        """The mean that is shown for a weighted sum of ``expected``."""
        return expected

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        """One valid value for each gap in ``x``, from each row's expectation."""
        return np.round(expected) if self.domain == "count" else self.typical(expected)

    def quantiles(self, values: Sites, weights: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        """Of each column under mixtures of the groups: for each level, from weights (..., groups) to (..., columns)."""
        return [mixture_quantile(self.frozen(self.marginal(values)), weights, level) for level in levels]

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values for the gaps in ``x``, each row from its group."""
        own = {name: value[groups] for name, value in self.marginal(values).items()}
        return self.frozen(own).rvs(size=x.shape, random_state=rng)


@needs_jax
def _score(family: Family[S], statistics: S, values: Sites) -> Sites:
    return jax.grad(lambda own: family.log_likelihood(statistics, own).sum())(values)


@jax.jit
def _scored_cells(density: Density, values: Sites, x: jax.Array) -> jax.Array:
    gaps = jnp.isnan(x)[:, None]
    return jnp.where(gaps, 0, density.log_prob(values, jnp.where(gaps, density.filler, x[:, None])))


@jax.jit
def _scored_rows(density: Density, values: Sites, x: jax.Array) -> Array:
    return add_columns(_scored_cells(density, values, x).mT)
