"""MLPClassifier.partial_fit. All networks have one shape, and so one kernel."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import pgm
from tests.support import counting_compilations

RNG = np.random.default_rng(0)
X = RNG.normal(size=(22_000, 2))
TRUTH = expit(3 * (abs(X[:, 0]) - abs(X[:, 1])))
Y = (RNG.random(len(X)) < TRUTH) * 1


def network(**arguments):
    return pgm.MLPClassifier(8, random_state=0, **arguments)


def excess_loss(model, offset=0):
    """Over that of the true probabilities, on rows held out. A constant prediction has about 0.22."""
    return log_loss(Y[-2000:], model.predict_proba(X[-2000:] + offset)) - log_loss(Y[-2000:], TRUTH[-2000:])


@pytest.mark.parametrize("start", ["plain", "offset", "narrow and of one class"])
def test_a_stream_approaches_the_true_probabilities(start):
    model, offset = network(), 1e9 * (start == "offset")
    if start.startswith("narrow"):
        model.partial_fit(X[:200] * 1e-4, np.zeros(200, int), classes=[0, 1])
    for low in range(0, 20_000, 2000):
        model.partial_fit(X[low : low + 2000] + offset, Y[low : low + 2000])
    assert excess_loss(model, offset) < (0.03 if start.startswith("narrow") else 0.01)


def test_partial_fit_continues_from_fit():
    model = network().fit(X[:256], Y[:256])
    fitted = excess_loss(model)
    assert excess_loss(model.partial_fit(X[256:300], Y[256:300])) < fitted + 0.005
    assert excess_loss(model.partial_fit(X[300:8000], Y[300:8000])) < fitted / 2


def test_saving_and_bad_batches_change_no_stream_and_new_sizes_compile_nothing(tmp_path):
    model = pgm.MLPClassifier(8).partial_fit(X[:100], Y[:100])
    model.save(tmp_path / "model.npz")
    for bad in ((X[:5, :1], Y[:5]), (X[:5] * np.nan, Y[:5]), (X[:5], Y[:5] + 2)):
        with pytest.raises(pgm.InputError):
            model.partial_fit(*bad)
    with pytest.raises(pgm.InputError, match="have changed"):
        model.set_params(hidden_layer_sizes=9).partial_fit(X, Y)
    with pytest.raises(pgm.InputError, match="method='svi'"):
        model.set_params(hidden_layer_sizes=8, method="svi").partial_fit(X, Y)
    ends = [model.set_params(method="map"), pgm.load(tmp_path / "model.npz")]
    with counting_compilations() as seen:
        for own in ends:
            own.partial_fit(X[100:101], Y[100:101]).partial_fit(X[101:777], Y[101:777])
    np.testing.assert_equal(ends[0].params_, ends[1].params_)
    assert seen == []


def test_a_first_gap_adds_a_feature_that_the_network_learns_from():
    model = network(missing="indicator").partial_fit(X[:50, :1], Y[:50])
    model.partial_fit(np.where(Y[:3000, None], np.nan, X[:3000, :1]), Y[:3000])
    assert model.predict([[np.nan], [0]]).tolist() == [1, 0]
