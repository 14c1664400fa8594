"""Label switching: which components may trade names, and one naming for all draws."""

import functools
import itertools
from collections.abc import Callable

import jax
import numpy as np
import numpyro.distributions as dist
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from pgm.core.constrained import MaskedDirichlet
from pgm.core.records import Array, Sites

from ..priors import log_prior
from .model import GroupedModel

_ROUNDS = 10
_SORTS = 4  # coordinates by which sorting is tried as a start


def swapped(model: GroupedModel, values: Sites, pair: tuple[int, int]) -> Sites:
    order = np.arange(model.size)
    order[list(pair)] = pair[::-1]
    moved = model.renamed({site: np.asarray(value)[None] for site, value in values.items()}, order[None])
    return {site: value[0] for site, value in moved.items()}


def exchangeable(model: GroupedModel, known: Array | None, probes: list[Sites]) -> list[list[int]]:
    """Groups of components that no known row, fixed value, structural zero or prior tells apart.

    Priors may be any distributions, so where their arguments do not settle it, their densities at ``probes`` do.
    """
    named = set() if known is None else set(np.unique(known).tolist())
    stated = {site: model.allowed(site) for site in model.probabilities} | model.fixed

    def alike(pair: tuple[int, int]) -> bool:
        if named & set(pair) or any((stated[site] != v).any() for site, v in swapped(model, stated, pair).items()):
            return False
        if _treats_alike(model, pair):
            return True
        densities = [[log_prior(model, own) for own in (probe, swapped(model, probe, pair))] for probe in probes]
        return all(np.isfinite(first) and np.isclose(first, second, 1e-11, 1e-9) for first, second in densities)

    groups: list[list[int]] = []
    for k in range(model.size):
        if group := next((group for group in groups if alike((group[0], k))), None):
            group.append(k)
        else:
            groups.append([k])
    return groups


def _treats_alike(model: GroupedModel, pair: tuple[int, int]) -> bool:
    """Whether each prior is one for every group, with arguments that a swap leaves as they are."""
    for site, prior in model.priors.items():
        is_table = isinstance(prior, dist.Dirichlet | MaskedDirichlet)
        if not is_table and (site in model.assignment.tables or prior.batch_shape[:1] != (model.size,)):
            return False
        for leaf in jax.tree.leaves(prior.concentration if is_table else prior):
            if np.shape(leaf)[:1] != (model.size,) or np.ndim(leaf) < len(prior.batch_shape):
                return False
            if not np.array_equal(swapped(model, {site: leaf}, pair)[site], leaf):
                return False
    return True


def best_naming(model: GroupedModel, values: Sites, groups: list[list[int]], score: Callable[[Sites], float]) -> Sites:
    """Swap components that are told apart for as long as that raises the score. EM cannot make such moves."""
    pairs = [pair for first, second in itertools.combinations(groups, 2) for pair in itertools.product(first, second)]
    staying = {site: values[site] for site in model.probabilities if not model.allowed(site).all()} | model.fixed
    best = np.nan_to_num(score(values), nan=-np.inf) if pairs else 0.0
    for _ in range(model.size):
        before = values
        for pair in pairs:
            if (found := score(other := swapped(model, values, pair) | staying)) > best + 1e-9:
                values, best = other, found
        if values is before:
            break
    return values


def aligned(model: GroupedModel, draws: Sites, groups: list[list[int]]) -> Sites:
    """Draws of shape (sample, ...) under their ``naming``."""
    return model.renamed(draws, naming(model, draws, groups))


def naming(model: GroupedModel, draws: Sites, groups: list[list[int]]) -> np.ndarray:
    """For each draw, the component that is to get each name, so that exchangeable components ascend.

    Each draw is matched to the mean and spread of every component, which are then taken anew, until no draw
    changes. Sorting each draw instead would bias components that overlap in the coordinate it sorts by.
    """
    order = np.tile(np.arange(model.size), (len(draws[model.assignment.tables[0]]), 1))
    for group in groups:
        if len(group) > 1:
            order[:, group] = np.array(group)[_match(_position(model, draws)[:, group])]
    return order


def are_distinct(model: GroupedModel, first: Sites, second: Sites) -> bool:
    """Whether two aligned optima differ by more than EM's tolerance could explain."""
    both = _position(model, {site: np.stack([first[site], second[site]]) for site in first})
    return bool(np.abs(both[0] - both[1]).max() > 0.05)


def _position(model: GroupedModel, draws: Sites) -> np.ndarray:
    parts = [part.family.position(part.in_use(draws), model.variances[part.modelled]) for part in model.active]
    return np.concatenate([*parts, model.assignment.position(draws)[..., None]], -1)


def _match(position: np.ndarray) -> np.ndarray:
    """For positions of shape (sample, component, coordinate), the component that gets each name."""
    position = position - position.mean((0, 1))
    position = position / np.sqrt(position.var((0, 1)) + 1e-12)
    order = np.tile(np.arange(position.shape[1]), (len(position), 1))
    if len(position) > 1:
        # Matching settles on a poor naming if it starts from one, as when most coordinates hold only noise.
        spread = functools.partial(_spread, position)
        sharpest = np.sort(position, 1).var(0).sum(0).argsort(kind="stable")
        sorts = [position[..., j].argsort(1) for j in sharpest[np.ptp(position, axis=(0, 1))[sharpest] > 0][:_SORTS]]
        starts = _nearest(position, position[0], np.ones_like(position[0])), min([order, *sorts], key=spread)
        order = min((_settled(position, start) for start in starts), key=spread)
    return order[:, np.lexsort(_moments(position, order)[0].T[::-1])]


def _settled(position: np.ndarray, order: np.ndarray) -> np.ndarray:
    for _ in range(_ROUNDS):
        before, order = order, _nearest(position, *_moments(position, order))
        if (order == before).all():
            break
    return order


def _nearest(position: np.ndarray, center: np.ndarray, variance: np.ndarray) -> np.ndarray:
    cost = np.stack([(position - own) ** 2 @ (1 / spread) for own, spread in zip(center, variance, strict=True)], 1)
    order = cost.argmin(2)
    clashes = np.flatnonzero((np.sort(order, 1) != np.arange(len(center))).any(1))
    if len(clashes):
        order[clashes] = _cheapest(cost[clashes])
    return order


def _cheapest(cost: np.ndarray) -> np.ndarray:
    """The best one-to-one matching for each matrix. Side by side, they are one sparse problem for SciPy."""
    count, size = cost.shape[:2]
    columns = np.broadcast_to(np.arange(count * size).reshape(count, 1, size), cost.shape)
    weights = 1 + cost - cost.min(2, keepdims=True)  # SciPy takes a weight of 0 for no edge
    matrix = sparse.csr_array(
        (weights.ravel(), columns.ravel().astype(np.int32), size * np.arange(count * size + 1, dtype=np.int32))
    )
    return min_weight_full_bipartite_matching(matrix)[1].reshape(count, size) % size


def _moments(position: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each name's coordinates."""
    named = position[np.arange(len(position))[:, None], order]
    return named.mean(0), named.var(0) + 1e-6


def _spread(position: np.ndarray, order: np.ndarray) -> float:
    """What each round of matching lowers."""
    return float(np.log(_moments(position, order)[1]).sum())
