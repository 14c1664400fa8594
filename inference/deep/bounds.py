"""Running a program against its guide, and the bounds on a row's density that follow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers

from pgm.core.priors import unwrap
from pgm.core.records import Array, Sites

from ..generic.predictive import Site, Trace, is_latent
from ..noise import Noise, Shape
from .cells import Cells, draw_code
from .networks import Autoencoder


class Chance(NamedTuple):
    """Where latent values come from. The noise has the leading axes ``lead``; without any, each takes its mode."""

    noise: Noise | None = None
    lead: Shape = ()

    def run(self, function: Callable[..., None], X: Array | None, y: Array | None, **given: Array) -> Trace:
        def value(site: Site) -> Array | None:
            if not is_latent(site):
                return None
            return given[site["name"]] if site["name"] in given else self._drawn(unwrap(site["fn"]), site["fn"])

        return handlers.trace(handlers.substitute(function, substitute_fn=value)).get_trace(X, y)

    def _drawn(self, base: Any, whole: dist.Distribution) -> Array:
        if isinstance(base, Cells):
            return self.cells(base)
        if not isinstance(base, dist.Normal):
            return base.logits.argmax(-1) if self.noise is None else draw_code(base.logits, self.noise, self.lead)
        if self.noise is None:
            return base.loc
        steps = self.noise.standard_normal((*self.lead, *whole.event_shape))
        return base.loc + base.scale * steps.astype(jnp.result_type(base.scale))

    def cells(self, cells: Cells) -> Array:
        if self.noise is None:
            return Cells(cells.layout, cells.outputs[None]).pooled()
        return cells.draw(self.noise, self.lead)


def latents(trace: Trace, *without: str) -> Sites:
    return {
        name: site["value"] for name, site in trace.items() if site["type"] == "sample" and name not in ("y", *without)
    }


def log_weights(
    model: Autoencoder, X: Array, y: Array, chance: Chance, seen: Array | None = None, exact_kl: bool = False
) -> tuple[jax.Array, jax.Array]:
    """log p(x, y, latents) - log q(latents | x, y) at one draw of them, and log q(class | x) of every class.

    The guide is shown ``seen`` in place of ``X``. With ``exact_kl``, the part that z adds is replaced by its mean.
    """
    guide = chance.run(model.guide, X if seen is None else seen, y)
    program = chance.run(model.program, X, y, **latents(guide))
    total = program["x"]["fn"].log_prob(X) + program["y"]["fn"].log_prob(y)
    for name, value in latents(guide).items():
        prior, own = program[name]["fn"], guide[name]["fn"]
        if exact_kl and name == "z":
            total -= dist.kl_divergence(unwrap(own), unwrap(prior)).sum(-1)
        else:
            total += prior.log_prob(value) - own.log_prob(value)
    return total, log_classes(guide)


def log_classes(guide: Trace) -> jax.Array:
    return jax.nn.log_softmax(unwrap(guide["y"]["fn"]).logits) if "y" in guide else jnp.zeros((1, 1), jnp.float32)


def every_class(model: Autoencoder, chance: Chance) -> jax.Array:
    """Labels that put the classes on an axis of their own, before those of the noise."""
    return jnp.arange(len(model.class_prob)).reshape(-1, *[1] * len(chance.lead))


def unlabelled_bound(model: Autoencoder, X: Array, chance: Chance) -> jax.Array:
    """The evidence lower bound of each row, with its class summed out. All classes share the noise."""
    weights, log_q = log_weights(model, X, every_class(model, chance), chance, exact_kl=True)
    return (jnp.exp(log_q) * (jnp.moveaxis(weights, 0, -1) - log_q)).sum(-1)
