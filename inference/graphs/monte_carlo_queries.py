"""Answers by sampling, for graphs on which elimination is too large, each with its Monte Carlo error.

A network is sampled by likelihood weighting. Where a few weights swamp the rest, Gibbs chains go on from the
weighted draws. A field is sampled by Gibbs chains from random starts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm.core.errors import ConvergenceWarning, InputError, warn
from pgm.core.memory import check_fits
from pgm.core.wording import Message

from .chromatic_gibbs import N_CHAINS, Sweeps
from .factor_graph import GAP
from .queries import TableSets, shares_of

_LEAST_EFFECTIVE = 100
_LEAST_WARMUP = 100
_THINNING = 10
_NOT_FOUND = Message(
    "Sampling found no state that agrees with the evidence: it has probability 0, or too little to find. "
    "Check the evidence, or raise {@num_samples}."
)


class Estimate(NamedTuple):
    probs: np.ndarray
    mcse: np.ndarray


class Sampler(NamedTuple):
    """One row of evidence, shape (variables, 1), under a graph's tables."""

    sets: TableSets
    row: np.ndarray
    cut: tuple[int, ...]
    n_samples: int
    rng: np.random.Generator

    def marginals(self) -> Estimate:
        """Shape (variables, most states)."""
        source, n_states = self._started(), self.sets.graph.sizes.max()
        if isinstance(source, Sweeps):
            return _across_chains(np.dstack([source.mean_conditionals(self._sweeps // 2) for _ in range(2)]))
        estimates = [_weighted(own, source[1], n_states) for own in source[0]]
        return Estimate(*map(np.stack, zip(*estimates, strict=True)))

    def joint(self, keep: tuple[int, ...]) -> Estimate:
        """Flat, over the states of the kept variables."""
        shape = tuple(self.sets.graph.sizes[list(keep)].tolist())
        check_fits(np.prod(shape, dtype=float) * 4 * N_CHAINS, "This joint table", "Ask for fewer variables.")
        source, size = self._started(keep if len(keep) > 1 else ()), int(np.prod(shape))
        if not isinstance(source, Sweeps):
            return _weighted(np.ravel_multi_index(tuple(source[0][list(keep)]), shape), source[1], size)
        if len(keep) == 1:
            halves = [source.mean_conditionals(self._sweeps // 2)[keep[0], :size] for _ in range(2)]
            return _across_chains(np.hstack(halves))
        cells = np.ravel_multi_index(tuple(source.draws(self._sweeps)), shape).reshape(2, -1, N_CHAINS)
        counts = [np.bincount(half, minlength=size) for half in np.hstack(cells).T]
        return _across_chains(np.transpose(counts) * (2 / self._sweeps))

    def draw(self, n: int) -> np.ndarray:
        """Codes of shape (variables, n)."""
        enough = max(self.n_samples, 4 * n) if self.sets.graph.directed else self.n_samples
        source = self._replace(n_samples=enough)._started(range(len(self.row)))
        if not isinstance(source, Sweeps):
            return source[0][:, resampled(source[1], n, self.rng)]
        return source.draws(-(-n // N_CHAINS), _THINNING).reshape(len(self.row), -1)[:, :n]

    def anneal(self) -> np.ndarray:
        """The best state that the chains reach as they cool, and then only climb."""
        start = self._particles()[0] if self.sets.graph.directed else None
        if start is not None:
            start = start[:, np.argsort(self._logs[self.sets.graph.cells(start)].sum(0))[-N_CHAINS:]]
        chains = Sweeps(self.sets.graph, self._logs, self.row, self.rng, start)
        best, highest = chains.state[:, 0], -np.inf
        for coldness in (*np.geomspace(0.3, 10, 18), 100, 1e6):
            chains.run(-(-self._sweeps // 20), coldness)
            if (masses := chains.log_mass).max() > highest:
                best, highest = chains.state[:, masses.argmax()], masses.max()
        if highest == -np.inf:
            raise InputError(_NOT_FOUND)
        return best

    @property
    def _sweeps(self) -> int:
        """An even number for each chain."""
        return 2 * -(-self.n_samples // (2 * N_CHAINS))

    @property
    def _logs(self) -> np.ndarray:
        """One set of tables for the chains, in which a node that is set from outside has a flat table."""
        logs = np.logaddexp.reduce(self.sets.logs) - np.log(len(self.sets.logs))
        for v in self.cut:
            self.sets.graph.split(logs)[v][...] = 0
        return logs

    def _particles(self) -> tuple[np.ndarray, np.ndarray]:
        """Forward draws with the evidence held, and the log probability of the evidence in each."""
        graph, n = self.sets.graph, max(self.n_samples, N_CHAINS)
        check_fits(4 * n * len(self.row), f"{n} samples", Message("Lower {@num_samples}."))
        picks = self.rng.integers(len(self.sets.logs), size=n)
        codes = self.sets.descend(self.row.repeat(n, 1), picks, self.rng)
        weighed = np.setdiff1d(np.flatnonzero(self.row != GAP), self.cut).astype(int)
        return codes, self.sets.logs[picks, graph.cells(codes, weighed)].sum(0)

    def _started(self, watched: Sequence[int] = ()) -> Sweeps | tuple[np.ndarray, np.ndarray]:
        """Weighted draws, or chains that have warmed up."""
        start = None
        if self.sets.graph.directed:
            codes, logs = self._particles()
            weights = shares_of(logs)
            effective = 0 if np.isnan(weights[0]) else 1 / (weights**2).sum()
            if effective >= min(_LEAST_EFFECTIVE, len(weights) / 2):
                return codes, weights
            if len(self.sets.logs) > 1 or np.isinf(self.sets.logs).any():
                # Chains follow one set of tables, and zeros can wall them in without any sign of it.
                if effective == 0:
                    raise InputError(_NOT_FOUND)
                doubt = Message(
                    "The evidence is so unlikely that {n:,} weighted samples are worth {effective:.0f}, so the answer "
                    "and its Monte Carlo error are unreliable. Raise {@num_samples}.",
                    n=len(weights),
                    effective=effective,
                )
                warn(doubt, ConvergenceWarning)
                return codes, weights
            start = codes[:, :N_CHAINS]
        elif len(self.sets.logs) > 1:
            raise InputError(
                Message("The posterior of a field is answered only exactly. Leave {@approximate=True} out.")
            )
        chains = Sweeps(self.sets.graph, self._logs, self.row, self.rng, start, watched)
        chains.run(max(_LEAST_WARMUP, self._sweeps // 4))
        if np.isinf(chains.log_mass).any():
            raise InputError(_NOT_FOUND)
        return chains


def _weighted(codes: np.ndarray, weights: np.ndarray, size: int) -> Estimate:
    """The delta method for a ratio of means."""
    probs, squares = np.bincount(codes, weights, size), np.bincount(codes, weights**2, size)
    return Estimate(probs, np.sqrt(squares * (1 - probs) ** 2 + (squares.sum() - squares).clip(0) * probs**2))


def _across_chains(halves: np.ndarray) -> Estimate:
    """From the mean of each half of each chain, on the last axis: first halves, then second halves."""
    chains = (halves[..., :N_CHAINS] + halves[..., N_CHAINS:]) / 2
    probs, between = chains.mean(-1), chains.var(-1, ddof=1)
    mcse = np.sqrt(np.maximum(between / N_CHAINS, halves.var(-1, ddof=1) / (2 * N_CHAINS)))
    uncertain = probs * (1 - probs) > 0.01
    # A chain's mean varies as much as a single draw only if the chain never moves.
    if (stuck := between > 0.5 * probs * (1 - probs))[uncertain].sum() > 0.01 * uncertain.sum():
        doubt = Message(
            "The Gibbs chains disagree about {n:,} probabilities, so the answer and its Monte Carlo error are "
            "unreliable. Raise {@num_samples}; very strong factors may need exact inference.",
            n=stuck[uncertain].sum(),
        )
        warn(doubt, ConvergenceWarning)
    return Estimate(probs, mcse)


def resampled(weights: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of ``n`` of some weighted samples."""
    if (effective := 1 / (weights @ weights)) < n / 2:
        template = (
            "The {n:,} rows are picked among weighted samples that are worth {effective:,.0f}, so many repeat. "
            "Raise {argument}."
        )
        warn(Message(template, "few effective samples", n=n, effective=effective, argument="num_samples"))
    return rng.choice(len(weights), n, p=weights)
