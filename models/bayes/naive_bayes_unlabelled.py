"""Naive Bayes on rows without a label: the steps that EM and Gibbs sampling take."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from pgm.core.records import Sites
from pgm.core.settings import MCMC, MLE
from pgm.inference import Counts, Data, Result, UnlabelledRows, judge_chains, normalized, pin, sample_semi_supervised

from ..problem import Problem
from ..streams.digest import Expect, Expectation
from .naive_bayes_posterior import by_class, default_values, posterior_of
from .naive_bayes_statistics import ClassStatistics


def is_conjugate(problem: Problem) -> bool:
    """Whether every part has an update in closed form, given the classes."""
    model = problem.model
    free = [(part, own) for part, own in by_class(problem) if len(part.own(model.fixed)) < len(part.sites)]
    if isinstance(problem.settings, MLE):
        return all(part.family.mle(own, part.own(model.fixed)) for part, own in free)
    return all(posterior_of(part, own, model) for part, own in free)


def expectation(problem: Problem, data: Data) -> Expect:
    n_classes = np.size(problem.encoding.classes)  # type: ignore[arg-type]
    rows = UnlabelledRows(problem.model.parts, data.X, data.weight, n_classes)  # type: ignore[attr-defined]

    def expect(values: Sites) -> Expectation:
        shared = rows.share({site: value[None] for site, value in values.items()})
        log_likelihood, counts, parts = jax.tree.map(lambda array: array[0], shared)
        parts = tuple(own.regrouped(np.arange(n_classes), n_classes + 1) for own in parts)
        return Expectation(float(log_likelihood), ClassStatistics(Counts(np.append(counts, 0)[None]), parts))

    return expect


def em_starts(problem: Problem, rng: np.random.Generator) -> Iterator[Sites]:
    """What the labelled rows say under the default priors, which rule nothing out: its mode, and then draws."""
    settings: Any = problem.settings
    counts, absent = problem.statistics.classes.counts[0, :-1], {}
    if isinstance(settings, MLE):  # a class without rows is to get none
        absent["class_prob"] = normalized(counts)
    yield default_values(problem) | absent | problem.init
    for _ in range(1, settings.n_init or 1):
        yield default_values(problem, lambda posterior: posterior.draw(rng, ())) | absent


def gibbs(problem: Problem, data: Data, mode: Sites, rng: np.random.Generator) -> Result:
    """Draw the classes of these rows given the parameters, and then the reverse. The chains start at the mode."""
    model: Any = problem.model
    settings, labelled = problem.settings, by_class(problem)
    assert isinstance(settings, MCMC)
    rows = UnlabelledRows(model.parts, data.X, data.weight, settings.num_chains * len(mode["class_prob"]))
    free = [site for site in model.priors if site not in model.fixed]

    def sweep(values: Sites) -> Sites:
        shared, drawn = rows.share(values, rng), dict[str, Any]()
        for (part, known), guessed in zip(labelled, (Counts(shared.counts), *shared.parts), strict=True):
            if posterior := posterior_of(part, known.merge(guessed), model):
                drawn |= part.by_site(posterior.move(rng, part.own(values)))
        return values | {site: pin(drawn[site], model.pinned.get(site)) for site in free}

    start = {site: np.broadcast_to(value, (settings.num_chains, *value.shape)) for site, value in mode.items()}
    return judge_chains(sample_semi_supervised(sweep, start, free, settings).completed(model), model)
