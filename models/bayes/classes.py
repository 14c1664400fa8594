"""The class probabilities, which naive Bayes and the discriminant treat alike."""

from typing import Any

import numpy as np

from pgm.core.beliefs import Claims, Prevalence, pseudo_counts
from pgm.core.constrained import MaskedDirichlet, dirichlet
from pgm.core.errors import InputError, listing
from pgm.inference import Model

from ..problem import Stated

_ABSENT = 1e-100  # a class's share of the weight


def class_prior(stated: Stated, classes: np.ndarray, claims: Claims) -> Any:
    concentration = np.ones(len(classes))
    for belief in stated.beliefs:
        if isinstance(belief, Prevalence):
            claims.add(belief, "class_prob")
            concentration = pseudo_counts(belief, classes)
    if not concentration.all():
        raise InputError(f"Prevalence rules out the class {listing(classes[concentration == 0])}, but y has it.")
    return dirichlet(concentration)


def check_classes_allowed(counts: np.ndarray, model: Model, classes: Any) -> None:
    prior = model.priors["class_prob"]
    allowed = model.fixed.get("class_prob", prior.concentration if isinstance(prior, MaskedDirichlet) else 1)
    if (ruled_out := (np.asarray(allowed) == 0) & (counts > 0)).any():
        raise InputError(
            f"The class {listing(classes[ruled_out])} was given probability 0, but y has it. A zero is structural: "
            "drop those rows, or state a small probability."
        )


def absent_classes(counts: np.ndarray, model: Model) -> np.ndarray:
    """Those that a stream has not met yet, or has forgotten."""
    return (counts < _ABSENT * counts.sum()) & ("class_prob" not in model.fixed)
