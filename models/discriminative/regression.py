"""What the regressions share: features, normal priors on coefficients, and the Newton and HMC fast paths."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.arguments import Seed, check_choice, position
from pgm.core.constrained import ContrastNormal, SumToZero
from pgm.core.distributions import CenteredIntercept
from pgm.core.errors import InputError, listing, warn
from pgm.core.priors import Priors, is_flat
from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import MCMC, MLE, Method, PointMethod
from pgm.core.tables import Table
from pgm.core.targets import require_target
from pgm.inference import (
    WIDE,
    Data,
    EarlierRows,
    Mode,
    Model,
    Moments,
    Regression,
    Result,
    dependent_columns,
    find_mode,
    judge_chains,
    sample_regression,
)

from ..base import Encoding
from ..problem import Fit, Problem, Stated
from ..shared.export import Axes
from .effects import feature_meant, state_effect
from .features import feature_moments, is_yes_or_no, named, warn_of_features
from .standard_form import RegressionStatistics, StandardForm, count_outputs

PRIOR_SCALE = 2.5  # of the linear predictor, for one standard deviation of a number or one level of a category
_FAR = 1e3  # standard deviations between a column and 0


class BaseRegression(StandardForm):
    """A generalised linear model. Three or more classes have a row of coefficients each, summing to zero."""

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        missing: str = "error",
        method: Any = "map",
        beliefs: Any = (),
        priors: Any = None,
        fixed: Any = None,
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
    def coef_names_(self) -> np.ndarray:
        """The name of each feature, such as ``age`` or ``sex[male]``."""
        names = self._fitted.encoding.design.names
        return np.fromiter(names, dtype=object, count=len(names))

    def _new_model(self, **arguments: Any) -> Model:
        raise NotImplementedError

    def _runaway_cause(self, columns: str) -> str:
        """Why the likelihood has no maximum. ``columns`` is empty if only the intercept runs away."""
        raise NotImplementedError

    def _response_moments(self, data: Data) -> Moments | None:
        return None

    def _predictor_scale(self, response: Any) -> tuple[float, float]:
        """The centre and the unit of the linear predictor, for the default priors."""
        return 0.0, 1.0

    def _other_priors(self, unit: float) -> Priors:
        return {}

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        encoding, data, _ = super()._learn(table, require_target(y, type(self).__name__), weight)
        return encoding, data, RegressionStatistics(feature_moments(encoding, data), self._response_moments(data))

    def _model(self, encoding: Encoding, data: Data, statistics: Any, stated: Stated) -> Model:
        assert encoding.design is not None
        design, claims = encoding.design, stated.claims()
        center, spread, constant = self._standardization(statistics)
        baseline, unit = self._predictor_scale(statistics.response)
        loc = np.zeros((count_outputs(encoding), len(center)))
        scale = loc + PRIOR_SCALE * unit / np.where(is_yes_or_no(encoding), 1, spread)
        # A level that never occurred keeps its prior, which has no units to depend on.
        ignored = constant & (design.codes < 0)
        for belief in stated.beliefs:
            feature = feature_meant(design, belief, encoding.schema)
            state_effect(belief, feature, _outputs_meant(belief, encoding), "coef", claims, loc, scale)
            ignored[feature] = False

        several = len(loc) > 1
        defaults: Priors = {"coef": ContrastNormal(loc, scale) if several else dist.Normal(loc[0], scale[0])}
        if self.fit_intercept:
            zero = np.zeros(len(loc) if several else ())
            defaults["intercept"] = CenteredIntercept(
                zero + baseline, zero + PRIOR_SCALE * unit, np.where(ignored, 0, center), "coef"
            )
        model = self._new_model(**stated.settle(defaults | self._other_priors(unit)))
        if "coef" in model.fixed:
            return model
        if is_unpenalized(model, stated.settings):
            ignored = constant
        elif "coef" in stated.priors:
            ignored[:] = False
        return _without(model, ignored)

    def _problem(self, table: Table, y: Any, weight: np.ndarray, settings: Method) -> Problem:
        return self._screened(super()._problem(table, y, weight, settings))

    def _warn_of_constants(self, problem: Problem) -> None:
        if len(ignored := np.flatnonzero(~self._free(problem)[0, 1:])):
            if is_unpenalized(problem.model, problem.settings) and not isinstance(problem.settings, PointMethod):
                column = named(problem.encoding, ignored)
                raise InputError(f"Column {column} is constant, so a flat prior leaves no posterior. Drop it.")
            warn_of_features(problem.encoding, ignored)

    def _screened(self, problem: Problem, earlier: EarlierRows | None = None) -> Problem:
        """After a look for constant and collinear columns."""
        model, encoding, settings = problem.model, problem.encoding, problem.settings
        assert encoding.design is not None
        if "coef" in model.fixed:
            return problem
        self._warn_of_constants(problem)
        regression, unpenalized = self._regression(problem, None), is_unpenalized(model, settings)
        if not unpenalized and regression.free[0].sum() > min(WIDE, len(problem.data.weight)):
            return problem
        # Columns often share their gaps, and under a proper prior that does no harm.
        watched = ~self._standardization(problem.statistics)[2] & (unpenalized | ~encoding.design.marks_gap)
        varies = np.append(True, watched)
        dependent = dependent_columns(regression._replace(free=regression.free & varies, earlier=earlier))
        if not dependent:
            return problem
        first = min(dependent)
        others = named(encoding, [j - 1 for j in dependent[first] if j])
        message = f"Collinear columns: {named(encoding, [first - 1])} is a linear function of {others}"
        if more := named(encoding, [j - 1 for j in dependent if j != first]):
            message += f", and earlier columns also determine {more}"
        if not unpenalized:
            warn(f"{message}. Only the prior tells their coefficients apart; consider dropping one.")
            return problem
        if not isinstance(settings, PointMethod):
            raise InputError(f"{message}. A flat prior then leaves no posterior. Drop one, or use a proper prior.")
        warn(f"{message}. Each column that earlier ones determine gets a coefficient of 0.")
        redundant = np.isin(np.arange(1, len(varies)), list(dependent))
        return problem._replace(model=_without(model, redundant | ~regression.free[0, 1:]))

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model, settings = problem.model, problem.settings
        if model.fixed.keys() == {"intercept"} and is_unpenalized(model, settings) and self._free(problem).any():
            # An offset does not change whether there is an optimum, so Newton's method can still refuse.
            self._mode(problem._replace(init={}), self._regression(problem, None), MLE(progress=False))
        regression = None if model.fixed else self._normal_regression(problem)
        size = regression.free.size if regression is not None and regression.free.any() else 0
        fast = problem.may_use_fast_path and size > 0 and (isinstance(settings, PointMethod) or size <= WIDE)
        if regression is None or not (fast or (size and is_unpenalized(model, settings))):
            return self._solve_generically(problem, rng)
        mode = self._mode(
            problem,
            regression,
            settings if fast and isinstance(settings, PointMethod) else MLE(progress=settings.progress),
        )
        if fast and isinstance(settings, PointMethod):
            return self._point(regression, mode)
        if not fast or mode.problems:
            return self._solve_generically(problem, rng)
        assert isinstance(settings, MCMC)
        positions, stats = sample_regression(regression, mode, settings, rng)
        result = judge_chains(Result.of("hmc", self._sites(regression, positions)).replace(sample_stats=stats), model)
        # A short run fails the checks whatever the sampler, so only a poor one is worth replacing.
        poor = settings.num_samples >= 500 or stats["diverging"].any() or stats["acceptance_rate"].mean() < 0.6
        if result.diagnostics["problems"] and poor:
            return self._solve_generically(problem, rng).saying(
                notes=["Preconditioned HMC mixed poorly, so NUTS ran instead."]
            )
        return result

    def _solve_generically(self, problem: Problem, rng: np.random.Generator) -> Result:
        """On centred columns if some lie so far from 0 that rounding ties the intercept to their coefficients."""
        model, (center, spread, constant) = problem.model, self._standardization(problem.statistics)
        shift, prior = np.where((abs(center) > _FAR * spread) & ~constant, center, 0), model.priors.get("intercept")
        movable = isinstance(prior, CenteredIntercept) or isinstance(problem.settings, MLE) or is_flat(prior)
        if not (shift.any() and movable) or "intercept" in model.fixed or problem.init:
            return super()._solve(problem, rng)
        if isinstance(prior, CenteredIntercept):
            moved = CenteredIntercept(prior.loc, prior.scale, prior.center - shift, prior.parent)
            model = model.replace(priors=model.priors | {"intercept": moved})
        X, features = problem.data.X.copy(), problem.statistics.features
        X[:, : len(shift)] -= shift
        statistics = problem.statistics.replace(features=features.replace(mean=features.mean - shift))
        centered = problem._replace(model=model, data=problem.data._replace(X=X), statistics=statistics)
        result = super()._solve(centered, rng).completed(model)
        return result.replace(
            draws=result.draws | {"intercept": result.draws["intercept"] - result.draws["coef"] @ shift}
        )

    def _point(self, regression: Regression, mode: Mode) -> Result:
        figures = {"trace": -np.array(mode.trace), "n_iter": max(1, len(mode.trace) - 1)}
        result = Result.point(mode.solver, self._sites(regression, mode.position), mode.problems, **figures)
        return result.keeping(mode.summary)

    def _start(self, problem: Problem) -> Sites:
        """Just off zero, where the derivatives of NumPyro's Bernoulli likelihood are wrong."""
        moments, priors = problem.statistics.features, problem.model.priors
        size = np.sqrt(moments.variance[0] + moments.mean[0] ** 2)
        start = {site: np.zeros(prior.shape()) for site, prior in priors.items()}
        baseline, unit = self._predictor_scale(problem.statistics.response)
        shifts = {"coef": 1e-3 * unit / np.where(size > 0, size, 1), "intercept": baseline + 1e-3 * unit, "sigma": unit}
        return {site: value + shifts[site] for site, value in start.items()}

    def _mode(self, problem: Problem, regression: Regression, settings: PointMethod) -> Mode:
        start = self._position(regression, self._start(problem) | problem.init) if problem.init else None
        with progress_bar(settings.progress, None, "Optimising") as bar:
            mode = find_mode(regression, start, settings.max_iter, settings.tol, bar)
        if mode.runaway is not None:
            sizes = np.abs(regression.weights(mode.runaway)[:, 1:]).max(0)
            moving = np.flatnonzero(sizes > max(1e-3 * sizes.max(), 1e-6 * np.abs(mode.runaway).max()))
            by_mle = isinstance(problem.settings, MLE)
            raise InputError(
                f"{self._runaway_cause(named(problem.encoding, moving))}, so "
                f"{'no maximum-likelihood estimate exists' if by_mle else 'a flat prior gives no answer'}. "
                "Use method='map' or 'mcmc' with a proper prior, such as the default."
            )
        return mode

    def _axes(self, fit: Fit) -> Axes:
        assert fit.encoding.design is not None
        leading = ["class"] if count_outputs(fit.encoding) > 1 else []
        coords = {"feature": fit.encoding.design.names, "class": fit.encoding.classes}
        return Axes({"intercept": leading, "coef": [*leading, "feature"]}, coords)


def linear_predictor(X: np.ndarray, draws: Sites) -> np.ndarray:
    """Shape (rows, draws), or (rows, draws, classes) above two classes."""
    coef = draws["coef"]
    predictor = (X @ coef.reshape(-1, X.shape[1]).T).reshape(len(X), *coef.shape[:-1])
    predictor += draws.get("intercept", 0)
    return predictor


def _outputs_meant(belief: Any, encoding: Encoding) -> list[int]:
    if belief.given is None:
        return list(range(count_outputs(encoding)))
    if encoding.classes is None:
        raise InputError(f"{belief}: this model has no classes, so leave given out.")
    if (k := position(belief.given, encoding.classes, "class")) == 0:
        raise InputError(f"{belief}: odds are against that very class. Name one of {listing(encoding.classes[1:])}.")
    return [k - 1]


def is_unpenalized(model: Model, settings: Method) -> bool:
    prior = model.priors["coef"]
    return isinstance(settings, MLE) or is_flat(prior.base_dist if isinstance(prior, SumToZero) else prior)


def _without(model: Model, features: np.ndarray) -> Model:
    """The model with the coefficients of some features held at 0."""
    pinned = np.where(features, np.zeros(model.priors["coef"].shape()), np.nan)
    return model.replace(pinned={"coef": pinned} if features.any() else {})
