"""Weights and exposure, wherever rows are set beside a fit."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import pgm
from pgm.io.arviz import _arviz
from tests.contract.cases import numeric_table
from tests.contract.cases_core import Line, numeric_response
from tests.contract.cases_graphical import EDGES, discrete_table

# Two groups of 40 rows with 10 and 30 events, as four rows.
X, Y, WEIGHT = pd.DataFrame({"x": [0, 0, 1, 1]}), np.array([0, 1, 0, 1]), np.array([30, 10, 10, 30])
ROWS = np.arange(4).repeat(WEIGHT)
# Leaving a row out of a group leaves 39, and the default prior is close to half an event and half a non-event.
EXACT = 2 * (30 * np.log(29.5 / 40) + 10 * np.log(9.5 / 40))


@pytest.fixture(scope="module")
def weighted():
    return pgm.LogisticRegression(method="mcmc", random_state=0).fit(X, Y, WEIGHT)


def elpd_of(container):
    found = _arviz().loo(container)
    return found.elpd_loo if hasattr(found, "elpd_loo") else found.elpd


@pytest.mark.arviz
def test_arviz_leaves_out_one_of_the_observations_that_a_row_stands_for(weighted):
    assert elpd_of(weighted.to_arviz(X, Y, sample_weight=WEIGHT)) == pytest.approx(-47.1, abs=0.2)
    with pytest.warns(pgm.InputWarning, match="were weighted, but each counts once"):
        weighted.to_arviz(X, Y, num_draws=5)
    with pytest.raises(pgm.InputError, match="must hold whole numbers"):
        weighted.to_arviz(X, Y, sample_weight=WEIGHT / 4)


@pytest.mark.arviz
def test_compare_takes_the_weights_and_warns_of_others(weighted, tmp_path):
    weighted.save(tmp_path / "model.npz")
    repeated = pgm.LogisticRegression(method="mcmc", random_state=0).fit(X.iloc[ROWS], Y[ROWS])
    models = {"weighted": pgm.load(tmp_path / "model.npz"), "repeated": repeated}
    table = pgm.compare(models, X[::-1], Y[::-1], sample_weight=WEIGHT[::-1])
    np.testing.assert_allclose(table["elpd_loo"], EXACT, atol=0.2)
    assert table.attrs["rows"] == 80 and not table["warning"].any()
    for weight, message in ((None, "each counts once"), (np.roll(WEIGHT, 1), "differs from the weights of the fit")):
        with pytest.warns(pgm.InputWarning, match=message):
            assert pgm.compare({"weighted": weighted}, X, Y, sample_weight=weight)["warning"].all()


@pytest.mark.arviz
def test_the_report_of_weighted_rows_is_that_of_repeated_ones(weighted, tmp_path):
    text = pgm.report(weighted, X, Y, tmp_path / "page.html", sample_weight=WEIGHT).read_text()
    assert "80 rows" in text and "Calibration" in text
    assert float(re.search(r"higher is better.*?(-\d+\.\d+)", text, re.DOTALL)[1]) == pytest.approx(EXACT, abs=0.2)


@pytest.mark.arviz
def test_a_row_that_weighs_less_than_one_is_left_out_whole():
    frame, weight = pd.DataFrame({"a": list("xxyy")}), np.array([0.5, 6.5, 0.25, 4])
    network = pgm.BayesianNetwork(states={"a": ["x", "y"]}, method="mcmc", random_state=0).fit(frame, None, weight)
    removed = np.minimum(weight, 1)
    exact = weight @ np.log((np.array([8, 8, 5.25, 5.25]) - removed) / (13.25 - removed))
    assert pgm.compare({"a": network}, frame, sample_weight=weight).loc["a", "elpd_loo"] == pytest.approx(
        exact, abs=0.1
    )


POSTERIOR = {"method": pgm.MCMC(60, num_chains=2), "random_state": 0}
LONG = pytest.mark.long


def unlabelled(n_rows):
    return numeric_table(n_rows)[0][["length"]], None


def counts(n_rows):
    table = numeric_table(n_rows)[0]
    return table[["length", "mass"]], table["visits"]


@pytest.mark.arviz
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning", "ignore:Model .*(Pareto k|did not converge)")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (pgm.GaussianNB(**POSTERIOR), numeric_table),
        (pgm.NaiveBayes(families={"visits": "poisson"}, **POSTERIOR), numeric_table),
        (pgm.GaussianDiscriminant(**POSTERIOR), numeric_table),
        (pgm.LinearRegression(**POSTERIOR), numeric_response),
        (pgm.BayesianNetwork(EDGES, **POSTERIOR), lambda n_rows: discrete_table(n_rows, gaps=False)),
        pytest.param(pgm.PoissonRegression(**POSTERIOR), counts, marks=LONG),
        pytest.param(pgm.GaussianMixture(2, **POSTERIOR), unlabelled, marks=LONG),
        pytest.param(pgm.HiddenMarkovModel(2, **POSTERIOR), unlabelled, marks=LONG),
        pytest.param(pgm.MarkovRandomField(EDGES, **POSTERIOR), discrete_table, marks=LONG),
        pytest.param(pgm.MLPClassifier(2, **POSTERIOR), numeric_table, marks=LONG),
        pytest.param(pgm.CustomRegressor(Line(10.0), **POSTERIOR), numeric_response, marks=LONG),
    ],
    ids=lambda own: type(own).__name__ if hasattr(own, "fit") else "",
)
def test_given_the_draws_weights_give_the_leave_one_out_of_repeated_rows(model, data, monkeypatch):
    table, y = data(60)
    is_chain = isinstance(model, pgm.HiddenMarkovModel)
    weight = np.random.default_rng(0).permutation(np.resize([0, 3, 1, 2, 1, 1], 6 if is_chain else 60))
    units = np.arange(len(weight)).repeat(weight)
    if is_chain:
        table = [table[10 * i : 10 * i + 10] for i in range(6)]
        repeated = [table[i] for i in units], None
    else:
        repeated = table.iloc[units], None if y is None else np.asarray(y)[units]
    model.fit(table, y, sample_weight=weight)
    found = (
        model.to_arviz(table, y, sample_weight=weight),
        pgm.compare({"model": model}, table, y, sample_weight=weight),
    )
    monkeypatch.setattr("pgm.workflow.comparison.is_training_data", lambda fit, data: True)
    for name, expected in model.to_arviz(*repeated).log_likelihood.items():
        np.testing.assert_allclose(found[0].log_likelihood[name], expected, rtol=1e-9)
    columns = ["elpd_loo", "se", "p_loo"]  # the length of the smoothed tails follows a sample of the rows
    np.testing.assert_allclose(found[1][columns], pgm.compare({"model": model}, *repeated)[columns], rtol=0.02)


YEARS = pd.DataFrame({"years": [1, 2, 3, 4] * 4, "x": [0, 1, 1, 0, 1, 0, 0, 1] * 2})
CLAIMS = YEARS["years"] * (2 + 2 * YEARS["x"])


def test_an_exposure_column_travels_through_scikit_learn():
    model = pgm.PoissonRegression(exposure="years", method="mle")
    np.testing.assert_allclose(cross_val_predict(model, YEARS, CLAIMS, cv=KFold(2)), CLAIMS)
    errors = cross_val_score(model, YEARS, CLAIMS, cv=KFold(2), scoring="neg_mean_poisson_deviance")
    np.testing.assert_allclose(errors, 0, atol=1e-9)
    by_position = model.set_params(exposure=0).fit(YEARS.to_numpy(), CLAIMS)
    np.testing.assert_allclose(by_position.predict(YEARS.to_numpy()), CLAIMS)


def test_a_fit_remembers_the_column_that_it_was_told_of(tmp_path):
    pgm.PoissonRegression(method="mle").fit(YEARS, CLAIMS, exposure="years").save(tmp_path / "model.npz")
    model = pgm.load(tmp_path / "model.npz").partial_fit(YEARS, CLAIMS)
    assert model.coef_names_.tolist() == ["x"] and model.score(YEARS, CLAIMS) == pytest.approx(1)
    np.testing.assert_allclose(model.predict(YEARS.iloc[1]), [8])
    np.testing.assert_allclose(model.predict(YEARS[["x"]], exposure=1), 2 + 2 * YEARS["x"])
    with pytest.raises(pgm.InputError, match="lacks the column 'years', which holds the exposure"):
        model.predict(YEARS[["x"]])


def test_a_prediction_that_lost_its_exposure_gets_a_warning():
    with pytest.warns(pgm.InputWarning, match="fitted with exposure and is given none"):
        cross_val_predict(pgm.PoissonRegression(), YEARS[["x"]], CLAIMS, cv=2, params={"exposure": YEARS["years"]})


def test_no_exposure_allows_only_no_count():
    model = pgm.PoissonRegression(method="mle").fit(X, [2, 0, 4, 4], exposure=[1, 0, 1, 1])
    assert model.coef_ == pytest.approx(np.log(2))
    np.testing.assert_allclose(model.predict(X, exposure=[1, 0, 1, 1]), [2, 0, 4, 4])
    assert model.score(X, [2, 0, 4, 4], exposure=[1, 0, 1, 1]) == pytest.approx(1)
    with pytest.raises(pgm.InputError, match="exposure is 0 in row 1, where the count is 3"):
        model.fit(X, [2, 3, 4, 4], exposure=[1, 0, 1, 1])


def test_a_rate_with_its_exposure_as_the_weight_is_scikit_learns_fit():
    years, events = np.array([3, 7, 1.5, 6]), np.array([2, 5, 4, 9])
    theirs = PoissonRegressor(alpha=0, tol=1e-12).fit(X, events / years, years)
    ours = pgm.PoissonRegression(method="mle").fit(X, events / years, years)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)
    for weight in (years, None):
        assert ours.score(X, events / years, weight) == pytest.approx(theirs.score(X, events / years, weight))
    with pytest.raises(pgm.InputError, match="y is 1.5 in row 0, but must be a count"):
        ours.fit(X, [1.5, 1, 1, 1], np.ones(4))
