"""A regression's coefficients as factors on the odds, or on the rate."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from pgm.core.arguments import check_number, invalid, position, tails
from pgm.inference import Model

from ..shared.fitted import Fit
from .features import design_of


def ratio_table(name: str, fit: Fit[Model], prob: float | None, per: Mapping[Hashable, float] | None) -> pd.DataFrame:
    """The exponential of each coefficient's median, and of a posterior's interval, against the first class."""
    names = design_of(fit.encoding).names
    units = np.ones(len(names))
    if not isinstance(per, Mapping | None):
        raise invalid("per", f"a dict of feature to its number of units, such as {{{names[0]!r}: 10}}", per)
    for feature, size in (per or {}).items():
        units[position(feature, names, "feature")] = check_number(f"per[{feature!r}]", size, above=0)
    coef, index = fit.result.flat()["coef"] * units, pd.Index(list(names), name="feature", tupleize_cols=False)
    # A ratio of exactly 1 would claim that a feature which was left out has no effect.
    coef = np.where(np.isnan(fit.model.pinned.get("coef", np.nan)), coef, np.nan)
    if coef.ndim == 3:
        assert fit.encoding.classes is not None
        coef = (coef[:, 1:] - coef[:, :1]).reshape(len(coef), -1)
        index = pd.MultiIndex.from_product([fit.encoding.classes[1:], index], names=["class", "feature"])
    with np.errstate(over="ignore"):
        values = np.exp(np.quantile(coef, [0.5, *tails(0.9 if prob is None else prob)], axis=0))
    table = pd.DataFrame(values.T, index=index, columns=[name, "low", "high"])
    return table if fit.is_posterior else table[[name]]
