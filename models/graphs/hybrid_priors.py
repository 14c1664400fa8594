"""The priors of a network with Gaussian nodes: scaled to its columns, unless a table or a belief says otherwise."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgm.core.beliefs import Between, Claims, Proportions, Slope
from pgm.core.constrained import dirichlet
from pgm.core.distributions import CenteredIntercept, CenteredRowIntercepts, RootInverseGamma
from pgm.core.errors import listing, too_large
from pgm.core.priors import Priors, site_value
from pgm.core.records import Sites
from pgm.core.schema import Schema
from pgm.inference import Gaussian, HybridGraph, Node, Scatter, factor_graph, ratio

from ..shared.fitted import Stated
from .hybrid_reader import HybridStatistics
from .network_tables import Statement
from .node_states import encode_assignment, node_at, refusal

_REACH = 2.5  # of the default priors, in units of the node for one standard deviation of a parent
_IMAGINED, _ENOUGH = 2.0, 3  # rows behind sigma's prior, and spare ones that may give it a scale


class Sources(NamedTuple):
    """All from which the priors are made. Without ``statistics``, every column has mean 0 and unit 1."""

    graph: HybridGraph
    schema: Schema
    statement: Statement
    stated: Stated
    strength: float
    statistics: HybridStatistics | None

    def model_arguments(self) -> tuple[dict[str, Any], Sites]:
        """Those of the model, and the value that is stated for each site, with NaN where none is."""
        center, spread = self._scales()
        defaults, values, claims = self._tables(), Sites(), self.stated.claims()
        values |= {site: table for site, (_, table) in defaults.items()}
        priors: Priors = {site: prior for site, (prior, _) in defaults.items()}
        self._check_beliefs()
        fixed = dict(self.stated.fixed)
        for node in self.graph.of_kind("gaussian", "logit"):
            own = _Regression.default(node, center, spread, self._noise(node, spread))
            if (table := self.statement.regressions.get(name := self.schema.names[node.place])) is not None:
                values |= own.take_table(_regression_table(node, self.schema, table), self.strength, spread)
            beliefs = [belief for belief in self.stated.beliefs if self._subject(belief) == node.place]
            for belief in beliefs:
                if table is not None:
                    raise refusal(
                        "tables", f"tables[{name!r}] and {belief} are two statements about one node. Keep one.", name
                    )
                own.take_belief(belief, self.schema, claims)
            priors |= own.priors()
            spoken = table is not None or beliefs or {*node.sites.values()} & {*self.stated.priors, *fixed}
            if self._is_hidden(node) and not spoken:  # no row can tell its origin or its unit
                fixed |= {node.sites["sigma"]: 1.0} | ({} if node.switches else {node.sites["intercept"]: 0.0})
        priors = {site: priors[site] for node in self.graph.nodes for site in node.sites.values()}
        arguments = self.stated._replace(fixed=fixed).settle(priors) | {"center": center, "spread": spread}
        return arguments, {site: values.get(site, np.array(np.nan)) for site in priors} | arguments["fixed"]

    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        if self.statistics is None:
            return np.zeros(len(self.graph.nodes)), np.ones(len(self.graph.nodes))
        columns = self.statistics.columns
        for j in np.flatnonzero(~np.isfinite(columns.squares[0]))[:1]:
            raise too_large(f"column {self.schema.names[j]!r}")
        return np.array(columns.mean[0]), np.sqrt(columns.positive_variance[0])

    def _is_hidden(self, node: Node) -> bool:
        return self.statistics is not None and not node.size and not self.statistics.columns.count[0, node.place]

    def _noise(self, node: Node, spread: np.ndarray) -> np.ndarray:
        """In each case, the residuals' spread; or that of all cases, or else the column's, where rows are few."""
        variance = np.full(node.n_cases, spread[node.place] ** 2)
        if self.statistics is None or node.size:
            return np.sqrt(variance).reshape(node.shape)
        own = self.statistics.at_hand[node.place]
        squares, spare = least_squares(own), (own.count[:, 0] - len(node.inputs) - 1).clip(min=0)
        squares = np.where(squares > 1e-14 * variance * spare, squares, 0) * (spare > 0)
        pooled = squares.sum() / spare.sum() if spare.sum() >= _ENOUGH and squares.any() else variance
        return np.sqrt(np.where((spare >= _ENOUGH) & (squares > 0), ratio(squares, spare), pooled)).reshape(node.shape)

    def _tables(self) -> dict[str, tuple[dist.Distribution, np.ndarray]]:
        """Of the discrete nodes with discrete parents: the prior, and the table that is stated."""
        nodes, beliefs = self.graph.nodes, tuple(own for own in self.stated.beliefs if isinstance(own, Proportions))
        for name in [*self.statement.tables, *(belief.column for belief in beliefs)]:
            if nodes[node_at(self.schema, name)].kind != "table":
                text = f"Node {name!r} is Gaussian or has a Gaussian parent, so it takes no table of probabilities."
                raise refusal("tables", text, name)
        scopes = tuple((*node.switches * (node.kind == "table"), node.place) for node in nodes)
        graph = factor_graph(tuple(max(node.size, 1) for node in nodes), scopes, True)
        found = self.statement.concentrations(self.schema, graph, self.strength, self.stated._replace(beliefs=beliefs))
        return {
            node.sites["probs"]: (dirichlet(np.where(np.isnan(counts), 1.0, counts)), table)
            for node, counts, table in zip(nodes, *found, strict=True)
            if node.kind == "table"
        }

    def _subject(self, belief: object) -> int | None:
        """The node of which a belief speaks. A slope may leave it out if its column has one child."""
        if not isinstance(belief, Slope):
            return node_at(self.schema, belief.column) if isinstance(belief, Between) else None
        parent = node_at(self.schema, belief.column)
        children = [node.place for node in self.graph.of_kind("gaussian") if parent in node.inputs]
        meant = [j for j in children if belief.given is None or j == node_at(self.schema, belief.given)]
        if len(meant) != 1 or belief.level is not None:
            valid = listing(self.schema.names[j] for j in children) or "none"
            text = f"{belief} must be about a Gaussian parent, with given= one of its Gaussian children: {valid}."
            raise refusal("beliefs", text, belief.column)
        return meant[0]

    def _check_beliefs(self) -> None:
        for belief in self.stated.beliefs:
            if (j := self._subject(belief)) is not None and self.graph.sizes[j]:
                raise refusal(
                    "beliefs", f"{belief}: the node is discrete, and takes Proportions.", self.schema.names[j]
                )


def least_squares(statistics: Scatter) -> np.ndarray:
    """In each case, the summed squared residuals of the last column's regression on the others."""
    unit = np.sqrt(np.diagonal(statistics.squares, 0, 1, 2))
    scaled = np.asarray(ratio(statistics.squares, unit[..., None] * unit[:, None]))
    explained = scaled[:, -1:, :-1] @ np.linalg.pinv(scaled[:, :-1, :-1], 1e-13, hermitian=True) @ scaled[:, :-1, -1:]
    return (scaled[:, -1, -1] - explained[:, 0, 0]).clip(min=0) * unit[:, -1] ** 2


class _Regression(NamedTuple):
    """Hyperparameters, changed in place. Each pair is a location and a scale; sigma's is a count and a scale."""

    node: Node
    center: np.ndarray  # of the inputs
    level: np.ndarray  # of the predictor there
    coef: np.ndarray
    sigma: np.ndarray

    @classmethod
    def default(cls, node: Node, center: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> "_Regression":
        shape, inputs = (*node.shape, *[node.size - 1] * bool(node.size)), list(node.inputs)
        mean, reach = (0.0, _REACH) if node.size else (center[node.place], _REACH * spread[node.place])
        slopes = np.zeros((*shape, len(inputs)))
        level, coef = (
            np.stack([np.full(shape, mean), np.full(shape, reach)]),
            np.stack([slopes, slopes + reach / spread[inputs]]),
        )
        return cls(node, center[inputs], level, coef, np.stack([np.full(node.shape, _IMAGINED), noise]))

    def take_table(self, table: Sites, strength: float, spread: np.ndarray) -> Sites:
        """As if it had been estimated from ``strength`` rows. It gives the table by site."""
        sigma, coef = table["sigma"], table.get("coef", self.coef[0])
        self.sigma[0], self.sigma[1] = strength, sigma
        self.level[0], self.level[1] = table["intercept"] + coef @ self.center, sigma / strength**0.5
        self.coef[0], self.coef[1] = coef, self.level[1, ..., None] / spread[list(self.node.inputs)]
        return {site: table[name] for name, site in self.node.sites.items()}

    def take_belief(self, belief: Any, schema: Schema, claims: Claims) -> None:
        node, name = self.node, schema.names[self.node.place]
        if isinstance(belief, Slope):
            claims.add(belief, node.sites["coef"], i := node.inputs.index(node_at(schema, belief.column)))
            self.coef[0, ..., i], self.coef[1, ..., i] = belief.normal()
            return
        given = encode_assignment(schema, f"given in {belief}", belief.given)
        if strays := [schema.names[j] for j in given if j not in node.switches]:
            raise refusal("beliefs", f"{belief}: {listing(strays)} is no discrete parent of {name!r}.", name)
        own = Gaussian().believed(belief)
        each = (
            [int(given[j])] if j in given else [*range(size)] for j, size in zip(node.switches, node.shape, strict=True)
        )
        for case in itertools.product(*each):
            claims.add(belief, node.sites["intercept"], case)
            self.level.T[*case[::-1]] = own["loc"], own["spread"] / own["count"] ** 0.5
            if not node.inputs:  # which would explain a part of the range
                claims.add(belief, node.sites["sigma"], case)
                self.sigma.T[*case[::-1]] = own["dof"], own["spread"]

    def priors(self) -> Priors:
        sites, (loc, scale) = self.node.sites, map(np.asarray, self.level)
        own: Priors = {"sigma": RootInverseGamma(*map(np.asarray, self.sigma)), "intercept": dist.Normal(loc, scale)}
        if self.node.inputs:
            kind = CenteredRowIntercepts if loc.ndim else CenteredIntercept
            own |= {"coef": dist.Normal(*self.coef), "intercept": kind(loc, scale, self.center, sites["coef"])}
        return {site: own[name] for name, site in sites.items()}


def _regression_table(node: Node, schema: Schema, table: object) -> Sites:
    name, inputs = schema.names[node.place], [schema.names[j] for j in node.inputs]
    wanted = ["intercept", *["coef"] * bool(inputs), "sigma"]
    if not isinstance(table, Mapping) or not set(wanted) <= table.keys() <= {*wanted, "coef"}:
        raise refusal("tables", f"Node {name!r} is Gaussian, so its table is a dict of {listing(wanted)}.", name)
    given: dict[Hashable, Any] = dict(table)
    if isinstance(coef := given.get("coef", {}), Mapping):
        if coef.keys() != set(inputs):
            text = f"tables[{name!r}]['coef'] must have the node's Gaussian parents: {listing(inputs) or 'none'}."
            raise refusal("tables", text, name)
        given["coef"] = np.stack(np.broadcast_arrays(*(coef[parent] for parent in inputs)), -1) if inputs else None
    ranges = {"sigma": dist.constraints.positive}
    return {
        key: site_value(
            f"tables[{name!r}][{key!r}]",
            given[key],
            dist.ImproperUniform(
                ranges.get(key, dist.constraints.real), (*node.shape, *[len(inputs)] * (key == "coef")), ()
            ),
        )
        for key in wanted
    }
