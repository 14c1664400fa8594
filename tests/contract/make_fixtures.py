"""Write the fixtures of the current format: ``python -m tests.contract.make_fixtures [--replace] [PREFIX ...]``.

A fixture stands for a file that a user already has, so ``--replace`` is only for a format that no release has written.
"""

import argparse
import json

import numpy as np

from pgm.io.archive import FORMAT_VERSION
from tests.contract.saved_cases import SAVED_CASES
from tests.contract.saved_states import STATES
from tests.support import ROOT


def write_case(case, path):
    X, y = case.data()
    model = case.fit(case.make(), X, y)
    np.savetxt(path.with_suffix(".txt"), np.ravel(case.answer(model, X))[:30])
    model.save(path)


def write_state(state, path):
    model = state.fitted()
    answers = {"now": state.answers(model)}
    if state.tolerance is not None:
        answers["after a batch"] = state.answers_after_a_batch(model)
    path.with_suffix(".json").write_text(json.dumps(answers, default=np.ndarray.tolist) + "\n")
    model.save(path)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--replace", action="store_true")
parser.add_argument("prefixes", nargs="*", default=[""])
options = parser.parse_args()
root = ROOT / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
for folder, cases, write in ((root, SAVED_CASES, write_case), (root / "states", STATES, write_state)):
    folder.mkdir(exist_ok=True)
    for name, case in cases.items():
        path = folder / f"{name}.npz"
        if name.startswith(tuple(options.prefixes)) and (options.replace or not path.exists()):
            write(case, path)
            print("wrote", path.name)
