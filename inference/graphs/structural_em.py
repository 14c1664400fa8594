"""The graph of a Bayesian network from rows with gaps."""

from collections.abc import Callable

import numpy as np

from pgm.core.records import Sites

from ..families.categorical import DirichletTable
from ..solvers.em import EM
from .elimination_order import MAX_TABLE_SIZE
from .factor_graph import FactorGraph, factor_graph, join_tables
from .family_scores import Mixed, parents_in
from .network_learning import expectation, needs_inference, plain_counts
from .queries import TableSets

_ROUNDS, _EM_STEPS = 5, 5  # of structural EM, and of EM for the tables in each
_COMPLETED_ROWS, _MOST_COMPLETIONS = 20_000, 20


def structural_em(
    first: np.ndarray,
    weight: np.ndarray,
    complete: Callable[[np.ndarray, int], Mixed],
    search: Callable[[Mixed, np.ndarray, np.ndarray | None], np.ndarray],
) -> np.ndarray:
    """Complete the rows several times under the current graph, search on them from there, and repeat.

    ``complete`` takes a graph and a number of copies, and gives each row's copies side by side. The ``first`` graph
    should have edges, since gaps filled without any would weaken every dependence.
    """
    copies = int(np.clip(_COMPLETED_ROWS // len(weight), 2, _MOST_COMPLETIONS))
    edges = first
    for turn in range(_ROUNDS):
        current = edges
        edges = search(complete(current, copies), weight.repeat(copies) / copies, current if turn else None)
        if (edges == current).all():
            break
    return edges


def completed_states(
    rows: Mixed, weight: np.ndarray, rng: np.random.Generator, edges: np.ndarray, copies: int
) -> Mixed:
    """For discrete nodes alone."""
    scopes = tuple((*parents, node) for node, parents in enumerate(parents_in(edges)))
    tables = _rough_tables(factor_graph(tuple(rows.sizes), scopes, True), rows.codes, weight)
    repeated = rows.codes.repeat(copies, 1)
    return rows._replace(codes=tables.draw(repeated, 0 * repeated[0], rng))


def _rough_tables(graph: FactorGraph, codes: np.ndarray, weight: np.ndarray) -> TableSets:
    """A few steps of EM from uniform tables, with one imagined observation in each of their rows."""

    def maximize(values: Sites, counts: np.ndarray) -> Sites:
        modes = [DirichletTable(own + 1 / own.shape[-1]).mode()["probs"] for own in graph.split(plain + counts)]
        return {"probs": join_tables(modes)}

    hard, plain = needs_inference(graph, codes), plain_counts(graph, codes, weight)
    expect = expectation(graph, codes[:, hard], weight[hard], MAX_TABLE_SIZE, _EM_STEPS)
    em = EM(lambda values: expect(values["probs"]), maximize)
    state = em.init({"probs": np.repeat(1 / graph.sizes, np.diff(graph.starts, append=graph.n_values))})
    for _ in range(_EM_STEPS):
        state = em.step(state) or state
    return TableSets(graph, np.log(state.values["probs"])[None], MAX_TABLE_SIZE)
