"""Plain values, public records and distributions to JSON and arrays, and back.

An object is stored as a name and its constructor's arguments. pgm's own names come from the two tables here. Those of
NumPyro and of the user are looked up among the classes that are already defined, so loading imports nothing.
"""

import dataclasses
import datetime
import functools
import inspect
import itertools
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform
from sklearn.base import BaseEstimator

import pgm
from pgm.core import by_term, constrained, distributions
from pgm.core.errors import InputError
from pgm.core.graphs import Lattice
from pgm.core.priors import arguments_of
from pgm.core.records import Record
from pgm.core.settings import Unstated
from pgm.core.wording import Message

# Records that are saved under their names in ``pgm``, with their fields.
PUBLIC_RECORDS = (
    "Between",
    "Duration",
    "Family",
    "MAP",
    "MCMC",
    "MLE",
    "OddsRatio",
    "Prevalence",
    "Proportions",
    "RateRatio",
    "SVI",
    "Slope",
)

# What reaches users through ``priors_`` or ``get_params`` without a public name. Each has a name in the file, and so
# has each of its constructor's arguments, in their order. The classes may be renamed, but this text may not change.
_OWN: dict[str, tuple[type, tuple[str, ...]]] = {
    "pgm.beta_with_zeros": (distributions.BetaWithZeros, ("concentration1", "concentration0")),
    "pgm.by_term": (by_term.ByTerm, ("base_dist", "parts", "positions")),
    "pgm.centered_bias": (distributions.CenteredBias, ("scale", "center", "parent")),
    "pgm.centered_cutpoints": (distributions.CenteredCutpoints, ("loc", "scale", "center", "parent")),
    "pgm.centered_intercept": (distributions.CenteredIntercept, ("loc", "scale", "center", "parent")),
    "pgm.centered_intercepts": (distributions.CenteredIntercepts, ("loc", "scale", "center", "parent")),
    "pgm.centered_row_intercepts": (distributions.CenteredRowIntercepts, ("loc", "scale", "center", "parent")),
    "pgm.contrast_normal": (constrained.ContrastNormal, ("loc", "scale")),
    "pgm.from_contrasts": (constrained._FromContrasts, ("form",)),
    "pgm.from_log_odds": (constrained._FromLogOdds, ("form",)),
    "pgm.grid": (Lattice, ("n_rows", "n_columns")),
    "pgm.inverse_wishart": (distributions.InverseWishart, ("dof", "squares")),
    "pgm.masked_dirichlet": (constrained.MaskedDirichlet, ("concentration",)),
    "pgm.masked_simplex": (constrained.MaskedSimplex, ("form",)),
    "pgm.normal_given_covariance": (distributions.NormalGivenCovariance, ("loc", "count", "parent")),
    "pgm.normal_given_scale": (distributions.NormalGivenScale, ("loc", "count", "parent")),
    "pgm.normal_given_shared_scale": (distributions.NormalGivenSharedScale, ("loc", "count", "parent")),
    "pgm.one_correlation": (constrained.OneCorrelation, ("base_dist",)),
    "pgm.ordered": (constrained.Ordered, ("base_dist",)),
    "pgm.rate_given_shape": (distributions.RateGivenShape, ("center", "count", "parent")),
    "pgm.root_inverse_gamma": (distributions.RootInverseGamma, ("count", "scale")),
    "pgm.scaled_correlation": (distributions.ScaledCorrelation, ("count", "scale")),
    "pgm.sheared": (by_term.Sheared, ("base_dist", "mixing", "shift")),
    "pgm.sum_to_zero": (constrained.SumToZero, ("base_dist",)),
    "pgm.zero_sum_rows": (constrained.ZeroSumRows, ("form",)),
}
_OWN_NAMES = {kind: name for name, (kind, _) in _OWN.items()}

_BASES = (Record, dist.Distribution, constraints.Constraint, Transform)
_FILLED_IN = ("priors", "fixed", "pinned", "probabilities")  # in a user's Model, by its estimator
_CONSTRAINTS = {f"constraint.{name}": value for name, value in vars(constraints).items() if not name.startswith("_")}
# Some of NumPyro's distributions, such as TruncatedNormal, are functions that choose a class.
_FACTORIES = {
    f"numpyro.{name}": value for name, value in vars(dist).items() if name[0].isupper() and inspect.isfunction(value)
}
_SIZE_ARGUMENT = re.compile(r"\w+_shape|dimension|num_steps|\w*ndims|event_dim")
_SMALL = 2**24  # values
_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": pd.Timedelta,
}


def class_name(kind: type) -> str | None:
    """A class's saved name, which leaves its module out. A private class of pgm's has none, unless the table does."""
    package, name = kind.__module__.partition(".")[0], kind.__qualname__
    if package != "pgm":
        return f"{package if package == 'numpyro' else 'user'}.{name}"
    listed = pgm.__all__ if issubclass(kind, BaseEstimator) else PUBLIC_RECORDS
    return f"pgm.{name}" if name in listed and getattr(pgm, name) is kind else _OWN_NAMES.get(kind)


def find_class(name: str, *bases: type) -> type:
    """The latest definition of a saved name among the subclasses of ``bases``."""
    pending, found = list(bases), None
    for kind in pending:
        pending.extend(kind.__subclasses__())
        if class_name(kind) == name:
            found = kind
    if found is None:
        undefined = Message("Define or import it before pgm.load.", cause="undefined class")
        raise InputError(
            "The file needs the class {name!r}, which is not defined. {remedy}",
            name=name.partition(".")[2],
            remedy=undefined if name.startswith("user.") else "Upgrade pgm.",
        )
    return found


def encode(value: object, arrays: dict[str, np.ndarray]) -> object:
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
        if all(isinstance(key, str) for key in value):
            return {"named": encode_each(value, arrays)}
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ndarray | jax.Array | pd.Series):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": encode(list(array), arrays)}
        key = f"array_{len(arrays)}"
        arrays[key] = array
        return {"array": key}
    if isinstance(value, _BASES) and (node := _encode_object(value, arrays)):
        return node
    name = class_name(type(value))
    if isinstance(value, BaseEstimator) and name and name.startswith("pgm."):  # as an argument: unfitted
        return {"estimator": name, "parameters": encode(value.get_params(deep=False), arrays)}
    return _encode_rare(value, arrays)


def encode_each(values: Mapping[str, object], arrays: dict[str, np.ndarray]) -> dict[str, object]:
    return {name: encode(value, arrays) for name, value in values.items()}


def decode(node: object, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value that ``encode`` was given."""
    return _Decoder(arrays).decode(node)


class _Decoder:
    """It builds nothing much larger than the file, whatever the file says."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.unused = dict(arrays)  # each is referred to once, so a list of references cannot multiply one
        self.most_values = max(_SMALL, 16 * sum(array.size for array in arrays.values()))
        self.find_class = functools.cache(find_class)

    def decode(self, node: object) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "class" in node:
            return self._object(node["class"], self.decode({"named": node["arguments"]}))
        if "estimator" in node and node["estimator"].startswith("pgm."):
            return self.find_class(node["estimator"], BaseEstimator)(**self.decode(node["parameters"]))
        ((tag, payload),) = node.items()
        if tag == "named":
            return {name: self.decode(item) for name, item in payload.items()}
        if tag == "array":
            return self.unused.pop(payload)
        if tag == "distribution":
            return _FACTORIES.get(payload) or self.find_class(payload, dist.Distribution)
        if tag in _FROM_TEXT:
            return _FROM_TEXT[tag](payload)
        builders: dict[str, Callable[..., object]] = {
            "tuple": tuple,
            "dict": dict,
            "objects": lambda items: np.fromiter(items, dtype=object, count=len(items)),
            "interval": lambda ends: pd.Interval(*ends),
            "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
            "generator": lambda state: np.random.Generator(_bit_generator(state)),
            "random_state": _random_state,
        }
        if not isinstance(items := self.decode(payload), list | dict):
            raise ValueError(f"a {tag} cannot be made of a {type(items).__name__}")
        return builders[tag](items)

    def _object(self, name: str, arguments: dict[str, Any]) -> object:
        if name in _OWN:
            own, order = _OWN[name]
            return own(*(arguments[argument] for argument in order))
        kind = _CONSTRAINTS[name] if name.startswith("constraint.") else self.find_class(name, *_BASES)
        if isinstance(kind, constraints.Constraint):
            return kind
        if not issubclass(kind, _BASES):
            raise ValueError(f"{name} is not a class that may be saved")
        if name.startswith("pgm."):  # a field may stand for the constructor's ** arguments
            for key, parameter in inspect.signature(kind).parameters.items():
                arguments |= arguments.pop(key, {}) if parameter.kind is parameter.VAR_KEYWORD else {}
        elif not name.startswith("user.") and _values_claimed(arguments) > self.most_values:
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


def _encode_object(value: object, arrays: dict[str, np.ndarray]) -> dict[str, object] | None:
    if (name := class_name(type(value))) is None:
        return None
    arguments = _fields_of(value) if isinstance(value, Record) else arguments_of(value)
    # NumPyro's constraint classes are private, so they go by their public names.
    for public, known in _CONSTRAINTS.items() if isinstance(value, constraints.Constraint) else ():
        if known is value or known is type(value):
            name, arguments = public, {} if known is value else arguments
    if arguments is None:
        raise InputError(
            f"A {type(value).__name__} cannot be saved, because it does not keep each of its constructor's "
            "arguments in an attribute of the same name."
        )
    if name in _OWN:
        arguments = dict(zip(_OWN[name][1], arguments.values(), strict=True))
    return {"class": name, "arguments": encode_each(arguments, arrays)}


def _fields_of(record: Any) -> dict[str, Any]:
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    fields = {name: value for name, value in fields.items() if not isinstance(value, Unstated)}
    is_model = fields.keys() >= set(_FILLED_IN)
    return {name: value for name, value in fields.items() if not (is_model and name in _FILLED_IN and not value)}


def _encode_rare(value: object, arrays: dict[str, np.ndarray]) -> object:
    """Unusual labels, generators given as ``random_state``, and a distribution that has no arguments yet."""
    for name, factory in _FACTORIES.items():
        if factory is value:
            return {"distribution": name}
    match value:
        case type() if issubclass(value, dist.Distribution) and class_name(value):
            return {"distribution": class_name(value)}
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
        case datetime.time():
            return {"time": value.isoformat()}
        case datetime.timedelta():
            return {"duration": str(pd.Timedelta(value))}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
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
