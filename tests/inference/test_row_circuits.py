"""Gaps drawn by each row's own plan, against enumeration."""

import itertools

import jax
import numpy as np
import pytest

import pgm
from pgm.inference import GAP, Noise, factor_graph, join_tables, log_of, needs_inference
from pgm.inference.graphs import row_circuits
from pgm.inference.graphs.network_learning import relevant
from tests.support import assert_moments, counting_compilations, python_calls

# Node 0 is in five tables, which is more than one step adds.
SIZES, SCOPES = (2, 3, 4, 2, 3, 2), ((0,), (0, 1), (0, 2), (2, 1, 3), (3, 0, 4), (4, 2, 0, 5))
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


@pytest.mark.parametrize(("log_factor", "most_narrow"), [(0, 10**6), (-800, 0)])
def test_every_pattern_of_gaps_is_completed_exactly(log_factor, most_narrow, monkeypatch):
    monkeypatch.setattr(row_circuits, "_MOST_NARROW", most_narrow)
    rng = np.random.default_rng(0)
    seen = np.array(list(itertools.product([False, True], repeat=6))).T
    codes = np.where(seen, rng.integers(np.array(SIZES)[:, None], size=seen.shape), GAP)
    codes[0, codes[1] == 0] = np.where(seen[0, codes[1] == 0], 1, GAP)
    codes = np.tile(codes[:, needs_inference(GRAPH, codes)], 2)
    tables, places = random_tables(rng), rng.permutation(GRAPH.n_values + 5)[5:]
    logs = np.full(GRAPH.n_values + 5, np.nan)
    logs[places] = log_of(join_tables(tables)) + log_factor
    with jax.enable_x64(True):
        circuit = jax.device_put(row_circuits.circuit_of(GRAPH, codes, 10**6, places, len(logs)))
        found = np.array(jax.lax.map(lambda i: circuit.counts(logs, Noise(np.uint64(0), i)), np.arange(N)))
    probs = np.array([enumerated_counts(tables, *pair) for pair in zip(codes.T, relevant(GRAPH, codes).T, strict=True)])
    variance = (probs * (1 - probs)).sum(0).clip(min=0)
    error = np.sqrt(variance / N)
    np.testing.assert_array_less(abs(found.mean(0)[places] - probs.sum(0)), 4.5 * error + 2 / N * (error > 0) + 1e-9)
    np.testing.assert_allclose(found.var(0)[places][variance > 0.2], variance[variance > 0.2], rtol=0.2)


def long_chain(method):
    edges = list(itertools.pairwise(range(25)))
    return pgm.BayesianNetwork(edges, states=dict.fromkeys(range(25), 2), method=method, random_state=0)


def test_a_long_chain_with_scattered_gaps_has_its_exact_posterior():
    """Under uniform priors a gap between two zeros is 0 or 1 in proportion to their beta-binomial predictives."""
    rows = np.where(np.eye(25)[1::2] > 0, np.nan, 0)
    model = long_chain(pgm.MCMC(1500, 100)).fit(rows)
    assert model.diagnostics_["solver"] == "gibbs"
    weights = np.array([(12 / 13) ** 2, 1 / 13 / 2])
    zeros = np.array([13, 12])  # of the 14 pseudo-counts in the row for a parent in state 0
    mean, square = (np.average(own, weights=weights) for own in (zeros / 14, zeros * (zeros + 1) / 14 / 15))
    assert_moments(model.draws_["probs_5"][..., 0, 0], mean, (square - mean**2) ** 0.5)


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
def test_other_rows_gaps_and_priors_compile_nothing():
    rng = np.random.default_rng(0)
    first, second = (np.where(rng.random((n, 25)) < 0.1, np.nan, rng.integers(2, size=(n, 25))) for n in (200, 230))
    model = long_chain(pgm.MCMC(20, 10, 2)).fit(first)
    with counting_compilations() as compiled:
        model.set_params(beliefs=[pgm.Proportions(0, {0: 0.3, 1: 0.7})]).fit(second)
    assert model.diagnostics_["solver"] == "gibbs" and not compiled


@pytest.mark.filterwarnings("ignore::pgm.ConvergenceWarning")
@pytest.mark.parametrize(
    "run",
    [
        lambda n: long_chain(pgm.MCMC(n, 10, 1)).fit(np.where(np.eye(25)[1::2] > 0, np.nan, 0)),
        lambda n: pgm.MarkovRandomField.grid((2, 2), 0.5).query([0, 3], approximate=True, num_samples=8 * n),
        lambda n: pgm.MarkovRandomField.grid((2, 2), 0.5).marginals(approximate=True, num_samples=8 * n),
        lambda n: pgm.MarkovRandomField.grid((2, 2), 0.5).sample(8 * n, approximate=True),
    ],
    ids=["tables", "joint", "marginals", "sample"],
)
def test_sweeps_make_no_python_calls(run):
    run(100)
    assert python_calls(lambda: run(5100)) - python_calls(lambda: run(100)) < 2500  # half a call for each new sweep
