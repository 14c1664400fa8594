"""``jit`` for programs of many operations, which on small data take longer to compile than to run."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# XLA's earlier generator of fused loops takes half as long, but its code can be slower. The option is not documented.
_OPTIONS = {"xla_cpu_use_fusion_emitters": False}
_MOST_VALUES = 20_000  # in the arguments


def quick_jit(function: Callable[..., Any], **arguments: Any) -> Callable[..., Any]:
    """The result cannot be called inside another ``jit``."""

    @functools.cache
    def compiled(small: bool) -> Callable[..., Any]:
        return jax.jit(function, compiler_options=_known_options() if small else None, **arguments)

    @functools.wraps(function)
    def run(*values: Any) -> Any:
        return compiled(sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(values)) <= _MOST_VALUES)(*values)

    return run


@functools.cache
def _known_options() -> dict[str, Any] | None:
    try:
        jax.jit(lambda: None, compiler_options=_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return _OPTIONS
