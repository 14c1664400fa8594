import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import scipy.stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import pgm
from pgm.core.distributions import InverseWishart, ScaledCorrelation
from pgm.inference import Scatter
from tests.models.latent_checks import assert_is_the_mode_of, with_gaps
from tests.support import assert_moments, assert_same_posterior

x, z, y = np.array([-1.0, 0, 1, 1, 2, 3]), np.array([1.0, -2, 1, 1, -2, 1]), [0, 0, 0, 1, 1, 1]
IRIS, SPECIES = load_iris(return_X_y=True)
FEW, FEW_SPECIES = IRIS[::6, :2], SPECIES[::6]
both_types = pytest.mark.parametrize("kind", ["full", "tied"])


def test_the_estimates_are_those_of_the_textbook():
    tied = pgm.GaussianDiscriminant(covariance_type="tied", method="mle").fit(IRIS, SPECIES)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(IRIS, SPECIES)
    np.testing.assert_allclose(tied.predict_proba(IRIS), peer.predict_proba(IRIS), atol=1e-10)
    np.testing.assert_allclose(tied.covariance_, peer.covariance_)
    classes = [scipy.stats.multivariate_normal(own.mean(0), np.cov(own.T, ddof=0)) for own in np.split(IRIS, 3)]
    full = pgm.GaussianDiscriminant(method="mle").fit(IRIS, SPECIES)
    np.testing.assert_allclose(full.score_samples(IRIS), np.log(np.mean([own.pdf(IRIS) for own in classes], 0)))


@pytest.mark.parametrize("width", [1, 7, 16, 17])
def test_narrow_and_wide_rows_have_their_densities_in_any_units(width):
    rng = np.random.default_rng(width)
    X, labels = rng.normal(size=(200, width)) @ rng.normal(size=(width, width)), np.arange(200) // 100
    units = 10.0 ** rng.integers(-30, 30, width)
    classes = [scipy.stats.multivariate_normal(own.mean(0), np.cov(own.T, ddof=0)) for own in np.split(X, 2)]
    expected = np.log(np.mean([own.pdf(X) for own in classes], 0)) - np.log(units).sum()
    model = pgm.GaussianDiscriminant(method="mle").fit(X * units, labels)
    np.testing.assert_allclose(model.score_samples(X * units), expected, rtol=0, atol=1e-7)


@both_types
@pytest.mark.parametrize(
    ("X", "query"), [(np.column_stack([x * 1e-8, z * 1e8]), [0.5e-8, 0]), (x[:, None] + 1e9, [1e9 + 0.5])]
)
def test_units_and_offset_change_nothing(kind, X, query):
    model = pgm.GaussianDiscriminant(covariance_type=kind, method="mle").fit(X, y)
    assert model.predict_proba([query])[0, 1] == pytest.approx(0.182426, abs=1e-6)


@both_types
def test_the_closed_form_is_the_mode_of_the_program(kind):
    model = pgm.GaussianDiscriminant(covariance_type=kind).fit(FEW, FEW_SPECIES)
    assert model.diagnostics_["solver"] == "closed-form"
    assert_is_the_mode_of(model.program(FEW, FEW_SPECIES), model)


def test_gaps_and_missing_labels_are_summed_out_by_em():
    X, labels = with_gaps(IRIS[:, :2], 0.2), with_gaps(SPECIES, 0.3, seed=1)
    model = pgm.GaussianDiscriminant().fit(X, labels)
    assert model.diagnostics_["solver"] == "em"
    assert_is_the_mode_of(model.program(X, labels), model)


@both_types
def test_exact_draws_follow_the_inverse_wishart_update(kind):
    priors = {"covariance": dist.InverseWishart(5.0, np.eye(2))}
    model = pgm.GaussianDiscriminant(covariance_type=kind, priors=priors, method="mcmc", random_state=0)
    draws, mean = model.fit(FEW, FEW_SPECIES).draws_, model.priors_["mean"]
    assert model.diagnostics_["solver"] == "exact"
    squares, counts, imagined = [], np.bincount(FEW_SPECIES), mean.count[0, 0]
    for k, n in enumerate(counts):
        gap = FEW[k == FEW_SPECIES].mean(0) - mean.loc[k]
        squares.append((n - 1) * np.cov(FEW[k == FEW_SPECIES].T) + n * imagined / (n + imagined) * np.outer(gap, gap))
    n, own = (counts.sum(), sum(squares)) if kind == "tied" else (counts[0], squares[0])
    known = scipy.stats.invwishart(5 + n, np.eye(2) + own)
    assert_moments(
        draws["covariance"] if kind == "tied" else draws["covariance"][:, :, 0], known.mean(), known.var() ** 0.5
    )
    center = (imagined * mean.loc[0] + FEW[FEW_SPECIES == 0].sum(0)) / (imagined + counts[0])
    assert_moments(draws["mean"][:, :, 0], center, (known.mean().diagonal() / (imagined + counts[0])) ** 0.5)


def test_gibbs_with_a_row_that_says_nothing_agrees_with_the_exact_draws():
    exact = pgm.GaussianDiscriminant(covariance_type="tied", method="mcmc", random_state=0).fit(FEW, FEW_SPECIES)
    gibbs = pgm.GaussianDiscriminant(covariance_type="tied", method="mcmc", priors=exact.priors_, random_state=0)
    gibbs.fit(np.vstack([FEW, [np.nan] * 2]), np.append(FEW_SPECIES, np.nan))
    assert gibbs.diagnostics_["solver"] == "gibbs"
    for site, draws in gibbs.draws_.items():
        assert_same_posterior(draws, exact.draws_[site])


def test_the_closed_form_predictive_is_the_mean_over_draws_and_samples_follow_it():
    model = pgm.GaussianDiscriminant(method=pgm.MCMC(5000), random_state=0).fit(FEW, FEW_SPECIES)
    prob, mean, covariance = (model.draws_[s].reshape(20_000, 3, -1) for s in ("class_prob", "mean", "covariance"))
    first = prob[..., 0] * scipy.stats.norm(mean[..., 0], covariance[..., 0] ** 0.5).pdf(5.5)
    slope = covariance[..., 1] / covariance[..., 0]
    second = scipy.stats.norm(
        mean[..., 1] + slope * (5.5 - mean[..., 0]), (covariance[..., 3] - slope * covariance[..., 1]) ** 0.5
    )
    for row, by_draw in (([5.5, np.nan], first.sum(1)), ([5.5, 3], (first * second.pdf(3)).sum(1))):
        assert abs(np.exp(model.score_samples([row])[0]) - by_draw.mean()) < 4.5 * by_draw.std() / 20_000**0.5
    assert model.impute([[5.5, np.nan]])[0, 1] == pytest.approx((first * second.mean()).sum() / first.sum(), abs=0.01)
    drawn = model.sample(40_000, evidence={0: 5.5})[0][:, 1]
    for cut in (2.0, 2.8, 3.5, 4.4):
        share = (first * second.cdf(cut)).sum() / first.sum()
        assert abs((drawn < cut).mean() - share) < 4.5 * (2 * share * (1 - share) / 40_000) ** 0.5
    low, high = model.profile(given=1).loc[0, ["low", "high"]]
    assert np.mean(np.digitize(model.sample(40_000, given=1)[0][:, 0], [low, high]) == 1) == pytest.approx(
        0.9, abs=0.007
    )


def test_beliefs_of_one_strength_about_every_column_count_as_imagined_rows():
    beliefs = [pgm.Between(0, 4, 5, given=0), pgm.Between(1, 3, 5, given=0)]
    model = pgm.GaussianDiscriminant(beliefs=beliefs).fit(FEW, FEW_SPECIES)
    own = FEW[FEW_SPECIES == 0]
    assert model.diagnostics_["solver"] == "closed-form"
    np.testing.assert_allclose(model.means_[0], (10 * np.array([4.5, 4]) + own.sum(0)) / (10 + len(own)))


@pytest.mark.long
def test_a_belief_about_one_correlated_column_has_its_stated_mass():
    model = pgm.GaussianDiscriminant(beliefs=[pgm.Between(0, 4, 5, prob=0.8)], random_state=0)
    X, _ = model.sample_prior(FEW, FEW_SPECIES, 5000)
    assert np.mean((X[:, 0] > 4) & (X[:, 0] < 5)) == pytest.approx(0.8, abs=0.03)
    assert_is_the_mode_of(model.fit(FEW, FEW_SPECIES).program(FEW, FEW_SPECIES), model)


def test_the_priors_of_a_covariance_have_the_right_densities():
    matrix, squares = np.cov(IRIS[:, :3].T), np.cov(IRIS[::2, 1:].T)
    scale = np.sqrt(matrix.diagonal())
    with jax.enable_x64(True):
        wishart = float(jax.jit(InverseWishart(np.array(6.0), squares).log_prob)(matrix))
        scaled = float(jax.jit(ScaledCorrelation(np.full(3, 4.0), np.ones(3)).log_prob)(matrix))
    assert wishart == pytest.approx(scipy.stats.invwishart(6, squares).logpdf(matrix))
    # The 3 x 3 correlation matrices have volume pi^2 / 2, and each entry is one of theirs times two scales.
    assert scaled == pytest.approx(
        (scipy.stats.invgamma(2, scale=2).logpdf(scale**2) - 2 * np.log(scale)).sum() - np.log(np.pi**2 / 2)
    )


def test_statistics_of_any_split_merge_to_those_of_the_whole():
    X, weight = IRIS + 1e8, np.arange(1.0, 151)
    merged = Scatter.of(X[:70], SPECIES[:70], weight[:70], 3).merge(Scatter.of(X[70:], SPECIES[70:], weight[70:], 3))
    expected = np.cov(IRIS[50:100].T, aweights=weight[50:100], ddof=0)
    np.testing.assert_allclose(merged.squares[1] / merged.count[1], expected, rtol=1e-5)


def test_forgetting_weighs_down_earlier_rows():
    model = pgm.GaussianDiscriminant(forgetting=0.5, method="mle").fit(x[:, None], y)
    assert model.means_[0, 0] == pytest.approx(np.average(x[:3], weights=[1, 2, 4]))


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (np.append(x, 5)[:, None], [*y, 2], "column 0 has no variance in class 2"),
        (np.column_stack([x, 2 * x]), y, "columns 0, 1 are linearly dependent in class 0"),
        (np.column_stack([x, [1, -2, 1, np.nan, np.nan, np.nan]]), y, "column 1 has no observed value in class 1"),
    ],
)
def test_maximum_likelihood_refuses_what_the_default_smooths(X, labels, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.GaussianDiscriminant(method="mle").fit(X, labels)
    assert (pgm.GaussianDiscriminant().fit(X, labels).predict_proba(X[:1]) > 0).all()
