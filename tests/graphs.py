"""Small networks and fields, and their answers by enumeration."""

import itertools

import numpy as np
import pandas as pd

import pgm
from tests.support import data_path

BIF_NETWORKS = ["asia", "sachs", "child", "alarm", "insurance", "hailfinder", "hepar2", "win95pts", "andes", "pigs"]
DIAMOND = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]
DIAMOND_STATES = {"a": 2, "b": 3, "c": 2, "d": 2}


def reference(name, **arguments):
    return pgm.BayesianNetwork.read(data_path(f"networks/{name}"), **arguments)


def product(sizes, factors):
    """The full table of a product of factors over the variables 0, 1, ..."""
    operands = [item for scope, table in factors for item in (table, list(scope))]
    return np.einsum(np.ones(sizes), list(range(len(sizes))), *operands, list(range(len(sizes))))


def given(joint, evidence):
    """The joint table with zeros wherever it disagrees with the evidence."""
    agrees = [((v,), np.arange(joint.shape[v]) == state) for v, state in evidence.items()]
    return joint * product(joint.shape, agrees)


def onto(joint, keep):
    marginal = np.einsum(joint, list(range(joint.ndim)), list(keep))
    return marginal / marginal.sum()


def random_table(rng, shape, zeros):
    table = rng.gamma(1, size=shape) * (rng.random(shape) >= zeros)
    table[..., 0] += table.sum(-1) == 0
    return table


def random_network(rng, zeros=0.2):
    """A network over the nodes 0, 1, ..., and its factors."""
    sizes, factors = rng.integers(1, 4, rng.integers(2, 8)).tolist(), {}
    order = rng.permutation(len(sizes)).tolist()
    for i, node in enumerate(order):
        scope = (*(parent for parent in order[:i] if rng.random() < 0.5), node)
        table = random_table(rng, [sizes[v] for v in scope], zeros)
        factors[node] = scope, table / table.sum(-1, keepdims=True)
    edges = [(parent, node) for node, (scope, _) in factors.items() for parent in scope[:-1]]
    tables = {node: table for node, (_, table) in factors.items()}
    return pgm.BayesianNetwork(edges, states=dict(enumerate(sizes)), tables=tables), sizes, list(factors.values())


def random_field(rng, zeros=0.1):
    sizes = rng.integers(1, 4, rng.integers(3, 8)).tolist()
    scopes = [rng.permutation(len(sizes))[: rng.integers(1, 4)].tolist() for _ in range(rng.integers(1, 9))]
    factors = [(scope, random_table(rng, [sizes[v] for v in scope], zeros)) for scope in scopes]
    for _, table in factors:
        table.flat[0] += 0.1  # so that some state is possible
    return pgm.MarkovRandomField.from_factors(factors, states=dict(enumerate(sizes))), sizes, factors


def some_evidence(rng, joint, share=0.35):
    state = np.unravel_index(rng.choice(joint.size, p=joint.ravel() / joint.sum()), joint.shape)
    return {v: int(code) for v, code in enumerate(state) if rng.random() < share}


def diamond_rows(rng, n_rows, missing=0.25):
    """Tables drawn from the default prior, and rows drawn from those."""
    shapes = {"a": (2,), "b": (2, 3), "c": (2, 2), "d": (3, 2, 2)}
    tables = {node: rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for node, shape in shapes.items()}
    joint = diamond_joint(tables)
    states = np.array(list(itertools.product(*map(range, joint.shape))))
    frame = pd.DataFrame(states[rng.choice(joint.size, n_rows, p=joint.ravel())], columns=list("abcd"))
    return tables, frame.mask(rng.random(frame.shape) < missing)


def diamond_joint(tables):
    """Tables by node or by site, with any leading axes."""
    own = [tables[node] if node in tables else tables[f"probs_{node}"] for node in "abcd"]
    return np.einsum("...a,...ab,...ac,...bcd->...abcd", *own)
