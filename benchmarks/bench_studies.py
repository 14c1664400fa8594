"""Learning curves on pima, against the leanest loop over scikit-learn's estimators, with splits drawn alike."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import pgm
from pgm.workflow.curves import splits

from .harness import DATA, Row, reading, timed

SIZES, REPEATS = np.geomspace(20, 600, 10).round().astype(int), 200


def peer_curves(X, y):
    """Mean errors and log losses, shape (model, size, 2). No pipeline, metric function or second prediction."""
    rng, losses = np.random.default_rng(0), []
    for _ in range(REPEATS):
        for train, test in splits(y, SIZES, 1, rng):
            standard = (X - X[train].mean(0)) / X[train].std(0)
            # C is the variance of pgm's default prior on a standardised coefficient.
            for model in GaussianNB(), LogisticRegression(C=2.5**2, solver="newton-cholesky"):
                proba = model.fit(standard[train], y[train]).predict_proba(standard[test])
                chance = proba[np.arange(len(test)), y[test]].clip(min=np.finfo(float).eps)
                losses.append([(proba.argmax(1) != y[test]).mean(), -np.log(chance).mean()])
    return np.reshape(losses, (REPEATS, len(SIZES), 2, 2)).mean(0).swapaxes(0, 1)


@reading("ng_jordan/pima.csv")
def learning_curves():
    X = pd.read_csv(DATA / "ng_jordan" / "pima.csv")
    y, X = pd.factorize(X.pop(X.columns[-1]))[0], X.to_numpy(float)
    models = {"bayes": pgm.GaussianNB(), "logistic": pgm.LogisticRegression()}
    peer = timed(lambda: peer_curves(X, y), repeats=0)
    ours = timed(lambda: pgm.learning_curves(models, X, y, SIZES, REPEATS, 0), repeats=0)
    # The priors differ a little, which tells only on the smallest training sets.
    gap = np.abs(ours.value["error"] - peer.value[..., 0].ravel()) / (2**0.5 * ours.value["error_se"])
    assert gap[ours.value["size"] >= 100].max() < 4.5, "the curves differ"
    workload = f"Learning curves on pima, 2 models, {REPEATS} repeats at 10 sizes, cold"
    return [Row(workload, "scikit-learn", peer.first, ours, 1)]
