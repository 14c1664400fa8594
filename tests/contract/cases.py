"""What the contract suite runs over: every ``CASES`` list in the ``cases_*.py`` files beside this one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Case(NamedTuple):
    """An estimator with data that suit it. Its name is also that of its saved fixture."""

    name: str
    make: Callable  # () -> an unfitted, seeded estimator
    data: Callable  # (n_rows=...) -> X, y
    answer: Callable = lambda model, X: model.predict_proba(X)
    fit: Callable = lambda model, X, y: model.fit(X, y)  # for the fixture


def mixed_table(n_rows=60, gaps=True):
    """Three overlapping classes over a column of each kind. It uses no random generator, whose streams may change."""
    i = np.arange(n_rows)
    wave = [np.sin(i * i * step) for step in (0.7, 1.3, 2.9, 0.37, 1.9, 2.3)]
    X = pd.DataFrame(
        {
            "length": 10 + i % 3 + 2 * wave[0],
            "mass": np.exp(0.2 * (i % 3) + wave[1]),
            "visits": np.round(2 + i % 3 + 2 * wave[2]),
            "colour": np.array(["red", "green", "blue"])[(i + (2 * np.abs(wave[3])).round().astype(int) * (i % 2)) % 3],
            "tagged": wave[4] > 0.2 * (i % 3),
        }
    )
    X["colour"] = X["colour"].where(wave[5] < 0.3, np.array(["red", "green", "blue"])[i // 3 % 3])
    if gaps:
        X.loc[4::11, "length"] = np.nan
        X.loc[5::13, "colour"] = None
    return X, np.array(["ant", "bee", "cat"], dtype=object)[i % 3]


def numeric_table(n_rows=60):
    X, y = mixed_table(n_rows, gaps=False)
    return X[["length", "mass", "visits"]], y
