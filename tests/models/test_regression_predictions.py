"""The shortcuts in the regressions' posterior predictions and samplers, and the generic solver at an offset."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

import pgm
from tests.support import assert_moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))


def laplace_posterior(n_classes, **arguments):
    rng = np.random.default_rng(1)
    y = (X @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(300, n_classes))).argmax(1)
    return pgm.LogisticRegression(method="svi", random_state=0, **arguments).partial_fit(X, y)


@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, True), (2, False), (3, True), (3, False)])
@pytest.mark.parametrize("scale", [1, 1e5])
def test_class_probabilities_and_intervals_are_those_of_the_draws(n_classes, fit_intercept, scale):
    model, rows = laplace_posterior(n_classes, fit_intercept=fit_intercept), scale * X[:9]
    logits = np.inner(rows, model.draws_["coef"][0]) + model.draws_.get("intercept", [0])[0]
    logs = log_softmax(logits if n_classes > 2 else logits[..., None] * [0, 1], -1)
    np.testing.assert_allclose(model.predict_log_proba(rows), logsumexp(logs, 1) - np.log(1000), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(model.predict_interval(rows, 0.8), np.quantile(np.exp(logs), [0.1, 0.9], 1), atol=1e-12)


def test_a_linear_interval_holds_its_share_of_the_predictive_mixture():
    model = pgm.LinearRegression(method="mcmc", random_state=0).fit(X[:12], X[:12] @ [1, 2] + np.sin(np.arange(12)))
    draws = {site: value.reshape(4000, -1) for site, value in model.draws_.items()}
    means = draws["coef"] @ X[:20].T + draws["intercept"]
    np.testing.assert_allclose(model.predict(X[:20]), means.mean(0))
    for end, level in zip(model.predict_interval(X[:20]), (0.05, 0.95), strict=True):
        below = stats.norm.cdf(end, means, draws["sigma"]).mean(0)
        np.testing.assert_allclose(below, level, atol=4.5 * (0.05 * 0.95 / 4000) ** 0.5)


def test_memory_does_not_grow_with_rows_times_draws():
    model, rows = laplace_posterior(2), np.tile(X, (100, 1))
    tracemalloc.start()
    model.predict_proba(rows), model.predict_interval(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * 1000 / 4


def test_the_generic_solver_takes_a_column_offset_by_a_billion():
    rng = np.random.default_rng(1)
    y = X[:, 0] + rng.logistic(size=300) > 0
    model = pgm.LogisticRegression(method=pgm.MAP(solver="generic")).fit(X + np.array([1e9, 0]), y)
    expected = pgm.LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X + np.array([1e9, 0])), expected, atol=1e-5)


@pytest.mark.arviz
def test_the_sampler_of_mid_sized_tables_matches_quadrature():
    y = np.arange(2500) < 3
    model = pgm.LogisticRegression(fit_intercept=False, method="mcmc", random_state=0)
    model.fit(np.ones((2500, 1)), y)
    grid = np.linspace(-14, -2, 4001)
    density = softmax(3 * grid - 2500 * np.logaddexp(0, grid) + stats.norm.logpdf(grid, 0, 2.5))
    mean = density @ grid
    assert_moments(model.draws_["coef"], mean, np.sqrt(density @ (grid - mean) ** 2))
    assert model.diagnostics_["solver"] == "hmc"
