"""The ranks and bands that judge the samplers are themselves right."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.calibration.bands import UniformRanks, cumulative_counts, rank_among
from tests.calibration.study import N_DRAWS, Outcome


def leaves(band, ranks):
    counts = cumulative_counts(ranks, len(band[0]))
    return ((counts < band[0]) | (counts > band[1])).any(1)


def assert_plausible(hits, chance):
    assert stats.binomtest(int(np.sum(hits)), len(hits), chance).pvalue > 1e-5


@given(st.integers(1, 6), st.integers(1, 3))
def test_a_p_value_is_the_share_of_all_rank_vectors_that_are_as_extreme(n_replicates, n_draws):
    null = UniformRanks(n_replicates, n_draws)
    tails = null.least_tail(np.array(list(itertools.product(range(n_draws + 1), repeat=n_replicates))).T)
    for tail in np.unique(tails):
        assert null.chance_of(tail) == pytest.approx(np.mean(tails <= tail))


def test_a_tiny_p_value_keeps_its_digits():
    null = UniformRanks(200, 1)
    assert null.chance_of(1.01 * stats.binom.cdf(20, 200, 0.5)) == pytest.approx(
        stats.binomtest(20, 200).pvalue, rel=1e-9, abs=0
    )


@pytest.mark.parametrize(("n_replicates", "error"), [(100, 0.05), (300, 0.01)])
def test_uniform_ranks_leave_the_band_as_often_as_stated(n_replicates, error):
    ranks = np.random.default_rng(0).integers(N_DRAWS + 1, size=(n_replicates, 10_000), dtype=np.int8)
    assert_plausible(leaves(UniformRanks(n_replicates, N_DRAWS).band(error), ranks), error)


def test_the_error_rate_holds_over_several_quantities_and_the_band_agrees_with_the_p_value():
    all_ranks = np.random.default_rng(0).integers(N_DRAWS + 1, size=(150, 50, 8))
    outcomes = [Outcome(list("abcdefgh"), ranks, 0, 0, {}) for ranks in all_ranks]
    failed, band = [outcome.p_value() <= 0.2 for outcome in outcomes], outcomes[0].band(0.2)
    assert failed == [leaves(band, ranks).any() for ranks in all_ranks]
    assert_plausible(failed, 1 - (1 - 0.2 / 8) ** 8)


@pytest.mark.parametrize(("shift", "spread"), [(0.4, 1), (-0.4, 1), (0, 0.6), (0, 1.7)])
def test_draws_that_are_shifted_narrow_or_wide_leave_the_band(shift, spread):
    rng = np.random.default_rng(0)
    ranks = rank_among(rng.normal(size=1000), rng.normal(shift, spread, (N_DRAWS, 1000)), rng)
    assert leaves(UniformRanks(1000, N_DRAWS).band(1e-5), ranks[:, None]).all()


def test_a_quantity_full_of_ties_has_uniform_ranks():
    rng = np.random.default_rng(0)
    ranks = rank_among(rng.poisson(0.5, 5000), rng.poisson(0.5, (9, 5000)), rng)
    assert stats.chisquare(np.bincount(ranks, minlength=10)).pvalue > 1e-5


def test_a_draw_that_is_nan_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        rank_among(np.zeros(1), np.array([[1.0], [np.nan]]), np.random.default_rng(0))
