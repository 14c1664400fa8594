"""What a network with Gaussian nodes says about rows of evidence, under each of some draws."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.memory import check_fits
from pgm.core.records import Array, Record, Sites

from ..blocks import bucket, pad
from ..families.categorical import draw_levels
from .elimination import Status, status_of
from .factor_graph import GAP
from .graph_rows import GraphRows
from .hybrid import Completions, HybridGraph
from .queries import TableSets

_BLOCK_VALUES = 2**22
_PROPOSALS = 512  # among which a gap in a logit's parent is drawn


class Weighed(NamedTuple):
    """Some rows' completions. The other fields have the shape (draws, completions), and then any wanted nodes."""

    rows: np.ndarray
    completions: Completions
    log_joint: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.searchsorted(self.completions.row, np.arange(len(self.rows)))

    @property
    def log_totals(self) -> np.ndarray:
        """Of each row under each draw."""
        return np.logaddexp.reduceat(self.log_joint, self.starts, 1)

    @np.errstate(invalid="ignore")
    def shares(self, by_draw: bool) -> np.ndarray:
        """Of each row under each draw, or under all together. NaN for an impossible row."""
        totals = self.log_totals if by_draw else np.logaddexp.reduce(self.log_totals, 0, keepdims=True)
        return np.exp(self.log_joint - totals[:, self.completions.row])

    def average(self, terms: np.ndarray, by_draw: bool) -> np.ndarray:
        """Of terms of shape (draws or 1, completions, any). Shape (draws or 1, rows, any)."""
        sums = np.add.reduceat(self.shares(by_draw)[..., None] * terms, self.starts, 1)
        return sums if by_draw else sums.sum(0, keepdims=True)


class HybridSets(NamedTuple):
    """An equal mixture of one graph under some draws. ``center`` has a typical value of each Gaussian node."""

    graph: HybridGraph
    values: Sites
    center: np.ndarray
    limit: int

    @property
    def n_draws(self) -> int:
        return len(next(iter(self.values.values())))

    def some(self, which: slice | np.ndarray) -> "HybridSets":
        return self._replace(values={site: own[which] for site, own in self.values.items()})

    def thinned(self, most: int) -> "HybridSets":
        return self.some(slice(None, None, -(-self.n_draws // most)))

    def table_sets(self) -> TableSets:
        return TableSets(self.graph.tables, np.asarray(self.graph.table_logs(self.values)), self.limit)

    def log_tables(self, rows: Completions, cut: tuple[int, ...] = ()) -> np.ndarray:
        """Shape (draws, completions)."""
        if not self.graph.discrete:
            return np.zeros((self.n_draws, len(rows.row)))
        return self.table_sets().by_set(np.asarray(rows.codes).T, cut=self._among_discrete(cut)).T

    def weighed(
        self, X: np.ndarray, nodes: tuple[int, ...] = (), cut: tuple[int, ...] = (), wanted: np.ndarray | None = None
    ) -> Iterator[Weighed]:
        """With the moments of these nodes, which for a discrete one are its completed state and 0."""
        wanted = np.isin(np.arange(X.shape[1]), nodes) if wanted is None else wanted
        for rows, own in self.graph.completed(X, self.center, self.limit, wanted, cut, self.n_draws):
            cost = len(own.row) * int(self.graph.cost(own.slots.shape[1], own.n_blurred))
            check_fits(max(2 * cost, 4 * self.n_draws * len(own.row) * (1 + len(nodes))), "This query", "Ask less.")
            step = max(1, _BLOCK_VALUES // cost)
            parts = [self.some(slice(at, at + step))._moments(own, nodes) for at in range(0, self.n_draws, step)]
            log_density, mean, variance = map(np.concatenate, zip(*parts, strict=True))
            yield Weighed(rows, own, log_density + self.log_tables(own, cut), mean, variance)

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        """Shape (draws, rows)."""
        found = np.empty((self.n_draws, len(X)))
        for block in self.weighed(X):
            found[:, block.rows] = block.log_totals
        return found

    def filled(self, X: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A table for each line of Gumbel ``noise``, with its gaps drawn. An impossible row is NaN.

        Each row picks a draw by how well that explains it. The shared noise makes the rows of a table pick alike.
        """
        tables = np.repeat(X[None], len(noise), 0)
        for block in self.weighed(X, wanted=self._regressed):
            totals, ends = block.log_totals, np.append(block.starts, len(block.completions.row))
            for table, own in zip(tables, noise, strict=True):
                picks = (totals + own[:, None]).argmax(0)
                logs = block.log_joint[picks[block.completions.row], np.arange(ends[-1])] + rng.gumbel(size=ends[-1])
                chosen = np.lexsort((logs, block.completions.row))[ends[1:] - 1]
                possible = totals.max(0) > -np.inf
                table[block.rows] = np.nan
                table[block.rows[possible]] = self._drawn(block.completions, chosen[possible], picks[possible], rng)
        return tables

    def given(self, block: Weighed, n: int, rng: np.random.Generator, cut: tuple[int, ...]) -> np.ndarray:
        """Draws for one row, which was weighed with every regression wanted."""
        picks, chosen = np.divmod(
            rng.choice(block.log_joint.size, n, p=block.shares(False).ravel()), len(block.completions.row)
        )
        return self._drawn(block.completions, chosen, picks, rng, cut)

    def whole_row(self, row: np.ndarray, cut: tuple[int, ...]) -> Weighed:
        return next(self.weighed(row[None], cut=cut, wanted=self._regressed))

    @property
    def _regressed(self) -> np.ndarray:
        return np.array([node.kind != "table" for node in self.graph.nodes])

    def _among_discrete(self, nodes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self.graph.discrete.index(v) for v in nodes if self.graph.sizes[v])

    def _moments(self, rows: Completions, nodes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        log_density, shifts, shares, root = self.graph.conditioned(self.values, rows)
        marks = np.equal.outer(rows.slots, np.array(nodes, int)) * 1.0
        mean = (shares[..., None] * shifts).sum(2)
        variance = (shares[..., None] * (shifts - mean[:, :, None]) ** 2).sum(2) + (root**2).sum(-1)
        mean, variance = ((own[:, :, None] @ marks)[:, :, 0] for own in (mean, variance))
        return log_density, mean + rows.cells[:, list(nodes)], variance

    def _drawn(
        self,
        rows: Completions,
        chosen: np.ndarray,
        picks: np.ndarray,
        rng: np.random.Generator,
        cut: tuple[int, ...] = (),
    ) -> np.ndarray:
        step = max(1, _BLOCK_VALUES // int(self.graph.cost(rows.slots.shape[1], rows.n_blurred)))
        found = np.array(rows.cells[chosen])
        for at in (slice(start, start + step) for start in range(0, len(chosen), step)):
            own = jax.tree.map(lambda array, at=at: array[chosen[at]], rows)
            points = rng.standard_normal((len(own.row), _PROPOSALS if own.n_blurred else 1, own.n_blurred))
            _, shifts, shares, root = self.graph.conditioned(self.values, own, picks[at], points)
            shift = shifts[0, np.arange(len(own.row)), draw_levels(rng, shares[0])]
            shift = shift + (root[0] * rng.standard_normal((len(own.row), 1, root.shape[-1]))).sum(-1)
            i, slot = np.nonzero(own.slots >= 0)
            found[at][i, own.slots[i, slot]] += shift[i, slot]
        if len(chosen) and (codes := np.asarray(rows.codes)[chosen].T).size and (codes == GAP).any():
            found[:, self.graph.discrete] = self.table_sets().draw(codes, picks, rng, self._among_discrete(cut)).T
        return found


class CompletedRows(Record):
    """What the program takes as ``X``: blocks of completions, whose ``row`` is that of the table, or -1 in padding."""

    blocks: list[Completions]
    statuses: tuple[Status, ...]
    n_rows: int

    @classmethod
    def of(cls, graph: HybridGraph, X: np.ndarray, center: np.ndarray, limit: int) -> "CompletedRows":
        blocks = []
        for rows, own in graph.completed(X, center, limit, n_draws=None):
            size = bucket(len(own.row)) if len(own.row) > 256 else 1 << max(len(own.row) - 1, 15).bit_length()
            check_fits(8 * size * graph.cost(own.slots.shape[1], own.n_blurred), "The gaps of these rows", "Use fewer.")
            row = np.pad(rows[own.row], (0, size - len(own.row)), constant_values=-1)
            blocks.append(jax.tree.map(lambda array, size=size: pad(array, size), own).replace(row=row))
        return cls(blocks, tuple(status_of(np.asarray(own.codes).T) for own in blocks), len(X))

    def log_tables(self, graph: HybridGraph, sites: Sites, limit: int) -> Array | float:
        """Of each completion: the product of the tables, summed over the gaps that are left."""
        if not graph.discrete:
            return 0.0
        logs = graph.table_logs(_one_draw(sites))[0]
        pairs = zip(self.blocks, self.statuses, strict=True)
        return jnp.concatenate(
            [GraphRows(graph.tables, logs, status, limit).log_prob(own.codes) for own, status in pairs]
        )

    def log_regressions(self, graph: HybridGraph, sites: Sites) -> Array:
        """Of each completion: the product of the Gaussian nodes and the logits, integrated over the Gaussian gaps."""
        return jnp.concatenate([graph.conditioned(_one_draw(sites), own).log_density[0] for own in self.blocks])

    def by_row(self, logs: Array) -> Array:
        """The log of the sum over each row's completions."""
        row = jnp.concatenate([own.row for own in self.blocks])
        top = jax.ops.segment_max(jax.lax.stop_gradient(logs), row, self.n_rows)
        shares = jnp.exp(jnp.where(row < 0, 0, logs - top[row]))
        return top + jnp.log(jax.ops.segment_sum(shares, row, self.n_rows))


def _one_draw(sites: Sites) -> Sites:
    return {site: jnp.asarray(value)[None] for site, value in sites.items()}
