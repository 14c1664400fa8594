"""The functions that a formula may call, and the checks of a variable that need no data."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..errors import listing
from ..wording import Message
from . import bases
from .syntax import COMPARISONS, Bracketed, Call, Chain, Literal, Name, Node, Signed, misplaced, written

Option: TypeAlias = bool | int | float | str | tuple[float, ...]
MOST_DEGREE, MOST_DF = 20, 500
_LONGEST_CALL = 5_000  # characters, which every interaction repeats in its name


class Function(NamedTuple):
    """``apply`` takes the values and then what ``learn`` gave, or else the options."""

    apply: Callable[..., np.ndarray]
    options: tuple[str, ...] = ()
    learn: Callable[..., bases.Learned] | None = None
    is_basis: bool = False  # whether it gives several columns


def _log(x: np.ndarray, base: float | None = None) -> np.ndarray:
    return np.log(x) if base is None else np.log(x) / np.log(base)


FUNCTIONS = {
    "I": Function(np.asarray),
    "log": Function(_log, ("base",)),
    "exp": Function(np.exp),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "center": Function(bases.scaled, (), bases.learn_center),
    "scale": Function(bases.scaled, (), bases.learn_scale),
    "poly": Function(bases.poly, ("degree", "raw"), bases.learn_poly, is_basis=True),
    "bs": Function(bases.bs, ("df", "knots", "degree"), bases.learn_bs, is_basis=True),
    "ns": Function(bases.ns, ("df", "knots"), bases.learn_ns, is_basis=True),
    "C": Function(np.asarray, ("reference",)),
    "offset": Function(np.asarray),
}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
ARITHMETIC |= zip(
    COMPARISONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal), strict=True
)
# The calls that are no number, and where each belongs.
PLACES = {
    "C": "C(...) is a term of its own, and no number",
    "offset": "an offset is added to the population terms with +, and to nothing else",
    "cbind": "cbind(successes, failures) is a whole left side",
    "c": "c(...) only lists a spline's knots",
}
CALLABLE = tuple(FUNCTIONS | PLACES)

_OPTIONS: dict[str, tuple[str, Callable[[Option], bool]]] = {
    "base": ("a positive number other than 1", lambda v: isinstance(v, int | float) and v > 0 and v != 1),
    "degree": (f"a whole number from 1 to {MOST_DEGREE}", lambda v: type(v) is int and 1 <= v <= MOST_DEGREE),
    "df": (f"a whole number from 1 to {MOST_DF}", lambda v: type(v) is int and 1 <= v <= MOST_DF),
    "knots": (f"at most {MOST_DF} numbers, as in c(2, 5)", lambda v: isinstance(v, tuple) and len(v) <= MOST_DF),
    "raw": ("TRUE or FALSE", lambda v: isinstance(v, bool)),
    "reference": ("a level: a number, or text in quotation marks", lambda v: not isinstance(v, tuple)),
}


def is_call(node: Node, function: str) -> bool:
    return isinstance(node, Call) and node.function == function


def is_basis(node: Node) -> bool:
    return isinstance(node, Call) and node.function in FUNCTIONS and FUNCTIONS[node.function].is_basis


def is_comparison(node: Node) -> bool:
    match node:
        case Bracketed(inner) | Call("I", (inner,)):
            return is_comparison(inner)
    return isinstance(node, Chain) and node.operators[0] in COMPARISONS


def options_of(call: Call) -> dict[str, Option]:
    """The arguments after the first. As in R, those with a name are matched before the others."""
    valid, pairs = FUNCTIONS[call.function].options, list(zip(call.keywords, call.arguments, strict=True))
    named, unnamed = [pair for pair in pairs if pair[0]], [node for keyword, node in pairs[1:] if not keyword]
    free = [name for name in valid if name not in call.keywords]
    if call.keywords[0] or len(valid) - len(free) < len(named) or len(unnamed) > len(free):
        takes = listing(valid) if valid else "nothing else"
        raise misplaced(call, Message("{name} takes its values, and then {takes}", name=call.function, takes=takes))
    options = {}
    for name, node in [*named, *zip(free, unnamed, strict=False)]:
        wanted, is_valid = _OPTIONS[name]
        value = _constant(node)
        if name == "knots" and isinstance(value, int | float):
            value = (value,)
        if value is None or not is_valid(value):
            raise misplaced(call, Message("{name} must be {wanted}", name=name, wanted=wanted))
        options[name] = value
    return options


def check_variable(node: Node) -> None:
    """A column or a call that stands as a term, or in an interaction."""
    if isinstance(node, Call) and len(written(node)) > _LONGEST_CALL:
        raise misplaced(node, Message("one call may have only {most:,} characters", most=_LONGEST_CALL))
    if not isinstance(node, Call) or not (is_basis(node) or node.function == "C"):
        return check_number(node)
    options_of(node)
    if node.function == "C" and not isinstance(node.arguments[0], Name):
        raise misplaced(node, "C takes the name of a column")
    return check_number(node.arguments[0])


def check_number(node: Node) -> None:
    """Arithmetic that gives one number a row."""
    match node:
        case Name() | Literal(int() | float()):
            pass
        case Signed(inner=inner) | Bracketed(inner=inner):
            check_number(inner)
        case Chain(operators, operands) if operators[0] in ARITHMETIC:
            if operators[0] in COMPARISONS and len(operators) > 1:
                raise misplaced(node, "comparisons do not chain. Multiply them, as in (1 < x) * (x < 2)")
            for operand in operands:
                check_number(operand)
        case Call(function) if function in PLACES:
            raise misplaced(node, PLACES[function])
        case Call() if is_basis(node):
            raise misplaced(node, "that gives several columns, where one number a row is needed")
        case Call(arguments=arguments):
            options_of(node)
            check_number(arguments[0])
        case Literal():
            raise misplaced(node, "text is no column. Put a column's name in `backticks`")
        case _:
            raise misplaced(node, "that is no arithmetic, which has + - * / ^ and comparisons")


def _constant(node: Node) -> Option | None:
    match node:
        case Literal(value):
            return value
        case Signed(sign, Literal(int() | float() as number)):
            return -number if sign == "-" else number
        case Call("c", arguments):
            numbers = tuple(value for value in map(_constant, arguments) if isinstance(value, int | float))
            return numbers if len(numbers) == len(arguments) else None
    return None
