"""Networks with Gaussian nodes: their fits."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture

import pgm
from tests.support import assert_moments, assert_same_posterior, data_path, log_joint

EDGES = [("site", "dose"), ("age", "dose"), ("dose", "effect"), ("age", "effect")]
WITH_LOGIT = [*EDGES, ("effect", "cured")]


def trial(n=300, gaps=0.0, seed=0):
    rng = np.random.default_rng(seed)
    north, age = rng.random(n) < 0.4, rng.normal(50, 10, n)
    dose = np.where(north, 2 + 0.1 * age + rng.normal(0, 1, n), 8 - 0.05 * age + rng.normal(0, 2, n))
    effect = 1 + 0.5 * dose - 0.2 * age + rng.normal(0, 1.5, n)
    frame = pd.DataFrame({"site": np.where(north, "north", "south"), "age": age, "dose": dose, "effect": effect})
    frame["cured"] = np.where(rng.logistic(size=n) < 3 + 0.5 * effect, "yes", "no")
    return frame.mask(rng.random(frame.shape) < gaps)


def plain(n=300, gaps=0.0, seed=0):
    return trial(n, gaps, seed).drop(columns="cured")


@pytest.mark.parametrize("name", ["marks", "hybrid"])
def test_the_reference_networks(name):
    reference = json.loads(data_path("reference/fits.json").read_text())[name]
    frame = pd.read_csv(data_path(f"reference/{name}.csv"))
    model = pgm.BayesianNetwork(reference["edges"], families="gaussian" if name == "marks" else None, method="mle")
    assert model.fit(frame).log_likelihood_ == pytest.approx(reference["log_likelihood"], abs=1e-5)
    assert model.score_samples(frame).sum() == pytest.approx(reference["log_likelihood"], abs=1e-5)
    assert model.aic(frame) == pytest.approx(-2 * model.log_likelihood_ + 2 * {"marks": 16, "hybrid": 51}[name])
    learned = pgm.learn_structure(frame, families=model.families)
    assert (
        pgm.BayesianNetwork(learned, families=model.families, method="mle").fit(frame).bic(frame)
        <= model.bic(frame) + 1e-6
    )


def test_coefficients_are_those_of_least_squares_and_of_a_logit():
    frame = trial()
    model = pgm.BayesianNetwork(WITH_LOGIT, method="mle").fit(frame)
    for site, own in frame.groupby("site"):
        line, table = scipy.stats.linregress(own.age, own.dose), model.coefficients("dose").loc[site]
        assert list(table.index) == ["intercept", "age"]
        assert_allclose(table.estimate, [line.intercept, line.slope])
        assert_allclose(table.se, np.array([line.intercept_stderr, line.stderr]) * np.sqrt(1 - 2 / len(own)), 1e-4)
    peer = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky").fit(frame[["effect"]], frame.cured)
    table, design = model.coefficients("cured").loc["yes"], np.column_stack([np.ones(300), frame.effect])
    variances = peer.predict_proba(frame[["effect"]]).prod(1)
    assert_allclose(table.estimate, [peer.intercept_[0], peer.coef_.item()], 1e-3)
    assert_allclose(table.se, np.sqrt(np.diag(np.linalg.inv(design.T * variances @ design))), 2e-3)
    assert_allclose(model.table("site").iloc[0], frame.site.value_counts(normalize=True).sort_index())


def test_with_gaps_the_estimate_is_the_maximum_of_the_joint_normal():
    frame = plain(80, 0.25)[["age", "effect"]].dropna(how="all")
    model = pgm.BayesianNetwork([("age", "effect")], method=pgm.MLE(tol=1e-12)).fit(frame)

    def loss(p):
        mean, root = p[:2], np.array([[p[2], 0], [p[3], p[4]]])
        both, sd = scipy.stats.multivariate_normal(mean, root @ root.T), np.linalg.norm(root, axis=1)
        alone = scipy.stats.norm(mean, sd).logpdf(frame[frame.isna().any(axis=1)])
        return -both.logpdf(frame.dropna()).sum() - np.nansum(alone)

    best = scipy.optimize.minimize(loss, [50, -5, 10, -1, 2])
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose(model.coefficients("age").estimate, best.x[0], 1e-4)
    assert_allclose(model.coefficients("age").se, np.sqrt(best.hess_inv[0, 0]), 0.1)


@pytest.mark.long
@pytest.mark.parametrize(("edges", "gaps"), [(EDGES, 0), (EDGES, 0.15), (WITH_LOGIT, 0.15)])
def test_the_mode_is_that_of_the_program(edges, gaps):
    frame = trial(60, gaps)[list(dict.fromkeys(np.ravel(edges).tolist()))]
    model = pgm.BayesianNetwork(edges, method=pgm.MAP(tol=1e-11)).fit(frame)
    generic = pgm.BayesianNetwork(edges, method=pgm.MAP(solver="generic")).fit(frame)
    assert model.diagnostics_["solver"] != generic.diagnostics_["solver"]
    assert_allclose(model.summary().estimate, generic.summary().estimate, 3e-3, 3e-3)
    more = pd.concat([frame, frame])
    added = log_joint(model.program(more), model.params_) - log_joint(model.program(frame), model.params_)
    assert added == pytest.approx(model.log_likelihood_) == pytest.approx(model.score_samples(frame).sum())


@pytest.mark.long
def test_exact_draws_are_those_of_nuts():
    frame = plain(25)
    exact = pgm.BayesianNetwork(EDGES, method="mcmc", random_state=0).fit(frame)
    nuts = pgm.BayesianNetwork(EDGES, method=pgm.MCMC(solver="generic"), random_state=0).fit(frame)
    assert exact.diagnostics_["solver"] == "exact"
    for site, draws in exact.draws_.items():
        assert_same_posterior(draws, nuts.draws_[site])


@pytest.mark.long
@pytest.mark.parametrize("method", ["mcmc", "svi"])
def test_a_posterior_with_gaps_and_a_logit_is_near_the_likelihood(method):
    frame = trial(400, 0.1)
    point = pgm.BayesianNetwork(WITH_LOGIT, method="mle").fit(frame)
    model = pgm.BayesianNetwork(WITH_LOGIT, method=method, random_state=0).fit(frame)
    for node in ("dose", "effect", "cured"):
        expected, found = point.coefficients(node), model.coefficients(node)
        assert (abs(found.estimate - expected.estimate) < 0.4 * expected.se).all()
        assert_allclose(found.se, expected.se, 0.2 if method == "mcmc" else 0.5)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_streams_merges_dask_and_weights_give_one_fit(method):
    frame = plain().sort_values("site", ascending=False)
    whole, stream = pgm.BayesianNetwork(EDGES, method=method).fit(frame), pgm.BayesianNetwork(EDGES, method=method)
    for start in range(0, 300, 75):
        stream.partial_fit(frame[start : start + 75])
    first, second = (pgm.BayesianNetwork(EDGES, method=method).fit(own) for own in (frame[:100], frame[100:]))
    lazy = pgm.BayesianNetwork(EDGES, method=method).fit(dd.from_pandas(frame, 4))
    weights = np.r_[np.ones(100), np.full(400, 0.5)]
    weighted = pgm.BayesianNetwork(EDGES, method=method).fit(pd.concat([frame, frame[100:]]), sample_weight=weights)
    for other in (stream, first.merge(second), lazy, weighted):
        assert_allclose(other.summary().estimate[whole.summary().index], whole.summary().estimate, 1e-7)
        assert other.log_likelihood_ == pytest.approx(whole.log_likelihood_)


@pytest.mark.long
def test_a_stream_with_gaps_and_a_logit_approaches_the_fit():
    frame, stream = trial(1500, 0.1), pgm.BayesianNetwork(WITH_LOGIT)
    for start in range(0, 1500, 300):
        stream.partial_fit(frame[start : start + 300])
    for node in ("dose", "effect", "cured"):
        whole = pgm.BayesianNetwork(WITH_LOGIT).fit(frame).coefficients(node)
        found = np.stack(
            [stream.params_[f"intercept_{node}"].ravel(), stream.params_[f"coef_{node}"][..., 0].ravel()], 1
        )
        assert (abs(found.ravel() - whole.estimate[: found.size]) < 0.5 * whole.se[: found.size]).all()


def test_a_hidden_gaussian_node_is_a_factor_analysis():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 1)) * [2, 1, -1.5] + rng.normal(size=(300, 3)), columns=list("abc"))
    model = pgm.BayesianNetwork([("f", c) for c in "abc"], families="gaussian", method="mle", random_state=0).fit(frame)
    saturated = scipy.stats.multivariate_normal(frame.mean(), frame.cov(ddof=0))  # as three indicators make it
    assert model.log_likelihood_ == pytest.approx(saturated.logpdf(frame).sum(), abs=0.01)


def test_a_hidden_discrete_node_is_a_mixture():
    x = np.r_[(rng := np.random.default_rng(0)).normal(0, 1, 150), rng.normal(7, 2, 100)]
    model = pgm.BayesianNetwork([("k", "x")], states={"k": 2}, method="mle", random_state=0).fit(pd.DataFrame({"x": x}))
    peer = GaussianMixture(2, tol=1e-10, random_state=0).fit(x[:, None])
    assert model.log_likelihood_ == pytest.approx(250 * peer.score(x[:, None]), abs=0.01)


def test_beliefs_are_the_priors_that_they_state():
    beliefs = [pgm.Slope("dose", 1, 2, given="effect"), pgm.Between("age", 30, 40, strength=1e6)]
    model = pgm.BayesianNetwork(EDGES, beliefs=beliefs).fit(plain(30))
    prior = model.priors_["coef_effect"]
    assert_allclose(scipy.stats.norm(prior.loc[0], prior.scale[0]).interval(0.9), [1, 2])
    assert_allclose(model.query("age")[["low", "high"]], [30, 40], 1e-3)
    assert model.sample_prior(plain(30), n=500, random_state=0).age.mean() == pytest.approx(35, abs=0.6)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_units_and_origins_change_nothing(method):
    frame = trial(200, 0.1)
    moved = frame.assign(age=frame.age * 1e-6 + 0.5, effect=frame.effect * 1e5 + 1e9)
    first, second = (pgm.BayesianNetwork(WITH_LOGIT, method=method).fit(own) for own in (frame, moved))
    assert_allclose(first.predict(frame, "dose"), second.predict(moved, "dose"), 1e-3)


def test_the_interval_of_a_confounded_effect_covers_the_path_coefficient():
    method, covered = pgm.MCMC(num_samples=400, num_chains=1), []
    for seed in range(60):
        model = pgm.BayesianNetwork(EDGES, method=method, random_state=seed).fit(plain(60, seed=seed))
        row = model.effect("effect", "dose", (1, 3), prob=0.8).loc["mean"]
        assert row.estimate == pytest.approx(2 * model.params_["coef_effect"][0])
        covered.append(row.low < 1 < row.high)
    assert scipy.stats.binomtest(sum(covered), 60, 0.8).pvalue > 0.01


def test_a_posterior_is_exported_saved_compared_and_reported(tmp_path):
    frame = plain(120)
    model = pgm.BayesianNetwork(EDGES, method=pgm.MCMC(num_samples=300), random_state=0).fit(frame)
    data = model.to_arviz(frame)
    assert data.posterior["coef_dose"].dims == ("chain", "draw", "site_state", "dose_parent")
    assert_moments(data.posterior_predictive["age"].values[..., :1], frame.age.mean(), frame.age.std() * 1.01, 0.1)
    model.save(tmp_path / "model.npz")
    assert pgm.load(tmp_path / "model.npz").predict_draws(frame, "dose").equals(model.predict_draws(frame, "dose"))
    low, high = model.predict_interval(frame, "dose")
    assert ((low < model.predict(frame, "dose")) & (model.predict(frame, "dose") < high)).all()
    rival = pgm.BayesianNetwork(EDGES[:2], method=model.method, random_state=0).fit(frame)
    assert pgm.compare({"without": rival, "true": model}, frame).index[0] == "true"
    page = pgm.report(model, frame, path=tmp_path / "r.html", confidence=pgm.edge_confidence(frame, "posterior"))
    assert "age → effect" in page.read_text()
    assert "dose ~ age (site=north)" in page.read_text()


def test_a_report_of_a_point_fit_with_a_logit_and_gaps(tmp_path):
    frame = trial(100, 0.1)
    page = pgm.report(pgm.BayesianNetwork(WITH_LOGIT).fit(frame), frame, path=tmp_path / "r.html").read_text()
    assert "estimated by sampling" in page
    assert "cured ~ effect (cured=yes)" in page


def test_whole_numbers_stay_levels_with_a_warning():
    frame = plain()[["age"]].round()
    with pytest.warns(pgm.InputWarning, match="'age'.*families="):
        assert "probs_age" in pgm.BayesianNetwork().fit(frame).params_
    assert pgm.BayesianNetwork(families="gaussian", method="mle").fit(frame).params_["sigma_age"] == pytest.approx(
        frame.age.std(ddof=0)
    )


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        ({"age": 0.5}, {"families": {"age": "gaussian"}}, "'age' is constant"),
        ({"effect": lambda f: 2 * f.age + 1}, {}, "'effect' is a function of its parents"),
        ({"site": ["rare"] * 2 + ["usual"] * 48}, {"method": "mle"}, "'dose' given site=rare has too few rows"),
        ({"age": [np.inf, *np.linspace(0, 1, 49)]}, {}, "'age' holds an infinite value"),
        ({}, {"families": {"site": "gaussian"}}, "'site' holds '.*' in row 0, but must hold numbers"),
        ({}, {"families": "poisson"}, "families must be"),
        ({}, {"families": {"Age": "gaussian"}}, "'Age'"),
        ({}, {"beliefs": [pgm.Slope("age", 0, 1)]}, "given= one of its Gaussian children"),
        ({}, {"beliefs": [pgm.Between("site", 0, 1)]}, "the node is discrete"),
        ({}, {"beliefs": [pgm.Proportions("age", {0: 0.5, 1: 0.5})]}, "no table of probabilities"),
        ({}, {"tables": {"age": {"intercept": 0, "sigma": -1}}}, "sigma"),
        ({}, {"tables": {"effect": {"intercept": 0, "coef": {"age": 1}, "sigma": 1}}}, "'dose', 'age'"),
    ],
)
def test_bad_input_gets_its_cause(change, arguments, words):
    with pytest.raises(pgm.InputError, match=words):
        pgm.BayesianNetwork(EDGES, **arguments).fit(plain(50).assign(**change))


def test_a_table_row_without_data_gets_a_warning_under_mle():
    frame = pd.DataFrame({"a": [0, 0, 1] * 5, "b": [0, 1, 0] * 5, "c": [0, 1, 1] * 5, "x": np.sin(np.arange(15))})
    with pytest.warns(pgm.InputWarning, match="No row informs part of the table of 'c'"):
        pgm.BayesianNetwork([("a", "c"), ("b", "c")], method="mle").fit(frame)
