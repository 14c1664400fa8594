"""Fitted states that a plain ``fit`` on tidy data does not reach: streams saved halfway, ignored columns, and so on."""

import copy
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

import pgm
from pgm.core.constrained import ContrastNormal, MaskedDirichlet

from .cases import mixed_table
from .cases_graphical import EDGES

N_ROWS, SEEN = 90, 60
EXACT, ITERATED = 1e-8, 1e-4  # how closely the next batch must repeat a closed form, and an optimiser


class State(NamedTuple):
    """An estimator that has seen the first rows of its data, in two batches if it is a stream."""

    make: Callable  # () -> an unfitted, seeded estimator
    data: Callable  # () -> X, y
    tolerance: float | None = None  # a stream has one
    then: dict | None = None  # arguments that are set after the fit
    cuts: tuple[int, ...] = (0, 35, SEEN)
    keywords: Callable = lambda X: {}  # further arguments of fit and predict

    def rows(self, start, stop):
        X, y = self.data()
        return X[start:stop], None if y is None else y[start:stop]

    def fitted(self):
        model = self.make()
        with warnings.catch_warnings(action="ignore"):
            if self.tolerance is not None:
                for cut in zip(self.cuts, self.cuts[1:], strict=False):
                    self.add(model, *self.rows(*cut))
            elif self.cuts:
                X, y = self.rows(0, SEEN)
                model.fit(X, y, **self.keywords(X))
        return model.set_params(**self.then or {})

    def add(self, model, X, y):
        return model.partial_fit(X, y, **self.keywords(X))

    def answers(self, model):
        """What a user can ask of it, as flat arrays by name."""
        if not hasattr(model, "params_"):  # a stream that waits for more rows
            return {}
        X, _ = self.rows(0, 12)
        if isinstance(model, pgm.BayesianNetwork | pgm.MarkovRandomField):
            found = {"predict_proba": model.predict_proba(X, target="kind")}
        elif hasattr(model, "predict_proba"):
            found = {"predict_proba": model.predict_proba(X)}
        else:
            found = {"predict": model.predict(X, **self.keywords(X))}
        if hasattr(model, "score_samples"):
            found["score_samples"] = model.score_samples(X)
        if isinstance(model, pgm.NaiveBayes | pgm.GaussianNB | pgm.GaussianDiscriminant | pgm.GaussianMixture):
            found["impute"] = model.impute(X.mask(np.eye(*X.shape, dtype=bool))).select_dtypes("number")
        found |= {name: getattr(model, name) for name in ("class_count_", "means_") if hasattr(model, name)}
        return {name: np.ravel(np.asarray(value, float)) for name, value in found.items()}

    def answers_after_a_batch(self, model):
        with warnings.catch_warnings(action="ignore"):
            return self.answers(self.add(copy.copy(model), *self.rows(self.cuts[-1], N_ROWS)))


def table(*columns, labels="all", response=None):
    """Some columns of the mixed table, which gains counts, constants, and columns that change only late."""

    def data():
        (X, y), i = mixed_table(N_ROWS), np.arange(N_ROWS)
        X = X.assign(
            height=mixed_table(N_ROWS, gaps=False)[0]["length"],
            a=(3 * X["mass"]).round(),
            b=1.0 + i % 4 + i % 3,
            c=np.where(i % 7 == 2, np.nan, i % 5),
            never=0.0,
            seven=7.0,
            empty=np.nan,
            yes=True,
            same="one",
            late=np.where(i % 8 == 1, np.nan, np.where(i < SEEN, 2.0, 2 + np.sin(i * i))),
            shade=np.where((i >= SEEN) & (i % 4 == 0), "amber", X["colour"]),
            kind=y,
            size=np.exp(np.cos(i * i * 0.9)),
        )
        y = {"all": y, "some": np.where(i % 5 == 3, None, y), "two": y == "cat", "none": None}[labels]
        return X[list(columns)], y if response is None else X[response]

    return data


def wide_table():
    """Too many coefficients for a stream to keep their Hessian."""
    i = np.arange(N_ROWS)
    return np.sin(np.outer(i * i + 1, np.arange(1, 102))), i % 11


def unlabelled(*columns):
    return table(*columns, labels="none")


class Shifted(dist.Normal):
    """A user's own distribution."""

    def __init__(self, loc=0.0, scale=1.0):
        super().__init__(loc, scale)


class Pooled(pgm.Model):
    """A user's own model, with a prior that depends on another site."""

    width: int = 1

    def program(self, X, y=None):
        spread = numpyro.sample("spread", dist.LogNormal(0, 0.1))
        coef = numpyro.sample("coef", dist.Normal(0, spread).expand([self.width]))
        numpyro.sample("y", dist.Normal(X @ coef, 1), obs=y)


def bayes(*columns, **arguments):
    families = {"mass": "gamma", "size": "lognormal", "visits": "poisson"} | dict.fromkeys("abc", "multinomial")
    families |= {"never": "multinomial", "seven": "poisson"}
    return lambda: pgm.NaiveBayes(families={name: families[name] for name in columns if name in families}, **arguments)


def mixture(kind, **arguments):
    return lambda: pgm.GaussianMixture(2, covariance_type=kind, random_state=0, **arguments)


def markov(**arguments):
    return lambda: pgm.HiddenMarkovModel(2, **{"method": pgm.MAP(n_init=1), "random_state": 0} | arguments)


def with_the_priors_of(make, data):
    return lambda: make().set_params(priors=State(make, data).fitted().priors_)


def priors_on_borrowed_supports():
    """A user can take these from ``priors_``."""
    supports = ContrastNormal(np.zeros((3, 1)), np.ones((3, 1))).support, MaskedDirichlet(np.array([1.0, 0, 1])).support
    contrasts, odds = map(dist.biject_to, supports)
    return {
        "a": dist.ImproperUniform(supports[0], (), (3, 1)),
        "b": dist.ImproperUniform(supports[1], (), (3,)),
        "c": dist.TransformedDistribution(dist.Normal().expand(contrasts.inverse_shape((3, 1))), contrasts),
        "d": dist.TransformedDistribution(dist.Normal().expand(odds.inverse_shape((3,))), odds),
    }


def logistic(**arguments):
    return lambda: pgm.LogisticRegression(missing="indicator", random_state=0, **arguments)


EVERY = ("length", "mass", "size", "visits", "colour", "tagged", "a", "b")
CONSTANT = ("length", "empty", "late", "visits", "seven", "yes", "same", "a", "b", "never")
NODES, SHORT = unlabelled("kind", "colour", "tagged"), pgm.MCMC(num_samples=10, num_chains=2)
PAIR, FEATURES = unlabelled("length", "mass"), table("length", "colour")
FLAT = dist.ImproperUniform(constraints.real, (), ())
STATED = {"kind": {"ant": 0.2, "bee": 0.3, "cat": 0.5}, "tagged": {True: 0.4, False: 0.6}}

STATES = {
    "bayes-every-family": State(bayes(*EVERY), table(*EVERY, "shade"), EXACT),
    "bayes-forgetting": State(bayes("visits", forgetting=0.02), table("length", "visits", "colour"), EXACT),
    "bayes-unlabelled": State(bayes("visits"), table("length", "visits", "colour", labels="some"), ITERATED),
    "bayes-multinomial-gaps": State(bayes(*"abc", random_state=0), table(*"abc"), ITERATED),
    "bayes-ignored": State(bayes(*CONSTANT, method="mle"), table(*CONSTANT), EXACT),
    "bayes-ddof": State(lambda: pgm.GaussianNB(method="mle", ddof=1), table("length", "seven", "mass"), EXACT),
    "bayes-waiting": State(bayes(*EVERY, method="mle"), table(*EVERY), EXACT, cuts=(0, 2, 4)),
    "bayes-gibbs": State(bayes(method=SHORT, random_state=0), table("length", "colour", labels="some")),
    "bayes-priors": State(
        lambda: pgm.GaussianNB(priors={"mean": Shifted(10, 3)}, fixed={"scale": 2.0}, random_state=0), table("length")
    ),
    "bayes-own-priors": State(with_the_priors_of(bayes(*EVERY), table(*EVERY)), table(*EVERY), EXACT),
    "bayes-changed": State(bayes("mass"), table("length", "mass"), then={"families": "lognormal", "method": "mcmc"}),
    "discriminant-gaps": State(pgm.GaussianDiscriminant, table("length", "mass", labels="some"), ITERATED),
    "discriminant-open-gaps": State(pgm.GaussianDiscriminant, table("length", "late", "mass"), ITERATED),
    "discriminant-tied": State(
        lambda: pgm.GaussianDiscriminant(covariance_type="tied", forgetting=0.01),
        table("seven", "height", "mass"),
        EXACT,
    ),
    "discriminant-waiting": State(
        lambda: pgm.GaussianDiscriminant(method="mle"), table("height", "mass"), EXACT, cuts=(0, 4)
    ),
    "discriminant-changed": State(pgm.GaussianDiscriminant, table("height", "mass"), then={"covariance_type": "tied"}),
    "mixture-diag": State(mixture("diag"), PAIR, ITERATED),
    "mixture-full": State(mixture("full"), unlabelled("height", "seven", "mass"), ITERATED),
    "mixture-tied": State(mixture("tied", method="mle"), unlabelled("height", "mass"), ITERATED),
    "mixture-spherical": State(mixture("spherical"), unlabelled("height", "late", "mass"), ITERATED),
    "mixture-gibbs": State(mixture("diag", method=SHORT, fixed={"weights": [0.4, 0.6]}), PAIR),
    "mixture-changed": State(mixture("diag"), PAIR, then={"n_components": 3, "covariance_type": "full"}),
    "markov-stationary": State(markov(emission="poisson", stationary=True), unlabelled("visits", "a")),
    "markov-full": State(markov(covariance_type="full"), unlabelled("seven", "length", "mass")),
    "markov-gibbs": State(markov(method=SHORT), unlabelled("height", "mass")),
    "markov-changed": State(
        markov(allowed_transitions=[[1, 1], [0, 1]]),
        unlabelled("mass"),
        then={"n_states": 3, "emission": "poisson", "allowed_transitions": None, "stationary": True},
    ),
    "network-gaps": State(lambda: pgm.BayesianNetwork([("colour", "kind"), ("kind", "tagged")]), NODES, ITERATED),
    "network-forgetting": State(
        lambda: pgm.BayesianNetwork([("kind", "shade")], forgetting=0.02), unlabelled("kind", "shade"), EXACT
    ),
    "network-waiting": State(lambda: pgm.BayesianNetwork([("kind", "c")]), unlabelled("kind", "c"), EXACT, cuts=(2, 3)),
    "network-gibbs": State(lambda: pgm.BayesianNetwork([("colour", "kind")], method=SHORT, random_state=0), NODES),
    "network-stated": State(lambda: pgm.BayesianNetwork([], tables=STATED), unlabelled("kind", "tagged"), cuts=()),
    "network-changed": State(lambda: pgm.BayesianNetwork(EDGES), NODES, then={"edges": [("tagged", "kind")]}),
    "field-changed": State(lambda: pgm.MarkovRandomField(EDGES, random_state=0), NODES, then={"edges": EDGES[:1]}),
    "logistic-binary": State(logistic(), table("length", "late", "colour", labels="two"), ITERATED),
    "logistic-softmax": State(logistic(), FEATURES, ITERATED),
    "logistic-mle": State(logistic(method="mle"), table("height", "seven", "mass"), ITERATED),
    "logistic-wide": State(pgm.LogisticRegression, wide_table, ITERATED),
    "logistic-flat": State(logistic(priors={"coef": FLAT}), table("height", "mass")),
    "logistic-laplace": State(logistic(priors={"coef": dist.Laplace(0, 1)}), table("height")),
    "logistic-own-priors": State(with_the_priors_of(logistic(), FEATURES), FEATURES, ITERATED),
    "logistic-changed": State(logistic(), FEATURES, then={"fit_intercept": False, "method": "mcmc"}),
    "logistic-supports": State(logistic(), table("height"), then={"priors": priors_on_borrowed_supports()}),
    "linear": State(
        lambda: pgm.LinearRegression(missing="indicator"), table("length", "late", "colour", response="mass"), EXACT
    ),
    "linear-no-intercept": State(
        lambda: pgm.LinearRegression(fit_intercept=False, method="mle"), table("height", response="mass"), EXACT
    ),
    "poisson-exposure": State(
        pgm.PoissonRegression,
        table("height", "mass", response="visits"),
        ITERATED,
        keywords=lambda X: {"exposure": 1.0 + X.index.to_numpy() % 2},
    ),
    "perceptron": State(
        lambda: pgm.MLPClassifier((3, 2), activation="tanh", missing="indicator", random_state=0),
        table("length", "seven", "mass"),
        ITERATED,
    ),
    "perceptron-changed": State(
        lambda: pgm.MLPClassifier(3, method=pgm.MAP(max_iter=20, n_init=1), random_state=0),
        table("height", "mass"),
        then={"hidden_layer_sizes": (2, 2), "activation": "tanh"},
    ),
    "custom-changed": State(
        lambda: pgm.CustomRegressor(Pooled(2), random_state=0),
        table("height", "size", response="mass"),
        then={"model": Pooled(5)},
    ),
}
