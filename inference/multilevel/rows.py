"""The rows' log likelihood and its derivatives, from any family, by kernels over blocks of one size.

A row depends on the parameters only through its *channels*: the predictor's outputs, each auxiliary parameter on its
link's scale, and the cutpoints. Channels have shape (channels, rows).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array, Record, Sites

from ..blocks import pad_data, stream, take
from ..model import Data
from ..regression.responses import Response
from ..regression.responses.links import unlinked
from ..undocumented import quick_jit


class Density(Record):
    """``auxiliary`` names the channels after the outputs; any further ones are cutpoints."""

    family: Response
    n_outputs: int
    auxiliary: tuple[str, ...]

    def __call__(self, block: Data, predictor: Array, others: Array) -> jax.Array:
        """Of each row, weighted. The block's ``X`` holds the values that are known by row."""
        links = self.family.auxiliary
        values: Sites = {name: unlinked(links[name], others[i]) for i, name in enumerate(self.auxiliary)}
        values |= block.X | {"cutpoints": others[len(self.auxiliary) :].T}
        return jnp.asarray(block.weight * self.family.log_kernel(predictor, block.y, values))

    def expansion(self, block: Data, channels: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        def total(predictor: Array) -> tuple[jax.Array, jax.Array]:
            each = self(block, predictor, channels[self.n_outputs :])
            return each.sum(), each

        predictor = channels[: self.n_outputs]
        slope, along, each = jax.linearize(jax.grad(total, has_aux=True), predictor, has_aux=True)
        axes = jnp.broadcast_to(jnp.eye(self.n_outputs)[..., None], (self.n_outputs, *predictor.shape))
        return each, slope, -jax.vmap(along)(axes)

    def pull(self, block: Data, channels: Array, shift: Array | None, variances: Array | None) -> tuple[jax.Array]:
        def expected(at: Array) -> jax.Array:
            each, slope, curvature = self.expansion(block, at)
            if shift is None or variances is None:
                return each.sum()
            return each.sum() + (shift * slope).sum() - (variances * curvature).sum() / 2

        return (jax.grad(expected)(channels),)


_expansion, _pull = quick_jit(Density.expansion), quick_jit(Density.pull)


class Expansion(NamedTuple):
    """The log likelihood, with each row's slope and curvature in the outputs: (outputs, outputs, rows)."""

    value: float
    slope: np.ndarray
    curvature: np.ndarray


class Rows(NamedTuple):
    density: Density
    blocks: list[Data]
    constant: float

    @classmethod
    def of(cls, density: Density, data: Data) -> "Rows":
        n_rows = len(data.weight)
        size = 512 if n_rows <= 2048 else 4096 if n_rows <= 32_768 else 16_384
        blocks = [pad_data(take(data, slice(start, start + size)), size) for start in range(0, n_rows, size)]
        constant = (density.family.log_constant(data.y, data.X) * data.weight).sum()
        return cls(density, jax.device_put(blocks), float(constant))

    def expansion(self, channels: np.ndarray) -> Expansion:
        each, slope, curvature = self._mapped(_expansion, channels)
        return Expansion(each.sum() + self.constant, slope, curvature)

    def pull(
        self, channels: np.ndarray, shift: np.ndarray | None = None, variances: np.ndarray | None = None
    ) -> np.ndarray:
        """The gradient in every channel. Given the outputs' ``shift`` and ``variances``, that of Taylor's estimate of
        the mean log likelihood over them.
        """
        return self._mapped(_pull, channels, shift, variances)[0]

    def _mapped(
        self, kernel: Callable[..., tuple[jax.Array, ...]], channels: np.ndarray, *others: np.ndarray | None
    ) -> list[np.ndarray]:
        n_rows, size = channels.shape[-1], len(self.blocks[0].weight)

        def of_block(rows: slice) -> tuple[jax.Array, ...]:
            own = (
                rows
                if rows.stop - rows.start == size
                else np.arange(rows.start, rows.start + size).clip(max=n_rows - 1)
            )
            cut = (array if array is None else array[..., own] for array in (channels, *others))
            return to_host(kernel(self.density, self.blocks[rows.start // size], *cut))

        return [np.concatenate(parts, -1)[..., :n_rows] for parts in zip(*stream(of_block, n_rows, size), strict=True)]
