import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

from pgm.inference import Moments, bucket, collect_moments
from pgm.inference.regression.responses.links import log1p_below_one


@given(some.integers(0, 2**31), some.integers(1, 6), some.sampled_from([0, 1e9]))
def test_moments_of_any_split_merge_to_those_of_the_whole(seed, n_pieces, offset):
    rng = np.random.default_rng(seed)
    x, groups, weight = rng.integers(-99, 99, (40, 2)) / 8, np.arange(40) % 3, rng.uniform(0.1, 2, 40)
    x[6:][rng.random((34, 2)) < 0.2] = np.nan
    pieces = np.array_split(rng.permutation(40), n_pieces)
    merged = functools.reduce(
        Moments.merge, [collect_moments((x[i] + offset).__getitem__, groups[i], weight[i], 4) for i in pieces]
    )
    for moments, rows in [(merged.first(1), groups == 0), (merged.pooled(), groups >= 0)]:
        own = np.ma.masked_invalid(x[rows])
        mean = np.ma.average(own, 0, weight[rows])
        np.testing.assert_allclose(moments.mean[0] - offset, mean, atol=1e-12 + offset * 1e-15)
        np.testing.assert_allclose(
            moments.variance[0], np.ma.average((own - mean) ** 2, 0, weight[rows]), rtol=1e-12 + offset * 1e-15
        )


@pytest.mark.parametrize("n_rows", [50, 200_000])
@pytest.mark.parametrize("gap", [False, True])
def test_a_constant_has_no_variance_and_a_nearly_weightless_outlier_costs_no_precision(n_rows, gap):
    x, weight = np.column_stack([np.full(n_rows, 0.1), np.arange(n_rows) % 2.0]), np.full(n_rows, 0.3)
    x[:2, 1], weight[:2], x[5, 0] = 1e12, 1e-40, np.nan if gap else 0.1
    with jax.enable_x64(True):
        moments = collect_moments(x.__getitem__, np.zeros(n_rows, int), weight, 1)
    assert (moments.mean[0, 0], moments.squares[0, 0]) == (0.1, 0)
    assert moments.variance[0, 1] == pytest.approx(0.25, rel=1e-12)


@given(some.integers(1, 10**8))
def test_a_bucket_holds_its_rows_with_little_waste(n_rows):
    assert n_rows <= bucket(n_rows) <= max(1024, 1.25 * n_rows)


def test_the_vectorised_log1p_has_full_precision():
    x = np.r_[0, np.logspace(-300, 0, 200), np.linspace(0, 1, 200)]
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(log1p_below_one)(x), np.log1p(x), rtol=1e-15)


@pytest.mark.parametrize(("n_groups", "order", "gaps"), [(3, "C", 0), (3, "F", 0), (40, "C", 0), (40, "F", 50)])
def test_a_large_table_has_each_groups_own_moments(n_groups, order, gaps):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(1e6, 1, (60_001, 20)).copy(order), rng.integers(1, n_groups, size=60_001)
    x[1000 : 1000 + gaps, 3], weight = np.nan, rng.uniform(0.5, 2, len(x))
    with jax.enable_x64(True):
        moments = collect_moments(x.__getitem__, groups, weight, n_groups)
    assert not moments.count[0].any()
    for group in range(1, n_groups):
        own, shares = np.ma.masked_invalid(x[groups == group] - 1e6), weight[groups == group]
        mean, count = np.ma.average(own, 0, shares, returned=True)
        np.testing.assert_allclose(moments.count[group], count, rtol=1e-12)
        np.testing.assert_allclose(moments.mean[group] - 1e6, mean, atol=1e-9)
        np.testing.assert_allclose(moments.variance[group], np.ma.average((own - mean) ** 2, 0, shares), rtol=1e-8)
