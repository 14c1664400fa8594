"""The parts of a report, and the template that turns them into one page. All text is escaped there."""

import dataclasses
import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from pgm.core.errors import listing
from pgm.core.wording import Message, Row, plain


class Image(NamedTuple):
    uri: str
    description: str
    kind: str = "image"


class Picture(NamedTuple):
    """An image that keeps its own size, and scrolls if it is wider than the page."""

    uri: str
    description: str
    kind: str = "picture"


class Lines(NamedTuple):
    lines: Sequence[str]
    kind: str = "lines"


class Grid(NamedTuple):
    header: list[str]
    rows: list[tuple[list[str], bool]]  # the cells, and whether the row is marked as failing
    kind: str = "grid"

    @classmethod
    def of(cls, table: pd.DataFrame, failing: Any = False) -> "Grid":
        header = [str(name or "") for name in (table.index.name, *table.columns)]
        marks = np.broadcast_to(failing, len(table))
        cells = [[str(label), *map(figure, row)] for label, *row in table.itertuples()]
        return cls(header, list(zip(cells, marks.tolist(), strict=True)))

    @classmethod
    def of_figures(cls, figures: dict[str, Any]) -> "Grid":
        return cls.of(pd.DataFrame({"value": figures}))


@dataclasses.dataclass
class Section:
    """``blocks`` are paragraphs of text and the parts above. The verdict repeats problems and cautions."""

    title: str
    blocks: list[Any]
    problems: list[str] = dataclasses.field(default_factory=list)  # the numbers cannot be trusted
    cautions: list[str] = dataclasses.field(default_factory=list)  # the model may not suit the data


def figure(value: Any) -> str:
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


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pgm.workflow", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
