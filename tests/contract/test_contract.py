"""What every estimator promises."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import pgm
from tests.contract import public_api
from tests.contract.suite import CASES, every_case, fitted
from tests.support import run_python


def test_every_public_estimator_has_a_case():
    public = {getattr(pgm, name) for name in pgm.__all__}
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert {type(case.make()) for case in CASES.values()} == estimators


@every_case
def test_an_unfitted_estimator_says_so(case, tmp_path):
    with pytest.raises(NotFittedError):
        case.make().save(tmp_path / "model.npz")


@every_case
def test_a_failed_fit_leaves_the_estimator_as_it_was(case):
    model, X, y = fitted(case)
    before = case.answer(model, X)
    with pytest.raises(pgm.InputError, match="empty"):
        model.fit(X[:0], None if y is None else y[:0])
    with pytest.raises(pgm.InputError, match="sample_weight"):
        model.fit(X, y, sample_weight=np.ones(len(X) + 1))
    np.testing.assert_array_equal(case.answer(model, X), before)


@every_case
def test_columns_are_matched_by_name(case):
    model, X, _ = fitted(case)
    reordered = pd.DataFrame(X).iloc[:, ::-1]
    np.testing.assert_allclose(case.answer(model, reordered), case.answer(model, X), rtol=1e-12)


@every_case
def test_a_clone_gives_the_same_answer_and_changes_neither_the_data_nor_the_settings_of_jax(case):
    model, X, y = fitted(case)
    settings = dict(jax.config.values)
    np.testing.assert_array_equal(case.answer(clone(model).fit(X, y), X), case.answer(model, X))
    assert jax.config.values == settings
    assert jax.numpy.zeros(1).dtype == np.float32
    pd.testing.assert_frame_equal(pd.DataFrame(X), pd.DataFrame(case.data()[0]))


def diagnostics_of(model):
    """A file keeps the text of a message, and NumPy would tell that from the message by its type."""
    found = getattr(model, "diagnostics_", {})
    return found | {key: "\n".join(["", *found[key]]) for key in ("problems", "notes") if key in found}


@every_case
def test_saving_and_pickling_keep_the_whole_model(case, tmp_path):
    model, X, y = fitted(case)
    model.save(tmp_path / "model.npz")
    loaded = pgm.load(tmp_path / "model.npz")
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(case.answer(copy, X), case.answer(model, X))
        np.testing.assert_equal(getattr(copy, "draws_", None), getattr(model, "draws_", None))
        np.testing.assert_equal(diagnostics_of(copy), diagnostics_of(model))
    np.testing.assert_allclose(case.answer(loaded.fit(X, y), X), case.answer(model, X), rtol=1e-9)


def test_saved_models_open_in_a_fresh_process(tmp_path):
    for name, case in CASES.items():
        fitted(case)[0].save(tmp_path / f"{name}.npz")
    script = """
import numpy as np, pgm
from tests.contract.suite import CASES
for case in CASES.values():
    np.save(case.name, case.answer(pgm.load(case.name + ".npz"), case.data()[0]))
"""
    run_python("-c", script, cwd=tmp_path)
    for name, case in CASES.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), case.answer(*fitted(case)[:2]))


def test_the_public_names_and_signatures_are_those_that_were_promised():
    assert list(public_api.lines()) == public_api.PINNED.read_text().splitlines(), "see public_api.py"
