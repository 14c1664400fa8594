"""A table of expected responses as curves with bands, or as points with bars."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pgm.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES = 30
_LINES = ("-", "--", ":")  # after the colours run out


def draw_expected(table: pd.DataFrame, along: int, is_number: bool, label: str, ax: "Axes | None") -> "Axes":
    """Level ``along`` of the index is the x axis. Each combination of the others is a series."""
    import matplotlib.pyplot as plt

    x, others = table.index.get_level_values(along), [i for i in range(table.index.nlevels) if i != along]
    series, keys = (
        pd.factorize(table.index.droplevel(along), use_na_sentinel=False) if others else (0 * np.arange(len(x)), [()])
    )
    if len(keys) > _MOST_SERIES:
        template = "The plot would have {count} series, and the limit is {most}. Give {@at} or {@by} fewer values."
        raise InputError(template, cause="too many series", count=len(keys), most=_MOST_SERIES)
    ax = ax or plt.subplots(layout="constrained")[1]
    places, ticks = pd.factorize(x, use_na_sentinel=False)
    handles = []
    for k in range(len(keys)):
        own, color = table[series == k], f"C{k % 10}"
        if is_number and len(ticks) > 1:
            own = own.iloc[order := x[series == k].argsort()]
            at = x[series == k][order]
            at = at / pd.Timedelta(days=1) if at.dtype.kind == "m" else at
            ax.fill_between(at, own["low"], own["high"], color=color, alpha=0.2, linewidth=0)
            handles += ax.plot(at, own["estimate"], color=color, linestyle=_LINES[k // 10])
        else:
            at = places[series == k] + 0.4 * ((k + 0.5) / len(keys) - 0.5)
            ax.vlines(at, own["low"], own["high"], color=color)
            handles += ax.plot(at, own["estimate"], "osD"[k // 10], color=color)
            ax.set_xticks(range(len(ticks)), list(map(_text, ticks)), parse_math=False)
            ax.set_xlim(-0.5, len(ticks) - 0.5)
    ax.set_xlabel(str(x.name), parse_math=False)
    ax.set_ylabel(label, parse_math=False)
    if others:
        title = _text(tuple(table.index.names[i] for i in others))
        legend = ax.legend(handles, list(map(_text, keys)), title=title, frameon=False)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    return ax


def _text(key: Hashable) -> str:
    parts = key if isinstance(key, tuple) else (key,)
    return ", ".join(f"{part:.6g}" if isinstance(part, float) else str(part) for part in parts)
