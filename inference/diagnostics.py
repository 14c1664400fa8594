"""The convergence check that ends every MCMC fit.

It applies NumPyro's vectorised R-hat and ESS to rank-normalised split chains. These are the statistics
that ArviZ gives in ``summary`` and the report, without the seconds that importing ArviZ takes.
"""

from typing import Any

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from pgm.core.records import Array
from pgm.core.wording import Message

from .blocks import in_threads
from .model import Model, free_cells
from .result import Result

R_HAT_LIMIT = 1.01
ESS_A_CHAIN = 100
_ROUNDING = 1e-14
_EXACT_SAMPLE = 64  # parameters examined when the draws are independent by construction


def never_moved(draws: np.ndarray) -> np.ndarray:
    """Whether some chain is constant, for draws of shape (chain, draw, parameter)."""
    return (draws == draws[:, :1]).all(1).any(0)


def all_moved(result: Result) -> bool:
    """Whether every chain moved in all its coordinates, as they do together in NUTS and SVI.

    An entry of a site that stands still is then no stuck chain, but a constant, or a function with steps.
    """
    if result.diagnostics["solver"] not in ("nuts", "svi"):
        return False
    moved = [(own != own[:, :1]).reshape(len(own), -1).any(1) for own in result.draws.values()]
    return bool(np.any(moved, 0).all())


def constant_cells(draws: Array) -> np.ndarray:
    """The entries of a site that are the same in all draws, but for rounding, as on a correlation's diagonal."""
    return np.asarray(np.ptp(draws, (0, 1)) <= _ROUNDING * abs(draws[0, 0]))


def rank_statistics(draws: np.ndarray, moved: bool = False) -> dict[str, np.ndarray]:
    """R-hat, bulk ESS and tail ESS for draws of shape (chain, draw, parameter), with at least 4 draws."""
    half = draws.shape[1] // 2
    split = np.moveaxis(np.concatenate([draws[:, :half], draws[:, -half:]]), 2, 0)
    rows = np.ascontiguousarray(split).reshape(len(split), -1)
    low, median, high = np.quantile(rows, [0.05, 0.5, 0.95], axis=1, keepdims=True)

    def chains(values: np.ndarray) -> np.ndarray:
        return np.moveaxis(values.reshape(split.shape).astype(float), 0, 2)

    def ess(values: np.ndarray) -> np.ndarray:
        most = rows.shape[1] * np.log10(rows.shape[1])  # ArviZ's cap for antithetic chains
        size = effective_sample_size(chains(values))
        return np.where((size < 0) | (size > most), most, size)

    bulk, folded = _normal_scores(rows), _normal_scores(np.abs(rows - median))
    with np.errstate(all="ignore"):
        figures = {
            "r_hat": np.fmax(gelman_rubin(chains(bulk)), gelman_rubin(chains(folded))),
            "ess_bulk": ess(bulk),
            "ess_tail": np.fmin(ess(rows <= low), ess(rows <= high)),
        }
    return flag_stuck(figures, draws, moved)


def flag_stuck(figures: dict[str, np.ndarray], draws: np.ndarray, moved: bool = False) -> dict[str, np.ndarray]:
    """A chain that never moved has no effective draws, whatever its autocorrelation says.

    If all are known to have ``moved``, an entry with few values is left. Without tails, a bulk stands for them.
    """
    figures = figures | {"ess_tail": np.where(np.isnan(figures["ess_tail"]), figures["ess_bulk"], figures["ess_tail"])}
    if moved:
        return figures
    failed = {"r_hat": np.inf, "ess_bulk": 0.0, "ess_tail": 0.0, "mcse_mean": np.nan}
    stuck = never_moved(draws)
    return {name: np.where(stuck, failed[name], value) for name, value in figures.items()}


def judge_chains(result: Result, model: Model, *, exact: bool = False) -> Result:
    """Add the worst R-hat and ESS, and a problem for each that fails. Exact draws cannot fail."""
    n_chains, n_draws = result.shape
    divergences = int(np.sum(result.sample_stats.get("diverging", 0)))
    moved = all_moved(result)
    cells = [
        (site, cell)
        for site, value in result.draws.items()
        for cell in np.flatnonzero(
            free_cells(model, site, value.shape[2:]) & (~constant_cells(value) if moved else True)
        )
    ]
    if exact:
        cells = cells[:: max(1, len(cells) // _EXACT_SAMPLE)]
    if n_draws < 4 or not cells:
        unknown: dict[str, Any] = dict.fromkeys(("r_hat", "ess_bulk", "ess_tail"), np.nan)
        few: list[str] = [
            Message("{n} draws a chain are too few to judge convergence. Raise {@num_samples}.", n=n_draws)
        ]
        return result.saying(few if cells and not exact else [], divergences=divergences, **unknown)

    columns = {site: value.reshape(n_chains, n_draws, -1) for site, value in result.draws.items()}
    groups = [cells[start : start + 16] for start in range(0, len(cells), 16)]
    parts = list(
        in_threads(lambda own: rank_statistics(np.dstack([columns[s][..., i] for s, i in own]), moved), groups)
    )
    r_hat, bulk, tail = (np.concatenate([part[name] for part in parts]) for name in parts[0])
    figures: dict[str, Any] = {
        "r_hat": float(r_hat.max()),
        "ess_bulk": float(bulk.min()),
        "ess_tail": float(tail.min()),
    }
    problems: list[str] = []
    ess, slowest = np.minimum(bulk, tail), cells[np.argmax(r_hat)][0]
    if not np.isfinite(r_hat).all():
        template = (
            "A chain never moved in {site!r}, so its draws are not from the posterior. "
            "Raise {@num_warmup}, and check that the priors are proper and on the data's scale."
        )
        problems.append(Message(template, site=slowest))
    else:
        if r_hat.max() > R_HAT_LIMIT:
            template = (
                "The chains disagree: R-hat is {worst:.3f} for {site!r}, above {limit}. Raise {@num_warmup} and "
                "{@num_samples}; if it stays, the posterior has several modes or needs firmer priors."
            )
            problems.append(Message(template, worst=r_hat.max(), site=slowest, limit=R_HAT_LIMIT))
        if ess.min() < (limit := ESS_A_CHAIN * n_chains):
            template = "There are too few effective draws: {ess:.0f} for {site!r}, below {limit}. Raise {@num_samples}."
            problems.append(Message(template, ess=ess.min(), site=cells[np.argmin(ess)][0], limit=limit))
    if divergences:
        template = (
            "{n} of {total} transitions diverged, so part of the posterior may be missing. Raise {@target_accept} "
            "toward 1, use firmer priors, or reparametrise the model."
        )
        problems.append(Message(template, n=divergences, total=n_chains * n_draws))
    return result.saying([] if exact else problems, divergences=divergences, **figures)


def _normal_scores(rows: np.ndarray) -> np.ndarray:
    """Normal quantiles of each row's ranks. Rejected proposals make ties, which share their mean rank."""
    n = rows.shape[1]
    table = ndtri((np.arange(2 * n - 1) / 2 + 0.625) / (n + 0.25))
    scores = np.empty_like(rows)
    for row, score in zip(rows, scores, strict=True):
        _, group, counts = np.unique(row, return_inverse=True, return_counts=True)
        score[:] = table[2 * counts.cumsum() - counts - 1][group]
    return scores
