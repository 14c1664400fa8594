"""Mixtures, discriminants and hidden Markov models in ArviZ and in the report."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.datasets import load_iris

import pgm
from tests.models.latent_checks import reference_table

pytestmark = pytest.mark.arviz


def test_the_pointwise_likelihood_of_a_sequence_is_that_of_a_step_given_the_others():
    X = reference_table("classic/earthquakes.csv")[["count"]]
    model = pgm.HiddenMarkovModel(2, emission="poisson", method="mle", random_state=0).fit(X)
    data = model.to_arviz(X)
    for step in (0, 43, 106):
        without = X.astype(float).drop(step).reindex(X.index)
        assert data.log_likelihood["step"][0, 0, step] == pytest.approx(model.score(X) - model.score(without))
    assert data.posterior["transition"].dims[2:] == ("state", "next_state")
    assert data.posterior_predictive["count"].shape == (1, 1, 107)


def test_the_pointwise_likelihood_of_a_discriminant_is_the_joint_density():
    X, y = load_iris(return_X_y=True)
    model = pgm.GaussianDiscriminant(method="mle").fit(X, y)
    expected = scipy.stats.multivariate_normal(model.means_[0], model.covariance_[0]).logpdf(X[:50]) - np.log(3)
    np.testing.assert_allclose(model.to_arviz(X, y).log_likelihood["joint"][0, 0, :50], expected)


def test_the_report_of_a_sequence_shows_states_and_forecasts_and_finds_missed_autocorrelation(tmp_path):
    X = pd.DataFrame({"<b>wave": np.sin(np.arange(120) / 2) + np.random.default_rng(0).normal(0, 0.1, 120)})
    model = pgm.HiddenMarkovModel(2, method="mcmc", random_state=0).fit(X)
    page = pgm.report(model, X, path=tmp_path / "report.html").read_text()
    for words in ("States over time", "Forecast", "a step given all the other steps", "&lt;b&gt;wave by lag"):
        assert words in page
    assert "<b>wave" not in page


def test_point_fits_of_symbols_and_of_a_mixture_have_their_sections(tmp_path):
    symbols = pd.DataFrame({"sky": ["sun"] * 12 + [None] + ["rain"] * 9})
    model = pgm.HiddenMarkovModel(2, emission="categorical", random_state=0).fit(symbols)
    assert "each symbol in each state" in pgm.report(model, symbols, path=tmp_path / "a.html").read_text()
    X = reference_table("classic/faithful.csv")
    page = pgm.report(pgm.GaussianMixture(2, random_state=0).fit(X), X, path=tmp_path / "b.html").read_text()
    assert "Components over pairs of columns" in page
    assert "Forecast" not in page
