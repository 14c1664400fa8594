"""Wide tables that are mostly zeros get the answers of dense ones, without a dense copy."""

import contextlib
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy import sparse, special

import pgm


@contextlib.contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def counts(n_rows, width, n_stored):
    rng = np.random.default_rng(0)
    cells = rng.integers(n_rows, size=n_stored), rng.integers(width, size=n_stored)
    return sparse.csr_array((1.0 + rng.poisson(1, n_stored), cells), (n_rows, width)), rng.integers(3, size=n_rows)


def test_naive_bayes_on_a_sparse_matrix_of_100_000_columns():
    X, y = counts(20_000, 100_000, 1_500_000)
    with at_most(300):  # a dense copy takes 16,000
        model = pgm.NaiveBayes().fit(X, y)
        log_proba = model.predict_log_proba(X)
    narrow = pgm.NaiveBayes().fit(X[:, :20].toarray(), y)
    np.testing.assert_allclose([model.theta_[:, :20], model.var_[:, :20]], [narrow.theta_, narrow.var_], rtol=1e-9)
    cells = scipy.stats.norm(model.theta_, model.var_**0.5).logpdf(X[[0, 19_999]].toarray()[:, None])
    expected = special.log_softmax(np.log(model.params_["class_prob"]) + cells.sum(-1), 1)
    np.testing.assert_allclose(log_proba[[0, -1]], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*constant:pgm.InputWarning")
@pytest.mark.parametrize(
    ("family", "method"),
    [
        ("gaussian", "map"),
        pytest.param("gaussian", pgm.MCMC(20), marks=pytest.mark.long),
        pytest.param("poisson", "map", marks=pytest.mark.long),
        pytest.param("bernoulli", "map", marks=pytest.mark.long),
    ],
)
def test_sparse_naive_bayes_takes_gaps_weights_constants_and_far_columns_as_dense_does(family, method):
    X, y = counts(60, 1200, 9000)
    X, weight = X.toarray(), np.linspace(0, 3, 60)
    X[:, 0], X[:, 1], X[::7, 2], X[y == 0, 3] = 0.1 if family == "gaussian" else 1, 0, np.nan, np.nan
    X[:, 4] += 1e9 if family == "gaussian" else 0
    X = np.sign(X) if family == "bernoulli" else X
    found, expected = (
        pgm.NaiveBayes(families=family, method=method, random_state=0).fit(own, y, weight)
        for own in (sparse.csr_array(X), X)
    )
    for site, value in expected.params_.items():
        np.testing.assert_allclose(found.params_[site], value, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(found.score_samples(sparse.csr_array(X)), expected.score_samples(X), atol=1e-5)


def many_levels(n_rows, n_levels):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(n_rows) % n_levels)
    X = pd.DataFrame({"clinic": [f"c{code:04}" for code in codes], "year": 2000 + rng.normal(size=n_rows)})
    return X, rng.poisson(np.exp(0.5 * rng.normal(size=n_levels)[codes] + 0.3 * (X.year - 2000)))


@pytest.mark.parametrize("kind", [pgm.LogisticRegression, pgm.PoissonRegression])
def test_a_text_column_of_2000_levels(kind):
    X, y = many_levels(20_000, 2000)
    y = y if kind is pgm.PoissonRegression else y > 0
    with at_most(60):  # a dense copy takes 320
        model = kind().fit(X, y)
    # At the mode, each coefficient's summed residuals balance the pull of its prior.
    predictor = model.intercept_ + pd.get_dummies(X.clinic).to_numpy()[:, 1:] @ np.ravel(model.coef_)[:-1]
    predictor += X.year * np.ravel(model.coef_)[-1]
    residuals = y - (np.exp if kind is pgm.PoissonRegression else special.expit)(predictor)
    by_level = (residuals - residuals.mean()).groupby(X.clinic).sum()[1:]
    np.testing.assert_allclose(by_level, np.ravel(model.coef_)[:-1] / 2.5**2, atol=5e-3)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (pgm.LinearRegression, {"method": "mle"}),
        (pgm.LogisticRegression, {}),
        (pgm.PoissonRegression, {}),
        pytest.param(pgm.PoissonRegression, {"method": pgm.MAP(solver="generic")}, marks=pytest.mark.long),
        pytest.param(pgm.LogisticRegression, {"method": pgm.MCMC(100, num_chains=2)}, marks=pytest.mark.long),
    ],
)
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_many_levels_with_gaps_and_weights_give_the_answer_of_dense_indicators(kind, arguments, monkeypatch):
    X, y = many_levels(1500, 300)
    X.loc[::50, "clinic"], X.loc[::70, "year"] = None, np.nan
    y, beside = y > 0 if kind is pgm.LogisticRegression else y, {"sample_weight": 1 + np.arange(1500) % 3}
    beside |= {"exposure": np.linspace(1, 2, 1500)} if kind is pgm.PoissonRegression else {}
    model = kind(missing="indicator", random_state=0, **arguments)
    found = model.fit(X, y, **beside).params_["coef"], model.score(X, y, **beside)
    monkeypatch.setattr("pgm.models.shared.design._MANY_LEVELS", 1000)
    np.testing.assert_allclose(found[0], model.fit(X, y, **beside).params_["coef"], atol=2e-3)
    assert found[1] == pytest.approx(model.score(X, y, **beside), abs=1e-3)
