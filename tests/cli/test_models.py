"""Through the command, each model gives what the library gives, or a value known from elsewhere."""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm
from pgm.cli.zoo import ZOO
from tests.cli.running import refusal, run
from tests.support import data_path

NUMBERS = ["mass", "wing"]
SUPERVISED = {
    "naive-bayes": ("families.EGGS=poisson", {"families": {"eggs": "poisson"}}),
    "gaussian-nb": ("ddof=0", {}),
    "gaussian-discriminant": ("covariance_type=tied", {"covariance_type": "tied"}),
    "logistic-regression": ("fit_intercept=false", {"fit_intercept": False}),
    "neural-network": (
        "hidden_layer_sizes=[2] --set activation=tanh",
        {"hidden_layer_sizes": (2,), "activation": "tanh"},
    ),
    "decision-tree": ("class_weight.gull=3", {"class_weight": {"gull": 3}}),
    "adaboost": ("estimator.max_depth=2", {"estimator": pgm.DecisionTreeClassifier(max_depth=2)}),
    "svm": ("C=0.5", {"C": 0.5}),
    "linear-regression": ("fixed.sigma=1e-1", {"fixed": {"sigma": 0.1}}),
    "poisson-regression": ("tol=1e-9", {"method": pgm.MAP(tol=1e-9)}),
    "regression-tree": ("max_depth=2", {"max_depth": 2}),
}


def columns(table, what):
    return table.filter(regex=rf"^{what}\[").to_numpy()


@pytest.mark.parametrize("name", SUPERVISED)
def test_a_model_of_a_target_predicts_as_in_python(birds, name):
    (settings, arguments), entry = SUPERVISED[name], ZOO[name]
    target, features = ("kind", [*NUMBERS, "eggs"]) if entry.kind == "classifier" else ("eggs", NUMBERS)
    run(f"fit {name} birds.csv --target {target} --columns {','.join(features)} --set {settings} --seed 0 -o m.npz")
    model = getattr(pgm, entry.estimator)(**arguments, random_state=0).fit(birds[features], birds[target])
    table = run("predict m.npz birds.csv --keep site").table
    assert table.site.tolist() == birds.site.tolist()
    assert table.prediction.tolist() == pytest.approx(model.predict(birds).tolist())
    if hasattr(model, "predict_proba"):
        assert list(table)[2:] == ["probability[gull]", "probability[tern]"]
        assert_allclose(columns(table, "probability"), model.predict_proba(birds), atol=1e-9)


REAL = {
    "classic/penguins.csv": ("species", '[[between]]\ncolumn="flipper_length_mm"\nlow=205\nhigh=230\ngiven="Gentoo"'),
    "classic/titanic.csv": ("survived", '[[between]]\ncolumn="age"\nlow=5\nhigh=60'),
    "ng_jordan/voting_records.csv": ("label", "[[prevalence]]\nproportions={democrat=0.6, republican=0.4}"),
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_table_and_a_beliefs_file_give_a_posterior(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (target, beliefs), frame = REAL[name], pd.read_csv(data_path(name), na_values="?")
    Path("beliefs.toml").write_text(beliefs)
    frame.to_csv("data.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    run(
        f"fit naive-bayes data.csv --target {target} --method mcmc --set num_samples=50 --beliefs beliefs.toml -o m.npz"
    )
    frame.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False)
    model, table = pgm.load("m.npz"), run("predict m.npz new.csv --interval 0.5").table
    assert len(model.beliefs) == 1 and model.draws_["class_prob"].shape[:2] == (4, 50)
    assert (table.prediction == frame[target]).mean() > 0.74
    assert_allclose(columns(table, "probability"), model.predict_proba(frame), atol=1e-12)
    assert_allclose([columns(table, "low"), columns(table, "high")], model.predict_interval(frame, 0.5), atol=1e-12)
    run("sample m.npz -n 30 --seed 0 -o fake.csv")
    assert sorted(pd.read_csv("fake.csv")) == sorted(frame) and len(run("predict m.npz fake.csv").table) == 30


def test_how_a_table_was_read_carries_over_to_prediction(birds):
    codes = birds.assign(site=np.where(birds.site == "hill", "7", "B"), kind=(birds.kind == "gull") + 1, id=range(60))
    codes.astype({"mass": object}).replace({"mass": {birds.mass[0]: "lost"}}).to_csv("birds.csv", index=False)
    fit = "fit naive-bayes birds.csv --target kind -o m.npz"
    assert "--gaps lost" in refusal(fit)
    assert "--drop id" in refusal(f"{fit} --gaps lost --categorical kind")
    run(f"{fit} --gaps lost --categorical kind --drop id")
    Path("new.csv").write_text("Site,MASS,wing,eggs,note,note\n7,lost,5,2,1,x\n")
    done, row = run("predict m.npz new.csv"), pd.DataFrame({"site": ["7"], "mass": np.nan, "wing": 5, "eggs": 2})
    assert done.err == ""
    assert_allclose(done.table[["probability[1]", "probability[2]"]], pgm.load("m.npz").predict_proba(row))
    drawn = run("sample m.npz --given 2 -e site=7 -e mass=9.5").table
    assert drawn[["kind", "site", "mass"]].drop_duplicates().to_numpy().tolist() == [[2, 7, 9.5]]
    assert "needs the column 'mass'" in refusal("predict m.npz new.csv --drop mass")
    assert "Use --method mcmc" in refusal("predict m.npz new.csv --interval 0.9")
    assert "--do does not apply" in refusal("sample m.npz --do site=7")
    assert "no network" in refusal("query m.npz site")


def test_a_model_that_python_fitted_on_an_array_takes_columns_in_order(birds):
    model = pgm.GaussianNB().fit(birds[NUMBERS].to_numpy(), birds.kind)
    model.save("m.npz")
    done = run("predict m.npz birds.csv --columns mass,wing")
    assert "taken to be 'mass', 'wing'" in done.err
    assert_allclose(columns(done.table, "probability"), model.predict_proba(birds[NUMBERS].to_numpy()))
    assert "Name it with --target" in refusal("report m.npz birds.csv")


def test_a_regression_says_what_its_ratios_multiply(birds):
    counts, eggs = pd.crosstab(birds.site, birds.kind), birds.groupby("site").eggs.mean()
    odds = counts.tern / counts.gull
    printed = run("fit logistic-regression birds.csv --target kind --columns site --method mle -o l.npz").out
    assert re.search(
        rf"odds of 'tern' against 'gull' by:.*site\[hill\] +{odds.hill / odds.coast:.4g}", printed, re.DOTALL
    )
    printed = run("fit poisson-regression birds.csv --target eggs --columns site --method mle -o p.npz").out
    assert re.search(rf"expected count by:.*site\[hill\] +{eggs.hill / eggs.coast:.4g}", printed, re.DOTALL)


def test_a_missing_response_and_evidence_on_the_target_are_refused_for_what_they_are(birds):
    run("fit naive-bayes birds.csv --target kind -o m.npz")
    assert "--evidence cannot set 'kind'" in refusal("sample m.npz --evidence kind=gull")
    birds.assign(mass=birds.mass.mask(birds.index == 3)).to_csv("gap.csv", index=False)
    assert "line 5. Fill it in, or remove" in refusal("fit linear-regression gap.csv --target mass -o l.npz")


def test_weights_count_rows(birds):
    run("fit gaussian-mixture birds.csv --columns mass --weight eggs --method mle -o m.npz")
    assert_allclose(pgm.load("m.npz").means_, [[np.average(birds.mass, weights=birds.eggs)]])
    assert list(run("sample m.npz").table) == ["mass", "component"]


def test_exposure_scales_counts_in_fit_prediction_and_samples(birds):
    run("fit poisson-regression birds.csv --target eggs --columns site --exposure mass --method mle -o m.npz")
    totals = birds.groupby("site")[["eggs", "mass"]].transform("sum")
    expected = birds.mass * totals.eggs / totals.mass
    assert_allclose(run("predict m.npz birds.csv").table.prediction, expected, rtol=1e-6)
    drawn = run("sample m.npz --data birds.csv -n 50 --seed 0").table
    assert list(drawn) == ["site", "mass", "eggs", "draw"] and drawn.mass.tolist() == birds.mass.tolist() * 50
    assert abs(drawn.eggs.sum() - 50 * expected.sum()) < 4.5 * np.sqrt(50 * expected.sum())


def test_interleaved_sequences_are_gathered_and_answered_in_file_order(birds):
    run("fit hmm birds.csv --columns mass --sequence site --seed 0 -o m.npz")
    sequences = [rows[["mass"]] for _, rows in birds.groupby("site", sort=False)]
    model, order = pgm.HiddenMarkovModel(random_state=0).fit(sequences), pd.concat(sequences).index
    table = run("predict m.npz birds.csv").table
    assert table.site.tolist() == birds.site.tolist()
    assert_allclose(columns(table, "probability")[order], model.predict_proba(sequences), atol=1e-9)
    ahead = run("predict m.npz birds.csv --forecast 2").table
    assert_allclose(ahead["mean"], np.concatenate([model.forecast(rows, 2)["mean"] for rows in sequences]))
    assert ahead.site.tolist() == ["hill", "hill", "coast", "coast"]


@pytest.mark.parametrize(
    "graph",
    ["bayesian-network --edge Kind,site", "bayesian-network --learn-structure", "markov-random-field --edge kind,site"],
)
def test_a_graph_of_two_nodes_gives_the_observed_shares(birds, graph):
    run(f"fit {graph} birds.csv --columns kind,site --target kind --method mle -o m.npz")
    shares = pd.crosstab(birds.site, birds.kind, normalize="index")
    assert_allclose(run("query m.npz kind -e site=hill").table.probability, shares.loc["hill"], atol=1e-4)
    assert_allclose(columns(run("predict m.npz birds.csv").table, "probability"), shares.loc[birds.site], atol=1e-4)


def test_a_network_file_answers_at_once_and_serves_as_a_prior(birds):
    Path("asia.bif").write_bytes(data_path("networks/asia.bif").read_bytes())
    # The file has P(lung | smoke) = 0.1 and 0.01, and P(smoke) = 0.5.
    assert_allclose(run("query asia.bif smoke -e lung=yes").table.probability, [10 / 11, 1 / 11])
    assert_allclose(run("query asia.bif smoke --do lung=yes").table.probability, [0.5, 0.5])
    assert_allclose(run("query asia.bif smoke lung").table.probability, [0.05, 0.45, 0.005, 0.495])
    assert run("query asia.bif").table.set_index(["node", "state"]).probability["lung", "yes"] == pytest.approx(0.055)
    assert dict(run("query asia.bif --most-probable -e lung=yes").table.to_numpy())["smoke"] == "yes"
    rough = run("query asia.bif lung --approximate --seed 0").table.iloc[0]
    assert abs(rough.probability - 0.055) < 4.5 * rough.mcse
    assert set(run("sample asia.bif -e lung=yes").table.either) == {"yes"}
    assert "Its states are 'yes', 'no'" in refusal("query asia.bif smoke -e lung=maybe")
    Path("seen.csv").write_text("Smoke,visitor\n" + "yes,1\n" * 10)
    run("fit bayesian-network seen.csv --network asia.bif --set strength=30 -o m.npz")
    assert_allclose(run("query m.npz smoke").table.probability, [25 / 40, 15 / 40], atol=1e-6)


@pytest.mark.arviz
def test_posteriors_are_ranked_as_in_python(birds):
    for column in NUMBERS:
        run(f"fit linear-regression birds.csv --target eggs --columns {column} --method mcmc --seed 0 -o {column}.npz")
    expected = pgm.compare({f"{column}.npz": pgm.load(f"{column}.npz") for column in NUMBERS}, birds, birds.eggs)
    table = run("compare wing.npz mass.npz birds.csv").table
    assert table.model.tolist() == ["mass.npz", "wing.npz"]
    assert_allclose(table.elpd_loo, expected.elpd_loo)


def test_labels_and_names_stay_text_in_every_output(birds):
    name, labels = "=<b>kind</b>", {"gull": "=<script>1</script>", "tern": "$\\no{é$\x1b[31m"}
    pd.DataFrame({name: birds.kind.map(labels), "@site": birds.site}).to_csv("birds.csv", index=False)
    for model in (f"naive-bayes --target '{name}'", "bayesian-network --learn-structure"):
        assert "\x1b" not in run(f"fit {model} birds.csv -o m.npz --report r.html --force").out
        page = Path("r.html").read_text()
        assert html.escape(labels["gull"]) in page and not re.search("<script|<b>", page)
        run("sample m.npz -n 40 --seed 0 -o fake.csv --force")
        assert not re.search("(?m)(^|,)[=@]", Path("fake.csv").read_text(encoding="utf-8-sig"))
        assert set(pgm.read_table("fake.csv")[name]) == set(labels.values())
    answer = run(f"query m.npz @site -e '{name}={labels['gull']}' --draw graph.svg")
    assert answer.out.startswith("'@site,probability\n")
    assert name in {element.text for element in ElementTree.parse("graph.svg").iter()}
