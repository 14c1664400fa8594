"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import inspect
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


def public_callables(name):
    """A public name, and the public methods that pgm defines for it, inherited ones too."""
    public = getattr(pgm, name)
    yield name, public
    for attribute, member in inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else ():
        if not attribute.startswith("_") and (getattr(member, "__module__", None) or "").startswith("pgm."):
            yield f"{name}.{attribute}", member


def undocumented(function):
    """The parameters, and the result, that a numpydoc docstring leaves out."""
    text = inspect.cleandoc(function.__doc__ or "") if inspect.isclass(function) else inspect.getdoc(function) or ""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", text, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    entries = re.findall(r"^\S[^:\n]*", sections.get("Parameters", ""), re.MULTILINE)
    listed = {name.strip(" *") for entry in entries for name in entry.split(",")}
    signature = inspect.signature(function)
    taken = set(signature.parameters) - {"self"}
    has_result = not inspect.isclass(function) and signature.return_annotation not in (None, "None")
    takes_any = any(own.kind is own.VAR_KEYWORD for own in signature.parameters.values())
    return [
        *["a summary"] * (not summary.strip()),
        *sorted(taken - listed),
        *(f"{name}, which it does not take" for name in sorted(listed - taken) if not takes_any),
        *["its result"] * (has_result and not (sections.get("Returns") or sections.get("Yields"))),
    ]


def test_a_thin_docstring_is_noticed():
    def thin(X, prob=0.9) -> float:
        """Parameters
        ----------
        X, level : array
            prob
        """

    assert undocumented(thin) == ["a summary", "prob", "level, which it does not take", "its result"]


@pytest.mark.parametrize("name", pgm.__all__)
def test_every_parameter_and_result_is_documented(name):
    assert {own: faults for own, function in public_callables(name) if (faults := undocumented(function))} == {}
    properties = inspect.getmembers(getattr(pgm, name), lambda member: isinstance(member, property))
    assert [own for own, member in properties if not own.startswith("_") and not inspect.getdoc(member)] == []


@pytest.mark.parametrize("name", pgm.__all__)
def test_a_public_name_has_an_example_and_its_examples_hold(name):
    parser, runner, attempted = doctest.DocTestParser(), doctest.DocTestRunner(verbose=False), {}
    for own, function in public_callables(name):
        test = parser.get_doctest(function.__doc__ or "", {"__name__": "docstring"}, own, None, None)
        failed, attempted[own] = runner.run(test)
        assert failed == 0, own
    assert attempted[name] > 0


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
