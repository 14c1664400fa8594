"""What naive Bayes warns of or refuses before it solves: idle columns, ruled-out data, and no estimate."""

from typing import Any

import numpy as np

from pgm.core.constrained import MaskedDirichlet
from pgm.core.errors import InputError, listing, warn_ignored
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.inference import Bernoulli, Multinomial, Part

from ..base import Encoding
from ..streams.digest import NoEstimateError


def warn_of_ignored(parts: tuple[Part, ...], encoding: Encoding) -> None:
    modelled = {j for part in parts for j in part.columns[part.used].tolist()}
    warn_ignored([name for j, name in enumerate(encoding.schema.names) if j not in modelled])


def check_one_spelling(first: Schema, second: Schema) -> None:
    """A file that is read in chunks gives 1 in some and "1" in those that also hold a word. They are one level."""
    for mine, theirs in ((first, second), (second, first)):
        others = {theirs.names[j]: levels for j, levels in theirs.levels.items()}
        for j, levels in mine.levels.items():
            if not (numbers := [level for level in levels if not isinstance(level, str)]):
                continue
            only_theirs = set(others.get(mine.names[j], ())).difference(levels)
            for level in numbers:
                if twins := only_theirs & {str(level), str(level).removesuffix(".0")}:
                    raise InputError(
                        f"Column {mine.names[j]!r} has the level {level!r} in some rows and the text {listing(twins)} "
                        "in others. Give it one type in all of them."
                    )


def check_structural_zeros(part: Part, statistics: Any, model: Any, encoding: Encoding) -> None:
    """Refuse data that a zero in a belief, prior or fixed value rules out."""
    assert encoding.classes is not None
    if part.family.parameters != ("probs",):
        return
    site, schema = part.sites[0], encoding.schema
    if isinstance(part.family, Bernoulli):
        probs = model.fixed.get(site, model.pinned.get(site, np.nan))
        broken = np.stack([(probs == 1) & (statistics.mean < 1), (probs == 0) & (statistics.mean > 0)], -1)
        broken &= statistics.count[..., None] > 0
    else:
        prior = model.priors[site]
        allowed = model.fixed.get(site, prior.concentration if isinstance(prior, MaskedDirichlet) else 1)
        broken = ((allowed == 0) & (statistics.counts > 0))[:, None]
    for k, i, code in np.argwhere(broken)[:1]:
        j = part.columns[code if isinstance(part.family, Multinomial) else i]
        value = "a count above 0" if isinstance(part.family, Multinomial) else repr(schema.levels_of(j)[code])
        raise InputError(
            f"Column {schema.names[j]!r} has {value} in class {listing([encoding.classes[k]])}, but a probability "
            "of 0 was stated for that. A zero is structural: correct the data, or state a small probability."
        )


def check_mle_exists(part: Part, statistics: Any, fixed: Sites, encoding: Encoding) -> None:
    assert encoding.classes is not None
    family, moments = part.family, part.family.moments(statistics)
    faults = {"has no observed value": moments.count == 0}
    if family.continuous and family.parameters[0] not in fixed and "rate" not in fixed:
        off_center = moments.mean != fixed.get("mean", moments.mean)
        faults["has no variance"] = ((moments.squares == 0) & ~off_center) | (
            moments.count <= getattr(family, "ddof", 0)
        )
    for fault, cells in faults.items():
        for k, i in np.argwhere(cells[:, part.used])[:1]:
            name = encoding.schema.names[part.columns[part.used][i]]
            raise NoEstimateError(
                f"No maximum-likelihood estimate exists: column {name!r} {fault} in class "
                f"{listing([encoding.classes[k]])}. Use method='map', whose priors fill the gap."
            )
