"""The EM loop."""

import numpy as np
import pytest

import pgm
from pgm.inference.solvers import em


def run_em(step, starts, settings, flaws=lambda x: []):
    """``step`` gives the objective and the next value."""
    return em.run_em(em.EM(step, lambda x, following: following), starts, settings, lambda x, _: flaws(x))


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
