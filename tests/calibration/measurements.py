"""How a network with Gaussian nodes makes data, and their likelihood, written without pgm."""

import numpy as np
import pandas as pd
from scipy import special, stats

from .columns import log
from .processes import Process, Rows

CHAIN = [("a", "b"), ("a", "c"), ("b", "c")]
HYBRID = [("s", "b"), *CHAIN, ("c", "d")]


class Measurements(Process):
    """Gaussian a, b and c. In a hybrid, the discrete s switches b's regression, and d is a logit of c."""

    def __init__(self, n_rows, is_hybrid, has_gaps=True):
        self.n_rows, self.names = n_rows, list("abcsd" if is_hybrid else "abc")
        self.is_hybrid, self.has_gaps = is_hybrid, has_gaps

    def example(self, rng):
        return self._shown(rng.normal(5, 2, (self.n_rows, 3)), *(np.arange(self.n_rows) // [[1], [2]] % 2))

    def simulate(self, truth, rng):
        s = rng.choice(2, self.n_rows, p=truth.get("probs_s", [1, 0]))
        mean, root = self._normal({site: value[None] for site, value in truth.items()})
        X = mean[0, s] + (root[0, s] @ rng.standard_normal((self.n_rows, 3, 1)))[..., 0]
        odds = truth.get("intercept_d", 0) + np.ravel(truth.get("coef_d", 0)) * X[:, 2]
        return self._shown(X, s, rng.random(self.n_rows) < special.expit(odds))

    def arguments(self, rows):
        return {"X": pd.DataFrame(rows.X, columns=self.names)}

    def log_likelihood(self, draws, rows):
        (mean, root), total = self._normal(draws), 0
        for row in rows.X:
            seen = ~np.isnan(row[:3])
            own, gap = (root @ root.mT)[..., seen, :][..., seen], (row[:3] - mean)[..., seen, None]
            logs = -((gap * np.linalg.solve(own, gap)).sum((-2, -1)) + np.linalg.slogdet(own)[1]) / 2
            if self.is_hybrid:
                logs = logs + log(draws["probs_s"] * (np.isnan(row[3]) | (row[3] == np.arange(2))))
                odds = draws["intercept_d"][:, 0] + draws["coef_d"][:, 0, 0] * row[2]
                total = total + stats.logistic.logcdf(odds * (2 * row[4] - 1))
            total = total + special.logsumexp(logs, 1)
        return total

    def _normal(self, draws):
        """For each draw and state of s, the mean of a, b and c, and a root of their covariance."""
        n = len(draws["sigma_a"])
        by_state = {site: value.reshape(n, -1) * np.ones(2) for site, value in draws.items() if site[-1] in "abc"}
        paths = np.zeros((n, 2, 3, 3))
        paths[..., 1, 0], paths[..., 2, :2] = by_state["coef_b"], draws["coef_c"][:, None]
        spread = np.linalg.inv(np.eye(3) - paths)
        level, sigma = (np.stack([by_state[f"{own}_{node}"] for node in "abc"], -1) for own in ("intercept", "sigma"))
        return (spread @ level[..., None])[..., 0], spread * sigma[..., None, :]

    def _shown(self, X, s, d):
        """The row that is highest in c loses b, so that the complete rows alone would mislead."""
        X = np.column_stack([X, s, d])[:, : len(self.names)]
        if self.has_gaps:
            X[0, 0] = X[1, :2] = X[2, 3:4] = X[3 + X[3:, 2].argmax(), 1] = np.nan
        return Rows(X)
