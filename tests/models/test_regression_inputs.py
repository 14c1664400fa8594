"""Odd columns, responses and fixed sites, across the models of y given X."""

import decimal

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest

import pgm

x = np.random.default_rng(0).normal(size=(40, 1))
u = np.arange(40) % 2
y = x[:, 0] + 2 * u + np.sin(np.arange(40))
FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def test_indicators_of_every_level_are_not_collinear_beside_a_fixed_intercept():
    model = pgm.LinearRegression(method="mle", fixed={"intercept": -1}).fit(np.column_stack([1 - u, u]), y)
    np.testing.assert_allclose(model.coef_, [y[::2].mean() + 1, y[1::2].mean() + 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "response", "message"),
    [(pgm.LogisticRegression, u | (x[:, 0] > 0), "separated by 0"), (pgm.PoissonRegression, 1 - u, "Every count is 0")],
)
def test_a_fixed_intercept_does_not_hide_that_no_estimate_exists(kind, response, message):
    with pytest.raises(pgm.InputError, match=message):
        kind(method="mle", fixed={"intercept": 1}).fit(u[:, None], response)


@pytest.mark.parametrize("model", [pgm.LogisticRegression(), pgm.MLPClassifier(2, random_state=0)], ids=["lr", "mlp"])
def test_a_column_that_only_rounding_varies_is_constant(model):
    X = np.hstack([x, (x + 0.3) - x])
    assert np.ptp(X[:, 1]) > 0
    with pytest.warns(pgm.InputWarning, match="Column 1 is constant"):
        model.fit(X, y > 1)
    np.testing.assert_array_equal(model.predict_proba(X + np.array([0, 1e-6])), model.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_feature_that_was_left_out_has_no_ratio(n_classes):
    with pytest.warns(pgm.InputWarning, match="Collinear"):
        model = pgm.LogisticRegression(method="mle").fit(np.hstack([x, 2 * x]), np.arange(40) % n_classes)
    assert model.odds_ratios()["odds_ratio"].isna().tolist() == [False, True] * (n_classes - 1)


def test_flat_priors_on_too_few_rows_say_that_sigma_has_no_posterior():
    priors = {"coef": FLAT, "intercept": FLAT, "sigma": dist.ImproperUniform(dist.constraints.positive, (), ())}
    model = pgm.LinearRegression(method="mcmc", priors=priors, random_state=0)
    # The marginal density falls as sigma ** (coefficients - rows), so it has an integral from 4 rows on.
    with pytest.warns(pgm.ConvergenceWarning, match="no upper end"):
        model.fit(x[:3], y[:3])
    assert model.fit(x[:4], y[:4]).converged_


def test_decimals_and_numpy_booleans_in_lists_are_numbers():
    model = pgm.LinearRegression(method="mle").fit(x, [*map(decimal.Decimal, y)], [*(u == 1)])
    np.testing.assert_allclose([*model.coef_, model.intercept_], np.polyfit(x[1::2, 0], y[1::2], 1))


@pytest.mark.parametrize(
    ("X", "response", "message"),
    [
        (x[:2], [np.timedelta64(1, "D"), np.timedelta64(3, "h")], "in row 0, but must be a finite number"),
        (x[:2], [1, 10**400], "in row 1, but must be a finite number"),
        ([[1], [10**400]], [1, 2], "in row 1, but must be finite"),
        (x, y * 1e-160, "y are too small"),
        (pl.DataFrame({"a": [{"b": 1}, {"b": 2}]}), [1, 2], "Column 'a' cannot be read"),
        (pl.LazyFrame({"a": [1, 2]}), [1, 2], r"X.collect\(\)"),
    ],
    ids=["durations", "huge y", "huge X", "tiny y", "struct", "lazy"],
)
def test_what_float64_cannot_stand_for_is_refused(X, response, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.LinearRegression().fit(X, response)


@pytest.mark.parametrize("labels", [[5, 2**63 + 1], [("a", 1), ("b", 0)]], ids=["beyond int64", "tuples"])
def test_rare_labels_come_back_as_they_were(labels):
    model = pgm.LogisticRegression().fit(u[:, None], pd.Series(labels * 20))
    assert model.predict([[0], [1]]).tolist() == labels


def test_a_reversed_response_warns():
    with pytest.warns(pgm.InputWarning, match="index of X in another order"):
        pgm.LinearRegression().fit(pd.DataFrame(x), pd.Series(y).iloc[::-1])


def test_a_belief_about_a_level_of_a_boolean_takes_no_per():
    model = pgm.LinearRegression(beliefs=[pgm.Slope("on", 1, 3, per=5, level=True)])
    with pytest.raises(pgm.InputError, match="level=True alone"):
        model.fit(pd.DataFrame({"on": u == 1}), y)


@pytest.mark.parametrize("model", [pgm.LinearRegression(), pgm.DecisionTreeRegressor(max_depth=1)], ids=["lr", "tree"])
def test_a_score_reads_its_response_and_weights_as_fit_does(model):
    errors = (y - model.fit(x, y).predict(x))[1::2]
    np.testing.assert_allclose(model.score(x, np.where(u, y, np.nan), u), 1 - (errors**2).mean() / y[1::2].var())
    for arguments, message in (((y[1:],), "y has 39"), ((y, u - 0.1), "cannot be negative")):
        with pytest.raises(pgm.InputError, match=message):
            model.score(x, *arguments)
