"""How well a set of parents explains a node, under many weightings of the rows at once.

A weighting is a bootstrap sample, or the user's weights alone. A discrete node has a table given its discrete parents,
and a Gaussian node a linear regression for each configuration of those.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

Parents = tuple[int, ...]  # in ascending order

IMPOSSIBLE = -1e100  # the score of a family that cannot be estimated; finite, so that differences are numbers
_MOST_CELLS = 2**22  # in one family's table, or counted at once
_STATES_A_BLOCK = 256
_NO_NOISE = 1e-12  # of a column's variance
_PRIOR_SCATTER = 0.5  # BGe's usual one: standardised columns, one imagined row, and two degrees of freedom to spare


class Mixed(NamedTuple):
    """Rows of a network's nodes. Each array has shape (nodes, rows), and means something only for nodes of its kind."""

    codes: np.ndarray
    values: np.ndarray  # standardised
    sizes: list[int]  # the number of states, or 0 for a Gaussian node

    def at(self, rows: np.ndarray) -> "Mixed":
        """Without a Gaussian node, ``values`` is empty."""
        return Mixed(self.codes[:, rows], self.values[:, rows] if self.values.size else self.values, self.sizes)


class _Block(NamedTuple):
    """Some discrete nodes' states as indicator columns. Each node's commonest is left out, and found by subtraction."""

    nodes: np.ndarray
    starts: np.ndarray
    commonest: np.ndarray
    sizes: np.ndarray  # for each column, of its node
    indicators: sparse.csr_array


class FamilyScores:
    """Higher is better. ``kind`` is "likelihood", "bic" or "marginal", which is BDeu and BGe.

    ``weights`` has shape (weightings, rows), and each has the same total.
    """

    def __init__(self, rows: Mixed, weights: np.ndarray, kind: str, strength: float) -> None:
        self.rows, self.weights, self.kind, self.strength = rows, weights, kind, strength
        self._by_row = np.ascontiguousarray(weights.T)
        self._cost = (kind == "bic") * np.log(max(weights[0].sum(), 1)) / 2  # of a parameter
        self._discrete, self._gaussian = np.flatnonzero(rows.sizes), np.flatnonzero(np.equal(rows.sizes, 0))
        self._place = {node: i for i, node in enumerate(self._gaussian.tolist())}
        self._scores: dict[tuple[int, Parents], np.ndarray] = {}
        self._gains: dict[tuple[int, Parents], dict[int, np.ndarray]] = {}
        room = 2**21 // max(len(weights) * len(self._gaussian) ** 2, 1)
        self._scatter = functools.lru_cache(max(room // 8, 2))(self._scatter_given)

    def __call__(self, node: int, parents: Parents) -> np.ndarray:
        """Shape (weightings,). Every search that meets the family shares it."""
        if (node, parents) not in self._scores:
            score = self._of_table if self.rows.sizes[node] else self._of_regression
            self._scores[node, parents] = score(node, parents)
        return self._scores[node, parents]

    def total(self, edges: np.ndarray) -> np.ndarray:
        """Of each weighting's own graph, given in shape (weightings, nodes, nodes)."""
        families = (enumerate(parents_in(graph)) for graph in edges)
        return np.array([sum(self(*family)[i] for family in own) for i, own in enumerate(families)])

    def gains(self, node: int, parents: Parents, which: list[int]) -> np.ndarray:
        """The change from adding or removing each node as a parent, shape (these weightings, nodes)."""
        known = self._gains.setdefault((node, parents), {})
        if new := [i for i in which if i not in known]:
            found = (self._wider_tables if self.rows.sizes[node] else self._wider_regressions)(node, parents, new)
            for parent in parents:
                found[:, parent] = self(node, tuple(own for own in parents if own != parent))[new]
            found[:, node] = IMPOSSIBLE
            found -= self(node, parents)[new, None]
            known.update(zip(new, found, strict=True))
        return np.array([known[i] for i in which])

    def _configurations(self, parents: Parents) -> tuple[np.ndarray, int, int]:
        """Each row's configuration of the discrete parents, a bound on those, and how many are possible."""
        codes, bound, possible = np.zeros(len(self._by_row), np.int64), 1, 1
        for parent in parents:
            if size := self.rows.sizes[parent]:
                codes, bound, possible = codes * size + self.rows.codes[parent], bound * size, possible * size
                if bound > len(codes):
                    seen, codes = np.unique(codes, return_inverse=True)
                    bound = len(seen)
        return codes, bound, possible

    # Discrete nodes.

    def _of_table(self, node: int, parents: Parents) -> np.ndarray:
        (codes, bound, possible), size = self._configurations(parents), self.rows.sizes[node]
        if possible * size > _MOST_CELLS:
            return np.full(len(self.weights), IMPOSSIBLE)
        entries = np.ones(len(codes)), codes * size + self.rows.codes[node], np.arange(len(codes) + 1)
        counts = sparse.csc_array(entries, (bound * size, len(codes))) @ self._by_row
        return self._table_terms(counts.reshape(bound, size, 1, -1), possible, np.ones(1))[0]

    def _wider_tables(self, node: int, parents: Parents, which: list[int]) -> np.ndarray:
        """The scores with each further parent, from one sparse product for a block of them."""
        (codes, bound, possible), size = self._configurations(parents), self.rows.sizes[node]
        cells, found = codes * size + self.rows.codes[node], np.full((len(which), len(self.rows.sizes)), IMPOSSIBLE)
        for block in self._blocks:
            if not (fits := possible * size * block.sizes[block.starts] <= _MOST_CELLS).any():
                continue
            width, own = len(block.sizes) + 1, block.indicators
            places = own.indices + width * np.repeat(cells, np.diff(own.indptr))
            counter = sparse.csc_array((own.data, places, own.indptr), (bound * size * width, len(cells)))
            for chunk in np.array_split(range(len(which)), min(len(which), 1 + counter.shape[0] * len(which) // 2**18)):
                counts = (counter @ self._by_row[:, np.take(which, chunk)]).reshape(bound, size, width, -1)
                counts, totals = counts[:, :, :-1], counts[:, :, -1:]
                counts[:, :, block.commonest] = np.maximum(totals - np.add.reduceat(counts, block.starts, 2), 0)
                scores = np.add.reduceat(self._table_terms(counts, possible, block.sizes), block.starts).T
                found[np.ix_(chunk, block.nodes[fits])] = scores[:, fits]
        return found

    def _table_terms(self, counts: np.ndarray, possible: int, sizes: np.ndarray) -> np.ndarray:
        """Each further state's share of the score. ``counts`` has shape (configuration, state, further, weighting)."""
        size, totals = counts.shape[1], counts.sum(1)
        if self.kind != "marginal":
            fit = xlogy(counts, counts).sum((0, 1)) - xlogy(totals, totals).sum(0)
            return fit - self._cost * possible * (size - 1)
        row = self.strength / possible / sizes[:, None]
        cell = row / size
        return (gammaln(row) - gammaln(row + totals)).sum(0) + (gammaln(cell + counts) - gammaln(cell)).sum((0, 1))

    @functools.cached_property
    def _blocks(self) -> list[_Block]:
        """A last column of ones counts all rows."""
        sizes, blocks = np.array(self.rows.sizes), []
        numbers = sizes[self._discrete].cumsum() // _STATES_A_BLOCK
        for nodes in (self._discrete[numbers == number] for number in np.unique(numbers)):
            starts, width = sizes[nodes].cumsum() - sizes[nodes], sizes[nodes].sum()
            columns = np.vstack([self.rows.codes[nodes] + starts[:, None], np.full(len(self._by_row), width)]).T
            commonest = np.array([np.bincount(own).argmax() for own in columns.T[:-1]])
            kept = columns != [*commonest, -1]
            entries = np.ones(kept.sum()), columns[kept], np.append(0, kept.sum(1).cumsum())
            blocks.append(
                _Block(nodes, starts, commonest, sizes[nodes].repeat(sizes[nodes]), sparse.csr_array(entries))
            )
        return blocks

    # Gaussian nodes.

    def _of_regression(self, node: int, parents: Parents) -> np.ndarray:
        return self._regressions(node, parents, slice(None), np.empty(0, int))[:, 0]

    def _wider_regressions(self, node: int, parents: Parents, which: list[int]) -> np.ndarray:
        found = np.full((len(which), len(self.rows.sizes)), IMPOSSIBLE)
        found[:, self._gaussian] = self._regressions(node, parents, which, np.arange(len(self._gaussian)))[:, 1:]
        for other in set(self._discrete.tolist()).difference(parents):
            found[:, other] = self(node, tuple(sorted((*parents, other))))[which]
        return found

    @np.errstate(all="ignore")  # what has no estimate is marked at the end
    def _regressions(self, node: int, parents: Parents, which: list[int] | slice, others: np.ndarray) -> np.ndarray:
        """The family's score, and then its score with each of these Gaussian columns as a further parent."""
        discrete = tuple(parent for parent in parents if self.rows.sizes[parent])
        inputs = [self._place[parent] for parent in parents if parent not in discrete]
        possible = math.prod(self.rows.sizes[parent] for parent in discrete)
        if possible > len(self._by_row) / 2:
            return np.full((len(self.weights[which]), 1 + len(others)), IMPOSSIBLE)
        counts, scatter = self._scatter(discrete)
        own = np.array([*inputs, self._place[node]])
        columns, last = np.append(own, others), len(inputs)
        count, rest = counts[which][..., None], scatter[:, :, own[:, None], columns][which]
        spread, log_det = scatter[:, :, others, others][which], np.zeros_like(count)
        for i in range(last):  # eliminate the parents one by one
            pivot = rest[:, :, i, i, None]
            ratio, log_det = rest[:, :, i] / pivot, log_det + np.log(np.where(pivot > _NO_NOISE * count, pivot, np.nan))
            spread = spread - (ratio * rest[:, :, i])[..., last + 1 :]
            rest = rest - rest[..., i, None] * ratio[:, :, None]
        noise, spread = rest[:, :, last, last, None], np.where(spread > _NO_NOISE * count, spread, np.nan)
        noise = np.concatenate([noise, noise - rest[:, :, last, last + 1 :] ** 2 / spread], 2)
        size = last + (np.arange(noise.shape[2]) > 0)
        if self.kind == "marginal":
            log_det = np.concatenate([log_det, log_det + np.log(spread)], 2)
            terms = gammaln((count + size + 3) / 2) - gammaln((size + 3) / 2) - np.log1p(count) / 2 - log_det / 2
            terms += (size + 1.5) * np.log(_PRIOR_SCATTER) - count / 2 * np.log(np.pi)
            terms -= (count + size + 3) / 2 * np.log(noise)
        else:
            # A configuration too small for its regression keeps the column's own variance, which is 1.
            has_fit = noise > _NO_NOISE * count
            is_rare = ~has_fit & has_fit.any(1, keepdims=True)
            variance = np.where(has_fit, noise / count, np.where(is_rare, 1, np.nan))
            terms = -count / 2 * (np.log(2 * np.pi * variance) + 1)
        scores = np.where(count > 0, terms, 0).sum(1) - self._cost * possible * (size + 2)
        return np.where(np.isfinite(scores), scores, IMPOSSIBLE)

    def _scatter_given(self, discrete: Parents) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the scatter about the mean, prior included, by weighting and configuration."""
        codes, counts, scatters = self._configurations(discrete)[0], [], []
        order = np.argsort(codes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            values, weights = self.rows.values[np.ix_(self._gaussian, rows)], self.weights[:, rows]
            center, count = values.mean(1), weights.sum(1)
            values -= center[:, None]
            mean, n = weights @ values.T / np.where(count > 0, count, 1)[:, None], count[:, None, None]
            squares = (weights[:, None] * values).reshape(-1, len(rows)) @ values.T
            scatter = squares.reshape(len(weights), len(values), -1) - n * mean[:, :, None] * mean[:, None]
            if self.kind == "marginal":
                mean += center
                scatter += _PRIOR_SCATTER * np.eye(len(values)) + n / (n + 1) * mean[:, :, None] * mean[:, None]
            counts.append(count)
            scatters.append(scatter)
        return np.stack(counts, 1), np.stack(scatters, 1)


def parents_in(edges: np.ndarray) -> list[Parents]:
    """Each node's, where ``edges[a, b]`` makes ``a`` a parent of ``b``."""
    found: list[list[int]] = [[] for _ in edges]
    for parent, child in np.argwhere(edges).tolist():
        found[child].append(parent)
    return list(map(tuple, found))
