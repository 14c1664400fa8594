"""Gibbs sampling by data augmentation: what is hidden given the sites, and then the sites given what was drawn."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import jax
import numpy as np

from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import MCMC

from ..diagnostics import rank_statistics
from ..noise import Noise
from ..result import Result
from .chains import Chain, MarkovKernel, run_chains

Completed = TypeVar("Completed")

_WARMUP = 400
_MOST_SWEEPS = 20
# Of effective draws among those kept. The tail's rests on a few dozen warm-up draws, so its least is often far too low.
_WANTED_SHARES = {"ess_bulk": 0.35, "ess_tail": 0.25}
_WATCHED = 48  # parameters whose autocorrelation sets the sweeps


class Gibbs(MarkovKernel[Sites], Generic[Completed]):
    """The sweep of one chain. Its state holds the sites that move, and whatever else a model carries along."""

    def complete(self, state: Sites, noise: Noise) -> Completed:
        """Draw what is hidden, and give the statistics of the rows that it completes."""
        raise NotImplementedError

    def move(self, state: Sites, completed: Completed, noise: Noise) -> Sites:
        """New entries of the state, by a step that keeps the posterior of the completed rows."""
        raise NotImplementedError

    def step(self, state: Sites, noise: Noise, iteration: jax.Array) -> Sites:
        return state | self.move(state, self.complete(state, noise), noise)

    def record(self, state: Sites) -> Sites:
        return state


def run_gibbs(
    kernel: Gibbs[Completed],
    starts: Sequence[Sites],
    settings: MCMC,
    rng: np.random.Generator,
    watched: Callable[[Sites], Sites] = lambda records: records,
) -> Result:
    """The kernel's records as draws, which are not yet judged. The chains take the starts in turn.

    Where much is hidden, successive sweeps are alike. So the warm-up measures how many go into a draw, on what
    ``watched`` makes of its records.
    """
    num_warmup = _WARMUP if settings.num_warmup is None else settings.num_warmup
    chains = [Chain(kernel, starts[i % len(starts)], rng, quickly=True) for i in range(settings.num_chains)]
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "Gibbs") as bar:
        early = run_chains(chains, num_warmup, bar)
        late: Sites = {name: records[:, num_warmup // 4 :] for name, records in early.items()}
        sweeps = 1 if num_warmup < 100 else _sweeps_needed(watched(late))
        return Result.of(
            "gibbs", {**run_chains(chains, settings.num_samples, bar, every=sweeps)}, sweeps_per_draw=sweeps
        )


def _sweeps_needed(draws: Sites) -> int:
    """Each chain is centred, as more sweeps would not join distant modes."""
    columns = np.dstack([value.reshape(*value.shape[:2], -1) for value in draws.values()])
    columns = columns[..., np.isfinite(columns).all((0, 1))]
    if not (columns := columns[..., (np.ptp(columns, axis=1) > 0).all(0)]).size:
        return 1
    columns = columns[..., :: -(-columns.shape[2] // _WATCHED)]
    found = rank_statistics(columns - np.median(columns, axis=1, keepdims=True))
    reached = np.nanmin([found[name] / share for name, share in _WANTED_SHARES.items()]) / columns[..., 0].size
    return int(np.clip(np.ceil(1 / max(reached, 1e-6)), 1, _MOST_SWEEPS))
