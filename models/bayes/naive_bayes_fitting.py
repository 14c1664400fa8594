"""How naive Bayes is fitted: its parts, its statistics, and its fast paths."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from pgm.core.errors import InputError
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MCMC, MLE, settings_for
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED, learn_classes, require_target
from pgm.inference import (
    Bernoulli,
    Categorical,
    Data,
    Family,
    Gamma,
    Gaussian,
    Lognormal,
    Multinomial,
    Part,
    Poisson,
    Result,
    judge_chains,
    log_base,
    log_conjugate_prior,
    take,
)

from ..base import Encoding
from ..problem import Problem
from ..streams.digest import Digest, Expect, Expecter
from ..streams.joining import Places, training_columns, with_believed_levels
from ..streams.streaming import Streaming
from .classes import check_classes_allowed
from .naive_bayes_checks import check_mle_exists, check_one_spelling, check_structural_zeros, warn_of_ignored
from .naive_bayes_posterior import by_class, closed_form, default_values, for_mle
from .naive_bayes_statistics import ClassStatistics
from .naive_bayes_unlabelled import em_starts, expectation, gibbs, is_conjugate

FAMILIES: dict[str, Any] = {
    family.name: family for family in (Gaussian, Bernoulli, Categorical, Poisson, Gamma, Lognormal, Multinomial)
}


class NaiveBayesFitting(Streaming):
    """A subclass provides ``_families``."""

    def _families(self, table: Table, known: dict[Hashable, str]) -> tuple[Schema, np.ndarray]:
        """The schema, and the name of each column's family. Earlier rows have settled the ``known`` domains."""
        raise NotImplementedError

    def _family(self, name: str) -> Family:
        return FAMILIES[name]()

    def _chunk_encoding(self, table: Table, y: Any, past: Digest | None) -> Encoding:
        classes, known = learn_classes(require_target(y, type(self).__name__), least=0), {}
        if past is not None:  # a batch may hold as plain numbers what an earlier one held as booleans or categories
            schema = past.encoding.schema
            table = training_columns(table, schema, type(self).__name__)
            known = {schema.names[j]: schema.domains[j] for j in schema.dtypes}
        schema, families = self._families(table, known)
        return Encoding(schema, classes, families=families)

    def _collect(self, encoding: Encoding, data: Data) -> ClassStatistics:
        assert encoding.classes is not None
        return ClassStatistics.of(self._parts(encoding), data, len(encoding.classes))

    def _is_incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        return data.y == UNLABELLED

    def _merged(self, earlier: Digest, later: Digest) -> Digest:
        check_one_spelling(earlier.encoding.schema, later.encoding.schema)
        return super()._merged(earlier, later)

    def _widened(self, statistics: Any, old: Encoding, new: Encoding) -> ClassStatistics:
        assert new.classes is not None
        return statistics.widened(self._parts(old), self._parts(new), Places.of(old, new), len(new.classes))

    def _undecided(self, digest: Digest) -> np.ndarray:
        schema = digest.encoding.schema
        undecided = np.ones(len(schema.names), bool)
        for part, own in zip(self._parts(digest.encoding), digest.statistics.parts, strict=True):
            undecided[part.columns] = ~part.family.moments(own).count.any(0)
        undecided[[*schema.dtypes, *(j for j, levels in schema.levels.items() if levels)]] = False
        return undecided

    def _announced(self, digest: Digest, classes: Any) -> Encoding:
        beliefs = self._stated(settings_for(self.method)).beliefs
        return with_believed_levels(super()._announced(digest, classes), beliefs, self._undecided(digest))

    def _parts(self, encoding: Encoding) -> list[Part]:
        parts = []
        for name in FAMILIES:
            columns = np.flatnonzero(encoding.families == name)
            if name == "categorical":
                sizes = {j: len(encoding.schema.levels[j]) for j in columns.tolist()}
                parts += [
                    Part(Categorical(size), np.array([j]), (f"probs_{encoding.schema.names[j]}",), (), np.empty(0))
                    for j, size in sizes.items()
                    if size
                ]
            elif len(columns):
                family = Multinomial(len(columns)) if name == "multinomial" else self._family(name)
                parts.append(Part(family, columns, tuple(map(family.site, family.parameters)), (), np.empty(0)))
        return parts

    def _check(self, problem: Problem) -> None:
        model: Any = problem.model
        (_, labels), *columns = by_class(problem)
        check_classes_allowed(labels.counts, model, problem.encoding.classes)
        for part, statistics in columns:
            check_structural_zeros(part, statistics, model, problem.encoding)
        self._check_mle_exists(problem)
        warn_of_ignored(model.parts, problem.encoding)

    def _check_mle_exists(self, problem: Problem) -> None:
        fixed = problem.model.fixed
        for part, statistics in by_class(problem, for_mle(problem))[1:] if isinstance(problem.settings, MLE) else ():
            if len(part.own(fixed)) < len(part.sites):
                check_mle_exists(part, statistics, part.own(fixed), problem.encoding)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        fast = self._semi_supervised if problem.statistics.has_unlabelled else self._supervised
        if problem.may_use_fast_path and (result := fast(problem, rng)):
            return result
        if (gaps := problem.statistics.gaps) is not None:
            problem = problem._replace(statistics=problem.statistics.replace(gaps=gaps.padded()))
        return super()._solve(problem, rng)

    def _supervised(self, problem: Problem, rng: np.random.Generator) -> Result | None:
        settings, model = problem.settings, problem.model
        if not isinstance(settings, MCMC):
            return Result.point("closed-form", values) if (values := self._estimate(problem)) else None
        draws = closed_form(problem, lambda posterior: posterior.draw(rng, (settings.num_chains, settings.num_samples)))
        return judge_chains(Result.of("exact", draws).completed(model), model, exact=True) if draws else None

    def _semi_supervised(self, problem: Problem, rng: np.random.Generator) -> Result | None:
        model: Any = problem.model
        data, by_gibbs = problem.data, isinstance(problem.settings, MCMC)
        rows = take(data, unlabelled := data.y == UNLABELLED)
        if not self._can_complete(problem) or (by_gibbs and (rows.weight % 1).any()):
            return None
        ascent = self._climb(problem, None, expectation(problem, rows), rng)
        if by_gibbs:
            return gibbs(problem, rows, ascent.values, rng)
        # Statistics give the labelled rows' likelihood only up to a constant.
        constant = log_base(model.parts, data.X[~unlabelled], data.weight[~unlabelled])
        return ascent._replace(trace=ascent.trace + constant).result()

    def _estimate(self, problem: Problem) -> Sites | None:
        if isinstance(problem.settings, MLE):
            return closed_form(problem, None, for_mle(problem))
        return closed_form(problem, lambda posterior: posterior.mode())

    def _can_complete(self, problem: Problem) -> bool:
        return not problem.statistics.has_partial_counts and is_conjugate(problem)

    def _checked_expecter(self, problem: Problem, digest: Digest, expecter: Expecter | None) -> Expect:
        if problem.statistics.has_partial_counts:
            raise InputError(
                "Rows without a label are summarised by EM, which has no closed-form step once a row has a gap in a "
                "multinomial column. Fill the gaps, drop the unlabelled rows, or use fit on a table that is in memory."
            )
        return super()._checked_expecter(problem, digest, expecter)

    def _expect(self, problem: Problem, data: Data, once: bool) -> Expect:
        return expectation(problem, data)

    def _completed(self, problem: Problem, expected: Any, values: Sites | None) -> ClassStatistics:
        return problem.statistics.completed(expected)

    def _log_prior(self, problem: Problem, values: Sites) -> float:
        return log_conjugate_prior(problem.model, values)

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        problem = problem._replace(statistics=problem.statistics.completed(expected))
        self._check_mle_exists(problem)  # or a class could close in on its few labelled values without bound
        return em_starts(problem, rng)

    def _start(self, problem: Problem) -> Sites:
        return default_values(problem)
