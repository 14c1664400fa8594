"""From statistics and beliefs to the priors of a grouped model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgm.core.arguments import position
from pgm.core.beliefs import Between, Claims, Prevalence, Proportions, groups_meant, pseudo_counts
from pgm.core.constrained import dirichlet
from pgm.core.errors import InputError, listing, too_large
from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MLE
from pgm.inference import Assignment, Bernoulli, Data, Multinomial, Part, normalized

from ..shared.fitted import Stated
from .regressions import check_tied, with_regression
from .statistics import GroupStatistics

BERNOULLI = "bernoulli_probs"

Hyperparameters = dict[str, np.ndarray]


class Groups(NamedTuple):
    """The classes, components or states for which priors are to be made.

    With ``compact``, sites leave the ignored columns out. With ``by_margins``, a table of levels has one imagined row
    in all, spread like the column; otherwise it has one for each cell. The ``whole`` sites cover every column of their
    family, be it empty. All groups share the ``tied`` sites. Those and predictors need the rows, ``data``.
    """

    assignment: Assignment
    labels: np.ndarray
    noun: str
    schema: Schema
    stated: Stated
    claims: Claims
    compact: bool = True
    by_margins: bool = False
    whole: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()
    data: Data | None = None

    def weights_prior(self, if_ruled_out: str) -> Priors:
        """Of the probabilities of the groups. ``if_ruled_out`` is the template of that refusal."""
        (site,), concentration = self.assignment.tables, np.ones(len(self.labels))
        for belief in self.stated.beliefs:
            if isinstance(belief, Prevalence):
                self.claims.add(belief, site)
                if not (concentration := pseudo_counts(belief, self.labels)).all():
                    labels = listing(self.labels[concentration == 0])
                    raise InputError(if_ruled_out, cause="structural zero", belief=belief, labels=labels)
        return {site: dirichlet(concentration)}

    def model_arguments(self, parts: Sequence[Part], statistics: GroupStatistics, tables: Priors) -> dict[str, Any]:
        """Those of a ``Grouped`` model whose assignment has these default priors."""
        width = len(self.schema.names) if self.data is None else self.data.X.shape[1]
        constants, variances = np.full(width, np.nan), np.ones(width)
        stated, defaults, weak, pinned, marked = self.stated, dict(tables), dict(tables), Sites(), []
        with np.errstate(over="ignore", invalid="ignore"):
            pooled = [own.pooled() for own in statistics.parts]
        is_blank = not any(part.family.moments(own).squares.any() for part, own in zip(parts, pooled, strict=True))
        for part, collected, overall in zip(parts, statistics.parts, pooled, strict=True):
            moments, beliefs = part.family.moments(overall), self._beliefs_about(part)
            if not np.isfinite(moments.squares).all():
                huge = part.columns[~np.isfinite(moments.squares[0])]
                raise too_large(f"column {listing(self.schema.names[j] for j in huge)}")
            variances[part.columns], constant = moments.positive_variance[0], np.asarray(moments.squares[0] == 0)
            takes_constants = not part.family.continuous if self.compact else part.family.belief is None
            idle = np.asarray(moments.count[0] == 0) if takes_constants else constant
            part = self._with_ignored(part, idle & ~np.isin(part.columns, [j for _, j in beliefs]), is_blank)
            if part.ignored:
                constants[part.columns[list(part.ignored)]], pins = _at_constants(part, overall, len(self.labels))
                pinned |= {} if self.compact else pins
            if self.compact and part.is_idle:
                continue
            hyperparameters = self._weak(part, part.of_sites(collected), part.of_sites(overall))
            marked.append(part := with_regression(part, len(self.labels), self.tied, self.data, self.schema))
            believed = np.zeros((len(self.labels), len(part.site_columns)), bool)
            weak |= part.by_site(part.family.priors({k: own.copy() for k, own in hyperparameters.items()}, believed))
            for belief, j in beliefs:
                self._apply(belief, j, part, hyperparameters, believed, constant)
            if isinstance(part.family, Bernoulli):
                stated, pins = _with_zeros_pinned(hyperparameters, stated)
                pinned = pins | pinned
            defaults |= part.by_site(part.family.priors(hyperparameters, believed))
        self._check_beliefs_were_used(parts)
        check_tied(self.tied, marked)
        arguments, pinned = stated.settle(defaults), {s: v for s, v in pinned.items() if s not in stated.fixed}
        whole = {site: value for site, value in pinned.items() if not np.isnan(value).any()}
        return arguments | {
            "fixed": arguments["fixed"] | whole,
            "pinned": {site: value for site, value in pinned.items() if site not in whole},
            "assignment": self.assignment,
            "parts": tuple(marked),
            "constants": constants,
            "variances": variances,
            "weak": weak,
        }

    def _beliefs_about(self, part: Part) -> list[tuple[Between | Proportions, int]]:
        """Each with the position of its column in the table."""
        beliefs = [own for own in self.stated.beliefs if isinstance(own, Between | Proportions)]
        columns = [position(belief.column, self.schema.names, "column") for belief in beliefs]
        return [(belief, j) for belief, j in zip(beliefs, columns, strict=True) if j in part.columns]

    def _with_ignored(self, part: Part, idle: np.ndarray, is_blank: bool) -> Part:
        """A constant column says nothing, unless pseudo-counts or the user's own prior or value give it a meaning."""
        stated, family = self.stated, part.family
        spoken = {*stated.priors, *stated.fixed}.intersection(part.sites if self.compact else part.sites[:1])
        if self.compact:
            has_meaning = is_blank or family.is_table or part.sites[0] in self.whole
        else:
            has_meaning = family.is_table and not isinstance(stated.settings, MLE)
        ignored = () if spoken or has_meaning else tuple(np.flatnonzero(idle).tolist())
        return part.replace(ignored=ignored, compact=self.compact)

    def _weak(self, part: Part, collected: Any, overall: Any) -> Hyperparameters:
        family, size = part.family, len(self.labels)
        if len(family.moments(collected).count) > 1:
            return family.default_hyperparameters(collected.first(size), overall)
        own = family.hidden_hyperparameters(overall, size)
        if not (self.by_margins and family.is_table):
            return own
        counts = (
            np.stack([overall.count - overall.total, overall.total], -1)
            if isinstance(family, Bernoulli)
            else overall.counts
        )
        return {"concentration": own["concentration"] * normalized(counts + 1 / counts.shape[-1]) / size}

    def _apply(
        self,
        belief: Between | Proportions,
        j: int,
        part: Part,
        hyperparameters: Hyperparameters,
        believed: np.ndarray,
        constant: np.ndarray,
    ) -> None:
        """Write a belief about column ``j`` into the hyperparameters, and mark its cells as ``believed``."""
        family, i = part.family.plain, int(np.searchsorted(part.site_columns, j))
        meant = groups_meant(belief, self.labels, self.noun)
        if type(belief) is not family.belief:
            raise InputError(
                "{belief} does not apply to the {family} column {column!r}, which takes {takes}.",
                cause="wrong belief",
                belief=belief,
                family="gaussian" if family.name.endswith("_gaussian") else family.name,
                column=belief.column,
                takes=family.belief.__name__ if family.belief else "no beliefs: state its priors in the Family",
            )
        for site in part.by_site({name: None for name in part.family.parameters if name != "coef"}):
            for k in meant:
                self.claims.add(belief, site, (k, 0 if isinstance(family, Multinomial) else i))
        if isinstance(belief, Between):
            for name, value in family.believed(belief).items():
                if not self.compact and constant[i] and not believed[:, i].any():  # no other group has a scale
                    hyperparameters[name][:, i] = family.believed(belief.replace(strength=2))[name]
                hyperparameters[name][meant, i] = value
        elif isinstance(family, Multinomial):
            hyperparameters["concentration"][meant] = pseudo_counts(
                belief, [self.schema.names[j] for j in part.columns]
            )
        else:
            cells = (meant, i) if isinstance(family, Bernoulli) else meant
            hyperparameters["concentration"][cells] = pseudo_counts(belief, self.schema.levels_of(j))
        believed[meant, i] = True

    def _check_beliefs_were_used(self, parts: Sequence[Part]) -> None:
        """A categorical column without any level has no part to take a belief."""
        used = [belief for part in parts for belief, _ in self._beliefs_about(part)]
        for belief in self.stated.beliefs:
            if isinstance(belief, Between | Proportions) and belief not in used:
                raise InputError(
                    "{belief}: the column has no levels. Declare them with a pandas category.",
                    cause="no levels",
                    belief=belief,
                    column=self.schema.names[position(belief.column, self.schema.names, "column")],
                )


def _at_constants(part: Part, overall: Any, size: int) -> tuple[np.ndarray, Sites]:
    """The one value of each ignored column, and the parameters that stand for it, which are NaN for the others."""
    family, ignored = part.family, ~part.is_used
    if isinstance(family, Multinomial):
        return np.zeros(len(part.ignored)), {}
    if not family.sufficient and part.compact:
        return np.where(overall.count > 0, overall.mean, np.nan)[0, ignored], {}
    values = family.at_constant(overall)
    constants = np.where(
        family.moments(overall).count > 0, family.best_guess(family.expected(values), ignored[None]), np.nan
    )
    pins = (
        {} if part.compact else {name: np.where(ignored, own, np.nan).repeat(size, 0) for name, own in values.items()}
    )
    return constants[0, ignored], part.by_site(Sites(pins))


def _with_zeros_pinned(hyperparameters: Hyperparameters, stated: Stated) -> tuple[Stated, Sites]:
    """A Beta has no structural zeros. So solvers get a 1 in the place of each, and a pinned value."""
    shape, prior = hyperparameters["concentration"].shape[:2], stated.priors.get(BERNOULLI)
    if isinstance(prior, dist.Beta):  # as from ``priors_``
        zeros, ones = np.asarray(prior.concentration0) == 0, np.asarray(prior.concentration1) == 0
        if (zeros | ones).any() and not (zeros & ones).any():
            try:
                both = [np.broadcast_to(own, shape) for own in (prior.concentration0, prior.concentration1)]
            except ValueError:
                raise InputError(
                    f"priors[{BERNOULLI!r}] has shape {prior.shape()}, which does not broadcast to {shape}."
                ) from None
            hyperparameters["concentration"] = np.stack(both, -1) * 1.0
            stated = stated._replace(priors={site: own for site, own in stated.priors.items() if site != BERNOULLI})
    if (allowed := hyperparameters["concentration"] > 0).all():
        return stated, {}
    hyperparameters["concentration"][~allowed] = 1
    return stated, {BERNOULLI: np.where(allowed.all(-1), np.nan, allowed[..., 1])}
