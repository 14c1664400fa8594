"""The mean response, averaged over rows in which some columns are set to other values."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from pgm.core.arguments import invalid, position
from pgm.core.errors import InputError, collecting_warnings, warn
from pgm.core.formula import GroupDesign
from pgm.core.memory import check_fits
from pgm.core.records import Sites
from pgm.core.tables import Table
from pgm.core.wording import Message

from ..shared.design import densified
from .estimates import Estimates
from .predictors import Predictor

Columns: TypeAlias = Hashable | Sequence[Hashable] | None
Settings: TypeAlias = Mapping[Hashable, object] | Columns
_BLOCK = 2**19  # mean responses at a time
_FEW_GROUPS = 10


class MeanResponse(NamedTuple):
    """What a model must say of itself.

    ``at(rows, members)`` encodes the rows, with their groups read from ``members``. It returns a function from draws to
    means of shape (draws, rows), or (draws, rows, classes) if there are ``classes``.
    """

    at: Callable[[pd.DataFrame, pd.DataFrame], Callable[[Sites], np.ndarray]]
    predictors: Mapping[Hashable, Predictor]
    others: tuple[Hashable, ...]  # the further columns that it reads: groups, offsets and trials
    label: str
    scale: str  # on which an interval stays within the mean's range
    classes: Sequence[Hashable] | None = None
    held: Sequence[GroupDesign] = ()  # the group terms whose effects no draw moves


class Averages:
    """Over the rows of a frame: all of them, or each set that shares its values of the columns ``by``."""

    def __init__(
        self, response: MeanResponse, estimates: Estimates, rows: pd.DataFrame, weight: np.ndarray, by: Columns
    ) -> None:
        self.response, self.estimates, self.rows, self.weight = response, estimates, rows, weight
        self.by = _named(by, list(rows.columns))
        self.sets, self.keys = np.zeros(len(rows), int), [()]
        if self.by:
            self.sets = rows.groupby([rows[name] for name in self.by], observed=True, dropna=False).ngroup().to_numpy()
            first = np.unique(self.sets, return_index=True)[1]
            self.keys = list(rows.iloc[first].loc[:, self.by].itertuples(index=False, name=None))

    def marginal_effects(self, variables: Columns, prob: float) -> pd.DataFrame:
        predictors, labels, values = self.response.predictors, [], []
        names = _named(variables, list(predictors)) or list(predictors)
        self.response.at(self.rows, self.rows)  # its refusals and warnings are about the user's own rows
        for name in names:
            if predictors[name].jumps:
                template = "Column {column!r} enters a comparison, so the response jumps and has no slope. {remedy}"
                remedy = "Compare values of it with expected(at=...)."
                warn(Message(template, "no slope", column=name, remedy=remedy))
            with collecting_warnings():
                labels += predictors[name].effect_names(name)
                values += self._slope(name) if predictors[name].levels is None else self._differences(name)
        self._warn_of_held([term for term in self.response.held if term.terms != ("1",)], ())
        return self._table([(label,) for label in labels], ["term"], values, prob, "identity")

    def expected(self, at: Settings, prob: float) -> pd.DataFrame:
        grid = self.grid(at)
        settings = list(itertools.product(*grid.values()))
        with collecting_warnings() as caught:
            changed = (_with(self.rows, dict(zip(grid, setting, strict=True))) for setting in settings)
            values = [self._mean(rows, rows, len(settings)) for rows in changed]
        for message, category in {getattr(said[0], "template", said[0]): said for said in caught}.values():
            warn(message, category)  # each kind once, and not for every setting
        self._warn_of_held(self.response.held, grid)
        return self._table(settings, list(grid), values, prob, self.response.scale)

    def grid(self, at: Settings) -> dict[Hashable, list[Hashable]]:
        """The values of each column that is set."""
        predictors, grid = self.response.predictors, {}
        given = at if isinstance(at, Mapping) else {}
        for name in _named(list(given) if at is given else at, [*predictors, *self.response.others]):
            if name in self.by:
                template = "Column {column!r} is in both {@at} and {@by}. Keep it in one."
                raise InputError(template, cause="invalid argument", argument="at", column=name)
            if name in given:
                values = _listed(given[name])
                if not values or any(pd.api.types.is_list_like(value) or pd.isna(value) for value in values):
                    raise invalid(f"at[{name!r}]", "a value, or a list of values without gaps", given[name])
                grid[name] = predictors[name].checked(name, values) if name in predictors else values
            elif name in predictors:
                grid[name] = predictors[name].typical(self.rows, name, is_first=not grid)
            else:
                raise invalid("at", f"a dict that gives values of {name!r}", at)
        return grid

    def _slope(self, name: Hashable) -> list[np.ndarray]:
        """Over the rows that have a value."""
        predictor = self.response.predictors[name]
        below, above, distance = predictor.either_side(self.rows, name)
        known = np.where(np.isnan(distance), 0, self.weight)
        low, high = (self.response.at(_with(self.rows, {name: side}), self.rows) for side in (below, above))
        slope = self._summed(lambda draws: high(draws) - low(draws), self._shares(known) / np.where(known, distance, 1))
        has_rows = np.bincount(self.sets, known) > 0
        return [np.where(has_rows & (not predictor.jumps), slope, np.nan)]

    def _differences(self, name: Hashable) -> list[np.ndarray]:
        levels = self.response.predictors[name].levels or ()
        means = [self._mean(_with(self.rows, {name: level}), self.rows, len(levels)) for level in levels]
        return [mean - means[0] for mean in means[1:]]

    def _mean(self, rows: pd.DataFrame, members: pd.DataFrame, times: int) -> np.ndarray:
        check_fits(times * len(self.keys) * self._n_draws * self._n_classes, "The table's draws", "Ask for fewer rows.")
        return self._summed(self.response.at(rows, members), self._shares(self.weight))

    def _shares(self, weight: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.sets, weight)[self.sets]
        return weight / np.where(totals > 0, totals, 1)

    def _summed(self, respond: Callable[[Sites], np.ndarray], factors: np.ndarray) -> np.ndarray:
        """Shape (draws, classes or 1, sets)."""
        n_rows, sums = len(self.rows), []
        adding = sparse.csr_array((factors, (self.sets, np.arange(n_rows))))
        size = max(1, _BLOCK // (n_rows * self._n_classes))
        for start in range(0, self._n_draws, size):
            means = respond({site: value[start : start + size] for site, value in self.estimates.draws.items()})
            total = adding @ np.moveaxis(means, 1, 0).reshape(n_rows, -1)
            sums.append(total.T.reshape(len(means), self._n_classes, -1))
        return np.concatenate(sums)

    def _table(
        self,
        labels: list[tuple[Hashable, ...]],
        names: list[Hashable],
        values: list[np.ndarray],
        prob: float,
        scale: str,
    ) -> pd.DataFrame:
        classes = self.response.classes
        leading = [()] if classes is None else [(label,) for label in classes]
        keys = [first + label + last for first in leading for label in labels for last in self.keys]
        names = [*["class"] * (classes is not None), *names, *self.by]
        index = pd.MultiIndex.from_tuples(keys, names=names) if names else pd.Index(["all"])
        index = index.get_level_values(0) if len(names) == 1 else index
        stacked = np.stack(values, 2) if values else np.empty((self._n_draws, 0))
        return self.estimates.table(index, stacked.reshape(self._n_draws, len(index)), prob, scale, holds_unknown=True)

    def _warn_of_held(self, terms: Sequence[GroupDesign], changed: Iterable[Hashable]) -> None:
        """The errors of the population terms are those of an average over the groups, and not of a few of them."""
        for term in terms:
            if not (is_of_few := not set(term.columns).isdisjoint(changed)):
                index = pd.Series(term.grouping.index_of(Table(self.rows)))
                counts = index.where(index < len(term.levels)).groupby(self.sets).nunique()
                is_of_few = counts.between(0, min(len(term.levels) / 2, _FEW_GROUPS), "neither").any()
            if is_of_few:
                template = (
                    "A point fit holds the effects of {column!r} at their modes, so these standard errors are of the "
                    "population terms alone, and may be far too small or large for particular groups. Use "
                    "{@method='mcmc'}, or {@groups='zero'} for a typical group."
                )
                warn(Message(template, "held effects", column=term.name))
                return

    @property
    def _n_draws(self) -> int:
        return len(next(iter(self.estimates.draws.values())))

    @property
    def _n_classes(self) -> int:
        return 1 if self.response.classes is None else len(self.response.classes)


def frame_of(table: Table) -> pd.DataFrame:
    if isinstance(table.values, pd.DataFrame):
        return table.values.set_axis(pd.Index(list(table.names), tupleize_cols=False), axis=1).set_axis(table.index)
    return pd.DataFrame(densified(table.values), table.index)


def _named(wanted: Columns, valid: Sequence[Hashable]) -> list[Hashable]:
    names = [] if wanted is None else _listed(wanted)
    return list(dict.fromkeys(valid[position(name, valid, "column")] for name in names))


def _with(rows: pd.DataFrame, changes: Mapping[Hashable, object]) -> pd.DataFrame:
    rows = rows.copy(deep=False)
    for name, values in changes.items():
        rows[name] = values
    return rows


def _listed(values: object) -> list[Hashable]:
    return list(cast(Iterable[Hashable], values)) if pd.api.types.is_list_like(values) else [values]
