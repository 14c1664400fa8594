"""What the direction of a network's edges says: independences, adjustment sets and effects."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from pgm.core.arguments import invalid, tails
from pgm.core.causal import back_door_sets, open_edges
from pgm.core.errors import listing, warn
from pgm.core.graphs import reachable, separated
from pgm.core.precision import in_float64
from pgm.core.schema import Schema
from pgm.core.wording import Message

from .estimator import G, GraphicalModel, asked, interval
from .node_states import Assignment, encode_roles, is_list, node_at, nodes_at, refusal


class NetworkCauses(GraphicalModel[G]):
    @in_float64
    def effect(
        self,
        outcome: Hashable,
        treatment: Hashable,
        values: Sequence[Hashable],
        evidence: Assignment = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """What setting one node does to another, if the edges are causes and no common cause is left out.

        Parameters
        ----------
        outcome, treatment : node
        values : pair
            Two states or values of the treatment. The effect is the outcome under the second less that under
            the first.
        evidence : dict, optional
            Observed nodes, for the effect among such rows. One that descends from the treatment gets a warning.
        prob : float
            The mass of the interval.

        Returns
        -------
        DataFrame
            A row for each state of the outcome, or the row ``mean``. ``estimate`` is the difference, and ``low`` and
            ``high`` come from its value under each posterior draw; for a point fit they are NaN.
        """
        fit, levels = self._fitted, tails(prob)
        cause, _ = _distinct(fit.encoding.schema, treatment, outcome)
        if not is_list(values) or len(values) != 2 or any(pd.isna(value) is True for value in values):
            raise invalid("values", "two states or values of the treatment, such as (0, 1)", values)
        before, after = (asked(fit, evidence, {treatment: value}).expected([outcome]) for value in values)
        schema, scopes = fit.encoding.schema, fit.model.scopes
        for node in encode_roles(schema, evidence, None)[0]:
            if cause in reachable(dict(enumerate(scopes)), [node]):
                template = (
                    "Node {column!r} descends from {treatment!r}, so the two treatments are compared among different "
                    "rows, and the difference is no effect. Leave it out of {argument}."
                )
                facts = {"column": schema.names[node], "treatment": treatment, "argument": "evidence"}
                warn(Message(template, "evidence after treatment", **facts))
        table = pd.DataFrame({"estimate": after - before, "low": np.nan, "high": np.nan})
        if fit.is_posterior:
            before, after = (asked(fit, evidence, {treatment: value}, True).by_draw([outcome]) for value in values)
            table[["low", "high"]] = interval(after - before, levels)
        return table

    def d_separated(self, first: object, second: object, given: object = ()) -> bool:
        """Whether the graph makes two sets of nodes independent once a third is observed.

        Parameters
        ----------
        first, second, given : node, or list of nodes

        Returns
        -------
        bool
        """
        schema, scopes = self._skeleton()
        a, b, seen = (set(nodes_at(schema, own)) for own in (first, second, given))
        if shared := [schema.names[j] for j in (a | b) & seen]:
            raise refusal("given", f"Node {listing(shared)} is both asked about and given.", shared[0])
        ancestors = reachable(dict(enumerate(scopes)), a | b | seen)
        return separated([scopes[j] for j in ancestors], a, b, seen)

    def equivalence_class(self) -> tuple[list[tuple[Hashable, Hashable]], list[tuple[Hashable, Hashable]]]:
        """What data alone can tell about the direction of the edges.

        Returns
        -------
        directed, undirected : list of (parent, child)
            The edges that point the same way in every graph with these independences, and the others.
        """
        schema, edges = self._adjacency()
        either = open_edges(edges)
        directed, undirected = (
            [(schema.names[a], schema.names[b]) for a, b in np.argwhere(own)] for own in (edges & ~either, either)
        )
        return directed, undirected

    def adjustment_sets(self, treatment: Hashable, outcome: Hashable, *, exclude: object = ()) -> list[set[Hashable]]:
        """The minimal sets of nodes that block every back-door path, if the edges are causes.

        Parameters
        ----------
        treatment, outcome : node
        exclude : node, or list of nodes
            Those that cannot be measured.

        Returns
        -------
        list of sets
            The smallest first. ``[set()]`` means that no adjustment is needed, and ``[]`` that none will do.
        """
        schema, edges = self._adjacency()
        found = back_door_sets(edges, *_distinct(schema, treatment, outcome), set(nodes_at(schema, exclude)))
        return [{schema.names[j] for j in own} for own in found]

    def _adjacency(self) -> tuple[Schema, np.ndarray]:
        schema, scopes = self._skeleton()
        edges = np.zeros((len(scopes), len(scopes)), bool)
        for *parents, node in scopes:
            edges[parents, node] = True
        return schema, edges


def _distinct(schema: Schema, treatment: Hashable, outcome: Hashable) -> tuple[int, int]:
    if (cause := node_at(schema, treatment)) == (effect := node_at(schema, outcome)):
        raise refusal("outcome", f"Node {outcome!r} is both the treatment and the outcome.", outcome)
    return cause, effect
