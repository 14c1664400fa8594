"""The distribution of a row's cells, given the outputs of a decoder."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from pgm.core.records import Array, Record

from ..noise import Noise, Shape

_WIDE = 100  # cells
_DROPPED, _JITTER = 0.3, 0.25


class Layout(Record):
    """A row holds standardised numbers, then shares of ``trials`` flips, then the codes of levels. A gap is NaN.

    ``scales`` bound the standard deviation of a number about the decoder's mean.
    """

    n_numbers: int
    n_shares: int
    n_levels: tuple[int, ...]
    trials: int
    scales: Array

    @property
    def width(self) -> int:
        return self.n_numbers + self.n_shares + len(self.n_levels)

    @property
    def n_inputs(self) -> int:
        return self.n_numbers + self.n_shares + sum(self.n_levels)

    @property
    def n_outputs(self) -> int:
        return self.n_inputs + self.n_numbers

    @property
    def steps(self) -> np.ndarray:
        """For each cell, the width over which ``Cells`` spreads a probability: one flip's for a share, and else 1."""
        return np.repeat([1, 1 / self.trials, 1], [self.n_numbers, self.n_shares, len(self.n_levels)])

    def split(self, X: Array) -> list[jax.Array]:
        return jnp.split(X, [self.n_numbers, self.n_numbers + self.n_shares], -1)

    def inputs(self, X: Array) -> jax.Array:
        """What an encoder sees: an indicator for each level, and 0 for a gap."""
        numbers, shares, codes = self.split(X)
        indicators = [(codes[..., j, None] == np.arange(n)).astype(X.dtype) for j, n in enumerate(self.n_levels)]
        return jnp.concatenate([_or_zero(numbers), _or_zero(shares), *indicators], -1)

    def flipped(self, X: Array, noise: Noise) -> Array:
        """Shares of one trial as fresh flips, which keeps the networks from learning their rows by heart."""
        if self.trials > 1 or not self.n_shares:
            return X
        numbers, shares, codes = self.split(X)
        flips = (noise.random(shares.shape).astype(X.dtype) <= shares) & (shares > 0)
        return jnp.concatenate([numbers, jnp.where(jnp.isnan(shares), shares, flips), codes], -1)

    def blurred(self, X: Array, noise: Noise) -> Array:
        """For an encoder in training. A wide row loses some of its cells, and a narrow one's numbers get noise."""
        numbers, shares, codes = self.split(X)
        if self.width <= _WIDE:
            steps = noise.standard_normal(numbers.shape).astype(X.dtype)
            return jnp.concatenate([numbers + _JITTER * steps, shares, codes], -1)
        kept = [own * (noise.random(own.shape) > _DROPPED) / (1 - _DROPPED) for own in (numbers, shares)]
        return jnp.concatenate([*kept, codes], -1)


class Cells(dist.Distribution):
    """Independent cells. A gap has density 1."""

    support = constraints.real_vector

    def __init__(self, layout: Layout, outputs: Array) -> None:
        ends = list(itertools.accumulate([layout.n_numbers, layout.n_numbers, layout.n_shares, *layout.n_levels]))
        loc, spread, self.log_odds, *logits = jnp.split(outputs, ends[:-1], -1)
        low, high = jnp.log(layout.scales)
        self.layout, self.outputs = layout, outputs
        self.numbers = dist.Normal(loc, jnp.exp(low + (high - low) * jax.nn.sigmoid(spread)), validate_args=False)
        self.levels = [dist.CategoricalLogits(own, validate_args=False) for own in logits]
        super().__init__(outputs.shape[:-1], (layout.width,), validate_args=False)

    def log_prob(self, value: Array) -> jax.Array:
        (numbers, shares, codes), trials = self.layout.split(_or_zero(value)), self.layout.trials
        if trials == 1:
            of_shares = dist.BernoulliLogits(self.log_odds, validate_args=False).log_prob(shares)
        else:
            of_shares = dist.BinomialLogits(self.log_odds, trials, validate_args=False).log_prob(trials * shares)
        of_levels = [own.log_prob(codes[..., j].astype(int))[..., None] for j, own in enumerate(self.levels)]
        cells = jnp.concatenate([self.numbers.log_prob(numbers), of_shares, *of_levels], -1)
        return jnp.where(jnp.isnan(value), 0, cells).sum(-1)

    def sample(self, key: jax.Array, sample_shape: Shape = ()) -> jax.Array:
        with jax.enable_x64(True):
            drawn = self.draw(Noise(jax.random.bits(key, dtype=jnp.uint64)), (*sample_shape, *self.batch_shape))
            return drawn.astype(self.outputs.dtype)

    def draw(self, noise: Noise, lead: Shape) -> jax.Array:
        """The noise has the leading axes ``lead``, and is shared along those of length 1."""
        layout = self.layout
        numbers = self.numbers.loc + self.numbers.scale * noise.standard_normal((*lead, layout.n_numbers))
        flips = noise.random((*lead, layout.n_shares, layout.trials)) < jax.nn.sigmoid(self.log_odds)[..., None]
        codes = [draw_code(own.logits, noise, lead)[..., None] for own in self.levels]
        return jnp.concatenate([numbers, flips.mean(-1, dtype=float), *codes], -1)

    def pooled(self) -> jax.Array:
        """The mean of each cell, or its most probable level, over the distributions along the first axis."""
        codes = [own.probs.mean(0).argmax(-1)[..., None] for own in self.levels]
        return jnp.concatenate([jnp.mean(self.numbers.loc, 0), jax.nn.sigmoid(self.log_odds).mean(0), *codes], -1)


def draw_code(logits: Array, noise: Noise, lead: Shape) -> jax.Array:
    return jnp.argmax(logits - jnp.log(noise.standard_exponential((*lead, logits.shape[-1]))), -1)


def _or_zero(X: Array) -> jax.Array:
    return jnp.where(jnp.isnan(X), 0, X)
