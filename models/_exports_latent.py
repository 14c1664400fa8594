# ruff: noqa: F401
from .discriminant import GaussianDiscriminant
from .hmm import HiddenMarkovModel
from .latent import LatentEstimator
from .mixture import GaussianMixture
