"""The EM loop and the generator over a JAX key."""

import jax
import numpy as np
import pytest
import scipy.stats

import pgm
from pgm.inference.em import run_em
from pgm.inference.keyed_random import KeyedRandom


def crawl(x):
    """Each gain is about a fiftieth of what is left."""
    return -(x**2), 0.99 * x


def test_tol_bounds_what_is_left_to_gain_and_not_the_last_gain():
    (run,) = run_em(crawl, [1.0], pgm.MLE(tol=1e-4))
    assert 0.9e-4 < run.values**2 < 1e-4
    assert run.trace[-1] == -(run.values**2)
    assert run.problems == []


def test_a_tol_of_zero_runs_every_iteration_and_running_out_is_a_problem():
    (done,) = run_em(lambda x: (0.0, x), [1.0], pgm.MLE(tol=0, max_iter=40))
    (short,) = run_em(crawl, [1.0], pgm.MLE(max_iter=2))
    assert (len(done.trace), done.problems) == (41, [])
    assert len(short.trace) == 3
    assert "max_iter=2" in short.problems[0]


def test_a_sound_run_beats_a_higher_one_with_a_flaw():
    runs = run_em(lambda x: (x, x), [1.0, 9.0, 3.0], pgm.MLE(), lambda x: ["collapsed"] * (x > 5))
    assert [(run.values, run.problems) for run in runs] == [(3, []), (1, []), (9, ["collapsed"])]


def test_an_objective_that_is_not_finite_is_reported():
    (run,) = run_em(lambda x: (x if x < 3 else np.nan, x + 1), [0], pgm.MLE())
    assert run.values == 2
    assert "no finite objective" in run.problems[0]
    with pytest.raises(pgm.InputError, match="probability zero"):
        run_em(lambda x: (-np.inf, x), [0], pgm.MLE())


def test_gamma_draws_follow_the_gamma_distribution():
    shapes = np.array([0.1, 1.0, 2.5, 400.0])
    with jax.enable_x64(True):
        draws = np.asarray(jax.jit(lambda key: KeyedRandom(key).standard_gamma(shapes, (20_000, 4)))(jax.random.key(0)))
    for shape, own in zip(shapes, draws.T, strict=True):
        assert scipy.stats.kstest(own, scipy.stats.gamma(shape).cdf).pvalue > 1e-4
