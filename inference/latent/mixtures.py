"""Independent rows from a mixture: their distribution, their E step and their Gibbs assignments."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.precision import to_host
from pgm.core.records import Array, Record, Sites, namespace

from ..blocks import block_rows, bucket, in_threads, pad
from ..either import evaluate, logs_of
from ..families.multivariate import gap_patterns
from .emissions import Cells, Emission, choose, indicators
from .expansions import pair_coefficients, pair_products, sums_about, with_ones
from .gaussian_emissions import FullGaussian
from .markov import log_sum
from .model import LatentModel, Tally, add_tallies, rule_out

_ROWS_A_CALL, _FEW_ROWS = 16384, 1024
_WIDEST_EXPANSION = 32  # columns; above it the products of all pairs no longer stay in the cache


class Mixture(dist.Distribution):
    """Rows from a mixture, with the component summed out. ``log_weights`` has shape (components, 1 or rows).

    The cells that are gaps in ``cells`` are marginalised, whatever a value holds there.
    """

    support = dist.constraints.real_vector

    def __init__(self, log_weights: Array, emission: Emission, values: Sites, cells: Cells) -> None:
        self.log_weights, self.emission, self.values, self.cells = log_weights, emission, values, cells
        super().__init__(cells.x.shape[1:], cells.x.shape[:1], validate_args=False)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        def of_table(table: Array) -> Array:
            return log_sum(self.log_weights + self.emission.log_density(self.values, self.cells._replace(x=table.T)), 0)

        return jnp.vectorize(of_table, signature="(n,d)->(n)")(value)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(first, (*sample_shape, *self.batch_shape))
        labels = jnp.vectorize(lambda own: choose(jnp.exp(self.log_weights), own), signature="(n)->(n)")(uniform)
        return self.emission.sample(self.values, labels.ravel(), second).reshape(self.shape(sample_shape))


class MixtureBlock(Record):
    """Rows of weight 0 are padding. ``known`` holds a component or -1, and is ``None`` if none is known."""

    cells: Cells
    known: Array | None
    weight: Array

    def tally(self, model: LatentModel, values: Sites) -> Tally:
        """The E step."""
        total, shares = self.shares(self.log_joint(model.emission, values[model.tables[0]], values))
        return Tally(total, {model.tables[0]: shares.sum(1)}, model.emission.sums(values, self.cells, shares))

    def assign(self, model: LatentModel, values: Sites, rng: np.random.Generator) -> Tally:
        """One draw of the assignments for each chain, which is the first axis of the values. It has no likelihood."""
        (site,), emission = model.tables, model.emission
        n_chains = len(values[site])
        uniform, noise = rng.random((n_chains, len(self.weight))), emission.noise(self.cells, rng, n_chains)
        arguments = values[site], values, uniform, noise
        if isinstance(self.weight, np.ndarray):
            counts, sums = evaluate(_assign, self.weight, self, emission, *arguments)
        else:  # XLA is faster on one chain at a time
            each = [jax.tree.map(operator.itemgetter(i), arguments) for i in range(n_chains)]
            found = in_threads(lambda own: evaluate(_assign, self.weight, self, emission, *own), each)
            counts, sums = jax.tree.map(lambda *parts: np.stack(parts), *found)
        return Tally(None, {site: counts}, sums)

    def log_joint(self, emission: Emission, weights: Array, values: Sites) -> Array:
        log_joint = emission.log_density(values, self.cells)
        log_joint += logs_of(weights)[..., None]
        return log_joint

    def shares(self, log_joint: Array) -> tuple[Array, Array]:
        """The log likelihood, and each row's weight shared out, shape (components, rows)."""
        odds, peak = self.odds(log_joint)
        total = odds.sum(0)
        return ((namespace(total).log(total) + peak[0]) * self.weight).sum(), odds * (self.weight / total)

    def odds(self, log_joint: Array) -> tuple[Array, Array]:
        """Of each component against the row's most probable one, and the log joint density of that one."""
        log_joint = rule_out(log_joint, self.known)
        peak = log_joint.max(-2, keepdims=True)
        return namespace(peak).exp(log_joint - peak), peak


class MixtureRows:
    """The training rows of a mixture, on the host. ``known`` is each row's component, or -1."""

    def __init__(self, model: LatentModel, X: np.ndarray, known: np.ndarray | None, weight: np.ndarray) -> None:
        self.X, self.weight, self._model = model.read(X), weight, model
        self.known = None if known is None or (known < 0).all() else known

    def expect(self, model: LatentModel, values: Sites) -> Tally:
        values = to_host(values)
        if self._small is not None:
            return evaluate(MixtureBlock.tally, self._small.cells.x, self._small, self._model, values)
        quadratic = self._quadratic(values)

        def tally(stack: MixtureBlock) -> Tally:
            if quadratic is None or stack.cells.observed is not None:
                return to_host(_expect(model, values, stack))
            total, packed = to_host(_expect_expanded(*quadratic, stack))
            return Tally(total, {model.tables[0]: packed[:, -1]}, sums_about(values["mean"] - quadratic[0], packed))

        return add_tallies(in_threads(tally, self._stacks))

    def whole(self, n_chains: int) -> MixtureBlock:
        """All rows as one block, each as often as its weight says, since every copy has its own component."""
        rows = np.repeat(np.arange(len(self.X)), self.weight.astype(int))
        if self._model.emission.suits_numpy(self.X[rows], n_chains * self._model.size):
            return self._for_numpy(rows, np.ones(len(rows)))
        return jax.device_put(self._block(rows, np.ones(len(rows)), bucket(len(rows))))

    @functools.cached_property
    def _small(self) -> MixtureBlock | None:
        """All rows, if NumPy is to take the E step."""
        small = self._model.emission.suits_numpy(self.X, self._model.size) and not self._expands
        return self._for_numpy(np.arange(len(self.X)), self.weight) if small else None

    def _for_numpy(self, rows: np.ndarray, weight: np.ndarray) -> MixtureBlock:
        block = self._block(rows, weight, len(rows))
        return block.replace(cells=self._model.emission.for_numpy(block.cells))

    @property
    def _expands(self) -> bool:
        """Whether the compiled E step may take the products of pairs of columns, which NumPy cannot match."""
        n_rows, width = self.X.shape
        return (
            isinstance(self._model.emission, FullGaussian) and n_rows > _ROWS_A_CALL // 2 and width <= _WIDEST_EXPANSION
        )

    def _quadratic(self, values: Sites) -> tuple[np.ndarray, np.ndarray] | None:
        """A centre, and the coefficients of each log joint density about it, if that pays and is accurate."""
        emission: Any = self._model.emission
        weights = values[self._model.tables[0]]
        if not (self._expands and weights.all()):
            return None
        center = weights @ values["mean"]
        if (coefficients := pair_coefficients(values["mean"] - center, emission.covariances(values))) is None:
            return None
        coefficients[:, -1] += np.log(weights)
        return center, coefficients

    @functools.cached_property
    def _stacks(self) -> list[MixtureBlock]:
        """Blocks that fit in the cache, stacked for one call. Complete rows are kept apart from the others."""
        n_rows, width = self.X.shape
        size = min(block_rows(8 * self._model.size * width), bucket(n_rows))
        complete = ~np.isnan(self.X @ np.zeros(width))
        if n_rows <= size:
            complete[:] = complete.all()
        stacks, rows = [], np.flatnonzero(complete)
        step = max(size, min(bucket(n_rows), _FEW_ROWS) if len(rows) <= _ROWS_A_CALL // 2 else _ROWS_A_CALL)
        for start in range(0, len(rows), step):
            flat = self._block(rows[start : start + step], self.weight[rows[start : start + step]], step)
            stacks.append(jax.tree.map(lambda a: np.moveaxis(a.reshape(*a.shape[:-1], -1, size), -2, 0), flat))
        rows = np.flatnonzero(~complete)
        rows = rows[np.argsort(gap_patterns(self.X[rows])[1], kind="stable")]
        for start in range(0, len(rows), size):
            block = self._block(rows[start : start + size], self.weight[rows[start : start + size]], size)
            stacks.append(jax.tree.map(lambda array: array[None], block))
        return jax.device_put(stacks)

    def _block(self, rows: np.ndarray, weight: np.ndarray, size: int) -> MixtureBlock:
        padded = pad(rows, size)
        known = None if self.known is None else self.known[padded]
        return MixtureBlock(self._model.emission.cells(self.X[padded]), known, np.pad(weight, (0, size - len(rows))))


def _assign(
    block: MixtureBlock, emission: Emission, weights: Array, values: Sites, uniform: Array, noise: Array
) -> tuple[Array, tuple[Array, ...]]:
    odds = block.odds(block.log_joint(emission, weights, values))[0].swapaxes(0, -2)
    shares = indicators(choose(odds, uniform), len(odds), block.weight)
    return shares.sum(-1), emission.sums(values, block.cells, shares, noise)


@jax.jit
def _expect(model: LatentModel, values: Sites, stack: MixtureBlock) -> Tally:
    return jax.tree.map(lambda parts: parts.sum(0), jax.lax.map(lambda block: block.tally(model, values), stack))


@jax.jit
def _expect_expanded(center: Array, coefficients: Array, stack: MixtureBlock) -> tuple[Array, Array]:
    """For complete rows: the log likelihood, and each component's sums of the products of pairs of columns."""

    def of_block(block: MixtureBlock) -> tuple[Array, Array]:
        z = with_ones(block.cells.x - center[:, None])
        products = pair_products(jax.lax.optimization_barrier(z))  # or XLA would build z anew for every pair
        total, shares = block.shares(coefficients @ products)
        return total, products @ shares.T

    total, packed = jax.lax.map(of_block, stack)
    return total.sum(), packed.sum(0).T
