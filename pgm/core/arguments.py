"""Checks of the scalar arguments that many methods share."""

import math
import numbers
from collections.abc import Collection, Sequence

import numpy as np

from .errors import InputError, listing, plain

Seed = int | np.random.Generator | np.random.RandomState | None


def invalid(name: str, wanted: str, value: object) -> InputError:
    """The refusal of an argument's value."""
    template = "{argument} must be {wanted}, not {value!r}."
    return InputError(template, cause="invalid argument", argument=name, wanted=wanted, value=value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise invalid(name, f"a whole number of at least {least}", value)
    return int(value)


def check_sizes(name: str, value: object) -> list[int]:
    """Several counts, or one."""
    sizes = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return [check_count(f"Each of {name}", size) for size in sizes]


def check_number(name: str, value: object, above: float = -math.inf, below: float = math.inf) -> float:
    """A finite number strictly between two bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not above < float(value) < below:
        bounds = [f"{word} {b:g}" for word, b in (("above", above), ("below", below)) if math.isfinite(b)]
        raise invalid(name, " ".join(["a finite number", " and ".join(bounds)]).strip(), value)
    return float(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not (np.isscalar(value) or value is None) or value not in choices:
        raise invalid(name, f"one of {listing(choices)}", value)


def tails(prob: object) -> tuple[float, float]:
    """The two quantile levels of an equal-tailed interval."""
    inside = check_number("prob", prob, 0, 1)
    return (1 - inside) / 2, (1 + inside) / 2


def position(value: object, valid: Sequence[object] | np.ndarray, what: str) -> int:
    """Where a name stands among the valid ones. A name is never read as a position."""
    value = plain(value)
    for i, candidate in enumerate(map(plain, valid)):
        if np.ndim(np.asarray(value)) == np.ndim(candidate) and candidate == value:
            return i
    raise InputError(
        "Unknown {what} {value!r}. The valid ones are {valid}.",
        cause="unknown name",
        what=what,
        value=value,
        valid=listing(valid, 30),
        column=value if what in ("column", "node") else None,
    )


def generator(seed: Seed, stream: int = 0) -> np.random.Generator:
    """A generator for ``random_state``. One integer gives an independent generator for each stream."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31, size=4))
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([check_count("random_state", seed, least=0), stream])
