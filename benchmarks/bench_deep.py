"""Errors with few labels, beside a network on the labelled rows alone and label spreading at its best."""

import gzip
import itertools
import time
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.semi_supervised import LabelSpreading

import pgm

from .harness import DATA, Figures, benchmark, reading

IMAGES, LABELS = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"
SEEDS = (0, 1, 2)  # the defaults were chosen on the splits of seeds from 100 on


def mnist():
    X, y = (np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8) for name in (IMAGES, LABELS))
    return X[16:].reshape(-1, 784) / 255, y[8:].astype(int)


def split(y, each, seed):
    """Four fifths of the rows to train on, whether each of those is labelled, and the rest."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 4 // 5])
    labelled = np.concatenate([train[y[train] == label][:each] for label in np.unique(y)])
    return train, np.isin(train, labelled), test


def spreading(X, y, train, known, test):
    """The error of each setting."""
    for neighbours, alpha in itertools.product((4, 7, 12), (0.2, 0.9, 0.99)):
        peer = LabelSpreading("knn", n_neighbors=neighbours, alpha=alpha, max_iter=1000)
        with warnings.catch_warnings(action="ignore"):
            yield 1 - peer.fit(X[train], np.where(known, y[train], -1)).score(X[test], y[test])


def study(name, X, y, each, further=()):
    errors, seconds, settings = {}, [], []
    for seed in SEEDS:
        train, known, test = split(y, each, seed)
        start = time.perf_counter()
        model = pgm.DeepGenerativeClassifier(random_state=seed).fit(X[train], np.where(known, y[train], np.nan))
        seconds.append(time.perf_counter() - start)
        errors.setdefault("`DeepGenerativeClassifier`", []).append(1 - model.score(X[test], y[test]))
        for peer, alone in (("`MLPClassifier(500)`", pgm.MLPClassifier(500)), *further):
            with warnings.catch_warnings(action="ignore"):
                alone.set_params(random_state=seed).fit(X[train[known]], y[train[known]])
            errors.setdefault(f"{peer}, labelled rows alone", []).append(1 - alone.score(X[test], y[test]))
        settings.append(list(spreading(X, y, train, known, test)))
    errors["`LabelSpreading`, best of nine settings"] = min(np.transpose(settings), key=np.mean)
    for i, (peer, own) in enumerate(errors.items()):
        figures = {"Error": f"{np.mean(own):.1%}", "By split": ", ".join(f"{error:.1%}" for error in own)}
        yield Figures(
            "labels", {"Workload": name, "Peer": peer, **figures, "Slowest fit, s": "" if i else f"{max(seconds):.0f}"}
        )


@reading(IMAGES)
def few_labels_mnist():
    from sklearn.neural_network import MLPClassifier

    further = [("scikit-learn's `MLPClassifier(500)`", MLPClassifier((500,), max_iter=1000))]
    yield from study("MNIST, 100 of 8,000 labelled", *mnist(), 10, further)


@benchmark
def few_labels_digits():
    further = [("`DeepGenerativeClassifier(stacked=False)`", pgm.DeepGenerativeClassifier(stacked=False))]
    yield from study("digits, 50 of 1,437 labelled", *load_digits(return_X_y=True), 5, further)
