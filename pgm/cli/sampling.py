"""``pgm sample``: synthetic rows, or new responses for given rows."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import pgm
from pgm.core.errors import InputError
from pgm.core.tables import dense
from pgm.io.tables import expected_by
from pgm.models import Estimator, GraphicalModel

from .data import read_for
from .flags import Reading
from .outputs import side_by_side
from .saved import Saved
from .values import label_among, parse_assignments


class Conditions(NamedTuple):
    """The flags that say what to draw."""

    given: str | None
    evidence: list[str] | None
    do: list[str] | None
    approximate: bool
    data: Path | None

    def allow(self, model: Estimator, *flags: str) -> None:
        for flag, value in self._asdict().items():
            if value not in (None, False) and flag not in flags:
                valid = " and ".join(f"--{own}" for own in flags)
                raise InputError(f"--{flag} does not apply to {type(model).__name__}, which takes {valid}.")


def samples(saved: Saved, n: int | None, asked: Conditions, reading: Reading, seed: int | None) -> pd.DataFrame:
    model = saved.model
    if hasattr(model, "sample_y"):
        return _responses(saved, 1 if n is None else n, asked, reading, seed)
    if not hasattr(model, "sample"):
        raise InputError(
            f"{type(model).__name__} does not model its columns, so it cannot draw rows. Use pgm predict, or fit a "
            "generative model such as naive-bayes."
        )
    if unused := [option for option, value in reading.items() if value is not None]:
        raise InputError(f"--{unused[0].replace('_', '-')} says how to read --data, which only a regression takes.")
    n, expected = 10 if n is None else n, expected_by(model)
    evidence = parse_assignments("--evidence", asked.evidence, expected)
    if isinstance(model, GraphicalModel):
        asked.allow(model, "evidence", "do", "approximate")
        do = parse_assignments("--do", asked.do, expected)
        return model.sample(n, evidence=evidence, do=do, approximate=asked.approximate, random_state=seed)
    labels: Iterable[Hashable]
    keywords: dict[str, object]
    if isinstance(model, pgm.HiddenMarkovModel):
        asked.allow(model, "given", "evidence")
        labels, name, keywords = range(model.n_states), "state", {"evidence": evidence}
    elif isinstance(model, pgm.DeepGenerativeClassifier):
        asked.allow(model, "given")
        labels, name, keywords = model.classes_, saved.roles.target or "label", {}
    else:
        asked.allow(model, "given", "evidence")
        labels, keywords = model._fitted.encoding.classes, {"evidence": evidence}
        name = "component" if isinstance(model, pgm.GaussianMixture | pgm.Mixture) else saved.roles.target or "label"
    given = None if asked.given is None else label_among(asked.given, labels)
    X, drawn = model.sample(n, given, random_state=seed, **keywords)
    return side_by_side(pd.DataFrame(dense(X)), pd.DataFrame({name: drawn}))


def _responses(saved: Saved, n: int, asked: Conditions, reading: Reading, seed: int | None) -> pd.DataFrame:
    """The rows once for each of ``n`` draws, with a new response."""
    asked.allow(saved.model, "data")
    if asked.data is None:
        raise InputError(f"{type(saved.model).__name__} draws responses for given rows. Name them with --data FILE.")
    rows = read_for([saved], asked.data, reading)
    drawn = saved.model.sample_y(rows.X, n, random_state=seed, **rows.keywords)
    name = saved.model._encoding.formula.response_name if isinstance(saved.model, pgm.Regression) else None
    known = pd.concat([rows.X, *rows.beside.values()], axis=1).iloc[np.tile(np.arange(len(rows.X)), n)]
    draws = [pd.DataFrame({"draw": np.arange(1, n + 1).repeat(len(rows.X))})] * (n > 1)
    return side_by_side(known, pd.DataFrame({saved.roles.target or name or "y": drawn.ravel()}), *draws)
