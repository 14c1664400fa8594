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
# Code that is not optimised at all takes a sixth as long.
_ROUGH_OPTIONS = {"xla_backend_optimization_level": 0}
_MOST_ROUGH_VALUES = 2000  # in the first argument

# ArviZ 1.x registers NumPyro as a lazy module. Importing numpyro.distributions after that runs the package
# twice, and the copy that stays lacks the submodule that numpyro.factor looks up.
if _submodule := sys.modules.get("numpyro.distributions.distribution"):
    vars(numpyro.distributions).setdefault("distribution", _submodule)


def quick_jit(function: Callable[P, T]) -> Callable[P, T]:
    """``jit`` for many operations on small data, which take longer to compile than to run. It cannot be nested."""

    @functools.cache
    def compiled(small: bool) -> Callable[..., T]:
        return jax.jit(function, compiler_options=_known(**_QUICK_OPTIONS) if small else None)

    @functools.wraps(function)
    def run(*values: P.args, **named: P.kwargs) -> T:
        return compiled(_size(values) <= _MOST_QUICK_VALUES)(*values, **named)

    return run


def rough_jit(function: Callable[P, T], static_argnames: str | None = None) -> Callable[P, T]:
    """The same for a function of a model that runs once over the draws. A large model gets optimised code."""

    @functools.cache
    def compiled(small: bool) -> Callable[..., T]:
        options = _known(**_QUICK_OPTIONS, **_ROUGH_OPTIONS) if small else None
        return jax.jit(function, static_argnames=static_argnames, compiler_options=options)

    @functools.wraps(function)
    def run(*values: P.args, **named: P.kwargs) -> T:
        return compiled(_size(values[0]) <= _MOST_ROUGH_VALUES)(*values, **named)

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


def _size(tree: object) -> int:
    return sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(tree))


@functools.cache
def _known(**options: object) -> dict[str, object] | None:
    """Those of the compiler's options that this XLA has."""
    if len(options) > 1:
        return {name: value for name, value in options.items() if _known(**{name: value})} or None
    try:
        jax.jit(lambda: None, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return options
