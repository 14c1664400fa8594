"""The exact engine against enumeration, two peers and published answers; the samplers against the engine."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given as for_all
from hypothesis import settings, strategies

import pgm
from pgm.inference import GraphRows, factor_graph
from pgm.inference.graphs import queries
from tests.graphs import BIF_NETWORKS, given, onto, product, random_field, random_network, reference, some_evidence
from tests.support import counting_compilations, data_path

SEEDS = strategies.integers(0, 2**32)
both_kinds = pytest.mark.parametrize("make", [random_network, random_field])
N = [[0.9, 0.1], [0.2, 0.8]]


@both_kinds
@settings(max_examples=60)
@for_all(seed=SEEDS)
def test_queries_equal_enumeration(make, seed):
    rng = np.random.default_rng(seed)
    model, sizes, factors = make(rng)
    evidence = some_evidence(rng, product(sizes, factors))
    joint, keep = given(product(sizes, factors), evidence), rng.permutation(len(sizes))[:2].tolist()
    np.testing.assert_allclose(model.query(keep, evidence), onto(joint, keep).ravel(), atol=1e-12)
    for node, marginal in model.marginals(evidence).items():
        np.testing.assert_allclose(marginal, onto(joint, [node]), atol=1e-12)
    assert joint[tuple(model.most_probable(evidence).values())] == pytest.approx(joint.max(), rel=1e-12)
    if make is random_field:
        assert model.log_partition(evidence) == pytest.approx(np.log(joint.sum()), abs=1e-12)


@for_all(seed=SEEDS)
def test_an_intervention_drops_the_factor_of_its_node(seed):
    rng = np.random.default_rng(seed)
    model, sizes, factors = random_network(rng)
    joint = given(product(sizes, [factor for factor in factors if factor[0][-1] != 0]), {0: sizes[0] - 1})
    evidence, do = {v: state for v, state in some_evidence(rng, joint).items() if v}, {0: sizes[0] - 1}
    joint = given(joint, evidence)
    for node, marginal in model.marginals(evidence, do).items():
        np.testing.assert_allclose(marginal, onto(joint, [node]), atol=1e-12)
        np.testing.assert_allclose(model.query(node, evidence, do), marginal, atol=1e-12)
    assert joint[tuple(model.most_probable(evidence, do).values())] == pytest.approx(joint.max(), rel=1e-12)
    assert (joint[tuple(model.sample(50, evidence=evidence, do=do, random_state=0).to_numpy().T)] > 0).all()


def check_rows_with_their_own_gaps(make, seed):
    rng = np.random.default_rng(seed)
    model, sizes, factors = make(rng)
    joint = product(sizes, factors)
    rows = [some_evidence(rng, joint, 0.6) for _ in range(12)]
    frame = pd.DataFrame(rows, columns=range(len(sizes)), index=range(12))
    expected = [onto(given(joint, {v: s for v, s in row.items() if v}), [0]) for row in rows]
    np.testing.assert_allclose(model.predict_proba(frame, target=0), expected, atol=1e-12)
    masses = [given(joint, row).sum() / joint.sum() for row in rows]
    np.testing.assert_allclose(model.score_samples(frame), np.log(masses), atol=1e-12)
    for filled in (model.impute(frame), *model.impute(frame, draws=2, random_state=0)):
        assert all(given(joint, row)[tuple(own)] > 0 for row, own in zip(rows, filled.to_numpy(int), strict=True))


@both_kinds
@for_all(seed=SEEDS)
def test_rows_with_their_own_gaps_equal_enumeration(make, seed):
    check_rows_with_their_own_gaps(make, seed)


@both_kinds
def test_the_compiled_kernels_equal_enumeration_too(make, monkeypatch):
    monkeypatch.setattr(queries, "_WORTH_COMPILING", 0)
    with counting_compilations() as compiled:
        check_rows_with_their_own_gaps(make, 3)
    assert compiled


@both_kinds
@pytest.mark.parametrize("seed", range(4))
def test_conditional_samples_follow_the_joint_distribution(make, seed):
    rng = np.random.default_rng(seed)
    model, sizes, factors = make(rng)
    evidence = some_evidence(rng, product(sizes, factors), 0.2)
    expected = onto(given(product(sizes, factors), evidence), range(len(sizes))).ravel()
    drawn = np.ravel_multi_index(model.sample(20_000, evidence=evidence, random_state=seed).to_numpy().T, sizes)
    counts = np.bincount(drawn, minlength=len(expected))
    low, high = scipy.stats.binom.interval(1 - 1e-7, 20_000, expected.clip(max=1))
    assert ((low <= counts) & (counts <= high)).all()


def test_the_gradient_of_a_row_is_its_expected_counts_less_those_without_evidence():
    graph = factor_graph((2, 3, 2), ((0, 1), (1, 2)), False)
    first, second = np.array([[1.0, 0, 2], [3, 0, 1]]), np.array([[1.0, 2], [4, 1], [0, 5]])
    joint = product((2, 3, 2), [((0, 1), first), ((1, 2), second)])
    with jax.enable_x64(True), np.errstate(divide="ignore"):
        logs, row = np.log(np.append(first, second)), np.array([-1, -1, 1])
        gradient = jax.jit(jax.grad(lambda logs: GraphRows(graph, logs, (0, 0, 2), 100).log_prob(row)))(logs)
    expected = [onto(given(joint, {2: 1}), scope) - onto(joint, scope) for scope in graph.scopes]
    np.testing.assert_allclose(gradient, np.append(*expected), atol=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", BIF_NETWORKS)
def test_marginals_equal_a_peers(name):
    network, path = reference(f"{name}.bif"), str(data_path(f"networks/{name}.bif"))
    evidence = network.sample(1, random_state=1).iloc[0, 2::5].to_dict()
    ours = {node: own for node, own in network.marginals(evidence).items() if node not in evidence}
    if name == "child":  # pyAgrum cannot read its state names
        from pgmpy.inference import VariableElimination
        from pgmpy.readwrite import BIFReader

        engine = VariableElimination(BIFReader(path).get_model())
        theirs = {node: engine.query([node], evidence, show_progress=False).values for node in ours}
    else:
        import pyagrum

        engine = pyagrum.LazyPropagation(pyagrum.loadBN(path))
        engine.setEvidence(evidence)
        theirs = {node: engine.posterior(node).tolist() for node in ours}
    for node, own in ours.items():
        np.testing.assert_allclose(own, theirs[node], atol=1e-6)
    np.testing.assert_allclose(network.query(node, evidence), theirs[node], atol=1e-6)


@pytest.mark.parametrize(("name", "log10_z"), [("Grids_12", 303.085957), ("Segmentation_11", -23.996092)])
def test_uai_problems_match_their_published_answers(name, log10_z):
    field = pgm.MarkovRandomField.read(data_path(f"networks/uai/{name}.uai"))
    published = np.array(data_path(f"networks/uai/{name}.uai.MAR").read_text().split()[2:], float).reshape(-1, 3)
    np.testing.assert_allclose(list(field.marginals().values()), published[:, 1:], atol=1e-6)
    assert field.log_partition() / np.log(10) == pytest.approx(log10_z, abs=1e-6)


def star(likelihoods):
    tables = {"root": [0.3, 0.7]} | {i: [[p, 1 - p] for p in own] for i, own in enumerate(likelihoods)}
    return pgm.BayesianNetwork([("root", i) for i in range(len(likelihoods))], tables=tables)


@pytest.mark.parametrize(
    "likelihoods", [[(0.02, 0.01), (0.01, 0.02)] * 200, [(0.9, 0.001)] * 200 + [(0.001, 0.9)] * 200]
)
def test_hundreds_of_observed_children_do_not_underflow(likelihoods):
    network, evidence = star(likelihoods), dict.fromkeys(range(400), 0)
    np.testing.assert_allclose(network.query("root", evidence), [0.3, 0.7])
    np.testing.assert_allclose(network.marginals(evidence)["root"], [0.3, 0.7])
    np.testing.assert_allclose(network.predict_proba(pd.DataFrame([evidence, {}]), "root"), [[0.3, 0.7]] * 2)


def strong_chain():
    return pgm.MarkovRandomField.from_factors([((i, i + 1), np.exp([[100, 0], [0, 100]])) for i in range(9)])


def test_strong_factors_do_not_overflow():
    np.testing.assert_allclose(list(strong_chain().marginals().values()), 0.5)
    assert strong_chain().log_partition() == pytest.approx(900 + np.log(2))


@pytest.mark.parametrize("approximate", [False, True])
def test_impossible_evidence_is_refused(approximate):
    network = pgm.BayesianNetwork([("A", "B"), ("B", "C")], tables={"A": [0.5, 0.5], "B": np.eye(2), "C": N})
    arguments = {"evidence": {"A": 0, "B": 1}, "approximate": approximate}
    for ask in (lambda **k: network.query("C", **k), network.sample, network.marginals, network.most_probable):
        with pytest.raises(pgm.InputError, match="probability 0"):
            ask(**arguments)
    frame = pd.DataFrame({"A": [0, 0], "B": [0, 1]}, index=["fine", "odd"])
    for ask in (lambda: network.predict_proba(frame, "C"), lambda: network.impute(frame)):
        with pytest.raises(pgm.InputError, match="row 'odd' has probability 0"):
            ask()
    assert network.score_samples(frame).tolist() == [np.log(0.5), -np.inf]


def test_a_root_with_many_children_needs_no_joint_table_and_no_compiling():
    with counting_compilations() as compiled:
        marginals = star([(0.9, 0.2)] * 30).set_params(max_table_size=4).marginals()
    np.testing.assert_allclose([marginals[i][0] for i in range(30)], 0.41)
    assert not compiled


def pairs_network(n, **arguments):
    pairs = [f"{a}-{b}" for a, b in itertools.combinations(range(n), 2)]
    edges = [(int(root), pair) for pair in pairs for root in pair.split("-")]
    child = [[[0.52, 0.48], [0.5, 0.5]], [[0.5, 0.5], [0.52, 0.48]]]
    tables = dict.fromkeys(range(n), (0.45, 0.55)) | dict.fromkeys(pairs, child)
    return pgm.BayesianNetwork(edges, tables=tables, **arguments), pairs


def test_a_dense_graph_is_refused_with_its_size_and_can_be_sampled():
    network, pairs = pairs_network(34)
    with pytest.raises(pgm.InputError, match="17,179,869,184 entries.*16,777,216.*approximate=True"):
        network.query(0, dict.fromkeys(pairs, 0))
    ones = np.arange(35)  # the roots are exchangeable, so the answer is a sum over how many are 1
    weights = scipy.stats.binom.pmf(ones, 34, 0.55) * (0.5 / 0.52) ** (ones * (34 - ones))
    found = network.query(0, dict.fromkeys(pairs, 0), approximate=True, num_samples=4000, random_state=0)
    assert abs(found[1] - weights @ ones / 34 / weights.sum()) < 4.5 * found.attrs["mcse"][1] < 0.2


def test_pruning_answers_what_one_plan_for_everything_cannot():
    (small, pairs), (large, _) = pairs_network(6, max_table_size=8), pairs_network(6)
    np.testing.assert_allclose(list(small.marginals({"0-1": 0}).values()), list(large.marginals({"0-1": 0}).values()))
    frame = pd.DataFrame([{pair: 0} for pair in pairs] * 2)
    np.testing.assert_allclose(small.predict_proba(frame, 0), large.predict_proba(frame, 0))
    np.testing.assert_allclose(small.fit(frame).params_["probs_0"], large.fit(frame).params_["probs_0"])


@pytest.mark.parametrize("kind", ["network", "field"])
def test_the_monte_carlo_error_describes_the_error(kind):
    rng = np.random.default_rng(1)
    if kind == "network":
        model, evidence, keep = reference("asia.bif"), {"dysp": "yes"}, ["smoke", "bronc"]
    else:
        scopes = [(0, 1, 2), (2, 3), (3, 4), (4, 0), (1,)]
        factors = [(scope, rng.gamma(3, size=[2 + v % 2 for v in scope])) for scope in scopes]
        model, evidence, keep = pgm.MarkovRandomField.from_factors(factors), {4: 1}, [1, 0]
    exact, errors = model.marginals(evidence), []
    for seed in range(30):
        found = model.marginals(evidence, approximate=True, num_samples=2000, random_state=seed)
        errors += [(found[n] - exact[n]).iloc[0] / next(iter(found[n].attrs["mcse"].values())) for n in keep]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.5
    joint = model.query(keep, evidence, approximate=True, random_state=0)
    assert (abs(joint - model.query(keep, evidence)) < 4.5 * pd.Series(joint.attrs["mcse"])).all()
    assert model.most_probable(evidence, approximate=True, random_state=0) == model.most_probable(evidence)
    drawn = model.sample(2000, evidence=evidence, approximate=True, random_state=0)[keep[0]]
    np.testing.assert_allclose(drawn.value_counts(normalize=True)[exact[keep[0]].index], exact[keep[0]], atol=0.05)


def test_chains_take_over_where_a_few_weights_swamp_the_rest():
    edges = [(f"r{i}", i) for i in range(20)] + [("top", "r0")]
    tables = {"top": [0.5, 0.5]} | {f"r{i}": [0.9, 0.1] for i in range(20)} | {"r0": N}
    network = pgm.BayesianNetwork(edges, tables=tables | dict.fromkeys(range(20), ((0.99, 0.01), (0.2, 0.8))))
    evidence, do = dict.fromkeys(range(1, 20), 1), {"r0": 1}
    found = network.marginals(evidence, do, approximate=True, num_samples=2000, random_state=0)
    for node, exact in network.marginals(evidence, do).items():  # each is independent of the other free nodes
        np.testing.assert_allclose(found[node], exact, atol=1e-9)


def test_chains_that_are_stuck_say_so():
    with pytest.warns(pgm.ConvergenceWarning, match="chains disagree"):
        strong_chain().marginals(approximate=True, random_state=0)
