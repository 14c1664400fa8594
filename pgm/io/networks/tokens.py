"""A cursor over the words and marks of a text file, which knows their lines."""

import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from .content import fail, quoted


class Token(NamedTuple):
    kind: str  # "word", "text" (it was in quotes), "mark" or "end"
    text: str
    line: int


class Tokens:
    """``pattern`` has the groups ``skip``, ``word``, and optionally ``text`` and ``mark``."""

    def __init__(self, source: str, pattern: re.Pattern[str]) -> None:
        self._rest = _scan(source, pattern)
        self._seen = deque([next(self._rest)])

    @property
    def next(self) -> Token:
        return self._seen[0]

    @property
    def line(self) -> int:
        return self.next.line

    @property
    def done(self) -> bool:
        return self.next.kind == "end"

    def take(self, wanted: str = "more") -> Token:
        if self.done:
            self.refuse(wanted)
        if len(self._seen) == 1:
            self._seen.append(next(self._rest))
        return self._seen.popleft()

    def ahead(self, marks: str) -> list[Token]:
        """The coming tokens up to one of these marks or the end, and that too. None is taken."""

        def is_last(token: Token) -> bool:
            return token.kind == "end" or (token.kind == "mark" and token.text in marks)

        found = list(itertools.takewhile(lambda token: not is_last(token), self._seen))
        if len(found) < len(self._seen):
            return [*found, self._seen[len(found)]]
        while not is_last(self._seen[-1]):
            self._seen.append(next(self._rest))
        return list(self._seen)

    def at(self, text: str) -> bool:
        """Whether this mark or keyword comes next. Keywords may be in any case."""
        return self.next.kind != "text" and self.next.text.lower() == text

    def accept(self, text: str) -> bool:
        found = self.at(text)
        if found:
            self.take()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.refuse(repr(text))

    def name(self, wanted: str = "a name") -> str:
        if self.next.kind == "mark":
            self.refuse(wanted)
        return self.take(wanted).text

    def refuse(self, wanted: str) -> NoReturn:
        found = "the file ends. It may be truncated" if self.done else f"found {quoted(self.next.text)}"
        fail(self.line, f"expected {wanted}, but {found}.")


def _scan(source: str, pattern: re.Pattern[str]) -> Iterator[Token]:
    line, position = 1, 0
    while position < len(source):
        match = pattern.match(source, position)
        if match is None or match.lastgroup is None:
            fail(line, f"cannot read {quoted(source[position : position + 20])}. Is a quote or comment left open?")
        if match.lastgroup != "skip":
            yield Token(match.lastgroup, match[match.lastgroup], line)
        line, position = line + match[0].count("\n"), match.end()
    yield Token("end", "", line)
