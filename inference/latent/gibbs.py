"""Gibbs sampling for mixtures and hidden Markov models: the assignments given the sites, then the reverse."""

from typing import Any

import numpy as np

from pgm.core.errors import InputError
from pgm.core.progress import progress_bar
from pgm.core.records import Sites
from pgm.core.settings import MCMC

from ..blocks import is_small
from ..chains import run_chains
from ..diagnostics import rank_statistics
from ..result import Result
from .model import LatentModel, resample
from .relabel import aligned

_WARMUP = 400
_MOST_SWEEPS = 20
# Of effective draws among those kept. The tail's rests on a few dozen warm-up draws, so its least is often far too low.
_WANTED_SHARES = {"ess_bulk": 0.35, "ess_tail": 0.25}
_WATCHED = 48  # parameters whose autocorrelation sets the sweeps


class _Team:
    """Chains that sweep together, as the first axis of every array. ``rows`` has a method ``assign``."""

    def __init__(self, model: LatentModel, rows: Any, starts: list[Sites], rng: np.random.Generator) -> None:
        self.model, self.rows, self.rng = model, rows, rng
        self.values = {site: np.stack([start[site] for start in starts]) for site in starts[0]}
        self.iteration, self.sweeps = 0, 1

    def advance(self, most: int) -> Sites:
        """The next draw of each chain, shape (1, chain, ...)."""
        with np.errstate(all="ignore"):
            for _ in range(self.sweeps):
                tally = self.rows.assign(self.model, self.values, self.rng)
                self.values = resample(self.model, self.values, tally, self.rng)
        self.iteration += 1
        return {site: value[None] for site, value in self.values.items() if site not in self.model.fixed}


def run_gibbs(
    model: LatentModel,
    rows: Any,
    starts: list[Sites],
    groups: list[list[int]],
    settings: MCMC,
    rng: np.random.Generator,
) -> Result:
    """Draws that are not yet aligned or judged. The chains take the starts in turn.

    Overlapping components make successive sweeps alike, so the warm-up measures how many go into a draw.
    On few rows the cost lies in the calls, which all chains then share. On many, each chain has a thread.
    """
    num_warmup = _WARMUP if settings.num_warmup is None else settings.num_warmup
    starts = [starts[i % len(starts)] for i in range(settings.num_chains)]
    members = [starts] if is_small(model.size * len(rows.weight)) else [[start] for start in starts]
    teams = [_Team(model, rows, *own) for own in zip(members, rng.spawn(len(members)), strict=True)]
    with progress_bar(settings.progress, len(teams) * (num_warmup + settings.num_samples), "Gibbs") as bar:
        early = _run(teams, num_warmup, bar)
        sweeps = 1 if num_warmup < 100 else _sweeps_needed(model, early, groups)
        for team in teams:
            team.sweeps = sweeps
        return Result.of("gibbs", _run(teams, settings.num_samples, bar), sweeps_per_draw=sweeps)


def _run(teams: list[_Team], count: int, bar: Any) -> Sites:
    """Draws of shape (chain, draw, ...)."""
    try:
        records = run_chains(teams, count, bar) or {}
    except np.linalg.LinAlgError as error:
        raise InputError(
            "A covariance became singular in float64 during Gibbs sampling. Use a firmer prior for it, or drop "
            "columns that repeat others."
        ) from error
    return {site: np.concatenate(value.swapaxes(1, 2)) for site, value in records.items()}


def _sweeps_needed(model: LatentModel, draws: Sites, groups: list[list[int]]) -> int:
    """From the later part of the warm-up. Each chain is centred, as more sweeps would not join distant modes."""
    late = Result.of("gibbs", {site: value[:, value.shape[1] // 4 :] for site, value in draws.items()}).completed(model)
    named = aligned(model, late.flat(), groups)
    columns = np.dstack([named[site].reshape(*late.shape, -1) for site in draws])
    columns = columns[..., (np.ptp(columns, axis=1) > 0).all(0) & np.isfinite(columns).all((0, 1))]
    if not columns.size:
        return 1
    columns = columns[..., :: -(-columns.shape[2] // _WATCHED)]
    found = rank_statistics(columns - np.median(columns, axis=1, keepdims=True))
    reached = np.nanmin([found[name] / share for name, share in _WANTED_SHARES.items()]) / late.n_draws
    return int(np.clip(np.ceil(1 / max(reached, 1e-6)), 1, _MOST_SWEEPS))
