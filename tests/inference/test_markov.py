"""The recursions of a hidden chain, against the sum over every path."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from pgm.inference.assignments.markov import (
    Trellis,
    draw_path_in_logs,
    smooth_in_logs,
    stationary_distribution,
    viterbi,
)
from pgm.inference.assignments.scaled import draw_path, smooth

PATHS = np.array(list(itertools.product(range(3), repeat=5)))
in_logs = jax.jit(smooth_in_logs)
best = jax.jit(viterbi)


def random_trellis(seed, spread, zeros):
    rng = np.random.default_rng(seed)
    transition = rng.gamma(1, size=(3, 3)) * (np.triu(np.ones((3, 3))) if zeros else 1)
    first = np.append(True, rng.random(4) < 0.2)
    return Trellis(
        rng.dirichlet(np.ones(3)), transition / transition.sum(1)[:, None], rng.normal(0, spread, (5, 3)).T, first
    )


def path_scores(trellis):
    moves = np.where(trellis.first, trellis.initial[PATHS], trellis.transition[np.roll(PATHS, 1, 1), PATHS])
    with np.errstate(divide="ignore"):
        return np.log(moves).sum(1), trellis.log_emission[PATHS, np.arange(5)]


@given(st.integers(0, 10_000), st.sampled_from([1, 30, 1000]), st.booleans())
def test_the_recursions_equal_enumeration(seed, spread, zeros):
    trellis = random_trellis(seed, spread, zeros)
    prior, emitted = path_scores(trellis)
    joint = prior + emitted.sum(1)
    probs, visits = np.exp(joint - logsumexp(joint)), np.eye(3)[PATHS]
    with jax.enable_x64(True), np.errstate(all="ignore"):
        results = [in_logs(trellis, np.ones(5)), smooth(trellis, np.ones(5)), jax.jit(smooth)(trellis, np.ones(5))]
        np.testing.assert_array_equal(best(trellis), PATHS[joint.argmax()])
    assert all(found.exact for found in results) or spread > 1
    for found in (found for found in jax.device_get(results) if found.exact):
        np.testing.assert_allclose(found.log_predictive.sum(), logsumexp(joint), atol=1e-9)
        np.testing.assert_allclose(found.smoothed.T, np.tensordot(probs, visits, 1), atol=1e-9)
        moves = np.einsum("p,t,pti,ptj->ij", probs, ~trellis.first[1:], visits[:, :-1], visits[:, 1:])
        np.testing.assert_allclose(found.moves, moves, atol=1e-9)
        for t in range(5):
            so_far, others = prior + emitted[:, : t + 1].sum(1), prior + np.delete(emitted, t, 1).sum(1)
            np.testing.assert_allclose(
                found.filtered[:, t], np.exp(so_far - logsumexp(so_far)) @ visits[:, t], atol=1e-9
            )
            np.testing.assert_allclose(found.log_held_out[t], logsumexp(joint) - logsumexp(others), atol=1e-8)


@pytest.mark.parametrize("scaled", [False, True])
def test_drawn_paths_have_their_posterior_probabilities(scaled):
    trellis, n = random_trellis(3, 1, zeros=True), 40_000
    prior, emitted = path_scores(trellis)
    probs = np.exp(prior + emitted.sum(1) - logsumexp(prior + emitted.sum(1)))
    uniform = np.random.default_rng(0).random((n, 5))
    with jax.enable_x64(True):
        draw = draw_path if scaled else draw_path_in_logs
        paths = np.asarray(jax.lax.map(lambda own: draw(trellis, own)[0], uniform))
    counts = np.bincount(paths @ 3 ** np.arange(5)[::-1], minlength=len(PATHS))
    assert not counts[probs == 0].any()
    assert (np.abs(counts - n * probs) <= 4.5 * np.sqrt(n * probs) + 2).all()


def test_the_stationary_distribution_is_accurate_when_states_are_almost_never_left():
    np.testing.assert_allclose(stationary_distribution(np.array([[1, 3e-20], [1e-20, 1]])), [0.25, 0.75])
    transitions = np.random.default_rng(0).dirichlet(np.ones(4), (10, 4))
    np.testing.assert_allclose(stationary_distribution(transitions), np.linalg.matrix_power(transitions, 500)[:, 0])


def test_many_states_take_other_loops_to_the_same_answer():
    rng = np.random.default_rng(0)
    transition, first = rng.dirichlet(np.ones(20), 20), np.isin(np.arange(30), [0, 12])
    trellis, uniform = Trellis(transition[0], transition, rng.normal(0, 2, (20, 30)), first), rng.random((1, 30))
    with jax.enable_x64(True):
        np.testing.assert_allclose(smooth(trellis, np.ones(30)).moves, in_logs(trellis, np.ones(30)).moves, rtol=1e-10)
        expected = jax.jit(draw_path_in_logs)(trellis, uniform[0])[0]
        np.testing.assert_array_equal(draw_path(trellis, uniform[0])[0], expected)
