"""What a hidden component or state emits: its density, and its statistics under soft or drawn assignments.

Mixtures, discriminants and hidden Markov models share these. Inside a kernel the rows lie along the last
axis, which is the one that gets vectorised. Densities, sums and updates run under either array library, and
values may have leading axes, as for the chains of a sampler.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from pgm.core.priors import Priors
from pgm.core.records import Array, Record, Sites, namespace

from ..blocks import is_small
from ..either import add_by, logs_of
from ..families.base import Family, Posterior
from ..families.categorical import Categorical, normalized
from ..families.multivariate import WRITTEN_OUT, add_columns
from ..families.poisson import Poisson
from ..families.statistics import Counts, Moments, ratio

NOBODY = 1e-200  # a total weight too small to estimate anything from

Pick = Callable[[Posterior], Sites]  # the mode of a posterior, or a draw from it


class Cells(NamedTuple):
    """Rows as a kernel takes them. The three fields after ``x`` are ``None`` if there are no gaps."""

    x: Array  # (columns, rows), with 0 in the gaps
    observed: Array = None  # (columns, rows)
    pattern: Array = None  # (rows,), each row's position in ``patterns``
    patterns: Array = None  # (patterns, columns)
    expansion: Any = None  # what ``Emission.for_numpy`` has worked out ahead

    @property
    def is_expanded(self) -> bool:
        """Never inside a compiled kernel, which host cells reach when NumPy refuses a matrix."""
        return self.expansion is not None and isinstance(self.x, np.ndarray)

    def seen(self, terms: Array) -> Array:
        """Terms of shape (..., columns, rows), with 0 in the gaps."""
        return terms if self.observed is None else namespace(terms, self.observed).where(self.observed, terms, 0)

    def count(self, shares: Array) -> Array:
        """The weight of the observed cells, shape (..., components, columns)."""
        if self.observed is None:
            return shares.sum(-1, keepdims=True) * np.ones(len(self.x))
        return shares @ self.observed.T.astype(float)


class Emission(Record):
    """The distribution of a row in each component. ``variance`` is each column's, over all training rows."""

    variance: Array

    sites: ClassVar[tuple[str, ...]]  # in the order they are drawn; the last says where a component lies

    @property
    def shared(self) -> tuple[str, ...]:
        """The sites that have no axis for the component."""
        return ()

    def cells(self, X: np.ndarray) -> Cells:
        gaps = np.isnan(X.T)
        if not gaps.any():
            return Cells(np.ascontiguousarray(X.T))
        return Cells(np.ascontiguousarray(np.where(gaps, 0, X.T)), np.ascontiguousarray(~gaps))

    def for_numpy(self, cells: Cells) -> Cells:
        """Cells that stay on the host, and are evaluated there many times."""
        return cells

    def suits_numpy(self, X: np.ndarray, n_densities: int) -> bool:
        """Whether this many densities of each row are too few to be worth compiling for."""
        return is_small(n_densities * X.size)

    def noise(self, cells: Cells, rng: np.random.Generator, n_chains: int) -> np.ndarray | None:
        """What ``sums`` needs to draw the gaps, if they matter."""
        return None

    def log_density(self, values: Sites, cells: Cells) -> Array:
        """Of what is observed in each row, shape (..., components, rows)."""
        raise NotImplementedError

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Array = None) -> tuple[Array, ...]:
        """Sums that add up over blocks of rows, for weighted ``shares`` of shape (..., components, rows).

        Where gaps matter they are averaged over, or drawn if there is ``noise``.
        """
        raise NotImplementedError

    def statistics(self, values: Sites, sums: tuple[Array, ...]) -> Any:
        """The family's statistics, from sums that were taken at these values."""
        raise NotImplementedError

    def update(self, statistics: Any, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        """New values from the conjugate posterior, or ``None`` if there is none. Some site is not fixed."""
        posterior = self.family.posterior(statistics, priors, fixed)
        return None if posterior is None else pick(posterior)

    def mle(self, statistics: Any, fixed: Sites, values: Sites) -> Sites:
        """A component that has no rows keeps its values."""
        raise NotImplementedError

    def collapsed(self, values: Sites) -> np.ndarray:
        """The components whose variance has reached the floor."""
        return np.empty(0, int)

    def start(self, centers: np.ndarray, variance: np.ndarray) -> Sites:
        """Values with these means and variances, each of shape (components, columns)."""
        raise NotImplementedError

    def sample(self, values: Sites, labels: Array, key: Array) -> Array:
        """A row for each label."""
        raise NotImplementedError

    @property
    def family(self) -> Family:
        """The distribution of one column on its own."""
        raise NotImplementedError

    def marginal(self, values: Sites) -> Sites:
        """The parameters of ``family``, shape (..., components, columns or levels)."""
        return {site: values[site] for site in self.sites}

    def position(self, values: Sites) -> np.ndarray:
        """Numbers without units that tell components apart, shape (..., components, any). The first orders them."""
        raise NotImplementedError


class PoissonEmission(Emission):
    sites = ("rate",)

    @property
    def family(self) -> Family:
        return Poisson()

    def log_density(self, values: Sites, cells: Cells) -> Array:
        rate = values["rate"][..., None]
        if namespace(rate, cells.x) is np:  # SciPy's xlogy would take the logarithm anew for every row
            events, gammaln = np.where(cells.x > 0, logs_of(rate), 0) * cells.x, scipy.special.gammaln
        else:
            events, gammaln = jax.scipy.special.xlogy(cells.x, rate), jax.scipy.special.gammaln
        return add_columns(cells.seen(events - rate)) - gammaln(cells.x + 1).sum(0)

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Array = None) -> tuple[Array, ...]:
        return cells.count(shares), shares @ cells.x.T

    def statistics(self, values: Sites, sums: tuple[Array, ...]) -> Moments:
        return Moments(sums[0], ratio(sums[1], sums[0]), 0.0)

    def mle(self, statistics: Moments, fixed: Sites, values: Sites) -> Sites:
        return {"rate": np.where(statistics.count > NOBODY, statistics.mean, values["rate"])}

    def start(self, centers: np.ndarray, variance: np.ndarray) -> Sites:
        return {"rate": centers.clip(min=0) + 0.05 * np.sqrt(variance)}  # EM cannot leave a rate of 0

    def sample(self, values: Sites, labels: Array, key: Array) -> Array:
        return jax.random.poisson(key, jnp.asarray(values["rate"])[labels])

    def position(self, values: Sites) -> np.ndarray:
        return values["rate"] / np.sqrt(self.variance)


class CategoricalEmission(Emission):
    """One column of symbols."""

    n_levels: int

    sites = ("probs",)

    @property
    def family(self) -> Family:
        return Categorical(self.n_levels)

    def log_density(self, values: Sites, cells: Cells) -> Array:
        return cells.seen(
            namespace(cells.x, values["probs"]).take(logs_of(values["probs"]), cells.x[0].astype(int), -1)
        )

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Array = None) -> tuple[Array, ...]:
        return (add_by(cells.seen(shares), cells.x[0].astype(int), self.n_levels),)

    def statistics(self, values: Sites, sums: tuple[Array, ...]) -> Counts:
        return Counts(sums[0])

    def mle(self, statistics: Counts, fixed: Sites, values: Sites) -> Sites:
        return {"probs": frequencies(statistics.counts, values["probs"])}

    def sample(self, values: Sites, labels: Array, key: Array) -> Array:
        return choose(jnp.asarray(values["probs"])[labels].T, jax.random.uniform(key, labels.shape))[:, None]

    def position(self, values: Sites) -> np.ndarray:
        probs = values["probs"]
        return np.concatenate([probs @ np.linspace(0, 1, self.n_levels)[:, None], probs], -1)


def frequencies(counts: Array, otherwise: Array) -> Array:
    """Each row of counts as probabilities, or the row of ``otherwise`` if it has none."""
    return np.where(counts.sum(-1, keepdims=True) > NOBODY, normalized(counts), otherwise)


def choose(weights: Array, uniform: Array) -> Array:
    """The position on the first axis that uniform numbers pick. A weight of 0 is never picked."""
    if len(weights) > WRITTEN_OUT:
        cumulative = weights.cumsum(0)
        return ((cumulative > uniform * cumulative[-1]) & (weights > 0)).argmax(0)
    running = [weights[0]]
    for weight in weights[1:]:
        running.append(running[-1] + weight)
    point = uniform * running[-1]
    if namespace(point) is np:
        return functools.reduce(np.add, [(total <= point).view(np.int8) for total in running])
    return sum((total <= point).astype(int) for total in running)


def indicators(labels: Array, size: int, weight: Array) -> Array:
    """Shares (..., components, rows) that give each row's weight to its label."""
    return (labels[..., None, :] == np.arange(size, dtype=labels.dtype)[:, None]) * weight
