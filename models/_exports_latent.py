# ruff: noqa: F401
from .discriminant import GaussianDiscriminant
from .hmm import HiddenMarkovModel
from .mixture import GaussianMixture
