import numpyro.distributions as dist

import pgm

from .cases import Case, mixed_table, numeric_table


def predict(model, X):
    return model.predict(X)


def response(column):
    def data(n_rows=60):
        X, _ = mixed_table(n_rows)
        return X.drop(columns=column), X[column]

    return data


def in_sites(n_rows=60):
    X, y = response("mass")(n_rows)
    return X.assign(site=X.index % 6), y


CASES = [
    Case(
        "DecisionTreeClassifier", lambda: pgm.DecisionTreeClassifier(max_depth=3, class_weight={"bee": 2}), mixed_table
    ),
    Case("DecisionTreeRegressor", lambda: pgm.DecisionTreeRegressor(ccp_alpha=0.005), response("mass"), predict),
    Case(
        "AdaBoostClassifier",
        lambda: pgm.AdaBoostClassifier(pgm.DecisionTreeClassifier(max_depth=2), n_estimators=3),
        mixed_table,
    ),
    Case(
        "SupportVectorClassifier",
        lambda: pgm.SupportVectorClassifier(missing="indicator"),
        mixed_table,
        lambda model, X: model.decision_function(X),
    ),
    Case("MLPClassifier-map", lambda: pgm.MLPClassifier(4, random_state=0), numeric_table),
    Case(
        "LinearRegression-mcmc",
        lambda: pgm.LinearRegression(
            missing="indicator", beliefs=[pgm.Slope("length", -1, 1)], method=pgm.MCMC(20, 0, 2), random_state=0
        ),
        response("mass"),
        predict,
    ),
    Case(
        "PoissonRegression-map",
        lambda: pgm.PoissonRegression(missing="indicator", beliefs=[pgm.RateRatio("colour", 0.5, 2, level="red")]),
        response("visits"),
        predict,
    ),
    Case(
        "Regression-map",
        lambda: pgm.Regression(
            "~ ns(length, 2) + tagged * visits + (visits | site)",
            auxiliary={"sigma": "~ colour"},
            missing="indicator",
            priors={"tagged": dist.StudentT(4, 0, 1)},
        ),
        in_sites,
        predict,
    ),
]
