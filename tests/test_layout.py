"""Imports run one way, undocumented names stay in one module, and importing pgm is light."""

import ast
import functools
import graphlib
import importlib.util
import re

import pytest

from tests.support import ROOT, run_python

# From the bottom up. A part may import those on earlier lines, and nothing else on its own. "*" is every other file.
LAYERS = {
    "pgm": ["core", "io", "inference", "models", "workflow", "cli"],
    "pgm.inference": [
        "undocumented model noise nodes either",
        "native blocks result priors power_scaling importance",
        "diagnostics",
        "solvers families prediction",
        "generic assignments",
        "deep groups regression trees smo",
        "graphs multilevel",
    ],
    "pgm.models": [
        "shared",
        "effects",
        "autoencoder generative discriminative graphs",
        "multilevel hybrid_network",
        "*",
        "boosting structure",
        "saving",
    ],
}
# The names of ``pgm`` itself load on first use. The command is their user, and the codec saves classes under them.
USERS_OF_PUBLIC_NAMES = ("pgm.cli.", "pgm.io.codec")
UNDOCUMENTED = re.compile(
    r"\b(jax|numpyro)(\.\w+)*\._[a-z]\w*|\bjax\.(experimental|extend|core|lib|interpreters)\b|\bjaxlib\b|\bnumpyro\.ops\b"
    r"|\b(ParamInfo|eval_provenance|set_xla_metadata|compiler_options|XLA_FLAGS|xla_[cg]pu_\w+)\b"
)
SOURCES = {
    ".".join(("pgm", *path.relative_to(ROOT).with_suffix("").parts)).replace("pgm.pgm.", "pgm."): path.read_text()
    for folder in ("pgm", "inference", "models")
    for path in (ROOT / folder).rglob("*.py")
}


@functools.cache
def imported(module, source):
    """The full name of all that a module imports, within functions too."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names |= {f"{origin}.{alias.name}" for alias in node.names}
    return names


@functools.cache
def home(name):
    """The module of ours that a name comes from, if any."""
    while name and name not in SOURCES and f"{name}.__init__" not in SOURCES:
        name = name.rpartition(".")[0]
    return name if not name or name in SOURCES else f"{name}.__init__"


def import_graph(sources):
    return {
        module: {home(name) for name in imported(module, text) - {"pgm.__version__"}}
        - {"", "pgm.__init__" if module.startswith(USERS_OF_PUBLIC_NAMES) else ""}
        for module, text in sources.items()
    }


def height(package, part):
    lines = {name: i for i, line in enumerate(LAYERS[package]) for name in line.split()}
    if part == "__init__":
        return len(LAYERS[package])
    return lines["*" if part not in lines and f"{package}.{part}" in SOURCES else part]


def runs_upward(module, target):
    for package in LAYERS:
        if module.startswith(f"{package}.") and target.startswith(f"{package}."):
            own, other = (name.removeprefix(f"{package}.").partition(".")[0] for name in (module, target))
            if own != other:
                return height(package, own) <= height(package, other)
    return False


def upward_imports(sources):
    graph = import_graph(sources)
    return [(module, target) for module in graph for target in graph[module] if runs_upward(module, target)]


def circle(sources):
    try:
        graphlib.TopologicalSorter(import_graph(sources)).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def foreign_imports(sources):
    """The algorithms know no tables, and in a wheel ``models`` and ``inference`` exist only within pgm."""
    return [
        (module, name)
        for module, text in sources.items()
        for name in imported(module, text)
        if (library := name.partition(".")[0]) in ("models", "inference")
        or (library in ("pandas", "sklearn") and module.startswith("pgm.inference."))
    ]


@functools.cache
def undocumented_in(module, source):
    """Their one module may look them up when it needs them, but not import them."""
    places = [*imported(module, source), "" if module == "pgm.inference.undocumented" else source]
    return [(module, found[0]) for found in map(UNDOCUMENTED.search, places) if found]


def undocumented_names(sources):
    return [found for module, text in sources.items() for found in undocumented_in(module, text)]


@pytest.mark.parametrize("check", [upward_imports, circle, foreign_imports, undocumented_names])
def test_the_source_has_no(check):
    assert not check(SOURCES)


@pytest.mark.parametrize(
    ("check", "module", "line"),
    [
        (upward_imports, "core.errors", "import pgm.io.text"),
        (upward_imports, "core.errors", "from ..workflow import report"),
        (upward_imports, "io.text", "from pgm import GaussianNB"),
        (upward_imports, "inference.solvers.em", "from ..groups.model import Totals"),
        (upward_imports, "inference.families.base", "from ..solvers import em"),
        (upward_imports, "inference.trees.cart", "from .. import groups"),
        (upward_imports, "inference.blocks", "from pgm.inference import Model"),
        (upward_imports, "models.shared.estimator", "from ..saving.estimators import load"),
        (upward_imports, "models.generative.estimator", "from pgm.models.hmm import HiddenMarkovModel"),
        (circle, "inference.solvers.chains", "from .gibbs import Gibbs"),
        (circle, "models.shared.estimator", "from . import program"),
        (foreign_imports, "inference.blocks", "import pandas as pd"),
        (foreign_imports, "models.hmm", "from inference import Model"),
        (undocumented_names, "inference.smo", "from jax import experimental"),
        (undocumented_names, "inference.smo", "jax._src.core.trace_state_clean()"),
        (undocumented_names, "inference.smo", "jax.jit(later, compiler_options={})"),
        (undocumented_names, "inference.undocumented", "from numpyro.infer.util import ParamInfo"),
    ],
)
def test_a_planted_line_is_found_even_inside_a_function(check, module, line):
    module = f"pgm.{module}"
    assert module in str(check(SOURCES | {module: f"{SOURCES[module]}\ndef later():\n    {line}\n"}))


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
