"""What any program gives once its sites have values: likelihoods, simulated data and prior draws."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from pgm.core.errors import InputError
from pgm.core.matrices import over_leading
from pgm.core.precision import to_host
from pgm.core.records import Array, Sites

from ..blocks import block_rows, pad, stream
from ..model import Data, Model
from ..noise import random_keys
from ..undocumented import rough_jit

Site = dict[str, Any]  # NumPyro's message
Trace = dict[str, Site]


def run(model: Model, data: Data, values: Sites, key: Array | None = None) -> Trace:
    """The program's trace with the given sites set. With a key, the others are drawn."""
    program = handlers.substitute(model, substitute_fn=lambda own: values.get(own["name"]) if is_latent(own) else None)
    return handlers.trace(program if key is None else handlers.seed(program, key)).get_trace(data)


def is_latent(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def is_observed(site: Site) -> bool:
    return site["type"] == "sample" and site["is_observed"]


def site_log_prob(site: Site) -> jax.Array:
    log_prob = site["fn"].log_prob(site["value"])
    return log_prob if site["scale"] is None else site["scale"] * log_prob


def log_likelihood(model: Model, data: Data, draws: Sites, n_rows: int) -> np.ndarray:
    """Each row's log likelihood under each draw, shape (sample, row). ``data`` may be padded."""
    kernel = functools.partial(_log_likelihood, model, n_rows=len(data.weight))
    return np.asarray(_over_draws(kernel, data._replace(weight=None), n_rows, draws)["by_row"])


def log_total(model: Model, data: Data, draws: Sites, sites: tuple[str, ...] | None = None) -> np.ndarray:
    """The log density of the named sites under each draw; by default that of the observed ones, with the weights."""
    return np.asarray(_over_draws(functools.partial(_log_total, model, sites=sites), data, 0, draws)["total"])


def simulate(model: Model, data: Data, draws: Sites, n_rows: int, rng: np.random.Generator) -> Sites:
    """The observed sites drawn afresh under each draw, shape (sample, row, ...)."""
    keys = random_keys(rng, len(next(iter(draws.values()))))
    return _over_draws(functools.partial(_simulate, model), data._replace(weight=None), n_rows, draws, keys)


def draw_prior(model: Model, data: Data, sites: tuple[str, ...], n: int, rng: np.random.Generator) -> Sites:
    """Draws of the named sites from the prior, shape (n, ...)."""
    size = 128
    try:
        chunks = [to_host(_draw_prior(model, data, random_keys(rng, size), sites)) for _ in range(0, n, size)]
    except NotImplementedError as error:
        raise InputError(
            "A prior is improper or has no sampler, so nothing can be drawn from it. Give proper priors."
        ) from error
    return {site: np.concatenate([chunk[site] for chunk in chunks])[:n] for site in sites}


def map_draws(kernel: Callable[[np.ndarray], Sites], n_draws: int, size: int) -> Sites:
    """Join the sites that a kernel gives for the numbers of ``size`` draws at a time. The last block is padded."""
    joined: dict[str, np.ndarray] = {}

    def fill(chunk: slice) -> None:
        for name, part in to_host(kernel(pad(np.arange(chunk.start, chunk.stop), size))).items():
            if name not in joined:
                joined[name] = np.empty((n_draws, *part.shape[1:]), part.dtype)
            joined[name][chunk] = part[: chunk.stop - chunk.start]

    for _ in stream(fill, n_draws, size):
        pass
    return dict(joined)


def _over_draws(kernel: Callable[..., Sites], data: Data, n_rows: int, *by_draw: Sites | np.ndarray) -> Sites:
    data = jax.device_put(data)

    def without_padding(at: np.ndarray) -> Sites:
        found = to_host(kernel(data, *jax.tree.map(lambda array: array[at], by_draw)))
        return {name: value[:, :n_rows] if value.ndim > 1 else value for name, value in found.items()}

    size = min(128, block_rows(sum(leaf.size for leaf in jax.tree.leaves(data))))
    return map_draws(without_padding, len(jax.tree.leaves(by_draw)[0]), size)


@functools.partial(jax.jit, static_argnames="n_rows")
def _log_likelihood(model: Model, data: Data, draws: Sites, n_rows: int) -> Sites:
    def pointwise(values: Sites) -> jax.Array:
        terms = [site_log_prob(site) for site in run(model, data, values).values() if is_observed(site)]
        by_row = [term.reshape(n_rows, -1).sum(1) for term in terms if term.shape[:1] == (n_rows,)]
        if not by_row:
            raise InputError("The program has no observed site with one entry a row, so no pointwise likelihood.")
        return jnp.sum(jnp.stack(by_row), 0)

    return {"by_row": over_leading(pointwise, draws)}


@functools.partial(jax.jit, static_argnames="sites")
def _log_total(model: Model, data: Data, draws: Sites, sites: tuple[str, ...] | None) -> Sites:
    def total(values: Sites) -> jax.Array:
        trace = run(model, data, values)
        chosen = filter(is_observed, trace.values()) if sites is None else map(trace.__getitem__, sites)
        return sum((site_log_prob(site).sum() for site in chosen), jnp.zeros(()))

    return {"total": over_leading(total, draws)}


@jax.jit
def _simulate(model: Model, data: Data, draws: Sites, keys: jax.Array) -> Sites:
    def replicate(values: Sites, key: jax.Array) -> Sites:
        trace = run(_Unobserved(model), data, values, key)
        return {name: site["value"] for name, site in trace.items() if is_latent(site) and name not in values}

    return over_leading(lambda both: replicate(*both), (draws, keys))


@functools.partial(rough_jit, static_argnames="sites")
def _draw_prior(model: Model, data: Data, keys: Array, sites: tuple[str, ...]) -> Sites:
    def draw(key: Array) -> Sites:
        trace = run(model, data, {}, key)
        return {name: trace[name]["value"] for name in sites}

    return over_leading(draw, keys)


class _Unobserved(Messenger):
    """Draw the observed sites, at the shape of their data. Factors have nothing to draw."""

    def process_message(self, msg: Site) -> None:
        if is_observed(msg) and not isinstance(msg["fn"], dist.Unit):
            shape = jnp.shape(msg["value"])
            batch = np.broadcast_shapes(msg["fn"].batch_shape, shape[: len(shape) - msg["fn"].event_dim])
            msg.update(fn=msg["fn"].expand(batch), value=None, is_observed=False)
