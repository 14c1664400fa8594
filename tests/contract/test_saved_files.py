"""A file of any format version opens whole, and the format depends on no private name."""

import json
import re

import numpy as np
import pytest
from numpyro.distributions import Distribution
from numpyro.distributions.constraints import Constraint
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import pgm
from pgm.core.records import Record
from pgm.io.archive import FORMAT_VERSION
from tests.contract.saved_cases import SAVED_CASES
from tests.contract.saved_states import STATES
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
CASE_FILES, STATE_FILES = (sorted(FIXTURES.glob(f"format-*/{folder}*.npz")) for folder in ("", "states/"))
FIRST_FILES = sorted((FIXTURES / "format-1").rglob("*.npz"))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FIXTURES).with_suffix("")))


def document_of(path):
    with np.load(path) as file:
        return file["document"].tobytes().decode()


def opened(path, folder):
    """The model in a file, and the same after it has been saved again."""
    (model := pgm.load(path)).save(folder / "again.npz")
    return model, pgm.load(folder / "again.npz")


def assert_same_answers(found, recorded, tolerance):
    assert found.keys() == recorded.keys()
    for name, values in recorded.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, atol=tolerance / 10, err_msg=name)


def test_each_case_has_a_fixture_in_the_current_format():
    folder = FIXTURES / f"format-{FORMAT_VERSION}"
    assert {path.stem for path in folder.glob("*.npz")} == SAVED_CASES.keys(), "see make_fixtures.py"
    assert {path.stem for path in folder.glob("states/*.npz")} == STATES.keys(), "see make_fixtures.py"


@each(CASE_FILES)
def test_a_file_gives_the_answers_it_gave_when_saved(path, tmp_path):
    case = SAVED_CASES[path.stem]
    for model in opened(path, tmp_path):
        answers = np.ravel(case.answer(model, case.data()[0]))[:30]
        np.testing.assert_allclose(answers, np.loadtxt(path.with_suffix(".txt")), rtol=1e-9, atol=1e-12)
        assert model.get_params().keys() == case.make().get_params().keys()


@each(STATE_FILES)
def test_a_saved_state_gives_the_answers_it_gave_when_saved(path, tmp_path):
    state, recorded = STATES[path.stem], json.loads(path.with_suffix(".json").read_text())["now"]
    for model in opened(path, tmp_path):
        assert_same_answers(state.answers(model), recorded, 1e-9)
        if not recorded:
            with pytest.raises(NotFittedError, match="The rows so far are kept"):
                model.summary()


@each([path for path in STATE_FILES if STATES[path.stem].tolerance])
def test_a_stream_that_was_saved_halfway_goes_on(path, tmp_path):
    state, recorded = STATES[path.stem], json.loads(path.with_suffix(".json").read_text())["after a batch"]
    assert recorded
    for model in opened(path, tmp_path):
        assert_same_answers(state.answers_after_a_batch(model), recorded, state.tolerance)


def test_renaming_the_private_classes_changes_no_file(tmp_path):
    def saved_again():
        for path in FIRST_FILES:
            opened(path, tmp_path)
            yield document_of(tmp_path / "again.npz")

    before, kinds = list(saved_again()), [Record, Distribution, Constraint, BaseEstimator]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    public = [getattr(pgm, name) for name in pgm.__all__]
    private = {kind for kind in kinds if kind.__module__.startswith("pgm.") and kind not in public}
    assert Record in private
    names = {kind: (kind.__name__, kind.__qualname__) for kind in private}
    try:
        for i, kind in enumerate(private):
            kind.__name__ = kind.__qualname__ = f"Renamed{i}"
        assert list(saved_again()) == before
    finally:
        for kind, own in names.items():
            kind.__name__, kind.__qualname__ = own
    assert set(re.findall(r'"pgm\.(_?[A-Z]\w+)"', "".join(before))) <= set(pgm.__all__)


def test_the_migration_imports_nothing_that_may_change():
    source = (ROOT / "pgm" / "io" / "migration.py").read_text()
    assert re.findall(r"^\s*(?:from|import) (\S+)", source, re.MULTILINE) == ["re", "typing", "numpy"]
