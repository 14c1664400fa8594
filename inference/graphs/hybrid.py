"""A directed graph of discrete and Gaussian nodes, and the density of rows with gaps in it.

A row is first *completed* with every combination of states of its unobserved discrete nodes that switch a regression.
Given those, the tables and the regressions part: elimination sums out the other discrete gaps, and the Gaussian gaps
are a least-squares problem in the nodes' standardised residuals. Only a gap in a logit's parent needs quadrature.

Values have one leading axis of draws. A table of rows has a column for each node, with a state's position or NaN.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from pgm.core.errors import InputError
from pgm.core.graphs import parents_first
from pgm.core.matrices import triangularised
from pgm.core.records import Array, Record, Sites, namespace

from ..either import log_of, log_sum
from ..families.categorical import draw_levels
from ..families.multivariate import HALF_LOG_2PI, diagonal, invert_lower, normal_log_density
from ..families.regressed import log_shares
from ..nodes import paired_normals
from .elimination_order import too_large
from .factor_graph import GAP, FactorGraph, Scopes, factor_graph, join_tables

_BLOCK_VALUES = 2**21
_GRIDS = {1: (0.1, 8.0), 2: (0.3, 5.5)}  # for so many gaps, the step and the radius in standard deviations
_LEAST_PIVOT = 1e-11  # of its column
_SCATTERED = 1024  # nodes of quadrature, for more gaps


class Node(NamedTuple):
    """``switches`` are its discrete parents, whose states have this ``shape``, and ``inputs`` its Gaussian ones."""

    place: int
    name: str
    size: int  # its number of states, or 0 if it is Gaussian
    switches: tuple[int, ...]
    shape: tuple[int, ...]
    inputs: tuple[int, ...]

    @property
    def kind(self) -> str:
        return "gaussian" if not self.size else "logit" if self.inputs else "table"

    @property
    def n_cases(self) -> int:
        return math.prod(self.shape)

    @property
    def sites(self) -> dict[str, str]:
        """By parameter, in the order in which they are drawn."""
        own = ["sigma"] * (not self.size) + ["coef"] * bool(self.inputs) + ["intercept"]
        return {name: f"{name}_{self.name}" for name in (["probs"] if self.kind == "table" else own)}

    def case(self, X: np.ndarray) -> np.ndarray:
        """Each row's combination of the switches' states. A gap counts as the first state."""
        codes = np.nan_to_num(X[:, list(self.switches)]).astype(int)
        return np.ravel_multi_index(tuple(codes.T), self.shape) if self.shape else np.zeros(len(X), int)

    def at(self, values: Sites, cases: Array, picks: Array | None = None) -> Sites:
        """Its parameters for each row, shape (draws, rows, ...); or with a draw picked for each, (1, rows, ...)."""
        found = {}
        for name, site in self.sites.items():
            own = namespace(cases, values[site]).asarray(values[site])
            own = own.reshape(len(own), self.n_cases, *own.shape[1 + len(self.shape) :])
            found[name] = own[picks, cases][None] if picks is not None else own[:, cases] if self.shape else own
        return found

    def log_probs(self, own: Sites, inputs: Array) -> Array:
        """Of a logit's states, from inputs of shape (draws, rows, points, inputs)."""
        return log_shares(own["intercept"][:, :, None] + inputs @ own["coef"].mT)


class Completions(Record):
    """Rows, each as often as its switches have combinations. Every array has the completions on its first axis.

    Attributes
    ----------
    row : the row that each completes, in ascending order
    cells : the nodes' values, with 0 for a discrete gap and a value of the right size for a Gaussian one
    codes : those of the discrete nodes, with their gaps
    cases : for each node, the combination of its switches
    counted : the nodes whose density counts, since they or a descendant are observed or wanted
    slots : the Gaussian gaps among those, after -1 for each that a row has fewer. A logit's parents come last
    n_blurred : the most parents of logits that one row lacks
    """

    row: Array
    cells: Array
    codes: Array
    cases: Array
    counted: Array
    slots: Array
    n_blurred: int

    def column(self, node: int, shifts: Array) -> Array:
        """A node's values, if the gaps are moved by shifts of shape (draws, completions, points, slots)."""
        return self.cells[:, node, None] + (shifts * (self.slots == node)[:, None]).sum(-1)

    def columns(self, nodes: tuple[int, ...], shifts: Array) -> Array:
        return namespace(shifts).stack([self.column(node, shifts) for node in nodes], -1)


class Conditioned(NamedTuple):
    """The log density of the regressions, and the gaps given the rest: normals around some ``shifts``."""

    log_density: Array  # (draws, completions)
    shifts: Array  # (draws, completions, points, slots)
    shares: Array  # (draws, completions, points)
    root: Array  # (draws, completions, slots, any)


@dataclasses.dataclass(frozen=True)
class HybridGraph:
    """``sizes`` is 0 for a Gaussian node. Each scope has a node's parents, and then the node."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    scopes: Scopes

    @functools.cached_property
    def nodes(self) -> list[Node]:
        found = []
        for name, size, (*parents, v) in zip(self.names, self.sizes, self.scopes, strict=True):
            switches, inputs = (tuple(p for p in parents if bool(self.sizes[p]) == own) for own in (True, False))
            found.append(Node(v, name, size, switches, tuple(self.sizes[p] for p in switches), inputs))
        return found

    @functools.cached_property
    def order(self) -> list[Node]:
        return [self.nodes[v] for v in parents_first({scope[-1]: scope[:-1] for scope in self.scopes})]

    def of_kind(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes if node.kind in kinds]

    @functools.cached_property
    def discrete(self) -> list[int]:
        return [node.place for node in self.nodes if node.size]

    @functools.cached_property
    def tables(self) -> FactorGraph:
        """Of the discrete nodes. A logit stands in it as a root with an even table."""
        nodes = self.of_kind("table", "logit")
        scopes = [(*node.switches * (node.kind == "table"), node.place) for node in nodes]
        renumbered = tuple(tuple(map(self.discrete.index, scope)) for scope in scopes)
        return factor_graph(tuple(node.size for node in nodes), renumbered, True)

    def table_logs(self, values: Sites) -> Array:
        """The log values of ``tables``, shape (draws, values)."""
        n_draws = len(next(iter(values.values())))
        tables = [
            values[node.sites["probs"]] if node.kind == "table" else np.full((n_draws, node.size), 1 / node.size)
            for node in self.of_kind("table", "logit")
        ]
        return log_of(join_tables(tables, 1))

    def counted(self, known: np.ndarray, cut: tuple[int, ...] = ()) -> np.ndarray:
        """The cells that are ``known`` or have such a descendant, short of the nodes that an intervention sets."""
        found = np.array(known, order="F")
        for node in (node for node in reversed(self.order) if node.place not in cut):
            found[:, list(self.scopes[node.place][:-1])] |= found[:, [node.place]]
        found[:, list(cut)] = False
        return found

    def completed(
        self,
        X: np.ndarray,
        center: np.ndarray,
        limit: int,
        wanted: np.ndarray | bool = False,
        cut: tuple[int, ...] = (),
        n_draws: int | None = 1,
    ) -> Iterator[tuple[np.ndarray, Completions]]:
        """Some alike rows at a time, with their completions: as many as suit ``n_draws``, or else all.

        The gaps that are ``wanted`` count too, and the discrete ones among them get each of their states.
        """
        gaps, sizes = np.isnan(X), np.array(self.sizes)
        counted = self.counted(~gaps | wanted, cut)
        switching, blurred = np.zeros(X.shape, bool) | wanted, np.zeros(X.shape, bool)
        for node in self.of_kind("gaussian", "logit"):
            switching[:, [*node.switches, node.place]] |= counted[:, [node.place]]
            blurred[:, list(node.inputs * bool(node.size))] |= counted[:, [node.place]]
        radices = np.where(enumerated := gaps & switching & (sizes > 0), sizes, 1)
        unknown = gaps & counted & (sizes == 0)
        ranks, counts = unknown * (1 + blurred), radices.prod(1, dtype=float)
        n_slots, n_blurred = unknown.sum(1), (ranks == 2).sum(1)
        if counts.max() * max(n_slots.max(), 1) ** 2 > limit and counts.max() > 1:
            raise too_large(int(min(counts.max() * max(n_slots.max(), 1) ** 2, 1e300)), limit)
        kinds = (n_slots > 0) + 2 * n_blurred.clip(max=len(_GRIDS) + 1)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            rows = rows[np.argsort(n_slots[rows], kind="stable")]
            work = (counts[rows] * self.cost(n_slots[rows], n_blurred[rows].max())).cumsum() * (n_draws or 0)
            for some in np.split(rows, 1 + np.flatnonzero(np.diff(work // _BLOCK_VALUES))):
                row = np.arange(len(some)).repeat(repeats := counts[some].astype(int))
                at, number = some[row], np.arange(len(row)) - (repeats.cumsum() - repeats)[row]
                states = number[:, None] // (radices[at].cumprod(1) // radices[at]) % radices[at]
                cells = np.where(enumerated[at], states, X[at])
                slots = np.argsort(ranks[at], 1, kind="stable")[:, len(sizes) - n_slots[some].max() :]
                yield (
                    some,
                    Completions(
                        row,
                        np.where(np.isnan(cells), center * (sizes == 0), cells),
                        np.nan_to_num(cells[:, self.discrete], nan=GAP).astype(int),
                        np.column_stack([node.case(cells) for node in self.nodes]),
                        counted[at],
                        np.where(np.take_along_axis(unknown[at], slots, 1), slots, -1),
                        int(n_blurred[some].max()),
                    ),
                )

    def cost(self, n_slots: np.ndarray | int, n_blurred: int) -> np.ndarray | int:
        """The values that one completion takes under one draw."""
        return (len(self.nodes) + 2 * n_slots + 4 * len(quadrature(n_blurred)[0])) * (n_slots + 1)

    def conditioned(
        self, values: Sites, rows: Completions, picks: Array | None = None, points: Array | None = None
    ) -> Conditioned:
        """Under each draw, or under the one picked for each completion.

        ``points`` are standard normal numbers of shape (completions, points, blurred), in place of the quadrature's.
        """
        xp, (n_rows, n_slots) = namespace(rows.cells, *values.values()), rows.slots.shape
        shape = (len(next(iter(values.values()))) if picks is None else 1, n_rows)
        log_density, residuals, slopes = xp.zeros(shape), [], []
        for node in self.of_kind("gaussian"):
            own, counted = node.at(values, rows.cases[:, node.place], picks), rows.counted[:, node.place]
            residual, slope = rows.cells[:, node.place] - own["intercept"], (rows.slots == node.place)[None] * 1.0
            for i, parent in enumerate(node.inputs):
                residual = residual - own["coef"][..., i] * rows.cells[:, parent]
                slope = slope - own["coef"][..., i, None] * (rows.slots == parent)
            residuals.append(residual * (scale := counted / own["sigma"]))
            slopes.append(slope * scale[..., None])
            log_density = log_density + normal_log_density(0, own["sigma"], counted)
        residual, shift, root = xp.stack(residuals, -1), xp.zeros((*shape, 0)), xp.zeros((*shape, 0, 0))
        if n_slots:
            slope = xp.stack(slopes, -2)
            idle = xp.broadcast_to((rows.slots < 0)[..., None] * np.eye(n_slots), (*shape, n_slots, n_slots))
            factor, pull = triangularised(
                xp.concatenate([slope, idle], -2), xp.concatenate([residual, 0 * idle[..., 0]], -1)
            )
            if xp is np:
                self._check_digits(factor, rows.slots)
            root = invert_lower(factor.mT).mT
            shift = -(root @ pull[..., None])[..., 0]
            residual = residual + (slope @ shift[..., None])[..., 0]
            log_density = log_density + xp.log(diagonal(root)).sum(-1) + (rows.slots >= 0).sum(1) * HALF_LOG_2PI
        # The root is upper triangular, so its last columns alone move the logits' parents.
        nodes, log_weights = quadrature(rows.n_blurred) if points is None else (points, -np.log(points.shape[1]))
        n_sharp = n_slots - rows.n_blurred
        shifts = shift[:, :, None] + nodes @ root[..., n_sharp:].mT
        heights = xp.zeros(shifts.shape[:-1]) + log_weights
        for node in self.of_kind("logit"):
            logs = node.log_probs(node.at(values, rows.cases[:, node.place], picks), rows.columns(node.inputs, shifts))
            is_own = rows.cells[:, node.place, None, None] == np.arange(node.size)
            heights = heights + rows.counted[:, node.place, None] * ((logs * is_own).sum(-1) + np.log(node.size))
        total = log_sum(heights, -1)
        log_density = log_density - (residual**2).sum(-1) / 2 + total
        return Conditioned(log_density, shifts, xp.exp(heights - total[..., None]), root[..., :n_sharp])

    def _check_digits(self, factor: Array, slots: Array) -> None:
        for _, row, slot in np.argwhere(diagonal(factor) <= _LEAST_PIVOT * np.abs(factor).max(-2))[:1]:
            template = (
                "Node {column!r}, or a child of it, has so little noise beside its parents' spread that rounding would "
                "decide the answer. Give it a sigma of at least 1e-9 times that spread."
            )
            raise InputError(template, cause="no noise", column=self.names[slots[row, slot]])

    def forward(
        self, values: Sites, X: np.ndarray, picks: np.ndarray, rng: np.random.Generator, cut: tuple[int, ...] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each gap drawn given its parents, under each row's draw; and the log density of the cells that were given."""
        X, log_weight = np.array(X, float, order="F"), np.zeros(len(X))
        for node in (node for node in self.order if node.place not in cut):
            own, given, inputs = node.at(values, node.case(X), picks), X[:, node.place], X[:, list(node.inputs)]
            gaps = np.isnan(given)
            if node.kind == "gaussian":
                mean = (own["intercept"] + (own.get("coef", 0) * inputs).sum(-1))[0]
                given[gaps] = (mean + own["sigma"][0] * rng.standard_normal(len(X)))[gaps]
                logs = normal_log_density((given - mean) ** 2, own["sigma"][0])
            else:
                by_state = (
                    node.log_probs(own, inputs[None, :, None])[0, :, 0] if node.inputs else log_of(own["probs"][0])
                )
                given[gaps] = draw_levels(rng, np.exp(by_state[gaps]))
                logs = by_state[np.arange(len(X)), given.astype(int)]
            log_weight += np.where(gaps, 0, logs)
        return X, log_weight


hybrid_graph = functools.lru_cache(64)(HybridGraph)


@functools.cache
def quadrature(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights for a standard normal. An even grid suits a steep logit better than Gauss's rule."""
    if not size:
        return np.zeros((1, 0)), np.zeros(1)
    if size not in _GRIDS:
        return paired_normals(size, _SCATTERED), np.full(_SCATTERED, -np.log(_SCATTERED))
    step, radius = _GRIDS[size]
    grid = step * (np.indices([2 * int(radius / step) + 1] * size).reshape(size, -1).T - int(radius / step))
    grid = grid[np.linalg.norm(grid, axis=1) <= radius]
    return grid, special.log_softmax(-(grid**2).sum(1) / 2)
