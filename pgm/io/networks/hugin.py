"""Hugin's NET language, for discrete chance nodes."""

import re

import numpy as np

from .content import IDENTIFIER, MOST_DEPTH, Builder, Name, Network, fail, number, spelled, unsupported, with_text_names
from .tokens import Token, Tokens

_TOKEN = re.compile(
    r'(?P<skip>\s+|%[^\n]*)|(?P<mark>[{}()=;|])|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<word>[^\s{}()=;|"%]+)', re.DOTALL
)
_OTHER_KINDS = ("continuous", "decision", "utility", "function", "class", "instance", "temporal")

_Attributes = dict[str, tuple[list[Token], int]]  # name to the words of its value, and its line


def read(source: str, normalize: bool) -> Network[str]:
    tokens, builder, potentials = Tokens(source, _TOKEN), Builder[str](normalize), []
    while not tokens.done:
        line = tokens.line
        tokens.accept("discrete")
        if tokens.accept("net"):
            _attributes(tokens)
        elif tokens.accept("node"):
            node = tokens.name()
            builder.declare(node, _states(_attributes(tokens)), line)
        elif tokens.accept("potential"):
            potentials.append((_scope(tokens), _attributes(tokens), line))
        elif any(map(tokens.at, _OTHER_KINDS)):
            unsupported(line, f"'{tokens.take().text} {tokens.next.text}'")
        else:
            tokens.refuse("'net', 'node' or 'potential'")
    for scope, attributes, line in potentials:
        node, shape = scope[-1], builder.reserve(scope, line)
        if "data" not in attributes:
            if "model_data" in attributes:
                unsupported(attributes["model_data"][1], f"'model_data', an expression for node {node!r},")
            fail(line, f"the potential of node {node!r} has no data.")
        words, line = attributes["data"]
        table = builder.shaped(node, [number(word.text, word.line) for word in words], shape, line)
        builder.define(scope, table, line, np.reshape([word.line for word in words[:: shape[-1]]], shape[:-1]))
    return builder.finish()


def write(named: Network[Name]) -> str:
    network = with_text_names(named, "Hugin NET", IDENTIFIER, r'[^"\\]+')
    lines = ["net", "{", "}"]
    for node, states in network.states.items():
        listed = " ".join(f'"{state}"' for state in states)
        lines += [f"node {node}", "{", f"  states = ( {listed} );", "}"]
    for (*parents, node), table in network.factors:
        given = f" | {' '.join(parents)}" if parents else ""
        lines += [f"potential ( {node}{given} )", "{", f"  data = {_nested(table)};", "}"]
    return "\n".join(lines) + "\n"


def _nested(table: np.ndarray) -> str:
    return "(" + (spelled(table) if table.ndim == 1 else "\n    ".join(map(_nested, table))) + ")"


def _states(attributes: _Attributes) -> list[str]:
    """Numbered and interval nodes may leave their labels empty, and are then named by their values."""
    labels, values = ([word.text for word in attributes.get(key, ([], 0))[0]] for key in ("states", "state_values"))
    if any(labels):
        return [re.sub(r'\\(["\\])', r"\1", label) for label in labels]
    if len(values) == len(labels) + 1:
        return [f"{values[i]} - {values[i + 1]}" for i in range(len(labels))]
    return values if len(values) == len(labels) else [str(i) for i in range(len(labels))]


def _scope(tokens: Tokens) -> list[str]:
    tokens.expect("(")
    node, parents = tokens.name(), []
    if not tokens.accept("|") and tokens.next.kind == "word":
        unsupported(tokens.line, f"a joint potential of {node!r} and {tokens.next.text!r}")
    while not tokens.accept(")"):
        parents.append(tokens.name("a parent or ')'"))
    return [*parents, node]


def _attributes(tokens: Tokens) -> _Attributes:
    attributes: _Attributes = {}
    tokens.expect("{")
    while not tokens.accept("}"):
        line, name = tokens.line, tokens.name("an attribute or '}'").lower()
        tokens.expect("=")
        words, depth = [], 0
        while depth or not tokens.accept(";"):
            if tokens.accept("("):
                depth += 1
                if depth > MOST_DEPTH:
                    fail(tokens.line, f"brackets are nested more than {MOST_DEPTH} deep.")
            elif depth and tokens.accept(")"):
                depth -= 1
            elif depth and name == "model_data":
                tokens.take("')'")
            elif tokens.next.kind in ("word", "text"):
                words.append(tokens.take())
            else:
                tokens.refuse(f"{')' if depth else ';'!r} to end {name!r}")
        if name in attributes and name in ("states", "data"):
            fail(line, f"{name!r} is given twice.")
        attributes[name] = words, line
    return attributes
