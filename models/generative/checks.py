"""What a grouped model refuses before it solves: ruled-out data, no estimate, and rows that it cannot summarise."""

from typing import Any

import numpy as np

from pgm.core.errors import InputError, listing
from pgm.core.records import Sites
from pgm.core.wording import Message
from pgm.inference import Bernoulli, GroupedModel, Multinomial, Part

from ..shared.conjugate import NoEstimateError
from ..shared.definition import Problem
from ..shared.estimator import Encoding

ALL_MISSING = Message("Every cell of {@X} is missing, so there is nothing to fit.", "no values")


def no_estimate(fault: str) -> NoEstimateError:
    return NoEstimateError(
        "No maximum-likelihood estimate exists: {fault}. Use {@method='map'}, whose priors fill the gap.",
        cause="no estimate",
        fault=fault,
    )


def check_sufficient(problem: Problem[GroupedModel]) -> None:
    """For rows that are not all in memory."""
    for part in problem.model.parts:
        if not part.family.sufficient:
            what = f"the family {part.family.name!r}, which has no sufficient statistics to stand for its rows"
            raise problem.refusal(what, "Choose a family that has")


def check_classes_allowed(counts: np.ndarray, model: GroupedModel, classes: np.ndarray) -> None:
    if (ruled_out := ~model.possible("class_prob") & (counts > 0)).any():
        raise InputError(
            "The class {labels} was given probability 0, but {@y} has it. A zero is structural: drop those rows, or "
            "state a small probability.",
            cause="structural zero",
            labels=listing(classes[ruled_out]),
        )


def check_structural_zeros(part: Part, statistics: Any, model: GroupedModel, encoding: Encoding) -> None:
    """Refuse data that a zero in a belief, prior or fixed value rules out."""
    if not part.family.is_table:
        return
    site, schema, is_counts = part.sites[0], encoding.schema, isinstance(part.family, Multinomial)
    if isinstance(part.family, Bernoulli):
        probs = model.fixed.get(site, model.pinned.get(site, np.nan))
        broken = np.stack([(probs == 1) & (statistics.mean < 1), (probs == 0) & (statistics.mean > 0)], -1)
        broken &= statistics.count[..., None] > 0
    else:
        broken = (~model.possible(site) & (statistics.counts > 0))[:, None]
    for k, i, code in np.argwhere(broken)[:1]:
        j = part.columns[code if is_counts else i]
        raise InputError(
            "Column {column!r} has {value} in class {label}, but a probability of 0 was stated for that. A zero is "
            "structural: correct the data, or state a small probability.",
            cause="structural zero",
            column=schema.names[j],
            value="a count above 0" if is_counts else repr(schema.levels_of(j)[code]),
            label=listing(np.asarray(encoding.classes)[[k]]),
        )


def check_mle_exists(part: Part, statistics: object, fixed: Sites, encoding: Encoding) -> None:
    family, moments = part.family, part.family.moments(statistics)
    faults = {"has no observed value": moments.count == 0}
    if family.sufficient and family.continuous and family.parameters[0] not in fixed and "rate" not in fixed:
        at_center = moments.mean == fixed.get("mean", moments.mean)
        faults["has no variance"] = ((moments.squares == 0) & at_center) | (moments.count <= getattr(family, "ddof", 0))
    for fault, cells in faults.items():
        for k, i in np.argwhere(cells[:, part.used])[:1]:
            facts = {
                "column": encoding.schema.names[part.modelled[i]],
                "label": listing(np.asarray(encoding.classes)[[k]]),
            }
            raise no_estimate(Message("column {column!r} {lack} in class {label}", None, lack=fault, **facts))
