"""``pgm.learn_structure`` and ``pgm.edge_confidence``: the edges of a Bayesian network, and how sure each is."""

import functools
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from pgm.core.arguments import Seed, check_choice, check_count, check_number, generator
from pgm.core.causal import open_edges
from pgm.core.errors import ConvergenceWarning, InputError, warn
from pgm.core.precision import in_float64
from pgm.core.progress import progress_bar
from pgm.core.types import TableLike, VectorLike
from pgm.core.wording import Message
from pgm.inference import (
    MOST_EXACT,
    Mixed,
    chow_liu,
    completed_states,
    edge_probabilities,
    mutual_information,
    resampled_graphs,
    structural_em,
    tabu_search,
    without_idle_edges,
)

from .graphs.node_families import FamiliesLike
from .graphs.node_states import StatesLike, flat_index
from .graphs.structure_problem import Edges, StructureProblem, TiersLike

_MOST_VALUES = 2**23  # that the bootstrap samples of one batch work on
_SEEDING_GRAPHS = 40  # bootstrap graphs from which the posterior's sampler sets out
_LARGE_ERROR = 0.05


@in_float64
def learn_structure(
    frame: TableLike,
    method: str = "tabu",
    *,
    score: str = "bic",
    required: Edges = (),
    forbidden: Edges = (),
    tiers: TiersLike = None,
    max_parents: int | None = None,
    strength: float = 10,
    families: FamiliesLike = None,
    states: StatesLike = None,
    sample_weight: VectorLike | None = None,
    random_state: Seed = None,
) -> list[tuple[Hashable, Hashable]]:
    """Edges for a :class:`BayesianNetwork` over the columns of a table.

    Data settle the direction of only some edges, so the result is no causal claim.

    Parameters
    ----------
    frame : DataFrame
        Levels, measurements or both. A table of levels alone may have gaps.
    method : {"tabu", "chow-liu"}
        A search over all acyclic graphs, or the tree of greatest likelihood.
    score : {"bic", "bdeu", "bge"}
        What the search maximises. The last two both name the marginal likelihood, which is BDeu for a discrete node
        and BGe for a Gaussian one.
    required, forbidden : list of (parent, child)
        To keep two nodes apart, forbid both directions.
    tiers : list of lists of nodes, optional
        No edge points to an earlier tier. A node in none is free.
    max_parents : int, optional
        The most that any node may have.
    strength : float
        BDeu's equivalent sample size.
    families : str or dict, optional
        "gaussian" or "categorical", for all columns or by name, as in :class:`BayesianNetwork`. No edge leads from a
        Gaussian node to a discrete one, unless it is required.
    states : dict, optional
        Column to its states, where the data do not show them all.
    sample_weight : array of shape (rows,), optional
    random_state : int or Generator, optional
        The search draws values for the gaps. Without gaps nothing is random.

    Returns
    -------
    list of (parent, child)

    Examples
    --------
    >>> import pandas as pd, pgm
    >>> frame = pd.DataFrame({"a": [0, 1] * 20, "b": [0, 1] * 20, "c": [0, 0, 1, 1] * 10})
    >>> pgm.learn_structure(frame, forbidden=[("a", "b")])
    [('b', 'a')]
    """
    check_choice("method", method, ("tabu", "chow-liu"))
    most = 1 if method == "chow-liu" else max_parents
    problem = StructureProblem.of(
        frame, sample_weight, families, states, score, strength, required, forbidden, tiers, most
    )
    if method == "tabu":
        _warn_if_weightless(problem)
    return problem.named(_best_graph(problem, generator(random_state), tree=method == "chow-liu"))


@in_float64
def edge_confidence(
    frame: TableLike,
    method: str = "bootstrap",
    n: int = 200,
    *,
    score: str | None = None,
    required: Edges = (),
    forbidden: Edges = (),
    tiers: TiersLike = None,
    max_parents: int | None = None,
    strength: float = 10,
    families: FamiliesLike = None,
    states: StatesLike = None,
    edge_odds: float | None = None,
    sample_weight: VectorLike | None = None,
    progress: bool | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """How sure the data are of each edge of a Bayesian network, and of its direction.

    Parameters
    ----------
    frame : DataFrame
    method : {"bootstrap", "posterior"}
        The share of graphs learned from resampled rows, or the posterior probability. That is exact up to 12
        columns and sampled above, and takes no gaps.
    n : int
        The number of bootstrap samples.
    score : {"bic", "bdeu", "bge"}, optional
        By default BIC for the bootstrap, and the marginal likelihood for the posterior.
    required, forbidden, tiers, max_parents, strength, families, states
        As for :func:`learn_structure`.
    edge_odds : float, optional
        The prior: each edge multiplies a graph's probability by this, so 1 makes all graphs that obey the rules alike.
        By default 4 / (columns - 1), and at most 1.
    sample_weight : array of shape (rows,), optional
        A weight of 2 equals a repeated row.
    progress : bool, optional
        By default a bar shows for a long run in a terminal or notebook.
    random_state : int or Generator, optional

    Returns
    -------
    DataFrame
        A row for each ordered pair. ``strength`` is the share of graphs that join ``source`` and ``target``, and
        ``direction`` the share of those that point this way, or 0 if there are none. In the bootstrap, an edge that
        the data and the rules leave open counts half. ``attrs["mcse"]`` is the largest Monte Carlo error of a share.

    Examples
    --------
    >>> import numpy as np, pandas as pd, pgm
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"dose": rng.normal(size=200)})
    >>> frame["response"] = frame.dose + rng.normal(size=200)
    >>> pgm.edge_confidence(frame, "posterior").round(2).to_numpy().tolist()
    [['dose', 'response', 1.0, 0.5], ['response', 'dose', 1.0, 0.5]]
    """
    check_choice("method", method, ("bootstrap", "posterior"))
    n, rng = check_count("n", n), generator(random_state)
    score = ("bic" if method == "bootstrap" else "bge") if score is None else score
    rules = required, forbidden, tiers, max_parents
    problem = StructureProblem.of(frame, sample_weight, families, states, score, strength, *rules)
    if method == "posterior":
        shares, mcse = _posterior(problem, edge_odds, rng, progress)
    elif edge_odds is not None:
        template = "{@edge_odds} is a prior, and so needs {@method='posterior'}."
        raise InputError(template, cause="idle argument", argument="edge_odds")
    else:
        shares, known = np.zeros(problem.rules.required.shape), problem.rules.required | problem.rules.forbidden.T
        with progress_bar(progress, n, "Bootstrap") as bar:
            for edges in _bootstrap(problem, n, rng):
                either = open_edges(edges, known) / 2
                shares += edges - either + either.T
                bar.update()
        shares /= n
        mcse = float(np.sqrt(((shares + shares.T) * (1 - shares - shares.T)).max() / n))
    joined, names = np.minimum(shares + shares.T, 1), flat_index(problem.names)
    a, b = np.nonzero(~np.eye(len(names), dtype=bool))
    direction = np.divide(shares, shares + shares.T, out=np.zeros_like(shares), where=joined > 0)
    table = pd.DataFrame(
        {"source": names[a], "target": names[b], "strength": joined[a, b], "direction": direction[a, b]}
    )
    table.attrs["mcse"] = mcse
    return table


def _best_graph(problem: StructureProblem, rng: np.random.Generator, tree: bool = False) -> np.ndarray:
    rows, rules = problem.rows, problem.rules

    def search(rows: Mixed, weight: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        complete = problem._replace(rows=rows, weight=weight)
        return chow_liu(_information(complete), rules) if tree else tabu_search(complete.scores(), rules, start)

    if not problem.has_gaps or (tree and all(rows.sizes)):
        return search(rows, problem.weight, None)
    if not all(rows.sizes):
        raise InputError("A graph over measurements needs complete rows. Drop the others, or fill them.", cause="gaps")
    first = chow_liu(_information(problem), rules._replace(required=np.zeros_like(rules.required)))
    complete = functools.partial(completed_states, rows, problem.weight, rng)
    edges, filled, weight = structural_em(first, problem.weight, complete, search)
    scores = problem._replace(rows=filled, weight=weight).scores()
    return without_idle_edges(rows, problem.weight, edges, rules.required, scores)


def _warn_if_weightless(problem: StructureProblem) -> None:
    if (total := problem.weight.sum()) < 2 <= len(problem.weight):
        template = (
            "The weights sum to {total:g}. A weight counts as that many rows, so the score cannot tell an edge from "
            "chance. Scale {argument} to sum to the number of observations."
        )
        warn(Message(template, "too few rows", argument="sample_weight", total=total))


def _information(problem: StructureProblem) -> np.ndarray:
    """What each node, as the only parent, adds to another's log likelihood for each row that observes both."""
    rows, weight = problem.rows, problem.weight
    if all(rows.sizes):
        return mutual_information(rows.codes, weight, rows.sizes)
    scores = problem._replace(kind="likelihood").scores()
    return np.transpose([scores.gains(node, (), [0])[0] for node in range(len(rows.sizes))]) / weight.sum()


def _bootstrap(problem: StructureProblem, n: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    total, sizes = problem.weight.sum(), problem.rows.sizes
    if total < 2:
        template = "The weights sum to {total:g}. A weight counts as that many rows, and a bootstrap needs several."
        raise InputError(template, cause="too few rows", argument="sample_weight", total=total)

    def resampled(count: int) -> np.ndarray:
        return rng.multinomial(round(total), problem.weight / total, count).astype(float)

    if problem.has_gaps:  # each sample fills its own, since values filled once would bring their graph along
        for _ in range(n):
            kept = (weight := resampled(1)[0]) > 0
            yield _best_graph(problem._replace(rows=problem.rows.at(kept), weight=weight[kept]), rng)
        return
    best = _best_graph(problem, rng)
    batch = max(1, _MOST_VALUES // max(len(problem.weight) * (sizes.count(0) + 1), 8 * len(sizes) ** 2))
    for first in range(0, n, batch):
        yield from resampled_graphs(problem.scores(resampled(min(batch, n - first))), problem.rules, best)


def _posterior(
    problem: StructureProblem, odds: float | None, rng: np.random.Generator, progress: bool | None
) -> tuple[np.ndarray, float]:
    if problem.has_gaps:
        template = "The posterior over graphs takes no gaps. Use {@method='bootstrap'}, or the complete rows alone."
        raise InputError(template, cause="gaps", argument="method")
    _warn_if_weightless(problem)
    size = len(problem.names)
    odds = 4 / max(size - 1, 4) if odds is None else check_number("edge_odds", odds, above=0)
    with progress_bar(progress, None, "Graphs") as bar:
        graphs = (
            None if size <= MOST_EXACT else np.array([*_bootstrap(problem._replace(kind="bic"), _SEEDING_GRAPHS, rng)])
        )
        found = edge_probabilities(problem.scores(), problem.rules, odds, graphs, rng, bar)
    if max(found.mcse, found.neglected) > _LARGE_ERROR:
        template = (
            "Some probabilities are rough: the chains over graphs disagree (an error of up to {mcse:.2f}), or too many "
            "sets of parents are plausible (up to {neglected:.2f} is left out). Narrow them with {@tiers}, "
            "{@max_parents} or a lower {@edge_odds}, or use {@method='bootstrap'}."
        )
        warn(Message(template, "rough posterior", mcse=found.mcse, neglected=found.neglected), ConvergenceWarning)
    return found.probability, found.mcse
