"""The negative binomial family in naive Bayes, a mixture and an HMM, against SciPy's density."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats

import pgm

NAME = "negative_binomial"
MEANS, SHAPES = np.array([3.0, 40.0]), np.array([2.0, 6.0])
GROUPS = np.repeat([0, 1] * 6, 25)


def counts(mean, shape):
    return scipy.stats.nbinom(shape, shape / (shape + mean))


X = counts(MEANS[GROUPS], SHAPES[GROUPS]).rvs(random_state=0)[:, None]


def estimates(model):
    return np.array([model.params_[f"{NAME}_{name}"][:, 0] for name in ("mean", "shape")])


def maximum(log_likelihood, start):
    """Over the logarithms of positive parameters."""
    found = scipy.optimize.minimize(lambda t: -log_likelihood(np.exp(t)), np.log(start), method="BFGS", jac="3-point")
    return np.exp(found.x), -found.fun


def test_naive_bayes_has_the_maximum_likelihood_estimates():
    model = pgm.NaiveBayes(families=NAME, method="mle").fit(X, GROUPS)
    for k in (0, 1):
        expected, _ = maximum(lambda own, k=k: counts(*own).logpmf(X[k == GROUPS]).sum(), [10, 1])
        np.testing.assert_allclose(estimates(model)[:, k], expected, rtol=1e-5)
    joint = counts(*estimates(model)).pmf(X)
    np.testing.assert_allclose(model.predict_proba(X), joint / joint.sum(1, keepdims=True), atol=1e-12)


@pytest.mark.long
def test_the_posterior_is_that_of_quadrature():
    x, labels = X[:50], GROUPS[:50]
    model = pgm.NaiveBayes(families=NAME, method=pgm.MCMC(800, 400, 2), random_state=0).fit(x, labels)
    mean, shape = np.meshgrid(np.geomspace(1, 12, 150), np.geomspace(0.1, 1e8, 600))
    prior = scipy.stats.lognorm(1.25, scale=x.mean() * np.exp(1.25**2)).logpdf(mean)
    prior += scipy.stats.invgamma(0.4, scale=0.3).logpdf(shape)
    weight = scipy.special.softmax(counts(mean, shape).logpmf(x[:25, None]).sum(0) + prior + np.log(mean * shape))
    for name, grid in (("mean", mean), ("shape", shape)):
        draws = np.log(model.draws_[f"{NAME}_{name}"][..., 0, 0])
        error = draws.std() / model.diagnostics_["ess_bulk"] ** 0.5
        assert draws.mean() == pytest.approx((weight * np.log(grid)).sum(), abs=4 * error)


def test_a_mixture_has_the_maximum_likelihood_estimates():
    model = pgm.Mixture(2, families=NAME, method=pgm.MLE(tol=1e-12), random_state=0).fit(X)

    def log_likelihood(own):
        return np.log(counts(own[:2], own[2:4]).pmf(X) @ [own[4], 1] / (1 + own[4])).sum()

    expected, height = maximum(log_likelihood, [*MEANS, *SHAPES, 1])
    np.testing.assert_allclose(estimates(model).ravel(), expected[:4], rtol=1e-3)
    assert model.score_samples(X).sum() == pytest.approx(height, abs=1e-6)


@pytest.mark.long
def test_an_hmm_has_the_likelihood_of_the_forward_recursion_at_its_maximum(tmp_path):
    model = pgm.HiddenMarkovModel(2, emission=NAME, method=pgm.MLE(tol=1e-12), random_state=0).fit(X)

    def log_likelihood(own):
        message, total = model.startprob_, 0
        for density in counts(own[:2], own[2:]).pmf(X):
            total += np.log(message @ density)
            message = message * density / (message @ density) @ model.transmat_
        return total

    expected, height = maximum(log_likelihood, [*MEANS, *SHAPES])
    np.testing.assert_allclose(estimates(model).ravel(), expected, rtol=1e-3)
    model.save(tmp_path / "model.npz")
    assert pgm.load(tmp_path / "model.npz").score(X) == pytest.approx(height, abs=1e-6)


def test_counts_that_vary_less_than_a_poissons_get_its_density_and_a_warning():
    x = np.random.default_rng(0).binomial(10, np.array([0.3, 0.6])[GROUPS])[:, None]
    with pytest.warns(pgm.ConvergenceWarning, match="shape' tends to an end of its range"):
        model = pgm.NaiveBayes(families=NAME, method="mle").fit(x, GROUPS)
    poisson = pgm.NaiveBayes(families="poisson", method="mle").fit(x, GROUPS)
    np.testing.assert_allclose(model.score_samples(x), poisson.score_samples(x), atol=1e-7)
    np.testing.assert_allclose(model.profile(1), poisson.profile(1), rtol=1e-7)


def test_a_class_of_zeros_and_a_constant_column_have_finite_estimates():
    x = np.column_stack([X[:, 0] * GROUPS, np.zeros(len(X))])
    with pytest.warns(pgm.InputWarning, match="Column 1 is constant"):
        model = pgm.NaiveBayes(families=NAME).fit(x, GROUPS)
    assert model.params_[f"{NAME}_mean"][0, 0] < 0.1
    assert model.predict([[0, 0], [30, 0], [30, 2]]).tolist() == [0, 1, 1]


def test_a_class_without_values_gets_the_mean_of_the_column():
    model = pgm.NaiveBayes(families=NAME).fit(np.where(GROUPS[:, None], X, np.nan), GROUPS)
    assert estimates(model)[0, 0] == pytest.approx(X[GROUPS == 1].mean(), rel=1e-5)


def test_a_believed_range_holds_its_share_of_the_prior_predictive():
    model = pgm.NaiveBayes(families=NAME, beliefs=[pgm.Between(0, 10, 70, prob=0.8)])
    drawn, _ = model.sample_prior(X, GROUPS, 10_000, random_state=0)
    assert ((drawn >= 10) & (drawn <= 70)).mean() == pytest.approx(0.8, abs=0.015)
