"""Save each case that has no fixture in the current format: ``python -m tests.contract.make_fixtures``.

A fixture that exists is never written again, since it stands for a file that a user already has.
"""

import numpy as np

from pgm.io.archive import FORMAT_VERSION
from tests.contract.saved_cases import SAVED_CASES
from tests.support import ROOT

folder = ROOT / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
folder.mkdir(exist_ok=True)
for case in SAVED_CASES.values():
    if not (path := folder / f"{case.name}.npz").exists():
        X, y = case.data()
        model = case.fit(case.make(), X, y)
        model.save(path)
        np.savetxt(path.with_suffix(".txt"), np.ravel(case.answer(model, X))[:30])
        print("wrote", path.name)
