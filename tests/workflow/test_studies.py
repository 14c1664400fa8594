"""Learning curves and the bias-variance decomposition, against closed forms and plain loops."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy import sparse, stats
from sklearn import dummy, linear_model, metrics, naive_bayes, svm, tree
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pgm
from pgm.workflow import plot_bias_variance, plot_learning_curves
from pgm.workflow.curves import splits
from tests.support import counting_compilations

RNG = np.random.default_rng(0)
CODES = np.arange(120) % 2
X = RNG.normal(size=(120, 3)) + CODES[:, None]
Y, NUMBERS = np.array(["no", "yes"])[CODES], RNG.normal(5, 2, size=120)
ROWS = np.arange(120.0)[:, None]


class Spy(ClassifierMixin, BaseEstimator):
    """Records the rows that it is given. It warns, or fails, on training sets of one size."""

    seen = []

    def __init__(self, warns_at=None, fails_at=None):
        self.warns_at, self.fails_at = warns_at, fails_at

    def fit(self, X, y):
        if len(y) == self.fails_at and X[0, 0] % 2:
            raise RuntimeError("odd start")
        if len(y) == self.warns_at:
            warnings.warn(f"row {X[0, 0]:.0f} is first", stacklevel=1)
        self.classes_, self.rows_ = np.unique(y), X[:, 0]
        return self

    def predict(self, X):
        self.seen.append((self.rows_.astype(int), X[:, 0].astype(int)))
        return self.classes_[np.zeros(len(X), int)]


class Falling(RegressorMixin, BaseEstimator):
    """Against a response of 0, its error is ``start - slope * log(rows)`` plus noise that its seed picks."""

    def __init__(self, start=10, slope=0, noise=0, random_state=None):
        self.start, self.slope, self.noise, self.random_state = start, slope, noise, random_state

    def fit(self, X, y):
        noise = self.noise * np.random.default_rng([self.random_state, len(y)]).uniform(-1, 1)
        self.error_ = self.start - self.slope * np.log(len(y)) + noise
        return self

    def predict(self, X):
        return np.full(len(X), self.error_**0.5)


@given(some.lists(some.integers(2, 9), min_size=2, max_size=4), some.integers(1, 2), some.integers(0, 99))
def test_splits_are_nested_partitions_that_hold_every_class(counts, each, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    sizes, earlier = np.arange(each * len(counts), len(y)), set()
    order = np.random.default_rng(seed).permutation(len(y))
    for size, (train, test) in zip(sizes, splits(y, sizes, each, np.random.default_rng(seed)), strict=True):
        assert (len(train), sorted([*train, *test])) == (size, list(range(len(y))))
        assert np.bincount(y[train], minlength=len(counts)).min() >= each
        assert earlier < set(train)
        earlier = set(train)
        if np.bincount(y[order[:size]], minlength=len(counts)).min() >= each:
            assert list(train) == list(order[:size])


def test_the_figures_are_those_of_a_plain_loop_over_the_splits_that_all_models_share():
    Spy.seen.clear()
    peer, numbered = naive_bayes.GaussianNB(), np.hstack([ROWS, X])
    models = {"spy": Spy(), "peer": peer, "ours": pgm.GaussianNB(method="mle"), "again": Spy()}
    table = pgm.learning_curves(models, numbered, Y, [0.25], 6, 0, test_size=50).set_index("model")
    losses = []
    for (train, test), again in zip(Spy.seen[::2], Spy.seen[1::2], strict=True):
        assert (len(train), len(test), list(train), list(test)) == (30, 50, *map(list, again))
        fitted = clone(peer).set_params(var_smoothing=0).fit(numbered[train], Y[train])
        error, log_loss = (
            1 - fitted.score(numbered[test], Y[test]),
            metrics.log_loss(Y[test], fitted.predict_proba(numbered[test])),
        )
        losses.append([error, log_loss, error - np.mean(Y[test] != "no")])
    for name in ("peer", "ours"):
        assert table.loc[name, ["error", "log_loss", "error_diff"]].tolist() == pytest.approx(np.mean(losses, 0), 1e-4)
        errors = table.loc[name, ["error_se", "log_loss_se", "error_diff_se"]].tolist()
        assert errors == pytest.approx(stats.sem(losses), 1e-4)
    assert np.isnan(table.loc["spy", "log_loss"])
    assert not hasattr(peer, "classes_")


def test_the_curve_of_a_mean_has_its_closed_form():
    table = pgm.learning_curves({"mean": dummy.DummyRegressor()}, sparse.csr_array(X), NUMBERS, [1, 4, 60], 200, 0)
    expected = NUMBERS.var(ddof=1) * (1 + 1 / table["size"])
    assert (abs(table["error"] - expected) < 4.5 * table["error_se"]).all()


def test_text_gaps_and_pipelines_need_no_compilation_for_a_new_size():
    frame = pd.DataFrame({"x": X[:, 0], "gappy": np.where(ROWS[:, 0] % 7, X[:, 1], np.nan), "text": [*"abcdefgh"] * 15})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["text"]))
    models = {"bayes": pgm.NaiveBayes(), "pipeline": make_pipeline(encoder, svm.SVC())}
    pgm.learning_curves(models, frame, Y, [10], 2, 0)
    with counting_compilations() as compiled:
        table = pgm.learning_curves(models, frame, Y, [8, 15, 40, 100], 3, 0)  # an unseen level would warn
    assert compiled == []
    assert table["error"].iloc[[3, 7]].max() < 0.05  # the text gives the label away
    assert frame["text"].dtype != "category"


@pytest.mark.long
def test_processes_give_the_serial_results_and_their_warnings(capsys):
    models = {"tree": tree.ExtraTreeClassifier(), "bayes": pgm.GaussianNB(), "spy": Spy(warns_at=10)}
    tables = []
    for n_jobs in (None, 2):
        with pytest.warns(pgm.InputWarning, match="'spy' warned in 4 of its fits"):
            tables.append(pgm.learning_curves(models, X, Y, [10, 30], 4, 0, n_jobs=n_jobs, progress=True))
    pd.testing.assert_frame_equal(*tables)
    assert "4/4" in capsys.readouterr().err


def test_warnings_are_summarised_and_failures_are_raised_or_counted():
    with pytest.warns(pgm.InputWarning, match="30 like this, first on 5 training rows: UserWarning: row") as caught:
        pgm.learning_curves({"spy": Spy(warns_at=5)}, ROWS, Y, [5, 9], 30, 0)
    assert len(caught) == 1
    with pytest.warns(pgm.ConvergenceWarning, match="'slow' warned in 2 of its fits"):
        pgm.learning_curves({"slow": linear_model.LogisticRegression(max_iter=1)}, X, Y, [50], 2, 0)
    with pytest.raises(pgm.InputError, match="(?s)'spy' failed on 5 training rows. RuntimeError: odd start.*'skip'"):
        pgm.learning_curves({"spy": Spy(fails_at=5)}, ROWS, Y, [5, 9], 30, 0)
    Spy.seen.clear()
    with pytest.warns(pgm.InputWarning, match=r"'spy' failed in \d+ of its fits"):
        table = pgm.learning_curves({"spy": Spy(fails_at=5)}, ROWS, Y, [5, 9], 30, 0, on_error="skip")
    assert table["failed"].tolist() == [60 - len(Spy.seen), 0] != [0, 0]
    assert table["error"].notna().all()


def test_a_crossing_is_judged_on_paired_differences_and_marked(tmp_path):
    # The two share noise that dwarfs their gap, which only pairing removes.
    flat, falling = Falling(10, 0, noise=5), Falling(10 + 0.1 * np.log(20), 0.1, noise=5)
    table = pgm.learning_curves({"$flat$": flat, "_falling": falling}, ROWS, np.zeros(120), [5, 10, 50, 100], 9, 0)
    assert table.attrs["crossings"] == [
        {"metric": "error", "before": "$flat$", "after": "_falling", "size": pytest.approx(20), "low": 10, "high": 50}
    ]
    axes = plot_learning_curves(table, tmp_path / "curves.svg")
    assert [text.get_text() for text in axes.texts] == ["cross near 20"]
    assert all(f">{name}<" in (tmp_path / "curves.svg").read_text() for name in ("$flat$", "_falling"))
    assert not plot_learning_curves(table[table["size"] > 20], tmp_path / "part.png").texts
    with pytest.warns(pgm.InputWarning, match="no crossing can be marked"):
        plot_learning_curves(pd.DataFrame(table.to_dict()), tmp_path / "bare.png")
    with pytest.raises(pgm.InputError, match="needs predict_proba"):
        plot_learning_curves(table, metric="log_loss")


def test_curves_that_differ_only_by_noise_do_not_cross():
    models = {"steady": Falling(), "noisy": Falling(noise=5), "twin": Falling(10 + 1e-13, 4e-14)}
    table = pgm.learning_curves(models, ROWS, np.zeros(120), repeats=20, random_state=0)
    assert len(set(np.sign(table.loc[table["model"] == "noisy", "error_diff"]))) == 2
    assert table.attrs["crossings"] == []


def test_squared_loss_of_a_mean_has_the_bootstrap_closed_form():
    repeats, truth = 400, np.array([4.0, 5.5, 7.0])
    (parts,) = pgm.bias_variance(dummy.DummyRegressor(), X, NUMBERS, None, repeats, 0, test=(X[:3], truth)).itertuples()
    variance, gap = NUMBERS.var() / 120, NUMBERS.mean() - truth
    assert parts.variance == pytest.approx(variance, rel=4.5 * (2 / repeats) ** 0.5)
    assert parts.bias == pytest.approx(np.mean(gap**2), abs=4.5 * 2 * abs(gap.mean()) * (variance / repeats) ** 0.5)
    assert parts.error == pytest.approx(parts.bias + parts.variance) == parts.bias + parts.net_variance


def test_the_losses_of_a_majority_vote_have_their_binomial_closed_forms():
    y, truth, repeats = np.array([1] * 13 + [0] * 8), np.array([1, 1, 1, 0]), 400
    arguments = (dummy.DummyClassifier(), X[:21], y, None, repeats, 0)
    (parts,) = pgm.bias_variance(*arguments, test=(X[:4], truth)).itertuples()
    flips = stats.binom.cdf(10, 21, 13 / 21)
    assert parts.bias == 0.25
    assert parts.variance == pytest.approx(flips, abs=4.5 * (flips * (1 - flips) / repeats) ** 0.5)
    assert parts.net_variance == pytest.approx((0.75 - 0.25) * parts.variance) == parts.error - parts.bias
    (parts,) = pgm.bias_variance(*arguments, test=(X[:4], truth), loss="squared").itertuples()
    assert parts.variance == pytest.approx(2 * y.var() / 21, rel=4.5 * (2 / repeats) ** 0.5)


def test_without_a_test_set_a_row_is_scored_only_by_the_fits_that_left_it_out():
    Spy.seen.clear()
    with pytest.warns(pgm.InputWarning, match="fewer than two fits"):
        pgm.bias_variance({"a": Spy(), "b": Spy()}, ROWS, Y, repeats=3, random_state=0)
    for (train, test), (again, _) in zip(Spy.seen[::2], Spy.seen[1::2], strict=True):
        assert (len(train), list(train), set(test)) == (120, list(again), set(range(120)) - set(train))


def test_capacity_trades_bias_for_variance_and_is_plotted(tmp_path):
    y = np.sin(ROWS[:, 0] / 10) + NUMBERS / 8
    parts = pgm.bias_variance(tree.DecisionTreeRegressor(), ROWS, y, {"max_depth": [1, None]}, 40, 0)
    assert parts["max_depth"].tolist() == [1, None]
    assert parts["bias"][0] > parts["bias"][1]
    axes = plot_bias_variance(parts, tmp_path / "parts.png")
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "None"]
    assert [list(line.get_ydata()) for line in axes.lines] == parts[["error", "bias", "variance"]].T.values.tolist()


BAYES = {"m": pgm.GaussianNB()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pgm.learning_curves(pgm.GaussianNB(), X, Y), "must be a dict"),
        (lambda: pgm.learning_curves({"m": pgm.GaussianNB}, X, Y), "'m' is not an estimator"),
        (lambda: pgm.learning_curves({"m": pgm.GaussianMixture()}, X, Y), "use pgm.compare"),
        (lambda: pgm.learning_curves(BAYES | {"r": Falling()}, X, CODES), "cannot be compared"),
        (lambda: pgm.learning_curves(BAYES, X, [None, *Y[1:]]), "missing label in row 0"),
        (lambda: pgm.learning_curves(BAYES, X, Y, [1, 10, 7.5, 120]), "sizes has 1, 7.5, 120.*from 2.*to 119"),
        (lambda: pgm.learning_curves({"r": Falling()}, X, NUMBERS, [0.5, 1.0]), "mixes shares with 1"),
        (lambda: pgm.learning_curves(BAYES, X, Y, 10), "sizes must be a list"),
        (lambda: pgm.learning_curves(BAYES, X, Y, min_per_class=61), "fewer rows than min_per_class"),
        (lambda: pgm.learning_curves(BAYES, X, Y, repeats=1), "at least 2"),
        (lambda: pgm.learning_curves(BAYES, X, Y, n_jobs=0), "n_jobs must be"),
        (lambda: pgm.learning_curves({"r": Falling(np.inf)}, X, NUMBERS), "predicts NaN or infinity"),
        (lambda: pgm.bias_variance(BAYES, X, Y, {"depth": [1]}), "no parameter 'depth'. It has"),
        (lambda: pgm.bias_variance(BAYES, X, Y, {"ddof": 1}), "must be a list of values"),
        (lambda: pgm.bias_variance(Falling(), X, NUMBERS, loss="0-1"), "applies to classifiers"),
        (lambda: pgm.bias_variance(Spy(), X, Y, loss="squared"), "needs predict_proba"),
        (lambda: pgm.bias_variance(BAYES, X, Y, test=X), "must be a pair"),
        (lambda: plot_bias_variance(pd.DataFrame(X)), "that pgm.bias_variance gives"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(pgm.InputError, match=message):
        call()
