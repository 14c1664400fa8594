"""Rounding differs between processors. Where eigenvalues tie, it must not choose the axes along which a seed draws."""

import itertools

import numpy as np
import pandas as pd

import pgm
from tests.models.test_regression import DATA


def assert_same_draws(fit):
    """When the predictors change in their last digit."""
    expected = fit(1.0).draws_
    for factor in (1 + 2.0**-52, 1 - 2.0**-51):
        for site, found in fit(factor).draws_.items():
            np.testing.assert_allclose(found, expected[site], atol=1e-3, err_msg=site)


def test_a_balanced_design_has_the_same_draws():
    X = 0.1 + 0.3 * pd.DataFrame(list(itertools.product([-1.0, 1.0], repeat=4)) * 5)
    y = np.random.default_rng(0).normal(size=80)
    assert_same_draws(lambda factor: pgm.LinearRegression(method="mcmc", random_state=0).fit(X * factor, y))


def test_group_effects_that_are_drawn_exactly_have_the_same_draws():
    model = pgm.Regression("y ~ z + (1 | g)", method="mcmc", random_state=0)
    assert_same_draws(lambda factor: model.fit(DATA.assign(z=DATA.z * factor)))
