"""What a trained autoencoder says about a block of rows.

Latent values are averaged over ``DRAWS`` draws whose noise all rows share, so no row's answer depends on the others.
Each kernel takes ``seen``: the rows with shape (1, rows, cells), or their completions with shape (DRAWS, rows, cells).
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

from pgm.core.priors import unwrap
from pgm.core.records import Array

from ..noise import Noise
from .bounds import Chance, every_class, latents, log_classes, log_weights
from .cells import Cells
from .networks import Autoencoder

DRAWS = 64
SEED = np.zeros((), np.uint64)
_LEAD = (DRAWS, 1)
_BANK_CELLS, _BANK_SIZES = 400_000, (512, 4096)
_ENOUGH = 16  # effective draws of the bank
_SWEEPS = 8


def _shared(seed: Array, number: Array | int = 0) -> Chance:
    return Chance(Noise(seed, number), _LEAD)


@jax.jit
def log_probabilities(model: Autoencoder, seen: Array) -> jax.Array:
    log_q = log_classes(_shared(SEED).run(model.guide, seen, None))
    return logsumexp(log_q, 0) - np.log(len(log_q))


@jax.jit
def latent_means(model: Autoencoder, seen: Array) -> jax.Array:
    chance = _shared(SEED)
    guide = chance.run(model.guide, seen, every_class(model, chance))
    shares = jnp.moveaxis(jnp.exp(log_classes(guide)), -1, 0)
    return (shares[..., None] * unwrap(guide["z"]["fn"]).loc).sum(0).mean(0)


@jax.jit
def reconstructions(model: Autoencoder, seen: Array, label: Array | None) -> jax.Array:
    """The decoder's mean at each row's most probable z, in its own most probable class or in another."""
    guide = Chance().run(model.guide, seen, None)
    y = guide["y"]["value"] if label is None else jnp.full(seen.shape[:-1], label)
    return unwrap(Chance().run(model.program, None, y, z=guide["z"]["value"])["x"]["fn"]).pooled()


@functools.partial(jax.jit, static_argnames="rounds")
def log_densities(model: Autoencoder, seen: Array, X: Array, rounds: int) -> jax.Array:
    """The importance-weighted bound of Burda, Grosse and Salakhutdinov (2016), from ``rounds`` times DRAWS draws."""

    def of_round(number: jax.Array) -> jax.Array:
        chance = _shared(SEED, number)
        return logsumexp(log_weights(model, X, every_class(model, chance), chance, seen)[0], (0, 1))

    return logsumexp(jax.lax.map(of_round, jnp.arange(rounds)), 0) - np.log(rounds * DRAWS)


@jax.jit
def simulated(model: Autoencoder, y: Array, seed: Array) -> tuple[jax.Array, jax.Array]:
    """A new row of each label, and the decoder's mean behind it."""
    site = Chance(Noise(seed), y.shape).run(model.program, None, y)["x"]
    return site["value"], Cells(model.cells, unwrap(site["fn"]).outputs[None]).pooled()


@jax.jit
def completions(model: Autoencoder, X: Array, y: Array, seed: Array) -> tuple[jax.Array, jax.Array]:
    """The rows with their gaps drawn DRAWS times, and with their gaps at the mean. A negative ``y`` is no label.

    Draws from the model are weighed by what a row shows. Where few of them fit it, the best are the starts of
    alternate encoding and decoding (Rezende, Mohamed and Wierstra, 2014).
    """
    gaps, noise, layout = jnp.isnan(X), Noise(seed), model.cells
    size = int(np.clip(_BANK_CELLS // layout.width, *_BANK_SIZES))
    labels = jnp.arange(size) * len(model.class_prob) // size
    bank = unwrap(Chance(noise, (size,)).run(model.program, None, labels)["x"]["fn"])
    prior = jnp.log(model.class_prob / jnp.bincount(labels, length=len(model.class_prob)))[labels]
    fits = (y[:, None] < 0) | (y[:, None] == labels)
    weights = jax.nn.softmax(jnp.where(fits, bank.log_prob(X[:, None]) + prior, -jnp.inf))
    levels = (jnp.arange(DRAWS) + noise.random()) / DRAWS
    start = bank.outputs[jax.vmap(jnp.searchsorted, (0, None), 1)(weights.cumsum(1), levels).clip(max=size - 1)]
    inner = noise.seed()

    def sweep(number: jax.Array, outputs: jax.Array) -> jax.Array:
        chance = _shared(inner, number)
        seen = jnp.where(gaps, chance.cells(Cells(layout, outputs)), X)
        label = jnp.where(y < 0, chance.run(model.guide, seen, None)["y"]["value"], y)
        style = latents(chance.run(model.guide, seen, label), "features")
        return unwrap(chance.run(model.program, None, label, **style)["x"]["fn"]).outputs

    is_thin = (weights**2).sum(1) > 1 / _ENOUGH
    refined = jax.lax.fori_loop(0, _SWEEPS * is_thin.any(), sweep, start)
    cells = Cells(layout, jnp.where(is_thin[:, None], refined, start))
    return jnp.where(gaps, cells.draw(noise, _LEAD), X), jnp.where(gaps, cells.pooled(), X)
