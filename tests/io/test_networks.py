import gzip
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies

import pgm
from pgm.io.networks import files, read_network
from tests.graphs import BIF_NETWORKS, random_field, reference
from tests.support import data_path

SUFFIXES = [".bif", ".xml", ".net", ".xdsl"]
BIF = """network n { }
variable A { type discrete [ 2 ] { yes, no }; }
variable B { type discrete [ 3 ] { low, mid, high }; }
probability ( A ) { table 0.25, 0.75; }
probability ( B | A ) {
  (yes) 0.333, 0.333, 0.333;
  (no) 0.5, 0.25, 0.25;
}
"""
NET = """node A { states = ("yes" "no"); }
potential (A) { data = (0.25 0.75); }
"""
XDSL = """<smile><nodes>
<cpt id="A"><state id="a0"/><state id="a1"/><state id="a2"/><probabilities>0.2 0.3 0.5</probabilities></cpt>
<noisymax id="B"><state id="high"/><state id="low"/><state id="none"/><parents>A</parents>
<strengths>1 2 0</strengths><parameters>0.5 0.3 0.2  0.1 0.2 0.7  0 0 1  0.1 0.1 0.8</parameters></noisymax>
<deterministic id="C"><state id="t"/><state id="f"/><parents>A</parents>
<resultingstates>f t f</resultingstates></deterministic>
</nodes></smile>"""
XMLBIF = """<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>A</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
</NETWORK></BIF>"""
UAI = "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n2\n1 3\n6\n1 2 3 4 5 6e-1\n"


@pytest.fixture
def read(tmp_path):
    def from_content(content, kind=pgm.BayesianNetwork, **arguments):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return kind.read(tmp_path / "file", **arguments)

    return from_content


def assert_same(first, second):
    assert first.states_ == second.states_
    assert set(first.edges) == set(second.edges)
    np.testing.assert_equal(first.params_, second.params_)


@pytest.mark.parametrize(
    ("name", "nodes", "arcs", "free"),
    [
        ("asia.bif", 8, 8, 18),
        ("sachs.bif", 11, 17, 178),
        ("child.bif", 20, 25, 230),
        ("alarm.bif", 37, 46, 509),
        ("insurance.bif", 27, 52, 1008),
        ("hailfinder.bif", 56, 66, 2656),
        ("hepar2.bif", 70, 123, 1453),
        ("win95pts.bif", 76, 112, 574),
        ("andes.bif", 223, 338, 1157),
        ("pigs.bif", 441, 592, 5618),
        ("formats/weka_iris.xml", 5, 5, 38),
        ("formats/agrum_sprinkler.bif", 4, 4, 9),
        ("formats/alarm.net", 37, 46, 509),
        ("formats/hugin_19_nodes.net", 19, 18, 448),
    ],
)
def test_reference_files_have_their_published_sizes(name, nodes, arcs, free):
    network = reference(name)
    assert (len(network.nodes_), len(network.edges)) == (nodes, arcs)
    assert sum(table[..., 1:].size for table in network.params_.values()) == free


@pytest.mark.parametrize("name", ["javabayes_dog.bif", "javabayes_dog_v02.xml", "javabayes_dog_v03.xml"])
def test_each_dialect_has_its_own_order_of_entries(name):
    network = reference(f"formats/{name}")
    table = network.table(network.nodes_[2])
    assert [name.replace("-", "_") for name in table.index.names] == ["bowel_problem", "family_out"]
    np.testing.assert_allclose(table["true"], [0.99, 0.97, 0.9, 0.3])


def test_genie_files_give_the_same_table_in_full_and_as_noisy_max():
    full, noisy = (reference(f"formats/genie_cancer_{kind}.xdsl") for kind in ("cpt", "noisymax"))
    evidence = {"Smoker": True, "Genetic": False, "CoalWorker": False, "BadDiet": False}
    assert full.query("LungCancer", evidence)["True"] == pytest.approx(0.6139)
    np.testing.assert_allclose(noisy.table("LungCancer"), full.table("LungCancer"), atol=1e-12)


def test_noisy_max_follows_the_order_of_strengths_and_deterministic_nodes_are_read(read):
    network = read(XDSL)
    np.testing.assert_allclose(network.table("B"), [[0.1, 0.1, 0.8], [0.55, 0.29, 0.16], [0.19, 0.25, 0.56]])
    assert network.table("C")["t"].tolist() == [0, 1, 0]


def test_defective_reference_files_get_a_message_naming_the_defect():
    with pytest.raises(pgm.InputError, match="line 504: 'property function max'.*'N5'"):
        reference("formats/carpo.bif")
    with pytest.raises(pgm.InputError, match="line 86.*'C4' sum to 100.*normalize=True"):
        reference("formats/hugin_unnormalised.net")
    table = reference("formats/hugin_unnormalised.net", normalize=True).table("C2")
    np.testing.assert_allclose(table["State 1"], [2 / 10, 2 / 11, 7 / 12, 29 / 36])


@pytest.mark.parametrize(
    "content",
    [
        BIF,
        BIF.replace("(yes)", "default"),
        BIF.replace("\n", "\r\n").encode("utf-8-sig"),
        BIF.replace("\n", " // é\r").encode(),
        BIF.encode("utf-16"),
        BIF.replace("  (yes)", "  property note = no semicolon\n  (yes)"),
        gzip.compress(BIF.encode()),
    ],
    ids=["plain", "default row", "windows", "old mac", "utf-16", "open property", "gzip"],
)
def test_rounded_rows_are_normalised_however_the_file_is_saved(content, read):
    np.testing.assert_allclose(read(content).table("B"), [[1 / 3] * 3, [0.5, 0.25, 0.25]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BIF.replace("  (no) 0.5, 0.25, 0.25;\n", ""), "line 5: the row of node 'B' given A=no is missing"),
        (BIF.replace("0.5, 0.25", "1, 0.25"), "line 7: .*node 'B' given A=no sum to 1.5"),
        (BIF.replace("0.5, 0.25", "1, -0.25"), "line 7: .*negative"),
        (BIF.replace("(no)", "(yes)"), "line 7: .*given twice"),
        (BIF.replace("(no)", "(nope)"), "line 7: .*no state 'nope'.*'yes', 'no'"),
        (BIF.replace("0.25, 0.75", "0,25, 0,75"), "line 4: node 'A' needs 2 probabilities"),
        (BIF.replace("[ 3 ]", "[ 4 ]"), "line 3: .*declares 4 states"),
        (BIF.replace("discrete [ 3 ]", "continuous"), "line 3: the type 'continuous' of node 'B' is not supported"),
        (BIF.replace("B | A", "B | C"), "line 5: node 'C' is not declared"),
        (BIF.replace("( A ) { table", "( A | B ) { default"), "cycle: (A -> B -> A|B -> A -> B)"),
        (BIF[: BIF.index("probability ( B")], "line 3: node 'B' has no probability table"),
        (BIF[:-9], "line 7: .*truncated"),
        (NET + "decision D { }", "line 3: 'decision D' is not supported"),
        (NET + "continuous node X { }", "line 3: 'continuous node' is not supported"),
        (NET.replace("data = (0.25 0.75)", "model_data = (if (x == 1, 2, 3))"), "line 2: 'model_data'"),
        (NET.replace("(0.25", "(" * 100), "line 2: .*nested more than 64"),
        (XDSL.replace("deterministic", "utility"), "line 5: the element <utility> 'C' in <nodes> is not supported"),
        (XDSL.replace("</nodes>", "</nodes><dynamic/>"), "line 7: the element <dynamic>"),
        (XDSL.replace("1 2 0", "1 1 0"), "line 3: <strengths>"),
        (XMLBIF.replace("nature", "decision"), "line 2: the decision node 'A' is not supported"),
        (XMLBIF.replace("0.25 0.75", "0,25 0,75"), "line 3: .*'0,25'.*point"),
        ('<!DOCTYPE BIF [<!ENTITY e "n">]>' + XMLBIF.replace(">n<", ">&e;<"), "line 1: the XML entity 'e'"),
        ("<BIF>" * 100, "nested more than 64"),
        (UAI, "undirected.*MarkovRandomField.read"),
        (UAI + "7", "line 11: expected the end of the file"),
        ("BAYES 1 999999999999", "limit of 1,048,576 states"),
        ("MARKOV 3 1000 1000 1000 1 3 0 1 2", "limit of 16,777,216 entries"),
        (gzip.compress(BIF.encode(), mtime=0)[:-12], "truncated or damaged"),
        ("", "empty"),
        ("a,b\n1,2\n", "not the start of a BIF"),
    ],
    ids=lambda value: value if len(value) < 60 and isinstance(value, str) else "file",
)
def test_a_defect_is_refused_by_name_and_line(content, message, read):
    with pytest.raises(pgm.InputError, match=message):
        read(content)


def test_an_encoding_is_taken_from_the_bytes_then_from_the_declaration_and_guessed_only_with_a_warning(read):
    def nodes(name, declared, actual):
        body = XMLBIF.replace(">A<", f">{name}<")
        return list(read(f'<?xml version="1.0" encoding="{declared}"?>{body}'.encode(actual)).states_)

    assert "ж" in nodes("ж", "windows-1251", "cp1251") and "ж" in nodes("ж", "windows-1251", "utf-8")
    with pytest.warns(pgm.InputWarning, match="read as Windows-1252"):
        assert "é" in nodes("é", "US-ASCII", "cp1252")


def test_the_size_limit_holds_after_decompression(read, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES", 2**20)
    with pytest.raises(pgm.InputError, match="limit of 1 MiB"):
        read(gzip.compress((BIF + " " * 2**20).encode()))


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".bif.gz"])
@pytest.mark.parametrize("name", [name for name in BIF_NETWORKS[:7] if name != "child"])
def test_what_is_written_reads_back_the_same(name, suffix, tmp_path):
    network = reference(f"{name}.bif")
    network.write(tmp_path / f"copy{suffix}")
    assert_same(pgm.BayesianNetwork.read(tmp_path / f"copy{suffix}"), network)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("state", ["very low", "a,b", "<5", "None", "NA", 'say "no"', "50%", "a//b", "é", " x", "a\nb"])
def test_an_odd_state_comes_back_or_is_refused(state, suffix, tmp_path):
    tables = {"A": [1 / 3, 2 / 3], "B": [[1 / 3, 2 / 3], [1e-30, 1]]}
    network = pgm.BayesianNetwork([("A", "B")], states={"A": [state, "z"], "B": ["z", state]}, tables=tables)
    try:
        network.write(path := tmp_path / f"copy{suffix}")
    except pgm.InputError as error:
        assert repr(state) in str(error)
        assert not path.exists()
        assert suffix != ".xml" or state in (" x", "a\nb")
    else:
        assert_same(pgm.BayesianNetwork.read(path), network)


def test_uai_holds_numbered_networks_and_fields(tmp_path):
    network, path = reference("asia.bif"), tmp_path / "copy.uai"
    with pytest.raises(pgm.InputError, match="numbered=True"):
        network.write(path)
    network.write(path, numbered=True)
    np.testing.assert_equal(list(pgm.BayesianNetwork.read(path).params_.values()), list(network.params_.values()))
    field = random_field(np.random.default_rng(0))[0]
    field.write(path)
    for ours, back in zip(field.params_.values(), pgm.MarkovRandomField.read(path).params_.values(), strict=True):
        np.testing.assert_allclose(back, ours, atol=1e-14)
    with pytest.raises(pgm.InputError, match="only Bayesian networks"):
        field.write(tmp_path / "field.bif")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_peers_load_what_is_written(suffix, tmp_path):
    import pyagrum
    from pgmpy import readwrite

    network, path = reference("sachs.bif"), str(tmp_path / f"copy{suffix}")
    network.write(path)
    reader = {".bif": "BIF", ".xml": "XMLBIF", ".net": "NET", ".xdsl": "XDSL"}[suffix]
    in_pgmpy = getattr(readwrite, f"{reader}Reader")(path).get_model()
    in_agrum = pyagrum.loadBN(path if suffix != ".xml" else str((tmp_path / "copy.xml").rename(tmp_path / "a.bifxml")))
    for node in network.nodes_:
        axes, cpd = [*(a for a, b in network.edges if b == node), node], in_pgmpy.get_cpds(node)
        ours = network.params_[f"probs_{node}"]
        np.testing.assert_allclose(cpd.values.transpose([cpd.variables.index(n) for n in axes]), ours, atol=1e-7)
        if suffix != ".xdsl" or len(axes) < 3:  # pyAgrum reverses the parents of any XDSL file
            np.testing.assert_allclose(in_agrum.cpt(node).reorganize(axes[::-1]).toarray(), ours, atol=1e-7)


def test_pyagrum_loads_a_written_field(tmp_path):
    import pyagrum

    field = pgm.MarkovRandomField.read(data_path("networks/uai/Grids_12.uai"))
    field.write(tmp_path / "copy.uai")
    engine = pyagrum.ShaferShenoyMRFInference(pyagrum.loadMRF(str(tmp_path / "copy.uai")))
    np.testing.assert_allclose(engine.posterior("0").tolist(), field.query(0), atol=1e-6)


PIECES = strategies.sampled_from([*'{}()[]<>|;,="%/*&\n', "", "0", "-1", "1e999", "nan", "9" * 30, "table", "A", "\0"])


@pytest.mark.parametrize("sample", [BIF, NET, XDSL, XMLBIF, UAI], ids=["bif", "net", "xdsl", "xmlbif", "uai"])
@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=strategies.data())
def test_any_damaged_file_gives_a_model_or_an_input_error(sample, data, read, tmp_path):
    words = re.findall(r"[\w.]+|\W", sample)
    for _ in range(data.draw(strategies.integers(1, 3))):
        start, length = data.draw(strategies.integers(0, len(words))), data.draw(strategies.integers(0, 3))
        words[start : start + length] = [data.draw(PIECES | strategies.sampled_from(words) | strategies.text())]
    try:
        model = read("".join(words), pgm.MarkovRandomField if sample is UAI else pgm.BayesianNetwork)
        marginals = model.marginals()
    except pgm.InputError:
        return
    np.testing.assert_allclose([own.sum() for own in marginals.values()], 1)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(start=strategies.sampled_from([b"", b"\x1f\x8b", b"\xff\xfe", b"<", b"network "]), rest=strategies.binary())
@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
def test_arbitrary_bytes_are_refused(start, rest, tmp_path):
    (tmp_path / "file").write_bytes(start + rest)
    with pytest.raises(pgm.InputError):
        read_network(tmp_path / "file")
