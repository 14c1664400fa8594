"""Follow two classes that circle each other, with a long, a fitting and a short memory."""

import numpy as np
import pandas as pd

import pgm

rng = np.random.default_rng(0)


def batch(angle, n_rows=50):
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 2)) + np.outer(3 * y - 1.5, [np.cos(angle), np.sin(angle)]), y


first = batch(0)
models = {f"forgetting={a}": pgm.GaussianNB(forgetting=a).fit(*first) for a in (0, 0.01, 0.5)}
scores = {}
for degrees in range(6, 361, 6):
    X, y = batch(np.radians(degrees))
    scores[degrees] = {name: model.score(X, y) for name, model in models.items()}  # before the labels are learned
    for model in models.values():
        model.partial_fit(X, y)

accuracy = pd.DataFrame(scores).T
print("Accuracy on each next batch, by how far the classes have turned:")
print(accuracy.groupby(pd.cut(accuracy.index, range(0, 361, 90)), observed=True).mean().round(2))
