"""Steps that are written once, for either array library, and the one rule for which of the two runs them."""

import contextlib
import functools
from collections.abc import Callable
from types import ModuleType
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

from pgm.core.precision import to_host
from pgm.core.records import Array, namespace

A = TypeVar("A", bound=Array)
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")

WRITTEN_OUT = 16  # the most terms in a sum that a kernel spells out, rather than reduces
_MOST_HOST_VALUES = 250_000
_STIRLING = 1e3  # from here on, Stirling's series is more accurate than a difference of log gammas

_compiled = functools.cache(jax.jit)


def is_small(n_values: int) -> bool:
    """Whether NumPy would finish a point fit's work on this many values long before XLA had compiled it."""
    return n_values <= _MOST_HOST_VALUES


def evaluate(kernel: Callable[P, T], rows: Array, *arguments: P.args, **named: P.kwargs) -> T:
    """``kernel(*arguments)`` on the host, compiled if ``rows``, an array among them, is on the device.

    A degenerate argument gives NaN, under NumPy as under XLA.
    """
    if isinstance(rows, np.ndarray):
        with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            return kernel(*arguments, **named)
    return to_host(_compiled(kernel)(*arguments, **named))


def prepared(kernel: Callable[..., T], rows: Array, *shared: object) -> Callable[[object], T]:
    """``evaluate`` for many blocks like ``rows``, each the kernel's last argument. The others are flattened once."""
    if isinstance(rows, np.ndarray):
        return functools.partial(evaluate, kernel, rows, *shared)
    leaves, structure = jax.tree.flatten(shared)
    call = _on_leaves(kernel, structure)
    return lambda block: to_host(call(leaves, block))


@functools.lru_cache(256)
def _on_leaves(kernel: Callable[..., T], structure: jax.tree_util.PyTreeDef) -> Callable[..., T]:
    return jax.jit(lambda leaves, block: kernel(*structure.unflatten(leaves), block))


def needs_jax(function: Callable[P, T]) -> Callable[P, T]:
    """For a piece of a step that NumPy cannot run, such as a loop or a NumPyro density. It answers in kind."""

    @functools.wraps(function)
    def run(*arguments: P.args, **named: P.kwargs) -> T:
        found = _compiled(function)(*arguments, **named)
        if namespace(*jax.tree.leaves(arguments)) is np:
            with contextlib.suppress(jax.errors.TracerArrayConversionError):  # constants within somebody's jit
                return to_host(found)
        return found

    return run


def map_leading(function: Callable[[S], T], stacked: S) -> T:
    """``lax.map``, or its loop in Python."""
    leaves = jax.tree.leaves(stacked)
    if (xp := namespace(*leaves)) is jnp and len(leaves[0]) > 1:
        return jax.lax.map(function, stacked)
    found = [function(jax.tree.map(lambda leaf, i=i: leaf[i], stacked)) for i in range(len(leaves[0]))]
    return jax.tree.map(lambda *parts: xp.stack(parts), *found)


def log_of(probs: Array) -> Array:
    """The logarithm, with a gradient of 0 rather than NaN at a structural zero."""
    if namespace(probs) is jnp:
        return jnp.where(probs > 0, jnp.log(jnp.where(probs > 0, probs, 1)), -jnp.inf)
    with np.errstate(divide="ignore"):
        return np.log(probs)


def log_sum(terms: A, axis: int = 0) -> A:
    """``logsumexp``, with a gradient of 0 rather than NaN where every term is minus infinity."""
    xp = namespace(terms)
    top = (terms if xp is np else jax.lax.stop_gradient(terms)).max(axis, keepdims=True)
    possible = top > -np.inf
    total = xp.exp(terms - xp.where(possible, top, 0)).sum(axis, keepdims=True)
    return (xp.log(xp.where(possible, total, 1)) + top).squeeze(axis)


def add_by(values: Array, index: Array, size: int) -> Array:
    """Sums over the last axis, apart for each of the ``size`` values of ``index``."""
    rows = values.reshape(-1, len(index))
    if namespace(values, index) is np:
        sums: Array = np.stack([np.bincount(index, row, size) for row in rows])
    else:
        sums = jax.ops.segment_sum(rows.T, index, size).T
    return sums.reshape(*values.shape[:-1], size)


def add_columns(terms: Array) -> Array:
    """The sum over the last axis but one. Written out, a short one stays in one of XLA's vectorised loops."""
    if namespace(terms) is np or terms.shape[-2] > WRITTEN_OUT:
        return terms.sum(-2)
    return functools.reduce(jnp.add, (terms[..., j, :] for j in range(terms.shape[-2])))


def special(*arrays: object) -> ModuleType:
    """SciPy's special functions, or JAX's if any argument is JAX's."""
    return scipy.special if namespace(*arrays) is np else jax.scipy.special


def log_rising(base: Array, steps: Array | float) -> Array:
    """``log(gamma(base + steps) / gamma(base) / base**steps)``, which keeps its digits as it tends to 0."""
    xp, log_gamma = namespace(base, steps), special(base, steps).gammaln
    is_large = base > _STIRLING
    small, large = xp.where(is_large, 1.0, base), xp.where(is_large, base, _STIRLING)
    series = (large + steps - 0.5) * xp.log1p(steps / large) - steps - steps / (12 * large * (large + steps))
    return xp.where(is_large, series, log_gamma(small + steps) - log_gamma(small) - steps * xp.log(small))
