"""The questions that a network or a field answers about each row of a table."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pgm.core.errors import InputError
from pgm.core.memory import check_fits
from pgm.core.tables import Table
from pgm.inference import GAP, shares_of

from ..shared.fitted import Fit
from .definition import GraphDefinition
from .node_states import encode_table, flat_index, node_at, state_index, with_gaps_filled

if TYPE_CHECKING:
    import xarray

IMPUTING_DRAWS = 256


class RowQuestions:
    """The column of the ``target``, if there is one, is not read."""

    def __init__(self, fit: Fit[GraphDefinition], table: Table, *target: Hashable) -> None:
        self.fit, self.table, self.schema = fit, table, fit.encoding.schema
        self.keep = tuple(node_at(self.schema, node) for node in target)
        self.codes = encode_table(self.schema, table, *self.keep)

    def best(self) -> np.ndarray:
        return likeliest(self.probabilities())

    def probabilities(self) -> pd.DataFrame:
        probs = possible(self.table, shares_of(self.fit.model.predictive(self.fit).log_joint(self.codes, self.keep)))
        return pd.DataFrame(probs.T, index=self.table.index, columns=state_index(self.schema, self.keep))

    def interval(self, levels: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        def ends(logs: np.ndarray) -> np.ndarray:
            probs = shares_of(logs)
            found, partly = np.quantile(probs, levels, axis=-1), np.isnan(probs).any(-1) & ~np.isnan(probs).all(-1)
            if partly.any():  # a draw of a very small probability can be 0
                found[:, partly] = np.nanquantile(probs[partly], levels, axis=-1)
            return found

        low, high = self.fit.model.sets(self.fit.result.flat()).each_row(ends, self.codes, self.keep)
        return possible(self.table, low).T, high.T

    def draws(self) -> "xarray.DataArray":
        import xarray

        result, states = self.fit.result, self.schema.levels[self.keep[0]]
        check_fits(3 * len(states) * len(self.table) * result.n_draws, "These draws", "Use predict_interval.")
        probs = shares_of(self.fit.model.sets(result.flat()).by_set(self.codes, self.keep))
        possible(self.table, np.fmax.reduce(probs, -1))
        coords = {"row": flat_index(self.table.index), "state": flat_index(states)}
        return xarray.DataArray(probs.T.reshape(*result.shape, -1, len(states)), coords, ("chain", "draw", *coords))

    def log_probabilities(self) -> np.ndarray:
        sets = self.fit.model.predictive(self.fit)
        return (sets if len(sets.logs) > 1 else sets.normalized()).log_joint(self.codes)

    def filled(self) -> pd.DataFrame | np.ndarray:
        sets = self.fit.model.predictive(self.fit)
        log_mass, probs = sets.marginals(self.codes)
        possible(self.table, np.where(log_mass > -np.inf, 0, np.nan)[None])
        best = probs.argmax(1)
        for row in np.flatnonzero(sets.log_joint(best) == -np.inf):
            best[:, row] = sets.most_probable(self.codes[:, [row]])[1]
        return with_gaps_filled(self.schema, self.table, self.codes == GAP, best)

    def filled_at_random(self, count: int, rng: np.random.Generator) -> list[pd.DataFrame | np.ndarray]:
        chosen = rng.permutation(self.fit.result.n_draws)[:IMPUTING_DRAWS]
        sets = self.fit.model.sets({site: value[chosen] for site, value in self.fit.result.flat().items()})
        sets = sets.normalized() if len(chosen) > 1 else sets
        # Each row picks a draw by how well it explains the row. Sharing the noise makes the rows of one table
        # pick alike, so that the tables differ by the uncertainty of the parameters too.
        noise = rng.gumbel(size=(count, len(chosen)))

        def pick(logs: np.ndarray) -> np.ndarray:
            return np.where(logs.max(-1) > -np.inf, [(logs + own).argmax(-1) for own in noise], np.nan)

        picks = possible(self.table, sets.each_row(pick, self.codes)).astype(int)
        return [
            with_gaps_filled(self.schema, self.table, self.codes == GAP, sets.draw(self.codes, p, rng)) for p in picks
        ]


def possible(table: Table, found: np.ndarray) -> np.ndarray:
    """An array with the rows on its last axis, unless NaN marks one as impossible."""
    if (impossible := np.isnan(found[0])).any():
        raise InputError(
            "The evidence in {row} has probability 0 under the model{others}. score_samples is minus infinity for "
            "such rows.",
            cause="impossible row",
            row=table.row_name(int(impossible.argmax())),
            others=f", as does that of {impossible.sum() - 1:,} more" if impossible.sum() > 1 else "",
        )
    return found


def likeliest(probs: pd.DataFrame) -> np.ndarray:
    return probs.columns.to_numpy()[probs.to_numpy().argmax(1)]
