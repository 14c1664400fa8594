"""What a hidden Markov model expects after a sequence ends."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing
from pgm.core.formula import FormulaDesign
from pgm.core.memory import check_fits
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.wording import Message
from pgm.inference import Data, Family, Fitted, Gaussian, Marks, Part, Regressed, draw_levels, normalized

from ..shared.fitted import Fit
from .hmm_states import fields
from .lags import Autoregression
from .sequences import Sequences, read_future
from .states import States

_QUANTILE_DRAWS = 500  # an interval mixes this many exact distributions, so more would move it little
_PATHS = 40_000  # which put the ends of a 90% interval within about 0.01 standard deviations
_KNOWN_FUTURE = Message("Every coming value of a predictor or covariate must be in {@future}.")
_COLUMNS = ["mean", "low", "high"]


class Outlook(NamedTuple):
    """The steps after one sequence.

    ``current`` has its last step's state probabilities, shape (draws, states). ``X`` holds that step and then the
    coming ones, with gaps for whatever is not known of them.
    """

    model: States
    draws: Sites
    current: np.ndarray
    X: np.ndarray

    @property
    def n_steps(self) -> int:
        return len(self.X) - 1

    def moves(self) -> Iterator[np.ndarray]:
        """The transitions into each coming step, shape (draws, states, states)."""
        chain = self.model.chain
        for row in self.X[:-1, None]:
            moves = np.asarray(chain.transition(self.draws, chain.marked(Marks(np.ones(1)), row)))
            yield moves[..., 0] if chain.logit else moves

    def states(self) -> np.ndarray:
        """Shape (steps, draws, states)."""
        return np.stack(list(itertools.accumulate(self.moves(), _moved, initial=self.current))[1:])

    def state_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.states().mean(1), self._index, pd.RangeIndex(self.model.size, name="state"))

    def table(self, schema: Schema, levels: tuple[float, float]) -> pd.DataFrame:
        """A row for each step and column, or level. The symbols of a lone categorical column stand side by side."""
        ahead, model = self.states(), self.model
        constant = np.flatnonzero(~np.isnan(model.constants[: len(schema.names)]))  # their whole family may be gone
        columns = np.concatenate([constant, *(part.columns for part in model.parts)]).tolist()
        found = {j: {schema.names[j]: np.full((self.n_steps, 3), model.constants[j])} for j in columns}
        for part in model.parts:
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
        family, values = part.family, Fitted.of(part, self.draws, self.model.size).draws
        if not (isinstance(family, Regressed) and part.terms):
            return _mixed(family.plain, values, ahead, levels)
        inputs = np.nan_to_num(self.X[1:, np.asarray(part.predictors)[part.used]])
        by_step = (family.at(values, own) for own in inputs)
        autoregression = Autoregression.of(self.model)
        if autoregression is None or autoregression.part is not part:
            found = [_mixed(family.base, own, now[None], levels) for own, now in zip(by_step, ahead, strict=True)]
            return [np.concatenate(own) for own in zip(*found, strict=True)]
        shocks, coef = [family.base.marginal(own) for own in by_step], autoregression.coef(self.draws)
        ends = self._simulated(shocks, coef, levels)
        ends[:, :1] = _mixed(Gaussian(), shocks[0], ahead[:1], levels)[1:]  # the first step's lags are known
        return [self._lagged_means(shocks, coef, ahead), *ends]

    def _lagged_means(self, shocks: list[Sites], coef: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        """Exact. ``shocks`` are the steps' parameters with the lags that lie ahead at 0.

        The recursion carries the expected product of each such lag with the indicator of the state.
        """
        carried, means = np.zeros(coef.shape), []
        for shock, moves, shares in zip(shocks, self.moves(), ahead, strict=True):
            carried = _moved(carried, moves)
            own = shares[..., None] * shock["mean"] + (coef * carried).sum(-1)
            carried = np.concatenate([own[..., None], carried[..., :-1]], -1)
            means.append(own.sum(1).mean(0))
        return np.array(means)

    def _simulated(self, shocks: list[Sites], coef: np.ndarray, levels: tuple[float, float]) -> np.ndarray:
        """Quantiles of shape (levels, steps, columns). Exact ones would mix a normal for every path of states."""
        rng, draw = np.random.default_rng(0), np.arange(_PATHS) * len(coef) // _PATHS  # a forecast repeats
        state, last, ends = draw_levels(rng, self.current[draw]), np.zeros((_PATHS, *coef.shape[2:])), []
        for shock, moves in zip(shocks, self.moves(), strict=True):
            at = draw, (state := draw_levels(rng, moves[draw, state]))
            value = rng.normal(shock["mean"][at], shock["scale"][at]) + (coef[at] * last).sum(-1)
            last = np.concatenate([value[..., None], last[..., :-1]], -1)
            ends.append(np.quantile(value, levels, 0))
        return np.stack(ends, 1)


def _moved(by_state: np.ndarray, moves: np.ndarray) -> np.ndarray:
    return np.einsum("si...,sij->sj...", by_state, moves)


def _mixed(family: Family[Any], values: Sites, ahead: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
    """As ``_of_part``, for parameters of shape (draws, states, ...) that hold at every step."""

    def flat(every: slice) -> Sites:
        return {name: own[every].reshape(-1, *own.shape[2:]) for name, own in values.items()}

    n_steps, n_draws, _ = ahead.shape
    mean = family.typical(ahead.reshape(n_steps, -1) @ family.expected(flat(slice(None))) / n_draws)
    if family.domain == "category":
        return [mean]
    every = slice(None, None, -(-n_draws // _QUANTILE_DRAWS))
    return [mean, *family.quantiles(flat(every), np.asarray(normalized(ahead[:, every].reshape(n_steps, -1))), levels)]


def outlooks(model: States, draws: Sites, data: Data, future: np.ndarray) -> list[Outlook]:
    """One for each sequence. ``future`` has shape (sequences, steps, columns), and no lags yet."""
    last, autoregression = np.roll(data.y[:, 0] == 1, -1), Autoregression.of(model)
    current = np.concatenate([some[:, last] for some in fields(model, draws, data, "filtered")])
    found = []
    for shares, row, X in zip(current.swapaxes(0, 1), data.X[last], future, strict=True):
        if autoregression:
            newest = np.column_stack([row[autoregression.part.modelled], row[autoregression.slots[:, :-1]]])
            X = autoregression.after(newest.T[::-1], X)
        found.append(Outlook(model, draws, shares, np.vstack([row, X])))
    return found


def coming_rows(
    fit: Fit[States], sequences: Sequences, n_steps: int, future: object, sequence: Hashable, with_predictors: bool
) -> np.ndarray:
    """Shape (sequences, steps, columns), with the terms that a forecast needs from ``future``, and else gaps."""
    encoding, model = fit.encoding, fit.model
    a_step = len(model.constants) * (len(sequences.names) + 2 * fit.result.n_draws * model.size)
    check_fits(n_steps * a_step, f"{n_steps} steps", "Ask for fewer.")
    rows = np.full((len(sequences.names), n_steps, len(model.constants)), np.nan)
    needed: dict[Literal["predictors", "covariates"], FormulaDesign] = {}
    if encoding.predictors and with_predictors:
        needed["predictors"] = encoding.predictors
    if encoding.covariates and model.chain.logit and n_steps > 1:  # the first move is out of a known step
        needed["covariates"] = encoding.covariates
    if not needed:
        return rows
    table = None if future is None else read_future(future, encoding, sequences.names, n_steps, sequence)
    for kind, design in needed.items():
        if lacking := [name for name in design.columns if table is None or name not in table.names]:
            raise InputError(
                "A forecast needs the coming values of the {kind} {columns}. Pass a row for each step as {argument}.",
                cause="missing column",
                kind=kind,
                column=lacking[0],
                columns=listing(lacking),
                argument="future",
            )
        assert table is not None
        rows[..., encoding.inputs(kind)] = design.apply(table, _KNOWN_FUTURE).features.reshape(*rows.shape[:2], -1)
    return rows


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
