"""The family that a user declares with ``pgm.Family``. All that it knows comes from NumPyro."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from pgm.core.errors import InputError
from pgm.core.family import Family as Declaration
from pgm.core.precision import detached
from pgm.core.priors import Priors, broadcast_prior, called, lies_within, unwrap
from pgm.core.records import Array, Sites

from ..blocks import block_rows, map_rows
from ..either import needs_jax
from ..noise import random_keys
from .base import Cells, Clusters
from .numeric import Numeric, Weighted
from .statistics import Moments

_CANDIDATES = 64  # values from which Newton's method may start
_SIMULATED = 200_000  # values of each column behind a quantile


class Declared(Numeric):
    """The other fields describe the distribution's range, which no site changes. ``inside`` is a value in it."""

    declaration: Declaration
    inside: float
    is_discrete: bool
    is_count: bool
    on_circle: bool

    belief = None
    is_smooth = False

    @classmethod
    def of(cls, declaration: Declaration) -> "Declared":
        probe, other = (_probe(declaration, at) for at in (0.3, -0.7))
        support, name = probe.support, declaration.distribution.__name__
        if probe.event_shape:
            raise InputError(f"{name} is a distribution of vectors, and a Family is one of single numbers.")
        if type(probe) in (dist.CategoricalProbs, dist.CategoricalLogits):
            raise InputError("A Family is for numbers, not labels. Give the column the family 'categorical'.")
        if probe.batch_shape:
            raise InputError(f"Each argument of {name} must be for one column. Give each column its own Family.")
        if not all(map(np.array_equal, jax.tree.leaves(support), jax.tree.leaves(other.support))):
            raise InputError(f"The range of {name} depends on an argument that has a prior. Give that one a number.")
        inside = float(np.max(support.feasible_like(np.zeros(probe.batch_shape))))
        is_count = support.is_discrete and not np.any(support(np.array(-1)))
        return cls(detached(declaration), inside, support.is_discrete, is_count, support is constraints.circular)

    name = property(lambda self: self.declaration.name)
    domain = property(lambda self: "count" if self.is_count else "real")
    continuous = property(lambda self: not self.is_discrete)
    is_circular = property(lambda self: self.on_circle)
    filler = property(lambda self: self.inside)

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(sorted(k for k, v in self.declaration.arguments.items() if isinstance(v, dist.Distribution)))

    def distribution(self, values: Sites) -> dist.Distribution:
        return self.declaration.distribution(**self.declaration.arguments | values, validate_args=False)

    def log_prob(self, values: Sites, x: Array) -> Array:
        return self.distribution(values).log_prob(x if self.continuous else x.astype(int))

    def outside(self, x: np.ndarray) -> tuple[np.ndarray, str]:
        """Which cells have no finite density, and what the valid values are called."""
        probe, _ = probes = [_probe(self.declaration, at) for at in (0.3, -0.7)]
        valid = "angles in radians from -pi to pi" if self.is_circular else called(probe.support)
        invalid = ~np.asarray(probe.support(x)) & ~np.isnan(x)
        for bound in (getattr(probe.support, end, None) for end in ("lower_bound", "upper_bound")):
            if bound is not None and self.continuous and np.any(at_end := x == np.asarray(bound)):
                has_density = all(np.isfinite(own.log_prob(jnp.asarray(bound, float))).all() for own in probes)
                invalid = np.where(at_end, not has_density, invalid)
                valid += "" if has_density or not probe.support(bound) else f", but not {bound:g} itself"
        return invalid, valid

    def default_hyperparameters(self, by_group: Moments, overall: Moments) -> dict[str, np.ndarray]:
        return {}

    def priors(self, hyperparameters: dict[str, np.ndarray], believed: np.ndarray) -> Priors:
        stated = {name: unwrap(self.declaration.arguments[name]) for name in self.parameters}
        return {k: broadcast_prior(self.site(k), p, (*believed.shape, *p.event_shape)) for k, p in stated.items()}

    def guess(self, clusters: Clusters, priors: Priors, rng: np.random.Generator) -> Sites:
        """The best of some random values. As an argument's unit is unknown, it is also tried at the cluster's
        mean and spread, and at their inverses."""
        shapes = {name: biject_to(prior.support).inverse_shape(prior.shape()) for name, prior in priors.items()}
        positions: Sites = {name: rng.normal(0, 2, (_CANDIDATES, *shape)) for name, shape in shapes.items()}
        center, spread = clusters.mean, np.sqrt(clusters.variance)
        if self.is_circular:
            center = np.angle(clusters.members @ np.nan_to_num(np.exp(1j * clusters.x)))
        with np.errstate(divide="ignore"):
            sizes = np.stack([center, center, spread, 1 / center, 1 / spread])
        for name, prior in priors.items():
            if not prior.event_shape:
                tried = np.asarray(biject_to(prior.support).inv(rng.choice(sizes, _CANDIDATES)))
                is_taken = np.isfinite(tried) & (rng.random((_CANDIDATES, 1, 1)) < 0.7)
                positions[name] = np.where(is_taken, tried, positions[name])
        return _best(self, self.weighted(clusters), priors, positions)

    def at_constant(self, overall: Moments) -> Sites:
        """Any valid values, since only an empty column is ignored."""
        stated = {name: unwrap(self.declaration.arguments[name]) for name in self.parameters}
        return {k: np.asarray(p.support.feasible_like(np.zeros(overall.mean.shape))) for k, p in stated.items()}

    def angles(self, priors: Priors) -> list[str]:
        """The parameters that range once round the circle, so that the two ends are one point."""
        widths = {
            name: getattr(prior.support, "upper_bound", np.nan) - getattr(prior.support, "lower_bound", np.nan)
            for name, prior in priors.items()
        }
        return [name for name, width in widths.items() if self.is_circular and np.allclose(width, 2 * np.pi, 1e-3)]

    def runaway(self, values: Sites, statistics: Weighted, priors: Priors, fixed: Sites, by_mle: bool) -> Sites:
        found = super().runaway(values, statistics, priors, fixed, by_mle)
        return {name: cells for name, cells in found.items() if name not in self.angles(priors)}

    def doubts(self, draws: Sites, priors: Priors) -> list[str]:
        """A sampler cannot pass from one end of an angle's range to the other. Only a vague posterior reaches both."""
        found = []
        for name in draws.keys() & self.angles(priors):
            support, spread = priors[name].support, draws[name].std(0)
            room = np.minimum(draws[name] - support.lower_bound, support.upper_bound - draws[name]).min(0)
            if np.any((room < 0.1 * spread) & (spread < 1)):
                found.append(
                    f"The draws of {self.site(name)!r} reach an end of its range, and may miss the part of the "
                    "posterior beyond it. Turn the angles so that no group points that way."
                )
        return found

    def position(self, values: Sites, variance: np.ndarray) -> np.ndarray:
        """The mean first, and then the parameters, squashed, as their units are unknown."""
        expected = self.expected(values)
        own = [np.arcsinh(values[name]).reshape(*expected.shape[:-1], -1) for name in self.parameters]
        located = [np.angle(expected), expected.real, expected.imag] if self.is_circular else [expected / variance**0.5]
        return np.concatenate([*located, *own], -1)

    def expected(self, values: Sites) -> np.ndarray:
        """The median where there is no mean. For angles it is a point in the complex plane, so that sums are right."""
        found = np.array(_expected(self, values))
        if (lacking := ~np.isfinite(found)).any():
            flat = {name: value.reshape(-1, *value.shape[found.ndim - 1 :]) for name, value in values.items()}
            size = len(flat[self.parameters[0]])
            repeats = max(51, _SIMULATED // size)
            draws = self._drawn(flat, np.repeat(np.arange(size), repeats), np.random.default_rng(0))
            found[lacking] = np.median(draws.reshape(size, repeats, -1), 1).reshape(found.shape)[lacking]
        return found

    def typical(self, expected: np.ndarray) -> np.ndarray:
        return np.angle(expected) if self.is_circular else expected

    def quantiles(self, values: Sites, weights: np.ndarray, levels: tuple[float, float]) -> list[np.ndarray]:
        """By simulation, since NumPyro has few distribution functions. Angles are unrolled about their mean."""
        size = weights.shape[-1]
        groups = np.repeat(np.arange(size), -(-_SIMULATED // size))
        draws, ends = self._drawn(values, groups, np.random.default_rng(0)), []
        for own in weights.reshape(-1, size):
            center = self.typical(own @ self.expected(values)) if self.is_circular else 0
            unrolled = (draws - center + np.pi) % (2 * np.pi) - np.pi + center if self.is_circular else draws
            ends.append(np.quantile(unrolled, levels, 0, weights=own[groups], method="inverted_cdf"))
        return list(np.stack(ends, 1).reshape(len(levels), *weights.shape[:-1], -1))

    def simulate(self, values: Sites, groups: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._drawn(values, groups, rng)

    def _drawn(self, values: Sites, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def of_block(own: np.ndarray, keys: np.ndarray) -> Array:
            return _sample(self, {name: value[own] for name, value in values.items()}, keys[0])

        size = block_rows(sum(value[0].size for value in values.values()))
        return map_rows(of_block, groups, random_keys(rng, len(groups)), size=size)


def _probe(declaration: Declaration, at: float) -> dist.Distribution:
    """The distribution at one arbitrary value of each argument that has a prior."""
    kind, arguments = declaration.distribution, dict(declaration.arguments)
    rules = rules if isinstance(rules := getattr(kind, "arg_constraints", None), dict) else {}
    for name, value in declaration.arguments.items():
        rule = None if constraints.is_dependent(rule := rules.get(name)) else rule
        if not isinstance(value, dist.Distribution):
            arguments[name] = value = np.asarray(value)
            valid = rule is None or bool(np.all(rule(value)))
        elif valid := not value.is_discrete and (rule is None or lies_within(value, rule)):
            transform = biject_to(value.support)
            arguments[name] = transform(np.full(transform.inverse_shape(value.event_shape), at))
        if not valid:
            raise InputError(
                "{argument} of {kind} takes {valid}. Give it such a number, or a continuous prior over those.",
                cause="invalid argument",
                argument=name,
                kind=kind.__name__,
                valid=called(rule or constraints.real),
            )
    try:
        probe = kind(**arguments, validate_args=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{kind.__name__} cannot be made of the arguments of this Family: {error}") from error
    if not isinstance(probe, dist.Distribution):
        raise InputError(f"{kind.__name__} is not a NumPyro distribution.")
    return probe


@needs_jax
def _best(family: Declared, rows: Weighted, priors: Priors, positions: Sites) -> Sites:
    def values_at(own: Sites) -> Sites:
        return {name: biject_to(priors[name].support)(position) for name, position in own.items()}

    heights = jax.lax.map(lambda own: rows.total(family.cell_densities(values_at(own), Cells(rows.x))), positions)
    best = jnp.where(heights < jnp.inf, heights, -jnp.inf).argmax(0)
    return values_at({name: own[best, *np.indices(best.shape)] for name, own in positions.items()})


@needs_jax
def _expected(family: Declared, values: Sites) -> Array:
    distribution = family.distribution(values)
    with contextlib.suppress(NotImplementedError):
        mean = jnp.broadcast_to(distribution.mean, distribution.batch_shape)
        return (1 - distribution.variance) * jnp.exp(1j * mean) if family.is_circular else mean * 1.0
    return jnp.full(distribution.batch_shape, np.nan)


@jax.jit
def _sample(family: Declared, values: Sites, key: Array) -> Array:
    return family.distribution(values).sample(key)
