"""Coefficients for scikit-learn's feature selectors, which take ``coef_`` to have an entry for each column."""

import sys

import numpy as np

from ..shared.estimator import Encoding
from .features import design_of


def for_caller(coef: np.ndarray, encoding: Encoding) -> np.ndarray:
    """What a ``coef_`` property returns. A selector gets the range of each column's effects, if a column has several.

    ``RFE`` and ``SelectFromModel`` prefer ``coef_`` to any other attribute, and check nothing. So they can be told
    from other readers only by who asks, and would otherwise drop the wrong columns.
    """
    sources, width = design_of(encoding).sources, len(encoding.schema.names)
    asker = sys._getframe(2).f_globals.get("__name__", "")
    if not asker.startswith("sklearn.feature_selection") or np.array_equal(sources, np.arange(width)):
        return coef
    effects = [coef[..., sources == j] for j in range(width)]
    return np.stack([own.max(-1, initial=0) - own.min(-1, initial=0) for own in effects], -1)
