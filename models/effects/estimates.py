"""Tables of ``estimate``, ``se``, ``low`` and ``high`` for any function of a fit's sites.

A function is evaluated at a set of draws. A posterior has its own. A point estimate has a few beside it, whose
differences are the derivatives of the delta method.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from pgm.core.arguments import tails
from pgm.core.memory import check_fits
from pgm.core.records import Sites, split_sites

Names: TypeAlias = pd.Index | Sequence[Hashable]
_STEP = 3e-3  # standard errors


class Scale(NamedTuple):
    """A map to the whole line, on which a point estimate's interval is symmetric."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]  # of ``back``, given its result


SCALES = {
    "identity": Scale(np.asarray, np.asarray, np.ones_like),
    "log": Scale(np.log, np.exp, np.asarray),
    "logit": Scale(special.logit, special.expit, lambda value: value * (1 - value)),
    "atanh": Scale(np.arctanh, np.tanh, lambda value: 1 - value**2),
}


@np.errstate(all="ignore")
def estimates_table(
    names: Names, estimate: np.ndarray, se: np.ndarray, prob: float, scale: str = "identity"
) -> pd.DataFrame:
    """With Wald intervals, taken on one of the ``SCALES`` so that they stay within the parameter's range."""
    forward, back, slope = SCALES[scale]
    estimate, se = np.asarray(estimate, float), np.asarray(se, float)
    reach = special.ndtri(tails(prob)[1]) * se / slope(estimate)
    low, high = (np.where(se == 0, estimate, back(forward(estimate) + sign * reach)) for sign in (-1, 1))
    return _table(names, estimate, se, low, high)


@np.errstate(all="ignore")
def draws_table(names: Names, draws: np.ndarray, prob: float) -> pd.DataFrame:
    """The mean, standard deviation and equal tails of draws of shape (sample, names)."""
    low, high = np.quantile(draws, tails(prob), axis=0).reshape(2, -1)
    deviations = draws - draws[0]  # exactly 0 for what is fixed
    return _table(names, draws[0] + deviations.mean(0), deviations.std(0, ddof=int(len(draws) > 1)), low, high)


class Estimates(NamedTuple):
    """The sites, with one leading axis, at which a function must be evaluated for its table.

    For a point estimate they are: itself, a step forward and then back along each of some independent directions of its
    error, and last a step in the entries whose error is unknown.
    """

    draws: Sites
    is_point: bool = False

    @classmethod
    def of_root(cls, estimate: Sites, root: Mapping[str, np.ndarray], unknown: Mapping[str, np.ndarray]) -> Self:
        """The outer products of ``root``'s rows sum to the covariance. ``unknown`` marks entries that have none."""
        n_steps, draws = len(next(iter(root.values()), ())), dict(estimate)
        n_moved = sum(np.size(estimate[site]) for site in root)
        check_fits(2 * n_steps * n_moved, f"The standard errors of {n_moved} parameters", "Keep fewer terms.")
        for site, value in estimate.items():
            draws[site] = np.broadcast_to(value, (2 * n_steps + 2, *np.shape(value)))
            if site in root or site in unknown:
                steps = _STEP * root.get(site, np.zeros((n_steps, *np.shape(value))))
                # No two entries move alike, so that no contrast of them stays still.
                uneven = np.sqrt(np.arange(2, np.size(value) + 2)).reshape(np.shape(value))
                nudge = 1e-6 * uneven * np.maximum(np.abs(value), 1) * unknown.get(site, False)
                draws[site] = np.concatenate([[value], value + steps, value - steps, [value + nudge]])
        return cls(draws, is_point=True)

    @classmethod
    def of_covariance(cls, estimate: Sites, sites: Sequence[str], covariance: np.ndarray) -> Self:
        """Over all entries of these sites, flattened in order. A variance of NaN is unknown."""
        unknown, unit = np.isnan(covariance.diagonal()), np.sqrt(np.fmax(covariance.diagonal(), 0))
        free = np.flatnonzero(unit > 0)
        variances, axes = np.linalg.eigh(covariance[np.ix_(free, free)] / unit[free] / unit[free, None])
        root = np.zeros((len(free), len(unit)))
        root[:, free] = np.sqrt(variances.clip(min=0))[:, None] * axes.T * unit[free]
        shapes = {site: np.shape(estimate[site]) for site in sites}
        return cls.of_root(estimate, split_sites(root, shapes), split_sites(unknown, shapes))

    @np.errstate(all="ignore")
    def table(
        self, names: Names, values: np.ndarray, prob: float, scale: str = "identity", holds_unknown: bool = False
    ) -> pd.DataFrame:
        """From a function's values at the ``draws``, shape (sample, names).

        What depends on an entry of unknown error has no standard error; with ``holds_unknown``, only if it depends on
        nothing else.
        """
        if not self.is_point:
            return draws_table(names, values, prob)
        forward, _, slope = SCALES[scale]
        ahead, behind = np.split(values[1:-1], 2)
        changes = np.where(ahead == behind, 0, (forward(ahead) - forward(behind)) * slope(values[0]))
        se = np.linalg.norm(changes, axis=0) / (2 * _STEP)
        is_unknown = (values[-1] != values[0]) & ((se == 0) | (not holds_unknown))
        return estimates_table(names, values[0], np.where(is_unknown, np.nan, se), prob, scale)


def _table(names: Names, *columns: np.ndarray) -> pd.DataFrame:
    index = names if isinstance(names, pd.Index) else pd.Index(list(names), name="term", tupleize_cols=False)
    return pd.DataFrame(np.column_stack(columns), index, ["estimate", "se", "low", "high"])
