"""The families student_t, beta and von_mises, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pgm

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1], 150)
ROWS = {
    "student_t": stats.t.rvs(3, 20 * LABELS, 1 + LABELS, random_state=RNG),
    "beta": stats.beta.rvs(2 + 20 * LABELS, 9 - 4 * LABELS, random_state=RNG),
    "von_mises": stats.vonmises.rvs(8, np.pi * LABELS - 0.02, random_state=RNG),  # one group lies across pi
}


def by_scipy(family, x):
    """The parameters in the order of the sites, and the log likelihood."""
    if family == "student_t":
        df, mean, scale = found = stats.t.fit(x)
        return [df, scale, mean], stats.t.logpdf(x, *found).sum()
    if family == "beta":
        a, b, *_ = stats.beta.fit(x, floc=0, fscale=1)
        return [a + b, a / (a + b)], stats.beta.logpdf(x, a, b).sum()
    concentration, mean, _ = stats.vonmises.fit(x, fscale=1)
    return [concentration, mean], stats.vonmises.logpdf(x, concentration, mean).sum()


@pytest.mark.parametrize(
    "family", [*(pytest.param(own, marks=pytest.mark.long) for own in ("student_t", "beta")), "von_mises"]
)
def test_each_class_has_the_estimate_of_scipy(family):
    X = ROWS[family][:, None]
    model = pgm.NaiveBayes(families=family, method="mle").fit(X, LABELS)
    found = np.array([own[:, 0] for site, own in model.params_.items() if site.startswith(family)])
    for k in (0, 1):
        assert_allclose(found[:, k], by_scipy(family, X[k == LABELS, 0])[0], 1e-3, 1e-3)
    mean, low, high = model.profile(1).iloc[0]
    drawn = model.sample(20_000, given=1, random_state=0)[0][:, 0]
    drawn = (drawn - mean + np.pi) % (2 * np.pi) - np.pi + mean if family == "von_mises" else drawn
    assert [(drawn < low).mean(), (drawn > high).mean()] == pytest.approx([0.05, 0.05], abs=0.008)


@pytest.mark.long
@pytest.mark.parametrize("family", ROWS)
@pytest.mark.parametrize("kind", [pgm.Mixture, pgm.HiddenMarkovModel])
def test_hidden_groups_are_found_with_gaps_and_survive_saving(kind, family, tmp_path):
    X = pd.DataFrame({"x": np.where(np.arange(300) % 30 == 7, np.nan, ROWS[family])})
    kind(2, families=family, random_state=0).fit(X).save(tmp_path / "model.npz")
    model, seen = pgm.load(tmp_path / "model.npz"), X.x.notna()
    assert abs((model.predict(X) == LABELS)[seen].mean() - 0.5) > 0.47
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())
    assert model.summary().se.gt(0).all() and model.impute(X).x.notna().all()


@pytest.mark.long
def test_the_posterior_of_a_direction_at_pi_is_not_cut_in_two():
    x = ROWS["von_mises"][:, None]
    x = x + np.pi - stats.circmean(x[LABELS == 1], np.pi, -np.pi)
    model = pgm.Mixture(2, families="von_mises", method="mcmc", random_state=0).fit((x + np.pi) % (2 * np.pi) - np.pi)
    draws = model.draws_["von_mises_mean"].reshape(-1, 2)
    assert_allclose(np.sort(abs(draws.mean(0))), [0, np.pi], atol=0.1)
    assert_allclose(draws.std(0), (150 * 8) ** -0.5, 0.2)


@pytest.mark.long
@pytest.mark.parametrize(("family", "low", "high"), [("student_t", 10, 30), ("beta", 0.6, 0.9), ("von_mises", -1, 0.5)])
def test_a_belief_holds_its_share_of_new_rows(family, low, high):
    model = pgm.NaiveBayes(families=family, beliefs=[pgm.Between(0, low, high, prob=0.8, strength=5)])
    drawn = model.sample_prior(ROWS[family][:, None], LABELS, 20_000, random_state=0)[0]
    assert ((low < drawn) & (drawn < high)).mean() == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(("family", "words"), [("beta", "below 1"), ("von_mises", "radians")])
def test_a_value_outside_the_range_is_refused(family, words):
    with pytest.raises(pgm.InputError, match=f"90 in row 1.*{words}"):
        pgm.Mixture(families=family).fit([[0.5], [90], [0.2]])
