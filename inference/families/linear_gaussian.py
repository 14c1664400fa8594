"""Gaussian or lognormal columns with predictors or common parameters.

Given the scales the coefficients are conjugate, by generalised least squares, and given those so are the scales. Under
maximum likelihood the two steps are the exact M step, unless coefficients are common or correlated columns have
different predictors.
"""

import math
import operator
from typing import Any

import numpy as np
import numpyro.distributions as dist

from pgm.core.distributions import CenteredIntercepts
from pgm.core.matrices import cholesky
from pgm.core.priors import Priors
from pgm.core.records import Array, Sites, namespace

from ..noise import Noise
from .base import NOBODY, Cells, Clusters, Pick, Posterior, Sums
from .correlated import Correlated
from .moves import moved_normal
from .multivariate import Scatter, diagonal, invert_lower, normal_log_density
from .regressed import Hyperparameters, Regressed
from .statistics import Moments, Statistics

_RIDGE = 1e-13  # of each diagonal entry. It only damps a step, along directions of which the rows say nothing.


class Gram(Statistics):
    """Weighted products of the centred predictors, a 1, and the residuals under the coefficients ``anchor``.

    A block is one column, or all of them if they are correlated. ``products`` has shape (groups, blocks, n, n), with
    the block's terms column after column and then its residuals. ``anchor`` has shape (groups, columns, terms).
    """

    products: Array
    anchor: Array

    def moved(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """The products among the terms, of terms with residuals, and among the residuals, at other coefficients."""
        (n_groups, n_blocks, *_), n_terms = self.products.shape, self.anchor.shape[2]
        width = self.anchor.shape[1] // n_blocks
        terms, cross = self.products[..., :-width, :-width], self.products[..., :-width, -width:]
        step = (coefficients - self.anchor).reshape(n_groups, n_blocks, width, n_terms, 1) * np.eye(width)[:, None]
        step = step.reshape(cross.shape)
        moved = cross - terms @ step
        return terms, moved, self.products[..., -width:, -width:] - step.mT @ cross - moved.mT @ step


class LinearGaussian(Regressed):
    @property
    def _spread(self) -> str:
        """The name of the scale or covariance."""
        return self.parameters[0]

    def coefficients(self, values: Sites) -> Array:
        """Those of the centred predictors and of a 1, shape (..., groups or 1, columns, terms)."""
        if not self.has_predictors:
            return values["mean"][..., None]
        level = self.predictor(values, self.input_mean)[..., None]
        xp = namespace(level)
        return xp.concatenate([values["coef"] + xp.zeros(level.shape), level], -1)

    def level(self, values: Sites) -> np.ndarray:
        return np.asarray(values["mean"])

    # The E step.

    def log_density(self, values: Sites, cells: Cells) -> Array:
        values = self.by_group(values)
        residual, centred = self._residuals(values, cells), self._centred(values)
        if self.joint:
            return self.base.log_density(centred, cells._replace(x=residual))
        scale, xp = self.base.marginal(centred)["scale"][..., None], namespace(residual)
        stretch = xp.log(cells.x) if self.domain == "positive" else 0
        return cells.seen(normal_log_density(residual**2, scale) - stretch).sum(1)

    def sums(self, values: Sites, cells: Cells, shares: Array, noise: Noise | None = None) -> Sums:
        values = self.by_group(values)
        residual, terms, xp = self._residuals(values, cells), self._terms(cells), namespace(shares, cells.x)
        if isinstance(self.base, Correlated):
            residual, unseen = self.base.completed(self._centred(values), cells._replace(x=residual), shares, noise)
            residual, terms, weight = residual[:, None], terms.reshape(1, -1, terms.shape[-1]), shares[:, None]
        else:
            residual, unseen = residual[:, :, None], xp.zeros((self.size, 1, 1))
            weight = cells.seen(shares[:, None])
        both = xp.concatenate([xp.broadcast_to(terms, (self.size, *terms.shape)), residual], 2)
        before = (terms.shape[1], 0)
        return ((both * weight[:, :, None]) @ both.mT + xp.pad(unseen, [(0, 0), before, before])[:, None],)

    def statistics(self, values: Sites, sums: Sums) -> Gram:
        return Gram(sums[0], self.coefficients(self.by_group(values)))

    def score(self, statistics: Gram, values: Sites) -> Sites:
        own = self.by_group(values)
        pull = self._normal_equations(statistics, own)[1].reshape(statistics.anchor.shape)
        found = self.base.score(self._scatter(statistics, own, False), self._centred(own)) | {"mean": pull[..., -1]}
        found |= {"intercept": pull[..., -1], "coef": pull[..., :-1] + pull[..., -1:] * self.input_mean}
        return {name: found[name].sum(0, keepdims=True) if name in self.common else found[name] for name in values}

    # Priors and updates.

    def _priors(self, hyperparameters: Hyperparameters, believed: np.ndarray) -> Priors:
        loc, scale = hyperparameters["loc"], hyperparameters["spread"] / np.sqrt(hyperparameters["count"])
        own = self.base.priors(self._narrowed(hyperparameters, believed), believed)
        return own | {"mean": dist.Normal(loc, scale, validate_args=False)} | self._regression_priors(loc, scale)

    def can_update(self, priors: Priors, fixed: Sites, values: Sites, no_rows: Any, by_mle: bool) -> bool:
        normal = all(isinstance(priors[name], dist.Normal | CenteredIntercepts) for name in self._free(fixed))
        known = {"mean": no_rows.mean}
        has_step = self._spread in fixed or self.base.posterior(no_rows, priors, known) is not None
        return by_mle or (normal and has_step)

    def update(self, statistics: Gram, priors: Priors, fixed: Sites, values: Sites, pick: Pick) -> Sites | None:
        found = values | self._regressed(statistics, priors, fixed, values, pick, with_prior=True)
        if self._spread in fixed:
            return found
        scatter = self._scatter(statistics, found, self._spread in self.common)
        posterior = self.base.posterior(scatter, priors, {"mean": scatter.mean})
        return None if posterior is None else found | {self._spread: pick(posterior)[self._spread]}

    def maximize(self, statistics: Gram, priors: Priors, fixed: Sites, values: Sites, floor: Array | None) -> Sites:
        found = values | self._regressed(statistics, priors, fixed, values, operator.methodcaller("mode"), False)
        scatter = self._scatter(statistics, found, self._spread in self.common)
        known = {"mean": scatter.mean}
        spread = self.base.maximize(scatter, priors, known, values | known, floor)
        assert spread is not None
        return found | {self._spread: spread[self._spread]} | fixed

    def collapsed(self, values: Sites, statistics: Gram, floor: np.ndarray) -> np.ndarray:
        return self.base.collapsed(self._centred(self.by_group(values)), statistics, floor)

    def start(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        """A regression within each cluster; or, since lines may cross, through a few rows that are drawn at random."""
        values = self.from_base(self.base.start(clusters, priors, rng))
        if not self.has_predictors:
            return values
        members, weight = clusters.members, clusters.members.sum(0)
        if through_few := self.size > 1 and rng.random() < 0.5:
            members = rng.multinomial(self.input_mean.shape[1] + 2, weight / weight.sum(), self.size) * 1.0
        statistics = self.statistics(values, self.sums(values, self.cells(clusters.x), members))
        weak = self.priors(self._rough_hyperparameters(), np.zeros((self.size, len(self.input_mean)), bool))
        fixed = {self._spread: values[self._spread]} if through_few else {}
        return self.update(statistics, weak, fixed, values, operator.methodcaller("mode")) or values

    def filled(self, values: Sites, wide: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if not isinstance(self.base, Correlated):
            return super().filled(values, wide, shares)
        cells = self.cells(wide)
        residual = self._residuals(values, cells)
        completed = self.base.completed(self._centred(values), cells._replace(x=residual), shares.T, None)[0]
        return np.einsum("gjr,rg->rj", cells.x - residual + completed, shares)

    def _rough_hyperparameters(self) -> Hyperparameters:
        own = {"loc": self.mean, "count": 0.01, "dof": 2.0, "spread": np.divide(self.unit, self.size)}
        return {name: np.full((self.size, len(self.input_mean)), value) for name, value in own.items()}

    def _terms(self, cells: Cells) -> Array:
        """The centred predictors and a 1, shape (columns, terms, rows)."""
        xp = namespace(cells.x, self.input_mean)
        ones = xp.ones((len(cells.x), 1, cells.x.shape[1]))
        return ones if cells.inputs is None else xp.concatenate([cells.inputs - self.input_mean[..., None], ones], 1)

    def _residuals(self, values: Sites, cells: Cells) -> Array:
        """Shape (groups, columns, rows)."""
        terms, coefficients = self._terms(cells), self.coefficients(values)
        slopes = sum(coefficients[..., i, None] * terms[:, i] for i in range(terms.shape[1] - 1))
        return self.base.features(cells.x) - coefficients[..., -1:] - slopes

    def _centred(self, values: Sites) -> Sites:
        """The base's parameters for the residuals."""
        spread = values[self._spread]
        return {self._spread: spread, "mean": namespace(spread).zeros((len(spread), len(self.input_mean)))}

    def _scatter(self, statistics: Gram, values: Sites, pooled: bool) -> Moments | Scatter:
        """The base's statistics of the residuals at these values, about 0."""
        terms, _, squares = statistics.moved(self.coefficients(values))
        count, squares = (own.sum(0, keepdims=True) if pooled else own for own in (terms[..., -1, -1], squares))
        zeros = namespace(count).zeros((len(count), len(self.input_mean)))
        if self.joint:
            return Scatter(count, zeros, (squares + squares.mT)[:, 0] / 2)
        return Moments(count, zeros, squares[..., 0, 0].clip(min=0))

    def _normal_equations(self, statistics: Gram, values: Sites) -> tuple[Array, Array]:
        """The curvature and the gradient of the log likelihood in each group's and block's ``coefficients``."""
        terms, cross, _ = statistics.moved(self.coefficients(values))
        n_terms = statistics.anchor.shape[2]
        if self.joint:
            whitener = invert_lower(cholesky(values["covariance"]))
            precision = (whitener.mT @ whitener)[:, None]
        else:
            precision = self.base.marginal(self._centred(values))["scale"][..., None, None] ** -2.0
        by_term = precision.repeat(n_terms, -2)
        return terms * by_term.repeat(n_terms, -1), (cross * by_term).sum(-1)

    def _free(self, fixed: Sites) -> list[str]:
        return [name for name in self.parameters[1:] if name not in fixed]

    def _regressed(
        self, statistics: Gram, priors: Priors, fixed: Sites, values: Sites, pick: Pick, with_prior: bool
    ) -> Sites:
        """The step of the free coefficients, for all groups at once. A column's are one vector, in which a centred
        intercept stands for the linear predictor at its prior's centre."""
        if not (free := self._free(fixed)):
            return {}
        prior, xp = priors.get("intercept"), namespace(statistics.products)
        centred = prior if isinstance(prior, CenteredIntercepts) and "intercept" in free else None
        sizes = [math.prod(values[name].shape) // len(self.input_mean) for name in free]

        def packed(own: dict[str, Array]) -> Array:
            whole = (xp.broadcast_to(own[name], values[name].shape) for name in free)
            return xp.concatenate([own.swapaxes(0, 1).reshape(len(self.input_mean), -1) for own in whole], -1)

        def unpacked(vectors: Array) -> Sites:
            """A change in the sites, from one of shape (..., columns, size)."""
            lead = vectors.shape[:-1]
            change = {name: xp.zeros(lead[:-1] + values[name].shape) for name in self.parameters[1:]}
            for name, own in zip(free, xp.split(vectors, np.cumsum(sizes[:-1], dtype=int), -1), strict=True):
                own = own.reshape(*lead, len(values[name]), *values[name].shape[2:])
                change[name] = own.swapaxes(len(lead) - 1, len(lead))
            return change | ({"intercept": change["intercept"] - centred.shift(change["coef"])} if centred else {})

        curvature, gradient = self._normal_equations(statistics, self.by_group(values))
        n_blocks, size = curvature.shape[1], sum(sizes)
        width = len(self.input_mean) // n_blocks
        axes = (
            xp.eye(width * size).reshape(-1, 1, width, size).repeat(n_blocks, 1).reshape(-1, len(self.input_mean), size)
        )
        effect = xp.broadcast_to(self.coefficients(unpacked(axes)), (len(axes), *statistics.anchor.shape))
        effect = xp.moveaxis(effect.reshape(len(axes), self.size, n_blocks, -1), 0, -1)
        curvature, gradient = (effect.mT @ curvature @ effect).sum(0), (effect * gradient[..., None]).sum((0, 2))
        firmness = _RIDGE * diagonal(curvature) + NOBODY
        if with_prior:
            given = {name: priors[name] for name in free} | (
                {"intercept": centred.given(values["coef"])} if centred else {}
            )
            precision = packed({name: own.scale**-2.0 for name, own in given.items()}).reshape(n_blocks, -1)
            gap = packed({name: own.loc - values[name] for name, own in given.items()}).reshape(n_blocks, -1)
            firmness, gradient = precision, gradient + precision * gap
        step = pick(_Step.of(curvature + firmness[..., None] * xp.eye(width * size), gradient))["step"]
        return {name: values[name] + own for name, own in unpacked(step.reshape(-1, size)).items()}


class _Step(Posterior):
    """The normal distribution of a change in some values: ``root.T @ step`` has the mean ``pull`` and unit variance."""

    whitener: Array  # the inverse of the root of its precision
    pull: Array

    @classmethod
    def of(cls, precision: Array, gradient: Array) -> "_Step":
        whitener = invert_lower(cholesky(precision))
        return cls(whitener, (whitener * gradient[:, None]).sum(-1))

    def mode(self) -> Sites:
        return self._at(self.pull)

    def move(self, values: Sites, noise: Noise) -> Sites:
        return self._at(self.pull + moved_normal(-self.pull, noise))

    def _at(self, white: Array) -> Sites:
        return {"step": (self.whitener * white[..., None]).sum(1)}
