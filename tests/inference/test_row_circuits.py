"""Gaps drawn by each row's own plan, against enumeration."""

import itertools

import numpy as np
import pytest

import pgm
from pgm.inference import GAP, factor_graph, join_tables, logs_of
from pgm.inference.graphs.elimination import make_plan, status_of
from pgm.inference.graphs.network_learning import relevant
from pgm.inference.graphs.row_circuits import RowCircuits
from tests.support import assert_moments, counting_compilations

SIZES, SCOPES = (2, 3, 4, 2, 3, 2), ((0,), (0, 1), (0, 2), (2, 1, 3), (3, 0, 4), (4, 2, 5))
GRAPH, N = factor_graph(SIZES, SCOPES, True), 3000


def random_tables(rng):
    tables = [rng.dirichlet(np.ones(SIZES[v]), [SIZES[u] for u in parents]) for *parents, v in SCOPES]
    tables[1][0] = [0, 0.4, 0.6]
    return tables


def enumerated_counts(tables, row, counted):
    counts = [np.zeros(table.shape) for table in tables]
    for state in itertools.product(*(range(n) if own == GAP else [own] for n, own in zip(SIZES, row, strict=True))):
        cells = [tuple(state[v] for v in scope) for scope in SCOPES]
        for own, cell in zip(counts, cells, strict=True):
            own[cell] += np.prod([table[cell] for table, cell in zip(tables, cells, strict=True)])
    return join_tables([own / own.sum() * counts_it for own, counts_it in zip(counts, counted, strict=True)])


@pytest.mark.parametrize("log_factor", [0, -800])
def test_each_chain_completes_every_pattern_of_gaps_under_its_own_tables(log_factor):
    rng = np.random.default_rng(0)
    seen = np.array(list(itertools.product([False, True], repeat=6))).T
    codes = np.where(seen, rng.integers(np.array(SIZES)[:, None], size=seen.shape), GAP)
    codes[0, codes[1] == 0] = np.where(seen[0, codes[1] == 0], 1, GAP)
    counted, sets = relevant(GRAPH, codes), [random_tables(rng) for _ in range(2)]
    plans = [make_plan(GRAPH, status_of(row[:, None]), 10**6) for row in codes.T]
    logs = logs_of(np.stack([join_tables(tables) for tables in sets])).repeat(N, 0) + log_factor
    found = RowCircuits(GRAPH, codes, counted, plans).counts(logs, rng).reshape(2, N, -1).mean(1)
    for mean, tables in zip(found, sets, strict=True):
        probs = np.array([enumerated_counts(tables, *pair) for pair in zip(codes.T, counted.T, strict=True)])
        error = np.sqrt((probs * (1 - probs)).sum(0).clip(min=0) / N)
        np.testing.assert_array_less(np.abs(mean - probs.sum(0)), 4.5 * error + 2 / N * (error > 0) + 1e-9)


def test_a_long_chain_with_scattered_gaps_compiles_nothing_and_has_its_exact_posterior():
    """Under uniform priors a gap between two zeros is 0 or 1 in proportion to their beta-binomial predictives."""
    rows = np.where(np.eye(25)[1::2] > 0, np.nan, 0)
    model = pgm.BayesianNetwork(list(itertools.pairwise(range(25))), states=dict.fromkeys(range(25), 2), random_state=0)
    with counting_compilations() as compiled:
        model.set_params(method=pgm.MCMC(300, 100)).fit(rows)
    assert model.diagnostics_["solver"] == "gibbs" and not compiled
    weights = np.array([(12 / 13) ** 2, 1 / 13 / 2])
    zeros = np.array([13, 12])  # of the 14 pseudo-counts in the row for a parent in state 0
    mean, square = (np.average(own, weights=weights) for own in (zeros / 14, zeros * (zeros + 1) / 14 / 15))
    assert_moments(model.draws_["probs_5"][..., 0, 0], mean, (square - mean**2) ** 0.5)
