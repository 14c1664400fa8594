"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import re
import runpy

import pytest

import pgm
from tests.support import ROOT

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "pgm" in runpy.run_path("page.py")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.long
def test_an_example_runs_and_shows_something(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


def test_a_new_model_takes_under_40_lines():
    assert len((ROOT / "examples" / "robust_regression.py").read_text().splitlines()) < 40


@pytest.mark.parametrize("name", pgm.__all__)
def test_a_public_name_is_documented_and_its_examples_hold(name):
    public = getattr(pgm, name)
    assert public.__doc__
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(public, globs={"__name__": "docstring"}):
        assert runner.run(test).failed == 0


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
