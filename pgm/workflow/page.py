"""The parts of a report, and the template that turns them into one page. All text is escaped there."""

import base64
import dataclasses
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from pgm.core.errors import listing
from pgm.core.wording import Message, Row, plain


class Image(NamedTuple):
    """A "picture" keeps its own size, and scrolls if it is wider than the page. An "image" shrinks."""

    svg: str
    description: str
    kind: str = "image"

    @property
    def uri(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"


class Lines(NamedTuple):
    lines: Sequence[str]
    kind: str = "lines"


class Download(NamedTuple):
    """Text to copy, or to save as a file."""

    name: str
    text: str
    kind: str = "download"

    @property
    def uri(self) -> str:
        return f"data:text/plain;charset=utf-8;base64,{base64.b64encode(self.text.encode(errors='replace')).decode()}"


class Grid(NamedTuple):
    header: list[str]
    rows: list[tuple[list[str], bool]]  # the cells, and whether the row is marked as failing
    kind: str = "grid"

    @classmethod
    def of(cls, table: pd.DataFrame, failing: np.ndarray | bool = False) -> "Grid":
        header = [str(name or "") for name in (table.index.name, *table.columns)]
        marks = np.broadcast_to(failing, len(table))
        cells = [[str(label), *map(figure, row)] for label, *row in table.itertuples()]
        return cls(header, list(zip(cells, marks.tolist(), strict=True)))

    @classmethod
    def of_figures(cls, figures: dict[str, float]) -> "Grid":
        return cls.of(pd.DataFrame({"value": figures}))


Block = str | Image | Lines | Grid | Download


@dataclasses.dataclass
class Section:
    """``blocks`` are paragraphs of text and the parts above. The verdict repeats problems and cautions."""

    title: str
    blocks: list[Block]
    problems: list[str] = dataclasses.field(default_factory=list)  # the numbers cannot be trusted
    cautions: list[str] = dataclasses.field(default_factory=list)  # the model may not suit the data


def figure(value: object) -> str:
    """Four significant digits at any magnitude."""
    if not isinstance(value, numbers.Real):
        return str(value)
    if np.isnan(float(value)):
        return ""
    return f"{float(value):.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{float(value):.4g}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def named_rows(labels: Iterable[Hashable]) -> Message:
    """Such as "row 3, 8, 11". The first is the message's row."""
    first, *others = map(plain, labels)
    return Message("{row}{others}", row=Row(first), others=f", {listing(others, 5)}" if others else "")


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pgm.workflow", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
