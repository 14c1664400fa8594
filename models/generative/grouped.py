"""The definition that the four grouped models share: their axes, their simulated data and their predictive rows."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import ClassVar, Self

import jax
import numpy as np

from pgm.core.errors import warn_ignored
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.settings import PointMethod
from pgm.core.tables import Matrix, dense
from pgm.core.targets import UNLABELLED
from pgm.inference import (
    Categorical,
    Data,
    DirichletTable,
    Fitted,
    GroupedModel,
    Marks,
    Multinomial,
    Part,
    Population,
    Result,
    block_rows,
    join_blocks,
    map_rows,
    ratio,
)

from ..shared.definition import Axes, Definition, Problem
from ..shared.design import unique_names
from ..shared.fitted import Fit, Posed

_CHECKED_TERMS = 50  # the most frequent multinomial columns, which predictive checks show
_BLOCK_VALUES = 200_000


class Grouped(GroupedModel, Definition):
    """``weak`` holds the default priors without beliefs, which only a fit reads."""

    weak: Priors = dataclasses.field(default_factory=dict)

    noun: ClassVar[str]  # what a group is called, in messages and as an axis
    reserved: ClassVar[tuple[str, ...]] = (
        "feature",
        "symbol",
        "initial",
        "term",
        "tied",
        "covariate",
    )  # for no observed variable

    def marks(self, data: Data) -> Marks:
        has_labels = data.y is not None and (data.y != UNLABELLED).any()
        return Marks(data.weight, data.y if has_labels else None)

    @property
    def has_linear_scores(self) -> bool:
        return self.is_additive

    def inputs(self, data: Data) -> Data:
        return Data(self.block(data.X, self.marks(data)), None, data.weight)

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        result = super().fit(problem, rng)
        shown = self.tidied(result.flat())
        result = result.replace(draws={site: shown[site].reshape(own.shape) for site, own in result.draws.items()})
        if isinstance(problem.settings, PointMethod):
            return result
        draws = {site: value for site, value in result.flat().items() if site not in self.fixed}
        doubts = (part.family.doubts(part.own(draws), part.own(self.priors)) for part in self.active)
        return result.saying([words for own in doubts for words in own])

    def warn_of_ignored(self, problem: Problem[Self]) -> None:
        modelled = {j for part in self.parts for j in part.modelled.tolist()}.union(problem.encoding.given)
        warn_ignored([name for j, name in enumerate(problem.encoding.schema.names) if j not in modelled])

    def population(self, posed: Posed[Self], draws: Sites) -> Population:
        """New rows, as a mixture with a component for each draw and group."""
        fitted = [self.fitted(posed, part, draws) for part in self.active]
        weights, logit = draws[self.assignment.tables[0]], self.assignment.logit
        membership = (lambda X: logit.log_probs(draws, logit.read(X))) if logit else None
        return Population(fitted, weights, len(weights), self.constants, True, membership)

    def predictive(self, fit: Fit[Self]) -> Population:
        return self.population(fit, fit.result.flat())

    def fitted(self, posed: Posed[Self], part: Part, draws: Sites) -> Fitted:
        fitted = Fitted.of(part, draws, self.size)
        if not isinstance(part.family, Multinomial):
            return fitted
        counts = posed.statistics.terms
        totals = ratio(counts.counts.sum(1), counts.rows)
        return fitted._replace(total=np.resize(totals[: max(len(totals) - 1, 1)], self.size))

    def axes(self, fit: Fit[Self]) -> Axes:
        schema, noun, classes = fit.encoding.schema, self.noun, fit.encoding.classes
        labels = np.arange(self.size) if classes is None else classes
        levels: dict[str, Sequence[Hashable]] = {}
        dims = (noun, f"next_{noun}")
        axes = Axes({site: dims[: own.ndim - 2] for site, own in fit.result.draws.items()}, {}, levels)
        axes.coords.update(dict.fromkeys(dims, labels))
        if (logit := self.assignment.logit) and (design := fit.encoding.covariates):
            axes.dims[logit.site], axes.coords["covariate"] = (*axes.dims[logit.table], "covariate"), design.names
        for part in self.parts:
            names, family = [schema.names[j] for j in part.site_columns], part.family
            dim = f"{family.name}_feature" if part.sites[0].startswith(f"{family.name}_") else "feature"
            if type(family.plain) is Categorical:
                dim = "symbol" if part.sites[-1] == family.parameters[-1] else f"level_{names[0]}"
                names = list(schema.levels[part.columns[0]])[bool(part.terms) :]  # log odds are against the first
            terms = "term" if axes.coords.get("term", part.terms) == part.terms else f"{dim}_term"
            axes.coords.update({terms: part.terms} if part.terms else {})
            axes.coords.update({"tied": ["all"]} if family.common else {})
            axes.coords.update(dict.fromkeys((dim, "other_feature")[: 1 + family.joint], names))
            for name, site in zip(family.parameters, part.sites, strict=True):
                last = terms if name == "coef" else "other_feature" if family.joint else f"{site}_entry"
                own = ("tied" if name in family.common else noun, dim, last)[name in family.shared :]
                axes.dims[site] = own[: fit.result.draws[site].ndim - 2]
        for part, frequent, variables in self._variables(fit):
            if isinstance(part.family, Multinomial):
                axes.dims[variables[0]] = ("row", "frequent_feature")
                axes.coords["frequent_feature"] = [schema.names[j] for j in part.modelled[frequent]]
            elif part.family.plain.is_table:
                levels.update(zip(variables, map(schema.levels_of, part.modelled), strict=True))
        return axes

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        observed: Sites = {}
        for part, terms, names in self._variables(fit):
            x = part.read(data.X)
            columns = [np.nan_to_num(dense(x[:, terms]))] if isinstance(part.family, Multinomial) else dense(x).T
            observed.update(zip(names, columns, strict=True))
        return observed

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        """The program's, in a tenth of the time. A row without a label has its group summed out."""
        population = self.population(posed, draws)

        def joint(X: Matrix, labels: np.ndarray) -> jax.Array:
            return _log_labelled(population.log_joint(X), labels)

        labels = np.full(len(data.weight), UNLABELLED) if data.y is None else data.y
        return map_rows(joint, data.X, labels, size=block_rows(population.row_cost)).T

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        marks = self.assignment.marked(self.marks(data), data.X)
        return self.emitted(posed, data, draws, self.assignment.simulate(draws, marks, rng), rng)

    def emitted(
        self, posed: Posed[Self], data: Data, draws: Sites, labels: np.ndarray, rng: np.random.Generator
    ) -> Sites:
        """The observed variables for groups of shape (draws, rows), on the host: a program is slow to compile."""
        found: Sites = {}
        for part, terms, names in self._variables(posed):
            seed, width = int(rng.integers(2**63)), min(draws[part.sites[-1]].shape[-1], 1000)

            @np.errstate(all="ignore")  # a very weak prior can give infinity
            def of_draws(some: slice, part: Part = part, terms: np.ndarray = terms, seed: int = seed) -> np.ndarray:
                fitted = Fitted.of(part, {site: draws[site][some] for site in part.sites}, self.size)
                return fitted.replicate(data.X, labels[some], np.random.default_rng([seed, some.start]), terms)

            x = join_blocks(of_draws, len(labels), max(1, _BLOCK_VALUES // (labels.shape[1] * width)))
            found.update(zip(names, [x] if isinstance(part.family, Multinomial) else np.moveaxis(x, 2, 0), strict=True))
        return found

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        """A conjugate prior is the posterior of no rows, whose draws need no compiling."""
        tables = [site for site in self.assignment.tables if site not in self.fixed]
        parts = [part for part in self.parts if set(part.sites) - self.fixed.keys()]
        priors = [DirichletTable.given(np.zeros(()), self.priors[site]) for site in tables]
        posteriors = [*priors, *(self.posterior(part, self.no_rows(part)) for part in parts)]
        if self.assignment.logit or not all(posteriors):
            return super().draw_prior(posed, data, n, rng)
        with np.errstate(all="ignore"):
            drawn = [own.draw(rng, (1, n)) for own in posteriors if own]
        draws = {site: own["probs"] for site, own in zip(tables, drawn, strict=False)}
        for part, own in zip(parts, drawn[len(tables) :], strict=True):
            draws |= part.by_site(own)
        draws |= {site: np.broadcast_to(value, (1, n, *value.shape)) for site, value in self.fixed.items()}
        return Result.of("prior", draws).completed(self).flat()

    def _variables(self, posed: Posed[Self]) -> list[tuple[Part, np.ndarray, tuple[str, ...]]]:
        """The observed variables of each part in use: one a column, or one for a multinomial's frequent terms."""
        taken, found = {"y", "row", "chain", "draw", self.likelihood_name, *self.reserved, *self.priors}, []
        for part in self.active:
            names, terms = [str(posed.encoding.schema.names[j]) for j in part.modelled], np.empty(0, int)
            if isinstance(part.family, Multinomial):
                counts = posed.statistics.terms.counts[: self.size].sum(0)[part.used]
                names, terms = ["counts"], np.argsort(-counts, kind="stable")[:_CHECKED_TERMS]
            found.append((part, terms, tuple(map(str, unique_names(names, taken)))))
            taken.update(found[-1][2])
        return found


@jax.jit
def _log_labelled(scores: jax.Array, labels: jax.Array) -> jax.Array:
    """Each draw is a component of the population, whose weight is taken out again."""
    labels = labels[:, None, None]
    possible = (labels == np.arange(scores.shape[2])) | (labels == UNLABELLED)
    return jax.nn.logsumexp(scores, 2, where=possible) + np.log(scores.shape[1])
