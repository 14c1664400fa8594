"""New rows under a fitted grouped model: scoring them, filling their gaps and simulating them."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.records import Array, Sites
from pgm.core.tables import Matrix, dense

from ..families.base import Averaged, Posterior, Scorer
from ..families.conditioning import Conditioner
from ..families.multinomial import CountRows, Multinomial
from ..families.regressed import Regressed
from ..model import pin
from .parts import Part


class Fitted(NamedTuple):
    """A part with what is known of its parameters."""

    part: Part
    draws: Sites  # (draw, group, ...), for the columns in use
    posterior: Posterior | None = None
    pinned: Sites | None = None
    total: Array | None = None  # the mean total of a multinomial's counts in each group

    @classmethod
    def of(cls, part: Part, draws: Sites, size: int) -> "Fitted":
        own = part.in_use(draws)
        own |= {name: np.repeat(own[name], size, 1) for name in part.family.common}
        return cls(part, own | {name: np.repeat(own[name][:, None], size, 1) for name in part.family.shared})

    def flat(self, with_total: bool = True) -> Sites:
        """Every draw's groups as groups of their own."""
        values: Sites = {name: value.reshape(-1, *value.shape[2:]) for name, value in self.draws.items()}
        if self.total is None or not with_total:
            return values
        return values | {"total": np.tile(self.total, len(values["probs"]) // len(self.total))[:, None]}

    def predictive(self) -> Scorer:
        """The density of a new row with this part's parameters integrated out."""
        family, n_draws = self.part.family, len(next(iter(self.draws.values())))
        if self.posterior is not None and (closed := self.posterior.predictive()):
            density, values = closed
            pinned = self.pinned if self.pinned and type(density) is type(family) else {}
            used = self.part.used if self.part.has_pins else slice(None)
            return density.scorer({name: pin(own, pinned.get(name))[..., used] for name, own in values.items()})
        if n_draws == 1 or family.is_table:  # linear in its parameters, for one trial
            return family.scorer({name: value.mean(0) for name, value in self.draws.items()})
        return Averaged(family, n_draws).scorer(self.flat())

    def expected(self, size: int) -> np.ndarray:
        """The predictive mean in each group."""
        if self.posterior is None or (exact := self.posterior.expected()) is None:
            by_draw = self.part.family.expected(self.flat())
            return self.part.family.average(by_draw.reshape(-1, size, by_draw.shape[-1]))
        exact = pin(exact, (self.pinned or {}).get("probs"))[..., self.part.used if self.part.has_pins else slice(None)]
        return np.asarray(exact if self.total is None else exact * self.total[:, None])

    def replicate(self, X: Matrix, labels: np.ndarray, rng: np.random.Generator, terms: np.ndarray) -> np.ndarray:
        """Its columns drawn afresh for labels of shape (draws, rows), with the shape (draws, rows, columns).

        A multinomial keeps each row's total, and gives only the columns ``terms``, counted within the part.
        """
        (n_draws, n_rows), family = labels.shape, self.part.family
        draws = np.arange(n_draws)[:, None]
        if not isinstance(family, Multinomial):
            groups = (draws * self.draws[family.parameters[-1]].shape[1] + labels).ravel()
            blank = np.broadcast_to(np.nan, (labels.size, len(self.part.modelled)))
            if self.part.terms:
                blank = np.hstack([blank, np.tile(self.part.wide(X)[:, blank.shape[1] :], (n_draws, 1))])
            return family.simulate(self.flat(), groups, blank, rng).reshape(n_draws, n_rows, -1)
        x, probs = self.part.read(X), self.draws["probs"]
        rows = CountRows.of(x)
        missing = (rows.gaps @ probs.reshape(-1, probs.shape[-1]).T).reshape(n_rows, n_draws, -1)
        observed = 1 - missing[np.arange(n_rows), draws, labels]
        shares = probs[..., terms][draws, labels] * ~np.isnan(dense(x[:, terms])) / observed[..., None]
        shares = np.concatenate([shares, (1 - shares.sum(-1, keepdims=True)).clip(min=0)], -1)
        return rng.multinomial(rows.totals.astype(np.int64), shares / shares.sum(-1, keepdims=True))[..., :-1]


class Population:
    """The distribution of a new row and its group, as a mixture of components.

    Where the posterior is independent between parts, there is a component for each group, with every part's
    parameters integrated out, and ``weights`` has shape (1, groups). Otherwise (``by_draw``) there is one for each
    draw and group. ``blank_row`` holds the values of the ignored columns. If the weights depend on covariates,
    ``membership`` gives their logs for some rows, shape (draws, groups, rows).
    """

    def __init__(
        self,
        fitted: Sequence[Fitted],
        weights: Array,
        n_draws: int,
        blank_row: np.ndarray,
        by_draw: bool,
        membership: Callable[[Matrix], Array] | None = None,
    ) -> None:
        self.membership = membership
        self.fitted, self.weights, self.n_draws = fitted, np.asarray(weights), n_draws
        self.blank_row, self.by_draw, self.size = blank_row, by_draw, weights.shape[1]

    @functools.cached_property
    def scorers(self) -> list[Scorer]:
        return [own.part.family.scorer(own.flat(False)) if self.by_draw else own.predictive() for own in self.fitted]

    @property
    def row_cost(self) -> int:
        return max([self.weights.size, *(scorer.row_cost for scorer in self.scorers)])

    @property
    def sparse_cost(self) -> int:
        """``row_cost``, for a sparse matrix."""
        return max([self.weights.size, *(scorer.row_cost for scorer in self.scorers if not scorer.sparse_width)])

    def log_joint(self, X: Matrix) -> np.ndarray:
        """The log of each component's weight times its density, shape (rows, draws or 1, groups)."""
        terms = [
            np.asarray(scorer.rows(own.part.wide(X))) for own, scorer in zip(self.fitted, self.scorers, strict=True)
        ]
        with np.errstate(divide="ignore", invalid="ignore"):
            own = np.log(self.weights)[..., None] if self.membership is None else np.asarray(self.membership(X))
            log_weights = own.reshape(self.weights.size, -1).T - np.log(len(self.weights))
            return sum(terms or [np.zeros((X.shape[0], 1))], log_weights).reshape(-1, *self.weights.shape)

    def contributions(self, X: Matrix) -> np.ndarray:
        """Each cell's log density in each group, shape (rows, groups, columns). Not for ``by_draw``."""
        cells = np.zeros((X.shape[0], self.size, X.shape[1]))
        for (part, *_), scorer in zip(self.fitted, self.scorers, strict=True):
            cells[..., part.modelled] = scorer.cells(part.read(X))
        return cells

    def best_guess(self, X: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
        """Gaps filled with their conditional mean, or most probable level."""
        shares = responsibilities.reshape(len(X), -1)

        def guess(i: int, x: np.ndarray) -> np.ndarray:
            if isinstance(scorer := self.scorers[i], Conditioner):
                return scorer.guess(x, shares)
            if isinstance(family := self.fitted[i].part.family, Regressed):
                return family.filled(self.fitted[i].flat(), x, shares)
            return family.best_guess(shares @ self._expected[i], x)

        return self._filled(X, guess)

    def draw(self, X: np.ndarray, components: np.ndarray, draws: Array | int, rng: np.random.Generator) -> np.ndarray:
        """Gaps filled at random, each row from its component. ``draws`` picks the parameters unless that does.

        Correlated cells say something about the parameters. So they follow their predictive distribution, unless one
        number picks the parameters of all rows.
        """
        groups = components if self.by_draw else draws * self.size + components

        def drawn(i: int, x: np.ndarray) -> np.ndarray:
            own = self.fitted[i]
            if own.part.family.joint and np.ndim(draws) and isinstance(scorer := self.scorers[i], Conditioner):
                return scorer.draw(x, components, rng)
            return own.part.family.simulate(own.flat(), np.asarray(groups), x, rng)

        return self._filled(X, drawn)

    def profile(self, shares: np.ndarray, levels: tuple[float, float]) -> dict[int, np.ndarray]:
        """For each column in use: its level probabilities, or its mean and two quantiles."""
        found: dict[int, np.ndarray] = {}
        for i, (own, expected) in enumerate(zip(self.fitted, self._expected, strict=True)):
            family, columns = own.part.family, own.part.modelled.tolist()
            mean = family.typical(shares.ravel() @ expected)
            if family.domain == "category":
                found[columns[0]] = mean
            elif family.domain == "binary":
                found |= dict(zip(columns, np.column_stack([1 - mean, mean]), strict=True))
            else:
                found |= dict(zip(columns, np.column_stack([mean, *self._quantiles(i, shares, levels)]), strict=True))
        return found

    @functools.cached_property
    def _expected(self) -> list[np.ndarray]:
        """For each part, shape (components, columns or levels)."""
        return [
            own.part.family.expected(own.flat()) if self.by_draw else own.expected(self.size) for own in self.fitted
        ]

    def _filled(self, X: np.ndarray, values_for: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        filled = np.where(np.isnan(X), self.blank_row, X)
        for i, (part, *_) in enumerate(self.fitted):
            if (gaps := np.isnan(x := dense(part.read(X)))).any():
                filled[:, part.modelled] = np.where(gaps, values_for(i, dense(part.wide(X))), x)
        return filled

    def _quantiles(self, i: int, shares: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        own, labels = self.fitted[i], np.flatnonzero(shares.sum(0))
        if isinstance(scorer := self.scorers[i], Conditioner):
            return scorer.quantiles(shares.ravel(), levels)
        step = max(1, min(self.n_draws // 20, self.n_draws * len(labels) * len(own.part.columns) // 200_000))
        draws, labels = (grid.ravel() for grid in np.meshgrid(np.arange(0, self.n_draws, step), labels))
        weights = np.broadcast_to(shares, (self.n_draws, self.size))[draws, labels]
        values = {name: value[draws * self.size + labels] for name, value in own.flat().items()}
        return own.part.family.quantiles(values, weights / weights.sum(), levels)
