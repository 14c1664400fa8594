"""How each model makes data, and the likelihood of those data, written without pgm."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

from .columns import Columns, choose, log

UNKNOWN = -1


class Rows(NamedTuple):
    """All that the estimator is shown. ``y`` holds responses, or labels and states with some ``UNKNOWN``."""

    X: np.ndarray
    y: np.ndarray | None = None


class Process:
    """``truth`` has one value a site, and ``draws`` a leading axis."""

    def example(self, rng):
        """Rows from which a first fit takes its default priors."""
        raise NotImplementedError

    def simulate(self, truth, rng):
        raise NotImplementedError

    def arguments(self, rows):
        """Those of ``fit``."""
        raise NotImplementedError

    def log_likelihood(self, draws, rows):
        raise NotImplementedError

    def is_usable(self, rows):
        """Whether the estimator can take these rows. It sees no parameter, so choosing by it keeps ranks uniform."""
        return True

    def identified(self, draws):
        """The draws, under a naming of the hidden components that does not depend on their labels."""
        return draws


def with_gaps(X, n_blank, n_partial):
    """Cells missing at random, but not completely so: a fit to the complete rows alone would be biased.

    After ``n_blank`` rows that lose every cell, one loses its first. Of the others, the ``n_partial`` that are highest
    in the first column lose their last.
    """
    X, start = X.copy(), 1 + n_blank
    X[1:start] = np.nan
    if n_partial:
        X[start, 0] = np.nan
        X[start + 1 + np.argsort(X[start + 1 :, 0])[-n_partial:], -1] = np.nan
    return X


def in_ascending_order(draws, key, shared=()):
    """Each draw's components sorted by the first entry of the site ``key``."""
    order = draws[key][..., 0].argsort(1)
    draw = np.arange(len(order))[:, None]
    found = {site: value if site in shared else value[draw, order] for site, value in draws.items()}
    if "transition" in found:
        found["transition"] = np.take_along_axis(found["transition"], order[:, None], 2)
    return found


@dataclasses.dataclass
class Components(Process):
    """Rows that each come from one of ``size`` components, of which the first ``n_known`` rows' are shown."""

    columns: Columns
    n_rows: int
    size: int = 2
    n_known: int = 0
    n_blank: int = 0
    n_partial: int = 0
    sort_by: str | None = None  # a site, if the components are exchangeable
    shared: tuple[str, ...] = ()

    def example(self, rng):
        return self._shown(self.columns.example(self.n_rows, rng), np.arange(self.n_rows) % self.size)

    def simulate(self, truth, rng):
        labels = self._labels(truth, rng)
        return self._shown(self.columns.simulate(truth, labels, rng), labels)

    def identified(self, draws):
        return in_ascending_order(draws, self.sort_by, self.shared) if self.sort_by else draws

    def _labels(self, truth, rng):
        raise NotImplementedError

    def _shown(self, X, labels):
        known = np.where(np.arange(self.n_rows) < self.n_known, labels, UNKNOWN)
        return Rows(with_gaps(X, self.n_blank, self.n_partial), known)

    def _log_emission(self, draws, rows):
        possible = (rows.y[:, None] == UNKNOWN) | (rows.y[:, None] == np.arange(self.size))
        return self.columns.log_density(draws, rows.X) + log(1.0 * possible)


class Mixture(Components):
    table = "weights"

    def arguments(self, rows):
        return {"X": self.columns.frame(rows.X)}

    def log_likelihood(self, draws, rows):
        return logsumexp(log(draws[self.table])[:, None] + self._log_emission(draws, rows), -1).sum(-1)

    def _labels(self, truth, rng):
        return rng.choice(self.size, self.n_rows, p=truth[self.table])


class Classes(Mixture):
    table = "class_prob"

    def arguments(self, rows):
        return super().arguments(rows) | {"y": np.where(rows.y == UNKNOWN, np.nan, rows.y)}

    def is_usable(self, rows):
        return np.isin(np.arange(self.size), rows.y).all()


@dataclasses.dataclass
class Sequences(Components):
    n_sequences: int = 1
    stationary: bool = False

    def arguments(self, rows):
        states = {"states": rows.y} if self.n_known else {}
        return {"X": self.columns.frame(rows.X), "lengths": self._lengths if self.n_sequences > 1 else None} | states

    def log_likelihood(self, draws, rows):
        log_initial, log_transition, total = log(self._initial(draws)), log(draws["transition"]), 0
        for sequence in np.split(self._log_emission(draws, rows).swapaxes(0, 1), np.cumsum(self._lengths)[:-1]):
            forward = log_initial + sequence[0]
            for step in sequence[1:]:
                forward = np.logaddexp.reduce(forward[..., None] + log_transition, 1) + step
            total += np.logaddexp.reduce(forward, 1)
        return total

    @property
    def _lengths(self):
        return [len(part) for part in np.array_split(range(self.n_rows), self.n_sequences)]

    def _initial(self, sites):
        if not self.stationary:
            return sites["initial"]
        return np.linalg.inv(np.eye(self.size) - sites["transition"] + 1).sum(-2)

    def _labels(self, truth, rng):
        path, initial = [], self._initial(truth)
        for length in self._lengths:
            for step in range(length):
                path.append(choose(truth["transition"][path[-1]] if step else initial, rng))
        return np.array(path)


@dataclasses.dataclass
class Graph(Process):
    """Discrete nodes, few enough to list every joint state. ``missing`` gives each node the rows that lack it."""

    sizes: dict
    log_weight: object  # of (sites, node to its state in every joint state), shape (..., joint states)
    n_rows: int
    missing: dict = dataclasses.field(default_factory=dict)

    def example(self, rng):
        return self._shown(np.zeros((self.n_rows, len(self.sizes))))

    def simulate(self, truth, rng):
        return self._shown(rng.choice(self._joint, self.n_rows, p=np.exp(self._log_probs(truth))))

    def arguments(self, rows):
        return {"X": pd.DataFrame(rows.X, columns=list(self.sizes)).dropna(axis=1, how="all")}

    def log_likelihood(self, draws, rows):
        agrees = (np.isnan(rows.X) | (self._joint[:, None] == rows.X)).all(-1)
        return log(np.exp(self._log_probs(draws)) @ agrees).sum(-1)

    @property
    def _joint(self):
        return np.array(list(itertools.product(*map(range, self.sizes.values()))))

    def _log_probs(self, sites):
        return log_softmax(self.log_weight(sites, dict(zip(self.sizes, self._joint.T, strict=True))), -1)

    def _shown(self, codes):
        X = codes * 1.0
        for node, rows in self.missing.items():
            X[rows, list(self.sizes).index(node)] = np.nan
        return Rows(X)


def network_weight(edges):
    def log_weight(sites, state):
        families = {node: [*(parent for parent, child in edges if child == node), node] for node in state}
        return sum(log(sites[f"probs_{node}"][..., *map(state.get, own)]) for node, own in families.items())

    return log_weight


def field_weight(edges):
    def log_weight(sites, state):
        return sum(sites[f"log_potential_{i}"][..., *map(state.get, edge)] for i, edge in enumerate(edges))

    return log_weight


def grid_weight(neighbours):
    def log_weight(sites, state):
        unary = sum(sites["log_potential_0"][..., own] for own in state.values())
        return unary + sites["log_potential_1"][..., None] * sum(state[a] == state[b] for a, b in neighbours)

    return log_weight
