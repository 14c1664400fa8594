"""What no estimator's answer may depend on: the order of rows, how they are counted, and how they travelled."""

import copy
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import pgm
from pgm.core.settings import PointMethod, settings_for
from tests.contract.suite import CASES, every_case, fitted

SEEDS = (0, 1)


def is_chain(case):
    return isinstance(case.make(), pgm.HiddenMarkovModel)


def settled(case):
    """The case's estimator at an optimum: a point fit, run to the end from the fit that the suite shares."""
    model = clone(shared := fitted(case)[0])
    if "method" not in (arguments := model.get_params()):
        return model.set_params(tol=1e-9) if "tol" in arguments else model
    if isinstance(model, pgm.DeepGenerativeClassifier):  # the same rows give it the very same minibatches
        return model
    method = settings_for(model.method)
    if not isinstance(method, PointMethod):
        return model.set_params(method="map")
    start = {site: value for site, value in shared.params_.items() if site in shared.priors_}
    return model.set_params(method=method.replace(init=start, n_init=1))


def answer_after(case, units, weight=None):
    """Of a fit to some of the rows, or for a hidden Markov model to some of its six sequences."""
    _, X, y = fitted(case)
    if is_chain(case):
        model = settled(case).fit([X[10 * i : 10 * i + 10] for i in units], sample_weight=weight)
    else:
        model = settled(case).fit(X.iloc[units], None if y is None else np.asarray(y)[units], sample_weight=weight)
    return np.asarray(case.answer(model, X), float)


@every_case
def test_the_order_of_the_rows_changes_nothing(case):
    units = np.arange(6 if is_chain(case) else 60)
    expected = answer_after(case, units)
    for seed in SEEDS:
        np.testing.assert_allclose(
            answer_after(case, np.random.default_rng(seed).permutation(units)), expected, atol=1e-5
        )


@every_case
def test_a_weight_is_a_number_of_repeats(case):
    units = np.arange(6 if is_chain(case) else 60)
    for seed in SEEDS:
        weight = np.random.default_rng(seed).permutation(np.resize([0, 2, 1, 1, 1, 1], len(units)))
        np.testing.assert_allclose(
            answer_after(case, units, weight), answer_after(case, units.repeat(weight)), atol=1e-5
        )


@every_case
def test_a_saved_model_answers_a_csv_file_as_it_answered_the_frame(case, tmp_path):
    _, X, y = fitted(case)
    if "colour" in X and "beliefs=" not in repr(case.make()):  # levels that the file will hold as numbers
        X = X.assign(colour=X["colour"].map({"blue": "1", "green": "2", "red": "3+"}))
        model, X = case.make().fit(X, y), X[X["colour"] != "3+"]
    else:
        model = fitted(case)[0]
    model.save(tmp_path / "model.npz")
    read = pd.read_csv(io.StringIO(X.to_csv()), index_col=0, float_precision="round_trip")
    np.testing.assert_array_equal(case.answer(pgm.load(tmp_path / "model.npz"), read), case.answer(model, X))


@pytest.mark.parametrize("case", [own for own in CASES.values() if not is_chain(own)], ids=lambda case: case.name)
def test_a_series_of_the_fitted_columns_is_one_row(case):
    model, X, _ = fitted(case)
    for row in (0, 4, 5):  # the last two have gaps
        np.testing.assert_array_equal(case.answer(model, X.iloc[row]), case.answer(model, X.iloc[[row]]))


@every_case
def test_an_argument_spoilt_after_the_fit_changes_no_prediction(case):
    model, X, _ = fitted(case)
    for name in model.get_params(deep=False).keys() - {"max_table_size", "sequence"}:  # those apply to each call
        spoilt = copy.copy(model).set_params(**{name: "nonsense"})
        np.testing.assert_array_equal(case.answer(spoilt, X), case.answer(model, X), err_msg=name)
