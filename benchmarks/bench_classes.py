"""Latent classes beside StepMix, and a switching autoregression beside statsmodels."""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import pgm

from .harness import Row, benchmark, timed


@benchmark
def latent_classes():
    from stepmix.stepmix import StepMix

    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.ones(4), (5, 20))[rng.integers(5, size=100_000)]
    X = (rng.random((100_000, 20, 1)) > probs.cumsum(-1)).sum(-1)
    model = pgm.Mixture(5, families="categorical", method=pgm.MLE(max_iter=50, tol=0, n_init=1), random_state=0)
    settings = {"max_iter": 50, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0, "random_state": 0}
    peer = StepMix(5, measurement="categorical", **settings)
    ours, theirs = timed(lambda: model.fit(X), 3), timed(lambda: peer.fit(X), 0)
    assert model.n_iter_ == peer.n_iter_ == 50, (model.n_iter_, peer.n_iter_)
    np.testing.assert_allclose(model.score(X), peer.score(X), atol=1e-6)
    name = "Latent classes, 100,000 rows of 20 four-level items, 5 classes, 50 iterations"
    return [Row(name, "StepMix", theirs.warm, ours, 10)]


@benchmark
def switching_regression():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    rng, y = np.random.default_rng(0), [0.0]
    for state in (rng.random(20_000) < 0.03).cumsum() % 2:
        y.append(rng.normal((0.2, 1.5)[state] + (0.8, 0.3)[state] * y[-1], (0.5, 1.2)[state]))
    frame, peer = pd.DataFrame({"y": y}), MarkovRegression(y[1:], 2, exog=np.array(y[:-1]), switching_variance=True)
    theirs = timed(lambda: peer.fit(cov_type="none"), 0)
    for starts, n_init in (("one start, as the peer takes", 1), ("the default search among starts", None)):
        model = pgm.HiddenMarkovModel(2, lags=1, method=pgm.MLE(n_init=n_init), random_state=0)
        ours = timed(lambda model=model: model.fit(frame), 3)
        # The peer begins at the stationary distribution, where pgm estimates the first state's.
        assert -0.01 < model.log_likelihood_ - theirs.value.llf < 3, (model.log_likelihood_, theirs.value.llf)
        name = f"Switching regression on one lag, 20,000 steps, 2 states, {starts}"
        yield Row(name, "statsmodels `MarkovRegression`", theirs.warm, ours, 10)
