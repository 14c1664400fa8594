import pgm

from .cases import Case, mixed_table, numeric_table

SHORT = pgm.MCMC(num_samples=20, num_chains=2)


def gappy_table(n_rows=60):
    X, y = mixed_table(n_rows)
    return X[["length", "mass"]], y


def unlabelled(*columns):
    return lambda n_rows=60: (mixed_table(n_rows)[0][list(columns)], None)


CASES = [
    Case("GaussianMixture-map", lambda: pgm.GaussianMixture(2, random_state=0), unlabelled("length", "mass")),
    Case(
        "GaussianMixture-spherical",
        lambda: pgm.GaussianMixture(2, covariance_type="spherical", method="mle", random_state=0),
        unlabelled("length", "mass"),
    ),
    Case(
        "Mixture-mixed",
        lambda: pgm.Mixture(2, families={"visits": "poisson"}, method=pgm.MAP(n_init=2), random_state=0),
        unlabelled("length", "visits", "colour", "tagged"),
    ),
    Case("GaussianDiscriminant-mcmc", lambda: pgm.GaussianDiscriminant(method=SHORT, random_state=0), numeric_table),
    Case("GaussianDiscriminant-tied", lambda: pgm.GaussianDiscriminant(covariance_type="tied"), gappy_table),
    Case(
        "HiddenMarkovModel-poisson",
        lambda: pgm.HiddenMarkovModel(2, emission="poisson", beliefs=[pgm.Duration(0, 3)], random_state=0),
        unlabelled("visits"),
    ),
    Case(
        "HiddenMarkovModel-regression",
        lambda: pgm.HiddenMarkovModel(
            2,
            families={},
            predictors=["tagged"],
            covariates="~ visits",
            lags=1,
            tied=["scale"],
            method=pgm.MAP(n_init=1),
            random_state=0,
        ),
        unlabelled("mass", "visits", "tagged"),
    ),
    Case(
        "HiddenMarkovModel-categorical",
        lambda: pgm.HiddenMarkovModel(2, emission="categorical", allowed_transitions=[[1, 1], [0, 1]], random_state=0),
        unlabelled("colour"),
    ),
]
