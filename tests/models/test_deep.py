"""The deep generative classifier: its bounds against direct sums and exact densities, and what users ask of it."""

import copy
import functools
import tracemalloc

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import Trace_ELBO
from scipy import special, stats
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

import pgm
from pgm.inference import Layout, Noise, in_precision
from pgm.inference.deep.bounds import Chance, unlabelled_bound
from pgm.models.deep import DeepModel
from tests.contract.cases_deep import few_labels
from tests.contract.suite import CASES, fitted
from tests.support import counting_compilations, python_calls

short_run = pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
both_ways = pytest.mark.parametrize("stacked", [False, True])
CENTERS = np.array([[0, 0, 0], [5, 5, 0]])


def blobs(n_rows=200, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    return CENTERS[y] + rng.normal(size=(n_rows, 3)) @ [[1, 0, 0.8], [0, 1, 0], [0, 0, 0.6]], y


def hidden(y, kept):
    return np.where(np.arange(len(y)) < kept, y, np.nan)


def small(steps=1500, **arguments):
    return pgm.DeepGenerativeClassifier(
        **{"hidden_layer_sizes": 16, "method": pgm.SVI(steps), "random_state": 0} | arguments
    )


@functools.cache
def on_blobs(stacked, layers=16):
    X, y = blobs()
    return small(3000, stacked=stacked, hidden_layer_sizes=layers).fit(X, hidden(y, 4))


def by_hand(network, inputs, label=0):
    units = inputs @ network.weights[0] + network.biases[0][label]
    return np.maximum(units, 0) @ network.weights[1] + network.biases[1][0]


def test_the_summed_out_bound_equals_a_direct_computation():
    rng, prior = np.random.default_rng(0), np.array([0.2, 0.5, 0.3])
    model = in_precision(DeepModel.random(Layout(1, 2, (3,), 1, np.array([0.5, 2])), prior, 2, [4], rng), float)
    model = model.replace(**jax.tree.map(lambda own: rng.normal(0, 0.7, own.shape), model.networks), class_prob=prior)
    X = np.array([[0.3, 1, 0, 2], [-1.2, 0, np.nan, 0], [np.nan, 1, 1, np.nan]])
    with jax.enable_x64(True):
        found = unlabelled_bound(model, X, Chance(Noise(np.uint64(5)), (3,)))
        steps = np.asarray(Noise(np.uint64(5)).standard_normal((3, 2)))
    for x, step, bound in zip(X, steps, found, strict=True):
        inputs, expected = np.append(np.nan_to_num(x[:3]), x[3] == np.arange(3)), 0
        for label, q in enumerate(special.softmax(by_hand(model.classifier, inputs))):
            mean, spread = np.split(by_hand(model.encoder, inputs, label), 2)
            sd = 1e-3 + np.logaddexp(0, spread)
            out = by_hand(model.decoder, mean + sd * step, label)
            cells = [
                stats.norm.logpdf(x[0], out[0], 0.5 * 4 ** special.expit(out[1])),
                *stats.bernoulli.logpmf(x[1:3], special.expit(out[2:4])),
                special.log_softmax(out[4:]) @ inputs[3:],
            ]
            divergence = ((mean**2 + sd**2 - 1) / 2 - np.log(sd)).sum()
            expected += q * (np.nansum(cells) + np.log(prior[label]) - divergence - np.log(q))
        assert float(bound) == pytest.approx(expected, abs=1e-9)


def linear(stacked):
    """A fit with linear decoders of constant noise, and the mixture of normals that it then is."""
    estimator = copy.copy(on_blobs(stacked, ()))
    fit = estimator._fitted

    def steady(stage):
        n, (weight,), (bias,) = stage.layout.n_numbers, stage.decoder.weights, stage.decoder.biases
        weight, bias = weight * (np.arange(2 * n) < n), np.hstack([bias[:, :n], bias[:1, n:].repeat(len(bias), 0)])
        low, high = stage.layout.scales
        noise = np.diag((low * (high / low) ** special.expit(bias[0, n:])) ** 2)
        return (
            stage.replace(decoder=stage.decoder.replace(weights=[weight], biases=[bias])),
            weight[:, :n],
            bias[:, :n],
            noise,
        )

    model, weight, means, noise = steady(fit.model)
    covariance = weight.T @ weight + noise
    if stacked:
        below, weight, shift, noise = steady(model.below)
        model, means, covariance = (
            model.replace(below=below),
            means @ weight + shift,
            weight.T @ covariance @ weight + noise,
        )
    estimator._state, unit = fit.replace(model=model), fit.scaling.unit
    return estimator, fit.scaling.center + unit * means, np.outer(unit, unit) * covariance


def log_joint(estimator, means, covariance, X):
    seen = ~np.isnan(X[0])
    parts = [stats.multivariate_normal.logpdf(X[:, seen], mean[seen], covariance[np.ix_(seen, seen)]) for mean in means]
    return np.transpose(parts) + np.log(estimator.class_prior_)


@pytest.mark.long
@both_ways
def test_the_importance_weighted_bound_approaches_the_density_of_a_linear_decoder(stacked):
    (estimator, *mixture), X = linear(stacked), blobs(40, 1)[0]
    exact = special.logsumexp(log_joint(estimator, *mixture, X), 1)
    coarse, fine = (np.abs(estimator.score_samples(X, num_draws=n) - exact).mean() for n in (64, 16_000))
    assert fine < 0.02 and fine < coarse / 3
    X[:, 1] = np.nan
    exact = special.logsumexp(log_joint(estimator, *mixture, X), 1)
    assert np.abs(estimator.score_samples(X, num_draws=16_000) - exact).mean() < 0.05


@both_ways
def test_gaps_and_samples_follow_the_normal_mixture_of_a_linear_decoder(stacked):
    (estimator, means, covariance), X = linear(stacked), blobs(40, 1)[0]
    X[:, 0] = np.nan
    shares = special.softmax(log_joint(estimator, means, covariance, X), 1)
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    by_class = means[:, 0] + (X[:, None, 1:] - means[:, 1:]) @ slopes
    assert np.abs(estimator.impute(X)[:, 0] - (shares * by_class).sum(1)).mean() < 0.2
    assert np.abs(estimator.predict_proba(X) - shares).mean() < 0.05
    drawn = np.array(estimator.impute(X, labels := np.arange(40) % 2, draws=100))
    assert_allclose(drawn[..., 1:], np.broadcast_to(X[:, 1:], (100, 40, 2)))
    assert np.abs(drawn[..., 0].mean(0) - by_class[np.arange(40), labels]).mean() < 0.2
    assert drawn[..., 0].var(0).mean() == pytest.approx(covariance[0, 0] - slopes @ covariance[1:, 0], rel=0.2)
    assert_allclose(estimator.predict_proba(np.full((1, 3), np.nan))[0], estimator.class_prior_, atol=0.05)
    rows, _ = estimator.sample(20_000, given=1)
    assert_allclose(rows.mean(0), means[1], atol=0.05)
    assert_allclose(np.cov(rows.T), covariance, atol=0.1)


@pytest.mark.long
@both_ways
def test_four_labels_name_two_clusters_and_a_row_keeps_its_style_in_another_class(stacked):
    model, (X, y) = on_blobs(stacked), blobs(200, 1)
    assert model.score(X, y) > 0.98
    assert ((model.reconstruct(X) - X) ** 2).mean() < 0.7 * ((CENTERS[y] - X) ** 2).mean()
    moved = model.reconstruct(X[y == 0], given=1)
    assert_allclose(moved.mean(0), CENTERS[1], atol=0.7)
    assert abs(np.corrcoef(moved[:, 2], X[y == 0, 2])[0, 1]) > 0.7
    z = model.transform(X)
    assert z.shape == (200, 50) and not z[:, 3:].any()
    assert np.abs(z[y == 0].mean(0) - z[y == 1].mean(0)).max() < z.std(0).max()  # the classes lie 7 sd apart in X


def test_numpyro_runs_the_program_against_the_guide():
    model, (X, y) = on_blobs(False), blobs(50, 1)
    with jax.enable_x64(True):
        elbo = -Trace_ELBO(200).loss(jax.random.key(0), {}, model.program(X, y), model.guide(X, y)) / 50
    gap = model.score_samples(X).mean() + np.log(model._fitted.scaling.unit).sum() - elbo
    assert -0.05 < gap < 0.5


def test_units_and_origins_change_only_the_density():
    X, y = blobs()
    scale, shift = np.array([1e6, 1, 2.0**-20]), np.array([0, 1e4, 0])
    model = clone(before := on_blobs(False)).fit(X * scale + shift, hidden(y, 4))
    assert_allclose(model.predict_proba(X * scale + shift), before.predict_proba(X), atol=0.02)
    assert_allclose(
        model.score_samples(X * scale + shift).mean() + np.log(scale).sum(), before.score_samples(X).mean(), atol=0.02
    )


def test_a_prevalence_moves_the_odds_where_the_columns_say_nothing():
    X, y = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 2
    belief = pgm.Prevalence({0: 0.9, 1: 0.1}, strength=8000)
    model = small(stacked=False, beliefs=[belief]).fit(X, y)
    assert_allclose(model.class_prior_, [0.82, 0.18], atol=1e-6)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.18, abs=0.02)
    assert model.sample(5000)[1].mean() == pytest.approx(0.18, abs=0.02)


@short_run
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"priors": [0.3, 0.7]}, 0.3),
        ({"fixed": {"class_prob": [0.3, 0.7]}}, 0.3),
        ({"priors": {"class_prob": dist.Dirichlet(np.array([5.0, 1]))}}, 0.7),
    ],
)
def test_the_class_probabilities_may_be_stated(arguments, expected):
    X, y = blobs()
    assert small(1, stacked=False, **arguments).fit(X, hidden(y, 4)).class_prior_[0] == pytest.approx(expected)


@both_ways
def test_later_batches_without_labels_or_of_one_class_leave_the_classes_in_place(stacked, tmp_path):
    on_blobs(stacked).save(tmp_path / "model.npz")
    model, (X, y) = pgm.load(tmp_path / "model.npz").set_params(method=pgm.SVI(600)), blobs(400, 2)
    wider = X + (y == 1)[:, None] * [0, 0, 3]
    before = model.score_samples(wider[y == 1]).mean()
    model.partial_fit(wider[y == 1]).partial_fit(wider[y == 1], y[y == 1], classes=[0, 1])
    assert model.score_samples(wider[y == 1]).mean() > before + 1
    assert model.score(wider, y) > 0.97 and model.score(X, y) > 0.95
    with pytest.raises(pgm.InputError, match="unknown label 7"):
        model.partial_fit(X, y * 7)
    with pytest.raises(pgm.InputError, match="have changed since the last batch"):
        model.set_params(stacked=not stacked).partial_fit(X)


def test_text_booleans_and_gaps_come_back_in_the_tables_form():
    model, X, y = fitted(CASES["DeepGenerativeClassifier"])
    for table in (model.sample(9)[0], model.reconstruct(X[3:]), model.impute(X), model.impute(X, y, draws=2)[1]):
        assert list(table) == list(X) and table.notna().all(axis=None)
        assert table["tagged"].dtype == bool and set(table["colour"]) <= {"red", "green", "blue"}
    assert model.reconstruct(X[3:]).index.equals(X.index[3:])
    pd.testing.assert_frame_equal(model.impute(X).where(X.notna()), X.where(X.notna()), check_dtype=False)
    assert_allclose(model.predict_proba(X[::-1])[::-1], model.predict_proba(X), atol=1e-12)


def test_a_few_columns_of_shares_keep_their_precision():
    X, y = blobs()
    X = (X - X.min(0)) / np.ptp(X, axis=0)
    model = small(3000).fit(X, hidden(y, 4))
    assert model.score(X, y) > 0.98
    assert (rows := model.sample(500)[0]).min() >= 0 and rows.max() <= 1
    with pytest.raises(pgm.InputError, match="Column 2 holds 1.5 in row 0.*from 0 to 1"):
        model.predict([[0, 0, 1.5]])


def test_a_run_that_is_too_short_says_so():
    X, y = blobs()
    with pytest.warns(pgm.ConvergenceWarning, match="Raise num_steps"):
        assert not small(30, stacked=False).fit(X, y).converged_


def test_default_steps_follow_the_rows_even_through_a_file(tmp_path):
    X, y = blobs(225)
    small(stacked=False, method=pgm.SVI(progress=False)).fit(X, y).save(tmp_path / "model.npz")
    model = pgm.load(tmp_path / "model.npz")
    assert clone(model).fit(*blobs(900)).n_iter_ == 2 * model.n_iter_ != 4000
    assert small(2000, stacked=False).fit(X, y).n_iter_ == pgm.SVI().num_steps == 2000


def test_the_loop_is_compiled_and_serves_any_number_of_rows():
    on_blobs(False)
    with counting_compilations() as seen:
        few, many = (python_calls(lambda n=n: small(n, stacked=False).fit(*with_labels(n))) for n in (1024, 4096))
    assert seen == [] and many - few < 3072 * 30  # each pool of 128 steps is drawn in Python


def with_labels(n_rows):
    X, y = blobs(n_rows)
    return X, hidden(y, 4)


@pytest.mark.long
@short_run
def test_memory_grows_by_a_few_numbers_a_row_however_wide_the_table():
    def peak(n_rows):
        X, y = np.random.default_rng(0).normal(size=(n_rows, 200)).astype(np.float32), hidden(np.arange(n_rows) % 2, 20)
        tracemalloc.start()
        small(2, stacked=False).fit(X, y)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(100)
    assert (peak(60_000) - peak(20_000)) / 40_000 < 100  # bytes, where a copy would take 800 or more


X, Y = blobs(20)


@pytest.mark.parametrize(
    ("arguments", "X", "y", "message"),
    [
        ({}, X, np.full(20, np.nan), "no labelled row"),
        ({}, X, None, "requires y"),
        ({}, X, hidden(Y, 1), "only one class"),
        ({}, X, pd.Categorical(Y, [0, 1, 2]), "class 2 has no labelled row"),
        ({"beliefs": [pgm.Prevalence({0: 0.4, 1: 0.4, 2: 0.2})]}, X, Y, "class 2 has no labelled row"),
        ({"beliefs": [pgm.Prevalence({0: 1, 1: 0})]}, X, Y, "class 1 is given probability 0"),
        ({"beliefs": [pgm.Between(0, 1, 2)]}, X, Y, "takes Prevalence"),
        ({"family": "bernoulli"}, X, Y, "Column 1 holds -0.13.* in row 0.*from 0 to 1"),
        ({"family": "poisson"}, X, Y, "family must be one of"),
        ({"label_weight": 1e30, "stacked": False}, X, hidden(Y, 4), "diverged.*Lower label_weight"),
        ({"label_weight": -1}, X, Y, "label_weight must be"),
        ({"latent_size": 0}, X, Y, "latent_size must be"),
        ({"priors": {"weights": dist.Normal()}}, X, Y, "Unknown site 'weights'"),
        ({}, X * 0 + 3, Y, "No column of X varies"),
        ({}, X * 1e200, Y, "too large"),
        *(({"method": method}, X, Y, "only method='svi'.*latent values") for method in ("mle", "map", pgm.MCMC())),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_the_fit_stays(arguments, X, y, message):
    model = copy.copy(before := on_blobs(False)).set_params(**arguments)
    with pytest.raises(pgm.InputError, match=message):
        model.fit(X, y)
    assert model._state is before._state


def test_a_first_batch_needs_a_label_of_every_class_and_a_program_of_every_row():
    with pytest.raises(pgm.InputError, match="class 2 has no labelled row"):
        small().partial_fit(X, Y, classes=[0, 1, 2])
    with pytest.raises(pgm.InputError, match="missing label"):
        fitted(CASES["DeepGenerativeClassifier"])[0].program(*few_labels())


@short_run
def test_values_that_overflow_the_networks_are_refused():
    with pytest.raises(pgm.InputError, match="row 1 are too far"):
        small(1, stacked=False).fit(X * 1e-20, Y).predict([[0, 0, 0], [1e300, -1e300, 0]])


def split(y, each, seed):
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [len(y) * 3 // 4])
    return train, np.concatenate([train[y[train] == label][:each] for label in np.unique(y)]), test


@pytest.mark.long
def test_at_its_defaults_it_beats_the_same_network_on_fifty_labelled_digits_alone():
    X, y = load_digits(return_X_y=True)
    train, labelled, test = split(y, 5, 0)
    known = np.where(np.isin(train, labelled), y[train], np.nan)
    model = pgm.DeepGenerativeClassifier(random_state=0).fit(X[train], known)
    alone = pgm.DeepGenerativeClassifier(stacked=False, random_state=0).fit(X[labelled], y[labelled])
    assert model.score(X[test], y[test]) > max(0.88, alone.score(X[test], y[test]))


def test_a_narrow_table_is_told_to_try_without_stacking():
    assert "stacked=False" in on_blobs(True).diagnostics_["notes"][1]
    assert on_blobs(False).diagnostics_["notes"] == []


@pytest.mark.long
@short_run
@pytest.mark.filterwarnings("ignore::pgm.InputWarning")
def test_scikit_learn_estimator_checks():
    results = check_estimator(small(300, stacked=False, family="gaussian"), on_fail=None, on_skip=None)
    assert {own["check_name"]: own["exception"] for own in results if own["status"] == "failed"} == {}


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_the_density_of_a_fraction_integrates_to_one():
    X = np.random.default_rng(0).beta(5, 5, (100, 1))
    model = small(300, stacked=False).fit(X, X[:, 0] > 0.5)
    assert np.exp(model.score_samples(np.linspace(0, 1, 200)[:, None])).mean() == pytest.approx(1, abs=0.15)
