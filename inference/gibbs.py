"""Gibbs sampling for mixtures and hidden Markov models: the assignments given the sites, then the reverse."""

from typing import Any

import jax
import numpy as np

from pgm.core.progress import progress_bar
from pgm.core.records import AnyArray, Record, Sites
from pgm.core.settings import MCMC

from .chains import Chain, run_chains
from .diagnostics import rank_statistics
from .keyed_random import KeyedRandom
from .latent import LatentModel, resample
from .relabel import aligned
from .result import Result

_WARMUP = 400
_MOST_SWEEPS = 20
_WANTED_SHARE = 0.35  # of effective draws among those kept
_WATCHED = 48  # parameters whose autocorrelation sets the sweeps


class _Sweeping(Record):
    model: LatentModel
    rows: Any  # with a method ``assign``
    sweeps: AnyArray
    in_logs: bool


def run_gibbs(
    model: LatentModel,
    rows: Any,
    starts: list[Sites],
    groups: list[list[int]],
    settings: MCMC,
    rng: np.random.Generator,
    in_logs: bool = False,
) -> Result:
    """Draws that are not yet aligned or judged. The chains take the starts in turn.

    Overlapping components make successive sweeps alike, so the warm-up measures how many go into a draw.
    """
    num_warmup = _WARMUP if settings.num_warmup is None else settings.num_warmup
    context = jax.device_put(_Sweeping(model, rows, np.array(1), in_logs))
    chains = []
    for i, own_rng in enumerate(rng.spawn(settings.num_chains)):
        start = starts[i % len(starts)]
        free = {site: value for site, value in start.items() if site not in model.fixed}
        chains.append(Chain(_step, context, (start, (free, np.array(True))), own_rng))
    with progress_bar(settings.progress, len(chains) * (num_warmup + settings.num_samples), "Gibbs") as bar:
        early = run_chains(chains, num_warmup, bar)
        sweeps = 1 if num_warmup < 100 or not early[1].all() else _sweeps_needed(model, early[0], groups)
        for chain in chains:
            chain.context = context.replace(sweeps=jax.device_put(np.array(sweeps)))
        draws, exact = run_chains(chains, settings.num_samples, bar) if not early or early[1].all() else early
    if not exact.all():
        return run_gibbs(model, rows, starts, groups, settings, rng, in_logs=True)
    return Result.of("gibbs", draws, sweeps_per_draw=sweeps)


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
    share = np.nanmin([found["ess_bulk"], found["ess_tail"]]) / late.n_draws
    return int(np.clip(np.ceil(_WANTED_SHARE / max(share, 1e-6)), 1, _MOST_SWEEPS))


def _step(context: _Sweeping, state: Any, key: jax.Array, iteration: jax.Array) -> Any:
    model = context.model

    def sweep(i: jax.Array, carry: Any) -> Any:
        values, so_far = carry
        rng = KeyedRandom(jax.random.fold_in(key, i))
        tally, exact = context.rows.assign(model, values, rng, context.in_logs)
        return resample(model, values, tally, rng), so_far & exact

    values, exact = jax.lax.fori_loop(0, context.sweeps, sweep, (state[0], state[1][1]))
    return values, ({site: values[site] for site in state[1][0]}, exact)
