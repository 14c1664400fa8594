import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density

import pgm
from tests.support import assert_moments, assert_same_posterior, posteriordb, table

FLAT = dist.ImproperUniform(dist.constraints.real, (), ())


def line(n_rows=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)) * [1, 10, 0.1] + [0, 50, 1]
    return X, 3 + X @ [1, 0.2, -4] + rng.normal(0, 2, n_rows)


def assert_stationary(model, program):
    """The program's log density is level at the estimate, in units of each parameter's own curvature."""
    with jax.enable_x64(True):
        flat, unravel = jax.flatten_util.ravel_pytree(model.params_)

        def density(position):
            return log_density(program, (), {}, unravel(position))[0]

        slope, curvature = jax.jit(lambda at: (jax.grad(density)(at), jax.hessian(density)(at)))(flat)
        np.testing.assert_allclose(slope / np.sqrt(-curvature.diagonal()), 0, atol=1e-5)


def test_mle_is_statsmodels_weighted_least_squares_on_text_columns():
    X, y = line()
    frame, weight = pd.DataFrame({"x": X[:, 1], "ward": list("abcb") * 10}), 1.0 + np.arange(40) % 3
    model = pgm.LinearRegression(method="mle").fit(frame, y, weight)
    peer = sm.WLS(y, sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float)), weight).fit()
    np.testing.assert_allclose([model.intercept_, *model.coef_], peer.params, rtol=1e-10)
    np.testing.assert_allclose(model.predict(frame), peer.fittedvalues, rtol=1e-10)
    assert model.params_["sigma"] == pytest.approx(np.sqrt(peer.ssr / weight.sum()))
    assert model.coef_names_.tolist() == ["x", "ward[b]", "ward[c]"]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"fit_intercept": False},
        {"beliefs": [pgm.Slope(1, 5, 5.1)], "priors": {"sigma": dist.LogNormal(0, 0.3)}},
        {"priors": {"coef": dist.StudentT(3, 0, 1)}},
    ],
    ids=["default", "no intercept", "wrong belief", "generic"],
)
def test_map_is_a_stationary_point_of_the_program(arguments):
    X, y = line()
    model = pgm.LinearRegression(random_state=0, **arguments).fit(X, y)
    assert_stationary(model, model.program(X, y))


@pytest.mark.arviz
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("kidiq-kidscore_momiq", {"priors": {"intercept": FLAT, "coef": FLAT, "sigma": dist.HalfCauchy(2.5)}}),
        ("sblrc-blr", {"fit_intercept": False, "priors": {"coef": dist.Normal(0, 10), "sigma": dist.HalfNormal(10)}}),
    ],
)
def test_posteriordb(name, arguments):
    reference = posteriordb(name)
    model = pgm.LinearRegression(method="mcmc", random_state=0, **arguments).fit(
        *table(f"posteriordb/{reference['data']}")
    )
    draws = np.dstack([model.draws_[site] for site in ("intercept", "coef", "sigma") if site in model.draws_])
    assert model.diagnostics_["solver"] == "exact"
    assert_moments(draws, *([p[key] for p in reference["parameters"].values()] for key in ("mean", "sd", "mcse_mean")))


@pytest.mark.arviz
@pytest.mark.long
def test_exact_draws_match_nuts_on_few_rows_under_a_bounded_prior():
    X, y = line(10)
    exact, nuts = (
        pgm.LinearRegression(method=pgm.MCMC(2000, solver=s), priors={"sigma": dist.Uniform(1, 3)}, random_state=0).fit(
            X, y
        )
        for s in ("auto", "generic")
    )
    for site in nuts.draws_:
        assert_same_posterior(exact.draws_[site], nuts.draws_[site])


def test_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    priors = {"coef": dist.Normal(0, 1), "intercept": dist.Normal(2, 3), "sigma": dist.LogNormal(0, 0.7)}
    for _ in range(200):
        X, coef, intercept, sigma = rng.normal(size=(4, 2)), rng.normal(size=2), rng.normal(2, 3), rng.lognormal(0, 0.7)
        model = pgm.LinearRegression(method=pgm.MCMC(9, 0, 1), priors=priors, random_state=rng)
        draws = model.fit(X, rng.normal(intercept + X @ coef, sigma)).draws_
        ranks.append((np.dstack([draws[site] for site in priors])[0] < [*coef, intercept, sigma]).sum(0))
    for own in np.transpose(ranks):
        assert scipy.stats.chisquare(np.bincount(own, minlength=10)).pvalue > 1e-3


def test_intervals_under_flat_priors_are_the_classical_ones():
    X, y = line(15)
    priors = {"intercept": FLAT, "coef": FLAT, "sigma": dist.LogUniform(1e-3, 1e3)}
    model = pgm.LinearRegression(method=pgm.MCMC(20_000), priors=priors, random_state=0).fit(X, y)
    peer = sm.OLS(y, sm.add_constant(X)).fit().get_prediction()
    for kind in ("observation", "mean"):
        low, high = peer.conf_int(obs=kind == "observation", alpha=0.1).T
        error = (np.array(model.predict_interval(X, kind=kind)) - [low, high]) / (high - low)
        assert np.abs(error).max() < 0.012  # 4.5 Monte Carlo errors of a 5% quantile
    assert model.sample_y(X, 7).shape == (7, 15)


def test_a_slope_belief_has_its_stated_prior_probability():
    model = pgm.LinearRegression(beliefs=[pgm.Slope(1, 3, 9, per=10, prob=0.8)]).fit(*line())
    prior = model.priors_["coef"]
    assert scipy.stats.norm(prior.loc[1], prior.scale[1]).interval(0.8) == pytest.approx((0.3, 0.9))


@pytest.mark.parametrize("method", ["mle", "map"])
@given(power=st.integers(-8, 8), y_power=st.integers(-8, 8), offset=st.sampled_from([0, 1e3, 1e8]))
def test_units_and_offsets_change_no_prediction(method, power, y_power, offset):
    X, y = line()
    moved, unit = (X + offset) * 10.0**power, 10.0**y_power
    model = pgm.LinearRegression(method=method)
    expected, sigma = model.fit(X, y).predict(X), model.params_["sigma"]
    np.testing.assert_allclose(
        model.fit(moved, (y + offset) * unit).predict(moved) / unit - offset, expected, atol=1e-5
    )
    assert model.params_["sigma"] / unit == pytest.approx(sigma, rel=1e-5)


def test_very_small_noise_is_measured():
    X, _ = line(200)
    noise = np.random.default_rng(1).normal(0, 1e-8, 200)
    sigma = pgm.LinearRegression().fit(X, X @ [1, 2, 3] + noise).params_["sigma"]
    assert sigma == pytest.approx(np.sqrt(sm.OLS(noise, sm.add_constant(X)).fit().ssr / 200), rel=1e-3)


@pytest.mark.parametrize("slope", [2, 0])
def test_an_exact_fit_says_that_the_noise_is_unknown(slope):
    X = np.arange(10.0)[:, None]
    y = 1 + slope * X[:, 0]
    with pytest.raises(pgm.InputError, match="reproduce y exactly"):
        pgm.LinearRegression(method="mle").fit(X, y)
    with pytest.warns(pgm.InputWarning, match="reproduce y exactly"):
        np.testing.assert_allclose(pgm.LinearRegression().fit(X, y).predict(X), y)
    with pytest.warns(pgm.ConvergenceWarning, match="collapses"):
        pgm.LinearRegression(method="mcmc").fit(X, y)
    assert pgm.LinearRegression(method="mle", fixed={"sigma": 1}).fit(X, y).coef_ == pytest.approx([slope])


def test_more_columns_than_rows_give_the_kernel_form_of_ridge_regression():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    model = pgm.LinearRegression(fit_intercept=False, priors={"coef": dist.Normal(0, 1)}, fixed={"sigma": 2}).fit(X, y)
    np.testing.assert_allclose(model.coef_, X.T @ np.linalg.solve(X @ X.T + 4 * np.eye(10), y), atol=1e-10)
    assert pgm.LinearRegression(method="mcmc", random_state=0).fit(X, y).params_["sigma"] > 0.1


def test_collinear_and_constant_columns_are_named():
    X, y = line()
    with pytest.warns(pgm.InputWarning, match="Collinear columns: 3 is a linear function of 0"):
        twice = pgm.LinearRegression(method="mle").fit(np.column_stack([X, 2 * X[:, 0]]), y)
    with pytest.warns(pgm.InputWarning, match="Column 3 is constant"):
        constant = pgm.LinearRegression(method="mle").fit(np.column_stack([X, np.full(40, 7)]), y)
    for model in (twice, constant):
        np.testing.assert_allclose(model.coef_, [*sm.OLS(y, sm.add_constant(X)).fit().params[1:], 0])


def test_svi_is_close_to_the_exact_posterior():
    exact, svi = (pgm.LinearRegression(method=m, random_state=0).fit(*line(200)).summary() for m in ("mcmc", "svi"))
    assert ((svi["mean"] - exact["mean"]).abs() < 0.2 * exact["sd"]).all()
    np.testing.assert_allclose(svi["sd"], exact["sd"], rtol=0.15)


def test_bad_input_is_named():
    X, y = line()
    with pytest.raises(pgm.InputError, match="takes Slope"):
        pgm.LinearRegression(beliefs=[pgm.OddsRatio(0, 1, 2)]).fit(X, y)
    with pytest.raises(pgm.InputError, match="must be a finite number"):
        pgm.LinearRegression().fit(X, ["a"] * 40)
    with pytest.raises(pgm.InputError, match="method='mcmc'"):
        pgm.LinearRegression().fit(X, y).predict_interval(X)
