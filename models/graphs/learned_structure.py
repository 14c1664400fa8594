"""``pgm.learn_structure``: the edges of a Bayesian network, from data and an expert's rules."""

from collections.abc import Hashable, Sequence

import numpy as np

from pgm.core.arguments import Seed, check_choice, check_count, check_number, generator
from pgm.core.errors import listing
from pgm.core.graphs import parents_first
from pgm.core.precision import in_float64
from pgm.core.schema import Schema
from pgm.core.targets import read_rows
from pgm.core.types import TableLike, VectorLike
from pgm.inference import GAP, FamilyScore, Rules, chow_liu, mutual_information, search_with_gaps, tabu_search

from .node_states import StatesLike, encode_table, node_at, node_schema, read_scopes, read_states, refusal


@in_float64
def learn_structure(
    frame: TableLike,
    method: str = "tabu",
    *,
    score: str = "bic",
    required: Sequence[tuple[Hashable, Hashable]] = (),
    forbidden: Sequence[tuple[Hashable, Hashable]] = (),
    max_parents: int | None = None,
    strength: float = 10,
    states: StatesLike = None,
    sample_weight: VectorLike | None = None,
    random_state: Seed = None,
) -> list[tuple[Hashable, Hashable]]:
    """Edges for a :class:`BayesianNetwork` over the columns of a table.

    Data settle the direction of only some edges, so the result is no causal claim.

    Parameters
    ----------
    frame : DataFrame
        Discrete columns. Rows with gaps are used too.
    method : {"tabu", "chow-liu"}
        A search over all acyclic graphs, or the tree of greatest likelihood.
    score : {"bic", "bdeu"}
        What the search maximises.
    required, forbidden : list of (parent, child)
        To keep two nodes apart, forbid both directions.
    max_parents : int, optional
        The most that any node may have.
    strength : float
        BDeu's equivalent sample size.
    states : dict, optional
        Column to its states, where the data do not show them all.
    sample_weight : array of shape (rows,), optional
    random_state : int or Generator, optional
        The search draws states for the gaps. Without gaps nothing is random.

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
    check_choice("score", score, ("bic", "bdeu"))
    strength, rng = check_number("strength", strength, above=0), generator(random_state)
    table, _, weight = read_rows(frame, None, sample_weight)
    schema = node_schema(table.names, declared := read_states(states), table)
    for node in declared:
        node_at(schema, node)
    most = len(schema.names) if max_parents is None else check_count("max_parents", max_parents)
    rules = _rules(schema, required, forbidden, 1 if method == "chow-liu" else most)
    codes, sizes = encode_table(schema, table), [len(states) for states in schema.levels.values()]
    if method == "chow-liu":
        edges = chow_liu(mutual_information(codes, weight, sizes), rules)
    elif (codes == GAP).any():
        edges = search_with_gaps(FamilyScore(codes, weight, sizes, score, strength), rules, rng)
    else:
        edges = tabu_search(FamilyScore(codes, weight, sizes, score, strength), rules)
    return [(schema.names[a], schema.names[b]) for a, b in np.argwhere(edges)]


def _rules(schema: Schema, required: object, forbidden: object, max_parents: int) -> Rules:
    names = schema.names
    must, never = np.zeros((2, len(names), len(names)), bool)
    for matrix, name, edges in ((must, "required", required), (never, "forbidden", forbidden)):
        for parent, child in read_scopes(name, edges):
            matrix[node_at(schema, parent), node_at(schema, child)] = True
    if both := [f"{names[a]} -> {names[b]}" for a, b in np.argwhere(must & never)]:
        raise refusal("forbidden", f"The edge {listing(both)} is both required and forbidden.")
    parents_first({node: [names[a] for a in np.flatnonzero(must[:, b])] for b, node in enumerate(names)})
    if crowded := [names[b] for b in np.flatnonzero(must.sum(0) > max_parents)]:
        raise refusal(
            "required", f"The required edges give {listing(crowded)} more parents than the {max_parents} allowed."
        )
    return Rules(must, never, max_parents)
