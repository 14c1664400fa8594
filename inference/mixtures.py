"""Independent rows from a mixture: their distribution, their E step and their Gibbs assignments."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.precision import to_host
from pgm.core.records import AnyArray, Record, Sites

from .blocks import block_rows, bucket, in_threads, pad
from .emissions import Cells, Emission, choose, gap_patterns
from .families.categorical import log_of
from .keyed_random import KeyedRandom
from .latent import LatentModel, Tally, rule_out
from .markov import log_sum

_BLOCKS_A_CALL = 16


class Mixture(dist.Distribution):
    """Rows from a mixture, with the component summed out. ``log_weights`` has shape (components, 1 or rows).

    The cells that are gaps in ``cells`` are marginalised, whatever a value holds there.
    """

    support = dist.constraints.real_vector

    def __init__(self, log_weights: AnyArray, emission: Emission, values: Sites, cells: Cells) -> None:
        self.log_weights, self.emission, self.values, self.cells = log_weights, emission, values, cells
        super().__init__(cells.x.shape[1:], cells.x.shape[:1], validate_args=False)

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        def of_table(table: AnyArray) -> AnyArray:
            return log_sum(self.log_weights + self.emission.log_density(self.values, self.cells._replace(x=table.T)), 0)

        return jnp.vectorize(of_table, signature="(n,d)->(n)")(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(first, (*sample_shape, *self.batch_shape))
        labels = jnp.vectorize(lambda own: choose(jnp.exp(self.log_weights), own), signature="(n)->(n)")(uniform)
        return self.emission.sample(self.values, labels.ravel(), second).reshape(self.shape(sample_shape))


class MixtureBlock(Record):
    """Rows of weight 0 are padding. ``known`` holds a component or -1, and is ``None`` if none is known."""

    cells: Cells
    known: AnyArray | None
    weight: AnyArray

    def tally(self, model: LatentModel, values: Sites, rng: KeyedRandom | None = None) -> Tally:
        """The E step, or with an ``rng`` one draw of the assignments."""
        (site,) = model.tables
        joint = rule_out(log_of(values[site])[:, None] + model.emission.log_density(values, self.cells), self.known)
        peak = joint.max(0)
        odds = jnp.exp(joint - peak)
        total = odds.sum(0)
        if rng is None:
            shares = odds * (self.weight / total)
        else:
            shares = (choose(odds, rng.random(total.shape)) == jnp.arange(model.size)[:, None]) * self.weight
        log_likelihood = ((jnp.log(total) + peak) * self.weight).sum()
        return Tally(log_likelihood, {site: shares.sum(1)}, model.emission.sums(values, self.cells, shares, rng))

    def assign(self, model: LatentModel, values: Sites, rng: KeyedRandom, in_logs: bool) -> tuple[Tally, AnyArray]:
        return self.tally(model, values, rng), jnp.ones((), bool)


class MixtureRows:
    """The training rows of a mixture, on the host. ``known`` is each row's component, or -1."""

    def __init__(self, model: LatentModel, X: np.ndarray, known: np.ndarray | None, weight: np.ndarray) -> None:
        self.X, self.weight, self._model = model.read(X), weight, model
        self.known = None if known is None or (known < 0).all() else known

    def expect(self, model: LatentModel, values: Sites) -> Tally:
        first, *others = self._stacks
        tallies = [to_host(_expect(model, values, first))]
        tallies += in_threads(lambda stack: to_host(_expect(model, values, stack)), others)
        return jax.tree.map(lambda *parts: sum(parts), *tallies) if others else tallies[0]

    def whole(self) -> MixtureBlock:
        """All rows as one block, each as often as its weight says, since every copy has its own component."""
        rows = np.repeat(np.arange(len(self.X)), self.weight.astype(int))
        return self._block(rows, np.ones(len(rows)), bucket(len(rows)))

    @functools.cached_property
    def _stacks(self) -> list[MixtureBlock]:
        """Blocks that fit in the cache, stacked for one call. Complete rows are kept apart from the others."""
        n_rows, width = self.X.shape
        size = min(block_rows(4 * self._model.size * width), bucket(n_rows))
        gappy = np.isnan(self.X @ np.zeros(width))
        if n_rows <= size:
            groups = [np.arange(n_rows)]
        else:
            some = np.flatnonzero(gappy)
            groups = [np.flatnonzero(~gappy), some[np.argsort(gap_patterns(self.X[some])[1], kind="stable")]]
        alike: dict[Any, list[MixtureBlock]] = {}
        for rows in (group[start : start + size] for group in groups for start in range(0, len(group), size)):
            block = self._block(rows, self.weight[rows], size)
            alike.setdefault((block.cells.observed is None, np.shape(block.cells.patterns)), []).append(block)
        depth = 1 if n_rows <= _BLOCKS_A_CALL // 4 * size else _BLOCKS_A_CALL
        stacks = []
        for blocks in alike.values():
            blocks += [blocks[-1].replace(weight=np.zeros(size))] * (-len(blocks) % depth)
            for start in range(0, len(blocks), depth):
                stacks.append(jax.tree.map(lambda *parts: np.stack(parts), *blocks[start : start + depth]))
        return jax.device_put(stacks)

    def _block(self, rows: np.ndarray, weight: np.ndarray, size: int) -> MixtureBlock:
        padded = pad(rows, size)
        known = None if self.known is None else self.known[padded]
        return MixtureBlock(self._model.emission.cells(self.X[padded]), known, np.pad(weight, (0, size - len(rows))))


@jax.jit
def _expect(model: LatentModel, values: Sites, stack: MixtureBlock) -> Tally:
    return jax.tree.map(lambda parts: parts.sum(0), jax.lax.map(lambda block: block.tally(model, values), stack))
