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
