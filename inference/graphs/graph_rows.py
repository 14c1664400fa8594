"""Rows of a network or field, as a NumPyro distribution that sums over their gaps."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from pgm.core.records import Array, Record

from .chromatic_gibbs import log_pseudo_likelihood
from .elimination import NEVER, Batch, Plan, Status, complete, log_joint, make_plan, pick_state, status_of
from .factor_graph import GAP, FactorGraph


class CodedRows(Record):
    """What the programs take as ``X``: codes of shape (rows, variables), and their static pattern of gaps."""

    codes: Array
    status: Status

    @classmethod
    def of(cls, matrix: np.ndarray) -> "CodedRows":
        codes = codes_of(matrix)
        return cls(codes.T, status_of(codes))


def codes_of(matrix: np.ndarray) -> np.ndarray:
    """An encoded table, whose gaps are NaN, as codes of shape (variables, rows)."""
    return np.fmax(matrix.T, GAP).astype(np.int64, order="C")


class GraphRows(dist.Distribution):
    """One state for each variable, with probability in proportion to the product of the factors.

    ``log_prob`` gives the probability of what a row observes. With ``pseudo`` it gives the pseudo-likelihood of
    a complete row instead.
    """

    pytree_data_fields = ("logs",)
    pytree_aux_fields = ("graph", "status", "limit", "pseudo")
    support = constraints.independent(constraints.integer_greater_than(GAP), 1)

    def __init__(self, graph: FactorGraph, logs: Array, status: Status, limit: int, pseudo: bool = False) -> None:
        self.graph, self.logs, self.status, self.limit, self.pseudo = graph, logs, status, limit, pseudo
        super().__init__((), (len(graph.sizes),), validate_args=False)

    def log_prob(self, value: Array, intermediates: object = None) -> Array:
        codes, logs = jnp.reshape(value, (-1, *self.event_shape)).T, jnp.asarray(self.logs)
        if self.pseudo:
            return log_pseudo_likelihood(self.graph, logs, codes).reshape(value.shape[:-1])
        mass = log_joint(make_plan(self.graph, self.status, self.limit), Batch(logs[None], codes))
        if not self.graph.directed:
            mass = mass - log_joint(*self._without_evidence())
        return mass.reshape(value.shape[:-1])

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        graph = self.graph
        uniforms = jax.random.uniform(key, (len(graph.sizes), int(np.prod(sample_shape))))
        if not graph.directed:
            return complete(*self._without_evidence(), uniforms)[1].T.reshape(self.shape(sample_shape))
        codes, probs = jnp.zeros(uniforms.shape, int), jnp.exp(self.logs)
        for v in graph.order:  # the node's own code is still 0, so its cell begins the row of its parents' states
            cells = graph.cells(codes, np.array([v])) + np.arange(graph.sizes[v])[:, None]
            codes = codes.at[v].set(pick_state(probs[cells], uniforms[v]))
        return codes.T.reshape(self.shape(sample_shape))

    def _without_evidence(self) -> tuple[Plan, Batch]:
        n = len(self.graph.sizes)
        blank = Batch(jnp.asarray(self.logs)[None], jnp.full((n, 1), GAP))
        return make_plan(self.graph, (NEVER,) * n, self.limit), blank
