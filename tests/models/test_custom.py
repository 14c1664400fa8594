"""The generic back-ends, on programs whose answers are known in closed form."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
from sklearn.linear_model import Lasso

import pgm
from tests.support import assert_moments

X = np.column_stack([np.ones(30), 2000 + np.arange(30.0)])
y = 3 + 0.5 * np.arange(30) + np.sin(np.arange(30))
COVARIANCE = np.linalg.inv(X.T @ X / 4 + np.eye(2) / 1e6)
MEAN = COVARIANCE @ X.T @ y / 4


class Linear(pgm.Model):
    dims = {"coef": ("feature",)}
    effects = {pgm.Slope: "coef"}

    def program(self, X, y=None):
        coef = numpyro.sample("coef", dist.Normal(0, 1000).expand([X.shape[1]]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(5))
        numpyro.deterministic("at_2030", coef[0] + 2030 * coef[1])
        with numpyro.plate("row", len(X)):
            numpyro.sample("y", dist.Normal(numpyro.deterministic("fitted", X @ coef), sigma), obs=y)


class Coin(pgm.Model):
    def program(self, X, y=None):
        numpyro.sample("heads", dist.Bernoulli(numpyro.sample("p", dist.Beta(2, 3))), obs=X[:, 0])


class Schools(pgm.Model):
    def program(self, X, y=None):
        spread = numpyro.sample("spread", dist.HalfCauchy(5))
        with numpyro.plate("school", len(X)):
            numpyro.sample("y", dist.Normal(numpyro.sample("effect", dist.Normal(0, spread)), X[:, 0]), obs=y)


def program_of(function):
    return type("Faulty", (pgm.Model,), {"program": lambda self, X, y=None: function(X, y)})()


def linear(method, **arguments):
    return pgm.CustomRegressor(Linear(), method=method, random_state=0, **arguments)


def test_mle_is_weighted_least_squares_even_on_a_year():
    weight = 1 + np.arange(30) % 3
    model = linear("mle").fit(X, y, weight)
    coef, (squares,) = np.linalg.lstsq(X * weight[:, None] ** 0.5, y * weight**0.5)[:2]
    np.testing.assert_allclose(model.params_["coef"], coef, rtol=1e-7)
    assert model.params_["sigma"] == pytest.approx((squares / weight.sum()) ** 0.5, rel=1e-7)
    assert model.diagnostics_["trace"][-1] == pytest.approx(
        weight @ st.norm(X @ coef, model.params_["sigma"]).logpdf(y)
    )
    assert set(model.params_) == {"coef", "sigma", "at_2030"}


def test_map_has_no_jacobian():
    model = linear("map", fixed={"coef": MEAN}).fit(X, y)
    # The derivative in sigma of the log likelihood plus the half-normal's log density vanishes.
    sigma, squares = model.params_["sigma"], ((y - X @ MEAN) ** 2).sum()
    assert -30 / sigma + squares / sigma**3 - sigma / 25 == pytest.approx(0, abs=1e-7)


def test_map_takes_a_probability_in_the_log_odds_basis():
    assert pgm.CustomEstimator(Coin()).fit([[1], [1], [0]]).params_["p"] == pytest.approx((2 + 2) / (3 + 5))
    assert pgm.CustomEstimator(Coin(), priors={"p": dist.Uniform()}).fit([[1], [1], [0]]).params_["p"] == pytest.approx(
        3 / 5
    )


@pytest.mark.parametrize("method", ["mcmc", pgm.SVI(num_samples=4000)], ids=["nuts", "svi"])
def test_the_posterior_and_predictions_of_a_linear_model(method):
    model = linear(method, fixed={"sigma": 2}).fit(X, y)
    assert_moments(model.draws_["coef"], MEAN, np.sqrt(COVARIANCE.diagonal()))
    new = np.array([[1.0, 2030]])
    center, variance = (new @ MEAN).item(), (new @ COVARIANCE @ new.T).item()
    assert_moments(model.draws_["at_2030"], center, variance**0.5)
    assert_moments(model.predict_draws(new).to_numpy(), center, (variance + 4) ** 0.5)
    assert_moments(model.sample_y(new, 1000)[None], center, (variance + 4) ** 0.5)
    assert model.predict(new)[0] == pytest.approx(model.params_["at_2030"])
    np.testing.assert_allclose(
        np.ravel(model.predict_interval(new, kind="mean")), np.quantile(model.draws_["at_2030"], [0.05, 0.95])
    )


def test_svi_moves_from_the_laplace_approximation_to_the_best_gaussian():
    class Rate(pgm.Model):
        def program(self, X, y=None):
            numpyro.sample("n", dist.Poisson(numpyro.sample("rate", dist.Gamma(1, 1))), obs=X[:, 0])

    # For Gamma(a, b), the closest normal over log(rate) has variance 1 / a and mean log(a / b) - 1 / (2 a).
    logs = np.log(
        pgm.CustomEstimator(Rate(), method=pgm.SVI(num_samples=20_000), random_state=0).fit([[1]]).draws_["rate"]
    )
    np.testing.assert_allclose([logs.mean(), logs.var()], [-0.25, 0.5], atol=0.04)
    with pytest.warns(pgm.ConvergenceWarning, match="Raise num_steps"):
        pgm.CustomEstimator(Rate(), method=pgm.SVI(num_steps=1), random_state=0).fit([[0]])


def test_a_belief_replaces_one_entry_of_a_programs_prior():
    model = linear("map", beliefs=[pgm.Slope("year", 4, 6, per=10)]).fit(pd.DataFrame(X, columns=["one", "year"]), y)
    np.testing.assert_allclose(
        [model.priors_["coef"].loc, model.priors_["coef"].scale], [[0, 0.5], [1000, 0.1 / st.norm.ppf(0.95)]]
    )
    assert list(model.summary().index) == ["coef[one]", "coef[year]", "sigma", "at_2030"]


def test_the_prior_predictive_needs_no_fit():
    simulated = linear("map", priors={"coef": dist.Normal(np.array([5, 0]), 1e-9)}, fixed={"sigma": 2}).sample_prior(
        X, y, 2000
    )
    assert simulated.shape == (2000, 30)
    assert_moments(simulated[None, :, :3], 5, 2)


@pytest.mark.long
def test_a_funnel_is_reported_and_its_conditional_prior_is_not_frozen(capsys):
    errors, effects = [[15], [10], [16], [11], [9], [11], [10], [18]], [28, 8, -3, 7, -1, 1, 18, 12]
    with pytest.warns(pgm.ConvergenceWarning, match="diverged"):
        model = pgm.CustomEstimator(Schools(), method=pgm.MCMC(500, 300), random_state=0).fit(errors, effects)
    model.describe_priors()
    assert capsys.readouterr().out.splitlines() == ["spread ~ HalfCauchy(scale=5)", "effect ~ as in the program"]
    with pytest.warns(pgm.ConvergenceWarning):
        pgm.CustomEstimator(Schools(), random_state=0).fit(errors, effects)


@pytest.mark.long
def test_chains_in_different_modes_are_reported_and_restarts_find_the_best():
    class Square(pgm.Model):
        def program(self, X, y=None):
            numpyro.sample("x", dist.Normal(numpyro.sample("root", dist.Normal(0.5, 3)) ** 2, 0.1), obs=X[:, 0])

    with pytest.warns(pgm.ConvergenceWarning, match="chains disagree"):
        pgm.CustomEstimator(Square(), method=pgm.MCMC(200, 100, num_chains=12), random_state=0).fit([[4]])
    for n_init, sign in ((1, -1), (12, 1)):
        method = pgm.MAP(init={"root": -1}, n_init=n_init)
        assert pgm.CustomEstimator(Square(), method=method, random_state=0).fit([[4]]).params_["root"] == pytest.approx(
            2 * sign, abs=0.01
        )


def test_an_optimum_that_is_missing_or_not_unique_is_reported():
    logistic = program_of(
        lambda X, y: numpyro.sample("y", dist.Bernoulli(logits=numpyro.sample("b", dist.Normal()) * X[:, 0]), obs=y)
    )
    with pytest.warns(pgm.ConvergenceWarning, match="exist.*'b'"):
        pgm.CustomClassifier(logistic, method="mle", random_state=0).fit([[-1], [1]], [0, 1])
    with pytest.warns(pgm.ConvergenceWarning, match="not unique.*'coef'"):
        linear("mle").fit(X[:, [0, 0]], y)


def test_a_model_with_many_parameters_is_optimised_without_a_hessian():
    wide = np.random.default_rng(0).normal(size=(30, 600))
    model = linear("map", priors={"coef": dist.Normal()}, fixed={"sigma": 1}).fit(wide, y)
    np.testing.assert_allclose(
        model.params_["coef"], wide.T @ np.linalg.solve(wide @ wide.T + np.eye(30), y), atol=1e-5
    )


def noise():
    return numpyro.sample("s", dist.HalfNormal())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: numpyro.sample("y", dist.Poisson(noise()), obs=y), "Site 'y' observes 4.34.* in row 1"),
        (lambda X, y: numpyro.sample("y", dist.Normal(numpyro.param("m", 0.0), noise()), obs=y), "numpyro.param"),
        (lambda X, y: numpyro.sample("y", dist.Normal(numpyro.sample("k", dist.Poisson(1))), obs=y), "'k' is discrete"),
        (lambda X, y: noise(), "observes no data"),
        (lambda X, y: numpyro.sample("obs", dist.Normal(0, noise()), obs=y), "site named 'y'"),
        (
            lambda X, y: numpyro.sample("y", dist.Normal(X[:, 1] - X[:, 1].mean(), noise()), obs=y),
            "depends on the other rows",
        ),
        (lambda X, y: numpyro.sample("y", dist.Normal(0, noise()), obs=y / 10), "observe y, unchanged"),
        (Schools().program, "depends on the other rows"),
    ],
)
def test_a_program_that_would_mislead_is_refused(function, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.CustomRegressor(program_of(function)).fit(X, y)


def test_what_a_program_cannot_honour_is_refused():
    total = program_of(lambda X, y: numpyro.sample("total", dist.Normal(0, noise()), obs=X.sum()))
    with pytest.raises(pgm.InputError, match="sample_weight needs an observed site"):
        pgm.CustomEstimator(total).fit(X, sample_weight=np.full(30, 2))
    cauchy = program_of(lambda X, y: numpyro.sample("y", dist.Cauchy(0, noise()), obs=y))
    model = pgm.CustomRegressor(cauchy).fit(X, y)
    with pytest.raises(pgm.InputError, match="has no mean"):
        model.predict(X)
    with pytest.raises(pgm.InputError, match="pass y"):
        model.to_arviz(X)


@pytest.mark.parametrize("strength", [0.5, 5, 30])
def test_a_laplace_prior_gives_the_lasso(strength):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 12)) + rng.normal(size=(40, 1))
    response = features[:, :3] @ [2, -1, 0.5] + rng.normal(size=40)
    model = linear("map", priors={"coef": dist.Laplace(0, 1 / strength)}, fixed={"sigma": 1}).fit(features, response)
    expected = Lasso(strength / 40, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(features, response).coef_
    np.testing.assert_allclose(model.params_["coef"], expected, atol=1e-6)


@pytest.mark.parametrize("scaled", [lambda x: x - x.mean(), lambda x: x / x.max()])
def test_rows_that_depend_on_each_other_are_found_in_an_evenly_spaced_column(scaled):
    class Scaled(pgm.Model):
        def program(self, X, y=None):
            numpyro.sample("y", dist.Normal(numpyro.sample("b", dist.Normal(0, 100)) * scaled(X[:, 0])), obs=y)

    with pytest.raises(pgm.InputError, match="depends on the other rows"):
        pgm.CustomRegressor(Scaled()).fit(np.arange(21.0)[:, None], np.arange(21.0))


def test_a_prior_around_a_difference_of_sites_follows_them():
    class Difference(pgm.Model):
        def program(self, X, y=None):
            a, b = (numpyro.sample(name, dist.Normal(0, 1000)) for name in "ab")
            numpyro.sample("gap", dist.Normal(a - b))
            numpyro.sample("first", dist.Normal(a), obs=X[:, 0])
            numpyro.sample("second", dist.Normal(b), obs=X[:, 1])

    assert pgm.CustomEstimator(Difference()).fit([[9, 2], [11, 4]]).params_["gap"] == pytest.approx(7, abs=1e-3)
