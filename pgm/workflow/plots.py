"""Small multiples with Matplotlib, without pyplot, a window or a change of settings."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar
from unicodedata import east_asian_width

import numpy as np

from pgm.io.drawing import short as short

from .page import Image

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

T = TypeVar("T")
BLUE, GREY, ORANGE, INK = "#1f5fa8", "#9aa5b4", "#c8641b", "#1c2430"
PALETTE = (BLUE, ORANGE, "#2a9d8f", "#8e5ea2", "#c9a227", "#b23a48", "#5fb0dd", "#6b705c")

LINE, _LETTER = 12, 5.7  # points

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a label is not mathematics
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "pgm",
}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panels(
    items: Sequence[T], draw: Callable[[Axes, T], object], description: str, columns: int = 3, height: float = 2.0
) -> Image:
    """One panel an item, under one legend."""
    from matplotlib.figure import Figure

    with house_style():
        rows, across = -(-len(items) // columns), min(columns, len(items))
        figure = Figure((max(10 * across / columns, 4.5), height * rows + 0.4))
        legend: dict[str, Artist] = {}
        for i, item in enumerate(items):
            axes = figure.add_subplot(rows, across, i + 1)
            axes.locator_params(axis="y", nbins=4)
            draw(axes, item)
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(legend.values(), legend, loc="upper left", ncols=min(len(legend), 4), borderaxespad=0.2)
        _lay_out(figure, across, legend_lines=-(-len(legend) // 4))
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Image(svg.getvalue(), description)


def _lay_out(figure: Figure, across: int, legend_lines: int) -> None:
    """Margins from the lengths of the labels. Matplotlib's own layout measures them, in thrice the time of drawing."""
    width, height = figure.get_size_inches() * 72
    margins = np.array([_margins(axes) for axes in figure.axes])
    left, (bottom, top) = margins[:, 0].max(), margins[:, 1:].max(0)
    across_one = width / across
    down_one = (height - legend_lines * (LINE + 3) - 4) / -(-len(margins) // across)
    inner = np.array([across_one - left - 14, down_one - bottom - top])
    for i, (axes, own) in enumerate(zip(figure.axes, margins, strict=True)):
        corner = i % across * across_one + left, ((len(margins) - 1) // across - i // across) * down_one + bottom
        axes.set_position(np.append(corner, inner) / [width, height, width, height])
        axes.yaxis.set_label_coords((LINE + 2 - own[0]) / inner[0], 0.5)
        axes.xaxis.set_label_coords(0.5, (LINE + 2 - own[1]) / inner[1])


def _margins(axes: Axes) -> tuple[float, float, float]:
    """The points needed to the left, below and above. A title goes over the power of ten of its y axis."""
    (x_length, x_power), (y_length, y_power) = _tick_text(axes.xaxis), _tick_text(axes.yaxis)
    slant = np.sin(np.radians(axes.xaxis.majorTicks[0].label1.get_rotation()))
    axes.set_title(axes.get_title(), pad=4 + LINE * y_power)
    return (
        10 + y_length + (LINE + 2) * bool(axes.get_ylabel()),
        10 + 9 * bool(x_length) + slant * x_length + (LINE + 2) * bool(axes.get_xlabel() or x_power),
        6 + LINE * (bool(axes.get_title()) + y_power),
    )


def _tick_text(axis: Axis) -> tuple[float, bool]:
    """The length of the longest label in points, and whether the axis shows a power of ten or an offset."""
    formatter = axis.get_major_formatter()
    labels = formatter.format_ticks(axis.get_majorticklocs().tolist())
    return max(map(text_width, map(str, labels)), default=0), bool(formatter.get_offset())


def text_width(text: str) -> float:
    """In points, roughly."""
    return _LETTER * sum(1 + (east_asian_width(letter) in "WF") for letter in text)
