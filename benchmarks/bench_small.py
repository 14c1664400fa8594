"""What a short script pays: the import, and the first calls on a few hundred rows."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from .harness import Figures, Row, Timing, benchmark

IMPORT = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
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


def first_calls(name, method):
    """Print the seconds of a first fit, a fit to fewer rows, and for a posterior ``to_arviz`` and the report."""
    import pgm

    warnings.simplefilter("ignore")
    arguments, kind, _ = MODELS[name]
    model = getattr(pgm, name)(*arguments, random_state=0, **({"method": method} if method else {}))
    whole, (X, y), seconds = small_table(kind, 569), small_table(kind, 540), []
    with tempfile.TemporaryDirectory() as folder:
        calls = [lambda: model.fit(*whole), lambda: model.fit(X, y)]
        if method:
            calls += [lambda: model.to_arviz(X, y), lambda: pgm.report(model, X, y, Path(folder, "report.html"))]
        for call in calls:
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


@benchmark
def first_fits():
    def seconds(name, method):
        code = f"from benchmarks.bench_small import first_calls; first_calls({name!r}, {method!r})"
        return [f"{value:.2g}" for value in in_fresh_process(code)]

    columns = ["Point fit", "Again", "Posterior", "Again ", "`to_arviz`", "`report`"]
    for name, (_, _, has_posterior) in MODELS.items():
        found = seconds(name, None) + (seconds(name, "mcmc") if has_posterior else [""] * 4)
        yield Figures("small", {"Workload": f"`{name}`", **dict(zip(columns, found, strict=True))})
