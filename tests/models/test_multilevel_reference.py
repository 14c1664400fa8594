"""Every regression of the reference data: R's likelihood fit, and a posterior that needs no tuning."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm
from tests.models.test_regression import DATA
from tests.support import assert_moments, assert_same_posterior, data_path

pytestmark = pytest.mark.long
NAMES = """sleepstudy sleepstudy_reml sleepstudy_uncorrelated penicillin pastes dyestuff2 insteval cbpp verbagg epil
    epil_negative_binomial quine insurance wine_ratings wine_judges biochemists biochemists_inflation cherry_trees food
    birthwt mcycle""".split()  # noqa: SIM905

# glmer's numerical Hessian failed on these rows: it gives the intercept an error of 0.005, though 24 items with a
# spread of 0.5 alone imply 0.1. These are the estimates and errors of glmmTMB 1.1.14, whose likelihood is also higher.
_TERMS = ["intercept", "Anger", "Gender[M]", "btype[scold]", "btype[shout]", "situ[self]"]
_VERBAGG = {
    "coefficients": dict(zip(_TERMS, [0.19906, 0.05743, 0.32072, -1.05880, -2.10539, -1.05546], strict=True)),
    "se": dict(zip(_TERMS, [0.40653, 0.01684, 0.19193, 0.25728, 0.25947, 0.21078], strict=True)),
}


def reference(name, **arguments):
    known = json.loads(data_path("reference/fits.json").read_text())[name]
    if name == "verbagg":
        known |= _VERBAGG
    (path,) = data_path("reference").glob(f"{known['data']}.csv*")
    arguments = {key: known[key] for key in ("family", "auxiliary", "reml") if key in known} | arguments
    return pgm.Regression(known["formula"], **arguments).fit(pd.read_csv(path)), known


def test_no_reference_is_left_out():
    fits = json.loads(data_path("reference/fits.json").read_text())
    assert [name for name, own in fits.items() if "family" in own] == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_the_likelihood_fit_is_that_of_r(name):
    model, known = reference(name, method="mle")
    is_approximate = model.diagnostics_["solver"] == "laplace"
    assert model.log_likelihood_ == pytest.approx(known["log_likelihood"], abs=0.01 if is_approximate else 0.001)
    table, se = model.coefficients(), pd.Series(known.get("se", {}), dtype=float)
    assert_allclose(table.se[se.index], se, 0.02)
    assert_allclose(
        (table.estimate[se.index] - pd.Series(known.get("coefficients", {}), dtype=float)[se.index]) / se, 0, atol=0.02
    )


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("sleepstudy_reml", "insteval")])
def test_the_posterior_has_no_divergence_and_lies_near_the_likelihood_fit(name):
    model, known = reference(name, method="mcmc", random_state=0)
    assert (model.diagnostics_["solver"], model.diagnostics_["divergences"]) == ("hmc", 0)
    table = model.coefficients()
    for term, se in known.get("se", {}).items():
        assert abs(table.estimate[term] - known["coefficients"][term]) < se, term


def test_eight_schools_has_the_posterior_of_posteriordb():
    data = pd.DataFrame({"y": [28, 8, -3, 7, -1, 1, 18, 12], "school": list("ABCDEFGH")})
    model = pgm.Regression(
        "y ~ 1 + (1 | school)",
        fixed={"sigma": [15, 10, 16, 11, 9, 11, 10, 18]},
        priors={"intercept": dist.Normal(0, 5), "sd(1|school)": dist.HalfCauchy(5)},
        method="mcmc",
        random_state=0,
    ).fit(data)
    assert model.diagnostics_["divergences"] == 0
    assert_moments(model.draws_["intercept"], 4.411, 3.309, 0.033)
    assert_moments(model.draws_["sd_school"], 3.602, 3.198, 0.032)


@pytest.mark.parametrize(
    ("formula", "family", "arguments"),
    [
        ("size ~ x + (1 | g) + (1 | arm)", "lognormal", {"auxiliary": {"sigma": "~ z"}}),
        ("y ~ x + (x | g)", "student_t", {}),
        ("arm ~ z + (1 | g)", "categorical", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")  # NUTS has a rare divergence
def test_the_sampler_agrees_with_nuts_on_the_program(formula, family, arguments):
    fast, generic = (
        pgm.Regression(formula, family=family, method=method, random_state=0, **arguments).fit(DATA)
        for method in ("mcmc", pgm.MCMC(750, solver="generic", target_accept=0.99))
    )
    assert fast.converged_
    for site in ("coef", "intercept", "sd_g"):
        assert_same_posterior(fast.draws_[site], generic.draws_[site])


def test_svi_is_near_the_posterior():
    exact, svi = (
        pgm.Regression("count ~ x + (1 | g)", family="poisson", method=method, random_state=0).fit(DATA).coefficients()
        for method in ("mcmc", "svi")
    )
    assert_allclose((svi.estimate - exact.estimate) / exact.se, 0, atol=0.2)
    assert_allclose(svi.se, exact.se, 0.2)


def test_the_effects_alone_are_drawn_when_all_else_is_known():
    fixed = {"intercept": 0.5, "sigma": 2.0, "sd(1|g)": 1.0}
    model = pgm.Regression("y ~ 1 + (1 | g)", fixed=fixed, method="mcmc", random_state=0).fit(DATA)
    precision = 1 + 10 / 4
    mean = (DATA.y - 0.5).groupby(DATA.g).sum() / 4 / precision
    assert_moments(model.draws_["effects_g"], mean, np.full(12, precision**-0.5))
