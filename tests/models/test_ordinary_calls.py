"""Calls that any user of scikit-learn or R would try."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pgm
from tests.contract.cases_core import Line
from tests.support import assert_moments

NO_COLUMNS, TEN_OF_FORTY = pd.DataFrame(index=range(40)), np.repeat([1, 0], [10, 30])


@pytest.mark.parametrize(
    ("kind", "intercept"),
    [(pgm.LogisticRegression, -np.log(3)), (pgm.PoissonRegression, -np.log(4)), (pgm.LinearRegression, 0.25)],
)
def test_a_regression_may_have_only_an_intercept(kind, intercept, tmp_path):
    kind(method="mle").fit(NO_COLUMNS, TEN_OF_FORTY).save(tmp_path / "model.npz")
    model = pgm.load(tmp_path / "model.npz")
    assert model.summary().loc["intercept", "estimate"] == pytest.approx(intercept)
    predict = model.predict_proba if kind is pgm.LogisticRegression else model.predict
    np.testing.assert_allclose(predict(pd.DataFrame({"unused": [1]})).ravel()[-1], 0.25)
    one_level = NO_COLUMNS.assign(site="north")
    assert kind(method="mle").partial_fit(one_level, TEN_OF_FORTY).intercept_ == pytest.approx(intercept)
    with pytest.raises(pgm.InputError, match="nothing to estimate"):
        kind(fit_intercept=False).fit(NO_COLUMNS, TEN_OF_FORTY)


@pytest.mark.parametrize(
    "model",
    [pgm.NaiveBayes(), pgm.DecisionTreeClassifier(), pgm.SupportVectorClassifier(), pgm.MLPClassifier()],
    ids=repr,
)
def test_other_models_need_a_column(model):
    with pytest.raises(pgm.InputError, match="X is empty.*Only a regression can do without"):
        model.fit(NO_COLUMNS, TEN_OF_FORTY)


def test_a_series_is_one_column():
    values = pd.Series([0.0, 1, 2, 10, 11, 12], name="depth")
    for X in (values, values.rename(None)):
        mixture = pgm.GaussianMixture(2, method="mle", random_state=0).fit(X)
        np.testing.assert_allclose(np.sort(mixture.means_.ravel()), [1, 11])
        assert mixture.predict(X).shape == (6,)
    line = pgm.LinearRegression(method="mle").fit(values, [1, 0, 5, 21, 20, 25])
    np.testing.assert_allclose(line.predict(values.to_frame().iloc[2]), line.predict(values)[[2]])
    with pytest.raises(pgm.InputError, match="lacks the training column 'depth'"):
        line.predict(values.rename("width"))


DAYS, NOISE = np.array([0, 0, 10, 10]), np.array([-1, 1, -1, 1])
SPANS = pd.Series(pd.to_timedelta(DAYS, "D"))
TIMES = {
    "date": (pd.Timestamp("1970-01-06") + SPANS, "t[days since 1970-01-01]"),
    "python date": ((pd.Timestamp("1970-01-06") + SPANS).dt.date, "t[days since 1970-01-01]"),
    "instant": (pd.Timestamp("1970-01-06 09:00", tz="Asia/Tokyo") + SPANS, "t[days since 1970-01-01 UTC]"),
    "duration": ((pd.Timedelta(days=5) + SPANS).dt.as_unit("ms"), "t[days]"),
}


@pytest.mark.parametrize(("column", "term"), TIMES.values(), ids=TIMES)
def test_dates_and_durations_are_days(column, term, tmp_path):
    X = pd.DataFrame({"t": column})
    pgm.LinearRegression(method="mle").fit(X, 2 * DAYS + NOISE).save(tmp_path / "model.npz")
    model = pgm.load(tmp_path / "model.npz")
    assert model.coef_names_.tolist() == [term]
    assert (model.coef_[0], model.intercept_) == pytest.approx((2, -10))
    np.testing.assert_allclose(model.predict(pd.read_csv(io.StringIO(X.to_csv()))), 2 * DAYS, atol=1e-9)
    np.testing.assert_allclose(model.predict(X.iloc[3]), [20])
    counts = pgm.PoissonRegression(method="mle").fit(X, [1, 1, 3, 3])
    assert counts.rate_ratios(per={"t": 10}).loc[term, "rate_ratio"] == pytest.approx(3)
    for other in ([20240131], ["soon"], TIMES["date" if "UTC" in term else "instant"][0]):
        with pytest.raises(pgm.InputError, match="Column 't' holds .* in row 0, but must hold d"):
            model.predict(pd.DataFrame({"t": other}))


def test_a_tree_splits_on_a_date_and_shows_it():
    X = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-01-11", "2024-01-31", None])})
    assert "day <= 2024-01-21" in pgm.DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).export_text()
    with pytest.raises(pgm.InputError, match="'day' holds dates"):
        pgm.GaussianNB().fit(X, [0, 0, 1, 1])


def test_one_setting_of_a_method_or_model_can_be_set():
    assert pgm.LogisticRegression().set_params(method__max_iter=50).method == pgm.MAP(max_iter=50)
    chain = pgm.HiddenMarkovModel(2).set_params(method__num_chains=2, method="mcmc", method__num_samples=9)
    assert chain.method == pgm.MCMC(num_samples=9, num_chains=2)
    assert pgm.CustomRegressor(Line()).set_params(model__noise=3.0).model.noise == 3
    search = GridSearchCV(make_pipeline(pgm.GaussianNB()), {"gaussiannb__method__tol": [0.5]}, cv=2)
    assert search.fit(np.arange(8)[:, None], [0, 1] * 4).best_estimator_[0].method == pgm.MAP(tol=0.5)
    for model, name, message in (
        (pgm.GaussianNB(), "method__num_samples", "Unknown setting of MAP: 'num_samples'.*'max_iter'"),
        (pgm.GaussianNB(), "priors__mean", "Pass the whole of priors"),
        (pgm.AdaBoostClassifier(), "estimator__max_depth", "Pass the whole of estimator"),
    ):
        with pytest.raises(pgm.InputError, match=message):
            model.set_params(**{name: 2})


@pytest.mark.parametrize(
    "model",
    [
        pgm.LogisticRegression(),
        pgm.LinearRegression(),
        pgm.SupportVectorClassifier(kernel="linear"),
        pgm.DecisionTreeClassifier(),
    ],
    ids=repr,
)
def test_feature_selection_keeps_the_text_column_that_matters(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"idle": rng.choice(list("abcd"), 90), "noise": rng.normal(size=90), "site": list("pqr") * 30})
    X = X.astype({"idle": "category", "site": "category"})  # RFE itself refuses other text
    y = (X["site"] == "r").astype(int) ^ (np.arange(90) < 3)
    assert RFE(model, n_features_to_select=1).fit(X, y).get_feature_names_out().tolist() == ["site"]
    assert SelectFromModel(model, max_features=1).fit(X, y).get_feature_names_out().tolist() == ["site"]


def test_a_classifier_draws_labels_with_their_probabilities():
    X, y = np.repeat([[0], [1]], 4, 0), list("nnnynyyy")
    labels = pgm.LogisticRegression(method="mle").fit(X, y).sample_y([[0], [1]], 4000, random_state=0)
    assert labels.shape == (4000, 2) and set(labels.ravel()) == {"n", "y"}
    assert_moments((labels == "y").astype(float)[None], [0.25, 0.75], [3**0.5 / 4] * 2)


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_a_discriminant_of_constant_columns_gives_the_prior(method, covariance_type, tmp_path):
    model = pgm.GaussianDiscriminant(covariance_type=covariance_type, method=method, random_state=0)
    with pytest.warns(pgm.InputWarning, match="constant"):
        model.fit([[7]] * 8, [0] * 5 + [1] * 3).save(tmp_path / "model.npz")
    found = pgm.load(tmp_path / "model.npz").predict_proba([[7], [1000]])[:, 1]
    np.testing.assert_allclose(found, 3 / 8 if method == "mle" else 4 / 10)
