# ruff: noqa: F401
from .boosting import AdaBoostClassifier
from .export import Axes
from .linear import LinearRegression
from .mlp import MLPClassifier
from .poisson_regression import PoissonRegression
from .supervised import Supervised
from .svm import SupportVectorClassifier
from .tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
