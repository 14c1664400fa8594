"""XML as a tree whose elements know their lines. No entity is expanded and nothing is fetched."""

import dataclasses
import re
from xml.etree import ElementTree
from xml.parsers import expat

from .content import MOST_DEPTH, fail, number, unsupported


@dataclasses.dataclass
class Element:
    """Tags and attribute names are in lower case."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = dataclasses.field(default_factory=list)
    pieces: list[str] = dataclasses.field(default_factory=list)

    @property
    def text(self) -> str:
        self.allow()
        return "".join(self.pieces).strip()

    def numbers(self) -> list[float]:
        return [number(word, self.line) for word in re.split(r",?\s+", self.text) if word]

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        if len(found := self.all(tag)) != 1:
            fail(self.line, f"<{self.tag}> needs one <{tag}>, but has {len(found)}.")
        return found[0]

    def allow(self, *tags: str) -> None:
        """Refuse any other child."""
        for child in self.children:
            if child.tag not in tags:
                name = f" {child.attributes['id']!r}" if "id" in child.attributes else ""
                unsupported(child.line, f"the element <{child.tag}>{name} in <{self.tag}>")


def parse(source: str) -> Element:
    """The root element."""
    parser, path = expat.ParserCreate(), [Element("", {}, 1)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(path) > MOST_DEPTH:
            fail(parser.CurrentLineNumber, f"elements are nested more than {MOST_DEPTH} deep.")
        element = Element(tag.lower(), {k.lower(): v for k, v in attributes.items()}, parser.CurrentLineNumber)
        path[-1].children.append(element)
        path.append(element)

    def entity(name: str, *details: object) -> None:
        fail(parser.CurrentLineNumber, f"the XML entity {name!r} is not expanded. Write its text in place.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: path.pop()
    parser.CharacterDataHandler = lambda text: path[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    # The text is decoded already, and JavaBayes wrote its declaration in capitals, which XML forbids.
    source = re.sub(r"\A\s*<\?xml\s[^>]*>", lambda found: "\n" * found[0].count("\n"), source, flags=re.IGNORECASE)
    try:
        parser.Parse(source, True)
    except expat.ExpatError as error:
        fail(error.lineno, f"the XML is not well formed ({expat.ErrorString(error.code)}).")
    return path[0].children[0]


def add(parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: str) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child


def document(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
