"""What a hidden Markov model expects after a sequence ends."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm.core.memory import check_fits
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.inference import Data, Fitted, Part, normalized

from .hmm_states import fields, some_draws
from .sequences import Sequences
from .states import States

_QUANTILE_DRAWS = 500  # an interval mixes this many exact distributions, so more would move it little
_COLUMNS = ["mean", "low", "high"]


class Outlook(NamedTuple):
    """The steps after one sequence. ``current`` has its last step's state probabilities, shape (draws, states)."""

    model: States
    draws: Sites
    current: np.ndarray
    n_steps: int

    def states(self) -> np.ndarray:
        """Shape (steps, draws, states)."""
        check_fits(2 * self.n_steps * self.current.size, f"{self.n_steps} steps", "Ask for fewer.")
        ahead, current = np.empty((self.n_steps, *self.current.shape)), self.current
        for step in range(self.n_steps):
            ahead[step] = current = np.einsum("si,sij->sj", current, self.draws["transition"])
        return ahead

    def state_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.states().mean(1), self._index, pd.RangeIndex(self.model.size, name="state"))

    def table(self, schema: Schema, levels: tuple[float, float]) -> pd.DataFrame:
        """A row for each step and column, or level. The symbols of a lone categorical column stand side by side."""
        ahead, model = self.states(), self.model
        found: dict[int, dict[Hashable, np.ndarray]] = {}
        for part in model.parts:
            found |= {j: {schema.names[j]: np.full((self.n_steps, 3), model.constants[j])} for j in part.columns}
            if part.is_idle:
                continue
            mean, *ends = self._of_part(part, ahead, levels)
            if part.family.domain != "category":
                found |= {j: {schema.names[j]: np.dstack([mean, *ends])[:, i]} for i, j in enumerate(part.modelled)}
                continue
            (j,) = part.columns
            if len(model.parts) == 1:
                return pd.DataFrame(mean, self._index, list(schema.levels[j]))
            rows = np.pad(mean.T[..., None], ((0, 0), (0, 0), (0, 2)), constant_values=np.nan)
            found[j] = {f"{schema.names[j]}[{level}]": own for level, own in zip(schema.levels[j], rows, strict=True)}
        features = {name: own for j in sorted(found) for name, own in found[j].items()}
        index = pd.MultiIndex.from_product([self._index, pd.Index(list(features))], names=["step", "feature"])
        table = np.stack(list(features.values()), 1).reshape(-1, 3)
        return pd.DataFrame(table, index if len(features) > 1 else self._index, _COLUMNS)

    @property
    def _index(self) -> pd.Index:
        return pd.RangeIndex(1, self.n_steps + 1, name="step")

    def _of_part(self, part: Part, ahead: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        """The mean of each column and two quantiles, or each level's probability; each with a row for each step."""
        family, size, n_draws = part.family, self.model.size, len(self.current)
        values = Fitted.of(part, self.draws, size).flat()
        mean = family.typical(ahead.reshape(self.n_steps, -1) @ family.expected(values) / n_draws)
        if family.domain == "category":
            return [mean]
        every = slice(None, None, -(-n_draws // _QUANTILE_DRAWS))
        weights = np.asarray(normalized(ahead[:, every].reshape(self.n_steps, -1)))
        return [mean, *family.quantiles(Fitted.of(part, some_draws(self.draws, every), size).flat(), weights, levels)]


def outlooks(model: States, draws: Sites, data: Data, n_steps: int) -> list[Outlook]:
    """One for each sequence."""
    last = np.roll(data.y[:, 0] == 1, -1)
    current = np.concatenate([some[:, last] for some in fields(model, draws, data, "filtered")])
    return [Outlook(model, draws, own, n_steps) for own in current.swapaxes(0, 1)]


def joined(tables: list[pd.DataFrame], names: pd.Index) -> pd.DataFrame:
    return tables[0] if len(tables) == 1 else pd.concat(tables, keys=names.to_flat_index(), names=["sequence"])


def dated(tables: list[pd.DataFrame], sequences: Sequences) -> list[pd.DataFrame]:
    """With a column ``date``, if every sequence has regular ones in its index."""
    index, found = sequences.table.index, []
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    dates = next((own for own in reversed(levels) if isinstance(own, pd.DatetimeIndex | pd.PeriodIndex)), None)
    for table, span in zip(tables, sequences.spans, strict=True):
        if dates is None or "date" in table.columns or (stride := _stride(dates[span])) is None:
            return tables
        steps = table.index.get_level_values("step")
        coming = pd.Index([dates[span][-1] + step * stride for step in range(1, steps[-1] + 1)])
        found.append(table.assign(date=coming[steps - 1]))
    return found


def _stride(dates: pd.DatetimeIndex | pd.PeriodIndex) -> pd.offsets.BaseOffset | None:
    """From each date to the next, if that is always the same and leads forward."""
    if dates.hasnans or not (dates.is_monotonic_increasing and dates.is_unique):
        return None
    if isinstance(dates, pd.PeriodIndex):
        strides = np.unique(np.diff(dates.asi8)) if len(dates) > 1 else [dates.freq.n]
        return int(strides[0]) * dates.freq.base if len(strides) == 1 else None
    return dates.freq or pd.DatetimeIndex(dates, freq="infer").freq
