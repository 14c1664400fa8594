"""A network over measurements, through the command."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm
from tests.cli.running import refusal, run
from tests.models.test_hybrid_network import EDGES, plain

FRAME = plain()


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("trial.csv", index=False)


def test_from_a_table_to_an_effect_with_its_interval():
    tiers = "--set structure.tiers=site,age,dose,effect --set confidence.n=20"
    run(f"fit bayesian-network trial.csv --learn-structure {tiers} --confidence e.csv --method mcmc --seed 0 -o m.npz")
    model, edges = pgm.load("m.npz"), pd.read_csv("e.csv", index_col=[0, 1])
    assert set(model.edges) == set(EDGES)
    assert edges.loc["dose", "effect"].tolist() == [1, 1]
    said = run("query m.npz effect --effect dose=1,3 --draw g.svg --confidence e.csv")
    assert_allclose(said.table[["estimate", "low", "high"]], model.effect("effect", "dose", (1, 3)), 1e-6)
    assert "adjust for 'age'" in said.err
    assert 'stroke-width="4.0"' in Path("g.svg").read_text()
    found = run("query m.npz dose --evidence age=40.5").table
    assert_allclose(found[["mean", "sd", "5%", "95%"]].iloc[0], model.query("dose", {"age": 40.5}), 1e-6)
    assert_allclose(found[["low", "high"]], model.query_interval("dose", {"age": 40.5}), 1e-6)
    assert len(run("query m.npz").table) == 5
    assert list(run("predict m.npz trial.csv --target dose").table) == ["prediction", "low", "high"]
    assert (run("sample m.npz --do dose=2.5").table.dose == 2.5).all()
    assert "needs a number" in refusal("query m.npz dose --evidence age=old")
    assert "NODE=A,B" in refusal("query m.npz effect --effect dose=1")
    assert "only with --draw" in refusal("query m.npz --confidence e.csv")


def test_whole_numbers_get_the_flag_that_makes_them_measurements():
    FRAME.round().to_csv("whole.csv", index=False)
    assert (
        "--set families=gaussian"
        in run("fit bayesian-network whole.csv --columns age,dose --edge age,dose -o m.npz").err
    )
    run("fit bayesian-network whole.csv --columns age,dose --edge age,dose --set families=gaussian -o g.npz")
    pgm.load("g.npz").write("g.json")
    assert run("query g.json age").table["mean"].item() == pytest.approx(FRAME.age.round().mean(), 1e-4)
