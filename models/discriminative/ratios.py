"""A regression's coefficients as factors on the odds, or on the rate."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from pgm.core.arguments import check_number, invalid, position, tails
from pgm.core.errors import InputError, listing, plain
from pgm.inference import Model

from ..shared.design import NUMBER
from ..shared.estimator import Encoding
from ..shared.fitted import Fit
from .features import design_of

Units = Mapping[Hashable, float] | None


def ratio_table(name: str, fit: Fit[Model], coef: np.ndarray, prob: float | None, per: Units) -> pd.DataFrame:
    """The exponential of the median of draws of shape (sample, features), and of a posterior's interval."""
    design, left_out = design_of(fit.encoding), is_left_out(fit)
    with np.errstate(over="ignore"):
        levels = [0.5, *tails(0.9 if prob is None else prob)]
        values = np.exp(np.quantile(coef * _units(fit.encoding, per), levels, axis=0))
    # A ratio of exactly 1 would claim that a feature which was left out has no effect.
    values[:, left_out] = np.nan
    index = pd.Index(list(design.names), name="feature", tupleize_cols=False)
    table = pd.DataFrame(values.T, index=index, columns=[name, "low", "high"])[~(left_out & design.references)]
    return table if fit.is_posterior else table[[name]]


def odds_table(fit: Fit[Model], prob: float | None, per: Units, event: Hashable, against: Hashable) -> pd.DataFrame:
    """Of one class or all others, against one class. Its heading says which."""
    classes, coef = list(map(plain, np.asarray(fit.encoding.classes))), np.asarray(fit.result.flat()["coef"])
    coef = coef if coef.ndim == 3 else np.stack([np.zeros_like(coef), coef], 1)
    chosen = None if event is None else position(event, classes, "class")
    base = int(chosen == 0 and len(classes) == 2) if against is None else position(against, classes, "class")
    others = [k for k in range(len(classes)) if k != base]
    if chosen == base:
        template = "The odds of {event!r} need another class to be against. Pass {argument}, one of {others}."
        choices = listing(classes[k] for k in others)
        raise InputError(template, cause="invalid argument", argument="against", event=event, others=choices)
    events = others if chosen is None else [chosen]
    tables = [ratio_table("odds_ratio", fit, coef[:, k] - coef[:, base], prob, per) for k in events]
    labels = [classes[k] for k in events]
    table = tables[0] if len(tables) == 1 else pd.concat(tables, keys=labels, names=["class"])
    table.attrs = {"event": labels[0] if len(labels) == 1 else labels, "against": classes[base]}
    return table.rename_axis(columns=f"{labels[0] if len(labels) == 1 else 'each class'} against {classes[base]}")


def is_left_out(fit: Fit[Model]) -> np.ndarray:
    """Which features have their coefficients held at 0."""
    width = len(design_of(fit.encoding).names)
    return ~np.isnan(np.atleast_2d(fit.model.pinned.get("coef", np.full(width, np.nan)))[0])


def _units(encoding: Encoding, per: Units) -> np.ndarray:
    design = design_of(encoding)
    if not isinstance(per, Mapping | None):
        example = design.names[0] if design.names else "age"
        raise invalid("per", f"a dict of feature to its number of units, such as {{{example!r}: 10}}", per)
    # The feature of a date has its unit in its name, and is found by the column's name too.
    by_column = {encoding.schema.names[design.sources[i]]: i for i in np.flatnonzero(design.codes == NUMBER)}
    units = np.ones(len(design.names))
    for feature, size in (per or {}).items():
        i = by_column[feature] if feature in by_column else position(feature, design.names, "feature")
        units[i] = check_number(f"per[{feature!r}]", size, above=0)
    return units
