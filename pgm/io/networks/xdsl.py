"""GeNIe's XDSL: full tables, deterministic nodes and noisy-max nodes."""

from xml.etree import ElementTree

import numpy as np

from pgm.core.errors import listing, warn
from pgm.core.graphs import faulty_row, parents_first
from pgm.core.wording import Message

from .content import IDENTIFIER, Builder, Name, Network, fail, spelled, unsupported, whole, with_text_names
from .elements import Element, add, document

_KNOWN_AGRUM = "aGrUM 3.3."
_PARTS = {"cpt": ("probabilities",), "deterministic": ("resultingstates",), "noisymax": ("strengths", "parameters")}


def read(root: Element, normalize: bool) -> Network[str]:
    root.allow("nodes", "properties", "extensions", "observationcost", "cases")
    nodes, builder = root.one("nodes"), Builder[str](normalize)
    nodes.allow(*_PARTS)
    writers = [own.attributes.get("app", "") for part in root.all("extensions") for own in part.all("genie")]
    agrum = next((name for name in writers if "agrum" in name.lower()), None)
    for element in nodes.children:
        element.allow("state", "parents", "property", *_PARTS[element.tag])
        if "dynamic" in element.attributes:
            unsupported(element.line, f"the dynamic node {_id(element)!r}")
        builder.declare(_id(element), [_id(state) for state in element.all("state")], element.line)
    for element in nodes.children:
        node = _id(element)
        scope = [*(parent for parents in element.all("parents") for parent in parents.text.split()), node]
        shape, entries = builder.reserve(scope, element.line), element.one(_PARTS[element.tag][-1])
        if element.tag == "cpt":
            table = builder.shaped(node, entries.numbers(), shape, entries.line)
            if agrum and len(shape) > 2:
                table = _as_agrum_meant(node, table, agrum)
        elif element.tag == "deterministic":
            table = _deterministic(node, entries, builder.states[node], shape)
        else:
            rows = builder.shaped(node, entries.numbers(), (sum(shape[:-1]) + 1, shape[-1]), entries.line)
            table = _noisy_max(node, element, rows, shape)
        builder.define(scope, table, entries.line)
    return builder.finish()


def write(named: Network[Name]) -> str:
    network = with_text_names(named, "XDSL", IDENTIFIER, r"\w+")
    root = ElementTree.Element("smile", version="1.0", id="unknown", numsamples="10000")
    nodes, tables = add(root, "nodes"), {scope[-1]: (scope[:-1], table) for scope, table in network.factors}
    for node in parents_first({node: parents for node, (parents, _) in tables.items()}):  # as GeNIe requires
        element, (parents, table) = add(nodes, "cpt", id=node), tables[node]
        for state in network.states[node]:
            add(element, "state", id=state)
        if parents:
            add(element, "parents", " ".join(parents))
        add(element, "probabilities", spelled(table))
    layout = add(add(root, "extensions"), "genie", version="1.0", app="pgm", name="unknown")
    for i, element in enumerate(nodes):
        icon, left, top = add(layout, "node", id=element.attrib["id"]), 20 + i % 8 * 140, 20 + i // 8 * 90
        add(icon, "name", element.attrib["id"])
        add(icon, "interior", color="e5f6f7")
        add(icon, "outline", color="000080")
        add(icon, "font", color="000000", name="Arial", size="8")
        add(icon, "position", f"{left} {top} {left + 110} {top + 50}")
    return document(root)


def _id(element: Element) -> str:
    if "id" not in element.attributes:
        fail(element.line, f"<{element.tag}> has no id.")
    return element.attributes["id"]


def _as_agrum_meant(node: str, table: np.ndarray, writer: str) -> np.ndarray:
    """aGrUM lets the first parent vary fastest, where the format has the last."""
    if not writer.startswith(_KNOWN_AGRUM):
        template = (
            "{writer} wrote this file, so the table of node {column!r} is read with its first parent varying fastest, "
            "as {known}x writes it. Compare it with the original, or save the network as BIF."
        )
        warn(Message(template, "parent order", column=node, writer=writer, known=_KNOWN_AGRUM))
    return np.moveaxis(table.reshape(*table.shape[-2::-1], -1).T, 0, -1)


def _deterministic(node: str, entries: Element, states: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
    results, codes = entries.text.split(), {state: i for i, state in enumerate(states)}
    if unknown := [result for result in results if result not in codes]:
        fail(entries.line, f"node {node!r} has no state {unknown[0]!r}. Its states are {listing(states)}.")
    if len(results) != np.prod(shape[:-1]):
        fail(entries.line, f"node {node!r} needs {np.prod(shape[:-1]):.0f} resulting states, but has {len(results)}.")
    return (np.array([codes[result] for result in results])[:, None] == np.arange(shape[-1])).reshape(shape) * 1.0


def _noisy_max(node: str, element: Element, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each parent, and the leak in the last row, proposes a state. The node takes the first of those proposed.

    A parent's rows come in the order in which ``strengths`` lists its states.
    """
    if fault := faulty_row(rows):
        fail(element.one("parameters").line, f"the noisy-max parameters of node {node!r} {fault[1]}.")
    strengths = [whole(word, own.line, "a state") for own in element.all("strengths") for word in own.text.split()]
    no_earlier = (rows / rows.sum(1, keepdims=True))[:, ::-1].cumsum(1)[:, ::-1]
    product, start = no_earlier[-1], 0
    for size in shape[:-1]:
        order = strengths[start : start + size]
        if sorted(order) != list(range(size)) or len(strengths) != len(rows) - 1:
            fail(element.line, f"<strengths> of node {node!r} must list each state of each parent once.")
        product = product[..., None, :] * no_earlier[start : start + size][np.argsort(order)]
        start += size
    return np.abs(np.diff(product, append=0))
