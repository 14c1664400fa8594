"""A model of rows that fall into groups: an assignment, and a family for each part of the columns."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace
from pgm.core.tables import Matrix

from ..assignments.base import Assignment, Marks
from ..families.base import VARIANCE_FLOOR, Posterior
from ..families.categorical import allowed_cells
from ..families.multivariate import Scatter
from ..families.statistics import merge_all
from ..model import Model, pin
from ..noise import Noise
from .parts import Part


class Block(NamedTuple):
    """Rows as a kernel takes them. ``cells`` has an entry for each part, which is ``None`` if the part is idle.

    A part with pinned columns also has its cells with those among them, for its statistics.
    """

    cells: tuple[Any, ...]
    marks: Marks
    with_pinned: tuple[Any, ...] = ()


class Totals(NamedTuple):
    """What rows add up to once each has a group, or shares of the groups."""

    counts: Sites  # for each table of the assignment
    parts: tuple[Any, ...]  # each part's statistics, for the columns of its sites

    def merge(self, other: "Totals | None") -> "Totals":
        return merge_all(self, other)


class GroupedModel(Model):
    """The groups are classes, components or states.

    Attributes
    ----------
    constants : ndarray
        For each column of the table that is ignored, its one value. NaN elsewhere.
    variances : ndarray
        Each column's over all training rows, on its family's scale, or 1 if it is constant.
    """

    assignment: Assignment
    parts: tuple[Part, ...]
    constants: np.ndarray
    variances: np.ndarray

    @property
    def size(self) -> int:
        return self.assignment.size

    @property
    def active(self) -> list[Part]:
        return [part for part in self.parts if not part.is_idle]

    @property
    def is_sufficient(self) -> bool:
        return all(part.family.sufficient for part in self.parts)

    @property
    def is_additive(self) -> bool:
        """Whether blocks of rows reduce to ``Totals`` that merge."""
        return self.is_sufficient and not self.assignment.logit

    def bare(self, carefully: bool = False) -> "GroupedModel":
        """Its structure alone, so that a kernel which needs no priors serves them all."""
        assignment = self.assignment.carefully() if carefully else self.assignment
        return GroupedModel(assignment, self.parts, self.constants, self.variances)

    def block(self, X: Matrix, marks: Marks, for_sums: bool = False) -> Block:
        cells = tuple(None if part.is_idle else part.family.cells(part.wide(X)) for part in self.parts)
        marks = self.assignment.marked(marks, X)
        if not for_sums:
            return Block(cells, marks)
        return Block(cells, marks, tuple(p.family.cells(X[:, p.columns]) if p.has_pins else None for p in self.parts))

    def log_density(self, values: Sites, block: Block) -> Array:
        """Of what is observed in each row, shape (groups, rows)."""
        pairs = [(part, cells) for part, cells in zip(self.parts, block.cells, strict=True) if cells is not None]
        return self.added([part.family.log_density(part.in_use(values), cells) for part, cells in pairs], block)

    def added(self, densities: Sequence[Array], block: Block) -> Array:
        if not densities:
            return namespace(block.marks.weight).zeros((self.size, len(block.marks.weight)))
        return sum(densities[1:], densities[0])

    def allowed(self, site: str) -> np.ndarray:
        return allowed_cells(self.priors[site])

    def possible(self, site: str) -> np.ndarray:
        """The cells of a table that neither its prior nor a fixed value rules out."""
        return np.asarray(self.fixed[site]) > 0 if site in self.fixed else self.allowed(site)

    def posterior(self, part: Part, statistics: object) -> Posterior | None:
        """The part's conjugate one; ``None`` if it has none, or if all its sites are fixed."""
        fixed = part.own(self.fixed)
        return (
            None if len(fixed) == len(part.sites) else part.family.posterior(statistics, part.own(self.priors), fixed)
        )

    def whole(self, values: Sites) -> Sites:
        """With the fixed sites and pinned entries."""
        return {site: pin(value, self.pinned.get(site)) for site, value in values.items()} | self.fixed

    def score(self, values: Sites, summary: Totals) -> Sites:
        """The gradient in each site of the log likelihood of the rows behind the summary."""
        found = self.assignment.score(values, summary.counts)
        for part, statistics in self._free_parts(summary):
            found |= part.by_site(part.family.score(statistics, part.own(values)))
        return found

    def tidied(self, draws: Sites) -> Sites:
        """Draws of shape (sample, ...) in the form in which they are shown."""
        for part in self.parts:
            own = part.by_site(part.family.tidied(part.own(draws)))
            draws = draws | {site: value for site, value in own.items() if site not in self.fixed}
        return draws

    # The one M step, and the one move of a Gibbs sweep.

    def maximize(
        self, values: Sites, summary: Totals, by_mle: bool, floored: bool = True, held: Sequence[str] = ()
    ) -> Sites:
        """Under MLE, variances may be ``floored``. The parts of the ``held`` sites keep their values."""
        found = self.assignment.maximize(values, summary.counts, self.imagined(by_mle), {} if by_mle else self.priors)
        with np.errstate(all="ignore"):
            for part, statistics in self._free_parts(summary, held):
                family, stated = part.family, (statistics, *self._stated(part, values))
                try:
                    if by_mle:
                        found |= _stepped(part, family.maximize(*stated, self.floor(part) if floored else None))
                    else:
                        found |= _stepped(part, family.update(*stated, operator.methodcaller("mode")))
                except np.linalg.LinAlgError:
                    found |= {site: values[site] * np.nan for site in part.sites}
        return self.whole(values | found)

    def move(self, values: Sites, summary: Totals, noise: Noise) -> Sites:
        found = self.assignment.move(values, summary.counts, self.imagined(by_mle=False), self.priors, noise)
        for part, statistics in self._free_parts(summary):
            step = operator.methodcaller("move", part.own(values), noise)
            found |= _stepped(part, part.family.update(statistics, *self._stated(part, values), step))
        return {site: value for site, value in self.whole(found).items() if site not in self.fixed}

    def without_update(self, values: Sites, by_mle: bool) -> list[str]:
        """The free sites for which EM has no step. ``values`` only give the shapes."""
        tables = () if by_mle else self.assignment.tables
        sites = [site for site in tables if not isinstance(self.priors[site], dist.Dirichlet | MaskedDirichlet)]
        if (logit := self.assignment.logit) and not (by_mle or logit.can_update(self.priors[logit.site])):
            sites.append(logit.site)
        for part in self.parts:
            is_free = set(part.sites) - self.fixed.keys()
            if is_free and not part.family.can_update(*self._stated(part, values), self.no_rows(part), by_mle):
                sites += part.sites
        return [site for site in sites if site not in self.fixed]

    def no_rows(self, part: Part) -> Any:
        """The part's statistics before any row."""
        family, width = part.family, len(part.site_columns)
        if family.joint:
            return Scatter.of(np.empty((0, width)), np.empty(0), np.empty(0), self.size)
        return family.collect(lambda rows: np.zeros((1, width)) * np.nan, np.zeros(1, int), np.zeros(1), self.size)

    def floor(self, part: Part) -> np.ndarray:
        return VARIANCE_FLOOR * self.variances[part.site_columns]

    def renamed(self, draws: Sites, order: np.ndarray) -> Sites:
        """Draws of shape (sample, ...) with group ``order[sample, k]`` renamed ``k``."""
        shared = {site for p in self.parts for site in p.by_site(dict.fromkeys(p.family.shared + p.family.common))}
        tables = {site: draws[site] for site in draws.keys() & {"initial", *self.assignment.sites}}
        moved = {
            site: value if site in shared else value[np.arange(len(order))[:, None], order]
            for site, value in draws.items()
            if site not in tables
        }
        moved |= self.assignment.renamed(tables, order)
        return {site: moved[site] for site in draws}

    def reordered(self, summary: Totals, order: np.ndarray) -> Totals:
        """With group ``order[k]`` renamed ``k``."""
        counts = self.assignment.renamed({site: own[None] for site, own in summary.counts.items()}, order[None])
        return Totals(
            {site: own[0] for site, own in counts.items()}, tuple(own.reordered(order) for own in summary.parts)
        )

    def imagined(self, by_mle: bool) -> Sites:
        """The pseudo-counts of the assignment's free tables, and which of its coefficients are free."""
        free = [site for site in self.assignment.tables if site not in self.fixed]
        found = {site: np.zeros(()) if by_mle else self.priors[site].concentration for site in free}
        if (logit := self.assignment.logit) and logit.site not in self.fixed:
            pinned = self.pinned.get(logit.site, np.full((), np.nan))
            found[logit.site] = namespace(pinned).isnan(pinned)
        return found

    def _free_parts(self, summary: Totals, held: Sequence[str] = ()) -> list[tuple[Part, Any]]:
        pairs = zip(self.parts, summary.parts, strict=True)
        return [(part, own) for part, own in pairs if set(part.sites).difference(self.fixed, held)]

    def _stated(self, part: Part, values: Sites) -> tuple[Priors, Sites, Sites]:
        return part.own(self.priors), part.own(self.fixed), part.own(values)


def _stepped(part: Part, found: Sites | None) -> Sites:
    assert found is not None, f"{part.sites} have no update, and belong to the generic solvers"
    return part.by_site(found)
