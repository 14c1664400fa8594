"""XMLBIF 0.3, and the version before it that JavaBayes wrote."""

from xml.etree import ElementTree

import numpy as np

from .content import Builder, Name, Network, spelled, unsupported, with_text_names
from .elements import Element, add, document

_TRIMMED = r"\S(.*\S)?"


def read(root: Element, normalize: bool) -> Network[str]:
    root.allow("network")
    network, builder = root.one("network"), Builder[str](normalize)
    network.allow("name", "property", "variable", "definition", "probability")
    for variable in network.all("variable"):
        variable.allow("name", "type", "outcome", "value", "property")
        node = variable.one("name").text
        for kind in (variable.attributes.get("type", "nature"), *(own.text for own in variable.all("type"))):
            if kind.lower() not in ("nature", "chance", "discrete"):
                unsupported(variable.line, f"the {kind} node {node!r}")
        builder.declare(node, [state.text for state in variable.all("outcome", "value")], variable.line)
    for definition in network.all("definition", "probability"):
        definition.allow("for", "given", "table", "property")
        scope = [given.text for given in (*definition.all("given"), definition.one("for"))]
        shape, entries = builder.reserve(scope, definition.line), definition.one("table")
        table = builder.shaped(scope[-1], entries.numbers(), shape, entries.line)
        if definition.tag == "probability":  # the older form, in which the node's own state varies slowest
            table = np.moveaxis(table.reshape(shape[-1], *shape[:-1]), 0, -1)
        builder.define(scope, table, entries.line)
    return builder.finish()


def write(named: Network[Name]) -> str:
    network = with_text_names(named, "XMLBIF", _TRIMMED, _TRIMMED)
    root = ElementTree.Element("BIF", VERSION="0.3")
    body = add(root, "NETWORK")
    add(body, "NAME", "unknown")
    for node, states in network.states.items():
        variable = add(body, "VARIABLE", TYPE="nature")
        add(variable, "NAME", node)
        for state in states:
            add(variable, "OUTCOME", state)
    for (*parents, node), table in network.factors:
        definition = add(body, "DEFINITION")
        add(definition, "FOR", node)
        for parent in parents:
            add(definition, "GIVEN", parent)
        add(definition, "TABLE", spelled(table))
    return document(root)
