"""The Gibbs sweep of every grouped model: the groups given the sites, and then the reverse."""

import numpy as np

from pgm.core.errors import InputError
from pgm.core.records import Sites
from pgm.core.settings import MCMC

from ..noise import Noise
from ..result import Result
from ..solvers.gibbs import Gibbs, run_gibbs
from .model import Block, GroupedModel, Totals
from .relabel import aligned
from .rows import Tally, TrainingRows, direct_terms, tally, totals_of

_MOST_COPIES = 1_000_000  # rows that whole weights may add
_INEXACT = "(inexact sweeps)"  # an entry of the state that is no site


class Sweep(Gibbs[Tally]):
    """``settled`` holds the rows that have nothing hidden, if there are any."""

    model: GroupedModel
    block: Block
    settled: Totals | None

    def complete(self, state: Sites, noise: Noise) -> Tally:
        values = state | self.model.fixed
        return tally(self.model, values, direct_terms(self.model, values), self.block, noise)

    def move(self, state: Sites, completed: Tally, noise: Noise) -> Sites:
        values = state | self.model.fixed
        summary = totals_of(self.model, values, completed.counts, completed.sums).merge(self.settled)
        return self.model.move(values, summary, noise) | {_INEXACT: state[_INEXACT] + completed.inexact}


def can_sweep(rows: TrainingRows) -> bool:
    """A row of weight 3 is three rows, each with its own group."""
    weight = rows.marks.weight
    return rows.model.is_sufficient and bool((weight % 1 == 0).all() and (weight - 1).sum() <= _MOST_COPIES)


def sample_groups(
    rows: TrainingRows,
    settled: Totals | None,
    modes: list[Sites],
    alike: list[list[int]],
    settings: MCMC,
    rng: np.random.Generator,
) -> Result:
    """Draws that are not yet aligned or judged. The chains start at the ``modes`` in turn."""
    model, seed = rows.model, rng.integers(2**63)
    starts: list[Sites] = [
        {site: value for site, value in mode.items() if site not in model.fixed} | {_INEXACT: np.zeros((), int)}
        for mode in modes
    ]

    def watched(records: Sites) -> Sites:
        late = Result.of("gibbs", {site: np.nan_to_num(records[site], nan=1) for site in model.priors.keys() & records})
        named = aligned(model, late.completed(model).flat(), alike)
        return {site: named[site].reshape(records[site].shape) for site in records if site in named}

    # Both ways take the same random numbers, so it does not bias the draws that the second follows a failure.
    has_zeros = not all(model.allowed(site).all() and np.all(modes[0][site]) for site in model.assignment.tables[1:])
    for assignment in (model.assignment, model.assignment.carefully())[has_zeros:]:
        kernel = Sweep(model.replace(assignment=assignment), rows.repeated(), settled)
        result = run_gibbs(kernel, starts, settings, np.random.default_rng(seed), watched)
        if not result.draws.pop(_INEXACT).any():
            break
    if not all(np.isfinite(draws).all() for draws in result.draws.values()):
        raise InputError(
            "A covariance became singular in float64 during Gibbs sampling. Use a firmer prior for it, or drop "
            "columns that repeat others."
        )
    return result
