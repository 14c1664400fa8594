"""Hidden Markov models of tables: mixed columns, named sequences, and what follows a sequence."""

import numpy as np
import pandas as pd
import pytest

import pgm

STATES = np.repeat([0, 1] * 5, 30)
MOVES = np.array([[0.9, 0.1], [0.25, 0.75]])
KNOWN = {"initial": [0.5, 0.5], "transition": MOVES, "mean": [[0.0], [4.0]], "scale": 1.0}
LEVELS = np.array([[0.8, 0.2], [0.3, 0.7]])


def with_coin(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"level": rng.normal(4 * STATES), "coin": rng.random(len(STATES)) < 0.5})


def visits():
    """Three patients' rows, interleaved at random but each in its own order."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"patient": rng.choice(["c", "a", "b"], 60), "pain": rng.choice(["no", "yes"], 60)})
    frame["level"] = np.where(rng.random(60) < 0.1, np.nan, rng.normal(4 * (frame["pain"] == "yes")))
    return frame.set_axis(rng.permutation(60))


def known_model(**arguments):
    return pgm.HiddenMarkovModel(2, families={}, fixed=KNOWN | {"probs_pain": LEVELS}, **arguments)


@pytest.mark.parametrize("model", [pgm.HiddenMarkovModel(2), pgm.GaussianMixture(2, covariance_type="diag")])
@pytest.mark.parametrize("coded", [lambda coin: coin, lambda coin: np.where(coin, 7.5, 2.0)])
@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_a_two_valued_gaussian_column_is_named_with_the_way_out(model, coded):
    frame = with_coin()
    with pytest.warns(pgm.InputWarning, match=r"'coin' has only two values.*families=\{'coin': 'categorical'\}"):
        model.set_params(method=pgm.MAP(n_init=2), random_state=0).fit(frame.assign(coin=coded(frame["coin"])))


@pytest.mark.parametrize("seed", range(3))
def test_a_coin_with_its_own_family_does_not_capture_the_states(seed):
    model = pgm.HiddenMarkovModel(2, families={"coin": "bernoulli"}, random_state=seed).fit(frame := with_coin(seed))
    assert (model.predict(frame) == STATES).mean() >= 0.95


def test_an_index_of_subjects_read_as_one_sequence_gets_a_warning():
    index = pd.MultiIndex.from_product([range(3), range(100)], names=["subject", "time"])
    frame, model = with_coin()[["level"]].set_axis(index), pgm.HiddenMarkovModel(2, fixed=KNOWN)
    with pytest.warns(pgm.InputWarning, match="read as one sequence.*sequence='subject'"):
        model.fit(frame)
    by_lengths = model.score(frame, lengths=[100] * 3)
    assert model.score(frame, lengths=[300]) != by_lengths
    assert model.set_params(sequence="subject").fit(frame).score(frame) == by_lengths


def test_interleaved_sequences_are_answered_in_the_order_of_the_rows():
    frame = visits()
    states = np.where(np.arange(60) % 7 == 0, 1, -1)
    model, plain = known_model(sequence="patient").fit(frame), known_model().fit(frame.drop(columns="patient"))
    for name in "abc":
        own = (frame["patient"] == name).to_numpy()
        alone = frame[own].drop(columns="patient")
        for method in ("predict", "predict_proba", "filter"):
            expected = getattr(plain, method)(alone, states=states[own])
            np.testing.assert_allclose(getattr(model, method)(frame, states=states)[own], expected)
        np.testing.assert_allclose(model.score_samples(frame)[own], plain.score_samples(alone))
        pd.testing.assert_frame_equal(model.impute(frame)[own].drop(columns="patient"), plain.impute(alone))
        pd.testing.assert_frame_equal(model.forecast(frame, 2).loc[name], plain.forecast(alone, 2))
    assert len(model.predict(model.sample(5, random_state=0)[0])) == 5


def test_a_series_of_weights_is_read_by_the_names_of_the_sequences():
    frame, method = visits(), pgm.MLE(init=KNOWN | {"probs_pain": LEVELS})
    model = pgm.HiddenMarkovModel(2, families={}, sequence="patient", method=method)
    weighted = model.fit(frame, sample_weight=pd.Series({"b": 0, "a": 2, "c": 1})).params_
    again = frame[frame["patient"] == "a"].assign(patient="d")
    for site, value in model.fit(pd.concat([frame[frame["patient"] != "b"], again])).params_.items():
        np.testing.assert_allclose(weighted[site], value, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "change", "words"),
    [
        ({"sequence": "patient"}, lambda frame: frame.replace({"patient": {"b": None}}), "'patient' names the seq"),
        ({"sequence": "person"}, lambda frame: frame, "no column or index level 'person'"),
        ({"sequence": ["patient"]}, lambda frame: frame, "sequence must be"),
        ({"emission": "poisson"}, lambda frame: frame, "Keep one"),
        ({"families": "multinomial"}, lambda frame: frame[["level"]].abs().round(), "does not take"),
    ],
)
def test_bad_sequences_get_their_cause(arguments, change, words):
    with pytest.raises(pgm.InputError, match=words):
        pgm.HiddenMarkovModel(2, **{"families": {}} | arguments).fit(change(visits()))


def test_coming_states_and_levels_follow_the_powers_of_the_transitions():
    frame = visits().drop(columns="patient")
    model = known_model().fit(frame)
    expected = np.array([model.filter(frame)[-1] @ np.linalg.matrix_power(MOVES, n) for n in (1, 2, 3)])
    np.testing.assert_allclose(model.forecast_states(frame, 3), expected)
    means = model.forecast(frame, 3)["mean"].unstack()[["pain[no]", "pain[yes]", "level"]]
    np.testing.assert_allclose(means, expected @ np.column_stack([LEVELS, [0, 4]]))
    np.testing.assert_allclose(model.durations()["estimate"], [10, 4])
    np.testing.assert_allclose(model.stationary_distribution()["estimate"], [5 / 7, 2 / 7])


@pytest.mark.parametrize(
    "dates",
    [
        pd.period_range("2000Q1", periods=12, freq="Q"),
        pd.period_range("2000-01", periods=24, freq="M")[::2],
        pd.DatetimeIndex(pd.date_range("2000-01-31", periods=12, freq="ME").tolist()),
        pd.bdate_range("2024-01-03", periods=12, tz="Europe/Paris"),
    ],
)
def test_a_forecast_continues_regular_dates(dates):
    series = pd.Series(np.arange(10.0), dates[:10])
    model = pgm.HiddenMarkovModel(2, fixed=KNOWN).fit(series)
    assert model.forecast(series, 2)["date"].tolist() == dates[10:].tolist()
    assert "date" not in model.forecast(series.iloc[[0, 1, 2, 9]], 2)
    assert "date" not in model.forecast(series[::-1], 2)
