"""The table of a fit's parameters."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpyro.distributions import constraints

from pgm.core.arguments import tails
from pgm.inference import ESS_A_CHAIN, R_HAT_LIMIT, all_moved, constant_cells, flag_stuck, free_cells
from pgm.io.arviz import chain_statistics

from .definition import Axes, Definition
from .fitted import Fit


def labelled_cells(fit: Fit[Definition], axes: Axes) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """For each site: its name, the flat positions of its estimated entries, and their labels.

    A symmetric matrix has each entry once, from its upper triangle.
    """
    moved = all_moved(fit.result)
    unreported = fit.model.unreported()
    for site, value in fit.result.draws.items():
        shape = value.shape[2:]
        dims = axes.dims.get(site) or [""] * len(shape)
        along = [axes.coords.get(dim, range(size)) for dim, size in zip(dims, shape, strict=True)]
        labels = [f"{site}[{', '.join(map(str, cell))}]" if cell else site for cell in itertools.product(*along)]
        estimated = free_cells(fit.model, site, shape) & (~constant_cells(value) if moved else True)
        estimated = estimated & (site not in unreported)
        free = np.flatnonzero(np.triu(estimated) if _is_symmetric(fit.model.priors.get(site)) else estimated)
        yield site, free, [labels[i] for i in free]


def _is_symmetric(prior: object) -> bool:
    support = getattr(prior, "support", None)
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support in (constraints.positive_definite, constraints.corr_matrix)


def summarize(fit: Fit[Definition], axes: Axes, prob: float, step: int = 1) -> pd.DataFrame:
    """A row for every ``step``-th parameter."""
    levels, cells = tails(prob), list(labelled_cells(fit, axes))
    index = pd.Index([label for _, _, labels in cells for label in labels], name="parameter")
    draws = np.dstack([fit.result.draws[site].reshape(*fit.result.shape, -1)[..., free] for site, free, _ in cells])
    index, draws = index[::step], draws[..., ::step]
    if not fit.is_posterior:
        columns = {
            name: np.concatenate([np.ravel(own[site])[free] for site, free, _ in cells])[::step]
            for name, own in fit.model.point_columns(fit, prob).items()
        }
        return pd.DataFrame({"estimate": draws[0, 0], **columns}, index=index)
    low, high = np.quantile(draws, levels, axis=(0, 1)) if len(index) else ([], [])
    spread = draws.std((0, 1), ddof=int(fit.result.n_draws > 1))
    table = pd.DataFrame({"mean": draws.mean((0, 1)), "sd": spread, "low": low, "high": high}, index=index)
    # Chains that are judged on their predictions need not agree on any one parameter.
    if fit.result.diagnostics["method"] == "mcmc" and len(index) and "judged_on" not in fit.result.diagnostics:
        table = table.assign(**flag_stuck(chain_statistics(draws), draws, all_moved(fit.result)))
        enough = table[["ess_bulk", "ess_tail"]].min(axis=1) >= ESS_A_CHAIN * len(draws)
        table["ok"] = enough & ~(table["r_hat"] > R_HAT_LIMIT)
        unjudged = fit.result.diagnostics.get("unjudged", {})  # draws so near 0 or 1 that rounding hides their moves
        table["ok"] |= np.concatenate([np.isin(free, unjudged.get(site, ())) for site, free, _ in cells])[::step]
    return table
