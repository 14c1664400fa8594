"""Regression from a formula: its rows, its predictions for groups, and its refusals."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate, special, stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pgm
from pgm.io.archive import read_archive, write_archive
from tests.support import data_path, log_joint


def study(n_groups=12, size=10):
    rng, n = np.random.default_rng(1), n_groups * size
    data = pd.DataFrame({"x": rng.normal(3, 2, n), "z": rng.normal(size=n), "arm": rng.choice(list("abc"), n)})
    data["g"] = np.repeat([f"g{j:02}" for j in range(n_groups)], size)
    effects = np.repeat(rng.normal(0, [1, 0.3], (n_groups, 2)), size, 0)
    predictor = effects[:, 0] + (0.3 + effects[:, 1]) * (data.x - 3)
    data["y"] = predictor + rng.normal(0, 0.5, n)
    data["count"] = rng.poisson(np.exp(predictor / 2))
    data["event"] = np.where(rng.random(n) < special.expit(predictor), "yes", "no")
    data["size"] = rng.integers(1, 9, n)
    data["ill"] = rng.binomial(data["size"], special.expit(predictor))
    data["rating"] = np.digitize(predictor + rng.logistic(size=n), [-1, 1])
    return data


DATA = study()
NEW = pd.DataFrame({"x": [1.0, 5.0, 5.0, 2.0], "g": ["g03", "new", "new", "other"]})
SLOPES = "y ~ x + (x | g)"


@functools.cache
def fitted(formula=SLOPES, family="gaussian", method="mle"):
    return pgm.Regression(formula, family=family, method=method).fit(DATA)


def covariance_of(model):
    sd, correlation = model.params_["sd_g"], model.params_["corr_g"].item()
    return np.outer(sd, sd) * [[1, correlation], [correlation, 1]]


def marginal_covariance(model, data):
    Z, same = np.column_stack([np.ones(len(data)), data.x]), np.equal.outer(*[data.g.to_numpy(object)] * 2)
    return Z @ covariance_of(model) @ Z.T * same + model.params_["sigma"] ** 2 * np.eye(len(data))


@pytest.mark.parametrize("name", ["sleepstudy_reml", "pastes", "dyestuff2", "cbpp", "insurance"])
def test_a_formula_gives_the_fit_of_r(name):
    expected = json.loads(data_path("reference/fits.json").read_text())[name]
    data = pd.read_csv(data_path(f"reference/{expected['data']}.csv"))
    model = pgm.Regression(expected["formula"], family=expected["family"], reml=expected.get("reml", False))
    model.set_params(method="mle").fit(data)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-3)
    found = dict(zip(["intercept", *model.coef_names_], [model.intercept_, *model.coef_], strict=True))
    for term, value in expected["coefficients"].items():
        assert found[term] == pytest.approx(value, abs=0.02 * expected["se"][term])
    size = len(found) + len(expected.get("variance_components", ()))
    assert model.aic(data) == pytest.approx(2 * size - 2 * expected["log_likelihood"], abs=2e-3)
    assert model.bic(data) - model.aic(data) == pytest.approx(size * (np.log(len(data)) - 2))
    assert ("sd(1|Batch) is estimated at 0" in str(model.diagnostics_["notes"])) == (name == "dyestuff2")
    assert np.isfinite(model.predict(data, groups="new")).all()


@pytest.mark.parametrize("method", ["mle", "map"])
def test_the_likelihood_of_any_rows_and_the_effects_are_those_of_the_joint_normal(method):
    model, other = fitted(method=method), DATA[5:].assign(g=lambda own: own.g.str.upper())
    for rows, value in ((DATA, model.log_likelihood_), (other, 6 - model.aic(other) / 2)):
        law = stats.multivariate_normal(model.intercept_ + model.coef_[0] * rows.x, marginal_covariance(model, rows))
        assert value == pytest.approx(law.logpdf(rows.y), abs=1e-7)
    fixed, covariance = model.predict(DATA, groups="zero"), marginal_covariance(model, DATA)
    np.testing.assert_allclose(fixed, model.intercept_ + model.coef_[0] * DATA.x)
    noise = model.params_["sigma"] ** 2 * np.linalg.solve(covariance, DATA.y - fixed)
    np.testing.assert_allclose(model.predict(DATA), DATA.y - noise, atol=1e-7)
    effects = model.params_["effects_g"][np.arange(120) // 10]
    np.testing.assert_allclose(fixed + effects[:, 0] + effects[:, 1] * DATA.x, DATA.y - noise, atol=1e-7)


def test_the_program_is_the_model_of_the_textbook():
    model = fitted()
    values = {site: value for site, value in model.params_.items() if site != "corr_g"}
    (coef,), sd, spread = values["coef"], DATA.y.std(ddof=0), DATA.x.std(ddof=0)
    expected = (
        stats.norm(0, 2.5 * sd / spread).logpdf(coef)
        + stats.norm(DATA.y.mean(), 2.5 * sd).logpdf(values["intercept"] + coef * DATA.x.mean())
        + stats.expon(0, [sd, sd, sd / spread]).logpdf([values["sigma"], *values["sd_g"]]).sum()
        + stats.beta(2, 2, -1, 2).logpdf(model.params_["corr_g"].item())
        + stats.multivariate_normal(cov=covariance_of(model)).logpdf(values["effects_g"]).sum()
        + stats.norm(model.predict(DATA), values["sigma"]).logpdf(DATA.y).sum()
    )
    assert log_joint(model.program(DATA), values) == pytest.approx(expected, rel=1e-10)
    with pytest.raises(pgm.InputError, match="never saw"):
        model.program(DATA.assign(g="new"))


@pytest.mark.parametrize("method", ["mle", "map"])
def test_the_rows_of_a_new_group_share_an_effect_from_the_population(method):
    model, n = fitted(method=method), 40_000
    expected = marginal_covariance(model, NEW)
    for groups, own in (("new", expected[0, 0]), ("fitted", model.params_["sigma"] ** 2)):
        expected[0, 0], draws = own, model.sample_y(NEW, n, groups=groups, random_state=0)
        variances = expected.diagonal()
        np.testing.assert_array_less(
            abs(draws.mean(0) - model.predict(NEW, groups=groups)), 4.5 * np.sqrt(variances / n)
        )
        errors = np.sqrt((expected**2 + np.outer(variances, variances)) / n)
        np.testing.assert_array_less(abs(np.cov(draws.T) - expected), 4.5 * errors)


@pytest.mark.parametrize(
    ("response", "family", "inverse"), [("count", "poisson", np.exp), ("event", "bernoulli", special.expit)]
)
def test_a_mean_is_averaged_over_the_effect_of_a_new_group(response, family, inverse):
    model = fitted(f"{response} ~ x + (1 | g)", family)
    answer = model.predict if family == "poisson" else lambda *rows, **how: model.predict_proba(*rows, **how)[:, 1]
    fixed, sd = model.intercept_ + model.coef_[0] * NEW.x.to_numpy(), model.params_["sd_g"].item()
    averaged = integrate.quad_vec(lambda u: inverse(fixed + sd * u) * stats.norm.pdf(u), -12, 12)[0]
    np.testing.assert_allclose(answer(NEW[["x"]], groups="zero"), inverse(fixed))
    np.testing.assert_allclose(answer(NEW[["x"]], groups="new"), averaged, rtol=1e-8)
    np.testing.assert_allclose(answer(NEW), [inverse(fixed[0] + model.params_["effects_g"][3, 0]), *averaged[1:]])
    with pytest.raises(pgm.InputError, match=r"'g'.*groups='new'"):
        answer(NEW[["x"]])


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_the_probabilities_of_a_new_group_are_the_shares_of_its_draws(family):
    model, n = fitted("rating ~ x + (1 | g)", family, "map"), 40_000
    draws, probabilities = model.sample_y(NEW, n, random_state=0), model.predict_proba(NEW)
    shares = (draws[..., None] == model.classes_).mean(0)
    np.testing.assert_array_less(abs(shares - probabilities), 4.5 * np.sqrt(probabilities * (1 - probabilities) / n))
    assert abs(probabilities - model.predict_proba(NEW, groups="zero"))[1:].max() > 0.015
    assert model.predict(NEW).tolist() == probabilities.argmax(1).tolist()


def test_a_categorical_response_has_the_fit_of_statsmodels():
    model, peer = fitted("rating ~ x", "categorical"), smf.mnlogit("rating ~ x", DATA).fit(disp=0)
    np.testing.assert_allclose([model.intercept_, model.coef_[:, 0]], peer.params, atol=1e-6)
    assert model.aic(DATA) == pytest.approx(peer.aic)


def test_a_lognormal_is_a_gaussian_on_logarithms():
    model, on_logs = fitted("exp(y) ~ x + (x | g)", "lognormal"), fitted()
    assert model.log_likelihood_ == pytest.approx(on_logs.log_likelihood_ - DATA.y.sum())
    expected = np.exp(on_logs.predict(NEW, groups="zero") + marginal_covariance(on_logs, NEW).diagonal() / 2)
    np.testing.assert_allclose(model.predict(NEW, groups="new"), expected, rtol=1e-6)


def test_binomial_means_count_the_trials_that_the_table_gives():
    model = fitted("cbind(ill, size - ill) ~ x", "binomial")
    both = np.column_stack([DATA.ill, DATA["size"] - DATA.ill])
    share = sm.GLM(both, sm.add_constant(DATA.x), sm.families.Binomial()).fit().predict()
    np.testing.assert_allclose(model.predict_proba(DATA[["x"]])[:, 1], share, rtol=1e-6)
    for rows in (DATA, DATA[["x", "size"]], DATA.assign(ill=np.nan)):
        np.testing.assert_allclose(model.predict(rows), share * DATA["size"], rtol=1e-6)
    with pytest.warns(pgm.InputWarning, match="one trial"):
        np.testing.assert_allclose(model.predict(DATA[["x"]]), share, rtol=1e-6)
    by_y = pgm.Regression("~ x", family="binomial", method="mle").fit(DATA, both)
    assert by_y.score(DATA, both) == pytest.approx(model.score(DATA)) == model.score(DATA, DATA.ill)


def test_the_event_is_the_last_level_of_a_category():
    model = fitted("event ~ x + (1 | g)", "bernoulli")
    turned = clone(model).fit(data := DATA.assign(event=pd.Categorical(DATA.event, ["yes", "no"])))
    assert (model.classes_.tolist(), turned.classes_.tolist()) == (["no", "yes"], ["yes", "no"])
    np.testing.assert_allclose(turned.predict_proba(DATA), model.predict_proba(DATA)[:, ::-1], atol=1e-6)
    assert turned.score(data) == (model.predict(DATA) == DATA.event).mean()
    with pytest.warns(pgm.InputWarning, match="scikit-learn"):
        clone(model).fit(data, data.event)


def test_a_weight_is_a_repeated_row_in_the_same_group():
    weight, model = np.arange(120) % 3, pgm.Regression(SLOPES)
    repeated = clone(model).fit(rows := DATA.loc[DATA.index.repeat(weight)])
    model.fit(DATA, sample_weight=weight)
    np.testing.assert_allclose(model.predict(DATA), repeated.predict(DATA), atol=1e-6)
    assert model.bic(DATA, sample_weight=weight) == pytest.approx(repeated.bic(rows))


def test_a_known_sigma_for_each_row_gives_the_meta_analysis():
    data = pd.DataFrame(
        {"y": [28, 8, -23, 7, -1, 1, 38, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "school": range(8)}
    )
    by_position, by_name = (
        pgm.Regression("y ~ 1 + (1 | school)", method="mle", fixed={"sigma": own}).fit(data) for own in (data.se, "se")
    )
    for model in (by_position, by_name):
        precision = 1 / (data.se**2 + model.params_["sd_school"].item() ** 2)
        assert model.intercept_ == pytest.approx(np.average(data.y, weights=precision))
        assert precision**2 @ (data.y - model.intercept_) ** 2 == pytest.approx(precision.sum(), rel=1e-5)
        np.testing.assert_allclose(model.sample_y(data, 20_000, random_state=0).std(0), data.se, rtol=0.025)
    np.testing.assert_allclose(by_name.sample_y(data[::-1], 20_000, random_state=0).std(0), data.se[::-1], rtol=0.025)
    np.testing.assert_allclose(by_position.predict(data[::-1]), by_name.predict(data)[::-1])
    with pytest.raises(pgm.InputError, match="unknown for these rows"):
        by_position.sample_y(data[::-1])
    padded = pd.concat([data[:1].assign(se=99), data])
    weighted = (
        clone(by_position).set_params(fixed={"sigma": padded.se.tolist()}).fit(padded, sample_weight=[0] + [1] * 8)
    )
    assert weighted.log_likelihood_ == by_position.log_likelihood_


def test_gaps_are_refused_dropped_or_marked():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 4), y=DATA.y.mask(DATA.index == 9), unused=np.nan)
    model = pgm.Regression(SLOPES, method="mle")
    for rows, finding in ((data.drop(9), "'x'.*row 4"), (data.drop(4), "'y'.*row 9")):
        with pytest.raises(pgm.InputError, match=finding):
            model.fit(rows)
    with pytest.warns(pgm.InputWarning, match="Left out 2 of 120 rows, which have a gap in 'x', 'y'"):
        aic = model.set_params(missing="drop").fit(data).aic(data)
    rows = data.drop([4, 9])
    assert aic == clone(model).fit(rows).aic(rows)
    marked = pgm.Regression("y ~ x", missing="indicator", method="mle").fit(rows := data.drop(9))
    same = pgm.LinearRegression(missing="indicator", method="mle").fit(rows[["x"]], rows.y)
    np.testing.assert_allclose(marked.predict(data), same.predict(data), rtol=1e-7)


def test_pipelines_cross_validation_and_search():
    X, folds = DATA[["x", "z"]], GroupKFold(3)
    found = cross_val_predict(make_pipeline(StandardScaler(), pgm.Regression("~ .")), X, DATA.y)
    np.testing.assert_allclose(found, cross_val_predict(pgm.LinearRegression(), X, DATA.y), atol=1e-6)
    model = pgm.Regression("event ~ x + z", family="bernoulli")
    assert is_classifier(model) and is_regressor(fitted()) and not hasattr(fitted(), "predict_proba")
    for table in (DATA, X):
        scores = [
            cross_val_score(own, rows, DATA.event, groups=DATA.g, cv=folds, scoring="neg_log_loss")
            for own, rows in ((model, table), (pgm.LogisticRegression(), X))
        ]
        np.testing.assert_allclose(*scores, rtol=1e-6)
    assert cross_val_predict(model, DATA, DATA.event, method="predict_proba").shape == (120, 2)
    mixed = [(np.flatnonzero(DATA.index % 3 != k), np.flatnonzero(DATA.index % 3 == k)) for k in range(3)]
    assert GridSearchCV(fitted(), {"formula": ["y ~ x", SLOPES]}, cv=mixed).fit(DATA).best_params_["formula"] == SLOPES


@pytest.mark.parametrize(
    ("formula", "arguments", "cause", "words"),
    [
        ("y ~ x", {"family": "gamma"}, "out of range", "'y' is -.* in row .*above 0"),
        ("count ~ x", {"family": "lognormal"}, "out of range", "is 0 in row"),
        ("count ~ x", {"family": "beta"}, "out of range", "below 1"),
        ("y ~ x", {"family": "negative_binomial"}, "out of range", "in row 0.*count"),
        ("y ~ x", {"family": "ordinal"}, "out of range", "in row 0.*level"),
        ("event ~ x", {}, "out of range", "finite number"),
        ("rating ~ x", {"family": "bernoulli"}, "out of range", "must have two"),
        ("arm ~ x", {"family": "ordinal"}, "no order", "no order"),
        ("cbind(size, ill - size) ~ x", {"family": "binomial"}, "out of range", "ill - size"),
        ("ill ~ x", {"family": "binomial"}, "wrong response", "cbind"),
        ("cbind(ill, size) ~ x", {}, "wrong response", "binomial"),
        ("~ x", {}, "no target", "left side"),
        ("yy ~ x", {}, "missing column", "'yy'"),
        ("y ~ x + (1 | one)", {}, "one group", "'one'"),
        ("y ~ x + (1 | row)", {}, "one level a row", "'row'"),
        ("y ~ x", {"family": "normal"}, "invalid argument", "'gaussian'"),
        ("y ~ x", {"link": "log"}, "invalid argument", "'identity'"),
        ("y ~ x", {"auxiliary": {"shape": "~ x"}}, "invalid argument", "'sigma'"),
        ("y ~ x", {"auxiliary": {"sigma": "~ (1 | g)"}}, "invalid argument", "population terms"),
        ("y ~ x", {"auxiliary": {"sigma": "~ x"}, "fixed": {"sigma": 1}}, "invalid argument", "Keep one"),
        ("y ~ x", {"reml": True, "method": "map"}, "invalid argument", "method='mle'"),
        ("y ~ x", {"fixed": {"sigma": [1, 2]}}, "wrong length", "120 rows"),
        ("y ~ x", {"fixed": {"sigma": "z"}}, "out of range", "above 0"),
        ("I(2 * x) ~ x", {}, "no estimate", "exactly"),
        ("I(x > 3) ~ z + x + (1 | g)", {"family": "bernoulli"}, "no estimate", "separated by 'x'"),
        ("cbind(in_a, size) ~ x + in_a", {"family": "binomial"}, "no estimate", "separated by 'in_a':"),
        ("none_in_c ~ x + arm", {"family": "negative_binomial"}, "no estimate", r"0 in a group .* 'arm\[c\]' sets"),
        ("rating ~ x + I(rating > 1)", {"family": "ordinal"}, "no estimate", r"separated by 'I\(rating > 1\)':"),
        ("arm ~ x + in_a", {"family": "categorical"}, "no estimate", "separated by 'in_a':"),
    ],
)
def test_bad_input_gets_its_cause_and_leaves_the_fit(formula, arguments, cause, words):
    data = DATA.assign(one=1, row=DATA.index, in_a=1 * (DATA.arm == "a"), none_in_c=DATA["count"] * (DATA.arm != "c"))
    model = clone(fitted())
    model._restore(fitted()._fitted)
    with pytest.raises(pgm.InputError, match=words) as caught:
        model.set_params(formula=formula, **arguments).fit(data)
    assert caught.value.cause == cause
    np.testing.assert_array_equal(model.predict(NEW), fitted().predict(NEW))


def test_y_must_agree_with_the_left_side():
    with pytest.raises(pgm.InputError, match="row 0, where the formula's left side, log"):
        pgm.Regression("log(size) ~ x").fit(DATA, DATA["size"])


def test_collinear_and_constant_terms_are_named_and_held_at_zero():
    data, formula = DATA.assign(twice=2 * DATA.x + 1, still=7), "y ~ x + twice + still + (x | g)"
    with pytest.warns(pgm.InputWarning) as caught:
        model = pgm.Regression(formula, method="mle").fit(data)
    assert "'still' is constant" in str(caught[0].message)
    assert "'twice' is a linear function of 'x'" in str(caught[1].message)
    np.testing.assert_allclose(model.coef_, [fitted().coef_[0], 0, 0], atol=1e-6)
    assert model.aic(data) == pytest.approx(fitted().aic(DATA))


def test_a_shape_without_end_is_the_poisson_and_says_so():
    with pytest.warns(pgm.InputWarning, match="no more dispersed"):
        model = pgm.Regression("size ~ 1", family="negative_binomial", method="mle").fit(DATA.assign(size=[3, 4] * 60))
    assert model.log_likelihood_ == pytest.approx(60 * stats.poisson(3.5).logpmf([3, 4]).sum(), abs=1e-4)


def test_a_formula_in_a_file_runs_nothing(tmp_path):
    fitted().save(path := tmp_path / "model.npz")
    _, content, arrays = read_archive(path)
    hostile = f"y ~ __import__('pathlib').Path('{tmp_path / 'ran'}').touch()"
    write_archive(path, json.loads(json.dumps(content).replace(SLOPES, hostile)), arrays)
    for attempt in (lambda: pgm.load(path), lambda: pgm.Regression(hostile).fit(DATA)):
        with pytest.raises(pgm.InputError, match="__import__"):
            attempt()
    assert not (tmp_path / "ran").exists()


@pytest.mark.arviz
def test_arviz_has_terms_and_groups_as_coordinates():
    model = fitted(method="map")
    found = model.to_arviz(DATA)
    assert set(found.posterior.data_vars) == {"coef", "intercept", "sigma", "sd_g", "corr_g", "effects_g"}
    assert found.posterior["effects_g"].sel(g="g03", g_term="x").item() == model.params_["effects_g"][3, 1]
    assert found.posterior["coef"].sel(term="x").item() == model.coef_[0]
    expected = stats.norm(model.predict(DATA), model.params_["sigma"]).logpdf(DATA.y)
    np.testing.assert_allclose(found.log_likelihood["y"][0, 0], expected)
    assert set(found.prior.data_vars) == set(found.posterior.data_vars)
    slopes = found.prior["sd_g"].sel(g_term="x").to_numpy().ravel()
    assert stats.kstest(slopes, stats.expon(0, DATA.y.std() / DATA.x.std()).cdf).pvalue > 1e-4


@pytest.mark.long
@pytest.mark.parametrize(
    ("formula", "family", "method"), [(SLOPES, "gaussian", pgm.MAP), ("count ~ x + (1 | g)", "poisson", pgm.MLE)]
)
def test_the_generic_solver_integrates_the_program_to_the_same_estimate(formula, family, method):
    generic, fast = (fitted(formula, family, method(solver=solver)) for solver in ("generic", "auto"))
    assert generic.diagnostics_["solver"] == "lbfgs"
    np.testing.assert_allclose(generic.summary(), fast.summary(), atol=2e-4)
