"""The chain runner, and the random numbers inside its loop."""

import jax
import numpy as np
import pytest
import scipy.stats

from pgm.core.progress import progress_bar
from pgm.inference import Chain, MarkovKernel, Noise, run_chains
from pgm.inference.solvers import chains


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


class Counter(MarkovKernel):
    def step(self, state, noise, iteration):
        return {"count": state["count"] + 1, "noise": noise.random((3,))}

    def record(self, state):
        return state


def counted(count, every):
    running = [Chain(Counter(), {"count": 0, "noise": np.zeros(3)}, np.random.default_rng(seed)) for seed in (0, 1)]
    run_chains(running, 5, progress_bar(False, None, ""), keep=False)
    return run_chains(running, count, progress_bar(False, None, ""), every=every)


@pytest.mark.parametrize(("count", "every"), [(1, 1), (20_000, 1), (9000, 7)])
def test_every_nth_state_is_kept_across_the_returns_to_python(count, every):
    np.testing.assert_array_equal(counted(count, every)["count"], np.tile(5 + every * np.arange(1, count + 1), (2, 1)))


def test_where_the_loop_returns_changes_no_draw(monkeypatch):
    usual = counted(50, 3)["noise"]
    monkeypatch.setattr(chains, "_SECONDS_A_CALL", 0)
    np.testing.assert_array_equal(counted(50, 3)["noise"], usual)


def test_the_noise_of_entries_iterations_and_chains_is_uniform_and_uncorrelated():
    noise = counted(20_000, 1)["noise"]
    assert scipy.stats.kstest(noise.ravel(), "uniform").pvalue > 1e-4
    columns = np.hstack([*noise[:, 1:], *noise[:, :-1]])
    assert np.abs(np.corrcoef(columns.T) - np.eye(12)).max() < 4.5 / 20_000**0.5


def test_the_bits_are_those_of_splitmix64():
    """Its published first outputs from the state 0, which is where stream 0 of the seed 0 begins."""
    bits = Noise(np.zeros((), np.uint64))._bits((3,))
    assert bits.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_normal_and_gamma_draws_follow_their_distributions():
    shapes, noise = np.array([0.1, 1.0, 2.5, 400.0]), Noise(np.ones((), np.uint64))
    assert scipy.stats.kstest(noise.standard_normal((50_000,)), "norm").pvalue > 1e-4
    for shape, own in zip(shapes, noise.standard_gamma(shapes, (50_000, 4)).T, strict=True):
        assert scipy.stats.kstest(own, scipy.stats.gamma(shape).cdf).pvalue > 1e-4
