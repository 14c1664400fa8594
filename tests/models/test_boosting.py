from unittest import mock

import numpy as np
import pytest
import scipy.stats
import sklearn.ensemble
import sklearn.tree

import pgm
from tests.models.test_tree import surface
from tests.support import counting_compilations, table


@pytest.mark.parametrize(("n_classes", "depth", "rate"), [(2, 1, 1.0), (3, 1, 1.0), (3, 2, 0.5)])
def test_every_round_is_scikit_learns(n_classes, depth, rate):
    X, y, weight = surface(n_classes)
    ours, theirs = (
        ensemble.AdaBoostClassifier(
            trees.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=10),
            n_estimators=25,
            learning_rate=rate,
            random_state=0,
        ).fit(X, y, weight)
        for ensemble, trees in ((pgm, pgm), (sklearn.ensemble, sklearn.tree))
    )
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)
    for name in ("predict", "decision_function", "predict_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-9)
        staged = (list(getattr(model, f"staged_{name}")(X)) for model in (ours, theirs))
        np.testing.assert_allclose(*staged, atol=1e-9)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))
    np.testing.assert_array_equal(ours.estimators_[7].predict(X), theirs.estimators_[7].predict(X))


def test_all_rounds_share_one_sort_and_one_kernel():
    X, y, _ = surface(2)
    pgm.AdaBoostClassifier(n_estimators=1).fit(X, y)
    with counting_compilations() as seen, mock.patch("numpy.argsort", wraps=np.argsort) as sort:
        model = pgm.AdaBoostClassifier().fit(X, y)
    assert (len(model.estimators_), sort.call_count, seen) == (50, 1, [])


def test_text_and_gaps_need_no_preparation():
    X, y = table("ng_jordan/voting_records.csv")
    codes = X.apply(lambda column: column.map({"n": 0.0, "y": 1.0}))
    text, numbers = (pgm.AdaBoostClassifier(n_estimators=20).fit(rows, y) for rows in (X, codes))
    assert X.isna().any(axis=None)
    assert min(text.score(X, y), numbers.score(codes, y)) > text.estimators_[0].score(X, y) > 0.95


def test_a_rounds_tree_has_the_intervals_of_as_many_rows_as_there_are():
    X, y = [[0]] * 9 + [[1]] * 9, [0] * 7 + [1] * 11
    low, _ = pgm.AdaBoostClassifier(n_estimators=1).fit(X, y).estimators_[0].predict_interval([[0]])
    np.testing.assert_allclose(low[0], scipy.stats.beta.ppf(0.05, [8, 3], [3, 8]))


def test_a_perfect_tree_ends_the_rounds():
    model = pgm.AdaBoostClassifier(n_estimators=3).fit(np.arange(4)[:, None] * 1e-8, [0, 0, 1, 1])
    assert (len(model.estimators_), model.estimator_weights_.tolist()) == (1, [1, 0, 0])


def test_a_huge_learning_rate_overflows_nothing():
    X, y, _ = surface(2)
    assert np.isfinite(pgm.AdaBoostClassifier(learning_rate=1e4).fit(X, y).predict_log_proba(X)).all()


def test_a_loaded_model_has_its_tree_argument_back(tmp_path):
    X, y, _ = surface(2)
    pgm.AdaBoostClassifier(pgm.DecisionTreeClassifier(max_depth=2), n_estimators=2).fit(X, y).save(tmp_path / "m.npz")
    assert pgm.load(tmp_path / "m.npz").get_params()["estimator__max_depth"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no better than chance"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"estimator": sklearn.tree.DecisionTreeClassifier()}, "must be a pgm.DecisionTreeClassifier, not a sklearn"),
    ],
)
def test_what_cannot_be_boosted_is_refused(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.AdaBoostClassifier(**arguments).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
