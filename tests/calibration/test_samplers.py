"""A quick, seeded slice of the calibration. `python -m tests.calibration` runs all of it."""

import collections
import dataclasses

import numpy as np
import pytest

from tests.calibration import __main__ as command
from tests.calibration import page
from tests.calibration.cases import CASES
from tests.calibration.faults import FAULTS
from tests.calibration.study import LOG_LIKELIHOOD, N_DRAWS, Outcome, calibrate
from tests.calibration.verdicts import EVERYTHING, Verdict
from tests.support import ROOT

SLICE = {name: 50 for name, case in CASES.items() if case.solver == "exact"} | {
    "discriminant-tied-gaps": 20,
    "mixture-spherical": 40,
    "hmm-stationary": 40,
    "network-gaps": 50,
    "poisson": 50,
}
# Any change to a sampler changes its seeded draws, so the chance of a false alarm is taken often, and must be small.
ERROR = 0.001 / len(SLICE)


@pytest.mark.long
@pytest.mark.parametrize("name", SLICE)
def test_the_truth_has_a_uniform_rank_among_the_draws(name):
    found = calibrate(name, CASES[name], SLICE[name])
    assert found.solvers == {CASES[name].solver: SLICE[name]}
    assert found.p_value() > ERROR, found.worst


def test_a_sampler_with_one_count_wrong_is_caught():
    found = calibrate("fault-rows", FAULTS["fault-rows"], 120)
    assert found.p_value() < ERROR
    assert found.p_value(["class_prob[0]"]) > ERROR


def test_a_sampler_that_ignores_the_data_is_caught_by_the_log_likelihood_alone():
    found = calibrate("fault-no-data", FAULTS["fault-no-data"], 60)
    assert found.p_value([LOG_LIKELIHOOD]) < ERROR
    assert found.p_value([name for name in found.quantities if name != LOG_LIKELIHOOD]) > ERROR


def test_data_that_lack_a_class_are_drawn_again_and_counted():
    """Under Dirichlet(1, 1), two rows are of one class with probability 2/3: two redraws a replicate."""
    case = CASES["nb-known-mean"]
    case = dataclasses.replace(case, process=dataclasses.replace(case.process, n_rows=2, n_partial=0))
    found = calibrate("two rows", case, 100)
    assert len(found.ranks) == 100
    assert abs(found.n_redrawn - 200) < 4.5 * (100 * 6) ** 0.5


def outcome(solver, uniform):
    ranks = np.arange(2 * N_DRAWS + 2) % (N_DRAWS + 1) * uniform
    return Outcome([LOG_LIKELIHOOD, "mean"], np.tile(ranks, (2, 1)).T, 0, 0, collections.Counter({solver: len(ranks)}))


@pytest.mark.parametrize(
    ("name", "solver", "uniform", "word", "status"),
    [
        ("nb-gamma", "exact", True, "passed", 0),
        ("nb-gamma", "exact", False, "FAILED", 1),
        ("nb-gamma", "nuts", True, "WRONG SOLVER", 1),
        ("fault-rows", "exact", False, "caught", 0),
        ("fault-rows", "exact", True, "MISSED", 1),
    ],
)
def test_the_command_gives_its_verdict_as_its_status(name, solver, uniform, word, status, monkeypatch, capsys):
    monkeypatch.setattr(command, "calibrate", lambda *_: outcome(solver, uniform))
    assert command.main([name]) == status
    assert word in capsys.readouterr().out


@pytest.mark.parametrize("argv", [["nb-", "gmm"], ["--write", "nb-"], ["--replicates", "0"]])
def test_the_command_refuses_a_run_that_would_mislead(argv):
    with pytest.raises(SystemExit, match="2"):
        command.main(argv)


def test_the_page_has_every_case_and_is_rewritten_in_place(tmp_path):
    before, copy = (ROOT / "docs" / "calibration.md").read_text(), tmp_path / "calibration.md"
    assert [name for name in EVERYTHING if f"\n| `{name}` |" not in before] == []
    copy.write_text(before)
    wrong = outcome("exact", uniform=False)
    page.rewrite(copy, [Verdict(name, EVERYTHING[name], wrong) for name in ("linear", "fault-rows")])
    rows = [line for line in copy.read_text().splitlines() if line.startswith("| `")]
    assert ["FAILED" in row for row in rows] == [True, False]
    assert copy.read_text().endswith(before.rpartition("-->")[2])
    assert copy.with_suffix(".png").exists()
