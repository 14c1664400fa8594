"""partial_fit of the regressions."""

import functools
import itertools
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.metrics import log_loss

import pgm
from tests.support import ROOT, counting_compilations

N_ROWS, WIDTH = 6000, 4
KINDS = {"binary": pgm.LogisticRegression, "softmax": pgm.LogisticRegression, "counts": pgm.PoissonRegression}
EVEN = range(0, N_ROWS + 1, 500)


def streamed(model, X, y, cuts, **beside):
    classes = np.unique(y) if is_classifier(model) else None
    for low, high in itertools.pairwise(cuts):
        model.partial_fit(X[low:high], y[low:high], classes, **{name: v[low:high] for name, v in beside.items()})
    return model


def mixed(n_rows=80):
    """Column b has its first gap in row 50."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(5, 2, n_rows), "b": rng.normal(-3, 1, n_rows), "flag": rng.random(n_rows) < 0.4})
    X["colour"] = pd.Categorical(rng.choice(["red", "green", "blue"], n_rows))
    y = (1 + X["a"] - 2 * X["b"] + (X["colour"] == "red") + rng.normal(size=n_rows)).to_numpy()
    X.loc[::7, "a"] = X.loc[50::9, "b"] = X.loc[3::11, "colour"] = np.nan
    return X, y


@functools.cache
def simulated(kind):
    """Correlated columns, of which one is skewed and one binary."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N_ROWS, WIDTH)) + 0.7 * rng.normal(size=(N_ROWS, 1))
    X[:, 0], X[:, 1] = np.exp(X[:, 0] / 2), X[:, 1] > 0.5
    predictor = X @ [-0.4, 0.8, 0.5, -0.3]
    if kind == "softmax":
        return X, (np.column_stack([0 * predictor, predictor, X[:, 3]]) + rng.gumbel(size=(N_ROWS, 3))).argmax(1)
    return X, rng.poisson(np.exp(predictor)) if kind == "counts" else (rng.random(N_ROWS) < expit(predictor)) * 1


def standard_errors(model, X):
    """Of the coefficients, from the textbook Fisher information."""
    Z = np.column_stack([np.ones(len(X)), X - X.mean(0)])
    if isinstance(model, pgm.PoissonRegression):
        return np.sqrt(np.linalg.inv(Z.T * model.predict(X) @ Z).diagonal()[1:])
    probs = model.predict_proba(X)
    curvature = probs[..., None] * (np.eye(probs.shape[1]) - probs[:, None])
    information = np.einsum("ncd,ni,nj->cidj", curvature, Z, Z).reshape(probs.shape[1] * Z.shape[1], -1)
    errors = np.sqrt(np.linalg.pinv(information, 1e-12).diagonal()).reshape(-1, Z.shape[1])[:, 1:]
    return errors if len(errors) > 2 else errors.sum(0)


def distance(model, X, y):
    whole = clone(model).fit(X, y)
    return np.abs((model.coef_ - whole.coef_) / standard_errors(whole, X)).max()


@pytest.mark.filterwarnings("ignore:The features reproduce y exactly")
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 79), max_size=5), st.booleans())
def test_any_chunking_of_a_linear_regression_equals_one_fit(cuts, fit_intercept):
    (X, y), weight = mixed(), np.random.default_rng(0).uniform(0.5, 2, 80)
    model = pgm.LinearRegression(fit_intercept=fit_intercept, missing="indicator", beliefs=[pgm.Slope("a", 0, 1)])
    whole = clone(model).fit(X, y, weight)
    streamed(model, X, y, [0, *sorted(cuts), 80], sample_weight=weight)
    assert model.coef_names_.tolist() == whole.coef_names_.tolist()
    # The mode of sigma is the top of a parabola, which rounding places only to the root of its precision.
    pd.testing.assert_frame_equal(model.summary(), whole.summary(), rtol=1e-7)
    np.testing.assert_allclose(model.predict(X), whole.predict(X), rtol=1e-8)
    np.testing.assert_allclose(model.priors_["coef"].scale, whole.priors_["coef"].scale, rtol=1e-12)


@pytest.mark.parametrize(("offset", "tolerance"), [(0, 1e-10), (1e9, 1e-5)])
def test_least_squares_a_row_at_a_time_equals_numpys(offset, tolerance):
    X, _ = simulated("binary")
    X, y = X[:40] + offset, X[:40] @ [1, 2, 3, 4] + np.sin(np.arange(40))
    model = pgm.LinearRegression(method="mle")
    with pytest.warns(pgm.InputWarning), pytest.warns(pgm.ConvergenceWarning, match="no maximum-likelihood"):
        streamed(model, X, y, range(11))
    streamed(model, X, y, range(10, 41))
    expected, squares, *_ = np.linalg.lstsq(np.column_stack([np.ones(40), X - offset]), y)
    np.testing.assert_allclose(model.coef_, expected[1:], rtol=tolerance)
    np.testing.assert_allclose(model.params_["sigma"], np.sqrt(squares[0] / 40), rtol=tolerance)


@pytest.mark.parametrize("noise", [1, 1e-9])
def test_a_fit_of_many_rows_continues_with_its_residual_intact(noise):
    X, _ = simulated("binary")
    y = X @ [1, 2, 3, 4] + noise * np.sin(np.arange(N_ROWS))
    model = pgm.LinearRegression(method="mle").fit(X[:5000], y[:5000]).partial_fit(X[5000:], y[5000:])
    np.testing.assert_allclose(model.params_["sigma"], clone(model).fit(X, y).params_["sigma"], rtol=1e-5)


def test_a_streamed_linear_posterior_has_the_draws_of_one_fit():
    X, y = mixed()
    model = pgm.LinearRegression(missing="indicator", method=pgm.MCMC(2000, num_chains=2), random_state=0)
    whole, parts = clone(model).fit(X, y).draws_, streamed(model, X, y, [0, 30, 55, 80]).draws_
    np.testing.assert_allclose(parts["sigma"], whole["sigma"], rtol=1e-8)
    # The sign of each basis vector is arbitrary, so the coefficients' draws agree only in distribution.
    mean, sd = whole["coef"].mean((0, 1)), whole["coef"].std((0, 1))
    np.testing.assert_array_less(abs(parts["coef"].mean((0, 1)) - mean), 4.5 * sd * (2 / 4000) ** 0.5)
    np.testing.assert_array_less(abs(parts["coef"].std((0, 1)) - sd), 4.5 * sd * (1 / 4000) ** 0.5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("start", ["shuffled", "single rows", "one class", "sorted column", "narrow", "offset"])
def test_a_stream_ends_within_a_standard_error_of_one_fit(kind, start):
    (X, y), cuts = simulated(kind), EVEN
    order = {"one class": np.r_[np.argsort(y[:500]), 500:N_ROWS], "sorted column": np.argsort(X[:, 2])}
    X, y = (values[order.get(start, np.arange(N_ROWS))] for values in (X, y))
    if start in ("single rows", "one class"):
        cuts = [*(range(60) if start == "single rows" else range(0, 500, 100)), *EVEN[1:]]
    X[:100] *= 1e-4 if start == "narrow" else 1
    cuts = [0, 100, *EVEN[1:]] if start == "narrow" else cuts
    X += 1e9 * (start == "offset")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if start in ("one class", "narrow") else "error", pgm.ConvergenceWarning)
        model = streamed(KINDS[kind](), X, y, cuts)
    assert model.converged_
    assert distance(model, X, y) < {"one class": 1, "single rows": 0.5, "narrow": 0.5}.get(start, 0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_that_is_sorted_by_its_response_warns(kind):
    X, y = simulated(kind)
    with pytest.warns(pgm.ConvergenceWarning, match="Shuffle the rows"):
        model = streamed(KINDS[kind](), X[np.argsort(y)], np.sort(y), EVEN)
    assert not model.converged_


def in_small_batches(name):
    """An estimator, rows sorted by their response, and the cuts between batches."""
    if name == "counts":
        X, y = (values[:2000] for values in simulated(name))
    else:
        X, y = (load_iris if name == "iris" else load_breast_cancer)(return_X_y=True)
    order = np.argsort(y, kind="stable")
    cuts = np.linspace(0, len(y), 51 if name == "counts" else 16).astype(int)
    return KINDS.get(name, pgm.LogisticRegression)(), X[order, :10], y[order], cuts


@pytest.mark.parametrize("name", ["iris", "cancer", "counts"])
def test_small_sorted_batches_that_end_far_from_one_fit_warn(name, tmp_path):
    model, X, y, cuts = in_small_batches(name)
    with pytest.warns(pgm.ConvergenceWarning, match="Shuffle the rows"):
        streamed(model, X, y, cuts[:-1]).save(tmp_path / "model.npz")
    with pytest.warns(pgm.ConvergenceWarning, match="Shuffle the rows"):
        model = streamed(pgm.load(tmp_path / "model.npz"), X, y, cuts[-2:])
    assert not model.converged_
    assert distance(model, X, y) > 0.5


@pytest.mark.parametrize("name", ["iris", "cancer", "counts"])
def test_the_same_rows_shuffled_never_warn(name):
    model, X, y, cuts = in_small_batches(name)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(y))
        assert distance(streamed(clone(model), X[order], y[order], cuts), X, y) < 0.5


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_the_trend_is_a_permutation_test_that_remembers_its_peak():
    y, middles = np.array([0, 1, 1, 4, 3, 9, 0]), np.array([0.5, 0.5, 3, 3, 3, 5, 6])
    X = np.sin(np.arange(7))[:, None]
    model = pgm.PoissonRegression().fit(X[:2], y[:2])
    peak = (middles[:6] - middles[:6].mean()) @ y[:6]
    for cuts in ([2, 5, 6], [6, 7]):
        spread = (np.array([*itertools.permutations(y[: cuts[-1]])]) @ np.arange(cuts[-1])).std()
        np.testing.assert_allclose(streamed(model, X, y, cuts).diagnostics_["trend"], peak / spread)


@pytest.mark.parametrize("kind", KINDS)
def test_a_firm_prior_counts_once(kind):
    X, y = simulated(kind)
    model = streamed(KINDS[kind](priors={"coef": dist.Normal(0, 0.03)}), X, y, EVEN)
    assert distance(model, X, y) < 0.3
    assert distance(model.set_params(priors=None), X, y) > 3


@pytest.mark.parametrize("first", ["mle", pgm.MCMC(300)], ids=["mle", "mcmc"])
def test_partial_fit_continues_from_fit(first):
    X, y = simulated("binary")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgm.ConvergenceWarning)
        model = pgm.LogisticRegression(method=first, random_state=0).fit(X[:500], y[:500])
    assert distance(model.set_params(method="mle").partial_fit(X[500:1000], y[500:1000]), X[:1000], y[:1000]) < 0.1


def test_a_stream_fills_gaps_with_the_mean_of_all_rows_and_marks_new_ones():
    X, score = mixed(3000)
    y = score + np.random.default_rng(2).logistic(size=3000) * 3 > 12
    model = streamed(pgm.LogisticRegression(missing="indicator"), X, y, [0, 40, 500, 1500, 3000])
    whole = clone(model).fit(X, y)
    assert model.coef_names_.tolist() == whole.coef_names_.tolist()
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=0.01)


def test_maximum_likelihood_sees_collinear_columns_over_all_batches():
    X, y = simulated("binary")
    X = np.column_stack([X, 2 * X[:, 2]])
    with pytest.warns(pgm.InputWarning, match="Collinear columns: 4 is a linear function of 2"):
        model = streamed(pgm.LogisticRegression(method="mle"), X, y, [0, 1000, 1001, 2000])
    assert model.coef_[0, 4] == 0
    X[2000:, 4] = X[:-2000, 3]
    assert distance(streamed(model, X, y, [2000, N_ROWS - 1, N_ROWS]), X, y) < 0.1


def test_exposure_and_weights_carry_through_a_stream():
    X, y = simulated("counts")
    beside = {"exposure": 1 + np.arange(N_ROWS) % 3, "sample_weight": np.arange(N_ROWS) % 4}
    model = streamed(pgm.PoissonRegression(), X, y, EVEN, **beside)
    whole = clone(model).fit(X, y, **beside)
    np.testing.assert_allclose(model.predict(X, exposure=1), whole.predict(X, exposure=1), rtol=2e-3)
    np.testing.assert_allclose(model.priors_["intercept"].loc, whole.priors_["intercept"].loc, rtol=1e-12)
    with pytest.raises(pgm.InputError, match="Pass exposure="):
        model.partial_fit(X[:5], y[:5])


def test_svi_gives_draws_from_the_laplace_approximation_and_says_so():
    X, y = simulated("binary")
    model = streamed(pgm.LogisticRegression(method=pgm.SVI(num_samples=4000), random_state=0), X, y, EVEN)
    expected = standard_errors(pgm.LogisticRegression().fit(X, y), X)
    np.testing.assert_allclose(model.draws_["coef"][0].std(0), expected, rtol=4.5 / 8000**0.5)
    assert model.diagnostics_["solver"] == "laplace"
    assert "Laplace" in model.diagnostics_["notes"][-1]


def test_a_wide_stream_predicts_as_well_as_one_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 260))
    probs = softmax(X @ rng.normal(0, 0.1, (260, 5)), 1)
    y = (np.log(probs) + rng.gumbel(size=probs.shape)).argmax(1)
    model = streamed(pgm.LogisticRegression(priors={"coef": dist.Normal(0, 0.1)}), X, y, range(0, 1001, 200))
    rivals = (model, clone(model).fit(X[:1000], y[:1000]), clone(model).fit(X[800:1000], y[800:1000]))
    stream, whole, last = (log_loss(y[1000:], own.predict_proba(X[1000:])) for own in rivals)
    assert model.diagnostics_["solver"] == "lbfgs"
    assert stream - whole < 0.1 * (last - whole)
    with pytest.warns(pgm.ConvergenceWarning, match="Shuffle the rows"):
        streamed(clone(model), X[np.argsort(y)], np.sort(y), [0, 200, 400])
    with pytest.raises(pgm.InputError, match="over 1000 coefficients"):
        model.set_params(method="svi").partial_fit(X[:5], y[:5])


@pytest.mark.parametrize("kind", [pgm.LinearRegression, pgm.LogisticRegression, pgm.PoissonRegression])
def test_saving_and_bad_batches_change_no_stream_and_new_sizes_compile_nothing(kind, tmp_path):
    X, y = simulated("binary")
    model = streamed(kind(), X, y, [0, 100, 200])
    model.save(tmp_path / "model.npz")
    for bad in ((X[:5, :3], y[:5]), (X[:5] * np.nan, y[:5]), (X[:5], y[:5] * np.nan), (X[:5] * 1e200, y[:5])):
        with pytest.raises(pgm.InputError):
            model.partial_fit(*bad)
    with counting_compilations() as seen:
        ends = [streamed(own, X, y, [200, 201, 777, N_ROWS]) for own in (model, pgm.load(tmp_path / "model.npz"))]
    np.testing.assert_equal(ends[0].params_, ends[1].params_)
    assert seen == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mcmc"}, "sampler needs every row"),
        ({"priors": {"coef": dist.Laplace(0, 1)}}, "neither normal nor flat"),
        ({"fixed": {"intercept": 0}}, "fixed sites"),
        ({"method": "mle"}, "separated by 0.*batch was not added"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.LogisticRegression(**arguments).partial_fit([[0], [1], [2], [3]], [0, 0, 1, 1])


def test_new_classes_and_levels_are_refused_with_the_way_out():
    X = pd.DataFrame({"colour": ["red", "blue", "green"]})
    with pytest.raises(pgm.InputError, match=r"only one class.*classes=\["):
        pgm.LogisticRegression().partial_fit(X[:2], ["a", "a"])
    model = pgm.LogisticRegression().partial_fit(X[:2], ["a", "a"], classes=["b", "a"])
    with pytest.raises(pgm.InputError, match=r"new label 'c'.*classes=\["):
        model.partial_fit(X[:1], ["c"])
    with pytest.raises(pgm.InputError, match="but the model has 'a', 'b'"):
        model.partial_fit(X[:1], ["a"], classes=["a", "b", "c"])
    with pytest.raises(pgm.InputError, match=r"'green', not seen.*pandas category"):
        model.partial_fit(X, ["a", "b", "a"])


def test_a_file_without_a_summary_says_to_fit_again():
    model = pgm.load(ROOT / "tests" / "fixtures" / "format-1" / "LogisticRegression-svi.npz")
    with pytest.raises(pgm.InputError, match="Call fit again"):
        model.partial_fit([[0]], [0])


def test_a_stream_may_begin_with_nothing_to_estimate():
    X, y = simulated("binary")
    model = pgm.LogisticRegression(fit_intercept=False).partial_fit(0 * X[:9], np.arange(9) % 2)
    assert not model.coef_.any()
    np.testing.assert_allclose(model.partial_fit(X, y).coef_, clone(model).fit(X, y).coef_, atol=1e-4)
