"""Ranks, and simultaneous confidence bands for their empirical distribution function (ECDF).

The bands are those of Säilynoja, Bürkner and Vehtari: binomial intervals at every point, all at one pointwise
level, which is chosen so that uniform ranks stay inside at all points together with the stated probability.
"""

import bisect
import functools

import numpy as np
from scipy import stats


def rank_among(truth, draws, rng):
    """The number of draws (draw, quantity) below the truth (quantity,), with ties broken at random."""
    if np.isnan(truth).any() or np.isnan(draws).any():
        raise ValueError("NaN has no rank.")
    return (draws < truth).sum(0) + rng.integers((draws == truth).sum(0) + 1)


def cumulative_counts(ranks, n_draws):
    """For ranks (replicate, quantity), how many are at most 0, 1, ... ``n_draws - 1``: (quantity, point)."""
    return (ranks[..., None] <= np.arange(n_draws)).sum(0)


class UniformRanks:
    """The distribution of the ECDF of independent ranks that are uniform from 0 to ``n_draws``."""

    def __init__(self, n_replicates, n_draws):
        self.n_replicates, self.n_draws = n_replicates, n_draws
        self.expected = np.arange(1, n_draws + 1) / (n_draws + 1)
        counts, law = np.arange(n_replicates + 1), stats.binom(n_replicates, self.expected[:, None])
        self._tails = np.minimum(law.cdf(counts), law.sf(counts - 1))  # (point, count)

    def least_tail(self, ranks):
        """For each quantity, the smallest binomial tail probability that its ECDF reaches."""
        return self._tails[np.arange(self.n_draws), cumulative_counts(ranks, self.n_draws)].min(1)

    def chance_of(self, tail):
        """The exact probability that uniform ranks reach a tail this small somewhere: a p-value.

        The counts of the ranks are independent Poissons, conditioned on their total. So the ECDF is a random walk,
        and the paths that leave the band are added up at the point where they first do.
        """
        counts, rate = np.arange(self.n_replicates + 1), self.n_replicates / (self.n_draws + 1)
        step = np.trim_zeros(stats.poisson.pmf(counts, rate), "b")
        inside, escaped = np.array([1.0]), 0.0
        for outside, finishing in zip(self._tails <= tail, self._finishing, strict=True):
            reached = np.convolve(inside, step)[: len(counts)]
            outside = outside[: len(reached)]
            escaped += (reached * finishing[: len(reached)])[outside].sum()
            if outside.all():
                break
            inside = reached * ~outside
        return min(escaped, 1.0)

    def band(self, error):
        """The lowest and highest count at each point, in the narrowest band that is left with at most this chance."""
        tails = np.unique(self._tails)
        least_inside = tails[bisect.bisect_right(tails, error, key=self.chance_of)]
        inside = self._tails >= least_inside
        return inside.argmax(1), self.n_replicates - inside[:, ::-1].argmax(1)

    @functools.cached_property
    def _finishing(self):
        """The chance of going on from each (point, count) to the right total, over that chance from the start."""
        total = self.n_replicates
        rest = stats.poisson.pmf(total - np.arange(total + 1), total * (1 - self.expected[:, None]))
        return rest / stats.poisson.pmf(total, total)
