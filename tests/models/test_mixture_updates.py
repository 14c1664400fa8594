"""Stepwise EM under GaussianMixture.partial_fit."""

import itertools

import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import pgm
from tests.support import counting_compilations

every_type = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])


def clusters(n_rows, distance):
    rng = np.random.default_rng(0)
    labels = (rng.random(n_rows) < 0.7) * 1
    return rng.normal(size=(n_rows, 2)) @ [[1, 0.4], [0, 1]] + distance * labels[:, None], labels


def mixture(covariance_type="full", method=pgm.MAP, size=2, **arguments):
    return pgm.GaussianMixture(
        size, covariance_type=covariance_type, method=method(n_init=2), random_state=0, **arguments
    )


def streamed(model, X, cuts, weight=None):
    for low, high in itertools.pairwise(cuts):
        model.partial_fit(X[low:high], sample_weight=None if weight is None else weight[low:high])
    return model


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sets(st.integers(30, 99), max_size=4), st.sampled_from([0, 1e9]))
def test_clusters_far_apart_get_the_weighted_moments_of_their_rows(cuts, offset):
    (X, labels), weight = clusters(100, 50), 1 + np.arange(100) % 3
    model = streamed(mixture(method=pgm.MLE), X + offset, [0, *sorted(cuts), 100], weight)
    for k, own in enumerate([labels == 0, labels == 1]):
        tolerance = 1e-10 + 1e-15 * offset
        np.testing.assert_allclose(model.weights_[k], weight[own].sum() / weight.sum())
        np.testing.assert_allclose(model.means_[k] - offset, np.average(X[own], 0, weight[own]), atol=tolerance)
        np.testing.assert_allclose(
            model.covariances_[k], np.cov(X[own].T, aweights=weight[own], ddof=0), atol=tolerance
        )


@every_type
def test_the_prior_counts_once_and_a_column_may_stop_being_constant(covariance_type):
    X, _ = clusters(100, 50)
    X = np.column_stack([X[:, 0], np.where(np.arange(100) < 40, 7, 7 + np.sin(np.arange(100))), X[:, 1]])
    model = mixture(covariance_type, beliefs=[pgm.Prevalence({0: 0.5, 1: 0.5}, strength=50)])
    with pytest.warns(pgm.InputWarning, match="constant"):
        model.fit(X[:30])
    streamed(model, X, [30, 39, 40, 100])
    for site, value in clone(model).fit(X).params_.items():
        np.testing.assert_allclose(model.params_[site], value, atol=1e-8)


@every_type
def test_overlapping_clusters_with_gaps_approach_one_fit(covariance_type):
    X, _ = clusters(3000, 2.5)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    model = mixture(covariance_type).partial_fit(X[:300])
    best, first = clone(model).fit(X).score(X), model.score(X)
    streamed(model, X, [*range(300, 330), *range(330, 3000, 200), 3000])
    # A log likelihood within 2 of the best puts every parameter within two standard errors.
    assert len(X) * (best - model.score(X)) < 2 < 10 < len(X) * (best - first)
    assert model.diagnostics_["sizes"].sum() == pytest.approx(3000)


@pytest.mark.filterwarnings("ignore:.*has not settled")
def test_a_small_first_batch_loses_no_component():
    rng = np.random.default_rng(0)
    shares = [0.05, 0.15, 0.3, 0.5]
    X = rng.normal(size=(4000, 5)) + 5 * np.eye(4, 5)[rng.choice(4, 4000, p=shares)]
    model = pgm.GaussianMixture(4, random_state=0)
    with pytest.warns(pgm.ConvergenceWarning, match="Hardly any rows fall in component"):
        mixture().fit(np.vstack([X[:100], [[99] * 5]])).partial_fit(X[100:1000])
    np.testing.assert_allclose(np.sort(streamed(model, X, range(0, 4001, 200)).weights_), shares, atol=0.03)
    assert model.converged_


def test_a_stream_that_drifts_warns():
    X, _ = clusters(1000, 5)
    X[500:] += 2
    with pytest.warns(pgm.ConvergenceWarning, match="has not settled"):
        streamed(mixture(), X, range(0, 1001, 100))


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_a_column_may_be_empty_in_the_first_batch(covariance_type):
    X, labels = clusters(2000, 50)
    X[:, 1] = X[:, 1] - 50 * labels + 1000
    X[:20, 1] = np.nan
    with pytest.warns(pgm.InputWarning, match="empty"):
        model = streamed(mixture(covariance_type), X, [0, 20, 1000, 2000])
    np.testing.assert_allclose(model.means_, clone(model).fit(X).means_, atol=0.01)


def test_saving_and_bad_batches_change_no_stream_and_new_sizes_compile_nothing(tmp_path):
    X, _ = clusters(600, 3)
    model = streamed(mixture(), X, [0, 100, 200])
    model.save(tmp_path / "model.npz")
    for bad in (X[:5, :1], X[:5] * np.inf, X[:5] * 1e200):
        with pytest.raises(pgm.InputError):
            model.partial_fit(bad)
    with pytest.raises(pgm.InputError, match="n_components or covariance_type has changed"):
        model.set_params(n_components=3).partial_fit(X)
    model.set_params(n_components=2)
    with counting_compilations() as seen:
        ends = [streamed(own, X, [200, 201, 277, 600]) for own in (model, pgm.load(tmp_path / "model.npz"))]
    np.testing.assert_equal(ends[0].params_, ends[1].params_)
    assert seen == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"method": "mcmc"}, "method='mcmc'"), ({"priors": {"mean": dist.Laplace(0, 1)}}, "EM has no update")],
)
def test_what_a_stream_cannot_do_is_refused(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.GaussianMixture(2, **arguments).partial_fit(clusters(50, 3)[0])


def test_weights_and_arguments_that_changed_are_checked_after_the_first_batch():
    X, _ = clusters(60, 8)
    model, weight = mixture().partial_fit(X), np.arange(60) % 3
    assert model.score(X, sample_weight=weight) == pytest.approx(model.score(X.repeat(weight, 0)))
    for bad, message in [(weight - 1, "cannot be negative"), (weight[:2], "lengths must match")]:
        with pytest.raises(pgm.InputError, match=message):
            model.score(X, sample_weight=bad)
    with pytest.raises(pgm.InputError, match="Pass sample_weight by name"):
        model.partial_fit(X, None, weight)
    for name, value in [("n_components", "2"), ("covariance_type", "ful")]:
        with pytest.raises(pgm.InputError, match=f"{name} must be"):
            model.set_params(**{"n_components": 2, name: value}).partial_fit(X)


def test_a_mixture_with_every_site_fixed_takes_any_number_of_batches():
    fixed = {"weights": [0.25, 0.75], "mean": [[0.0], [5.0]], "scale": [[1.0], [2.0]]}
    model = pgm.GaussianMixture(2, covariance_type="diag", fixed=fixed).fit([[0.0], [4.0]])
    model.partial_fit([[1.0], [6.0]]).partial_fit([[2.0]])
    np.testing.assert_equal(model.params_, fixed)
    assert model.diagnostics_["solver"] == "fixed"
    with pytest.raises(pgm.InputError, match="nothing for partial_fit to continue from"):
        model.set_params(fixed=None).partial_fit([[3.0], [4.0]])
