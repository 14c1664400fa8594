"""The order in which to eliminate variables, chosen before any table is allocated."""

import contextlib
import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.errors import InputError
from pgm.core.wording import Message

MAX_TABLE_SIZE = 2**24
_CHEAP = 5_000  # entries in all tables, below which a better order would not repay the search
_DEAR = 2_000_000  # and above which random restarts do
_MOST_SEARCHED = 5_000  # variables, above which only the quick heuristics run
_MOST_AXES = 48  # NumPy allows 64; only variables with one state can come near
_TOO_LARGE = "Exact inference would need a table of at least {size} entries, and max_table_size is {limit:,}. {remedy}"

Links = dict[int, set[int]]


class TooLargeError(InputError):
    """Exact inference needs a table above the limit."""


def too_large(size: int, limit: int) -> TooLargeError:
    shown = f"{size:,}" if size < 10**15 else f"10^{math.floor(math.log10(size))}"
    remedy = Message("Raise {@max_table_size}, or pass {@approximate=True} to a query, which samples instead.")
    return TooLargeError(_TOO_LARGE, cause="table too large", size=shown, limit=limit, remedy=remedy)


@contextlib.contextmanager
def advising(remedy: str) -> Iterator[None]:
    """Give a ``TooLargeError`` another remedy, in work that cannot sample instead."""
    try:
        yield
    except TooLargeError as error:
        raise TooLargeError(_TOO_LARGE, cause=error.cause, **error.facts | {"remedy": remedy}) from None


class _Order(NamedTuple):
    cost: float  # entries in all tables; infinite if one passes the limit
    largest: int
    variables: list[int]


def elimination_order(
    sizes: Sequence[int], scopes: Iterable[Sequence[int]], keep: Sequence[int], limit: int
) -> list[int]:
    """The cheapest order that several greedy rules find for the variables that are not kept."""
    links: Links = {}
    for scope in (*scopes, keep):
        for variable in scope:
            links.setdefault(variable, set()).update(scope)

    def weight(links: Links, variable: int) -> float:
        around = links[variable]
        return math.inf if len(around) > _MOST_AXES else math.prod([sizes[v] for v in around])

    def fill(links: Links, variable: int) -> float:
        around = links[variable]
        if weight(links, variable) > limit:
            return math.inf
        return sum(sizes[v] * sum([sizes[u] for u in around - links[v]]) for v in around)

    def attempt(score: Callable[[Links, int], float], ties: Sequence[float], reach: int) -> _Order:
        return _greedy({v: set(own) for v, own in links.items()}, sizes, set(keep), limit, score, ties, reach)

    numbered = range(len(sizes))
    best = attempt(weight, numbered, 1)
    if best.cost > _CHEAP:
        best = min(best, attempt(lambda links, variable: 0, numbered, 0))  # the best order for a grid
    if best.cost > _CHEAP and len(links) <= _MOST_SEARCHED:
        best = min(best, attempt(fill, numbered, 2))
        rng = np.random.default_rng(0)
        for _ in range(4 if best.cost > _DEAR and len(links) <= _MOST_SEARCHED // 5 else 0):
            best = min(best, attempt(fill, rng.random(len(sizes)).tolist(), 2))
    largest = max(best.largest, math.prod(sizes[v] for v in keep))
    if largest > limit:
        raise too_large(largest, limit)
    return best.variables


def _greedy(
    links: Links,
    sizes: Sequence[int],
    keep: set[int],
    limit: int,
    score: Callable[[Links, int], float],
    ties: Sequence[float],
    reach: int,
) -> _Order:
    """Each variable is linked to itself. ``reach`` is how many links away an elimination changes scores."""
    scores = {v: score(links, v) for v in links if v not in keep}
    heap = [(value, ties[v], v) for v, value in scores.items()]
    heapq.heapify(heap)
    order, cost, largest = [], 0, 1
    while scores:
        value, _, variable = heapq.heappop(heap)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        around = links.pop(variable)
        size = math.prod([sizes[v] for v in around])
        if size > limit or len(around) > _MOST_AXES:
            return _Order(math.inf, size if size > limit else max(2 ** len(around), limit + 1), [])
        order.append(variable)
        cost, largest = cost + size, max(largest, size)
        around.remove(variable)
        changed = set(around) if reach else set()
        for v in around:
            links[v].remove(variable)
            if reach == 2 and not around <= links[v]:
                changed |= links[v]
            links[v] |= around
        for v in changed - keep:
            if (new := score(links, v)) != scores[v]:
                scores[v] = new
                heapq.heappush(heap, (new, ties[v], v))
    return _Order(cost, largest, order)
