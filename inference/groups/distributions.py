"""The rows of a grouped model as NumPyro distributions, with their hidden groups summed out."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from pgm.core.records import Array, Sites

from ..assignments.base import choose
from ..assignments.markov import Trellis, forward_in_logs, simulate_path
from ..either import log_sum
from ..families.base import Cells
from .model import Block, GroupedModel


class Emission:
    """A row's distribution in each group: every part's family at the sites ``theta``.

    A value has the columns in use, part after part. The cells that are gaps in ``block`` are marginalised, whatever
    it holds there.
    """

    def __init__(self, model: GroupedModel, theta: Sites, block: Block) -> None:
        self.model, self.theta, self.block = model, theta, block
        self.observed = jnp.concatenate([cells.x for cells in block.cells if isinstance(cells, Cells)]).T

    def log_density(self, value: Array) -> Array:
        """Shape (groups, rows)."""
        cells, start = list(self.block.cells), 0
        for i, own in enumerate(cells):
            if isinstance(own, Cells):
                cells[i], start = own._replace(x=value.T[start : start + len(own.x)] * 1.0), start + len(own.x)
        return self.model.log_density(self.theta, self.block._replace(cells=tuple(cells)))

    def sample(self, key: Array, groups: Array) -> Array:
        """A row for each group."""
        drawn, keys = [], iter(jax.random.split(key, len(self.model.active)))
        for part, cells in zip(self.model.parts, self.block.cells, strict=True):
            if cells is not None:
                rows = np.arange(len(groups)) % len(self.observed)
                inputs = jnp.moveaxis(cells.inputs, -1, 0)[rows] if part.terms else None
                drawn.append(part.family.given(part.in_use(self.theta), groups, inputs).sample(next(keys)))
        return jnp.hstack(drawn)


class Mixture(dist.Distribution):
    """Independent rows. ``log_weights`` has shape (groups, 1), or (groups, rows) if they differ between rows."""

    support = dist.constraints.real_vector

    def __init__(self, log_weights: Array, emission: Emission) -> None:
        self.log_weights, self.emission = log_weights, emission
        super().__init__(emission.observed.shape[:1], emission.observed.shape[1:], validate_args=False)

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        def of_table(table: Array) -> Array:
            return log_sum(self.log_weights + self.emission.log_density(table), 0)

        return jnp.vectorize(of_table, signature="(n,d)->(n)")(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(first, (*sample_shape, *self.batch_shape))
        groups = jnp.vectorize(lambda own: choose(jnp.exp(self.log_weights), own), signature="(n)->(n)")(uniform)
        return self.emission.sample(second, groups.ravel()).reshape(self.shape(sample_shape))


class HiddenMarkov(dist.Distribution):
    """Sequences of shape (steps, columns). Where states are known, the density is the joint one with them."""

    support = dist.constraints.real_matrix

    def __init__(self, initial: Array, transition: Array, emission: Emission) -> None:
        self.initial, self.transition, self.emission, self.marks = initial, transition, emission, emission.block.marks
        super().__init__((), emission.observed.shape, validate_args=False)

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        def of_table(table: Array) -> Array:
            trellis = Trellis.of(self.initial, self.transition, self.emission.log_density(table), self.marks)
            return forward_in_logs(trellis)[1] @ self.marks.weight

        return jnp.vectorize(of_table, signature="(t,d)->()")(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(first, (int(np.prod(sample_shape)), len(self.marks.weight)))
        paths = jax.vmap(lambda own: simulate_path(self.initial, self.transition, self.marks.starts, own))(uniform)
        return self.emission.sample(second, paths.ravel()).reshape(self.shape(sample_shape))
