"""The posterior of a network's tables given rows with gaps: all gaps are drawn exactly, and then all tables move.

The rows of every table are stacked in one matrix, padded with zeros, so the kernel is the same size for any graph.
"""

import jax
import jax.numpy as jnp
import numpy as np

from pgm.core.records import Array, Sites
from pgm.core.settings import MCMC

from ..families.categorical import DirichletTable
from ..model import pin
from ..noise import Noise
from ..result import Result
from ..solvers.gibbs import Gibbs, run_gibbs
from .factor_graph import FactorGraph
from .row_circuits import Circuit, circuit_of

_WATCHED = 48  # cells


class _Sweep(Gibbs[jax.Array]):
    """The state holds the tables, ``probs``, and their ``mean`` given the latest completion of the rows."""

    circuit: Circuit
    concentration: Array
    fixed: Array

    def complete(self, state: Sites, noise: Noise) -> jax.Array:
        return self.circuit.counts(jnp.log(state["probs"]).ravel(), noise).reshape(self.concentration.shape)

    def move(self, state: Sites, completed: jax.Array, noise: Noise) -> Sites:
        posterior = DirichletTable(self.concentration + completed)
        found = posterior.move(state, noise) | {"mean": posterior.expected()}
        return {name: pin(value, self.fixed) for name, value in found.items()}


def sample_tables(
    graph: FactorGraph,
    concentration: np.ndarray,
    fixed: np.ndarray,
    expected: np.ndarray,
    codes: np.ndarray,
    limit: int,
    settings: MCMC,
    rng: np.random.Generator,
) -> Result:
    """Draws of ``probs`` and ``mean``, each of shape (chain, draw, values).

    Three arrays lie over the graph's values: the ``concentration`` before the rows in ``codes``; ``fixed``, which
    is NaN where a value is free; and the rows' ``expected`` counts at a mode, around which the chains start.
    """
    widths = graph.sizes.repeat(np.diff(graph.starts, append=graph.n_values) // graph.sizes)
    exists = np.arange(graph.sizes.max()) < widths[:, None]
    stacked = np.zeros((3, *exists.shape))
    stacked[:, exists] = concentration, fixed, concentration + expected
    sweep = _Sweep(circuit_of(graph, codes, limit, np.flatnonzero(exists), exists.size), *stacked[:2])
    # Twice as wide as the posterior of complete rows, and never at 0, which could make a row impossible.
    wide = DirichletTable(stacked[2] / 4)
    scattered = 0.999 * wide.draw(rng, (settings.num_chains,))["probs"] + 0.001 * wide.expected()
    starts = [dict.fromkeys(("probs", "mean"), pin(probs, sweep.fixed)) for probs in scattered]
    result = run_gibbs(sweep, starts, settings, rng, _slowest)
    return result.replace(draws={name: draws[..., exists] for name, draws in result.draws.items()})


def _slowest(records: Sites) -> Sites:
    """The cells that owe the largest share of their variance to the gaps."""
    probs, mean = (records[name].reshape(*records[name].shape[:2], -1) for name in ("probs", "mean"))
    share = mean.var(1).sum(0) / (probs.var(1).sum(0) + 1e-20)
    return {"probs": probs[..., np.argsort(share)[-_WATCHED:]]}
