"""What a multilevel regression does beside its program: fitting, and what its draws say about rows."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Self, cast

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from pgm.core.errors import InputError
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC, MLE, SVI, PointMethod
from pgm.core.targets import require_target
from pgm.inference import (
    RESPONSES,
    Data,
    GroupTerm,
    Multilevel,
    Response,
    Result,
    fit_marginal,
    fit_posterior,
    fit_program,
    integrated_by_set,
    take,
)

from ..shared.definition import Axes, Definition, Problem
from ..shared.fitted import Fit, Posed, Stated
from ..shared.readers import Survey
from . import prediction
from .layout import Layout
from .priors import apart_from_pinned, model_arguments
from .reader import formula_encoding
from .screening import Entries, Screening
from .solvers import explained, starting_values
from .terms import pairs


class MultilevelDefinition(Multilevel, Definition):
    """Under the default priors, a term with correlated effects is fitted on its columns times one of the ``bases``.

    Its sites are then named ``centered_...``, and the draws also hold those at the user's origin. ``spoken`` lists
    the entries that the user gave a prior or a value, and ``ignored`` those held at 0 as constant or collinear.
    """

    layout: Layout = dataclasses.field(default_factory=Layout)
    bases: Sites = dataclasses.field(default_factory=dict)
    reml: bool = False
    spoken: Entries = ()
    ignored: Entries = ()

    @classmethod
    def of(cls, family: Response, survey: Survey, stated: Stated, reml: bool) -> Self:
        encoding, blank = formula_encoding(survey.digest.encoding), cls(family)
        data = blank.replace(layout=encoding.layout).inputs(cast(Data, survey.rows.whole))
        arguments = model_arguments(family, encoding, data, survey.digest.statistics, stated)
        return cls(family, encoding.layout, reml=reml, **arguments)

    def inputs(self, data: Data) -> Data:
        X = self.layout.unpacked(data.X)
        groups = (
            term.replace(values=term.values @ self.bases[term.name], centered=True) if term.name in self.bases else term
            for term in X.groups
        )
        return data._replace(X=X.replace(groups=tuple(groups)))

    @property
    def terms(self) -> tuple[GroupTerm, ...]:
        """The group terms, without rows."""
        return tuple(
            GroupTerm(name, np.empty(0, int), np.empty((0, width)), n_levels, correlated, name in self.bases)
            for name, width, n_levels, correlated in self.layout.grouped
        )

    def site_priors(self, data: Data | None) -> Priors:
        shapes = {term.effects_site: (*self.outputs, term.n_levels, term.width) for term in self.terms}
        return self.priors | {site: dist.ImproperUniform(constraints.real, own, ()) for site, own in shapes.items()}

    # The sites as users read them.

    def user_root(self, term: GroupTerm, sites: Sites) -> Array:
        """A square root of the covariance of one level's effects, for the user's own columns."""
        return self.bases[term.name] @ term.root(sites) if term.centered else term.root(sites)

    def reported(self, sites: Sites) -> Sites:
        """With each term's correlations, and a centred term's spreads and effects at the user's origin."""
        found = dict(sites)
        for term in (term for term in self.terms if term.has_correlation):
            factor = sites[term.cholesky_site]
            if term.centered:
                own, root = term.replace(centered=False), self.user_root(term, sites)
                found[own.sd_site] = np.linalg.norm(root, axis=-1)
                found[own.effects_site] = sites[term.effects_site] @ self.bases[term.name].T
                factor = root / found[own.sd_site][..., None]
            found[f"corr_{term.name}"] = (factor @ factor.mT)[..., *np.triu_indices(term.width, 1)]
        effects = [term.replace(centered=False).effects_site for term in self.terms]
        return dict(sorted(found.items(), key=lambda item: item[0] in effects))

    def unreported(self) -> set[str]:
        hidden = {linear.coef_site for linear in self.layout.linear if not linear.width}
        for term in self.terms:
            hidden |= {term.cholesky_site, *[term.sd_site, term.effects_site] * term.centered}
            if term.cholesky_site in self.fixed and not term.centered:
                hidden.add(f"corr_{term.name}")
        return hidden

    def axes(self, fit: Fit[Self]) -> Axes:
        encoding, leading = formula_encoding(fit.encoding), ["class"] * len(self.outputs)
        dims: dict[str, Sequence[str]] = {"cutpoints": ["cutpoint"]}
        coords: dict[str, Iterable[Hashable]] = {}
        if (classes := encoding.classes) is not None:
            coords |= {
                "class": classes[1:],
                "cutpoint": [f"{low}|{high}" for low, high in itertools.pairwise(classes)],
            }
        for linear in self.layout.linear:
            axis = f"{linear.parameter}_term" if linear.parameter else "term"
            dims |= {linear.intercept_site: leading, linear.coef_site: [*leading, axis]}
            coords[axis] = encoding.designs[linear.parameter].names
        taken = {*coords, *fit.result.draws, "chain", "draw", "row", self.likelihood_name}
        for term, group in zip(self.terms, encoding.formula.groups, strict=True):
            levels = f"{group.name}_level" if group.name in taken else group.name
            own, columns, pair = term.replace(centered=False), f"{term.name}_term", f"{term.name}_pair"
            coords |= {levels: group.levels, columns: group.terms, pair: pairs(group)}
            dims |= {own.sd_site: [*leading, columns], own.effects_site: [*leading, levels, columns]}
            dims[f"corr_{term.name}"] = [*leading, pair]
        return Axes(dims, coords)

    def prior_line(self, site: str, by_mle: bool) -> str:
        for term in self.terms:
            if site == term.effects_site:
                return f"{site} ~ Normal, with mean 0 and the term's standard deviations and correlations"
        if site not in self.priors:
            return f"{site}: follows from the sites above"
        return super().prior_line(site, by_mle)

    # Fitting.

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        result = super().fit(problem, rng)
        return result.replace(draws=self.reported(result.draws))

    def start(self, problem: Problem[Self]) -> Sites:
        return starting_values(self, formula_encoding(problem.encoding), self.inputs(problem.data), problem.statistics)

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        encoding, data, settings = formula_encoding(problem.encoding), self.inputs(problem.data), problem.settings
        model = self._holding(Screening(self, encoding, data, problem.statistics, settings, self.spoken).ignored())
        start = model.starts(problem)(0)
        if isinstance(settings, PointMethod):
            result = explained(model.point_fit(data, settings, start, rng), model, encoding, data, start)
        elif settings.solver == "auto":
            result = fit_posterior(*model._for_fast_path(data), cast(MCMC | SVI, settings), start, rng)
        else:
            result = fit_program(model._bare(), data, settings, start, rng)
        return result.completed(model).replace(model=model)

    def point_fit(self, data: Data, settings: PointMethod, start: Sites, rng: np.random.Generator) -> Result:
        """For the program's ``X``. The result's statistics are an ``Uncertainty``."""
        if settings.solver == "generic" and self.priors.keys() - self.fixed.keys():
            # The fast path, from the generic solver's estimate, adds the effects and the standard errors.
            own = fit_program(self._bare(), data, settings, start, rng).completed(self)
            result = self.point_fit(data, type(settings)(progress=False), own.estimate, rng)
            findings = {key: result.diagnostics[key] for key in ("runaway", "flat")}
            return result.replace(draws=result.draws | own.draws, diagnostics=own.diagnostics | findings)
        result = fit_marginal(*self._for_fast_path(data), settings, start, rng, self.reml)
        if isinstance(self.family, type(RESPONSES["lognormal"])):
            value = result.statistics.log_likelihood - data.weight @ np.log(data.y)
            result = result.replace(statistics=result.statistics._replace(log_likelihood=float(value)))
        return result

    def marginal_likelihood(self, data: Data, estimate: Sites) -> float:
        """Of any encoded rows, with the effects of their groups integrated out afresh."""
        prediction.require_known(X := self.inputs(data).X)
        found = [np.unique(term.index, return_inverse=True) for term in X.groups]
        terms = (term.replace(index=own[1], n_levels=len(own[0])) for term, own in zip(X.groups, found, strict=True))
        values = {site: estimate[site] for site in self.priors}
        model, data = self.replace(fixed=values, pinned={}, reml=False), data._replace(X=X.replace(groups=tuple(terms)))
        return float(
            model.point_fit(data, MLE(progress=False), values, np.random.default_rng(0)).statistics.log_likelihood
        )

    def _holding(self, ignored: Entries) -> Self:
        pinned: Sites = {site: np.array(values) for site, values in self.pinned.items()}
        for site, j in ignored:
            pinned.setdefault(site, np.full(self.priors[site].shape(), np.nan))[..., j] = 0
        return self.replace(priors=apart_from_pinned(self.priors, pinned), pinned=pinned, ignored=ignored)

    def _bare(self) -> Self:
        """Without the fields that would make each formula compile anew."""
        return self.replace(layout=Layout(), bases={}, spoken=(), ignored=())

    def _for_fast_path(self, data: Data) -> tuple[Self, Data]:
        """A lognormal is a Gaussian on logarithms."""
        if isinstance(self.family, type(RESPONSES["lognormal"])):
            return self._bare().replace(family=RESPONSES["gaussian"]), data._replace(y=np.log(data.y))
        return self._bare(), data

    # What draws say about rows.

    def check_program(self, data: Data) -> None:
        prediction.require_known(X := self.inputs(data).X)
        for term in (term for term in X.groups if term.index.max() >= term.n_levels):
            template = "{name!r} has a level that the fit never saw. For these rows, take the program of a clone."
            raise InputError(template, cause="unseen level", name=term.name)

    def given_columns(self, fit: Fit[Self]) -> Iterable[Hashable]:
        return [name for design in formula_encoding(fit.encoding).designs.values() for name in design.predictors]

    def observed(self, fit: Fit[Self], data: Data) -> Sites:
        return {"y": require_target(data.y, "Regression, on a table without its response,")}

    def pointwise(self, posed: Posed[Self], data: Data, draws: Sites) -> np.ndarray:
        """Given the group effects. A new group's are drawn from the population."""
        X, draws = prediction.with_new_effects(self.inputs(data).X, draws, np.random.default_rng(0))
        y = require_target(data.y, "Regression, on a table without its response,")
        prediction.require_known(X)
        return prediction.by_block(
            lambda own, row: np.asarray(self.log_density(own, y[row : row + len(own.features)], draws)), X, draws
        )

    def by_set(self, data: Data, sets: np.ndarray, draws: Sites) -> Iterator[np.ndarray]:
        """The log likelihood of each set of rows under each draw, with the effects that are its own integrated out."""
        prediction.require_known((data := self.inputs(data)).X)
        is_exact = self.family.least_squares or isinstance(self.family, type(RESPONSES["lognormal"]))
        return integrated_by_set(self._bare(), data, sets, draws, is_exact)

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        prediction.require_known(X := self.inputs(data).X)
        return {"y": prediction.responses(self, X, draws, rng, "observation")}

    def draw_prior(self, posed: Posed[Self], data: Data, n: int, rng: np.random.Generator) -> Sites:
        return self.reported(super().draw_prior(posed, take(data, slice(1)), n, rng))
