"""Comparing regressions from formulas, by row and by group, and their report."""

import base64
import functools
import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pgm
from pgm.core.precision import in_float64
from pgm.workflow.leave_one_out import leave_one_group_out
from tests.models.test_regression import DATA, SLOPES, fitted

GROUPS = np.arange(120) // 10


@functools.cache
def posterior(formula, family="gaussian"):
    return pgm.Regression(formula, family=family, method="mcmc", random_state=0).fit(DATA)


@in_float64
def by_group(model, groups):
    """The integrated log likelihoods under the first draw, and that draw."""
    draws = {site: value[:1] for site, value in model._fitted.result.flat().items()}
    found = np.ravel(list(model._fitted.model.by_set(model._read(DATA), groups, draws)))
    return found, {site: value[0] for site, value in draws.items()}


def test_a_gaussian_group_has_the_joint_normal_density_given_the_crossed_effects():
    found, at = by_group(fitted("y ~ x + (x || g) + (1 | g:arm) + (1 | size)", method="map"), GROUPS)
    mean = at["intercept"] + at["coef"][0] * DATA.x + at["effects_size"][DATA["size"] - 1, 0]
    for k, rows in DATA.groupby(GROUPS):
        arm, Z = rows.arm.to_numpy(object), np.column_stack([np.ones(10), rows.x]) * at["sd_g"]
        covariance = Z @ Z.T + at["sd_arm:g" if "sd_arm:g" in at else "sd_g:arm"] ** 2 * np.equal.outer(arm, arm)
        law = stats.multivariate_normal(mean[rows.index], covariance + at["sigma"] ** 2 * np.eye(10))
        assert found[k] == pytest.approx(law.logpdf(rows.y), abs=1e-8)


def test_a_binary_group_has_the_integral_over_its_effect():
    found, at = by_group(fitted("event ~ x + (1 | g)", "bernoulli"), GROUPS)
    u = np.linspace(-9, 9, 2001)[:, None]
    signed = np.where(DATA.event == "yes", 1, -1) * (
        at["intercept"] + at["coef"][0] * DATA.x.to_numpy() + at["sd_g"] * u
    )
    heights = special.log_expit(signed).reshape(-1, 12, 10).sum(2) + stats.norm.logpdf(u)
    np.testing.assert_allclose(found, special.logsumexp(heights, 0) + np.log(0.009), atol=1e-4)


@pytest.mark.arviz
@pytest.mark.long
def test_leaving_a_group_out_agrees_with_refitting_without_it_or_warns():
    model = posterior("y ~ z + (1 | g)")
    refit, exact = pgm.Regression(model.formula, method="mcmc", priors=model.priors_, random_state=0), []
    for _, rows in DATA.groupby(GROUPS):
        at = {site: np.ravel(value) for site, value in refit.fit(DATA.drop(rows.index)).draws_.items()}
        residuals = rows.y.to_numpy() - at["intercept"][:, None] - np.outer(at["coef"], rows.z)
        within, between = at["sigma"] ** 2, at["sigma"] ** 2 + 10 * at["sd_g"] ** 2
        squares = 10 * residuals.var(1) / within + 10 * residuals.mean(1) ** 2 / between
        logs = -(squares + 9 * np.log(within) + np.log(between) + 10 * np.log(2 * np.pi)) / 2
        exact.append(special.logsumexp(logs) - np.log(4000))
    pooled = pgm.LinearRegression(method="mcmc", random_state=0).fit(DATA[["z"]], DATA.y)
    with pytest.warns(pgm.InputWarning, match="Pareto k is above"):
        table = pgm.compare({"pooled": pooled, "groups": model}, DATA, DATA.y, by="g")
    assert table.index.tolist() == ["groups", "pooled"] and table.attrs["rows"] == 12
    found = in_float64(leave_one_group_out)(model, model._fitted, model._read(DATA), GROUPS)
    assert table.elpd_loo["groups"] == pytest.approx(found.total)
    assert table.high_k["groups"] == found.unreliable.sum() == 1  # a group far from all the others
    np.testing.assert_allclose(found.elpd[~found.unreliable], np.array(exact)[~found.unreliable], atol=0.15)
    with warnings.catch_warnings():  # that group's rows have a k near the limit, and which side is chance
        warnings.filterwarnings("ignore", "Model 'groups': Pareto k is above")
        by_row = pgm.compare({"groups": model}, DATA)
    assert by_row.elpd_loo.item() > table.elpd_loo["groups"] + 5


@pytest.mark.long
def test_models_of_different_things_are_not_compared():
    for first, second, words in (
        (posterior("size ~ z"), posterior("log(size) ~ z"), "different responses, or one on two scales"),
        (posterior("size ~ z"), posterior("size ~ z", "poisson"), "a density and the second a probability mass"),
    ):
        with pytest.raises(pgm.InputError, match=words):
            pgm.compare({"a": first, "b": second}, DATA)
    with pytest.raises(pgm.InputError, match="'subject'"):
        pgm.compare({"a": first}, DATA, by="subject")


def downloads(page):
    found = re.findall(r'download="(.*?)" href=".*?base64,(.*?)"', page)
    return {name: base64.b64decode(text).decode() for name, text in found}


def test_the_report_has_the_equations_and_the_table_for_a_paper(tmp_path):
    name, data = "=a_b & 5% <i>", DATA.assign(x=DATA.x.mask(DATA.index == 3))
    model = pgm.Regression(SLOPES.replace("x", f"`{name}`"), missing="drop")
    with pytest.warns(pgm.InputWarning, match="Left out 1"):
        data = data.rename(columns={"x": name})
        page = pgm.report(model.fit(data), data, path=tmp_path / "report.html").read_text()
    assert "y ~ Normal(eta, sigma)" in page and "correlated, for each of 12 levels" in page and "<i>" not in page
    table = pd.read_csv(io.StringIO(downloads(page)["coefficients.csv"]), index_col="term")
    assert table.index[1] == f"'{name}"
    np.testing.assert_allclose(table, pd.concat([model.coefficients(), model.variance_components()]))
    assert r"{=a\_b \& 5\% \textless{}i\textgreater{}} & $" in downloads(page)["coefficients.tex"]


def test_the_report_catches_counts_that_a_poisson_cannot_give(tmp_path):
    data = DATA.assign(count=np.random.default_rng(0).negative_binomial(0.5, 0.1, 120))
    for family, is_caught in (("poisson", True), ("negative_binomial", False)):
        page = pgm.report(pgm.Regression("count ~ x", family=family).fit(data), data, path=tmp_path / "r.html")
        assert ("as extreme as the data in: &#39;share of zeros&#39;, &#39;dispersion" in page.read_text()) == is_caught


@pytest.mark.arviz
@pytest.mark.long
@pytest.mark.parametrize(
    ("formula", "family"),
    [(SLOPES, "gaussian"), ("rating ~ x + arm + (1 | g)", "ordinal"), ("arm ~ z + (1 | g)", "categorical")],
)
def test_a_posterior_has_a_report(formula, family, tmp_path):
    page = pgm.report(posterior(formula, family), DATA, path=tmp_path / "report.html").read_text()
    assert {"Converged", "Group effects", "Effects", "Leave-one-out"} < set(re.findall("<h2>(.*)</h2>", page))
