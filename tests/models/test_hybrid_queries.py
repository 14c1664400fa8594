"""Networks with Gaussian nodes: their answers, held against the joint normal distribution of each discrete state."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.special
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pgm
from tests.support import data_path


def joint_normal(names, tables, do):
    """Of tables whose values are plain numbers."""
    tables = tables | {node: {"intercept": value, "coef": {}, "sigma": 0} for node, value in do.items()}
    spread = np.linalg.inv(np.eye(len(names)) - [[tables[v]["coef"].get(p, 0) for p in names] for v in names])
    root = spread * [tables[v]["sigma"] for v in names]
    return spread @ [tables[v]["intercept"] for v in names], root @ root.T


def conditioned(names, mean, covariance, evidence):
    """The means, the variances, and the density of the evidence."""
    if not (seen := [names.index(node) for node in evidence]):
        return mean, covariance.diagonal(), 1
    own, values = covariance[np.ix_(seen, seen)], list(evidence.values())
    gain = np.linalg.solve(own, covariance[seen]).T
    density = scipy.stats.multivariate_normal(mean[seen], own).pdf(values)
    return mean + gain @ (values - mean[seen]), (covariance - gain @ covariance[seen]).diagonal().clip(min=0), density


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_ecoli_is_its_joint_normal(seed):
    rng, path = np.random.default_rng(seed), data_path("networks/ecoli70.json")
    tables = {}
    for node, own in json.loads(path.read_text())["cpds"].items():
        coef = {name: value[0] for name, value in own["coefficients"].items()}
        tables[node] = {"intercept": coef.pop("(Intercept)"), "coef": coef, "sigma": own["variance"][0] ** 0.5}
    names = rng.permutation(list(tables)).tolist()
    do, evidence = ({node: rng.normal() for node in own[: rng.integers(6)]} for own in (names, names[6:]))
    mean, variance, _ = conditioned(names, *joint_normal(names, tables, do), evidence)
    found = pd.DataFrame(pgm.BayesianNetwork.read(path).marginals(evidence, do))[names]
    reach = scipy.special.ndtri(0.95) * variance**0.5
    assert_allclose(found, [mean, variance**0.5, mean - reach, mean + reach], atol=1e-6)


def random_network(rng):
    """Three discrete nodes and three Gaussian ones, and a function that enumerates them."""
    sizes, names = dict(zip("ABC", rng.integers(2, 4, 3).tolist(), strict=True)), list("xyz")
    parents = {v: [p for p in "ABCxyz"[:i] if rng.random() < 0.5] for i, v in enumerate("ABCxyz")}
    tables = {}
    for node, own in parents.items():
        shape = tuple(sizes[p] for p in own if p in sizes)
        tables[node] = (
            rng.dirichlet(np.ones(sizes[node]), shape)
            if node in sizes
            else {
                "intercept": rng.normal(0, 2, shape),
                "coef": {p: rng.normal(size=shape) for p in own if p not in sizes},
                "sigma": rng.uniform(0.5, 2, shape),
            }
        )

    def enumerated(evidence, do):
        for states in itertools.product(*map(range, sizes.values())):
            row = dict(zip(sizes, states, strict=True))
            if all(row.get(node, value) == value for node, value in (evidence | do).items()):
                at = {v: tuple(row[p] for p in own if p in sizes) for v, own in parents.items()}
                own = {v: {k: tables[v][k][at[v]] for k in ("intercept", "sigma")} for v in names}
                own = {v: own[v] | {"coef": {p: b[at[v]] for p, b in tables[v]["coef"].items()}} for v in names}
                seen, forced = ({v: x for v, x in each.items() if v in names} for each in (evidence, do))
                mean, variance, density = conditioned(names, *joint_normal(names, own, forced), seen)
                mass = density * np.prod([tables[v][at[v]][row[v]] for v in sizes if v not in do])
                yield row | dict(zip(names, mean, strict=True)) | {"mass": mass, "variance": variance[-1]}

    edges = [(p, v) for v, own in parents.items() for p in own]
    return pgm.BayesianNetwork(edges, states=sizes, tables=tables), lambda *known: pd.DataFrame(enumerated(*known))


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_a_hybrid_is_its_enumeration(seed):
    model, enumerated = random_network(rng := np.random.default_rng(seed))
    values = {v: int(rng.integers(2)) if v.isupper() else rng.normal() for v in "ABCxy"}
    roles = dict(zip(values, rng.choice(3, 5, p=[0.5, 0.35, 0.15]), strict=True))
    evidence, do = ({v: x for v, x in values.items() if roles[v] == role} for role in (1, 2))
    rows, found = enumerated(evidence, do), model.marginals(evidence, do)
    shares = rows.mass / rows.mass.sum()
    for node in "ABC":
        assert_allclose(
            found[node], shares.groupby(rows[node]).sum().reindex(found[node].index, fill_value=0), atol=1e-9
        )
    assert_allclose([found[node]["mean"] for node in "xyz"], shares @ rows[list("xyz")], atol=1e-8)
    assert found["z"].sd ** 2 == pytest.approx(shares @ (rows.variance + (rows.z - shares @ rows.z) ** 2))
    assert shares @ scipy.stats.norm(rows.z, rows.variance**0.5).cdf(found["z"].high) == pytest.approx(0.95)
    if not do:
        row = pd.DataFrame([dict.fromkeys("ABCxyz", np.nan) | evidence])
        assert model.score_samples(row) == pytest.approx(np.log(rows.mass.sum()))
        assert model.predict(row, "z") == pytest.approx(found["z"]["mean"])
        assert model.impute(row).z[0] == pytest.approx(found["z"]["mean"])


@pytest.mark.parametrize("seed", range(3))
def test_samples_and_imputations_follow_the_exact_answer(seed):
    model, evidence = random_network(np.random.default_rng(seed))[0], {"z": 0.5, "C": 1}
    exact, rough = model.marginals(evidence), model.marginals(evidence, approximate=True, random_state=0)
    for node in "Axy":
        assert (abs(rough[node] - exact[node]) <= 4.5 * pd.Series(rough[node].attrs["mcse"])).all()
    blank = pd.DataFrame([dict.fromkeys("ABCxyz", np.nan) | evidence] * 4000)
    for rows in (model.sample(4000, evidence=evidence, random_state=0), *model.impute(blank, draws=1, random_state=0)):
        assert (rows.z == 0.5).all()
        assert abs(rows.x.mean() - exact["x"]["mean"]) < 4.5 * exact["x"].sd / 4000**0.5
        assert_allclose([rows.y.std(), (rows.A == 0).mean()], [exact["y"].sd, exact["A"][0]], 0.06, 0.03)


def dosing():
    fixed = {"intercept_cured": [-1.0], "coef_cured": [[2.0]]}
    tables = {"dose": {"intercept": 1, "sigma": 1.5}}
    return pgm.BayesianNetwork([("dose", "cured")], states={"cured": ["no", "yes"]}, tables=tables, fixed=fixed)


def test_a_logit_is_sampled_with_its_error_and_integrated_for_rows():
    def moment(power):
        return scipy.stats.norm(1, 1.5).expect(lambda x: x**power * scipy.special.expit(2 * x - 1))

    model = dosing()
    with pytest.raises(pgm.InputError, match=r"'cured' has a Gaussian parent.*approximate=True"):
        model.query("cured")
    found = model.query("dose", {"cured": "yes"}, approximate=True, random_state=0)
    assert abs(found["mean"] - moment(1) / moment(0)) < 4 * found.attrs["mcse"]["mean"] < 0.05
    row = pd.DataFrame({"cured": ["yes"]})
    assert_allclose([model.score(row), *model.predict(row, "dose")], [np.log(moment(0)), moment(1) / moment(0)])
    change = scipy.special.expit(3) - scipy.special.expit(-1)
    assert_allclose(model.effect("cured", "dose", (0, 2)).estimate, [-change, change])


def test_the_effect_of_a_discrete_treatment_is_the_back_door_formula():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.random(2000) < 0.5})
    frame["t"] = rng.random(2000) < 0.2 + 0.6 * frame.z
    frame["y"] = rng.random(2000) < 0.1 + 0.2 * frame.t + 0.5 * frame.z
    rates = frame.groupby(["t", "z"]).y.mean()
    expected = (rates[True] - rates[False]) @ frame.z.value_counts(normalize=True)
    edges = [("z", "t"), ("z", "y"), ("t", "y")]
    point = pgm.BayesianNetwork(edges, method="mle").fit(frame)
    assert_allclose(point.effect("y", "t", (False, True)).estimate, [-expected, expected])
    assert point.bic(frame) == pytest.approx(-2 * point.log_likelihood_ + 7 * np.log(2000))
    row = pgm.BayesianNetwork(edges, method="mcmc", random_state=0).fit(frame).effect("y", "t", (False, True)).loc[True]
    error = np.sqrt((rates * (1 - rates) / frame.groupby(["t", "z"]).size()).sum() / 4)
    assert_allclose([row.low, row.high], expected + np.array([-1.645, 1.645]) * error, atol=0.006)


def test_a_file_is_written_as_it_was_read(tmp_path):
    model = pgm.BayesianNetwork.read(data_path("networks/ecoli70.json"))
    model.write(tmp_path / "net.json.gz")
    model.save(tmp_path / "net.npz")
    rows = model.sample(5, random_state=0)
    for again in (pgm.BayesianNetwork.read(tmp_path / "net.json.gz"), pgm.load(tmp_path / "net.npz")):
        assert_allclose(again.score_samples(rows), model.score_samples(rows))
    with pytest.raises(pgm.InputError, match="only as JSON"):
        model.write(tmp_path / "net.bif")
    with pytest.raises(pgm.InputError, match="a field has none"):
        pgm.MarkovRandomField.read(tmp_path / "net.json.gz")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[4]", "[-4]", "variance of node 'a' must be above 0"),
        ("[4]", '["4"]', "one finite number"),
        ("[4]", "[NaN]", "one finite number"),
        ('"arcs": []', '"arcs": [["a", "b"]]', "arc a -> b"),
        ('["a"]', '["a", "b"]', "the same nodes"),
        ("}}}", "}", "not JSON"),
    ],
)
def test_a_faulty_file_gets_its_cause(tmp_path, old, new, words):
    text = '{"nodes": ["a"], "arcs": [], "cpds": {"a": {"coefficients": {"(Intercept)": [1]}, "variance": [4]}}}'
    (path := tmp_path / "net.json").write_text(text)
    assert pgm.BayesianNetwork.read(path).query("a").sd == pytest.approx(2)
    path.write_text(text.replace(old, new))
    with pytest.raises(pgm.InputError, match=words):
        pgm.BayesianNetwork.read(path)


def test_edges_are_as_thick_as_their_strength():
    model = pgm.BayesianNetwork([("a", "b"), ("b", "c")], tables={"a": [1], "b": [[1]], "c": [[1]]})
    table = pd.DataFrame({"source": ["b", "b"], "target": ["a", "c"], "strength": [1, 0.25]})
    assert re.findall('stroke-width="(.*?)"', model.draw(confidence=table)) == ["4.0", "1.3"]
    with pytest.raises(pgm.InputError, match="a strength from 0 to 1"):
        model.draw(confidence=table.assign(strength=50))


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m: m.query("x", {"y": "high"}), "'y' is Gaussian, so its value must be a finite number"),
        (lambda m: m.query("x", {"y": True}), "finite number"),
        (lambda m: m.query("x", do={"y": np.inf}), "finite number"),
        (lambda m: m.query("x", {"A": 0.5}), "has no state 0.5"),
        (lambda m: m.query(["x", "A"]), "no joint table"),
        (lambda m: m.most_probable(), "networks of discrete nodes"),
        (lambda m: m.predict_proba(m.sample(2), "x"), "predict gives its mean"),
        (lambda m: m.table("x"), "Use coefficients"),
        (lambda m: m.coefficients("A"), "Use table"),
        (lambda m: m.effect("x", "x", (0, 1)), "both the treatment and the outcome"),
        (lambda m: m.effect("z", "x", 1), "two states or values"),
        (lambda m: m.effect("z", "x", (0, 1), {"x": 2}), "both evidence and do"),
        (lambda m: m.write("net.json"), "Use save"),
    ],
)
def test_a_wrong_question_gets_its_cause(ask, words):
    with pytest.raises(pgm.InputError, match=words):
        ask(random_network(np.random.default_rng(0))[0])


def test_a_query_too_large_to_hold_is_refused():
    tables = {f"s{i}": [0.5, 0.5] for i in range(40)} | {f"x{i}": {"intercept": [0, 1], "sigma": 1} for i in range(40)}
    model = pgm.BayesianNetwork([(f"s{i}", f"x{i}") for i in range(40)], tables=tables)
    assert model.query("x0")["mean"] == pytest.approx(0.5)
    with pytest.raises(pgm.InputError, match="max_table_size"):
        model.query("s0", {f"x{i}": 0.0 for i in range(40)})


def total_of_two(sigma):
    parts = {"a": {"intercept": 10, "sigma": 30}, "b": {"intercept": 5, "sigma": 40}}
    total = {"intercept": 0, "coef": {"a": 1, "b": 1}, "sigma": sigma}
    return pgm.BayesianNetwork([("a", "t"), ("b", "t")], tables=parts | {"t": total})


@pytest.mark.parametrize("sigma", [1e-4, 1e-6, 5e-8])
def test_a_node_with_almost_no_noise_is_the_sum_of_its_parents(sigma):
    network = total_of_two(sigma)
    assert_allclose(network.query("t")[["mean", "sd"]], [15, 50], 1e-6)
    assert_allclose(network.query("a", {"t": 65})[["mean", "sd"]], [28, 24], 1e-6)
    assert_allclose(network.score_samples(pd.DataFrame({"t": [65.0]})), scipy.stats.norm.logpdf(65, 15, 50), 1e-6)


def test_noise_below_rounding_is_refused():
    with pytest.raises(pgm.InputError, match="so little noise"):
        total_of_two(1e-14).query("t")


def test_evidence_after_the_treatment_gets_a_warning():
    network = total_of_two(1)
    assert_allclose(network.effect("t", "a", (0, 1), {"b": 3}).estimate, 1)
    with pytest.warns(pgm.InputWarning, match="'t' descends from 'a'"):
        network.effect("b", "a", (0, 1), {"t": 0})


def test_weighted_samples_are_enough_for_the_rows_that_are_asked_for():
    asked = {"approximate": True, "num_samples": 500, "random_state": 0}
    assert total_of_two(50).sample(5000, evidence={"t": 15}, **asked).a.nunique() > 4000
    with pytest.warns(pgm.InputWarning, match="many repeat"):
        total_of_two(1).sample(5000, evidence={"t": 15}, **asked | {"num_samples": 20_000})


def test_the_guesses_for_a_row_are_possible_together():
    tables = {"a": [0.4, 0.3, 0.3], "b": [[1, 0], [0, 1], [0, 1]], "x": {"intercept": 0, "sigma": 1}}
    filled = pgm.BayesianNetwork([("a", "b")], tables=tables).impute(pd.DataFrame(np.nan, [0], [*"abx"]))
    assert filled.to_dict("records") == [{"a": 0, "b": 0, "x": 0}]
