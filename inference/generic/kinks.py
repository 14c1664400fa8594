"""The mode of a density with kinks, by the method of multipliers (Hestenes 1969; Powell 1969).

A Laplace distribution, symmetric or not, adds ``abs(u)`` to a smooth objective, where ``u`` is a value's distance from
its location, in nats. Each such corner is rounded by a parabola, and a smooth optimiser finds the mode. The parabola
then takes the slope found there, and narrows if need be, until the rounding no longer matters. Values that rest in a
corner are then put on it. Neither the location nor the scale need be constant.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from pgm.core.constrained import SumToZero
from pgm.core.precision import to_host
from pgm.core.priors import base_support
from pgm.core.records import Array, Sites

from ..undocumented import quick_jit
from .objective import Objective, walk
from .predictive import Site, Trace, is_latent

# Each has its base's density times a factor that is free of the value.
_WRAPPERS = (
    dist.Independent,
    dist.ExpandedDistribution,
    dist.MaskedDistribution,
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
    SumToZero,
)
_BESIDE_ZERO = 1e-150
_MOST_ROUNDS = 60


class _Corner(NamedTuple):
    """``slope`` is the mean of the log density's two slopes at ``loc``."""

    loc: Array | float
    slope: Array | float


class Rounded(Objective):
    """By site, the parabolas' slopes at their corners, their curvatures, and the entries that are ``snapped`` there.

    ``at_zero`` has the slopes of corners that no distribution declares.
    """

    pull: Sites
    firmness: Sites
    snapped: Sites
    at_zero: Sites

    def __call__(self, position: Array) -> jax.Array:
        trace, log_jacobian = self.trace(position)
        total = self.loss(trace, log_jacobian)
        for name, distance in self.distances_in(trace).items():
            pull, firmness = self.pull[name], self.firmness[name]
            slope = jnp.clip(pull + firmness * distance, -1, 1)
            total += (slope * distance - (slope - pull) ** 2 / firmness / 2 - jnp.abs(distance)).sum()
        return total

    def trace(self, position: Array) -> tuple[Trace, jax.Array]:
        def snap(site: Site, value: Array) -> Array:
            if site["name"] not in self.snapped or (corner := self._corner(site)) is None:
                return value
            on_corner = jnp.where(self.snapped[site["name"]], corner.loc, value)
            return jnp.where(site["fn"].support(on_corner).all(), on_corner, value)

        pieces = self.split(position)
        return walk(self.model, self.data, lambda name, transform, shape: pieces[name], snap)

    def distances_in(self, trace: Trace) -> Sites:
        corners = {name: self._corner(site) for name, site in trace.items() if site["type"] == "sample"}
        return {name: own.slope * (trace[name]["value"] - own.loc) for name, own in corners.items() if own}

    def _corner(self, site: Site) -> _Corner | None:
        if site["name"] in self.at_zero:
            return _Corner(0.0, self.at_zero[site["name"]])
        return _declared_corner(site["fn"], 1.0 if site["scale"] is None else site["scale"])


class Descended(NamedTuple):
    """``trace`` has the log objective after each iteration. A descent that is not ``finished`` could go further."""

    position: np.ndarray
    trace: list[float]
    finished: bool


def rounded(objective: Objective, position: np.ndarray) -> Rounded | None:
    """The objective with wide parabolas, or ``None`` if no kink is found."""
    real: list[str] = []

    def survey(blank: Rounded, position: Array) -> Sites:
        trace = blank.trace(position)[0]
        real.extend(
            name for name, own in trace.items() if is_latent(own) and base_support(own["fn"]) is constraints.real
        )
        return blank.distances_in(trace)

    blank = Rounded(objective.model, objective.data, objective.kind, objective.layout, {}, {}, {}, {})
    shapes = {name: own.shape for name, own in jax.eval_shape(survey, blank, position).items()}
    at_zero = {} if shapes else _slopes_at_zero(objective, position, real)
    if not (shapes := shapes or {name: own.shape for name, own in at_zero.items()}):
        return None
    pull, firmness, snapped = ({name: np.full(own, fill) for name, own in shapes.items()} for fill in (0.0, 1.0, False))
    return blank.replace(pull=pull, firmness=firmness, snapped=snapped, at_zero=at_zero)


def sharpen(
    objective: Rounded,
    position: np.ndarray,
    descend: Callable[[Rounded, np.ndarray, int], Descended],
    max_iter: int,
    tol: float,
) -> tuple[Rounded, Descended]:
    """Descend and narrow the parabolas in turn, until the rounding is worth less than ``tol``."""
    trace: list[float] = []
    misses: Sites = dict.fromkeys(objective.pull, np.array(np.inf))
    for _ in range(_MOST_ROUNDS):
        position, more, finished = descend(objective, position, max_iter - len(trace))
        trace += more
        if not finished or len(trace) >= max_iter:
            break
        distances = to_host(_distances(objective, position))
        pull = {
            name: np.clip(objective.pull[name] + objective.firmness[name] * u, -1, 1) for name, u in distances.items()
        }
        gaps = {name: np.abs(u) - objective.pull[name] * u for name, u in distances.items()}
        height = objective.value_and_grad(position)[0]
        on_corners = snapped(objective, position).value_and_grad(position)[0]
        is_close = sum(gap.sum() for gap in gaps.values()) < tol
        if is_close and on_corners - height < max(tol, 1e-13 * abs(height)):
            return objective, Descended(position, trace, True)
        # Narrower parabolas are harder to descend, so only those narrow whose slopes are slow to settle.
        before, misses = (
            misses,
            {name: abs(pull[name] - objective.pull[name]) / objective.firmness[name] for name in pull},
        )
        least = 0 if is_close else tol / sum(gap.size for gap in gaps.values())
        slow = {name: (misses[name] > before[name] / 10) & (gaps[name] > least) for name in pull}
        objective = objective.replace(
            pull=pull, firmness={name: own * np.where(slow[name], 10, 1) for name, own in objective.firmness.items()}
        )
    return objective, Descended(position, trace, False)


def snapped(objective: Rounded, position: np.ndarray) -> Rounded:
    """With the values that lie within their parabolas put on the corners."""
    distances = to_host(_distances(objective, position))
    slopes = {name: objective.pull[name] + objective.firmness[name] * u for name, u in distances.items()}
    return objective.replace(snapped={name: (abs(slopes[name]) < 1) & (u != 0) for name, u in distances.items()})


def has_kink(prior: dist.Distribution) -> bool:
    return _declared_corner(prior, 1.0) is not None


def _declared_corner(fn: dist.Distribution, weight: Array | float) -> _Corner | None:
    """``weight`` multiplies the log density."""
    weight = _trailing(weight, fn.event_dim)
    while isinstance(fn, _WRAPPERS):
        if isinstance(fn, dist.MaskedDistribution):
            weight = weight * _trailing(fn._mask, fn.event_dim)
        fn = fn.base_dist
    if isinstance(fn, dist.Laplace):
        return _Corner(fn.loc, weight / fn.scale)
    if isinstance(fn, dist.AsymmetricLaplace):
        return _Corner(fn.loc, weight * (fn.asymmetry + 1 / fn.asymmetry) / fn.scale / 2)
    if isinstance(fn, dist.AsymmetricLaplaceQuantile):
        return _Corner(fn.loc, weight / fn.scale / 2)
    return None


def _trailing(factor: Array | float, n_axes: int) -> Array | float:
    return factor[(..., *[None] * n_axes)] if isinstance(factor, Array) else factor


def _slopes_at_zero(objective: Objective, position: np.ndarray, sites: list[str]) -> Sites:
    """Corners at 0 that are the same wherever the other sites lie, as of a penalty that is written out."""

    def slope(name: str, others: np.ndarray) -> np.ndarray:
        cells, at = objective.split(np.arange(len(others)))[name], others.copy()
        sides = []
        for side in (-_BESIDE_ZERO, _BESIDE_ZERO):
            at[cells] = side
            sides.append(objective.value_and_grad(at.copy())[1][cells])
        jump = (sides[1] - sides[0]) / 2
        return np.where(jump > 1e-9 * abs(sides[0]) + _BESIDE_ZERO**0.5, jump, 0)  # a smooth slope changes too

    found = {name: slope(name, position) for name in sites}
    return {name: own for name, own in found.items() if own.any() and np.allclose(own, slope(name, position + 0.1))}


@quick_jit
def _distances(objective: Rounded, position: Array) -> Sites:
    return objective.distances_in(objective.trace(position)[0])
