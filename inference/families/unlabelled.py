"""Rows of naive Bayes whose class is unknown: their E step, and Gibbs sampling.

Parameters have shape (chain, class, ...), so that one array operation serves all chains. EM has one chain.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import MCMC
from pgm.core.tables import Matrix, dense

from ..blocks import block_rows, is_small, pad, stream
from ..either import logs_of
from ..result import Result
from ..thinning import sweeps_a_draw
from .categorical import Categorical, draw_levels
from .factorized import Block, Part, Population
from .multinomial import Multinomial, TermCounts
from .statistics import Counts, Moments, SharedMoments, merge_all

_WARMUP = 400


class Shared(NamedTuple):
    """What the rows add up to, once they are shared out among the classes."""

    log_likelihood: Any  # (chain,)
    counts: np.ndarray  # (chain, class)
    parts: tuple[Any, ...]  # each part's statistics, (chain, class, ...)


class _MomentColumns:
    """A part's columns in some rows. Each row is its own statistics, so it has the likelihood of those."""

    def __init__(self, part: Part, x: Matrix) -> None:
        self.part, self.x = part, dense(x)
        self.statistics = SharedMoments(part.family.features(self.x))

    @functools.cached_property
    def _rows(self) -> Moments:
        features = np.ascontiguousarray(self.part.family.features(self.x[:, self.part.used]).T)
        observed = ~np.isnan(features)
        # The rows lie along the first axis but are adjacent in memory, where NumPy's loops are long.
        return Moments(1.0 * observed.T, np.where(observed, features, 0).T, 0.0 * observed.T)

    def log_density(self, values: Sites) -> np.ndarray:
        own = {name: value[:, None] for name, value in values.items()}
        return self.part.family.log_likelihood(self._rows, own).sum(-1)


class _CountColumns:
    """A categorical column is a vector of counts too, with a single 1."""

    def __init__(self, part: Part, x: Matrix) -> None:
        self.part, family = part, part.family
        if isinstance(family, Multinomial):
            self.counts = sparse.csr_array(x, copy=True)
            self.counts.eliminate_zeros()
        else:
            assert isinstance(family, Categorical)
            codes = dense(x)[:, 0]
            (rows,) = np.nonzero(~np.isnan(codes))
            self.counts = sparse.csr_array(
                (np.ones(len(rows)), (rows, codes[rows].astype(int))), (len(codes), family.n_levels)
            )
        self._by_level, self._used = self.counts.T, self.counts[:, part.used] if part.ignored else self.counts

    def log_density(self, values: Sites) -> np.ndarray:
        return (self._used @ logs_of(values["probs"]).T).T

    def statistics(self, shares: np.ndarray) -> Counts:
        counts = (self._by_level @ shares.T).T
        if isinstance(self.part.family, Multinomial):
            return TermCounts(counts, shares.sum(1), np.zeros(len(shares)))
        return Counts(counts)


class UnlabelledRows:
    """Encoded rows without a gap in their multinomial columns. A small table is worked on by NumPy alone."""

    def __init__(self, parts: Sequence[Part], X: Matrix, weight: np.ndarray, n_groups: int) -> None:
        """``n_groups`` is the number of classes times that of chains."""
        self.parts, self.X, self.weight = parts, X, weight
        width = sum(1 if isinstance(part.family, Categorical) else len(part.columns) for part in parts)
        self._small = is_small(len(weight) * width * n_groups // 4)
        self._size = len(weight) if self._small else block_rows(max(width, n_groups))
        self._kept = self._columns(X) if self._small else None
        self._base = log_base(parts, X, weight) if self._small else 0.0  # the compiled densities include it

    def share(self, values: Sites, rng: np.random.Generator | None = None) -> Shared:
        """The E step; or with ``rng`` one draw of the classes, for which the weights must be whole numbers."""
        scores = self._on_host(values) if self._small else self._compiled(values)
        seed = None if rng is None or self._small else rng.integers(2**63)

        def block(rows: slice) -> Shared:
            log_joint, weight = scores(rows), self.weight[rows]
            peak = log_joint.max(1, keepdims=True)
            odds = np.exp(log_joint - np.where(peak > -np.inf, peak, 0))
            total = odds.sum(1, keepdims=True)
            shares = odds / np.where(total > 0, total, 1)
            own_rng = rng if seed is None else np.random.default_rng([seed, rows.start])
            shares = shares * weight if own_rng is None else _drawn(own_rng, shares, weight)
            found = [
                own.statistics(shares.reshape(-1, len(weight))) for own in self._kept or self._columns(self.X[rows])
            ]
            parts = jax.tree.map(lambda array: array.reshape(*shares.shape[:2], *array.shape[1:]), tuple(found))
            return Shared((logs_of(total) + peak)[:, 0] @ weight + self._base, shares.sum(2), parts)

        if self._small:
            return block(slice(None))
        return functools.reduce(merge_all, stream(block, len(self.weight), self._size))

    def _columns(self, X: Matrix) -> list[Any]:
        return [
            (_CountColumns if isinstance(part.family, Categorical) else _MomentColumns)(part, X[:, part.columns])
            for part in self.parts
        ]

    def _on_host(self, values: Sites) -> Callable[[slice], np.ndarray]:
        """From rows to their log joint densities, shape (chain, class, rows)."""
        class_prob = values["class_prob"]
        total = logs_of(class_prob).reshape(-1, 1).repeat(len(self.weight), 1)
        for own in self._kept or ():
            if not own.part.is_idle:
                total += own.log_density(Block(own.part, own.part.in_use(own.part.own(values))).as_groups())
        return lambda rows: total.reshape(*class_prob.shape, -1)

    def _compiled(self, values: Sites) -> Callable[[slice], np.ndarray]:
        class_prob = values["class_prob"]
        blocks = [Block(part, part.in_use(part.own(values))) for part in self.parts if not part.is_idle]
        population = Population(blocks, class_prob, len(class_prob), np.empty(0), by_draw=True)

        def scores(rows: slice) -> np.ndarray:
            found = np.asarray(population.log_joint(pad(self.X[rows], self._size)))[: rows.stop - rows.start]
            return np.ascontiguousarray(np.moveaxis(found, 0, 2)) + np.log(len(class_prob))

        return scores


def log_base(parts: Sequence[Part], X: Matrix, weight: np.ndarray) -> float:
    """The part of the rows' log likelihood that no parameter changes."""
    used = [part for part in parts if not part.is_idle and part.family.domain != "real"]
    return float(sum((weight * part.family.log_base(part.read(X))).sum() for part in used))


def sample_semi_supervised(sweep: Callable[[Sites], Sites], start: Sites, free: list[str], settings: MCMC) -> Result:
    """Draws of the ``free`` sites. The warm-up sets how many sweeps are made for each draw that is kept."""
    num_warmup = _WARMUP if settings.num_warmup is None else settings.num_warmup
    values = start

    def run(count: int, sweeps: int, bar: Any) -> Sites:
        nonlocal values
        draws = {site: np.empty((settings.num_chains, count, *values[site].shape[1:])) for site in free}
        for i in range(count):
            for _ in range(sweeps):
                values = sweep(values)
            for site in free:
                draws[site][:, i] = values[site]
            bar.update(settings.num_chains)
        return draws

    with progress_bar(settings.progress, settings.num_chains * (num_warmup + settings.num_samples), "Gibbs") as bar:
        warmup = run(num_warmup, 1, bar)
        sweeps = 1 if num_warmup < 20 else max(_sweeps_for(draws[:, num_warmup // 4 :]) for draws in warmup.values())
        return Result.of("gibbs", run(settings.num_samples, sweeps, bar), sweeps_per_draw=sweeps)


def _sweeps_for(draws: np.ndarray) -> int:
    """In each parameter's own units, and without those that are pinned."""
    draws = draws.reshape(*draws.shape[:2], -1)
    moving = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    return sweeps_a_draw(moving / moving.std((0, 1))) if moving.size else 1


def _drawn(rng: np.random.Generator, shares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """How many copies of each row fall in each class, shape (chain, class, rows)."""
    if (weight == 1).all():
        return 1.0 * (draw_levels(rng, shares.mT)[:, None] == np.arange(shares.shape[1])[:, None])
    return 1.0 * rng.multinomial(weight.astype(np.int64), shares.mT).mT
