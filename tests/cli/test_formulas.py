"""A regression from a formula, through the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm
from tests.cli.running import refusal, run
from tests.models.test_regression import DATA, SLOPES, fitted


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = np.array(["poor", "fair", "good"])[DATA.rating]
    DATA.assign(id=DATA.index, patient_id=DATA.index // 10, words=words).to_csv("study.csv", index=False)
    Path("new.csv").write_text("X;G\n1,5;g03\n2,5;another\n")


def test_the_saved_model_predicts_known_and_new_groups_from_a_file():
    said = run(f"fit regression study.csv --formula '{SLOPES}' --method mle -o m.npz").out
    assert "sd(x|g)" in said and "Left out: 'z'" in said
    new = pd.DataFrame({"x": [1.5, 2.5], "g": ["g03", "another"]})
    assert_allclose(run("predict m.npz new.csv").table.prediction, fitted().predict(new), 1e-6)
    new[["x"]].to_csv("bare.csv", index=False)
    assert "'g'" in refusal("predict m.npz bare.csv")
    assert_allclose(run("predict m.npz bare.csv --groups zero").table.prediction, fitted().predict(new, groups="zero"))
    assert list(run("sample m.npz --data new.csv").table) == ["x", "g", "y"]


def test_a_target_numbered_groups_and_an_order_of_levels():
    line = "fit regression study.csv --target WORDS --formula 'x + (1 | patient_id)' --family ordinal -o m.npz"
    assert "--order" in refusal(line)
    assert "each level" in refusal(f"{line} --order poor,good")
    run(f"{line} --order poor,fair,good")
    found = run("predict m.npz study.csv").table
    assert list(found)[1:] == ["probability[poor]", "probability[fair]", "probability[good]"]
    assert_allclose(found.iloc[:, 1:], fitted("rating ~ x + (1 | g)", "ordinal", "map").predict_proba(DATA), 1e-5)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("regression study.csv", "needs --formula"),
        ("regression study.csv --formula '~ x'", "Name the response once"),
        ("regression study.csv --formula 'y ~ xx'", "'xx', which the table lacks. Its columns are 'x', 'z'"),
        ("regression study.csv --formula 'y ~ .'", "identifier"),
        ("regression study.csv --formula 'y ~ (x | g'", "bracket"),
        ("regression study.csv --formula 'y ~ x' --family gamma", "on line 2, but under --family gamma"),
        ("regression study.csv --formula \"y ~ __import__('os').getcwd()\"", "__import__"),
        ("linear-regression study.csv --formula 'y ~ x'", "--formula does not apply"),
    ],
)
def test_a_mistake_gets_its_cause(flags, words):
    assert words in refusal(f"fit {flags} -o m.npz")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*Pareto k is above")
def test_binomial_posteriors_are_predicted_reported_and_compared_by_group():
    for name, right in (("a", "x + (1 | g)"), ("b", "1 + (1 | g)")):
        formula = f"--formula 'cbind(ill, size - ill) ~ {right}' --family binomial"
        run(f"fit regression study.csv {formula} --method mcmc --seed 0 -o {name}.npz")
    found = run("predict a.npz study.csv").table
    assert list(found) == ["prediction", "low", "high"]
    assert_allclose(found.prediction, pgm.load("a.npz").predict(DATA))
    run("report a.npz study.csv")
    assert "share of zeros" in Path("report.html").read_text()
    ranked = run("compare b.npz a.npz study.csv --by g")
    expected = pgm.compare({name: pgm.load(name) for name in ("a.npz", "b.npz")}, DATA, by="g")
    assert_allclose(ranked.table.elpd_loo, expected.elpd_loo)
    assert "12 groups" in ranked.err
    DATA.assign(ward=np.where(DATA.x > 1, "", DATA.g)).to_csv("wards.csv", index=False)
    assert "must name a group in every row" in refusal("compare b.npz a.npz wards.csv --by ward")


def test_a_formula_in_a_setting_keeps_its_commas():
    run("fit regression study.csv --formula 'y ~ x' --set 'auxiliary.sigma=~ poly(x, 2)' -o m.npz")
    assert pgm.load("m.npz").auxiliary == {"sigma": "~ poly(x, 2)"}
