"""What is kept of rows that are gone, and the fitted states of a stream."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from pgm.core.priors import arguments_of
from pgm.core.records import Record, Sites
from pgm.core.settings import settings_for

from ..problem import Problem
from ..shared.conjugate import NoEstimateError as NoEstimateError
from ..shared.readers import Digest as Digest
from ..shared.streaming import Waiting as Waiting


class Expectation(NamedTuple):
    """The E step of the incomplete rows among ``n_rows``. ``statistics`` is ``None`` if there are none."""

    log_likelihood: float
    statistics: Any
    n_rows: int = 0


Expect = Callable[[Sites], Expectation]
Expecter = Callable[[Problem], Expect]


def differing_arguments(first: Any, second: Any) -> list[str]:
    """Between two estimators of one class. Their seeds may differ, as those leave no trace in a digest."""
    mine, theirs = (own.get_params(deep=False) | {"method": settings_for(own.method)} for own in (first, second))
    return [name for name in mine if name != "random_state" and not _is_same(mine[name], theirs[name])]


def _is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, pd.Series | pd.DataFrame):
        return first.equals(second)
    if isinstance(first, Record | Distribution):
        inside = [vars(own) if isinstance(own, Record) else arguments_of(own) or vars(own) for own in (first, second)]
        return type(first) is type(second) and _is_same(*inside)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_is_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return np.array_equal(first, second)
