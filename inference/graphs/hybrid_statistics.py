"""What rows say about each node of a network with Gaussian nodes, and the E step of those that have gaps.

Each node's statistics have a group for each combination of its switches: the ``Counts`` of a table, the ``Scatter``
of a Gaussian node's inputs and itself, or a ``Quadratic`` that stands for a logit's likelihood.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm.core.records import Array, Sites, namespace

from ..either import add_by
from ..families.multivariate import Scatter, normal_log_density
from ..families.statistics import Counts, Statistics, merge_all, ratio, times_log
from .hybrid import Completions, Conditioned, HybridGraph, Node
from .hybrid_queries import HybridSets, Weighed
from .network_learning import expectation

ByNode = tuple[Any, ...]


class Quadratic(Statistics):
    """``constant + linear . w - w' curvature w / 2``. ``w`` has each state's log odds at ``origin``, then slopes."""

    count: Array
    origin: Array
    constant: Array
    linear: Array
    curvature: Array

    def about(self, origin: Array) -> "Quadratic":
        width = 1 + self.origin.shape[1]
        moved = np.tile(np.eye(width), (len(self.origin), 1, 1))
        moved[:, 0, 1:] = self.origin - origin
        moved = np.kron(np.eye(self.linear.shape[1] // width), moved).astype(float)
        linear, curvature = (self.linear[:, None] @ moved)[:, 0], moved.mT @ self.curvature @ moved
        return self.replace(origin=origin + 0 * self.origin, linear=linear, curvature=curvature)

    def merge(self, other: "Quadratic") -> "Quadratic":
        origin = np.where((self.count >= other.count)[:, None], self.origin, other.origin)
        return Statistics.merge(self.about(origin), other.about(origin)).replace(origin=origin)

    def faded(self, factor: float) -> "Quadratic":
        return super().faded(factor).replace(origin=self.origin)


def weights_at(node: Node, values: Sites, origin: Array) -> Array:
    """For each case and each state but the first: the predictor at ``origin``, and then the slopes."""
    level = values[node.sites["intercept"]].reshape(node.n_cases, -1, 1)
    if not node.inputs:
        return level
    coef = values[node.sites["coef"]].reshape(node.n_cases, -1, len(node.inputs))
    level = level + (coef * origin[..., None, :]).sum(-1, keepdims=True)
    return namespace(level).concatenate([level, coef], -1)


def sites_of(node: Node, weights: Array, origin: Array) -> Sites:
    """The reverse, with any leading axes."""
    shape = (*weights.shape[:-3], *node.shape, *[node.size - 1] * bool(node.size))
    found = {"intercept": (weights[..., 0] - (weights[..., 1:] * origin[..., None, :]).sum(-1)).reshape(shape)}
    found |= {"coef": weights[..., 1:].reshape(*shape, -1)} if node.inputs else {}
    return {node.sites[name]: own for name, own in found.items()}


def misfit(statistics: Scatter, weights: Array, origin: Array) -> tuple[Array, Array]:
    """A Gaussian node's summed squared residuals in each case, and minus half their gradient in the weights."""
    xp, (count, mean, squares) = namespace(weights), (statistics.count, statistics.mean, statistics.squares)
    gap, slopes = mean[:, :-1] - origin, weights[:, 0, 1:]
    residual = mean[:, -1:] - weights[:, 0, :1] - (gap * slopes).sum(-1, keepdims=True)
    left = squares[:, :, -1] - (squares[:, :, :-1] * slopes[:, None]).sum(-1)
    total = left[:, -1] - (left[:, :-1] * slopes).sum(-1) + (count * residual**2)[:, 0]
    return xp.maximum(total, 0), xp.concatenate([count * residual, left[:, :-1] + count * residual * gap], -1)


def node_log_likelihood(node: Node, statistics: Any, values: Sites) -> Array:
    if node.kind == "table":
        return times_log(statistics.counts, values[node.sites["probs"]].reshape(node.n_cases, -1)).sum()
    if node.kind == "logit":
        w = weights_at(node, values, statistics.origin).reshape(statistics.linear.shape)
        slope = statistics.linear - (statistics.curvature * w[:, None]).sum(-1) / 2
        return statistics.constant.sum() + (slope * w).sum()
    origin, sigma = statistics.mean[:, :-1], values[node.sites["sigma"]].reshape(-1)
    squares = misfit(statistics, weights_at(node, values, origin), origin)[0]
    return normal_log_density(squares, sigma, statistics.count[:, 0]).sum()


def node_score(node: Node, statistics: Any, values: Sites) -> Sites:
    """The gradient of ``node_log_likelihood``, by site, each flattened."""
    if node.kind == "table":
        return {site: ratio(statistics.counts.ravel(), values[site].ravel()) for site in node.sites.values()}
    origin = statistics.origin if node.size else statistics.mean[:, :-1]
    weights, found = weights_at(node, values, origin), {}
    if node.size:
        slope = statistics.linear - (statistics.curvature @ weights.reshape(node.n_cases, -1, 1))[..., 0]
    else:
        (squares, slope), sigma = misfit(statistics, weights, origin), values[node.sites["sigma"]].reshape(-1)
        slope, found["sigma"] = slope / sigma[:, None] ** 2, (squares / sigma**2 - statistics.count[:, 0]) / sigma
    slope = slope.reshape(weights.shape)
    found |= {"intercept": slope[..., 0], "coef": slope[..., 1:] + slope[..., :1] * origin[:, None]}
    return {site: found[name] for name, site in node.sites.items()}


def plain_statistics(graph: HybridGraph, X: np.ndarray, weight: np.ndarray) -> ByNode:
    """Of each node, over the rows that observe it and its parents. A logit has none."""
    found: list[Statistics] = []
    for node in graph.nodes:
        own = weight * ~np.isnan(X[:, list(graph.scopes[node.place])]).any(1)
        if node.kind == "gaussian":
            found.append(Scatter.of(X[:, [*node.inputs, node.place]], node.case(X), own, node.n_cases))
        elif node.kind == "table":
            cells = node.case(X) * node.size + np.nan_to_num(X[:, node.place]).astype(int)
            found.append(Counts(np.bincount(cells, own, node.n_cases * node.size).reshape(-1, node.size)))
        else:
            n, width = node.n_cases, (node.size - 1) * (1 + len(node.inputs))
            found.append(
                Quadratic(*(np.zeros((n, *own)) for own in ([], [len(node.inputs)], [], [width], [width] * 2)))
            )
    return tuple(found)


def hybrid_expectation(
    graph: HybridGraph, X: np.ndarray, weight: np.ndarray, center: np.ndarray, limit: int
) -> Callable[[Sites], tuple[float, ByNode]]:
    """The log likelihood of some rows and their expected statistics, as a function of the sites."""
    blocks = list(graph.completed(X, center, limit))

    def of_block(sets: HybridSets, rows: np.ndarray, own: Completions) -> tuple[float, ByNode]:
        found = graph.conditioned(sets.values, own)
        weighed = Weighed(rows, own, np.asarray(found.log_density) + sets.log_tables(own), np.empty(0), np.empty(0))
        shares = np.nan_to_num(weighed.shares(False)[0]) * weight[rows][own.row]
        counts = {}
        if graph.of_kind("table"):
            tables = np.exp(graph.table_logs(sets.values)[0])
            flat = expectation(graph.tables, np.asarray(own.codes).T, shares, limit, 1)(tables)[1]
            counts = dict(zip(graph.discrete, graph.tables.split(flat), strict=True))
        statistics = tuple(
            Counts(counts[node.place].reshape(node.n_cases, -1))
            if node.kind == "table"
            else _expected_logit(node, sets, own, found, shares * own.counted[:, node.place])
            if node.size
            else _expected_scatter(node, own, found, shares * own.counted[:, node.place])
            for node in graph.nodes
        )
        return float(weighed.log_totals[0] @ weight[rows]), statistics

    def expect(values: Sites) -> tuple[float, ByNode]:
        sets, total = (
            HybridSets(graph, {site: np.asarray(own)[None] for site, own in values.items()}, center, limit),
            None,
        )
        for rows, own in blocks:
            total = merge_all(total, of_block(sets, rows, own))
        assert total is not None
        return total

    return expect


def _expected_scatter(node: Node, rows: Completions, found: Conditioned, weight: Array) -> Scatter:
    columns, cases = (*node.inputs, node.place), np.asarray(rows.cases[:, node.place])
    marks, shares = np.equal.outer(rows.slots, columns) * 1.0, found.shares[0, ..., None]
    shifts, root = found.shifts[0] @ marks, marks.mT @ found.root[0]
    mean = (shares * shifts).sum(1, keepdims=True)
    unseen = root @ root.mT + ((shifts - mean) * shares).mT @ (shifts - mean)
    scatter = Scatter.of(np.asarray(rows.cells[:, columns] + mean[:, 0]), cases, np.asarray(weight), node.n_cases)
    return scatter.replace(squares=scatter.squares + _by_case(unseen, weight, cases, node))


def _expected_logit(node: Node, sets: HybridSets, rows: Completions, found: Conditioned, weight: Array) -> Quadratic:
    """Taylor's expansion at the present values."""
    cases, origin = np.asarray(rows.cases[:, node.place]), sets.center[list(node.inputs)]
    inputs, shares = rows.columns(node.inputs, found.shifts), found.shares[0, ..., None]
    logs = node.log_probs(node.at(sets.values, cases), inputs)[0]
    is_own, probs = rows.cells[:, node.place, None, None] == np.arange(node.size), np.exp(logs[..., 1:])
    design = np.insert(inputs[0] - origin, 0, 1, -1)
    scores = (probs[..., None] * design[:, :, None]).reshape(*design.shape[:2], -1)
    within = np.tile((scores * shares).mT @ design, node.size - 1)
    within *= np.kron(np.eye(node.size - 1), np.ones((design.shape[-1],) * 2))
    curvature = _by_case(within - (scores * shares).mT @ scores, weight, cases, node)
    slope = _by_case(((is_own[..., 1:] - probs) * shares).mT @ design, weight, cases, node).reshape(node.n_cases, -1)
    value = _by_case((logs * is_own * shares).sum((1, 2)), weight, cases, node)
    w = weights_at(node, {site: sets.values[site][0] for site in node.sites.values()}, origin).reshape(slope.shape)
    pull = (curvature @ w[..., None])[..., 0]
    count = np.bincount(cases, weight, node.n_cases)
    return Quadratic(
        count, np.tile(origin, (node.n_cases, 1)), value - ((slope + pull / 2) * w).sum(1), slope + pull, curvature
    )


def _by_case(terms: Array, weight: Array, cases: np.ndarray, node: Node) -> np.ndarray:
    sums = add_by(terms.reshape(len(terms), -1).T * weight, cases, node.n_cases)
    return np.asarray(sums).T.reshape(node.n_cases, *terms.shape[1:])
