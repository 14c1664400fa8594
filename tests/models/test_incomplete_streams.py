"""partial_fit, merge and digests, on rows that need EM."""

import functools
import pickle

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from sklearn.base import clone

import pgm
from pgm.core.sources import Rows, Source
from tests.streams import EDGES, MODELS, assert_same_fit, every_model, quiet, rows_for, streamed, take, with_few_labels

N = 90
CONVERGED = {"rtol": 3e-4, "atol": 2e-5}  # between two runs of EM that are each within 1e-9 of the maximum


class Shipped(Source):
    """A third kind of source, whose results travel as from other processes. Estimators need no code for it."""

    def __init__(self, blocks):
        self.blocks = blocks

    def fold(self, function, merge):
        return functools.reduce(merge, [pickle.loads(pickle.dumps(function(block))) for block in self.blocks])

    def map(self, function):
        return Shipped([function(block) for block in self.blocks])


def incomplete_rows(name, n_rows=N):
    X, y = rows_for(name, n_rows)
    gaps = np.arange(n_rows) % 4 == 3
    if y is None:
        return X.assign(kind=X["kind"].mask(gaps)), None
    return X.assign(length=X["length"].mask(gaps)), np.where(np.arange(n_rows) % 3 == 2, None, y)


@quiet
@every_model
@pytest.mark.parametrize("method", ["map", "mle"])
def test_em_over_the_digests_of_chunks_equals_one_fit(name, method):
    (X, y), model = incomplete_rows(name), MODELS[name](method=method, forgetting=0.01)
    with jax.enable_x64(True):
        found = clone(model)._fit(Shipped([Rows.of(*take(X, y, rows)) for rows in np.split(np.arange(N), [2, 3, 40])]))
    assert (np.diff(found.diagnostics_["trace"]) > -1e-10).all()
    assert_same_fit(found, model.fit(X, y), **CONVERGED)


@every_model
def test_incomplete_rows_in_the_last_batch_give_the_result_of_one_fit(name, tmp_path):
    (X, y), (first, labels) = incomplete_rows(name), rows_for(name, 30, seed=1)
    model = MODELS[name]().fit(first, labels).partial_fit(X, y)
    assert_same_fit(model, clone(model).fit(pd.concat([first, X]), y if y is None else np.r_[labels, y]), **CONVERGED)
    model.save(tmp_path / "model.npz")
    assert_same_fit(pgm.load(tmp_path / "model.npz").partial_fit(X, y), model.partial_fit(X, y))


@every_model
def test_earlier_incomplete_rows_keep_the_statistics_that_they_were_given(name):
    X, y = incomplete_rows(name)
    priors = (model := MODELS[name]().fit(X, y)).priors_
    # Rows of almost no weight must leave the estimate where EM left it.
    model.partial_fit(*rows_for(name, seed=1), sample_weight=np.full(60, 1e-12))
    assert model.diagnostics_["solver"].startswith("closed")
    assert_same_fit(model, MODELS[name](priors=priors).fit(X, y), **CONVERGED)


@pytest.mark.parametrize("name", ["GaussianNB", "tied"])
def test_unlabelled_batches_bring_a_stream_nearer_to_one_fit(name):
    X, y = rows_for(name, 1500)
    known = pd.notna(labels := with_few_labels(y, 3))
    chunks, whole = [np.flatnonzero(known), *np.array_split(np.flatnonzero(~known), 5)], MODELS[name]().fit(X, labels)
    models = [streamed(MODELS[name](), X, labels, chunks[:n]) for n in (1, 2, 6)]
    distances = [np.linalg.norm(model.params_["mean"] - whole.params_["mean"]) for model in models]
    assert distances == sorted(distances, reverse=True)
    assert models[-1].class_count_.tolist() == [3, 3, 3]


@quiet
@pytest.mark.parametrize("name", ["full", "tied"])
@pytest.mark.parametrize("method", ["map", "mle"])
def test_a_correlated_column_that_starts_late_is_fitted_as_in_one_fit(name, method):
    X, y = rows_for(name, N)
    X = X.assign(width=(X["width"] + X["length"] / 2).mask(X.index < 40))
    model = MODELS[name](method=method)
    expected = clone(model).fit(X, y)
    assert_same_fit(streamed(model, X, y, np.split(np.arange(N), [20, 40, 65])), expected, **CONVERGED)
    early, late = clone(model).fit(X[:40].iloc[:, ::-1], y[:40]), clone(model).fit(X[40:], y[40:])
    assert_same_fit(late.merge(early), expected, **CONVERGED)


@quiet
@pytest.mark.parametrize("name", ["GaussianNB", "full"])
def test_unlabelled_rows_are_kept_while_there_is_no_maximum_likelihood_estimate(name):
    X, y = rows_for(name, N, gap=10)
    model = MODELS[name](method="mle").partial_fit(X[:60], with_few_labels(y[:60], 1))
    assert model.partial_fit(X[60:], y[60:]).class_prior_ == pytest.approx(np.full(3, 1 / 3), abs=0.02)
    counts = model._state.statistics
    assert counts.counts.sum() == pytest.approx(N)


@pytest.mark.parametrize("name", ["GaussianNB", "tied", "network"])
def test_a_posterior_from_expected_statistics_says_that_it_is_too_narrow(name):
    X, y = incomplete_rows(name)
    with pytest.warns(pgm.InputWarning, match="too narrow"):
        model = MODELS[name](method=pgm.MCMC(50), random_state=0).partial_fit(X, y)
    assert "too narrow" in model.diagnostics_["notes"][-1]
    site = "probs_kind" if y is None else "class_prob"
    error = model.draws_[site].std((0, 1)) / 200**0.5
    np.testing.assert_array_less(abs(model.params_[site] - MODELS[name]().fit(X, y).params_[site]), 4.5 * error)


def test_beliefs_about_each_class_let_a_stream_begin_without_labels():
    beliefs = [pgm.Between(0, -2, 2, given="low"), pgm.Between(0, 98, 102, given="high")]
    model = pgm.GaussianNB(beliefs=beliefs).partial_fit([[1], [2], [111]], [None] * 3, classes=["low", "high"])
    np.testing.assert_allclose(model.theta_, [[101], [0.25]])


def test_incomplete_rows_are_refused_under_priors_that_are_not_conjugate():
    X, y = incomplete_rows("GaussianNB")
    for model in (
        pgm.GaussianNB(priors={"mean": dist.StudentT(3, 5.0, 2.0)}),
        pgm.GaussianDiscriminant(beliefs=[pgm.Between("length", 8, 14)]),
    ):
        with pytest.raises(pgm.InputError, match="only under conjugate priors"):
            model.partial_fit(X, y)
        assert not model.__sklearn_is_fitted__()


def test_a_hidden_node_streams_but_merges_only_if_its_states_are_told_apart():
    X = rows_for("network")[0].drop(columns="kind")
    model = pgm.BayesianNetwork(EDGES[:2], states={"kind": 2}, random_state=0)
    assert_same_fit(clone(model).partial_fit(X), model.fit(X), **CONVERGED)
    with pytest.raises(pgm.InputError, match="hidden nodes in its own way"):
        model.merge(model)
    model.set_params(tables={"tagged": {0: {False: 0.8, True: 0.2}, 1: {False: 0.3, True: 0.7}}}).fit(X)
    counts = model.params_["probs_kind"] * 62 - 1
    np.testing.assert_allclose(model.merge(model).params_["probs_kind"], (2 * counts + 1) / 122, **CONVERGED)
