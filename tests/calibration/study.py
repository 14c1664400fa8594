"""Simulation-based calibration of one case: draw the truth, simulate data, fit, and rank the truth among the draws."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import warnings
import zlib
from collections.abc import Callable
from unittest import mock

import numpy as np
from scipy import stats
from sklearn.base import clone

import pgm
from pgm.inference.groups import optima

from .bands import UniformRanks, rank_among
from .priors import draw_sites
from .processes import Process

N_DRAWS = 40
LOG_LIKELIHOOD = "log likelihood"
_MOST_ATTEMPTS = 1000
# EM only chooses where Gibbs starts, but on such small data its full search would take most of the time.
_BRIEF_SEARCH = {"_N_INIT": 2, "_FOR_MODES": pgm.MAP(max_iter=10, progress=False)}


@dataclasses.dataclass
class Case:
    """One sampler under one set of priors. The replicates are fitted inside ``context()``."""

    about: str
    estimator: object
    process: Process
    solver: str = "exact"
    replicates: int = 500
    num_chains: int = 4
    thin: int = 1
    num_warmup: int | None = None
    context: Callable = contextlib.nullcontext


@dataclasses.dataclass
class Outcome:
    quantities: list[str]
    ranks: np.ndarray  # (replicate, quantity)
    autocorrelation: float  # between successive ranked draws: the mean over replicates, for the worst quantity
    n_redrawn: int
    solvers: collections.Counter

    @functools.cached_property
    def null(self):
        return UniformRanks(len(self.ranks), N_DRAWS)

    @property
    def worst(self):
        return self.quantities[self.null.least_tail(self.ranks).argmin()]

    def p_value(self, quantities=None):
        """That all these quantities have uniform ranks, with Bonferroni's correction for their number."""
        chosen = self.ranks[:, [self.quantities.index(name) for name in quantities or self.quantities]]
        return min(1.0, chosen.shape[1] * self.null.chance_of(self.null.least_tail(chosen).min()))

    def band(self, error):
        """The band that some quantity leaves if and only if ``p_value() <= error``."""
        return self.null.band(error / len(self.quantities))


def calibrate(name, case, replicates=None, seed=0):
    """An error in any replicate ends the run, and a fit that warns of its short chain is ranked like any other."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    ranks, correlations, n_redrawn, solvers = [], [], 0, collections.Counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgm.ConvergenceWarning)
        warnings.simplefilter("error", pgm.InputWarning)
        estimator = _with_priors_held(case)
        with mock.patch.multiple(optima, **_BRIEF_SEARCH), case.context():
            for own in rng.spawn(replicates or case.replicates):
                truth, rows, attempt = _usable_data(case.process, estimator, own)
                estimator.set_params(random_state=own.integers(2**32)).fit(**case.process.arguments(rows))
                names, values = _quantities(case, truth, estimator.draws_, rows)
                ranks.append(rank_among(values[0], values[1:], own))
                correlations.append(_autocorrelation(values[1:]))
                n_redrawn += attempt
                solvers[estimator.diagnostics_["solver"]] += 1
    return Outcome(names, np.array(ranks), np.mean(correlations, 0).max(), n_redrawn, solvers)


def _with_priors_held(case):
    """Default priors follow the data, so those of one example, beliefs included, serve every replicate."""
    example = case.process.arguments(case.process.example(np.random.default_rng(0)))
    first = clone(case.estimator).set_params(method=pgm.MAP(max_iter=1, n_init=1), random_state=0).fit(**example)
    method = pgm.MCMC(N_DRAWS // case.num_chains * case.thin, case.num_warmup, case.num_chains, progress=False)
    return clone(case.estimator).set_params(method=method, priors=first.priors_, beliefs=())


def _usable_data(process, estimator, rng):
    """The truth is drawn again with the data. Keeping it would favour truths whose data are seldom usable."""
    for attempt in range(_MOST_ATTEMPTS):
        truth = draw_sites(estimator.priors, estimator.fixed or {}, rng)
        if process.is_usable(rows := process.simulate(truth, rng)):
            return truth, rows, attempt
    raise RuntimeError(f"None of {_MOST_ATTEMPTS} simulated data sets was usable.")


def _quantities(case, truth, draws, rows):
    """Names, and values of shape (1 + draws, quantity) with the truth's first."""
    kept = slice(case.thin - 1, None, case.thin)
    sites = {site: np.concatenate([value[None], *draws[site][:, kept]]) for site, value in truth.items()}
    found = {LOG_LIKELIHOOD: case.process.log_likelihood(sites, rows)}
    for site, value in case.process.identified(sites).items():
        if site in (case.estimator.fixed or {}):
            continue
        for cell in itertools.product(*map(range, value.shape[1:])):
            if site != "covariance" or cell[-2] <= cell[-1]:
                found[site + (str(list(cell)) if cell else "")] = value[:, *cell]
    return list(found), np.column_stack(list(found.values()))


def _autocorrelation(draws):
    """Of each quantity's ranks at lag 1, less the bias that independent draws would have."""
    centered = stats.rankdata(draws, axis=0) - (len(draws) + 1) / 2
    squares = (centered**2).sum(0)
    return ((centered[1:] * centered[:-1]).sum(0) + squares / len(draws)) / squares.clip(min=1)
