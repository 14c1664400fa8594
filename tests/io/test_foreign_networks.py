"""Network files as other programs write them, names that are keywords or numbers, and pictures."""

import contextlib
import itertools

import numpy as np
import pandas as pd
import pytest

import pgm

NODES = "variable A { type discrete [ 2 ] { yes, no }; }\nvariable B {\n%s type discrete [ 2 ] { low, high }; }\n"
ROOT = "probability ( A ) { table 0.25, 0.75; }\n"
CHILD = "probability ( B | A ) {\n%s (yes) 0.1, 0.9;\n (no) 0.5, 0.5;\n}\n"
BODY = NODES % "" + ROOT + CHILD % ""
KEYWORDS = ["table", "variable", "probability", "network", "property", "default", "type", "node", "net", "potential"]


def read(tmp_path, text):
    (tmp_path / "file").write_text(text)
    return pgm.BayesianNetwork.read(tmp_path / "file")


@pytest.mark.parametrize(
    "text",
    [
        'network "dog" {\n property "by hand";\n' + BODY + "}\n",
        "A network of each variable (two), and its probability.\nnetwork n { }\nThe nodes:\n" + BODY + "That's all.\n",
        NODES % "" + "Now each probability (given A); see the table\n" + ROOT + "variable B's:\n" + CHILD % "",
        NODES % "property note = a\n table of\n two lines;\n" + ROOT + CHILD % "property position =\n (10, 20);\n",
        NODES % "property no semicolon\n" + ROOT + CHILD % "property none here\n",
        'network n {\n property "two\nlines" and {braces};\n}\n' + BODY,
    ],
    ids=["nested", "text around", "text between", "long properties", "open properties", "network's property"],
)
def test_bif_as_people_write_it_is_read(tmp_path, text):
    assert read(tmp_path, text).query("B")["low"] == pytest.approx(0.25 * 0.1 + 0.75 * 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY.replace("probability ( A", "probabilty ( A"), "line 4: .*'probabilty'"),
        ("network n {\n" + BODY, "truncated"),
        (BODY + 'a 5" disk\nvariable C { type discrete [ 1 ] { c }; }\nand a 3" one', "line 9: a quotation mark"),
    ],
)
def test_a_damaged_block_is_not_taken_for_free_text(tmp_path, text, message):
    with pytest.raises(pgm.InputError, match=message):
        read(tmp_path, text)


def chain(names, states):
    tables = {name: [[0.9, 0.1], [0.2, 0.8]] for name in names[1:]} | {names[0]: [0.3, 0.7]}
    return pgm.BayesianNetwork(list(itertools.pairwise(names)), states=states, tables=tables)


@pytest.mark.parametrize("suffix", [".bif", ".xml", ".net", ".xdsl"])
def test_names_that_are_keywords_come_back(tmp_path, suffix):
    network = chain(KEYWORDS, {name: [name, KEYWORDS[i - 1]] for i, name in enumerate(KEYWORDS)})
    with pytest.warns(pgm.InputWarning, match="keyword of BIF") if suffix == ".bif" else contextlib.nullcontext():
        network.write(tmp_path / f"copy{suffix}")
    copy = pgm.BayesianNetwork.read(tmp_path / f"copy{suffix}")
    for name in KEYWORDS:
        pd.testing.assert_frame_equal(copy.table(name), network.table(name))


@pytest.mark.parametrize("suffix", [".bif", ".xml"])
def test_nodes_named_by_integers_are_found_by_them_after_a_round_trip(tmp_path, suffix):
    chain([7, 0], None).write(tmp_path / f"copy{suffix}")
    copy, expected = pgm.BayesianNetwork.read(tmp_path / f"copy{suffix}"), 0.3 * 0.1 / (0.3 * 0.1 + 0.7 * 0.8)
    assert copy.query(7, {0: 1}).iloc[0] == pytest.approx(expected)
    assert copy.predict_proba(pd.DataFrame({0: [1]}), target=7).iloc[0, 0] == pytest.approx(expected)
    assert copy.query(0, do={7: 1}).iloc[0] == pytest.approx(0.2)


@pytest.fixture(scope="module")
def in_agrum():
    import pyagrum

    pyagrum.initRandom(1)
    return pyagrum.fastBN("a[2]->d[3]<-b[3];c[4]->d")


def test_pyagrums_xdsl_is_read_as_it_was_meant(tmp_path, in_agrum):
    in_agrum.saveXDSL(str(path := tmp_path / "file.xdsl"))
    meant = in_agrum.cpt("d").reorganize(list("dcba")).toarray().reshape(-1, 3)
    table = pgm.BayesianNetwork.read(path).table("d").reorder_levels(list("abc")).sort_index()
    np.testing.assert_allclose(table, meant, atol=1e-5)
    with pytest.warns(pgm.InputWarning, match="aGrUM 99.* node 'd'"):
        read(tmp_path, path.read_text().replace('app="aGrUM ', 'app="aGrUM 99'))


def test_pyagrums_uai_is_named_or_read_as_it_was_meant(tmp_path, in_agrum):
    import pyagrum

    in_agrum.saveUAI(str(path := tmp_path / "file.uai"))
    with pytest.warns(pgm.InputWarning, match="pyAgrum.*save it as BIF"):
        pgm.BayesianNetwork.read(path)
    pyagrum.MarkovRandomField.fromBN(in_agrum).saveUAI(str(path))
    meant = pyagrum.getPosterior(in_agrum, evs={"d": 1}, target="b").toarray()
    found = pgm.MarkovRandomField.read(path).query(in_agrum.idFromName("b"), {in_agrum.idFromName("d"): 1})
    np.testing.assert_allclose(found, meant, atol=1e-5)


def test_pgmpys_uai_is_refused_even_when_rows_are_normalised(tmp_path):
    (path := tmp_path / "file").write_text("BAYES 2 2 2 2 1 0 2 0 1\n2 0.3 0.7\n4 0.9 0.2 0.1 0.8")
    with pytest.raises(pgm.InputError, match=r"line 3: .*pgmpy"):
        pgm.BayesianNetwork.read(path, normalize=True)


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<svg"), ("a", b"<svg")]
)
def test_a_picture_has_the_format_of_its_suffix(tmp_path, name, start):
    chain(["$\\frac$", "b"], None).draw(path=tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
