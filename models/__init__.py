"""The models and their estimators. Import them from ``pgm``."""

from .base import Estimator, load
from .bayesian_network import BayesianNetwork
from .boosting import AdaBoostClassifier
from .classifier import Classifier
from .custom import CustomClassifier, CustomEstimator, CustomRegressor
from .discriminant import GaussianDiscriminant
from .export import Axes, thinned
from .generative import GenerativeClassifier
from .graphical import GraphicalModel
from .hmm import HiddenMarkovModel
from .latent import LatentEstimator
from .learned_structure import learn_structure
from .linear import LinearRegression
from .logistic import LogisticRegression
from .markov_field import MarkovRandomField
from .mixture import GaussianMixture
from .mlp import MLPClassifier
from .naive_bayes import GaussianNB, NaiveBayes
from .poisson_regression import PoissonRegression
from .problem import Fit
from .program import ProgramEstimator
from .refits import fit_together
from .summary import labelled_cells, summarize
from .supervised import Supervised
from .svm import SupportVectorClassifier
from .tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
