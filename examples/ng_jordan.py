"""Naive Bayes against logistic regression as the training set grows, after Ng and Jordan (2002).

Run ``python examples/ng_jordan.py [FOLDER] [--repeats 20] [--jobs 2] [--picture ng_jordan.png]``. Each table in the
folder has its label in the last column. Without a folder, two of scikit-learn's tables are used. Two simulated
tables follow either way: one that meets the assumptions of naive Bayes, and one that breaks them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_wine

import pgm

BAYES, LOGISTIC = "naive Bayes", "logistic regression"
SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"}


def simulated(correlation, n_rows=3000, n_columns=20):
    """Normal columns of variance 1. Half of them differ by 0.8 between the classes, and all share one correlation."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    shared, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, n_columns))
    noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    return pd.DataFrame(noise + 0.8 * np.outer(y, np.arange(n_columns) % 2)), y


def read(path):
    frame = pgm.read_table(path)
    y = frame.pop(frame.columns[-1])
    X = frame.loc[:, frame.nunique() > 1]
    # Where no column has more than a few values, the numbers are codes and not measurements.
    return X.astype("category") if X.nunique().max() <= 8 else X, y


def study(X, y, repeats, jobs):
    missing = "indicator" if X.isna().any(axis=None) else "error"
    models = {BAYES: pgm.NaiveBayes(), LOGISTIC: pgm.LogisticRegression(missing=missing)}
    sizes = np.geomspace(6, min(0.8 * len(X), 1000), 8).round()
    return pgm.learning_curves(models, X, y, sizes, repeats, random_state=0, test_size=1000, n_jobs=jobs)


def findings(curves):
    """Both errors and their paired difference at the two ends, and the crossings."""
    bayes, logistic = (curves[curves["model"] == name] for name in (BAYES, LOGISTIC))
    found = {
        end: f"{b.size}: {b.error:.1%}, {g.error:.1%} ({100 * g.error_diff:+.1f} +- {100 * g.error_diff_se:.1f})"
        for end, i in (("fewest rows", 0), ("most rows", -1))
        for b, g in [(list(bayes.itertuples())[i], list(logistic.itertuples())[i])]
    }
    crossings = [f"{c['after']} near {c['size']:.0f}" for c in curves.attrs["crossings"] if c["metric"] == "error"]
    log_losses = f"{bayes['log_loss'].iloc[-1]:.2f}, {logistic['log_loss'].iloc[-1]:.2f}"
    return found | {"last log losses": log_losses, "overtakes": "; ".join(crossings) or "neither"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--picture", default="ng_jordan.png")
    options = parser.parse_args()

    if options.folder is None:
        loaders = {"breast cancer (Wisconsin)": load_breast_cancer, "wine": load_wine}
        tables = {name: load(return_X_y=True, as_frame=True) for name, load in loaders.items()}
    else:
        paths = [path for path in sorted(options.folder.glob("*")) if SUFFIXES & set(path.suffixes)]
        tables = {path.name.removesuffix(".gz").removesuffix(".csv"): read(path) for path in paths}
        if not tables:
            parser.error(f"{options.folder} holds no file that ends in {', '.join(sorted(SUFFIXES))}")
    tables |= {"simulated: independent": simulated(0), "simulated: correlated": simulated(0.5)}

    n_lines, found = -(-len(tables) // 4), {}
    figure = Figure((13, 2.7 * n_lines + 0.4), layout="constrained")
    for i, (name, (X, y)) in enumerate(tables.items()):
        curves = study(X, y, options.repeats, options.jobs)
        found[name] = findings(curves)
        axes = pgm.plot_learning_curves(curves, ax=figure.add_subplot(n_lines, 4, i + 1))
        axes.set_title(name, parse_math=False)
        axes.get_legend().set_visible(i == 0)
    figure.savefig(options.picture, dpi=90)
    print(f"Rows: errors of {BAYES}, {LOGISTIC} (their difference +- its standard error, in points)")
    print(pd.DataFrame(found).T.to_string())


if __name__ == "__main__":
    main()
