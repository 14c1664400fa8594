"""Fitting a mixture or a hidden Markov model: EM finds the modes, and every other solver starts from them."""

from collections.abc import Callable

import numpy as np

from pgm.core.errors import listing
from pgm.core.precision import to_host
from pgm.core.records import Sites
from pgm.core.settings import MAP, MCMC, MLE, Method, PointMethod

from ..diagnostics import judge_chains
from ..em import run_em
from ..generic.solvers import fit_generic
from ..model import Data
from ..result import Result
from ..solvers.em import Ascent
from .gibbs import run_gibbs
from .kmeans import draw_starts
from .mixtures import MixtureRows
from .model import LatentModel, Tally, log_prior, maximize
from .relabel import aligned, are_distinct, best_naming, exchangeable
from .sequences import SequenceRows

_N_INIT = 10
_RIVAL = 5.0  # a mode whose log density is within this of the best may hold a share of the posterior
_EMPTY = 1e-3  # of the lightest row's weight
_MOST_COPIES = 1_000_000  # rows that whole weights may add for Gibbs
_SEARCH = MAP(max_iter=300, tol=1e-4, progress=False)


class LatentFit:
    """One fit. ``noun`` is what messages call a component."""

    def __init__(self, model: LatentModel, rows: MixtureRows | SequenceRows, settings: Method, noun: str) -> None:
        self.model, self.rows, self.settings, self.noun = to_host(model), rows, settings, noun
        self.kind = "mle" if isinstance(settings, MLE) else "map"
        self._latest: tuple[Sites, Tally] | None = None  # of the last E step

    def solve(self, init: Sites, program_data: Callable[[], Data], rng: np.random.Generator) -> Result:
        model, settings = self.model, self.settings
        starts = self._starts(init, rng)
        lacking = [] if self.kind == "mle" else model.without_update(starts[0])
        fast = settings.solver == "auto" and not lacking
        if fast and isinstance(settings, PointMethod):
            best = self._climb(model, starts, settings, bool(init))[0]
            return self._with_sizes(self._named(best.result()))

        stand_in = model.replace(priors=model.priors | {site: model.conjugate[site] for site in lacking})
        modes = starts[:1] if init else self._modes(stand_in, starts, renamed=bool(lacking))
        weight = self.rows.weight
        if fast and isinstance(settings, MCMC) and (weight % 1 == 0).all() and (weight - 1).sum() <= _MOST_COPIES:
            rows = self.rows.whole(settings.num_chains)
            result = run_gibbs(model, rows, modes, self._groups(modes[:1]), settings, rng)
        else:
            result = fit_generic(model, program_data(), settings, lambda i: modes[i % len(modes)], rng)
        result = self._named(result)
        if isinstance(settings, MCMC):
            return self._judged(result, min(len(modes), settings.num_chains), len(modes))
        return self._with_sizes(result.saying(self._flaws(_first(result)))) if result.n_draws == 1 else result

    def tally_of(self, point: Result) -> Tally:
        """The E step at a point estimate. It costs a pass over the rows only if the last one was elsewhere."""
        values = _first(point)
        if self._latest is None or not all(np.array_equal(v, self._latest[0][site]) for site, v in values.items()):
            self._latest = values, self.rows.expect(self.model, values)
        return self._latest[1]

    def _starts(self, init: Sites, rng: np.random.Generator) -> list[Sites]:
        model, rows = self.model, self.rows
        count = getattr(self.settings, "n_init", None) or (1 if init else _N_INIT)
        if count == 1 and not model.priors.keys() - init.keys() - model.fixed.keys():
            return [init | model.fixed]
        starts = list(draw_starts(model, rows.X, rows.known, rows.weight, count, rng))
        starts[0] |= init
        return [start | model.fixed for start in starts]

    def _groups(self, probes: list[Sites]) -> list[list[int]]:
        return exchangeable(self.model, self.rows.known, [] if self.kind == "mle" else probes)

    def _objective(self, values: Sites) -> float:
        prior = 0.0 if self.kind == "mle" else log_prior(self.model, values)
        return float(self.rows.expect(self.model, values).log_likelihood + prior)

    def _climb(self, model: LatentModel, starts: list[Sites], settings: PointMethod, keep_first: bool) -> list[Ascent]:
        def step(values: Sites) -> tuple[float, Sites]:
            tally = self.rows.expect(model, values)
            self._latest = values, tally
            prior = 0.0 if self.kind == "mle" else log_prior(model, values)
            return tally.log_likelihood + prior, maximize(model, values, tally, self.kind)

        groups = self._groups(starts[:2])  # the second is uneven, so that it shows any prior that is
        named = [best_naming(model, start, groups, self._objective) for start in starts[keep_first:]]
        runs = run_em(step, starts[:keep_first] + named, settings, self._flaws)
        # A start has even tables, so a belief about them shows which naming is best only at the optimum.
        groups = [] if keep_first else self._groups([runs[0].values])
        renamed = best_naming(model, runs[0].values, groups, self._objective)
        return runs if renamed is runs[0].values else run_em(step, [renamed], settings, self._flaws) + runs

    def _modes(self, stand_in: LatentModel, starts: list[Sites], renamed: bool) -> list[Sites]:
        """The distinct optima that rival the best, best first."""
        runs = self._climb(stand_in, starts, _SEARCH, False)
        optima = [run.values for run in runs if not self._flaws(run.values)] or [runs[0].values]
        groups = self._groups(optima[:1])
        if renamed:
            optima = [best_naming(self.model, values, groups, self._objective) for values in optima]
        heights = np.nan_to_num([self._objective(values) for values in optima], nan=-np.inf, neginf=-np.inf)
        ranked = [optima[i] for i in np.argsort(-heights, kind="stable") if heights[i] >= heights.max() - _RIVAL]
        modes: list[Sites] = []
        for values in ranked:
            pair = {site: np.stack([ranked[0][site], value]) for site, value in values.items()}
            values = {site: value[1] for site, value in aligned(self.model, pair, groups).items()}
            if all(are_distinct(self.model, values, mode) for mode in modes):
                modes.append(values)
        return modes

    def _named(self, result: Result) -> Result:
        result = result.completed(self.model)
        draws = {site: value for site, value in result.flat().items() if site in self.model.priors}
        picks = np.unique(np.linspace(0, result.n_draws - 1, 8).astype(int))
        groups = self._groups([{site: value[i] for site, value in draws.items()} for i in picks])
        named = aligned(self.model, draws, groups)
        return result.replace(draws={site: value.reshape(result.draws[site].shape) for site, value in named.items()})

    def _judged(self, result: Result, n_started: int, n_modes: int) -> Result:
        """R-hat means something only after alignment, so an earlier verdict is dropped."""
        result = judge_chains(result.replace(diagnostics=result.diagnostics | {"problems": []}), self.model)
        if result.diagnostics["r_hat"] > 1.1 and result.shape[0] > 1:
            middles = [{s: value[i].mean(0) for s, value in result.draws.items()} for i in range(result.shape[0])]
            heights = ", ".join(f"{self.rows.expect(self.model, own).log_likelihood:.1f}" for own in middles)
            return result.saying(
                [
                    f"The chains lie in different modes even after their {self.noun} labels are aligned (log "
                    f"likelihood at each chain's mean: {heights}), so their shares of the draws are not the modes' "
                    f"probabilities. Compare the chains in draws_; choose another number of {self.noun}s, or say "
                    "with beliefs which is which."
                ]
            )
        if n_started < n_modes:
            return result.saying(notes=[f"EM found {n_modes} rival modes, and chains started in only {n_started}."])
        return result

    def _flaws(self, values: Sites) -> list[str]:
        emission = self.model.emission
        if self.kind != "mle" or emission.sites[0] in self.model.fixed or not len(emission.collapsed(values)):
            return []
        return [
            f"A {self.noun} collapsed onto too few distinct rows, and its variance reached the floor of 1e-10 of "
            f"the column's. Use method='map', or fewer {self.noun}s."
        ]

    def _with_sizes(self, result: Result) -> Result:
        """With each component's expected weight of rows, and a word on those that have none."""
        values = _first(result)
        counts = self.tally_of(result).counts
        sizes = sum(np.atleast_2d(table).sum(0) for table in counts.values())
        by_mle, notes = self.kind == "mle", []
        if by_mle and len(collapsed := self.model.emission.collapsed(values)) and self._flaws(values):
            notes.append(f"The variance is at its floor in {self.noun} {listing(collapsed)}.")
        empty = np.flatnonzero(np.asarray(sizes) < self.rows.weight.min() * (_EMPTY if by_mle else 0.5))
        words = [
            f"No rows fall in {self.noun} {listing(empty)}, so the data say nothing of it. Use fewer {self.noun}s."
        ]
        words *= bool(len(empty))
        return result.saying(words * by_mle, notes + words * (not by_mle), sizes=sizes)


def _first(result: Result) -> Sites:
    return {site: value[0, 0] for site, value in result.draws.items()}
