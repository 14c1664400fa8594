"""The small multiples that every posterior's report has, written straight to SVG.

There are some forty, each a few lines and bands, for which Matplotlib's axes take longer than all else in the report.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np
from numpy.typing import ArrayLike

from pgm.io.drawing import add_element, one_line

from .page import Image
from .plots import INK, LINE, text_width

_WIDTH = 720  # points
_LONG_TICK = 7  # characters


class _Mark(NamedTuple):
    paths: np.ndarray  # (paths, points, 2)
    style: dict[str, object]
    label: str


@dataclasses.dataclass
class Chart:
    """One panel. Ticks are from position to text, or by default round numbers."""

    title: str = ""
    xlabel: str = ""
    ylabel: str = ""
    xticks: Mapping[float, str] | None = None
    yticks: Mapping[float, str] | None = None
    marks: list[_Mark] = dataclasses.field(default_factory=list)

    def lines(self, x: ArrayLike, y: ArrayLike, color: str, width: float = 1, label: str = "", **style: object) -> None:
        """One line along the last axis, for each entry of any other."""
        self._add(x, y, label, stroke=color, stroke_width=f"{width:g}", fill="none", **style)

    def dots(self, x: ArrayLike, y: ArrayLike, color: str, size: float, label: str = "") -> None:
        self.lines(np.c_[x, x], np.c_[y, y], color, size, label, stroke_linecap="round")

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, opacity: float, label: str = "") -> None:
        x, low, high = np.broadcast_arrays(x, low, high)
        there_and_back = np.concatenate([x, x[..., ::-1]], -1), np.concatenate([low, high[..., ::-1]], -1)
        self._add(*there_and_back, label, fill=color, fill_opacity=f"{opacity:g}")

    def _add(self, x: ArrayLike, y: ArrayLike, label: str, **style: object) -> None:
        paths = np.stack(np.broadcast_arrays(np.atleast_2d(x), y), -1).astype(float)
        self.marks.append(_Mark(paths[np.isfinite(paths).all((1, 2))], style, label))


class _Axis(NamedTuple):
    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def of(cls, chart: Chart, index: int) -> "_Axis":
        values = np.concatenate([mark.paths[..., index].ravel() for mark in chart.marks])
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        margin = (high - low if high - low > 1e-13 * abs(high) else abs(high) or 1) / 25
        low, high, ticks = low - margin, high + margin, (chart.xticks, chart.yticks)[index]
        return cls(low, high, _round_ticks(low, high, 5 - index) if ticks is None else ticks)

    @property
    def longest(self) -> float:
        return max(map(text_width, self.ticks.values()), default=0)

    def share(self, values: np.ndarray | float) -> np.ndarray:
        return (np.asarray(values) - self.low) / (self.high - self.low)


def stairs(edges: np.ndarray, *heights: np.ndarray) -> list[np.ndarray]:
    """The corners of level steps between some edges: their positions, and then each array of heights."""
    return [edges.repeat(2)[1:-1], *(own.repeat(2, -1) for own in heights)]


def sheet(charts: Sequence[Chart], description: str, columns: int = 3, height: float = 2.0) -> Image:
    """The charts in rows under one legend. ``height`` is that of a row, in inches."""
    across, axes = min(columns, len(charts)), [(_Axis.of(chart, 0), _Axis.of(chart, 1)) for chart in charts]
    width = max(_WIDTH * across / columns, 324)
    left = 10 + max(y.longest + (LINE + 2) * bool(chart.ylabel) for chart, (_, y) in zip(charts, axes, strict=True))
    inner = width / across - left - 14
    slanted = [(x.longest + 3) * len(x.ticks) > inner for x, _ in axes]
    below = 10 + max(
        9 * bool(x.ticks) + 0.64 * x.longest * slant + (LINE + 2) * bool(chart.xlabel)
        for chart, (x, _), slant in zip(charts, axes, slanted, strict=True)
    )
    above, down = 6 + LINE * any(chart.title for chart in charts), 72 * height + max(below - 33, 0)
    legend = {mark.label: mark.style for chart in charts for mark in chart.marks if mark.label}
    top = 4 + (LINE + 5) * bool(legend)
    total = top + down * -(-len(charts) // across)
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width:.0f} {total:.0f}")
    root.attrib |= {"width": f"{width:.0f}pt", "font-family": "DejaVu Sans, sans-serif", "font-size": "9", "fill": INK}
    add_element(root, "rect", width="100%", height="100%", fill="#fff")
    _legend(root, legend)
    for i, (chart, (x, y), slant) in enumerate(zip(charts, axes, slanted, strict=True)):
        corner = i % across * width / across + left, top + (i // across + 1) * down - below
        group = add_element(root, "g", transform="translate({:.1f} {:.1f})".format(*corner))
        _panel(group, chart, x, y, (inner, down - below - above), slant, below)
    return Image(tostring(root, encoding="unicode"), description)


def _panel(
    group: Element, chart: Chart, x: _Axis, y: _Axis, size: tuple[float, float], slant: bool, below: float
) -> None:
    """Its origin is the lower left corner."""
    width, height = size

    def text(words: str, left: float, down: float, anchor: str = "middle", turn: int = 0) -> None:
        if words:
            place = f"translate({left:.1f} {down:.1f}) rotate({turn})"
            add_element(group, "text", one_line(words), transform=place, text_anchor=anchor)

    for paths, style, _ in chart.marks:
        points = np.stack([x.share(paths[..., 0]) * width, -y.share(paths[..., 1]) * height], -1)
        shape = ("M" + "%.1f %.1f " * points.shape[1]) * len(points)
        add_element(group, "path", None, d=shape % tuple(points.ravel().tolist()), **style)
    frame = f"M0 0H{width:.1f}" + f"M0 0V{-height:.1f}" * bool(y.ticks)
    for value, words in x.ticks.items():
        frame += f"M{(at := float(x.share(value)) * width):.1f} 0v3"
        text(words, at, 13, "end" if slant else "middle", -40 * slant)
    for value, words in y.ticks.items():
        frame += f"M0 {(at := -float(y.share(value)) * height):.1f}h-3"
        text(words, -5, at + 3, "end")
    add_element(group, "path", d=frame, fill="none", stroke=INK, stroke_width=0.8)
    text(chart.title, width / 2, -height - 5)
    text(chart.xlabel, width / 2, below - 6)
    text(chart.ylabel, -y.longest - 11, -height / 2, turn=-90)


def _legend(root: Element, styles: dict[str, dict[str, object]]) -> None:
    left = 6.0
    for label, style in styles.items():
        shape = "m9 4h0" if "stroke_linecap" in style else "m0 4h18" if "stroke" in style else "h18v8h-18z"
        add_element(root, "path", None, d=f"M{left:.0f} 5{shape}", **style)
        add_element(root, "text", one_line(label), x=left + 24, y=12)
        left += 40 + text_width(label)


def _round_ticks(low: float, high: float, most: int) -> dict[float, str]:
    """With the fewest digits that say them exactly, and fewer of them if those are many."""
    from matplotlib.ticker import MaxNLocator

    values = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))
    step, values = values[1] - values[0], values[(low <= values) & (values <= high)]
    values = np.where(abs(values) < step / 1000, 0, values)
    for digits in range(6, 18):
        ticks = {value: f"{value:.{digits}g}".replace("-", "\N{MINUS SIGN}", int(value < 0)) for value in values}
        if all(abs(float(f"{value:.{digits}g}") - value) < step / 100 for value in values):
            break
    return _round_ticks(low, high, 2) if most > 2 and max(map(len, ticks.values()), default=0) > _LONG_TICK else ticks
