"""Leave-one-out is right only on the training rows, so a fit must know those from all others."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pgm
from pgm.core.precision import in_float64
from tests.contract.saved_cases import SAVED_CASES
from tests.streams import MODELS, every_model, quiet, rows_for, streamed, take
from tests.support import ROOT


@in_float64
def recognises(model, X, y=None):
    return model._fitted.fingerprint.matches(model._fitted.encoding, model._read(X, y))


@quiet
@every_model
def test_a_stream_knows_its_rows_in_any_order_though_its_batches_lacked_classes_and_levels(name):
    X, y = rows_for(name)
    order = np.argsort(X["kind"] if y is None else y, kind="stable")[::-1]
    model = streamed(MODELS[name](), X, y, np.split(order, [1, 3, 30]))
    assert recognises(model, X, y)
    assert not recognises(model, *take(X, y, [1, *range(1, 60)]))


@pytest.mark.parametrize("kind", [pgm.NaiveBayes, pgm.LogisticRegression, pgm.DecisionTreeClassifier])
def test_any_changed_or_shuffled_column_or_label_is_noticed(kind):
    X, y = rows_for("NaiveBayes")
    X = X.dropna(axis=1)
    model = kind().fit(X, y)
    assert recognises(model, X[::-1], y[::-1])
    assert not recognises(model, X, np.roll(y, 1))
    for column in X:
        assert not recognises(model, X.assign(**{column: np.roll(X[column], 1)}), y)


def test_the_form_of_a_table_and_the_sign_of_a_zero_or_gap_do_not_matter():
    X, y = np.array([[0, 1], [2, np.nan], [3, 0], [5, 4], [1, 2], [0, 6]]), np.arange(6) % 2
    model = pgm.GaussianNB().fit(X, y)
    assert recognises(model, sparse.csr_array(X), y)
    assert recognises(model, np.asfortranarray(np.where(X > 0, X, -X)), y * 1.0)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("pgm.models.shared.fingerprint._MOST_CELLS", 10)
    monkeypatch.setattr("pgm.models.shared.fingerprint._MOST_SAMPLED", 16)


@quiet
@every_model
def test_a_large_stream_knows_its_rows_in_any_order_and_notices_a_change_to_any_column(name, as_if_large, tmp_path):
    X, y = rows_for(name)
    order = np.argsort(X["kind"] if y is None else y, kind="stable")[::-1]
    streamed(MODELS[name](), X, y, np.split(order, [1, 3, 30])).save(tmp_path / "model.npz")
    model = pgm.load(tmp_path / "model.npz")
    assert recognises(model, X, y)
    assert y is None or not recognises(model, X, np.roll(y, 1))
    for column in X:
        assert not recognises(model, X.assign(**{column: np.roll(X[column], 1)}), y)


@pytest.mark.parametrize("family", ["multinomial", "categorical"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_table_may_be_dense_or_sparse_and_may_begin_and_end_with_zeros(family, form, as_if_large):
    X, y = np.pad(np.random.default_rng(0).poisson(1.0, (60, 30)), [(0, 0), (1, 1)]), np.arange(60) % 2
    changed = np.column_stack([X[:, :3], np.roll(X[:, 3], 1), X[:, 4:]])
    with warnings.catch_warnings(action="ignore"):
        model = pgm.NaiveBayes(families=family).fit(form(X), y)
    for other in (np.asarray, sparse.csr_array):
        assert recognises(model, other(X[::-1]), y[::-1])
        assert not recognises(model, other(changed), y)


@pytest.mark.parametrize("name", ["GaussianDiscriminant-mcmc", "LogisticRegression-mcmc", "BayesianNetwork-mcmc"])
def test_a_saved_fit_knows_its_rows_by_either_checksum(name):
    folder = ROOT / "tests" / "fixtures" / "format-1"
    model, (X, y) = pgm.load(folder / f"{name}.npz"), SAVED_CASES[name].data()
    if not isinstance(model, pgm.BayesianNetwork):  # the last digit of a sine or an exponential varies by processor
        X = pd.read_csv(folder / "numeric_table.csv", dtype=object).map(float)
    assert recognises(model, X, y)
    model._state = model._state.replace(fingerprint=model._state.fingerprint.replace(whole=None))
    assert recognises(model, X, y)


def test_sequences_cut_elsewhere_are_other_rows():
    X = np.arange(12) // 3 % 2 * 9 + np.arange(12) % 2
    model = pgm.HiddenMarkovModel(2, emission="poisson", method=pgm.MCMC(50, 20), random_state=0)
    with pytest.warns(pgm.ConvergenceWarning):
        model.fit(X, lengths=[6, 6])
    with pytest.raises(pgm.InputError, match="not the training rows"):
        pgm.compare({"chain": model}, X, lengths=[5, 7])


@pytest.mark.parametrize("term", ["exp(x)", "I(x ** 3)", "log(x + 9)"])
def test_a_formula_knows_its_rows_in_reverse(term):
    data = pd.DataFrame(dict(zip("xy", np.random.default_rng(0).normal(size=(2, 500)), strict=True)))
    assert recognises(pgm.Regression(f"y ~ {term}").fit(data), data[::-1])
