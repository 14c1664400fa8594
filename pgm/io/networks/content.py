"""What a network file holds, and the checks that every format shares."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, NoReturn, TypeVar

import numpy as np

from pgm.core.errors import InputError, listing
from pgm.core.graphs import faulty_row, parents_first, row_name
from pgm.core.wording import Message

Name = TypeVar("Name", bound=Hashable)  # of a node or state
MOST_BYTES = 2**26  # of a file, after decompression
MOST_CELLS = 2**24  # in all of a file's tables, after default rows and noisy-max nodes are expanded
MOST_SCOPE = 32  # variables in one table
MOST_DEPTH = 64  # of brackets or XML elements

IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Regression(NamedTuple):
    """A Gaussian node. ``coef`` is by parent."""

    intercept: float
    coef: dict[Hashable, float]
    sigma: float


class Network(NamedTuple, Generic[Name]):
    """Variables with their states, and tables with an axis for each variable of their scope.

    In a directed network each variable has one table, whose scope is its parents and then itself. A network of
    Gaussian nodes has ``regressions`` alone.
    """

    states: dict[Name, tuple[Name, ...]]
    factors: list[tuple[tuple[Name, ...], np.ndarray]]
    directed: bool = True
    regressions: dict[Name, Regression] | None = None


def fail(line: int, message: str) -> NoReturn:
    raise InputError("line {row}: {fault}", cause="network file", row=line, fault=message)


def unsupported(line: int, construct: str) -> NoReturn:
    fail(line, f"{construct} is not supported. pgm reads discrete chance nodes with full tables.")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def number(word: str, line: int) -> float:
    if not _NUMBER.fullmatch(word):
        hint = " Write decimals with a point." if re.fullmatch(r"[0-9]+,[0-9]+", word) else ""
        fail(line, f"expected a number, but found {quoted(word)}.{hint}")
    return float(word)


def whole(word: str, line: int, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", word):
        fail(line, f"expected {what}, a whole number, but found {quoted(word)}.")
    return int(word)


def renormalized(table: np.ndarray) -> np.ndarray:
    """Rows that are right to the last digit are left alone, so that a file we wrote reads back exactly."""
    totals = table.sum(-1, keepdims=True)
    return table / np.where(np.abs(totals - 1) < 1e-14, 1, totals)


class Builder(Generic[Name]):
    """Gathers a directed network, and refuses what is wrong with it by line."""

    def __init__(self, normalize: bool) -> None:
        self.normalize = normalize
        self.states: dict[Name, tuple[Name, ...]] = {}
        self._lines: dict[Name, int] = {}
        self._tables: dict[Name, tuple[tuple[Name, ...], np.ndarray]] = {}
        self._cells = 0

    def declare(self, node: Name, states: Sequence[Name], line: int) -> None:
        if node in self.states:
            fail(line, f"node {node!r} was already declared on line {self._lines[node]}.")
        if node == "" or not states:
            fail(line, f"node {node!r} has no {'name' if states else 'states'}.")
        if twice := [state for state, count in Counter(states).items() if count > 1]:
            fail(line, f"node {node!r} has the state {listing(twice)} more than once.")
        self.states[node], self._lines[node] = tuple(states), line

    def reserve(self, scope: Sequence[Name], line: int) -> tuple[int, ...]:
        """The shape of a table over these variables, once it is known to fit."""
        for node in scope:
            if node not in self.states:
                fail(line, f"node {node!r} is not declared. The nodes are {listing(self.states)}.")
        if len(scope) > MOST_SCOPE:
            fail(line, f"a table has {len(scope)} variables, and the limit is {MOST_SCOPE}.")
        if len(set(scope)) < len(scope):
            fail(line, f"the table over {listing(scope)} names a node twice.")
        shape = tuple(len(self.states[node]) for node in scope)
        self._cells += math.prod(shape)
        if self._cells > MOST_CELLS:
            fail(line, f"the table over {listing(scope)} takes the file past the limit of {MOST_CELLS:,} entries.")
        return shape

    def shaped(self, node: Name, values: Sequence[float], shape: tuple[int, ...], line: int) -> np.ndarray:
        if len(values) != math.prod(shape):
            fail(line, f"node {node!r} needs {math.prod(shape)} probabilities here, but has {len(values)}.")
        return np.array(values, dtype=float).reshape(shape)

    def define(self, scope: Sequence[Name], table: np.ndarray, line: int, row_lines: np.ndarray | None = None) -> None:
        """Set the table of the scope's last node. ``row_lines`` holds the line of each row."""
        *parents, node = scope
        if node in self._tables:
            fail(line, f"node {node!r} has a second table.")
        if fault := faulty_row(table, self.normalize):
            row, why = fault
            template = "the probabilities of {which} {why}."
            if not self.normalize and not faulty_row(table[row], any_sum=True):
                template += " If the rows are counts or weights, pass {@normalize=True}."
            which = row_name(node, parents, self.states, row)
            fail(line if row_lines is None else row_lines[row], Message(template, which=which, why=why, column=node))
        self._tables[node] = tuple(scope), renormalized(table)

    def finish(self) -> Network[Name]:
        if not self.states:
            fail(1, "the file declares no node.")
        for node, line in self._lines.items():
            if node not in self._tables:
                fail(line, f"node {node!r} has no probability table.")
        parents_first({node: scope[:-1] for node, (scope, _) in self._tables.items()})
        return Network(self.states, [self._tables[node] for node in self.states])


def with_text_names(network: Network[Name], format_name: str, node_pattern: str, state_pattern: str) -> Network[str]:
    """The network with its names as text, if the format can hold them all."""
    if not network.directed:
        raise InputError(
            "{kind} holds only Bayesian networks. Write a field as .uai.", cause="format", kind=format_name
        )

    def checked(names: Sequence[Name], pattern: str, what: str) -> tuple[str, ...]:
        texts = tuple(map(str, names))
        if unfit := [text for text in texts if not (text.isprintable() and re.fullmatch(pattern, text))]:
            other = "" if format_name == "XMLBIF" else "write XMLBIF (.xml), "
            template = "{kind} cannot hold the {what} {names}. Rename it, {other}or use save."
            raise InputError(template, cause="format", kind=format_name, what=what, names=listing(unfit), other=other)
        if len(set(texts)) < len(texts):
            template = "The names {names} are not distinct as text. Rename one, or use save."
            raise InputError(template, cause="format", names=listing(names))
        return texts

    nodes = dict(zip(network.states, checked(list(network.states), node_pattern, "node name"), strict=True))
    states = {nodes[n]: checked(own, state_pattern, f"node {n!r} with the state") for n, own in network.states.items()}
    return Network(states, [(tuple(nodes[n] for n in scope), table) for scope, table in network.factors])


def spelled(values: np.ndarray, separator: str = " ") -> str:
    """Numbers with every digit, and without exponents, which some readers reject."""
    return separator.join(np.format_float_positional(value, trim="0") for value in values.ravel())


def labelled_rows(
    network: Network[Name], scope: Sequence[Name], table: np.ndarray
) -> Iterator[tuple[tuple[Name, ...], np.ndarray]]:
    labels = itertools.product(*(network.states[parent] for parent in scope[:-1]))
    return zip(labels, table.reshape(-1, table.shape[-1]), strict=True)
