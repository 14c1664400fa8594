"""A linear combination of terms, such as ``Days + 2 * Sex[Male]``."""

import re
from collections.abc import Sequence

import numpy as np

from ..arguments import invalid, position
from ..errors import InputError, listing
from .syntax import Bracketed, Chain, Literal, Name, Node, Signed, read_sides, written


def linear_combination(text: object, names: Sequence[str]) -> tuple[np.ndarray, float]:
    """The weight of each term, and a constant. A term is written as it is named; only a number needs backticks."""
    if not isinstance(text, str):
        raise invalid("combination", "text, such as 'a - 2 * b'", text)
    try:
        left, right = read_sides(_with_names_marked(text, names), ())
    except InputError as error:
        raise _refusal(text, names) from error
    with np.errstate(all="ignore"):
        vector = _vector(right, names)
    if left is not None or not np.isfinite(vector).all() or not vector[:-1].any():
        raise _refusal(text, names)
    return vector[:-1], float(vector[-1])


def _with_names_marked(text: str, names: Sequence[str]) -> str:
    """A name may hold any symbol, so the longest that fits is taken. The spaces within it may be left out."""
    words = sorted((name for name in names if not re.fullmatch(r"[\d.]*", name)), key=len, reverse=True)
    patterns = [re.escape(word).replace(r"\ ", " ?") for word in words]

    def marked(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        alike = (word for word, own in zip(words, patterns, strict=True) if re.fullmatch(own, found[1]))
        return written(Name(found[1] if found[1] in words else next(alike)))

    return re.sub(rf"`(?:[^`\\]|\\.)+`|(?<![\w.])({'|'.join(patterns) or '(?!)'})(?![\w.])", marked, text)


def _vector(node: Node, names: Sequence[str]) -> np.ndarray:
    """The weights and then the constant. NaN for anything that is not linear."""
    vector = np.zeros(len(names) + 1)
    match node:
        case Name(column):
            vector[position(column, names, "term")] = 1
        case Literal(int() | float() as number):
            vector[-1] = number
        case Bracketed(inner) | Signed("+", inner):
            vector = _vector(inner, names)
        case Signed(_, inner):
            vector = -_vector(inner, names)
        case Chain(operators, operands):
            vector = _vector(operands[0], names)
            for operator, operand in zip(operators, operands[1:], strict=True):
                vector = _combined(vector, operator, _vector(operand, names))
        case _:
            vector += np.nan
    return vector


def _combined(left: np.ndarray, operator: str, right: np.ndarray) -> np.ndarray:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator in ("*", "/") and not right[:-1].any():
        return left * right[-1] if operator == "*" else left / right[-1]
    return right * left[-1] if operator == "*" and not left[:-1].any() else left * np.nan


def _refusal(text: str, names: Sequence[str]) -> InputError:
    template = "{text!r} is no linear combination of terms, such as 'a - 2 * b'. The terms are {valid}."
    return InputError(
        template, cause="invalid argument", argument="combination", text=text[:200], valid=listing(names, 30)
    )
