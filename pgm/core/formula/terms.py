"""A right side to its terms, in R's order, and R's rule for coding the factors in them."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from ..errors import InputError
from .functions import PLACES, check_number, check_variable, options_of
from .syntax import Bracketed, Call, Chain, Dot, Literal, Name, Node, Signed, columns_in, misplaced

MOST_TERMS = 5_000
_MOST_STEPS = 1_000_000  # terms formed on the way, most of them repeats

Term = tuple[Node, ...]  # the variables whose product it is
_Masks = dict[int, None]  # terms in order, each with one bit a variable


class Terms(NamedTuple):
    intercept: bool
    terms: tuple[Term, ...]

    @property
    def variables(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(itertools.chain(*self.terms)))


class GroupTerms(NamedTuple):
    """``(effects | columns)``, where several columns are an interaction."""

    effects: Terms
    columns: tuple[str, ...]
    correlated: bool


class Expansion(NamedTuple):
    population: Terms
    offsets: tuple[Node, ...]
    groups: tuple[GroupTerms, ...]

    @property
    def variables(self) -> tuple[Node, ...]:
        """Those of the population terms and of the groups' effects."""
        parts = [self.population, *(group.effects for group in self.groups)]
        return tuple(dict.fromkeys(variable for part in parts for variable in part.variables))

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for group in self.groups for column in group.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*columns_in(*self.variables, *self.offsets), *self.grouping_columns]))


def expand(right: Node, dot: Sequence[str]) -> Expansion:
    """``dot`` lists the columns that ``.`` stands for."""
    expander = _Expander(dot, itertools.count())
    population = expander.terms_of(right, is_outermost=True)
    return Expansion(population, tuple(expander.offsets), tuple(expander.groups))


def fully_coded(terms: Terms, factors: Container[Node]) -> list[set[Node]]:
    """For each term, the factors that get an indicator for every level. The others leave out their reference.

    A factor leaves it out if the rest of its term is empty, or is part of an earlier term. Without an intercept, the
    first factor takes its place.
    """
    holders: dict[Node, set[int]] = defaultdict(set)
    coded, lacks_intercept = [], not terms.intercept
    for i, term in enumerate(terms.terms):
        own = [variable for variable in term if variable in factors]
        rests = {factor: [holders[other] for other in term if other != factor] for factor in own}
        coded.append({factor for factor, rest in rests.items() if rest and not set.intersection(*rest)})
        if lacks_intercept and own:
            coded[-1].add(own[0])
            lacks_intercept = False
        for variable in term:
            holders[variable].add(i)
    return coded


class _Expander:
    """One list of terms: the population's, or one group's. ``steps`` counts the work of all."""

    def __init__(self, dot: Sequence[str], steps: "itertools.count[int]") -> None:
        self.dot, self.steps, self.intercept = dot, steps, True
        self.bits: dict[Node, int] = {}
        self.offsets: dict[Node, None] = {}
        self.groups: dict[GroupTerms, None] = {}

    def terms_of(self, node: Node, is_outermost: bool = False) -> Terms:
        masks = sorted(self._masks(node, True, is_outermost), key=int.bit_count)
        variables = list(self.bits)
        return Terms(self.intercept, tuple(tuple(variables[i] for i in _set_bits(mask)) for mask in masks))

    def _masks(self, node: Node, is_added: bool, is_outermost: bool = False) -> _Masks:
        """``is_outermost`` holds for what is simply added to the population terms, as groups and offsets must be."""
        match node:
            case Literal(0 | 1 as value):
                self.intercept = bool(value) == is_added
                return {}
            case Literal(int() | float()):
                raise misplaced(node, "a number among the terms must be 0 or 1. Put arithmetic in I(...)")
            case Dot():
                return self._joined(map(self._bit, map(Name, self.dot)))
            case Bracketed(Chain(("|" | "||" as bar,), (effects, grouping))) if is_outermost:
                self._add_groups(node, effects, grouping, correlated=bar == "|")
                return {}
            case Bracketed(inner) | Signed("+", inner):
                return self._masks(inner, is_added, is_outermost)
            case Signed(_, inner):
                self._masks(inner, not is_added)
                return {}
            case Chain(operators) if operators[0] in "+-":
                return self._sum(node, is_added, is_outermost)
            case Chain(("^",), (base, exponent)):
                return self._power(node, self._operand(base, is_added, node), exponent)
            case Chain(operators) if operators[0] in ("*", "/", ":", "%in%"):
                return self._product(node, is_added)
            case Chain(operators) if operators[0] in "||":
                raise misplaced(node, "a group term has one bar, and is added in brackets, as in y ~ x + (1 | g)")
            case Chain():
                raise misplaced(node, "a comparison belongs in I(...)")
            case Call("offset", arguments):
                if not is_outermost:
                    raise misplaced(node, PLACES["offset"])
                options_of(node)
                check_number(arguments[0])
                self.offsets[arguments[0]] = None
                return {}
        check_variable(node)
        return {self._bit(node): None}

    def _sum(self, chain: Chain, is_added: bool, is_outermost: bool) -> _Masks:
        total: _Masks = {}
        for sign, operand in zip(("+", *chain.operators), chain.operands, strict=True):
            if sign == "+":
                self._joined(self._masks(operand, is_added, is_outermost), total)
            else:
                for mask in self._masks(operand, not is_added):
                    total.pop(mask, None)
        return total

    def _product(self, chain: Chain, is_added: bool) -> _Masks:
        left = self._operand(chain.operands[0], is_added, chain)
        for symbol, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = self._operand(operand, is_added, chain)
            kept = {"*": [*left, *right], "/": [*left]}.get(symbol, [])
            outer = [functools.reduce(operator.or_, left)] if symbol == "/" else left
            inner = [functools.reduce(operator.or_, right)] if symbol == "%in%" else right
            left = self._joined(itertools.chain(kept, (one | other for one in outer for other in inner)))
        return left

    def _power(self, node: Node, base: _Masks, exponent: Node) -> _Masks:
        if not isinstance(exponent, Literal) or type(exponent.value) is not int or exponent.value < 1:
            raise misplaced(node, "the power of terms is a whole number from 1. Put arithmetic in I(...)")
        result = base
        for _ in range(min(exponent.value, len(base)) - 1):
            result = self._joined(one | other for one in base for other in result)
        return result

    def _operand(self, node: Node, is_added: bool, whole: Node) -> _Masks:
        """R would drop the whole product in silence."""
        if not (masks := self._masks(node, is_added)):
            raise misplaced(whole, "one side of that holds no term. Put arithmetic in I(...)")
        return masks

    def _add_groups(self, node: Node, effects: Node, grouping: Node, correlated: bool) -> None:
        terms = _Expander(self.dot, self.steps).terms_of(effects)
        if not terms.intercept and not terms.terms:
            raise misplaced(node, "that gives the groups no effect")
        for columns in _groupings(grouping):
            self.groups[GroupTerms(terms, columns, correlated)] = None
            _check_size(len(self.groups) * (1 + len(terms.terms)))

    def _bit(self, variable: Node) -> int:
        return self.bits.setdefault(variable, 1 << len(self.bits))

    def _joined(self, masks: Iterable[int], total: _Masks | None = None) -> _Masks:
        total = {} if total is None else total
        for mask in masks:
            total[mask] = None
            _check_size(len(total), next(self.steps))
        return total


def _groupings(node: Node) -> list[tuple[str, ...]]:
    """The columns of each grouping. As in lme4, ``a/b`` gives ``b:a`` and then ``a``."""
    match node:
        case Name(column):
            return [(column,)]
        case Bracketed(inner) | Call("C", (inner,)):
            return _groupings(inner)
        case Chain(operators, operands) if set(operators) <= {"+", "/", ":"}:
            left = _groupings(operands[0])
            for symbol, right in zip(operators, map(_groupings, operands[1:]), strict=True):
                _check_size(len(left) * len(right) + sum(map(len, left)))
                if symbol == ":":
                    left = [one + other for one in left for other in right]
                else:
                    outer = tuple(dict.fromkeys(itertools.chain(*left)))
                    left = [inner + outer for inner in right] + left if symbol == "/" else left + right
            return [tuple(dict.fromkeys(columns)) for columns in left]
    raise misplaced(node, "groups are named by a column, by a:b, or by a/b for b within a")


def _set_bits(mask: int) -> Iterable[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def _check_size(n_terms: int, n_steps: int = 0) -> None:
    if n_terms > MOST_TERMS or n_steps > _MOST_STEPS:
        template = "The formula expands past {most:,} terms, which is the limit. Keep fewer interactions."
        raise InputError(template, cause="formula too large", most=MOST_TERMS)
