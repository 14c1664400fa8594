"""MCMC and SVI for a multilevel regression, in the coordinates of ``transport.py``."""

import math

import numpy as np

from pgm.core.records import Sites
from pgm.core.settings import MCMC, SVI

from ..blocks import bucket, pad_data
from ..diagnostics import judge_chains
from ..model import Data, pin
from ..native import capacity
from ..result import Result
from ..solvers.adaptive_hmc import run_adaptive_hmc
from ..solvers.frame import Frame
from ..solvers.svi import run_svi
from .design import Multilevel
from .reference import whitened_posterior
from .transport import Collapsed, Posterior, points

_LEAST_LEVELS = 16


def fit_posterior(
    model: Multilevel, data: Data, settings: MCMC | SVI, start: Sites, rng: np.random.Generator
) -> Result:
    """Draws of the free sites and the group effects. ``start`` is a rough value of each site but the effects."""
    whitened = whitened_posterior(model, padded(data), start, rng)
    posterior = whitened.objective
    assert isinstance(posterior, Posterior)

    def draws(positions: np.ndarray) -> Sites:
        sites = _draws(posterior, positions, rng)
        found = {site: pin(sites[site], model.pinned.get(site)) for site in model.priors if site not in model.fixed}
        for term in data.X.groups:
            effects = sites[term.effects_site][..., : term.n_levels]
            found[term.effects_site] = effects.reshape(*effects.shape[:2], *model.outputs, term.width, -1).mT
        return found

    def judged(positions: np.ndarray, statistics: Sites) -> Result:
        result = Result.of("hmc", draws(positions)).replace(sample_stats=statistics)
        # Effects that are drawn exactly given the other sites mix at least as well as those.
        is_exact = isinstance(posterior, Collapsed) and posterior.n_sampled
        watched = {site: own for site, own in result.draws.items() if site in model.priors or not is_exact}
        for term in data.X.groups:
            if term.cholesky_site in watched:  # the rest of it follows from these entries
                watched[term.cholesky_site] = watched[term.cholesky_site][..., *np.tril_indices(term.width, -1)]
        return judge_chains(result.replace(draws=watched), model).replace(draws=result.draws)

    if isinstance(settings, MCMC):
        return run_adaptive_hmc(whitened, judged, settings, rng)
    size = posterior.n_sampled
    result = run_svi(whitened, Frame(np.zeros(size), np.ones(size)), settings, rng)
    return result.replace(draws=draws(np.asarray(whitened.position(result.draws["position"]))))


def padded(data: Data) -> Data:
    """With rows and levels that say nothing, so that nearby sizes share a kernel, and the terms in order of size."""
    terms = sorted(data.X.groups, key=lambda term: term.n_levels)
    sizes = [bucket(term.n_levels) if term.n_levels > 512 else capacity(term.n_levels, _LEAST_LEVELS) for term in terms]
    X = data.X.replace(groups=tuple(term.replace(n_levels=size) for term, size in zip(terms, sizes, strict=True)))
    weight = np.ones(len(data.y)) if data.weight is None else data.weight
    return pad_data(Data(X, data.y, weight), bucket(len(weight)))


def _draws(posterior: Posterior, positions: np.ndarray, rng: np.random.Generator) -> Sites:
    """The effects have shape (chain, draw, outputs * q, padded levels)."""
    shape, names = positions.shape[:2], [term.effects_site for term in posterior.terms]
    exact = rng.standard_normal((*shape, posterior.size - posterior.n_sampled))
    flat = np.dstack([positions, exact]).reshape(math.prod(shape), posterior.size)
    found = points(posterior, flat, lambda point: point.sites | dict(zip(names, point.effects, strict=True)))
    return {site: own.reshape(*shape, *own.shape[1:]) for site, own in found.items()}
