"""Random features against their kernels, and double descent against a pseudo-inverse and a marginal likelihood."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

import pgm
from pgm.inference import Spectrum

POINTS = np.random.default_rng(0).normal(size=(6, 3))


def test_many_features_give_the_gaussian_and_the_arc_cosine_kernel():
    def kernel(kind):
        Z = pgm.RandomFeatures(200_000, kind=kind, length_scale=2, random_state=0).fit_transform(POINTS)
        return Z @ Z.T / 200_000

    assert_allclose(kernel("fourier"), rbf_kernel(POINTS, gamma=1 / 8), atol=0.01)
    u = np.column_stack([(POINTS - POINTS.mean(0)) / 2, np.full(6, 0.5)])
    lengths = np.outer(*[np.linalg.norm(u, axis=1)] * 2)
    angle = np.arccos((u @ u.T / lengths).clip(-1, 1))
    assert_allclose(kernel("relu"), lengths * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / np.pi, atol=0.03)


@given(st.sampled_from(["fourier", "relu"]), st.integers(1, 30), st.integers(0, 99), st.floats(1e-6, 1e6))
def test_a_larger_set_extends_a_smaller_in_any_units(kind, size, seed, unit):
    smaller = pgm.RandomFeatures(size, kind=kind, random_state=seed).fit_transform(POINTS)
    larger = pgm.RandomFeatures(40, kind=kind, random_state=seed).fit_transform((POINTS + 7) * [unit, 1, 1 / unit])
    assert_allclose(larger[:, :size], smaller, atol=1e-9)


@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
def test_scikit_learn_estimator_checks():
    results = check_estimator(pgm.RandomFeatures(5), on_fail=None, on_skip=None)
    assert {own["check_name"]: own["exception"] for own in results if own["status"] == "failed"} == {}


@pytest.mark.parametrize("size", [5, 30, 90])
def test_the_bayesian_fit_maximises_the_marginal_likelihood(size):
    rng = np.random.default_rng(size)
    Z = rng.normal(size=(30, size)) / np.arange(1, size + 1)
    y = Z @ rng.normal(size=(size, 2)) + 0.5 * rng.normal(size=(30, 2))

    def deviance(logs):
        covariance = np.exp(logs[0]) * Z @ Z.T + np.exp(logs[1]) * np.eye(30)
        return -scipy.stats.multivariate_normal.logpdf(y.T, cov=covariance).sum()

    prior, noise = np.exp(scipy.optimize.minimize(deviance, [0, 0], method="Nelder-Mead", tol=1e-9).x)
    spectrum = Spectrum(Z, y)
    expected = np.linalg.solve(Z.T @ Z + noise / prior * np.eye(size), Z.T @ y)
    assert_allclose(spectrum.weights(spectrum.best_ratio()), expected, atol=1e-5)


def test_the_minimum_norm_rows_are_those_of_a_pseudo_inverse(monkeypatch):
    (X, y), seen, transform = load_diabetes(return_X_y=True), [], pgm.RandomFeatures.transform
    monkeypatch.setattr(
        pgm.RandomFeatures, "transform", lambda self, X: seen.append((X, transform(self, X))) or seen[-1][1]
    )
    table = pgm.double_descent(X, y, [10, 40, 200], 3, n_train=40, random_state=0).set_index(["model", "size"])
    response = dict(zip(map(bytes, X), y, strict=True))
    for size in (10, 40, 200):
        figures = []
        for rows, Z in seen:
            own = np.array([response[bytes(row)] for row in rows])
            weights = np.linalg.pinv(Z[:40, :size]) @ (own := own - own[:40].mean())[:40]
            squares = (Z[:, :size] @ weights - own) ** 2
            figures.append([squares[:40].mean(), squares[40:].mean(), np.linalg.norm(weights)])
        row = table.loc["minimum norm", size]
        assert_allclose(row[["train_error", "error", "norm"]], np.mean(figures, 0), rtol=1e-6, atol=1e-9)
        assert row["error_se"] == pytest.approx(scipy.stats.sem(figures)[1])


@pytest.mark.parametrize("kind", ["fourier", "relu"])
@pytest.mark.parametrize("load", [load_digits, load_diabetes])
def test_only_the_minimum_norm_error_peaks_where_features_equal_rows(load, kind):
    table = pgm.double_descent(*load(return_X_y=True), kind=kind, n_train=60, random_state=0)
    assert list(table) == ["model", "size", "train_error", "error", "error_se", "norm"]
    errors = table.pivot(index="size", columns="model", values="error")
    assert errors["minimum norm"].idxmax() == 60
    assert errors.loc[60, "minimum norm"] > 3 * errors.loc[600, "minimum norm"]
    assert errors.loc[60, "bayesian"] < 1.02 * errors.loc[:59, "bayesian"].min()


def test_labels_of_any_type_are_one_hot_columns_and_the_plot_names_the_peak(tmp_path):
    X, y = load_digits(return_X_y=True)
    table, text = (pgm.double_descent(X, own, repeats=2, n_train=30, random_state=0) for own in (y, y.astype(str)))
    pd.testing.assert_frame_equal(table, text)
    assert table["error"].min() < 0.09  # the variance of an indicator of one class in ten
    axes = pgm.plot_double_descent(table, tmp_path / "descent.png")
    assert [own.get_text() for own in axes.texts] == [f"peak {table['error'].max():.3g}"]


def test_features_too_smooth_to_interpolate_get_a_warning():
    x = np.linspace(0, 1, 200)[:, None]
    with pytest.warns(pgm.InputWarning, match="shorter length_scale"):
        pgm.double_descent(x, np.sin(9 * x[:, 0]), repeats=1, random_state=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_train": 6}, "1 be left to test on"),
        ({"sizes": [0, 3]}, "Each of sizes"),
        ({"sizes": 5}, "a list of numbers of features"),
        ({"sizes": [10**12]}, "Lower sizes"),
        ({"kind": "tanh"}, "kind must be one of"),
        ({"length_scale": [1, 2]}, "one for each of the 3 columns"),
        ({"y": [1.0, 2, 3, 4, 5, np.nan]}, "NaN in row 5"),
        ({"y": [*"ababa", None]}, "missing label"),
        ({"X": np.where(POINTS > 1, np.nan, POINTS)}, "missing value.*Impute"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.double_descent(**{"X": POINTS, "y": POINTS[:, 0]} | arguments)
