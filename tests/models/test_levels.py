"""Levels and labels: their order, those without rows, and the types that they have or that a CSV file gives them."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pgm
from pgm.core.levels import UNKNOWN, level_codes

# Two groups of 40 rows with 10 and 30 events: probabilities 0.25 and 0.75, and an odds ratio of 9.
GROUP, EVENT = np.repeat([0, 1], 40), np.repeat([1, 0, 1, 0], [10, 30, 30, 10])
T = pd.DataFrame({"x": GROUP})
STATUS = pd.Series(pd.Categorical.from_codes(EVENT, ["control", "case"], ordered=True))
SKIPPING_A = pd.DataFrame({"x": pd.Categorical.from_codes(GROUP + 1, list("abc"))})

CLASSIFIERS = [
    pgm.LogisticRegression(method="mle"),
    pgm.NaiveBayes(method="mle"),
    pgm.DecisionTreeClassifier(),
    pgm.AdaBoostClassifier(n_estimators=1),
    pgm.SupportVectorClassifier(),
]
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
RARE_LEVELS = {
    "quarters": pd.period_range("2020Q1", periods=2, freq="Q"),
    "years": pd.period_range("2020", periods=2, freq="Y"),
    "intervals": pd.interval_range(0, 20, 2),
    "durations": pd.to_timedelta([2, 10], "D"),
    "dates": pd.to_datetime(["2020-01-01", "2020-06-01"]),
    "times": pd.Index([datetime.time(8), datetime.time(20)]),
    "digits": pd.Index(["01", "02"]),
    "truths": pd.Index(["FALSE", "TRUE"]),
}


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def test_an_ordered_target_gets_a_warning_and_odds_ratios_name_their_event():
    with pytest.warns(pgm.InputWarning, match="classes_ is in another order"):
        model = pgm.LogisticRegression(method="mle").fit(T, STATUS)
    assert model.classes_.tolist() == ["case", "control"]
    table = model.odds_ratios(event="case")
    assert table.loc["x", "odds_ratio"] == pytest.approx(9)
    assert table.attrs == {"event": "case", "against": "control"} and "case against control" in str(table)
    assert model.odds_ratios().loc["x", "odds_ratio"] == pytest.approx(1 / 9)
    assert "control against case" in str(model.odds_ratios())


@every_classifier
def test_every_classifier_warns_of_the_order_only_if_it_differs(model):
    with pytest.warns(pgm.InputWarning, match="in the order 'control', 'case'"):
        model.fit(T, STATUS)
    unused_first = STATUS.cat.set_categories(["unused", "case", "control"])
    assert model.fit(T, unused_first).score(T, unused_first) == 0.75


def test_a_belief_may_name_either_of_two_classes():
    for given, ends in (("case", (2, 4)), ("control", (1 / 4, 1 / 2))):
        model = pgm.LogisticRegression(beliefs=[pgm.OddsRatio("x", *ends, given=given)]).fit(T, STATUS.astype(str))
        assert model.priors_["coef"].loc == pytest.approx(-np.log(8) / 2)
    both = [pgm.OddsRatio("x", 2, 4, given=given) for given in ("case", "control")]
    with pytest.raises(pgm.InputError, match="two statements about the same parameter"):
        pgm.LogisticRegression(beliefs=both).fit(T, STATUS.astype(str))


def test_any_of_three_classes_can_be_the_event_or_the_reference():
    X, y = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1]}), ["low", "mid", "high"] * 2
    model = pgm.LogisticRegression(method="mle").fit(X, y, [4, 2, 1, 1, 2, 4])
    assert model.odds_ratios(event="high", against="low").loc["x", "odds_ratio"] == pytest.approx(16)
    assert model.odds_ratios(against="low")["odds_ratio"].to_dict() == pytest.approx(
        {("high", "x"): 16, ("mid", "x"): 4}
    )
    with pytest.raises(pgm.InputError, match="Pass against, one of 'low', 'mid'"):
        model.odds_ratios(event="high")


def test_the_first_level_that_has_rows_is_the_reference():
    model = pgm.LogisticRegression(method="mle").fit(SKIPPING_A, EVENT)
    assert model.odds_ratios()["odds_ratio"].to_dict() == pytest.approx({"x[c]": 9})
    with pytest.warns(pgm.InputWarning, match="'a', which had no rows in training, and is taken as 'b'"):
        model.predict(pd.DataFrame({"x": ["a"]}))


@pytest.mark.parametrize(
    "model",
    [
        pgm.LogisticRegression(beliefs=[pgm.OddsRatio("x", 2, 4)]),
        pgm.PoissonRegression(),
        pgm.LinearRegression(beliefs=[pgm.Slope("x", 0, 1, level="c")]),
    ],
    ids=["logistic", "poisson", "linear"],
)
def test_a_first_level_without_rows_changes_no_estimate(model):
    expected = model.fit(SKIPPING_A.astype(str), EVENT).summary()
    pd.testing.assert_frame_equal(model.fit(SKIPPING_A, EVENT).summary(), expected, rtol=1e-6)


def test_the_reference_returns_to_the_first_level_once_a_stream_meets_it():
    X = pd.DataFrame({"x": pd.Categorical(list("bbccaa"))})
    y, stream = np.array([19, 21, 29, 31, 9, 11]), pgm.LinearRegression(method="mle")
    np.testing.assert_allclose(stream.partial_fit(X[:4], y[:4]).coef_, [0, 10])
    np.testing.assert_allclose(stream.partial_fit(X[4:], y[4:]).coef_, [10, 20])
    known = pgm.LinearRegression(fixed=stream.params_).fit(X[:4], y[:4])
    np.testing.assert_allclose(known.predict(X), [20, 20, 30, 30, 10, 10])


@pytest.mark.parametrize("model", [pgm.LinearRegression(method="mle"), pgm.DecisionTreeRegressor()], ids=repr)
def test_levels_that_a_csv_turns_into_numbers_are_found(model):
    X = pd.DataFrame({"children": ["1", "1", "2", "2", "3+", "3+"]})
    model.fit(X, [9, 11, 19, 21, 29, 31])
    later = through_csv(X[1:3])
    assert later["children"].dtype == np.int64
    np.testing.assert_allclose(model.predict(later), [10, 20])


@every_classifier
@pytest.mark.parametrize("levels", RARE_LEVELS.values(), ids=RARE_LEVELS)
def test_rare_levels_and_labels_go_through_score_a_saved_file_and_a_csv(model, levels, tmp_path):
    frame = pd.DataFrame({name: pd.Categorical.from_codes(own, levels) for name, own in (("x", GROUP), ("y", EVENT))})
    model.fit(frame[["x"]], frame["y"]).save(tmp_path / "model.npz")
    loaded = pgm.load(tmp_path / "model.npz")
    assert loaded.classes_.tolist() == levels.tolist()
    for rows in (frame, through_csv(frame)):
        assert loaded.score(rows[["x"]], rows["y"]) == 0.75
        if isinstance(model, pgm.LogisticRegression | pgm.NaiveBayes | pgm.DecisionTreeClassifier):
            np.testing.assert_allclose(loaded.predict_proba(rows[["x"]])[[0, -1], 1], [0.25, 0.75])


@pytest.mark.parametrize("levels", RARE_LEVELS.values(), ids=RARE_LEVELS)
def test_rare_levels_are_states_and_symbols_too(levels, tmp_path):
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(GROUP, levels), "y": EVENT})
    pgm.BayesianNetwork([("x", "y")], method="mle").fit(frame).save(tmp_path / "network.npz")
    found = pgm.load(tmp_path / "network.npz").predict_proba(through_csv(frame), target="y")
    np.testing.assert_allclose(found[1].iloc[[0, -1]], [0.25, 0.75])
    pgm.HiddenMarkovModel(1, emission="categorical", method="mle").fit(frame[["x"]]).save(tmp_path / "chain.npz")
    assert pgm.load(tmp_path / "chain.npz").score(through_csv(frame)[["x"]]) == pytest.approx(80 * np.log(0.5))


def test_a_column_of_periods_needs_no_category():
    X = pd.DataFrame({"x": RARE_LEVELS["quarters"][GROUP]})
    ratios = pgm.LogisticRegression(method="mle").fit(X, EVENT).odds_ratios()
    assert ratios["odds_ratio"].to_dict() == pytest.approx({"x[2020Q2]": 9})


@pytest.mark.parametrize(
    ("value", "levels", "code"),
    [
        (2.0, ["1", "2", "3+"], 1),
        ("2", [1, 2], 1),
        (250.1, ["250.1", "250.10"], UNKNOWN),
        ("01", ["1", 2], UNKNOWN),
        (True, ["1", "x"], UNKNOWN),
        (2**60 + 1, [str(2**60), str(2**60 + 1), "x"], 1),
        ("(0.0, 10.0]", [pd.Interval(0, 10)], 0),
        ("(0, 10.05]", [pd.Interval(0, 105)], UNKNOWN),
    ],
)
def test_a_value_finds_a_level_only_if_no_other_is_spelled_so(value, levels, code):
    assert level_codes([value], levels) == [code]


def test_what_a_csv_does_to_a_column_gets_a_warning():
    X = pd.DataFrame({"x": np.array(["None", "Severe"])[GROUP]})
    with pytest.warns(pgm.InputWarning, match="gaps but never its level 'None'"):
        pgm.DecisionTreeClassifier().fit(X, EVENT).predict(through_csv(X.assign(other=1)))
    with pytest.warns(pgm.InputWarning, match="'day' is text that reads as dates"):
        pgm.DecisionTreeClassifier().fit(through_csv(pd.DataFrame({"day": pd.date_range("2020", periods=80)})), EVENT)


@every_classifier
def test_score_counts_an_unseen_label_as_a_miss_and_refuses_what_is_no_label(model):
    assert model.fit(T, EVENT).score(T, np.where(GROUP, 7, EVENT), np.where(GROUP, 1, 3)) == pytest.approx(90 / 160)
    for y in (STATUS, EVENT + 0.5, np.where(GROUP, np.nan, EVENT)):
        with pytest.raises(pgm.InputError, match="cannot be scored against the classes 0, 1"):
            model.score(T, y)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_zeros_and_ones_have_the_prior_of_a_boolean(dtype):
    def loss(at):
        logits = at[0] + at[1] * (GROUP - 0.5)
        return -special.log_expit((2 * EVENT - 1) * logits).sum() + at @ at / 2 / 2.5**2

    model = pgm.LogisticRegression().fit(T.astype(dtype), EVENT)
    assert model.coef_.item() == pytest.approx(optimize.minimize(loss, [0, 0], tol=1e-10).x[1], rel=1e-6)
    for other, unit in ((pgm.PoissonRegression(), 1), (pgm.LinearRegression(), 0.5)):
        assert other.fit(T.astype(dtype), EVENT).priors_["coef"].scale == pytest.approx(2.5 * unit)


def test_a_stream_knows_zeros_and_ones_until_another_value_comes(tmp_path):
    X, y = pd.DataFrame({"x": [0, 1, 1, np.nan, 0, 1, 0, 2]}), np.array([1.0, 3, 2, 6, 0, 4, 2, 5])
    pgm.LinearRegression(missing="indicator").partial_fit(X[:5], y[:5]).save(tmp_path / "stream.npz")
    stream = pgm.load(tmp_path / "stream.npz").partial_fit(X[5:7], y[5:7])
    assert stream.priors_["coef"].scale[0] == pytest.approx(2.5 * y[:7].std())
    spread = X["x"].fillna(5 / 7).std(ddof=0)
    assert stream.partial_fit(X[7:], y[7:]).priors_["coef"].scale[0] == pytest.approx(2.5 * y.std() / spread)
