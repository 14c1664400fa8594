"""What a family of distributions offers to the models built on it.

Parameters are a dict keyed by the family's own parameter names, each of shape (groups, columns), or
(groups, levels) for probability tables. Data are float64 with NaN for gaps.
"""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.beliefs import Belief
from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites
from pgm.core.tables import Matrix, dense

from .statistics import Reader, collect_moments


class Density(Record):
    """Something that scores rows under each group: a family, or its posterior predictive."""

    filler: ClassVar[float] = 1.0  # a valid value that stands in for a gap, so that gradients stay finite

    def distribution(self, values: Sites) -> Any:
        """The NumPyro distribution of each cell."""
        raise NotImplementedError

    def cells(self, values: Sites, x: Array) -> Array:
        """The log density of each cell, shape (rows, groups, columns). A gap gives 0."""
        gaps = jnp.isnan(x)[:, None]
        return jnp.where(gaps, 0, self.log_prob(values, jnp.where(gaps, self.filler, x[:, None])))

    def log_prob(self, values: Sites, x: Array) -> Array:
        return self.distribution(values).log_prob(x)

    def log_density(self, values: Sites, x: Array) -> Array:
        """The log density of what is observed in each row, shape (rows, groups)."""
        return self.cells(values, x).sum(-1)

    def scorer(self, values: Sites) -> "Scorer":
        return Scorer(self, values)


class Scorer:
    """A density at given parameters, ready for block after block of rows."""

    def __init__(self, density: Density, values: Sites, cost: int | None = None) -> None:
        self.density, self._values = density, values
        self.cell_cost = max(value.size for value in values.values())
        self.row_cost = cost or self.cell_cost  # working values for each row

    @functools.cached_property
    def values(self) -> Sites:
        return jax.device_put(self._values)

    def rows(self, x: Array) -> Array:
        return _log_density(self.density, self.values, dense(x))

    def cells(self, x: Array) -> Array:
        return _cells(self.density, self.values, dense(x))


class Averaged(Density):
    """Each cell's density averaged over draws, for a posterior that is independent between columns.

    The parameters have ``n_draws`` times as many groups, draw after draw.
    """

    family: Density
    n_draws: int

    def cells(self, values: Sites, x: Array) -> Array:
        cells = self.family.cells(values, x).reshape(len(x), self.n_draws, -1, x.shape[1])
        return jax.nn.logsumexp(cells, 1) - np.log(self.n_draws)


class Posterior(Record):
    """A conjugate posterior. With statistics of no rows, it is the prior."""

    def mode(self) -> Sites:
        raise NotImplementedError

    def draw(self, rng: Any, shape: tuple[int, ...]) -> Sites:
        """Exact draws. ``rng`` has the ``standard_*`` methods of a NumPy generator."""
        raise NotImplementedError

    def move(self, rng: np.random.Generator, current: Sites) -> Sites:
        """A step of a Markov chain that keeps this distribution, for when exact draws are dear."""
        return self.draw(rng, ())

    def predictive(self) -> tuple[Density, Sites] | None:
        """The density of a new row, if it has a closed form."""
        return None

    def expected(self) -> Array | None:
        """The predictive mean of each column or level, if it has a closed form."""
        return None


class Family(Density):
    """A distribution for some columns, with its statistics, priors and estimates."""

    name: ClassVar[str]
    domain: ClassVar[str]  # the schema's name for the values it allows
    parameters: ClassVar[tuple[str, ...]]  # in the order they are drawn
    belief: ClassVar[type[Belief]]
    continuous: ClassVar[bool] = False  # whether a likelihood is unbounded without variance

    def site(self, parameter: str) -> str:
        return f"{self.name}_{parameter}"

    def collect(self, read: Reader, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Any:
        """Sufficient statistics of rows whose groups are known."""
        return collect_moments(lambda rows: self.features(dense(read(rows))), groups, weight, n_groups)

    def features(self, x: np.ndarray) -> np.ndarray:
        """The columns whose moments are the statistics."""
        return x

    def log_likelihood(self, statistics: Any, values: Sites) -> Array:
        """For each group and column, that of the rows behind the statistics, less their ``log_base``."""
        raise NotImplementedError

    def log_base(self, x: Matrix) -> Array:
        """The part of each row's log density that no parameter changes."""
        return 0.0

    def moments(self, statistics: Any) -> Any:
        """The ``Moments`` of the columns, on the scale on which the family measures spread."""
        return statistics

    def default_hyperparameters(self, statistics: Any, overall: Any) -> Sites:
        """A weak prior, scaled to the statistics of the groups and of all rows."""
        raise NotImplementedError

    def believed(self, belief: Any) -> dict[str, float]:
        """The hyperparameters of one cell that a range stands for."""
        raise NotImplementedError

    def priors(self, hyperparameters: Sites) -> Priors:
        raise NotImplementedError

    def posterior(self, statistics: Any, priors: Priors, fixed: Sites) -> Posterior | None:
        """The conjugate update, or ``None`` if these priors have none. Some parameter is not fixed."""
        raise NotImplementedError

    def mle(self, statistics: Any, fixed: Sites) -> Sites | None:
        """The estimate, or ``None`` if it has no closed form with these parameters fixed."""
        raise NotImplementedError

    def expected(self, values: Sites) -> Array:
        """The mean of each column, or the probability of each level."""
        return self.frozen(values).mean()

    def average(self, expected: np.ndarray) -> np.ndarray:
        """The predictive mean, from ``expected`` under each draw."""
        return expected.mean(0)

    def frozen(self, values: Sites) -> Any:
        """The SciPy distribution of each cell, which draws and gives quantiles without compiling."""
        raise NotImplementedError

    def simulate(self, values: Sites, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values for the gaps in ``x``, under parameters that have a row for each of its rows."""
        return self.frozen(values).rvs(size=x.shape, random_state=rng)

    def best_guess(self, expected: np.ndarray, x: np.ndarray) -> np.ndarray:
        """One valid value for each gap in ``x``, from each row's expectation."""
        return expected


@jax.jit
def _log_density(density: Density, values: Sites, x: jax.Array) -> jax.Array:
    return density.log_density(values, x)


@jax.jit
def _cells(density: Density, values: Sites, x: jax.Array) -> jax.Array:
    return density.cells(values, x)
