"""A regression between its sites, in the user's units, and the standardised weights that its fast paths take."""

from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import ContrastNormal, SumToZero
from pgm.core.distributions import CenteredIntercept
from pgm.core.priors import is_flat
from pgm.core.records import Record, Sites
from pgm.core.settings import MLE
from pgm.inference import Data, Likelihood, Moments, NormalPrior, Regression

from ..base import Encoding
from ..legacy import LegacyEstimator
from ..problem import Problem
from .features import ReadsFeatures, standardization


class RegressionStatistics(Record):
    """The moments behind the default priors, which merge. A classifier's need none of its ``response``."""

    features: Moments
    response: Moments | None

    def merge(self, later: "RegressionStatistics") -> "RegressionStatistics":
        response = self.response and later.response and self.response.merge(later.response)
        return RegressionStatistics(self.features.merge(later.features), response)


class FeatureEstimator(ReadsFeatures, LegacyEstimator):
    """An estimator whose program sees ``X`` as a matrix of features."""


class StandardForm(FeatureEstimator):
    """Weights are for centred and scaled features. Above two classes they are log odds against the first."""

    fit_intercept: bool

    def _likelihood(self, encoding: Encoding) -> Likelihood:
        raise NotImplementedError

    def _likelihood_data(self, data: Data) -> Data:
        """Encoded rows in the form that the ``Likelihood`` takes."""
        return data

    def _standardization(self, statistics: RegressionStatistics) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return standardization(statistics.features, self.fit_intercept)

    def _free(self, problem: Problem) -> np.ndarray:
        """Which weights are estimated, shape (outputs, 1 + features)."""
        pinned = problem.model.pinned.get("coef", np.full(problem.model.priors["coef"].shape(), np.nan))
        free = np.append(
            bool(self.fit_intercept) and "intercept" not in problem.model.fixed, np.isnan(np.atleast_2d(pinned)[0])
        )
        return np.tile(free, (count_outputs(problem.encoding), 1))

    def _regression(self, problem: Problem, prior: NormalPrior | None) -> Regression:
        free = self._free(problem)
        center, spread, _ = standardization(problem.statistics.features, centered=free[0, 0])
        prior = prior or NormalPrior.none(*free.shape)
        likelihood, data = self._likelihood(problem.encoding), self._likelihood_data(problem.data)
        return Regression(likelihood, data, center, spread, prior, free, over_all_rows=problem.over_all_rows)

    def _normal_regression(self, problem: Problem) -> Regression | None:
        """The problem in standardised form, or ``None`` if a prior is neither normal nor flat."""
        if isinstance(problem.settings, MLE):
            return self._regression(problem, None)
        priors, n_outputs = problem.model.priors, count_outputs(problem.encoding)
        center, spread, _ = self._standardization(problem.statistics)
        intercept, anchor = priors.get("intercept"), np.zeros(len(center))
        if isinstance(intercept, CenteredIntercept):
            intercept, anchor = intercept.given(np.zeros(priors["coef"].shape())), intercept.center
        first, rest = _quadratic(intercept, n_outputs, 1), _quadratic(priors["coef"], n_outputs, len(center))
        if first is None or rest is None:
            return None
        mean = np.vstack([first[0], rest[0] * spread[:, None]])
        precision = np.concatenate([first[1], rest[1] / spread[:, None, None] ** 2])
        return self._regression(problem, NormalPrior(np.append(1, (anchor - center) / spread), mean, precision))

    def _position(self, regression: Regression, sites: Sites) -> np.ndarray:
        """The inverse of ``_sites``."""
        values = (sites.get("intercept", np.zeros(sites["coef"].shape[:-1])), sites["coef"])
        several = len(regression.free) > 1
        return regression.from_user_units(*(v[1:] - v[0] if several else v[None] for v in values))

    def _sites(self, regression: Regression, position: np.ndarray) -> Sites:
        intercept, coef = regression.in_user_units(position)
        if len(regression.free) == 1:
            sites = {"intercept": intercept[..., 0], "coef": coef[..., 0, :]}
        else:
            centering = _centering(len(regression.free))
            sites = {"intercept": intercept @ centering.T, "coef": centering @ coef}
        return sites if self.fit_intercept else {"coef": sites["coef"]}


def count_outputs(encoding: Encoding) -> int:
    return 1 if encoding.classes is None else len(encoding.classes) - 1


def _centering(n_outputs: int) -> np.ndarray:
    """The matrix that takes log odds against class 0 to rows that sum to zero."""
    return np.eye(n_outputs + 1, n_outputs, -1) - 1 / (n_outputs + 1)


def _quadratic(prior: Any, n_outputs: int, width: int) -> tuple[np.ndarray, np.ndarray] | None:
    """A prior's mean (width, outputs) and precision (width, outputs, outputs) over the outputs' weights."""
    zero_sum, prior = isinstance(prior, SumToZero), prior.base_dist if isinstance(prior, SumToZero) else prior
    if prior is None or is_flat(prior):
        return np.zeros((width, n_outputs)), np.zeros((width, n_outputs, n_outputs))
    if not isinstance(prior, dist.Normal | ContrastNormal):
        return None
    loc, scale = (np.reshape(value, (-1, width)).T for value in np.broadcast_arrays(prior.loc, prior.scale))
    if zero_sum:
        centering = _centering(n_outputs)
        precision = np.einsum("kc,jk,kd->jcd", centering, scale**-2, centering)
        return np.linalg.solve(precision, (loc / scale**2 @ centering)[..., None])[..., 0], precision
    inverse_correlation = 2 * (np.eye(n_outputs) - 1 / (n_outputs + 1))
    return loc, inverse_correlation / scale[:, :, None] / scale[:, None, :]
