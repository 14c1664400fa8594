"""When a request is large, answer it without running the model on every row at every draw."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import threadpoolctl

from pgm.core.memory import available_bytes
from pgm.core.records import Array, Sites
from pgm.core.tables import is_sparse
from pgm.inference import Placed, Span, block_rows, map_rows, take

_FEW_ROWS, _FEW_DRAWS = 5000, 400  # up to either, everything is computed in full
_PILOT_ROWS = 384  # that are scored at every draw
_SAMPLED_ROWS = 4096  # among which repeats are looked for


class Scores(NamedTuple):
    """A function from a block of encoded rows to scores of shape (rows, draws, outputs), such as classes."""

    of: Callable[[Any], Array]
    row_cost: int
    sparse_cost: int | None = None  # of a row of a sparse matrix, if that is less

    def block_size(self, X: object) -> int:
        return block_rows((is_sparse(X) and self.sparse_cost) or self.row_cost)

    def then(self, change: Callable[[np.ndarray], Array]) -> "Scores":
        return self._replace(of=lambda block: change(np.asarray(self.of(block))))


class Shortcut(NamedTuple):
    """The answer as a ``summary`` of scores, which ``under`` gives for any subset of the ``draws``."""

    draws: Sites
    under: Callable[[Sites], Scores]
    summary: Callable[[Placed], np.ndarray] | None  # ``None`` unless the scores are linear by construction


def answer_rows(X: Any, in_full: Callable[[Any], np.ndarray], shortcut: Shortcut | None) -> np.ndarray:
    """``in_full(X)``, for a matrix or a tree of arrays that lead with the rows.

    With a ``shortcut``, a large request answers a repeated row once, and in full only the rows that it must.
    """
    if shortcut is None or _count(X) <= _FEW_ROWS or _count(shortcut.draws) <= _FEW_DRAWS:
        return in_full(X)
    if (kinds := _kinds_of_row(X)) is None:
        return _summarised(X, in_full, shortcut)
    distinct = take(X, np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1)))
    return _summarised(distinct, in_full, shortcut)[kinds]


def _count(tree: object) -> int:
    return int(jax.tree.leaves(tree)[0].shape[0])


def _kinds_of_row(X: Any) -> np.ndarray | None:
    """Equal rows get one number, in the order in which they first appear. ``None`` if a sample has few repeats."""
    if any(map(is_sparse, leaves := jax.tree.leaves(X))):
        return None
    if not any(leaf.size for leaf in leaves):
        return np.zeros(_count(X), int)

    def frame(rows: np.ndarray | slice) -> pd.DataFrame:
        return pd.concat([pd.DataFrame(leaf[rows], copy=False) for leaf in leaves], axis=1, ignore_index=True)

    if frame(_spread(_count(X), _SAMPLED_ROWS)).duplicated().mean() < 0.02:
        return None
    rows = frame(slice(None))
    return rows.groupby(list(rows), sort=False, dropna=False).ngroup().to_numpy()


def _spread(n_rows: int, size: int) -> np.ndarray:
    """Some rows, always the same, at no stride that a grid could share."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))


def _summarised(X: Any, in_full: Callable[[Any], np.ndarray], shortcut: Shortcut) -> np.ndarray:
    (draws, under, summary), n_rows = shortcut, _count(X)
    if summary is None or n_rows <= _FEW_ROWS or (span := _span(X, under(draws))) is None:
        return in_full(X)
    scores, left = under(take(draws, span.landmarks)), np.zeros(n_rows, bool)

    def of_block(rows: np.ndarray) -> np.ndarray:
        placed, inside = span.place(np.asarray(scores.of(take(X, rows))))
        left[rows] = ~inside
        return summary(placed)

    with threadpoolctl.threadpool_limits(1, "blas"):  # each block has a thread already
        answers = map_rows(of_block, np.arange(n_rows), size=min(4 * scores.block_size(X), 4096))
    if left.any():
        answers[left] = in_full(take(X, np.flatnonzero(left)))
    return answers


def _span(X: Any, scores: Scores) -> Span | None:
    rows = _spread(_count(X), _PILOT_ROWS)
    if 8 * len(rows) * scores.row_cost > available_bytes() / 4:
        return None
    return Span.of(map_rows(lambda own: scores.of(take(X, own)), rows, size=scores.block_size(X)))
