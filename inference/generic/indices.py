"""Indices beyond their arrays. JAX takes the last entry for one that is too large, and counts back from a negative one.

The program's traced operations are run one by one. An entry that is read at such an index is then disturbed, and the
index is at fault if that changes the outcome: a program may well mask the entry. The bodies of loops are not entered.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.precision import to_host
from pgm.core.records import Array

from ..undocumented import quick_jit

_REARRANGING = ("broadcast_in_dim", "concatenate", "convert_element_type", "reshape", "squeeze")


class Stray(NamedTuple):
    """``value`` was asked of an axis of ``size`` entries. ``row`` is where the outcome's first axis shows it."""

    value: int
    size: int
    row: int | None


def find_stray(outcome: Callable[..., Sequence[Array]], arguments: tuple[object, ...], n_rows: int) -> Stray | None:
    """The first such index in ``outcome(*arguments)``, a function at module level."""
    call = jax.tree_util.Partial(outcome, *arguments)
    plain, reads = to_host(_disturbed(call, -1))
    for number, (indices, sizes) in enumerate(reads):
        if not sizes.any():
            continue
        for before, after in zip(plain, to_host(_disturbed(call, number))[0], strict=True):
            if (changed := ~np.isclose(before, after, rtol=1e-12, atol=0, equal_nan=True)).any():
                row = int(np.argwhere(changed)[0, 0]) if changed.shape[:1] == (n_rows,) else None
                at = row if row is not None and len(sizes) == n_rows and sizes[row] else np.argmax(sizes > 0)
                return Stray(int(indices[at]), int(sizes[at]), row)
    return None


class _Value(NamedTuple):
    """``asked`` is an index as it was before a negative one was counted from the end."""

    array: Any
    is_given: bool = False  # whether it depends on the arguments, unlike the -1 of ``x[-1]``
    made_by: tuple[str, list["_Value"]] = ("", [])
    asked: Any = None

    @property
    def as_asked(self) -> Any:
        return self.array if self.asked is None else self.asked


class _Interpreter(NamedTuple):
    """``reads`` gains an entry for each indexing: along its first axis, any stray index and its axis's size, or 0."""

    disturbed: Array
    reads: list[tuple[Array, Array]]

    def run(self, closed: Any, arguments: list[_Value]) -> list[_Value]:
        jaxpr = closed.jaxpr
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*map(_Value, closed.consts), *arguments), strict=True))

        def values(atoms: Sequence[Any]) -> list[_Value]:
            return [_Value(atom.val) if hasattr(atom, "val") else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            known.update(zip(equation.outvars, self._apply(equation, values(equation.invars)), strict=True))
        return values(jaxpr.outvars)

    def _apply(self, equation: Any, inputs: list[_Value]) -> list[_Value]:
        primitive, params = equation.primitive, equation.params
        if primitive.name in ("jit", "custom_jvp_call", "custom_vjp_call"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], inputs)
        is_given, found = any(own.is_given for own in inputs), primitive.bind(*(own.array for own in inputs), **params)
        if primitive.multiple_results:
            return [_Value(array, is_given) for array in found]
        asked = None
        if primitive.name == "select_n" and is_given and _counts_back(inputs):
            asked = inputs[1].array
        elif primitive.name in _REARRANGING and any(own.asked is not None for own in inputs):
            asked = primitive.bind(*(own.as_asked for own in inputs), **params)
        elif primitive.name == "gather" and found.size and not _is_provided_for(params):
            axes, window = params["dimension_numbers"], params["slice_sizes"]
            shape = jnp.shape(inputs[0].array)
            found = self._read(found, inputs[1].as_asked, shape, window, axes.start_index_map, axes.offset_dims)
        elif primitive.name == "dynamic_slice" and found.size:
            starts, axes = jnp.stack([own.as_asked for own in inputs[1:]]), tuple(range(found.ndim))
            found = self._read(found, starts, jnp.shape(inputs[0].array), found.shape, axes, axes)
        return [_Value(found, is_given, (primitive.name, inputs), asked)]

    def _read(
        self,
        found: jax.Array,
        starts: Array,
        shape: Sequence[int],
        window: Sequence[int],
        axes: Sequence[int],
        window_axes: Sequence[int],
    ) -> jax.Array:
        """``starts`` has one index for each of the ``axes`` along its last."""
        sizes, widths = np.take(shape, axes), np.take(window, axes)
        stray = (starts < 0) | (starts > sizes - widths)
        by_row = (len(starts) if starts.ndim > 1 else 1, -1)
        first = stray.reshape(by_row).argmax(1, keepdims=True)
        index, size = (jnp.take_along_axis(own.reshape(by_row), first, 1)[:, 0] for own in (starts, stray * sizes))
        chosen = jnp.expand_dims(stray.any(-1), window_axes) & (self.disturbed == len(self.reads))
        self.reads.append((index, size))
        other = jnp.nan_to_num(found) * 0.9 + 0.03 if jnp.issubdtype(found.dtype, jnp.floating) else found == 0
        return jnp.where(chosen, other.astype(found.dtype), found)


def _counts_back(inputs: list[_Value]) -> bool:
    """Whether a choice is ``i + size if i < 0 else i``."""
    (test, tested), (change, changed), index = inputs[0].made_by, inputs[-1].made_by, inputs[1]
    is_whole = jnp.issubdtype(jnp.result_type(index.array), jnp.integer)
    return is_whole and (test, change) == ("lt", "add") and tested[0] is changed[0] is index


def _is_provided_for(params: dict[str, Any]) -> bool:
    """Whether the program says what an index beyond the array stands for."""
    mode, fill = params["mode"], params["fill_value"]
    return mode == jax.lax.GatherScatterMode.CLIP or (fill is not None and abs(float(fill)) < 2**31 - 1)


@quick_jit
def _disturbed(call: Callable[[], Sequence[Array]], number: int) -> tuple[list[Array], list[tuple[Array, Array]]]:
    interpreter, arguments = (
        _Interpreter(jnp.asarray(number), []),
        [_Value(leaf, True) for leaf in jax.tree.leaves(call)],
    )
    outcome = interpreter.run(jax.make_jaxpr(lambda own: own())(call), arguments)
    return [own.array for own in outcome if interpreter.reads], interpreter.reads
