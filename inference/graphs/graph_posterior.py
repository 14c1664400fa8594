"""The posterior probability of each edge, under a prior that multiplies a graph's weight by fixed odds for each edge.

A few nodes allow the sum over all graphs. More get a Gibbs sampler over the sets of parents that carry the mass.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from pgm.core.progress import Bar
from pgm.core.records import Array, Sites

from ..noise import Noise
from ..solvers.chains import Chain, MarkovKernel, run_chains
from .family_scores import IMPOSSIBLE, FamilyScores, Parents, parents_in
from .structure_search import Rules, descendants

MOST_EXACT = 12  # nodes
_BLOCK = 3  # nodes whose parents are drawn together
_CHAINS, _DRAWS = 4, 250
_QUICK_SWEEPS, _SWEEPS = 4, (20, 80)  # between draws: while the lists grow, and then until the error is small
_ROUNDS, _MOST_SETS, _RARE = 6, 2048, 2e-4
_SMALL_ERROR = 0.02


class EdgeProbabilities(NamedTuple):
    """``mcse`` and ``neglected`` are the largest over the pairs of nodes, and 0 for the exact sum."""

    probability: np.ndarray
    mcse: float = 0.0
    neglected: float = 0.0  # what a pair may have lost with the sets of parents that were left out


class _Weights(NamedTuple):
    """The log posterior weight of a family."""

    scores: FamilyScores
    rules: Rules
    log_odds: float

    def __call__(self, node: int, parents: Parents) -> float:
        return float(self.scores(node, parents)[0] + self.log_odds * len(parents))

    def toggles(self, node: int, parents: Parents) -> np.ndarray:
        """Its change from adding or removing each parent."""
        has = np.isin(range(len(self.rules.free)), parents)
        change = self.scores.gains(node, parents, [0])[0] + np.where(has, -self.log_odds, self.log_odds)
        is_open = self.rules.free[:, node] & (has | (len(parents) < self.rules.max_parents))
        return np.where(is_open & (change > IMPOSSIBLE / 2), change, -np.inf)


def edge_probabilities(
    scores: FamilyScores, rules: Rules, odds: float, graphs: np.ndarray | None, rng: np.random.Generator, bar: Bar
) -> EdgeProbabilities:
    """``graphs`` are varied and plausible ones from which to sample, or ``None`` for the exact sum."""
    weights = _Weights(scores, rules, np.log(odds))
    return EdgeProbabilities(_summed(weights)) if graphs is None else _sampled(weights, graphs, rng, bar)


# The sum over all graphs, by inclusion and exclusion over their sinks (Tian and He, 2009). A set is its bits.


@np.errstate(divide="ignore", invalid="ignore")
def _summed(weights: _Weights) -> np.ndarray:
    n = len(weights.rules.free)
    sets = np.arange(2**n)
    members = (sets[:, None] >> np.arange(n) & 1).astype(bool)
    within = _all_families(weights, members)  # becomes the total weight of a node's families within each set
    for bit in range(n):
        within[:, members[:, bit]] = np.logaddexp(within[:, members[:, bit]], within[:, ~members[:, bit]])
    sign = np.where(members.sum(1) % 2, 1, -1)
    heads, tails = np.zeros(2**n), np.zeros(2**n)  # of the graphs on a set, and of the ways to go on from it
    for own in sets[1:]:
        sinks = sets[sets & ~own == 0][1:]
        terms = heads[own ^ sinks] + np.where(members[sinks], within[:, own ^ sinks].T, 0).sum(1)
        heads[own] = _signed_log_sum(terms, sign[sinks])
    found = np.zeros((n, n))
    for own in sets[-2::-1]:
        sinks = sets[sets & own == 0][1:]
        terms = tails[own | sinks] + np.where(members[sinks], within[:, own], 0).sum(1)
        tails[own] = _signed_log_sum(terms, sign[sinks])
        shares = sign[sinks] * np.exp(terms + heads[own] - heads[-1]) @ members[sinks]
        without = within[:, own & ~(1 << np.arange(n))].T
        found += shares * np.nan_to_num(-np.expm1(without - within[:, own]))
    return found.clip(0, 1)


def _all_families(weights: _Weights, members: np.ndarray) -> np.ndarray:
    """Shape (node, set). Each set is reached from the one that lacks its last optional parent."""
    n = members.shape[1]
    found = np.full((n, 2**n), -np.inf)
    for node, required in enumerate(parents_in(weights.rules.required)):
        least, optional = sum(1 << parent for parent in required), np.flatnonzero(weights.rules.free[:, node])
        found[node, least] = 0
        for own in range(least, 2**n):
            if found[node, own] > -np.inf and len(later := optional[1 << optional > own ^ least]):
                change = weights.toggles(node, tuple(np.flatnonzero(members[own]).tolist()))
                found[node, own | 1 << later] = found[node, own] + change[later]
    return found - found.max(1, keepdims=True)


def _signed_log_sum(terms: np.ndarray, signs: np.ndarray) -> float:
    return -np.inf if (top := terms.max()) == -np.inf else top + np.log(max(signs @ np.exp(terms - top), 0))


# The sampler.


def _acyclic_blocks() -> np.ndarray:
    """Each acyclic graph on a block, as the bits of each node's parents."""
    graphs = np.array(list(itertools.product(range(2**_BLOCK), repeat=_BLOCK)))
    edges = (graphs[:, None] >> np.arange(_BLOCK)[:, None] & 1).astype(bool)
    return graphs[~descendants(edges).diagonal(0, 1, 2).any(1)]


class _BlockGibbs(MarkovKernel[jax.Array]):
    """Draws the parents of a few related nodes together, given all others (Goudie and Mukherjee, 2016).

    The state is each node's place in its list of ``sets``, which are padded with a node that does not exist.
    """

    sets: Array  # (node, set, parent)
    log_weights: Array  # (node, set)
    affinity: Array  # (node, node): the log chance of joining a block

    def step(self, state: jax.Array, noise: Noise, iteration: jax.Array) -> jax.Array:
        n = len(state)

        def pick(log_weights: jax.Array) -> jax.Array:
            totals = jnp.exp(log_weights - log_weights.max(-1, keepdims=True)).cumsum(-1)
            return (totals < noise.random(totals.shape[:-1])[..., None] * totals[..., -1:]).sum(-1)

        block = (iteration % n)[None]
        for _ in range(_BLOCK - 1):
            block = jnp.append(block, pick(jnp.asarray(self.affinity)[block].max(0).at[block].set(-jnp.inf)))
        # With the block's own parents cut off, mark each node by the members that it descends from.
        parents = jnp.asarray(self.sets)[jnp.arange(n), state].at[block].set(n)

        def marks_of(marks: jax.Array, nodes: jax.Array) -> jax.Array:
            return jnp.bitwise_or.reduce(marks[nodes], axis=-1)

        def spread(both: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            return both[0] | jnp.append(marks_of(both[0], parents), 0), both[0]

        marks = jnp.zeros(n + 1, int).at[block].set(1 << np.arange(_BLOCK))
        marks = jax.lax.while_loop(lambda both: (both[0] != both[1]).any(), spread, (marks, 0 * marks))[0]
        kinds, log_weights = marks_of(marks, self.sets[block]), jnp.asarray(self.log_weights)[block]
        rows, graphs = np.arange(_BLOCK)[:, None], _acyclic_blocks()
        tops = jnp.full((_BLOCK, 2**_BLOCK), IMPOSSIBLE).at[rows, kinds].max(log_weights)
        totals = tops + jnp.log(jnp.zeros_like(tops).at[rows, kinds].add(jnp.exp(log_weights - tops[rows, kinds])))
        chosen = jnp.asarray(graphs)[pick(totals[rows.T, graphs].sum(1))]
        return state.at[block].set(pick(jnp.where(kinds == chosen[:, None], log_weights, -jnp.inf)))

    def record(self, state: jax.Array) -> Sites:
        return {"place": state}


def _sampled(weights: _Weights, graphs: np.ndarray, rng: np.random.Generator, bar: Bar) -> EdgeProbabilities:
    """Each round lists the sets of parents that the last one's graphs were close to, until little is left out."""
    n = graphs.shape[1]
    lists: list[dict[Parents, float]] = [{} for _ in range(n)]
    graphs = graphs[[all(weights(*own) > IMPOSSIBLE / 2 for own in enumerate(parents_in(graph))) for graph in graphs]]
    graphs = np.concatenate([weights.rules.required[None], graphs])
    shares, affinity = _nearby(weights, graphs, lists)[0], graphs.mean(0)
    stages = [_QUICK_SWEEPS] * _ROUNDS + list(_SWEEPS)
    while True:
        starts = graphs[np.linspace(1, len(graphs) - 1, _CHAINS).astype(int).clip(0, len(graphs) - 1)]
        for node, own in enumerate(shares):
            wanted = [parents_in(start)[node] for start in starts]
            wanted += [parents for parents, share in own.most_common(_MOST_SETS - _CHAINS) if share > _RARE]
            lists[node] = {parents: weights(node, parents) for parents in wanted}
        draws = _draw(lists, starts, affinity, sweeps := stages.pop(0), rng, bar)
        graphs, affinity = draws.reshape(-1, n, n), draws.mean((0, 1))
        found, lost = _nearby(weights, graphs, lists)
        shares = [before | now for before, now in zip(shares, found, strict=True)]
        halves = draws.reshape(2 * _CHAINS, -1, n, n).mean(1)
        mcse = max(own.std(0, ddof=1).max() for own in (halves, halves + halves.mT)) / len(halves) ** 0.5
        neglected = float((lost + lost.T).max())
        if not stages or (sweeps > _QUICK_SWEEPS and mcse < _SMALL_ERROR):
            return EdgeProbabilities(affinity, float(mcse), neglected)
        if neglected < _SMALL_ERROR / 2:
            stages = stages[-len(_SWEEPS) :]


def _nearby(
    weights: _Weights, graphs: np.ndarray, lists: list[dict[Parents, float]]
) -> tuple[list[Counter[Parents]], np.ndarray]:
    """The share of each set that is in a graph or one edge from it, and each edge's share of those not listed."""
    n, below = len(lists), descendants(graphs)
    shares, lost = [Counter[Parents]() for _ in lists], np.zeros((n, n))
    for node in range(n):
        seen, which = np.unique(graphs[:, :, node], axis=0, return_inverse=True)
        for i, has in enumerate(seen):
            parents, own = tuple(np.flatnonzero(has).tolist()), which.ravel() == i
            shares[node][parents] += own.mean()
            near = (~below[own, node]).sum(0) / len(graphs) * expit(weights.toggles(node, parents))
            for other in np.flatnonzero(near > _RARE / 20).tolist():
                shares[node][changed := tuple(sorted({*parents} ^ {other}))] += near[other]
                lost[other, node] += near[other] * (changed not in lists[node])
    return shares, lost


def _draw(
    lists: list[dict[Parents, float]],
    starts: Iterable[np.ndarray],
    often: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
    bar: Bar,
) -> np.ndarray:
    """Graphs of shape (chain, draw, node, node). Nodes that are ``often`` joined, or share children, share blocks."""
    n, length = len(lists), 1 << (max(map(len, lists)) - 1).bit_length()
    sets = np.full((n, length, max(4, *(len(parents) for own in lists for parents in own))), n)
    log_weights = np.full((n, length), -np.inf)
    for node, own in enumerate(lists):
        log_weights[node, : len(own)] = list(own.values())
        for i, parents in enumerate(own):
            sets[node, i, : len(parents)] = parents
    kernel = _BlockGibbs(sets, log_weights, np.log(often + often.T + often @ often.T / 4 + 0.2 / n))
    places = ([list(own).index(parents) for own, parents in zip(lists, parents_in(g), strict=True)] for g in starts)
    chains = [Chain(kernel, jnp.array(own), rng, quickly=True) for own in places]
    run_chains(chains, _DRAWS // 5, bar, every=sweeps * n // _BLOCK, keep=False)
    kept = run_chains(chains, _DRAWS, bar, every=sweeps * n // _BLOCK)["place"]
    draws = np.zeros((*kept.shape, n + 1), bool)
    np.put_along_axis(draws, sets[np.arange(n), kept], True, -1)
    return draws[..., :n].mT
