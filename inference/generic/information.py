"""The observed information of a model in which something is hidden, from differences of its score.

The score of the observed rows is that of their expected statistics (Fisher's identity), so each difference costs one E
step. The directions are those that the complete rows' information whitens, which makes every difference as accurate.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from numpyro.distributions import constraints

from pgm.core.constrained import ZeroSumRows
from pgm.core.priors import base_support
from pgm.core.records import Array, Sites, split_sites

from ..model import Model, free_cells
from ..priors import prior_density
from ..undocumented import quick_jit

S = TypeVar("S")
Shapes = Mapping[str, tuple[int, ...]]

_STEP = 1e-5  # standard errors of complete rows
_AT_END = 1e-3  # the weight of the rows behind a probability or a rate that is taken to be 0
_FLAT = 1e-4  # the share of the complete rows' information that differences cannot tell from none
_CHEAP, _MOST_PARAMETERS, _MOST_WORK = 30, 500, 1e9


class Information(NamedTuple):
    """``axes`` has a row for each direction and a column for each entry of the ``sites``, flattened in order.

    ``matrix`` is minus the log likelihood's curvature along them. Entries on a ``boundary`` are in no direction.
    """

    sites: dict[str, tuple[int, ...]]
    axes: np.ndarray
    matrix: np.ndarray
    boundary: np.ndarray

    def errors(self, model: Model, values: Sites, with_prior: bool) -> tuple[Sites, Sites]:
        """Rows whose outer products sum to the covariance, and the entries that have no error; each by site."""
        matrix = self.matrix
        if with_prior and len(matrix):
            priors = {site: model.priors[site] for site in self.sites}
            stated = Model(priors=priors, pinned=model.pinned, probabilities=model.probabilities)
            matrix = matrix - np.asarray(_prior_curvature(stated, values, self.by_site(self.axes)))
        curvatures, vectors = np.linalg.eigh(matrix)
        axes, is_flat = vectors.T @ self.axes, curvatures < _FLAT
        is_adrift = (axes[is_flat] ** 2).sum(0) > 1e-6 * (axes**2).sum(0)
        root = axes[~is_flat] / np.sqrt(curvatures[~is_flat, None]) * ~is_adrift
        return self.by_site(root), self.by_site(is_adrift | self.boundary)

    def by_site(self, flat: np.ndarray) -> Sites:
        return split_sites(flat, self.sites)


def count_parameters(model: Model) -> int:
    """The free entries of the sites, less those that the others determine."""
    total = 0
    for site, prior in model.priors.items():
        free, kind = free_cells(model, site, prior.shape()), _kind(model, site)
        total += (np.triu(free) if kind == "symmetric" else free).sum()
        total -= free.any(-1).sum() if kind == "shares" else free[0].sum() if kind == "zero sum" else 0
    return int(total)


def is_affordable(n_parameters: int, values_a_step: float) -> bool:
    """Whether the differences would add little to a fit whose E step works on this many values."""
    return n_parameters <= _CHEAP or (n_parameters <= _MOST_PARAMETERS and n_parameters * values_a_step <= _MOST_WORK)


@np.errstate(all="ignore")
def observed_information(
    model: Model, values: Sites, expect: Callable[[Sites], S], score: Callable[[Sites, S], Sites], by_mle: bool
) -> Information | None:
    """Of the sites in the model's ``priors`` that are not fixed. ``None`` if the score is not finite nearby."""
    shapes = {site: np.shape(values[site]) for site in model.priors if site not in model.fixed}
    center, at_center = _joined(values, shapes), expect(values)

    def slope(step: np.ndarray | float, statistics: S | None) -> np.ndarray:
        moved = values | split_sites(center + step, shapes)
        return np.nan_to_num(_joined(score(moved, expect(moved) if statistics is None else statistics), shapes))

    level, boundary = slope(0.0, at_center), np.zeros(len(center), bool)
    directions, changes, rooms = [], [], []
    for direction, entry, room in _directions(model, values, shapes):
        step, change = min(1e-6 * (abs(center[entry]) or 1), room / 1e3), 0 * level
        for _ in range(12 if room else 0):  # until the step is of a size that suits this entry, whatever its unit
            change = (level - slope(step * direction, at_center)) / step
            wanted = min(1e-4 / np.sqrt(max(change @ direction, 1e-300)), room / 1e3, 1e3 * step)
            if step / 30 < (wanted := max(wanted, 1e-12 * abs(center[entry]))) < 30 * step:
                break
            step = wanted
        if not room or (by_mle and room**2 * (change @ direction) < _AT_END):
            boundary |= direction != 0
        else:
            directions.append(direction)
            changes.append(change)
            rooms.append(min(room, 1e4 * step))
    axes = np.reshape(directions, (-1, len(center)))
    complete = np.reshape(changes, axes.shape) @ axes.T
    if not np.isfinite(complete).all():
        return None
    unit = np.minimum(abs(complete.diagonal()) ** -0.5, rooms)
    complete = unit[:, None] * (complete + complete.T) / 2 * unit
    np.fill_diagonal(complete, 1)
    curvatures, vectors = np.linalg.eigh(complete)
    axes = (unit[:, None] * vectors / np.sqrt(abs(curvatures).clip(1e-10))).T @ axes
    step = float(np.clip(1e-12 * (abs(center) / np.linalg.norm(axes, axis=0))[axes.any(0)].max(initial=0), _STEP, 0.01))
    matrix = np.reshape([level - slope(step * axis, None) for axis in axes], axes.shape) @ axes.T / step
    found = Information(shapes, axes, (matrix + matrix.T) / 2, boundary & ~axes.any(0))
    return found if np.isfinite(matrix).all() else None


def _kind(model: Model, site: str) -> str:
    support = base_support(model.priors[site])
    if site in model.probabilities:
        return "shares" if support.event_dim else "probability"
    if support is constraints.positive_definite:
        return "symmetric"
    if isinstance(support, ZeroSumRows):
        return "zero sum"
    return "real" if support in (constraints.real, constraints.real_vector) else "bounded"


def _directions(model: Model, values: Sites, shapes: Shapes) -> Iterator[tuple[np.ndarray, int, float]]:
    """Each free direction, the entry that it moves, and that entry's distance from the end of its range."""
    size, start = sum(map(math.prod, shapes.values())), 0
    for site, shape in shapes.items():
        value, kind, free = np.asarray(values[site]), _kind(model, site), free_cells(model, site, shape)
        for at in (at for at in np.ndindex(shape) if free[at]):
            direction = np.zeros(size)
            own, room = direction[start : start + value.size].reshape(shape), np.inf
            own[at] = 1
            if kind == "shares":
                own[(*at[:-1], value[at[:-1]].argmax())] -= 1
            elif kind == "zero sum":
                own[(0, *at[1:])] -= 1
            elif kind == "symmetric":
                own[(*at[:-2], at[-1], at[-2])] = 1
                own *= at[-2] <= at[-1]
            if kind in ("shares", "probability"):
                room = float(min(value[at], 1 - value[at]))
            elif kind == "symmetric":  # so far the matrix is sure to stay positive definite
                room = float(np.linalg.inv(value[at[:-2]]).diagonal()[list(at[-2:])].prod() ** -0.5 / 2)
            elif kind == "bounded" and value[at] >= 0:
                room = float(value[at])
            if own.any():
                yield direction, start + int(np.ravel_multi_index(at, shape)), room if room > 1e-100 else 0.0
        start += value.size


def _joined(sites: Sites, shapes: Shapes) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(sites[site]) for site in shapes)])


@quick_jit
def _prior_curvature(model: Model, values: Sites, axes: Sites) -> Array:
    def density(steps: Array) -> Array:
        moved = {site: values[site] + jax.numpy.tensordot(steps, own, 1) for site, own in axes.items()}
        return prior_density(model, values | moved)

    return jax.hessian(density)(np.zeros(len(next(iter(axes.values())))))
