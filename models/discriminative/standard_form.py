"""A regression between its sites, in the user's units, and the standardised weights that its fast paths take."""

import functools
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgm.core.constrained import ContrastNormal, SumToZero
from pgm.core.distributions import CenteredIntercept
from pgm.core.priors import is_flat
from pgm.core.records import Array, Sites
from pgm.core.settings import MLE, Method
from pgm.core.sources import Batch
from pgm.inference import Data, EarlierRows, Glm, Model, NormalPrior, Predictors, Response, Summary, sample_rows

from ..shared.definition import Definition, Problem
from .features import Scales, recoding_between, split_exposure

WEIGHTS = {"intercept", "coef"}  # the sites of the linear predictor


class StandardForm(NamedTuple):
    """Weights are for centred and scaled features. Above two classes they are log odds against the first.

    ``glm`` has the whole problem only if it ``is_normal``: no weight is fixed, and their priors are normal or flat.
    """

    problem: Problem[Definition]
    glm: Glm
    is_normal: bool

    @classmethod
    def of(cls, problem: Problem[Definition], family: Response, rng: np.random.Generator) -> "StandardForm":
        model, statistics, classes = problem.model, problem.statistics, problem.encoding.classes
        centered = "intercept" in model.priors and "intercept" not in model.fixed
        center, spread, *_ = Scales.of(problem.encoding, statistics.features, centered)
        free = free_weights(model, 1 if classes is None else len(classes) - 1)
        prior = normal_prior(model, isinstance(problem.settings, MLE), center, spread, len(free))
        glm = Glm(
            family.replace(known={site: value for site, value in model.fixed.items() if site not in WEIGHTS}),
            problem.rows.map(functools.partial(predictors_of, model)),
            predictors_of(model, sample_rows(problem.rows, rng)),
            center,
            spread,
            family.predictor_scale(statistics.response, "intercept" in model.priors)[0],
            prior or NormalPrior.none(*free.shape),
            free,
        )
        if (past := problem.earlier) is not None and isinstance(summary := past.result.memory, Summary):
            recoding = recoding_between(past.encoding, past.statistics, problem.encoding, statistics)
            glm = glm._replace(earlier=EarlierRows.of(summary, recoding, center, spread, classes is not None))
        return cls(problem, glm, prior is not None)

    @property
    def is_stream(self) -> bool:
        return isinstance(self.problem.source, Batch) and self.problem.source.whole is None

    @property
    def has_auxiliary(self) -> bool:
        """Whether any site but the weights is to be estimated."""
        return bool(self.problem.model.priors.keys() - self.problem.model.fixed.keys() - WEIGHTS)

    @property
    def is_unpenalized(self) -> bool:
        return is_unpenalized(self.problem.model, self.problem.settings)

    def without(self, features: np.ndarray) -> "StandardForm":
        """With the coefficients of these features held at 0, and no others."""
        model = self.problem.model.replace(pinned=held_at_zero(self.problem.model, features))
        glm = self.glm._replace(free=free_weights(model, len(self.glm.free)))
        return self._replace(problem=self.problem.replace(model=model), glm=glm)

    def sites(self, position: np.ndarray) -> Sites:
        """From free weights of shape (..., free)."""
        sites = user_units(self.glm.weights(position), self.glm.center, self.glm.spread)
        return sites if "intercept" in self.problem.model.priors else {"coef": sites["coef"]}

    def position(self, sites: Sites) -> np.ndarray:
        """The inverse of ``sites``."""
        return standard_weights(sites, self.glm.center, self.glm.spread)[self.glm.free]


def predictors_of(model: Model, data: Data) -> Data:
    """A column after the features is the exposure, whose logarithm is the offset. Sparse features stay sparse."""
    features, exposure = split_exposure(data.X, model.priors["coef"].shape()[-1])
    with np.errstate(divide="ignore"):  # nothing is expected without any exposure
        return data._replace(X=Predictors(features, np.log(exposure[:, 0]) if exposure.size else None))


def user_units(weights: Array, center: Array, spread: Array) -> Sites:
    """The sites, from weights of shape (..., outputs, 1 + features)."""
    coef = weights[..., 1:] / spread
    intercept = weights[..., 0] - coef @ center
    if weights.shape[-2] == 1:
        return {"intercept": intercept[..., 0], "coef": coef[..., 0, :]}
    return {"intercept": intercept @ (centering := _centering(weights.shape[-2])).T, "coef": centering @ coef}


def standard_weights(sites: Sites, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The inverse of ``user_units``, for one value of each site."""
    values = (sites.get("intercept", np.zeros(sites["coef"].shape[:-1])), sites["coef"])
    intercept, coef = (own[1:] - own[0] if sites["coef"].ndim > 1 else own[None] for own in values)
    return np.column_stack([intercept + coef @ center, coef * spread])


def is_unpenalized(model: Model, settings: Method) -> bool:
    prior = model.priors["coef"]
    return isinstance(settings, MLE) or is_flat(prior.base_dist if isinstance(prior, SumToZero) else prior)


def held_at_zero(model: Model, features: np.ndarray) -> Sites:
    """A model's ``pinned``, for the coefficients of some features."""
    return {"coef": np.where(features, np.zeros(model.priors["coef"].shape()), np.nan)} if features.any() else {}


def free_weights(model: Model, n_outputs: int) -> np.ndarray:
    """Which weights are estimated, shape (outputs, 1 + features)."""
    pinned = np.atleast_2d(model.pinned.get("coef", np.full(model.priors["coef"].shape(), np.nan)))[0]
    return np.tile(np.append("intercept" in model.priors.keys() - model.fixed.keys(), np.isnan(pinned)), (n_outputs, 1))


def normal_prior(
    model: Model, by_mle: bool, center: np.ndarray, spread: np.ndarray, n_outputs: int
) -> NormalPrior | None:
    """``None`` if a weight is fixed, or has a prior that is neither normal nor flat."""
    if WEIGHTS & model.fixed.keys():
        return None
    if by_mle:
        return NormalPrior.none(n_outputs, 1 + len(center))
    coef, intercept, anchor = model.priors["coef"], model.priors.get("intercept"), np.zeros(len(center))
    if isinstance(intercept, CenteredIntercept):
        intercept, anchor = intercept.given(np.zeros(coef.shape())), np.asarray(intercept.center)
    first, rest = _quadratic(intercept, n_outputs, 1), _quadratic(coef, n_outputs, len(center))
    if first is None or rest is None:
        return None
    mean = np.vstack([first[0], rest[0] * spread[:, None]])
    precision = np.concatenate([first[1], rest[1] / spread[:, None, None] ** 2])
    return NormalPrior(np.append(1, (anchor - center) / spread), mean, precision)


def _centering(n_outputs: int) -> np.ndarray:
    """The matrix that takes log odds against class 0 to rows that sum to zero."""
    return np.eye(n_outputs + 1, n_outputs, -1) - 1 / (n_outputs + 1)


def _quadratic(prior: dist.Distribution | None, n_outputs: int, width: int) -> tuple[np.ndarray, np.ndarray] | None:
    """A prior's mean (width, outputs) and precision (width, outputs, outputs) over the outputs' weights."""
    zero_sum, prior = isinstance(prior, SumToZero), prior.base_dist if isinstance(prior, SumToZero) else prior
    if prior is None or is_flat(prior):
        return np.zeros((width, n_outputs)), np.zeros((width, n_outputs, n_outputs))
    if not isinstance(prior, dist.Normal | ContrastNormal):
        return None
    loc, scale = (
        np.reshape(value, (-1, width) if width else np.atleast_2d(value).shape).T
        for value in np.broadcast_arrays(prior.loc, prior.scale)
    )
    if zero_sum:
        centering = _centering(n_outputs)
        precision = np.einsum("kc,jk,kd->jcd", centering, scale**-2, centering)
        return np.linalg.solve(precision, (loc / scale**2 @ centering)[..., None])[..., 0], precision
    inverse_correlation = 2 * (np.eye(n_outputs) - 1 / (n_outputs + 1))
    return loc, inverse_correlation / scale[:, :, None] / scale[:, None, :]
