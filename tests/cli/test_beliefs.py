import re
from pathlib import Path

import pytest

import pgm
from pgm.cli.beliefs import KINDS, read_beliefs
from pgm.core.beliefs import Belief
from tests.cli.running import refusal, run
from tests.support import ROOT


def test_the_manual_shows_every_statement(tmp_path):
    page = (ROOT / "docs" / "command.md").read_text()
    (tmp_path / "all.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    public = {kind for name in pgm.__all__ if isinstance(kind := getattr(pgm, name), type) and issubclass(kind, Belief)}
    assert {type(belief) for belief in read_beliefs(tmp_path / "all.toml")} == set(KINDS.values()) == public


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_is_the_statements_of_python(tmp_path, encoding, newline):
    text = '[OddsRatio]\nColumn = "âge"\nlow = 1.1\nhigh = 2\nper = 10\n[[duration]]\nsteps = 5\n'
    (tmp_path / "b.toml").write_text(text, encoding, newline=newline)
    assert read_beliefs(tmp_path / "b.toml") == [pgm.OddsRatio("âge", 1.1, 2, per=10), pgm.Duration(None, 5)]


def test_keys_stand_for_the_numbers_and_booleans_of_the_data(birds):
    birds.assign(kind=(birds.kind == "gull") * 2, site=birds.site == "hill").to_csv("birds.csv", index=False)
    Path("b.toml").write_text(
        "[[prevalence]]\nproportions = {0 = 0.9, 2 = 0.1}\nstrength = 40\n"
        '[[proportions]]\ncolumn = "SITE"\ngiven = "2"\nproportions = {true = 0.25, false = 0.75}\n'
    )
    run("fit naive-bayes birds.csv --target kind --beliefs b.toml -o m.npz")
    model = pgm.load("m.npz")
    assert model.beliefs[1] == pgm.Proportions("site", {True: 0.25, False: 0.75}, given=2)
    assert model.class_prior_ == pytest.approx([(30 + 36) / 100, (30 + 4) / 100])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "states no belief"),
        ("[[between]]\ncolumn = \u201cmass\u201d", "line 2.*straight quotes"),
        ("[[between]]\nlow = 1,5", "line 2.*decimal point"),
        ("[[betwen]]", r"'betwen' is no statement.*\[\[between\]\]"),
        ("low = 1", "'low' is no statement"),
        ('[[between]]\ncolumn = "mass"\nlow = 1', r"\[\[between\]\] number 1: It lacks 'high'"),
        ('[[between]]\ncolumn = "mass"\nlow = 1\nhigh = 2\nstrenght = 3', "no key 'strenght'"),
        ('[[between]]\ncolumn = "mass"\nlow = "1"\nhigh = 2', "low must be a finite number"),
        ('[[between]]\ncolumn = ["mass"]\nlow = 1\nhigh = 2', "column takes one value"),
        ('[[between]]\ncolumn = "mas"\nlow = 1\nhigh = 2', "Unknown column 'mas'"),
        ('[[between]]\ncolumn = "mass"\nlow = 1\nhigh = 2\ngiven = "Gull"', "'Gull'.*'gull', 'tern'"),
        ('[[between]]\ncolumn = "mass"\nlow = 1\nhigh = 2\ngiven = {site = "hill"}', "Unknown class"),
        ("[[prevalence]]\nproportions = {gull = 40, tern = 60}", "sum to 100"),
        ('[[slope]]\ncolumn = "mass"\nlow = 1\nhigh = 2', "does not apply to NaiveBayes"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(birds, text, message):
    Path("b.toml").write_text(text, "utf-8")
    assert re.search(message, refusal("fit naive-bayes birds.csv --target kind --beliefs b.toml -o m.npz"))
