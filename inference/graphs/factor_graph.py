"""Discrete variables and the factors over them: the one form that networks and fields take for inference.

All tables lie end to end in one vector of ``values``, each in C order. Rows of data are integer ``codes`` of
shape (variables, rows), in which ``GAP`` marks a cell that is not observed.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

import numpy as np

from pgm.core.graphs import parents_first, reachable
from pgm.core.records import Array, namespace

GAP = -1
Scopes = tuple[tuple[int, ...], ...]
A = TypeVar("A", bound=Array)  # an answer in the library of the argument


@dataclasses.dataclass(frozen=True, eq=False)
class FactorGraph:
    """It is hashed by identity, and the functions below give the same object for the same structure.

    Attributes
    ----------
    sizes : ndarray of shape (variables,)
    members, strides : ndarray of shape (factors, widest scope)
        Each factor's variables, and how far a step in each moves in the values. Padding has stride 0.
    starts : ndarray of shape (factors,)
        Where each table begins. Factors that share a table have the same start.
    directed : bool
        Whether factor ``i`` is the distribution of variable ``i``, the last of its scope, given the others.
    """

    sizes: np.ndarray
    members: np.ndarray
    strides: np.ndarray
    starts: np.ndarray
    n_values: int
    directed: bool = False
    lattice_width: int = 0  # the shorter side, if the graph is a grid

    @functools.cached_property
    def scopes(self) -> Scopes:
        arities = (self.strides > 0).sum(1).tolist()
        return tuple(tuple(row[:arity]) for row, arity in zip(self.members.tolist(), arities, strict=True))

    @functools.cached_property
    def parents(self) -> dict[int, tuple[int, ...]]:
        return {scope[-1]: scope[:-1] for scope in self.scopes}

    @functools.cached_property
    def order(self) -> list[int]:
        return parents_first(self.parents)

    def ancestors(self, variables: Iterable[int], cut: Iterable[int] = ()) -> set[int]:
        """The variables and their ancestors, once the edges into ``cut`` are removed."""
        return reachable(self.parents | dict.fromkeys(cut, ()), variables)

    def cells(self, codes: A, factors: np.ndarray | slice = slice(None)) -> A:
        """Where in the values each factor is read for complete rows, shape (factors, rows)."""
        members, strides = self.members[factors], self.strides[factors]
        steps = (codes[members[:, j]] * strides[:, j, None] for j in range(members.shape[1]))
        return cast(A, sum(steps, self.starts[factors, None]))

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Each factor's table, from values of shape (..., values)."""
        shapes = [self.sizes[list(scope)].tolist() for scope in self.scopes]
        return [
            values[..., start : start + math.prod(shape)].reshape((*values.shape[:-1], *shape))
            for start, shape in zip(self.starts.tolist(), shapes, strict=True)
        ]


def join_tables(tables: Sequence[A], leading: int = 0) -> A:
    """Tables end to end, keeping some leading axes."""
    return namespace(*tables).concatenate([table.reshape(*table.shape[:leading], -1) for table in tables], -1)


@functools.lru_cache(maxsize=64)
def factor_graph(sizes: tuple[int, ...], scopes: Scopes, directed: bool) -> FactorGraph:
    members, strides = np.zeros((2, len(scopes), max(1, *map(len, scopes))), np.int64)
    starts = [0]
    for i, scope in enumerate(scopes):
        stride = 1
        for j in reversed(range(len(scope))):
            members[i, j], strides[i, j] = scope[j], stride
            stride *= sizes[scope[j]]
        starts.append(starts[-1] + stride)
    return FactorGraph(np.array(sizes), members, strides, np.array(starts[:-1]), starts[-1], directed)


@functools.lru_cache(maxsize=4)
def lattice_graph(shape: tuple[int, int], n_states: int) -> FactorGraph:
    """A table for each pixel, in reading order, then one that all pairs of adjacent pixels share."""
    pixels = np.arange(math.prod(shape)).reshape(shape)
    pairs = [np.column_stack([p[:, :-1].ravel(), p[:, 1:].ravel()]) for p in (pixels, pixels.T)]
    members = np.vstack([np.column_stack([pixels.ravel(), np.zeros(pixels.size, int)]), *pairs])
    single = np.arange(len(members)) < pixels.size
    strides = np.where(single[:, None], [1, 0], [n_states, 1])
    starts = np.minimum(np.arange(len(members)), pixels.size) * n_states
    n_values = (pixels.size + n_states) * n_states
    return FactorGraph(np.full(pixels.size, n_states), members, strides, starts, n_values, lattice_width=min(shape))
