import graphlib
import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, strategies
from sklearn.metrics import mutual_info_score

import pgm
from tests.graphs import diamond_rows, reference


def skeleton(edges):
    return {frozenset(edge) for edge in edges}


def family_score(frame, node, parents, kind):
    groups = [frame[node]] if not parents else [own for _, own in frame.groupby(list(parents))[node]]
    size, n_rows = frame[node].nunique(), np.prod([frame[parent].nunique() for parent in parents])
    if kind == "bic":
        fit = -sum(len(own) * scipy.stats.entropy(own.value_counts()) for own in groups)
        return fit - np.log(len(frame)) / 2 * n_rows * (size - 1)
    total = 0.0  # the probability of each row in turn, given those before it
    for own in groups:
        earlier = own.groupby(own).cumcount()
        total += np.log((earlier + 10 / n_rows / size) / (np.arange(len(own)) + 10 / n_rows)).sum()
    return total


def acyclic(parents):
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError:
        return False
    return True


@pytest.mark.parametrize("kind", ["bic", "bdeu"])
@pytest.mark.parametrize("seed", range(3))
def test_tabu_search_finds_the_best_of_all_graphs_on_four_nodes(seed, kind):
    frame = diamond_rows(np.random.default_rng(seed), 500, missing=0)[1]
    subsets = [own for size in range(4) for own in itertools.combinations("abcd", size)]
    scores = {v: {own: family_score(frame, v, own, kind) for own in subsets if v not in own} for v in "abcd"}
    graphs = (dict(zip("abcd", own, strict=True)) for own in itertools.product(*scores.values()))
    best = max(sum(scores[v][own] for v, own in graph.items()) for graph in graphs if acyclic(graph))
    edges = pgm.learn_structure(frame, score=kind)
    assert sum(scores[v][tuple(a for a, b in edges if b == v)] for v in "abcd") == pytest.approx(best)


@given(seed=strategies.integers(0, 2**32))
def test_chow_liu_finds_the_best_tree_that_obeys_the_rules(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(3, size=(30, 5)))
    required, *forbidden = map(
        tuple, rng.permutation(list(itertools.permutations(range(5), 2)))[: 1 + seed % 7].tolist()
    )
    information = [[mutual_info_score(frame[a], frame[b]) for b in frame] for a in frame]
    trees = (
        [(parent, v) for v, parent in enumerate(own) if parent != v] for own in itertools.product(range(5), repeat=5)
    )
    allowed = [t for t in trees if required in t and not set(t) & set(forbidden) and acyclic({b: [a] for a, b in t})]
    edges = pgm.learn_structure(frame, "chow-liu", required=[required], forbidden=forbidden)
    assert set(edges) in map(set, allowed)
    best = max((len(tree), sum(information[a][b] for a, b in tree)) for tree in allowed)
    assert (len(edges), sum(information[a][b] for a, b in edges)) == pytest.approx(best)


def test_the_search_recovers_most_of_alarm_and_obeys_an_expert():
    truth = reference("alarm.bif")
    frame = truth.sample(5000, random_state=0)
    found = skeleton(pgm.learn_structure(frame))
    assert len(found & skeleton(truth.edges)) >= 38
    assert len(found - skeleton(truth.edges)) <= 10
    apart = [("HR", "HRBP"), ("HRBP", "HR")]
    edges = pgm.learn_structure(frame, required=[("FIO2", "HISTORY")], forbidden=apart, max_parents=2)
    assert ("FIO2", "HISTORY") in edges
    assert not set(apart) & set(edges)
    assert pd.Series([child for _, child in edges]).value_counts().max() == 2


@pytest.mark.parametrize("method", ["tabu", "chow-liu"])
def test_a_chain_is_found_although_no_row_is_complete(method):
    edges, link = list(itertools.pairwise("abcde")), [[0.85, 0.15], [0.2, 0.8]]
    frame = pgm.BayesianNetwork(edges, tables={"a": [0.5, 0.5]} | dict.fromkeys("bcde", link)).sample(
        2000, random_state=0
    )
    frame = frame.mask(np.arange(2000)[:, None] % 5 == np.arange(5))
    assert skeleton(pgm.learn_structure(frame, method, random_state=0)) == skeleton(edges)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"required": [("a", "b"), ("b", "a")]}, "cycle: a -> b -> a"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "both required and forbidden"),
        ({"required": [("a", "c"), ("b", "c")], "method": "chow-liu"}, "'c' more parents"),
        ({"forbidden": [("a", "e")]}, "Unknown node 'e'"),
        ({"score": "aic"}, "'bic', 'bdeu'"),
    ],
)
def test_contradictory_rules_are_refused(arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.learn_structure(diamond_rows(np.random.default_rng(0), 20)[1], **arguments)


@pytest.mark.parametrize("seed", range(2))
def test_filled_gaps_invent_no_edge(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(2, size=(1000, 8)))
    frame[1] = frame[0] ^ (rng.random(1000) < 0.2)
    edges = pgm.learn_structure(frame := frame.mask(rng.random(frame.shape) < 0.5), random_state=0)
    assert frozenset([0, 1]) in skeleton(edges)
    # Chance may still pay for another, so each must improve the criterion of the observed cells.
    graphs = [edges, *([own for own in edges if own != edge] for edge in edges)]
    whole, *fewer = (pgm.BayesianNetwork(own, method="mle").fit(frame).bic(frame) for own in graphs)
    assert whole < min(fewer)
