"""Rows simulated from mixtures, discriminants and hidden Markov models, on the host: a program is slow to compile."""

from typing import Any

import jax
import numpy as np

from pgm.core.records import Sites
from pgm.inference import (
    DiagonalGaussian,
    FullGaussian,
    LatentModel,
    draw_levels,
    pad,
    padded_length,
    simulate_path,
    stream,
)

_BLOCK_VALUES = 100_000
_paths = jax.jit(jax.vmap(simulate_path, (0, 0, None, 0)))


def draw_components(weights: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """For weights of shape (draws, components), labels of shape (draws, rows)."""
    labels, size = np.zeros((len(weights), n_rows), np.int64), max(1, _BLOCK_VALUES // n_rows)
    for start in range(0, len(weights), size):
        own = slice(start, start + size)
        uniform = rng.random(labels[own].shape)
        for total in weights[own].cumsum(1).T[:-1]:
            labels[own] += total[:, None] <= uniform
    return labels


def draw_states(initial: np.ndarray, transition: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A path for each draw, shape (draws, steps). ``first`` marks the steps at which a sequence begins."""
    n_draws, n_steps = len(initial), len(first)
    first = pad(first, padded_length(n_steps))
    size, states = int(np.clip(_BLOCK_VALUES // len(first), 1, 128)), np.empty((n_draws, n_steps), np.int64)
    for start in range(0, n_draws, size):
        own = slice(start, start + size)
        paths = _paths(pad(initial[own], size), pad(transition[own], size), first, rng.random((size, len(first))))
        states[own] = np.asarray(paths)[: n_draws - start, :n_steps]
    return states


def emit(model: LatentModel, draws: Sites, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A row from each label's component, for labels of shape (draws, rows). The shape is (columns, draws, rows)."""
    emission, seed = model.emission, int(rng.integers(2**63))
    shape = (len(model.columns), *labels.shape)
    emitted = np.empty(shape, float if isinstance(emission, DiagonalGaussian) else np.int64)
    draw = _correlated if isinstance(emission, FullGaussian) else _independent

    def fill(own: slice) -> None:
        values = {site: draws[site][own] for site in emission.sites}
        with np.errstate(all="ignore"):  # a very weak prior can give infinity
            block = draw(emission, values, labels[own], np.random.default_rng([seed, own.start]))
        emitted[:, own] = block.swapaxes(0, 1)

    for _ in stream(fill, len(labels), max(1, _BLOCK_VALUES // (shape[0] * shape[2]))):
        pass
    return emitted


def _independent(emission: Any, values: Sites, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    groups = (labels + np.arange(len(labels))[:, None] * values[emission.sites[-1]].shape[1]).ravel()
    own = {
        name: value.reshape(-1, value.shape[-1]).take(groups, 0) for name, value in emission.marginal(values).items()
    }
    if isinstance(emission, DiagonalGaussian):
        rows = own["mean"] + own["scale"] * rng.standard_normal(own["mean"].shape)
    else:
        rows = rng.poisson(own["rate"]) if "rate" in own else draw_levels(rng, own["probs"])
    return rows.reshape(*labels.shape, -1).mT


def _correlated(emission: Any, values: Sites, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mean, root = values["mean"][..., None], _roots(emission.covariances(values))
    noise = rng.standard_normal((len(labels), mean.shape[2], labels.shape[1]))
    rows = mean[:, 0] + root[:, 0] @ noise
    for k in range(1, mean.shape[1]):
        rows = np.where(labels[:, None] == k, mean[:, k] + root[:, k] @ noise, rows)
    return rows


def _roots(covariances: np.ndarray) -> np.ndarray:
    """NumPy refuses all for one matrix that rounding has made singular, and JAX gives NaN for that one."""
    try:
        return np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        return np.asarray(jax.numpy.linalg.cholesky(covariances))
