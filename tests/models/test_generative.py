"""Sampling, imputation, profiles, explanations and intervals, against a model whose parameters are known."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from scipy import sparse

import pgm
from pgm.core.constrained import MaskedDirichlet
from pgm.models.shared.definition import Definition
from tests.contract.cases import mixed_table
from tests.streams import MODELS, rows_for

TRAINING = pd.DataFrame({"x": [0.0, 1], "n": [0, 1], "c": pd.Categorical(["u", "v"], ["v", "u"]), "b": [True, False]})
KNOWN = {
    "class_prob": [0.25, 0.75],
    "mean": [[0], [4]],
    "scale": [[1], [2]],
    "poisson_rate": [[1], [9]],
    "probs_c": [[0.9, 0.1], [0.2, 0.8]],
    "bernoulli_probs": [[0.3], [0.6]],
}
GIVEN_V = np.array([0.25 * 0.9, 0.75 * 0.2]) / 0.375  # the classes' probabilities once c is "v"


@pytest.fixture(scope="module")
def known():
    return pgm.NaiveBayes(families={"n": "poisson"}, fixed=KNOWN).fit(TRAINING, ["a", "b"])


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4.5 * np.std(values) / np.sqrt(len(values))


def test_samples_have_the_training_form_and_the_right_moments(known):
    X, labels = known.sample(20_000, random_state=0)
    pd.testing.assert_series_equal(X.dtypes, TRAINING.dtypes)
    for values, expected in ((labels == "a", 0.25), (X["x"], 3), (X["n"], 7), (X["c"] == "v", 0.375), (X["b"], 0.525)):
        assert_mean(values, expected)
    X, labels = known.sample(20_000, given="b", random_state=0)
    assert set(labels) == {"b"}
    assert_mean((X["x"] - 4) ** 2, 4)


def test_evidence_is_kept_and_reweighs_the_classes(known):
    X, labels = known.sample(20_000, evidence={"c": "v"}, random_state=0)
    assert set(X["c"]) == {"v"}
    assert_mean(labels == "b", GIVEN_V[1])
    assert_mean(X["x"], 4 * GIVEN_V[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": "z"}, "Unknown class 'z'"),
        ({"evidence": {"z": 1}}, "Unknown column 'z'"),
        ({"evidence": {"c": "w"}}, "'w', not seen in training"),
        ({"evidence": {"n": 1.5}}, "must be a count"),
        ({"n": 0}, "n must be"),
    ],
)
def test_a_wrong_request_for_samples_is_refused(known, arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        known.sample(**arguments)


def test_imputation_gives_conditional_means_and_leaves_the_rest_alone(known):
    X = pd.DataFrame(
        {"note": ["p", "q"], "b": [None, True], "c": ["v", None], "n": [np.nan, 2], "x": [np.nan, 0.5]}, index=[9, 3]
    )
    filled = known.impute(X)
    expected = {"note": ["p", "q"], "b": [False, True], "c": ["v", "v"], "n": [4.0, 2], "x": [4 * GIVEN_V[1], 0.5]}
    pd.testing.assert_frame_equal(filled, pd.DataFrame(expected, index=[9, 3]))
    assert X.isna().sum().sum() == 4
    assert known.impute(X, ["b", None]).loc[9, "x"] == 4


def test_multiple_imputations_follow_the_conditional_distribution(known):
    X = pd.DataFrame({"x": np.nan, "n": 3, "c": ["v"] * 5000, "b": None})
    first, second = known.impute(X, draws=2, random_state=0)
    shares = GIVEN_V * st.poisson([1, 9]).pmf(3)
    assert_mean(first["x"], 4 * shares[1] / shares.sum())
    assert (first["x"] != second["x"]).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_imputation_keeps_the_form_of_an_array(form):
    model = pgm.GaussianNB(method="mle").fit(form(np.array([[0.0, 1], [2, 3], [50, 7], [52, 9]])), [0, 0, 1, 1])
    X = form(np.array([[51, np.nan], [0, 5]]))
    filled = model.impute(X)
    assert type(filled) is type(X)
    np.testing.assert_allclose(sparse.csr_array(filled).toarray(), [[51, 8], [0, 5]])


def test_a_profile_gives_predictive_means_intervals_and_level_probabilities(known):
    own, everyone = known.profile("b"), known.profile(prob=0.5)
    np.testing.assert_allclose(own.loc["x"], [4, *st.norm(4, 2).interval(0.9)])
    np.testing.assert_allclose(own.loc["n"], [9, *st.poisson(9).interval(0.9)])
    np.testing.assert_allclose(own.loc[["c[v]", "c[u]", "b[True]"], "mean"], [0.2, 0.8, 0.6])
    assert st.norm([0, 4], [1, 2]).cdf(everyone.loc["x", "high"]) @ [0.25, 0.75] == pytest.approx(0.75)


def test_posterior_samples_and_profiles_carry_the_uncertainty_of_the_parameters():
    X, y = np.array([[1.0], [2], [4], [10], [12]]), [0, 0, 0, 1, 1]
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit(X, y)
    _, low, high = model.profile(0).iloc[0]
    sampled = model.sample(20_000, given=0)[0][:, 0]
    assert high - low > 1.4 * np.diff(pgm.GaussianNB().fit(X, y).profile(0).iloc[0, 1:]).item()
    assert abs(((low < sampled) & (sampled < high)).mean() - 0.9) < 0.012


def test_explain_gives_each_columns_log_likelihood_ratio(known):
    X = pd.DataFrame({"x": [1.0], "n": [4], "c": [None], "b": [True]}, index=["only"])
    expected = {
        "x": st.norm(4, 2).logpdf(1) - st.norm(0, 1).logpdf(1),
        "n": 4 * np.log(9) - 8,
        "c": 0.0,
        "b": np.log(2),
        "(prior)": np.log(3),
    }
    pd.testing.assert_frame_equal(known.explain(X), pd.DataFrame(expected, index=["only"]))
    pd.testing.assert_frame_equal(known.explain(X, given="a", against="b"), -known.explain(X))


@pytest.mark.parametrize("method", ["map", "mcmc"])
def test_contributions_add_up_to_the_log_odds(method):
    X, y = mixed_table()
    X = X.assign(other=np.arange(len(X)) % 4)
    model = pgm.NaiveBayes(
        families={"visits": "multinomial", "other": "multinomial", "mass": "gamma"}, method=method
    ).fit(X, y)
    log_proba = model.predict_log_proba(X)
    np.testing.assert_allclose(model.explain(X).sum(axis=1).unstack(), log_proba[:, 1:] - log_proba[:, :1], atol=1e-10)


def test_draws_intervals_and_uncertainty_follow_from_the_parameter_draws():
    X, y = mixed_table(gaps=False)
    X = X[["length", "mass"]]
    model = pgm.GaussianNB(method=pgm.MCMC(100), random_state=0).fit(X, y)
    draws = {site: value[:, :, None] for site, value in model.draws_.items()}
    joint = draws["class_prob"] * st.norm(draws["mean"], draws["scale"]).pdf(X.to_numpy()[:, None]).prod(-1)
    probs = joint / joint.sum(-1, keepdims=True)
    found = model.predict_draws(X)
    assert found.dims == ("chain", "draw", "row", "class") and found["class"].values.tolist() == ["ant", "bee", "cat"]
    np.testing.assert_allclose(found, probs, atol=1e-12)
    np.testing.assert_allclose(model.predict_interval(X, 0.8), np.quantile(probs, [0.1, 0.9], axis=(0, 1)), atol=1e-12)
    total, aleatoric = st.entropy(probs.mean((0, 1)), axis=-1), st.entropy(probs, axis=-1).mean((0, 1))
    np.testing.assert_allclose(model.uncertainty(X), np.column_stack([total, aleatoric, total - aleatoric]), atol=1e-12)


@pytest.mark.parametrize("name", ["predict_interval", "predict_draws", "uncertainty"])
def test_a_point_fit_asked_for_uncertainty_points_to_mcmc(known, name):
    with pytest.raises(pgm.InputError, match="method='mcmc'"):
        getattr(known, name)(TRAINING)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize("name", ["NaiveBayes", "tied"])
def test_the_pointwise_likelihood_is_the_programs(name):
    X, y = rows_for(name)
    model = MODELS[name](method=pgm.MCMC(3, num_chains=1), random_state=0).fit(X, y)
    X, y = X.assign(width=X["width"].mask(X.index % 7 == 2)), np.where(X.index % 4 == 1, None, y)
    with jax.enable_x64(True):
        arguments = model._fitted, model._read(X, y), model._fitted.result.flat()
        expected = Definition.pointwise(model._fitted.model, *arguments)
        np.testing.assert_allclose(model._fitted.model.pointwise(*arguments), expected, rtol=1e-10)


@pytest.mark.parametrize("kind", [pgm.GaussianNB, pgm.NaiveBayes, pgm.GaussianDiscriminant])
def test_a_class_of_probability_0_is_refused_if_it_has_rows(kind):
    X, y = [[0.0], [1], [3], [5], [6], [9]], list("aaabbb")
    masked = {"class_prob": MaskedDirichlet(np.array([2.0, 0]))}
    for stated in ({"priors": [1, 0]}, {"fixed": {"class_prob": [1, 0]}}, {"priors": masked}):
        for fit in (kind(**stated).fit, kind(**stated).partial_fit):
            with pytest.raises(pgm.InputError, match="class 'b' was given probability 0, but y has it"):
                fit(X, y)
    model = kind(priors=[0.5, 0.5, 0]).partial_fit(X, y, classes=list("abc"))
    assert model.predict_proba([[4.0]])[0, 2] == 0
