"""Terms to the columns of a matrix: each feature is a product of one component from each of its term's variables."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from ..errors import InputError, too_large
from ..memory import check_fits
from .functions import options_of
from .syntax import Bracketed, Call, Chain, Literal, Node, Signed, columns_in, written
from .terms import Terms, fully_coded

MOST_FEATURES = 10_000
_FEWER = "Keep fewer interactions, or give a column with many levels group effects, as in (1 | g)."


class Variable(NamedTuple):
    """A column or a call. Its components are a factor's levels, the columns of a basis, or else its one number."""

    node: Node
    name: str
    size: int
    levels: tuple[Hashable, ...] | None = None
    reference: int = 0
    is_truth: bool = False  # a factor, as in R, but one whose effect goes by its plain name

    def components(self, is_full: bool) -> list["Component"]:
        if self.levels is None:
            suffixes = dict(enumerate(f"[{k + 1}]" * (self.size > 1) for k in range(self.size)))
        elif self.is_truth and not is_full:
            suffixes = {1: ""}
        else:
            suffixes = {k: f"[{level}]" for k, level in enumerate(self.levels) if is_full or k != self.reference}
        return [Component(self, k, self.name + suffix) for k, suffix in suffixes.items()]


class Component(NamedTuple):
    variable: Variable
    position: int
    name: str

    def values(self, values: np.ndarray, fill: np.ndarray) -> np.ndarray:
        """From the variable's numbers or codes, with the training mean where they are unknown."""
        own = values if values.ndim == 1 else values[:, self.position]
        return np.where(np.isnan(own), fill[self.position], own == self.position if self.variable.levels else own)

    @property
    def degree(self) -> float:
        node = self.variable.node
        is_raw = isinstance(node, Call) and node.function == "poly" and options_of(node).get("raw")
        return self.position + 1 if is_raw else 1 if self.variable.levels else _degree(node)


class Features(NamedTuple):
    """The columns of a matrix. An intercept is the product of nothing."""

    products: tuple[tuple[Component, ...], ...]

    @classmethod
    def of(cls, terms: Terms, variables: Mapping[Node, Variable]) -> "Features":
        """Without the intercept. Within a term, the first variable's components change fastest."""
        factors = {node for node, variable in variables.items() if variable.levels}
        products: list[tuple[Component, ...]] = []
        for term, full in zip(terms.terms, fully_coded(terms, factors), strict=True):
            sizes = [variables[node].size - (node in factors and node not in full) for node in term]
            if len(products) + math.prod(sizes) > MOST_FEATURES:
                template = (
                    "With the term {term!r}, the formula has more than {most:,} coefficients, the limit. {remedy}"
                )
                name = ":".join(variables[node].name for node in term)
                raise InputError(template, cause="formula too large", term=name, most=MOST_FEATURES, remedy=_FEWER)
            parts = [variables[node].components(node in full) for node in reversed(term)]
            products += [product[::-1] for product in itertools.product(*parts)]
        return cls(tuple(products))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(":".join(part.name for part in product) or "1" for product in self.products)

    @property
    def is_indicator(self) -> np.ndarray:
        return np.array([all(part.variable.levels for part in product) for product in self.products], bool)

    @property
    def within(self) -> np.ndarray:
        """At [j, k], whether feature k is of a lower degree than j, and reads no column that j does not."""
        reads = [columns_in(*(part.variable.node for part in product)) for product in self.products]
        places = {column: i for i, column in enumerate(dict.fromkeys(itertools.chain(*reads)))}
        incidence = np.zeros((len(reads), len(places)), np.float32)
        for j, columns in enumerate(reads):
            incidence[j, [places[column] for column in columns]] = 1
        degree = np.array([sum(part.degree for part in product) for product in self.products])
        return ((1 - incidence) @ incidence.T == 0) & (degree[:, None] > degree)

    def matrix(self, values: Mapping[Node, np.ndarray], fills: Mapping[str, np.ndarray], n_rows: int) -> np.ndarray:
        width = len(self.products)
        check_fits(n_rows * width, f"{width} features of {n_rows} rows", _FEWER)
        columns = np.ones((width, n_rows))
        with np.errstate(over="ignore", invalid="ignore"):
            for j, (column, product) in enumerate(zip(columns, self.products, strict=True)):
                for part in product:
                    column *= part.values(values[part.variable.node], fills[written(part.variable.node)])
                if len(product) > 1 and not np.isfinite(column).all():
                    raise too_large(f"the term {self.names[j]!r}")
        return columns.T


def _degree(node: Node) -> float:
    """As a polynomial, in which any other function counts as one variable."""
    match node:
        case Literal():
            return 0
        case Bracketed(inner) | Signed(_, inner) | Call("I", (inner,)):
            return _degree(inner)
        case Chain(("^",), (base, Literal(int() | float() as power))):
            return _degree(base) * max(power, 1)
        case Chain(operators, operands):
            return (sum if operators[0] in "*/" else max)(map(_degree, operands))
    return 1
