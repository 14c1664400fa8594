"""What a short script pays: the import, and the first calls on a few hundred rows."""

import compileall
import io
import itertools
import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from pathlib import Path

from .harness import Figures, Row, Timing, benchmark

IMPORT = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
RELEASE = "80b2ad2"
EDGES = [("target", 0), ("target", 1), (0, 2), (1, 2), (2, 3)]
# Name to the arguments, the kind of table, and whether a posterior is timed.
MODELS = {
    "GaussianNB": ((), "labels", True),
    "GaussianDiscriminant": ((), "labels", True),
    "GaussianMixture": ((2,), "two columns", True),
    "HiddenMarkovModel": ((2,), "two columns", True),
    "BayesianNetwork": ((EDGES,), "levels", True),
    "MarkovRandomField": ((EDGES,), "levels", True),
    "LogisticRegression": ((), "labels", True),
    "LinearRegression": ((), "counts", True),
    "PoissonRegression": ((), "counts", True),
    "MLPClassifier": ((), "labels", False),  # its NUTS is no small work
    "DecisionTreeClassifier": ((), "labels", False),
    "AdaBoostClassifier": ((), "labels", False),
    "SupportVectorClassifier": ((), "labels", False),
}


def in_fresh_process(code):
    output = subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output)


@benchmark
def importing():
    statements = ("import numpyro, pandas, sklearn.base", "import pgm; pgm.NaiveBayes")
    runs = [[in_fresh_process(IMPORT.format(statement)) for statement in statements] for _ in range(5)]
    theirs, ours = map(statistics.median, zip(*runs, strict=True))
    return [
        Row("Importing pgm and its estimators", "NumPyro, pandas, scikit-learn", theirs, Timing(ours, ours), 1 / 1.3)
    ]


def small_table(kind, n_rows):
    """From the first ten columns of scikit-learn's breast cancer data, standardised."""
    import pandas as pd
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    X, y, counts = pd.DataFrame((X - X.mean(0)) / X.std(0)).iloc[:n_rows, :10], y[:n_rows], X[:n_rows, 20].round()
    return {
        "labels": (X, y),
        "counts": (X, counts),
        "two columns": (X[[0, 1]], None),
        "levels": ((X[[0, 1, 4, 5]] > 0).set_axis(range(4), axis=1).assign(target=y), None),
    }[kind]


def seconds_of(*calls):
    """Prints those of each call."""
    found = []
    for call in calls:
        start = time.perf_counter()
        call()
        found.append(time.perf_counter() - start)
    print(json.dumps(found))


def small_model(name, method):
    import pgm

    warnings.simplefilter("ignore")
    arguments, kind, _ = MODELS[name]
    return getattr(pgm, name)(*arguments, random_state=0, **({"method": method} if method else {})), kind


def two_fits(name, method):
    model, kind = small_model(name, method)
    whole, fewer = small_table(kind, 569), small_table(kind, 540)
    seconds_of(lambda: model.fit(*whole), lambda: model.fit(*fewer))


def after_the_fit(name):
    """ArviZ is imported first, with what xarray imports when it first holds an array."""
    import arviz  # noqa: F401
    import xarray

    import pgm

    model, kind = small_model(name, "mcmc")
    X, y = small_table(kind, 540)
    model.fit(X, y)
    xarray.Dataset({"x": ("row", X.index)}, {"row": X.index.to_numpy()})
    with tempfile.TemporaryDirectory() as folder:
        seconds_of(lambda: model.to_arviz(X, y), lambda: pgm.report(model, X, y, Path(folder, "report.html")))


def calling(function, *arguments, package=None):
    """In a fresh process, perhaps with another copy of the package."""
    first = f"import sys; sys.path.insert(0, {package!r}); import pgm; del sys.path[0]; " if package else ""
    return in_fresh_process(f"{first}from benchmarks.bench_small import {function}; {function}(*{arguments!r})")


@benchmark
def first_fits():
    for name, (_, _, has_posterior) in MODELS.items():
        found = calling("two_fits", name, None) + (calling("two_fits", name, "mcmc") if has_posterior else [])
        cells = itertools.zip_longest(["Point fit", "Again", "Posterior", "Again "], map("{:.2g}".format, found))
        yield Figures("small", {"Workload": f"`{name}`", **{column: cell or "" for column, cell in cells}})


@benchmark
def reports():
    """Against the first release, which git supplies."""
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.run(["git", "archive", RELEASE], check=True, stdout=subprocess.PIPE).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(release, filter="data")
        compileall.compile_dir(release, quiet=1)
        for name in [name for name, (_, _, has_posterior) in MODELS.items() if has_posterior]:
            theirs, ours = calling("after_the_fit", name, package=release), calling("after_the_fit", name)
            ratio = sum(theirs) / sum(ours)
            figures = {
                "`to_arviz`, s": f"{ours[0]:.2g}",
                "`report`, s": f"{ours[1]:.2g}",
                f"Both at {RELEASE}, s": f"{sum(theirs):.2g}",
                "Ratio": f"{ratio:.1f}x",
                "Target": "3x" + ", missed" * (ratio < 3),
            }
            yield Figures("reports", {"Workload": f"`{name}`", **figures})
