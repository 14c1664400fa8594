"""Every name of JAX, XLA and NumPyro that pgm uses although their documentation does not promise it.

Each is looked up when it is first needed, and has a plain route beside it. Losing one costs speed, never an answer.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
import numpyro.distributions

from pgm.core.records import Array, Sites

P = ParamSpec("P")
T = TypeVar("T")

# XLA's earlier generator of fused loops takes half as long, but its code can be slower.
_QUICK_OPTIONS = {"xla_cpu_use_fusion_emitters": False}
_MOST_QUICK_VALUES = 20_000  # in the arguments

# ArviZ 1.x registers NumPyro as a lazy module. Importing numpyro.distributions after that runs the package
# twice, and the copy that stays lacks the submodule that numpyro.factor looks up.
if _submodule := sys.modules.get("numpyro.distributions.distribution"):
    vars(numpyro.distributions).setdefault("distribution", _submodule)


def quick_jit(function: Callable[P, T]) -> Callable[P, T]:
    """``jit`` for many operations on small data, which take longer to compile than to run. It cannot be nested."""

    @functools.cache
    def compiled(small: bool) -> Callable[..., T]:
        return jax.jit(function, compiler_options=_quick_options() if small else None)

    @functools.wraps(function)
    def run(*values: P.args, **named: P.kwargs) -> T:
        size = sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(values))
        return compiled(size <= _MOST_QUICK_VALUES)(*values, **named)

    return run


def native(function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """A function's loops as one piece of machine code, as XLA compiles those that it judges small."""
    outputs = jax.jit(function)(*arguments, **named)
    mark = _find("jax.experimental.xla_metadata", "set_xla_metadata")
    return mark(outputs, xla_cpu_small_call="true", inlineable="false") if mark else outputs


def hmc_start(position: Array, potential: Array, gradient: Array) -> object:
    """What NumPyro's HMC starts from. Told the potential and its gradient, it need not trace the program for them."""
    known = _find("numpyro.infer.util", "ParamInfo")
    return known(position, potential, gradient) if known else position


def dependencies(function: Callable[[Sites], Sites], inputs: Sites) -> dict[str, set[str]]:
    """For each output, the inputs on which it depends. The plain route changes each in turn, and so must compile."""
    if provenance := _find("numpyro.ops.provenance", "eval_provenance"):
        # Prefixed, because NumPyro takes them as keywords beside its own.
        prefixed = {f"_{name}": value for name, value in inputs.items()}
        found = provenance(lambda **own: function({name[1:]: value for name, value in own.items()}), **prefixed)
        return {output: {name[1:] for name in names} for output, names in found.items()}
    compiled = jax.jit(function)
    before = compiled(inputs)
    after = {name: compiled(inputs | {name: jax.tree.map(_changed, value)}) for name, value in inputs.items()}
    return {
        output: {name for name, own in after.items() if not np.array_equal(own[output], value, equal_nan=True)}
        for output, value in before.items()
    }


def _changed(array: Array) -> np.ndarray:
    array = np.asarray(array)
    return array * np.nan if array.dtype.kind == "f" else (array == 0).astype(array.dtype)


def _find(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None


@functools.cache
def _quick_options() -> dict[str, bool] | None:
    try:
        jax.jit(lambda: None, compiler_options=_QUICK_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return _QUICK_OPTIONS
