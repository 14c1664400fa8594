"""How far a posterior moves when its prior or likelihood is raised to a power near 1 (Kallioinen and others, 2023)."""

import numpy as np
from scipy.special import softmax

_POWER = 1.01  # and its reciprocal
_NEARLY_NONE = -1 + 1e-16


def power_sensitivity(draws: np.ndarray, log_densities: np.ndarray) -> np.ndarray:
    """For draws (sample, parameter) and factors (factor, sample) of the posterior: shape (factor, parameter).

    It is the cumulative Jensen-Shannon distance between the draws and the reweighted draws, for each doubling of the
    factor's power.
    """
    found = np.zeros((len(log_densities), draws.shape[1]))
    weights = [softmax((power - 1) * log_densities, 1) for power in (_POWER, 1 / _POWER)]
    for j, column in enumerate(draws.T):
        order = np.argsort(column)
        if (gaps := np.diff(column[order])).any():
            for own in weights:
                ordered = own[:, order]
                found[:, j] += np.maximum(_distance(ordered, gaps), _distance(ordered[:, ::-1], gaps[::-1]))
    return found / (2 * np.log2(_POWER))


def _distance(weights: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """From the distribution function of equal weights."""
    even, moved = np.arange(1, len(gaps) + 1) / (len(gaps) + 1), weights.cumsum(1)[:, :-1]
    both = even + moved
    shift = ((moved - even) / both).clip(min=_NEARLY_NONE)  # each is both / 2 times 1 plus or minus this
    divergence = (even * np.log1p(-shift) + moved * np.log1p(shift)) @ gaps / np.log(2)
    return np.sqrt(divergence.clip(0) / (both @ gaps))
