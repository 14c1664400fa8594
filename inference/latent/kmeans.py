"""Starting values for the components of a mixture or the states of a chain, by k-means++."""

from collections.abc import Iterator

import numpy as np

from pgm.core.records import Sites

from ..families.categorical import normalized
from ..families.statistics import collect_moments
from .emissions import CategoricalEmission
from .model import LatentModel, start_tables

_MOST_ROWS = 10_000
_LLOYD_STEPS = 10


def draw_starts(
    model: LatentModel,
    X: np.ndarray,
    known: np.ndarray | None,
    weight: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Sites]:
    """At most ``count`` distinct starts. Every other one is scattered, and the rest are refined by Lloyd's steps.

    Repeated rows are merged first, so the starts depend neither on the rows' order nor on whether a row was
    repeated or weighted.
    """
    emission, size = model.emission, model.size
    if isinstance(emission, CategoricalEmission):
        seen = ~np.isnan(X[:, 0])
        counts = np.zeros((size + 1, emission.n_levels))
        np.add.at(counts, (-1 if known is None else known[seen], X[seen, 0].astype(int)), weight[seen])
        for attempt in range(count):
            noise = normalized((counts.sum(0) + 1) * rng.gamma(1, size=counts[:-1].shape))
            probs = normalized((noise + counts[:-1]) * model.allowed("probs"))
            yield start_tables(model, rng, attempt % 2 == 1) | {"probs": probs}
        return

    groups = np.full(len(X), size) if known is None else np.where(known < 0, size, known)
    moments = collect_moments(lambda rows: X[rows], groups, weight, size + 1)
    center, spread = moments.pooled().mean[0], np.sqrt(emission.variance)
    anchored = moments.count[:size].any(1)
    anchors = np.where(moments.count > 0, (moments.mean - center) / spread, 0)[:size]
    if len(X) > _MOST_ROWS:
        rows = rng.choice(len(X), _MOST_ROWS, p=weight / weight.sum())
        X, weight = X[rows], np.ones(_MOST_ROWS)
    distinct, copies = np.unique(np.where(np.isnan(X), center, X), axis=0, return_inverse=True)
    points, weight = (distinct - center) / spread, np.bincount(copies.ravel(), weight)
    tried = set()
    for attempt in range(1 if anchored.all() else count):
        scatter = attempt % 2 == 1
        centers = _seeds(points, weight, anchors, anchored, rng, 1 if scatter else 2 + int(np.log(size)))
        for _ in range(0 if scatter else _LLOYD_STEPS):
            members = (_distances(points, centers).argmin(1) == np.arange(size)[:, None]) * weight
            moves = members.any(1) & ~anchored
            centers[moves] = normalized(members[moves]) @ points
        if (key := np.sort(centers, 0).round(6).tobytes()) in tried and not scatter:
            continue
        tried.add(key)
        within = weight @ (points - centers[_distances(points, centers).argmin(1)]) ** 2 / weight.sum()
        factor = np.exp(rng.uniform(-1, 1.5, (size, 1))) if scatter else np.ones((size, 1))
        variance = factor * np.where(within > 0, within, 1e-2).clip(min=1e-8) * emission.variance
        yield start_tables(model, rng, scatter) | emission.start(center + centers * spread, variance)


def _seeds(
    points: np.ndarray,
    weight: np.ndarray,
    anchors: np.ndarray,
    anchored: np.ndarray,
    rng: np.random.Generator,
    n_candidates: int,
) -> np.ndarray:
    """Each centre without an anchor is the best of some points, drawn by their squared distance from the others."""
    centers = anchors.copy()
    nearest = _distances(points, anchors[anchored]).min(1, initial=np.inf)
    for k in np.flatnonzero(~anchored):
        odds = weight * nearest if 0 < nearest.max() < np.inf else weight
        candidates = points[rng.choice(len(points), n_candidates, p=odds / odds.sum())]
        after = np.minimum(nearest[:, None], _distances(points, candidates))
        best = (weight @ after).argmin()
        centers[k], nearest = candidates[best], after[:, best]
    return centers


def _distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    squares = np.einsum("ij,ij->i", points, points)[:, None] + (centers**2).sum(1)
    return (squares - 2 * points @ centers.T).clip(min=0)
