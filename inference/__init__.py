"""Algorithms on arrays. Private to pgm, apart from ``Model``."""

from .blocks import block_rows, bucket, in_threads, is_small, map_rows, pad, pad_data, stream, take
from .boosting import samme
from .cart import Limits, SortedColumns, grow_tree
from .chains import Chain, random_keys, run_chains
from .correlated import CorrelatedPopulation, mixture_quantile
from .diagnostics import ESS_A_CHAIN, R_HAT_LIMIT, flag_stuck, judge_chains
from .earlier_rows import EarlierRows, Recoding, Summary
from .elimination_order import MAX_TABLE_SIZE, TooLargeError
from .em import Ascent, run_em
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
from .families.multivariate import NormalInverseWishart, Scatter, diagonal
from .families.poisson import Poisson
from .families.statistics import Counts, Moments, Statistics, collect_moments, fade, merge_all, placed, ratio, times_log
from .gaussian_emissions import DiagonalGaussian, FullGaussian, SphericalGaussian
from .generic import fit_generic
from .glm import NormalPrior, Regression
from .graph_rows import CodedRows, GraphRows, codes_of
from .hmc import sample_regression
from .latent import LatentModel, Tally, add_tallies, log_prior
from .latent_fit import LatentFit
from .likelihoods import Likelihood, Logit, LogRate, Softmax, UnitNormal
from .linear import LinearPosterior
from .markov import stationary_distribution
from .mixtures import Mixture, MixtureRows
from .model import Data, Model, free_cells, pin
from .monte_carlo_queries import Sampler
from .network_learning import (
    Evidence,
    distinct_rows,
    draw_tables,
    em_step,
    expectation,
    needs_inference,
    sample_tables,
    table_rows,
)
from .newton import WIDE, Mode, dependent_columns, find_mode, laplace_basis, laplace_draws
from .objective import Objective, layout_of, walk
from .optimize import Starts
from .perceptron import AdamState, fit_perceptron
from .perceptron_steps import first_state, take_steps
from .predictive import draw_prior, is_latent, is_observed, log_likelihood, run, simulate
from .queries import TableSets, logs_of, shares_of
from .result import Result
from .row_factor import equivalent_rows, joined_factor, scatter_factor
from .sequences import HiddenMarkov, SequenceRows, Steps, best_path, by_draw, padded_length, simulate_steps
from .smo import Kernel, kernel_products, solve_dual
from .splits import Criterion
from .stacked_logistic import stacked_modes
from .stepwise_em import RecallingRows, Stepwise
from .structure import site_graph
from .structure_search import FamilyScore, Rules, chow_liu, mutual_information, search_with_gaps, tabu_search
from .summarised import fit_summarised
from .tree import LEAF, Tree
from .unlabelled import UnlabelledRows, log_base, log_conjugate_prior, sample_semi_supervised
