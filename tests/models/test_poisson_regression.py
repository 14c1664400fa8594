import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.special
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import pgm
from tests.models.test_linear import assert_stationary
from tests.support import assert_moments, assert_same_posterior


def counts(n_rows=80, seed=0, rate=1.0):
    rng = np.random.default_rng(seed)
    X, exposure = rng.normal(size=(n_rows, 2)) * [1, 10] + [0, 50], rng.uniform(0.5, 4, n_rows)
    return X, rng.poisson(rate * exposure * np.exp(X @ [0.5, 0.02] - 1)), exposure


@given(seed=st.integers(0, 10**6), rate=st.sampled_from([0.3, 10, 1e9]), unit=st.sampled_from([1e-9, 1, 1e9]))
def test_mle_is_statsmodels_for_any_size_of_counts_and_exposure(seed, rate, unit):
    X, y, exposure = counts(seed=seed, rate=rate)
    weight = np.arange(80) % 3
    model = pgm.PoissonRegression(method="mle").fit(X, y, weight, exposure=exposure * unit)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure, freq_weights=weight).fit()
    np.testing.assert_allclose([model.intercept_ + np.log(unit), *model.coef_], peer.params, atol=1e-7)
    np.testing.assert_allclose(model.predict(X, exposure=exposure * unit), peer.fittedvalues, rtol=1e-6)
    if rate < 1e9:
        score = model.score(X, y, weight, exposure=exposure * unit)
        assert score == pytest.approx(1 - peer.deviance / peer.null_deviance, abs=1e-5)


def test_many_rows_take_the_compiled_path_to_the_same_answer():
    X, y, exposure = counts(100_000)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), exposure=exposure).fit()
    np.testing.assert_allclose(pgm.PoissonRegression(method="mle").fit(X, y, exposure=exposure).coef_, peer.params[1:])


def test_map_is_a_stationary_point_of_the_program():
    X, y, exposure = counts()
    model = pgm.PoissonRegression(beliefs=[pgm.RateRatio(1, 1.5, 2, per=10)]).fit(X, y, exposure=exposure)
    assert_stationary(model, model.program(X, y, exposure=exposure))
    prior = model.priors_["coef"]
    assert np.exp(scipy.stats.norm(10 * prior.loc[1], 10 * prior.scale[1]).interval(0.9)) == pytest.approx((1.5, 2))


def test_units_and_offsets_change_no_default_prediction():
    X, y, exposure = counts()
    plain = pgm.PoissonRegression().fit(X, y, exposure=exposure).predict(X, exposure=1)
    moved = pgm.PoissonRegression().fit(X * [1e-8, 1] + [0, 1e8], y, exposure=365 * exposure)
    np.testing.assert_allclose(moved.predict(X * [1e-8, 1] + [0, 1e8], exposure=365), plain, rtol=1e-6)


@pytest.mark.arviz
def test_hmc_matches_nuts_and_arviz_gets_the_likelihood_with_exposure():
    X, y, exposure = counts(25, rate=0.5)
    fast, nuts = (
        pgm.PoissonRegression(method=pgm.MCMC(solver=solver), random_state=0).fit(X, y, exposure=exposure)
        for solver in ("auto", "generic")
    )
    assert (fast.diagnostics_["solver"], nuts.diagnostics_["solver"]) == ("hmc", "nuts")
    for site in nuts.draws_:
        assert_same_posterior(fast.draws_[site], nuts.draws_[site])
    mean = exposure * np.exp(fast.draws_["intercept"][..., None] + fast.draws_["coef"] @ X.T)
    found = fast.to_arviz(X, y, exposure=exposure)
    np.testing.assert_allclose(found["log_likelihood"]["y"], scipy.stats.poisson.logpmf(y, mean))
    np.testing.assert_allclose(fast.predict_draws(X, exposure=exposure, kind="mean"), mean)
    np.testing.assert_allclose(fast.rate_ratios()["low"], np.exp(np.quantile(fast.draws_["coef"], 0.05, (0, 1))))
    low, high = fast.predict_interval(X, exposure=exposure)
    mass = (scipy.stats.poisson.cdf(high, mean) - scipy.stats.poisson.cdf(low - 1, mean)).mean((0, 1))
    assert (mass > 0.88).all()
    assert not (low % 1).any()


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")  # the runs are short on purpose
def test_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    priors = {"coef": dist.Normal(0, 0.5), "intercept": dist.Normal(1, 0.5)}
    for _ in range(100):
        X, exposure, truth = rng.normal(size=(8, 2)), rng.uniform(0.5, 2, 8), rng.normal([0, 0, 1], 0.5)
        model = pgm.PoissonRegression(method=pgm.MCMC(20, 50, 1), priors=priors, random_state=rng)
        draws = model.fit(X, rng.poisson(exposure * np.exp(truth[2] + X @ truth[:2])), exposure=exposure).draws_
        ranks.append((np.dstack([draws[site] for site in priors])[0, ::5] < truth).sum(0))
    for own in np.transpose(ranks):
        assert scipy.stats.chisquare(np.bincount(own, minlength=5)).pvalue > 1e-3


@pytest.mark.parametrize("mean", [3, 1e10])
def test_new_counts_have_the_mean_and_variance_of_their_exposure(mean):
    model = pgm.PoissonRegression(fixed={"intercept": 0, "coef": 0}).fit([[0], [1]], [1, 2])
    draws = model.sample_y([[0]], 20_000, exposure=mean, random_state=0)
    assert draws.dtype.kind == "i"
    assert draws.mean() == pytest.approx(mean, abs=4.5 * (mean / 20_000) ** 0.5)
    assert draws.var() == pytest.approx(mean, rel=0.05)


def test_prior_counts_scale_with_exposure():
    model = pgm.PoissonRegression(priors={"coef": dist.Normal(0, 1e-6), "intercept": dist.Normal(0, 1e-6)})
    draws = model.sample_prior([[0], [1]], [1, 2], 400, exposure=[100, 400], random_state=0)
    np.testing.assert_allclose(draws.mean(0), [100, 400], rtol=0.03)


@pytest.mark.parametrize(
    ("y", "message"), [([0, 0, 2, 3], "rows that 0 sets apart"), ([0, 0, 0, 0], "Every count is 0:")]
)
def test_counts_that_are_all_zero_have_no_mle_but_a_default_answer(y, message):
    X = [[0], [0], [1], [1]]
    with pytest.raises(pgm.InputError, match=message):
        pgm.PoissonRegression(method="mle").fit(X, y)
    assert 0 < pgm.PoissonRegression().fit(X, y).predict(X)[0] < 0.5


@pytest.mark.parametrize(
    ("y", "exposure", "message"),
    [
        ([1, 1.5], None, "y is 1.5 in row 1, but must be a count"),
        ([-1, 1], None, "y is -1 in row 0"),
        ([1, 2], [1, 0], "exposure is 0 in row 1, where the count is 2"),
        ([1, 2], [1, -1], "exposure is -1 in row 1, but must be a number of at least 0"),
        ([1, 2], [1, np.nan], "exposure is NaN in row 1"),
        ([1, 2], [1], "exposure has 1"),
    ],
)
def test_bad_counts_and_exposure_are_named(y, exposure, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.PoissonRegression().fit([[0], [1]], y, exposure=exposure)


def test_a_fit_with_exposure_refuses_counts_without_it_and_keeps_no_rows():
    X, y, exposure = counts()
    model = pgm.PoissonRegression().fit(X, y, exposure=exposure)
    for method in (model.score, model.program, model.to_arviz):
        with pytest.raises(pgm.InputError, match="Pass exposure="):
            method(X, y)
    with pytest.warns(pgm.InputWarning, match="predicts for one unit"):
        rates = model.predict(X)
    np.testing.assert_allclose(rates * exposure, model.predict(X, exposure=exposure))
    assert model.fit(X, y).score(X, y) > 0


def test_too_few_iterations_warn():
    with pytest.warns(pgm.ConvergenceWarning, match="max_iter=2"):
        assert not pgm.PoissonRegression(method=pgm.MLE(max_iter=2)).fit(*counts(rate=100)[:2]).converged_


@pytest.mark.arviz
def test_the_fast_sampler_shortens_its_step_at_the_wall_of_counts_that_are_all_zero():
    priors = {"coef": dist.Normal(0, 5)}
    model = pgm.PoissonRegression(fit_intercept=False, priors=priors, method=pgm.MCMC(2000, 100), random_state=0)
    model.fit([[1], [1]], [0, 0])
    grid = np.linspace(-30, 5, 7001)
    density = scipy.special.softmax(scipy.stats.norm.logpdf(grid, 0, 5) - 2 * np.exp(grid))
    assert (model.diagnostics_["solver"], model.diagnostics_["divergences"]) == ("hmc", 0)
    assert_moments(model.draws_["coef"], mean := density @ grid, np.sqrt(density @ (grid - mean) ** 2))
