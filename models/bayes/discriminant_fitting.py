"""How a discriminant is fitted: its statistics, its closed forms, and the steps of EM in a stream."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import MaskedDirichlet
from pgm.core.errors import listing
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.core.settings import MCMC, MLE
from pgm.core.tables import Table
from pgm.core.targets import UNLABELLED, learn_classes, require_target
from pgm.inference import (
    Data,
    Gaussian,
    MixtureRows,
    Moments,
    NormalInverseWishart,
    Result,
    Scatter,
    collect_moments,
    diagonal,
    draw_dirichlet,
    judge_chains,
    log_prior,
    normalized,
)

from ..base import Encoding
from ..latent.estimator import LatentEstimator, LatentStatistics
from ..problem import Problem
from ..streams.digest import Digest, Expect, NoEstimateError
from ..streams.joining import Places, training_columns
from ..streams.streaming import Streaming
from .classes import absent_classes, check_classes_allowed
from .discriminant_statistics import completed, expectation, widened

_SINGULAR = 1e-12  # an eigenvalue of a correlation matrix that rounding alone could give
_USE_MAP = "Use method='map', whose priors fill the gap."


class DiscriminantFitting(Streaming, LatentEstimator):
    """With rows at hand, incomplete ones go to the solvers of mixtures."""

    def _chunk_encoding(self, table: Table, y: Any, past: Digest | None) -> Encoding:
        classes = learn_classes(require_target(y, type(self).__name__), least=0)
        table = table if past is None else training_columns(table, past.encoding.schema, type(self).__name__)
        return Encoding(Schema.learn(table, "real"), classes)

    def _collect(self, encoding: Encoding, data: Data) -> LatentStatistics:
        """Its scatter is that of the complete rows."""
        assert encoding.classes is not None
        size = len(encoding.classes)
        groups = np.where(data.y == UNLABELLED, size, data.y)
        moments = collect_moments(lambda rows: data.X[rows], groups, data.weight, size + 1)
        with np.errstate(over="ignore", invalid="ignore"):  # the priors refuse what overflowed
            # One group more than is kept, as a chunk may have no class.
            scatter = Scatter.of(data.X, groups, data.weight * ~self._is_incomplete(encoding, data), size + 1)
        return LatentStatistics(np.bincount(groups, data.weight, size + 1), moments, scatter.first(size))

    def _is_incomplete(self, encoding: Encoding, data: Data) -> np.ndarray:
        return (data.y == UNLABELLED) | np.isnan(data.X @ np.zeros(data.X.shape[1]))

    def _learn(self, table: Table, y: Any, weight: np.ndarray) -> tuple[Encoding, Data, Any]:
        encoding, data, statistics = super()._learn(table, y, weight)
        partial = self._is_incomplete(encoding, data).any()
        return encoding, data, statistics.replace(scatter=None) if partial else statistics

    def _digest_of(self, encoding: Encoding, data: Data, statistics: Any, n_rows: int | None = None) -> Digest:
        statistics = self._collect(encoding, data) if statistics.scatter is None else statistics
        return super()._digest_of(encoding, data, statistics, n_rows)

    def _widened(self, statistics: Any, old: Encoding, new: Encoding) -> Any:
        assert new.classes is not None
        return widened(statistics, Places.of(old, new), len(new.classes))

    def _check(self, problem: Problem) -> None:
        model: Any = problem.model
        statistics = problem.statistics
        check_classes_allowed(statistics.counts[:-1], model, problem.encoding.classes)
        if not statistics.moments.count.any():
            raise NoEstimateError("Every cell of X is missing, so there is nothing to fit.")
        if isinstance(problem.settings, MLE):
            _refuse_unobserved(problem)
            if statistics.scatter is not None:
                self._estimate(problem)
        # A stream may have more classes than rows.
        super()._check(problem._replace(data=Data(None, None, np.ones(model.size))))

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Result:
        model: Any = problem.model
        settings = problem.settings
        if problem.may_use_fast_path and problem.statistics.scatter is not None:
            if not isinstance(settings, MCMC):
                if values := self._estimate(problem):
                    return Result.point("closed-form", values)
            elif closed := conjugate_posterior(problem):
                shape = (settings.num_chains, settings.num_samples)
                draws = closed[0].draw(rng, shape) | {"class_prob": draw_dirichlet(rng, closed[1], shape)}
                return judge_chains(Result.of("exact", draws).completed(model), model, exact=True)
        result = super()._solve(problem, rng)
        if isinstance(settings, MLE) and "covariance" not in model.fixed:
            values = {site: value[0] for site, value in result.flat().items()}
            for k in model.emission.collapsed(values)[:1]:
                raise NoEstimateError(
                    f"No maximum-likelihood estimate exists: some combination of the columns has no variance "
                    f"{_where(problem, k)}. {_USE_MAP}"
                )
        return result

    def _estimate(self, problem: Problem) -> Sites | None:
        model: Any = problem.model
        if not isinstance(problem.settings, MLE):
            closed = conjugate_posterior(problem)
            return closed and closed[0].mode() | {"class_prob": normalized(closed[1])}
        scatter: Any = _scatter(problem)
        counts = problem.statistics.counts[:-1]
        stood_in = scatter.standing_in(absent_classes(counts, model))
        if model.emission.tied:  # a stand-in must not add to the shared covariance
            stood_in = scatter.replace(mean=stood_in.mean)
        values = model.emission.estimate(stood_in, model.fixed)
        if "covariance" not in model.fixed:
            _refuse_singular(problem, values["covariance"])
        return values | {"class_prob": normalized(counts)}

    def _start(self, problem: Problem) -> Sites:
        """Each column's mode under the default prior, without correlations."""
        model: Any = problem.model
        moments, scatter = problem.statistics.moments.columns(model.columns), _scatter(problem)
        own, counts = moments.first(model.size), problem.statistics.counts[:-1]
        if scatter is not None and own.count.sum() < scatter.count.sum() * len(model.columns):
            own = Moments(scatter.count + 0 * scatter.mean, scatter.mean, diagonal(scatter.squares))
        family = Gaussian()
        posterior: Any = family.posterior(own, family.priors(family.default_hyperparameters(own, moments.pooled())), {})
        mode, smoothing = posterior.mode(), not isinstance(problem.settings, MLE)
        return model.emission.start(mode["mean"], mode["scale"] ** 2) | {"class_prob": normalized(counts + smoothing)}

    def _can_complete(self, problem: Problem) -> bool:
        model: Any = problem.model
        no_rows = Scatter.of(np.empty((0, len(model.constants))), np.empty(0), np.empty(0), model.size)
        blank = problem._replace(statistics=problem.statistics.replace(scatter=no_rows))
        return isinstance(problem.settings, MLE) or conjugate_posterior(blank) is not None

    def _expect(self, problem: Problem, data: Data, once: bool) -> Expect:
        return expectation(problem.model, data)

    def _completed(self, problem: Problem, expected: Any, values: Sites | None) -> Any:
        return completed(problem.model, problem.statistics, expected, values)

    def _is_open(self, problem: Problem, expected: Any) -> bool:
        model: Any = problem.model
        return expected is not None and any(np.isin(key, model.columns).any() for key in expected.blocks)

    def _log_likelihood_so_far(self, problem: Problem, expected: Any, values: Sites) -> float:
        model: Any = problem.model
        blocks = expected.in_use(model.columns) if expected else []
        of_blocks = sum(model.log_likelihood_in(np.flatnonzero(seen), block, values) for seen, block in blocks)
        return float(model.log_likelihood(problem.statistics, values) + of_blocks)

    def _log_prior(self, problem: Problem, values: Sites) -> float:
        model: Any = problem.model
        return float(log_prior(model, values))

    def _em_starts(self, problem: Problem, expected: Any, rng: np.random.Generator) -> Iterable[Sites]:
        problem = problem._replace(statistics=self._completed(problem, expected, None))
        if isinstance(problem.settings, MLE):
            _refuse_unobserved(problem)
        return [self._start(problem) | problem.init]

    def _rows(self, problem: Problem) -> MixtureRows:
        model: Any = problem.model
        return MixtureRows(model, *problem.data)


def _scatter(fit: Any) -> Scatter | None:
    """Of the columns in use."""
    return fit.statistics.scatter and fit.statistics.scatter.columns(fit.model.columns)


def conjugate_posterior(fit: Any) -> tuple[NormalInverseWishart, np.ndarray] | None:
    """The posterior of the Gaussians, and the concentration of the class probabilities (or their fixed value)."""
    model, scatter = fit.model, _scatter(fit)
    if scatter is None or not (posterior := NormalInverseWishart.given(scatter, model.priors, model.fixed)):
        return None
    if "class_prob" in model.fixed:
        return posterior, model.fixed["class_prob"]
    prior = model.priors["class_prob"]
    if not isinstance(prior, dist.Dirichlet | MaskedDirichlet):
        return None
    return posterior, prior.concentration + fit.statistics.counts[:-1]


def _refuse_unobserved(problem: Any) -> None:
    model, statistics = problem.model, problem.statistics
    unobserved = statistics.moments.count[:-1, model.columns] == 0
    if statistics.scatter is not None:  # a stream's completed rows count too
        unobserved &= (statistics.scatter.count == 0) & ~absent_classes(statistics.counts[:-1], model)[:, None]
    for k, i in np.argwhere(unobserved)[:1]:
        raise NoEstimateError(
            f"No maximum-likelihood estimate exists: column {problem.encoding.schema.names[model.columns[i]]!r} has "
            f"no observed value in class {listing([problem.encoding.classes[k]])}. {_USE_MAP}"
        )


def _refuse_singular(problem: Any, covariance: np.ndarray) -> None:
    names = np.array([problem.encoding.schema.names[j] for j in problem.model.columns], dtype=object)
    for k, matrix in enumerate(covariance.reshape(-1, len(names), len(names))):
        scale = np.sqrt(matrix.diagonal())
        if not scale.all():
            fault = f"column {listing(names[scale == 0])} has no variance"
        elif (found := np.linalg.eigh(matrix / scale / scale[:, None]))[0][0] < _SINGULAR:
            fault = f"the columns {listing(names[np.abs(found[1][:, 0]) > 1e-6])} are linearly dependent"
        else:
            continue
        raise NoEstimateError(f"No maximum-likelihood estimate exists: {fault} {_where(problem, k)}. {_USE_MAP}")


def _where(problem: Any, k: int) -> str:
    return "within classes" if problem.model.emission.tied else f"in class {listing([problem.encoding.classes[k]])}"
