"""The text of a formula to a tree of values, by R's rules of precedence, and back to text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..errors import InputError, listing
from ..wording import Message

MOST_CHARACTERS, MOST_DEPTH = 200_000, 20
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# From the loosest. A sign binds more tightly than these, and a power more tightly still.
_PRECEDENCE = (("|", "||"), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%",), (":",))
_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)+`)|(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>\|\||\*\*|%in%|[=!<>]=|[-+*/:^~|<>=(),.])|(?P<stray>\S)""",
    re.VERBOSE | re.DOTALL,
)
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_AROUND = 30  # characters shown before a fault


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Dot:
    """Every other column."""


@dataclass(frozen=True)
class Literal:
    value: bool | int | float | str


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[str, ...]  # one an argument, empty where it has none


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, applied from the left. It is flat, so a long sum is no deep tree."""

    operators: tuple[str, ...]
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Signed:
    sign: str
    inner: "Node"


@dataclass(frozen=True)
class Bracketed:
    inner: "Node"


Node: TypeAlias = Name | Dot | Literal | Call | Chain | Signed | Bracketed


def read_sides(text: str, functions: Collection[str]) -> tuple[Node | None, Node]:
    """The left side, if there is one, and the right."""
    return _Parser(text, functions).sides()


def nodes_in(node: Node) -> Iterator[Node]:
    """The node and all below it, from the left."""
    yield node
    match node:
        case Call(arguments=children) | Chain(operands=children):
            for child in children:
                yield from nodes_in(child)
        case Signed(inner=inner) | Bracketed(inner=inner):
            yield from nodes_in(inner)


def columns_in(*nodes: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part.column for node in nodes for part in nodes_in(node) if isinstance(part, Name)))


def written(node: Node) -> str:
    """With R's spacing, so that a term has one name however it was typed."""
    match node:
        case Name(column):
            is_plain = re.fullmatch(_NAME, column) and column not in _TRUTHS
            return column if is_plain else _quoted(column, "`")
        case Literal(bool(value)):
            return str(value).upper()
        case Literal(value):
            return _quoted(value, '"') if isinstance(value, str) else repr(value).removesuffix(".0")
        case Call(function, arguments, keywords):
            pairs = zip(keywords, map(written, arguments), strict=True)
            return f"{function}({', '.join(f'{keyword} = {text}' if keyword else text for keyword, text in pairs)})"
        case Chain(operators, operands):
            before = ["", *(operator if operator in "/:^" else f" {operator} " for operator in operators)]
            return "".join(operator + written(operand) for operator, operand in zip(before, operands, strict=True))
        case Signed(sign, inner):
            return sign + written(inner)
        case Bracketed(inner):
            return f"({written(inner)})"
    return "."


def misplaced(node: Node, problem: str) -> InputError:
    """The refusal of a part that is well formed, but means nothing where it stands."""
    template = "The formula has {part!r}, but {problem}."
    return InputError(template, cause="invalid formula", part=written(node)[:200], problem=problem)


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class _Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def unquoted(self) -> str:
        return re.sub(r"\\([\\`'\"])", r"\1", self.text[1:-1])


class _Parser:
    """Recursive descent, one token ahead. It stops at the first fault."""

    def __init__(self, text: str, functions: Collection[str]) -> None:
        if len(text) > MOST_CHARACTERS:
            template = "The formula has {count:,} characters, and the limit is {most:,}. Write . for all other columns."
            raise InputError(template, cause="formula too large", count=len(text), most=MOST_CHARACTERS)
        self.text, self.functions, self.depth = text, functions, 0
        self.rest = (_Token(str(found.lastgroup), found[0], found.start()) for found in _TOKEN.finditer(text))
        self.next = _Token("start", "", 0)
        self._advance()

    def sides(self) -> tuple[Node | None, Node]:
        left: Node | None = None if self.next.text == "~" else self._chain()
        if self._take("~"):
            right = self._chain()
        elif left is not None:
            right = left
            left = None
        if self.next.text == ")":
            raise self._fault(self.next, "this bracket closes nothing")
        if self.next.kind != "end":
            raise self._unexpected()
        return left, right

    def _chain(self, level: int = 0) -> Node:
        if level == len(_PRECEDENCE):
            return self._power()
        operators, operands = [], [self._chain(level + 1)]
        while self.next.text in _PRECEDENCE[level]:
            operators.append(self._advance().text)
            operands.append(self._chain(level + 1))
        return Chain(tuple(operators), tuple(operands)) if operators else operands[0]

    def _power(self) -> Node:
        """Every recursion passes through here."""
        if self.depth > MOST_DEPTH:
            problem = Message("it is nested more than {most} deep", "formula too large", most=MOST_DEPTH)
            raise self._fault(self.next, problem)
        self.depth += 1
        if self.next.text in ("+", "-"):
            node: Node = Signed(self._advance().text, self._power())
        else:
            node = self._atom()
            if self._take("^") or self._take("**"):
                node = Chain(("^",), (node, self._power()))
        self.depth -= 1
        return node

    def _atom(self) -> Node:
        token = self._advance()
        if token.kind == "name" and self.next.text == "(":
            return self._call(token.text)
        if token.kind == "name":
            return Literal(_TRUTHS[token.text]) if token.text in _TRUTHS else Name(token.text)
        if token.kind == "number":
            return Literal(int(token.text) if token.text.isdigit() and len(token.text) < 100 else float(token.text))
        if token.kind in ("quoted", "text"):
            return Name(token.unquoted) if token.kind == "quoted" else Literal(token.unquoted)
        if token.text == ".":
            return Dot()
        if token.text != "(":
            raise self._fault(token, "a column, a number or an opening bracket is missing")
        inner = self._chain()
        self._close(token)
        return Bracketed(inner)

    def _call(self, function: str) -> Call:
        if function not in self.functions:
            template = "The formula calls the unknown function {value!r}. The valid ones are {valid}."
            raise InputError(template, cause="unknown name", value=function, valid=listing(self.functions, 30))
        opening, arguments, keywords = self._advance(), list[Node](), []
        while not arguments or self._take(","):
            argument, keyword = self._chain(), ""
            if isinstance(argument, Name) and self._take("="):
                keyword, argument = argument.column, self._chain()
            arguments.append(argument)
            keywords.append(keyword)
        self._close(opening)
        return Call(function, tuple(arguments), tuple(keywords))

    def _close(self, opening: _Token) -> None:
        if self.next.kind == "end" or self.next.text == "~":
            raise self._fault(opening, "this bracket is never closed")
        if not self._take(")"):
            raise self._unexpected()

    def _take(self, symbol: str) -> bool:
        return self.next.text == symbol and bool(self._advance())

    def _advance(self) -> _Token:
        taken, self.next = self.next, next(self.rest, _Token("end", "", len(self.text)))
        if self.next.kind == "stray":
            if self.next.text in "`'\"":
                raise self._fault(self.next, "this quotation mark is never closed")
            raise self._fault(self.next, "formulas have no such symbol. Put a name that holds it in `backticks`")
        return taken

    def _unexpected(self) -> InputError:
        if self.next.text in ("~", "="):
            return self._fault(self.next, "the response and the terms are parted by one ~, as in y ~ x")
        return self._fault(self.next, "an operator is missing. Put a name with spaces or symbols in `backticks`")

    def _fault(self, token: _Token, problem: str) -> InputError:
        start = max(token.start - _AROUND, 0)
        return InputError(
            "The formula cannot be read at character {position}, the end of {excerpt!r}: {problem}.",
            cause=getattr(problem, "cause", "invalid formula"),
            position=token.start + 1,
            excerpt="..." * bool(start) + self.text[start : token.start + 1],
            problem=problem,
        )
