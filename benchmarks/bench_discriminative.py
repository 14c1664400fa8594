import warnings

import numpy as np
import sklearn.ensemble
import sklearn.exceptions
import sklearn.neural_network
import sklearn.svm
import sklearn.tree

import pgm

from .harness import Row, benchmark, timed


def noisy_surface(n_rows, seed=0):
    """Twenty columns that are exact in float32, to which scikit-learn's trees round. Eight of them matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 20)).astype(np.float32).astype(float)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:8].sum(1) / 2
    return X, (signal + rng.normal(0, 0.5, n_rows) > 0).astype(int)


def fit_both(model, peer, X, y, peer_repeats=2):
    return timed(lambda: model.fit(X, y), 3), timed(lambda: peer.fit(X, y), peer_repeats)


def assert_as_accurate(model, peer, margin):
    X, y = noisy_surface(20_000, seed=1)
    ours, theirs = model.score(X, y), peer.score(X, y)
    assert ours > theirs - margin, f"accuracy {ours:.4f} against {theirs:.4f}"


@benchmark
def tree_depth_10():
    import lightgbm

    X, y = noisy_surface(200_000)
    model, peer = pgm.DecisionTreeClassifier(max_depth=10), sklearn.tree.DecisionTreeClassifier(max_depth=10)
    ours, theirs = fit_both(model, peer, X, y)
    assert (model.predict(X) == peer.predict(X)).mean() > 0.999  # the rest is tied gains, which it breaks by chance
    settings = {"max_depth": 10, "num_leaves": 1024, "min_child_samples": 1, "learning_rate": 1.0, "verbose": -1}
    binned = timed(lambda: lightgbm.LGBMClassifier(n_estimators=1, force_col_wise=True, **settings).fit(X, y), 3)
    name = "Exact tree, 200,000 x 20, depth 10"
    return [
        Row(name, "scikit-learn", theirs.warm, ours, 6),
        Row(name, "LightGBM, one tree on 255 bins (not exact)", binned.warm, ours, None),
    ]


@benchmark
def tree_in_full():
    X, y = noisy_surface(200_000)
    model, peer = pgm.DecisionTreeClassifier(), sklearn.tree.DecisionTreeClassifier()
    ours, theirs = fit_both(model, peer, X, y)
    our_labels, their_labels = timed(lambda: model.predict(X)), timed(lambda: peer.predict(X))
    np.testing.assert_array_equal(our_labels.value, their_labels.value)
    np.testing.assert_allclose(model.get_n_leaves(), peer.get_n_leaves(), rtol=0.01)
    assert_as_accurate(model, peer, 0.01)
    return [
        Row("The same tree grown in full", "scikit-learn", theirs.warm, ours, 2),
        Row("Its prediction, 200,000 rows", "scikit-learn", their_labels.warm, our_labels, 1),
    ]


@benchmark
def adaboost():
    X, y = noisy_surface(50_000)
    model, peer = pgm.AdaBoostClassifier(), sklearn.ensemble.AdaBoostClassifier()
    ours, theirs = fit_both(model, peer, X, y)
    np.testing.assert_allclose(model.estimator_weights_, peer.estimator_weights_, rtol=1e-6)
    return [Row("AdaBoost, 50,000 x 20, 50 stumps", "scikit-learn", theirs.warm, ours, 3)]


@benchmark
def support_vector_machine():
    X, y = noisy_surface(10_000)
    rows = []
    for kernel in ("rbf", "linear"):
        model, peer = pgm.SupportVectorClassifier(kernel=kernel), sklearn.svm.SVC(kernel=kernel, cache_size=1000)
        ours, theirs = fit_both(model, peer, X, y)
        np.testing.assert_allclose(model.decision_function(X[:2000]), peer.decision_function(X[:2000]), atol=0.01)
        name = f"SVM, 10,000 x 20, {kernel} kernel"
        rows.append(Row(name, "scikit-learn, whole kernel cached", theirs.warm, ours, 1))
    return rows


@benchmark
def multilayer_perceptron():
    """The same network, minibatch, starting rate and number of passes on both sides."""
    for category in (pgm.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
        warnings.simplefilter("ignore", category)
    X, y = noisy_surface(51_200)
    model = pgm.MLPClassifier(100, activation="relu", method=pgm.MAP(max_iter=20, tol=0), random_state=0)
    peer = sklearn.neural_network.MLPClassifier(
        (100,), batch_size=256, learning_rate_init=0.01, max_iter=20, n_iter_no_change=20, random_state=0
    )
    ours, theirs = fit_both(model, peer, X, y)
    assert model.n_iter_ == peer.n_iter_ == 20
    assert_as_accurate(model, peer, 0.01)
    return [Row("MLP, 51,200 x 20, 100 units, 20 passes", "scikit-learn", theirs.warm, ours, 1)]
