"""The models and their estimators. Import them from ``pgm``."""
# ruff: noqa: I001

from .base import Estimator, load
from .classifier import Classifier
from .custom import CustomClassifier, CustomEstimator, CustomRegressor
from .export import thinned
from .generative import GenerativeClassifier
from .logistic import LogisticRegression
from .naive_bayes import GaussianNB, NaiveBayes
from .program import Fit, ProgramEstimator, fingerprint
from .summary import labelled_cells, summarize
from ._exports_latent import *  # noqa: F403
from ._exports_graphical import *  # noqa: F403
from ._exports_discriminative import *  # noqa: F403
