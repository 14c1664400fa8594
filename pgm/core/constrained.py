"""Priors on restricted ranges: rows that sum to zero, ordered numbers, a correlation, and structural zeros."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to

from .records import Array

_TRIES = 256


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

    def __call__(self, x: Array) -> Array:
        balanced = jnp.abs(x.sum(-self.form)) <= 1e-6 * jnp.abs(x).sum(-self.form)
        return balanced.all(tuple(range(1 - self.form, 0)))

    def feasible_like(self, prototype: Array) -> Array:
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

    def __call__(self, x: Array) -> Array:
        rows = jnp.insert(x, 0, 0.0, axis=-self.form)
        return rows - rows.mean(-self.form, keepdims=True)

    def _inverse(self, y: Array) -> Array:
        first, others = jnp.split(y, [1], axis=-self.form)
        return others - first

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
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

    def __init__(self, loc: Array, scale: Array) -> None:
        self.loc, self.scale = loc, scale
        super().__init__((), _FromContrasts(np.ndim(loc)).forward_shape(np.shape(loc)), validate_args=False)

    @property
    def support(self) -> Any:
        return ZeroSumRows(self.event_dim)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        transform = _FromContrasts(self.event_dim)
        noise = transform.inv(jax.random.normal(key, self.shape(sample_shape))) / 2**0.5
        return transform(self.loc + self.scale * noise)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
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

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        if not isinstance(self.base_dist, dist.Normal):
            raise NotImplementedError("Of priors conditioned on a zero sum, only the normal can be drawn.")
        free, variance = self.base_dist.sample(key, sample_shape), self.base_dist.variance
        return free - variance / variance.sum(0) * free.sum(-self.event_dim, keepdims=True)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.base_dist.to_event().log_prob(value)


class Ordered(dist.Distribution):
    """Independent real numbers, conditioned on increasing. The density is normalised if they are alike."""

    pytree_data_fields = ("base_dist",)
    support = constraints.ordered_vector

    def __init__(self, base_dist: dist.Distribution) -> None:
        self.base_dist = base_dist
        super().__init__((), base_dist.shape(), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        """The first of many tries that is in order. If the numbers are alike, sorting any try is exact."""
        tries = self.base_dist.sample(key, (_TRIES, *sample_shape))
        first = (jnp.diff(tries) > 0).all(-1).argmax(0)
        return jnp.sort(jnp.take_along_axis(tries, first[None, ..., None], 0)[0])

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.base_dist.log_prob(value).sum(-1) + gammaln(self.event_shape[0] + 1.0)


class OneCorrelation(dist.Distribution):
    """The Cholesky factor of a 2 x 2 correlation matrix, whose correlation follows ``base_dist``."""

    pytree_data_fields = ("base_dist",)
    support = constraints.corr_cholesky

    def __init__(self, base_dist: dist.Distribution) -> None:
        self.base_dist = base_dist
        super().__init__(base_dist.batch_shape, (2, 2), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        r = self.base_dist.sample(key, sample_shape)
        return jnp.stack([jnp.ones_like(r), 0 * r, r, jnp.sqrt(1 - r**2)], -1).reshape(*r.shape, 2, 2)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.base_dist.log_prob(value[..., 1, 0])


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

    def __call__(self, x: Array) -> Array:
        rows = constraints.simplex(x) & ((x == 0) | self.allowed).all(-1)
        return rows.all(tuple(range(1 - self.event_dim, 0)))

    def feasible_like(self, prototype: Array) -> Array:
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

    def __call__(self, x: Array) -> Array:
        log_odds = jnp.zeros(self.forward_shape(x.shape)).at[(..., *self._free)].set(x)
        return jax.nn.softmax(jnp.where(self.allowed, log_odds, -jnp.inf))

    def _inverse(self, y: Array) -> Array:
        first = jnp.where(self.allowed & (self.allowed.cumsum(-1) == 1), y, 0).sum(-1, keepdims=True)
        return jnp.log(jnp.divide(y, first)[(..., *self._free)])

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return jnp.log(jnp.where(self.allowed, y, 1)).sum(tuple(range(-len(self.form[0]), 0)))

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], *self.form[0])

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: -len(self.form[0])], len(self._free[0]))


class MaskedDirichlet(dist.Distribution):
    """Dirichlet rows in which a concentration of 0 is a structural zero, outside the sampled simplex."""

    pytree_data_fields = ("concentration",)
    pytree_aux_fields = ("_form",)

    def __init__(self, concentration: Array) -> None:
        self.concentration = concentration
        self._form = (np.shape(concentration), tuple(np.flatnonzero(concentration).tolist()))
        super().__init__((), np.shape(concentration), validate_args=False)

    @property
    def support(self) -> Any:
        return MaskedSimplex(self._form)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        allowed = self.concentration > 0
        logs = jax.random.loggamma(key, jnp.where(allowed, self.concentration, 1), self.shape(sample_shape))
        return jax.nn.softmax(jnp.where(allowed, logs, -jnp.inf))

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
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
