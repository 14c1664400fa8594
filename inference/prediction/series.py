"""The mean over draws of a logistic function, from the moments of its argument.

With p = expit(c) and q = p (1 - p), the derivatives of expit at c are q times 1, 1 - 2p, 1 - 6q and (1 - 2p)(1 - 12q).
The fifth is at most q exp(|d|) in size at c + d. So a series in the draws' own moments of d, up to the fourth, errs by
at most q E[d^4] g(D), where D bounds |d|, and g(D) D^4 is exp(D) less the first five terms of its series.

By Jensen's inequality the probability's standard deviation is at least q s exp(-sqrt(E[d^4]) / 2s), where s is that of
d. Neither bound assumes anything of the posterior's shape.
"""

import numpy as np
from scipy import special

from .span import Placed

_SHARE_OF_ERROR = 0.5  # of the Monte Carlo error that as many independent draws have
_MOST_DIMENSIONS = 16  # beyond which the fourth moments cost as much as the draws


def log_odds_by_series(rows: Placed) -> np.ndarray:
    """Those of each row's mean probability, or NaN where the series cannot be shown to be close enough."""
    (center,), (z,), (spread,) = rows.center, rows.z, rows.spread
    if z.shape[1] > _MOST_DIMENSIONS:
        return np.full(len(z), np.nan)
    (left, right), (of_third, of_fourth) = np.triu_indices(z.shape[1]), rows.span.higher_moments
    pairs = z[:, left] * z[:, right]
    third, fourth = np.vecdot(pairs @ of_third, z), np.vecdot(pairs @ of_fourth, pairs)
    p, reach = special.expit(center), spread * rows.span.reach[0]
    q = p * (1 - p)
    change = (1 - 2 * p) * (spread**2 / 2 + (1 - 12 * q) * fourth / 24) + (1 - 6 * q) * third / 6  # over q
    with np.errstate(all="ignore"):
        error = fourth * np.exp(reach) * special.gammainc(5, reach) / reach**4
        allowed = _SHARE_OF_ERROR * spread * np.exp(-np.sqrt(fourth) / spread / 2) / np.sqrt(rows.span.n_draws)
        log_odds = center + np.log1p((1 - p) * change) - np.log1p(-p * change)
    return np.where((error <= allowed) | (spread == 0), log_odds, np.nan)
