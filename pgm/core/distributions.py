"""Priors that NumPyro lacks: conditional ones, and those of scales and covariances."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln, multigammaln
from numpyro.distributions import constraints
from scipy.special import betaln

from .constrained import ContrastNormal, Ordered, ZeroSumRows
from .matrices import cholesky, solve_triangular
from .records import Array


class Conditional(dist.Distribution):
    """A prior that depends on the value of an earlier site, named by ``parent``."""

    pytree_aux_fields = ("parent",)
    parent: str

    def given(self, value: Array) -> dist.Distribution:
        """The prior when the parent site has this value."""
        raise NotImplementedError

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        raise NotImplementedError(f"This prior depends on {self.parent!r}: call .given(value) first.")

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.sample(None)


class NormalGivenScale(Conditional):
    """Normal(loc, scale / sqrt(count)): a mean seen in ``count`` imagined observations."""

    pytree_data_fields = ("loc", "count")
    support = constraints.real

    def __init__(self, loc: Array, count: Array, parent: str) -> None:
        self.loc, self.count, self.parent = loc, count, parent
        super().__init__(np.broadcast_shapes(np.shape(loc), np.shape(count)), validate_args=False)

    def given(self, value: Array) -> dist.Distribution:
        return dist.Normal(self.loc, value / self.count**0.5)


class NormalGivenSharedScale(NormalGivenScale):
    """As ``NormalGivenScale``, where each row of means has one scale."""

    def given(self, value: Array) -> dist.Distribution:
        return super().given(value[..., None])


class NormalGivenCovariance(Conditional):
    """A vector of means, each seen in ``count`` imagined observations and correlated as the data are.

    With one count for all columns, shape (..., 1), it is Normal(loc, covariance / count).
    """

    pytree_data_fields = ("loc", "count")
    support = constraints.real_vector

    def __init__(self, loc: Array, count: Array, parent: str) -> None:
        self.loc, self.count, self.parent = loc, count, parent
        super().__init__(np.shape(loc)[:-1], np.shape(loc)[-1:], validate_args=False)

    def given(self, value: Array) -> dist.Distribution:
        root = cholesky(jnp.asarray(value)) / self.count[..., None] ** 0.5
        return dist.MultivariateNormal(self.loc, scale_tril=root, validate_args=False)


class RateGivenShape(Conditional):
    """Gamma(count * shape + 1, count * center): a gamma rate under which the data average ``center``."""

    pytree_data_fields = ("center", "count")
    support = constraints.positive

    def __init__(self, center: Array, count: Array, parent: str) -> None:
        self.center, self.count, self.parent = center, count, parent
        super().__init__(np.broadcast_shapes(np.shape(center), np.shape(count)), validate_args=False)

    def given(self, value: Array) -> dist.Distribution:
        return dist.Gamma(self.count * value + 1, self.count * self.center)


class CenteredIntercept(Conditional):
    """The linear predictor at the row ``center`` is Normal(loc, scale), wherever the origin lies.

    With a row of coefficients for each class, ``loc`` and ``scale`` are those of ``ContrastNormal``.
    """

    pytree_data_fields = ("loc", "scale", "center")

    def __init__(self, loc: Array, scale: Array, center: Array, parent: str) -> None:
        self.loc, self.scale, self.center, self.parent = loc, scale, center, parent
        super().__init__((), tuple(size + 1 for size in np.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        return ZeroSumRows(1) if self.event_shape else constraints.real

    def given(self, value: Array) -> dist.Distribution:
        shift = value @ self.center
        if self.event_shape:
            return ContrastNormal(self.loc - (shift[1:] - shift[0]), self.scale)
        return dist.Normal(self.loc - shift, self.scale)


class CenteredIntercepts(Conditional):
    """For each group and column, the linear predictor at the column's ``center`` is Normal(loc, scale).

    If the groups have one intercept in common, that holds for the mean of their linear predictors.
    """

    pytree_data_fields = ("loc", "scale", "center")
    support = constraints.real

    def __init__(self, loc: Array, scale: Array, center: Array, parent: str) -> None:
        self.loc, self.scale, self.center, self.parent = loc, scale, center, parent
        super().__init__(np.shape(loc), validate_args=False)

    def shift(self, coef: Array) -> Array:
        """What coefficients of shape (..., groups, columns, predictors) add to the intercept at the centre."""
        shift = (coef * self.center).sum(-1)
        return shift.mean(-2, keepdims=True) if len(self.loc) == 1 else shift

    def given(self, value: Array) -> dist.Distribution:
        return dist.Normal(self.loc - self.shift(value), self.scale, validate_args=False)


class CenteredRowIntercepts(CenteredIntercept):
    """As ``CenteredIntercept``, independently for each row of coefficients."""

    support = constraints.real_vector

    def __init__(self, loc: Array, scale: Array, center: Array, parent: str) -> None:
        self.loc, self.scale, self.center, self.parent = loc, scale, center, parent
        super(CenteredIntercept, self).__init__((), np.shape(loc), validate_args=False)

    def given(self, value: Array) -> dist.Distribution:
        return dist.Normal(self.loc - value @ self.center, self.scale).to_event(1)


class CenteredCutpoints(CenteredRowIntercepts):
    """Cutpoints less the linear predictor at the row ``center`` are Normal(loc, scale), in increasing order."""

    support = constraints.ordered_vector

    def given(self, value: Array) -> dist.Distribution:
        return Ordered(dist.Normal(self.loc + value @ self.center, self.scale))


class RootInverseGamma(dist.Distribution):
    """A standard deviation whose square is InverseGamma(count / 2, count * scale**2 / 2).

    It is what ``count`` imagined observations with standard deviation ``scale`` would teach.
    """

    pytree_data_fields = ("count", "scale")
    support = constraints.positive

    def __init__(self, count: Array, scale: Array) -> None:
        self.count, self.scale = count, scale
        super().__init__(np.broadcast_shapes(np.shape(count), np.shape(scale)), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        half = self.count / 2
        return self.scale * jnp.sqrt(half / jax.random.gamma(key, half, self.shape(sample_shape)))

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        half = self.count / 2
        ratio = half * (self.scale / value) ** 2
        return half * jnp.log(ratio) - ratio - gammaln(half) + jnp.log(2 / value)


class MultivariateNormal(dist.MultivariateNormal):
    """NumPyro's, for a factor to each of many rows, which ``matrices`` solves a few at a time."""

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        white = solve_triangular(self.scale_tril, (value - self.loc)[..., None], lower=True)[..., 0]
        return (dist.Normal(validate_args=False).log_prob(white) - jnp.log(self.scale_tril.diagonal(0, -2, -1))).sum(-1)


class InverseWishart(dist.Distribution):
    """A covariance matrix with ``dof`` degrees of freedom and the scale matrix ``squares``.

    It is NumPyro's distribution of that name, but factorises nothing until it is used.
    """

    pytree_data_fields = ("dof", "squares")
    support = constraints.positive_definite

    def __init__(self, dof: Array, squares: Array) -> None:
        self.dof, self.squares = dof, squares
        super().__init__(np.shape(squares)[:-2], np.shape(squares)[-2:], validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return dist.InverseWishart(self.dof, self.squares, validate_args=False).sample(key, sample_shape)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        width = self.event_shape[0]
        root, own = jnp.broadcast_arrays(cholesky(jnp.asarray(value)), cholesky(jnp.asarray(self.squares)))
        trace = (solve_triangular(root, own, lower=True) ** 2).sum((-2, -1))
        log_root, log_own = (jnp.log(jnp.diagonal(matrix, 0, -2, -1)).sum(-1) for matrix in (root, own))
        constant = self.dof * (log_own - width * np.log(2) / 2) - multigammaln(self.dof / 2, width)
        return constant - (self.dof + width + 1) * log_root - trace / 2


class ScaledCorrelation(dist.Distribution):
    """A covariance matrix with ``RootInverseGamma`` standard deviations and a uniform correlation matrix.

    Unlike the inverse Wishart, it can be firm about one column and vague about another.
    """

    pytree_data_fields = ("count", "scale")
    support = constraints.positive_definite

    def __init__(self, count: Array, scale: Array) -> None:
        self.count, self.scale = count, scale
        super().__init__(np.shape(scale)[:-1], np.shape(scale)[-1:] * 2, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        scale = RootInverseGamma(self.count, self.scale).sample(first, sample_shape)
        correlation = dist.LKJ(self.event_shape[0], validate_args=False).sample(second, scale.shape[:-1])
        return correlation * scale[..., None] * scale[..., None, :]

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        width, scale = self.event_shape[0], jnp.sqrt(jnp.diagonal(value, 0, -2, -1))
        sizes = np.arange(1, width)  # the volume of correlation matrices is a product over their leading blocks
        log_volume = (sizes * (sizes * np.log(2) + betaln((sizes + 1) / 2, (sizes + 1) / 2))).sum()
        log_jacobian = np.log(2) + width * jnp.log(scale)
        return (RootInverseGamma(self.count, self.scale).log_prob(scale) - log_jacobian).sum(-1) - log_volume


class CenteredBias(Conditional):
    """Each unit's input at the row ``center`` is Normal(0, scale), wherever the origin lies."""

    pytree_data_fields = ("scale", "center")
    support = constraints.real_vector

    def __init__(self, scale: Array, center: Array, parent: str) -> None:
        self.scale, self.center, self.parent = scale, center, parent
        super().__init__((), np.shape(scale), validate_args=False)

    def given(self, value: Array) -> dist.Distribution:
        return dist.Normal(-self.center @ value, self.scale)


class BetaWithZeros(dist.Beta):
    """A Beta in which a concentration of 0 rules that value out. NumPyro's own constructor refuses one."""

    def __init__(self, concentration1: np.ndarray, concentration0: np.ndarray) -> None:
        super().__init__(*(np.where(own > 0, own, 1) for own in (concentration1, concentration0)), validate_args=False)
        self.concentration1, self.concentration0 = concentration1, concentration0
