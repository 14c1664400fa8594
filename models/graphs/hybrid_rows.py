"""The questions that a network with Gaussian nodes answers about each row of a table."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.tables import Table
from pgm.inference import HybridSets

from ..shared.fitted import Fit
from .hybrid_definition import HybridDefinition
from .node_states import encode_nodes, flat_index, node_at, state_index, with_gaps_filled
from .row_queries import IMPUTING_DRAWS, likeliest, possible

if TYPE_CHECKING:
    import xarray


class HybridRowQuestions:
    """The column of the ``target``, if there is one, is not read."""

    def __init__(self, fit: Fit[HybridDefinition], table: Table, *target: Hashable) -> None:
        self.fit, self.table, self.schema, self.sets = (
            fit,
            table,
            fit.encoding.schema,
            fit.model.sets(fit.result.flat()),
        )
        self.keep = tuple(node_at(self.schema, node) for node in target)
        self.X = encode_nodes(self.schema, table, *self.keep)

    def best(self) -> np.ndarray:
        if self.keep[0] not in self.schema.levels:
            return self._expected(self.sets, self.X, self.keep[0])[:, 0]
        return likeliest(self.probabilities())

    def probabilities(self) -> pd.DataFrame:
        if self.keep[0] not in self.schema.levels:
            template = "Node {column!r} is Gaussian, and has no states. predict gives its mean."
            raise InputError(template, cause="Gaussian node", column=self.schema.names[self.keep[0]])
        return pd.DataFrame(
            self._expected(self.sets, self.X, self.keep[0]), self.table.index, state_index(self.schema, self.keep)
        )

    def interval(self, levels: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        ends = self._by_row(self.sets, self.X, self.keep[0], True, lambda own: np.nanquantile(own, levels, 0))
        possible(self.table, ends[0].T)
        low, high = ends if self.keep[0] in self.schema.levels else ends[..., 0]
        return low, high

    def draws(self) -> "xarray.DataArray":
        import xarray

        states = self.schema.levels.get(self.keep[0])
        check_fits(3 * len(states or "x") * len(self.X) * self.sets.n_draws, "These draws", "Use predict_interval.")
        found = self._by_row(self.sets, self.X, self.keep[0], True, np.asarray)
        possible(self.table, np.fmax.reduce(found, 0).T)
        coords = {"row": flat_index(self.table.index)} | ({"state": flat_index(states)} if states else {})
        return xarray.DataArray(
            found.reshape(*self.fit.result.shape, *map(len, coords.values())), coords, ("chain", "draw", *coords)
        )

    def log_probabilities(self) -> np.ndarray:
        found = np.empty(len(self.X))
        for block in self.sets.weighed(self.X):
            found[block.rows] = special.logsumexp(block.log_totals, 0) - np.log(self.sets.n_draws)
        return found

    def filled(self) -> pd.DataFrame | np.ndarray:
        sets, best, gaps = self.sets.thinned(IMPUTING_DRAWS), self.X.copy(), np.isnan(self.X)
        possible(self.table, np.where(sets.log_likelihoods(self.X).max(0, keepdims=True) > -np.inf, 0, np.nan))
        for j in np.flatnonzero(gaps.any(0)).tolist():
            best[gaps[:, j], j] = self._guess(sets, self.X[gaps[:, j]], j)
        # The likeliest states of two gaps may rule each other out. Each gap of such a row then follows the last.
        if len(several := np.flatnonzero(gaps[:, list(self.schema.levels)].sum(1) > 1)):
            clash = several[sets.log_likelihoods(best[several]).max(0) == -np.inf]
            best[clash] = self.X[clash]
            for j in sorted(np.flatnonzero(gaps[clash].any(0)).tolist(), key=lambda j: j not in self.schema.levels):
                rows = clash[gaps[clash, j]]
                best[rows, j] = self._guess(sets, best[rows], j)
        return with_gaps_filled(self.schema, self.table, gaps.T, best.T)

    def filled_at_random(self, count: int, rng: np.random.Generator) -> list[pd.DataFrame | np.ndarray]:
        sets = self.sets.some(rng.permutation(self.sets.n_draws)[:IMPUTING_DRAWS])
        check_fits(2 * count * self.X.size, f"{count} tables", "Ask for fewer at a time.")
        tables = sets.filled(self.X, rng.gumbel(size=(count, sets.n_draws)), rng)
        return [
            with_gaps_filled(self.schema, self.table, np.isnan(self.X.T), possible(self.table, own.T)) for own in tables
        ]

    def _guess(self, sets: HybridSets, X: np.ndarray, node: int) -> np.ndarray:
        found = self._by_row(sets, X, node, False, np.asarray)[0]
        return found.argmax(1) if node in self.schema.levels else found[:, 0]

    def _expected(self, sets: HybridSets, X: np.ndarray, node: int) -> np.ndarray:
        return possible(self.table, self._by_row(sets, X, node, False, np.asarray)[0].T).T

    def _by_row(
        self, sets: HybridSets, X: np.ndarray, node: int, by_draw: bool, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """``reduce`` of a node's mean or probabilities, which have the shape (draws or 1, rows, 1 or states)."""
        size, joined = sets.graph.sizes[node], None
        for block in sets.weighed(X, (node,)):
            part = reduce(block.average(block.mean[:1] == np.arange(size) if size else block.mean, by_draw))
            joined = np.empty((len(part), len(X), part.shape[2])) if joined is None else joined
            joined[:, block.rows] = part
        assert joined is not None
        return joined
