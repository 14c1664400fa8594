"""Checks of the scalar arguments that many methods share."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .errors import InputError, listing, plain

Seed = int | np.random.Generator | np.random.RandomState | None


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """A finite number strictly between two bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not above < float(value) < below:
        bounds = [f"{word} {b:g}" for word, b in (("above", above), ("below", below)) if math.isfinite(b)]
        wanted = " ".join(["a finite number", " and ".join(bounds)]).strip()
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (np.isscalar(value) or value is None) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def tails(prob: Any) -> tuple[float, float]:
    """The two quantile levels of an equal-tailed interval."""
    prob = check_number("prob", prob, 0, 1)
    return (1 - prob) / 2, (1 + prob) / 2


def position(value: Any, valid: Sequence[Any] | np.ndarray, what: str) -> int:
    """Where a name stands among the valid ones. A name is never read as a position."""
    for i, candidate in enumerate(valid):
        if np.ndim(value) == np.ndim(candidate) and plain(candidate) == plain(value):
            return i
    raise InputError(f"Unknown {what} {plain(value)!r}. The valid ones are {listing(valid, 30)}.")


def generator(seed: Seed, stream: int = 0) -> np.random.Generator:
    """A generator for ``random_state``. One integer gives an independent generator for each stream."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31, size=4))
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([check_count("random_state", seed, least=0), stream])
