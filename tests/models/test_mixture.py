import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats
import sklearn.mixture
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp
from sklearn.utils.estimator_checks import check_estimator

import pgm
from tests.models.latent_checks import (
    assert_is_the_mode_of,
    assert_matches_posteriordb,
    assert_uniform_ranks,
    reference_table,
    with_gaps,
)
from tests.support import assert_same_posterior, counting_compilations

TYPES = ["full", "tied", "diag", "spherical"]
g = scipy.stats.norm.ppf((np.arange(50) + 0.5) / 50)
G = np.concatenate([g / g.std(), g / g.std() + 10])[:, None]


def faithful():
    return reference_table("classic/faithful.csv")


def blobs(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 2)) @ [[1, 0.6], [0, 0.8]] + np.outer(rng.random(n_rows) < 0.6, [4, -1])


def test_old_faithful_reaches_the_known_optimum_from_any_seed():
    X = faithful()
    for seed in range(10):
        model = pgm.GaussianMixture(2, method="mle", random_state=seed).fit(X)
        assert model.score(X) * len(X) == pytest.approx(-1130.26396, abs=1e-5)
        np.testing.assert_allclose(model.means_, [[2.03639, 54.47852], [4.28966, 79.96812]], atol=1e-4)


def test_a_posterior_membership_is_the_mean_over_draws_even_where_it_underflows():
    model = pgm.GaussianMixture(2, covariance_type="tied", method="mcmc", random_state=0).fit(G)
    mean, scale = model.draws_["mean"].reshape(-1, 2), np.sqrt(model.draws_["covariance"]).reshape(-1, 1)
    for x in (5.2, 1000.0):
        joint = np.log(model.draws_["weights"]).reshape(-1, 2) + scipy.stats.norm(mean, scale).logpdf(x)
        expected = logsumexp(log_softmax(joint, 1), 0) - np.log(len(joint))
        np.testing.assert_allclose(model.predict_log_proba([[x]])[0], expected, atol=1e-9)
    assert expected.min() < -1000


def test_the_chains_of_old_faithful_agree():
    X = faithful()
    model = pgm.GaussianMixture(2, method="mcmc", random_state=0).fit(X)
    assert model.diagnostics_["solver"] == "gibbs"
    assert model.diagnostics_["r_hat"] <= 1.01
    np.testing.assert_allclose(model.weights_, [0.36, 0.64], atol=0.01)
    draws = model.predict_draws(X[:30])
    np.testing.assert_allclose(model.predict_proba(X[:30]), draws.mean(("chain", "draw")), atol=1e-12)


@pytest.mark.parametrize(("kind", "n_rows"), [*((kind, 200) for kind in TYPES), ("full", 20_000)])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_follows_scikit_learn_from_the_same_start(kind, n_rows):
    X, start = blobs(n_rows), {"weights": [0.3, 0.7], "mean": [[1.0, 1], [2, -1]]}
    spread = {"covariance": np.eye(2)} if kind in TYPES[:2] else {"scale": 1.0}
    precisions = {"full": [np.eye(2)] * 2, "tied": np.eye(2), "diag": np.ones((2, 2)), "spherical": np.ones(2)}[kind]
    model = pgm.GaussianMixture(2, covariance_type=kind, method=pgm.MLE(max_iter=5, tol=0, init=start | spread)).fit(X)
    starts = {"weights_init": start["weights"], "means_init": start["mean"], "precisions_init": precisions}
    peer = sklearn.mixture.GaussianMixture(2, covariance_type=kind, max_iter=5, tol=0, reg_covar=0, **starts).fit(X)
    for name in ("weights_", "means_", "covariances_", "n_iter_"):
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), rtol=1e-9)
    for name in ("predict_proba", "score_samples", "bic", "aic"):
        np.testing.assert_allclose(getattr(model, name)(X), getattr(peer, name)(X), rtol=1e-8)


@pytest.mark.long
@pytest.mark.parametrize("kind", TYPES)
def test_em_with_gaps_climbs_to_the_mode_of_the_program(kind):
    X = with_gaps(blobs(), 0.2)
    model = pgm.GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    assert_is_the_mode_of(model.program(X), model)


def test_gaps_are_marginalised_imputed_and_sampled_as_the_gaussian_formulas_say():
    X = pd.DataFrame(blobs(), columns=["a", "b"])
    model = pgm.GaussianMixture(2, random_state=0).fit(X)
    (mean_a, mean_b), (var_a, cross, _, var_b) = model.means_.T, model.covariances_.reshape(2, 4).T
    joint = model.weights_ * scipy.stats.norm(mean_a, var_a**0.5).pdf(2)
    shares, means = joint / joint.sum(), mean_b + cross / var_a * (2 - mean_a)
    rows = pd.DataFrame({"a": [2, np.nan], "b": np.nan})
    np.testing.assert_allclose(model.score_samples(rows), [np.log(joint.sum()), 0], atol=1e-12)
    np.testing.assert_allclose(model.impute(rows), [[2, shares @ means], model.weights_ @ model.means_])
    drawn, _ = model.sample(5000, evidence={"a": 2})
    parts = scipy.stats.norm(means, (var_b - cross**2 / var_a) ** 0.5)
    assert (drawn["a"] == 2).all()
    assert scipy.stats.kstest(drawn["b"], lambda b: parts.cdf(b[:, None]) @ shares).pvalue > 1e-3


def test_many_gappy_rows_in_blocks_give_the_likelihood_that_scoring_gives():
    X = with_gaps(blobs(10_000), 0.05)
    model = pgm.GaussianMixture(2, method=pgm.MLE(n_init=1), random_state=0).fit(X)
    assert model.diagnostics_["trace"][-1] == pytest.approx(model.score_samples(X).sum(), rel=1e-12)


@pytest.mark.long
def test_gibbs_agrees_with_nuts():
    X, shared = blobs(100), {"covariance_type": "spherical", "random_state": 0}
    gibbs = pgm.GaussianMixture(2, method="mcmc", **shared).fit(X)
    nuts = pgm.GaussianMixture(2, method=pgm.MCMC(600, 200, 2, solver="generic"), **shared).fit(X)
    assert (gibbs.diagnostics_["solver"], nuts.diagnostics_["solver"]) == ("gibbs", "nuts")
    for site, draws in gibbs.draws_.items():
        assert_same_posterior(draws, nuts.draws_[site])


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.long
def test_gibbs_with_gaps_is_calibrated():
    """On quantities that no naming of the components changes, under default priors held fixed."""

    def summaries(v):
        averaged = [(v["weights"] * own).sum(-1) for own in (v["mean"][..., 0], v["covariance"][..., 0, 1])]
        return np.stack([v["weights"].max(-1), v["covariance"][..., 1, 1].min(-1), *averaged], -1)

    rng, ranks, priors = np.random.default_rng(0), [], pgm.GaussianMixture(2, random_state=0).fit(blobs()).priors_
    loc, count, wishart = priors["mean"].loc[0], priors["mean"].count[0], priors["covariance"]
    model = pgm.GaussianMixture(2, priors=priors, method=pgm.MCMC(150, 50, 1))
    for seed in range(40):
        covariance = scipy.stats.invwishart(wishart.dof[0], wishart.squares[0]).rvs(2, rng)
        mean, weights = (
            np.array([rng.multivariate_normal(loc, own / count) for own in covariance]),
            rng.dirichlet([1, 1]),
        )
        X = np.array([rng.multivariate_normal(mean[k], covariance[k]) for k in rng.choice(2, 20, p=weights)])
        draws = model.set_params(random_state=seed).fit(with_gaps(X, 0.25)).draws_
        ranks.append(
            (summaries(draws)[0] < summaries({"weights": weights, "mean": mean, "covariance": covariance})).mean(0)
        )
    assert_uniform_ranks(ranks)


@pytest.mark.long
def test_low_dim_gauss_mix_matches_posteriordb():
    priors = {"weights": dist.Dirichlet(np.full(2, 5.0)), "mean": dist.Normal(0, 2), "scale": dist.HalfNormal(2)}
    model = pgm.GaussianMixture(2, covariance_type="diag", priors=priors, method=pgm.MCMC(600, 300, 2), random_state=0)
    draws = model.fit(reference_table("posteriordb/low_dim_gauss_mix.csv")).draws_
    named = {f"{name}[{k + 1}]": draws[s][:, :, k] for name, s in (("mu", "mean"), ("sigma", "scale")) for k in (0, 1)}
    assert_matches_posteriordb("low_dim_gauss_mix", named | {"theta": draws["weights"][..., 0]})


def test_components_that_share_a_mean_are_aligned_by_their_spread():
    X = np.concatenate([np.tile(g, 4) * 0.5, np.tile(g, 4) * 5])[:, None]
    model = pgm.GaussianMixture(2, covariance_type="diag", method="mcmc", random_state=0).fit(X)
    assert len(np.unique(model.draws_["scale"][..., 0].argmax(2))) == 1
    assert model.means_[0, 0] < model.means_[1, 0]


def test_components_that_differ_in_their_means_alone_are_aligned_under_svi():
    model = pgm.GaussianMixture(
        2, covariance_type="diag", method=pgm.SVI(num_steps=500, num_samples=100), random_state=0
    )
    np.testing.assert_allclose(model.fit(G).draws_["mean"][..., 0] - [0, 10], 0, atol=2)


def test_chains_in_different_modes_are_reported():
    X = np.concatenate([g - 10, g, g + 10])[:, None]
    model = pgm.GaussianMixture(2, covariance_type="diag", fixed={"scale": 1.0}, method="mcmc", random_state=0)
    with pytest.warns(pgm.ConvergenceWarning, match="different modes"):
        assert not model.fit(X).converged_


@pytest.mark.parametrize(
    "stated",
    [
        {"beliefs": [pgm.Between(0, 8, 12, given=0)]},
        {"beliefs": [pgm.Prevalence({0: 0.2, 1: 0.8}, strength=50)]},
        {"priors": {"mean": dist.Normal(np.array([[9.0], [1.0]]), 2)}},
        {"fixed": {"weights": [0.2, 0.8]}},
    ],
)
def test_components_that_are_told_apart_keep_their_names(stated):
    X = np.vstack([G, G[:50], G[:50]])
    for seed in range(3):
        model = pgm.GaussianMixture(2, covariance_type="diag", random_state=seed, **stated).fit(X)
        np.testing.assert_allclose(model.means_[:, 0], [10, 0], atol=0.1)


def test_a_weight_of_two_is_a_repeated_row():
    X, weight = blobs(60), np.arange(60) % 3
    for method in ("mle", pgm.MCMC(2000)):
        model = pgm.GaussianMixture(2, method=method, random_state=0)
        weighted = model.fit(X, sample_weight=weight).params_
        for site, value in model.fit(X.repeat(weight, 0)).params_.items():
            np.testing.assert_allclose(weighted[site], value, rtol=1e-6)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("X", "variance"), [(G + 1e9, 1), (G * 1e-4, 1e-8)])
def test_units_and_offset_change_nothing(kind, X, variance):
    model = pgm.GaussianMixture(2, covariance_type=kind, method="mle", random_state=0).fit(X)
    np.testing.assert_allclose(model.weights_, 0.5)
    np.testing.assert_allclose(model.covariances_, variance, rtol=1e-6)


def test_default_priors_follow_the_units():
    X, model = blobs(), pgm.GaussianMixture(2, random_state=0)
    moved = X * [1e-6, 1e6] + [1, -1e9]
    np.testing.assert_allclose(model.fit(X).predict_proba(X), model.fit(moved).predict_proba(moved), atol=1e-5)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.filterwarnings("ignore:Column 0 has only two values")
def test_more_components_than_distinct_rows_give_a_finite_fit_that_says_so(kind):
    X = np.repeat([[1.0], [4.0]], 10, 0)
    with pytest.warns(pgm.ConvergenceWarning, match="collapsed"):
        model = pgm.GaussianMixture(3, covariance_type=kind, method="mle", random_state=0).fit(X)
    assert np.isfinite(model.score(X))
    assert not model.converged_
    assert np.isfinite(pgm.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X).score(X))


def test_a_constant_column_is_ignored():
    X = blobs()
    with pytest.warns(pgm.InputWarning, match="constant"):
        model = pgm.GaussianMixture(2, random_state=0).fit(np.insert(X, 1, 7, axis=1))
    plain = pgm.GaussianMixture(2, random_state=0).fit(X)
    np.testing.assert_allclose(model.predict_proba(np.insert(X, 1, 10007, axis=1)), plain.predict_proba(X))
    assert model.means_[:, 1].tolist() == model.sample(2)[0][:, 1].tolist() == [7, 7]


def test_sparse_rows_give_the_fit_of_dense_ones():
    X, model = blobs(), pgm.GaussianMixture(2, random_state=0)
    np.testing.assert_allclose(model.fit(csr_array(X)).predict_proba(csr_array(X)), model.fit(X).predict_proba(X))


def test_too_few_iterations_are_reported():
    with pytest.warns(pgm.ConvergenceWarning, match="max_iter=2"):
        assert not pgm.GaussianMixture(2, method=pgm.MLE(max_iter=2), random_state=0).fit(blobs()).converged_


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 6}, r"more components \(6\) than rows"),
        ({"n_components": 0}, "n_components"),
        ({"covariance_type": "banded"}, "covariance_type"),
        ({"beliefs": [pgm.Between(0, 1, 2, given=1)]}, "Unknown component 1"),
        ({"beliefs": [pgm.Duration(0, 5)]}, "does not apply"),
        ({"fixed": {"covariance": [[1, 2], [2, 1]]}}, "covariance"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.GaussianMixture(**arguments).fit(blobs(5))


def test_other_row_counts_compile_nothing():
    pgm.GaussianMixture(2, random_state=0).fit(blobs()).predict(blobs())
    with counting_compilations() as seen:
        for n_rows in range(100, 500, 80):
            pgm.GaussianMixture(2, random_state=0).fit(blobs(n_rows)).predict(blobs(n_rows))
    assert seen == []


@pytest.mark.filterwarnings("ignore::pgm.InputWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [pgm.GaussianMixture(), pgm.Mixture(), pgm.GaussianDiscriminant()], ids=repr)
def test_scikit_learn_estimator_checks(estimator):
    reason = "it takes whatever has predict_proba and accepts sparse rows for a classifier of its own four labels"
    sparse_checks = ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
    exempt = dict.fromkeys(() if isinstance(estimator, pgm.GaussianDiscriminant) else sparse_checks, reason)
    results = check_estimator(estimator, expected_failed_checks=exempt, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
