"""Posterior prediction for a million rows of five columns, against every draw on every row in NumPy."""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit

import pgm

from .bench_logistic import correlated
from .harness import Figures, Row, benchmark, megabytes, timed

N_ROWS, PEER_ROWS, BLOCK = 1_000_000, 40_000, 64
LEVELS = (0.05, 0.95)
PEER = f"NumPy by blocks, scaled from {PEER_ROWS:,} rows"


def flat(model):
    return {site: value.reshape(-1, *value.shape[2:]) for site, value in model.draws_.items()}


def logistic_draws(model):
    draws = flat(model)
    return lambda X: expit(X @ draws["coef"].T + draws["intercept"])


def linear_draws(model):
    draws, rng = flat(model), np.random.default_rng(0)
    return lambda X: X @ draws["coef"].T + draws["intercept"] + draws["sigma"] * rng.standard_normal((len(X), 4000))


def gaussian_draws(model):
    """Of two groups the log odds are a quadratic, so that one matrix product gives them under all draws."""
    draws = flat(model)
    mean, weights = draws["mean"], draws["weights" if "weights" in draws else "class_prob"]
    if "scale" in draws:
        covariance, (left, right) = draws["scale"][..., None] ** 2 * np.eye(5), np.diag_indices(5)
    else:
        covariance, (left, right) = draws["covariance"], np.triu_indices(5)
    precision = np.linalg.inv(covariance)
    linear = (precision @ mean[..., None])[..., 0]
    constant = np.log(weights) - (np.linalg.slogdet(covariance)[1] + (linear * mean).sum(-1)) / 2
    square = precision[..., left, right] * np.where(left == right, -0.5, -1)
    coef = np.diff(np.concatenate([square, linear, constant[..., None]], -1), axis=1)[:, 0].T.copy()
    return lambda X: expit(np.column_stack([X[:, left] * X[:, right], X, np.ones(len(X))]) @ coef)


def compared(name, call, by_draw, X, target):
    """Of probabilities, those of the second class are compared."""
    is_mean = "proba" in name

    def by_blocks():
        blocks = (by_draw(X[start : start + BLOCK]) for start in range(0, PEER_ROWS, BLOCK))
        return np.concatenate([own.mean(1) if is_mean else np.quantile(own, LEVELS, axis=1).T for own in blocks])

    ours, theirs = timed(functools.partial(call, X), 2), timed(by_blocks, 0)
    some, draws = slice(0, 2000), by_draw(X[:2000])
    if is_mean:
        assert (abs(ours.value[some, 1] - theirs.value[some]) < 0.5 * draws.std(1) / np.sqrt(4000) + 1e-14).all()
    else:  # the share of the draws below each end
        found = np.stack([own[some] if own.ndim == 1 else own[some, 1] for own in ours.value], 1)
        gaps = (draws[..., None] < found[:, None]).mean(1) - LEVELS
        assert abs(gaps).max() < (0.02 if "Linear" in name else 1e-3)  # new responses are drawn by each side
    return Row(name, PEER, theirs.warm * N_ROWS / PEER_ROWS, ours, target)


@benchmark
def million_predictions():
    X, y = correlated(N_ROWS, 5)

    def posterior(kind, *arguments, n=2000):
        return kind(*arguments, method="mcmc", random_state=0).fit(X[:n], y[:n])

    logistic, bayes, linear = map(posterior, (pgm.LogisticRegression, pgm.GaussianNB, pgm.LinearRegression))
    wide = posterior(pgm.LogisticRegression, n=100)
    mixture = pgm.GaussianMixture(2, method="mcmc", random_state=0).fit(X[:2000] + 4 * y[:2000, None])
    size = "1,000,000 x 5, 4,000 draws"
    for name, call, by_draw, rows, target in [
        (f"Logistic `predict_proba`, {size}", logistic.predict_proba, logistic_draws(logistic), X, 20),
        ("The same `predict_proba`, from a posterior of 100 rows", wide.predict_proba, logistic_draws(wide), X, 20),
        (f"Logistic `predict_interval`, {size}", logistic.predict_interval, logistic_draws(logistic), X, 10),
        (f"Linear `predict_interval`, {size}", linear.predict_interval, linear_draws(linear), X, 10),
        (f"Gaussian NB `predict_interval`, {size}", bayes.predict_interval, gaussian_draws(bayes), X, 10),
        (f"Mixture `predict_proba`, {size}", mixture.predict_proba, gaussian_draws(mixture), X + 4 * y[:, None], 10),
    ]:
        yield compared(name, call, by_draw, rows, target)


@benchmark
def other_predictions():
    """Those without a target, beside the same call with ``exact=True`` on a part of the rows."""
    X, y = correlated(N_ROWS, 5)
    rng, mcmc = np.random.default_rng(1), {"method": "mcmc", "random_state": 0}
    frame = pd.DataFrame(X, columns=list("abcde")).assign(g=rng.integers(20, size=N_ROWS), event=y)
    frame["size"] = X[:, 0] + rng.normal(size=20)[frame["g"]] + rng.normal(size=N_ROWS)
    items = pd.DataFrame(rng.random((N_ROWS, 10)) < 0.25 + 0.5 * y[:, None])
    three = pgm.LogisticRegression(**mcmc).fit(X[:2000], y[:2000] + (X[:2000, 0] > rng.normal(size=2000)))
    counts = pgm.PoissonRegression(**mcmc).fit(X[:2000], rng.poisson(np.exp(X[:2000, 0] / 2)))
    sizes = pgm.Regression("size ~ a + b + (1 | g)", **mcmc).fit(frame[:2000])
    events = pgm.Regression("event ~ a + b + (1 | g)", family="bernoulli", **mcmc).fit(frame[:2000])
    for name, call, rows in [
        ("Logistic `predict_proba`, three classes", three.predict_proba, X),
        ("Its `predict_interval`", three.predict_interval, X),
        ("Its `uncertainty`", three.uncertainty, X),
        ("Poisson `predict`", counts.predict, X),
        ("Multilevel `predict_interval`, Gaussian, 20 groups", sizes.predict_interval, frame),
        ("Multilevel `predict_proba`, Bernoulli, 20 groups", events.predict_proba, frame),
        (
            "Latent classes' `predict_proba`, 10 binary items",
            pgm.Mixture(2, **mcmc).fit(items[:2000]).predict_proba,
            items,
        ),
    ]:
        ours = timed(functools.partial(call, rows), 0)
        in_full = timed(functools.partial(call, rows[:10_000], exact=True), 1).warm * N_ROWS / 10_000
        figures = {
            "Seconds": f"{ours.first:.3g}",
            "`exact=True`, s": f"{in_full:.3g}",
            "Peak MB": megabytes(ours.memory),
        }
        yield Figures("million", {"Workload": name, **figures})
