"""Algorithms on arrays. Private to pgm, apart from ``Model``."""

from .blocks import block_rows, bucket, in_threads, map_rows, pad, pad_data, stream, take
from .boosting import samme
from .cart import Limits, SortedColumns, grow_tree
from .chains import Chain, random_keys, run_chains
from .correlated import CorrelatedPopulation, mixture_quantile
from .diagnostics import ESS_A_CHAIN, R_HAT_LIMIT, flag_stuck, judge_chains
from .elimination_order import MAX_TABLE_SIZE, TooLargeError
from .em import run_em
from .emissions import CategoricalEmission, Emission, PoissonEmission
from .factor_graph import GAP, FactorGraph, factor_graph, join_tables, lattice_graph
from .factorized import Block, Part, Population, replicate
from .families.base import Family, Posterior
from .families.categorical import (
    Bernoulli,
    Categorical,
    DirichletTable,
    draw_dirichlet,
    draw_levels,
    log_of,
    normalized,
)
from .families.gamma import Gamma
from .families.gaussian import Gaussian, Lognormal
from .families.multinomial import Multinomial
from .families.multivariate import NormalInverseWishart, Scatter
from .families.poisson import Poisson
from .families.statistics import Counts, Moments, collect_moments, ratio
from .gaussian_emissions import DiagonalGaussian, FullGaussian, SphericalGaussian
from .generic import fit_generic
from .glm import Likelihood, Logit, LogRate, NormalPrior, Regression, Softmax, UnitNormal
from .graph_rows import CodedRows, GraphRows, codes_of
from .hmc import sample_regression
from .latent import LatentModel
from .latent_fit import LatentFit
from .linear import LinearPosterior
from .markov import stationary_distribution
from .mixtures import Mixture, MixtureRows
from .model import Data, Model, free_cells, pin
from .monte_carlo_queries import Sampler
from .network_learning import Evidence, distinct_rows, draw_tables, em_step, expectation, sample_tables, table_rows
from .newton import WIDE, Mode, dependent_columns, find_mode
from .objective import Objective, layout_of, walk
from .optimize import Starts
from .perceptron import fit_perceptron
from .predictive import draw_prior, is_latent, is_observed, log_likelihood, run, simulate
from .queries import TableSets, logs_of, shares_of
from .result import Result
from .sequences import HiddenMarkov, SequenceRows, Steps, best_path, by_draw, padded_length, simulate_steps
from .smo import Kernel, kernel_products, solve_dual
from .splits import Criterion
from .structure import site_graph
from .structure_search import FamilyScore, Rules, chow_liu, mutual_information, search_with_gaps, tabu_search
from .tree import LEAF, Tree
