"""The tables' uncertainty, against closed forms."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from pgm.models.effects import Estimates, draws_table, estimates_table


def test_a_wald_interval_is_symmetric_on_its_scale():
    assert_allclose(estimates_table(["a"], [2], [0.5], 0.95).loc["a"], [2, 0.5, *stats.norm(2, 0.5).interval(0.95)])
    table = estimates_table(["a", "fixed"], [2, 0], [0.5, 0], 0.9, "log")
    assert_allclose(table, [[2, 0.5, *stats.lognorm(0.25, scale=2).interval(0.9)], [0, 0, 0, 0]])


def test_draws_give_their_mean_spread_and_tails():
    table = draws_table(["a", "fixed"], np.column_stack([np.arange(101.0), np.full(101, 0.1)]), 0.9)
    assert_allclose(table, [[50, np.sqrt(101 * 102 / 12), 5, 95], [0.1, 0, 0.1, 0.1]])


def test_the_delta_method_in_any_units_with_fixed_and_unknown_entries():
    covariance = np.diag([1e-18, 4e14, 0, np.nan])
    covariance[0, 1] = covariance[1, 0] = 0.01
    point = {"pair": np.array([2e-8, 3e8]), "fixed": np.array(5.0), "edge": np.array(0.0)}
    estimates = Estimates.of_covariance(point, list(point), covariance)
    (a, b), fixed, edge = estimates.draws["pair"].T, estimates.draws["fixed"], estimates.draws["edge"]
    values, gradient = np.column_stack([a * b, fixed, edge, a * b + edge]), np.array([3e8, 2e-8])
    se = np.sqrt(gradient @ covariance[:2, :2] @ gradient)
    assert_allclose(estimates.table(range(4), values, 0.9).se, [se, 0, np.nan, np.nan])
    assert_allclose(estimates.table(range(4), values, 0.9, holds_unknown=True).se, [se, 0, np.nan, se])
