"""MAP under densities with kinks, against scikit-learn and the conditions that hold at a mode."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import scipy.special
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import Lasso, LogisticRegression, QuantileRegressor

import pgm

RAW, SICK = load_breast_cancer(return_X_y=True)
SCALED = (RAW - RAW.mean(0)) / RAW.std(0)
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 12)) + rng.normal(size=(40, 1))
y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=40)


def regressor(function, **arguments):
    model = type("Own", (pgm.Model,), {"program": lambda self, X, y=None: function(X, y)})()
    return pgm.CustomRegressor(model, random_state=0, **arguments)


def assert_mode(offset, score, left, right, atol=1e-4):
    """``score`` is the log likelihood's gradient. The log prior's is ``left`` below its kink, and ``-right`` above."""
    assert 0 < (offset == 0).sum() < offset.size
    np.testing.assert_allclose(score[offset != 0], np.where(offset > 0, right, -left)[offset != 0], atol=atol)
    assert ((-left - atol < score) & (score < right + atol)).all()


def test_a_laplace_prior_gives_the_l1_logistic_fit_in_any_row_order():
    peer = LogisticRegression(l1_ratio=1, fit_intercept=False, solver="liblinear", tol=1e-8, random_state=0)
    expected = peer.fit(SCALED, SICK).coef_[0]
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(len(SICK))
        model = pgm.LogisticRegression(fit_intercept=False, priors={"coef": dist.Laplace(0, 1)})
        coef = model.fit(SCALED[rows], SICK[rows]).coef_[0]
        np.testing.assert_allclose(coef, expected, atol=1e-4)
        np.testing.assert_array_equal(coef == 0, expected == 0)


def test_an_asymmetric_kink_off_zero_holds_coefficients_of_unscaled_weighted_columns():
    prior, weight = dist.AsymmetricLaplace(0.3, 0.5, 2.0), 1 + np.arange(len(SICK)) % 3
    model = pgm.LogisticRegression(fit_intercept=False, priors={"coef": prior}).fit(RAW, SICK, weight)
    coef = model.coef_[0]
    assert_mode(coef - 0.3, weight * (SICK - scipy.special.expit(RAW @ coef)) @ RAW, 1, 4, atol=1e-3)


def test_a_weak_prior_makes_no_zeros_and_too_few_iterations_are_named():
    arguments = {"fit_intercept": False, "priors": {"coef": dist.Laplace(0, 1e9)}, "fixed": {"sigma": 1}}
    np.testing.assert_allclose(pgm.LinearRegression(**arguments).fit(X, y).coef_, np.linalg.lstsq(X, y)[0], atol=1e-6)
    arguments["priors"] = {"coef": dist.Laplace(0, 0.1)}
    with pytest.warns(pgm.ConvergenceWarning, match="after max_iter=2 iterations"):
        pgm.LinearRegression(method=pgm.MAP(max_iter=2), **arguments).fit(X, y)


@pytest.mark.long
def test_coefficients_that_sum_to_zero_over_classes_rest_in_their_kinks():
    features, labels = load_iris(return_X_y=True)
    model = pgm.LogisticRegression(priors={"coef": dist.Laplace(0, 0.3)}, fit_intercept=False).fit(features, labels)
    score = (np.eye(3)[labels] - model.predict_proba(features)).T @ features
    for coef, own in zip(model.coef_.T, score.T, strict=True):
        # Some multiplier of the zero sum lies within the bounds that each class sets it.
        low, high = (own - np.where(coef == 0, side, np.sign(coef)) / 0.3 for side in (1, -1))
        assert low.max() < high.min() + 1e-4
    assert (model.coef_ == 0).any()


@pytest.mark.long
def test_a_lasso_with_more_coefficients_than_a_hessian_takes():
    wide = np.random.default_rng(1).normal(size=(40, 520))
    model = pgm.LinearRegression(fit_intercept=False, priors={"coef": dist.Laplace(0, 0.1)}, fixed={"sigma": 1})
    coef = model.fit(wide, y).coef_
    assert_mode(coef, (y - wide @ coef) @ wide, 10, 10, atol=1e-3)


@pytest.mark.long
def test_a_location_that_is_a_site_and_a_kink_in_the_likelihood():
    def pooled(X, y):
        center = numpyro.sample("center", dist.Normal(1, 1))
        numpyro.sample("y", dist.Normal(X @ numpyro.sample("b", dist.Laplace(center, 0.2).expand([12])), 1), obs=y)

    found = regressor(pooled).fit(X, y).params_
    assert_mode(found["b"] - found["center"], score := (y - X @ found["b"]) @ X, 5, 5)
    assert score.sum() == pytest.approx(found["center"] - 1, abs=1e-4)

    def quantile(X, y):
        b = numpyro.sample("b", dist.Normal().expand([12]))
        numpyro.sample("y", dist.AsymmetricLaplaceQuantile(X @ b, 1.0, 0.8), obs=y)

    expected = QuantileRegressor(quantile=0.8, alpha=0, fit_intercept=False).fit(X, y).coef_
    np.testing.assert_allclose(regressor(quantile, method="mle").fit(X, y).params_["b"], expected, atol=1e-6)


def penalised(penalty):
    def program(X, y):
        b = numpyro.sample("b", dist.ImproperUniform(dist.constraints.real, (12,), ()))
        numpyro.factor("penalty", -10 * jnp.abs(penalty(b)).sum())
        numpyro.sample("y", dist.Normal(X @ b, 1), obs=y)

    return regressor(program)


@pytest.mark.long
def test_a_penalty_that_is_written_out_is_followed_or_named():
    expected = Lasso(10 / 40, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(X, y).coef_
    found = penalised(lambda b: b).fit(X, y).params_["b"]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_array_equal(found == 0, expected == 0)
    with pytest.warns(pgm.ConvergenceWarning, match="at a kink of the density in 'b'"):
        penalised(jnp.diff).fit(X, y)


@pytest.mark.long
def test_the_weights_of_a_network_rest_in_their_kinks():
    features, labels = X[:, :6], y > 0
    priors = {"weight_0": dist.Laplace(0, 0.7), "bias_0": dist.Normal(0, 1)}
    model = pgm.MLPClassifier((3,), activation="tanh", priors=priors, random_state=0).fit(features, labels)
    found = model.params_
    units = np.tanh(features @ found["weight_0"] + found["bias_0"])
    residual = labels - model.predict_proba(features)[:, 1]
    score = features.T @ (residual[:, None] * found["weight_1"].T * (1 - units**2))
    assert_mode(found["weight_0"], score, 1 / 0.7, 1 / 0.7, atol=1e-3)


@pytest.mark.long
def test_the_means_of_naive_bayes_are_shrunk_onto_the_location():
    labels = np.arange(40) % 2
    model = pgm.GaussianNB(priors={"mean": dist.Laplace(0.1, 0.25)}, fixed={"scale": 1}).fit(X, labels)
    gap = np.array([X[labels == k].mean(0) for k in (0, 1)]) - 0.1
    np.testing.assert_allclose(model.theta_, 0.1 + np.sign(gap) * np.maximum(abs(gap) - 4 / 20, 0), atol=1e-6)
    np.testing.assert_array_equal(model.theta_ == 0.1, abs(gap) < 4 / 20)
