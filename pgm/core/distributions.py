"""Priors that NumPyro lacks: conditional ones, covariances, tables with structural zeros, and zero-sum rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln, multigammaln
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to
from scipy.special import betaln

from .records import AnyArray


class Conditional(dist.Distribution):
    """A prior that depends on the value of an earlier site, named by ``parent``."""

    pytree_aux_fields = ("parent",)
    parent: str

    def given(self, value: AnyArray) -> dist.Distribution:
        """The prior when the parent site has this value."""
        raise NotImplementedError

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        raise NotImplementedError(f"This prior depends on {self.parent!r}: call .given(value) first.")

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        return self.sample(None)


class NormalGivenScale(Conditional):
    """Normal(loc, scale / sqrt(count)): a mean seen in ``count`` imagined observations."""

    pytree_data_fields = ("loc", "count")
    support = constraints.real

    def __init__(self, loc: AnyArray, count: AnyArray, parent: str) -> None:
        self.loc, self.count, self.parent = loc, count, parent
        super().__init__(np.broadcast_shapes(np.shape(loc), np.shape(count)), validate_args=False)

    def given(self, value: AnyArray) -> dist.Distribution:
        return dist.Normal(self.loc, value / self.count**0.5)


class NormalGivenSharedScale(NormalGivenScale):
    """As ``NormalGivenScale``, where each row of means has one scale."""

    def given(self, value: AnyArray) -> dist.Distribution:
        return super().given(value[..., None])


class NormalGivenCovariance(Conditional):
    """A vector of means, each seen in ``count`` imagined observations and correlated as the data are.

    With one count for all columns, shape (..., 1), it is Normal(loc, covariance / count).
    """

    pytree_data_fields = ("loc", "count")
    support = constraints.real_vector

    def __init__(self, loc: AnyArray, count: AnyArray, parent: str) -> None:
        self.loc, self.count, self.parent = loc, count, parent
        super().__init__(np.shape(loc)[:-1], np.shape(loc)[-1:], validate_args=False)

    def given(self, value: AnyArray) -> dist.Distribution:
        root = jnp.linalg.cholesky(value) / self.count[..., None] ** 0.5
        return dist.MultivariateNormal(self.loc, scale_tril=root, validate_args=False)


class RateGivenShape(Conditional):
    """Gamma(count * shape + 1, count * center): a gamma rate under which the data average ``center``."""

    pytree_data_fields = ("center", "count")
    support = constraints.positive

    def __init__(self, center: AnyArray, count: AnyArray, parent: str) -> None:
        self.center, self.count, self.parent = center, count, parent
        super().__init__(np.broadcast_shapes(np.shape(center), np.shape(count)), validate_args=False)

    def given(self, value: AnyArray) -> dist.Distribution:
        return dist.Gamma(self.count * value + 1, self.count * self.center)


class CenteredIntercept(Conditional):
    """The linear predictor at the row ``center`` is Normal(loc, scale), wherever the origin lies.

    With a row of coefficients for each class, ``loc`` and ``scale`` are those of ``ContrastNormal``.
    """

    pytree_data_fields = ("loc", "scale", "center")

    def __init__(self, loc: AnyArray, scale: AnyArray, center: AnyArray, parent: str) -> None:
        self.loc, self.scale, self.center, self.parent = loc, scale, center, parent
        super().__init__((), tuple(size + 1 for size in np.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        return ZeroSumRows(1) if self.event_shape else constraints.real

    def given(self, value: AnyArray) -> dist.Distribution:
        shift = value @ self.center
        if self.event_shape:
            return ContrastNormal(self.loc - (shift[1:] - shift[0]), self.scale)
        return dist.Normal(self.loc - shift, self.scale)


class RootInverseGamma(dist.Distribution):
    """A standard deviation whose square is InverseGamma(count / 2, count * scale**2 / 2).

    It is what ``count`` imagined observations with standard deviation ``scale`` would teach.
    """

    pytree_data_fields = ("count", "scale")
    support = constraints.positive

    def __init__(self, count: AnyArray, scale: AnyArray) -> None:
        self.count, self.scale = count, scale
        super().__init__(np.broadcast_shapes(np.shape(count), np.shape(scale)), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        half = self.count / 2
        return self.scale * jnp.sqrt(half / jax.random.gamma(key, half, self.shape(sample_shape)))

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        half = self.count / 2
        ratio = half * (self.scale / value) ** 2
        return half * jnp.log(ratio) - ratio - gammaln(half) + jnp.log(2 / value)


class InverseWishart(dist.Distribution):
    """A covariance matrix with ``dof`` degrees of freedom and the scale matrix ``squares``.

    It is NumPyro's distribution of that name, but factorises nothing until it is used.
    """

    pytree_data_fields = ("dof", "squares")
    support = constraints.positive_definite

    def __init__(self, dof: AnyArray, squares: AnyArray) -> None:
        self.dof, self.squares = dof, squares
        super().__init__(np.shape(squares)[:-2], np.shape(squares)[-2:], validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        return dist.InverseWishart(self.dof, self.squares, validate_args=False).sample(key, sample_shape)

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        width = self.event_shape[0]
        root, own = jnp.broadcast_arrays(jnp.linalg.cholesky(value), jnp.linalg.cholesky(self.squares))
        trace = (jax.scipy.linalg.solve_triangular(root, own, lower=True) ** 2).sum((-2, -1))
        log_root, log_own = (jnp.log(jnp.diagonal(matrix, 0, -2, -1)).sum(-1) for matrix in (root, own))
        constant = self.dof * (log_own - width * np.log(2) / 2) - multigammaln(self.dof / 2, width)
        return constant - (self.dof + width + 1) * log_root - trace / 2


class ScaledCorrelation(dist.Distribution):
    """A covariance matrix with ``RootInverseGamma`` standard deviations and a uniform correlation matrix.

    Unlike the inverse Wishart, it can be firm about one column and vague about another.
    """

    pytree_data_fields = ("count", "scale")
    support = constraints.positive_definite

    def __init__(self, count: AnyArray, scale: AnyArray) -> None:
        self.count, self.scale = count, scale
        super().__init__(np.shape(scale)[:-1], np.shape(scale)[-1:] * 2, validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        first, second = jax.random.split(key)
        scale = RootInverseGamma(self.count, self.scale).sample(first, sample_shape)
        correlation = dist.LKJ(self.event_shape[0], validate_args=False).sample(second, scale.shape[:-1])
        return correlation * scale[..., None] * scale[..., None, :]

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        width, scale = self.event_shape[0], jnp.sqrt(jnp.diagonal(value, 0, -2, -1))
        sizes = np.arange(1, width)  # the volume of correlation matrices is a product over their leading blocks
        log_volume = (sizes * (sizes * np.log(2) + betaln((sizes + 1) / 2, (sizes + 1) / 2))).sum()
        log_jacobian = np.log(2) + width * jnp.log(scale)
        return (RootInverseGamma(self.count, self.scale).log_prob(scale) - log_jacobian).sum(-1) - log_volume


class _Static:
    """Pytree plumbing for a constraint or transform that one hashable value describes."""

    def __init__(self, form: Any) -> None:
        self.form = form

    def tree_flatten(self) -> tuple[Any, Any]:
        return (), ((), {"form": self.form})

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, type(self)) and other.form == self.form


class ZeroSumRows(_Static, constraints.Constraint):
    """Arrays of ``form`` dimensions that sum to zero over the first."""

    @property
    def event_dim(self) -> int:
        return self.form

    def __call__(self, x: AnyArray) -> AnyArray:
        balanced = abs(x.sum(-self.form)) <= 1e-6 * abs(x).sum(-self.form)
        return balanced.all(tuple(range(1 - self.form, 0)))

    def feasible_like(self, prototype: AnyArray) -> AnyArray:
        return jnp.zeros_like(prototype)

    def __repr__(self) -> str:
        return "values that sum to zero over classes"


class _FromContrasts(_Static, Transform):
    """Differences from the first row, to rows that sum to zero."""

    @property
    def domain(self) -> Any:
        return constraints.independent(constraints.real, self.form)

    @property
    def codomain(self) -> Any:
        return ZeroSumRows(self.form)

    def __call__(self, x: AnyArray) -> AnyArray:
        rows = jnp.insert(x, 0, 0.0, axis=-self.form)
        return rows - rows.mean(-self.form, keepdims=True)

    def _inverse(self, y: AnyArray) -> AnyArray:
        first, others = jnp.split(y, [1], axis=-self.form)
        return others - first

    def log_abs_det_jacobian(self, x: AnyArray, y: AnyArray, intermediates: Any = None) -> AnyArray:
        return jnp.zeros(x.shape[: -self.form])  # densities are stated over the contrasts

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(size + (axis == len(shape) - self.form) for axis, size in enumerate(shape))

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(size - (axis == len(shape) - self.form) for axis, size in enumerate(shape))


class ContrastNormal(dist.Distribution):
    """Rows, one a class, that sum to zero. Row k less the first row is Normal(loc[k - 1], scale[k - 1]).

    The differences have correlation 1/2, so with equal scales no class is special.
    """

    pytree_data_fields = ("loc", "scale")

    def __init__(self, loc: AnyArray, scale: AnyArray) -> None:
        self.loc, self.scale = loc, scale
        super().__init__((), _FromContrasts(np.ndim(loc)).forward_shape(np.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        return ZeroSumRows(self.event_dim)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        transform = _FromContrasts(self.event_dim)
        noise = transform.inv(jax.random.normal(key, self.shape(sample_shape))) / 2**0.5
        return transform(self.loc + self.scale * noise)

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        axis, n_classes = -self.event_dim, self.event_shape[0]
        z = (_FromContrasts(self.event_dim).inv(value) - self.loc) / self.scale
        squares = z**2 - z * z.sum(axis, keepdims=True) / n_classes
        constant = jnp.log(self.scale) + (np.log(np.pi) + np.log(n_classes) / (n_classes - 1)) / 2
        return -(squares + constant).sum(tuple(range(axis, 0)))


class SumToZero(dist.Distribution):
    """Any real prior, conditioned on its rows summing to zero. The density is not normalised."""

    pytree_data_fields = ("base_dist",)

    def __init__(self, base_dist: dist.Distribution) -> None:
        self.base_dist = base_dist
        super().__init__((), base_dist.shape(), validate_args=False)

    @property
    def support(self) -> Any:
        return ZeroSumRows(self.event_dim)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        if not isinstance(self.base_dist, dist.Normal):
            raise NotImplementedError("Of priors conditioned on a zero sum, only the normal can be drawn.")
        free, variance = self.base_dist.sample(key, sample_shape), self.base_dist.variance
        return free - variance / variance.sum(0) * free.sum(-self.event_dim, keepdims=True)

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        return self.base_dist.to_event().log_prob(value)


class _Masked(_Static):
    """``form`` is the shape of a probability table and the flat positions of its allowed cells."""

    @property
    def allowed(self) -> np.ndarray:
        shape, cells = self.form
        return np.isin(np.arange(np.prod(shape)), cells).reshape(shape)


class MaskedSimplex(_Masked, constraints.Constraint):
    """Probability tables that are zero outside the allowed cells."""

    @property
    def event_dim(self) -> int:
        return len(self.form[0])

    def __call__(self, x: AnyArray) -> AnyArray:
        rows = constraints.simplex(x) & ((x == 0) | self.allowed).all(-1)
        return rows.all(tuple(range(1 - self.event_dim, 0)))

    def feasible_like(self, prototype: AnyArray) -> AnyArray:
        return jnp.broadcast_to(self.allowed / self.allowed.sum(-1, keepdims=True), prototype.shape)

    def __repr__(self) -> str:
        return "probabilities that respect the structural zeros"


class _FromLogOdds(_Masked, Transform):
    """Log odds of each allowed cell against the first allowed one in its row, to a table."""

    @property
    def domain(self) -> Any:
        return constraints.real_vector

    @property
    def codomain(self) -> Any:
        return MaskedSimplex(self.form)

    @property
    def _free(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.allowed & (self.allowed.cumsum(-1) > 1))

    def __call__(self, x: AnyArray) -> AnyArray:
        log_odds = jnp.zeros(self.forward_shape(x.shape)).at[(..., *self._free)].set(x)
        return jax.nn.softmax(jnp.where(self.allowed, log_odds, -jnp.inf))

    def _inverse(self, y: AnyArray) -> AnyArray:
        first = jnp.where(self.allowed & (self.allowed.cumsum(-1) == 1), y, 0).sum(-1, keepdims=True)
        return jnp.log((y / first)[(..., *self._free)])

    def log_abs_det_jacobian(self, x: AnyArray, y: AnyArray, intermediates: Any = None) -> AnyArray:
        return jnp.log(jnp.where(self.allowed, y, 1)).sum(tuple(range(-len(self.form[0]), 0)))

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], *self.form[0])

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: -len(self.form[0])], len(self._free[0]))


class MaskedDirichlet(dist.Distribution):
    """Dirichlet rows in which a concentration of 0 is a structural zero, outside the sampled simplex."""

    pytree_data_fields = ("concentration",)
    pytree_aux_fields = ("_form",)

    def __init__(self, concentration: AnyArray) -> None:
        self.concentration = concentration
        self._form = (np.shape(concentration), tuple(np.flatnonzero(concentration).tolist()))
        super().__init__((), np.shape(concentration), validate_args=False)

    @property
    def support(self) -> Any:
        return MaskedSimplex(self._form)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> AnyArray:
        allowed = self.concentration > 0
        logs = jax.random.loggamma(key, jnp.where(allowed, self.concentration, 1), self.shape(sample_shape))
        return jax.nn.softmax(jnp.where(allowed, logs, -jnp.inf))

    def log_prob(self, value: AnyArray, intermediates: Any = None) -> AnyArray:
        allowed = self.concentration > 0
        safe = jnp.where(allowed, self.concentration, 1)
        cells = (safe - 1) * jnp.log(jnp.where(allowed, value, 1)) - gammaln(safe)
        return cells.sum(tuple(range(-self.event_dim, 0))) + gammaln(self.concentration.sum(-1)).sum()


def dirichlet(concentration: np.ndarray) -> dist.Distribution:
    """The prior of a probability table, with structural zeros where the concentration is 0."""
    if concentration.all() and concentration.shape[-1] > 1:
        return dist.Dirichlet(concentration, validate_args=False)
    return MaskedDirichlet(concentration)


biject_to.register(ZeroSumRows, lambda constraint: _FromContrasts(constraint.form))
biject_to.register(MaskedSimplex, lambda constraint: _FromLogOdds(constraint.form))
