import re

import pytest

import pgm
from pgm.cli import main
from tests.support import run_python


def command(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["pgm", *map(str, arguments)])
    monkeypatch.setattr("os.environ", {"JAX_COMPILATION_CACHE_DIR": ""})
    with pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code


@pytest.mark.arviz
def test_the_demo_fits_both_models_well_and_writes_their_reports(tmp_path, monkeypatch, capsys):
    assert command(monkeypatch, "demo", "-o", tmp_path / "new") == 0
    printed = capsys.readouterr().out
    accuracies = [float(value) for value in re.findall(r"accuracy (\S+), log loss", printed)]
    assert len(accuracies) == 2 and min(accuracies) > 0.88
    assert printed.count("converged: True") == 2
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        "logistic_regression.html",
        "naive_bayes.html",
    ]


def test_a_users_mistake_gives_one_line_and_status_2(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    assert command(monkeypatch, "demo", "-o", tmp_path / "file") == 2
    assert re.fullmatch("pgm: .*File exists.*\n", capsys.readouterr().err)


def test_help_and_version_answer_without_jax():
    script = "import sys, pgm.cli\ntry: pgm.cli.main()\nfinally: assert 'jax' not in sys.modules"
    assert "demo" in run_python("-c", script, "--help")
    assert run_python("-c", script, "--version") == f"pgm {pgm.__version__}\n"
