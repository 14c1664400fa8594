"""Algorithms on arrays. Private to pgm, apart from ``Model``."""

from .blocks import block_rows, bucket, map_rows, pad, pad_data, sample_rows, stream, take
from .diagnostics import ESS_A_CHAIN, R_HAT_LIMIT, flag_stuck, judge_chains
from .either import logs_of
from .em import run_em as old_run_em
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
from .families.correlated import CorrelatedPopulation
from .families.factorized import Block, Part, Population, replicate
from .families.gamma import Gamma
from .families.gaussian import Gaussian, Lognormal
from .families.multinomial import GapTotals, Multinomial, TermCounts
from .families.multivariate import NormalInverseWishart, Scatter, diagonal
from .families.poisson import Poisson
from .families.roots import mixture_quantile
from .families.statistics import Counts, Moments, Statistics, collect_moments, fade, merge_all, placed, ratio, times_log
from .families.unlabelled import UnlabelledRows, log_base, sample_semi_supervised
from .generic.objective import layout_of, walk
from .generic.optimize import Starts
from .generic.predictive import draw_prior, is_latent, is_observed, log_likelihood, run, simulate
from .generic.prior_density import log_conjugate_prior
from .generic.priors import log_prior
from .generic.solvers import fit_generic
from .generic.structure import site_graph
from .generic.summarised import fit_summarised
from .graphs.elimination_order import MAX_TABLE_SIZE, TooLargeError, advising
from .graphs.factor_graph import GAP, FactorGraph, Scopes, factor_graph, join_tables, lattice_graph
from .graphs.graph_rows import CodedRows, GraphRows, codes_of
from .graphs.monte_carlo_queries import Sampler
from .graphs.network_gibbs import sample_tables
from .graphs.network_learning import distinct_rows, expectation, needs_inference, plain_counts
from .graphs.queries import TableSets, shares_of
from .graphs.structure_search import FamilyScore, Rules, chow_liu, mutual_information, search_with_gaps, tabu_search
from .latent.emissions import CategoricalEmission, Emission, PoissonEmission
from .latent.fit import LatentFit
from .latent.gaussian_emissions import DiagonalGaussian, FullGaussian, SphericalGaussian
from .latent.markov import simulate_path, stationary_distribution
from .latent.mixtures import Mixture, MixtureRows
from .latent.model import LatentModel, Tally, add_tallies
from .latent.sequences import HiddenMarkov, SequenceRows, Steps, best_path, by_draw, padded_length
from .latent.stepwise_em import Expected, Stepwise
from .model import Data, Model, free_cells, pin
from .noise import Noise, random_keys
from .regression.collinearity import dependent_columns
from .regression.earlier_rows import EarlierRows, Recoding, Summary
from .regression.glm import Glm, NormalPrior, Predictors
from .regression.linear import LinearPosterior
from .regression.mode import WIDE, Mode, check_hessian_fits, find_mode
from .regression.perceptron import AdamState, Perceptron
from .regression.posterior import sample_glm
from .regression.responses import RESPONSES, Response
from .regression.row_factor import RowFactor, joined_factor, scatter_factor
from .regression.row_order import RowOrder
from .result import Result
from .smo import Kernel, kernel_products, solve_dual
from .solvers.chains import Chain, MarkovKernel, run_chains
from .solvers.driver import Run, begin, drive
from .solvers.em import EM, Ascent, run_em
from .solvers.gibbs import Gibbs, run_gibbs
from .trees.boosting import samme
from .trees.cart import Limits, SortedColumns, grow_tree
from .trees.splits import Criterion
from .trees.tree import LEAF, Tree
