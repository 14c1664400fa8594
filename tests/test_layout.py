"""Imports run one way, and importing pgm is light."""

import ast

import pytest

from tests.support import ROOT, run_python

LAYERS = ["pgm/core", "pgm/io", "inference", "models", "pgm/workflow", "pgm/cli"]


def imports_in(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield path.name, node.module


@pytest.mark.parametrize("folder", LAYERS)
def test_a_layer_imports_only_those_below_it(folder):
    above = [f"pgm.{layer.rpartition('/')[2]}" for layer in LAYERS[LAYERS.index(folder) + 1 :]]
    forbidden = (*above, "models", "inference", *(("pandas", "sklearn") if folder == "inference" else ()))
    found = list(imports_in(folder))
    assert found
    assert [(file, name) for file, name in found if name.startswith(forbidden)] == []


def test_the_families_import_no_other_folder_of_inference():
    folders = {path.parent.name for path in (ROOT / "inference").glob("*/__init__.py")}
    trees = [ast.parse(path.read_text()) for path in (ROOT / "inference" / "families").glob("*.py")]
    outside = {node.module for tree in trees for node in ast.walk(tree) if getattr(node, "level", 0) == 2}
    assert outside
    assert [name for name in outside if name.partition(".")[0] in folders] == []


def test_a_fit_imports_no_slow_library_and_changes_no_setting():
    script = """
import sys, pgm
assert "jax" not in sys.modules
import jax, numpyro
before = dict(jax.config.values)
pgm.GaussianNB(method="mcmc").fit([[0], [1], [5], [7]], [0, 0, 1, 1])
print(jax.config.values == before, sorted({"arviz", "matplotlib", "optax", "xarray"} & set(sys.modules)))
"""
    assert run_python("-c", script).strip() == "True []"
