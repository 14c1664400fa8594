"""A column whose effect can be asked for, and the values at which to compare the response."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm.core.arguments import position
from pgm.core.dates import TIME_KINDS, days, term_name
from pgm.core.levels import UNKNOWN, level_codes
from pgm.core.tables import Table

_CURVE_POINTS = 40


class Predictor(NamedTuple):
    """A factor has ``levels``, with its reference first. A number has the ``spread`` that it had in training."""

    levels: tuple[Hashable, ...] | None = None
    spread: float = 1.0
    kind: str | None = None  # "bool", or a kind of date or duration
    jumps: bool = False  # whether the response is a step function of it
    is_logged: bool = False

    def effect_names(self, name: Hashable) -> list[Hashable]:
        if self.levels is None or self.kind == "bool":
            return [term_name(name, self.kind)]
        return [f"{name}[{level}]" for level in self.levels[1:]]

    def checked(self, name: Hashable, values: list[Hashable]) -> list[Hashable]:
        """A mistyped level must not pass as an unknown one."""
        if self.levels is None:
            return values
        codes = zip(values, level_codes(values, self.levels), strict=True)
        what = f"level of {name}"
        return [self.levels[position(value, self.levels, what) if k == UNKNOWN else k] for value, k in codes]

    def typical(self, rows: pd.DataFrame, name: Hashable, is_first: bool) -> list[Hashable]:
        """Every level. Of a number, even steps over its range if it comes first, and otherwise its quartiles."""
        if self.levels is not None:
            return list(self.levels)
        x = self._numbers(rows, name)
        steps = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        return list(self._cells(np.unique(steps if is_first else np.nanquantile(x, [0.25, 0.5, 0.75]))))

    def either_side(self, rows: pd.DataFrame, name: Hashable) -> tuple[pd.Index, pd.Index, np.ndarray]:
        """Values just below and above each row's, and their distance.

        The step balances rounding against curvature. It is shorter near 0 in a positive column, which may be logged,
        and in one that is logged with its zeros, as in ``log(x + 1)``.
        """
        x = self._numbers(rows, name)
        step = self.spread * (np.finfo(float).eps * np.fmax(1, abs(x) / self.spread)) ** 0.25
        if not (x < 0 if self.is_logged else x <= 0).any():
            step = np.clip(1e-3 * np.where(x > 0, x, x.min(where=x > 0, initial=1)), 1e-5 * step, step)
        return self._cells(x - step), self._cells(x + step), (x + step) - (x - step)

    def _numbers(self, rows: pd.DataFrame, name: Hashable) -> np.ndarray:
        column = Table(rows).column(position(name, rows.columns, "column"))
        if self.kind in TIME_KINDS:
            return days(column, self.kind, name, Table(rows))
        return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)

    def _cells(self, x: np.ndarray) -> pd.Index:
        if self.kind == "duration":
            return pd.to_timedelta(x, unit="D")
        return pd.to_datetime(x, unit="D", utc=self.kind == "instant") if self.kind in TIME_KINDS else pd.Index(x)
