"""Starting values for hidden groups, by k-means++."""

from collections.abc import Iterator

import numpy as np

from pgm.core.priors import Priors
from pgm.core.records import Sites
from pgm.core.tables import dense

from ..families.base import Clusters
from ..families.categorical import normalized
from ..families.statistics import collect_moments
from .rows import TrainingRows

MOST_ROWS = 10_000
_LLOYD_STEPS = 10


def draw_starts(rows: TrainingRows, priors: Priors, count: int, rng: np.random.Generator) -> Iterator[Sites]:
    """At most ``count`` distinct starts. Every other one is scattered, and the rest are refined by Lloyd's steps.

    Repeated rows are merged first, so the starts depend neither on the rows' order nor on whether a row was
    repeated or weighted. A group that has labelled rows stays at their mean.
    """
    model, size = rows.model, rows.model.size
    X, labels, weight = distinct_rows(rows, rng)
    columns = [part.wide(X) if part.terms else X[:, part.site_columns] for part in model.parts]
    own = [part.family.coordinates(x) for part, x in zip(model.parts, columns, strict=True)]
    points, edges = np.hstack(own), np.cumsum([0, *(x.shape[1] for x in own)])
    known = (labels == np.arange(size + 1)[:, None]) * weight
    if points.size:
        moments = collect_moments(lambda some: points[some], labels, weight, size + 1)
        center, spread = moments.pooled().mean[0], np.sqrt(moments.pooled().positive_variance[0])
        anchors = np.where(moments.count > 0, (moments.mean - center) / spread, 0)[:size]
        anchored, points = moments.count[:size].any(1), np.nan_to_num((points - center) / spread)
    else:
        center, spread, anchors, anchored = np.zeros(0), np.ones(0), np.zeros((size, 0)), np.zeros(size, bool)
    is_settled, tried = all(x.size for x in own), set()
    for attempt in range(1 if anchored.all() else count):
        scatter = attempt % 2 == 1
        centers = _seeds(points, weight, anchors, np.asarray(anchored), rng, 1 if scatter else 2 + int(np.log(size)))
        for _ in range(0 if scatter else _LLOYD_STEPS):
            members = (_distances(points, centers).argmin(1) == np.arange(size)[:, None]) * weight
            moves = members.any(1) & ~anchored
            centers[moves] = normalized(members[moves]) @ points
        if (key := np.sort(centers, 0).round(6).tobytes()) in tried and is_settled and not scatter:
            continue
        tried.add(key)
        nearest = _distances(points, centers).argmin(1)
        members = (np.where(labels < size, labels, nearest) == np.arange(size)[:, None]) * weight
        within = weight @ (points - centers[nearest]) ** 2 / weight.sum()
        factor = np.exp(rng.uniform(-1, 1.5, (size, 1))) if scatter else np.ones((size, 1))
        mean = center + centers * spread
        variance = factor * np.where(within > 0, within, 1e-2).clip(min=1e-8) * spread**2
        start = model.assignment.start({site: model.allowed(site) for site in model.assignment.tables}, rng, scatter)
        # Columns that take no part in k-means follow its clusters, if it had any points.
        placed = np.vstack([members, 0 * weight]) if points.size and not scatter else known
        for part, x, low, high in zip(model.parts, columns, edges, edges[1:], strict=False):
            clusters = Clusters(x, members, placed, mean[:, low:high], variance[:, low:high])
            start |= part.by_site(part.family.start(clusters, part.own(priors), rng))
        yield start


def distinct_rows(
    rows: TrainingRows, rng: np.random.Generator, most: int = MOST_ROWS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows, their labels with the number of groups for none, and their weights. The labelled ones all stay."""
    size, (weight, known, *_) = rows.model.size, rows.marks
    labels = np.full(len(weight), size) if known is None else np.where(known < 0, size, known)
    picks: slice | np.ndarray = slice(None)
    if len(hidden := np.flatnonzero(labels == size)) > most:
        drawn = rng.choice(hidden, most, p=normalized(weight[hidden]))
        weight = np.where(labels == size, weight[hidden].sum() / most, weight)
        picks = np.append(drawn, np.flatnonzero(labels < size))
    table = np.column_stack([np.nan_to_num(dense(rows.X[picks]), nan=np.inf), labels[picks]])
    table, copies = np.unique(table, axis=0, return_inverse=True)
    X = np.where(np.isinf(table[:, :-1]), np.nan, table[:, :-1])
    return X, table[:, -1].astype(int), np.bincount(copies.ravel(), weight[picks])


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
