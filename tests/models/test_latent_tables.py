"""Standard errors, coefficients, goodness of fit and selection, for mixtures and hidden Markov models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_hess3

import pgm
from tests.models.latent_checks import reference_table
from tests.models.test_best_optimum import federal_funds, published

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(np.repeat([0, 2.5], [150, 100]), np.repeat([1, 0.7], [150, 100]))


def errors(log_density, at):
    return np.sqrt(np.diag(np.linalg.inv(-approx_hess3(np.asarray(at, float), log_density))))


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (1, 1e8)])
def test_errors_are_those_of_the_curvature_of_the_likelihood(unit, origin):
    model = pgm.Mixture(2, method="mle", random_state=0).fit(NUMBERS[:, None] * unit + origin)
    table, at = model.summary(), model.params_

    def log_likelihood(own):
        return special.logsumexp(stats.norm.logpdf(NUMBERS[:, None], own[3:], own[1:3]), 1, [own[0], 1 - own[0]]).sum()

    at = [at["weights"][0], *at["scale"][:, 0] / unit, *(at["mean"][:, 0] - origin) / unit]
    assert_allclose(table.se[1:] / [1, *[unit] * 4], errors(log_likelihood, at), 5e-3)
    assert model.log_likelihood_ == pytest.approx(log_likelihood(np.array(at)) - 250 * np.log(unit))
    assert not table.boundary.any() and (table.low < table.estimate).all()


def test_one_correlated_component_has_the_errors_of_the_textbook():
    rng = np.random.default_rng(1)
    X = rng.multivariate_normal([0, 5], [[1, 0.6], [0.6, 2]], 200)
    table, (a, b, _, c) = pgm.GaussianMixture(method="mle").fit(X).summary(), np.cov(X.T, ddof=0).ravel()
    assert_allclose(table.se, np.sqrt([2 * a * a, a * c + b * b, 2 * c * c, a, c]) / 200**0.5, 1e-3, 1e-12)


def test_under_map_the_prior_counts():
    model = pgm.Mixture(1, families="poisson").fit([[0], [3], [3]])
    assert model.summary().se.iloc[-1] == pytest.approx(model.params_["poisson_rate"].item() / 7**0.5, 1e-3)


def test_a_probability_at_its_boundary_says_so_and_the_table_has_the_published_fit():
    model, X, _ = published("carcinoma_3")
    table = model.set_params(method="mle", random_state=0).fit(X).summary()
    assert list(table.boundary) == list(np.minimum(table.estimate, 1 - table.estimate) < 1e-6)
    assert table.boundary.any() and list(table.se.isna()) == list(table.boundary)
    fit = model.goodness_of_fit(X)  # Agresti 2002, table 13.2
    assert (fit.g2.iloc[0].round(1), fit.df.iloc[0], len(fit)) == (15.3, 104, 22)


def test_one_class_has_the_test_of_independence():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.choice(list("xyz"), 200), "b": rng.random(200) < 0.4})
    found = pgm.Mixture(1, method="mle").fit(X).goodness_of_fit(X)
    g2, pearson = (stats.chi2_contingency(pd.crosstab(X.a, X.b), lambda_=own) for own in (0, 1))
    assert_allclose(found.iloc[0], [g2.statistic, 2, pearson.statistic / 2, g2.pvalue])
    assert_allclose(found.iloc[1, :3], found.iloc[0, :3])
    with pytest.raises(pgm.InputError, match="7 parameters.*at most 5"):
        pgm.Mixture(2, method="mle").fit(X)


@pytest.mark.long
def test_the_coefficients_of_a_covariate_are_those_of_polca():
    model, X, _ = published("cheating")
    table = model.set_params(method="mle", random_state=0).fit(X).coefficients()
    assert table.index.tolist() == [(1, "membership", "intercept"), (1, "membership", "GPA")]
    assert_allclose(abs(table.estimate), [0.1134, 0.8425], atol=1e-3)  # Linzer and Lewis 2011
    assert model.aic(X) == pytest.approx(2 * 10 + 2 * 429.6384, abs=0.01)


@pytest.mark.long
def test_a_switching_autoregression_has_the_errors_of_statsmodels():
    rate = federal_funds()
    model = pgm.HiddenMarkovModel(2, lags=1, tied=["scale"], stationary=True, method="mle", random_state=0).fit(rate)
    peer = sm.tsa.MarkovRegression(rate[1:].to_numpy(), 2, exog=rate[:-1].to_numpy()).fit()
    table = model.coefficients().sort_values("estimate")
    order = np.argsort(peer.params[2:6])
    assert_allclose(table[["estimate", "se"]].T, [peer.params[2:6][order], peer.bse[2:6][order]], 5e-3)
    assert_allclose(np.sort(model.summary().se[["transition[0, 0]", "transition[1, 1]"]]), np.sort(peer.bse[:2]), 5e-3)


def test_repeated_patterns_give_the_fit_of_their_counts():
    rng = np.random.default_rng(1)
    X = (
        pd.DataFrame(rng.random((400, 4)) < np.repeat([[0.2], [0.8]], 200, 0))
        .astype("boolean")
        .mask(rng.random((400, 4)) < 0.1)
    )
    counts = X.value_counts(dropna=False).reset_index()
    model = pgm.Mixture(2, method="mle", random_state=0)
    expected = model.fit(counts[list(X)].astype("boolean"), sample_weight=counts["count"]).summary()
    assert_allclose(model.fit(X).summary().iloc[:, :2], expected.iloc[:, :2], 1e-3)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


@pytest.mark.long
def test_select_finds_the_best_model_of_old_faithful(tmp_path):
    X, kinds = reference_table("classic/faithful.csv"), ["full", "tied", "diag"]
    table = pgm.select(
        pgm.GaussianMixture(method="mle", random_state=0), X, n_components=range(1, 5), covariance_type=kinds
    )
    best = table.loc[table.bic.idxmin()]
    assert (best.n_components, best.covariance_type, best.n_parameters) == (3, "tied", 11)
    assert best.bic == pytest.approx(2314.296, abs=0.02) and best.aic == pytest.approx(best.model.aic(X))
    probs = best.model.predict_proba(X)
    assert best.icl - best.bic == pytest.approx(2 * stats.entropy(probs.T).sum())
    assert best.smallest_share == pytest.approx(probs.mean(0).min())
    assert "<h2>Selection" in pgm.report(best.model, X, path=tmp_path / "r.html", selection=table).read_text()


def test_a_fit_that_fails_is_a_row_with_its_reason():
    table = pgm.select(pgm.Mixture(random_state=0), NUMBERS[:9, None], n_components=[1, 10])
    assert table.converged.tolist() == [True, False] and "more components (10) than rows" in table.reason[1]
    with pytest.raises(pgm.InputError, match="n_component"):
        pgm.select(pgm.Mixture(), NUMBERS[:, None], n_component=[1])


@pytest.mark.arviz
@pytest.mark.long
def test_posteriors_are_selected_by_leave_one_out():
    table = pgm.select(pgm.HiddenMarkovModel(method="mcmc", random_state=0), NUMBERS, n_states=[1, 2])
    expected = pgm.compare(dict(enumerate(table.model)), NUMBERS).elpd_loo.sort_index()
    assert_allclose(table.elpd_loo, expected)
    assert table.elpd_loo.idxmax() == 1 and table.bic.isna().all()


@pytest.mark.long
@pytest.mark.parametrize("name", ["carcinoma_3", "gss82", "cheating", "speed", "speed_covariate"])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_the_reference_posteriors_converge_or_say_which_groups_are_alike(name):
    model, X, _ = published(name)
    found = model.set_params(method="mcmc", random_state=0).fit(X).diagnostics_
    assert found["r_hat"] <= 1.01 or "cannot be told apart" in " ".join(found["problems"]), found["problems"]


@pytest.mark.long
@pytest.mark.parametrize(
    "model",
    [
        pgm.Mixture(2, predictors="x", random_state=0),
        pgm.HiddenMarkovModel(2, lags=1, random_state=0),
        pgm.BayesianNetwork([("a", "y"), ("b", "y"), ("x", "y")], states={"a": 2, "b": 3}),
    ],
    ids=["mixture", "lags", "network"],
)
def test_the_priors_of_a_fit_give_that_fit_again(model):
    rng, rows = np.random.default_rng(0), np.arange(60)
    frame = pd.DataFrame({"x": rng.normal(3, 1, 60), "y": rng.normal(8 * (rows // 15 % 2))})
    frame = frame.assign(a=rows % 2, b=rows % 3) if isinstance(model, pgm.BayesianNetwork) else frame
    first = model.fit(frame).summary().estimate
    assert_allclose(model.set_params(priors=model.priors_).fit(frame).summary().estimate, first, 1e-3, 1e-3)


def answers():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.random((400, 4)) < rng.choice([0.2, 0.8], (400, 1)), columns=[*"abcd"], dtype="boolean")


def test_columns_that_no_row_shows_together_have_no_measure_of_fit():
    rows = answers()
    rows.loc[:199, "a"] = rows.loc[200:, "b"] = pd.NA
    table = pgm.Mixture(1, random_state=0).fit(rows).goodness_of_fit(rows)
    assert table.index[table.g2.isna()].tolist() == ["all columns", "a, b"]


def test_fixed_shares_cost_no_degree_of_freedom():
    model = pgm.Mixture(2, method=pgm.MLE(n_init=2), fixed={"weights": [0.5, 0.5]}, random_state=0).fit(answers())
    assert model.goodness_of_fit(answers()).df.iloc[0] == 2**4 - 1 - 2 * 4


def test_the_criteria_of_a_frequency_table_are_those_of_its_rows():
    counts = (table := answers().value_counts().reset_index()).pop("count")
    model = pgm.Mixture(2, method=pgm.MLE(n_init=2), random_state=0).fit(table, sample_weight=counts)
    chain = pgm.HiddenMarkovModel(2, method=pgm.MLE(n_init=1), random_state=0).fit(steps := NUMBERS[:, None])
    for name in ("aic", "bic"):
        assert_allclose(getattr(model, name)(table, sample_weight=counts), getattr(model, name)(answers()))
        twice = getattr(chain, name)(np.vstack([steps, steps]), lengths=[250, 250])
        assert_allclose(getattr(chain, name)(steps, sample_weight=[2]), twice)


def test_select_warns_of_likelihoods_of_different_things():
    model = pgm.Mixture(1, method="mle")
    with pytest.warns(pgm.InputWarning, match="rows 0 and 1 cannot be compared.*mass"):
        pgm.select(model, np.arange(50)[:, None] % 3, families=["poisson", "gaussian"])
