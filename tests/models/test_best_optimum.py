"""Default starts against the optima of poLCA, depmixS4 and statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest

import pgm
from tests.models.latent_checks import reference_table
from tests.support import data_path, penguins


def federal_funds():
    frame = reference_table("reference/fedfunds.csv")
    return pd.Series(frame["rate"].to_numpy(), pd.PeriodIndex(frame["quarter"], freq="Q"), name="rate")


def published(name):
    """A model, its rows and its best log likelihood."""
    fit = json.loads(data_path("reference/fits.json").read_text())[name]
    frame, covariates = reference_table(f"reference/{fit['data']}.csv"), fit.get("covariates")
    if "n_states" in fit:
        model = pgm.HiddenMarkovModel(fit["n_states"], families={}, sequence="series", covariates=covariates)
        return model, frame if covariates else frame.drop(columns="Pacc"), fit["log_likelihood"]
    frame = frame.dropna() if covariates else frame[fit["columns"]]
    return pgm.Mixture(fit["n_components"], covariates=covariates), frame, fit["log_likelihood"]


def rates(best, **arguments):
    return lambda: (pgm.HiddenMarkovModel(2, **{"stationary": True} | arguments), federal_funds(), best)


def birds(best, rows):
    return lambda: (pgm.Mixture(3), rows(penguins()[0].drop(columns="year", errors="ignore")), best)


NAMES = ("carcinoma_2", "carcinoma_3", "carcinoma_4", "gss82", "cheating", "speed", "speed_covariate")
REFERENCES = {name: lambda name=name: published(name) for name in NAMES} | {
    "penguins": birds(-5724.807, lambda frame: frame),
    "complete penguins": birds(-5577.334, pd.DataFrame.dropna),
    "rates, tied": rates(-508.636, tied=["scale"]),
    "rates": rates(-496.146),
    "lagged rates, tied": rates(-264.711, lags=1, tied=["scale"]),
    "lagged rates": rates(-226.394, lags=1),
    "lagged rates, free start": rates(-225.912, lags=1, stationary=False),
}


@pytest.mark.long
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.filterwarnings("error:Only one start")
def test_every_reference_is_reached_from_ten_seeds(name):
    model, X, best = REFERENCES[name]()
    found = [model.set_params(method="mle", random_state=seed).fit(X).score_samples(X).sum() for seed in range(10)]
    np.testing.assert_allclose(found, best, rtol=0, atol=0.01)


def test_many_starts_find_the_optimum_that_most_miss():
    model, X, best = REFERENCES["penguins"]()
    starts = model.set_params(method="mle", random_state=0).fit(X).diagnostics_["starts"]
    np.testing.assert_allclose(starts[:2], best, rtol=0, atol=0.01)


def test_an_optimum_that_one_start_reached_gets_a_warning():
    noise = np.random.default_rng(0).random((80, 6))
    with pytest.warns(UserWarning, match="Only one start reached the best optimum"):
        model = pgm.GaussianMixture(8, covariance_type="diag", method=pgm.MAP(n_init=3), random_state=0).fit(noise)
    first, *others = model.diagnostics_["starts"]
    assert model.converged_
    assert first == model.diagnostics_["trace"][-1] > max(others) + 0.01


def test_the_forecast_of_the_federal_funds_rate_stays_near_its_last_value():
    model = pgm.HiddenMarkovModel(2, lags=1, method=pgm.MAP(n_init=2), random_state=0).fit(series := federal_funds())
    (row,) = model.forecast(series, 1).itertuples()
    assert row.low < 0.19 < row.high
    assert abs(row.mean - 0.19) < 0.1
    assert row.date == pd.Period("2011Q1")
