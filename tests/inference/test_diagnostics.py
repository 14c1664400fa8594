import numpy as np
import pytest
from scipy.signal import lfilter

from pgm.inference import Model, Result, judge_chains
from pgm.inference.diagnostics import rank_statistics
from pgm.io.arviz import chain_statistics


def autocorrelated(rho, shape=(4, 1000, 3)):
    return lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=shape), axis=1)


@pytest.mark.arviz
@pytest.mark.parametrize("rho", [-0.3, 0, 0.8])
def test_the_quick_statistics_agree_with_arviz(rho):
    draws = np.exp(autocorrelated(rho)).round(2)  # skewed, and with ties
    ours, theirs = rank_statistics(draws), chain_statistics(draws)
    np.testing.assert_allclose(ours["r_hat"], theirs["r_hat"], rtol=1e-4)
    for name in ("ess_bulk", "ess_tail"):
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0.05)


@pytest.mark.parametrize(
    ("draws", "diverging", "message"),
    [
        (autocorrelated(0), False, None),
        (autocorrelated(0), True, "4000 of 4000 transitions diverged"),
        (autocorrelated(0) + np.arange(4)[:, None, None], False, "chains disagree"),
        (autocorrelated(0) * np.array([1, 1, 1, 4])[:, None, None], False, "chains disagree"),
        (autocorrelated(0.95), False, "too few effective draws"),
        (np.ones((4, 1000, 3)), False, "never moved"),
    ],
)
def test_each_kind_of_failure_is_named(draws, diverging, message):
    result = Result.of("test", {"a": draws}).replace(sample_stats={"diverging": np.full((4, 1000), diverging)})
    problems = " ".join(judge_chains(result, Model()).diagnostics["problems"])
    assert message in problems if message else not problems


def test_a_parameter_without_a_tail_does_not_hide_a_slow_one():
    rng = np.random.default_rng(0)
    slow, edge = np.tile(rng.normal(size=25), (4, 2)).repeat(20, 1), np.minimum(30 * rng.random((4, 1000)), 1)
    (problem,) = judge_chains(Result.of("gibbs", {"slow": slow, "edge": edge}), Model()).diagnostics["problems"]
    assert "too few effective draws" in problem
