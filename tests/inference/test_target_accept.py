"""``target_accept`` reaches the samplers that tune a step."""

import numpy as np
import pytest

import pgm

x, y = np.linspace(-2, 2, 12)[:, None], [0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1]


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")  # the low target is meant to be a poor one
@pytest.mark.parametrize("solver", ["auto", pytest.param("generic", marks=pytest.mark.long)])
def test_the_acceptance_follows_the_target(solver):
    def refused(target):
        method = pgm.MCMC(400, solver=solver, target_accept=target)
        model = pgm.LogisticRegression(method=method, random_state=0).fit(x, y)
        assert model.diagnostics_["solver"] == ("hmc" if solver == "auto" else "nuts")
        return 1 - model._fitted.result.sample_stats["acceptance_rate"].mean()

    assert refused(0.995) < 0.01 < refused(0.8)


def test_the_target_is_saved(tmp_path):
    method = pgm.MCMC(50, target_accept=0.95)
    pgm.LinearRegression(method=method).fit(x, y).save(tmp_path / "model.npz")
    assert pgm.load(tmp_path / "model.npz").method.target_accept == 0.95


@pytest.mark.parametrize("target", [0, 1, 95, "high", True])
def test_a_target_that_is_no_probability_is_refused(target):
    with pytest.raises(pgm.InputError, match="target_accept must be a finite number above 0 and below 1"):
        pgm.MCMC(target_accept=target)
