"""Immutable values that pass through ``jit``."""

import dataclasses
import math
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any, Self, TypeVar, cast, dataclass_transform

import jax
import numpy as np

Array = np.ndarray | jax.Array  # on the host, or a tracer inside a kernel
Sites = dict[str, Array]
A = TypeVar("A", bound=Array)


def namespace(*arrays: object) -> ModuleType:
    """``jax.numpy`` if any argument is JAX's, else NumPy, which has nothing to compile."""
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, jax.Array):  # the first test is ten times as fast
            return jax.numpy
    return np


def _is_static(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(_is_static(item) for item in value)
    return value is None or isinstance(value, str | int | type | FunctionType)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """Subclasses are frozen dataclasses and pytrees.

    Strings, integers, booleans, ``None``, classes, functions and tuples of those are static under ``jit``; all else
    is traced, so changing it compiles nothing.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed.

        Parameters
        ----------
        **changes
            Field name to its new value.

        Returns
        -------
        The copy.
        """
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _flatten(self) -> tuple[list[Any], Any]:
        fields = sorted(vars(self).items())
        static = tuple((name, value) for name, value in fields if _is_static(value))
        traced = {name: value for name, value in fields if not _is_static(value)}
        return list(traced.values()), (tuple(traced), static)

    @classmethod
    def _unflatten(cls, structure: Any, children: Any) -> Self:
        names, static = structure
        record = object.__new__(cls)
        vars(record).update(static)
        vars(record).update(zip(names, children, strict=True))
        return record


def split_sites(flat: A, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, A]:
    """A last axis that holds these sites one after another, as an array for each."""
    ends = np.cumsum([0, *map(math.prod, shapes.values())])
    return {
        site: cast(A, flat[..., start:stop].reshape(flat.shape[:-1] + shape))
        for (site, shape), start, stop in zip(shapes.items(), ends, ends[1:], strict=False)
    }
