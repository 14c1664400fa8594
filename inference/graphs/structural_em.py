"""The graph of a Bayesian network from rows with gaps."""

from collections.abc import Callable

import numpy as np

from pgm.core.progress import progress_bar
from pgm.core.records import Array, Sites

from ..families.categorical import DirichletTable
from ..solvers.driver import begin, drive
from ..solvers.em import EM, EMState
from .elimination_order import MAX_TABLE_SIZE
from .factor_graph import GAP, FactorGraph, factor_graph, join_tables
from .family_scores import FamilyScores, Mixed, Parents, parents_in
from .network_learning import expectation, needs_inference, plain_counts
from .queries import TableSets

_ROUNDS, _EM_STEPS = 5, 5  # of structural EM, and of EM for the tables in each
_COMPLETED_ROWS, _MOST_COMPLETIONS = 20_000, 20
_CLOSE_STEPS, _CLOSE = 30, 0.2  # for a likelihood that judges an edge: the most steps, and a gain not worth another


def structural_em(
    first: np.ndarray,
    weight: np.ndarray,
    complete: Callable[[np.ndarray, int], Mixed],
    search: Callable[[Mixed, np.ndarray, np.ndarray | None], np.ndarray],
) -> tuple[np.ndarray, Mixed, np.ndarray]:
    """Complete the rows several times under the current graph, search on them from there, and repeat.

    ``complete`` takes a graph and a number of copies, and gives each row's copies side by side. The ``first`` graph
    should have edges, since gaps filled without any would weaken every dependence. The last graph comes with the
    rows that it was found on, and their weights.
    """
    copies = int(np.clip(_COMPLETED_ROWS // len(weight), 2, _MOST_COMPLETIONS))
    edges, shared = first, weight.repeat(copies) / copies
    for turn in range(_ROUNDS):
        current = edges
        edges = search(filled := complete(current, copies), shared, current if turn else None)
        if (edges == current).all():
            break
    return edges, filled, shared


def completed_states(
    rows: Mixed, weight: np.ndarray, rng: np.random.Generator, edges: np.ndarray, copies: int
) -> Mixed:
    """For discrete nodes alone."""
    probs = _climbed(graph := _graph(rows, edges), rows.codes, weight, _EM_STEPS).values["probs"]
    tables = TableSets(graph, np.log(probs)[None], MAX_TABLE_SIZE)
    repeated = rows.codes.repeat(copies, 1)
    return rows._replace(codes=tables.draw(repeated, 0 * repeated[0], rng))


def without_idle_edges(
    rows: Mixed, weight: np.ndarray, edges: np.ndarray, required: np.ndarray, completed: FamilyScores
) -> np.ndarray:
    """Without the edges that the observed cells do not pay for. Filled gaps confirm the graph that filled them.

    An edge's price is what the score of the ``completed`` rows takes off its gain in likelihood there (Cheeseman and
    Stutz, 1996). Only where the rows that observe the whole family do not pay it are the tables fitted again.
    """
    edges, likelihood = edges.copy(), FamilyScores(completed.rows, completed.weights, "likelihood", 0)
    fitted: EMState[np.ndarray] | None = None
    for parent, node in np.argwhere(edges & ~required).tolist():
        parents = parents_in(edges)[node]
        price = _gain(likelihood, node, parents, parent) - _gain(completed, node, parents, parent)
        if (seen := (rows.codes[[*parents, node]] != GAP).all(0)).any():
            at_hand = FamilyScores(rows.at(seen), weight[None, seen], "likelihood", 0)
            if _gain(at_hand, node, parents, parent) > price:
                continue
        graph = _graph(rows, edges)
        fitted = fitted or _climbed(graph, rows.codes, weight, _CLOSE_STEPS)
        tables, counts = graph.split(np.asarray(fitted.values["probs"])), graph.split(fitted.expected)[node]
        tables[node] = _mode(counts.sum(parents.index(parent)))
        edges[parent, node] = False
        without = _climbed(_graph(rows, edges), rows.codes, weight, _CLOSE_STEPS, join_tables(tables))
        edges[parent, node] = fitted.height - without.height > price
        fitted = fitted if edges[parent, node] else without
    return edges


def _gain(scores: FamilyScores, node: int, parents: Parents, parent: int) -> float:
    return float(scores(node, parents)[0] - scores(node, tuple(own for own in parents if own != parent))[0])


def _graph(rows: Mixed, edges: np.ndarray) -> FactorGraph:
    return factor_graph(tuple(rows.sizes), tuple((*own, node) for node, own in enumerate(parents_in(edges))), True)


def _mode(counts: np.ndarray) -> np.ndarray:
    """With one imagined observation in each row of the table."""
    return np.asarray(DirichletTable(counts + 1 / counts.shape[-1]).mode()["probs"])


def _climbed(
    graph: FactorGraph, codes: np.ndarray, weight: np.ndarray, n_steps: int, start: Array | None = None
) -> EMState[np.ndarray]:
    """Some steps of EM, by default from uniform tables. The height is the log likelihood of the observed cells."""
    hard, plain = needs_inference(graph, codes), plain_counts(graph, codes, weight)
    of_hard = expectation(graph, codes[:, hard], weight[hard], MAX_TABLE_SIZE, n_steps)

    def expect(values: Sites) -> tuple[float, np.ndarray]:
        log_likelihood, counts = of_hard(values["probs"])
        return log_likelihood + plain @ np.log(values["probs"]), plain + counts

    em = EM(expect, lambda _, counts: {"probs": join_tables([*map(_mode, graph.split(counts))])})
    uniform = np.repeat(1 / graph.sizes, np.diff(graph.starts, append=graph.n_values))
    with progress_bar(False, None, "EM") as bar:
        return drive(em, begin(em.init({"probs": uniform if start is None else start})), n_steps, _CLOSE, bar).state
