"""Logistic regression against peers, published posteriors and its own program."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
import sklearn.linear_model
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as some
from numpyro.distributions import constraints
from scipy import special
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import pgm
from tests.contract.cases import mixed_table, numeric_table
from tests.support import assert_moments, assert_same_posterior, penguins, posteriordb, table

FLAT = dict.fromkeys(("intercept", "coef"), dist.ImproperUniform(constraints.real, (), ()))


def simulated(n_rows, width, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_rows, 1))
    return X, (X @ rng.normal(0, width**-0.5, (width, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(1)


@pytest.mark.parametrize("name", ["posteriordb/wells.csv", "posteriordb/nes_logit.csv", "ng_jordan/pima.csv"])
@pytest.mark.parametrize("solver", ["auto", "generic"])
def test_mle_equals_statsmodels(name, solver):
    X, y = table(name)
    model = pgm.LogisticRegression(method=pgm.MLE(solver=solver)).fit(X, y)
    expected = sm.Logit(y == model.classes_[1], sm.add_constant(X)).fit(disp=0, tol=1e-12).params
    np.testing.assert_allclose([*model.intercept_, *model.coef_[0]], expected, rtol=1e-6, atol=1e-9)


def test_text_columns_are_coded_against_their_first_level_as_statsmodels_does():
    X, y = table("classic/titanic.csv", "survived")
    X = X[["pclass", "sex", "sibsp"]].astype({"sex": pd.CategoricalDtype(["male", "female"])})
    model = pgm.LogisticRegression(method="mle").fit(X, y)
    expected = sm.Logit.from_formula("y ~ pclass + sex + sibsp", X.assign(y=1 * (y == "survived"))).fit(disp=0).params
    assert model.coef_names_.tolist() == ["pclass[2nd]", "pclass[3rd]", "sex[female]", "sibsp"]
    np.testing.assert_allclose(model.odds_ratios()["odds_ratio"], np.exp(expected[1:]), rtol=1e-6)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(400, 4), (70_000, 2), (70_000, 3)])
def test_mle_of_small_and_streamed_problems_equals_statsmodels(n_rows, n_classes):
    X, y = simulated(n_rows, 40 if n_classes == 2 else 20, n_classes)
    model = pgm.LogisticRegression(method="mle").fit(X, y)
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-10)
    weights = np.column_stack([model.intercept_, model.coef_])
    np.testing.assert_allclose(weights if n_classes == 2 else weights[1:] - weights[0], expected.params.T, atol=1e-7)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict(), atol=1e-7)
    assert n_classes == 2 or np.abs(weights.sum(0)).max() < 1e-12


def test_an_ill_conditioned_streamed_problem_gets_a_float64_hessian():
    X, y = simulated(70_000, 40)
    mixed = X.copy()
    mixed[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    plain, hard = (pgm.LogisticRegression(method="mle").fit(T, y).predict_proba(T) for T in (X, mixed))
    np.testing.assert_allclose(hard, plain, atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "n_classes", "solver"), [((200, 5), 2, "newton"), ((200, 5), 3, "newton"), ((80, 1100), 2, "lbfgs")]
)
def test_a_normal_prior_is_the_l2_penalty_of_scikit_learn(shape, n_classes, solver):
    X, y = simulated(*shape, n_classes)
    model = pgm.LogisticRegression(priors=FLAT | {"coef": dist.Normal(0, 0.5)}).fit(X, y)
    peer = sklearn.linear_model.LogisticRegression(C=0.25, tol=1e-12, solver="newton-cg").fit(X, y)
    assert model.diagnostics_["solver"] == solver
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=2e-5)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"fit_intercept": False},
        {
            "beliefs": [
                pgm.OddsRatio("length", 2, 3, per=2),
                pgm.OddsRatio("colour", 0.2, 0.9, level="red", given="cat"),
            ]
        },
        {"priors": {"intercept": dist.Normal(1, 2), "coef": dist.Normal(np.arange(8) / 10, 0.5)}},
    ],
    ids=["default", "origin", "beliefs", "priors"],
)
@pytest.mark.parametrize("binary", [True, False])
def test_newtons_answer_is_the_mode_of_the_program(arguments, binary):
    X, y = mixed_table()
    y, weight = np.where(binary & (y == "bee"), "ant", y), 1 + np.arange(len(y)) % 3
    fast, generic = (
        pgm.LogisticRegression(missing="indicator", method=pgm.MAP(solver=solver), **arguments).fit(X, y, weight)
        for solver in ("auto", "generic")
    )
    assert (fast.diagnostics_["solver"], generic.diagnostics_["solver"]) == ("newton", "lbfgs")
    for site, value in fast.params_.items():
        np.testing.assert_allclose(value, generic.params_[site], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "generic"])
@pytest.mark.parametrize("name", ["nes_logit_data-nes_logit_model", "wells_data-wells_dist100ars_model"])
@pytest.mark.long
def test_the_posterior_matches_posteriordb(name, solver):
    reference = posteriordb(name)
    X, y = table(f"posteriordb/{reference['data']}")
    X = X.assign(dist=X["dist"] / 100)[["dist", "arsenic"]] if "dist" in X else X
    model = pgm.LogisticRegression(priors=FLAT, method=pgm.MCMC(solver=solver), random_state=0).fit(X, y)
    assert model.diagnostics_["solver"] == {"auto": "hmc", "generic": "nuts"}[solver]
    expected = pd.DataFrame(reference["parameters"]).T
    assert_moments(
        np.dstack([model.draws_["intercept"], model.draws_["coef"]]),
        expected["mean"],
        expected["sd"],
        expected["mcse_mean"],
    )


@pytest.mark.parametrize("solver", ["auto", "generic"])
def test_a_skewed_posterior_of_separated_classes_matches_quadrature(solver):
    x, y = np.array([-2.0, -1, 1, 3]), np.array([0, 0, 1, 1])
    model = pgm.LogisticRegression(
        fit_intercept=False, priors={"coef": dist.Normal(0, 10)}, method=pgm.MCMC(4000, solver=solver), random_state=0
    )
    grid = np.linspace(-10, 60, 7001)
    posterior = special.softmax(st.norm(0, 10).logpdf(grid) + special.log_expit(np.outer(np.abs(x), grid)).sum(0))
    mean = posterior @ grid
    assert_moments(model.fit(x[:, None], y).draws_["coef"], mean, np.sqrt(posterior @ (grid - mean) ** 2))
    assert model.predict_proba([[0.2]])[0, 1] == pytest.approx(posterior @ special.expit(0.2 * grid), abs=0.006)


@pytest.mark.long
def test_hmc_matches_nuts_with_three_classes_and_weights():
    X, y = numeric_table()
    hmc, nuts = (
        pgm.LogisticRegression(method=pgm.MCMC(solver=solver), random_state=0).fit(X, y, 0.5 + np.arange(len(y)) % 2)
        for solver in ("auto", "generic")
    )
    assert hmc.diagnostics_["solver"] == "hmc"
    for site in ("intercept", "coef"):
        assert_same_posterior(hmc.draws_[site], nuts.draws_[site])


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_the_fast_sampler_converges_on_nearly_separated_real_data(load):
    model = pgm.LogisticRegression(method="mcmc", random_state=0).fit(*load(return_X_y=True))
    assert model.diagnostics_["solver"] == "hmc" and model.summary()["ok"].all()


@pytest.mark.long
def test_nuts_takes_over_when_the_fast_sampler_fails(monkeypatch):
    def stuck(problem, mode, settings, rng):
        shape = (settings.num_chains, settings.num_samples)
        return np.broadcast_to(mode.position, (*shape, len(mode.position))), {"diverging": np.ones(shape, bool)}

    monkeypatch.setattr("pgm.models.discriminative.solvers.sample_glm", stuck)
    model = pgm.LogisticRegression(method="mcmc", random_state=0).fit(*numeric_table())
    assert model.diagnostics_["solver"] == "nuts" and model.converged_
    assert "NUTS ran instead" in model.diagnostics_["notes"][0]


@pytest.mark.long
def test_the_program_runs_under_the_users_own_nuts_and_predictive():
    X, y = table("posteriordb/nes_logit.csv")
    model = pgm.LogisticRegression(method="mcmc", random_state=0).fit(X, y)
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model.program(X, y)), num_warmup=500, num_samples=1000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    assert_same_posterior(np.asarray(mcmc.get_samples(group_by_chain=True)["coef"], float), model.draws_["coef"])
    simulated_y = numpyro.infer.Predictive(model.program(X[:3]), mcmc.get_samples())(jax.random.key(1))["y"]
    np.testing.assert_allclose(simulated_y.mean(0), model.predict_proba(X[:3])[:, 1], atol=4.5 * 0.5 / 1000**0.5)


@pytest.mark.parametrize("binary", [True, False])
def test_an_odds_ratio_has_the_stated_prior_probability(binary):
    X, y = numeric_table()
    y, belief = (
        np.where(binary & (y == "bee"), "ant", y),
        pgm.OddsRatio("length", 1.5, 4, given="cat", prob=0.8, per=10),
    )
    # With next to no data, the posterior is the prior.
    model = pgm.LogisticRegression(beliefs=[belief], method="mcmc", random_state=0).fit(X, y, np.full(len(y), 1e-9))
    found = model.odds_ratios(prob=0.8)
    low, high = (found if binary else found.loc["cat"]).loc["length", ["low", "high"]] ** 10
    np.testing.assert_allclose([low, high], [1.5, 4], rtol=0.05)


def test_the_default_prior_treats_the_classes_alike():
    X, y = load_iris(return_X_y=True)
    plain, renamed = (pgm.LogisticRegression().fit(X, labels) for labels in (y, (y + 1) % 3))
    np.testing.assert_allclose(np.roll(plain.coef_, 1, 0), renamed.coef_, atol=1e-7)


@given(some.floats(-8, 8), some.floats(-1e4, 1e4), some.sampled_from(["mle", "map"]), some.booleans())
def test_a_change_of_units_or_origin_changes_no_answer(exponent, offset, method, binary):
    X, y = mixed_table()
    X, y = X[["length", "mass", "tagged"]], y == "cat" if binary else y
    changed = X.assign(length=(X["length"] + offset) * 10**exponent)
    before, after = (
        pgm.LogisticRegression(missing="indicator", method=method).fit(T, y).predict_proba(T) for T in (X, changed)
    )
    np.testing.assert_allclose(after, before, atol=1e-7)


def test_penguins_fit_with_indicators_for_their_gaps():
    X, y = penguins()
    with pytest.raises(pgm.InputError, match="missing value .NaN. in row 3.*missing='indicator'"):
        pgm.LogisticRegression().fit(X, y)
    model = pgm.LogisticRegression(missing="indicator").fit(X[1::2], y[1::2])
    assert "sex[missing]" in model.coef_names_
    assert model.score(X[::2], y[::2]) > 0.97


def test_an_unseen_level_is_unknown_and_not_the_reference():
    X, y = pd.DataFrame({"c": list("aaaabbbb")}), [0, 0, 0, 1, 0, 1, 1, 1]
    with pytest.warns(pgm.InputWarning, match="Column 'c' has 'z', not seen in training"):
        proba = pgm.LogisticRegression(method="mle").fit(X, y).predict_proba(pd.DataFrame({"c": ["z", "a"]}))
    np.testing.assert_allclose(proba[:, 1], [0.5, 0.25])


def test_a_fixed_intercept_is_an_offset():
    X, y = simulated(300, 3)
    model = pgm.LogisticRegression(method="mle", fixed={"intercept": 0.7}).fit(X, y)
    expected = sm.GLM(y, X, sm.families.Binomial(), offset=np.full(len(y), 0.7)).fit(tol=1e-12).params
    np.testing.assert_allclose(model.coef_[0], expected, rtol=1e-6)


def test_a_start_at_the_answer_needs_no_iterations():
    X, y = numeric_table()
    model = pgm.LogisticRegression().fit(X, y)
    again = pgm.LogisticRegression(method=pgm.MAP(init=model.params_, max_iter=1)).fit(X, y)
    np.testing.assert_allclose(again.coef_, model.coef_, atol=1e-9)
    assert pgm.LogisticRegression(method=pgm.MAP(tol=0, max_iter=12)).fit(X, y).n_iter_ == 12


@pytest.mark.parametrize("method", ["mle", pgm.MLE(solver="generic"), "map", "mcmc"], ids=str)
@pytest.mark.parametrize(
    ("X", "y", "culprit"),
    [
        ({"x": [0, 1, 2, 3]}, [0, 0, 1, 1], "'x'"),
        ({"x": [0, 1, 1, 2]}, [0, 0, 1, 1], "'x'"),
        ({"x": [0, 1, 0, 1, 0, 1], "c": list("aaaaab")}, [0, 0, 1, 1, 0, 1], r"'c\[b\]':"),
        ({"x": [0, 1, 0, 1, 5, 6]}, [0, 0, 1, 1, 2, 2], "'x'"),
    ],
    ids=["complete", "quasi", "rare-level", "one-of-three"],
)
def test_separation_is_refused_without_a_proper_prior(X, y, culprit, method):
    with pytest.raises(pgm.InputError, match=f"classes are separated by {culprit}"):
        pgm.LogisticRegression(method=method, priors=FLAT if method in ("map", "mcmc") else None).fit(
            pd.DataFrame(X), y
        )


def test_a_far_outlier_is_not_mistaken_for_separation():
    x, y = np.array([0, 0, 0, 0, 1, 1, 1, 1, 5000.0]), [0, 0, 0, 1, 0, 1, 1, 1, 1]
    assert pgm.LogisticRegression(method="mle").fit(x[:, None], y).coef_[0, 0] == pytest.approx(np.log(9))


def test_collinear_columns_are_named():
    X, y = numeric_table()
    X = X.assign(total=X["length"] + 2 * X["visits"] - 7)
    message = "'total' is a linear function of 'length', 'visits'"
    with pytest.warns(pgm.InputWarning, match=f"{message}. Only the prior"):
        pgm.LogisticRegression().fit(X, y)
    with pytest.raises(pgm.InputError, match=message):
        pgm.LogisticRegression(priors=FLAT, method="mcmc").fit(X, y)


@pytest.mark.parametrize(
    ("belief", "message"),
    [
        (pgm.OddsRatio("colour", 1, 2), "give a level= to compare with the reference 'blue': one of 'green', 'red'"),
        (pgm.OddsRatio("colour", 1, 2, level="blue"), "reference 'blue'"),
        (pgm.OddsRatio("colour", 1, 2, level="pink"), "Unknown level 'pink'"),
        (pgm.OddsRatio("mass", 1, 2, level="red"), "holds numbers"),
        (pgm.OddsRatio("mass", 1, 2, given="ant"), "against that very class"),
        (pgm.OddsRatio("weight", 1, 2), "Unknown column 'weight'"),
        (pgm.Slope("mass", 1, 2), "which takes OddsRatio"),
    ],
)
def test_a_wrong_belief_is_refused(belief, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.LogisticRegression(beliefs=[belief]).fit(*mixed_table(gaps=False))


def test_odds_ratio_intervals_need_a_posterior():
    with pytest.raises(pgm.InputError, match="method='mcmc'"):
        pgm.LogisticRegression().fit(*numeric_table()).odds_ratios(prob=0.9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_compiled_passes_of_a_large_table_give_the_estimate_of_the_small_ones(monkeypatch, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 2)), rng.integers(n_classes, size=5000)
    expected = pgm.LogisticRegression().fit(X, y).coef_
    monkeypatch.setattr("pgm.inference.regression.glm.is_small", lambda n_values: False)
    monkeypatch.setattr("pgm.inference.solvers.newton.is_small", lambda n_values: False)
    np.testing.assert_allclose(pgm.LogisticRegression().fit(X, y).coef_, expected, atol=1e-12)
