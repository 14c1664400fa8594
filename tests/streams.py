"""Models and rows for the tests of streams and of unlabelled rows."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import pgm

FAMILIES = {
    "mass": "gamma",
    "wage": "lognormal",
    "visits": "poisson",
    "answer": "bernoulli",
    "a": "multinomial",
    "b": "multinomial",
}
EDGES = [("kind", "colour"), ("kind", "tagged"), ("colour", "tagged")]
MODELS = {
    "GaussianNB": pgm.GaussianNB,
    "NaiveBayes": functools.partial(pgm.NaiveBayes, families=FAMILIES),
    "full": pgm.GaussianDiscriminant,
    "tied": functools.partial(pgm.GaussianDiscriminant, covariance_type="tied"),
    "network": functools.partial(pgm.BayesianNetwork, EDGES),
}
every_model = pytest.mark.parametrize("name", MODELS)
# A short stream has constant columns, and no maximum-likelihood estimate.
quiet = pytest.mark.filterwarnings("ignore::pgm.InputWarning")


def rows_for(name, n_rows=60, seed=0, gap=1.0):
    """Rows of three classes from a true naive Bayes model, with a column of each family."""
    rng = np.random.default_rng(seed)
    k = rng.permutation(n_rows) % 3
    shift, y = gap * k, np.array(["ant", "bee", "cat"], dtype=object)[k]
    X = pd.DataFrame(
        {
            "length": rng.normal(10 + 2 * shift, 1),
            "width": rng.normal(3 - shift, 0.5),
            "mass": rng.gamma(6, 1 + shift),
            "wage": rng.lognormal(shift / 2, 0.5),
            "visits": rng.poisson(1 + 2 * shift),
            "tagged": rng.random(n_rows) < 0.3 + 0.2 * k,
            "answer": np.where(rng.random(n_rows) < 0.7 - 0.2 * k, "yes", "no"),
            "colour": np.array(["red", "green", "blue"])[(k + rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])) % 3],
            "a": rng.poisson(2 + shift),
            "b": rng.poisson(2, n_rows),
        }
    )
    if name == "network":
        return X[["colour", "tagged"]].assign(kind=y), None
    if name == "NaiveBayes":
        gappy = ["width", "mass", "colour"]
        return X.assign(**X[gappy].mask(rng.random((n_rows, 3)) < 0.1)), y
    return X[["length", "width"]], y


def with_few_labels(y, n_a_class):
    return np.where(pd.Series(y).groupby(y).cumcount() < n_a_class, y, None)


def take(X, y, rows):
    rows = np.asarray(rows)
    return getattr(X, "iloc", X)[rows], None if y is None else y[rows]


def streamed(model, X, y, chunks, weight=None):
    model = clone(model)
    for rows in chunks:
        model.partial_fit(*take(X, y, rows), sample_weight=None if weight is None else weight[rows])
    return model


def assert_same_fit(found, expected, rtol=1e-10, atol=1e-12):
    for name in ("classes_", "states_"):
        np.testing.assert_equal(getattr(found, name, None), getattr(expected, name, None))
    assert found.params_.keys() == expected.params_.keys()
    for site, value in expected.params_.items():
        np.testing.assert_allclose(found.params_[site], value, rtol=rtol, atol=atol, err_msg=site)
