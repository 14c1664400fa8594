"""From statistics and beliefs to the priors of naive Bayes."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.arguments import position
from pgm.core.beliefs import Between, Claims, Prevalence, groups_meant, pseudo_counts
from pgm.core.distributions import BetaWithZeros
from pgm.core.errors import InputError, listing, too_large
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import MLE
from pgm.inference import Bernoulli, Multinomial, Part

from ..base import Encoding
from ..problem import Stated


def part_priors(
    part: Part, statistics: Any, encoding: Encoding, stated: Stated, claims: Claims
) -> tuple[Part, Priors, Sites]:
    """The part with its ignored columns marked, its default priors under the beliefs, and its pinned values."""
    assert encoding.classes is not None
    family, n_classes = part.family, len(encoding.classes)
    with np.errstate(over="ignore", invalid="ignore"):
        overall = statistics.pooled()
    moments = family.moments(overall)
    if not np.isfinite(moments.squares).all():
        huge = [encoding.schema.names[j] for j in part.columns[~np.isfinite(moments.squares[0])]]
        raise too_large(f"column {listing(huge)}")
    constant = moments.squares[0] == 0
    hyperparameters = family.default_hyperparameters(statistics.first(n_classes), overall)
    believed = _apply_beliefs(part, hyperparameters, constant, encoding, stated, claims)

    pinned: Sites = {}
    if isinstance(family, Bernoulli) and has_structural_zero(prior := stated.priors.get(part.sites[0])):
        hyperparameters["concentration"] = _beta_counts(prior, part.sites[0], statistics.first(n_classes).count.shape)
    if isinstance(family, Bernoulli) and not (allowed := hyperparameters["concentration"] > 0).all():
        pinned["probs"] = np.where(allowed.all(-1), np.nan, allowed[..., 1])
        hyperparameters["concentration"][~allowed] = 1
    # Pseudo-counts give a constant discrete column a meaning, and so does a prior or value of the user's.
    has_meaning = part.sites[0] in stated.fixed or part.sites[0] in stated.priors
    has_meaning |= family.parameters == ("probs",) and not isinstance(stated.settings, MLE)
    ignored = constant & ~believed & (not has_meaning)
    if ignored.any():
        values: Any = family.mle(overall, {})
        if isinstance(family, Multinomial):
            constants = np.zeros(len(ignored))
        else:
            constants = np.where(moments.count > 0, family.best_guess(family.expected(values), ignored[None]), np.nan)[
                0
            ]
            pinned = {name: np.where(ignored, value, np.nan).repeat(n_classes, 0) for name, value in values.items()}
        part = part.replace(ignored=tuple(np.flatnonzero(ignored).tolist()), constants=constants[ignored])
    pinned = {site: value for site, value in part.by_site(pinned).items() if site not in stated.fixed}
    return part, part.by_site(family.priors(hyperparameters)), pinned


def has_structural_zero(prior: Any) -> bool:
    """Whether it is a Beta that rules out one of the two values somewhere, as ``priors_`` may."""
    if not isinstance(prior, dist.Beta):
        return False
    zeros, ones = np.asarray(prior.concentration0) == 0, np.asarray(prior.concentration1) == 0
    return bool((zeros | ones).any() and not (zeros & ones).any())


def with_structural_zeros(prior: Any, pinned: np.ndarray) -> BetaWithZeros:
    """The prior as it was stated. Solvers get a 1 in the place of each 0, and a pinned value."""
    ones, zeros = np.asarray(prior.concentration1), np.asarray(prior.concentration0)
    return BetaWithZeros(ones * (pinned != 0), zeros * (pinned != 1))


def check_beliefs_were_used(stated: Stated, parts: list[Part], encoding: Encoding) -> None:
    """A categorical column without any level has no part to take a belief."""
    for belief in stated.beliefs:
        j = None if isinstance(belief, Prevalence) else position(belief.column, encoding.schema.names, "column")
        if j is not None and not any(j in part.columns for part in parts):
            raise InputError(f"{belief}: the column has no levels. Declare them with a pandas category.")


def _beta_counts(prior: Any, site: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.stack([np.broadcast_to(own, shape) for own in (prior.concentration0, prior.concentration1)], -1) * 1.0
    except ValueError:
        raise InputError(f"priors[{site!r}] has shape {prior.shape()}, which does not broadcast to {shape}.") from None


def _apply_beliefs(
    part: Part, hyperparameters: Sites, constant: np.ndarray, encoding: Encoding, stated: Stated, claims: Claims
) -> np.ndarray:
    """Write the beliefs about this part's columns into its hyperparameters, and say which columns have one."""
    assert encoding.classes is not None
    family, schema = part.family, encoding.schema
    believed = np.zeros(len(part.columns), bool)
    for belief in stated.beliefs:
        if isinstance(belief, Prevalence) or (j := position(belief.column, schema.names, "column")) not in part.columns:
            continue
        i, classes = int(np.searchsorted(part.columns, j)), groups_meant(belief, encoding.classes)
        accepted: Any = family.belief
        if not isinstance(belief, accepted):
            raise InputError(
                f"{belief} does not apply to the {family.name} column {belief.column!r}, which takes "
                f"{family.belief.__name__}."
            )
        for site in part.sites:
            for k in classes:
                claims.add(belief, site, (k, 0 if isinstance(family, Multinomial) else i))
        if isinstance(belief, Between):
            for name, value in family.believed(belief).items():
                if constant[i] and not believed[i]:  # the data give the other classes no scale, so this does
                    hyperparameters[name][:, i] = family.believed(belief.replace(strength=2))[name]
                hyperparameters[name][classes, i] = value
        elif isinstance(family, Multinomial):
            hyperparameters["concentration"][classes] = pseudo_counts(belief, [schema.names[j] for j in part.columns])
        else:
            cells = (classes, i) if isinstance(family, Bernoulli) else classes
            hyperparameters["concentration"][cells] = pseudo_counts(belief, schema.levels_of(j))
        believed[i] = True
    return believed
