"""What a class, component or state emits, in NumPy and SciPy.

Each kind has the ``names`` of its columns, and these methods:

example(n_rows, rng)         rows that give the default priors a scale
simulate(truth, labels, rng) rows of shape (row, column)
log_density(draws, X)        shape (draw, row, component), with gaps marginalised
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy


def choose(probs, rng):
    """One position for each row of probabilities."""
    return rng.multinomial(1, probs).argmax(-1)


def log(probs):
    return xlogy(1, probs)


class Columns:
    def __init__(self, names):
        self.names = list(names)

    def frame(self, X):
        return pd.DataFrame(X, columns=self.names)


class Independent(Columns):
    """Cells from a SciPy ``law``, whose ``arguments`` are a function of the sites."""

    def __init__(self, names, law, arguments, typical):
        super().__init__(names)
        self.law, self.arguments, self.typical = law, arguments, typical

    def example(self, n_rows, rng):
        return self.law.rvs(*self.typical, size=(n_rows, len(self.names)), random_state=rng) * 1.0

    def simulate(self, truth, labels, rng):
        own = [value[labels] for value in np.broadcast_arrays(*self.arguments(truth))]
        return np.reshape(self.law.rvs(*own, random_state=rng), own[0].shape) * 1.0

    def log_density(self, draws, X):
        score = getattr(self.law, "logpmf", None) or self.law.logpdf
        cells = score(X[:, None], *(value[:, None] for value in np.broadcast_arrays(*self.arguments(draws))))
        return np.where(np.isnan(X[:, None]), 0, cells).sum(-1)


def gaussian(names):
    return Independent(names, stats.norm, lambda sites: (sites["mean"], sites["scale"]), (10, 2))


def spherical(names):
    return Independent(names, stats.norm, lambda sites: (sites["mean"], sites["scale"][..., None]), (10, 2))


def lognormal(names):
    def arguments(sites):
        return sites["lognormal_scale"], 0, np.exp(sites["lognormal_mean"])

    return Independent(names, stats.lognorm, arguments, (0.3, 0, 10))


def gamma(names):
    return Independent(names, stats.gamma, lambda sites: (sites["gamma_shape"], 0, 1 / sites["gamma_rate"]), (3, 0, 3))


def poisson(names, site="poisson_rate"):
    return Independent(names, stats.poisson, lambda sites: (sites[site],), (2,))


def bernoulli(names):
    return Independent(names, stats.bernoulli, lambda sites: (sites["bernoulli_probs"],), (0.5,))


class Correlated(Columns):
    """A multivariate Gaussian, with a covariance for each component or one for all."""

    def example(self, n_rows, rng):
        return rng.normal(10, 1 + np.arange(len(self.names)), (n_rows, len(self.names)))

    def simulate(self, truth, labels, rng):
        mean = truth["mean"]
        root = np.broadcast_to(np.linalg.cholesky(truth["covariance"]), (*mean.shape, len(self.names)))
        return mean[labels] + np.einsum("rij,rj->ri", root[labels], rng.standard_normal(mean[labels].shape))

    def log_density(self, draws, X):
        mean, width = draws["mean"], len(self.names)
        covariance = draws["covariance"].reshape(len(mean), -1, width, width)
        found = np.zeros((len(mean), len(X), mean.shape[1]))
        for seen in np.unique(~np.isnan(X), axis=0):
            rows, own = (np.isnan(X) != seen).all(1), covariance[..., seen, :][..., seen]
            deviation = X[rows][:, seen].T - mean[..., seen, None]
            distance = (deviation * (np.linalg.inv(own) @ deviation)).sum(-2)
            found[:, rows] = -(distance + np.linalg.slogdet(2 * np.pi * own)[1][..., None]).mT / 2
        return found


class Levels(Columns):
    """One categorical column. Its three levels are declared, so that a data set need not have them all."""

    levels = ("low", "middle", "high")

    def __init__(self, name, site=None):
        super().__init__([name])
        self.site = site or f"probs_{name}"

    def example(self, n_rows, rng):
        return rng.integers(2, size=(n_rows, 1)) * 1.0  # never the last level, which a belief may rule out

    def simulate(self, truth, labels, rng):
        return choose(truth[self.site][labels], rng)[:, None] * 1.0

    def log_density(self, draws, X):
        return np.where(np.isnan(X), 0, log(draws[self.site].mT[:, np.nan_to_num(X[:, 0]).astype(int)]))

    def frame(self, X):
        codes = np.nan_to_num(X[:, 0], nan=-1).astype(int)
        return pd.DataFrame({self.names[0]: pd.Categorical.from_codes(codes, self.levels)})


class CountVector(Columns):
    """Multinomial counts with totals of 1 to 3. A row is observed whole or not at all."""

    def example(self, n_rows, rng):
        return rng.poisson(2, (n_rows, len(self.names))) * 1.0

    def simulate(self, truth, labels, rng):
        return rng.multinomial(rng.integers(1, 4, len(labels)), truth["multinomial_probs"][labels]) * 1.0

    def log_density(self, draws, X):
        """Less the number of orderings, which no parameter changes."""
        return xlogy(np.nan_to_num(X)[:, None], draws["multinomial_probs"][:, None]).sum(-1)


class SideBySide(Columns):
    def __init__(self, *parts):
        super().__init__(name for part in parts for name in part.names)
        self.parts = parts

    def example(self, n_rows, rng):
        return np.hstack([part.example(n_rows, rng) for part in self.parts])

    def simulate(self, truth, labels, rng):
        return np.hstack([part.simulate(truth, labels, rng) for part in self.parts])

    def log_density(self, draws, X):
        return sum(part.log_density(draws, own) for part, own in self._split(X))

    def frame(self, X):
        return pd.concat([part.frame(own) for part, own in self._split(X)], axis=1)

    def _split(self, X):
        ends = np.cumsum([len(part.names) for part in self.parts])
        return zip(self.parts, np.hsplit(X, ends[:-1]), strict=True)


class OnPredictor(Columns):
    """A Gaussian column, regressed on a second one that is the same in every replicate."""

    def example(self, n_rows, rng):
        return np.column_stack([rng.normal(10, 2, n_rows), np.linspace(0, 3, n_rows)])

    def simulate(self, truth, labels, rng):
        x = np.linspace(0, 3, len(labels))
        mean = truth["intercept"][labels, 0] + truth["coef"][labels, 0, 0] * x
        return np.column_stack([rng.normal(mean, truth["scale"][labels, 0]), x])

    def log_density(self, draws, X):
        mean = draws["intercept"].mT + draws["coef"][..., 0].mT * X[:, 1:]
        return stats.norm.logpdf(X[:, :1], mean, draws["scale"].mT)


class OnLastValue(OnPredictor):
    """One sequence, which follows a given value of 10."""

    def example(self, n_rows, rng):
        return rng.normal(10, 2, (n_rows, 1))

    def simulate(self, truth, labels, rng):
        X = [[10.0]]
        for k in labels:
            X.append(rng.normal(truth["intercept"][k] + truth["coef"][k, 0] * X[-1], truth["scale"][k]))
        return np.array(X[1:])

    def log_density(self, draws, X):
        return super().log_density(draws, np.column_stack([X, np.append(10, X[:-1])]))

    def frame(self, X):
        return super().frame(np.append(10, X))
