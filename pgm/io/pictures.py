"""A drawing as a file: its own SVG, or the same shapes drawn by Matplotlib."""

import re
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from .drawing import Drawing
from .paths import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMATS = ("png", "pdf", "jpg", "jpeg", "eps", "tif", "tiff", "webp")
_MOST_PIXELS = 8000  # on a side
_FONT_SHARE = 0.92  # Matplotlib's font is wider than a browser's


def write_picture(drawing: Drawing, path: PathLike) -> None:
    """In the format of the path's suffix, or else as SVG."""
    with replacing(path) as file:
        if (suffix := Path(path).suffix[1:].lower()) not in _FORMATS:
            file.write(drawing.encode())
            return
        from matplotlib.figure import Figure

        root = ElementTree.fromstring(drawing)
        width, height = float(root.attrib["width"]), float(root.attrib["height"])
        figure = Figure(figsize=(width / 72, height / 72))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        for edge in root.iterfind("{*}path"):
            _edge(axes, edge.attrib)
        for group in root.iterfind("{*}g"):
            left, top = _numbers(group.attrib["transform"])
            for shape in group:
                _shape(axes, shape, root.attrib | shape.attrib, left, top)
        figure.savefig(file, format=suffix, dpi=72 * min(2, _MOST_PIXELS / max(width, height)))


def _edge(axes: "Axes", style: dict[str, str]) -> None:
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path as Curve

    points: list[tuple[float, float]] = []
    codes = []
    for command, arguments in re.findall("([MVC])([^MVC]+)", style["d"]):
        numbers = [points[-1][0], *_numbers(arguments)] if command == "V" else _numbers(arguments)
        points += zip(numbers[::2], numbers[1::2], strict=True)
        codes += {"M": [Curve.MOVETO], "V": [Curve.LINETO], "C": [Curve.CURVE4] * 3}[command]
    head, width = "-" if style["marker-end"] == "none" else "-|>", float(style.get("stroke-width", 1))
    curve = Curve(points, codes)
    axes.add_patch(FancyArrowPatch(path=curve, arrowstyle=head, mutation_scale=12, color=style["stroke"], lw=width))


def _shape(axes: "Axes", shape: ElementTree.Element, style: dict[str, str], left: float, top: float) -> None:
    from matplotlib.patches import BoxStyle, FancyBboxPatch

    x, y = left + float(style.get("x", 0)), top + float(style.get("y", 0))
    if shape.tag.endswith("rect"):
        size, corners = (float(style["width"]), float(style["height"])), BoxStyle.Round(0, float(style.get("rx", 0)))
        axes.add_patch(FancyBboxPatch((x, y), *size, corners, fc=style["fill"], ec=style.get("stroke", "none")))
    elif shape.tag.endswith("text"):
        side = {"middle": "center", "end": "right"}.get(style.get("text-anchor", ""), "left")
        font = {
            "size": _FONT_SHARE * float(style["font-size"]),
            "weight": "bold" if "font-weight" in style else "normal",
        }
        axes.text(x, y, shape.text or "", font, ha=side, color=style["fill"], parse_math=False)


def _numbers(text: str) -> list[float]:
    return [float(word) for word in re.findall("-?[0-9.]+", text)]
