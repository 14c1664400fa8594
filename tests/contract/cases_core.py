import jax
import numpyro
import numpyro.distributions as dist

import pgm

from .cases import Case, mixed_table, numeric_table

SHORT = pgm.MCMC(num_samples=20, num_chains=2)
FAMILIES = {"mass": "gamma", "visits": "poisson"}
BELIEFS = [
    pgm.Between("length", 8, 14, given="bee"),
    pgm.Proportions("colour", {"red": 0.2, "green": 0.3, "blue": 0.5}, given="cat"),
    pgm.Prevalence({"ant": 0.3, "bee": 0.3, "cat": 0.4}),
]


class Line(pgm.Model):
    noise: float = 1.0

    def program(self, X, y=None):
        coef = numpyro.sample("coef", dist.Normal(0, 1).expand([X.shape[1]]))
        numpyro.sample("y", dist.Normal(X @ coef, self.noise), obs=y)


class Probit(pgm.Model):
    def program(self, X, y=None):
        coef = numpyro.sample("coef", dist.Normal(0, 0.1).expand([X.shape[1]]))
        numpyro.sample("y", dist.Bernoulli(jax.scipy.special.ndtr(X @ coef / 10)), obs=y)


def two_classes(n_rows=60):
    X, y = numeric_table(n_rows)
    return X, y == "cat"


def numeric_response(n_rows=60):
    X, _ = numeric_table(n_rows)
    return X[["mass", "visits"]], X["length"]


def counts_table(n_rows=60):
    X, y = numeric_table(n_rows)
    return X.assign(a=X["length"].round(), b=X["mass"].round()), y


CASES = [
    Case("GaussianNB-mle", lambda: pgm.GaussianNB(method="mle", ddof=1), numeric_table),
    Case("NaiveBayes-map", lambda: pgm.NaiveBayes(families=FAMILIES, beliefs=BELIEFS), mixed_table),
    Case(
        "NaiveBayes-mcmc",
        lambda: pgm.NaiveBayes(families=FAMILIES, beliefs=BELIEFS, method=SHORT, random_state=0),
        mixed_table,
    ),
    Case(
        "NaiveBayes-counts",
        lambda: pgm.NaiveBayes(
            families={"mass": "lognormal", "a": "multinomial", "b": "multinomial"}, method=SHORT, random_state=0
        ),
        counts_table,
    ),
    Case(
        "LogisticRegression-map",
        lambda: pgm.LogisticRegression(missing="indicator", beliefs=[pgm.OddsRatio("length", 1, 3, given="cat")]),
        mixed_table,
    ),
    Case(
        "LogisticRegression-mcmc",
        lambda: pgm.LogisticRegression(method=pgm.MCMC(num_chains=2), random_state=0),
        two_classes,
    ),
    Case(
        "LogisticRegression-svi",
        lambda: pgm.LogisticRegression(
            method=pgm.SVI(num_samples=30), priors={"coef": dist.StudentT(4, 0, 1)}, random_state=0
        ),
        two_classes,
    ),
    Case(
        "CustomEstimator-map",
        lambda: pgm.CustomEstimator(Line(), random_state=0),
        numeric_response,
        lambda model, X: model.params_["coef"],
    ),
    Case(
        "CustomRegressor-map",
        lambda: pgm.CustomRegressor(Line(2.0), random_state=0),
        numeric_response,
        lambda model, X: model.predict(X),
    ),
    Case("CustomClassifier-map", lambda: pgm.CustomClassifier(Probit(), random_state=0), two_classes),
]
