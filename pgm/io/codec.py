"""Values to JSON and arrays, and back.

An object is stored as the name of its class and its constructor's arguments. Loading looks the name up
among the records, distributions, constraints, transforms and pgm's estimators that are defined: it imports nothing.
"""

import dataclasses
import datetime
import functools
import itertools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.transforms import Transform
from sklearn.base import BaseEstimator

from pgm.core.errors import InputError
from pgm.core.priors import arguments_of
from pgm.core.records import Record

_BASES = (Record, Distribution, constraints.Constraint, Transform)
_CONSTRAINTS = {name: getattr(constraints, name) for name in dir(constraints) if not name.startswith("_")}
_SIZE_ARGUMENT = re.compile(r"\w+_shape|dimension|num_steps|\w*ndims|event_dim")
_SMALL = 2**24  # values
_FROM_TEXT = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
}


def class_name(kind: type) -> str:
    """A class's saved name. It leaves the module out, so that code may move."""
    package = kind.__module__.partition(".")[0]
    return f"{package if package in ('pgm', 'numpyro') else 'user'}.{kind.__qualname__}"


def find_class(name: str, *bases: type) -> type:
    """The latest definition of a saved name among the subclasses of ``bases``."""
    pending, found = list(bases), None
    for kind in pending:
        pending.extend(kind.__subclasses__())
        if class_name(kind) == name:
            found = kind
    if found is None:
        raise InputError(
            f"The file needs the class {name.partition('.')[2]!r}, which is not defined. "
            + ("Define or import it before pgm.load." if name.startswith("user.") else "Upgrade pgm.")
        )
    return found


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. Its arrays are added to ``arrays`` and referred to by key."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | range | pd.Index | pd.api.extensions.ExtensionArray):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ndarray | jax.Array | pd.Series):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": encode(list(array), arrays)}
        key = f"array_{len(arrays)}"
        arrays[key] = array
        return {"array": key}
    if isinstance(value, _BASES):
        return _encode_object(value, arrays)
    if isinstance(value, BaseEstimator) and class_name(type(value)).startswith("pgm."):  # as an argument: unfitted
        return {"estimator": class_name(type(value)), "parameters": encode(value.get_params(deep=False), arrays)}
    return _encode_rare(value, arrays)


def decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value that ``encode`` was given."""
    return _Decoder(arrays).decode(node)


class _Decoder:
    """It builds nothing much larger than the file, whatever the file says."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.unused = dict(arrays)  # each is referred to once, so a list of references cannot multiply one
        self.most_values = max(_SMALL, 16 * sum(array.size for array in arrays.values()))
        self.find_class = functools.cache(lambda name: find_class(name, *_BASES))

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "class" in node:
            return self._object(node["class"], {name: self.decode(item) for name, item in node["arguments"].items()})
        if "estimator" in node and node["estimator"].startswith("pgm."):
            return find_class(node["estimator"], BaseEstimator)(**self.decode(node["parameters"]))
        ((tag, payload),) = node.items()
        if tag == "array":
            return self.unused.pop(payload)
        if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](payload)
        builders: dict[str, Any] = {
            "tuple": tuple,
            "dict": dict,
            "objects": lambda items: np.fromiter(items, dtype=object, count=len(items)),
            "interval": lambda ends: pd.Interval(*ends),
            "generator": lambda state: np.random.Generator(_bit_generator(state)),
            "random_state": _random_state,
        }
        if not isinstance(items := self.decode(payload), list | dict):
            raise ValueError(f"a {tag} cannot be made of a {type(items).__name__}")
        return builders[tag](items)

    def _object(self, name: str, arguments: dict[str, Any]) -> Any:
        kind: Any = _CONSTRAINTS[name[11:]] if name.startswith("constraint.") else self.find_class(name)
        if isinstance(kind, constraints.Constraint):
            return kind
        if not issubclass(kind, _BASES):
            raise ValueError(f"{name} is not a class that may be saved")
        if not name.startswith(("pgm.", "user.")) and _values_claimed(arguments) > self.most_values:
            raise ValueError(f"a {kind.__name__} claims far more data than the file holds")
        return kind(**arguments)


def _values_claimed(arguments: dict[str, Any]) -> int:
    """NumPyro's constructors allocate by their size arguments, and broadcast their arrays against each other."""
    claims = [
        math.prod(max(1, abs(int(n))) for n in np.ravel(np.array(value, dtype=object))[:64])
        ** (2 if name == "dimension" else 1)
        for name, value in arguments.items()
        if _SIZE_ARGUMENT.fullmatch(name) and value is not None
    ]
    shapes = [np.shape(value) for value in arguments.values() if isinstance(value, np.ndarray)]
    axes = list(itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1))
    if all(len({*lengths, 1}) <= 2 for lengths in axes):
        claims.append(math.prod(max(1, *lengths) for lengths in axes))
    return max(claims, default=0)


def _encode_object(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    name = class_name(type(value))
    if isinstance(value, Record):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        arguments: Any = {field.name: getattr(value, field.name) for field in fields}
    else:
        arguments = arguments_of(value)
        # NumPyro's constraint classes are private, so they go by their public names.
        for public, known in _CONSTRAINTS.items():
            if isinstance(value, constraints.Constraint) and (known is value or known is type(value)):
                name, arguments = f"constraint.{public}", {} if known is value else arguments
    if arguments is None:
        raise InputError(
            f"A {type(value).__name__} cannot be saved, because it does not keep each of its constructor's "
            "arguments in an attribute of the same name."
        )
    return {"class": name, "arguments": {key: encode(item, arrays) for key, item in arguments.items()}}


def _encode_rare(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Unusual labels, and generators given as ``random_state``."""
    match value:
        case float():
            return {"float": repr(value)}
        case Decimal():
            return {"decimal": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case datetime.datetime():
            return {"timestamp": value.isoformat()}
        case datetime.date():
            return {"date": value.isoformat()}
        case pd.Interval():
            return {"interval": encode([value.left, value.right, value.closed], arrays)}
        case np.random.Generator():
            return {"generator": encode(value.bit_generator.state, arrays)}
        case np.random.RandomState():
            return {"random_state": encode(value.get_state(legacy=False), arrays)}
    raise InputError(f"{value!r} cannot be saved: a model file holds no objects of type {type(value).__name__}.")


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)
    return random
