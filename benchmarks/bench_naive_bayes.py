import numpy as np
import pandas as pd
import sklearn.naive_bayes

import pgm

from .harness import Row, benchmark, timed


def gaussian_classes(n_rows):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n_rows)
    X = rng.normal(size=(n_rows, 50))
    X *= rng.uniform(0.5, 2, (10, 50))[y]
    X += rng.normal(0, 0.2, (10, 50))[y]
    return X, y


@benchmark
def gaussian_nb():
    X, y = gaussian_classes(1_000_000)
    ours, theirs = pgm.GaussianNB(method="mle"), sklearn.naive_bayes.GaussianNB(var_smoothing=0)
    rows = []
    for form, table in (("array", X), ("DataFrame", pd.DataFrame(X))):
        fit, peer_fit = timed(lambda t=table: ours.fit(t, y)), timed(lambda t=table: theirs.fit(t, y), 3)
        predict = timed(lambda t=table: ours.predict_proba(t))
        peer_predict = timed(lambda t=table: theirs.predict_proba(t), 3)
        np.testing.assert_allclose(ours.var_, theirs.var_, rtol=1e-9)
        np.testing.assert_allclose(predict.value, peer_predict.value, atol=1e-9)
        size = f"1,000,000 x 50 {form}, 10 classes"
        rows += [
            Row(f"Gaussian NB fit, {size}", "scikit-learn", peer_fit.warm, fit, 3),
            Row(f"Its `predict_proba`, {form}", "scikit-learn", peer_predict.warm, predict, 6),
        ]
    return rows
