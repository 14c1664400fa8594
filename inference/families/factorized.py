"""Rows whose columns are independent within a class: scoring them, filling gaps and simulating."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from pgm.core.records import Array, Record, Sites
from pgm.core.tables import Matrix, dense

from ..model import pin
from .base import Averaged, Family, Posterior, Scorer
from .multinomial import CountRows, Multinomial
from .roots import mixture_quantile


class Part(Record):
    """Some columns of a table and the family that models them.

    Attributes
    ----------
    columns : ndarray of int
        Their positions in the table.
    sites : tuple of str
        The site of each of the family's parameters.
    ignored : tuple of int
        Which of these columns, counted within the part, stay out of the likelihood.
    constants : ndarray
        The one value of each ignored column, or NaN if it had none.
    """

    family: Family
    columns: np.ndarray
    sites: tuple[str, ...]
    ignored: tuple[int, ...]
    constants: np.ndarray

    @property
    def used(self) -> Any:
        return np.delete(np.arange(len(self.columns)), self.ignored) if self.ignored else slice(None)

    @property
    def is_idle(self) -> bool:
        return len(self.ignored) == len(self.columns)

    def own(self, by_site: dict[str, Any]) -> dict[str, Any]:
        """This part's entries of a dict keyed by site, keyed by parameter."""
        return {name: by_site[site] for name, site in self._pairs() if site in by_site}

    def by_site(self, own: dict[str, Any]) -> dict[str, Any]:
        return {site: own[name] for name, site in self._pairs() if name in own}

    def in_use(self, values: Sites) -> Sites:
        """Parameters without the ignored columns."""
        return {name: value[..., self.used] for name, value in values.items()}

    def read(self, X: Matrix) -> Matrix:
        columns = self.columns[self.used]
        return X if len(columns) == X.shape[1] else X[:, columns]

    def collect(self, X: Matrix, groups: np.ndarray, weight: np.ndarray, n_groups: int) -> Any:
        """The family's statistics of these columns."""
        return self.family.collect(lambda rows: self.read(X[rows]), groups, weight, n_groups)

    def log_likelihood(self, statistics: Any, by_site: Sites) -> Array:
        """Of the rows behind statistics of all these columns, less their ``log_base``."""
        if self.is_idle:
            return 0.0
        if self.ignored:  # a family may have several features for each column
            used = ~np.isin(np.arange(len(self.columns)), self.ignored)
            statistics = jax.tree.map(lambda a: a[:, np.resize(used, a.shape[1])] if a.ndim > 1 else a, statistics)
        return self.family.log_likelihood(statistics, self.in_use(self.own(by_site))).sum()

    def _pairs(self) -> Iterator[tuple[str, str]]:
        return zip(self.family.parameters, self.sites, strict=True)


class Block(NamedTuple):
    """A part with what is known of its parameters."""

    part: Part
    draws: Sites  # (draw, class, ...), without ignored columns
    posterior: Posterior | None = None
    pinned: Sites | None = None
    total: np.ndarray | None = None  # the mean total of a multinomial's counts in each class

    def at(self, draw: Any, label: Any) -> Sites:
        values = {name: value[draw, label] for name, value in self.draws.items()}
        return values if self.total is None else values | {"total": self.total[label, None]}

    def as_groups(self) -> Sites:
        """Every draw's classes as groups of their own."""
        return {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}

    def predictive(self) -> Scorer:
        """The density of a new row with this block's parameters integrated out."""
        family, n_draws = self.part.family, len(next(iter(self.draws.values())))
        if self.posterior is not None and (closed := self.posterior.predictive()):
            density, values = closed
            pinned = self.pinned if self.pinned and density is family else {}
            return density.scorer(self.part.in_use({name: pin(v, pinned.get(name)) for name, v in values.items()}))
        if n_draws == 1 or family.parameters == ("probs",):  # linear in its parameters, for one trial
            return family.scorer({name: value.mean(0) for name, value in self.draws.items()})
        return Averaged(family, n_draws).scorer(self.as_groups())

    def expected(self) -> np.ndarray:
        """The predictive mean in each class."""
        exact = None if self.posterior is None else self.posterior.expected()
        if exact is None:
            return self.part.family.average(self.part.family.expected(self.at(slice(None), slice(None))))
        exact = pin(exact, (self.pinned or {}).get("probs"))[..., self.part.used]
        return exact if self.total is None else exact * self.total[:, None]


class Population:
    """The distribution of a new row and its class, as a mixture of components.

    Where the posterior is independent between columns, there is a component for each class, with every
    column's parameters integrated out. Otherwise (``by_draw``) there is one for each draw and class.
    """

    def __init__(
        self, blocks: Sequence[Block], class_prob: np.ndarray, n_draws: int, blank_row: np.ndarray, by_draw: bool
    ) -> None:
        """``class_prob`` has shape (draws, classes) if ``by_draw``, and (1, classes) if not."""
        self.blocks, self.class_prob, self.n_draws = blocks, class_prob, n_draws
        self.blank_row, self.by_draw = blank_row, by_draw
        with np.errstate(divide="ignore"):
            self._log_weight = np.log(class_prob / len(class_prob))

    @functools.cached_property
    def scorers(self) -> list[Scorer]:
        if self.by_draw:
            return [block.part.family.scorer(block.as_groups()) for block in self.blocks]
        return [block.predictive() for block in self.blocks]

    @property
    def row_cost(self) -> int:
        return max([self.class_prob.size, *(scorer.row_cost for scorer in self.scorers)])

    def log_joint(self, X: Matrix) -> Array:
        """The log of each component's weight times its density, shape (rows, draws or 1, classes)."""
        terms = [scorer.rows(block.part.read(X)) for block, scorer in zip(self.blocks, self.scorers, strict=True)]
        terms = [np.asarray(term) for term in terms] or [np.zeros((X.shape[0], self.class_prob.size))]
        with np.errstate(invalid="ignore"):
            return sum(terms, self._log_weight.ravel()).reshape(-1, *self._log_weight.shape)

    def contributions(self, X: Matrix) -> np.ndarray:
        """Each cell's log density in each class, shape (rows, classes, columns). Not for ``by_draw``."""
        cells = np.zeros((X.shape[0], self.class_prob.shape[1], X.shape[1]))
        for (part, *_), scorer in zip(self.blocks, self.scorers, strict=True):
            cells[..., part.columns[part.used]] = scorer.cells(part.read(X))
        return cells

    def best_guess(self, X: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
        """Gaps filled with their conditional mean, or most probable level."""
        shares = responsibilities.reshape(len(X), -1)
        return self._filled(X, lambda i, x: self.blocks[i].part.family.best_guess(shares @ self._expected[i], x))

    def draw(self, X: np.ndarray, components: np.ndarray, draws: Any, rng: np.random.Generator) -> np.ndarray:
        """Gaps filled at random, each row from its component. ``draws`` picks the parameters unless it does."""
        own_draws, labels = np.divmod(components, self.class_prob.shape[1])
        draws = own_draws if self.by_draw else draws
        return self._filled(
            X, lambda i, x: self.blocks[i].part.family.simulate(self.blocks[i].at(draws, labels), x, rng)
        )

    def profile(self, shares: np.ndarray, levels: tuple[float, float]) -> dict[int, Any]:
        """For each column in use: its level probabilities, or its mean and two quantiles."""
        found: dict[int, Any] = {}
        for block, expected in zip(self.blocks, self._expected, strict=True):
            columns, mean = block.part.columns[block.part.used].tolist(), shares.ravel() @ expected
            if block.part.family.domain == "category":
                found[columns[0]] = mean
            elif block.part.family.domain == "binary":
                found |= dict(zip(columns, np.column_stack([1 - mean, mean]), strict=True))
            else:
                ends = [self._quantile(block, shares, level) for level in levels]
                found |= dict(zip(columns, np.column_stack([mean, *ends]), strict=True))
        return found

    @functools.cached_property
    def _expected(self) -> list[np.ndarray]:
        """For each block, shape (components, columns or levels)."""
        if not self.by_draw:
            return [block.expected() for block in self.blocks]
        every = [block.part.family.expected(block.at(slice(None), slice(None))) for block in self.blocks]
        return [expected.reshape(self.class_prob.size, -1) for expected in every]

    def _filled(self, X: np.ndarray, values_for: Any) -> np.ndarray:
        filled = np.where(np.isnan(X), self.blank_row, X)
        for i, (part, *_) in enumerate(self.blocks):
            x = part.read(X)
            if (gaps := np.isnan(x)).any():
                filled[:, part.columns[part.used]] = np.where(gaps, values_for(i, x), x)
        return filled

    def _quantile(self, block: Block, shares: np.ndarray, level: float) -> np.ndarray:
        labels = np.flatnonzero(shares.sum(0))
        step = max(1, min(self.n_draws // 20, self.n_draws * len(labels) * len(block.part.columns) // 200_000))
        draws, labels = (grid.ravel() for grid in np.meshgrid(np.arange(0, self.n_draws, step), labels))
        weights = np.broadcast_to(shares, (self.n_draws, shares.shape[1]))[draws, labels]
        return mixture_quantile(block.part.family.frozen(block.at(draws, labels)), weights / weights.sum(), level)


def replicate(block: Block, X: Matrix, labels: np.ndarray, rng: np.random.Generator, terms: np.ndarray) -> np.ndarray:
    """The block's columns drawn afresh for labels of shape (draws, rows).

    A multinomial keeps each row's total, and gives only the columns ``terms``, counted within the block.
    """
    n_draws, n_rows = labels.shape
    draws, family = np.arange(n_draws)[:, None], block.part.family
    if not isinstance(family, Multinomial):
        values = {name: value.reshape(labels.size, -1) for name, value in block.at(draws, labels).items()}
        blank = np.broadcast_to(np.nan, (labels.size, len(block.part.columns) - len(block.part.ignored)))
        return family.simulate(values, blank, rng).reshape(n_draws, n_rows, -1)
    x, probs = block.part.read(X), block.draws["probs"]
    rows = CountRows.of(x)
    missing = (rows.gaps @ probs.reshape(-1, probs.shape[-1]).T).reshape(n_rows, n_draws, -1)
    observed = 1 - missing[np.arange(n_rows), draws, labels]
    shares = probs[..., terms][draws, labels] * ~np.isnan(dense(x[:, terms])) / observed[..., None]
    shares = np.concatenate([shares, (1 - shares.sum(-1, keepdims=True)).clip(min=0)], -1)
    return rng.multinomial(rows.totals.astype(np.int64), shares / shares.sum(-1, keepdims=True))[..., :-1]
