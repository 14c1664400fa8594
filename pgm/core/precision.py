"""The float64 scope. pgm changes no global JAX setting."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

# NumPyro's handler stack is shared between threads, so only one may trace a program at a time.
_LOCK = threading.RLock()


def in_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Run a public function with 64-bit JAX, one thread at a time."""

    @functools.wraps(function)
    def scoped(*args: P.args, **kwargs: P.kwargs) -> T:
        with _LOCK, jax.enable_x64(True):
            return function(*args, **kwargs)

    return scoped


def without_lock(function: Callable[P, T]) -> Callable[P, T]:
    """64-bit JAX for a thread that runs no program, on behalf of another: threads do not inherit the flag."""

    @functools.wraps(function)
    def scoped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return scoped


@contextlib.contextmanager
def released() -> Iterator[None]:
    """Let other threads into pgm while this one waits for them. No program may be running on it."""
    depth = 0
    with contextlib.suppress(RuntimeError):  # raised once this thread holds the lock no more
        while True:
            _LOCK.release()
            depth += 1
    try:
        yield
    finally:
        for _ in range(depth):
            _LOCK.acquire()


def detached(tree: T) -> T:
    """A copy of a pytree whose numbers are float64 NumPy arrays that nobody else holds.

    JAX remembers, by object identity, the float32 copy of an array that a float32 ``jit`` closed
    over, and serves it inside our scope too. So no array object is shared with the user's code.
    """

    def copy(leaf: object) -> np.ndarray:
        array = np.array(leaf)
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    return jax.tree.map(copy, tree)


def to_host(tree: T) -> T:
    """A pytree of JAX arrays as NumPy arrays, waiting for the computation."""
    return jax.tree.map(np.asarray, tree)
