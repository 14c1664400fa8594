# ruff: noqa: F401
from .correlated import CorrelatedPopulation, mixture_quantile
from .emissions import CategoricalEmission, Emission, PoissonEmission
from .families.categorical import draw_dirichlet
from .families.multivariate import NormalInverseWishart, Scatter
from .gaussian_emissions import DiagonalGaussian, FullGaussian, SphericalGaussian
from .latent import LatentModel
from .latent_fit import LatentFit
from .markov import stationary_distribution
from .mixtures import Mixture, MixtureRows
from .sequences import HiddenMarkov, SequenceRows, Steps, best_path, by_draw, padded_length, simulate_steps
