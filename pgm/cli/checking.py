"""``pgm report`` and ``pgm compare``."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

import pgm
from pgm.core.errors import InputError
from pgm.models import Estimator

from .data import Rows, read_for
from .flags import Reading
from .messages import show, tell
from .saved import Saved
from .values import name_among


def write_report(
    model: Estimator,
    rows: Rows,
    path: Path,
    seed: int | None,
    confidence: pd.DataFrame | None = None,
    shape: str | None = None,
) -> None:
    if shape is not None and not re.fullmatch(r"\d+( *[,x] *\d+)+", shape):
        raise InputError(f"--image-shape takes a height and a width, such as 28,28, not {shape!r}.")
    sides = None if shape is None else [int(side) for side in re.split("[,x]", shape)]
    pgm.report(
        model,
        rows.X,
        rows.y,
        path,
        confidence=confidence,
        image_shape=sides,
        random_state=seed,
        sample_weight=rows.weight,
        **rows.keywords,
    )
    show(f"Wrote {path}.")


def ranking(models: Sequence[Saved], data: Path, reading: Reading, by: str | None) -> pd.DataFrame:
    fitted: dict[Hashable, Estimator] = {str(saved.path): saved.model for saved in models}
    if len(fitted) < len(models):
        raise InputError("A model file is named twice. Name each once.")
    rows = read_for(models, data, reading, labelled=True)
    X = rows.X
    if by is not None and (by := str(name_among(by, X))) not in X:
        groups = rows.copied([by]).iloc[:, 0]
        X = X.assign(**{by: groups.mask(groups.isin(rows.options.gap_marks))})
    table = pgm.compare(fitted, X, rows.y, by=by, sample_weight=rows.weight, **rows.keywords)
    unit = "rows" if by is None else "groups"
    tell(f"Scored {table.attrs['quantity']} on {table.attrs['rows']:,} {unit}. A higher elpd_loo is better.")
    return table.reset_index()
