"""The engine of the regressions on columns: a response family whose location is a linear predictor.

coef      ~ Normal(0, 2.5 * unit / sd of each feature), unless a belief says otherwise
intercept ~ Normal(baseline - coef . mean of the features, 2.5 * unit)
y[i]      ~ family(offset[i] + intercept + coef . x[i], auxiliary sites)

The family chooses the baseline, the unit and the auxiliary sites' priors. Three or more classes have an intercept and a
row of coefficients each, which sum to zero.
"""

import math
from collections.abc import Hashable
from typing import ClassVar, Self, cast

import numpy as np
import numpyro
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice
from pgm.core.beliefs import Effect
from pgm.core.by_term import Term, split_statements, with_parts
from pgm.core.constrained import ContrastNormal
from pgm.core.distributions import CenteredIntercept
from pgm.core.errors import InputError, warn
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites
from pgm.core.settings import MLE, PointMethod
from pgm.core.sources import Rows
from pgm.core.types import BeliefsLike, FixedLike, MethodLike, PriorsLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import RESPONSES, Data, Predictors, Response, Result, block_rows, map_rows

from ..shared.definition import Axes, Problem
from ..shared.design import Design, densified
from ..shared.fitted import Fit, Posed, Stated
from ..shared.readers import Digest, Survey
from ..shared.streaming import Streaming
from . import updates
from .effects import feature_meant, outputs_meant, state_effect
from .features import FeatureReader, ReadsFeatures, Scales, design_of
from .information import curvature_at
from .least_squares import LeastSquaresReader, solve_exactly
from .ratios import is_left_out
from .regressor import Responder, ResponseModel
from .screening import screened
from .selection import for_caller
from .solvers import solve_from_mode, solve_generically
from .standard_form import WEIGHTS, StandardForm, held_at_zero, is_unpenalized, predictors_of
from .tables import FeatureTables

PRIOR_SCALE = 2.5  # of the linear predictor, for one standard deviation of a number or one level of a category


class RegressionModel(ResponseModel):
    """A subclass may write the program out for its own family."""

    family: Response

    def program(self, X: Predictors, y: Array | None = None) -> None:
        sites = {site: numpyro.sample(site, prior) for site, prior in self.priors.items()}
        predictor = sites.get("intercept", 0.0) + X.features @ sites["coef"].T + (0 if X.offset is None else X.offset)
        with numpyro.plate("row", len(X.features)):
            numpyro.sample("y", self.family.distribution(predictor, sites), obs=y)

    @classmethod
    def of(cls, family: Response, digest: Digest, stated: Stated, fit_intercept: bool) -> Self:
        """With default priors scaled to the rows, and the coefficients of constant columns held at 0."""
        encoding, classes, claims = digest.encoding, digest.encoding.classes, stated.claims()
        scales = Scales.of(encoding, digest.statistics.features, fit_intercept)
        baseline, unit = family.predictor_scale(digest.statistics.response, fit_intercept)
        loc = np.zeros((1 if classes is None else len(classes) - 1, len(scales.unit)))
        scale, idle = loc + PRIOR_SCALE * unit / scales.unit, scales.idle
        references = _references(design_of(encoding), stated, fit_intercept)
        terms = {name: Term("coef", (j,)) for j, name in enumerate(design_of(encoding).names)}
        auxiliary = family.auxiliary_priors(unit)
        by_site, by_term = split_statements(stated.priors, ["coef", *["intercept"] * fit_intercept, *auxiliary], terms)
        parts = by_term.get("coef", {})
        idle[list(parts)] = False
        for belief in cast(tuple[Effect, ...], stated.beliefs):
            if (feature := feature_meant(design_of(encoding), belief, encoding.schema)) in parts:
                claims.add(belief, parts[feature])
            state_effect(belief, feature, outputs_meant(belief, classes), "coef", claims, loc, scale)
            idle[feature] = references[feature] = False

        defaults: Priors = {"coef": ContrastNormal(loc, scale) if len(loc) > 1 else dist.Normal(loc[0], scale[0])}
        if fit_intercept:
            zero, center = np.zeros(len(loc) if len(loc) > 1 else ()), np.where(idle, 0, scales.center)
            defaults["intercept"] = CenteredIntercept(zero + baseline, zero + PRIOR_SCALE * unit, center, "coef")
        model = cls(family, **stated._replace(priors=by_site).settle(defaults | auxiliary))
        if parts:
            model = model.replace(priors=model.priors | {"coef": _with_terms(model, parts, stated)})
        ignored = scales.constant if is_unpenalized(model, stated.settings) else idle & ("coef" not in stated.priors)
        return model if "coef" in model.fixed else model.replace(pinned=held_at_zero(model, ignored | references))

    @property
    def has_linear_scores(self) -> bool:
        return True

    def inputs(self, data: Data) -> Data:
        return predictors_of(self, data._replace(X=densified(data.X)))

    def padded(self, data: Data) -> Data:
        return super().padded(data._replace(X=densified(data.X)))

    def fit(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        if problem.rows.whole is None:
            updates.check_settings(problem)
        result = super().fit(problem, rng)
        if self.family.least_squares:
            return result.keeping(problem.statistics.factor)
        if result.memory is None and isinstance(problem.settings, PointMethod):
            curvature = curvature_at(StandardForm.of(problem, self.family, rng).glm, result.estimate)
            return result.replace(statistics=problem.statistics.replace(curvature=curvature))
        return result

    def solve(self, problem: Problem[Self], rng: np.random.Generator) -> Result:
        form = StandardForm.of(problem, self.family, rng)
        if problem.rows.whole is None:
            updates.check_form(form)
        form, notes = screened(form)
        if self.family.least_squares:
            result = solve_exactly(form, rng) or solve_generically(form.problem, rng)
        elif form.is_stream:
            result = updates.update(form, rng)
        else:
            result = solve_from_mode(form, rng).completed(form.problem.model)
            result = result.keeping(updates.summary_of(form, result))
        return result.completed(form.problem.model).saying(notes=notes).replace(model=form.problem.model)

    def start(self, problem: Problem[Self]) -> Sites:
        """Just off zero, where the derivatives of NumPyro's Bernoulli likelihood are wrong."""
        size = Scales.of(problem.encoding, problem.statistics.features, centered=False).spread
        baseline, unit = self.family.predictor_scale(problem.statistics.response, "intercept" in self.priors)
        values = {"coef": 1e-3 * unit / size, "intercept": baseline + 1e-3 * unit}
        values |= {site: np.asarray(prior.mean) for site, prior in self.family.auxiliary_priors(unit).items()}
        return {site: np.zeros(prior.shape()) + values[site] for site, prior in self.priors.items()}

    def axes(self, fit: Fit[Self]) -> Axes:
        leading = ["class"] * (len(self.priors["coef"].shape()) - 1)
        classes = () if fit.encoding.classes is None else fit.encoding.classes
        coords = {"feature": design_of(fit.encoding).names, "class": classes}
        return Axes({"intercept": leading, "coef": [*leading, "feature"]}, dict(coords))

    def predictor(self, X: np.ndarray, draws: Sites) -> np.ndarray:
        """Of encoded rows. Shape (rows, draws), or (rows, draws, classes) above two classes."""
        (features, offset), coef = self.inputs(Data(X)).X, draws["coef"]
        predictor = (features @ coef.reshape(math.prod(coef.shape[:-1]), coef.shape[-1]).T).reshape(
            len(X), *coef.shape[:-1]
        )
        predictor += draws.get("intercept", 0)
        return predictor if offset is None else predictor + offset[:, None]

    def responder(self, draws: Sites, rng: np.random.Generator | None) -> Responder:
        auxiliary = {site: value for site, value in draws.items() if site not in WEIGHTS}
        if rng is None:
            return lambda X, _: self.family.mean(self.predictor(X, draws), auxiliary)
        seed = int(rng.integers(2**63))  # blocks run in threads, so each has a generator of its own
        return lambda X, row: self.family.draw(self.predictor(X, draws), auxiliary, np.random.default_rng([seed, row]))

    def replicate(self, posed: Posed[Self], data: Data, draws: Sites, rng: np.random.Generator) -> Sites:
        """On the host, since a program is slow to compile."""
        respond, size = self.responder(draws, rng), block_rows(draws["coef"][..., :1].size)
        return {"y": map_rows(lambda X, at: respond(X, at[0]), data.X, np.arange(len(data.weight)), size=size).T}


def _references(design: Design, stated: Stated, fit_intercept: bool) -> np.ndarray:
    """The levels whose coefficient is held at 0, since the first level has no rows and they take its place.

    The features stay the same, so a stream can meet that level later, and a user's own prior for each keeps its place.
    """
    prior = stated.priors.get("coef")
    is_stated = prior is not None and math.prod(prior.shape()) > 1 and not isinstance(stated.settings, MLE)
    return design.references & (fit_intercept and "intercept" not in stated.fixed and not is_stated)


def _with_terms(model: RegressionModel, parts: dict[int, Hashable], stated: Stated) -> dist.Distribution:
    if "coef" in model.fixed:
        template = "priors[{name!r}] speaks of a coefficient, but {@fixed} holds them all. Keep one."
        raise InputError(template, cause="stated twice", name=next(iter(parts.values())))
    return with_parts(model.priors["coef"], parts, stated.priors, dist.constraints.real)


class BaseRegression(ReadsFeatures, FeatureTables, Streaming[RegressionModel]):
    """A subclass names its family, and its model if that writes the program out."""

    _family: ClassVar[str]
    _definition: ClassVar[type[RegressionModel]] = RegressionModel

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        missing: str = "error",
        method: MethodLike = "map",
        beliefs: BeliefsLike = (),
        priors: PriorsLike = None,
        fixed: FixedLike = None,
        random_state: Seed = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.method = method
        self.beliefs = beliefs
        self.priors = priors
        self.fixed = fixed
        self.random_state = random_state

    @property
    def coef_(self) -> np.ndarray:
        """Shape (features,)."""
        return for_caller(self.params_["coef"], self._fitted.encoding)

    @property
    def intercept_(self) -> float | np.ndarray:
        """0 without ``fit_intercept``."""
        return float(self.params_.get("intercept", 0))

    @property
    def coef_names_(self) -> np.ndarray:
        """The name of each feature, such as ``age`` or ``sex[male]``."""
        names = design_of(self._fitted.encoding).names
        return np.fromiter(names, dtype=object, count=len(names))

    def _reader(self, classes: VectorLike | None = None) -> FeatureReader:
        family = RESPONSES[self._family]
        kind, counts = LeastSquaresReader if family.least_squares else FeatureReader, family.domain == "count"
        return kind(
            type(self).__name__,
            self.missing,
            family.domain,
            classes,
            takes_exposure=counts,
            takes_partitions=True,
            takes_sparse=True,
        )

    def _encode(self, rows: Rows) -> Data:
        data, encoding = super()._encode(rows), self._fitted.encoding
        design = design_of(encoding)
        for feature in np.flatnonzero(is_left_out(self._fitted) & design.references):
            j = design.sources[feature]
            if (data.X[:, np.flatnonzero((design.sources == j) & (design.codes > 0))].sum(1) == 0).any():
                template = "Column {column!r} has {level!r}, which had no rows in training, and is taken as {other!r}."
                level, other = (encoding.schema.levels[j][code] for code in (0, design.codes[feature]))
                warn(Message(template, "unseen level", column=encoding.schema.names[j], level=level, other=other))
        return data

    def _model(self, survey: Survey, stated: Stated) -> RegressionModel:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        classes = survey.digest.encoding.classes
        if not self.fit_intercept and not design_of(survey.digest.encoding).names:
            template = "{@X} gives no feature, so with {@fit_intercept=False} there is nothing to estimate."
            raise InputError(template, cause="empty table", argument="X")
        family = RESPONSES["categorical" if classes is not None and len(classes) > 2 else self._family]
        return self._definition.of(family, survey.digest, stated, self.fit_intercept)
