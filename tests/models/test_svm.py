import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import pgm
from tests.models.test_tree import surface
from tests.support import counting_compilations, table

CONTINUOUS = ["pima", "boston", "ionosphere", "liver_disorders", "sonar", "optdigits_0v1", "optdigits_2v3"]
every_kernel = pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])


def objectives(model, X, y):
    """The primal and the dual objective, from public attributes and scikit-learn's kernels."""
    settings = {"gamma": 1 / (X.shape[1] * X.var()), "degree": model.degree, "coef0": model.coef0}
    kernel = pairwise_kernels(X, model.support_vectors_, model.kernel, filter_params=True, **settings)
    coef, signs = model.dual_coef_[0], np.where(y == model.classes_[1], 1, -1)
    half_norm = coef @ kernel[model.support_] @ coef / 2
    hinge = np.maximum(0, 1 - signs * (kernel @ coef + model.intercept_)).sum()
    return half_norm + model.C * hinge, np.abs(coef).sum() - half_norm


@pytest.mark.long
@every_kernel
@pytest.mark.parametrize("name", CONTINUOUS)
def test_the_objective_is_scikit_learns(name, kernel):
    X, y = table(f"ng_jordan/{name}.csv")
    X = scale(X)
    ours, theirs = (objectives(kind(kernel=kernel).fit(X, y), X, y) for kind in (pgm.SupportVectorClassifier, SVC))
    assert ours[1] == pytest.approx(theirs[1], rel=1e-3)
    # With separable classes, the primal magnifies the violation that each solver's tol leaves.
    ours, theirs = (kind(kernel=kernel, tol=1e-6).fit(X, y) for kind in (pgm.SupportVectorClassifier, SVC))
    assert objectives(ours, X, y) == pytest.approx(objectives(theirs, X, y), rel=1e-3)


@pytest.mark.parametrize("name", ["pima", "boston", "liver_disorders"])
def test_unscaled_columns_converge_in_few_steps_with_no_duality_gap(name):
    X, y = table(f"ng_jordan/{name}.csv")
    model = pgm.SupportVectorClassifier(kernel="linear", max_iter=200_000).fit(X := X.to_numpy(float), y)
    primal, dual = objectives(model, X, y)
    assert primal == pytest.approx(dual, rel=1e-3)
    assert model.diagnostics_["objective"] == pytest.approx([dual], rel=1e-6)


@every_kernel
@given(seed=st.integers(0, 10**6), n_rows=st.integers(2, 600), C=st.sampled_from([0.01, 1, 100]))
def test_the_answer_is_feasible_and_closes_the_duality_gap(kernel, seed, n_rows, C):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    X = (rng.normal(size=(n_rows, 4)) + y[:, None]).round() + 0.1 * np.arange(4)  # repeated rows, some in both classes
    model = pgm.SupportVectorClassifier(kernel=kernel, C=C, tol=1e-8).fit(X, y)
    assert abs(model.dual_coef_.sum()) < 1e-9 * C * n_rows
    assert np.abs(model.dual_coef_).max() <= C
    primal, dual = objectives(model, X, y)
    assert primal == pytest.approx(dual, rel=1e-4, abs=1e-8 * C * n_rows)


@every_kernel
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_three_weighted_classes_give_scikit_learns_machine(kernel, shape):
    X, y, weight = surface(3)
    arguments = {"kernel": kernel, "C": 2, "coef0": 1, "gamma": 0.3, "tol": 1e-7, "class_weight": {1: 1.5}}
    ours, theirs = (
        kind(decision_function_shape=shape, **arguments).fit(X, y, weight)
        for kind in (pgm.SupportVectorClassifier, SVC)
    )
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    for name in ("intercept_", "coef_" if kernel == "linear" else "dual_coef_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=0.02)


def test_a_weight_is_a_repeated_row_and_support_counts_absent_ones():
    X, y, _ = surface(2, 100)
    weight = np.arange(100) % 3
    weighted = pgm.SupportVectorClassifier(tol=1e-10).fit(X, y, weight)
    repeated = pgm.SupportVectorClassifier(tol=1e-10).fit(X.repeat(weight, 0), y.repeat(weight))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)
    np.testing.assert_array_equal(X[weighted.support_], weighted.support_vectors_)


@pytest.mark.parametrize(("kernel", "unit", "offset"), [("rbf", 1, 1e9), ("rbf", 1e-8, 0), ("linear", 1, 1e9)])
def test_an_offset_or_a_common_unit_changes_nothing(kernel, unit, offset):
    X, y, _ = surface(2, 300)
    model = pgm.SupportVectorClassifier(kernel=kernel, tol=1e-8)
    plain, moved = (model.fit(rows, y).decision_function(rows) for rows in (X, X * unit + offset))
    np.testing.assert_allclose(moved, plain, atol=1e-4)


def test_text_gets_an_indicator_for_every_level():
    X, y, _ = surface(2, 200)
    frame = pd.DataFrame({"x": X[:, 2], "ward": np.array(list("abc"))[np.digitize(X[:, 0], [-0.5, 0.5])]})
    ours, dummies = pgm.SupportVectorClassifier(tol=1e-8).fit(frame, y), pd.get_dummies(frame, dtype=float)
    theirs = SVC(tol=1e-8).fit(dummies, y)
    np.testing.assert_allclose(ours.decision_function(frame), theirs.decision_function(dummies), atol=1e-4)


def test_other_sizes_and_settings_compile_nothing():
    X, y, _ = surface(2, 500)
    pgm.SupportVectorClassifier().fit(X, y).predict(X)
    with counting_compilations() as seen:
        for n in range(100, 500, 20):
            pgm.SupportVectorClassifier(C=n / 100, gamma=1 / n).fit(X[:n], y[:n]).predict(X[:n])
    assert seen == []


def test_too_few_steps_warn():
    with pytest.warns(pgm.ConvergenceWarning, match="raise max_iter"):
        model = pgm.SupportVectorClassifier(max_iter=2).fit(*surface(2))
    assert (model.converged_, model.n_iter_.tolist()) == (False, [2])


@pytest.mark.parametrize(
    ("arguments", "x", "message"),
    [
        ({"C": 0}, 1, "C must be"),
        ({"kernel": "sigmoid"}, 1, "kernel must be one of"),
        ({"gamma": "wide"}, 1, "gamma must be"),
        ({"max_iter": 0}, 1, "max_iter"),
        ({}, np.nan, "missing='indicator'"),
        ({"kernel": "poly", "gamma": 1}, 1e100, "overflows"),
    ],
)
def test_bad_input_is_named(arguments, x, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.SupportVectorClassifier(**arguments).fit([[0], [x]], [0, 1])
