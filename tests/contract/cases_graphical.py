import pgm

from .cases import Case, mixed_table

EDGES = [("kind", "colour"), ("kind", "tagged")]


def discrete_table(n_rows=60, gaps=True):
    X, y = mixed_table(n_rows, gaps)
    return X[["colour", "tagged"]].assign(kind=y), None


def answer(model, X):
    return model.predict_proba(X, target="kind")


CASES = [
    Case(
        "BayesianNetwork-map",
        lambda: pgm.BayesianNetwork(
            [*EDGES, ("colour", "tagged")],
            tables={"kind": {"ant": 0.3, "bee": 0.3, "cat": 0.4}},
            beliefs=[pgm.Proportions("tagged", {True: 0.4, False: 0.6}, given={"kind": "bee"})],
        ),
        discrete_table,
        answer,
    ),
    Case(
        "BayesianNetwork-mcmc",
        lambda: pgm.BayesianNetwork(EDGES, method=pgm.MCMC(num_samples=20, num_chains=2), random_state=0),
        discrete_table,
        answer,
    ),
    Case("MarkovRandomField-map", lambda: pgm.MarkovRandomField(EDGES, random_state=0), discrete_table, answer),
]
