"""How a regression with group terms makes data, and the likelihood given the effects, written without pgm."""

import numpy as np
import pandas as pd
from scipy import special, stats

from .columns import choose
from .processes import Process, Rows


class Grouped(Process):
    """One predictor, in groups of unequal size. With ``width`` 2 it has a slope in each."""

    def __init__(self, n_rows, n_groups, width=1):
        self.x, self.n_groups = np.linspace(-1, 2, n_rows), n_groups
        self.group = np.sort(np.r_[np.arange(n_groups), np.arange(n_rows - n_groups) % (n_groups - 1)])
        self.group = np.random.default_rng(0).permutation(self.group)
        self.design = np.vander(self.x, width, increasing=True)

    def example(self, rng):
        return Rows(self.x, np.arange(len(self.x)) % 3)

    def simulate(self, truth, rng):
        """The truth gains the effects."""
        noise = rng.standard_normal((self.n_groups, self.design.shape[1]))
        truth["effects_g"] = noise @ truth.get("cholesky_g", np.eye(noise.shape[1])).T * truth["sd_g"]
        return Rows(self.x, self._draw(truth, rng))

    def arguments(self, rows):
        return {"data": pd.DataFrame({"y": rows.y, "x": self.x, "g": self.group})}

    def log_likelihood(self, draws, rows):
        law = self._law(draws)
        return (law.logpdf if law.dist.name == "norm" else law.logpmf)(rows.y).sum(-1)

    def identified(self, draws):
        """Of many effects, four will do."""
        kept = draws | {"effects_g": draws["effects_g"][:, :4]}
        return kept | ({"cholesky_g": draws["cholesky_g"][:, 1, 0]} if "cholesky_g" in draws else {})

    def is_usable(self, rows):
        return np.ptp(rows.y) > 0

    def _draw(self, truth, rng):
        return self._law(truth).rvs(random_state=rng)

    def _predictor(self, sites):
        own = (sites["effects_g"][..., self.group, :] * self.design).sum(-1)
        return np.asarray(sites.get("intercept", 0))[..., None] + sites["coef"] * self.x + own


class GroupedNormal(Grouped):
    def _law(self, sites):
        return stats.norm(self._predictor(sites), sites["sigma"][..., None])


class GroupedCounts(Grouped):
    def _law(self, sites):
        return stats.poisson(np.exp(self._predictor(sites)))


class GroupedBinary(Grouped):
    def example(self, rng):
        return Rows(self.x, np.arange(len(self.x)) % 2)

    def _law(self, sites):
        return stats.bernoulli(special.expit(self._predictor(sites)))


class GroupedRatings(Grouped):
    def log_likelihood(self, draws, rows):
        return np.log(self._probs(draws)[:, np.arange(len(self.x)), rows.y]).sum(-1)

    def is_usable(self, rows):
        return len(np.unique(rows.y)) == 3

    def _draw(self, truth, rng):
        return choose(self._probs(truth), rng)

    def _probs(self, sites):
        below = special.expit(sites["cutpoints"][..., None, :] - self._predictor(sites)[..., None])
        return np.diff(below, prepend=0, append=1)
