"""Graphs as SVG pictures: a network or field with a bar for each state, and the sites of a program."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from .layout import lay_out

_MOST_STATES = 8
_LINE, _HEAD, _BAR = 15, 24, 44
_INK, _GREY, _BLUE = "#1c2430", "#5a6675", "#2f6fb8"
_FILLS = {"": "#fff", "observed": "#d5e3f4", "set": "#fde7c8"}


class Card(NamedTuple):
    node: Hashable
    bars: list[tuple[Hashable, float]]  # each state with its probability
    role: str  # "observed", "set" by an intervention, or ""
    text: str = ""  # in place of bars


class Drawing(str):
    """SVG text, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def one_line(label: object) -> str:
    return "".join(char if char.isprintable() else " " for char in str(label))


def short(label: object, most: int = 40) -> str:
    """A label on one printable line, with its middle cut if it is long."""
    text = one_line(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def draw_graph(
    cards: Sequence[Card], edges: Sequence[tuple[int, int]], directed: bool, strengths: Sequence[float] = ()
) -> Drawing:
    """An undirected edge must name its earlier card first. ``strengths``, from 0 to 1, are those of the edges."""
    titles = [short(f"do({card.node})" if card.role == "set" else card.node, 24) for card in cards]
    bars = [_shown(card.bars) for card in cards]
    sizes = [
        (
            max(8.6 * len(title), 7 * len(card.text), *(7.8 * len(state) + _BAR + 48 for state, _ in own)) + 16,
            _HEAD + _LINE * max(len(own), 1) + 4,
        )
        for card, title, own in zip(cards, titles, bars, strict=True)
    ]
    root, groups = _canvas(sizes, edges, directed, "The graph and its marginals")
    for path, strength in zip(root.iterfind("path"), strengths, strict=False):
        _set(path, stroke_width=0.4 + 3.6 * strength)
        add_element(path, "title", f"strength {strength:.2f}")
    for i, (card, group, (width, height)) in enumerate(zip(cards, groups, sizes, strict=True)):
        add_element(group, "title", short(card.node, 200))
        add_element(group, "rect", width=width, height=height, rx=7, fill=_FILLS[card.role], stroke=_INK)
        add_element(group, "text", titles[i], x=width / 2, y=17, font_size=12.5, font_weight=600, text_anchor="middle")
        if card.text:
            add_element(group, "text", card.text, x=width / 2, y=_HEAD + 10, text_anchor="middle")
        for line, (state, probability) in enumerate(bars[i]):
            y, left = _HEAD + _LINE * line + 10, width - _BAR - 50
            add_element(group, "text", state, x=8, y=y)
            add_element(group, "rect", x=left, y=y - 8, width=_BAR, height=9, fill="#e8ebf0")
            add_element(group, "rect", x=left, y=y - 8, width=_BAR * probability, height=9, fill=_BLUE)
            add_element(group, "text", _percent(probability), x=width - 6, y=y, text_anchor="end")
    return Drawing(ElementTree.tostring(root, encoding="unicode"))


def draw_sites(sites: Sequence[tuple[Sequence[str], str]], edges: Sequence[tuple[int, int]]) -> Drawing:
    """Each site has some lines, of which the first is its name, and a role: "latent", "observed" or "known"."""
    texts = [[short(line, 28) for line in lines] for lines, _ in sites]
    sizes = [(max(8.4 * len(own[0]), 6.6 * max(map(len, own))) + 22, 16 * len(own) + 14) for own in texts]
    root, groups = _canvas(sizes, edges, True, "The model as a graph")
    for (lines, role), own, group, (width, height) in zip(sites, texts, groups, sizes, strict=True):
        add_element(group, "title", short(lines[0], 200))
        corner, fill = 3 if role == "known" else 16, _FILLS.get(role, "#fff")
        add_element(group, "rect", width=width, height=height, rx=corner, fill=fill, stroke=_INK)
        for i, text in enumerate(own):
            add_element(
                group, "text", text, x=width / 2, y=20 + 16 * i, font_size=11 if i else 14, text_anchor="middle"
            )
    return Drawing(ElementTree.tostring(root, encoding="unicode"))


def _canvas(
    sizes: Sequence[tuple[float, float]], edges: Sequence[tuple[int, int]], directed: bool, label: str
) -> tuple[ElementTree.Element, list[ElementTree.Element]]:
    """A picture of the edges, and a group at the top left corner of each box."""
    layout = lay_out(sizes, edges)
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _set(root, width=layout.width, height=layout.height, viewBox=f"0 0 {layout.width} {layout.height}")
    _set(root, font_family="system-ui, sans-serif", font_size=11, fill=_INK, aria_label=label)
    add_element(root, "rect", width="100%", height="100%", fill="#fff")
    marker = add_element(
        root, "marker", id="head", viewBox="0 0 10 10", refX=8, refY=5, markerWidth=10, markerHeight=10
    )
    _set(marker, orient="auto", markerUnits="userSpaceOnUse")
    add_element(marker, "path", d="M0 0L10 5L0 10z", fill=_GREY)
    for path in layout.paths:
        add_element(root, "path", d=path, fill="none", stroke=_GREY, marker_end="url(#head)" if directed else "none")
    corners = zip(layout.centres, layout.tops, sizes, strict=True)
    return root, [
        add_element(root, "g", transform=f"translate({x - width / 2:.1f} {y:.0f})") for x, y, (width, _) in corners
    ]


def _shown(bars: list[tuple[Hashable, float]]) -> list[tuple[str, float]]:
    """Of many states the most probable, in their own order, and then the rest together."""
    kept = sorted(sorted(range(len(bars)), key=lambda i: -bars[i][1])[: _MOST_STATES - (len(bars) > _MOST_STATES)])
    shown = [(short(bars[i][0], 16), bars[i][1]) for i in kept]
    rest = (f"{len(bars) - len(kept)} others", max(0.0, 1 - sum(p for _, p in shown)))
    return shown if len(kept) == len(bars) else [*shown, rest]


def _percent(probability: float) -> str:
    if 1e-12 < probability < 0.0005:
        return "<0.1%"
    return "100%" if probability > 1 - 1e-12 else f"{min(probability, 0.999):.1%}"


def _set(element: ElementTree.Element, **attributes: object) -> None:
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))


def add_element(
    parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: object
) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    element.text = text
    _set(element, **attributes)
    return element
