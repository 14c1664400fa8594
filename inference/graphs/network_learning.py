"""The counts of a Bayesian network's rows: plain ones, and expected ones where a row has gaps.

A gap with no observed descendant in its row is summed out rather than filled in. It says nothing about any
table, and counting its guessed state would only slow EM and the chains.
"""

import functools
from collections.abc import Callable

import numpy as np

from pgm.core.records import Array

from ..blocks import pad, stream
from ..either import log_of
from .elimination import Batch, expected_counts, tally
from .factor_graph import GAP, FactorGraph
from .queries import block_items, plans_for, runner

Counted = tuple[float, np.ndarray]  # the log likelihood of some rows, and their counts over the graph's values


def relevant(graph: FactorGraph, codes: np.ndarray) -> np.ndarray:
    """The cells that are observed, or have an observed descendant in their row."""
    found = codes != GAP
    for v in reversed(graph.order):
        found[list(graph.parents[v])] |= found[v]
    return found


def needs_inference(graph: FactorGraph, codes: np.ndarray) -> np.ndarray:
    """The rows with a gap that has an observed descendant."""
    return (relevant(graph, codes) != (codes != GAP)).any(0)


def plain_counts(graph: FactorGraph, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of the rows that need no inference."""
    weight, step = weight * ~needs_inference(graph, codes), max(1, 2**18 // len(codes))
    counts = np.zeros(graph.n_values)
    for rows in (slice(start, start + step) for start in range(0, len(weight), step)):
        counts += tally(graph.cells(codes[:, rows].clip(0)), (codes[:, rows] != GAP) * weight[rows], graph.n_values)
    return counts


def distinct_rows(codes: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.ascontiguousarray(codes.T)
    as_bytes = rows.view(f"V{rows.itemsize * len(codes)}")[:, 0]
    _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return codes.take(first, 1), np.bincount(which, weight, len(first))


def expectation(
    graph: FactorGraph, codes: np.ndarray, weight: np.ndarray, limit: int, n_calls: int
) -> Callable[[Array], Counted]:
    """The E step of some rows, as a function of the graph's values that will have about ``n_calls``."""
    (codes, weight), groups = distinct_rows(codes, weight), []
    for rows, plan in plans_for(graph, codes, limit) if len(weight) else []:
        run, compiled = runner(expected_counts, plan, len(rows) * n_calls)
        size = min(block_items(plan), 1 << (len(rows) - 1).bit_length())
        padded = pad(rows, -(-len(rows) // size) * size if compiled else len(rows))
        own, weighed = codes.take(padded, 1), weight[padded] * (np.arange(len(padded)) < len(rows))
        groups.append((functools.partial(_of_block, run, own, weighed, relevant(graph, own)), len(padded), size))

    def expect(values: Array) -> Counted:
        logs, total, counts = log_of(values), 0.0, np.zeros(graph.n_values)
        for of_block, n_rows, size in groups:
            for log_likelihood, expected in stream(functools.partial(of_block, logs), n_rows, size):
                total, counts = total + log_likelihood, counts + expected
        return total, counts

    return expect


def _of_block(
    run: Callable, codes: np.ndarray, weight: np.ndarray, counted: np.ndarray, logs: Array, rows: slice
) -> Counted:
    log_mass, expected = run(Batch(logs[None], codes[:, rows]), counted[:, rows] * weight[rows])
    return float(weight[rows] @ np.where(weight[rows] > 0, log_mass, 0)), expected
