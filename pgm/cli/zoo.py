"""The models, by the names that the command gives them. Nothing here imports JAX."""

from typing import Literal, NamedTuple


class Entry(NamedTuple):
    estimator: str
    kind: Literal["classifier", "regressor", "mixture", "sequence", "graph"]
    purpose: str


ZOO = {
    "naive-bayes": Entry("NaiveBayes", "classifier", "classes from numbers, labels and gaps"),
    "gaussian-nb": Entry("GaussianNB", "classifier", "classes from independent numbers"),
    "gaussian-discriminant": Entry("GaussianDiscriminant", "classifier", "classes from correlated numbers"),
    "logistic-regression": Entry("LogisticRegression", "classifier", "classes, with odds ratios"),
    "neural-network": Entry("MLPClassifier", "classifier", "classes with curved boundaries"),
    "deep-generative": Entry("DeepGenerativeClassifier", "classifier", "classes from few labels among many rows"),
    "decision-tree": Entry("DecisionTreeClassifier", "classifier", "classes, as readable rules"),
    "adaboost": Entry("AdaBoostClassifier", "classifier", "classes, by the votes of small trees"),
    "svm": Entry("SupportVectorClassifier", "classifier", "classes, by the widest margin"),
    "linear-regression": Entry("LinearRegression", "regressor", "a number, with slopes"),
    "poisson-regression": Entry("PoissonRegression", "regressor", "a count, with rate ratios"),
    "regression": Entry("Regression", "regressor", "any response from a formula, with group effects"),
    "regression-tree": Entry("DecisionTreeRegressor", "regressor", "a number, as readable rules"),
    "gaussian-mixture": Entry("GaussianMixture", "mixture", "clusters among rows of numbers"),
    "mixture": Entry("Mixture", "mixture", "latent classes among rows of numbers, counts and labels"),
    "hmm": Entry("HiddenMarkovModel", "sequence", "hidden states behind sequences"),
    "bayesian-network": Entry("BayesianNetwork", "graph", "a directed graph of labels and measurements"),
    "markov-random-field": Entry("MarkovRandomField", "graph", "an undirected graph of discrete columns"),
}


def bare(name: str) -> str:
    """A name without its letter case, dashes, underscores and spaces."""
    return "".join(filter(str.isalnum, name)).lower()


def entry_for(name: str) -> Entry | None:
    """By the command's name, or the class's."""
    return next((entry for own, entry in ZOO.items() if bare(name) in (bare(own), bare(entry.estimator))), None)
