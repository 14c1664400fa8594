"""Algorithms on arrays. Private to pgm, apart from ``Model``."""
# ruff: noqa: I001

from .blocks import block_rows, bucket, in_threads, map_rows, pad, pad_data, stream, take
from .chains import Chain, random_keys, run_chains
from .diagnostics import ESS_A_CHAIN, R_HAT_LIMIT, flag_stuck, judge_chains
from .factorized import Block, Part, Population, replicate
from .families.base import Family, Posterior
from .families.categorical import Bernoulli, Categorical, DirichletTable, draw_levels, log_of, normalized
from .families.gamma import Gamma
from .families.gaussian import Gaussian, Lognormal
from .families.multinomial import Multinomial
from .families.poisson import Poisson
from .families.statistics import Counts, Moments, collect_moments, ratio
from .generic import fit_generic
from .glm import Likelihood, Logit, NormalPrior, Regression, Softmax
from .hmc import sample_regression
from .model import Data, Model, free_cells, pin
from .newton import WIDE, Mode, dependent_columns, find_mode
from .objective import Objective, layout_of, walk
from .optimize import Starts
from .predictive import draw_prior, is_latent, is_observed, log_likelihood, run, simulate
from .result import Result
from .structure import site_graph
from ._exports_latent import *  # noqa: F403
from ._exports_graphical import *  # noqa: F403
from ._exports_discriminative import *  # noqa: F403
