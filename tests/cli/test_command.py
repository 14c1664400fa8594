"""The command as a process: its help, its streams, its files and its ways of ending."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pgm
from pgm.cli.cache import trim
from pgm.cli.zoo import ZOO
from pgm.models import Estimator
from tests.cli.running import attempt, refusal, run
from tests.support import ROOT, run_python

FIT = "fit naive-bayes birds.csv --target kind"


@pytest.mark.arviz
@pytest.mark.long
def test_the_demo_fits_both_models_well_and_writes_their_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run("demo -o new").out
    accuracies = [float(value) for value in re.findall(r"accuracy (\S+), log loss", printed)]
    assert len(accuracies) == 2 and min(accuracies) > 0.88
    assert printed.count("converged: True") == 2
    assert sorted(os.listdir("new")) == ["logistic_regression.html", "naive_bayes.html"]
    assert "--force" in refusal("demo -o new")


def test_help_version_and_the_list_of_models_answer_without_jax():
    script = """
import contextlib, sys, pgm.cli
commands = "fit predict sample query report compare models demo".split()
for arguments in (["--version"], ["--help"], ["models"], *([command, "--help"] for command in commands)):
    with contextlib.suppress(SystemExit):
        pgm.cli.main(arguments)
assert not {"jax", "pandas"} & set(sys.modules)
"""
    printed = run_python("-c", script)
    assert printed.startswith(f"pgm {pgm.__version__}\n")
    assert printed.count("Usage: pgm") == 9 and printed.count("--header-line N") == 5


def test_the_command_has_the_whole_zoo():
    public = {
        name for name in pgm.__all__ if isinstance(kind := getattr(pgm, name), type) and issubclass(kind, Estimator)
    }
    assert {entry.estimator for entry in ZOO.values()} == {
        name for name in public if not name.startswith(("Custom", "Random"))
    }
    assert re.search(r"n_states=2.*--method mcmc.*num_chains=4.*\[\[duration\]\]", run("models hmm").out, re.DOTALL)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit naive-byes birds.csv -o m.npz", "Did you mean naive-bayes?"),
        ("fit naive-bayes birds.csv -o m.npz", "Name the column to predict with --target"),
        ("fit naive-bayes none.csv --target kind -o m.npz", "none.csv: No such file"),
        ("fit naive-bayes . --target kind -o m.npz", "This is a folder"),
        ("fit naive-bayes birds.csv --target knd -o m.npz", "'knd' is no column"),
        (f"{FIT} -o birds.csv --force", "birds.csv is an input"),
        (f"{FIT} -o link.csv --force", "link.csv is an input"),
        (f"{FIT} -o old.npz", "old.npz exists. Pass --force"),
        (f"{FIT} -o m.npz --report old.npz", "old.npz exists. Pass --force"),
        (f"{FIT} -o m.npz --report ./m.npz", "named for two outputs"),
        (f"{FIT} -o m.npz --report nowhere/r.html", "its folder does not exist"),
        (f"{FIT} -o . --force", "it is a folder"),
        (f"{FIT} -o pipe --force", "a device or a pipe"),
        (f"{FIT} -o m.npz --method nuts", "--method must be one of"),
        (f"{FIT} -o m.npz --seed -1", "--seed must be a whole number"),
        (f"{FIT} -o m.npz --set familes=gamma", "Did you mean families?"),
        (f"{FIT} -o m.npz --set num_chains=2", "applies only with --method mcmc"),
        (f"{FIT} -o m.npz --set random_state=1", "Use --seed"),
        (f"{FIT} -o m.npz --set forgetting", "NAME=VALUE"),
        (f"{FIT} -o m.npz --set forgetting=0 --set forgetting=0.1", "twice"),
        (f"{FIT} -o m.npz --set forgetting=__import__('os')", "forgetting must be"),
        (f"{FIT} -o m.npz --set families.mass=poisson", "on line 2, but must be a count"),
        (f"{FIT} -o m.npz --drop wings", "There is no column 'wings'"),
        (f"{FIT} -o m.npz --numeric site", "on line 2, but must hold numbers. Correct it, or pass --gaps hill"),
        (f"{FIT} -o m.npz --sequence site", "--sequence does not apply"),
        (f"{FIT} -o m.npz --weight kind", "two roles"),
        (f"{FIT} -o m.npz --edge site,kind", "--edge does not apply"),
        ("fit svm birds.csv --target kind --method mcmc -o m.npz", "--method does not apply"),
        ("fit gaussian-mixture birds.csv -o m.npz", "'site' holds 'hill' on line 2.*--drop"),
        ("fit bayesian-network birds.csv -o m.npz", "--network FILE, or --edge"),
        ("fit bayesian-network birds.csv --edge site,knd -o m.npz", "two columns as PARENT,CHILD"),
        ("fit markov-random-field birds.csv --edge site,kind -o m.npz", "'mass' looks continuous.*--drop"),
        ("predict old.npz birds.csv", "old.npz is not a saved pgm model"),
        ("predict birds.csv old.npz", "The model comes first"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(birds, line, message):
    Path("old.npz").write_text("old")
    Path("link.csv").symlink_to("birds.csv")
    os.mkfifo("pipe")
    assert re.search(message, refusal(line))


def test_a_mistake_in_the_flags_has_status_2():
    assert attempt("fit naive-bayes").status == attempt("sample m.npz --rows many").status == 2


def test_results_go_to_standard_output_and_warnings_to_standard_error(birds):
    birds.assign(still=1.5).to_csv("birds.csv", index=False)
    Path("m.npz").write_text("old")
    done = run(f"{FIT} -o m.npz --force --drop wing")
    assert re.search(r"60 rows.*site +labels 'coast', 'hill'\n.*kind +target: .*Left out: 'wing'", done.out, re.DOTALL)
    assert f"numbers from {birds.mass.min()} to {birds.mass.max()}" in done.out
    assert re.fullmatch("pgm: warning: .*'still'.*\n", done.err)
    assert pgm.load("m.npz").n_features_in_ == 4


def test_an_interrupted_fit_ends_quietly_and_leaves_no_file(birds, monkeypatch):
    monkeypatch.setattr(
        "shutil.copyfileobj", lambda source, file: (file.write(b"half"), signal.raise_signal(signal.SIGINT))
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        done = attempt(f"{FIT} -o m.npz")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (done.status, done.err.strip(), os.listdir()) == (130, "", ["birds.csv"])


def test_a_closed_pipe_ends_quietly_and_a_fit_still_saves(birds):
    script = f"""
import contextlib, os, pgm.cli
for line in ("{FIT} -o m.npz", "sample m.npz -n 5000"):
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, 1)
    with contextlib.suppress(SystemExit):
        pgm.cli.main(line.split())
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "JAX_COMPILATION_CACHE_DIR": str(ROOT / ".cache" / "jax")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert pgm.load("m.npz").classes_.tolist() == ["gull", "tern"]


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "command.md").read_text()
    for name, content in re.findall(r"```(?:csv|toml) title=(\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(content)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "").splitlines()
    assert {line.split()[1] for line in lines} == {"fit", "predict", "sample", "query", "report", "compare", "models"}
    for line in lines:
        run(line.removeprefix("pgm "))


def test_points_that_marked_thousands_in_training_are_not_taken_as_decimals_later(birds):
    Path("heavy.csv").write_text("mass,kind\n3.101,tern\n3.207,tern\n4.102,gull\n4.253,gull\n")
    run("fit gaussian-nb heavy.csv --target kind --decimal , -o m.npz")
    assert "can be read in two ways" in refusal("predict m.npz heavy.csv")
    assert run("predict m.npz heavy.csv --decimal ,").table.prediction.tolist() == ["tern", "tern", "gull", "gull"]
    Path("plain.csv").write_text("mass\n4150.5\n")
    assert run("predict m.npz plain.csv").table.prediction.tolist() == ["gull"]


def test_a_word_is_not_taken_for_true(birds):
    Path("counts.uai").write_text("BAYES 1 2 1 1 0 2 3 5")
    assert "normalize must be one of False, True" in refusal("query counts.uai --set normalize=no")


def test_a_name_that_is_both_a_column_and_a_declared_node_matches_in_any_letter_case(birds):
    run("fit bayesian-network birds.csv --columns kind,site --set states.site=coast,hill --edge 'Kind, Site' -o m.npz")
    assert pgm.load("m.npz").edges == [("kind", "site")]


def test_a_decimal_comma_that_training_showed_is_remembered(birds):
    Path("light.csv").write_text("mass;wing;kind\n1,1;3;tern\n1,3;4;tern\n1200,5;4;gull\n1300;3;gull\n")
    run("fit gaussian-nb light.csv --target kind --set ddof=0 --method mle -o m.npz")
    for content, prediction in [
        ("mass;wing\n1,250;3\n", "tern"),
        ("mass;wing\n1.250;3\n", "gull"),
        ('mass,wing\n"1,250","3,5"\n', "tern"),
        ("mass,wing\n1.25,3.5\n", "tern"),
    ]:
        Path("new.csv").write_text(content)
        assert run("predict m.npz new.csv").table.prediction.tolist() == [prediction]
    for content in ('mass,wing\n"1,250",3.5\n', "mass,wing\n1.250,3\n", "mass;wing\n1.250;3.5\n"):
        Path("new.csv").write_text(content)
        assert re.search("two ways, and the training table had decimal commas", refusal("predict m.npz new.csv"))
    assert run("predict m.npz new.csv --decimal .").table.prediction.tolist() == ["tern"]


def test_a_training_table_with_both_decimal_marks_settles_neither(birds):
    Path("mixed.csv").write_text("mass;wing;kind\n1.1;3,5;tern\n1.3;4;tern\n1200;4;gull\n1300;3;gull\n")
    run("fit gaussian-nb mixed.csv --target kind -o m.npz")
    Path("new.csv").write_text("mass;wing\n1.250;3,5\n")
    assert "two ways" in refusal("predict m.npz new.csv")


def test_the_cache_keeps_the_newest_kernels_that_fit_its_bound(tmp_path):
    for age, name in enumerate("abc"):
        (path := tmp_path / f"{name}-cache").write_bytes(bytes(10))
        os.utime(path, (1000 - age, 1000 - age))
    trim(tmp_path, most=25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-cache", "b-cache"]
