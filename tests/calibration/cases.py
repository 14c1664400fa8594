"""Every sampler under every family of priors. The data sets are small, so that one wrong count shows."""

import functools

import numpy as np
import numpyro.distributions as dist

import pgm

from . import columns
from .columns import Correlated, CountVector, Levels, SideBySide
from .measurements import CHAIN, HYBRID, Measurements
from .multilevel import GroupedBinary, GroupedCounts, GroupedNormal, GroupedRatings
from .processes import Classes, Graph, Mixture, Sequences, field_weight, grid_weight, network_weight
from .regressions import Counts, Linear, Logistic
from .study import Case

# Where chains share their arithmetic, many short ones are cheapest; where each pays for its own warm-up, one is.
gibbs = functools.partial(Case, solver="gibbs", replicates=150, num_chains=10, thin=15, num_warmup=50)
network_gibbs = functools.partial(Case, solver="gibbs", replicates=300, num_chains=1, thin=4, num_warmup=100)
hmc = functools.partial(Case, solver="hmc", replicates=300, thin=5)
nuts = functools.partial(Case, solver="nuts", replicates=100, num_chains=1, thin=2, num_warmup=100)


def one_family(family, emitted, belief, n_partial=1):
    """The belief is about class 0, so that class 1 has the default prior."""
    process = Classes(emitted, 7, n_known=7, n_blank=1, n_partial=n_partial * (len(emitted.names) > 1))
    estimator = pgm.NaiveBayes(families=family, beliefs=[belief, pgm.Prevalence({0: 0.4, 1: 0.6}, strength=5)])
    return Case("default prior and a belief; gaps", estimator, process)


def between(column, low, high, given=0):
    return pgm.Between(column, low, high, given=given, strength=3)


def proportions(column, shares, given=0):
    return pgm.Proportions(column, shares, given=given, strength=4)


TWO_GAUSSIANS = Classes(columns.gaussian("ab"), 7, n_known=7, n_partial=1)
EVERY_FAMILY = SideBySide(
    columns.gaussian("a"),
    columns.lognormal("b"),
    columns.gamma("c"),
    CountVector("de"),
    columns.bernoulli("f"),
    Levels("g"),
    columns.poisson("h"),
)
FAMILIES = {"b": "lognormal", "c": "gamma", "d": "multinomial", "e": "multinomial", "f": "bernoulli", "h": "poisson"}

NAIVE_BAYES = {
    "nb-gaussian": one_family("gaussian", columns.gaussian("ab"), between("a", 5, 9)),
    "nb-lognormal": one_family("lognormal", columns.lognormal("ab"), between("a", 5, 9)),
    "nb-gamma": one_family("gamma", columns.gamma("ab"), between("a", 2, 12)),
    "nb-poisson": one_family("poisson", columns.poisson("ab"), between("a", 0, 6)),
    "nb-bernoulli": one_family("bernoulli", columns.bernoulli("ab"), proportions("a", {0: 0.2, 1: 0.8})),
    "nb-categorical": one_family("categorical", Levels("a"), proportions("a", {"low": 0.3, "middle": 0.7, "high": 0})),
    "nb-multinomial": one_family(
        "multinomial", CountVector("abc"), proportions("a", {"a": 0.2, "b": 0.3, "c": 0.5}), n_partial=0
    ),
    "nb-known-scale": Case(
        "normal prior on the means; gaps",
        pgm.GaussianNB(priors={"mean": dist.Normal(3, 2)}, fixed={"scale": [[1, 2], [3, 4]]}),
        TWO_GAUSSIANS,
    ),
    "nb-known-mean": Case("gaps", pgm.GaussianNB(fixed={"mean": [[1, 2], [3, 4]]}), TWO_GAUSSIANS),
    "nb-unlabelled": gibbs(
        "seven families; unlabelled rows; gaps",
        pgm.NaiveBayes(families=FAMILIES),
        Classes(EVERY_FAMILY, 10, n_known=5, n_blank=1, n_partial=2),
    ),
}

LABELLED = Classes(Correlated("abc"), 4, n_known=4)
PARTLY_LABELLED = Classes(Correlated("abc"), 10, n_known=7, n_blank=1, n_partial=2)

DISCRIMINANT = {
    "discriminant-full": Case(
        "default prior and beliefs",
        pgm.GaussianDiscriminant(beliefs=[between(column, 5, 9) for column in "abc"]),
        LABELLED,
    ),
    "discriminant-tied": Case("default prior", pgm.GaussianDiscriminant(covariance_type="tied"), LABELLED),
    "discriminant-full-gaps": gibbs("unlabelled rows; gaps", pgm.GaussianDiscriminant(), PARTLY_LABELLED),
    "discriminant-tied-gaps": gibbs(
        "unlabelled rows; gaps", pgm.GaussianDiscriminant(covariance_type="tied"), PARTLY_LABELLED
    ),
}


def mixture(about, covariance_type, emitted, size=2, n_partial=2, **arguments):
    shared = ("covariance",) * (covariance_type == "tied")
    process = Mixture(emitted, 10, size, n_partial=n_partial, sort_by="mean", shared=shared)
    return gibbs(about, pgm.GaussianMixture(size, covariance_type=covariance_type, **arguments), process)


MIXTURE = {
    "mixture-full": mixture("gaps", "full", Correlated("ab")),
    "mixture-tied": mixture("complete rows", "tied", Correlated("ab"), n_partial=0),
    "mixture-diag": mixture("gaps", "diag", columns.gaussian("ab")),
    "mixture-spherical": mixture("gaps", "spherical", columns.spherical("ab")),
    "mixture-overlapping": mixture(
        "three components; normal prior on the means",
        "diag",
        columns.gaussian("a"),
        size=3,
        n_partial=0,
        priors={"mean": dist.Normal(10, 1)},
    ),
    "mixture-classes": gibbs(
        "latent classes of three items; gaps",
        pgm.Mixture(2, families={"a": "bernoulli", "c": "bernoulli"}),
        Mixture(SideBySide(columns.bernoulli("ac"), Levels("b")), 10, n_partial=2, sort_by="bernoulli_probs"),
    ),
    "mixture-regressions": gibbs(
        "one predictor", pgm.Mixture(2, predictors="x"), Mixture(columns.OnPredictor("yx"), 10, sort_by="intercept")
    ),
}

RATES = columns.poisson("a", "rate")

HMM = {
    "hmm-diag": gibbs(
        "three sequences; gaps",
        pgm.HiddenMarkovModel(),
        Sequences(columns.gaussian("ab"), 14, n_blank=1, n_partial=2, sort_by="mean", n_sequences=3),
    ),
    "hmm-full": gibbs(
        "one sequence; gaps",
        pgm.HiddenMarkovModel(covariance_type="full"),
        Sequences(Correlated("ab"), 12, n_blank=1, n_partial=2, sort_by="mean"),
    ),
    "hmm-poisson": gibbs(
        "`Duration`; some states known; gaps",
        pgm.HiddenMarkovModel(emission="poisson", beliefs=[pgm.Duration(0, 3, strength=3)]),
        Sequences(RATES, 14, n_known=4, n_blank=1, n_sequences=2),
    ),
    "hmm-categorical": gibbs(
        "two sequences; gaps",
        pgm.HiddenMarkovModel(emission="categorical"),
        Sequences(Levels("a", "probs"), 14, n_blank=1, sort_by="probs", n_sequences=2),
    ),
    "hmm-stationary": gibbs(
        "Poisson; six short sequences",
        pgm.HiddenMarkovModel(emission="poisson", stationary=True),
        Sequences(RATES, 15, sort_by="rate", n_sequences=6, stationary=True),
    ),
    "hmm-lag": gibbs(
        "a switching autoregression",
        pgm.HiddenMarkovModel(lags=1, priors={"coef": dist.Normal(0.3, 0.4)}),
        Sequences(columns.OnLastValue("a"), 12, sort_by="intercept"),
    ),
    "hmm-left-to-right": gibbs(
        "Poisson; three states; structural zeros",
        pgm.HiddenMarkovModel(3, emission="poisson", allowed_transitions=np.eye(3) + np.eye(3, k=1)),
        Sequences(RATES, 12, 3, n_sequences=3),
    ),
}


NODES = {"a": 2, "b": 3, "c": 2}
TRIANGLE = [("a", "b"), ("a", "c"), ("b", "c")]
FORK = TRIANGLE[:2]
CAUSE = {"b": [[0.6, 0.4, 0], [0.2, 0.3, 0.5]]}
GAPS = {"a": [0, 1], "b": [1, 2], "c": [3]}

GRAPHS = {
    "network-exact": Case(
        "default prior and `tables`; a structural zero; gaps in a leaf",
        pgm.BayesianNetwork(TRIANGLE, states=NODES, tables=CAUSE, strength=4),
        Graph(NODES, network_weight(TRIANGLE), 6, {"c": [0]}),
    ),
    "network-gaps": network_gibbs(
        "default prior; gaps in every node",
        pgm.BayesianNetwork(TRIANGLE, states=NODES),
        Graph(NODES, network_weight(TRIANGLE), 6, GAPS),
    ),
    "network-hidden": network_gibbs(
        "a hidden node; `tables`; a structural zero",
        pgm.BayesianNetwork(FORK, states=NODES, tables=CAUSE, strength=4),
        Graph(NODES, network_weight(FORK), 8, {"a": slice(None)}),
    ),
    "network-gaussian": Case(
        "Gaussian nodes; a `Slope`",
        pgm.BayesianNetwork(CHAIN, families="gaussian", beliefs=[pgm.Slope("a", 0, 1, given="b")]),
        Measurements(6, is_hybrid=False, has_gaps=False),
    ),
    "network-gaussian-gaps": nuts(
        "Gaussian nodes; gaps", pgm.BayesianNetwork(CHAIN, families="gaussian"), Measurements(10, is_hybrid=False)
    ),
    "network-hybrid-gaps": nuts(
        "a table, a switched regression and a logit; gaps",
        pgm.BayesianNetwork(HYBRID, families="gaussian", states={"s": 2, "d": 2}),
        Measurements(12, is_hybrid=True),
    ),
    "field-loop": nuts(
        "gaps", pgm.MarkovRandomField(TRIANGLE, states=NODES), Graph(NODES, field_weight(TRIANGLE), 8, GAPS)
    ),
    "field-grid": nuts(
        "2 x 2 pixels",
        pgm.MarkovRandomField.grid((2, 2), 0.3),
        Graph(dict.fromkeys(range(4), 2), grid_weight([(0, 1), (2, 3), (0, 2), (1, 3)]), 6),
    ),
}

REGRESSIONS = {
    "logistic-binary": hmc(
        "default prior and `OddsRatio`",
        pgm.LogisticRegression(beliefs=[pgm.OddsRatio("ward", 1, 4, level="b")]),
        Logistic(10, 2),
    ),
    "logistic-multiclass": hmc(
        "default prior and `OddsRatio`",
        pgm.LogisticRegression(beliefs=[pgm.OddsRatio("dose", 0.8, 1.5, given=2)]),
        Logistic(10, 3),
    ),
    "logistic-zero-sum": hmc(
        "normal priors, conditioned on a zero sum",
        pgm.LogisticRegression(
            priors={"coef": dist.Normal(0, np.outer([1, 2, 3], [0.02, 1, 1])), "intercept": dist.Normal(np.arange(3.0))}
        ),
        Logistic(10, 3),
    ),
    "linear": Case(
        "default prior and `Slope`", pgm.LinearRegression(beliefs=[pgm.Slope("dose", 1, 3, per=10)]), Linear(7)
    ),
    "linear-wide": Case(
        "fewer rows than coefficients; lognormal prior on `sigma`",
        pgm.LinearRegression(priors={"sigma": dist.LogNormal(0.5, 0.7), "intercept": dist.Normal(3, 10)}),
        Linear(3),
    ),
    "poisson": hmc(
        "default prior and `RateRatio`; exposure",
        pgm.PoissonRegression(beliefs=[pgm.RateRatio("dose", 0.5, 3, per=5), pgm.RateRatio("ward", 0.3, 2, level="b")]),
        Counts(8),
    ),
}


def multilevel(family, process, formula="y ~ x + (1 | g)", **priors):
    """Few groups and many. With few, the spread is hardly identified, which is where a sampler meets a funnel."""
    return {
        f"multilevel-{family}-{name}": hmc(
            f"{n_rows} rows in {n_groups} groups" + "; correlated slopes" * ("(x" in formula),
            pgm.Regression(formula, family=family, priors=priors),
            process(n_rows, n_groups, 1 + ("(x" in formula)),
            replicates=100,
        )
        for name, n_rows, n_groups in (("few", 12, 3), ("many", 60, 25))
    }


MULTILEVEL = (
    multilevel("gaussian", GroupedNormal, "y ~ x + (x | g)", sd_g=dist.Exponential(1))
    | multilevel("bernoulli", GroupedBinary)
    | multilevel("poisson", GroupedCounts, coef=dist.Normal(0, 0.5), intercept=dist.Normal(1, 1))
    | multilevel("ordinal", GroupedRatings)
)

CASES = NAIVE_BAYES | DISCRIMINANT | MIXTURE | HMM | GRAPHS | REGRESSIONS | MULTILEVEL
