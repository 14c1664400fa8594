"""Large requests take shortcuts. Each is held to the draws themselves, summarised here by NumPy."""

import functools
import tracemalloc

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import pgm
from pgm.inference import Span, log_shares
from pgm.inference.prediction.series import log_odds_by_series
from pgm.models.shared import many_rows

pytestmark = pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")

N_ROWS, N_DRAWS = 5200, 500
MCMC = {"method": pgm.MCMC(num_samples=N_DRAWS // 2, num_warmup=200, num_chains=2), "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_ROWS, 3)) * np.where(np.arange(N_ROWS) % 50 == 49, 30, 1)[:, None]  # some lie far out
TRAIN = RNG.normal(size=(1500, 3))
TWO = (TRAIN[:, 0] + RNG.logistic(size=1500) > 0).astype(int)
THREE = TWO + (TRAIN[:, 1] + RNG.logistic(size=1500) > 0)
GAPS = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
CLASSIFIERS = {
    "narrow": lambda: (pgm.LogisticRegression(**MCMC).fit(TRAIN, TWO), X),
    "separated, and so skewed": lambda: (pgm.LogisticRegression(**MCMC).fit(TRAIN[:20], TRAIN[:20, 0] > 0), X),
    "far from zero": lambda: (pgm.LogisticRegression(**MCMC).fit(TRAIN + 1e5, TWO), X + 1e5),
    "sparse": lambda: (pgm.LogisticRegression(**MCMC).fit(TRAIN, TWO), sparse.csr_array(X * (X > -1))),
    "three classes": lambda: (pgm.LogisticRegression(**MCMC).fit(TRAIN[:100], THREE[:100]), X),
    "naive Bayes with gaps": lambda: (pgm.GaussianNB(**MCMC).fit(TRAIN[:30], TWO[:30]), GAPS),
    "classes far apart": lambda: (
        pgm.GaussianDiscriminant(**MCMC).fit(TRAIN[:60] + 9 * THREE[:60, None], THREE[:60]),
        X,
    ),
    "mixture": lambda: (pgm.GaussianMixture(2, **MCMC).fit(TRAIN[:100] + 3 * TWO[:100, None]), X),
}


@functools.cache
def classifier(name):
    model, rows = CLASSIFIERS[name]()
    return model, rows, model.predict_draws(rows).to_numpy().reshape(N_DRAWS, N_ROWS, -1)


@pytest.fixture
def in_full(monkeypatch):
    """The numbers of rows that were run at every draw."""
    counts, summarised = [], many_rows._summarised

    def counting(rows, answer, shortcut):
        return summarised(rows, lambda own: counts.append(many_rows._count(own)) or answer(own), shortcut)

    monkeypatch.setattr(many_rows, "_summarised", counting)
    return counts


def assert_near_mean(found, draws, share):
    error = draws.std(0) / np.sqrt(len(draws))
    assert (abs(found - draws.mean(0)) <= share * error + 1e-12).all()


def assert_near_quantiles(ends, draws):
    """Each end is between the two draws that the full computation interpolates."""
    ordered, slack = np.sort(draws, 0), 1e-3 * draws.std(0) + 1e-12
    for end, level in zip(ends, (0.05, 0.95), strict=True):
        below = int(level * (len(draws) - 1))
        assert ((end >= ordered[below] - slack) & (end <= ordered[below + 1] + slack)).all()


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if "Bayes" not in name and "apart" not in name])
def test_mean_probabilities(name, in_full):
    model, rows, draws = classifier(name)
    assert_near_mean(model.predict_proba(rows), draws, 0.5)
    assert sum(in_full) < N_ROWS / 20
    np.testing.assert_allclose(model.predict_log_proba(rows), model.predict_log_proba(rows, exact=True), 1e-5, 2e-3)
    np.testing.assert_allclose(model.predict_proba(rows, exact=True), draws.mean(0), 1e-9, 1e-15)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_intervals_and_entropies(name, in_full):
    model, rows, draws = classifier(name)
    assert_near_quantiles(model.predict_interval(rows), draws)
    found, mean = model.uncertainty(rows), draws.mean(0)
    assert sum(in_full) < N_ROWS / 10
    assert_near_mean(found["aleatoric"].to_numpy(), special.entr(draws).sum(2), 0.5)
    np.testing.assert_allclose(found["total"], special.entr(mean).sum(1), 1e-3, 1e-9)
    divergence = special.kl_div(draws, np.maximum(mean, 1e-300)).sum(2)
    assert_near_mean(found["epistemic"].to_numpy(), divergence, 0.5)


def test_a_small_request_is_computed_in_full():
    model, rows, _ = classifier("narrow")
    np.testing.assert_array_equal(model.predict_proba(rows[:5000]), model.predict_proba(rows, exact=True)[:5000])
    assert (model.predict_proba(rows) != model.predict_proba(rows, exact=True)).any()


def test_a_row_of_a_kind_that_the_first_rows_lack_is_computed_in_full(in_full):
    model, rows, _ = classifier("narrow")
    rows, lone = rows * [1, 1, 0], np.setdiff1d(np.arange(N_ROWS), many_rows._spread(N_ROWS, many_rows._PILOT_ROWS))[7]
    rows[lone, 2] = 1e-3
    found = model.predict_proba(rows)
    assert in_full == [1]
    np.testing.assert_allclose(found[lone], model.predict_proba(rows[[lone]])[0], 1e-13)


def test_densities_and_pooled_probabilities(in_full):
    model, rows, _ = classifier("mixture")
    np.testing.assert_allclose(model.score_samples(rows), model.score_samples(rows, exact=True), 1e-6, 1e-5)
    partly = pgm.GaussianNB(**MCMC).fit(TRAIN[:80], np.where(np.arange(80) < 40, TWO[:80], np.nan))
    np.testing.assert_allclose(partly.predict_log_proba(rows), partly.predict_log_proba(rows, exact=True), 1e-4, 1e-4)
    assert sum(in_full) < N_ROWS / 10


def test_one_component_has_every_row():
    model = pgm.GaussianMixture(1, **MCMC).fit(TRAIN[:50])
    np.testing.assert_array_equal(model.predict_proba(X), np.ones((N_ROWS, 1)))


def test_a_repeated_row_is_answered_once(in_full):
    model, _, _ = classifier("naive Bayes with gaps")
    rows = np.sign(GAPS)
    np.testing.assert_allclose(model.predict_interval(rows), model.predict_interval(rows, exact=True), 1e-12)
    assert in_full == [27]


def test_an_impossible_row_is_still_refused_by_its_own_number():
    answers = pd.DataFrame({"a": pd.Categorical(["x", "y"] * 20, ["x", "y", "z"]), "b": TRAIN[:40, 0]})
    belief = pgm.Proportions("a", {"x": 0.5, "y": 0.5, "z": 0})
    model = pgm.NaiveBayes(beliefs=[belief], **MCMC).fit(answers, TWO[:40])
    rows = pd.DataFrame({"a": np.where(np.arange(N_ROWS) == 4321, "z", "x"), "b": X[:, 0]})
    with pytest.raises(pgm.InputError, match="row 4321"):
        model.predict_interval(rows)


def test_regressors(in_full):
    linear = pgm.LinearRegression(**MCMC).fit(TRAIN[:12], TRAIN[:12, 0] + TRAIN[12:24, 0])
    for kind in ("mean", "observation"):
        found, expected = (linear.predict_interval(X, kind=kind, exact=exact) for exact in (False, True))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)
    counts, exposure = pgm.PoissonRegression(**MCMC).fit(TRAIN[:30], THREE[:30], exposure=np.ones(30)), 1 + abs(X[:, 1])
    draws = counts.predict_draws(X, kind="mean", exposure=exposure).to_numpy().reshape(N_DRAWS, -1)
    assert_near_mean(counts.predict(X, exposure=exposure), draws, 0.01)
    assert_near_quantiles(counts.predict_interval(X, kind="mean", exposure=exposure), draws)
    assert not in_full


@functools.cache
def multilevel(family):
    def frame(rows):
        return pd.DataFrame({"x": np.tanh(rows[:, 0]), "g": np.arange(len(rows)) % 6})

    size = TRAIN[:120, 0] + np.arange(120) % 6 / 3 + TRAIN[120:240, 0]
    y = {"gaussian": size, "lognormal": np.exp(size / 3), "bernoulli": TWO[:120]}.get(family, THREE[:120])
    formula = "y ~ x" if family in ("categorical", "ordinal") else "y ~ x + (1 | g)"
    return pgm.Regression(formula, family=family, **MCMC).fit(frame(TRAIN[:120]).assign(y=y)), frame(X)


@pytest.mark.long
@pytest.mark.parametrize("family", ["gaussian", "lognormal", "bernoulli", "poisson", "categorical", "ordinal"])
def test_multilevel_means(family, in_full):
    model, rows = multilevel(family)
    draws = model.predict_draws(rows, kind="mean").to_numpy()
    draws = draws.reshape(N_DRAWS, *draws.shape[2:])
    assert_near_mean((model.predict_proba if draws.ndim == 3 else model.predict)(rows), draws, 0.5)
    assert_near_quantiles(model.predict_interval(rows, kind="mean"), draws)
    assert bool(in_full) == (family == "ordinal")


@pytest.mark.parametrize(("family", "groups"), [("gaussian", "fitted"), ("lognormal", "new"), ("bernoulli", "new")])
def test_multilevel_intervals_with_noise_hold_their_mass(family, groups, in_full):
    model, rows = multilevel(family)
    low, high = (end[:20] for end in model.predict_interval(rows, groups=groups))
    assert not in_full
    fresh = np.concatenate([model.predict_draws(rows[:20], groups=groups, random_state=i) for i in range(20)])
    fresh = fresh.reshape(-1, *fresh.shape[2:])
    error = np.sqrt(0.05 * 0.95 * (1 / N_DRAWS + 1 / len(fresh)))
    np.testing.assert_allclose([(fresh < low).mean(0), (fresh > high).mean(0)], 0.05, atol=4 * error)


def test_multilevel_means_for_some_new_groups(in_full):
    model, rows = multilevel("bernoulli")
    rows = rows.assign(g=np.where(np.arange(N_ROWS) % 100, rows["g"], 99))
    found, expected = (model.predict_proba(rows, exact=exact) for exact in (False, True))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert in_full == [N_ROWS // 100]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.sampled_from(["lognormal", "cauchy", "two modes", "normal"]), st.integers(1, 4))
def test_the_series_keeps_its_bound_whatever_the_posterior(seed, shape, width):
    rng, size = np.random.default_rng(seed), (width, 1000)
    draws = {
        "lognormal": rng.lognormal(0, 1.5, size),
        "cauchy": rng.standard_cauchy(size),
        "two modes": rng.normal(size=size) + 20 * (rng.random(1000) < 0.02),
        "normal": rng.normal(size=size),
    }[shape]
    draws = (draws - draws.mean(1, keepdims=True)) / draws.std(1, keepdims=True)
    rows = rng.normal(size=(400, width)) * np.logspace(-3, 1, 400)[:, None]
    scores = rng.uniform(-12, 0, (400, 1)) + rows @ draws
    span = Span.of(scores[..., None])
    placed, inside = span.place(scores[:, span.landmarks, None])
    by_series = ~np.isnan(log_odds_by_series(placed))
    assert inside.all()
    assert 50 < by_series.sum() < 350
    assert_near_mean(np.exp(log_shares(placed)[:, 1]), special.expit(scores).T, np.where(by_series, 0.5, 0.1))


def test_memory_does_not_grow_with_rows_times_draws():
    model, rows = classifier("narrow")[0], np.random.default_rng(1).normal(size=(100_000, 3))
    tracemalloc.start()
    model.predict_interval(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) * N_DRAWS * 4 / 5


class Threshold(pgm.Model):
    def program(self, X, y=None):
        rise, place = numpyro.sample("rise", dist.Normal(0, 5)), numpyro.sample("place", dist.Normal(0, 0.1))
        numpyro.sample("y", dist.Normal(rise * (X[:, 0] > place), 0.3), obs=y)


def test_a_model_with_a_step_takes_every_draw():
    """Few rows lie near the step, and at most draws each of those looks like any other row."""
    x, grid = np.repeat([[-1.0], [1.0]], 20, 0), np.linspace(-300, 300, 20_000)[:, None]
    model = pgm.CustomRegressor(Threshold(), **MCMC).fit(x, 3 * (x[:, 0] > 0))
    np.testing.assert_array_equal(model.predict(grid), model.predict(grid, exact=True))
    found, expected = (model.predict_interval(grid, kind="mean", exact=exact) for exact in (False, True))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.long
def test_only_scores_that_are_linear_by_construction_are_extended(in_full):
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "g": np.arange(N_ROWS) % 5})
    brief = {"method": pgm.SVI(num_steps=20, num_samples=N_DRAWS), "random_state": 0}
    pgm.MLPClassifier((2,), **brief).fit(TRAIN[:50], TWO[:50]).predict_proba(X)
    pgm.NaiveBayes(families="student_t", **brief).fit(TRAIN[:50, :1], TWO[:50]).predict_interval(X[:, :1])
    pgm.Regression("z ~ x + (x || g)", **MCMC).fit(frame[:45]).predict_interval(frame, groups="new")
    assert in_full == [N_ROWS] * 3


def test_rows_without_columns_are_all_one(in_full):
    model = pgm.LogisticRegression(**MCMC).fit(pd.DataFrame(index=range(40)), TWO[:40])
    found = model.predict_proba(pd.DataFrame(index=range(N_ROWS)))
    np.testing.assert_allclose(found[:, 1], special.expit(model.draws_["intercept"]).mean())
    assert in_full == [1]


def test_a_huge_term_that_all_classes_share_costs_no_digits():
    rng = np.random.default_rng(0)
    rows, by_draw = rng.normal(size=(400, 2)), rng.normal(size=(2, 500, 3))
    by_draw[0], rows[0, 0] = by_draw[0, :, :1], 1e8
    scores = np.tensordot(rows, by_draw, 1)
    span = Span.of(scores[1:])
    assert span.place(scores[:, span.landmarks])[1].tolist() == [False] + [True] * 399
