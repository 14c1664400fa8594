"""BIF, in the dialects of bnlearn, JavaBayes and aGrUM."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from pgm.core.errors import listing, warn
from pgm.core.graphs import row_name
from pgm.core.wording import Message

from .content import (
    Builder,
    Name,
    Network,
    fail,
    labelled_rows,
    number,
    quoted,
    spelled,
    unsupported,
    whole,
    with_text_names,
)
from .tokens import Token, Tokens

_WORD = r'(?:[^\s{}()\[\],;|"/]|/(?![/*]))++'
_TOKEN = re.compile(
    rf'(?P<skip>\s+|//[^\n]*|/\*.*?\*/)|(?P<mark>[{{}}()\[\],;|])|"(?P<text>[^"]*)"|(?P<word>{_WORD})', re.DOTALL
)
_STATEMENT = re.compile(
    r"property |type discrete |variable \S+ \{|probability \("
    r"|(?:table|default|\([^()]*\))(?: [-+]?[0-9.]\S*| ,)+(?: ;|$)"
)
_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "table", "default"}
SIGN = re.compile(r"^[ \t]*probability\s*\([^(){}]*\)\s*\{", re.MULTILINE | re.IGNORECASE)


class _Entry(NamedTuple):
    key: str | tuple[str, ...]  # "table", "default", or the parents' states
    values: list[float]
    line: int


def read(source: str, normalize: bool) -> Network[str]:
    tokens, builder, blocks, is_in_network = Tokens(source, _TOKEN), Builder[str](normalize), [], False
    while True:
        while is_in_network and tokens.accept("property"):
            _property(tokens)
        _skip_free_text(tokens)
        line = tokens.line
        if tokens.accept("network"):
            while not tokens.accept("{"):
                tokens.name("'{'")
            is_in_network = True
        elif tokens.accept("variable"):
            node = tokens.name()
            builder.declare(node, _states(tokens, node), line)
        elif tokens.accept("probability"):
            blocks.append((*_probability(tokens), line))
        elif is_in_network and tokens.accept("}"):
            is_in_network = False
        elif tokens.done and not is_in_network:
            break
        else:
            tokens.refuse("'}'" if tokens.done else "'network', 'variable' or 'probability'")
    for scope, entries, line in blocks:
        _define(builder, scope, entries, line)
    return builder.finish()


def write(named: Network[Name]) -> str:
    network = with_text_names(named, "BIF", _WORD, _WORD)
    if reserved := _KEYWORDS.intersection(itertools.chain(network.states, *network.states.values())):
        template = "{names} is a keyword of BIF. pgm reads it back, but pyAgrum does not: give that XMLBIF (.xml)."
        warn(Message(template, "format", names=listing(sorted(reserved))))
    lines = ["network unknown {", "}"]
    for node, states in network.states.items():
        lines += [f"variable {node} {{", f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};", "}"]
    for scope, table in network.factors:
        lines.append(f"probability ( {scope[-1]}{' | ' * (len(scope) > 1)}{', '.join(scope[:-1])} ) {{")
        for given, row in labelled_rows(network, scope, table):
            key = f"({', '.join(given)})" if given else "table"
            lines.append(f"  {key} {spelled(row, ', ')};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _skip_free_text(tokens: Tokens) -> None:
    """Text between blocks has no braces. A block's heading is what comes just before the next one."""
    *before, last = tokens.ahead("{}")
    words = _spelling(before)
    if last.text != "{":
        count = 0 if words[:1] in (["variable"], ["probability"]) else len(words)
    elif words[-2:-1] == ["variable"] and words[-1] != ")":
        count = len(words) - 2
    else:
        heading = ["probability", "("] if words[-1:] == [")"] else ["network"]
        starts = [i for i in range(len(words)) if words[i : i + len(heading)] == heading]
        count = max(starts, default=sum(token.line < last.line for token in before[:-1]))
    for _ in range(count):
        if "{" in (token := tokens.take()).text:
            fail(token.line, "a quotation mark between the blocks is not closed.")


def _property(tokens: Tokens) -> list[str]:
    """The words of a property. One that lacks its semicolon ends where a line begins another statement."""
    coming, words, depth = tokens.ahead(";"), [], 0
    spelling = _spelling(coming)
    for i, token in enumerate(coming[:-1]):
        depth += (spelling[i] == "{") - (spelling[i] == "}")
        if depth < 0 or (i and token.line > coming[i - 1].line and _STATEMENT.match(" ".join(spelling[i : i + 200]))):
            break
        words.append(tokens.take().text)
    tokens.accept(";")
    return " ".join(words).replace("=", " ").split()


def _spelling(tokens: list[Token]) -> list[str]:
    """In lower case. What is in quotes is never a keyword or a mark."""
    return ['"' if token.kind == "text" else token.text.lower() for token in tokens]


def _names(tokens: Tokens, closing: str) -> list[str]:
    """With commas between the names, a name may have spaces in it; without, spaces separate names."""
    groups: list[list[str]] = [[]]
    while not tokens.accept(closing):
        if tokens.accept(","):
            groups.append([])
        else:
            groups[-1].append(tokens.name(f"a name or {closing!r}"))
    return groups[0] if len(groups) == 1 else [" ".join(group) for group in groups if group]


def _states(tokens: Tokens, node: str) -> list[str]:
    states: list[str] = []
    tokens.expect("{")
    while not tokens.accept("}"):
        line = tokens.line
        if tokens.accept("property"):
            _property(tokens)
            continue
        if states:
            tokens.refuse("'property' or '}'")
        tokens.expect("type")
        if not tokens.accept("discrete"):
            unsupported(line, f"the type {quoted(tokens.name())} of node {node!r}")
        tokens.expect("[")
        count = whole(tokens.name(), line, "the number of states")
        tokens.expect("]")
        tokens.expect("{")
        states = _names(tokens, "}")
        tokens.accept(";")
        if len(states) != count:
            fail(line, f"node {node!r} declares {count} states, but lists {len(states)}: {listing(states)}.")
    return states


def _probability(tokens: Tokens) -> tuple[list[str], list[_Entry]]:
    tokens.expect("(")
    node = tokens.name()
    if not tokens.accept("|"):
        tokens.accept(",")
    parents, entries = _names(tokens, ")"), []
    tokens.expect("{")
    while not tokens.accept("}"):
        line = tokens.line
        key: str | tuple[str, ...]
        if tokens.accept("property"):
            if (words := _property(tokens))[:1] == ["function"]:
                unsupported(line, f"'property {' '.join(words[:2])}', which leaves rows of node {node!r} unlisted,")
            continue
        if tokens.accept("("):
            key = tuple(_names(tokens, ")"))
        elif tokens.at("table") or tokens.at("default"):
            key = tokens.take().text.lower()
        else:
            tokens.refuse(f"'table', 'default', a row or '}}' for node {node!r}")
        values = []
        while not tokens.accept(";"):
            if not tokens.accept(","):
                values.append(number(tokens.name("a number or ';'"), line))
        entries.append(_Entry(key, values, line))
    return [*parents, node], entries


def _define(builder: Builder[str], scope: list[str], entries: list[_Entry], line: int) -> None:
    *parents, node = scope
    shape = builder.reserve(scope, line)
    codes = [{state: i for i, state in enumerate(builder.states[parent])} for parent in parents]
    table, row_lines = np.zeros(shape), np.zeros(shape[:-1], int)
    defaults = [entry for entry in entries if entry.key == "default"]
    if len(defaults) > 1:
        fail(defaults[1].line, f"node {node!r} has a second default row.")
    for key, values, own_line in entries:
        if key == "table":
            if row_lines.any():
                fail(own_line, f"node {node!r} has a 'table' beside other rows.")
            # The node's own state varies slowest in this form.
            table = np.moveaxis(builder.shaped(node, values, (shape[-1], *shape[:-1]), own_line), 0, -1)
            row_lines[...] = own_line
        elif key != "default":
            given = [" ".join(key)] if len(parents) == 1 else key
            if len(given) != len(parents):
                fail(own_line, f"a row of node {node!r} names {len(given)} states for {len(parents)} parents.")
            for parent, state, known in zip(parents, given, codes, strict=True):
                if state not in known:
                    fail(own_line, f"parent {parent!r} has no state {state!r}. Its states are {listing(known)}.")
            row = tuple(known[state] for state, known in zip(given, codes, strict=True))
            if row_lines[row]:
                fail(own_line, f"the row of {row_name(node, parents, builder.states, row)} is given twice.")
            table[row], row_lines[row] = builder.shaped(node, values, shape[-1:], own_line), own_line
    unlisted = row_lines == 0
    for _, values, own_line in defaults:
        table[unlisted], row_lines[unlisted] = builder.shaped(node, values, shape[-1:], own_line), own_line
    if not row_lines.all():
        row = tuple(map(int, np.unravel_index(row_lines.argmin(), row_lines.shape)))
        fail(line, f"the row of {row_name(node, parents, builder.states, row)} is missing.")
    builder.define(scope, table, line, row_lines)
