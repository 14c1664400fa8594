"""Factorisations of stacks of matrices, under NumPy or JAX, that cannot deadlock.

JAX 0.10 shares a large stack among XLA's threads, and waits for them on one of those threads. If every thread does
so at once, as two chains or two branches of one kernel do on two cores, none is left to work. It leaves a stack of
one matrix, or of under 200,000 operations, to the thread that has it. So no kernel hands it more at a time.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .records import Array, namespace

S = TypeVar("S")
T = TypeVar("T")

_MOST_OPERATIONS = 190_000
_LAPACK = re.compile(r"= (cholesky|triangular_solve|eigh?|lu|svd|qr)\b")


def by_stack(function: Callable[..., T], *stacks: Array, passes: int = 1) -> T:
    """A function of matrices, for any leading axes. It takes ``passes`` times the operations of a triangular solve."""
    if namespace(*stacks) is np:
        return function(*stacks)
    leading = np.broadcast_shapes(*(stack.shape[:-2] for stack in stacks))
    stacks = tuple(jnp.broadcast_to(stack, (*leading, *stack.shape[-2:])) for stack in stacks)
    most = max(1, _MOST_OPERATIONS // max(1, passes * stacks[0].shape[-1] ** 2 * max(own.shape[-1] for own in stacks)))
    if math.prod(leading) <= most:
        return function(*stacks)
    flat = [stack.reshape(-1, *stack.shape[-2:]) for stack in stacks]
    found = jax.lax.map(lambda own: function(*own), flat, batch_size=most)
    return jax.tree.map(lambda own: own.reshape(*leading, *own.shape[1:]), found)


def cholesky(matrices: Array) -> Array:
    return by_stack(namespace(matrices).linalg.cholesky, matrices)


def solve_triangular(roots: Array, right: Array, *, lower: bool) -> Array:
    """Under JAX. ``right`` holds matrices."""
    return by_stack(functools.partial(jax.scipy.linalg.solve_triangular, lower=lower), jnp.asarray(roots), right)


def triangularised(matrices: Array, right: Array) -> tuple[Array, Array]:
    """For a least-squares problem: R and Q' times the vectors ``right``, where QR is the matrix and R's diagonal > 0.

    Under JAX they come from the normal equations, which lose twice as many digits.
    """
    if namespace(matrices, right) is not np:
        root = cholesky(matrices.mT @ matrices)
        return root.mT, solve_triangular(root, matrices.mT @ right[..., None], lower=True)[..., 0]
    factor = np.asarray(np.linalg.qr(np.concatenate([matrices, right[..., None]], -1), "r"))
    both = factor[..., : matrices.shape[-1], :]
    both *= np.sign(both.diagonal(0, -2, -1))[..., None]
    return both[..., :-1], both[..., -1]


def over_leading(function: Callable[[S], T], stacked: S) -> T:
    """``vmap`` within a kernel, or a loop if the function factorises matrices, which ``vmap`` would stack."""
    traced: Any = jax.jit(function)
    program = traced.trace(jax.tree.map(lambda leaf: leaf[0], stacked)).jaxpr
    return jax.lax.map(traced, stacked) if _LAPACK.search(str(program)) else jax.vmap(traced)(stacked)
