# ruff: noqa: F401
from .bayesian_network import BayesianNetwork
from .graphical import GraphicalModel
from .learned_structure import learn_structure
from .markov_field import MarkovRandomField
