"""How the three regressions make data, and the likelihood of those data, written without pgm."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_softmax

from .columns import choose
from .processes import Process, Rows


class Regression(Process):
    """A number far from 0 and a text column of three levels, the same in every replicate."""

    def __init__(self, n_rows):
        dose, ward = np.linspace(20, 30, n_rows), np.resize(list("abc"), n_rows)
        self.frame = pd.DataFrame({"dose": dose, "ward": ward})
        self.X = np.column_stack([dose, ward == "b", ward == "c"])

    def example(self, rng):
        return Rows(self.X, np.arange(len(self.X)) % 4)

    def arguments(self, rows):
        return {"X": self.frame, "y": rows.y}

    def _predictor(self, sites):
        return sites["coef"] @ self.X.T + sites["intercept"][..., None]


class Linear(Regression):
    def simulate(self, truth, rng):
        return Rows(self.X, rng.normal(self._predictor(truth), truth["sigma"]))

    def log_likelihood(self, draws, rows):
        return stats.norm.logpdf(rows.y, self._predictor(draws), draws["sigma"][:, None]).sum(-1)


class Counts(Regression):
    def __init__(self, n_rows):
        super().__init__(n_rows)
        self.exposure = np.resize([0.5, 1, 2, 4], n_rows)

    def arguments(self, rows):
        return super().arguments(rows) | {"exposure": self.exposure}

    def simulate(self, truth, rng):
        return Rows(self.X, rng.poisson(self._mean(truth)))

    def log_likelihood(self, draws, rows):
        return stats.poisson.logpmf(rows.y, self._mean(draws)).sum(-1)

    def _mean(self, sites):
        return self.exposure * np.exp(self._predictor(sites))


class Logistic(Regression):
    def __init__(self, n_rows, n_classes):
        super().__init__(n_rows)
        self.n_classes = n_classes

    def example(self, rng):
        return Rows(self.X, np.arange(len(self.X)) % self.n_classes)

    def simulate(self, truth, rng):
        return Rows(self.X, choose(np.exp(self._log_probs(truth)), rng))

    def log_likelihood(self, draws, rows):
        return self._log_probs(draws)[:, np.arange(len(self.X)), rows.y].sum(-1)

    def is_usable(self, rows):
        return len(np.unique(rows.y)) == self.n_classes

    def _log_probs(self, sites):
        predictor = self._predictor(sites)
        return log_softmax(predictor[..., None] * [0, 1] if self.n_classes == 2 else predictor.mT, -1)
