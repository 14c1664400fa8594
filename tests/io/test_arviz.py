"""The installed ArviZ accepts what ``to_arviz`` gives, and reads it rightly."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats as st
from numpyro.distributions import constraints
from scipy import special

import pgm
from tests.contract.cases import mixed_table, numeric_table
from tests.support import run_python

pytestmark = pytest.mark.arviz
OLD = az.__version__.startswith("0.")
X, y = mixed_table()
GROUPS = ["posterior", "log_likelihood", "observed_data", "prior", "prior_predictive", "posterior_predictive"]


@pytest.fixture(scope="module", params=["naive Bayes", "logistic"])
def exported(request):
    if request.param == "logistic":
        model = pgm.LogisticRegression(missing="indicator", method="mcmc", random_state=0)
    else:
        model = pgm.NaiveBayes(families={"visits": "poisson"}, method="mcmc", random_state=0)
    return model.fit(X, y), model.to_arviz(X, y)


def test_the_container_is_arvizs_own_with_named_coordinates(exported):
    model, data = exported
    assert type(data).__name__ == ("InferenceData" if OLD else "DataTree")
    assert all(data[group].data_vars for group in GROUPS)
    assert data.posterior["class"].values.tolist() == ["ant", "bee", "cat"]
    site = "coef" if "coef" in model.draws_ else "mean"
    np.testing.assert_array_equal(
        data.posterior[site].sel({"class": "bee", "feature": "length"}), model.draws_[site][..., 1, 0]
    )
    assert "log_likelihood" not in model.to_arviz()


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("kind", [pgm.GaussianDiscriminant, pgm.GaussianMixture, pgm.HiddenMarkovModel])
def test_a_summary_lists_each_covariance_once(kind, method):
    X, y = numeric_table()
    model = kind(covariance_type="full", method=method, random_state=0)
    model.fit(X[["length", "mass"]], y if kind is pgm.GaussianDiscriminant else None)
    estimates = model.summary()["estimate"].filter(like="covariance[")
    np.testing.assert_array_equal(estimates, model.params_["covariance"][:, [0, 0, 1], [0, 1, 1]].ravel())
    assert estimates.index[1].endswith("length, mass]")


def test_our_summary_equals_arvizs(exported):
    model, data = exported
    theirs, ours = az.summary(data, round_to="none"), model.summary()
    assert list(ours.index) == list(theirs.index)
    columns = ["mean", "sd", "mcse_mean", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(ours[columns], theirs[columns].astype(float), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_and_the_predictive_plots_run(exported):
    _, data = exported
    result = az.loo(data)
    in_sample = (special.logsumexp(next(iter(data.log_likelihood.values())), (0, 1)) - np.log(4000)).sum()
    assert in_sample - 40 < (result.elpd_loo if OLD else result.elpd) < in_sample
    for group in ("posterior", "prior"):
        if OLD:
            az.plot_ppc(data, group=group, num_pp_samples=10)
        else:
            az.plot_ppc_dist(data, group=f"{group}_predictive", num_samples=10, backend="matplotlib")
        assert any(axes.lines for axes in plt.gcf().axes)
        plt.close("all")


def test_netcdf_keeps_odd_names(tmp_path):
    odd = X.set_axis(["a/b", "y", "row", "km/h", 3], axis=1)
    model = pgm.NaiveBayes(method=pgm.MCMC(20), random_state=0).fit(odd, y == "ant")
    model.to_arviz(odd, y == "ant").to_netcdf(str(tmp_path / "fit.nc"))
    data = az.from_netcdf(tmp_path / "fit.nc")
    assert set(data.observed_data.data_vars) == {"y", "a|b", "y_", "row_", "km|h", "3"}
    np.testing.assert_array_equal(data.posterior["probs_km|h"], model.draws_["probs_km/h"])


def test_a_column_may_be_named_like_a_sampler_statistic():
    numbers = X[["mass"]].set_axis(["energy"], axis=1)
    data = pgm.GaussianNB(method=pgm.MCMC(solver="generic"), random_state=0).fit(numbers, y).to_arviz(numbers, y)
    assert (data.sample_stats["energy"].shape, data.observed_data["energy"].shape) == ((4, 1000), (60,))


def test_the_pointwise_likelihood_is_each_rows_density_over_its_observed_cells():
    numbers, labels = X[["length", "mass"]], pd.Series(y).mask(np.arange(len(y)) == 2)
    model = pgm.GaussianNB(method=pgm.MCMC(10), random_state=0).fit(numbers, y)
    draws = {site: value[:, :, None] for site, value in model.draws_.items()}
    joint = np.log(draws["class_prob"]) + np.nansum(
        st.norm(draws["mean"], draws["scale"]).logpdf(numbers.to_numpy()[:, None]), -1
    )
    expected = joint[:, :, np.arange(len(y)), np.arange(len(y)) % 3]
    expected[..., 2] = special.logsumexp(joint[:, :, 2], -1)
    data = model.to_arviz(numbers, labels)
    np.testing.assert_allclose(data.log_likelihood["joint"], expected, rtol=1e-10)
    np.testing.assert_array_equal(data.observed_data["length"], X["length"].dropna())


def test_loo_equals_exact_leave_one_out_refits():
    numbers = X[["mass"]]
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit(numbers, y)
    exact = 0.0
    for i in range(len(y)):
        refit = pgm.GaussianNB(priors=model.priors_, method=pgm.MCMC(1, num_chains=1)).fit(
            numbers.drop(i), np.delete(y, i)
        )
        exact += refit.score_samples(numbers.loc[[i]])[0] + refit.predict_log_proba(numbers.loc[[i]])[0, i % 3]
    result = az.loo(model.to_arviz(numbers, y))
    assert (result.elpd_loo if OLD else result.elpd) == pytest.approx(exact, abs=0.25)


def test_predictive_draws_are_simulated_and_not_echoed():
    numbers, labels = numeric_table()
    model = pgm.LogisticRegression(method="mcmc", random_state=0).fit(numbers, labels == "cat")
    replicated = model.to_arviz(numbers, labels == "cat").posterior_predictive["y"].mean(("chain", "draw"))
    np.testing.assert_allclose(replicated, model.predict_proba(numbers)[:, 1], atol=4.5 * 0.5 / 4000**0.5)


def test_replicated_count_vectors_keep_each_rows_total():
    counts = np.column_stack([np.arange(60) % 4, np.arange(60) % 7, np.arange(60) % 3])
    data = (
        pgm.NaiveBayes(families="multinomial", method=pgm.MCMC(10), random_state=0).fit(counts, y).to_arviz(counts, y)
    )
    assert (data.posterior_predictive["counts"].sum("frequent_feature") == counts.sum(1)).all()
    np.testing.assert_array_equal(data.observed_data["counts"].sel(frequent_feature=2), counts[:, 2])


def test_an_improper_prior_leaves_out_the_prior_groups_and_a_fixed_site_is_constant_data():
    numbers, labels = numeric_table()
    flat = dist.ImproperUniform(constraints.real, (), ())
    model = pgm.LogisticRegression(priors={"coef": flat}, fixed={"intercept": 0}).fit(numbers, labels == "cat")
    with pytest.warns(pgm.InputWarning, match="prior and prior_predictive are left out"):
        data = model.to_arviz(numbers, labels == "cat")
    assert "prior" not in data and list(data.posterior.data_vars) == ["coef"]
    assert data.constant_data["intercept"] == 0


def test_groups_too_large_for_memory_are_thinned_with_a_notice(monkeypatch):
    model = pgm.NaiveBayes(method="mcmc", random_state=0).fit(X, y)
    assert model.to_arviz(num_draws=100).posterior.sizes["draw"] == 100
    monkeypatch.setattr("pgm.models.shared.export.available_bytes", lambda: 5 * 10**6)
    with pytest.warns(pgm.InputWarning, match="To fit in memory"):
        data = model.to_arviz(X, y)
    assert (
        data.posterior_predictive.sizes["draw"]
        < data.log_likelihood.sizes["draw"]
        == data.posterior.sizes["draw"]
        < 1000
    )


def test_the_summary_shows_a_tiny_parameter_in_full():
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit(X[["mass"]] * 2e-5, y)
    row = model.summary().loc["mean[ant, mass]"]
    assert row["mean"] == pytest.approx(2e-5 * X["mass"][y == "ant"].mean(), rel=0.05)
    assert row["ok"] and 0 < row["mcse_mean"] < row["sd"] < row["mean"]


def test_the_summary_fails_chains_that_never_moved():
    model = pgm.GaussianNB(method="mcmc", random_state=0).fit(X[["mass"]], y)
    model.draws_["scale"][:, :, 0] = 1.0
    model.draws_["scale"][2, :, 1] = np.median(model.draws_["scale"][:, :, 1])
    table = model.summary()
    stuck = table.loc[["scale[ant, mass]", "scale[bee, mass]"]]
    assert (stuck["ess_bulk"] == 0).all() and (stuck["r_hat"] == np.inf).all()
    assert list(table.index[~table["ok"]]) == list(stuck.index)


def test_arviz_may_be_imported_first():
    script = """
import arviz, numpyro.distributions, pgm
print(pgm.GaussianNB().fit([[0], [1], [5], [7], [6]], [0, 0, 1, 1, None]).predict([[6]]))
"""
    assert run_python("-c", script) == "[1]\n"


@pytest.mark.parametrize("kind", [pgm.LinearRegression, pgm.PoissonRegression, pgm.LogisticRegression])
def test_rows_without_their_response_are_refused(kind):
    X = [[1], [2], [3], [4]]
    with pytest.raises(pgm.InputError, match="needs y as well"):
        kind().fit(X, [0, 1, 0, 1]).to_arviz(X)
