"""The posterior of naive Bayes, part by part: closed forms, and the predictive distribution they give."""

from typing import Any

import jax
import numpy as np

from pgm.core.distributions import Conditional
from pgm.core.priors import unwrap
from pgm.core.records import Sites
from pgm.inference import Block, Categorical, Counts, Model, Multinomial, Part, Population, ratio

from ..problem import Fit, Problem
from .classes import absent_classes


def by_class(fit: Any, statistics: Any = None) -> list[tuple[Part, Any]]:
    """Each part with the statistics of its labelled rows. The labels come first, as a part of their own."""
    statistics, n_classes = statistics or fit.statistics, len(fit.encoding.classes)
    labels = Part(Categorical(n_classes), np.empty(0, int), ("class_prob",), (), np.empty(0))
    columns = [(part, own.first(n_classes)) for part, own in zip(fit.model.parts, statistics.parts, strict=True)]
    return [(labels, Counts(statistics.classes.counts[0, :-1])), *columns]


def posterior_of(part: Part, statistics: Any, model: Model) -> Any:
    """The part's conjugate posterior; ``None`` if it has none, or if all its sites are fixed."""
    fixed = part.own(model.fixed)
    return None if len(fixed) == len(part.sites) else part.family.posterior(statistics, part.own(model.priors), fixed)


def closed_form(fit: Any, from_posterior: Any, statistics: Any = None) -> Sites | None:
    """Every free site from its conjugate posterior, or by MLE if that function is ``None``."""
    model = fit.model
    parts = [(part, own) for part, own in by_class(fit, statistics) if len(part.own(model.fixed)) < len(part.sites)]
    found = [
        posterior_of(p, own, model) if from_posterior else p.family.mle(own, p.own(model.fixed)) for p, own in parts
    ]
    if not all(found):
        return None
    values: list[Any] = [from_posterior(posterior) for posterior in found] if from_posterior else found
    return {
        site: value for (part, _), own in zip(parts, values, strict=True) for site, value in part.by_site(own).items()
    }


def for_mle(problem: Problem) -> Any:
    """The statistics, in which a class of probability 0, whose parameters are arbitrary, has those of all classes."""
    statistics = problem.statistics
    absent = np.append(absent_classes(statistics.classes.counts[0, :-1], problem.model), False)
    return statistics.replace(parts=tuple(own.standing_in(absent) for own in statistics.parts))


def default_values(problem: Problem, pick: Any = lambda posterior: posterior.mode()) -> Sites:
    """From the posterior under default priors, which puts every site on the data's scale."""
    statistics = jax.tree.map(np.asarray, problem.statistics)
    values = {"class_prob": (counts := statistics.classes.counts[0, :-1] + 1) / counts.sum()}
    for (part, own), whole in zip(by_class(problem)[1:], statistics.parts, strict=True):
        own = own.replace(partial_rows=0 * own.rows) if isinstance(part.family, Multinomial) else own
        priors = part.family.priors(part.family.default_hyperparameters(own, whole.pooled()))
        values |= part.by_site(pick(part.family.posterior(own, priors, {})))
    return values


def is_coupled(fit: Fit) -> bool:
    """Whether the posterior ties one column's parameters to another's."""
    if not fit.is_posterior:
        return False
    for part, statistics in by_class(fit)[1:]:
        for site in part.sites:
            prior = unwrap(fit.model.priors[site])
            if (isinstance(prior, Conditional) and prior.parent not in part.sites) or (
                prior.event_dim > isinstance(part.family, Categorical) and not hasattr(prior, "concentration")
            ):
                return True
        if isinstance(part.family, Multinomial) and not posterior_of(part, statistics, fit.model):
            return part.sites[0] not in fit.model.fixed or fit.statistics.has_unlabelled
    return fit.statistics.has_unlabelled


def population_of(fit: Any, draws: Sites, by_draw: bool) -> Population:
    model, blocks = fit.model, []
    conjugate = not by_draw and fit.is_posterior and not fit.statistics.has_unlabelled
    blank_row = np.full(len(fit.encoding.schema.names), np.nan)
    labels, *columns = by_class(fit)
    for part, statistics in columns:
        blank_row[part.columns[list(part.ignored)]] = part.constants
        if not part.is_idle:
            posterior = posterior_of(part, statistics, model) if conjugate else None
            total = ratio(statistics.counts.sum(1), statistics.rows) if isinstance(part.family, Multinomial) else None
            blocks.append(Block(part, part.in_use(part.own(draws)), posterior, part.own(model.pinned), total))
    class_prob = draws["class_prob"]
    if not by_draw:
        exact = posterior_of(*labels, model) if conjugate else None
        class_prob = (exact.expected() if exact else class_prob.mean(0))[None]
    return Population(blocks, class_prob, len(draws["class_prob"]), blank_row, by_draw)
