"""What a short script pays: the import, and a first fit on a few hundred rows."""

import statistics
import subprocess
import sys

from .harness import Row, benchmark

FIRST_FIT = """
import pgm, time
from sklearn.datasets import load_breast_cancer
X, y = load_breast_cancer(return_X_y=True)
model = pgm.{}(method="{}", random_state=0)
for rows in (569, 540):
    start = time.perf_counter()
    model.fit(X[:rows], y[:rows])
    print(time.perf_counter() - start)
"""
IMPORT = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def seconds(code):
    output = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    return [float(line) for line in output.split()]


@benchmark
def importing():
    statements = ("import numpyro, pandas, sklearn.base", "import pgm; pgm.NaiveBayes")
    runs = [[seconds(IMPORT.format(statement))[0] for statement in statements] for _ in range(5)]
    theirs, ours = map(statistics.median, zip(*runs, strict=True))
    return [Row("Importing pgm and its estimators", "NumPyro, pandas, scikit-learn", theirs, ours, ours, 1 / 1.3)]


@benchmark
def first_fits():
    rows = []
    for name in ("GaussianNB", "LogisticRegression"):
        for method, budget in (("map", 2), ("mcmc", 5)):
            first, _ = seconds(FIRST_FIT.format(name, method))
            rows.append(Row(f"First `{name}` fit by {method}, 569 x 30", "a budget", budget, first, first, 1))
    return rows
