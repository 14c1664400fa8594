"""The plots of learning curves, of bias and variance, and of double descent."""

from __future__ import annotations

import contextlib
import itertools
import numbers
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm.core.arguments import check_choice
from pgm.core.errors import listing, warn
from pgm.io.paths import PathLike, replacing

from .curves import METRICS
from .decomposition import PARTS
from .plots import BLUE, GREY, INK, ORANGE, PALETTE, house_style, short
from .resampling import unusable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_ERRORS = {"squared": "mean squared error", "0-1": "share misclassified"}
_DASHES = ("-", "--", ":", "-.")


def plot_learning_curves(
    curves: pd.DataFrame, path: PathLike | None = None, *, metric: str = "error", ax: Axes | None = None
) -> Axes:
    """Draw the result of :func:`learning_curves`, with bands of two standard errors, and mark the crossings.

    Parameters
    ----------
    curves : DataFrame
        The result, or some of its rows.
    path : str or path, optional
        A picture to write, in the format of its suffix.
    metric : {"error", "log_loss"}
        The column to draw.
    ax : matplotlib Axes, optional
        By default those of a new figure, which is pyplot's unless there is a ``path``.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> from sklearn.datasets import load_wine
    >>> curves = pgm.learning_curves({"bayes": pgm.GaussianNB()}, *load_wine(return_X_y=True), repeats=5)
    >>> pgm.plot_learning_curves(curves, pathlib.Path(tempfile.mkdtemp()) / "curves.png").get_xlabel()
    'training rows'
    """
    check_choice("metric", metric, METRICS)
    _check_table("curves", curves, ["model", "size", metric, f"{metric}_se"], "learning_curves")
    if (shown := curves.dropna(subset=metric).sort_values("size", kind="stable")).empty:
        raise unusable(
            "metric", f"No model has any {metric}: a log loss needs predict_proba, and a failed fit has neither."
        )
    names = list(dict.fromkeys(curves["model"]))
    if "crossings" not in curves.attrs and len(names) > 1:
        warn("This table has lost its attrs['crossings'], as in a CSV file, so no crossing can be marked.")
    with _canvas(ax, path) as axes:
        lines = {}
        for name, (dashes, color) in zip(names, itertools.cycle(itertools.product(_DASHES, PALETTE))):
            if len(own := _rows_of(shown, name)):
                lines[name] = _banded(axes, own["size"], own, metric, color, dashes)
        for crossing in curves.attrs.get("crossings", []):
            in_view = shown["size"].min() <= crossing["size"] <= shown["size"].max()
            if crossing["metric"] == metric and in_view and {crossing["before"], crossing["after"]} <= lines.keys():
                _mark(axes, crossing["size"], lines[crossing["before"]])
        _log_axis(axes, shown["size"].max() / shown["size"].min())
        label = _ERRORS.get(curves.attrs.get("loss", ""), "error") if metric == "error" else "log loss, nats"
        axes.set(xlabel="training rows", ylabel=label)
        axes.legend(lines.values(), map(short, lines), loc="upper right")
    return axes


def plot_bias_variance(parts: pd.DataFrame, path: PathLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the result of :func:`bias_variance` over the parameter that was varied, or else over the models.

    Parameters
    ----------
    parts : DataFrame
        The result, or some of its rows.
    path, ax
        As for :func:`plot_learning_curves`.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> parts = pgm.bias_variance(pgm.DecisionTreeRegressor(), X, y, {"max_depth": [1, 3]}, 30, random_state=0)
    >>> pgm.plot_bias_variance(parts, pathlib.Path(tempfile.mkdtemp()) / "parts.png").get_xlabel()
    'max_depth'
    """
    _check_table("parts", parts, ["model", "error_se", *PARTS], "bias_variance")
    parameter = parts.columns[parts.columns.get_loc("error") - 1]
    names = [None] if parameter == "model" else list(dict.fromkeys(parts["model"]))
    loss = parts.attrs.get("loss", "")
    labels = {"bias": "squared bias and noise" if loss == "squared" else "bias and noise", "variance": "variance"}
    if not np.allclose(parts["variance"], parts["net_variance"], atol=0, rtol=1e-6, equal_nan=True):
        labels["net_variance"] = "net variance"
    with _canvas(ax, path) as axes:
        parts, lines = parts.assign(position=_positions(axes, parts[parameter].tolist())), {}
        for name, dashes in zip(names, itertools.cycle(_DASHES)):
            own = (parts if len(names) == 1 else _rows_of(parts, name)).sort_values("position")
            prefix = f"{short(name, 24)}: " if len(names) > 1 else ""
            lines[f"{prefix}error"] = _banded(axes, own["position"], own, "error", INK, dashes)
            for (part, label), color in zip(labels.items(), (BLUE, ORANGE, GREY), strict=False):
                (lines[prefix + label],) = axes.plot(own["position"], own[part], ".", color=color, ls=dashes)
        axes.set(xlabel=short(parameter), ylabel=_ERRORS.get(loss, "loss"))
        axes.legend(lines.values(), lines, ncols=min(len(names), 2))
    return axes


def plot_double_descent(table: pd.DataFrame, path: PathLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the result of :func:`double_descent`: test errors with bands of two standard errors, and training errors.

    Parameters
    ----------
    table : DataFrame
        The result, or some of its rows.
    path, ax
        As for :func:`plot_learning_curves`.

    Returns
    -------
    matplotlib Axes
        The peak is often thousands of times the other errors, so its top is cut off and its height written there.

    Examples
    --------
    >>> import pathlib, tempfile, pgm
    >>> from sklearn.datasets import load_diabetes
    >>> table = pgm.double_descent(*load_diabetes(return_X_y=True), repeats=2, n_train=30, random_state=0)
    >>> pgm.plot_double_descent(table, pathlib.Path(tempfile.mkdtemp()) / "descent.png").get_xlabel()
    'random features'
    """
    _check_table("table", table, ["model", "size", "train_error", "error", "error_se"], "double_descent")
    shown, peak = table.sort_values("size", kind="stable"), table.iloc[table["error"].argmax()]
    top = min(1.1 * peak["error"], 4 * table["error"].quantile(0.25))
    with _canvas(ax, path) as axes:
        lines = {}
        for name, color in zip(dict.fromkeys(table["model"]), itertools.cycle((ORANGE, BLUE))):
            own = _rows_of(shown, name)
            lines[f"{short(name)}, test"] = axes.plot(own["size"], own["error"], ".-", color=color)[0]
            reach = (2 * own["error_se"]).where(own["error"] < top)
            axes.fill_between(own["size"], own["error"] - reach, own["error"] + reach, color=color, alpha=0.18, lw=0)
            lines[f"{short(name)}, training"] = axes.plot(own["size"], own["train_error"], ":", color=color)[0]
        if n_train := table.attrs.get("n_train"):
            lines["features = training rows"] = axes.axvline(n_train, color=GREY, lw=1)
        if peak["error"] > top:
            text = f"peak {peak['error']:.3g}"
            axes.annotate(text, (peak["size"], top), (0, 3), textcoords="offset points", ha="center", color=INK)
        _log_axis(axes, shown["size"].max() / shown["size"].min())
        axes.set(xlabel="random features", ylabel=_ERRORS["squared"], ylim=(0, top or None))
        axes.legend(lines.values(), lines, loc="upper left")
    return axes


def _check_table(argument: str, table: object, columns: list[str], maker: str) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty or not set(columns) <= set(table.columns):
        raise unusable(argument, f"Pass the DataFrame that pgm.{maker} gives, with the columns {listing(columns)}.")


def _rows_of(table: pd.DataFrame, name: Hashable) -> pd.DataFrame:
    return table[[model == name for model in table["model"]]]  # pandas would compare a tuple element by element


@contextlib.contextmanager
def _canvas(ax: Axes | None, path: PathLike | None) -> Iterator[Axes]:
    """Axes to draw on, saved afterwards. Only a picture that is ours alone is in the house style."""
    import matplotlib
    from matplotlib.backend_bases import FigureCanvasBase
    from matplotlib.figure import Figure

    if path is not None:
        suffix = Path(path).suffix[1:].lower()
        check_choice("The suffix of path", suffix, FigureCanvasBase.get_supported_filetypes())
    is_ours = ax is None and path is not None
    with house_style() if is_ours else matplotlib.rc_context({"text.parse_math": False}):
        if is_ours:
            ax = Figure((6, 3.8), layout="constrained").add_subplot()
        elif ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained").add_subplot()
        yield ax
        if path is not None:
            with replacing(path) as file:
                ax.figure.figure.savefig(file, format=suffix, dpi=150)


def _banded(axes: Axes, x: pd.Series, table: pd.DataFrame, column: str, color: str, dashes: str) -> Line2D:
    mean, reach = table[column], 2 * table[f"{column}_se"]
    axes.fill_between(x, mean - reach, mean + reach, color=color, alpha=0.18, lw=0)
    return axes.plot(x, mean, ".", color=color, ls=dashes)[0]


def _mark(axes: Axes, size: float, line: Line2D) -> None:
    sizes, errors = np.asarray(line.get_xydata()).T
    logs = np.log(sizes)
    height, near_end = np.interp(np.log(size), logs, errors), np.log(size) > 0.3 * logs[0] + 0.7 * logs[-1]
    axes.plot(size, height, "o", ms=9, mfc="none", color=INK)
    offset, side = ((-6, -14), "right") if near_end else ((6, 8), "left")  # curves fall, so these corners are free
    axes.annotate(f"cross near {size:,.0f}", (size, height), offset, textcoords="offset points", ha=side, color=INK)


def _log_axis(axes: Axes, span: float) -> None:
    """With plain numbers, since Matplotlib's own labels need mathtext."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 100 else (1, 3) if span < 1000 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _positions(axes: Axes, values: Sequence[Any]) -> Sequence[float]:
    """Numbers stand at their values, on a log scale if they span a wide range; other values in their order."""
    from matplotlib.ticker import MaxNLocator

    if all(isinstance(v, numbers.Real) and not isinstance(v, bool) and np.isfinite(float(v)) for v in values):
        if min(values) > 0 and max(values) >= 30 * min(values):
            _log_axis(axes, max(values) / min(values))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=all(v % 1 == 0 for v in values)))
        return values
    labels = list(dict.fromkeys(map(str, values)))
    axes.set_xticks(range(len(labels)), [short(label, 20) for label in labels], parse_math=False)
    return [labels.index(str(value)) for value in values]
