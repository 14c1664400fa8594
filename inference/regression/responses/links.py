"""The links from a probability to a linear predictor, and the special functions that the families share.

Each runs under NumPy or JAX, as its argument does, and has exact derivatives of every order.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array, namespace

from ...either import special


def log1p_below_one(x: Array) -> Array:
    """``log1p`` on [0, 1] to float64 precision, by the series of artanh. XLA's own is not vectorised."""
    if namespace(x) is np:
        return np.log1p(x)
    s = x / (2 + x)
    square, series = s * s, 0 * s
    for k in range(16, -1, -1):
        series = series * square + 2 / (2 * k + 1)
    return s * series


def softplus(x: Array) -> Array:
    """``log(1 + exp(x))``."""
    return np.logaddexp(0, x) if namespace(x) is np else _softplus(x)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + log1p_below_one(jnp.exp(-jnp.abs(x)))


_softplus.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(x))


class Link(NamedTuple):
    """A distribution function F, which takes a predictor to a probability."""

    cdf: Callable[[Array], Array]
    log_cdf: Callable[[Array], Array]
    log_survival: Callable[[Array], Array]  # log(1 - F)
    quantile: Callable[[Array], Array]


def _cloglog_cdf(x: Array) -> Array:
    xp = namespace(x)
    return -xp.expm1(-xp.exp(xp.minimum(x, 6.5)))  # beyond it, F is 1 to the last bit


def _cloglog_log_cdf(x: Array) -> Array:
    xp = namespace(x)
    return xp.where(x < -36, x, xp.log(_cloglog_cdf(xp.maximum(x, -37))))


LINKS = {
    "logit": Link(
        lambda x: special(x).expit(x), lambda x: -softplus(-x), lambda x: -softplus(x), lambda p: special(p).logit(p)
    ),
    "probit": Link(
        lambda x: special(x).ndtr(x),
        lambda x: special(x).log_ndtr(x),
        lambda x: special(x).log_ndtr(-x),
        lambda p: special(p).ndtri(p),
    ),
    "cloglog": Link(
        _cloglog_cdf,
        _cloglog_log_cdf,
        lambda x: -namespace(x).exp(x),
        lambda p: namespace(p).log(-namespace(p).log1p(-p)),
    ),
}


def linked(link: str, value: Array) -> Array:
    """An auxiliary parameter on the scale of its formula, "log" or "logit"."""
    return namespace(value).log(value) if link == "log" else LINKS[link].quantile(value)


def unlinked(link: str, predictor: Array) -> Array:
    return namespace(predictor).exp(predictor) if link == "log" else LINKS[link].cdf(predictor)
