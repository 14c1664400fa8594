"""The models and their estimators. Import them from ``pgm``."""

from .bayesian_network import BayesianNetwork
from .boosting import AdaBoostClassifier
from .custom import CustomClassifier, CustomEstimator, CustomRegressor
from .deep import DeepGenerativeClassifier
from .discriminant import GaussianDiscriminant
from .generative.estimator import Generative, GenerativeClassifier
from .generative.grouped import Grouped
from .generative.latent_tables import LatentTables
from .graphs.estimator import GraphicalModel
from .hmm import HiddenMarkovModel
from .hybrid_network import HybridModel
from .linear import LinearRegression
from .logistic import LogisticRegression
from .markov_field import MarkovRandomField
from .mixture import GaussianMixture, Mixture
from .mlp import MLPClassifier
from .naive_bayes import BaseNaiveBayes, GaussianNB, NaiveBayes
from .poisson_regression import PoissonRegression
from .random_features import RandomFeatures
from .regression import Regression
from .saving.estimators import load
from .shared.classifier import Classifier, Memberships
from .shared.criteria import criterion
from .shared.definition import Axes
from .shared.estimator import Estimator, needs_target
from .shared.export import repeated_rows, thinned, weights_doubt
from .shared.fitted import Fit
from .shared.program import ProgramEstimator
from .shared.summary import labelled_cells, summarize
from .shared.supervised import Supervised
from .structure import edge_confidence, learn_structure
from .svm import SupportVectorClassifier
from .tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
