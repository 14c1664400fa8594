"""Probabilistic models as NumPyro programs behind scikit-learn estimators."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# In a checkout, `models` and `inference` stand beside this folder; a wheel puts them inside it.
if not os.path.isdir(os.path.join(__path__[0], "models")):
    __path__.append(os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from pgm.core.beliefs import Between, Duration, OddsRatio, Prevalence, Proportions, RateRatio, Slope
    from pgm.core.errors import ConvergenceWarning, InputError, InputWarning
    from pgm.core.family import Family
    from pgm.core.settings import MAP, MCMC, MLE, SVI
    from pgm.inference import Model
    from pgm.io.tables import read_table
    from pgm.models import (
        AdaBoostClassifier,
        BayesianNetwork,
        CustomClassifier,
        CustomEstimator,
        CustomRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        DeepGenerativeClassifier,
        GaussianDiscriminant,
        GaussianMixture,
        GaussianNB,
        HiddenMarkovModel,
        LinearRegression,
        LogisticRegression,
        MarkovRandomField,
        Mixture,
        MLPClassifier,
        NaiveBayes,
        PoissonRegression,
        RandomFeatures,
        Regression,
        SupportVectorClassifier,
        edge_confidence,
        learn_structure,
        load,
    )
    from pgm.workflow import (
        bias_variance,
        compare,
        double_descent,
        learning_curves,
        plot_bias_variance,
        plot_double_descent,
        plot_learning_curves,
        report,
        select,
        sensitivity,
    )

__all__ = [
    "MAP",
    "MCMC",
    "MLE",
    "SVI",
    "AdaBoostClassifier",
    "BayesianNetwork",
    "Between",
    "ConvergenceWarning",
    "CustomClassifier",
    "CustomEstimator",
    "CustomRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "DeepGenerativeClassifier",
    "Duration",
    "Family",
    "GaussianDiscriminant",
    "GaussianMixture",
    "GaussianNB",
    "HiddenMarkovModel",
    "InputError",
    "InputWarning",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MarkovRandomField",
    "Mixture",
    "Model",
    "NaiveBayes",
    "OddsRatio",
    "PoissonRegression",
    "Prevalence",
    "Proportions",
    "RandomFeatures",
    "RateRatio",
    "Regression",
    "Slope",
    "SupportVectorClassifier",
    "bias_variance",
    "compare",
    "double_descent",
    "edge_confidence",
    "learn_structure",
    "learning_curves",
    "load",
    "plot_bias_variance",
    "plot_double_descent",
    "plot_learning_curves",
    "read_table",
    "report",
    "select",
    "sensitivity",
]

_HOMES = ("core.errors", "core.beliefs", "core.settings", "core.family", "models", "inference", "workflow")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command can answer ``--help`` without JAX."""
    if name in __all__:
        for home in ("io.tables",) if name == "read_table" else _HOMES:
            if hasattr(module := importlib.import_module(f"pgm.{home}"), name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'pgm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__"})
