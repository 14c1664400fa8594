"""A Dask collection gives the results of the same rows in memory, on a cluster of two worker processes too."""

import functools
import itertools
import os
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import hypothesis
import hypothesis.strategies as st
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.base import clone

import pgm
from pgm.core.partitions import Partitions
from tests.streams import MODELS, assert_same_fit, rows_for

N_ROWS = 300


def split(values, cuts=(0, 1, 1, 40, 150, N_ROWS)):
    """Uneven partitions, of which one has a single row and one has none."""
    if values is None:
        return None
    values = values if isinstance(values, pd.DataFrame) else pd.Series(values)
    spans = list(itertools.pairwise(cuts))
    return dd.from_map(lambda span: values.iloc[slice(*span)], spans, meta=values.iloc[:0])


def by_class(name):
    """Sorted, so that most partitions lack classes and levels."""
    X, y = rows_for(name, N_ROWS)
    order = np.argsort(X["kind"] if y is None else y, kind="stable")
    return X.iloc[order], None if y is None else y[order]


def features(response):
    X, y = by_class("NaiveBayes")
    X.loc[X.index[:40], "colour"] = None  # whole partitions without a value
    return X[["length", "width", "tagged", "colour"]], {"class": y, "odds": X["answer"]}.get(response, X.get(response))


def incomplete(name):
    X, y = rows_for(name, N_ROWS)
    if y is None:
        return X.assign(kind=X["kind"].mask(X.index % 4 == 1)), None
    return X.assign(length=X["length"].mask(X.index % 7 == 2)), np.where(X.index % 4 == 1, None, y)


def clusters():
    X = rows_for("full", N_ROWS, gap=3)[0]
    return X.assign(width=X["width"].mask(X.index % 9 == 2)), None


START = {"weights": [0.3, 0.3, 0.4], "mean": [[9, 3], [15, 0], [21, -2]], "covariance": np.eye(2)}
TO_THE_END = pgm.MAP(max_iter=25, tol=0, n_init=1)  # the two fits start in different places
TIGHT = pgm.MAP(tol=1e-13)
regression = functools.partial(dict, missing="indicator", random_state=0)
FITS = {
    **{name: (make(method=pgm.MCMC(50), random_state=0), by_class(name)) for name, make in MODELS.items()},
    "forgetting": (pgm.GaussianNB(forgetting=0.01, method="mle"), rows_for("GaussianNB", N_ROWS)),
    **{
        f"{name} by EM": (MODELS[name](method=TO_THE_END), incomplete(name))
        for name in ("NaiveBayes", "full", "network")
    },
    "mixture": (pgm.GaussianMixture(3, method=pgm.MLE(init=START)), clusters()),
    "logistic": (pgm.LogisticRegression(method=pgm.MLE(tol=1e-13), **regression()), features("odds")),
    "softmax": (pgm.LogisticRegression(method=TIGHT, **regression()), features("class")),
    "Poisson": (pgm.PoissonRegression(method=TIGHT, **regression()), features("visits")),
    "linear": (pgm.LinearRegression(method="mle", **regression()), features("wage")),
}


@pytest.fixture(autouse=True)
def text_as_it_is():
    """Dask would otherwise turn the booleans beside a gap, and any other objects, into text."""
    with dask.config.set({"dataframe.convert-string": False}):
        yield


@pytest.fixture(scope="module")
def cluster():
    """Not Dask's default scheduler, so that only the tests that ask for it use it."""
    arguments = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**arguments) as workers, Client(workers, set_as_default=False) as client:
        yield client


def assert_fits_as_in_memory(name, weight=None):
    model, (X, y) = FITS[name]
    expected = clone(model).fit(X, y, sample_weight=weight)
    found = clone(model).fit(split(X), split(y), sample_weight=split(weight))
    assert_same_fit(found, expected, rtol=1e-8, atol=1e-9)
    assert found.converged_
    asked = {"target": "kind"} if "network" in name else {}
    for method in ("predict", "predict_proba", "score_samples"):
        if hasattr(found, method):
            arguments = {} if method == "score_samples" else asked
            lazy, answer = getattr(found, method)(split(X), **arguments), getattr(found, method)(X, **arguments)
            assert dask.is_dask_collection(lazy)
            if np.asarray(answer).dtype == object:
                np.testing.assert_array_equal(lazy.compute(), answer)
            else:
                np.testing.assert_allclose(lazy.compute(), answer, rtol=1e-12)


@pytest.mark.parametrize("name", FITS)
def test_weighted_partitions_give_the_fit_and_predictions_of_the_whole(name):
    assert_fits_as_in_memory(name, weight=np.arange(N_ROWS) % 3 * 1.0)


@pytest.mark.long
@pytest.mark.parametrize("name", ["GaussianNB", "tied", "network", "mixture", "softmax", "linear"])
def test_a_cluster_gives_the_fit_and_predictions_of_the_whole(cluster, name):
    with dask.config.set(scheduler=cluster.get):
        assert_fits_as_in_memory(name)


@pytest.mark.skipif(sys.platform == "win32", reason="it kills a worker with a signal")
def test_losing_a_worker_midway_changes_no_result(cluster, tmp_path):
    model, (X, y) = FITS["softmax"]
    expected, passes = clone(model).fit(X, y), tmp_path / "passes"

    def read(rows):
        """The worker that reads the last partition for the fourth time dies, with the results that it holds."""
        if len(rows) == 150:
            with passes.open("a") as file:
                file.write(".")
            if passes.stat().st_size == 4:
                os.kill(os.getpid(), signal.SIGKILL)
        return rows

    before = set(cluster.scheduler_info()["workers"])
    with dask.config.set(scheduler=cluster.get):
        found = clone(model).fit(split(X).map_partitions(read, meta=X.iloc[:0]), split(y))
    assert len(before - set(cluster.scheduler_info()["workers"])) == 1
    assert_same_fit(found, expected, rtol=1e-8, atol=1e-9)


def test_a_sample_that_misses_a_rare_level_only_starts_the_search(monkeypatch):
    monkeypatch.setattr("pgm.inference.blocks._SAMPLE_ROWS", 12)
    assert_fits_as_in_memory("logistic")
    assert_fits_as_in_memory("Poisson")


def test_a_mixture_finds_its_own_start_from_a_sample(monkeypatch):
    monkeypatch.setattr("pgm.inference.blocks._SAMPLE_ROWS", 60)
    model, X = pgm.GaussianMixture(3, covariance_type="diag", random_state=0), clusters()[0]
    assert_same_fit(clone(model).fit(split(X)), model.fit(X), rtol=1e-5)


def test_arrays_at_an_offset_with_exposure_and_a_posterior():
    X, y = rows_for("full", N_ROWS)[0].to_numpy() + 1e9, rows_for("NaiveBayes", N_ROWS)[0]["visits"].to_numpy()
    lazy, exposure = da.from_array(X, chunks=(70, 1)), 1.0 + np.arange(N_ROWS) % 4
    found = pgm.PoissonRegression().fit(lazy, da.from_array(y, chunks=45), exposure=da.from_array(exposure, chunks=70))
    expected = pgm.PoissonRegression().fit(X, y, exposure=exposure)
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-6)
    counts = found.predict(lazy, exposure=exposure)
    assert counts.chunks == (lazy.chunks[0],)
    np.testing.assert_allclose(counts, expected.predict(X, exposure=exposure), rtol=1e-5)
    with pytest.raises(pgm.InputError, match="fitted with exposure"):
        found.score(X, y)

    model = pgm.LinearRegression(method="mcmc", random_state=0)
    found, expected = clone(model).fit(lazy, y), model.fit(X, y)
    np.testing.assert_allclose(found.draws_["sigma"].mean(), expected.draws_["sigma"].mean(), rtol=5e-3)
    low, high = dask.compute(*found.predict_interval(lazy, kind="mean"))
    np.testing.assert_allclose([low, high], found.predict_interval(X, kind="mean"), atol=1e-5)
    assert found.score(lazy, da.from_array(y)) == pytest.approx(found.score(X, y))


@pytest.mark.parametrize("name", ["full", "mixture", "logistic", "linear"])
def test_a_stream_goes_on_from_a_fit_by_partitions(name):
    model, (X, y) = FITS[name]
    found, expected = clone(model).fit(split(X), split(y)), clone(model).fit(X, y)
    assert_same_fit(found.partial_fit(X, y), expected.partial_fit(X, y), rtol=1e-6)


@hypothesis.given(st.lists(st.integers(0, 30), max_size=5), st.lists(st.integers(0, 30), max_size=5))
def test_a_vector_in_other_partitions_is_matched_by_position(cuts, other_cuts):
    hypothesis.assume(len(cuts) != len(other_cuts))
    X, y = (split(np.arange(30), [0, *sorted(own), 30]) for own in (cuts, other_cuts))
    for vector in (y, list(range(30)), da.arange(30, chunks=4)):
        pairs = Partitions(X.to_frame(), y=vector).reduce(
            lambda chunk: np.column_stack([chunk.X, chunk.beside["y"]]), lambda *both: np.vstack(both)
        )
        np.testing.assert_array_equal(pairs, np.arange(30).repeat(2).reshape(30, 2))


def test_lazy_predictions_keep_the_model_that_was_asked_and_can_label_another_fit():
    X, y = rows_for("full", N_ROWS)
    model = pgm.GaussianNB().fit(X, y)
    labels, expected = model.predict(split(X)), model.predict(X)
    model.fit(X, y[::-1])
    assert_same_fit(pgm.GaussianNB().fit(split(X), labels), pgm.GaussianNB().fit(X, expected))


def test_warnings_from_the_partitions_reach_the_caller_once():
    X = pd.DataFrame({"code": [str(i % 20) for i in range(N_ROWS)]})
    with pytest.warns(pgm.InputWarning, match="reads as numbers") as caught:
        pgm.NaiveBayes().fit(split(X), np.arange(N_ROWS) % 2)
    assert len(caught) == 1


X, Y = rows_for("full", N_ROWS)
STUDENT = {"coef": dist.StudentT(3)}


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (pgm.GaussianNB(), X.assign(width=X["width"].mask(X.index == 77, np.inf)), Y, "partition 3 .*'width'.*row 77"),
        (pgm.GaussianNB(), X, Y[1:], "300 rows, but y has 299"),
        (pgm.GaussianNB(), X, np.zeros(N_ROWS), "only one class"),
        (pgm.GaussianNB(), X, None, "requires y"),
        (pgm.GaussianNB(method="mcmc"), *incomplete("full"), "missing label.*method='map'"),
        (pgm.LogisticRegression(), X, np.zeros(N_ROWS), "only one class"),
        (pgm.LogisticRegression(), *features("odds"), "missing='indicator'"),
        (pgm.LogisticRegression(method="mle"), X, X["width"] > 2, "separated by"),
        (pgm.LogisticRegression(method="mcmc"), X, Y, "does not take samplers"),
        (pgm.LogisticRegression(priors=STUDENT), X, Y, "neither normal nor flat"),
        (pgm.GaussianMixture(2, method="mcmc"), X, None, "does not take samplers"),
        (pgm.GaussianMixture(2, priors={"mean": dist.StudentT(3)}), X, None, "EM has no update"),
        (pgm.MLPClassifier(), X, Y, "needs its rows in memory"),
        (pgm.DecisionTreeClassifier(), X, Y, "needs its rows in memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_done_by_partitions_is_refused(model, X, y, message):
    with pytest.raises(pgm.InputError, match=message):
        model.fit(split(X), y)
    assert not model.__sklearn_is_fitted__()


def test_dask_tells_two_fits_apart_and_hands_a_fitted_model_back_whole():
    """Of a dataclass it would see only the arguments."""
    up, down = (pgm.LinearRegression(method="mle", fixed={"sigma": 1}).fit([[0], [1]], y) for y in ([0, 1], [1, 0]))
    assert dask.base.tokenize(up) != dask.base.tokenize(down)
    returned, _ = dask.compute(up, da.ones(2), scheduler="synchronous")
    np.testing.assert_allclose(returned.predict([[2]]), [2])


@pytest.fixture(params=["shuffle", "merge"])
def reordered(request):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"key": rng.integers(40, size=600), "x": rng.normal(size=600), "w": rng.gamma(2, size=600)})
    frame["y"] = 3 * frame.x + rng.normal(size=600)
    frame = frame.assign(high=frame.y > 0, count=rng.poisson(np.exp(frame.x)))
    whole = dd.from_pandas(frame, npartitions=12)
    if request.param == "shuffle":
        return frame, whole.shuffle("key")
    return frame, whole.merge(dd.from_pandas(pd.DataFrame({"key": range(40)}), npartitions=8), broadcast=False)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (pgm.LinearRegression(), "y"),
        (pgm.PoissonRegression(), "count"),
        (pgm.GaussianNB(), "high"),
        (pgm.GaussianMixture(1), "y"),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_score_after_a_shuffle_is_the_score_in_memory(reordered, model, target):
    frame, shuffled = reordered
    expected = model.fit(frame[["x"]], frame[target]).score(frame[["x"]], frame[target], frame.w)
    assert model.score(shuffled[["x"]], shuffled[target], shuffled.w) == pytest.approx(expected)


def test_rows_of_a_shuffle_are_not_paired_with_those_of_another_computation(reordered):
    frame, shuffled = reordered
    model = pgm.LinearRegression().fit(shuffled[["x"]], shuffled.y)
    assert model.coef_ == pytest.approx(pgm.LinearRegression().fit(frame[["x"]], frame.y).coef_)
    for y in (shuffled.y.compute(), shuffled.y.to_dask_array()):
        with pytest.raises(pgm.InputError, match="persist"):
            model.score(shuffled[["x"]], y)
    with pytest.warns(pgm.InputWarning, match="persist"):
        model.predict(shuffled[["x"]])
    kept = shuffled.persist()
    assert model.score(kept[["x"]], kept.y.compute()) == pytest.approx(model.score(frame[["x"]], frame.y))
