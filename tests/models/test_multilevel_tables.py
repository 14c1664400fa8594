"""The tables of ``Regression``, against R's reference fits, statsmodels and closed forms."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pgm
from tests.support import data_path


@functools.cache
def reference(name):
    """Our fit, the rows, and R's values."""
    known = json.loads(data_path("reference/fits.json").read_text())[name]
    data = pd.read_csv(data_path(f"reference/{known['data']}.csv"))
    arguments = {key: known[key] for key in ("family", "auxiliary", "reml") if key in known}
    return pgm.Regression(known["formula"], method="mle", **arguments).fit(data), data, known


@pytest.mark.parametrize("name", ["sleepstudy", "sleepstudy_uncorrelated", "pastes", "dyestuff2", "cbpp", "birthwt"])
def test_the_tables_have_the_names_and_values_of_r(name):
    model, _, known = reference(name)
    table, components = model.coefficients(), model.variance_components()
    assert list(table.index) == list(known["se"])
    assert_allclose(table.se, list(known["se"].values()), 0.02)
    assert_allclose((table.estimate - pd.Series(known["coefficients"])) / table.se, 0, atol=0.02)
    assert components.estimate.to_dict() == pytest.approx(known.get("variance_components", {}), rel=1e-3, abs=1e-3)
    assert list(components.se.isna()) == list(components.estimate == 0)


def test_marginal_effects_are_those_of_r():
    model, data, known = reference("birthwt")
    table = model.marginal_effects(data, ["age", "smoke"])
    assert table.estimate.to_dict() == pytest.approx(known["marginal_effects"], rel=1e-4)
    assert table.se.to_dict() == pytest.approx(known["marginal_effects_se"], rel=1e-3)


def test_group_effects_are_the_conditional_normal_given_the_estimates():
    model, data, _ = reference("sleepstudy")
    sd_0, sd_1, corr, sigma = model.variance_components().estimate
    rows = data[data.Subject == data.Subject.iloc[-1]]
    Z, prior = np.column_stack([np.ones(len(rows)), rows.Days]), np.outer([sd_0, sd_1], [sd_0, sd_1])
    covariance = np.linalg.inv(Z.T @ Z / sigma**2 + np.linalg.inv(prior * [[1, corr], [corr, 1]]))
    mode = covariance @ Z.T @ (rows.Reaction - Z @ model.coefficients().estimate) / sigma**2
    table = model.group_effects("Subject").loc[data.Subject.iloc[-1]]
    assert list(table.index) == ["1", "Days"]
    assert_allclose(table[["estimate", "se"]].T, [mode, np.sqrt(covariance.diagonal())], 1e-6)
    with pytest.raises(pgm.InputError, match="Unknown group 'Days'. The valid ones are 'Subject'"):
        model.group_effects("Days")


def test_the_errors_of_variance_components_in_a_balanced_design():
    """Each mean square is a scaled chi-square, whose logarithm has the variance 2 / degrees of freedom."""
    data = reference("pastes")[1]
    model = pgm.Regression("strength ~ (1 | batch)", method="mle", reml=True).fit(data)
    table = model.variance_components()
    (sd, sigma), n_groups, size = table.estimate, 10, 6
    within, between = 2 * sigma**4 / (n_groups * (size - 1)), 2 * (sigma**2 + size * sd**2) ** 2 / (n_groups - 1)
    assert_allclose(table.se, [np.sqrt(within + between) / size / 2 / sd, np.sqrt(within) / 2 / sigma], 1e-3)
    assert_allclose(table.low * table.high, table.estimate**2)


def test_expected_values_follow_predict_under_each_kind_of_group():
    model, data, _ = reference("cbpp")
    for groups in ("fitted", "new", "zero"):
        means = [model.predict(data.assign(period=period), groups=groups).mean() for period in ("p1", "p3")]
        assert_allclose(model.expected(data, {"period": ["p1", "p3"]}, groups=groups).estimate, means)
        assert_allclose(model.marginal_effects(data, groups=groups).estimate["period[p3]"], means[1] - means[0])


@pytest.mark.filterwarnings("ignore:.*holds the effects of")
def test_a_slope_keeps_each_row_in_its_group():
    data = reference("sleepstudy")[1]
    model = pgm.Regression("Reaction ~ Days + (1 | Days) + (1 | Subject)", method="mle", fixed={"sd(1|Days)": 9.0})
    rows = data[data.Days < 3]
    assert_allclose(model.fit(data).marginal_effects(rows).loc["Days"], model.coefficients().loc["Days"], 1e-5)


def test_slopes_through_functions_and_none_through_a_step():
    data = reference("birthwt")[1]
    model = pgm.Regression("lwt ~ log(age) + I(age^2)", method="mle").fit(data)
    assert_allclose(
        model.marginal_effects(data).estimate, model.coef_ @ [(1 / data.age).mean(), 2 * data.age.mean()], 1e-5
    )
    with pytest.warns(pgm.InputWarning, match="'age' enters a comparison"):
        table = pgm.Regression("lwt ~ I(age >= 30)", method="mle").fit(data).marginal_effects(data)
    assert table.isna().all(axis=None)


def test_a_categorical_response_against_statsmodels():
    data = reference("birthwt")[1]
    model = pgm.Regression("race ~ age + lwt", family="categorical", method="mle").fit(data)
    peer = smf.mnlogit("code ~ age + lwt", data.assign(code=pd.factorize(data.race, sort=True)[0])).fit(disp=False)
    assert_allclose(model.coefficients().se, peer.bse.T.stack(), 1e-3)
    assert_allclose(model.marginal_effects(data).se, peer.get_margeff().margeff_se.T.ravel(), 1e-3)
    assert list(model.contrast("age - lwt").index) == [("other", "age - lwt"), ("white", "age - lwt")]


@pytest.mark.parametrize("scale", [1, 5e3, 5e4])
def test_the_slope_of_a_logged_column_with_zeros(scale):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(300) < 0.3, 0, rng.exponential(scale, 300))
    rows = pd.DataFrame({"x": x, "y": rng.normal(np.log1p(x))})
    model = pgm.Regression("y ~ log(x + 1)", method="mle").fit(rows)
    assert_allclose(model.marginal_effects(rows).estimate, (model.coef_ / (x + 1)).mean(), 1e-5)


def test_a_point_fit_says_that_its_errors_are_not_of_single_groups():
    rng, g = np.random.default_rng(0), np.arange(10).repeat(20)
    rows = pd.DataFrame({"g": g, "y": rng.normal(rng.normal(0, 5, 10)[g])})
    model = pgm.Regression("y ~ 1 + (1 | g)", method="mle").fit(rows)
    assert_allclose(model.expected(rows).se, model.expected(rows[:1], groups="zero").se)
    for arguments in ({"data": rows, "by": "g"}, {"data": rows[:1]}, {"data": rows, "at": {"g": 3}}):
        with pytest.warns(pgm.InputWarning, match="holds the effects of 'g'"):
            model.expected(**arguments)


@pytest.mark.long
def test_a_new_groups_mean_that_one_draw_decides_gets_a_warning():
    g = np.arange(4).repeat(25)
    rows = pd.DataFrame({"g": g, "y": np.random.default_rng(0).poisson(np.array([2, 5, 12, 30])[g])})
    model = pgm.Regression("y ~ 1 + (1 | g)", family="poisson", method="mcmc", random_state=0).fit(rows)
    assert model.predict(rows).mean() == pytest.approx(rows.y.mean(), rel=0.01)
    for ask in (model.predict, model.expected):
        with pytest.warns(pgm.InputWarning, match="rests on a few draws"):
            ask(rows, groups="new")


def test_values_that_are_fixed_by_row_are_checked_and_never_guessed():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200), "p": rng.uniform(0.1, 0.5, 200), "y": rng.poisson(1, 200)})
    model = pgm.Regression("y ~ x", family="zero_inflated_poisson", fixed={"zero_prob": "p"}, method="mle")
    with pytest.raises(pgm.InputError, match="'zero_prob' was fixed for each training row"):
        model.fit(rows).predict(rows[["x"]])
    with pytest.raises(pgm.InputError, match="above 0 and below 1"):
        model.fit(rows.assign(p=100 * rows.p))
    pooled = pgm.Regression("x ~ 1", fixed={"sigma": rows.p.to_numpy()}, method="mle").fit(rows)
    assert pooled.aic(rows) == pytest.approx(2 - 2 * pooled.log_likelihood_)
    with pytest.raises(pgm.InputError, match="'sigma' was fixed for each training row"):
        pooled.aic(rows.sort_values("x"))


def test_successes_and_failures_in_another_order_get_a_warning():
    rows = pd.DataFrame({"x": np.arange(6), "ill": [1, 2, 2, 3, 4, 4], "well": [4, 3, 3, 2, 1, 1]})
    with pytest.warns(pgm.InputWarning, match="index of X in another order"):
        pgm.Regression("~ x", family="binomial").fit(rows, rows[["ill", "well"]][::-1])


def test_errors_of_slopes_and_of_arms_need_no_warning_and_keep_their_digits():
    rng, g = np.random.default_rng(0), np.arange(20).repeat(10)
    rows = pd.DataFrame({"g": g, "arm": g % 2 == 1, "x": rng.exponential(5e7, 200) * (rng.random(200) < 0.7)})
    rows["y"] = rng.normal(1e4 + rng.normal(size=20)[g])
    model = pgm.Regression("y ~ x + arm + (1 | g)", method="mle").fit(rows)
    assert_allclose(model.marginal_effects(rows, "x", by="g").se, model.coefficients().se["x"], 1e-3)
    assert_allclose(model.expected(rows, by="arm").se, model.expected(rows, by="arm", groups="zero").se, 1e-3)
    assert_allclose(model.expected(rows.assign(g=-1)).se, model.expected(rows, groups="zero").se, 1e-3)


def test_new_rows_share_the_effect_of_the_one_grouping_that_they_name():
    rng, rows = np.random.default_rng(0), pd.DataFrame({"g": np.arange(200) % 10, "h": np.arange(200) // 20})
    fixed = {"sd(1|g)": 1, "sd(1|h)": 2, "sigma": 1}
    model = pgm.Regression("y ~ (1 | g) + (1 | h)", fixed=fixed, method="mle").fit(rows.assign(y=rng.normal(size=200)))
    drawn = model.sample_y(rows[["h"]][:2], 4000, groups="new", random_state=0)
    assert_allclose(np.cov(drawn.T), [[6, 4], [4, 6]], 0.1)
