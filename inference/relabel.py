"""Label switching: which components may trade names, and one naming for all draws."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from pgm.core.records import Sites

from .latent import LatentModel, log_prior

_ROUNDS = 10


def swapped(model: LatentModel, values: Sites, pair: tuple[int, int]) -> Sites:
    order = np.arange(model.size)
    order[list(pair)] = pair[::-1]
    moved = model.permuted({site: np.asarray(value)[None] for site, value in values.items()}, order[None])
    return {site: value[0] for site, value in moved.items()}


def exchangeable(model: LatentModel, known: np.ndarray | None, probes: list[Sites]) -> list[list[int]]:
    """Groups of components that no known row, fixed value, structural zero or prior tells apart.

    Priors may be any distributions, so their densities are compared, at ``probes``.
    """
    named = set() if known is None else set(np.unique(known).tolist())
    stated = {site: model.allowed(site) for site in model.probabilities} | model.fixed
    densities = [log_prior(model, probe) for probe in probes]

    def alike(pair: tuple[int, int]) -> bool:
        if named & set(pair) or any((stated[site] != v).any() for site, v in swapped(model, stated, pair).items()):
            return False
        others = [log_prior(model, swapped(model, probe, pair)) for probe in probes]
        return bool(np.isfinite(densities).all() and np.allclose(others, densities, rtol=1e-11, atol=1e-9))

    groups: list[list[int]] = []
    for k in range(model.size):
        if group := next((group for group in groups if alike((group[0], k))), None):
            group.append(k)
        else:
            groups.append([k])
    return groups


def best_naming(model: LatentModel, values: Sites, groups: list[list[int]], score: Callable[[Sites], float]) -> Sites:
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


def aligned(model: LatentModel, draws: Sites, groups: list[list[int]]) -> Sites:
    """Draws of shape (sample, ...) under one naming, in which exchangeable components ascend.

    Each draw is matched to the mean and spread of every component, which are then taken anew, until no draw
    changes. Sorting each draw instead would bias components that overlap in the coordinate it sorts by.
    """
    position = _position(model, draws)
    order = np.tile(np.arange(model.size), (len(position), 1))
    for group in groups:
        if len(group) > 1:
            order[:, group] = np.array(group)[_match(position[:, group])]
    return model.permuted(draws, order)


def are_distinct(model: LatentModel, first: Sites, second: Sites) -> bool:
    """Whether two aligned optima differ by more than EM's tolerance could explain."""
    both = _position(model, {site: np.stack([first[site], second[site]]) for site in first})
    return bool(np.abs(both[0] - both[1]).max() > 0.05)


def _position(model: LatentModel, draws: Sites) -> np.ndarray:
    table = draws[model.tables[-1]]
    own = table if table.ndim == 2 else table.diagonal(0, 1, 2)
    return np.concatenate([model.emission.position(draws), own[..., None]], -1)


def _match(position: np.ndarray) -> np.ndarray:
    """For positions of shape (sample, component, coordinate), the component that gets each name."""
    sample, size = np.arange(len(position))[:, None], position.shape[1]
    position = position - position.mean((0, 1))
    order = np.tile(np.arange(size), (len(position), 1))
    overall = position.var((0, 1)) + 1e-12
    center, variance = position[0], np.tile(overall, (size, 1))
    for attempt in range(_ROUNDS if len(position) > 1 else 0):
        cost = np.stack([((position - center[k]) ** 2 / variance[k]).sum(2) for k in range(size)], 1)
        before, order = order, cost.argmin(2)
        for clash in np.flatnonzero((np.sort(order, 1) != np.arange(size)).any(1)):
            order[clash] = linear_sum_assignment(cost[clash])[1]
        if attempt and (order == before).all():
            break
        center, variance = position[sample, order].mean(0), position[sample, order].var(0) + 1e-6 * overall
    return order[:, np.lexsort(position[sample, order].mean(0).T[::-1])]
