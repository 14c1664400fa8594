"""Algorithms on arrays. Private to pgm, apart from ``Model``."""

from .assignments.base import Assignment, Marks
from .assignments.independent import Independent
from .assignments.logit import Logit
from .assignments.markov import stationary_distribution
from .assignments.markov_chain import MarkovChain, padded_length
from .blocks import block_rows, bucket, join_blocks, map_rows, pad, pad_data, sample_rows, stream, take
from .deep.answers import (
    DRAWS,
    SEED,
    completions,
    latent_means,
    log_densities,
    log_probabilities,
    reconstructions,
    simulated,
)
from .deep.cells import Cells, Layout
from .deep.networks import Autoencoder, Network, in_precision
from .deep.training import Draw, Objective, Pool, Schedule, pool_size, train, used_dimensions
from .diagnostics import ESS_A_CHAIN, R_HAT_LIMIT, all_moved, constant_cells, flag_stuck, judge_chains
from .either import log_of, log_sum, needs_jax
from .families.base import Family, Pick, Posterior
from .families.catalogue import FAMILIES, regressed
from .families.categorical import (
    Bernoulli,
    Categorical,
    DirichletTable,
    draw_levels,
    normalized,
)
from .families.correlated import Correlated
from .families.declared import Declared
from .families.gaussian import Gaussian, Spherical
from .families.multinomial import GapTotals, Multinomial, TermCounts
from .families.multivariate import Scatter, diagonal
from .families.regressed import Regressed
from .families.roots import mixture_quantile
from .families.sparse_columns import sparse_moments
from .families.statistics import Counts, Moments, Statistics, collect_moments, fade, merge_all, placed, ratio, times_log
from .generic.indices import Stray, find_stray
from .generic.information import Information, count_parameters, is_affordable, observed_information
from .generic.objective import layout_of, walk
from .generic.optimize import Starts, find_optimum
from .generic.predictive import (
    draw_prior,
    is_latent,
    is_observed,
    log_likelihood,
    log_total,
    run,
    simulate,
    site_log_prob,
)
from .generic.scales import judge_scales
from .generic.solvers import fit_generic
from .generic.structure import site_graph
from .generic.summarised import fit_summarised
from .graphs.chow_liu import chow_liu, mutual_information
from .graphs.elimination_order import MAX_TABLE_SIZE, TooLargeError, advising
from .graphs.factor_graph import GAP, FactorGraph, Scopes, factor_graph, join_tables, lattice_graph
from .graphs.family_scores import IMPOSSIBLE, FamilyScores, Mixed, parents_in
from .graphs.graph_posterior import MOST_EXACT, edge_probabilities
from .graphs.graph_rows import CodedRows, GraphRows, codes_of
from .graphs.hybrid import HybridGraph, Node, hybrid_graph
from .graphs.hybrid_queries import CompletedRows, HybridSets, Weighed
from .graphs.hybrid_statistics import (
    ByNode,
    Quadratic,
    hybrid_expectation,
    node_log_likelihood,
    node_score,
    plain_statistics,
    sites_of,
)
from .graphs.hybrid_updates import NodePosterior, is_conjugate
from .graphs.monte_carlo_queries import Sampler, resampled
from .graphs.network_gibbs import sample_tables
from .graphs.network_learning import distinct_rows, expectation, needs_inference, plain_counts
from .graphs.queries import TableSets, shares_of
from .graphs.structural_em import completed_states, structural_em, without_idle_edges
from .graphs.structure_search import Rules, resampled_graphs, tabu_search
from .groups.distributions import Emission, HiddenMarkov, Mixture
from .groups.fit import HiddenFit, collapsed_groups, runaway_problems
from .groups.model import Block, GroupedModel, Totals
from .groups.optima import grouped_em
from .groups.parts import Part
from .groups.population import Fitted, Population
from .groups.rows import TrainingRows
from .groups.sequences import best_path, by_draw
from .groups.starts import draw_starts
from .groups.stepwise import Stepwise
from .groups.sweep import can_sweep, sample_groups
from .importance import pareto_smoothed
from .model import Data, Model, free_cells, pin
from .multilevel.design import GroupTerm, Multilevel, MultilevelRows
from .multilevel.generic import fit_program
from .multilevel.left_out import integrated_by_set
from .multilevel.point import fit_marginal
from .multilevel.posterior import fit_posterior
from .multilevel.separation import rising_direction
from .multilevel.uncertainty import Uncertainty
from .noise import Noise, random_keys, random_seed
from .power_scaling import power_sensitivity
from .prediction.span import Placed, Span
from .prediction.summaries import ends, entropies, log_means, log_shares, quantiles, share_ends
from .priors import log_prior, log_priors
from .regression.collinearity import dependencies, dependent_columns
from .regression.earlier_rows import EarlierRows, Recoding, Summary
from .regression.glm import Glm, NormalPrior, Predictors
from .regression.linear import LinearPosterior
from .regression.mode import WIDE, Mode, check_hessian_fits, find_mode
from .regression.perceptron import AdamState, Perceptron
from .regression.posterior import sample_glm
from .regression.responses import RESPONSES, Response
from .regression.responses.links import LINKS, linked
from .regression.row_factor import RowFactor, joined_factor, scatter_factor
from .regression.row_order import RowOrder
from .regression.spectral import Spectrum
from .result import Result
from .smo import Kernel, kernel_products, solve_dual
from .solvers.chains import Chain, MarkovKernel, run_chains
from .solvers.driver import Run, begin, drive
from .solvers.em import EM, Ascent, run_em
from .solvers.gibbs import Gibbs, run_gibbs
from .solvers.quasi_newton import unit_axes
from .trees.boosting import samme
from .trees.cart import Limits, SortedColumns, grow_tree
from .trees.splits import Criterion
from .trees.tree import LEAF, Tree
