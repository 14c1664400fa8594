"""Interruptions, a full disk, other threads and processes, and the user's own JAX settings."""

import concurrent.futures
import contextlib
import signal
import sys

import jax
import joblib
import numpy as np
import pytest
from sklearn.base import clone

import pgm
from tests.contract.suite import CASES, every_case, fitted
from tests.support import run_python

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs interval timers and resource limits")

EVER = 10**9
LONG_WARMUP = pgm.MCMC(num_warmup=EVER, num_samples=20, num_chains=2)
ENDLESS = {
    "GaussianMixture-map": {"method": pgm.MAP(max_iter=EVER, tol=0)},
    "HiddenMarkovModel-poisson": {"method": pgm.MAP(max_iter=EVER, tol=0)},
    "BayesianNetwork-mcmc": {"method": LONG_WARMUP},
    "LogisticRegression-mcmc": {"method": LONG_WARMUP},
    "LogisticRegression-svi": {"method": pgm.SVI(num_steps=EVER)},
    "DeepGenerativeClassifier": {"method": pgm.SVI(num_steps=EVER)},
    "PoissonRegression-map": {"method": pgm.MAP(max_iter=EVER, tol=0)},
    "AdaBoostClassifier": {"n_estimators": 10**6, "learning_rate": 1e-9},
}


@contextlib.contextmanager
def pressing_ctrl_c():
    """Again and again, because Python drops an interrupt that arrives within a finaliser."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3, 2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@posix_only
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_an_endless_fit_and_leaves_the_estimator_usable(name):
    case = CASES[name]
    X, y = case.data()
    expected, model = case.answer(fitted(case)[0], X), case.make().fit(X, y)
    harder = X.assign(kind=X["kind"][::2]) if "kind" in X else X  # a network needs Gibbs once a parent has gaps
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        model.set_params(**ENDLESS[name]).fit(harder, y)
    assert jax.numpy.zeros(1).dtype == np.float32
    np.testing.assert_array_equal(case.answer(model, X), expected)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:  # another thread would wait for a lock left held
        refit = pool.submit(model.set_params(**case.make().get_params(deep=False)).fit, X, y).result()
    np.testing.assert_array_equal(case.answer(refit, X), expected)


@posix_only
def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    """A limit on the size of files makes the operating system refuse a write halfway, as a full disk does."""
    script = """
import os, resource, numpy as np, pgm
small, large = (pgm.GaussianNB(method=m).fit([[0], [1], [5], [7]], [0, 0, 1, 1]) for m in ("mle", "mcmc"))
small.save("model.npz")
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    large.save("model.npz")
except OSError:
    print(os.listdir(), pgm.load("model.npz").theta_.tolist())
"""
    assert run_python("-c", script, cwd=tmp_path).strip() == "['model.npz'] [[0.5], [6.0]]"


def refit(name):
    X, y = CASES[name].data()
    return CASES[name].answer(CASES[name].make().fit(X, y), X)


def test_fits_in_two_threads_give_the_serial_results():
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for case, answer in zip(CASES.values(), pool.map(refit, CASES), strict=True):
            np.testing.assert_array_equal(answer, case.answer(*fitted(case)[:2]), err_msg=case.name)


def test_fits_in_joblib_processes_give_the_serial_results():
    cases = [CASES[name] for name in ("NaiveBayes-mcmc", "LinearRegression-mcmc", "BayesianNetwork-map")]
    models = joblib.Parallel(2)(joblib.delayed(case.make().fit)(*case.data()) for case in cases)
    for case, model in zip(cases, models, strict=True):
        serial, X, _ = fitted(case)
        np.testing.assert_allclose(case.answer(model, X), case.answer(serial, X), rtol=1e-12)


@every_case
def test_the_answer_is_the_same_once_the_user_has_switched_jax_to_float64(case):
    model, X, y = fitted(case)
    jax.config.update("jax_enable_x64", True)
    try:
        answer = case.answer(clone(model).fit(X, y), X)
        assert jax.numpy.zeros(1).dtype == np.float64
    finally:
        jax.config.update("jax_enable_x64", False)
    np.testing.assert_array_equal(answer, case.answer(model, X))
