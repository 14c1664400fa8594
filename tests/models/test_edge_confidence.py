"""Graphs over measurements, how sure their edges are, and what a graph says about causes."""

import functools
import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given, settings, strategies
from pgmpy.base import DAG

import pgm
from tests.support import data_path

seeds = strategies.integers(0, 2**32)


def mixed_rows(seed, n=60):
    rng = np.random.default_rng(seed)
    group, x = rng.random(n) < 0.4, rng.normal(size=n)
    y = 0.5 * x + 0.8 * group + rng.normal(size=n)
    return pd.DataFrame({"g": group, "x": x, "y": y, "z": 0.4 * y + rng.normal(size=n)})


def random_dag(rng, n, density=0.35):
    order = rng.permutation(n).tolist()
    return [pair for pair in itertools.combinations(order, 2) if rng.random() < density]


def linear_rows(rng, edges, size, n):
    weights = np.zeros((size, size))
    for edge in edges:
        weights[edge] = rng.choice([-1, 1]) * rng.uniform(0.3, 0.8)
    return pd.DataFrame(rng.normal(size=(n, size)) @ np.linalg.inv(np.eye(size) - weights))


def bic(frame, node, parents):
    levels = [own for own in parents if frame[own].dtype.kind != "f"]
    inputs = [own for own in parents if own not in levels]
    groups = [own for _, own in frame.groupby(levels)] if levels else [frame]
    cost = np.log(len(frame)) / 2 * np.prod([frame[own].nunique() for own in levels])
    if frame[node].dtype.kind != "f":
        fit = -sum(len(own) * scipy.stats.entropy(own[node].value_counts()) for own in groups)
        return fit - cost * (frame[node].nunique() - 1)
    designs = [own[inputs].assign(one=1.0).to_numpy() for own in groups]
    errors = [own[node] - X @ np.linalg.lstsq(X, own[node])[0] for own, X in zip(groups, designs, strict=True)]
    return sum(scipy.stats.norm(0, own.std(ddof=0)).logpdf(own).sum() for own in errors) - cost * (len(inputs) + 2)


def normal_wishart(values):
    """The density of each row in turn, given those before it, is Student's."""
    size, total = values.shape[1], 0.0
    mean, scatter = np.zeros(size), np.eye(size) / 2
    for count, row in enumerate(values if size else [], 1):
        total += scipy.stats.multivariate_t(mean, scatter * (count + 1) / count / (count + 2), count + 2).logpdf(row)
        mean, scatter = mean + (row - mean) / (count + 1), scatter + count / (count + 1) * np.outer(*[row - mean] * 2)
    return total


def marginal(frame, node, parents):
    if node == "g":
        return 0.0
    numbers = frame.drop(columns="g", errors="ignore")
    numbers, inputs = (numbers - numbers.mean()) / numbers.std(ddof=0), [own for own in parents if own != "g"]
    groups = [own for _, own in numbers.groupby(frame.g)] if "g" in parents else [numbers]
    return sum(normal_wishart(own[[*inputs, node]].values) - normal_wishart(own[inputs].values) for own in groups)


def all_graphs(frame, score):
    """With each one's score. A discrete node has no Gaussian parent."""
    of = functools.cache(lambda node, parents: score(frame, node, parents))
    pairs = list(itertools.combinations(frame, 2))
    for ways in itertools.product((0, 1, -1), repeat=len(pairs)):
        edges = [pair[::way] for pair, way in zip(pairs, ways, strict=True) if way]
        if nx.is_directed_acyclic_graph(nx.DiGraph(edges)) and all(child != "g" for _, child in edges):
            yield edges, sum(of(node, tuple(sorted(a for a, b in edges if b == node))) for node in frame)


def total(frame, edges, score):
    return sum(score(frame, node, [a for a, b in edges if b == node]) for node in frame)


def pointing(table):
    return (table.strength * table.direction).set_axis(pd.MultiIndex.from_frame(table[["source", "target"]]))


@pytest.mark.parametrize(("name", "score"), [("bic", bic), ("bge", marginal)])
def test_the_search_finds_the_best_of_all_graphs_on_a_mixed_table(name, score):
    frame = mixed_rows(0)
    best = max(value for _, value in all_graphs(frame, score))
    assert total(frame, pgm.learn_structure(frame, score=name), score) == pytest.approx(best)


@pytest.mark.parametrize("name", ["marks", "hybrid"])
def test_the_graph_is_at_least_as_good_as_bnlearns(name):
    frame = pd.read_csv(data_path(f"reference/{name}.csv"))
    theirs = json.loads(data_path("reference/fits.json").read_text())[name]["edges"]
    ours = pgm.learn_structure(frame, families="gaussian" if name == "marks" else None)
    frame = frame.astype(float) if name == "marks" else frame
    assert total(frame, ours, bic) >= total(frame, theirs, bic) - 1e-6


def test_marks_read_as_levels_get_a_warning():
    with pytest.warns(pgm.InputWarning, match="'MECH'.* over 20 values .*families='gaussian'"):
        pgm.learn_structure(pd.read_csv(data_path("reference/marks.csv")))


def test_the_gaussian_tree_joins_the_most_correlated_columns():
    frame = linear_rows(rng := np.random.default_rng(0), random_dag(rng, 7), 7, 50)
    best = nx.maximum_spanning_tree(nx.from_pandas_adjacency(frame.corr().abs()))
    assert set(map(frozenset, pgm.learn_structure(frame, "chow-liu"))) == set(map(frozenset, best.edges))


@settings(max_examples=5)
@given(seeds, strategies.sampled_from(["bic", "bge"]))
def test_units_origins_row_order_and_weights_for_repeats_change_no_edge(seed, score):
    frame, rng = mixed_rows(seed), np.random.default_rng(seed)
    weight = rng.integers(3, size=len(frame))
    expected = pgm.learn_structure(frame.loc[frame.index.repeat(weight)].sample(frac=1, random_state=0), score=score)
    moved = frame.assign(x=frame.x * 1e-8, y=frame.y + 1e6, z=5 - 1e8 * frame.z)
    assert pgm.learn_structure(moved, score=score, sample_weight=weight) == expected


@pytest.mark.parametrize(
    ("columns", "rules"),
    [("wxyz", {}), ("gxyz", {"edge_odds": 0.3}), ("wxyz", {"tiers": [["z"], ["x", "y"]], "required": [("w", "y")]})],
)
def test_posterior_probabilities_are_those_of_enumeration(columns, rules):
    frame = mixed_rows(1, 25).assign(w=lambda own: own.z + mixed_rows(2, 25).x)[list(columns)]
    graphs = [
        (edges, value + len(edges) * np.log(rules.get("edge_odds", 1)))
        for edges, value in all_graphs(frame, marginal)
        if "tiers" not in rules or (("w", "y") in edges and not {("x", "z"), ("y", "z")} & set(edges))
    ]
    shares = scipy.special.softmax([value for _, value in graphs])
    for edge, found in pointing(pgm.edge_confidence(frame, "posterior", **rules)).items():
        assert found == pytest.approx(shares @ [edge in edges for edges, _ in graphs], abs=1e-9)


def test_the_sampler_over_graphs_agrees_with_the_exact_sum(monkeypatch):
    frame = linear_rows(rng := np.random.default_rng(0), random_dag(rng, 8), 8, 150)
    exact = pgm.edge_confidence(frame, "posterior", max_parents=3)
    monkeypatch.setattr("pgm.models.structure.MOST_EXACT", 0)
    sampled = pgm.edge_confidence(frame, "posterior", max_parents=3, random_state=0)
    assert 0 < sampled.attrs["mcse"] < 0.04
    np.testing.assert_allclose(pointing(sampled), pointing(exact), atol=4 * sampled.attrs["mcse"])


def test_the_bootstrap_is_the_share_of_resampled_tables_whose_best_graph_has_the_edge():
    frame, rng, expected = mixed_rows(3)[["g", "x", "y"]], np.random.default_rng(1), []
    for _ in range(100):
        edges = pgm.learn_structure(frame.sample(frac=1, replace=True, random_state=rng))
        expected.append([(a, b) in edges or (b, a) in edges for a, b in itertools.permutations(frame, 2)])
    found = pgm.edge_confidence(frame, n=1000, random_state=0)
    np.testing.assert_allclose(found.strength, np.mean(expected, 0), atol=4 * 0.5 / np.sqrt(100))
    assert 0.1 < found.strength.min() < 0.9
    assert (found.direction[found.source == "g"] == 1).all()


def test_an_edge_that_data_leave_open_counts_half_until_a_tier_settles_it():
    frame = linear_rows(np.random.default_rng(0), [(0, 1)], 2, 500)
    assert pgm.edge_confidence(frame, n=5).direction.tolist() == [0.5, 0.5]
    assert pgm.edge_confidence(frame, n=5, tiers=[[1], [0]]).direction.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"x": 1.5}, {"families": {"x": "gaussian"}}, "'x' never varies"),
        ({"w": lambda own: 2 * own.x + 1}, {}, "'w' is a copy .* of 'x'"),
        ({"w": lambda own: own.x - own.z}, {}, "'w' is a copy or a linear combination of 'x', 'z'"),
        (
            {"g": np.arange(60) // 2},
            {"required": [("g", "y"), ("x", "y")], "states": {"g": range(30)}},
            "'y' .* too few rows",
        ),
        ({"g": "text"}, {"families": "gaussian"}, "'g' is 'text' in row 0"),
        ({}, {"tiers": [["x"], ["y"]], "required": [("y", "x")]}, "y -> x.* earlier tier"),
        ({}, {"tiers": [["x"], ["x"]]}, "two tiers"),
        ({}, {"tiers": ["x", "y"]}, "list of lists"),
        ({}, {"families": {"x": "poisson"}}, "'gaussian', 'categorical'"),
        ({}, {"edge_odds": 1}, "posterior"),
    ],
)
def test_bad_input_gets_its_cause(change, arguments, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.edge_confidence(mixed_rows(0).assign(**change), **arguments)


@given(seeds)
def test_the_equivalence_class_is_pgmpys(seed):
    edges = random_dag(np.random.default_rng(seed), 8) or [(0, 1)]
    directed, undirected = pgm.BayesianNetwork(edges).equivalence_class()
    theirs = DAG(edges).to_pdag()
    assert set(directed) == set(theirs.directed_edges)
    assert set(map(frozenset, undirected)) == set(map(frozenset, theirs.undirected_edges))


@given(seeds)
def test_the_adjustment_sets_are_the_minimal_ones_that_networkx_finds_to_block(seed):
    graph = nx.DiGraph(edges := random_dag(rng := np.random.default_rng(seed), 8, 0.45))
    hidden, *_, treatment, outcome = (order := list(nx.topological_sort(graph)))
    treatment = order[-3] if seed % 3 else treatment
    allowed = set(graph) - nx.descendants(graph, treatment) - {treatment, outcome} - {hidden for _ in range(seed % 2)}
    graph.remove_edges_from(list(graph.out_edges(treatment)))
    subsets = (set(own) for size in range(7) for own in itertools.combinations(allowed, size))
    blocking = [own for own in subsets if nx.is_d_separator(graph, treatment, outcome, own)]
    found = pgm.BayesianNetwork(rng.permutation(edges)).adjustment_sets(
        treatment, outcome, exclude=[hidden] * (seed % 2)
    )
    assert sorted(map(sorted, found)) == sorted(sorted(own) for own in blocking if not any(o < own for o in blocking))


@pytest.mark.parametrize("n_rare", [1, 2])
def test_a_rare_level_does_not_erase_a_strong_edge(n_rare):
    rng = np.random.default_rng(0)
    g = np.where(np.arange(500) < n_rare, 2, rng.integers(2, size=500))
    frame = pd.DataFrame({"g": g, "x": rng.normal(5 * (g == 1))})
    assert pgm.learn_structure(frame) == pgm.learn_structure(frame, "chow-liu") == [("g", "x")]
    assert pgm.edge_confidence(frame, n=30, random_state=0).strength.min() == 1


def test_a_score_that_cannot_judge_an_edge_says_so():
    frame = mixed_rows(0)[["x", "y"]].assign(g=np.arange(60) % 2, d=lambda own: own.x > 0)
    with pytest.warns(pgm.InputWarning, match="only stand in for 'x'"):
        pgm.learn_structure(frame, required=[("x", "d")])
    assert ("x", "d") in pgm.learn_structure(frame, required=[("x", "d")], forbidden=[("g", "d")])
    for learn in (pgm.learn_structure, lambda *rows, **named: pgm.edge_confidence(*rows, "posterior", **named)):
        with pytest.warns(pgm.InputWarning, match="weights sum to 1"):
            learn(frame[["g", "d"]], sample_weight=np.full(60, 1 / 60))
