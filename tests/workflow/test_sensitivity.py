"""Power-scaling against ArviZ, against refits under scaled priors, and on beliefs planted against the data."""

import html
import warnings

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pgm
from tests.contract.cases import mixed_table, numeric_table
from tests.contract.suite import CASES, fitted


def two_groups(n_rows):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    return pd.DataFrame(rng.normal(size=(n_rows, 2)) + y[:, None], columns=["a", "b"]), y


@pytest.mark.arviz
def test_it_agrees_with_arviz_on_the_exported_log_prior():
    with warnings.catch_warnings(action="ignore"):
        import arviz
    X, y = two_groups(20)
    model = pgm.GaussianNB(beliefs=[pgm.Between("a", 2, 4, given=0)], method="mcmc", random_state=0).fit(X, y)
    table, data = pgm.sensitivity(model, X, y), model.to_arviz(X, y)
    assert_allclose(data["log_prior"]["class_prob"], 0, atol=1e-12)  # Dirichlet(1, 1)
    for part in ("prior", "likelihood"):
        found = arviz.psens(data, component=part) if hasattr(arviz, "psens") else arviz.psense(data, group=part)
        assert_allclose(table.filter(like="mean[", axis=0)[part], np.ravel(found["mean"]), rtol=0.1, atol=0.004)


def test_it_agrees_with_the_posteriors_under_a_scaled_prior():
    """Those of a normal mean are normal, so their distance is an integral."""
    y, grid = np.random.default_rng(0).normal(3, 1, 12), np.linspace(-3.9, 3.9, 4001)
    model = pgm.LinearRegression(
        priors={"intercept": dist.Normal(0, 1)}, fixed={"sigma": 1.0}, method=pgm.MCMC(5000), random_state=0
    ).fit(X := pd.DataFrame(index=range(12)), y)

    def distance(power, sign):
        steps = sign * grid / np.sqrt(13) + y.sum() / 13
        p, q = (stats.norm.cdf(sign * (steps - y.sum() / (12 + own)) * np.sqrt(12 + own)) for own in (1, power))
        return np.sqrt(
            (special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)).sum() / np.log(2) / (p + q).sum()
        )

    expected = sum(max(distance(power, 1), distance(power, -1)) for power in (1.01, 1 / 1.01)) / (2 * np.log2(1.01))
    row = pgm.sensitivity(model, X, y).loc["intercept"]
    assert row["prior"] == pytest.approx(expected, rel=0.1)
    assert row[["diagnosis", "source"]].tolist() == ["prior-data conflict", "the prior of intercept"]


@pytest.mark.parametrize(
    ("kind", "belief", "parameter"),
    [
        (pgm.GaussianNB, pgm.Between("b", 4, 5, given=1), "mean[1, b]"),
        (pgm.GaussianNB, pgm.Prevalence({0: 0.95, 1: 0.05}, strength=50), "class_prob[1]"),
        (pgm.LogisticRegression, pgm.OddsRatio("a", 0.4, 0.8), "coef[a]"),
    ],
)
def test_a_belief_against_the_data_is_named_here_and_in_the_report(kind, belief, parameter, tmp_path):
    X, y = two_groups(200)
    model = kind(beliefs=[belief], method="mcmc", random_state=0).fit(X, y)
    row = pgm.sensitivity(model, X, y).loc[parameter]
    assert row[["diagnosis", "source"]].tolist() == ["prior-data conflict", str(belief)]
    assert f"The data pull against {belief}" in html.unescape(pgm.report(model, X, y, tmp_path / "r.html").read_text())


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.GaussianDiscriminant, pgm.LogisticRegression])
def test_default_priors_pass_on_a_large_table(kind):
    X, y = two_groups(3000)
    table = pgm.sensitivity(model := kind(method="mcmc", random_state=0).fit(X, y), X, y)
    assert table.index.equals(model.summary().index)
    assert set(table["diagnosis"]) == {"ok"} and table["likelihood"].min() > 0.05


def test_a_weight_is_a_repeated_row():
    (X, y), weight = mixed_table(), np.arange(60) % 3 + (np.arange(60) % 2) + 1
    model, rows = pgm.NaiveBayes(method="mcmc", random_state=0), np.arange(60).repeat(weight)
    weighted = pgm.sensitivity(model.fit(X, y, weight), X, y, sample_weight=weight)
    with pytest.raises(pgm.InputError, match="any sample_weight that they had"):
        pgm.sensitivity(model, X, y)
    pd.testing.assert_frame_equal(weighted, pgm.sensitivity(model.fit(X.iloc[rows], y[rows]), X.iloc[rows], y[rows]))


class Levels(pgm.Model):
    def program(self, X, y=None):
        center = numpyro.sample("center", dist.Normal(0, 50))
        level = numpyro.sample("level", dist.Normal(center, 1).expand([2]))
        numpyro.sample("y", dist.Normal(level[X[:, 0].astype(int)], 1), obs=y)


@pytest.mark.long
def test_only_the_top_priors_of_a_hierarchy_are_scaled():
    X, y = two_groups(40)
    model = pgm.CustomEstimator(Levels(), method="mcmc", random_state=0).fit(y[:, None], X["a"])
    table = pgm.sensitivity(model, y[:, None], X["a"])
    assert table["prior"].max() < 0.005 and table.loc["level[0]", "likelihood"] > 0.05


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize(
    "name",
    [
        "GaussianMixture-map",
        "HiddenMarkovModel-poisson",
        "BayesianNetwork-map",
        "MarkovRandomField-map",
        "Regression-map",
    ],
)
def test_each_kind_of_model_has_a_row_for_each_parameter(name):
    model = (
        CASES[name].make().set_params(method=pgm.MCMC(200, 200, 2), random_state=0).fit(*(data := CASES[name].data()))
    )
    table = pgm.sensitivity(model, *data)
    assert table.index.equals(model.summary().index)
    assert table["prior"].min() >= 0 and 0.02 < table["likelihood"].median() < 1


def test_what_has_no_answer_is_refused():
    X, y = numeric_table()
    posterior = pgm.GaussianNB(method="mcmc").fit(X, y)
    for model, rows, message in (
        (pgm.GaussianNB().fit(X, y), 60, "needs a posterior"),
        (fitted(CASES["DecisionTreeClassifier"])[0], 60, "DecisionTreeClassifier has none"),
        (posterior, 50, "needs the training rows"),
        (pgm.GaussianNB(method=pgm.MCMC(10)).fit(X, y), 60, "at least 100 draws"),
    ):
        with pytest.raises(pgm.InputError, match=message):
            pgm.sensitivity(model, X[:rows], y[:rows])


def test_a_belief_about_column_0_is_not_blamed_for_class_0():
    X, y = np.random.default_rng(0).normal(size=(12, 2)), [0, 1] * 6
    stated = {"beliefs": [pgm.Between(0, -2, 2, given=1)], "priors": {"class_prob": dist.Dirichlet(np.r_[90.0, 10])}}
    model = pgm.GaussianNB(**stated, method="mcmc", random_state=0).fit(X, y)
    assert pgm.sensitivity(model, X, y).source["class_prob[0]"] == "the prior of class_prob"


@pytest.mark.long
def test_a_belief_about_a_slope_is_not_blamed_for_the_same_column_in_another_formula():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": (x := rng.normal(size=200)), "y": rng.normal(2 * x, np.exp(x / 2))})
    stated = {"beliefs": [pgm.Slope("x", 0, 4)], "priors": {"sigma_coef": dist.Normal(0, 0.03)}}
    model = pgm.Regression("y ~ x", auxiliary={"sigma": "~ x"}, **stated, method="mcmc", random_state=0).fit(rows)
    assert pgm.sensitivity(model, rows).source["sigma_coef[x]"] == "the prior of sigma_coef"
