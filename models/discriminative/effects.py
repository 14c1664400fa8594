"""Beliefs about a feature's effect, as normal priors on its coefficient."""

import functools
from collections.abc import Sequence

import numpy as np

from pgm.core.arguments import position
from pgm.core.beliefs import Claims, Effect
from pgm.core.errors import InputError, listing
from pgm.core.schema import Schema

from ..shared.design import NUMBER, Design


def feature_meant(design: Design, belief: Effect, schema: Schema) -> int:
    j = position(belief.column, schema.names, "column")
    code, refusal = NUMBER, functools.partial(InputError, cause="invalid belief", belief=belief, column=belief.column)
    if j in schema.levels:
        levels, moved = schema.levels[j], design.codes[design.references & (design.sources == j)]
        # A belief about the first level that has rows can only be against the first of all.
        first = moved[0] if len(moved) and belief.level != levels[moved[0]] and moved[0] + 1 < len(levels) else 0
        reference, *others = levels[first:]
        if belief.level == reference or belief.per != 1 or (belief.level is None and len(others) != 1):
            raise refusal(
                "{belief}: column {column!r} holds categories. In place of per, give a level= to compare with the "
                "reference {reference!r}: one of {others}.",
                reference=reference,
                others=listing(others),
            )
        code = first + 1 + (0 if belief.level is None else position(belief.level, others, "level"))
    elif belief.level is not None and schema.domains[j] == "binary":
        if belief.level != 1 or belief.per != 1:
            raise refusal("{belief}: column {column!r} is compared with False. Give level=True alone.")
    elif belief.level is not None:
        raise refusal("{belief}: column {column!r} holds numbers, so it takes per= and no level=.")
    return int(np.flatnonzero((design.sources == j) & (design.codes == code))[0])


def state_effect(
    belief: Effect, feature: int, rows: Sequence[int], site: str, claims: Claims, loc: np.ndarray, scale: np.ndarray
) -> None:
    """Write a belief into a normal prior on coefficients of shape (outputs, features).

    Row -1 stands for the first of two classes, whose log odds are minus those of the second.
    """
    mean, spread = belief.normal()
    for row in rows:
        claims.add(belief, site, (max(row, 0), feature))
        loc[row, feature], scale[row, feature] = -mean if row < 0 else mean, spread


def outputs_meant(belief: Effect, classes: np.ndarray | None) -> list[int]:
    if belief.given is None:
        return list(range(1 if classes is None else len(classes) - 1))
    if classes is None:
        raise InputError(f"{belief}: this model has no classes, so leave given out.")
    if (k := position(belief.given, classes, "class")) == 0 and len(classes) > 2:
        raise InputError(f"{belief}: odds are against that very class. Name one of {listing(classes[1:])}.")
    return [k - 1]
