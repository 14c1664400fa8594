"""Further models that have a fixture, for the parts of the format that the contract's cases do not use."""

import copy

import numpyro.distributions as dist
import pandas as pd

import pgm

from .cases import Case, mixed_table, numeric_table
from .cases_latent import unlabelled
from .suite import CASES


def after_another_batch(data, answer=lambda model, X: model.predict_proba(X)):
    return lambda model, X: answer(copy.copy(model).partial_fit(*data(90)), X)


def never_tagged(n_rows=60):
    X, y = mixed_table(n_rows)
    return X[["tagged"]] & (y != "ant")[:, None], y


def with_a_zero():
    belief = pgm.Proportions("tagged", {True: 0, False: 1}, given="ant")
    return pgm.NaiveBayes(beliefs=[belief]).fit(*never_tagged()).priors_


def pixels(n_rows=60):
    X, _ = numeric_table(n_rows)
    return pd.DataFrame((X.median() < X).to_numpy(int)), None


def numeric_response(n_rows=60):
    X, _ = mixed_table(n_rows)
    return X[["length", "colour"]], X["mass"]


def measured_nodes(n_rows=60):
    return mixed_table(n_rows)[0][["length", "mass", "colour", "tagged"]], None


NARROW = [pgm.Between("length", 8, 14, strength=5)]
HEAVY = pgm.Family(dist.StudentT, df=4, loc=dist.Normal(10, 5), scale=dist.HalfNormal(5))
FURTHER = [
    Case(
        "NaiveBayes-families",
        lambda: pgm.NaiveBayes(families={"length": HEAVY, "visits": "negative_binomial"}, random_state=0),
        mixed_table,
    ),
    Case("HiddenMarkovModel-gaussian", lambda: pgm.HiddenMarkovModel(2, method=pgm.MLE(n_init=1)), unlabelled("mass")),
    Case("NaiveBayes-zero", lambda: pgm.NaiveBayes(priors=with_a_zero(), method=pgm.MAP()), never_tagged),
    Case("GaussianDiscriminant-belief", lambda: pgm.GaussianDiscriminant(beliefs=NARROW), numeric_table),
    Case("LogisticRegression-prior", lambda: pgm.LogisticRegression(priors={"coef": dist.Normal()}), numeric_table),
    Case(
        "MarkovRandomField-grid",
        lambda: pgm.MarkovRandomField.grid((1, 3), 0.5),
        pixels,
        lambda model, X: model.predict_proba(X, target=1),
    ),
    Case(
        "BayesianNetwork-hybrid",
        lambda: pgm.BayesianNetwork([("colour", "length"), ("length", "mass"), ("mass", "tagged")], random_state=0),
        measured_nodes,
        after_another_batch(measured_nodes, lambda model, X: model.predict(X, "length")),
    ),
    Case(
        "GaussianNB-waiting",
        lambda: pgm.GaussianNB(method="mle"),
        numeric_table,
        after_another_batch(numeric_table),
        lambda model, X, y: model.partial_fit(X[:3], y[:3]),
    ),
    Case("GaussianDiscriminant-stream", pgm.GaussianDiscriminant, numeric_table, after_another_batch(numeric_table)),
    Case(
        "LinearRegression-stream",
        lambda: pgm.LinearRegression(missing="indicator", method="mle"),
        numeric_response,
        after_another_batch(numeric_response, lambda model, X: model.predict(X)),
    ),
]
SAVED_CASES = CASES | {case.name: case for case in FURTHER}
