"""Statements about single entries of a site, by a term's name, and the priors that join them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to

from .arguments import position
from .constrained import ContrastNormal
from .errors import InputError
from .priors import arguments_of, base_support, fitted_prior
from .records import Array

T = TypeVar("T")


class Term(NamedTuple):
    """What a name stands for: some entries on a site's last axis."""

    site: str
    entries: tuple[int, ...]


def split_statements(
    statements: Mapping[Any, T], sites: Collection[str], terms: Mapping[Hashable, Term]
) -> tuple[dict[str, T], dict[str, dict[int, Hashable]]]:
    """Those about whole sites; and for each site, entry to the name that speaks for it. The narrower name wins."""
    whole = {name: value for name, value in statements.items() if name in sites}
    for name in statements.keys() - whole.keys() - terms.keys():
        position(name, [*sites, *(term for term in terms if term not in sites)], "site or term")
    entries: dict[str, dict[int, Hashable]] = {}
    for name in sorted(statements.keys() - whole.keys(), key=lambda name: -len(terms[name].entries)):
        entries.setdefault(terms[name].site, {}).update(dict.fromkeys(terms[name].entries, name))
    return whole, entries


def with_parts(
    prior: dist.Distribution, names: Mapping[int, Hashable], priors: Mapping[Any, object], support: Any
) -> dist.Distribution:
    """A site's prior, with ``priors[names[j]]`` in the place of that of entry j. They must lie within ``support``."""
    if isinstance(prior, Sheared):
        rows = list(names)
        mixing, shift = np.array(prior.mixing), np.array(prior.shift)
        mixing[rows], shift[..., rows] = np.eye(len(mixing))[rows], 0
        return Sheared(with_parts(prior.base_dist, names, priors, support), mixing, shift)
    shape = np.shape(prior.loc) if isinstance(prior, ContrastNormal) else prior.shape()
    parts = {j: fitted_prior(name, priors[name], shape[:-1], support) for j, name in names.items()}
    kind = dist.Normal if isinstance(prior, ContrastNormal) else type(prior)
    if all(type(part) is kind for part in parts.values()) and (merged := _merged(prior, parts, shape)):
        return merged
    if prior.event_dim:
        raise InputError(
            "priors[{name!r}] cannot take the place of one entry of a joint prior. Above two classes a term takes a "
            "Normal, on its log odds against the first class; and beside it the whole site takes no joint prior.",
            cause="invalid prior",
            argument="priors",
            name=next(iter(names.values())),
        )
    return ByTerm(prior, list(parts.values()), tuple(parts))


def _merged(
    prior: dist.Distribution, parts: Mapping[int, dist.Distribution], shape: tuple[int, ...]
) -> dist.Distribution | None:
    """As one distribution of the prior's own kind, which keeps the fast paths."""
    arguments = arguments_of(prior)
    if not arguments or not all(isinstance(value, np.ndarray) for value in arguments.values()):
        return None
    arguments = {name: np.array(np.broadcast_to(value, shape)) for name, value in arguments.items()}
    for j, part in parts.items():
        for name, value in arguments.items():
            value[..., j] = getattr(part, name)
    return type(prior)(**arguments)


class ByTerm(dist.Distribution):
    """Independent entries: ``parts`` at these ``positions`` of the last axis, and elsewhere ``base_dist``."""

    pytree_data_fields = ("base_dist", "parts")
    pytree_aux_fields = ("positions",)

    def __init__(
        self, base_dist: dist.Distribution, parts: Sequence[dist.Distribution], positions: Sequence[int]
    ) -> None:
        self.base_dist, self.parts, self.positions = base_dist, list(parts), tuple(positions)
        super().__init__(base_dist.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        supports = [base_support(own) for own in (self.base_dist, *self.parts)]
        if all(own is supports[0] for own in supports):
            return supports[0]
        ends = (("lower_bound", -np.inf), ("upper_bound", np.inf))
        return Bounds(*(self._joined([getattr(own, end, far) for own in supports]) for end, far in ends))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        sources = (self.base_dist, *self.parts)
        keys = jax.random.split(key, len(sources))
        return self._joined([own.sample(key, sample_shape) for own, key in zip(sources, keys, strict=True)])

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        replaced = np.isin(np.arange(self.batch_shape[-1]), self.positions)
        rest = self.base_dist.log_prob(jnp.where(replaced, base_support(self.base_dist).feasible_like(value), value))
        own = (part.log_prob(value[..., j]) for j, part in zip(self.positions, self.parts, strict=True))
        return self._joined([rest, *own])

    def _joined(self, values: Sequence[Array | float]) -> Array:
        whole = jnp.zeros(self.batch_shape) + values[0]
        for j, own in zip(self.positions, values[1:], strict=True):
            whole = whole.at[..., j].set(own)
        return whole


class Sheared(dist.Distribution):
    """A vector ``x`` such that ``mixing @ x + shift`` follows ``base_dist``. The determinant of ``mixing`` is 1.

    An entry whose prior is bounded has a row of ``mixing`` to itself.
    """

    pytree_data_fields = ("base_dist", "mixing", "shift")

    def __init__(self, base_dist: dist.Distribution, mixing: Array, shift: Array) -> None:
        self.base_dist, self.mixing, self.shift = base_dist, mixing, shift
        super().__init__(base_dist.batch_shape[:-1], base_dist.batch_shape[-1:], validate_args=False)

    @property
    def support(self) -> Any:
        return constraints.independent(base_support(self.base_dist), 1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jnp.linalg.solve(self.mixing, (self.base_dist.sample(key, sample_shape) - self.shift)[..., None])[..., 0]

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.base_dist.log_prob(value @ self.mixing.T + self.shift).sum(-1)


class _Bounded:
    """Pytree plumbing for a constraint or transform with a lower and an upper end, which may be infinite."""

    def __init__(self, lower_bound: Array, upper_bound: Array) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.lower_bound, self.upper_bound), (("lower_bound", "upper_bound"), {})


class Bounds(_Bounded, constraints.Constraint):
    """Each entry within its own ends."""

    def __call__(self, x: Array) -> Array:
        return (x >= self.lower_bound) & (x <= self.upper_bound)

    def feasible_like(self, prototype: Array) -> Array:
        return biject_to(self)(jnp.zeros_like(prototype))

    def __repr__(self) -> str:
        return "numbers within each term's own range"


class _IntoBounds(_Bounded, Transform):
    @property
    def codomain(self) -> Any:
        return Bounds(self.lower_bound, self.upper_bound)

    def __call__(self, x: Array) -> Array:
        low, high, has_low, has_high = self._ends()
        step = jnp.exp(jnp.where(has_low ^ has_high, x, 0))
        inside = low + (high - low) * jax.nn.sigmoid(x)
        return jnp.select([has_low & has_high, has_low, has_high], [inside, low + step, high - step], x)

    def _inverse(self, y: Array) -> Array:
        low, high, has_low, has_high = self._ends()
        logs = jnp.log(jnp.where(has_low, y - low, 1)), jnp.log(jnp.where(has_high, high - y, 1))
        return jnp.select([has_low, has_high], [logs[0] - logs[1], logs[1]], y)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        low, high, has_low, has_high = self._ends()
        inside = jnp.log(jnp.where(has_low & has_high, high - low, 1)) - jax.nn.softplus(x) - jax.nn.softplus(-x)
        return jnp.select([has_low & has_high, has_low | has_high], [inside, x], 0.0)

    def _ends(self) -> tuple[Array, Array, Array, Array]:
        has_low, has_high = jnp.isfinite(self.lower_bound), jnp.isfinite(self.upper_bound)
        return jnp.where(has_low, self.lower_bound, 0), jnp.where(has_high, self.upper_bound, 0), has_low, has_high


biject_to.register(Bounds, lambda bounds: _IntoBounds(bounds.lower_bound, bounds.upper_bound))
