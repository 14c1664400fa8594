"""Wide tables that are mostly zeros get the answers of dense ones, without a dense copy."""

import contextlib
import tracemalloc

import numpy as np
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
